//! The model is an API server whose watch lags, and whose writes fail, conflict or land without an answer.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use alicorn_core::manifest::Decoder;
use alicorn_core::model::{Pod, Text};
use alicorn_core::{
    ConditionOutcome, ConditionWrite, Event, Kind, PodConditions, UnboundPod, WaitReason,
};
use fastrand::Rng;

const PODS: usize = 3;

type Condition = (WaitReason, Text);

/// A pod on the API server.
#[derive(Clone, Default)]
struct Stored {
    version: u32,
    condition: Option<Condition>,
    is_bound: bool,
    is_deleted: bool,
}

struct Model {
    pod: Arc<Pod>,
    stored: Stored,
    /// The versions that the watch has yet to show.
    watch: VecDeque<Stored>,
    shown: Stored,
    wanted: Option<Condition>,
    /// The versions that an answer has shown to be outdated.
    outdated: BTreeSet<String>,
    /// With its outcome, once the server has handled it.
    in_flight: Option<(ConditionWrite, Option<ConditionOutcome>)>,
}

impl Model {
    fn new(number: usize, conditions: &mut PodConditions) -> Self {
        let json =
            format!(r#"{{"metadata":{{"namespace":"ns","name":"p{number}","uid":"{number}"}}}}"#);
        let mut model = Self {
            pod: Decoder::default().pod(&json).unwrap().into(),
            stored: Stored::default(),
            watch: [Stored::default()].into(),
            shown: Stored::default(),
            wanted: None,
            outdated: BTreeSet::new(),
            in_flight: None,
        };
        model.show_next(conditions);
        model
    }

    fn change(&mut self, change: impl FnOnce(&mut Stored)) {
        if !self.stored.is_deleted {
            change(&mut self.stored);
            self.stored.version += 1;
            self.watch.push_back(self.stored.clone());
        }
    }

    fn show_next(&mut self, conditions: &mut PodConditions) {
        let Some(next) = self.watch.pop_front() else { return };
        let condition = next.condition.clone().map(|(reason, text)| (reason.as_str().into(), text));
        let unbound = UnboundPod::new(next.version.to_string().into(), condition);
        if next.is_deleted {
            conditions.observe(&Event::PodGone(self.pod.uid.clone()), None);
        } else {
            conditions
                .observe(&Event::PodSeen(self.pod.clone()), (!next.is_bound).then_some(unbound));
        }
        self.shown = next;
    }

    fn list(&mut self, conditions: &mut PodConditions) {
        self.shown = self.stored.clone();
        self.watch = [self.stored.clone()].into_iter().filter(|pod| !pod.is_deleted).collect();
        self.show_next(conditions);
    }

    /// Takes a write in flight one step on: to the server, or back from it.
    fn advance(&mut self, conditions: &mut PodConditions, fault: u8) {
        match self.in_flight.take() {
            None => {}
            Some((write, None)) => {
                let outcome = self.handle(&write, fault);
                self.in_flight = Some((write, Some(outcome)));
            }
            Some((write, Some(outcome))) => {
                let is_outdated = match &outcome {
                    ConditionOutcome::Written(version) => *version != write.version,
                    outcome => matches!(outcome, ConditionOutcome::Refused),
                };
                self.outdated.extend(is_outdated.then(|| write.version.to_string()));
                conditions.finish(write, outcome);
            }
        }
    }

    /// Fault 1 loses the request, and fault 2 the answer.
    fn handle(&mut self, write: &ConditionWrite, fault: u8) -> ConditionOutcome {
        if fault == 1 {
            return ConditionOutcome::Failed;
        } else if write.version.as_str() != self.stored.version.to_string() {
            return ConditionOutcome::Refused;
        }
        let condition = Some((write.reason, write.message.clone()));
        if self.stored.condition != condition {
            self.change(|pod| pod.condition = condition);
        }
        match fault == 2 {
            true => ConditionOutcome::Failed,
            false => ConditionOutcome::Written(self.stored.version.to_string().into()),
        }
    }
}

/// Starts the next write, and checks that it may be made.
fn start_write(conditions: &mut PodConditions, pods: &mut [Model], seed: u64) {
    let has_work = conditions.has_work();
    let Some(write) = conditions.take() else { return assert!(!has_work, "seed {seed}") };
    let pod = pods.iter_mut().find(|it| it.pod.uid == write.pod.uid).unwrap();
    let condition = Some((write.reason, write.message.clone()));
    assert_eq!(condition, pod.wanted, "seed {seed}: it is withdrawn or superseded");
    assert!(!pod.shown.is_bound && !pod.shown.is_deleted, "seed {seed}: the pod no longer waits");
    assert_eq!(write.version.as_str(), pod.shown.version.to_string(), "seed {seed}");
    assert!(!pod.outdated.contains(write.version.as_str()), "seed {seed}: the version is outdated");
    assert_eq!(write.is_transition, pod.shown.condition.is_none(), "seed {seed}");
    assert!(pod.in_flight.replace((write, None)).is_none(), "seed {seed}: two writes at once");
}

#[test]
fn no_write_is_known_to_be_stale_and_the_last_wanted_condition_is_written() {
    let mut checked = 0;
    for seed in 0..1000 {
        let (mut random, mut conditions) = (Rng::with_seed(seed), PodConditions::default());
        let mut pods = Vec::from_iter((0..PODS).map(|number| Model::new(number, &mut conditions)));
        for _ in 0..random.u32(..200) {
            let pod = &mut pods[random.usize(..PODS)];
            match random.u8(..100) {
                0..20 => {
                    let reasons = [WaitReason::Unschedulable, WaitReason::QuotaExceeded];
                    let message = Text::from(["a", "b"][random.usize(..2)]);
                    let reason = reasons[random.usize(..2)];
                    pod.wanted = Some((reason, message.clone()));
                    conditions.set(pod.pod.reference(), reason, message);
                }
                20..24 => {
                    pod.wanted = None;
                    conditions.withdraw(&pod.pod.uid);
                }
                24..30 => pod.change(|_| {}),
                30 if random.bool() => pod.change(|it| it.is_bound = true),
                30 => pod.change(|it| it.is_deleted = true),
                31..33 => {
                    conditions.observe(&Event::ListStarted(Kind::Pods), None);
                    pods.iter_mut().for_each(|pod| pod.list(&mut conditions));
                    conditions.observe(&Event::ListFinished(Kind::Pods), None);
                }
                33..50 => pod.show_next(&mut conditions),
                50..80 => pod.advance(&mut conditions, random.u8(..10)),
                _ => start_write(&mut conditions, &mut pods, seed),
            }
        }

        // From here on nothing fails.
        for _ in 0..100 {
            start_write(&mut conditions, &mut pods, seed);
            for pod in &mut pods {
                pod.advance(&mut conditions, 0);
                pod.show_next(&mut conditions);
            }
        }
        assert!(!conditions.has_work(), "seed {seed}");
        for Model { stored, wanted, in_flight, .. } in &pods {
            assert!(in_flight.is_none(), "seed {seed}: it writes for ever");
            if wanted.is_some() && !stored.is_bound && !stored.is_deleted {
                assert_eq!(stored.condition, *wanted, "seed {seed}: the last one is not written");
                checked += 1;
            }
        }
    }
    assert!(checked > 1000, "{checked}");
}
