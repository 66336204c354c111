//! The ledger: every ask and allocation, and the one place where each is added to the totals or taken off.

use std::cmp::Reverse;
use std::sync::Arc;

use super::accounts::{count_in, count_out};
use super::applications::{Activity, ApplicationRecord};
use super::lane::{LaneKey, Need, Rank, Told, Turn};
use super::{Duty, Engine};
use crate::model::{Instant, NodeName, Resources, Text};
use crate::si::{Allocation, AllocationKey, Release, Reply, Termination, UNKNOWN_APPLICATION};

#[derive(Clone)]
pub(super) struct Record {
    pub allocation: Arc<Allocation>,
    pub arrival: u64,
    /// When it came to its spot.
    pub since: Instant,
    pub spot: Spot,
}

#[derive(Clone, PartialEq)]
pub(super) enum Spot {
    Pending,
    /// A preemptor, for which the node and the quota are kept until its victims have gone.
    Claiming(NodeName),
    /// Its task group has a placeholder, and it has yet to choose one.
    Choosing,
    /// It waits for the placeholder that was released for it to go.
    Inheriting,
    Placed(NodeName, Fate),
}

#[derive(Clone, PartialEq)]
pub(super) enum Fate {
    Staying,
    /// Preempted. Plans count on its room until the time given.
    Leaving {
        until: Instant,
        preemptor: Option<AllocationKey>,
    },
    /// Preempted long ago, and still there.
    Overdue,
    /// A placeholder that was released for a real ask.
    Replaced {
        heir: AllocationKey,
    },
}

impl Record {
    /// Its task group, if it is a placeholder that a real ask could replace.
    fn free_slot_in(&self) -> Option<&Text> {
        let Allocation { is_placeholder, task_group, .. } = self.allocation.as_ref();
        let is_free = matches!(self.spot, Spot::Placed(_, Fate::Staying));
        (*is_placeholder && is_free && !task_group.is_empty()).then_some(task_group)
    }

    /// Where it is filed while it is pending.
    pub fn filing(&self, owner: &ApplicationRecord) -> (LaneKey, Turn) {
        let Allocation { class, tolerates_drain, priority, created, may_preempt, .. } =
            *self.allocation;
        let need = Arc::new(Need {
            class,
            required_node: self.allocation.required_node.clone(),
            tolerates_drain,
            resources: self.allocation.resources.clone(),
            clout: owner.gate.lift.apply(priority),
        });
        let (application, ask) = (owner.rank.age(), (created, self.arrival));
        let rank = Rank { priority: Reverse(priority), application, ask };
        let gang = self.allocation.gang.as_ref().map(|tie| tie.name.clone());
        (LaneKey { need, gate: owner.gate.clone(), may_preempt, gang }, (owner.rank.clone(), rank))
    }
}

impl Engine {
    pub(super) fn allocate(&mut self, sent: Arc<Allocation>, replies: &mut Vec<Reply>) {
        let known = self.allocations.get(&sent.key).cloned();
        let was_placed = matches!(known.as_deref(), Some(Record { spot: Spot::Placed(..), .. }));
        let spot = match &sent.node {
            Some(node) => Spot::Placed(node.clone(), Fate::Staying),
            None if known.is_none() && self.placeholders_for(&sent).next().is_some() => {
                Spot::Choosing
            }
            None => Spot::Pending,
        };
        let record = Arc::new(match &known {
            // Of a known key only the size can change, and an ask can be given its node.
            Some(known) => {
                let mut resized = Allocation::clone(&known.allocation);
                resized.resources = sent.resources.clone();
                let (since, spot) =
                    if was_placed { (known.since, known.spot.clone()) } else { (self.now, spot) };
                resized.node =
                    if let Spot::Placed(node, _) = &spot { Some(node.clone()) } else { None };
                Record { allocation: Arc::new(resized), arrival: known.arrival, since, spot }
            }
            None => {
                Record { allocation: sent, arrival: self.next_arrival(), since: self.now, spot }
            }
        });
        let key = record.allocation.key.clone();
        if let Err(reason) = self.check(&record.allocation) {
            self.history.tallies.all.rejected_allocations += 1;
            return replies.push(Reply::AllocationRejected { key, reason });
        }
        known.iter().for_each(|known| self.uncount(known));
        self.enter(&record);
        if !was_placed {
            self.announce(&record, replies);
        }
    }

    /// Moves an ask to the node that was found for it.
    pub(super) fn place(&mut self, key: &AllocationKey, node: NodeName, replies: &mut Vec<Reply>) {
        if let Some(record) = self.shift(key, Spot::Placed(node, Fate::Staying)) {
            self.note_change();
            self.announce(&record, replies);
        }
    }

    pub(super) fn shift(&mut self, key: &AllocationKey, spot: Spot) -> Option<Arc<Record>> {
        let old = self.allocations.get(key)?.clone();
        let since = if matches!(old.spot, Spot::Placed(..)) { old.since } else { self.now };
        let record = Arc::new(Record { since, spot, ..Record::clone(&old) });
        self.uncount(&old);
        self.enter(&record);
        Some(record)
    }

    /// Releases on the shim's behalf.
    pub(super) fn stop(&mut self, key: &AllocationKey, replies: &mut Vec<Reply>) {
        self.release(key, Termination::StoppedByShim, replies);
    }

    /// Any other termination confirms a release that the engine started, and is not echoed.
    pub(super) fn release(
        &mut self,
        key: &AllocationKey,
        termination: Termination,
        replies: &mut Vec<Reply>,
    ) {
        self.note_departure(key, termination);
        let Some(record) = self.strike(key) else { return };
        let Record { allocation, spot, .. } = record.as_ref();
        self.alert_claimants(spot);
        let Some(application) = &allocation.application else { return };
        if matches!(spot, Spot::Placed(..)) && termination == Termination::StoppedByShim {
            replies.push(Reply::Released(Release::stopped(key.clone(), Some(application.clone()))));
        }
        self.finish_swap(spot, termination, replies);
        self.note_activity(application, key, Activity::Released, replies);
    }

    pub(super) fn record(&self, key: &AllocationKey) -> Option<&Record> {
        self.allocations.get(key).map(Arc::as_ref)
    }

    /// `None` for a foreign allocation.
    pub(super) fn owner(&self, allocation: &Allocation) -> Option<&ApplicationRecord> {
        self.applications.get(allocation.application.as_ref()?)
    }

    fn check(&self, allocation: &Allocation) -> Result<(), Text> {
        let Allocation { resources, application, node, .. } = allocation;
        if resources.is_zero() || resources.iter().any(|(_, amount)| amount < 0) {
            return Err("resources must be positive".into());
        }
        match (application, node) {
            (Some(id), _) if !self.applications.contains_key(id) => {
                Err(format!("{UNKNOWN_APPLICATION} {id}").into())
            }
            (_, Some(node)) if !self.nodes.records().contains_key(node) => {
                Err(format!("failed to find node {node}").into())
            }
            (None, None) => Err("a foreign allocation needs a node".into()),
            _ => Ok(()),
        }
    }

    fn announce(&mut self, record: &Record, replies: &mut Vec<Reply>) {
        self.note_arrival(record);
        let Allocation { key, application: Some(application), .. } = record.allocation.as_ref()
        else {
            return;
        };
        let activity = match &record.spot {
            Spot::Placed(node, _) => {
                replies.push(Reply::Placed {
                    key: key.clone(),
                    application: application.clone(),
                    node: node.clone(),
                });
                Activity::Placed
            }
            _ => Activity::Asked,
        };
        self.note_activity(application, key, activity, replies);
    }

    /// An earlier record of its key must have been uncounted.
    pub(super) fn enter(&mut self, record: &Arc<Record>) {
        let Allocation { key, resources, priority, application, .. } = record.allocation.as_ref();
        self.allocations.insert(key.clone(), record.clone());
        self.add_to_totals(record, resources);
        self.tie(record, true);
        let owner = application.as_ref().and_then(|id| self.applications.get_mut(id));
        match (&record.spot, owner) {
            (Spot::Pending, Some(owner)) => {
                let (lane, turn) = record.filing(owner);
                self.backlog.add(&lane, turn, key.clone());
                count_in(&mut owner.priorities, *priority);
                if let Some(queue) = self.queues.get_mut(&owner.gate.queue) {
                    count_in(&mut queue.standing.asks, *priority);
                }
                count_in(&mut owner.lanes, lane);
            }
            (Spot::Pending, None) | (Spot::Inheriting, _) => {}
            (Spot::Choosing, _) => drop(self.heirs.insert((record.arrival, key.clone()))),
            (Spot::Claiming(node), _) => {
                self.nodes.set_claimant(node, key, true);
                self.preemptions.claimants.insert(key.clone());
            }
            (Spot::Placed(node, fate), owner) => {
                self.nodes.charge(node, key, resources, owner.is_none());
                if let Some((owner, group)) = owner.zip(record.free_slot_in()) {
                    owner
                        .placeholders
                        .entry(group.clone())
                        .or_default()
                        .insert(key.clone(), node.clone());
                }
                if let Fate::Leaving { until, .. } = fate {
                    self.preemptions.leaving.insert(key.clone());
                    self.deadlines.insert((*until, Duty::StopWaitingFor(key.clone())));
                }
            }
        }
    }

    /// Undoes exactly what [`Self::enter`] recorded.
    pub(super) fn strike(&mut self, key: &AllocationKey) -> Option<Arc<Record>> {
        self.allocations.remove(key).inspect(|record| self.uncount(record))
    }

    /// Takes the record out of every total and index, and leaves it in the ledger to be replaced.
    fn uncount(&mut self, record: &Record) {
        let Allocation { key, resources, priority, application, .. } = record.allocation.as_ref();
        self.add_to_totals(record, &Resources::default().minus(resources));
        self.tie(record, false);
        let owner = application.as_ref().and_then(|id| self.applications.get_mut(id));
        if let Some(owner) = owner.as_ref().filter(|_| record.spot != Spot::Pending) {
            self.backlog.loosen(&owner.gate.accounts);
        }
        match (&record.spot, owner) {
            (Spot::Pending, Some(owner)) => {
                let (lane, turn) = record.filing(owner);
                count_out(&mut owner.priorities, priority);
                if let Some(queue) = self.queues.get_mut(&owner.gate.queue) {
                    count_out(&mut queue.standing.asks, priority);
                }
                count_out(&mut owner.lanes, &lane);
                self.leave_lane(&lane, &turn);
            }
            (Spot::Pending, None) | (Spot::Inheriting, _) => {}
            (Spot::Choosing, _) => drop(self.heirs.remove(&(record.arrival, key.clone()))),
            (Spot::Claiming(node), _) => {
                self.nodes.set_claimant(node, key, false);
                self.preemptions.claimants.remove(key);
            }
            (Spot::Placed(node, fate), owner) => {
                self.nodes.credit(node, key, resources, owner.is_none());
                if let Some((owner, group)) = owner.zip(record.free_slot_in()) {
                    let mut rest = owner.placeholders.remove(group).unwrap_or_default();
                    rest.remove(key);
                    owner.placeholders.extend((!rest.is_empty()).then(|| (group.clone(), rest)));
                }
                if let Fate::Leaving { until, .. } = fate {
                    self.preemptions.leaving.remove(key);
                    self.deadlines.remove(&(*until, Duty::StopWaitingFor(key.clone())));
                }
            }
        }
    }

    fn leave_lane(&mut self, lane: &LaneKey, turn: &Turn) {
        if self.backlog.edit(lane, |lane| lane.remove(turn)) == Some(Some(Told::ShortOfNodes)) {
            self.accounts.withdraw(&lane.gate, turn.1);
            self.backlog.loosen(&lane.gate.accounts);
        }
        if self.backlog.lane(lane).is_none() {
            self.unreserve(lane);
        }
    }

    /// Adds to the totals of the record's application, queues and accounts. `amount` is negative to take it off.
    fn add_to_totals(&mut self, record: &Record, amount: &Resources) {
        let Some(id) = &record.allocation.application else { return };
        let Some(owner) = self.applications.get_mut(id) else { return };
        let gate = &owner.gate;
        self.queues.edit_totals(&gate.queue, |queue| match &record.spot {
            Spot::Pending | Spot::Choosing | Spot::Inheriting => queue.pending += amount,
            Spot::Claiming(_) => {
                queue.pending += amount;
                queue.kept += amount;
            }
            Spot::Placed(_, Fate::Staying | Fate::Replaced { .. }) => queue.allocated += amount,
            Spot::Placed(_, fate) => {
                queue.allocated += amount;
                queue.leaving += amount;
                if *fate == Fate::Overdue {
                    queue.overdue += amount;
                }
            }
        });
        match &record.spot {
            Spot::Pending | Spot::Choosing | Spot::Inheriting => {}
            Spot::Claiming(_) => {
                self.accounts.edit(gate, |usage| usage.kept += amount);
                owner.kept += amount;
            }
            Spot::Placed(..) => {
                self.accounts.edit(gate, |usage| usage.allocated += amount);
                owner.allocated += amount;
            }
        }
        self.touched.queues.insert(gate.queue.clone());
        self.touched.applications.insert(id.clone());
    }
}
