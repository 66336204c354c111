//! Applications in detail, with their past.

use std::sync::Arc;

use super::super::Engine;
use super::super::allocations::{Record, Spot};
use super::super::history::ApplicationHistory;
use super::super::lane::Told;
use super::NodeAllocation;
use crate::model::{ApplicationId, Instant, NodeName, QueuePath};
use crate::si::{Allocation, PendingReason};

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ApplicationDetail {
    pub story: ApplicationHistory,
    pub asks: Vec<AskReport>,
    pub allocations: Vec<(NodeName, NodeAllocation)>,
}

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct AskReport {
    pub allocation: Arc<Allocation>,
    /// What holds it, and when that was so. `None` until it has been tried.
    pub shortage: Option<(Instant, PendingReason)>,
}

impl Engine {
    pub fn application_ids(&self) -> impl Iterator<Item = &ApplicationId> {
        self.applications.keys()
    }

    /// Its own, without those of the queues below it. `None` if there is no such queue.
    pub fn application_ids_in(
        &self,
        queue: &QueuePath,
    ) -> Option<impl Iterator<Item = &ApplicationId> + use<'_>> {
        Some(self.queues.get(queue)?.applications.iter())
    }

    /// Of a live application.
    pub fn application(&self, id: &ApplicationId) -> Option<ApplicationDetail> {
        let owner = self.applications.get(id)?;
        let mut story = ApplicationHistory::clone(self.history.stories.live.get(id)?);
        story.raise_peak(&owner.allocated);
        let (mut asks, mut allocations) = (Vec::new(), Vec::new());
        for record in owner.keys.iter().filter_map(|key| self.allocations.get(key)) {
            match record.resident() {
                Some((node, resident)) => allocations.push((node.clone(), resident)),
                None => {
                    let shortage =
                        self.shortage(&record.allocation.key).filter(|_| self.was_tried(record));
                    let shortage = shortage.map(|shortage| (self.now, shortage));
                    asks.push(AskReport { allocation: record.allocation.clone(), shortage });
                }
            }
        }
        Some(ApplicationDetail { story, asks, allocations })
    }

    /// The live applications, and then the latest that have completed or were rejected.
    pub fn stories(&self) -> impl Iterator<Item = &ApplicationHistory> {
        let stories = &self.history.stories;
        stories
            .live
            .values()
            .chain(&stories.completed)
            .chain(stories.rejected.values())
            .map(Arc::as_ref)
    }

    pub(crate) fn queue_of(&self, id: &ApplicationId) -> Option<&QueuePath> {
        Some(&self.applications.get(id)?.gate.queue)
    }

    fn was_tried(&self, record: &Record) -> bool {
        let told = self.owner(&record.allocation).and_then(|owner| {
            let (lane, (_, rank)) = record.filing(owner);
            self.backlog.lane(&lane)?.told(rank)
        });
        record.spot != Spot::Pending || told.is_some_and(|told| told != Told::Nothing)
    }
}
