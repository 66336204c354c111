//! How often things have happened since the engine started.

use im::OrdMap;

use super::ApplicationStage::{New, State};
use super::events::EngineEvent;
use crate::engine::decision::{PreemptionReason, VictimReason};
use crate::engine::ledger::{NodeChange, Queues};
use crate::model::{ApplicationId, QueuePath};
use crate::si::ApplicationState::{Accepted, Completed, Failed};

/// A dynamic queue goes with its last application, so its counts outlive it. They are dropped once there are this
/// many more than twice the queues that existed when that was last done.
const SPARE: usize = 1000;

/// Of the whole engine, or of one queue without those below it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// Applications' allocations that got to a node, or were found on one.
    pub allocated: u64,
    pub released: u64,
    pub rejected_allocations: u64,
    pub new_applications: u64,
    pub accepted_applications: u64,
    /// One that is tried again and again counts once.
    pub rejected_applications: u64,
    pub completed_applications: u64,
    pub failed_applications: u64,
    /// Victims of a pod that is within its queue's guarantee. Each victim counts in its own queue.
    pub preempted_for_guarantee: u64,
    pub preempted_for_daemon_set: u64,
    pub preempted_over_max: u64,
    pub preempted_within_queue: u64,
    /// The other members of gangs that a preemption has left short.
    pub preempted_with_gang: u64,
    /// Placeholders and unbound pods that gave up the room which they held for a gang.
    pub gave_way: u64,
    pub removed_nodes: u64,
    pub rejected_nodes: u64,
}

pub type Counter = fn(&mut Counts) -> &mut u64;

#[derive(Clone, Default)]
pub struct Counters {
    all: Counts,
    by_queue: OrdMap<QueuePath, Counts>,
    after_pruning: usize,
}

impl Counters {
    pub fn all(&self) -> Counts {
        self.all
    }

    pub fn by_queue(&self) -> &OrdMap<QueuePath, Counts> {
        &self.by_queue
    }

    pub fn count(&mut self, counter: Counter, queue: Option<&QueuePath>, existing: &Queues) {
        *counter(&mut self.all) += 1;
        let Some(queue) = queue else { return };
        if self.by_queue.len() >= 2 * self.after_pruning + SPARE {
            let all = std::mem::take(&mut self.by_queue).into_iter();
            self.by_queue = all.filter(|(path, _)| existing.get(path).is_some()).collect();
            self.after_pruning = self.by_queue.len();
        }
        *counter(self.by_queue.entry(queue.clone()).or_default()) += 1;
    }
}

/// With the application in whose queue it counts.
pub fn of_event(event: &EngineEvent) -> Option<(Option<&ApplicationId>, Counter)> {
    use EngineEvent::{Application, Node, Placed, Released};
    Some(match event {
        Placed(it) => (it.application.as_ref(), |it| &mut it.allocated),
        Released(it, _) => (it.application.as_ref(), |it| &mut it.released),
        Node(_, NodeChange::Removed) => (None, |it| &mut it.removed_nodes),
        Application(id, New) => (Some(id), |it| &mut it.new_applications),
        Application(id, State(Accepted)) => (Some(id), |it| &mut it.accepted_applications),
        Application(id, State(Completed)) => (Some(id), |it| &mut it.completed_applications),
        Application(id, State(Failed)) => (Some(id), |it| &mut it.failed_applications),
        _ => return None,
    })
}

/// `leaf` is the victim's.
pub fn of_victim(
    reason: &PreemptionReason,
    why: &VictimReason,
    leaf: Option<&QueuePath>,
) -> Counter {
    use PreemptionReason::{BrokenGang, ForAsk, OverMax, ToMove};
    match (reason, why) {
        (ToMove(_), _) | (_, VictimReason::GivesWay) => |it| &mut it.gave_way,
        (OverMax(_), _) => |it| &mut it.preempted_over_max,
        (ForAsk(ask, ..), _) if ask.required_node.is_some() => {
            |it| &mut it.preempted_for_daemon_set
        }
        (BrokenGang(_), _) => |it| &mut it.preempted_with_gang,
        (ForAsk(_, queue, _), _) if Some(queue) == leaf => |it| &mut it.preempted_within_queue,
        (ForAsk(..), _) => |it| &mut it.preempted_for_guarantee,
    }
}

#[cfg(test)]
mod tests {
    use super::super::tests::Bench;
    use super::*;

    #[test]
    fn the_counts_of_queues_that_are_gone_are_bounded_and_the_others_stay() {
        let mut bench = Bench::new("");
        bench.add_application("a");
        let (mut counters, ledger) =
            (bench.engine.history.counters().clone(), bench.engine.partition.ledger());
        for number in 0..3 * SPARE {
            let gone = format!("root.gone{number}").as_str().into();
            counters.count(|it| &mut it.released, Some(&gone), ledger.queues());
        }
        let queues = counters.by_queue();
        assert!(queues.len() <= SPARE + 2, "{}", queues.len());
        assert_eq!(queues.get(&QueuePath::from("root.q")).unwrap().new_applications, 1);
        assert_eq!(counters.all().released, 3 * SPARE as u64);
    }
}
