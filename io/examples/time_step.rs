//! Times `step` on one workload of `cargo lab bench`, which is given as JSON, in a cluster that answers at once.
//!
//! The time is that of every call of `step`, from the first list to the last pod seen bound. Decoding is left out.

use std::collections::VecDeque;
use std::io::{Write, stdout};
use std::sync::Arc;
use std::time::{Duration, Instant};

use alicorn_core::engine::Config;
use alicorn_core::manifest::{Decoder, PlaceholderSettings};
use alicorn_core::model::Pod;
use alicorn_core::{BindOutcome, Effect, Event, Kind, State, WriteOutcome, step};
use alicorn_lab::{Usage, Workload};
use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

#[global_allocator]
static AS_IN_THE_DAEMON: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> Result<()> {
    let workload = std::env::args().nth(1).context("give a workload, as JSON")?;
    let workload: Workload = serde_json::from_str(&workload)?;
    let before = Usage::of(std::process::id())?.resident_mib;
    let mut cluster = Cluster::listing(workload)?;
    let (mut state, mut spent) = (State::new(), Duration::ZERO);
    while cluster.bound < workload.pods || !cluster.inbox.is_empty() {
        let event = cluster.inbox.pop_front().or_else(|| state.wake_at().map(Event::Tick));
        let event = event.with_context(|| format!("only {} pods were bound", cluster.bound))?;
        let (start, effects);
        start = Instant::now();
        (state, effects) = step(state, event);
        spent += start.elapsed();
        effects.into_iter().try_for_each(|effect| cluster.perform(effect, &state))?;
    }
    let mib = Usage::of(std::process::id())?.peak_mib - before;
    writeln!(stdout(), "{}", json!({"seconds": spent.as_secs_f64(), "mib": mib}))?;
    // Freeing it all would only take time.
    std::process::exit(0)
}

#[derive(Default)]
struct Cluster {
    inbox: VecDeque<Event>,
    decoder: Decoder,
    objects: u64,
    bound: usize,
}

impl Cluster {
    fn listing(workload: Workload) -> Result<Self> {
        let mut cluster = Self::default();
        let config = Config::parse(&workload.queues_yaml())?;
        cluster.inbox.extend([Event::Configured(config), Event::Lead]);
        cluster.inbox.extend(Kind::REQUIRED.iter().copied().map(Event::ListStarted));
        let namespace = cluster.stored(json!({"metadata": {"name": "default"}}));
        let namespace = cluster.decoder.namespace(&namespace)?;
        cluster.inbox.push_back(Event::NamespaceSeen(namespace.into()));
        for number in 0..workload.nodes {
            let node = cluster.stored(workload.node(number));
            cluster.inbox.push_back(Event::NodeSeen(cluster.decoder.node(&node)?.into()));
        }
        (0..workload.pods).try_for_each(|number| cluster.create(workload.pod(number)))?;
        cluster.inbox.extend(Kind::REQUIRED.iter().copied().map(Event::ListFinished));
        Ok(cluster)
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

    fn create(&mut self, pod: Value) -> Result<()> {
        let pod = self.stored(pod);
        self.inbox.push_back(Event::PodSeen(self.decoder.pod(&pod)?.into()));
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
