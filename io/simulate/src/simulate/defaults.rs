//! What the API server and the kubelet add to a manifest, as far as it bears on scheduling.

use std::collections::BTreeMap;

use alicorn_core::Kind;
use alicorn_core::manifest::parse_quantity;
use serde_json::{Value, json};

use super::input::Object;
use super::workloads::instance;
use crate::json::{Manifest, dotted, escaped};

const IS_DEFAULT: &str = "/metadata/annotations/storageclass.kubernetes.io~1is-default-class";
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

pub(super) struct Defaults {
    /// By name. The global default is also under the empty name.
    priority_classes: BTreeMap<String, Value>,
    storage_class: Option<String>,
}

impl Defaults {
    pub fn new(objects: &[Object]) -> Self {
        let built_in = [
            ("system-cluster-critical", 2_000_000_000),
            ("system-node-critical", 2_000_001_000),
            ("", 0),
        ];
        let built_in = built_in.map(|(name, value)| {
            (name.into(), json!({ "value": value, "metadata": { "name": name } }))
        });
        let mut defaults = Self { priority_classes: built_in.into(), storage_class: None };
        for object @ Object { json, .. } in objects {
            if object.is(Kind::PriorityClasses) {
                let is_default = json.at("/globalDefault") == Some(&Value::Bool(true));
                let names = is_default.then_some("").into_iter().chain([object.name()]);
                defaults.priority_classes.extend(names.map(|name| (name.into(), json.clone())));
            } else if object.is(Kind::StorageClasses) && json.text(IS_DEFAULT) == "true" {
                defaults.storage_class = Some(object.name().into());
            }
        }
        defaults
    }

    /// An error is a refusal, and names the field.
    pub fn apply(&self, kind: Kind, json: &mut Value) -> Result<(), String> {
        let name = json.text("/metadata/name").to_owned();
        if kind == Kind::Pods {
            return self.complete_pod(json);
        } else if kind == Kind::Nodes {
            let capacity = json.at("/status/capacity").cloned();
            json.fill("/status/allocatable", capacity);
            json.fill("/status/allocatable/pods", "110");
            json.fill("/metadata/labels/kubernetes.io~1hostname", name);
            check_quantities(json, "/status/allocatable")?;
        } else if kind == Kind::Namespaces {
            json.set("/metadata/labels/kubernetes.io~1metadata.name", name);
        } else if kind == Kind::Claims && json.at("/spec/storageClassName").is_none() {
            json.set("/spec/storageClassName", self.storage_class.clone());
        }
        Ok(())
    }

    fn complete_pod(&self, pod: &mut Value) -> Result<(), String> {
        if pod.at("/spec/containers").is_none() {
            return Err("spec.containers: it is missing".into());
        }
        let shares_network = pod.at("/spec/hostNetwork") == Some(&Value::Bool(true));
        for list in ["/spec/initContainers", "/spec/containers"] {
            for (index, container) in pod.list_mut(list).iter_mut().enumerate() {
                request_limits(container, |_| true)
                    .map_err(|cause| format!("{}[{index}].{cause}", dotted(list)))?;
                for port in container.list_mut("/ports").iter_mut().filter(|_| shares_network) {
                    port.fill("/hostPort", port.at("/containerPort").cloned());
                }
            }
        }
        if let Some(spec) = pod.get_mut("spec").filter(|spec| spec.at("/resources").is_some()) {
            let containers = [spec.list("/initContainers"), spec.list("/containers")].concat();
            let is_unasked = |path: &str| containers.iter().all(|it| it.at(path).is_none());
            request_limits(spec, is_unasked).map_err(|cause| format!("spec.{cause}"))?;
        }
        fold_label_keys(pod);

        let name = pod.text("/spec/priorityClassName");
        match self.priority_classes.get(name) {
            _ if pod.at("/spec/priority").is_some() => {}
            None => {
                let cause = format!("the input has no PriorityClass `{name}`");
                return Err(format!("spec.priorityClassName: {cause}"));
            }
            Some(class) => {
                pod.set("/spec/priorityClassName", class.text("/metadata/name"));
                pod.set("/spec/priority", class.at("/value").cloned());
                pod.fill("/spec/preemptionPolicy", class.text("/preemptionPolicy"));
            }
        }
        Ok(())
    }
}

/// A limit stands for a request that is missing, if `may` says so of that request's path.
fn request_limits(holder: &mut Value, may: impl Fn(&str) -> bool) -> Result<(), String> {
    check_quantities(holder, "/resources/requests")?;
    check_quantities(holder, "/resources/limits")?;
    let limits = holder.at("/resources/limits").and_then(Value::as_object).cloned();
    for (resource, limit) in limits.into_iter().flatten() {
        let path = format!("/resources/requests/{}", escaped(&resource));
        if may(&path) {
            holder.fill(&path, limit);
        }
    }
    Ok(())
}

fn check_quantities(json: &Value, path: &str) -> Result<(), String> {
    let Some(list) = json.at(path) else { return Ok(()) };
    let list = list.as_object().ok_or_else(|| format!("{}: it is not a map", dotted(path)))?;
    for (resource, quantity) in list.iter().filter(|(_, quantity)| !quantity.is_null()) {
        let quantity = quantity.as_str().map_or_else(|| quantity.to_string(), str::to_owned);
        parse_quantity(resource, &quantity)
            .map_err(|why| format!("{}.{resource}: `{quantity}` {why}", dotted(path)))?;
    }
    Ok(())
}

/// Turns the `matchLabelKeys` and `mismatchLabelKeys` of pod affinity into parts of its selector.
fn fold_label_keys(pod: &mut Value) {
    let labels = pod.at("/metadata/labels").cloned().unwrap_or_default();
    for side in ["podAffinity", "podAntiAffinity"] {
        let terms = pod.list_mut(&format!("/spec/affinity/{side}/{REQUIRED}"));
        for term in terms.iter_mut().filter(|term| term.at("/labelSelector").is_some()) {
            for (keys, operator) in [("/matchLabelKeys", "In"), ("/mismatchLabelKeys", "NotIn")] {
                for key in Vec::from(term.list(keys)) {
                    let Some(value) = key.as_str().and_then(|key| labels.get(key)) else {
                        continue;
                    };
                    let expression = json!({ "key": key, "operator": operator, "values": [value] });
                    term.push("/labelSelector/matchExpressions", expression);
                }
            }
        }
    }
}

/// The claims that a controller makes for a pod's generic ephemeral volumes.
pub(super) fn ephemeral_claims(pod: &Value) -> impl Iterator<Item = Value> {
    pod.list("/spec/volumes").iter().filter_map(|volume| {
        let name = format!("{}-{}", pod.text("/metadata/name"), volume.text("/name"));
        let template = volume.at("/ephemeral/volumeClaimTemplate")?;
        let mut claim = instance(template, pod.text("/metadata/namespace"), &name);
        let owner = json!({ "uid": pod.text("/metadata/uid"), "controller": true });
        claim.push("/metadata/ownerReferences", owner);
        Some(claim)
    })
}
