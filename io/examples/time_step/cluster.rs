//! A cluster that answers at once, and counts the time that `step` takes.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use alicorn_core::engine::Config;
use alicorn_core::manifest::{Decoder, PlaceholderSettings};
use alicorn_core::model::{self, Pod};
use alicorn_core::{BindOutcome, Effect, Event, Kind, Limits, State, WriteOutcome, step};
use alicorn_lab::Shape;
use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

/// Of the cluster's clock. It covers the preemption delay, several searches, and a PodGroup's time-out.
const SHAPE_TIME: Duration = Duration::from_secs(120);

#[derive(Default)]
pub struct Cluster {
    inbox: VecDeque<Event>,
    decoder: Decoder,
    objects: u64,
    limits: Limits,
    /// Without placeholders.
    pub bound: usize,
    pub spent: Duration,
    pub longest: Duration,
    /// In units of work: of all steps, and of the one that did the most.
    pub work: usize,
    pub most_work: usize,
}

impl Cluster {
    pub fn listing(queues: &str, objects: impl IntoIterator<Item = Value>) -> Result<Self> {
        let mut cluster = Self::default();
        cluster.inbox.extend([Event::Configured(Config::parse(queues)?), Event::Lead]);
        let kinds =
            || [Kind::PodGroups, Kind::Budgets].into_iter().chain(Kind::REQUIRED.iter().copied());
        cluster.inbox.extend(kinds().map(Event::ListStarted));
        cluster.create(json!({"kind": "Namespace", "metadata": {"name": "default"}}))?;
        objects.into_iter().try_for_each(|object| cluster.create(object))?;
        cluster.inbox.extend(kinds().map(Event::ListFinished));
        Ok(cluster)
    }

    /// Fails unless just the expected number of pods is bound in the end.
    pub fn playing(shape: &Shape, scale: usize, limits: Limits) -> Result<Self> {
        let (queues, objects, binds) = shape.at(scale);
        let mut cluster = Self { limits, ..Self::listing(&queues, objects)? };
        cluster.run(|_| false, SHAPE_TIME)?;
        ensure!(cluster.bound == binds, "{} pods were bound, and not {binds}", cluster.bound);
        Ok(cluster)
    }

    /// Until it is done and has nothing to deliver, or `time` has passed on its clock.
    pub fn run(&mut self, is_done: impl Fn(&Self) -> bool, time: Duration) -> Result<()> {
        let (mut state, end) =
            (State::new().with_limits(self.limits), model::Instant::default() + time);
        while let Some(event) = self.inbox.pop_front().or_else(|| {
            state.wake_at().filter(|due| *due <= end && !is_done(self)).map(Event::Tick)
        }) {
            let (start, effects);
            start = Instant::now();
            (state, effects) = step(state, event);
            let time = start.elapsed();
            (self.spent, self.longest) = (self.spent + time, self.longest.max(time));
            (self.work, self.most_work) =
                (self.work + state.work_done(), self.most_work.max(state.work_done()));
            effects.into_iter().try_for_each(|effect| self.perform(effect, &state))?;
        }
        std::mem::forget(state);
        Ok(())
    }

    /// With a UID that is scattered like a real one.
    fn stored(&mut self, mut manifest: Value) -> String {
        self.objects += 1;
        let uid = format!("{:036x}", fastrand::Rng::with_seed(self.objects).u128(..));
        if let Some(Value::Object(metadata)) = manifest.get_mut("metadata") {
            metadata.insert("uid".into(), uid.chars().rev().collect::<String>().into());
        }
        manifest.to_string()
    }

    fn create(&mut self, object: Value) -> Result<()> {
        let kind = object.get("kind").cloned().unwrap_or_default();
        let (json, decoder) = (self.stored(object), &mut self.decoder);
        self.inbox.push_back(match kind.as_str() {
            Some("Namespace") => Event::NamespaceSeen(decoder.namespace(&json)?.into()),
            Some("Node") => Event::NodeSeen(decoder.node(&json)?.into()),
            Some("Pod") => Event::PodSeen(decoder.pod(&json)?.into()),
            Some("PodDisruptionBudget") => Event::PolicySeen(decoder.budget(&json)?),
            Some("PodGroup") => {
                decoder.pod_group(&json).map(|(id, status)| Event::WorkloadSeen(id, status))?
            }
            _ => bail!("a workload has no {kind}"),
        });
        Ok(())
    }

    fn perform(&mut self, effect: Effect, state: &State) -> Result<()> {
        let outcome = WriteOutcome::Written;
        match effect {
            Effect::Bind { attempt, pod, node } => {
                let mut pod = Pod::clone(state.pod(&pod.uid).context("an unknown pod is bound")?);
                // The decoder shares neither of these with the pod's last version.
                (pod.uid, pod.name) = (pod.uid.as_str().into(), pod.name.as_str().into());
                pod.node = Some(node);
                self.bound += usize::from(!pod.is_placeholder());
                let answer = Event::BindAnswered { attempt, outcome: BindOutcome::Assigned };
                self.inbox.extend([answer, Event::PodSeen(Arc::new(pod))]);
            }
            Effect::CreatePlaceholder { attempt, placeholder } => {
                self.inbox.push_back(Event::CreationAnswered { attempt, outcome });
                let manifest = PlaceholderSettings::default().manifest(&placeholder);
                self.create(serde_json::from_str(&manifest)?)?;
            }
            Effect::MarkDisrupted { attempt, .. } => {
                self.inbox.push_back(Event::EvictionAnswered { attempt, outcome })
            }
            Effect::DeletePod { attempt, pod } => {
                let answer = Event::EvictionAnswered { attempt, outcome };
                self.inbox.extend([answer, Event::PodGone(pod.uid)]);
            }
            Effect::Announce { .. }
            | Effect::MarkUnscheduled { .. }
            | Effect::Nominate { .. }
            | Effect::Save { .. } => {}
            _ => bail!("this workload should not lead to {effect:?}"),
        }
        Ok(())
    }
}
