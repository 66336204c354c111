//! ConfigMaps as people keep them in files: alone, among other objects, in a list, as only their `data`, or as Helm
//! values.

use serde_json::{Map, Value, json};

use crate::findings::Findings;
use crate::helm_values;
use crate::json::Manifest;
use crate::queue_file::MAP_NAMES;
use crate::scheduler_maps::Candidate;

/// How the keys of settings begin.
const SECTIONS: [&str; 8] = [
    "admissionController.",
    "alicorn.",
    "event.",
    "health.",
    "kubernetes.",
    "log.",
    "queues.yaml",
    "service.",
];

/// `None` if the documents are no manifests, and so are to be read as a queue file.
pub(super) fn candidates(documents: Vec<Value>, findings: &mut Findings) -> Option<Vec<Candidate>> {
    if documents.iter().any(|document| document.get("partitions").is_some()) {
        return None;
    }
    let mut found = Found::default();
    documents.into_iter().for_each(|document| found.take(document, findings));
    let Found { mut named, others, has_objects } = found;
    if !has_objects {
        return None;
    }
    // A template or Kustomize may name a ConfigMap later. But one of another name must not hide the scheduler's.
    if !named.iter().any(|map| keys(&map.json).any(is_queue_file)) {
        let is_wanted = if named.is_empty() { is_setting } else { is_queue_file };
        for other in others.into_iter().filter(|map| keys(&map.json).any(is_wanted)) {
            let names = MAP_NAMES.join(" or ");
            findings
                .warnings
                .push(format!("{} takes effect only under the name {names}", other.place));
            named.push(other);
        }
    }
    named.iter_mut().for_each(|map| quote_scalars(map, findings));
    Some(named)
}

#[derive(Default)]
struct Found {
    /// With one of [`MAP_NAMES`], or with no name.
    named: Vec<Candidate>,
    others: Vec<Candidate>,
    has_objects: bool,
}

impl Found {
    fn take(&mut self, mut json: Value, findings: &mut Findings) {
        let kind = json.text("/kind").to_owned();
        let is_bare = kind.is_empty();
        if json.is_array() || (kind.ends_with("List") || is_bare) && json.get("items").is_some() {
            self.has_objects |= !json.is_array();
            for item in json.list_mut(if json.is_array() { "" } else { "/items" }) {
                // The API server's own lists say it only once.
                item.fill("/kind", kind.trim_end_matches("List"));
                self.take(item.take(), findings);
            }
        } else if kind == "ConfigMap" || is_bare && keys(&json).next().is_some() {
            for (key, _) in
                json.as_object().into_iter().flatten().filter(|(key, _)| is_setting(key))
            {
                findings.faults.push(format!("`{key}` is beside `data`: indent it to be within"));
            }
            self.keep(json);
        } else if let Some(map) = helm_values::config_map(&json, findings) {
            self.keep(map);
        } else if let Some(entries) = json.as_object().filter(|it| is_bare && is_data(it)) {
            let (packed, plain): (Map<_, _>, Map<_, _>) = helm_values::as_data(entries)
                .into_iter()
                .partition(|(key, _)| key.ends_with(".gz"));
            self.keep(json!({ "data": plain, "binaryData": packed }));
        } else {
            self.has_objects |= !is_bare;
        }
    }

    fn keep(&mut self, json: Value) {
        let [configs, _] = MAP_NAMES;
        let name = Some(json.text("/metadata/name")).filter(|it| !it.is_empty()).unwrap_or(configs);
        let list = if MAP_NAMES.contains(&name) { &mut self.named } else { &mut self.others };
        let place = format!("ConfigMap {name}");
        // The rest is not Alicorn's to judge.
        let json = json!({
            "metadata": { "name": name, "namespace": json.text("/metadata/namespace") },
            "data": json.get("data"),
            "binaryData": json.get("binaryData"),
        });
        list.push(Candidate { place, json });
        self.has_objects = true;
    }
}

fn keys(map: &Value) -> impl Iterator<Item = &str> {
    let entries =
        ["data", "binaryData"].into_iter().filter_map(|field| map.get(field)?.as_object());
    entries.flat_map(Map::keys).map(String::as_str)
}

fn is_data(entries: &Map<String, Value>) -> bool {
    entries.keys().any(|key| is_setting(key) || key.trim_end_matches(".gz").ends_with(".yaml"))
}

fn is_setting(key: &str) -> bool {
    SECTIONS.iter().any(|section| key.starts_with(section))
}

fn is_queue_file(key: &str) -> bool {
    matches!(key.trim_end_matches(".gz"), "queues.yaml" | "service.policyGroup")
}

fn quote_scalars(Candidate { place, json }: &mut Candidate, findings: &mut Findings) {
    for (key, value) in json.get_mut("data").and_then(Value::as_object_mut).into_iter().flatten() {
        if value.is_boolean() || value.is_number() {
            let warning =
                format!("{place}: data.{key}: the API server takes {value} only in quotes");
            findings.warnings.push(warning);
            *value = value.to_string().into();
        }
    }
}
