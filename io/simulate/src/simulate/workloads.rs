//! The pods and claims that controllers would make. A workload gets only the pods that the input does not already have.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use alicorn_core::Kind;
use serde_json::{Value, json};

use super::daemon_sets::{self, DaemonSets};
use super::input::{Object, Role};
use super::owners::Owners;
use super::webhook::Webhook;
use crate::findings::Findings;
use crate::json::{Manifest, dotted};

pub(super) const MOST_PODS: u64 = 200_000;
const MOST_CLAIMS: u64 = 400_000;
/// In all that workloads make. A short value such as `{}` takes far more memory than text.
const MOST_VALUES: u64 = 20_000_000;
/// Of the pods and claims that all workloads make, as JSON.
const MOST_MEBIBYTES: u64 = 256;
/// The owners that make a pod again when it is evicted.
const REMAKING: [&str; 5] = ["Deployment", "ReplicaSet", "StatefulSet", "Job", "RayCluster"];

/// A namespace, a kind and a name.
pub(super) type Key = (String, String, String);

#[derive(Clone, Copy, Default)]
struct Count {
    live: u64,
    succeeded: u64,
}

#[derive(Default)]
struct Existing {
    owned: BTreeMap<Key, Count>,
    /// The pods and claims that exist.
    taken: BTreeSet<Key>,
    owners: Owners,
    made: u64,
    made_bytes: u64,
    made_claims: u64,
    made_values: u64,
}

/// Puts in each workload's place what it makes, and leaves out pods that have ended or are about to.
pub(super) fn expand(
    objects: Vec<Object>,
    daemon_sets: &DaemonSets,
    webhook: Option<&Webhook>,
    findings: &mut Findings,
) -> (Vec<Object>, Owners) {
    let mut existing = Existing::default();
    objects.iter().for_each(|object| existing.count(object));
    let mut expanded = Vec::new();
    let mut submit = |mut object: Object| {
        // The pods of one workload share their warnings.
        let mut warnings = BTreeSet::new();
        if let Some(webhook) = webhook {
            warnings.extend(webhook.admit(&mut object)?);
        }
        if object.role != Role::Workload {
            expanded.push(object);
            return Ok(warnings);
        }
        for mut made in existing.make(&object, daemon_sets)? {
            if let Some(webhook) = webhook.filter(|_| made.is(Kind::Pods)) {
                warnings.extend(webhook.admit_made(&mut made, object.json.text("/kind"))?);
            }
            expanded.push(made);
        }
        Ok::<_, String>(warnings)
    };
    for object in objects.into_iter().filter(|it| !it.is(Kind::Pods) || is_live(&it.json)) {
        let place = object.place.clone();
        match submit(object) {
            Ok(warnings) => {
                findings.warnings.extend(warnings.iter().map(|it| format!("{place}: {it}")))
            }
            Err(cause) => findings.faults.push(format!("{place}: {cause}")),
        }
    }
    (expanded, existing.owners)
}

pub(super) fn is_live(pod: &Value) -> bool {
    !matches!(pod.text("/status/phase"), "Succeeded" | "Failed")
        && pod.at("/metadata/deletionTimestamp").is_none()
}

fn key(object: &Object, kind: &str, name: &str) -> Key {
    (object.namespace().into(), kind.into(), name.into())
}

impl Existing {
    fn count(&mut self, object: &Object) {
        let json = &object.json;
        let is_live = is_live(json);
        if object.is(Kind::Claims) || (object.is(Kind::Pods) && is_live) {
            self.taken.insert(key(object, json.text("/kind"), object.name()));
        }
        if object.is(Kind::Pods) {
            let owner = json.list("/metadata/ownerReferences").first();
            let owner = owner.filter(|it| REMAKING.contains(&it.text("/kind")));
            let owner = owner.map(|it| key(object, it.text("/kind"), it.text("/name")));
            self.owners.add_pod(object.namespace(), object.name(), owner);
        }
        for owner in json.list("/metadata/ownerReferences").iter().filter(|_| object.is(Kind::Pods))
        {
            let (kind, name) = (owner.text("/kind"), owner.text("/name"));
            // By its name, a ReplicaSet shows its Deployment even if the input leaves it out.
            let hash = format!("-{}", json.text("/metadata/labels/pod-template-hash"));
            let deployment = name.strip_suffix(&hash).filter(|_| kind == "ReplicaSet");
            let deployment = deployment.map(|name| ("Deployment", name));
            for (kind, name) in deployment.into_iter().chain([(kind, name)]) {
                let count = self.owned.entry(key(object, kind, name)).or_default();
                count.live += u64::from(is_live);
                count.succeeded += u64::from(json.text("/status/phase") == "Succeeded");
            }
        }
    }

    fn make(&mut self, workload: &Object, daemon_sets: &DaemonSets) -> Result<Vec<Object>, String> {
        let json = &workload.json;
        let kind = json.text("/kind");
        let count =
            self.owned.get(&key(workload, kind, workload.name())).copied().unwrap_or_default();
        let template = json.at("/spec/template").filter(|template| template.at("/spec").is_some());
        let nodes = match template {
            Some(template) if kind == "DaemonSet" && is_live(json) => {
                daemon_sets.lacking(workload, template)?
            }
            _ => Vec::new(),
        };
        let lacking = match kind {
            "DaemonSet" => nodes.len() as u64,
            _ => wanted(json, count)?.saturating_sub(count.live),
        };
        if self.made.saturating_add(lacking) > MOST_PODS {
            let outcome = format!("workloads would make more than {MOST_PODS}");
            return Err(format!("with its {lacking} pods, {outcome}"));
        }
        let template = template.ok_or("spec.template.spec: it is missing")?;
        let claims = json.list("/spec/volumeClaimTemplates");
        let sum = |size: fn(&Value) -> usize| {
            claims.iter().chain([template]).map(size).sum::<usize>() as u64
        };
        let totals = [
            (self.made_bytes, sum(|it| it.to_string().len()), "bytes", MOST_MEBIBYTES << 20),
            (self.made_values, sum(values_in), "JSON values", MOST_VALUES),
            (self.made_claims, claims.len() as u64, "claims", MOST_CLAIMS),
        ];
        if let Some((_, each, unit, most)) =
            totals.iter().find(|(made, each, _, most)| made + lacking * each > *most)
        {
            return Err(format!(
                "with its {lacking} pods of {each} {unit} each, workloads would make more than {most} {unit}"
            ));
        }
        [self.made_bytes, self.made_values, self.made_claims] =
            totals.map(|(made, each, ..)| made + lacking * each);
        self.made += lacking;
        let own = key(workload, kind, workload.name());
        if kind == "Job" && count.live + lacking > 0 {
            let succeeded = number(json, "/status/succeeded")?.unwrap_or(0).max(count.succeeded);
            let completions = number(json, "/spec/completions")?.unwrap_or(0);
            self.owners
                .add_job(own.clone(), completions.saturating_sub(succeeded + count.live + lacking));
        }

        let first = number(json, "/spec/ordinals/start")?.unwrap_or(0);
        let names = (first..).map(|ordinal| format!("{}-{ordinal}", workload.name()));
        let names = names.filter(|name| self.taken.insert(key(workload, "Pod", name)));
        let place = Arc::<str>::from(format!("{}, in its template", workload.place));
        let object = |kind, json| Object { role: Role::Watched(kind), place: place.clone(), json };
        let mut made = Vec::new();
        for (index, name) in Vec::from_iter(names.take(lacking as usize)).into_iter().enumerate() {
            let mut pod = instance(template, workload.namespace(), &name);
            self.owners.add_pod(
                workload.namespace(),
                &name,
                REMAKING.contains(&kind).then(|| own.clone()),
            );
            if let Some(node) = nodes.get(index) {
                daemon_sets::assign(&mut pod, workload, node);
            } else if kind == "Job" {
                pod.fill("/metadata/labels/job-name", workload.name());
                pod.fill("/metadata/labels/batch.kubernetes.io~1job-name", workload.name());
            } else if kind == "StatefulSet" {
                pod.set("/metadata/labels/statefulset.kubernetes.io~1pod-name", name.as_str());
            }
            for template in json.list("/spec/volumeClaimTemplates") {
                let volume = template.text("/metadata/name");
                let claim = format!("{volume}-{name}");
                if let Some(Value::Array(volumes)) = pod.pointer_mut("/spec/volumes") {
                    volumes.retain(|other| other.text("/name") != volume);
                }
                let source = json!({ "claimName": claim });
                pod.push(
                    "/spec/volumes",
                    json!({ "name": volume, "persistentVolumeClaim": source }),
                );
                if self.taken.insert(key(workload, "PersistentVolumeClaim", &claim)) {
                    let claim = instance(template, workload.namespace(), &claim);
                    made.push(object(Kind::Claims, claim));
                }
            }
            made.push(object(Kind::Pods, pod));
        }
        Ok(made)
    }
}

fn values_in(json: &Value) -> usize {
    1 + match json {
        Value::Array(items) => items.iter().map(values_in).sum(),
        Value::Object(fields) => fields.values().map(values_in).sum(),
        Value::Null | Value::Bool(_) | Value::Number(_) | Value::String(_) => 0,
    }
}

/// How many pods its controller keeps alive.
fn wanted(workload: &Value, count: Count) -> Result<u64, String> {
    let owners = workload.list("/metadata/ownerReferences");
    let is_deleted = workload.at("/metadata/deletionTimestamp").is_some();
    if is_deleted || owners.iter().any(|it| it.text("/kind") == "Deployment") {
        return Ok(0);
    } else if workload.text("/kind") != "Job" {
        return Ok(number(workload, "/spec/replicas")?.unwrap_or(1));
    }
    let is_over = workload.list("/status/conditions").iter().any(|condition| {
        let kinds = ["Complete", "SuccessCriteriaMet", "Failed", "FailureTarget"];
        kinds.contains(&condition.text("/type")) && condition.text("/status") == "True"
    });
    let succeeded = number(workload, "/status/succeeded")?.unwrap_or(0).max(count.succeeded);
    let parallelism = number(workload, "/spec/parallelism")?.unwrap_or(1);
    Ok(match number(workload, "/spec/completions")? {
        _ if is_over || workload.at("/spec/suspend") == Some(&Value::Bool(true)) => 0,
        Some(completions) => parallelism.min(completions.saturating_sub(succeeded)),
        None if succeeded > 0 => 0,
        None => parallelism,
    })
}

fn number(json: &Value, path: &str) -> Result<Option<u64>, String> {
    let read = |value: &Value| {
        let number = value.as_u64().filter(|number| i32::try_from(*number).is_ok());
        number.ok_or_else(|| {
            format!("{}: {value} is not a whole number from 0 to {}", dotted(path), i32::MAX)
        })
    };
    json.at(path).map(read).transpose()
}

/// The pod or claim that a template stands for.
pub(super) fn instance(template: &Value, namespace: &str, name: &str) -> Value {
    let (labels, annotations) =
        (template.at("/metadata/labels"), template.at("/metadata/annotations"));
    json!({
        "metadata": { "namespace": namespace, "name": name, "labels": labels, "annotations": annotations },
        "spec": template.at("/spec"),
    })
}
