//! Preemption: for a queue below its guarantee, for a DaemonSet's pod, and to bring a queue down to its max.
//!
//! A preemptor *claims* the node of its plan. The node then takes no other ask, and the preemptor's quota is kept, until
//! it is placed or the plan can no longer come true.

mod plan;
mod prey;
mod quota;
mod rehearsal;
mod trial;
mod victims;

use std::time::Duration;

use im::OrdSet;

use super::Engine;
use super::accounts::Counting;
use super::allocations::{Fate, Spot};
use super::lane::LaneKey;
use super::nodes::Search;
use crate::model::{Instant, NodeName, Text};
use crate::si::{AllocationKey, Fit, PendingReason, Release, Reply, Termination};
use plan::{Effort, Plan};
use trial::Trial;

/// A victim that is still there after this long, as on a dead node, is no longer waited for.
const PATIENCE: Duration = Duration::from_secs(600);
/// Each plan supposes all the others, so their number is bounded.
const MOST_CLAIMANTS: usize = 512;
/// No queue sets this. It only keeps a claim that is withdrawn from being made again in the same instant.
const REQUIRED_NODE_DELAY: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_secs(60);

#[derive(Clone, Default)]
pub(super) struct Preemptions {
    pub claimants: OrdSet<AllocationKey>,
    pub leaving: OrdSet<AllocationKey>,
    /// Claimants that may fit by now, or never.
    to_examine: OrdSet<AllocationKey>,
    /// The latest evictions, as many as the cap allows in a minute.
    recent: im::Vector<Instant>,
    /// Where the last plan was made. The next search starts there, past the nodes that had nothing to give.
    last_node: NodeName,
}

impl Preemptions {
    pub fn is_empty(&self) -> bool {
        self.claimants.is_empty() && self.leaving.is_empty() && self.to_examine.is_empty()
    }

    pub fn has_claims_to_examine(&self) -> bool {
        !self.to_examine.is_empty()
    }

    pub fn examine_all(&mut self) {
        self.to_examine = self.claimants.clone();
    }
}

pub(super) enum Attempt {
    Made,
    /// The cap on evictions allows it then.
    Paced {
        until: Instant,
    },
    NotEntitled,
    InVain,
}

/// What the cap on evictions says to some number of them.
enum Brake {
    Off,
    Until(Instant),
    /// They are more than a minute ever allows.
    On {
        cap: usize,
    },
}

impl Engine {
    /// How long the lane's asks wait before they preempt, if they ever do.
    pub(super) fn preemption_delay(&self, lane: &LaneKey) -> Option<Duration> {
        if lane.need.required_node.is_some() {
            return lane.may_preempt.then_some(REQUIRED_NODE_DELAY);
        }
        let leaf = &lane.gate.queue;
        let is_possible = lane.may_preempt
            && self.config.policy().preemption.between_queues
            && self.queues.lineage(leaf).any(|(_, queue)| !queue.policy.guaranteed.is_empty());
        Some(self.queues.get(leaf).filter(|_| is_possible)?.policy.conduct.preemption_delay)
    }

    /// Tries to make room for the lane's first ask.
    pub(super) fn preempt(
        &mut self,
        lane: &LaneKey,
        fit: &mut impl Fit,
        replies: &mut Vec<Reply>,
    ) -> Attempt {
        let ask = self.head(lane).filter(|_| self.preemptions.claimants.len() < MOST_CLAIMANTS);
        let Some(ask) = ask.and_then(|ask| Some(self.allocations.get(&ask)?.allocation.clone()))
        else {
            return Attempt::NotEntitled;
        };
        let Some(prey) = self.prey(lane, &ask) else { return Attempt::NotEntitled };
        let Some(plan) = self.plan(lane, &ask, &prey, Effort::LeastHarm, fit) else {
            return Attempt::InVain;
        };
        let (namespace, name, queue) = (&ask.namespace, &ask.pod_name, &lane.gate.queue);
        let cause = format!("by {namespace}/{name} of queue {queue}");
        match self.brake(plan.victims.len()) {
            Brake::Until(until) => Attempt::Paced { until },
            _ if self.strands_gang(lane, &ask.key, &plan, fit) => Attempt::InVain,
            Brake::On { cap } => {
                spare(&plan.victims, &cause, cap, replies);
                Attempt::InVain
            }
            Brake::Off => {
                self.relieve(lane);
                self.claim(&ask.key, &plan, &cause, replies);
                let cause = PendingReason::Victims { node: plan.node };
                replies.push(Reply::Stuck { key: ask.key.clone(), cause });
                Attempt::Made
            }
        }
    }

    /// Something has left this spot.
    pub(super) fn alert_claimants(&mut self, spot: &Spot) {
        let Spot::Placed(node, fate) = spot else { return };
        let on_node = self.nodes.records().get(node).into_iter().flat_map(|node| &node.claimants);
        self.preemptions.to_examine.extend(on_node.cloned());
        if let Fate::Leaving { preemptor, .. } = fate {
            self.preemptions.to_examine.extend(preemptor.clone());
        }
    }

    /// Places a claimant if it fits by now, and withdraws its claim if its plan has failed.
    pub(super) fn examine_next_claim(&mut self, fit: &mut impl Fit, replies: &mut Vec<Reply>) {
        let Some(key) = self.preemptions.to_examine.remove_min() else { return };
        let Some(record) = self.allocations.get(&key) else { return };
        let (Spot::Claiming(node), Some(owner)) = (&record.spot, self.owner(&record.allocation))
        else {
            return;
        };
        let (lane, _) = record.filing(owner);
        // Its own claim must not stand in its way.
        let mut fork = self.clone();
        fork.strike(&key);
        // What other claimants wait for is theirs when it comes, so this one may use what is free now.
        let is_due = fork.limit_reached(&lane, Counting::Allocations).is_none()
            && fork.nodes.has_room_now(node, &lane.need, fit);
        let found = is_due.then(|| node.clone()).or_else(|| {
            let has_headroom = fork.limit_reached(&lane, Counting::Kept).is_none();
            has_headroom.then(|| fork.nodes.find(&lane.need, &mut Search::default(), fit))?
        });
        let can_come_true = |fit| {
            let trial = Trial::new(&fork, &lane, node);
            fork.victims_could_help(&lane)
                && trial.is_some_and(|trial| trial.has_room() && trial.is_admitted(fit))
        };
        match found {
            Some(node) => self.place(&key, node, replies),
            None if !fork.preemptions.leaving.is_empty() && can_come_true(fit) => {}
            None => self.withdraw_claim(&key),
        }
    }

    /// The ask goes back to its lane, and waits out the preemption delay again.
    pub(super) fn withdraw_claim(&mut self, key: &AllocationKey) {
        self.shift(key, Spot::Pending);
        self.note_change();
    }

    pub(super) fn stop_waiting_for(&mut self, victim: &AllocationKey) {
        if let Some(spot) = self.allocations.get(victim).map(|record| record.spot.clone())
            && let Spot::Placed(node, _) = &spot
        {
            self.shift(victim, Spot::Placed(node.clone(), Fate::Overdue));
            self.alert_claimants(&spot);
            self.note_change();
        }
    }

    fn claim(&mut self, ask: &AllocationKey, plan: &Plan, cause: &str, replies: &mut Vec<Reply>) {
        self.evict(&plan.victims, Some(ask), cause, replies);
        self.shift(ask, Spot::Claiming(plan.node.clone()));
        self.preemptions.to_examine.insert(ask.clone());
        self.preemptions.last_node = plan.node.clone();
    }

    fn evict(
        &mut self,
        victims: &[AllocationKey],
        preemptor: Option<&AllocationKey>,
        cause: &str,
        replies: &mut Vec<Reply>,
    ) {
        let cap = self.config.policy().preemption.evictions_per_minute.unwrap_or(0);
        for key in victims {
            let Some(record) = self.allocations.get(key) else { continue };
            let Spot::Placed(node, _) = &record.spot else { continue };
            replies.push(Reply::Released(Release {
                key: key.clone(),
                application: record.allocation.application.clone(),
                termination: Termination::Preempted,
                message: Text::message(format_args!("Preempted {cause}")),
            }));
            let fate = Fate::Leaving { until: self.now + PATIENCE, preemptor: preemptor.cloned() };
            self.shift(key, Spot::Placed(node.clone(), fate));
            self.preemptions.recent.push_back(self.now);
        }
        while self.preemptions.recent.len() > cap {
            self.preemptions.recent.pop_front();
        }
        self.note_change();
    }

    fn brake(&self, evictions: usize) -> Brake {
        let cap = self.config.policy().preemption.evictions_per_minute;
        let Some(cap) = cap.filter(|_| evictions > 0) else { return Brake::Off };
        let Some(others) = cap.checked_sub(evictions) else { return Brake::On { cap } };
        match self.preemptions.recent.iter().rev().nth(others).map(|evicted| *evicted + MINUTE) {
            Some(until) if until > self.now => Brake::Until(until),
            _ => Brake::Off,
        }
    }
}

fn spare(victims: &[AllocationKey], cause: &str, cap: usize, replies: &mut Vec<Reply>) {
    let message = Text::message(format_args!(
        "Would be preempted {cause}, but for the cap of {cap} evictions a minute"
    ));
    let spared = |key: &AllocationKey| Reply::Spared { key: key.clone(), message: message.clone() };
    replies.extend(victims.iter().map(spared));
}
