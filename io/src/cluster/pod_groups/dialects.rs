//! A PodGroup's status, in the words of each dialect.

use alicorn_core::Kind;
use alicorn_core::model::PodGroupPhase::{Failed, Finished, Pending, Running, Scheduling};
use alicorn_core::model::PodGroupStatus;
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

const NO_ROOM: &str = "too few of its pods have room; `alicorn explain` says why";

/// Of Volcano's.
pub(super) fn awaits_admission(status: &Value) -> bool {
    matches!(status.get("phase").and_then(Value::as_str), None | Some("" | "Pending"))
}

pub(super) fn admitted() -> Value {
    json!({ "phase": "Inqueue" })
}

/// The fields to merge into `old`.
#[expect(clippy::wildcard_enum_match_arm, reason = "only a PodGroup has such a status")]
pub(super) fn status(kind: Kind, version: &str, new: &PodGroupStatus, old: &Value) -> Value {
    let PodGroupStatus { phase, running, succeeded, failed, .. } = new;
    let counted = |phase| json!({ "phase": phase, "running": running, "succeeded": succeeded, "failed": failed });
    let waits = match phase {
        Pending(why) => Some(why.as_str()),
        Scheduling => Some(NO_ROOM),
        Running | Finished | Failed => None,
    };
    match kind {
        Kind::KubernetesPodGroups => {
            let name = if version == "v1alpha2" {
                "PodGroupScheduled"
            } else {
                "PodGroupInitiallyScheduled"
            };
            // It says that the group has started once, and so stays true.
            let has_started =
                conditions(old).any(|it| is(it, "type", name) && is(it, "status", "True"));
            let new = match waits.filter(|_| !has_started) {
                Some(why) => condition(name, "False", "Unschedulable", why),
                None => condition(name, "True", "Scheduled", ""),
            };
            json!({ "conditions": replacing(&[name], new, old) })
        }
        Kind::VolcanoPodGroups => {
            // Queues hold pods back and not groups, so each group is admitted.
            let (name, new) = match (phase, waits) {
                (Pending(_), Some(why)) => {
                    ("Inqueue", condition("Unschedulable", "True", "NotEnoughTasks", why))
                }
                (_, Some(why)) => {
                    ("Inqueue", condition("Unschedulable", "True", "NotEnoughResources", why))
                }
                (Running, None) => ("Running", condition("Scheduled", "True", "Scheduled", "")),
                (_, None) => ("Completed", condition("Scheduled", "True", "Scheduled", "")),
            };
            with(counted(name), "conditions", replacing(&["Scheduled", "Unschedulable"], new, old))
        }
        _ => counted(match phase {
            Pending(_) => "Pending",
            Scheduling => "Scheduling",
            Running => "Running",
            Finished => "Finished",
            Failed => "Failed",
        }),
    }
}

fn condition(name: &str, status: &str, reason: &str, message: &str) -> Value {
    json!({ "type": name, "status": status, "reason": reason, "message": message })
}

fn conditions(status: &Value) -> impl Iterator<Item = &Value> {
    status.get("conditions").and_then(Value::as_array).into_iter().flatten()
}

fn is(condition: &Value, field: &str, value: &str) -> bool {
    condition.get(field).is_some_and(|it| it == value)
}

fn with(mut object: Value, field: &str, value: Value) -> Value {
    object.as_object_mut().map(|fields| fields.insert(field.into(), value));
    object
}

/// The conditions of `old`, with `new` in place of those of these types.
fn replacing(types: &[&str], new: Value, old: &Value) -> Value {
    let is_same =
        |it: &&Value| ["type", "status"].iter().all(|field| it.get(field) == new.get(field));
    let since = conditions(old).find(is_same).and_then(|it| it.get("lastTransitionTime")).cloned();
    let since = since.unwrap_or_else(|| format!("{:.0}", Timestamp::now()).into());
    let others = conditions(old).filter(|it| !types.iter().any(|name| is(it, "type", name)));
    others.cloned().chain([with(new, "lastTransitionTime", since)]).collect()
}
