//! Feeds `step` on a virtual clock, and answers each effect at once, as a healthy cluster would.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use alicorn_core::Effect::{self, Announce};
use alicorn_core::EventReason::{
    self, GangSchedulingFailed, InvalidPod, Preempted, Spared, TimedOut,
};
use alicorn_core::model::{
    Budget, Instant, Labels, NodeName, Placeholder, Pod, PodRef, PodUid, Policy, Text,
};
use alicorn_core::{BindOutcome, Event, Kind, State, VolumeWrite, WriteOutcome, step};
use anyhow::{Result, anyhow, bail};
use serde_json::Value;

use super::input::watched_kinds;
use super::lives::Lives;
use super::owners::End;
use super::store::ObjectStore;
use super::timeline::{Happening, Timeline};
use crate::json::Manifest;

/// For this long after the last pod came, started or ended, a waiting pod may yet start by a delay or a time-out.
const PATIENCE: Duration = Duration::from_secs(3600);

/// A pod that the scheduler got rid of.
pub(super) struct RemovedPod {
    pub pod: Arc<Pod>,
    pub reason: &'static str,
    pub message: Text,
}

pub(super) struct Cluster {
    pub state: State,
    pub store: ObjectStore,
    /// The pods that were bound during the simulation.
    pub placed: BTreeSet<PodUid>,
    pub removed_pods: Vec<RemovedPod>,
    /// Those that ran to their end.
    pub finished: Vec<Arc<Pod>>,
    /// Empty unless time passes.
    pub lives: Lives,
    pub warnings: Vec<String>,
    /// The reason and message of each victim's last Event.
    eviction_reasons: BTreeMap<PodUid, (EventReason, Text)>,
    /// Each with the disruptions that victims have taken of it.
    budgets: Vec<(Arc<Budget>, usize)>,
    inbox: VecDeque<Event>,
    start: Instant,
    now: Instant,
}

impl Cluster {
    /// Shows the scheduler everything at once, as a start does.
    pub fn start(mut store: ObjectStore, now: Instant) -> Result<Self> {
        let configured = Event::Configured(store.config.clone());
        let mut inbox = VecDeque::from([Event::Tick(now), configured, Event::Lead]);
        inbox.extend(watched_kinds().map(Event::ListStarted));
        let budgets = Vec::from_iter(store.others.iter().filter_map(|event| {
            if let Event::PolicySeen(Policy::Budget(it)) = event {
                Some((it.clone(), 0))
            } else {
                None
            }
        }));
        inbox.extend(store.others.drain(..));
        inbox.extend(store.storage.changes.drain(..).map(Event::StorageSeen));
        let mut cluster = Self {
            state: State::new(),
            store,
            placed: BTreeSet::new(),
            removed_pods: Vec::new(),
            finished: Vec::new(),
            lives: Lives::default(),
            warnings: Vec::new(),
            eviction_reasons: BTreeMap::new(),
            budgets,
            inbox,
            start: now,
            now,
        };
        let mut pods = Vec::from_iter(cluster.store.pods.values().map(|(pod, _)| pod.clone()));
        // In the order of the API server's lists.
        pods.sort_by_cached_key(|pod| pod.reference().to_string());
        pods.iter().for_each(|pod| cluster.show(&pod.uid));
        while cluster.happen()? {}
        // Nothing is placed before the last required list has ended, and so not before any other has.
        let (required, optional): (Vec<_>, Vec<_>) =
            watched_kinds().partition(|it| Kind::REQUIRED.contains(it));
        cluster.inbox.extend(optional.into_iter().chain(required).map(Event::ListFinished));
        Ok(cluster)
    }

    /// Since the start.
    pub fn elapsed(&self) -> Duration {
        Duration::from_millis(self.now.0.saturating_sub(self.start.0))
    }

    /// Whether no pod is going to come or end.
    pub fn is_over(&self) -> bool {
        self.store.timeline.as_ref().and_then(Timeline::next_at).is_none()
    }

    /// With no `time`, until nothing more happens.
    pub fn run_for(
        &mut self,
        time: Option<Duration>,
        mut report: impl FnMut(&Self) -> Result<()>,
    ) -> Result<()> {
        self.deliver()?;
        self.store.storage.selections().iter().for_each(|write| self.write_volume(write));
        loop {
            self.deliver()?;
            // The scheduler is done with one change before the next comes.
            let is_busy = self.state.wake_at().is_some_and(|due| due <= self.now);
            if !is_busy && self.happen()? {
                continue;
            }
            let next = self.store.timeline.as_ref().and_then(Timeline::next_at);
            let end = self.start + time.or(next).unwrap_or(self.lives.last_change + PATIENCE);
            let due = self.state.wake_at().into_iter().chain(next.map(|it| self.start + it)).min();
            let Some(due) = due.filter(|due| *due <= end) else { break };
            self.now = self.now.max(due);
            self.inbox.push_back(Event::Tick(self.now));
            report(self)?;
        }
        self.lives.close(&self.state);
        Ok(())
    }

    /// Makes the next thing happen, if one is due.
    fn happen(&mut self) -> Result<bool> {
        let now = self.elapsed();
        match self.store.timeline.as_mut().and_then(|it| it.take_due(now)) {
            None => return Ok(false),
            Some(Happening::Creation(json)) => {
                self.store.clock = Some(self.now);
                let name =
                    format!("{}/{}", json.text("/metadata/namespace"), json.text("/metadata/name"));
                let uid = self
                    .store
                    .create(Kind::Pods, json)
                    .map_err(|cause| anyhow!("pod {name}: {cause}"))?;
                self.inbox.extend(self.store.others.drain(..));
                if !self.store.storage.changes.is_empty() {
                    self.store.storage.reconcile();
                    self.inbox.extend(self.store.storage.changes.drain(..).map(Event::StorageSeen));
                }
                self.show(&uid.into());
            }
            Some(Happening::Arrival(pod, run_time)) => {
                let uid = pod.uid.clone();
                self.store.run_times.extend(run_time.map(|it| (uid.clone(), it)));
                self.store.pods.insert(uid.clone(), (pod, String::new()));
                self.show(&uid);
            }
            Some(Happening::Finish(uid)) => self.finish(&uid),
            Some(Happening::Change(event)) => {
                if let Event::StorageSeen(object) = &event {
                    self.store.storage.keep(object.clone());
                    self.store.storage.changes.pop();
                }
                self.inbox.push_back(event);
            }
        }
        Ok(true)
    }

    fn finish(&mut self, uid: &PodUid) {
        let Some(pod) = self.take_away(uid, End::Succeeded) else { return };
        self.lives.end(uid, self.elapsed(), false, &self.state);
        let mut ended = Pod::clone(&pod);
        (ended.finished, ended.succeeded) = (true, true);
        // The daemon's watch shows no other finished pod.
        let is_shown = ended.is_finished_member();
        self.inbox.push_front(if is_shown {
            Event::PodSeen(ended.into())
        } else {
            Event::PodGone(uid.clone())
        });
        self.finished.push(pod);
    }

    /// The controllers free its devices and, if time passes, make the pod that follows it.
    fn take_away(&mut self, uid: &PodUid, end: End) -> Option<Arc<Pod>> {
        self.store.release_claims(uid);
        self.inbox.extend(self.store.others.drain(..));
        let ((pod, json), now) = (self.store.pods.remove(uid)?, self.elapsed());
        let name = (pod.namespace.to_string(), pod.name.to_string());
        if let Some(timeline) = &mut self.store.timeline
            && pod.node.is_some()
            && let Some(next) = self.store.owners.successor(name, &json, end)
        {
            timeline.add(now, Happening::Creation(next));
        }
        Some(pod)
    }

    fn deliver(&mut self) -> Result<()> {
        // `step` takes the state, and would copy what it changes if a clone stayed here.
        let mut spare = State::with_remote_engine();
        while let Some(event) = self.inbox.pop_front() {
            let (state, effects) = step(std::mem::replace(&mut self.state, spare), event);
            spare = std::mem::replace(&mut self.state, state);
            effects.into_iter().try_for_each(|effect| self.perform(effect))?;
        }
        Ok(())
    }

    fn perform(&mut self, effect: Effect) -> Result<()> {
        let outcome = WriteOutcome::Written;
        match effect {
            Effect::Bind { attempt, pod, node } => {
                self.inbox
                    .push_back(Event::BindAnswered { attempt, outcome: BindOutcome::Assigned });
                self.bind(&pod, &node)?;
            }
            Effect::WriteVolume { attempt, write } => {
                self.inbox.push_back(Event::WriteAnswered { attempt, outcome });
                self.write_volume(&write);
            }
            Effect::WriteClaim(write) => {
                let (claim, outcome) = (write.claim.clone(), self.store.write_claim(&write)?);
                self.inbox.push_back(Event::ClaimAnswered { claim, serial: write.serial, outcome });
                self.inbox.extend(self.store.others.drain(..));
            }
            Effect::MarkDisrupted { attempt, .. } => {
                self.inbox.push_back(Event::EvictionAnswered { attempt, outcome });
            }
            Effect::DeletePod { attempt, pod } => {
                self.inbox.push_back(Event::EvictionAnswered { attempt, outcome });
                let announced = self.eviction_reasons.remove(&pod.uid);
                let (reason, message) = announced.unwrap_or((Preempted, Text::default()));
                self.remove(&pod, reason.as_str(), message);
            }
            Announce { pod, reason: reason @ (Preempted | TimedOut), message } => {
                self.eviction_reasons.insert(pod.uid, (reason, message));
            }
            Announce { pod, reason: InvalidPod | Spared | GangSchedulingFailed, message } => {
                self.warnings.push(format!("pod {pod}: {message}"));
            }
            Effect::FailPod { attempt, pod, message } => {
                self.inbox.push_back(Event::EvictionAnswered { attempt, outcome });
                self.remove(&pod, "ResourceReservationTimeout", message);
            }
            Effect::CreatePlaceholder { attempt, placeholder } => {
                let outcome = self.create(&placeholder)?;
                self.inbox.push_back(Event::CreationAnswered { attempt, outcome });
            }
            Effect::Warn(message) => self.warnings.push(message.to_string()),
            // Why a pod waits is asked at the end.
            Announce { .. }
            | Effect::MarkUnscheduled { .. }
            | Effect::Nominate { .. }
            | Effect::PodGroupTimedOut(_)
            | Effect::SetPodGroupStatus { .. }
            | Effect::Save { .. } => {}
            Effect::ReadPod { .. } | Effect::Engine(_) | _ => bail!("cannot simulate {effect:?}"),
        }
        Ok(())
    }

    fn bind(&mut self, pod: &PodRef, node: &NodeName) -> Result<()> {
        self.store.bind(&pod.uid, node.as_str()).map_err(|cause| anyhow!("{pod}: {cause}"))?;
        self.placed.insert(pod.uid.clone());
        // A pod that runs in place of a victim gives its budget back.
        let bound = self.store.pods.get(&pod.uid).filter(|_| self.store.timeline.is_some());
        for (budget, spent) in self.budgets.iter_mut().filter(|(it, spent)| {
            *spent > 0 && bound.is_some_and(|(pod, _)| it.is_charged_for(pod))
        }) {
            (Arc::make_mut(budget).allowed, *spent) = (budget.allowed + 1, *spent - 1);
            self.inbox.push_back(Event::PolicySeen(Policy::Budget(budget.clone())));
        }
        self.show(&pod.uid);
        Ok(())
    }

    fn create(&mut self, placeholder: &Placeholder) -> Result<WriteOutcome> {
        let mut json: Value = serde_json::from_str(&self.store.placeholders.manifest(placeholder))?;
        // It has its originator's PriorityClass, which the input may leave out.
        json.set("/spec/priority", placeholder.originator.priority);
        if placeholder.originator.submission.as_ref().is_some_and(|it| it.never_preempts) {
            json.set("/spec/preemptionPolicy", "Never");
        }
        self.store.clock = self.store.timeline.as_ref().map(|_| self.now);
        Ok(match self.store.create(Kind::Pods, json) {
            Ok(uid) => {
                self.show(&uid.into());
                WriteOutcome::Written
            }
            Err(cause) => {
                // The store keeps a pod that it finds fault with, to report on it.
                self.store.pods.retain(|_, (pod, _)| pod.name != placeholder.name);
                WriteOutcome::Failed(cause.into())
            }
        })
    }

    fn show(&mut self, uid: &PodUid) {
        let now = self.elapsed();
        let Some((pod, _)) = self.store.pods.get(uid) else { return };
        self.inbox.push_back(Event::PodSeen(pod.clone()));
        if let Some(timeline) = &mut self.store.timeline {
            self.lives.note(pod, now);
            if let Some(run_time) = pod.node.as_ref().and_then(|_| self.store.run_times.remove(uid))
            {
                timeline.add(now + run_time, Happening::Finish(uid.clone()));
            }
        }
    }

    fn remove(&mut self, pod: &PodRef, reason: &'static str, message: Text) {
        self.inbox.push_back(Event::PodGone(pod.uid.clone()));
        // Placeholders are meant to be deleted, so they are not reported.
        let removed = self.take_away(&pod.uid, End::Evicted).filter(|pod| !pod.is_placeholder());
        let Some(pod) = removed else { return };
        self.lives.end(&pod.uid, self.elapsed(), reason == Preempted.as_str(), &self.state);
        // As the disruption controller would.
        for (budget, spent) in
            self.budgets.iter_mut().filter(|(it, _)| pod.node.is_some() && it.is_charged_for(&pod))
        {
            *spent += usize::from(budget.allowed > 0);
            Arc::make_mut(budget).allowed = budget.allowed.saturating_sub(1);
            self.inbox.push_back(Event::PolicySeen(Policy::Budget(budget.clone())));
        }
        self.removed_pods.push(RemovedPod { pod, reason, message });
    }

    fn write_volume(&mut self, write: &VolumeWrite) {
        let labels = match write {
            VolumeWrite::SelectNode { node, .. } => {
                self.state.node(node).map(|node| node.labels.clone())
            }
            VolumeWrite::SetAside { .. } => None,
        };
        self.store.storage.write(write, &labels.unwrap_or_else(Labels::default));
        self.inbox.extend(self.store.storage.changes.drain(..).map(Event::StorageSeen));
    }
}
