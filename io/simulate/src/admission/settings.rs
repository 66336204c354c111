//! The `admissionController.*` keys of YuniKorn's ConfigMaps.

use std::collections::BTreeSet;

use regex_lite::Regex;

use crate::{ConfigMap, boolean, queue_file};

const PREFIX: &str = "admissionController.";
const DEFAULT_SERVICE: &str = "yunikorn-admission-controller-service";
const DEFAULT_SYSTEM_USERS: &str = "^system:serviceaccount:kube-system:";

pub struct Settings {
    /// Only its value at the start counts.
    pub service: String,
    pub processed: Namespaces,
    pub labelled: Namespaces,
    pub unique_application_ids: bool,
    /// Empty for none.
    pub default_queue: String,
    pub bypass_auth: bool,
    pub trust_controllers: bool,
    pub system_users: Patterns,
    pub external_users: Patterns,
    pub external_groups: Patterns,
    /// Values that could not be read. Each has its default.
    pub faults: Vec<String>,
    /// Keys that have no effect, or another than in YuniKorn.
    pub notes: Vec<String>,
}

pub struct Namespaces {
    /// Empty for all.
    included: Patterns,
    excluded: Patterns,
}

impl Namespaces {
    pub fn contain(&self, name: &str) -> bool {
        (self.included.0.is_empty() || self.included.admit(name)) && !self.excluded.admit(name)
    }
}

/// Regular expressions, separated by commas and not anchored.
#[derive(Default)]
pub struct Patterns(Vec<Regex>);

impl Patterns {
    fn parse(list: &str) -> Result<Self, String> {
        let patterns = list.split(',').map(str::trim).filter(|pattern| !pattern.is_empty());
        let compile = |pattern| Regex::new(pattern).map_err(|why| format!("`{pattern}`: {why}"));
        patterns.map(compile).collect::<Result<_, _>>().map(Self)
    }

    pub fn admit(&self, text: &str) -> bool {
        self.0.iter().any(|pattern| pattern.is_match(text))
    }
}

impl Settings {
    /// `maps` are in the order of [`queue_file::MAP_NAMES`].
    pub fn read(maps: &[&ConfigMap]) -> Self {
        let keys = maps.iter().flat_map(|map| {
            let plain = map.data.iter().flat_map(|data| data.keys());
            plain.chain(map.binary_data.iter().flat_map(|data| data.keys()))
        });
        let unread = keys.filter_map(|key| key.trim_end_matches(".gz").strip_prefix(PREFIX));
        let mut reader = Reader { maps, unread: unread.collect(), faults: Vec::new() };
        let mut settings = Self {
            service: reader.get("webHook.amServiceName", DEFAULT_SERVICE, service_name),
            processed: Namespaces {
                included: reader.patterns("filtering.processNamespaces", ""),
                excluded: reader.patterns("filtering.bypassNamespaces", "^kube-system$"),
            },
            labelled: Namespaces {
                included: reader.patterns("filtering.labelNamespaces", ""),
                excluded: reader.patterns("filtering.noLabelNamespaces", ""),
            },
            unique_application_ids: reader.get("filtering.generateUniqueAppId", "false", boolean),
            default_queue: reader.get("filtering.defaultQueue", "", label_value),
            bypass_auth: reader.get("accessControl.bypassAuth", "false", boolean),
            trust_controllers: reader.get("accessControl.trustControllers", "true", boolean),
            system_users: reader.patterns("accessControl.systemUsers", DEFAULT_SYSTEM_USERS),
            external_users: reader.patterns("accessControl.externalUsers", ""),
            external_groups: reader.patterns("accessControl.externalGroups", ""),
            faults: reader.faults,
            notes: reader.unread.iter().map(|key| format!("{PREFIX}{key} has no effect")).collect(),
        };
        if !settings.default_queue.is_empty() {
            settings.notes.push(format!(
                "{PREFIX}filtering.defaultQueue sends pods that name no queue to {}; YuniKorn ignores it",
                settings.default_queue
            ));
        }
        settings
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self::read(&[])
    }
}

type Parse<T> = fn(&str) -> Result<T, String>;

struct Reader<'a> {
    maps: &'a [&'a ConfigMap],
    unread: BTreeSet<&'a str>,
    faults: Vec<String>,
}

impl Reader<'_> {
    fn patterns(&mut self, key: &str, default: &str) -> Patterns {
        self.get(key, default, Patterns::parse)
    }

    fn get<T: Default>(&mut self, key: &str, default: &str, parse: Parse<T>) -> T {
        self.unread.remove(key);
        let key = format!("{PREFIX}{key}");
        let given = self.maps.iter().find_map(|map| queue_file::value(map, &key));
        // An empty list is a choice. Any other empty value is as good as none.
        let is_given = |text: &Result<String, _>| {
            !text.as_ref().is_ok_and(|text| text.trim().is_empty()) || parse("").is_ok()
        };
        match given.filter(is_given).map(|text| parse(text?.trim())) {
            Some(Ok(value)) => return value,
            Some(Err(cause)) => self.faults.push(format!("invalid {key}: {cause}")),
            None => {}
        }
        parse(default).unwrap_or_default()
    }
}

pub(super) fn label_value(text: &str) -> Result<String, String> {
    let is_valid = text.len() <= 63
        && text.trim_matches(['-', '_', '.']) == text
        && text.chars().all(|it| it.is_ascii_alphanumeric() || "-_.".contains(it));
    is_valid.then(|| text.into()).ok_or_else(|| format!("`{text}` cannot be the value of a label"))
}

fn service_name(text: &str) -> Result<String, String> {
    let is_foreign = |it: char| it.is_ascii_uppercase() || "_.".contains(it);
    let name = label_value(text).ok().filter(|name| !name.is_empty() && !name.contains(is_foreign));
    name.ok_or_else(|| format!("`{text}` cannot be the name of a Service"))
}
