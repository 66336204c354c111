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
use super::store::ObjectStore;
use crate::json::Manifest;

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
    pub warnings: Vec<String>,
    /// The reason and message of each victim's last Event.
    eviction_reasons: BTreeMap<PodUid, (EventReason, Text)>,
    budgets: Vec<Arc<Budget>>,
    inbox: VecDeque<Event>,
    now: Instant,
}

impl Cluster {
    /// Shows the scheduler everything at once, as a start does.
    pub fn start(mut store: ObjectStore) -> Self {
        let now = store.start();
        let configured = Event::Configured(store.config.clone());
        let mut inbox = VecDeque::from([Event::Tick(now), configured, Event::Lead]);
        inbox.extend(watched_kinds().map(Event::ListStarted));
        let budgets = Vec::from_iter(store.others.iter().filter_map(|event| {
            if let Event::PolicySeen(Policy::Budget(it)) = event { Some(it.clone()) } else { None }
        }));
        inbox.extend(store.others.drain(..));
        inbox.extend(store.storage.changes.drain(..).map(Event::StorageSeen));
        let mut pods = Vec::from_iter(store.pods.values().map(|(pod, _)| pod.clone()));
        // In the order of the API server's lists.
        pods.sort_by_cached_key(|pod| pod.reference().to_string());
        inbox.extend(pods.into_iter().map(Event::PodSeen));
        // Nothing is placed before the last required list has ended, and so not before any other has.
        let (required, optional): (Vec<_>, Vec<_>) =
            watched_kinds().partition(|it| Kind::REQUIRED.contains(it));
        inbox.extend(optional.into_iter().chain(required).map(Event::ListFinished));
        Self {
            state: State::new(),
            store,
            placed: BTreeSet::new(),
            removed_pods: Vec::new(),
            warnings: Vec::new(),
            eviction_reasons: BTreeMap::new(),
            budgets,
            inbox,
            now,
        }
    }

    pub fn run_for(&mut self, time: Duration) -> Result<()> {
        let end = self.now + time;
        self.deliver()?;
        self.store.storage.selections().iter().for_each(|write| self.write_volume(write));
        loop {
            self.deliver()?;
            let Some(due) = self.state.wake_at().filter(|due| *due <= end) else { return Ok(()) };
            self.now = self.now.max(due);
            self.inbox.push_back(Event::Tick(self.now));
        }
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
        self.inbox.extend(self.store.pods.get(uid).map(|(pod, _)| Event::PodSeen(pod.clone())));
    }

    fn remove(&mut self, pod: &PodRef, reason: &'static str, message: Text) {
        // Placeholders are meant to be deleted, so they are not reported.
        let removed = self.store.pods.remove(&pod.uid).filter(|(pod, _)| !pod.is_placeholder());
        self.inbox.push_back(Event::PodGone(pod.uid.clone()));
        self.store.release_claims(&pod.uid);
        self.inbox.extend(self.store.others.drain(..));
        let Some((pod, _)) = removed else { return };
        // As the disruption controller would.
        for budget in
            self.budgets.iter_mut().filter(|it| pod.node.is_some() && it.is_charged_for(&pod))
        {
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
