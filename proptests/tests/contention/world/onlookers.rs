//! A shadow and a rolling recorder, which follow the scheduler and change nothing.

use std::collections::BTreeSet;
use std::time::Duration;

use alicorn_core::invariants::Invariant::*;
use alicorn_core::manifest::Decoder;
use alicorn_core::model::{NodeName, PodUid};
use alicorn_core::recording::{Checkpoint, Replay, segment_line};
use alicorn_core::shadow::{Difference, DifferenceKind, Shadow};
use alicorn_core::{Effect, Event, State};

use super::{World, node_name};
use crate::history::Job;
use crate::judge::{Verdict, require};
use crate::manifests;

/// A prime, so that segments start at all sorts of moments.
const SEGMENT_STEPS: usize = 53;

pub struct Onlookers {
    shadow: Shadow,
    checkpoint: Checkpoint,
    /// The present segment, and the state that it has led to.
    replay: Option<(Replay, State)>,
}

impl Onlookers {
    pub fn new() -> Self {
        let shadow = Shadow::new(Default::default(), Decoder::default);
        Self { shadow, checkpoint: Checkpoint::default(), replay: None }
    }

    /// The shadow is another process, and goes on.
    pub(super) fn restart(&mut self) {
        (self.checkpoint, self.replay) = (Checkpoint::default(), None);
    }

    pub(super) fn note(&mut self, step: usize, event: &Event, effects: &[Effect]) -> Verdict {
        self.shadow.observe(event.clone());
        self.checkpoint.note(event, effects);
        let (mut replay, lines) = match self.replay.take() {
            _ if step.is_multiple_of(SEGMENT_STEPS) => {
                (Default::default(), Vec::from_iter(self.checkpoint.lines()))
            }
            Some(replay) => (replay, vec![segment_line(event, effects)]),
            None => return Ok(()),
        };
        for line in lines {
            let next = replay
                .0
                .line_observed(line.as_bytes(), &mut |_, state, _| replay.1 = state.clone());
            require(next.is_ok(), SegmentReplaysAlone, || {
                next.as_ref().err().unwrap().to_string()
            })?;
            replay.0 = next.unwrap();
        }
        self.replay = Some(replay);
        Ok(())
    }
}

fn running(state: &State) -> BTreeSet<(PodUid, NodeName)> {
    let pods = state.standings().map(|(pod, _)| pod);
    pods.filter_map(|pod| Some((pod.uid.clone(), pod.node.clone()?))).collect()
}

impl World {
    /// At rest.
    pub(super) fn judge_onlookers(&mut self) -> Verdict {
        let Some(Onlookers { shadow, replay, .. }) = &self.onlookers else { return Ok(()) };
        // The API server can keep half of a gang waiting for longer than a shadow does.
        let may_be_split = |it: &Difference| {
            let job: usize = it.application.as_str().trim_start_matches('j').parse().unwrap();
            self.reached.get("a bind is throttled") > Some(&0) && self.cluster.jobs[job].least() > 1
        };
        let refusal = shadow
            .differences()
            .find(|it| it.kind == DifferenceKind::WouldRefuse && !may_be_split(it));
        require(refusal.is_none(), ShadowAcceptsOwnBinds, || format!("{refusal:?}"))?;
        let Some((_, replayed)) = replay else { return Ok(()) };
        let (is, replayed) = (running(&self.state), running(replayed));
        require(is == replayed, SegmentShowsTheCluster, || {
            format!("{is:?} run, and not {replayed:?}")
        })
    }

    /// The scheduler in charge goes wrong: it leaves a new pod waiting, and binds one that no node can hold.
    pub(super) fn plant_differences(&mut self) -> Verdict {
        let Some(Onlookers { mut shadow, .. }) = self.onlookers.take() else { return Ok(()) };
        let mut cluster = self.cluster.clone();
        let job = Job::small(self.open_queue(0), 0);
        let mut pod = |name: &str, size, node: Option<String>| {
            let mut json = manifests::pod(name, size, name, &job);
            (json["metadata"]["uid"], json["spec"]["nodeName"]) = (name.into(), node.into());
            Event::PodSeen(self.decoder.pod(&json.to_string()).unwrap().into())
        };
        let events = [
            pod("large-0", [99, 0], None),
            pod("large-0", [99, 0], Some(node_name(0))),
            Event::PodGone("large-0".into()),
            pod("left-0", job.pods[0], None),
        ];
        events.into_iter().for_each(|event| shadow.observe(event));
        for seconds in [0, 10, 20] {
            shadow.observe(Event::Tick(self.now + Duration::from_secs(seconds)));
            shadow.note(&shadow.clone().takeover(None));
        }

        let (size, state) = (job.pods[0], crate::oracle::State::Waiting);
        cluster.pods.push(crate::oracle::Pod {
            name: "left-0".into(),
            job: cluster.jobs.len(),
            size,
            state,
            is_placeholder: false,
            bound_at: 0,
        });
        cluster.jobs.push(job);
        let fits = matches!(&cluster.demands()[..], [only] if cluster.fits(only));
        self.reach("a shadow finds a pod that could start", fits);
        let planted =
            [(DifferenceKind::WouldRefuse, "large-0"), (DifferenceKind::WouldStart, "left-0")];
        planted.into_iter().take(1 + usize::from(fits)).try_for_each(|(kind, name)| {
            let is_found =
                shadow.differences().any(|it| (it.kind, it.pod.name.as_str()) == (kind, name));
            require(is_found, ShadowFindsDifferences, || format!("{kind:?} is not said of {name}"))
        })
    }
}
