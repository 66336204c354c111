//! The pods that controllers make later on: in place of a victim, and for a Job's further completions.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::workloads::{Key, instance};
use crate::json::Manifest;

/// A namespace and a name.
type Name = (String, String);

#[derive(Default)]
pub(super) struct Owners {
    of_pods: BTreeMap<Name, Key>,
    /// For each Job, the completions for which it has made no pod yet.
    unstarted: BTreeMap<Key, u64>,
    ordinals: BTreeMap<Key, u64>,
    taken: BTreeSet<Name>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum End {
    Succeeded,
    Evicted,
}

impl Owners {
    pub fn add_pod(&mut self, namespace: &str, name: &str, owner: Option<Key>) {
        let name = (namespace.to_owned(), name.to_owned());
        self.of_pods.extend(owner.map(|owner| (name.clone(), owner)));
        self.taken.insert(name);
    }

    pub fn add_job(&mut self, job: Key, unstarted: u64) {
        self.unstarted.insert(job, unstarted);
    }

    pub fn unstarted(&self) -> u64 {
        self.unstarted.values().sum()
    }

    /// The manifest of the pod that follows the one with this name and manifest, if its owner makes one.
    pub fn successor(&mut self, name: Name, json: &str, end: End) -> Option<Value> {
        let owner @ (namespace, kind, stem) = &self.of_pods.remove(&name)?;
        if end == End::Succeeded {
            let unstarted = self.unstarted.get_mut(owner)?;
            *unstarted = unstarted.checked_sub(1)?;
        }
        let ordinal = self.ordinals.entry(owner.clone()).or_default();
        let mut name = name;
        while kind != "StatefulSet" && !self.taken.insert(name.clone()) {
            name.1 = format!("{stem}-{ordinal}");
            *ordinal += 1;
        }
        let old: Value = serde_json::from_str(json).ok()?;
        let mut new = instance(&old, namespace, &name.1);
        new.set("/metadata/ownerReferences", old.at("/metadata/ownerReferences").cloned());
        new.set("/spec/nodeName", Value::Null);
        self.of_pods.insert(name, owner.clone());
        Some(new)
    }
}
