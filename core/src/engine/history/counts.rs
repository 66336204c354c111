//! How often things have happened since the engine started.

use im::OrdMap;

use super::super::Engine;
use super::events::Happening;
use super::stories::ApplicationStage;
use crate::model::{ApplicationId, QueuePath};
use crate::si::ApplicationState;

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
    pub removed_nodes: u64,
    pub rejected_nodes: u64,
}

type Counter = fn(&mut Counts) -> &mut u64;

#[derive(Clone, Default)]
pub(in crate::engine) struct Tallies {
    pub all: Counts,
    queues: OrdMap<QueuePath, Counts>,
    after_pruning: usize,
}

impl Engine {
    pub fn counts(&self) -> Counts {
        self.history.tallies.all
    }

    pub fn queue_counts(&self) -> impl Iterator<Item = (&QueuePath, &Counts)> {
        self.history.tallies.queues.iter()
    }

    pub(super) fn count(&mut self, happening: &Happening) {
        let (application, counter): (Option<&ApplicationId>, Counter) = match happening {
            Happening::Placed(it) => (it.application.as_ref(), |it| &mut it.allocated),
            Happening::Released(it, _) => (it.application.as_ref(), |it| &mut it.released),
            Happening::NodeRemoved(_) => (None, |it| &mut it.removed_nodes),
            Happening::Application(id, ApplicationStage::New) => {
                (Some(id), |it| &mut it.new_applications)
            }
            Happening::Application(id, ApplicationStage::State(state)) => match state {
                ApplicationState::Accepted => (Some(id), |it| &mut it.accepted_applications),
                ApplicationState::Completed => (Some(id), |it| &mut it.completed_applications),
                ApplicationState::Failed => (Some(id), |it| &mut it.failed_applications),
                _ => return,
            },
            _ => return,
        };
        let story = application.and_then(|id| self.history.stories.live.get(id));
        self.count_in(story.map(|story| story.queue.clone()), counter);
    }

    pub(super) fn count_in(&mut self, queue: Option<QueuePath>, counter: Counter) {
        let Tallies { all, queues, after_pruning } = &mut self.history.tallies;
        *counter(all) += 1;
        let Some(queue) = queue else { return };
        if queues.len() >= 2 * *after_pruning + SPARE {
            let existing = queues.iter().filter(|(path, _)| self.queues.get(path).is_some());
            *queues = existing.map(|(path, counts)| (path.clone(), *counts)).collect();
            *after_pruning = queues.len();
        }
        *counter(queues.entry(queue).or_default()) += 1;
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
        for number in 0..3 * SPARE {
            let gone = format!("root.gone{number}").as_str().into();
            bench.engine.count_in(Some(gone), |it| &mut it.released);
        }
        let queues = &bench.engine.history.tallies.queues;
        assert!(queues.len() <= SPARE + 2, "{}", queues.len());
        assert_eq!(queues.get(&QueuePath::from("root.q")).unwrap().new_applications, 1);
        assert_eq!(bench.engine.counts().released, 3 * SPARE as u64);
    }
}
