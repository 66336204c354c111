//! Checks of the ledger against itself, under the names that YuniKorn gives to its own.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;

use super::super::Engine;
use super::super::allocations::{Record, Spot};
use super::super::queues::ROOT;
use crate::model::{NodeName, QueuePath, Resources};
use crate::si::AllocationKey;

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct HealthCheck {
    pub name: &'static str,
    /// What holds if it passes.
    pub claim: &'static str,
    /// What it does not hold for.
    pub exceptions: Vec<String>,
}

impl Engine {
    /// It visits everything, and so belongs on a snapshot.
    pub fn health(&self) -> Vec<HealthCheck> {
        let (nodes, records) = (self.nodes.records(), || self.allocations.values());
        let queues = || self.queues.subtree(&ROOT.into());
        let is_negative = |totals: &[&Resources]| {
            totals.iter().flat_map(|total| total.iter()).any(|(_, amount)| amount < 0)
        };
        let is_on = |key: &AllocationKey, node: &NodeName| {
            self.record(key).and_then(Record::resident).is_some_and(|(on, _)| on == node)
        };

        let unfiled = records().filter(|record| {
            record.spot == Spot::Pending && self.shortage(&record.allocation.key).is_none()
        });
        let rejected = self.counts().rejected_nodes;
        let negative_queues =
            queues().filter(|(_, queue)| is_negative(&[&queue.allocated, &queue.pending]));
        let negative_nodes = nodes
            .iter()
            .filter(|(_, node)| is_negative(&[&node.allocated, &node.occupied, &node.available()]));
        let idly_kept = nodes.iter().filter(|(name, node)| {
            let claims = |key| self.allocations.get(key).map(|record| &record.spot);
            node.reserved_for.as_ref().is_some_and(|lane| self.head(lane).is_none())
                || node
                    .claimants
                    .iter()
                    .any(|key| claims(key) != Some(&Spot::Claiming((*name).clone())))
        });
        let stray_residents = nodes.iter().flat_map(|(name, node)| {
            node.residents.iter().filter(|key| !is_on(key, name) || self.lacks_owner(key))
        });
        let homeless =
            self.applications.values().flat_map(|application| &application.keys).filter(|key| {
                self.allocations.get(*key).is_none_or(|record| {
                    let holds =
                        |node| nodes.get(node).is_some_and(|node| node.residents.contains(*key));
                    record.resident().is_some_and(|(node, _)| !holds(node))
                })
            });
        vec![
            check(
                "Scheduling errors",
                "Every ask is in line for a node",
                unfiled.map(|record| &record.allocation.key),
            ),
            check(
                "Failed nodes",
                "No node was refused",
                (rejected > 0).then(|| format!("{rejected} node(s)")),
            ),
            check(
                "Negative resources",
                "No total of a queue is negative",
                negative_queues.map(|(path, _)| path),
            ),
            check(
                "Negative resources",
                "No node is over-committed",
                negative_nodes.map(|(name, _)| name),
            ),
            check(
                "Consistency of data",
                "Each queue's totals are the sums of its asks and allocations",
                self.queues_that_differ(),
            ),
            check(
                "Consistency of data",
                "Each node's totals are the sums of its allocations",
                self.nodes_that_differ(),
            ),
            check(
                "Reservation check",
                "Every reserved node is kept for an ask that waits",
                idly_kept.map(|(name, _)| name),
            ),
            check(
                "Orphan allocation on node check",
                "Every allocation on a node is foreign or has an application",
                stray_residents,
            ),
            check(
                "Orphan allocation on app check",
                "Every allocation of an application is on its node",
                homeless,
            ),
        ]
    }

    fn lacks_owner(&self, key: &AllocationKey) -> bool {
        let id =
            self.allocations.get(key).and_then(|record| record.allocation.application.as_ref());
        id.is_some_and(|id| self.applications.get(id).is_none_or(|owner| !owner.keys.contains(key)))
    }

    fn queues_that_differ(&self) -> impl Iterator<Item = &QueuePath> {
        let mut sums = BTreeMap::<&QueuePath, (Resources, Resources)>::new();
        for Record { allocation, spot, .. } in self.allocations.values().map(Arc::as_ref) {
            let Some(owner) = self.owner(allocation) else { continue };
            for (path, _) in self.queues.lineage(&owner.gate.queue) {
                let (allocated, pending) = sums.entry(path).or_default();
                *if matches!(spot, Spot::Placed(..)) { allocated } else { pending } +=
                    &allocation.resources;
            }
        }
        self.queues.subtree(&ROOT.into()).filter_map(move |(path, queue)| {
            let (allocated, pending) = sums.remove(path).unwrap_or_default();
            (allocated != queue.allocated || pending != queue.pending).then_some(path)
        })
    }

    fn nodes_that_differ(&self) -> impl Iterator<Item = &NodeName> {
        self.nodes.records().iter().filter_map(|(name, node)| {
            let (mut own, mut foreign) = (Resources::default(), Resources::default());
            for Record { allocation, .. } in
                node.residents.iter().filter_map(|key| self.record(key))
            {
                *if allocation.application.is_some() { &mut own } else { &mut foreign } +=
                    &allocation.resources;
            }
            (own != node.allocated || foreign != node.occupied).then_some(name)
        })
    }
}

fn check(
    name: &'static str,
    claim: &'static str,
    exceptions: impl IntoIterator<Item = impl Display>,
) -> HealthCheck {
    HealthCheck {
        name,
        claim,
        exceptions: exceptions.into_iter().map(|it| it.to_string()).collect(),
    }
}

#[cfg(test)]
mod tests {
    use expect_test::expect;

    use crate::engine::Engine;
    use crate::engine::history::tests::{Bench, cores, key};
    use crate::model::ApplicationId;
    use crate::si::Request;

    #[test]
    fn each_check_notices_its_kind_of_damage() {
        let mut sound = Bench::new("");
        sound.add_node("n", 2);
        sound.add_application("a");
        sound.ask("a", "runs", 2);
        sound.ask("a", "waits", 1);
        type Damage = fn(&mut Engine);
        let damages: [(&str, Damage); 8] = [
            ("none", |_| {}),
            ("backlog lost", |engine| engine.backlog = Default::default()),
            ("node added twice", |engine| {
                engine.handle(
                    Request::CreateNode { node: "n".into(), capacity: cores(1) },
                    &mut vec![],
                )
            }),
            ("node shrunk", |engine| engine.nodes.resize(&"n".into(), cores(1))),
            ("queue credited", |engine| {
                engine.queues.edit_totals(&"root".into(), |queue| queue.allocated -= &cores(3))
            }),
            ("node credited", |engine| {
                engine.nodes.credit(&"n".into(), &key("runs"), &cores(1), false)
            }),
            ("claim left", |engine| engine.nodes.set_claimant(&"n".into(), &key("runs"), true)),
            ("key lost", |engine| {
                engine
                    .applications
                    .get_mut(&ApplicationId::from("a"))
                    .unwrap()
                    .keys
                    .remove(&key("runs"));
            }),
        ];
        let lines = damages.map(|(name, damage)| {
            let mut engine = sound.engine.clone();
            damage(&mut engine);
            let failed = engine.health().into_iter().filter(|check| !check.exceptions.is_empty());
            let failed = failed.map(|check| format!("  {}: {:?}\n", check.claim, check.exceptions));
            format!("{name}\n{}", String::from_iter(failed))
        });
        expect![[r#"
            none
            backlog lost
              Every ask is in line for a node: ["waits"]
            node added twice
              No node was refused: ["1 node(s)"]
            node shrunk
              No node is over-committed: ["n"]
            queue credited
              No total of a queue is negative: ["root"]
              Each queue's totals are the sums of its asks and allocations: ["root"]
            node credited
              Each node's totals are the sums of its allocations: ["n"]
              Every allocation of an application is on its node: ["runs"]
            claim left
              Every reserved node is kept for an ask that waits: ["n"]
            key lost
              Every allocation on a node is foreign or has an application: ["runs"]
        "#]]
        .assert_eq(&lines.concat());
    }
}
