//! A values file of Alicorn's chart or YuniKorn's, as the ConfigMap that the chart would make of it.

use serde_json::{Map, Value, json};

use crate::findings::Findings;
use crate::json::{Manifest, dotted};
use crate::queue_file::MAP_NAMES;

const DEFAULTS: &str = "yunikornDefaults";
const CHART_VALUES: &str = include_str!("../../chart/values.yaml");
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
    let values = with_defaults(document).or(Some(document).filter(|it| has_other_values(it)))?;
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
fn with_defaults(value: &Value) -> Option<&Value> {
    let fields = value.as_object()?;
    if fields.contains_key(DEFAULTS) {
        Some(value)
    } else {
        fields.values().find_map(with_defaults)
    }
}

/// One key such as `resources` proves nothing, so most must be the chart's.
fn has_other_values(document: &Value) -> bool {
    let is_ours = |key: &String| {
        CHART_VALUES.lines().any(|line| line.split_once(':').is_some_and(|(name, _)| name == key))
            || NO_LONGER_READ.iter().any(|path| path.strip_prefix('/') == Some(key))
    };
    // `helm get values` prints a heading, which reads as a key without a value.
    let given = document.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    let (ours, others): (Vec<_>, Vec<_>) = given.map(|(key, _)| key).partition(|key| is_ours(key));
    ours.len() > others.len()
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
