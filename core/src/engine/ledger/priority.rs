//! What becomes of a priority on its way up through queues that have offsets and fences.

use super::Queues;
use crate::engine::config::policy::Properties;
use crate::model::QueuePath;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum PriorityOffset {
    By(i64),
    /// Past a fence, all priorities are this one.
    To(i32),
}

impl PriorityOffset {
    pub const NONE: Self = Self::By(0);

    /// A queue that does not sort by priority hides the priorities in it, too.
    pub fn to_root(queues: &Queues, leaf: &QueuePath) -> Self {
        let lineage: Vec<_> = queues.lineage(leaf).map(|(_, it)| &it.policy.properties).collect();
        lineage.into_iter().rev().fold(Self::NONE, |offset, queue| match queue.priority_first {
            true => offset.after(queue),
            false => Self::To(offset.after(queue).apply(0)),
        })
    }

    /// This offset, for priorities that first pass through one more queue.
    pub fn after(self, below: &Properties) -> Self {
        match self {
            Self::By(_) if below.is_priority_fence => Self::To(self.apply(below.priority_offset)),
            Self::By(offset) => Self::By(offset + i64::from(below.priority_offset)),
            Self::To(_) => self,
        }
    }

    pub fn apply(self, priority: i32) -> i32 {
        let clamp = |sum: i64| sum.clamp(i32::MIN.into(), i32::MAX.into()) as i32;
        match self {
            Self::By(offset) => clamp(i64::from(priority) + offset),
            Self::To(priority) => priority,
        }
    }
}
