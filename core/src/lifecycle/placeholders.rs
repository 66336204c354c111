//! Creates the placeholders that a gang lacks.
//!
//! A placeholder's name follows from its application, group and number, so to create one twice is harmless, whether
//! this process or another sent the first request. No outcome needs settling: a round asks for all that are missing,
//! and if the watch then still shows too few, another follows.

use std::sync::Arc;
use std::time::Duration;

use im::{OrdMap, OrdSet};

use super::agenda::{Group, Task};
use super::backoff::Backoff;
use super::gang_stages::Stage;
use super::gangs::Gang;
use super::pods::Entry;
use super::{Lifecycle, Readiness};
use crate::effect::{Effect, EventReason};
use crate::event::{Attempt, WriteOutcome};
use crate::model::{ApplicationId, Instant, Placeholder, Pod, PodName, TaskGroups, Text, fnv};

/// The watch has this long to show what a round has created.
const PAUSE: Duration = Duration::from_secs(5);

#[derive(Clone, Default)]
pub(super) struct Creations {
    line: OrdSet<ApplicationId>,
    /// By serial number. A request counts until it is answered, even if its gang is gone.
    in_flight: OrdMap<u64, ApplicationId>,
    serials: u64,
}

#[derive(Clone, Default)]
pub(super) struct Round {
    /// Each is a task group and a number.
    unsent: OrdSet<(Text, u32)>,
    unanswered: OrdSet<u64>,
    has_failed: bool,
    /// When the next round may start. `None` before the first.
    next: Option<Instant>,
    backoff: Backoff,
    /// Since when every round has failed, and how the first did.
    trouble: Option<(Instant, Text)>,
}

impl Creations {
    pub fn is_empty(&self) -> bool {
        self.line.is_empty() && self.in_flight.is_empty()
    }
}

impl Round {
    pub fn refusal(&self) -> Option<&Text> {
        self.trouble.as_ref().map(|(_, refusal)| refusal)
    }

    /// A gang that cannot get its placeholders times out like one that cannot get room for them.
    pub fn hopeless_at(&self, plan: &TaskGroups) -> Option<Instant> {
        self.trouble.as_ref().map(|(since, _)| *since + plan.timeout)
    }

    pub fn resumes_at(&self) -> Option<Instant> {
        self.next
    }

    fn is_over(&self) -> bool {
        self.unsent.is_empty() && self.unanswered.is_empty()
    }
}

impl Lifecycle {
    /// Starts a round if one is due.
    pub(super) fn order_placeholders(&mut self, id: &ApplicationId, gang: &mut Gang) {
        let Stage::Reserving { plan, .. } = gang.stage.clone() else {
            return gang.round = Round::default();
        };
        if gang.fills(&plan, |slots| slots.placeholders.len()) {
            gang.round.unsent.clear();
            return self.end_trouble(id, &mut gang.round);
        }
        let is_due = gang.round.is_over()
            && gang.round.next.is_none_or(|next| next <= self.now)
            && self.application_epoch(id).is_some();
        let Some(originator) = self.originator(gang).filter(|_| is_due) else { return };
        let mut unsent = OrdSet::new();
        for group in &plan.groups {
            // Those that YuniKorn made count too, though their names are random.
            let present = gang.slots.get(&group.name).map_or(0, |slots| slots.placeholders.len());
            let is_free =
                |number: &u32| !self.exists(&originator.pod, &name(id, &group.name, *number));
            let missing = (0..group.size).filter(is_free);
            let missing = missing.take((group.size as usize).saturating_sub(present));
            unsent.extend(missing.map(|number| (group.name.clone(), number)));
        }
        if gang.round.next.is_none() {
            let message = format_args!("application {id} gets {} placeholders", plan.size());
            self.tell_originator(gang, EventReason::CreatingPlaceholders, Text::message(message));
        }
        self.creations.line.insert(id.clone());
        gang.round.unsent = unsent;
        (gang.round.has_failed, gang.round.next) = (false, Some(self.now + PAUSE));
    }

    pub(super) fn may_create(&self) -> bool {
        !self.creations.line.is_empty()
            && self.creations.in_flight.len() < self.limits.binds_in_flight
            && self.readiness() == Readiness::Ready
    }

    /// Serves the first gang in line.
    pub(super) fn create(&mut self) {
        let Some(id) = self.creations.line.get_min().cloned() else { return };
        let next = self.gangs.get_mut(&id).and_then(|gang| gang.round.unsent.remove_min());
        let Some((group, number)) = next else { return drop(self.creations.line.remove(&id)) };
        self.register(Task::Gang(id.clone()));
        let Some(placeholder) = self.placeholder(&id, &group, number) else { return };
        self.creations.serials += 1;
        let serial = self.creations.serials;
        self.gangs.get_mut(&id).map(|gang| gang.round.unanswered.insert(serial));
        self.creations.in_flight.insert(serial, id);
        let attempt = Attempt { pod: placeholder.originator.uid.clone(), serial };
        self.outbox.push(Effect::CreatePlaceholder { attempt, placeholder: Arc::new(placeholder) });
    }

    pub(super) fn creation_answered(&mut self, attempt: &Attempt, outcome: WriteOutcome) {
        let Some(id) = self.creations.in_flight.remove(&attempt.serial) else { return };
        let Some(mut gang) = self.gangs.get(&id).cloned() else { return };
        if gang.round.unanswered.remove(&attempt.serial).is_none() {
            return;
        }
        if let WriteOutcome::Failed(cause) = outcome {
            // The rest would most likely fare the same.
            gang.round.unsent.clear();
            gang.round.has_failed = true;
            if gang.round.trouble.is_none() && self.readiness() == Readiness::Ready {
                let why = Text::message(format_args!("a placeholder cannot be created: {cause}"));
                self.tell_originator(&gang, EventReason::PlaceholderCreateFailed, why.clone());
                gang.round.trouble = Some((self.now, why));
                self.agenda.sweep(Group::InApplication(id.clone()));
            }
        }
        let round = &mut gang.round;
        if round.is_over() && round.has_failed {
            round.next = Some(self.now + round.backoff.next_delay());
        } else if round.is_over() {
            round.next = Some(self.now + PAUSE);
            self.end_trouble(&id, round);
        }
        self.gangs.insert(id.clone(), gang);
        self.register(Task::Gang(id));
    }

    fn end_trouble(&mut self, id: &ApplicationId, round: &mut Round) {
        round.backoff = Backoff::default();
        if round.trouble.take().is_some() {
            self.agenda.sweep(Group::InApplication(id.clone()));
        }
    }

    /// `None` if it is no longer needed.
    fn placeholder(&self, id: &ApplicationId, group: &Text, number: u32) -> Option<Placeholder> {
        let originator = self.originator(self.gangs.get(id)?)?.pod.clone();
        let group = self.reserving(id)?.groups.iter().find(|it| it.name == *group)?.clone();
        let name = name(id, &group.name, number);
        (!self.exists(&originator, &name)).then_some(Placeholder { name, originator, group })
    }

    /// Any other holder of the name is left for the API server to complain of.
    fn exists(&self, originator: &Pod, name: &PodName) -> bool {
        let holder = self.pods.named(&originator.namespace, name);
        let holder = holder.and_then(|uid| self.pods.find(uid));
        holder.is_some_and(|(_, Entry { pod, .. })| pod.is_placeholder() && !pod.finished)
    }
}

/// At most 63 characters that are valid in any name. The hash tells apart what cutting and cleaning would confuse.
fn name(id: &ApplicationId, group: &Text, number: u32) -> PodName {
    let clean = |text: &str, length| -> String {
        let clean =
            |it: char| if it.is_ascii_alphanumeric() { it.to_ascii_lowercase() } else { '-' };
        text.chars().take(length).map(clean).collect()
    };
    let hash = fnv(format!("{id}\n{group}").as_bytes()) >> 24;
    format!("tg-{}-{}-{hash:010x}-{number}", clean(id.as_str(), 26), clean(group.as_str(), 16))
        .into()
}
