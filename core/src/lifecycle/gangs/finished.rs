//! Members that have finished. They show that their gang has started, also to a process that never saw it run.
//!
//! A later run of the job has another owner, and is a new gang although the pods of the last one are still there.

use im::OrdMap;

use crate::lifecycle::pods::PodChange;
use crate::model::{Pod, Text};
use crate::sign::Key;

/// By gang, run, and whether they have succeeded.
#[derive(Clone)]
pub struct FinishedMembers<Id>(OrdMap<(Id, Text, bool), usize>);

impl<Id> Default for FinishedMembers<Id> {
    fn default() -> Self {
        Self(OrdMap::new())
    }
}

impl<Id: Key> FinishedMembers<Id> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has(&self, gang: &Id, run: &Text) -> bool {
        self.contains(gang, run, false) || self.has_succeeded(gang, run)
    }

    pub fn has_succeeded(&self, gang: &Id, run: &Text) -> bool {
        self.contains(gang, run, true)
    }

    /// Of all runs.
    pub fn number(&self, gang: &Id, succeeded: bool) -> usize {
        let runs = self.0.range((gang.clone(), Text::default(), false)..);
        let runs = runs.take_while(|((id, ..), _)| id == gang);
        runs.filter(|((.., it), _)| *it == succeeded).map(|(_, count)| count).sum()
    }

    fn contains(&self, gang: &Id, run: &Text, succeeded: bool) -> bool {
        !self.is_empty() && self.0.contains_key(&(gang.clone(), run.clone(), succeeded))
    }

    /// Returns the gang in which the pod has begun or ceased to count.
    pub fn count(&mut self, change: &PodChange, gang_of: fn(&Pod) -> Option<&Id>) -> Option<Id> {
        let moves = change.of(|it| {
            let gang = it.pod.is_finished_member().then(|| gang_of(&it.pod))??;
            Some((gang.clone(), it.pod.run().clone(), it.pod.succeeded))
        });
        moves.iter().for_each(|(run, sign)| sign.count(&mut self.0, run));
        moves.into_iter().map(|((gang, ..), _)| gang).next_back()
    }
}
