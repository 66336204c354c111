//! Reading JSON without copying it, and salvaging an object that does not decode.

use std::borrow::{Borrow, Cow};
use std::collections::BTreeMap;
use std::fmt;
use std::ops::Deref;

use serde::{Deserialize, Deserializer, de};
use serde_json::value::RawValue;

use super::Unidentified;
use crate::model::{Text, UnixSeconds};

/// A string that is borrowed from the JSON unless it has escapes.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(transparent)]
pub(super) struct Str<'a>(#[serde(borrow)] Cow<'a, str>);

impl Deref for Str<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for Str<'_> {
    fn borrow(&self) -> &str {
        self
    }
}

impl PartialEq<&str> for Str<'_> {
    fn eq(&self, other: &&str) -> bool {
        self.0 == *other
    }
}

impl fmt::Display for Str<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self)
    }
}

impl Str<'_> {
    pub fn text(&self) -> Text {
        Text::from(&**self)
    }

    /// Kubernetes makes no difference between an empty string and none.
    pub fn given(&self) -> Option<&str> {
        Some(&**self).filter(|text| !text.is_empty())
    }
}

pub(super) type Map<'a, V> = BTreeMap<Str<'a>, V>;

#[derive(Default)]
pub(super) struct Timestamp(pub UnixSeconds);

impl<'de> Deserialize<'de> for Timestamp {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = Str::deserialize(deserializer)?;
        match text.parse::<jiff::Timestamp>() {
            Ok(time) => Ok(Self(UnixSeconds(time.as_second()))),
            Err(_) => Err(de::Error::custom(format_args!("`{text}` is not an RFC 3339 time"))),
        }
    }
}

/// Kubernetes makes no difference between a null field and a missing one either.
pub(super) fn nullable<'de, T: Default + Deserialize<'de>, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

/// An object whose keys ignore case, as they do where Go reads the JSON in an annotation.
pub(super) struct Caseless<'a>(Vec<(Str<'a>, &'a RawValue)>);

impl<'de: 'a, 'a> Deserialize<'de> for Caseless<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Entries;

        impl<'de> de::Visitor<'de> for Entries {
            type Value = Caseless<'de>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a map")
            }

            fn visit_map<M: de::MapAccess<'de>>(self, mut map: M) -> Result<Self::Value, M::Error> {
                let entries = std::iter::from_fn(|| map.next_entry().transpose());
                entries.collect::<Result<_, _>>().map(Caseless)
            }
        }

        deserializer.deserialize_map(Entries)
    }
}

impl<'a> Caseless<'a> {
    /// Of several spellings of one key, the last counts.
    pub fn get<T: Default + Deserialize<'a>>(&self, key: &str) -> Result<T, String> {
        let found = self.0.iter().rfind(|(candidate, _)| candidate.eq_ignore_ascii_case(key));
        let value = found.map_or(Ok(None), |(_, value)| parse(value.get()));
        value.map(Option::unwrap_or_default).map_err(|cause| format!("{key}: {cause}"))
    }
}

/// The error has no position, since that moves whenever something that we do not read changes.
pub(super) fn parse<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, String> {
    serde_json::from_str(json).map_err(|error| {
        let message = error.to_string();
        let position = format!(" at line {} column {}", error.line(), error.column());
        let cause = message.strip_suffix(&position).unwrap_or(&message);
        if error.is_data() { cause.into() } else { format!("not valid JSON ({cause})") }
    })
}

/// Names a raw object's type without its lifetime, so that [`decode`] can parse it from more than one text.
pub(super) trait Kind {
    type Raw<'a>: Deserialize<'a>;
}

/// Hands `convert` the object; or, if it does not decode, those of its fields that do, and the first fault.
pub(super) fn decode<K: Kind, T>(
    json: &str,
    convert: impl FnOnce(K::Raw<'_>, Option<Text>) -> Result<T, Unidentified>,
) -> Result<T, Unidentified> {
    let json = json.trim_start_matches('\u{feff}');
    match parse(json) {
        Ok(object) => convert(object, None),
        Err(cause) => {
            let (rest, fault) = salvage::<K>(json).map_err(Unidentified::new)?;
            let rest = parse(&rest).map_err(Unidentified::new)?;
            convert(rest, Some(Text::message(fault.unwrap_or(cause))))
        }
    }
}

/// Tries each field of `metadata`, `spec` and `status` alone, and writes an object of those that decode.
fn salvage<K: Kind>(json: &str) -> Result<(String, Option<String>), String> {
    type Fields<'a> = BTreeMap<String, &'a RawValue>;
    let write = |sections: &BTreeMap<&str, Fields<'_>>| {
        serde_json::to_string(sections).map_err(|error| error.to_string())
    };
    let object: Fields<'_> = parse(json)?;
    let mut kept = BTreeMap::<&str, Fields<'_>>::new();
    let mut fault = None;
    for section in ["metadata", "spec", "status"] {
        let fields =
            object.get(section).map_or(Ok(None), |raw| parse::<Option<Fields<'_>>>(raw.get()));
        let fields = fields.unwrap_or_else(|cause| {
            fault.get_or_insert(format!("{section}: {cause}"));
            None
        });
        for (key, value) in fields.into_iter().flatten() {
            let alone = write(&[(section, [(key.clone(), value)].into())].into())?;
            if let Err(cause) = parse::<K::Raw<'_>>(&alone) {
                fault.get_or_insert(format!("{section}.{key}: {cause}"));
            } else {
                kept.entry(section).or_default().insert(key, value);
            }
        }
    }
    Ok((write(&kept)?, fault))
}
