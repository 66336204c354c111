//! Writes the status of PodGroups.
//!
//! A write follows only from news of the scheduler's, never from another writer's change. So a dialect's own controller
//! can run beside this one without the two taking turns for ever.

mod dialects;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use alicorn_core::model::{PodGroupStatus, WorkloadId};
use alicorn_core::{Event, Kind};
use kube::core::params::{Patch, PatchParams};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio::time::sleep;
use tracing::warn;

use super::api::{Api, Backoff, Request, briefly_answered};
use super::api_health::Right;
use super::watch::{Metadata, Served};
use crate::daemon::Tasks;
use crate::lock;

const PATCH: Right = Right::new("patch", "podgroups/status");
/// A gang's start changes its status once for each member. Those changes share a write.
const PAUSE: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub(crate) struct PodGroupWriter {
    table: Arc<Mutex<Table>>,
    wake: Arc<Notify>,
}

#[derive(Default)]
struct Table {
    /// Alicorn answers to Volcano's name, so Volcano's scheduler is not there to admit its PodGroups.
    replaces_volcano: bool,
    served: BTreeMap<Kind, Served>,
    groups: BTreeMap<WorkloadId, Group>,
    /// Those that the list in progress has not shown yet.
    unlisted: BTreeSet<WorkloadId>,
    due: BTreeSet<WorkloadId>,
}

struct Group {
    object: Object,
    wanted: Option<Arc<PodGroupStatus>>,
}

#[derive(Deserialize)]
struct Object {
    metadata: Metadata,
    #[serde(default)]
    status: Value,
}

impl PodGroupWriter {
    pub fn start(api: &Api, replaces_volcano: bool, tasks: &mut Tasks) -> Self {
        let table = Arc::new(Mutex::new(Table { replaces_volcano, ..Table::default() }));
        let writer = Self { table, wake: Arc::default() };
        tasks.spawn(writer.clone().run(api.clone()));
        writer
    }

    pub(super) fn note_served(&self, kind: Kind, served: Served) {
        lock(&self.table).served.insert(kind, served);
    }

    /// Takes each event of a watch of PodGroups before the scheduler does.
    pub(super) fn observe(&self, event: &Event, json: &str) {
        lock(&self.table).observe(event, json);
        self.wake.notify_one();
    }

    pub fn set(&self, group: WorkloadId, status: Arc<PodGroupStatus>) {
        lock(&self.table).set(group, status);
        self.wake.notify_one();
    }

    async fn run(self, api: Api) -> anyhow::Error {
        let mut backoff = Backoff::new();
        loop {
            self.wake.notified().await;
            sleep(PAUSE).await;
            api.until_writable().await;
            let due = std::mem::take(&mut lock(&self.table).due);
            for id in due {
                let Some((request, status)) = lock(&self.table).write(&id) else { continue };
                match api.call_and_report(&PATCH, briefly_answered(request)).await {
                    Ok(_) => {
                        lock(&self.table).note_written(&id, status);
                        backoff = Backoff::new();
                    }
                    Err(failure) if matches!(failure.code(), Some(404 | 409)) => {}
                    Err(failure) if failure.is_about_the_object() => {
                        warn!("cannot write the status of {id}: {failure}")
                    }
                    Err(_) => {
                        lock(&self.table).due.insert(id);
                        self.wake.notify_one();
                        backoff.pause().await;
                    }
                }
            }
        }
    }
}

impl Table {
    #[expect(clippy::wildcard_enum_match_arm, reason = "a watch of PodGroups has no other events")]
    fn observe(&mut self, event: &Event, json: &str) {
        let is_of = |id: &WorkloadId, kind: &Kind| Kind::of_workload(id) == *kind;
        match event {
            Event::ListStarted(kind) => {
                self.unlisted.extend(self.groups.keys().filter(|id| is_of(id, kind)).cloned())
            }
            Event::ListFinished(kind) => {
                for id in self.unlisted.extract_if(.., |id| is_of(id, kind)) {
                    self.groups.remove(&id);
                }
            }
            Event::WorkloadGone(id) => drop(self.groups.remove(id)),
            Event::WorkloadSeen(id, _) if let Ok(object) = serde_json::from_str::<Object>(json) => {
                self.unlisted.remove(id);
                let earlier = self
                    .groups
                    .remove(id)
                    .filter(|it| it.object.metadata.uid == object.metadata.uid);
                // Volcano's controllers create no pod before this.
                let is_volcano = self.replaces_volcano && is_of(id, &Kind::VolcanoPodGroups);
                if earlier.is_none() && is_volcano && dialects::awaits_admission(&object.status) {
                    self.due.insert(id.clone());
                }
                self.groups
                    .insert(id.clone(), Group { object, wanted: earlier.and_then(|it| it.wanted) });
            }
            _ => {}
        }
    }

    fn set(&mut self, id: WorkloadId, status: Arc<PodGroupStatus>) {
        if let Some(group) = self.groups.get_mut(&id) {
            group.wanted = Some(status);
            self.due.insert(id);
        }
    }

    /// With the fields that it sets. `None` if the object has them already, or is gone.
    fn write(&self, id: &WorkloadId) -> Option<(Request, Value)> {
        let (Group { object, wanted }, kind) = (self.groups.get(id)?, Kind::of_workload(id));
        let (Metadata { namespace, name, uid, .. }, served) =
            (&object.metadata, self.served.get(&kind)?);
        let status = match wanted {
            Some(wanted) => dialects::status(kind, served.version, wanted, &object.status),
            None => dialects::awaits_admission(&object.status).then(dialects::admitted)?,
        };
        let is_news = |(field, value): (&String, &Value)| {
            object.status.get(field).unwrap_or(&json!(0)) != value
        };
        status.as_object()?.iter().any(is_news).then_some(())?;
        let patch = Patch::Merge(json!({ "metadata": { "uid": uid }, "status": status }));
        let (objects, params) =
            (kube::core::Request::new(served.path(Some(namespace))), PatchParams::default());
        let request = match served.has_status_subresource {
            true => objects.patch_subresource("status", name, &params, &patch),
            false => objects.patch(name, &params, &patch),
        };
        Some((request, status))
    }

    /// The watch may lag, and the next status must not be taken for one that the object has.
    fn note_written(&mut self, id: &WorkloadId, status: Value) {
        self.groups.get_mut(id).into_iter().for_each(|it| it.object.status = status.clone());
    }
}
