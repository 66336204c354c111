//! What `explain` adds to the reason of an ask that waits. It changes too often to be written to the pod.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use crate::engine::actions;
use crate::engine::ledger::{AllocationState, Limit};
use crate::engine::partition::Partition;
use crate::engine::pending::{AskClass, Place, Share, share_of};
use crate::engine::room::Room;
use crate::model::Text;
use crate::si::AllocationKey;

/// Of many names, this many are given.
const NAMED: usize = 3;
/// An explanation looks at no more applications or reserved nodes than this.
const MOST_VISITED: usize = 256;

/// One sentence each, without a full stop.
pub fn circumstances(partition: &Partition, ask: &AllocationKey) -> Option<Vec<Text>> {
    let (ledger, pending) = (partition.ledger(), partition.pending());
    let record = ledger.allocations().get(ask).filter(|it| it.state == AllocationState::Pending)?;
    let (class, _) = AskClass::of(record)?;
    let (room, mut all) = (Room::of(partition, &class), Vec::new());
    if let Some((name, gang)) = class.gang.as_ref().zip(room.gang) {
        all.push(format!("Its gang, {name}, lacks room for {} of its pods", gang.missing()));
    }
    let limit = room.limit_reached().map(|(limit, _)| limit);
    if limit.is_some() && !pending.nodes().may_ever_hold(&class.needs.resources) {
        all.push("No node is large enough for it either".into());
    }
    let what = if limit.is_some() { "quota" } else { "room" };
    all.extend(
        largest_users(&room, limit.as_ref()).map(|it| format!("The {what} is used by {it}")),
    );

    let reserved = pending.nodes().reserved().iter().filter(|_| limit.is_none()).take(MOST_VISITED);
    let usable = reserved.filter(|name| {
        ledger.nodes().get(*name).is_some_and(|it| {
            class.needs.may_use(name, it) && class.needs.resources.fits_in(&it.available())
        })
    });
    let holders = usable.flat_map(|node| room.respected_at(Place::Node(node.clone())));
    let until = match class.active_deadline.filter(|_| room.gang.is_none()) {
        Some(_) => ", and may be needed before this pod's deadline",
        None => "",
    };
    let ahead =
        holders.filter_map(|(holder, _)| Some(pending.ask_of(holder, ledger)?.allocation.pod()));
    all.extend(
        list(BTreeSet::from_iter(ahead))
            .map(|it| format!("Free room is set aside for {it}{until}")),
    );
    let first = &pending.ask_of(&room.holder, ledger)?.allocation;
    if room.gang.is_none() && first.application != record.allocation.application {
        all.push(format!("{} is ahead of it", first.pod()));
    } else {
        let own = room.reservation().into_iter().flat_map(|it| it.nodes());
        all.extend(
            list(own).map(|nodes| format!("Room is set aside for it on {nodes} as it frees")),
        );
    }
    let lineage = ledger.queues().lineage(&class.chain.queue);
    all.extend(lineage.filter(|(path, _)| ledger.past_usage().contains_key(*path)).take(1).map(
        |(path, queue)| {
            let percent = 100.0 * share_of(path, queue, ledger).ratio();
            format!("By its past usage, queue {path} has a share of {percent:.0}%")
        },
    ));
    all.push(format!("It does not preempt, since {}", actions::why_not(&room, record)));
    Some(all.into_iter().map(Text::message).collect())
}

/// The applications that have the most of what the ask needs: under the limit, or else in the cluster.
fn largest_users(room: &Room<'_>, limit: Option<&Limit>) -> Option<String> {
    let (ledger, size) = (room.ledger(), &room.class.needs.resources);
    let top = limit.map(|it| &it.queue).or(ledger.queues().root())?;
    let ids = ledger.queues().subtree(top).flat_map(|(_, queue)| &queue.applications);
    let all = ids.take(MOST_VISITED).filter_map(|id| ledger.applications().get_key_value(id));
    let under = all.filter(|(_, it)| {
        !it.allocated.is_zero() && limit.is_none_or(|limit| it.owner.chain.limits.contains(limit))
    });
    let mut users = Vec::from_iter(under);
    users.sort_by_cached_key(|(_, it)| {
        Reverse(
            size.iter()
                .map(|(name, _)| Share::of(it.allocated.get(name), ledger.capacity().get(name)))
                .max(),
        )
    });
    let mut nodes = ledger.nodes().values().filter(|_| limit.is_none()).take(MOST_VISITED);
    let foreign =
        nodes.any(|it| !it.occupied.is_zero()).then(|| "other schedulers' pods".to_owned());
    list(
        users
            .into_iter()
            .map(|(id, it)| format!("{id} in {}", it.owner.chain.queue))
            .chain(foreign),
    )
}

fn list(items: impl IntoIterator<Item = impl ToString>) -> Option<String> {
    let mut items = items.into_iter();
    let named = Vec::from_iter(items.by_ref().take(NAMED).map(|it| it.to_string())).join(", ");
    let more = if items.next().is_some() { " and others" } else { "" };
    (!named.is_empty()).then(|| named + more)
}
