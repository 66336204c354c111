//! Runs the real scheduler in a cluster whose API server answers at once, and keeps the oracle's view of it.

mod effects;
mod endings;
mod moves;
mod objects;
mod onlookers;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem;
use std::time::Duration;

use alicorn_core::engine::Config;
use alicorn_core::invariants::Checker;
use alicorn_core::invariants::Invariant::*;
use alicorn_core::manifest::Decoder;
use alicorn_core::model::{Instant, NodeName, PodGroupStatus};
use alicorn_core::{Event, Kind, Limits, SchedulingState, step};
use serde_json::Value;

pub use self::onlookers::Onlookers;
use crate::history::{self, HALF_LIFE, History, Job, Node};
use crate::judge::{self, Verdict, require};
use crate::manifests;
use crate::oracle::{Cluster, Pod, State};
use crate::throttle::{Bind, Throttle};

/// Longer than a preemption delay, a search in vain and the wait for new placeholders, several times over.
const REST: u64 = 120;
/// Between two moves. Only a scheduler that goes round in circles does this many units.
const MOST_WORK: usize = 100_000;

#[derive(Default)]
pub struct World {
    pub cluster: Cluster,
    /// How often each of the cases that the judge needs has come up.
    pub reached: BTreeMap<&'static str, usize>,
    pub log: Vec<String>,
    pub steps: usize,
    pub onlookers: Option<Onlookers>,
    state: alicorn_core::State,
    checker: Checker,
    decoder: Decoder,
    config: Config,
    now: Instant,
    inbox: VecDeque<Event>,
    /// The API server's objects, by name.
    nodes: Vec<Value>,
    pod_groups: Vec<(Kind, Value)>,
    pods: BTreeMap<String, Value>,
    serial: usize,
    refuses: bool,
    throttle: Throttle,
    /// The binds that have met a 429 since the world was last at rest.
    throttled: Vec<Bind>,
    limits: Limits,
    /// The reservations and nominations, as they were last logged.
    kept: Vec<(String, usize)>,
    /// The running pods that have been named as victims since the last preemptor was.
    victims: Vec<String>,
    evicted: BTreeSet<String>,
    /// Each pod's `nominatedNodeName`, and those that have ever had one.
    nominations: BTreeMap<String, Option<NodeName>>,
    binds: BTreeMap<usize, usize>,
    /// The latest job that has had a pod nominated.
    last_preemptor: Option<usize>,
    /// The latest of each PodGroup, by its name.
    statuses: BTreeMap<String, PodGroupStatus>,
    /// The pods that were running when a preemption left their gang short, in a queue that wants them evicted.
    survivors: BTreeSet<String>,
    /// The holders of nodes that were reserved both before and after the present step.
    holders: Vec<(String, usize)>,
    /// Each queue's average of cores and GPUs, if the root has a half-life.
    past_usage: Option<[[f64; 2]; 3]>,
}

impl World {
    pub fn play(&mut self, history: &History) -> Verdict {
        self.past_usage = history.has_half_life.then(Default::default);
        self.config =
            Config::parse(&manifests::queues(&history.queues, history.has_half_life)).unwrap();
        self.limits.work_per_step = history.work_per_step.unwrap_or(self.limits.work_per_step);
        self.cluster.queues = history.queues.into();
        self.log.push(format!(
            "{:?}\n{:?}, and a crowd of {}",
            history.queues, history.nodes, history.crowd
        ));
        for node in 0..history.crowd {
            self.add_node(Node { size: [1, 0], rack: 2, has_daemon: false, has_soft_taint: false });
            let name = self.submit(&Job::small(2, 1));
            self.edit(&format!("{name}-0"), |pod| pod["spec"]["nodeName"] = node_name(node).into());
            self.count_on(&format!("{name}-0"), node);
        }
        history.nodes.iter().for_each(|node| self.add_node(*node));
        self.restart();
        for step in &history.moves {
            self.log.push(format!("{step:?}"));
            if self.enforce_deadlines() {
                self.rest()?;
            }
            self.apply(step)?;
            self.rest()?;
        }
        self.throttle = Throttle::Off;
        if self.onlookers.is_some() {
            return self.plant_differences();
        }
        if history.crowd > 0 {
            return Ok(());
        }
        self.stream(&history.stream, history.stream_deadline)?;
        self.contest()
    }

    fn rest(&mut self) -> Verdict {
        self.run(REST)?;
        while self.throttle.ends_at().is_some() || !self.throttled.is_empty() {
            let throttled = mem::take(&mut self.throttled);
            self.run(REST)?;
            self.reach("a bind is throttled", !throttled.is_empty());
            self.judge_throttled(&throttled, ThrottledPodIsBound, SchedulingState::Bound)?;
        }
        for (job, spec) in self.cluster.jobs.iter().enumerate() {
            let bound = self.binds.get(&job).copied().unwrap_or(0);
            require(bound == 0 || bound >= spec.least(), MembersKeepTheirRoom, || {
                format!("j{job} runs in part")
            })?;
        }
        let mut held = BTreeMap::new();
        for (pod, state) in self.state.standings() {
            let node = if let SchedulingState::Allocated(node) = state { Some(node) } else { None };
            let shown = self
                .nominations
                .get(pod.name.as_str())
                .cloned()
                .flatten()
                .filter(|_| pod.node.is_none());
            require(shown == node, CauseIsTrue, || {
                format!("{} holds {node:?}, and shows {shown:?}", pod.name)
            })?;
            held.insert(pod.name.to_string(), node);
        }
        for pod in self.cluster.pods.iter_mut().filter(|pod| pod.waits()) {
            pod.state = held[&pod.name]
                .as_ref()
                .map_or(State::Waiting, |node| State::Holding(node_number(node)));
        }
        let demands = self.cluster.demands();
        let is_held = |pod: &Pod| matches!(pod.state, State::Holding(_));
        let cases = [
            ("a pod that fits waits for another", demands.iter().any(|it| self.cluster.fits(it))),
            ("a gang holds room", self.cluster.pods.iter().any(is_held)),
            (
                "a gang can never fit",
                demands.iter().any(|it| it.least > 1 && !self.cluster.could_ever_fit(it)),
            ),
        ];
        cases.into_iter().for_each(|(case, is_reached)| self.reach(case, is_reached));
        judge::queues(&self.cluster, self.state.engine().unwrap())?;
        for pod in self.cluster.pods.iter().filter(|pod| pod.waits()) {
            let explanation = self.state.explain(&"ns".into(), &pod.name.as_str().into()).unwrap();
            judge::cause(&self.cluster, pod, explanation.message.as_str())?;
        }
        for pod in self.cluster.pods.iter().filter(|it| self.survivors.contains(&it.name)) {
            judge::survivor(&self.cluster, pod)?;
        }
        self.survivors.clear();
        for (job, spec) in self.cluster.jobs.iter().enumerate() {
            if let history::Kind::PodGroup { .. } = spec.kind {
                judge::status(&self.cluster, job, self.statuses.get(&format!("j{job:03}")))?;
            }
        }
        self.judge_onlookers()?;
        judge::at_rest(&self.cluster)
    }

    /// From the present time until this one. What the engine says is allocated has been checked at each step.
    fn pass_time(&mut self, until: Instant) {
        if let Some(past) = &mut self.past_usage {
            let kept = 0.5_f64.powf((until.0 - self.now.0) as f64 / 1000.0 / HALF_LIFE as f64);
            let root = self.state.engine().unwrap().queues();
            for (queue, past) in past.iter_mut().enumerate() {
                let report =
                    root.children.iter().find(|it| it.path.as_str() == format!("root.q{queue}"));
                for (past, (resource, unit)) in
                    past.iter_mut().zip([("vcore", 1000.0), ("example.com/gpu", 1.0)])
                {
                    let used = report.map_or(0, |it| it.allocated.get(&resource.into()));
                    *past = *past * kept + used as f64 / unit * (1.0 - kept);
                }
            }
        }
        (self.now, self.cluster.now) = (until, until.0 / 1000);
    }

    fn run(&mut self, seconds: u64) -> Verdict {
        let (end, mut spare) =
            (self.now + Duration::from_secs(seconds), alicorn_core::State::with_remote_engine());
        let mut work = 0;
        while work < MOST_WORK {
            let event = match self.inbox.pop_front() {
                Some(event) => event,
                None if self.throttle.ends_at().is_some_and(|it| it <= self.now) => {
                    self.log.push(format!("  {}: the throttling ends", self.now.0 / 1000));
                    self.throttled = self.throttle.end();
                    self.throttled.clone().into_iter().for_each(|bind| self.land(bind));
                    continue;
                }
                None if self.now == end && self.state.wake_at().is_none_or(|due| due > end) => {
                    return Ok(());
                }
                None => {
                    let due = self.state.wake_at().into_iter().chain(self.throttle.ends_at()).min();
                    self.pass_time(due.map_or(end, |due| due.clamp(self.now, end)));
                    Event::Tick(self.now)
                }
            };
            let (state, effects) = step(mem::replace(&mut self.state, spare), event.clone());
            (spare, self.steps) = (mem::replace(&mut self.state, state), self.steps + 1);
            work += 1 + self.state.work_done();
            let checked = self.checker.check(&event, &self.state, &effects);
            checked.map_err(|it| format!("{:?} is broken: {}", it.invariant, it.detail))?;
            self.onlookers.iter_mut().try_for_each(|it| it.note(self.steps, &event, &effects))?;
            self.log_reservations();
            self.judge_throttled(
                self.throttle.held(),
                ThrottledPodKeepsItsRoom,
                SchedulingState::Binding,
            )?;
            let mut is_first = true;
            effects.into_iter().try_for_each(|effect| self.perform(effect, &mut is_first))?;
        }
        require(false, PreemptionEnds, || "the scheduler does not come to rest".into())
    }

    fn log_reservations(&mut self) {
        let all = self.state.engine().unwrap().reservations().into_iter();
        let all = Vec::from_iter(all.filter_map(|(ask, node)| {
            Some((self.state.pod(&ask.pod)?.name.to_string(), node_number(&node)))
        }));
        self.holders = all.iter().filter(|it| self.kept.contains(it)).cloned().collect();
        if all != self.kept {
            self.log.push(format!("  {}: kept are {all:?}", self.now.0 / 1000));
            self.kept = all;
        }
    }

    fn reach(&mut self, case: &'static str, is_reached: bool) {
        *self.reached.entry(case).or_default() += usize::from(is_reached);
    }
}

fn node_name(number: usize) -> String {
    format!("n{number:02}")
}

fn node_number(name: &NodeName) -> usize {
    name.as_str().trim_start_matches('n').parse().unwrap()
}
