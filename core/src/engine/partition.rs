//! The ledger together with what is derived from it. This is where a decision becomes operations and replies.

use super::decision::{Decision, PlacementReason, PreemptionReason};
use super::ledger::{AllocationState, Change, Ledger, Limit, NodeChange, Op, PlacedState, Tracker};
use super::pending::{AskClass, AskRank, Pending, Reported, Task, Update};
use crate::bug::Checked;
use crate::model::Text;
use crate::si::{AllocationKey, PendingReason, Release, Reply, Termination};

/// YuniKorn's word for a set of nodes and queues that are scheduled together. Pods can reach only one.
#[derive(Clone)]
pub struct Partition {
    ledger: Ledger,
    pending: Pending,
}

/// What has come of the decisions so far.
#[derive(Default)]
pub struct Outcome {
    pub changes: Vec<Change>,
    pub replies: Vec<Reply>,
}

impl Partition {
    pub fn new(ledger: Ledger) -> Self {
        Self { ledger, pending: Pending::default() }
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

    /// The lowest limit that has no headroom for the class's gang, or else for one of its asks.
    pub fn limit_reached(&self, class: &AskClass) -> Option<(Limit, PendingReason)> {
        let on_gang =
            self.pending.gangs().of(class).and_then(|gang| gang.limit_reached(&self.ledger));
        let mut refusals =
            self.ledger.refusals(&class.limits, &class.needs.resources, Tracker::taken);
        on_gang.or_else(|| refusals.next().map(|(limit, reason)| (limit.clone(), reason)))
    }

    /// Why the ask may not be reported as unschedulable. A limit that bars it outright comes first: that must wake it.
    pub fn limit_on_scale_up(
        &self,
        class: &AskClass,
        rank: AskRank,
    ) -> Option<(Limit, PendingReason)> {
        self.limit_reached(class)
            .or_else(|| self.pending.scale_up().limit_reached(class, rank, &self.ledger))
    }

    pub fn next_task(&mut self) -> Checked<Option<Task>> {
        self.pending.next_task(&self.ledger)
    }

    pub fn apply(&mut self, decision: Decision, out: &mut Outcome) -> Checked {
        match decision {
            Decision::Record(op @ Op::RemoveApplication(_)) => {
                // Its queue may go with it, and must be out of the orders by then.
                self.rerank(out)?;
                self.record(op, out)?;
            }
            Decision::Record(op) => self.record(op, out)?,
            Decision::Update(update) => self.update(update)?,
            Decision::RejectNode { node, reason } => {
                out.replies.push(Reply::NodeRejected { node, reason })
            }
            Decision::RejectApplication { application, reason } => out
                .replies
                .push(Reply::ApplicationRejected { application: application.id.clone(), reason }),
            Decision::RejectAllocation { key, reason } => {
                out.replies.push(Reply::AllocationRejected { key, reason })
            }
            Decision::Place { ask, node, reason } => {
                if let PlacementReason::InOrder(class) = reason {
                    self.update(Update::Served(class))?;
                }
                self.record(
                    Op::SetState(ask, AllocationState::Placed(node, PlacedState::Active)),
                    out,
                )?;
            }
            Decision::PlaceGang(placements) => {
                for placement in placements {
                    self.apply(placement, out)?;
                    self.rerank(out)?;
                }
            }
            Decision::Wait { ask, class, rank, reason } => {
                let reported = if reason == PendingReason::Nodes {
                    Reported::Unschedulable
                } else {
                    Reported::QuotaExceeded
                };
                self.update(Update::Reported(class, rank, ask.clone(), reported))?;
                out.replies.push(Reply::Stuck { key: ask, cause: reason });
            }
            Decision::Preempt { victims, reason } => {
                let (termination, message) =
                    (Termination::Preempted, Text::message(format_args!("Preempted {reason}")));
                out.replies.extend(victims.iter().map(|it| {
                    let stopped = Release::stopped(it.key.clone(), it.application.clone());
                    Reply::Released(Release { termination, message: message.clone(), ..stopped })
                }));
                self.preempt(victims.iter().map(|it| it.key.clone()).collect(), reason, out)?;
            }
            Decision::WouldPreempt { victims, reason, per_minute } => {
                let message = format!(
                    "Would be preempted {reason}, but for the cap of {per_minute} evictions a minute"
                );
                out.replies.extend(victims.iter().map(|it| Reply::Spared {
                    key: it.key.clone(),
                    message: Text::message(&message),
                }));
            }
            Decision::WithdrawNomination(ask) => {
                self.record(Op::SetState(ask, AllocationState::Pending), out)?;
                self.update(Update::RetrySoon)?;
            }
            Decision::ReplacePlaceholder { ask, node, release } => {
                let replaced =
                    AllocationState::Placed(node, PlacedState::Replaced { by: ask.clone() });
                self.record(Op::SetState(release.key.clone(), replaced), out)?;
                self.record(Op::SetState(ask, AllocationState::ReplacingPlaceholder), out)?;
                out.replies.push(Reply::Released(release));
            }
        }
        Ok(())
    }

    /// Brings every order into line with the totals. However much a unit of work changes, each entry moves once.
    pub fn rerank(&mut self, out: &mut Outcome) -> Checked {
        while let Some(id) = self.pending.take_changed_application() {
            let earlier = out.changes.len();
            self.record(Op::UpdateRunState(id.clone()), out)?;
            if out.changes.len() > earlier {
                self.record(Op::UpdateLimits(id.clone()), out)?;
            }
            self.pending.rerank_application(&id, &self.ledger)?;
        }
        let leaves = self.pending.rerank_gangs_and_queues(&self.ledger);
        leaves.into_iter().try_for_each(|leaf| self.record(Op::WatchMax(leaf), out))
    }

    /// After a bug. What is derived is made anew, so that the task which met the bug does not come up for ever.
    pub fn recover(&mut self, out: &mut Outcome) {
        let rebuilt = Pending::rebuilt(&self.ledger).and_then(|pending| {
            self.pending = pending;
            self.rerank(out)
        });
        if rebuilt.is_err() {
            self.pending = Pending::default();
        }
    }

    fn preempt(
        &mut self,
        victims: Vec<AllocationKey>,
        reason: PreemptionReason,
        out: &mut Outcome,
    ) -> Checked {
        let nominee = match reason {
            PreemptionReason::ForAsk { ask, node, .. } => Some((ask.key.clone(), node)),
            PreemptionReason::OverMax(_) => None,
        };
        self.record(Op::Preempt { victims, preemptor: nominee.clone().map(|(ask, _)| ask) }, out)?;
        self.update(Update::RetrySoon)?;
        let Some((key, node)) = nominee else { return Ok(()) };
        self.record(Op::SetState(key.clone(), AllocationState::Nominated(node.clone())), out)?;
        self.update(Update::Nominated(key.clone(), node.clone()))?;
        out.replies.push(Reply::Stuck { key, cause: PendingReason::Victims { node } });
        Ok(())
    }

    fn update(&mut self, update: Update) -> Checked {
        self.pending.update(update, &self.ledger)
    }

    fn record(&mut self, op: Op, out: &mut Outcome) -> Checked {
        let earlier = out.changes.len();
        let applied = self.ledger.apply(op, &mut out.changes);
        let changes = out.changes.iter().skip(earlier);
        out.replies.extend(changes.clone().filter_map(reply_to));
        applied.and_then(|()| {
            changes.into_iter().try_for_each(|change| self.pending.follow(change, &self.ledger))
        })
    }
}

/// What the shim hears of a change. It hears nothing of foreign allocations.
fn reply_to(change: &Change) -> Option<Reply> {
    Some(match change {
        Change::Node(node, NodeChange::Added(_)) => Reply::NodeAccepted(node.clone()),
        Change::ApplicationAdded(application, _) => {
            Reply::ApplicationAccepted(application.id.clone())
        }
        Change::ApplicationState(id, state) => {
            Reply::ApplicationUpdated { application: id.clone(), state: *state }
        }
        Change::Arrived(it) => Reply::Placed {
            node: it.node()?.clone(),
            application: it.allocation.application.clone()?,
            key: it.key().clone(),
        },
        // Any other termination confirms a release that the engine started, and is not echoed.
        Change::Released { record: it, termination: Termination::StoppedByShim, .. }
            if it.node().is_some() =>
        {
            Reply::Released(Release::stopped(
                it.key().clone(),
                Some(it.allocation.application.clone()?),
            ))
        }
        _ => return None,
    })
}
