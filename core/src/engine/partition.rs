//! The ledger together with what is derived from it. This is where a decision becomes operations and replies.

use std::vec::Drain;

use super::decision::{Decision, PlacementReason, PreemptionReason, VictimReason, Victims};
use super::filters::Filters;
use super::ledger::AllocationState::{self, Nominated, Placed, ReplacingPlaceholder};
use super::ledger::{Change, Ledger, NodeChange, NodeRecord, Op, PlacedState};
use super::pending::{Pending, Reported, Requirements, Task, Update};
use crate::bug::Checked;
use crate::meter::Meter;
use crate::model::{NodeName, Text};
use crate::si::{PendingReason, Release, Reply, Termination};

/// YuniKorn's word for a set of nodes and queues that are scheduled together. Pods can reach only one.
#[derive(Clone)]
pub struct Partition {
    ledger: Ledger,
    pending: Pending,
    /// What has come of the decisions so far. Both are empty between units of work.
    changes: Vec<Change>,
    replies: Vec<Reply>,
}

impl Partition {
    pub fn new(ledger: Ledger) -> Self {
        Self { ledger, pending: Pending::default(), changes: Vec::new(), replies: Vec::new() }
    }

    pub fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    #[cfg(test)]
    pub fn ledger_mut(&mut self) -> &mut Ledger {
        &mut self.ledger
    }

    pub fn pending(&self) -> &Pending {
        &self.pending
    }

    /// Hands over what has come of the decisions, with the ledger as they have left it.
    pub fn drain(&mut self) -> (Drain<'_, Change>, Drain<'_, Reply>, &Ledger) {
        (self.changes.drain(..), self.replies.drain(..), &self.ledger)
    }

    /// The reserved nodes on which such an ask would have room, if it were not for the reservations.
    pub fn reserved_nodes_with_room(
        &self,
        needs: &Requirements,
        fit: &mut Filters<'_>,
    ) -> Vec<(&NodeName, &NodeRecord)> {
        let nodes = self.pending.nodes().reserved_with_room(needs, fit).into_iter();
        let nodes = nodes.filter_map(|name| self.ledger.nodes().get_key_value(name));
        nodes.filter(|(name, node)| needs.may_use(name, node)).collect()
    }

    pub fn next_task(&mut self, meter: &mut Meter) -> Checked<Option<Task>> {
        self.pending.next_task(&self.ledger, meter)
    }

    pub fn apply(&mut self, decision: Decision) -> Checked {
        match decision {
            Decision::Record(op @ Op::RemoveApplication(_)) => {
                // Its queue may go with it, and must be out of the orders by then.
                self.rerank()?;
                self.record(op)?;
            }
            Decision::Record(op) => self.record(op)?,
            Decision::Update(update) => self.update(update)?,
            Decision::RejectNode(node, reason) => self.reply(Reply::NodeRejected { node, reason }),
            Decision::RejectApplication(it, _, reason) => {
                self.reply(Reply::ApplicationRejected { application: it.id.clone(), reason })
            }
            Decision::RejectAllocation(key, reason) => {
                self.reply(Reply::AllocationRejected { key, reason })
            }
            Decision::Place(ask, node, reason) => {
                if let PlacementReason::InOrder(class) = reason {
                    self.update(Update::Served(class))?;
                }
                self.record(Op::SetState(ask, Placed(node, PlacedState::Active)))?;
            }
            Decision::ForGang(decisions) => {
                for decision in decisions {
                    self.apply(decision)?;
                    self.rerank_applications()?;
                }
            }
            Decision::Wait(key, class, rank, cause) => {
                self.update(Update::Reported(class, rank, key.clone(), Reported::of(&cause)))?;
                self.reply(Reply::Stuck { key, cause });
            }
            Decision::Preempt(victims, reason) => self.preempt(victims, reason)?,
            Decision::WouldPreempt(victims, reason, cap) => {
                let message = Text::message(format_args!(
                    "Would be preempted {reason}, but for the cap of {cap} evictions a minute"
                ));
                for (victim, _) in victims {
                    self.reply(Reply::Spared { key: victim.key.clone(), message: message.clone() });
                }
            }
            Decision::WithdrawNomination(ask) => {
                self.record(Op::SetState(ask, AllocationState::Pending))?;
                self.update(Update::RetrySoon)?;
            }
            Decision::ReplacePlaceholder(ask, node, release) => {
                let replaced = Placed(node, PlacedState::ReplacedBy(ask.clone()));
                self.record(Op::SetState(release.key.clone(), replaced))?;
                self.record(Op::SetState(ask, ReplacingPlaceholder))?;
                self.reply(Reply::Released(release));
            }
        }
        Ok(())
    }

    /// Brings every order into line with the totals. However much a unit of work changes, each entry moves once.
    pub fn rerank(&mut self) -> Checked {
        self.rerank_applications()?;
        while let Some(leaf) = self.pending.rerank_next_queue(&self.ledger) {
            self.record(Op::WatchMax(leaf))?;
        }
        Ok(())
    }

    /// With their limits and gangs. Between two members of a gang, the order of queues does not matter.
    pub fn rerank_applications(&mut self) -> Checked {
        while let Some(id) = self.pending.take_changed_application() {
            let earlier = self.changes.len();
            self.record(Op::UpdateRunState(id.clone()))?;
            if self.changes.len() > earlier {
                self.record(Op::UpdateLimits(id.clone()))?;
            }
            self.pending.rerank_application(&id, &self.ledger)?;
        }
        self.pending.rerank_gangs(&self.ledger);
        Ok(())
    }

    pub fn update_all_limits(&mut self) -> Checked {
        while let Some(id) = self.pending.take_outdated(&self.ledger) {
            self.record(Op::UpdateLimits(id))?;
        }
        Ok(())
    }

    /// After a bug. What is derived is made anew, so that the task which met the bug does not come up for ever.
    pub fn recover(&mut self) {
        let rebuilt = Pending::rebuilt(&self.ledger).map(|pending| self.pending = pending);
        if rebuilt.and_then(|()| self.rerank()).is_err() {
            self.pending = Pending::default();
        }
    }

    fn preempt(&mut self, victims: Victims, reason: PreemptionReason) -> Checked {
        let nominee = match &reason {
            PreemptionReason::ForAsk(ask, _, node) => Some((ask.key.clone(), node.clone())),
            PreemptionReason::OverMax(_) | PreemptionReason::BrokenGang(_) => None,
            PreemptionReason::ToMove(gang) => {
                self.update(Update::GangMoved(gang.clone())).map(|()| None)?
            }
        };
        for (victim, why) in victims {
            let (key, application) = (victim.key.clone(), victim.application.clone());
            let message = Text::message(format_args!("Preempted {reason}: {why}"));
            self.record(Op::Preempt(key.clone(), nominee.as_ref().map(|(ask, _)| ask.clone())))?;
            if why != VictimReason::GivesWay {
                self.record(Op::CountEviction)?;
            }
            let termination = Termination::Preempted;
            self.reply(Reply::Released(Release { key, application, termination, message }));
        }
        self.update(Update::RetrySoon)?;
        let Some((key, node)) = nominee else { return Ok(()) };
        self.record(Op::SetState(key.clone(), Nominated(node.clone())))?;
        self.update(Update::Nominated(key.clone(), node.clone()))?;
        self.reply(Reply::Stuck { key, cause: PendingReason::Victims { node } });
        Ok(())
    }

    fn reply(&mut self, reply: Reply) {
        self.replies.push(reply);
    }

    fn update(&mut self, update: Update) -> Checked {
        self.pending.update(update, &self.ledger)
    }

    fn record(&mut self, op: Op) -> Checked {
        let earlier = self.changes.len();
        let applied = self.ledger.apply(op, &mut self.changes);
        let mut new = self.changes.iter().skip(earlier);
        self.replies.extend(new.clone().filter_map(reply_to));
        applied.and_then(|()| new.try_for_each(|change| self.pending.follow(change, &self.ledger)))
    }
}

/// What the shim hears of a change. It hears nothing of foreign allocations.
fn reply_to(change: &Change) -> Option<Reply> {
    Some(match change {
        Change::Node(node, NodeChange::Added(_)) => Reply::NodeAccepted(node.clone()),
        Change::ApplicationAdded(it, _) => Reply::ApplicationAccepted(it.id.clone()),
        Change::PlaceholdersWhenNeeded(id, is) => Reply::PlaceholdersWhenNeeded(id.clone(), *is),
        Change::ApplicationState(id, state) => {
            Reply::ApplicationUpdated { application: id.clone(), state: *state }
        }
        Change::Arrived(it) => Reply::Placed {
            node: it.node()?.clone(),
            application: it.allocation.application.clone()?,
            key: it.key().clone(),
        },
        // Any other termination confirms a release that the engine started, and is not echoed.
        Change::Released(it, Termination::StoppedByShim, _) if it.node().is_some() => {
            let application = it.allocation.application.clone()?;
            Reply::Released(Release::stopped(it.key().clone(), Some(application)))
        }
        _ => return None,
    })
}
