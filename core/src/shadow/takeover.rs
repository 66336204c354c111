//! What Alicorn would do if it took over at this moment, and no pod came or ended after it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::DifferenceKind::{OtherQueue, WouldEvict, WouldStart};
use super::dry_run::DryRun;
use super::{Difference, DifferenceKind};
use crate::model::{ApplicationId, Instant, NodeName, Pod, PodRef, PodUid, QueuePath, Text};
use crate::{Effect, EventReason, Readiness, State, WaitReason};

/// Long enough for the usual delays and time-outs.
const HORIZON: Duration = Duration::from_secs(3600);
/// For each pod. Gangs that time out and try again could otherwise fill the hour.
const MOST_EFFECTS: usize = 20;

pub struct Takeover {
    state: State,
    /// `None` while the cluster is being listed.
    findings: Option<Vec<Finding>>,
}

pub(super) struct Finding {
    /// What has to be found again and again. For a victim that is its preemptor, as the choice of victims can change.
    pub key: (DifferenceKind, PodUid),
    /// How long after the takeover it would happen.
    pub after: Duration,
    pub difference: Difference,
}

impl Takeover {
    pub(super) fn of(mut run: DryRun, queues: Option<&BTreeMap<ApplicationId, QueuePath>>) -> Self {
        let effects = run.decide();
        let state = run.state.clone();
        if state.readiness() != Readiness::Ready {
            return Self { state, findings: None };
        }
        let mut findings =
            Findings { real: &state, all: other_queues(&state, queues), unclaimed: 0 };
        let mut budget = 1000 + MOST_EFFECTS * state.standings().count();
        run.run(effects, HORIZON, |now, effects| {
            effects.iter().for_each(|effect| findings.note(effect, now).unwrap_or_default());
            budget = budget.saturating_sub(effects.len().max(1));
            budget > 0
        });
        // No controller binds their volumes or shows their devices, so they never get a bind.
        for (pod, node) in state.lifecycle.awaiting_claims() {
            findings.start(&pod.reference(), node, &state);
        }
        let findings = Some(findings.all);
        Self { state, findings }
    }

    /// With every waiting pod that Alicorn would start at once on its way to a node.
    pub fn state(&self) -> &State {
        &self.state
    }

    pub(super) fn at(&self) -> Instant {
        self.state.lifecycle.now()
    }

    pub(super) fn findings(&self) -> Option<&[Finding]> {
        self.findings.as_deref()
    }
}

struct Findings<'a> {
    /// It has the pods as they really are.
    real: &'a State,
    all: Vec<Finding>,
    /// How many of the last findings are victims whose preemptor has yet to be named.
    unclaimed: usize,
}

impl Findings<'_> {
    fn note(&mut self, effect: &Effect, state: &State) -> Option<()> {
        match effect {
            Effect::Bind { pod, node, .. } => self.start(pod, node, state)?,
            Effect::Announce { pod, reason: EventReason::Preempted, message } => {
                let pod = self.real.pod(&pod.uid).filter(|it| it.node.is_some())?;
                self.add(Difference::new(WouldEvict, pod, message.clone(), state));
                self.unclaimed += 1;
            }
            Effect::MarkUnscheduled { pod, reason: WaitReason::Preempting, .. } => {
                let victims = self.all.iter_mut().rev().filter(|it| it.key.0 == WouldEvict);
                // A placeholder of the dry run has a new UID each time.
                let is_real = self.real.pod(&pod.uid).is_some();
                victims
                    .take(std::mem::take(&mut self.unclaimed))
                    .filter(|_| is_real)
                    .for_each(|it| it.key.1 = pod.uid.clone());
            }
            Effect::FailPod { pod, message, .. } => {
                let message = Text::message(format_args!("Alicorn would fail it: {message}"));
                self.add(Difference::new(WouldEvict, self.real.pod(&pod.uid)?, message, state));
            }
            _ => {}
        }
        Some(())
    }

    fn start(&mut self, pod: &PodRef, node: &NodeName, state: &State) -> Option<()> {
        let pod = self.real.pod(&pod.uid)?;
        let message =
            Text::message(format_args!("it waits, and Alicorn would start it on node {node}"));
        self.add(Difference {
            node: Some(node.clone()),
            ..Difference::new(WouldStart, pod, message, state)
        });
        Some(())
    }

    fn add(&mut self, difference: Difference) {
        let after =
            Duration::from_millis(difference.since.0.saturating_sub(self.real.lifecycle.now().0));
        self.all.push(Finding { key: difference.key(), after, difference });
    }
}

/// One for each application, which names its oldest pod.
fn other_queues(
    state: &State,
    queues: Option<&BTreeMap<ApplicationId, QueuePath>>,
) -> Vec<Finding> {
    let mut seen = BTreeSet::new();
    let compare = |pod: &Pod| {
        let own = pod
            .submission
            .as_ref()
            .filter(|it| !pod.finished && seen.insert(it.application.clone()))?;
        let (id, ours) = (&own.application, state.queue_of(pod)?);
        let (theirs, verb) = match queues {
            Some(queues) => (queues.get(id)?.as_str(), "is in"),
            None => (own.queue.as_str(), "names"),
        };
        // A pod may name the last part of a path, and in any case.
        let is_same =
            format!(".{ours}").to_lowercase().ends_with(&format!(".{theirs}").to_lowercase());
        let why = if ours.as_str().ends_with("@recovery@") {
            ", under no quota, since it runs and no placement rule takes it"
        } else {
            ""
        };
        let message = format_args!(
            "application {id} {verb} queue {theirs}, and Alicorn would put it in {ours}{why}"
        );
        let difference = (!theirs.is_empty() && !is_same)
            .then(|| Difference::new(OtherQueue, pod, Text::message(message), state))?;
        Some(Finding { key: difference.key(), after: Duration::ZERO, difference })
    };
    let mut pods = Vec::from_iter(state.standings().map(|(pod, _)| pod.as_ref()));
    pods.sort_by_key(|pod| pod.created);
    pods.into_iter().filter_map(compare).collect()
}
