//! Reads YAML within limits, and remembers the line of every key.

use std::fmt::{self, Display};
use std::marker::PhantomData;

use serde::de::{Deserialize, DeserializeOwned, Deserializer, MapAccess, Visitor};
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::{MessageFormatter, Spanned, UserMessageFormatter};

use super::ConfigError;

const MAX_MEBIBYTES: usize = 16;
const MAX_BYTES: usize = MAX_MEBIBYTES << 20;
/// Allows 16 levels of queues. The reader recurses, and unoptimised it fills a 2 MiB stack at about 50.
const MAX_DEPTH: usize = 36;
/// Keys, values, lists and maps, with every alias expanded.
const MAX_NODES: usize = 1_000_000;

/// Gives `None` for a text with nothing in it but comments.
pub(super) fn read<T: DeserializeOwned>(text: &str) -> Result<Option<T>, ConfigError> {
    if text.len() > MAX_BYTES {
        return Err(ConfigError::new(1, format!("the file is larger than {MAX_MEBIBYTES} MiB")));
    }
    // The limit on nodes is met before those on the things that nodes are made of.
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_nodes: MAX_NODES,
            max_total_scalar_bytes: MAX_BYTES,
            max_events: 4 * MAX_NODES,
            max_aliases: MAX_NODES,
            max_anchors: MAX_NODES,
            max_merge_keys: MAX_NODES,
            max_recorded_anchor_events: 2 * MAX_NODES,
            enforce_alias_anchor_ratio: false,
        },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: 2 * MAX_NODES },
        emit_comments: false,
        with_snippet: false,
    };
    serde_saphyr::from_str_with_options(text, options).map_err(|error| {
        ConfigError::new(error.location().map_or(1, |location| location.line()), cause(&error))
    })
}

fn cause(error: &serde_saphyr::Error) -> String {
    match error.budget_breach() {
        Some(BudgetBreach::Depth { .. }) => format!("nesting is deeper than {MAX_DEPTH} levels"),
        Some(BudgetBreach::ScalarBytes { .. } | BudgetBreach::RecordedAnchorBytes { .. }) => {
            format!("with its aliases expanded, the file is larger than {MAX_MEBIBYTES} MiB")
        }
        Some(BudgetBreach::Nodes { .. } | BudgetBreach::RecordedAnchorEvents { .. }) => {
            format!("with its aliases expanded, the file has more than {MAX_NODES} keys and values")
        }
        _ => UserMessageFormatter.format_message(error).into_owned(),
    }
}

/// One `key: value` of a mapping.
pub(super) struct Setting<T> {
    pub key: String,
    pub line: u64,
    pub value: T,
}

impl<T> Setting<T> {
    /// Reads the value that follows `key`. A null is the same as no setting.
    pub fn read<'de, M: MapAccess<'de>>(
        key: Spanned<String>,
        map: &mut M,
    ) -> Result<Option<Self>, M::Error>
    where
        T: Deserialize<'de>,
    {
        Ok(map.next_value::<Option<T>>()?.map(|value| Self::new(key, value)))
    }

    fn new(key: Spanned<String>, value: T) -> Self {
        Self { line: key.referenced.line(), key: key.value, value }
    }

    pub fn error(&self, cause: impl Display) -> ConfigError {
        ConfigError::new(self.line, cause)
    }
}

/// Refuses a setting that the engine does not honour, unless it asks for nothing.
pub(super) fn refuse_unless<T>(
    setting: &Option<Setting<T>>,
    is_off: impl FnOnce(&T) -> bool,
) -> Result<(), ConfigError> {
    match setting {
        Some(setting) if !is_off(&setting.value) => {
            Err(ConfigError::unsupported(setting.line, format_args!("`{}`", setting.key)))
        }
        _ => Ok(()),
    }
}

pub(super) fn value<T>(setting: &Option<Setting<T>>) -> Option<&T> {
    setting.as_ref().map(|setting| &setting.value)
}

/// A mapping of scalars whose keys the user chooses. A null is read as the empty string.
pub(super) struct Entries(pub Vec<Setting<String>>);

impl<'de> Mapping<'de> for Entries {
    fn read<M: MapAccess<'de>>(mut map: M) -> Result<Self, M::Error> {
        let mut entries = Vec::new();
        while let Some((key, value)) = map.next_entry::<_, Option<String>>()? {
            entries.push(Setting::new(key, value.unwrap_or_default()));
        }
        Ok(Self(entries))
    }
}

impl<'de> Deserialize<'de> for Entries {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        mapping(deserializer)
    }
}

pub(super) trait Mapping<'de>: Sized {
    fn read<M: MapAccess<'de>>(map: M) -> Result<Self, M::Error>;
}

pub(super) fn mapping<'de, T: Mapping<'de>, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<T, D::Error> {
    struct Reader<T>(PhantomData<T>);

    impl<'de, T: Mapping<'de>> Visitor<'de> for Reader<T> {
        type Value = T;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a mapping")
        }

        fn visit_map<M: MapAccess<'de>>(self, map: M) -> Result<T, M::Error> {
            T::read(map)
        }
    }

    deserializer.deserialize_map(Reader(PhantomData))
}

/// The key that a field stands for.
pub(super) const fn key(field: &str) -> &str {
    if matches!(field.as_bytes(), b"r#type") { "type" } else { field }
}

/// Declares mappings with fixed keys, each an optional [`Setting`]. A derived reader would forget their lines.
macro_rules! mappings {
    ($($name:ident { $($key:ident: $value:ty,)* })*) => {$(
        #[derive(Default)]
        pub(super) struct $name {
            $(pub $key: Option<Setting<$value>>,)*
        }

        impl<'de> super::yaml::Mapping<'de> for $name {
            fn read<M: serde::de::MapAccess<'de>>(mut map: M) -> Result<Self, M::Error> {
                const KEYS: &[&str] = &[$(super::yaml::key(stringify!($key))),*];
                let mut all = Self::default();
                while let Some(key) = map.next_key::<serde_saphyr::Spanned<String>>()? {
                    $(if key.value == super::yaml::key(stringify!($key)) {
                        all.$key = Setting::read(key, &mut map)?;
                        continue;
                    })*
                    return Err(serde::de::Error::unknown_field(&key.value, KEYS));
                }
                Ok(all)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                super::yaml::mapping(deserializer)
            }
        }
    )*};
}

pub(super) use mappings;
