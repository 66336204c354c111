//! An application's life in the engine, from its placement in a queue to its completion.

use std::sync::Arc;
use std::time::Duration;

use im::{OrdMap, OrdSet};

use super::accounts::Gate;
use super::lane::LaneKey;
use super::order::ApplicationRank;
use super::{Duty, Engine, rules};
use crate::model::{ApplicationId, Instant, NodeName, QueuePath, Resources, Text};
use crate::si::{AllocationKey, Application, ApplicationState, Reply};

/// How long an application outlives its last allocation, as in YuniKorn.
const COMPLETING: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub(super) struct ApplicationRecord {
    pub application: Arc<Application>,
    pub gate: Arc<Gate>,
    /// As its asks are filed.
    pub rank: ApplicationRank,
    /// Its asks and allocations.
    pub keys: OrdSet<AllocationKey>,
    /// How many of its pending asks are in each lane, and have each priority.
    pub lanes: OrdMap<LaneKey, usize>,
    pub priorities: OrdMap<i32, usize>,
    /// Those that are placed and not released, by task group.
    pub placeholders: OrdMap<Text, OrdMap<AllocationKey, NodeName>>,
    pub allocated: Resources,
    pub kept: Resources,
    stage: Stage,
    slot: Slot,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    New,
    Accepted,
    Running,
    Completing { until: Instant },
}

/// Whether it counts against `maxapplications`.
#[derive(Clone, Copy, PartialEq)]
enum Slot {
    Free,
    Taken,
    /// It has asks and nothing else. It keeps its slot between two pods, but not while it can start none.
    Lapsing {
        until: Instant,
    },
}

/// What has just happened to one of an application's keys.
#[derive(Clone, Copy)]
pub(super) enum Activity {
    Asked,
    Placed,
    Released,
}

impl ApplicationRecord {
    pub fn is_running(&self) -> bool {
        self.slot != Slot::Free
    }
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
        let queue = match placed.and_then(|queue| self.check_gang_size(&application, queue)) {
            Ok(queue) => queue,
            Err(reason) => {
                self.note_rejection(&application, &reason);
                return replies.push(Reply::ApplicationRejected { application: id, reason });
            }
        };
        self.note_admission(&application, &queue);
        let outdated = self.queues.enter(&queue, &application);
        if !outdated.is_empty() {
            self.outdated.extend(outdated);
            self.note_change();
        }
        let record = ApplicationRecord {
            gate: Arc::new(Gate::new(&self.queues, &queue, &application.user, false)),
            rank: ApplicationRank::of_newcomer((application.created, self.next_arrival())),
            application,
            keys: OrdSet::new(),
            lanes: OrdMap::new(),
            priorities: OrdMap::new(),
            placeholders: OrdMap::new(),
            allocated: Resources::default(),
            kept: Resources::default(),
            stage: Stage::New,
            slot: Slot::Free,
        };
        self.touched.queues.insert(queue);
        self.applications.insert(id.clone(), record);
        replies.push(Reply::ApplicationAccepted(id));
    }

    /// Passes the queue on, unless the application's placeholders could never all be in it.
    fn check_gang_size(
        &self,
        application: &Application,
        queue: QueuePath,
    ) -> Result<QueuePath, Text> {
        let Some(placeholders) = application.placeholders.as_ref().filter(|_| !application.forced)
        else {
            return Ok(queue);
        };
        // Its limits may come from a template or from the application's own tags.
        let mut fork = self.queues.clone();
        fork.enter(&queue, application);
        let excess =
            Gate::new(&fork, &queue, &application.user, false).never_takes(&placeholders.total);
        excess.map_or(Ok(queue), |excess| Err(Text::message(excess)))
    }

    pub(super) fn remove_application(&mut self, id: &ApplicationId, replies: &mut Vec<Reply>) {
        let keys = self.applications.get(id).map(|record| record.keys.clone()).unwrap_or_default();
        keys.iter().for_each(|key| self.stop(key, replies));
        // Its queue may go with it, and must be out of the orders by then.
        self.settle();
        let Some(record) = self.applications.remove(id) else { return };
        if let Stage::Completing { until } = record.stage {
            self.deadlines.remove(&(until, Duty::Complete(id.clone())));
        }
        let lineage = self.origins(&record.gate.queue);
        self.queues.leave(&record.gate.queue, id);
        self.note_removal(id, lineage);
    }

    pub(super) fn complete_application(&mut self, id: ApplicationId, replies: &mut Vec<Reply>) {
        let state = ApplicationState::Completed;
        self.note_state(&id, state);
        self.remove_application(&id, replies);
        replies.push(Reply::ApplicationUpdated { application: id, state });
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
            self.deadlines.remove(&(until, Duty::Complete(id.clone())));
        }
        if let Stage::Completing { until } = stage {
            self.deadlines.insert((until, Duty::Complete(id.clone())));
        }
        self.note_state(id, state);
        replies.push(Reply::ApplicationUpdated { application: id.clone(), state });
    }

    pub(super) fn update_slot(&mut self, id: &ApplicationId) {
        let Some(record) = self.applications.get(id) else { return };
        let (was, holds_room) =
            (record.slot, !(record.allocated.is_zero() && record.kept.is_zero()));
        let slot = match was {
            _ if holds_room => Slot::Taken,
            _ if record.keys.is_empty() => Slot::Free,
            Slot::Taken => Slot::Lapsing { until: self.now + COMPLETING },
            Slot::Lapsing { until } if until > self.now => was,
            Slot::Lapsing { .. } | Slot::Free => Slot::Free,
        };
        if slot == was {
            return;
        }
        if let Slot::Lapsing { until } = was {
            self.deadlines.remove(&(until, Duty::FreeSlot(id.clone())));
        }
        if let Slot::Lapsing { until } = slot {
            self.deadlines.insert((until, Duty::FreeSlot(id.clone())));
        }
        if was == Slot::Free || slot == Slot::Free {
            self.count_as_running(id, slot != Slot::Free);
        }
        self.applications.get_mut(id).into_iter().for_each(|record| record.slot = slot);
        self.refile(id);
    }

    /// If the application's gate is not what it was, moves all that it has to the new accounts and lanes.
    pub(super) fn refile(&mut self, id: &ApplicationId) {
        let Some(record) = self.applications.get(id) else { return };
        self.touched.applications.insert(id.clone());
        let is_running = record.is_running();
        let gate =
            Gate::new(&self.queues, &record.gate.queue, &record.application.user, is_running);
        if gate == *record.gate {
            return;
        }
        let records: Vec<_> =
            record.keys.clone().iter().filter_map(|key| self.strike(key)).collect();
        if is_running {
            self.count_as_running(id, false);
        }
        if let Some(record) = self.applications.get_mut(id) {
            record.gate = Arc::new(gate);
        }
        if is_running {
            self.count_as_running(id, true);
        }
        records.iter().for_each(|record| self.enter(record));
    }

    fn count_as_running(&mut self, id: &ApplicationId, is_running: bool) {
        let Some(ApplicationRecord { gate, .. }) = self.applications.get(id) else { return };
        let change = if is_running { 1 } else { -1 };
        let count = |running: &mut u64| *running = running.saturating_add_signed(change);
        self.accounts.edit(gate, |usage| count(&mut usage.running));
        self.queues.edit_totals(&gate.queue, |queue| count(&mut queue.running));
        if !is_running {
            self.backlog.loosen(&gate.accounts);
        }
    }
}
