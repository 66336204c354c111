//! Which ConfigMaps of a file are the scheduler's, and what it would say of their settings.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::findings::Findings;
use crate::json::Manifest;
use crate::queue_file::{self, MAP_NAMES};
use crate::{ConfigMap, Keys};

/// Where the manual installs the chart.
pub(crate) const USUAL_NAMESPACE: &str = "yunikorn";

/// A ConfigMap that may be the scheduler's. If it names no namespace, it is meant for the scheduler's.
pub(crate) struct Candidate {
    /// Where the user finds it.
    pub place: String,
    pub json: Value,
}

impl Candidate {
    pub fn name(&self) -> &str {
        self.json.text("/metadata/name")
    }

    fn namespace(&self) -> Option<&str> {
        Some(self.json.text("/metadata/namespace")).filter(|it| !it.is_empty())
    }

    fn into_config_map(self) -> Result<ConfigMap, String> {
        let Self { place, mut json } = self;
        for field in ["data", "binaryData"] {
            let entries = json.get_mut(field).and_then(Value::as_object_mut);
            for (key, value) in entries.into_iter().flatten() {
                match value {
                    // The API server, too, takes the line breaks that `base64` puts in.
                    Value::String(digits) if field == "binaryData" => {
                        digits.retain(|it| !"\r\n".contains(it))
                    }
                    Value::String(_) => {}
                    Value::Null => *value = "".into(),
                    Value::Bool(_) | Value::Number(_) | Value::Array(_) | Value::Object(_) => {
                        return Err(format!("{place}: {field}.{key}: it is not a string"));
                    }
                }
            }
        }
        serde_path_to_error::deserialize(json).map_err(|cause| format!("{place}: {cause}"))
    }
}

/// The scheduler's namespace, where no flag names it.
pub(crate) fn infer_namespace(candidates: &[Candidate]) -> Result<String, String> {
    let named = BTreeSet::from_iter(candidates.iter().filter_map(Candidate::namespace));
    match Vec::from_iter(named).as_slice() {
        [only] => Ok((*only).into()),
        all if all.is_empty() || all.contains(&USUAL_NAMESPACE) => Ok(USUAL_NAMESPACE.into()),
        all => Err(format!(
            "the scheduler's ConfigMaps may be those in {}: name its namespace with --namespace",
            all.join(" or ")
        )),
    }
}

/// Those in `namespace`, in the order of [`MAP_NAMES`]. Of two with one name, the later counts.
pub(crate) fn read(
    candidates: Vec<Candidate>,
    namespace: &str,
    findings: &mut Findings,
) -> Vec<ConfigMap> {
    let mut chosen = BTreeMap::new();
    for candidate in candidates {
        let (place, name) = (candidate.place.clone(), candidate.name().to_owned());
        let rank = MAP_NAMES.iter().take_while(|known| **known != name).count();
        if let Some(other) = candidate.namespace().filter(|it| *it != namespace) {
            findings.warnings.push(format!(
                "{place} is skipped: it is in namespace {other}, and the scheduler in {namespace} (see --namespace)"
            ));
        } else if let Some(earlier) = chosen.insert((rank, name), candidate) {
            findings.warnings.push(format!("{place} replaces {}", earlier.place));
        }
    }
    let maps = chosen.into_values().map(Candidate::into_config_map);
    maps.filter_map(|map| map.map_err(|cause| findings.faults.push(cause)).ok()).collect()
}

/// What [`Keys::read`] finds. It stops at the first fault, so after one it is asked about each key alone.
pub(crate) fn check_keys(maps: &[&ConfigMap]) -> Findings {
    let queue_key = queue_file::select(maps).map(|selection| selection.key);
    let (mut faults, mut warnings) = (BTreeSet::new(), BTreeSet::new());
    let mut check = |maps: &[&ConfigMap]| match Keys::read(maps, queue_key.as_deref()) {
        Ok(keys) => {
            warnings.extend(keys.warnings);
            true
        }
        Err(fault) => {
            faults.insert(fault.cause);
            false
        }
    };
    if !check(maps) {
        let mut seen = BTreeSet::new();
        for (key, alone) in maps.iter().flat_map(|map| map.split_by_key()) {
            if seen.insert(key) {
                check(&[&alone]);
            }
        }
    }
    Findings { faults: Vec::from_iter(faults), warnings: Vec::from_iter(warnings) }
}
