//! queues.yaml.
//!
//! [`document`] reads the whole of YuniKorn's format. [`partition`] and [`queues`] check it and turn it into a
//! [`Policy`], refusing by name each setting that the engine does not honour.

mod document;
mod error;
mod partition;
pub(crate) mod policy;
mod queues;
#[cfg(test)]
mod tests;
mod values;
mod yaml;

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

pub use error::ConfigError;
use policy::Policy;

/// A valid queues.yaml. It is cheap to clone, and two are equal if their texts are.
///
/// The default is the empty text, which gives each namespace a queue of its own.
#[derive(Clone)]
pub struct Config {
    text: Arc<str>,
    policy: Arc<Policy>,
}

impl Config {
    pub fn parse(text: &str) -> Result<Self, ConfigError> {
        let policy = match yaml::read(text)? {
            Some(document) => partition::policy(&document)?,
            None => partition::queue_per_namespace(),
        };
        Ok(Self { text: text.into(), policy: policy.into() })
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub(crate) fn policy(&self) -> &Policy {
        &self.policy
    }
}

impl Default for Config {
    fn default() -> Self {
        Self { text: "".into(), policy: partition::queue_per_namespace().into() }
    }
}

impl PartialEq for Config {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Eq for Config {}

impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Config")
            .field("bytes", &self.text.len())
            .field("queues", &self.policy().queues.len())
            .finish()
    }
}

impl Serialize for Config {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.text)
    }
}

impl<'de> Deserialize<'de> for Config {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::parse(&String::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}
