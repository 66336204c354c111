//! Whether an edit of YuniKorn's ConfigMaps is allowed.

use alicorn_core::engine::Config;

use super::review::{Request, Verdict};
use super::settings::Settings;
use crate::findings::Findings;
use crate::queue_file::{self, MAP_NAMES, Selection};
use crate::{ConfigMap, scheduler_maps};

const SHOWN_WARNINGS: usize = 10;

/// In the order of [`MAP_NAMES`].
pub type Maps = [Option<ConfigMap>; 2];

/// Only a fault that the edit brings in counts, or two faulty maps could not be mended one after the other.
pub fn validate(request: &Request<ConfigMap>, namespace: &str, present: Maps) -> Verdict {
    let name = request.object.metadata.name.as_deref().unwrap_or_default();
    let is_ours = request.namespace == namespace && MAP_NAMES.contains(&name);
    if request.kind.kind != "ConfigMap" || !is_ours {
        return Verdict::ALLOW;
    }
    let examine_with = |edited: Option<&ConfigMap>| {
        let slots = MAP_NAMES.into_iter().zip(&present);
        let maps = slots.filter_map(|(slot, map)| if slot == name { edited } else { map.as_ref() });
        examine(&Vec::from_iter(maps))
    };
    let Findings { mut faults, mut warnings } = examine_with(Some(&request.object));
    if !faults.is_empty() {
        let old = examine_with(request.old_object.as_ref()).faults;
        warnings.splice(..0, faults.extract_if(.., |fault| old.contains(fault)));
    }
    warnings.truncate(SHOWN_WARNINGS);
    if faults.is_empty() { Verdict::Allow { warnings } } else { Verdict::Deny(faults.join("; ")) }
}

/// What the scheduler and the webhook would say of everything but the queue file.
pub(crate) fn check_settings(maps: &[&ConfigMap]) -> Findings {
    let Settings { faults, notes, .. } = Settings::read(maps);
    let mut findings = scheduler_maps::check_keys(maps);
    findings.faults.extend(faults);
    findings.warnings.extend(notes);
    findings
}

fn examine(maps: &[&ConfigMap]) -> Findings {
    let Findings { mut faults, mut warnings } = check_settings(maps);
    if let Some(Selection { map_name, key, text, .. }) = queue_file::select(maps) {
        match text.and_then(|text| Config::parse(&text).map_err(|error| error.to_string())) {
            Ok(config) => {
                warnings.extend(config.warnings().iter().map(|it| format!("{key}: {it}")))
            }
            Err(cause) => faults.push(format!("invalid {key} in {map_name}: {cause}")),
        }
    }
    Findings { faults, warnings }
}
