//! The map of the nodes, by the domains of one label.

use std::collections::BTreeMap;

use alicorn_core::model::{Amount, ResourceName, Resources, Text};
use alicorn_simulate::table::{amount, resource_title};
use maud::{Markup, html};

use super::parts::{self, address, applications, contains, percent, section};
use crate::answers::{NodeRow, Snapshot};
use crate::web::rest::Parameters;

const ZONE: &str = "topology.kubernetes.io/zone";
/// A node with no more of a resource than this is drawn with a cell for each.
const MOST_CELLS: Amount = 16;
const MOST_ROWS: usize = 50;

pub(super) fn map(snapshot: &Snapshot, query: &Parameters, levels: &[Text]) -> Markup {
    let (search, resources) =
        (query.get("search").unwrap_or_default().trim(), parts::resources(&snapshot.queues()));
    let levels =
        if levels.is_empty() { vec![ZONE] } else { levels.iter().map(Text::as_str).collect() };
    let level = query.get("by").or(levels.last().copied()).unwrap_or(ZONE);
    let gpus = resources.iter().find(|it| it.as_str().contains("gpu")).cloned();
    let resource = query.get("resource").map(ResourceName::from).or(gpus).unwrap_or("vcore".into());
    let to = |level, resource, node| {
        let pairs = [
            ("view", "nodes"),
            ("by", level),
            ("resource", resource),
            ("search", search),
            ("node", node),
        ];
        address(pairs.into_iter().filter(|(_, it)| !it.is_empty()))
    };
    let (nodes, mut domains) = (snapshot.nodes(), BTreeMap::<_, Vec<_>>::new());
    for node in &nodes {
        let labels = snapshot.state.node(&node.name).into_iter().flat_map(|it| it.labels.iter());
        let domain =
            labels.filter(|(key, _)| key.as_str() == level).map(|(_, it)| it.as_str()).next();
        if contains(node.name.as_str(), search) || domain.is_some_and(|it| contains(it, search)) {
            domains.entry(domain).or_default().push(node);
        }
    }
    html! {
        h1.hidden { "Nodes" }
        p.choices {
            "Show "
            @for it in &resources {
                a href=(to(level, it.as_str(), "")) aria-current=[(*it == resource).then_some("true")] { (resource_title(it)) }
            }
            " by "
            @for it in &levels { a href=(to(it, resource.as_str(), "")) aria-current=[(*it == level).then_some("true")] { (it) } }
            small { "A dashed node is reserved, and a faint one is cordoned." }
        }
        @if let Some(node) = nodes.iter().find(|it| Some(it.name.as_str()) == query.get("node")) {
            (detail(snapshot, node, &resources))
        }
        @if domains.is_empty() { p.empty { "No node is found." } }
        .domains {
            @for (domain, nodes) in &domains {
                @let total = |of: fn(&NodeRow) -> &Resources| amount(&resource, nodes.iter().map(|it| of(it).get(&resource)).sum());
                section {
                    h2 { (domain.unwrap_or("Without that label")) " " small { (total(|it| &it.used)) " of " (total(|it| &it.capacity)) } }
                    .nodes { @for node in nodes { (tile(node, &resource, &to(level, resource.as_str(), node.name.as_str()))) } }
                }
            }
        }
    }
}

fn tile(node: &NodeRow, resource: &ResourceName, address: &str) -> Markup {
    let (used, all) = (node.used.get(resource), node.capacity.get(resource));
    let label = format!("{}: {} of {}", node.name, amount(resource, used), amount(resource, all));
    let style = format!(
        "--used:{}%;--cells:{}",
        percent(used, all),
        if all <= MOST_CELLS { all.max(1) } else { 1 }
    );
    html! {
        a.reserved[node.reserved_for.is_some()].cordoned[!node.schedulable].none[all == 0]
            href=(address) title=(label) style=(style) {}
    }
}

fn detail(snapshot: &Snapshot, node: &NodeRow, resources: &[ResourceName]) -> Markup {
    let tallies = snapshot.tallies(|pod, _| pod.node.as_ref() == Some(&node.name));
    let (count, rows) = (tallies.len(), snapshot.explained(tallies.into_iter().take(MOST_ROWS)));
    let used = resources.iter().map(|it| {
        format!(
            "{} of {} {}",
            amount(it, node.used.get(it)),
            amount(it, node.capacity.get(it)),
            resource_title(it)
        )
    });
    let reserved = node.reserved_for.iter().map(|it| format!("room set aside for {it}"));
    let title = format!("{}: {}", node.name, Vec::from_iter(used.chain(reserved)).join(", "));
    section(
        &title,
        rows.len(),
        count,
        "None of this scheduler's pods runs here.",
        applications(&rows, &[]),
    )
}
