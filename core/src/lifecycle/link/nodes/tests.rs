use expect_test::expect;

use super::next::NodePhase::{self, Accepted, Registering, Rejected, Unregistered};
use super::next::{Epoch, NodeFacts, NodeInput, next};
use crate::lifecycle::work::Backoff;
use crate::model::{Instant, Node, Resources};

fn name(phase: &NodePhase) -> String {
    let cores = |capacity: &Resources| capacity.get(&"vcore".into());
    match phase {
        Unregistered => "unregistered".into(),
        Registering { uid, capacity, .. } => format!("registering {uid}/{}", cores(capacity)),
        Accepted { uid, capacity, is_open: true, .. } => format!("open {uid}/{}", cores(capacity)),
        Accepted { uid, capacity, .. } => format!("drained {uid}/{}", cores(capacity)),
        Rejected { uid, until, .. } => format!("rejected {uid} to {}", until.0),
    }
}

/// A node is written as its UID and its size. Each row lists the cases that change the phase; the rest leave it.
#[test]
fn every_phase_with_every_input_and_every_kind_of_node() {
    let size = |cores| Resources::from_iter([("vcore", cores)]);
    let node = |uid: &str, cores, cordoned| Node {
        uid: uid.into(),
        allocatable: size(cores),
        cordoned,
        ..Node::default()
    };
    let (same, resized, cordoned, namesake) =
        (node("a", 1, false), node("a", 2, false), node("a", 1, true), node("b", 1, false));
    let facts = [
        ("unchanged", Some(&same), true),
        ("in recovery", Some(&same), false),
        ("resized", Some(&resized), true),
        ("cordoned", Some(&cordoned), true),
        ("replaced", Some(&namesake), true),
        ("gone", None, true),
    ];
    let (uid, backoff, epoch) = (|| "a".into(), Backoff::default(), Epoch(1));
    let phases = [
        Unregistered,
        Registering { uid: uid(), capacity: size(1), backoff },
        Accepted { uid: uid(), capacity: size(1), epoch, is_open: false },
        Accepted { uid: uid(), capacity: size(1), epoch, is_open: true },
        Rejected { uid: uid(), until: Instant(0), backoff },
        Rejected { uid: uid(), until: Instant(1), backoff },
    ];
    let inputs = [
        ("reconcile", NodeInput::Reconcile),
        ("accepted", NodeInput::Accepted(Epoch(2))),
        ("rejected", NodeInput::Rejected),
    ];
    let mut table = String::new();
    for phase in &phases {
        table += &format!("{}\n", name(phase));
        for (input_name, input) in inputs {
            let outcomes = facts.map(|(case, node, has_recovered)| {
                (case, next(phase, input, &NodeFacts { node, has_recovered, now: Instant(0) }))
            });
            let changes = Vec::from_iter(outcomes.iter().filter(|(_, new)| new != phase));
            for alike in changes.chunk_by(|one, other| one.1 == other.1) {
                let cases = Vec::from_iter(alike.iter().map(|(case, _)| *case)).join(", ");
                let cases = if alike.len() == facts.len() { "any node" } else { &cases };
                table += &format!("  {input_name} ({cases}) -> {}\n", name(&alike[0].1));
            }
        }
    }
    expect![[r#"
        unregistered
          reconcile (unchanged, in recovery) -> registering a/1
          reconcile (resized) -> registering a/2
          reconcile (cordoned) -> registering a/1
          reconcile (replaced) -> registering b/1
        registering a/1
          accepted (any node) -> drained a/1
          rejected (any node) -> rejected a to 1000
        drained a/1
          reconcile (unchanged) -> open a/1
          reconcile (resized) -> open a/2
          reconcile (replaced) -> registering b/1
          reconcile (gone) -> unregistered
        open a/1
          reconcile (in recovery) -> drained a/1
          reconcile (resized) -> open a/2
          reconcile (cordoned) -> drained a/1
          reconcile (replaced) -> registering b/1
          reconcile (gone) -> unregistered
        rejected a to 0
          reconcile (unchanged, in recovery) -> registering a/1
          reconcile (resized) -> registering a/2
          reconcile (cordoned) -> registering a/1
          reconcile (replaced) -> registering b/1
          reconcile (gone) -> unregistered
        rejected a to 1
          reconcile (replaced) -> registering b/1
          reconcile (gone) -> unregistered
    "#]]
    .assert_eq(&table);
}
