//! A map whose keys select pods by label. The keys that may match a pod are found without visiting the others.

use im::OrdMap;
use smallvec::SmallVec;

use crate::model::{Labels, Operator, PodTerm, Requirement, Text};
use crate::sign::{Key, edit};

/// A label key that every selected pod has, with its value if only one will do. `None` if there is no such key.
type Anchor = Option<(Text, Option<Text>)>;

pub(crate) trait Selects: Key {
    /// A pod is selected only if it meets all of these.
    fn requirements(&self) -> impl Iterator<Item = &Requirement> + Clone;
}

impl Selects for PodTerm {
    fn requirements(&self) -> impl Iterator<Item = &Requirement> + Clone {
        self.pods.requirements()
    }
}

/// Each key is under one of its anchors: the one that had the fewest keys when it came.
#[derive(Clone)]
pub(crate) struct BySelector<K, V>(OrdMap<Anchor, OrdMap<K, V>>);

impl<K, V> Default for BySelector<K, V> {
    fn default() -> Self {
        Self(OrdMap::new())
    }
}

impl<K: Selects, V: Clone + Default> BySelector<K, V> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        self.0.values().flatten()
    }

    /// All that select a pod with these labels, and perhaps some that do not.
    pub fn candidates<'a>(&'a self, labels: &Labels) -> impl Iterator<Item = (&'a K, &'a V)> {
        let anchors = labels.iter().take_while(|_| !self.is_empty()).flat_map(|(key, value)| {
            [Some(value.clone()), None].map(|value| Some((key.clone(), value)))
        });
        anchors.chain([None]).filter_map(|anchor| self.0.get(&anchor)).flatten()
    }

    pub fn get(&self, key: &K) -> Option<&V> {
        anchors(key).iter().find_map(|anchor| self.0.get(anchor)?.get(key))
    }

    /// Starts from the default if the key is new.
    pub fn entry(&mut self, key: &K) -> &mut V {
        let anchor = self.anchor(key);
        self.0.entry(anchor).or_default().entry(key.clone()).or_default()
    }

    pub fn remove(&mut self, key: &K) {
        let anchor = self.anchor(key);
        edit(&mut self.0, &anchor, OrdMap::is_empty, |bucket| bucket.remove(key));
    }

    /// Where the key is, or else where it belongs.
    fn anchor(&self, key: &K) -> Anchor {
        let rank =
            |it: &Anchor| self.0.get(it).map_or((true, 0), |it| (!it.contains_key(key), it.len()));
        let mut all = anchors(key);
        if all.len() > 1 { all.into_iter().min_by_key(rank) } else { all.pop() }.flatten()
    }
}

fn anchors(key: &impl Selects) -> SmallVec<[Anchor; 2]> {
    let only_value = |it: &Requirement| match &it.operator {
        Operator::In(values) if values.len() == 1 => values.first().cloned(),
        _ => None,
    };
    let needed = key.requirements().filter(|it| it.needs_its_key());
    let mut all =
        SmallVec::<[Anchor; 2]>::from_iter(needed.map(|it| Some((it.key.clone(), only_value(it)))));
    if all.iter().flatten().any(|(_, value)| value.is_some()) {
        all.retain(|anchor| matches!(anchor, Some((_, Some(_)))));
    } else if all.is_empty() {
        all.push(None);
    }
    all
}
