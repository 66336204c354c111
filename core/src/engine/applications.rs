//! An application's life in the engine, from its placement in a queue to its completion.

use std::sync::Arc;
use std::time::Duration;

use im::OrdSet;

use super::{Engine, rules};
use crate::model::{ApplicationId, Instant, QueuePath};
use crate::si::{AllocationKey, Application, ApplicationState, Reply};

/// How long an application outlives its last allocation, as in YuniKorn.
const COMPLETING: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub(super) struct ApplicationRecord {
    pub application: Arc<Application>,
    pub queue: QueuePath,
    pub arrival: u64,
    /// Its asks and allocations.
    pub keys: OrdSet<AllocationKey>,
    stage: Stage,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    New,
    Accepted,
    Running,
    Completing { until: Instant },
}

/// What has just happened to one of an application's keys.
#[derive(Clone, Copy)]
pub(super) enum Activity {
    Asked,
    Placed,
    Released,
}

impl Engine {
    pub(super) fn add_application(
        &mut self,
        application: Arc<Application>,
        replies: &mut Vec<Reply>,
    ) {
        let id = application.id.clone();
        let placed = match self.applications.contains_key(&id) {
            true => Err("an application with this id exists".into()),
            false => rules::place(&application, &self.config.policy().rules, &self.queues),
        };
        match placed {
            Ok(queue) => {
                self.queues.enter(&queue);
                let arrival = self.next_arrival();
                let record = ApplicationRecord {
                    application,
                    queue,
                    arrival,
                    keys: OrdSet::new(),
                    stage: Stage::New,
                };
                self.applications.insert(id.clone(), record);
                replies.push(Reply::ApplicationAccepted(id));
            }
            Err(reason) => replies.push(Reply::ApplicationRejected { application: id, reason }),
        }
    }

    pub(super) fn remove_application(&mut self, id: &ApplicationId, replies: &mut Vec<Reply>) {
        let keys = self.applications.get(id).map(|record| record.keys.clone()).unwrap_or_default();
        keys.iter().for_each(|key| self.release(key, replies));
        let Some(record) = self.applications.remove(id) else { return };
        if let Stage::Completing { until } = record.stage {
            self.completions.remove(&(until, id.clone()));
        }
        self.queues.leave(&record.queue);
    }

    pub(super) fn complete_next_application(&mut self, replies: &mut Vec<Reply>) {
        if let Some((_, id)) =
            self.completions.get_min().filter(|(due, _)| *due <= self.now).cloned()
        {
            self.remove_application(&id, replies);
            replies.push(Reply::ApplicationUpdated {
                application: id,
                state: ApplicationState::Completed,
            });
        }
    }

    pub(super) fn note_activity(
        &mut self,
        id: &ApplicationId,
        key: &AllocationKey,
        activity: Activity,
        replies: &mut Vec<Reply>,
    ) {
        let Some(record) = self.applications.get_mut(id) else { return };
        match activity {
            Activity::Asked | Activity::Placed => record.keys.insert(key.clone()),
            Activity::Released => record.keys.remove(key),
        };
        let (stage, state) = match (activity, record.stage) {
            (Activity::Asked, Stage::New) => (Stage::Accepted, ApplicationState::Accepted),
            (Activity::Asked, Stage::Completing { .. }) => {
                (Stage::Running, ApplicationState::Running)
            }
            (Activity::Placed, stage) if stage != Stage::Running => {
                (Stage::Running, ApplicationState::Running)
            }
            (Activity::Released, _) if record.keys.is_empty() => {
                (Stage::Completing { until: self.now + COMPLETING }, ApplicationState::Completing)
            }
            _ => return,
        };
        if let Stage::Completing { until } = std::mem::replace(&mut record.stage, stage) {
            self.completions.remove(&(until, id.clone()));
        }
        if let Stage::Completing { until } = stage {
            self.completions.insert((until, id.clone()));
        }
        replies.push(Reply::ApplicationUpdated { application: id.clone(), state });
    }
}
