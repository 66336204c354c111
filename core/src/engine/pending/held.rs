//! The classes that wait for headroom under each limit.

use im::{OrdMap, OrdSet};

use super::class::AskClass;
use crate::engine::ledger::{Ledger, Limit};
use crate::model::Resources;
use crate::sign::{Sign, edit};

#[derive(Clone, Default)]
pub struct Held(OrdMap<Limit, HeldClasses>);

#[derive(Clone, Default)]
struct HeldClasses {
    classes: OrdSet<AskClass>,
    /// None of them needs less of any resource.
    least: Resources,
    /// Whether the application of each has yet to start.
    all_wait_to_start: bool,
}

impl Held {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn link(&mut self, limit: &Limit, class: &AskClass, sign: Sign) {
        edit(
            &mut self.0,
            limit,
            |held| held.classes.is_empty(),
            |held| {
                let (size, waits) = (&class.needs.resources, class.chain.waits_to_start);
                if held.classes.is_empty() {
                    (held.least, held.all_wait_to_start) = (size.clone(), waits);
                } else if sign == Sign::Added {
                    (held.least, held.all_wait_to_start) =
                        (held.least.lower(size), held.all_wait_to_start && waits);
                }
                sign.insert(&mut held.classes, class);
            },
        );
    }

    /// The limit's classes, unless it would still refuse the least of them.
    pub fn release(&mut self, limit: &Limit, ledger: &Ledger) -> Option<OrdSet<AskClass>> {
        let held = self.0.get(limit)?;
        let (running, taken) =
            ledger.tracker(limit).map(|it| (it.running, it.taken())).unwrap_or_default();
        let refusal = limit.refusal(&held.least, held.all_wait_to_start.then_some(running), &taken);
        refusal.is_none().then(|| self.0.remove(limit))?.map(|held| held.classes)
    }
}
