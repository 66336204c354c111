//! One kind's list and watch, with everything that an informer may do to them.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use alicorn_core::{Event, Kind};

use crate::history::Slot;

/// What an event says about the name in a slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum News {
    Seen(Slot),
    Gone(Slot),
    ListStarted,
    ListFinished,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Watch {
    undelivered: VecDeque<(News, Event)>,
    /// The last that was delivered about each name, since the last list started.
    heard: BTreeMap<Slot, (News, Event)>,
    /// Names for which a sighting has had to stand in for a deletion.
    replaced: BTreeSet<Slot>,
}

impl Watch {
    pub fn is_idle(&self) -> bool {
        self.undelivered.is_empty()
    }

    pub fn deliver(&mut self) -> Option<Event> {
        let (news, event) = self.undelivered.pop_front()?;
        match news {
            News::Seen(slot) | News::Gone(slot) => {
                self.heard.insert(slot, (news, event.clone()));
            }
            News::ListStarted => self.heard.clear(),
            News::ListFinished => {}
        }
        Some(event)
    }

    /// Drops each change that a later one makes redundant. A deletion names only a UID, so it stands in for no other.
    pub fn merge(&mut self) {
        let listed = self.undelivered.iter().rposition(|(news, _)| *news == News::ListFinished);
        let changes = self.undelivered.split_off(listed.map_or(0, |index| index + 1));
        for (index, (news, event)) in changes.iter().enumerate() {
            let is_redundant =
                changes.iter().skip(index + 1).any(|(later, _)| match (news, later) {
                    (News::Seen(slot) | News::Gone(slot), News::Seen(other)) => slot == other,
                    (News::Seen(slot), News::Gone(other)) => {
                        slot == other && !self.replaced.contains(slot)
                    }
                    _ => false,
                });
            match news {
                _ if !is_redundant => self.undelivered.push_back((*news, event.clone())),
                News::Gone(slot) => self.replaced.extend([*slot]),
                _ => {}
            }
        }
    }

    pub fn repeat(&mut self, pick: u8) {
        if let Some(again) = self.heard.values().cycle().nth(pick.into()) {
            self.undelivered.push_front(again.clone());
        }
    }

    pub fn expire(&mut self) {
        *self = Self::default();
    }

    pub(super) fn push(&mut self, news: News, event: Event) {
        self.undelivered.push_back((news, event));
    }

    pub(super) fn list(&mut self, kind: Kind, objects: Vec<(Slot, Event)>) {
        self.list_ending_in(kind, objects, Event::ListFinished(kind));
    }

    /// Queues a list behind what is under way. It replaces any list that has not started, which would be stale.
    pub(super) fn list_ending_in(
        &mut self,
        kind: Kind,
        objects: Vec<(Slot, Event)>,
        ending: Event,
    ) {
        if let Some(stale) =
            self.undelivered.iter().position(|(news, _)| *news == News::ListStarted)
        {
            self.undelivered.truncate(stale);
        }
        self.push(News::ListStarted, Event::ListStarted(kind));
        objects.into_iter().for_each(|(slot, event)| self.push(News::Seen(slot), event));
        self.push(News::ListFinished, ending);
    }
}
