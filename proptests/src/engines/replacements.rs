//! How Apache's core replaces placeholders with real asks. It ignores an ask's `GangRef`.

use alicorn_core::si::{AllocationKey, Release, Reply, Termination};

use super::apache::{Apache, Entry, Place, released};
use crate::failure::{Property, Verdict, demand};
use crate::journal::{Journal, Situation};

impl Apache {
    /// A replacement is forgotten only when it is confirmed or its node goes. After any other end its ask is stuck.
    pub(super) fn is_replacing(&self, ask: &AllocationKey) -> bool {
        self.replacements.values().any(|real| real == ask)
    }

    /// Returns whether it has started one.
    pub(super) fn start_replacement(&mut self, out: &mut Vec<Reply>) -> bool {
        let mut asks =
            self.pending().filter(|ask| !ask.is_placeholder && !self.is_replacing(&ask.key));
        let pair = asks.find_map(|ask| {
            let is_free = |Entry { allocation: it, place }: &&Entry| {
                it.is_placeholder
                    && matches!(place, Place::On(_))
                    && (&it.application, &it.task_group) == (&ask.application, &ask.task_group)
                    && !self.victims.contains(&it.key)
            };
            Some((self.entries().find(is_free)?.allocation.clone(), ask.key.clone()))
        });
        drop(asks);
        let Some((placeholder, real)) = pair else { return false };
        self.victims.insert(placeholder.key.clone());
        self.replacements.insert(placeholder.key.clone(), real);
        out.push(released(&placeholder, Termination::PlaceholderReplaced));
        true
    }

    /// To be called before the release is carried out.
    pub(super) fn end_replacement(
        &mut self,
        release: &Release,
        out: &mut Vec<Reply>,
        journal: &mut Journal,
    ) -> Verdict {
        let entry = self.entries().find(|entry| entry.allocation.key == release.key);
        let Some(Place::On(node)) = entry.map(|entry| entry.place.clone()) else { return Ok(()) };
        if release.termination != Termination::PlaceholderReplaced {
            journal.reach_if(
                self.replacements.contains_key(&release.key),
                Situation::SwapIsNotConfirmed,
            );
            return Ok(());
        }
        let real = self.replacements.remove(&release.key);
        demand!(real.is_some(), Property::EngineSurvives, "{release:?} confirms no replacement");
        let ask = self.pending().find(|ask| Some(&ask.key) == real.as_ref()).cloned();
        ask.into_iter().for_each(|ask| self.place(ask, node.clone(), out));
        Ok(())
    }
}
