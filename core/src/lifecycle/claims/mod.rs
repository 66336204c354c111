//! Writes to ResourceClaims: allocations and reservations, and taking them back. [`next`] says which is due.
//!
//! The writes go by claim and not by pod, so pods that share a claim never get in each other's way, and a write is seen
//! through when its pod has gone. Each names the version that it was decided on. So of all that are decided on one
//! version at most one lands, the watch shows which, and an unknown outcome needs no read.

mod next;

use std::sync::Arc;

use im::OrdMap;

use super::cache::Cache;
use super::pods::{Phase, PodChange, PodInfo, Pods, WRITE_TIMEOUT};
use super::work::{Backoff, Change, Outbox, Serial, Task, Throttle};
use crate::effect::{ClaimWrite, Effect};
use crate::event::{ClaimOutcome, Kind};
use crate::fit::{ClaimState, Unsettled};
use crate::manifest::ClaimPatch;
use crate::model::{ClaimId, Instant, PodUid, ResourceClaim, ResourceVersion, Text};
use crate::si::PendingReason;
use crate::sign::{Sign, edit, never};
use next::{ClaimFacts, Intent, Next, has_no_node, next};

#[derive(Clone, Default)]
pub struct ClaimWrites {
    open: OrdMap<ClaimId, Open>,
    writes: Throttle<ClaimId>,
    takeover: Takeover,
    /// The unallocated claims on which an earlier leader's allocation may yet land, each with that version.
    suspects: OrdMap<ClaimId, ResourceVersion>,
}

/// An earlier leader's writes may land until the given time.
#[derive(Clone, Copy, Default, PartialEq)]
enum Takeover {
    Listing(Instant),
    Fenced(Instant),
    #[default]
    Over,
}

#[derive(Clone, Default)]
struct Open {
    intent: Intent,
    /// It means nothing once the claim has another version.
    last: Option<Write>,
    backoff: Backoff,
}

#[derive(Clone)]
struct Write {
    version: ResourceVersion,
    patch: ClaimPatch,
    progress: Progress,
    /// What this write, or an earlier one to the same version, may do.
    risk: Option<Unsettled>,
    /// An earlier one may still land.
    follows_unknown: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Progress {
    Sent(Serial),
    Written,
    DueAt(Instant),
}

/// What the cache is to know of a claim.
pub type Risk = (ClaimId, Option<Unsettled>);

pub struct Refusal {
    pub why: Text,
    /// Those that waited for the write.
    pub pods: Vec<PodUid>,
    /// The version of the claim, if no write to that can land any more.
    pub settled: Option<ResourceVersion>,
}

impl ClaimWrites {
    pub fn is_empty(&self) -> bool {
        self.open.is_empty() && self.writes.is_empty() && self.suspects.is_empty()
    }

    pub fn writes(&self) -> &Throttle<ClaimId> {
        &self.writes
    }

    pub fn lead(&mut self, now: Instant) {
        self.takeover = Takeover::Listing(now + WRITE_TIMEOUT);
        for id in self.open.clone().keys() {
            edit(&mut self.open, id, never, |it| it.intent.ours.clear());
        }
    }

    /// Once the lists are in, gives a new version to each claim on which a write of the last leader could do harm.
    pub fn fence(&mut self, pods: &Pods, cache: &Cache, out: &mut Outbox) -> Vec<Risk> {
        let Takeover::Listing(until) = self.takeover else { return Vec::new() };
        if cache.lists().first_incomplete(&[Kind::Pods, Kind::ResourceClaims]).is_some() {
            return Vec::new();
        }
        self.takeover = Takeover::Fenced(until);
        let mut risks = Vec::new();
        for claim in cache.cluster().devices().claims().filter(|_| out.now() < until) {
            let mut consumers = claim.reserved_for.iter().filter_map(|it| pods.find(&it.uid));
            let (patch, risk) = if claim.allocation.is_none() && claim.has_finalizer() {
                self.suspects.insert(claim.id.clone(), claim.version.clone());
                (ClaimPatch::finalizer(claim, false), None)
            } else if consumers.any(|it| has_no_node(it)) {
                risks.push((claim.id.clone(), Some(Unsettled::Releasing)));
                (ClaimPatch::fence(claim), Some(Unsettled::Releasing))
            } else {
                continue;
            };
            edit(&mut self.open, &claim.id, never, |open| {
                let risk = open
                    .last
                    .take()
                    .filter(|it| it.version == claim.version)
                    .and_then(|it| it.risk)
                    .or(risk);
                let (version, progress) = (claim.version.clone(), Progress::DueAt(out.now()));
                open.last = Some(Write { version, patch, progress, risk, follows_unknown: true });
            });
            self.writes.line_up(&claim.id, Sign::Added);
        }
        if !self.suspects.is_empty() {
            out.at(until, Task::EndTakeover);
        }
        risks
    }

    /// Whatever the last leader has sent has landed by now, or never will.
    pub fn end_takeover(&mut self, now: Instant) {
        if matches!(self.takeover, Takeover::Fenced(until) if until <= now) {
            self.takeover = Takeover::Over;
            self.suspects.clear();
            self.line_up_all();
        }
    }

    pub fn sync(&mut self, change: &PodChange, cache: &Cache, is_leading: bool) {
        let is_wanting =
            |it: &PodInfo| matches!(&it.phase, Phase::Allocating(.., wait) if !wait.awaits_release);
        for (pod, sign) in change.of(|it| is_wanting(it).then_some(&it.pod)) {
            for claim in pod.resource_claims() {
                edit(&mut self.open, &claim.id, never, |it| {
                    sign.put(&mut it.intent.wanted, &pod.uid, &pod.name)
                });
            }
        }
        for info in change.new.iter().filter(|it| is_leading && has_no_node(it)) {
            let is_stuck = matches!(info.phase, Phase::Asked(_, Some(PendingReason::Nodes)));
            let states = info
                .pod
                .resource_claims()
                .iter()
                .filter_map(|it| cache.cluster().devices().claim(&it.id));
            for claim in states.filter_map(|it| it.seen.as_ref()) {
                let ties = claim.allocation.as_ref().is_some_and(|it| it.nodes.is_some());
                let is_in_the_way = is_stuck && ties && claim.reserved_for.is_empty();
                if is_in_the_way || claim.is_reserved_for(&info.pod.uid) {
                    edit(&mut self.open, &claim.id, never, |it| {
                        it.intent.is_in_the_way |= is_in_the_way
                    });
                }
            }
        }
        let pods = change.old.iter().chain(&change.new);
        pods.flat_map(|it| it.pod.resource_claims()).for_each(|it| self.reconsider(&it.id, cache));
    }

    /// The claim, or something that its next write depends on, may have changed.
    pub fn reconsider(&mut self, id: &ClaimId, cache: &Cache) {
        if self.open.contains_key(id) {
            self.writes.line_up(id, Sign::Added);
        }
        let version = || Some(&cache.cluster().devices().claim(id)?.seen.as_ref()?.version);
        if self.suspects.get(id).is_some_and(|it| Some(it) != version()) {
            self.suspects.remove(id);
            if self.suspects.is_empty() {
                self.line_up_all();
            }
        }
    }

    /// Sends the claim's next write, if one is due.
    pub fn write(
        &mut self,
        id: ClaimId,
        pods: &Pods,
        cache: &Cache,
        out: &mut Outbox,
    ) -> Option<Risk> {
        self.writes.line_up(&id, Sign::Removed);
        let (cluster, open) = (cache.cluster(), self.open.get_mut(&id)?);
        let state = cluster.devices().claim(&id);
        let Some((state, claim)) =
            state.and_then(|it: &ClaimState| Some((it, it.seen.as_deref()?)))
        else {
            open.intent.wanted.is_empty().then(|| self.open.remove(&id));
            return None;
        };
        open.last.take_if(|it| it.version != claim.version);
        let takeover = match self.takeover {
            Takeover::Listing(until) | Takeover::Fenced(until) => {
                Some(until).filter(|it| *it > out.now())
            }
            Takeover::Over => None,
        };
        let (is_taking_over, may_allocate) = (takeover.is_some(), self.suspects.is_empty());
        let facts = ClaimFacts { claim, state, cluster, pods, is_taking_over, may_allocate };
        let due = match &open.last {
            Some(last) if !matches!(last.progress, Progress::DueAt(due) if due <= out.now()) => {
                return None;
            }
            Some(last)
                if last.risk == Some(Unsettled::Releasing) || self.suspects.contains_key(&id) =>
            {
                Next::Write(last.patch.clone(), None)
            }
            _ => next(&open.intent, facts),
        };
        open.intent.is_in_the_way = false;
        match due {
            Next::Write(patch, risk) => {
                let serial = self.writes.start();
                let (is_status, json) = (patch.is_status, patch.json.clone());
                out.push(Effect::WriteClaim(Arc::new(ClaimWrite {
                    claim: id.clone(),
                    serial,
                    is_status,
                    patch: json,
                })));
                return Some((id, open.note_sent(claim, patch, risk, serial)));
            }
            Next::Reconsider => out.changed(Change::ResourceClaim(id)),
            Next::Wait => {
                let is_inherited = claim
                    .reserved_for
                    .iter()
                    .any(|it| pods.find(&it.uid).is_some_and(|it| has_no_node(it)));
                takeover
                    .filter(|_| is_inherited)
                    .inspect(|until| out.at(*until, Task::EndTakeover));
            }
            Next::Done => drop(self.open.remove(&id)),
        }
        None
    }

    pub fn answered(
        &mut self,
        id: ClaimId,
        serial: Serial,
        outcome: ClaimOutcome,
        out: &mut Outbox,
    ) -> Option<Refusal> {
        self.writes.end(serial);
        let Open { intent, last, backoff } = self.open.get_mut(&id)?;
        let last = last.as_mut().filter(|it| it.progress == Progress::Sent(serial))?;
        if outcome == ClaimOutcome::Written {
            (last.progress, *backoff) = (Progress::Written, Backoff::default());
            return None;
        }
        let due = out.now() + backoff.next_delay();
        last.progress = Progress::DueAt(due);
        out.at(due, Task::WriteClaim(id.clone()));
        let ClaimOutcome::Refused(why) = outcome else {
            last.follows_unknown = true;
            return None;
        };
        let why = Text::message(format_args!(
            "the write to resourceclaim {:?} was refused: {why}",
            id.name
        ));
        if intent.wanted.is_empty() {
            out.warn(format_args!("in namespace {}, {why}", id.namespace));
        }
        last.risk.take_if(|_| !last.follows_unknown);
        let settled = last.risk.is_none().then(|| last.version.clone());
        Some(Refusal { why, pods: intent.wanted.keys().cloned().collect(), settled })
    }

    fn line_up_all(&mut self) {
        self.open.keys().for_each(|id| self.writes.line_up(id, Sign::Added));
    }
}

impl Open {
    /// Returns what may become of the claim now.
    fn note_sent(
        &mut self,
        claim: &ResourceClaim,
        patch: ClaimPatch,
        risk: Option<Unsettled>,
        serial: Serial,
    ) -> Option<Unsettled> {
        let Self { intent, last, .. } = self;
        if patch.is_status {
            intent
                .ours
                .extend(intent.wanted.keys().filter(|it| !claim.is_reserved_for(it)).cloned());
        }
        if claim.reserved_for.is_empty() {
            intent.keeps_allocation = claim.allocation.is_some();
        }
        intent.has_written = true;
        let (earlier, follows_unknown) =
            last.take().map(|it| (it.risk, it.follows_unknown)).unwrap_or_default();
        let (version, risk) = (claim.version.clone(), risk.or(earlier));
        *last = Some(Write {
            version,
            patch,
            progress: Progress::Sent(serial),
            risk: risk.clone(),
            follows_unknown,
        });
        risk
    }
}
