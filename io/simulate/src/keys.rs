//! The keys of YuniKorn's ConfigMaps, besides the queue file. Each takes effect, or causes a warning.

use std::collections::{BTreeMap, BTreeSet};

use alicorn_core::manifest::{Decoder, PlaceholderSettings, check_label_key};
use alicorn_core::model::{ResourceName, Text};
use tracing_core::LevelFilter;

use crate::{ConfigMap, queue_file};

const CLUSTER_ID: &str = "service.clusterId";
const RELOADS: &str = "service.enableConfigHotRefresh";
const LOG_LEVEL: &str = "log.level";
const UNIQUE_IDS: &str = "admissionController.filtering.generateUniqueAppId";
const NO_GANGS: &str = "service.disableGangScheduling";
const ALL_EVENTS: &str = "alicorn.allPodEvents";
const TOPOLOGY_LEVELS: &str = "alicorn.topologyLevels";
const DEVICE_RESOURCES: &str = "alicorn.deviceResources";
const PLACEHOLDER_IMAGE: &str = "service.placeholderImage";
const PLACEHOLDER_USER: &str = "service.placeholderRunAsUser";
const PLACEHOLDER_GROUP: &str = "service.placeholderRunAsGroup";
const PLACEHOLDER_FS_GROUP: &str = "service.placeholderFsGroup";

/// As in Kueue.
const MOST_LEVELS: usize = 16;

/// As in YuniKorn, a change to one of these takes a restart.
const READ_AT_START: &[&str] = &[
    CLUSTER_ID,
    UNIQUE_IDS,
    NO_GANGS,
    ALL_EVENTS,
    TOPOLOGY_LEVELS,
    DEVICE_RESOURCES,
    PLACEHOLDER_IMAGE,
    PLACEHOLDER_USER,
    PLACEHOLDER_GROUP,
    PLACEHOLDER_FS_GROUP,
];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Keys {
    pub cluster_id: Option<String>,
    has_unique_application_ids: bool,
    ignores_gangs: bool,
    has_all_events: bool,
    pub topology_levels: Vec<Text>,
    device_resources: Vec<(Text, ResourceName)>,
    pub placeholders: PlaceholderSettings,
    pub reloads: bool,
    pub log_level: Option<LevelFilter>,
    /// About the keys that have no effect.
    pub warnings: BTreeSet<String>,
    at_start: BTreeMap<&'static str, String>,
}

#[derive(Clone, Debug, Default, clap::Args)]
pub struct SchedulerNames {
    /// Also schedule the pods that have this `schedulerName`, such as `volcano`. May be repeated
    #[arg(long = "scheduler-name", value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    others: Vec<String>,
}

impl SchedulerNames {
    pub fn contains(&self, name: &str) -> bool {
        self.others.iter().any(|it| it == name)
    }
}

/// Why a configuration is refused, and the map that is at fault.
#[derive(Clone, Debug, PartialEq)]
pub struct Fault {
    pub map_name: String,
    pub map_uid: String,
    pub cause: String,
}

impl Keys {
    /// `maps` are in the order of precedence. `queue_key` is the key of the queue file that they select.
    pub fn read(maps: &[&ConfigMap], queue_key: Option<&str>) -> Result<Self, Fault> {
        let text = |key| parse(maps, key, |text| Ok(text.to_owned()));
        let mut keys = Self {
            cluster_id: text(CLUSTER_ID)?,
            has_unique_application_ids: parse(maps, UNIQUE_IDS, boolean)?.unwrap_or(false),
            ignores_gangs: parse(maps, NO_GANGS, boolean)?.unwrap_or(false),
            has_all_events: parse(maps, ALL_EVENTS, boolean)?.unwrap_or(false),
            topology_levels: parse(maps, TOPOLOGY_LEVELS, label_keys)?.unwrap_or_default(),
            device_resources: parse(maps, DEVICE_RESOURCES, device_resources)?.unwrap_or_default(),
            reloads: parse(maps, RELOADS, boolean)?.unwrap_or(true),
            ..Self::default()
        };
        let placeholders = &mut keys.placeholders;
        if let Some(image) = text(PLACEHOLDER_IMAGE)? {
            placeholders.image = image;
        }
        placeholders.device_resources =
            keys.device_resources.iter().map(|(_, it)| it.clone()).collect();
        placeholders.run_as_user = parse(maps, PLACEHOLDER_USER, id)?.flatten();
        placeholders.run_as_group = parse(maps, PLACEHOLDER_GROUP, id)?.flatten();
        placeholders.fs_group = parse(maps, PLACEHOLDER_FS_GROUP, id)?.flatten();
        // YuniKorn runs with a level that it cannot read, so that must not stop a migration.
        match parse(maps, LOG_LEVEL, level) {
            Ok(level) => keys.log_level = level,
            Err(fault) => keys.warnings.extend([format!("ignoring an {}", fault.cause)]),
        }
        for key in READ_AT_START {
            keys.at_start.extend(text(key)?.map(|value| (*key, value)));
        }
        for map in maps {
            let packed = map.binary_data.iter().flat_map(BTreeMap::keys);
            let packed = packed.map(|key| key.strip_suffix(".gz").unwrap_or(key));
            let plain = map.data.iter().flat_map(BTreeMap::keys).map(String::as_str);
            let others = plain.chain(packed).filter(|key| Some(*key) != queue_key);
            let warning =
                |key| Some(format!("the setting {key} has no effect: {}", why_ignored(key)?));
            keys.warnings.extend(others.filter_map(warning));
        }
        Ok(keys)
    }

    pub fn decoder(&self, names: &SchedulerNames) -> Decoder {
        let decoder = Decoder::default().ignoring_gangs(self.ignores_gangs);
        let decoder = decoder.with_all_events(self.has_all_events);
        let decoder = decoder.with_topology_levels(self.topology_levels.clone());
        let decoder = decoder.with_device_resources(self.device_resources.clone());
        let decoder = decoder
            .with_scheduler_names(names.others.iter().map(|it| it.as_str().into()).collect());
        decoder.with_unique_application_ids(self.has_unique_application_ids)
    }

    pub fn changes_that_take_a_restart(&self, first: &Self) -> impl Iterator<Item = String> {
        let changed =
            READ_AT_START.iter().filter(|key| self.at_start.get(*key) != first.at_start.get(*key));
        changed.map(|key| format!("the change to {key} has no effect until the next start"))
    }
}

/// `None` if the key works, here or in the webhook.
fn why_ignored(key: &str) -> Option<&'static str> {
    Some(match key {
        RELOADS | LOG_LEVEL | "service.policyGroup" => return None,
        _ if READ_AT_START.contains(&key) || key.starts_with("admissionController.") => {
            return None;
        }
        "service.schedulingInterval" => "Alicorn acts on each change as it comes",
        "service.eventChannelCapacity" | "service.dispatchTimeout" => {
            "Alicorn holds its watches back when it falls behind, and drops nothing"
        }
        "service.volumeBindTimeout" => "Alicorn waits 10 minutes for a pod's volumes",
        "service.nodeInstanceTypeNodeLabelKey" => "Alicorn does not track use by instance type",
        "kubernetes.qps" | "kubernetes.burst" => {
            "Alicorn limits its requests in flight; to limit their rate, use API Priority and Fairness"
        }
        "health.checkInterval" => "the health report is made on request",
        "event.trackingEnabled"
        | "event.requestCapacity"
        | "event.ringBufferCapacity"
        | "event.maxStreams"
        | "event.maxStreamsPerHost"
        | "event.RESTResponseSize" => "the event history is always on, and its limits are fixed",
        _ if key.starts_with("log.") && key.ends_with(".level") => {
            "Alicorn lacks YuniKorn's subsystems; use log.level, or RUST_LOG"
        }
        _ if key.ends_with(".yaml") => "service.policyGroup does not name this file",
        _ => "it is not one of YuniKorn's",
    })
}

/// An empty value is as good as none.
fn parse<T>(
    maps: &[&ConfigMap],
    key: &str,
    read: fn(&str) -> Result<T, String>,
) -> Result<Option<T>, Fault> {
    let found = maps.iter().find_map(|map| Some((&map.metadata, queue_file::value(map, key)?)));
    let Some((map, text)) = found else { return Ok(None) };
    let value = |text: String| Some(text.trim()).filter(|it| !it.is_empty()).map(read).transpose();
    text.and_then(value).map_err(|cause| {
        let map_name = map.name.clone().unwrap_or_default();
        let cause = format!("invalid {key} in ConfigMap {map_name}: {cause}");
        Fault { map_name, map_uid: map.uid.clone().unwrap_or_default(), cause }
    })
}

/// As Go spells them.
pub fn boolean(text: &str) -> Result<bool, String> {
    match text {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Ok(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Ok(false),
        _ => Err(format!("`{text:.40}` is not true or false")),
    }
}

/// Separated by commas or white space.
fn items(text: &str) -> impl Iterator<Item = &str> {
    text.split([',', ' ', '\t', '\r', '\n']).filter(|it| !it.is_empty())
}

/// Each is `class=resource`, or `class/capacity=resource`.
fn device_resources(text: &str) -> Result<Vec<(Text, ResourceName)>, String> {
    let text = Vec::from_iter(text.split('=').map(str::trim)).join("=");
    let mut all = BTreeMap::<Text, ResourceName>::new();
    for item in items(&text) {
        let pair = item.split_once('=').filter(|(class, _)| !class.is_empty());
        let (class, resource) =
            pair.ok_or_else(|| format!("`{item:.80}` is not CLASS=RESOURCE"))?;
        if !resource.contains('/') || check_label_key(resource).is_err() {
            return Err(format!(
                "`{resource:.80}` is not an extended resource, such as example.com/gpu"
            ));
        } else if all.insert(class.into(), resource.into()).is_some() {
            return Err(format!("`{class:.80}` is listed twice"));
        }
    }
    let names = |of_capacity| {
        BTreeSet::from_iter(
            all.iter().filter(|(it, _)| it.as_str().contains('/') == of_capacity).map(|(_, it)| it),
        )
    };
    if let Some(name) = names(true).intersection(&names(false)).next() {
        return Err(format!("`{name}` would count both devices and a capacity"));
    }
    Ok(all.into_iter().collect())
}

fn label_keys(text: &str) -> Result<Vec<Text>, String> {
    let keys = Vec::from_iter(items(text));
    if keys.len() > MOST_LEVELS {
        return Err(format!("it has more than {MOST_LEVELS} levels"));
    }
    let check = |key| check_label_key(key).map_err(|_| format!("`{key:.40}` is not a label key"));
    keys.into_iter().map(|key| check(key).map(|()| key.into())).collect()
}

/// Of a user or group. Zero means none, and the API server takes nothing above `i32::MAX`.
fn id(text: &str) -> Result<Option<u32>, String> {
    let id = text.parse::<i32>().ok().and_then(|id| u32::try_from(id).ok());
    id.map(|id| (id != 0).then_some(id)).ok_or_else(|| format!("`{text:.40}` is not an id"))
}

/// By the names and numbers of YuniKorn's logging library.
fn level(text: &str) -> Result<LevelFilter, String> {
    match (text.to_ascii_lowercase().as_str(), text.parse::<i32>()) {
        ("debug", _) | (_, Ok(..0)) => Ok(LevelFilter::DEBUG),
        ("info", _) | (_, Ok(0)) => Ok(LevelFilter::INFO),
        ("warn" | "warning", _) | (_, Ok(1)) => Ok(LevelFilter::WARN),
        ("error" | "dpanic" | "panic" | "fatal", _) | (_, Ok(2..)) => Ok(LevelFilter::ERROR),
        _ => Err(format!("`{text:.40}` is not DEBUG, INFO, WARN, ERROR or a number")),
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use expect_test::expect;
    use serde_json::{Value, json};

    use super::*;
    use crate::config_map::Bytes;

    fn map(data: Value) -> ConfigMap {
        serde_json::from_value(json!({ "metadata": { "name": "m" }, "data": data })).unwrap()
    }

    fn read(data: Value) -> Result<Keys, String> {
        Keys::read(&[&map(data)], Some("queues.yaml")).map_err(|fault| fault.cause)
    }

    #[test]
    fn the_first_map_wins_key_by_key_and_a_packed_value_beats_a_plain_one() {
        let mut packed = Vec::new();
        flate2::read::GzEncoder::new(&b"east\r\n"[..], Default::default())
            .read_to_end(&mut packed)
            .unwrap();
        let mut configs = map(json!({ CLUSTER_ID: "plain", LOG_LEVEL: "-1" }));
        configs.binary_data = Some([(format!("{CLUSTER_ID}.gz"), Bytes(packed))].into());
        let defaults = map(json!({ LOG_LEVEL: "WARN", UNIQUE_IDS: "True", RELOADS: "0" }));

        let keys = Keys::read(&[&configs, &defaults], None).unwrap();

        assert_eq!(keys.cluster_id.as_deref(), Some("east"));
        assert_eq!(keys.log_level, Some(LevelFilter::DEBUG));
        assert!(keys.has_unique_application_ids && !keys.reloads && keys.warnings.is_empty());
    }

    #[test]
    fn the_settings_for_gangs_are_read() {
        let Keys { ignores_gangs, placeholders, .. } = read(json!({
            NO_GANGS: "true", PLACEHOLDER_IMAGE: "mine",
            PLACEHOLDER_USER: "1", PLACEHOLDER_GROUP: "0", PLACEHOLDER_FS_GROUP: "3",
        }))
        .unwrap();
        let ids = [placeholders.run_as_user, placeholders.run_as_group, placeholders.fs_group];
        assert_eq!(
            (ignores_gangs, &*placeholders.image, ids),
            (true, "mine", [Some(1), None, Some(3)])
        );
        assert!(read(json!({ PLACEHOLDER_USER: "-1" })).unwrap_err().contains(PLACEHOLDER_USER));
    }

    #[test]
    fn device_classes_get_the_names_of_extended_resources() {
        let read = |text: &str| {
            read(json!({ DEVICE_RESOURCES: text })).map(|it| format!("{:?}", it.device_resources))
        };
        assert_eq!(
            read("b = x.io/gpu,\r\n a/memory=x.io/m\n").unwrap(),
            r#"[("a/memory", "x.io/m"), ("b", "x.io/gpu")]"#
        );
        for (text, cause) in [
            ("a", "CLASS=RESOURCE"),
            ("a=cpu", "extended resource"),
            ("a=x.io/a a=x.io/b", "twice"),
            ("a=x.io/a a/memory=x.io/a", "both"),
        ] {
            assert!(read(text).unwrap_err().contains(cause), "{text}");
        }
    }

    #[test]
    fn what_has_no_effect_is_named_and_what_cannot_be_read_is_refused() {
        let keys = read(json!({
            "queues.yaml": "", "queue.yaml": "", "service.clusterID": "x", "kubernetes.qps": "fast",
            "log.core.level": "INFO", LOG_LEVEL: "loud", CLUSTER_ID: "new", RELOADS: "",
            "admissionController.filtering.bypassNamespaces": "^a$",
        }));
        let (keys, first) = (keys.unwrap(), read(json!({})).unwrap());
        let lines = keys.warnings.iter().cloned().chain(keys.changes_that_take_a_restart(&first));
        let lines = lines.chain(read(json!({ RELOADS: "yes" })).err());
        expect![[r#"
            ignoring an invalid log.level in ConfigMap m: `loud` is not DEBUG, INFO, WARN, ERROR or a number
            the setting kubernetes.qps has no effect: Alicorn limits its requests in flight; to limit their rate, use API Priority and Fairness
            the setting log.core.level has no effect: Alicorn lacks YuniKorn's subsystems; use log.level, or RUST_LOG
            the setting queue.yaml has no effect: service.policyGroup does not name this file
            the setting service.clusterID has no effect: it is not one of YuniKorn's
            the change to service.clusterId has no effect until the next start
            invalid service.enableConfigHotRefresh in ConfigMap m: `yes` is not true or false
        "#]]
        .assert_eq(&String::from_iter(lines.map(|line| line + "\n")));
    }
}
