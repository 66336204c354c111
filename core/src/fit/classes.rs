//! Pods that no filter can tell apart share a class.

use std::sync::Arc;

use im::OrdMap;

use super::by_label::ByLabel;
use super::devices::DeviceProfile;
use super::domain_counts::Query;
use crate::bug::{Checked, OrBug};
use crate::model::{Constraints, Labels, NamespaceName, PodMatcher, Text};
use crate::si::FitClass;
use crate::sign::Sign;

/// All that the filters read of a pod, its requests aside.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Profile {
    pub namespace: NamespaceName,
    /// Only those that some selector reads.
    pub labels: Labels,
    pub constraints: Arc<Constraints>,
    pub devices: Option<Arc<DeviceProfile>>,
}

impl Profile {
    pub fn has_claims(&self) -> bool {
        self.devices.as_ref().is_some_and(|it| !it.claims.is_empty())
    }
}

#[derive(Clone)]
pub(super) struct Class {
    pub profile: Profile,
    pub queries: Arc<[Arc<Query>]>,
    holders: usize,
}

#[derive(Clone, Default)]
pub(super) struct Classes {
    by_id: OrdMap<FitClass, Class>,
    by_profile: OrdMap<Profile, FitClass>,
    by_label: ByLabel<FitClass>,
    /// How many of the pods that hold a class have each label key.
    label_keys: OrdMap<Text, usize>,
    created: u64,
}

impl Classes {
    pub fn is_empty(&self) -> bool {
        self.by_id.is_empty()
            && self.by_profile.is_empty()
            && self.by_label.is_empty()
            && self.label_keys.is_empty()
    }

    pub fn get(&self, class: FitClass) -> Option<&Class> {
        self.by_id.get(&class)
    }

    /// The class that has this profile, or else the number that the next class will get.
    pub fn find(&self, profile: &Profile) -> FitClass {
        self.by_profile.get(profile).copied().unwrap_or(FitClass(self.created + 1))
    }

    /// All whose pods may match, and perhaps others.
    pub fn candidates(&self, pods: &PodMatcher) -> Vec<FitClass> {
        match self.by_label.candidates(pods.requirements()) {
            Some(classes) => classes.copied().collect(),
            None => self.by_id.keys().copied().collect(),
        }
    }

    /// Whether pods of one class could differ, if a selector read this key.
    pub fn may_split_by(&self, key: &Text) -> bool {
        self.label_keys.contains_key(key)
    }

    /// Of a pod that holds a class.
    pub fn count_labels(&mut self, labels: &Labels, sign: Sign) {
        labels.iter().for_each(|(key, _)| sign.count(&mut self.label_keys, key));
    }

    pub fn create(&mut self, profile: Profile, queries: Arc<[Arc<Query>]>) {
        self.created += 1;
        let id = FitClass(self.created);
        self.by_label.link(&profile.labels, &id, Sign::Added);
        self.by_profile.insert(profile.clone(), id);
        self.by_id.insert(id, Class { profile, queries, holders: 1 });
    }

    /// Returns whether the class exists.
    pub fn hold(&mut self, class: FitClass) -> bool {
        self.by_id.get_mut(&class).map(|class| class.holders += 1).is_some()
    }

    /// Returns the class if this was its last holder.
    pub fn release(&mut self, id: FitClass) -> Checked<Option<Class>> {
        let class = self.by_id.get_mut(&id).or_bug()?;
        class.holders -= 1;
        if class.holders > 0 {
            return Ok(None);
        }
        self.by_profile.remove(&class.profile);
        self.by_label.link(&class.profile.labels, &id, Sign::Removed);
        Ok(self.by_id.remove(&id))
    }
}
