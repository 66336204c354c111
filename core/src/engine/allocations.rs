//! The ledger: every ask and allocation, and the one place where each is added to the totals or taken off.

use std::cmp::Reverse;
use std::sync::Arc;

use super::Engine;
use super::applications::Activity;
use super::backlog::{LaneKey, Need, Rank, Told};
use crate::model::{Instant, NodeName, QueuePath, Text};
use crate::si::{Allocation, AllocationKey, Release, Reply, UNKNOWN_APPLICATION};

#[derive(Clone)]
pub(super) struct Record {
    pub allocation: Arc<Allocation>,
    pub spot: Spot,
}

#[derive(Clone)]
pub(super) enum Spot {
    Pending {
        lane: LaneKey,
        rank: Rank,
    },
    /// A foreign allocation has no queue.
    Placed {
        node: NodeName,
        queue: Option<QueuePath>,
        since: Instant,
    },
}

impl Engine {
    pub(super) fn allocate(&mut self, allocation: Arc<Allocation>, replies: &mut Vec<Reply>) {
        let key = allocation.key.clone();
        let known = self.allocations.get(&key);
        let was_placed = known.is_some_and(|known| matches!(known.spot, Spot::Placed { .. }));
        let record = match known {
            // Of a known key only the size can change, and an ask can be given its node.
            Some(known) => {
                let mut resized = Allocation::clone(&known.allocation);
                resized.resources = allocation.resources.clone();
                resized.node = match &known.spot {
                    Spot::Placed { node, .. } => Some(node.clone()),
                    Spot::Pending { .. } => allocation.node.clone(),
                };
                let since =
                    if let Spot::Placed { since, .. } = known.spot { since } else { self.now };
                self.locate(Arc::new(resized), since)
            }
            None => self.locate(allocation, self.now),
        };
        let record = match record {
            Ok(record) => record,
            Err(reason) => return replies.push(Reply::AllocationRejected { key, reason }),
        };
        self.strike(&key);
        self.enter(&record);
        if !was_placed {
            self.announce(&record, replies);
        }
    }

    /// Moves an ask to the node that was found for it.
    pub(super) fn place(&mut self, key: &AllocationKey, node: NodeName, replies: &mut Vec<Reply>) {
        if let Some(Record { allocation, spot: Spot::Pending { lane, .. } }) = self.strike(key) {
            let record = Record {
                allocation,
                spot: Spot::Placed { node, queue: Some(lane.queue), since: self.now },
            };
            self.enter(&record);
            self.announce(&record, replies);
        }
    }

    pub(super) fn release(&mut self, key: &AllocationKey, replies: &mut Vec<Reply>) {
        let Some(Record { allocation, spot }) = self.strike(key) else { return };
        let Some(application) = &allocation.application else { return };
        if matches!(spot, Spot::Placed { .. }) {
            replies.push(Reply::Released(Release::stopped(key.clone(), Some(application.clone()))));
        }
        self.note_activity(application, key, Activity::Released, replies);
    }

    /// Checks an allocation, and works out where it goes in the ledger.
    fn locate(&mut self, allocation: Arc<Allocation>, since: Instant) -> Result<Record, Text> {
        if allocation.resources.is_zero()
            || allocation.resources.iter().any(|(_, amount)| amount < 0)
        {
            return Err("resources must be positive".into());
        }
        let arrival = self.next_arrival();
        let owner = allocation.application.as_ref();
        let owner = owner
            .map(|id| {
                self.applications.get(id).ok_or_else(|| format!("{UNKNOWN_APPLICATION} {id}"))
            })
            .transpose()?;
        let spot = match (&allocation.node, owner) {
            (Some(node), _) if !self.nodes.records().contains_key(node) => {
                return Err(format!("failed to find node {node}").into());
            }
            (Some(node), _) => Spot::Placed {
                node: node.clone(),
                queue: owner.map(|owner| owner.queue.clone()),
                since,
            },
            (None, None) => return Err("a foreign allocation needs a node".into()),
            (None, Some(owner)) => {
                let Allocation { class, tolerates_drain, priority, created, .. } = *allocation;
                let need = Arc::new(Need {
                    class,
                    tolerates_drain,
                    resources: allocation.resources.clone(),
                });
                let application = (owner.application.created, owner.arrival);
                let rank =
                    Rank { priority: Reverse(priority), application, ask: (created, arrival) };
                Spot::Pending { lane: LaneKey { need, queue: owner.queue.clone() }, rank }
            }
        };
        Ok(Record { allocation, spot })
    }

    fn announce(&mut self, record: &Record, replies: &mut Vec<Reply>) {
        let Allocation { key, application: Some(application), .. } = record.allocation.as_ref()
        else {
            return;
        };
        let activity = match &record.spot {
            Spot::Pending { .. } => Activity::Asked,
            Spot::Placed { node, .. } => {
                replies.push(Reply::Placed {
                    key: key.clone(),
                    application: application.clone(),
                    node: node.clone(),
                });
                Activity::Placed
            }
        };
        self.note_activity(application, key, activity, replies);
    }

    fn enter(&mut self, record: &Record) {
        let Allocation { key, resources, .. } = record.allocation.as_ref();
        match &record.spot {
            Spot::Pending { lane, rank } => {
                self.backlog.add(lane, *rank, key.clone());
                self.queues.edit_totals(&lane.queue, |queue| queue.pending += resources);
            }
            Spot::Placed { node, queue, .. } => {
                self.nodes.charge(node, key, resources, queue.is_none());
                if let Some(leaf) = queue {
                    self.queues.edit_totals(leaf, |queue| queue.allocated += resources);
                }
            }
        }
        self.allocations.insert(key.clone(), record.clone());
    }

    /// Undoes exactly what [`Self::enter`] recorded.
    fn strike(&mut self, key: &AllocationKey) -> Option<Record> {
        let record = self.allocations.remove(key)?;
        let resources = &record.allocation.resources;
        match &record.spot {
            Spot::Pending { lane, rank } => {
                self.queues.edit_totals(&lane.queue, |queue| queue.pending -= resources);
                if self.backlog.remove(lane, *rank) == Some(Told::ShortOfNodes) {
                    self.queues.withdraw(&lane.queue, *rank);
                    self.loosen(&lane.queue);
                }
            }
            Spot::Placed { node, queue, .. } => {
                self.nodes.credit(node, key, resources, queue.is_none());
                if let Some(leaf) = queue {
                    self.queues.edit_totals(leaf, |queue| queue.allocated -= resources);
                    self.loosen(leaf);
                }
            }
        }
        Some(record)
    }

    pub(super) fn loosen(&mut self, leaf: &QueuePath) {
        self.queues.lineage(leaf).for_each(|(path, _)| self.backlog.loosen(path));
    }
}
