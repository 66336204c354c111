//! The pods with which a Volcano PodGroup starts, if it has more than it needs.
//!
//! The engine places any `minMember` of a gang's asks. Spare pods of one task could then take the room that another
//! task needs for its `minTaskMember`, so they are not asked for until the group has started.

use std::collections::BTreeMap;

use im::OrdSet;

use crate::model::{Pod, PodGroupSpec, PodUid, Text, UnixSeconds};
use crate::sign::Sign;

#[derive(Clone, Default)]
pub struct FirstMembers {
    /// Those that could be asked for, with their tasks.
    ready: OrdSet<(UnixSeconds, PodUid, Text)>,
    /// `None` while any will do.
    chosen: Option<OrdSet<PodUid>>,
}

impl FirstMembers {
    pub fn count(&mut self, pod: &Pod, task: &Text, sign: Sign) {
        sign.insert(&mut self.ready, &(pod.created, pod.uid.clone(), task.clone()));
        if sign == Sign::Removed && !self.is_spare(pod) {
            self.chosen = None;
        }
    }

    pub fn is_spare(&self, pod: &Pod) -> bool {
        self.chosen.as_ref().is_some_and(|chosen| !chosen.contains(&pod.uid))
    }

    pub fn forget_choice(&mut self) {
        self.chosen = None;
    }

    /// Takes the oldest of each task, for a group that has enough. Returns whether it made a new choice.
    pub fn choose(&mut self, spec: &PodGroupSpec) -> bool {
        if self.chosen.is_some() || spec.min_task_member.is_empty() {
            return false;
        }
        let mut lacking: BTreeMap<&Text, u32> =
            spec.min_task_member.iter().map(|(task, least)| (task, *least)).collect();
        let mut of_any_task = spec.min_member.saturating_sub(lacking.values().sum());
        let is_needed = |(_, _, task): &&(UnixSeconds, PodUid, Text)| {
            let left = lacking.get_mut(task).filter(|it| **it > 0).unwrap_or(&mut of_any_task);
            left.checked_sub(1).map(|fewer| *left = fewer).is_some()
        };
        self.chosen = Some(self.ready.iter().filter(is_needed).map(|it| it.1.clone()).collect());
        true
    }
}
