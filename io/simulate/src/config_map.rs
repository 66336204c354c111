//! A ConfigMap. `k8s-openapi` has one too, but takes minutes to build.

#![expect(dead_code, reason = "a private field is there to refuse a value of the wrong type")]

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use serde::de::{Error, Unexpected};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

type Strings = BTreeMap<String, String>;

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "ConfigMap")]
pub struct ConfigMap {
    #[serde(deserialize_with = "metadata")]
    pub metadata: Metadata,
    pub data: Option<Strings>,
    pub binary_data: Option<BTreeMap<String, Bytes>>,
    #[serde(deserialize_with = "api_version")]
    api_version: (),
    #[serde(deserialize_with = "kind")]
    kind: (),
    immutable: Option<bool>,
}

impl ConfigMap {
    /// Each key, without any `.gz`, and a map of the same name that holds only that entry. Packed entries come first.
    pub(crate) fn split_by_key(&self) -> impl Iterator<Item = (&str, Self)> {
        let empty = || Self {
            metadata: Metadata { name: self.metadata.name.clone(), ..Metadata::default() },
            ..Self::default()
        };
        let packed = self.binary_data.iter().flatten().map(move |(key, bytes)| {
            let binary_data = Some([(key.clone(), bytes.clone())].into());
            (key.strip_suffix(".gz").unwrap_or(key), Self { binary_data, ..empty() })
        });
        packed.chain(self.data.iter().flatten().map(move |(key, text)| {
            (key.as_str(), Self { data: Some([(key.clone(), text.clone())].into()), ..empty() })
        }))
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", expecting = "ObjectMeta")]
pub struct Metadata {
    pub name: Option<String>,
    pub(crate) uid: Option<String>,
    annotations: Option<Strings>,
    creation_timestamp: Option<Timestamp>,
    deletion_grace_period_seconds: Option<i64>,
    deletion_timestamp: Option<Timestamp>,
    finalizers: Option<Vec<String>>,
    generate_name: Option<String>,
    generation: Option<i64>,
    labels: Option<Strings>,
    managed_fields: Option<Vec<Map<String, Value>>>,
    namespace: Option<String>,
    owner_references: Option<Vec<Map<String, Value>>>,
    resource_version: Option<String>,
    self_link: Option<String>,
}

/// Written in base64.
#[derive(Clone, Deserialize)]
#[serde(try_from = "Option<String>")]
pub struct Bytes(pub(crate) Vec<u8>);

impl TryFrom<Option<String>> for Bytes {
    type Error = String;

    fn try_from(digits: Option<String>) -> Result<Self, Self::Error> {
        let bytes = BASE64_STANDARD.decode(digits.unwrap_or_default());
        bytes.map(Self).map_err(|why| format!("it is not base64: {why}"))
    }
}

fn metadata<'de, D: Deserializer<'de>>(field: D) -> Result<Metadata, D::Error> {
    Option::deserialize(field).map(Option::unwrap_or_default)
}

fn api_version<'de, D: Deserializer<'de>>(field: D) -> Result<(), D::Error> {
    exactly("v1", &String::deserialize(field)?)
}

fn kind<'de, D: Deserializer<'de>>(field: D) -> Result<(), D::Error> {
    exactly("ConfigMap", &String::deserialize(field)?)
}

fn exactly<E: Error>(expected: &str, found: &str) -> Result<(), E> {
    if found == expected {
        Ok(())
    } else {
        Err(E::invalid_value(Unexpected::Str(found), &expected))
    }
}

#[cfg(test)]
mod tests {
    use super::ConfigMap;

    #[test]
    fn a_null_field_is_a_missing_one() {
        let text = r#"{"metadata": null, "data": null, "binaryData": null, "immutable": null}"#;
        let map: ConfigMap = serde_json::from_str(text).unwrap();
        assert_eq!((map.metadata.name, map.data), (None, None));
    }
}
