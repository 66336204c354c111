//! A map whose keys select pods by label. The keys that may match a pod are found without visiting the others.

use im::OrdMap;
use smallvec::SmallVec;

use crate::model::{Labels, Operator, PodMatcher, PodTerm, Text};
use crate::sign::{Sign, edit};

/// The labels that a pod must have to be selected, each with the one value that will do.
type Anchor = SmallVec<[(Text, Text); 1]>;

pub(super) trait Selects: Ord + Clone {
    /// A pod is selected only if it matches all of these.
    fn matchers(&self) -> &[PodMatcher];

    fn anchor(&self) -> Anchor {
        let selectors = self.matchers().iter().flat_map(|matcher| &matcher.labels);
        let exact = selectors.flat_map(|it| &it.0).filter_map(|it| match &it.operator {
            Operator::In(values) if values.len() == 1 => {
                Some((it.key.clone(), values.first()?.clone()))
            }
            _ => None,
        });
        exact.collect()
    }
}

impl Selects for PodTerm {
    fn matchers(&self) -> &[PodMatcher] {
        std::slice::from_ref(&self.pods)
    }
}

#[derive(Clone)]
pub(super) struct BySelector<K, V> {
    buckets: OrdMap<Anchor, OrdMap<K, V>>,
    /// Each list of label keys that an anchor has, with the number of such anchors. Jobs of one kind share a list.
    shapes: OrdMap<Vec<Text>, usize>,
}

impl<K, V> Default for BySelector<K, V> {
    fn default() -> Self {
        Self { buckets: OrdMap::new(), shapes: OrdMap::new() }
    }
}

impl<K: Selects, V: Clone + Default> BySelector<K, V> {
    pub fn is_empty(&self) -> bool {
        self.buckets.is_empty() && self.shapes.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        self.buckets.values().flatten()
    }

    /// All that select a pod with these labels, and perhaps some that do not.
    pub fn candidates<'a>(&'a self, labels: &Labels) -> impl Iterator<Item = (&'a K, &'a V)> {
        let anchors = self.shapes.keys().filter_map(|keys| {
            let label = |key: &Text| Some((key.clone(), labels.get(key.as_str())?.clone()));
            keys.iter().map(label).collect::<Option<Anchor>>()
        });
        anchors.filter_map(|anchor| self.buckets.get(&anchor)).flatten()
    }

    pub fn get(&self, key: &K) -> Option<&V> {
        self.buckets.get(&key.anchor())?.get(key)
    }

    /// Starts from the default if the key is new.
    pub fn entry(&mut self, key: &K) -> &mut V {
        let anchor = key.anchor();
        if !self.buckets.contains_key(&anchor) {
            Sign::Added.count(&mut self.shapes, &shape(&anchor));
        }
        self.buckets.entry(anchor).or_default().entry(key.clone()).or_default()
    }

    pub fn remove(&mut self, key: &K) {
        let anchor = key.anchor();
        let was_last =
            |bucket: &mut OrdMap<K, V>| bucket.remove(key).is_some() && bucket.is_empty();
        if edit(&mut self.buckets, &anchor, OrdMap::is_empty, was_last) {
            Sign::Removed.count(&mut self.shapes, &shape(&anchor));
        }
    }
}

fn shape(anchor: &Anchor) -> Vec<Text> {
    anchor.iter().map(|(key, _)| key.clone()).collect()
}
