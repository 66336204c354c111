//! A values file of Alicorn's chart or YuniKorn's, as the ConfigMap that the chart would make of it.

use std::sync::LazyLock;

use serde_json::{Map, Value, json};

use crate::documents::Documents;
use crate::findings::Findings;
use crate::json::{Manifest, dotted};
use crate::queue_file::MAP_NAMES;

const DEFAULTS: &str = "yunikornDefaults";
const SCHEMA: &str = include_str!("../../chart/values.schema.json");
/// Where older charts of YuniKorn took queues and settings. The chart refuses them too.
const NO_LONGER_READ: [&str; 6] = [
    "/configuration",
    "/placeHolderImage",
    "/admissionController/processNamespaces",
    "/admissionController/bypassNamespaces",
    "/admissionController/labelNamespaces",
    "/admissionController/noLabelNamespaces",
];

/// `None` if the document holds no values of the chart.
pub(crate) fn config_map(document: &Value, findings: &mut Findings) -> Option<Value> {
    let values = &with_defaults(document)
        .or_else(|| has_other_values(document).then(|| document.clone()))?;
    for key in given_keys(values).filter(|key| !is_ours(key)) {
        findings.warnings.push(format!("Alicorn's chart has no value `{key}`, and refuses it"));
    }
    for path in NO_LONGER_READ.iter().filter(|path| values.at(path).is_some_and(|it| it != "")) {
        let name = dotted(path);
        findings
            .faults
            .push(format!("the value `{name}` is no longer read: move it into {DEFAULTS}"));
    }
    let data = match values.get(DEFAULTS).filter(|it| !it.is_null()) {
        Some(Value::Object(entries)) => as_data(entries),
        Some(_) => {
            findings.faults.push(format!("{DEFAULTS}: it is not a map"));
            Map::new()
        }
        None => {
            let warning =
                format!("these Helm values have no {DEFAULTS}, and so no queues or settings");
            findings.warnings.push(warning);
            Map::new()
        }
    };
    let [_, name] = MAP_NAMES;
    Some(json!({ "metadata": { "name": name }, "data": data }))
}

/// The values are further down in those of a parent chart, in a HelmRelease and in an Argo CD Application.
fn with_defaults(value: &Value) -> Option<Value> {
    match value {
        Value::Object(fields) if fields.contains_key(DEFAULTS) => Some(value.clone()),
        Value::Object(fields) => fields.iter().find_map(|(key, it)| match it.as_str() {
            Some(text) if key == "values" => {
                let mut documents = Documents::parse(text, text.len()).ok()?.values.into_iter();
                documents.find(|it| it.get(DEFAULTS).is_some())
            }
            _ => with_defaults(it),
        }),
        Value::Array(items) => items.iter().find_map(with_defaults),
        Value::Null | Value::Bool(_) | Value::Number(_) | Value::String(_) => None,
    }
}

/// One key such as `resources` proves nothing, so most must be the chart's.
fn has_other_values(document: &Value) -> bool {
    let (ours, others): (Vec<_>, Vec<_>) = given_keys(document).partition(|key| is_ours(key));
    ours.len() > others.len()
}

/// `helm get values` prints a heading, which reads as a key without a value.
fn given_keys(values: &Value) -> impl Iterator<Item = &String> {
    values.as_object().into_iter().flatten().filter(|(_, it)| !it.is_null()).map(|(key, _)| key)
}

fn is_ours(key: &str) -> bool {
    static VALUES: LazyLock<Value> =
        LazyLock::new(|| serde_json::from_str(SCHEMA).unwrap_or_default());
    VALUES.get("properties").is_some_and(|it| it.get(key).is_some())
        || NO_LONGER_READ.iter().any(|path| path.strip_prefix('/') == Some(key))
}

/// As in the chart, what is not a string becomes its JSON. To Helm, null means that there is no value.
pub(crate) fn as_data(entries: &Map<String, Value>) -> Map<String, Value> {
    let text = |value: &Value| match (value.as_str(), value.as_f64()) {
        (Some(text), _) => text.to_owned(),
        (_, Some(number)) => number.to_string(),
        _ => value.to_string(),
    };
    let given = entries.iter().filter(|(_, value)| !value.is_null());
    given.map(|(key, value)| (key.clone(), text(value).into())).collect()
}
