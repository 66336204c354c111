//! queues.yaml.
//!
//! [`yaml`] reads the text into a tree of [`node`]s. [`partition`] walks that once, turning it into a [`Policy`] and
//! noting every fault and warning on the way, so that a file is valid exactly if it loads.

mod document;
mod findings;
mod limits;
mod node;
mod partition;
mod people;
pub(crate) mod policy;
mod properties;
mod queues;
mod quotas;
mod rules;
#[cfg(test)]
mod tests;
mod values;
mod yaml;

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use findings::Findings;
pub use findings::{ConfigError, Finding};
use policy::Policy;

/// A valid queues.yaml. It is cheap to clone, and two are equal if their texts are.
///
/// The default is the empty text, which gives each namespace a queue of its own.
#[derive(Clone)]
pub struct Config {
    text: Arc<str>,
    policy: Arc<Policy>,
    warnings: Arc<[Finding]>,
}

impl Config {
    pub fn parse(text: &str) -> Result<Self, ConfigError> {
        let mut findings = Findings::default();
        let file = yaml::read(text, &mut findings);
        let policy = partition::policy(&file, &mut findings);
        let warnings = findings.verdict()?.into();
        let policy = policy.unwrap_or_else(partition::queue_per_namespace).into();
        Ok(Self { text: text.into(), policy, warnings })
    }

    /// Settings that have no effect, or another effect than in YuniKorn, by line.
    pub fn warnings(&self) -> &[Finding] {
        &self.warnings
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// What the file says, as data. `spell` is given each key of the format, and none that the user chooses.
    pub fn document(&self, spell: fn(&str) -> &str) -> serde_json::Value {
        document::document(&self.text, spell)
    }

    pub(crate) fn policy(&self) -> &Policy {
        &self.policy
    }
}

impl Default for Config {
    fn default() -> Self {
        let policy = partition::queue_per_namespace().into();
        Self { text: "".into(), policy, warnings: [].into() }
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
