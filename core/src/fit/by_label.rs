//! Things that have labels. Those that a selector may match are found without visiting the others.

use std::collections::BTreeSet;

use im::{OrdMap, OrdSet};

use crate::model::{Labels, Operator, Requirement, Text};
use crate::sign::{Key, Sign};

#[derive(Clone)]
pub(crate) struct ByLabel<T>(OrdMap<(Text, Text), OrdSet<T>>);

impl<T> Default for ByLabel<T> {
    fn default() -> Self {
        Self(OrdMap::new())
    }
}

impl<T: Key> ByLabel<T> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn link(&mut self, labels: &Labels, item: &T, sign: Sign) {
        for (key, value) in labels.iter() {
            sign.link(&mut self.0, &(key.clone(), value.clone()), item);
        }
    }

    /// All that meet the requirements, each once, and perhaps some that do not. `None` if any might.
    pub fn candidates<'a, 'b, I: Iterator<Item = &'b Requirement> + Clone>(
        &'a self,
        requirements: I,
    ) -> Option<impl Iterator<Item = &'a T> + use<'a, T, I>> {
        Some(self.candidate_sets(requirements)?.into_iter().flatten())
    }

    /// The same as the sets that they are in, which share nothing.
    pub fn candidate_sets<'b>(
        &self,
        mut requirements: impl Iterator<Item = &'b Requirement> + Clone,
    ) -> Option<Vec<&OrdSet<T>>> {
        let by_value = requirements.clone().filter_map(|Requirement { key, operator }| {
            let Operator::In(values) = operator else { return None };
            let labels =
                BTreeSet::from_iter(values).into_iter().map(|it| (key.clone(), it.clone()));
            Some(Vec::from_iter(labels.filter_map(|label| self.0.get(&label))))
        });
        let fewest = by_value.min_by_key(|sets| sets.iter().map(|it| it.len()).sum::<usize>());
        fewest.or_else(|| {
            let key = &requirements.find(|it| it.needs_its_key())?.key;
            let later = self.0.range((key.clone(), Text::default())..);
            Some(later.take_while(|((it, _), _)| it == key).map(|(_, set)| set).collect())
        })
    }
}
