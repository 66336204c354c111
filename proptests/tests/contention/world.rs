//! Runs the real scheduler in a cluster whose API server answers at once, and keeps the oracle's view of it.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem;
use std::time::Duration;

use alicorn_core::engine::Config;
use alicorn_core::invariants::Invariant::{
    CauseIsTrue, MembersKeepTheirRoom, NobodyStarves, PreemptionEnds, ThrottledPodIsBound,
    ThrottledPodKeepsItsRoom,
};
use alicorn_core::invariants::{Checker, Invariant};
use alicorn_core::manifest::{Decoder, PlaceholderSettings};
use alicorn_core::model::{Instant, NodeName, Placeholder, SavedState};
use alicorn_core::{
    BindOutcome, Effect, Event, EventReason, Kind, Limits, SchedulingState, WaitReason,
    WriteOutcome, step,
};
use serde_json::{Value, json};

use crate::history::{self, History, Job, LAST_QUEUE, Move, Node, QueueState, Topology};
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
    state: alicorn_core::State,
    checker: Checker,
    decoder: Decoder,
    config: Config,
    now: Instant,
    inbox: VecDeque<Event>,
    /// The API server's objects, by name.
    nodes: Vec<Value>,
    pod_groups: Vec<Value>,
    pods: BTreeMap<String, Value>,
    serial: usize,
    refuses: bool,
    throttle: Throttle,
    /// The binds that have met a 429 since the world was last at rest.
    throttled: Vec<Bind>,
    limits: Limits,
    /// The reservations and nominations, as they were last logged.
    kept: String,
    /// The running pods that have been named as victims since the last preemptor was.
    victims: Vec<String>,
    evicted: BTreeSet<String>,
    /// Each pod's `nominatedNodeName`, and those that have ever had one.
    nominations: BTreeMap<String, Option<NodeName>>,
    binds: BTreeMap<usize, usize>,
    /// The latest job that has had a pod nominated.
    last_preemptor: Option<usize>,
}

impl World {
    pub fn play(&mut self, history: &History) -> Verdict {
        self.config = Config::parse(&manifests::queues(&history.queues)).unwrap();
        self.limits.work_per_step = history.work_per_step.unwrap_or(self.limits.work_per_step);
        self.cluster.queues = history.queues.into();
        self.log.push(format!(
            "{:?}\n{:?}, and a crowd of {}",
            history.queues, history.nodes, history.crowd
        ));
        for node in 0..history.crowd {
            self.add_node(Node { size: [1, 0], rack: 2, has_daemon: false });
            let name = self.submit(&Job::small(2, 1));
            self.edit(&format!("{name}-0"), |pod| pod["spec"]["nodeName"] = node_name(node).into());
            self.count_on(&format!("{name}-0"), node);
        }
        history.nodes.iter().for_each(|node| self.add_node(*node));
        self.restart();
        for step in &history.moves {
            self.log.push(format!("{step:?}"));
            self.apply(step)?;
            self.rest()?;
        }
        self.throttle = Throttle::Off;
        if history.crowd == 0 { self.stream(&history.stream) } else { Ok(()) }
    }

    fn apply(&mut self, step: &Move) -> Verdict {
        let running = Vec::from_iter(
            self.cluster.pods.iter().filter(|it| it.runs()).map(|it| it.name.clone()),
        );
        let pick = |number: usize| {
            running.get(running.len().checked_sub(1 + number % running.len().max(1))?)
        };
        let nodes = self.nodes.len();
        match step {
            Move::Submit(job) => drop(self.submit(job)),
            Move::SubmitTogether(jobs) => jobs.iter().for_each(|job| drop(self.submit(job))),
            Move::Finish(number) => {
                pick(*number).into_iter().for_each(|name| self.finish(name, "Succeeded"))
            }
            Move::Fail(number) => {
                pick(*number).into_iter().for_each(|name| self.finish(name, "Failed"))
            }
            Move::Hang(number) => {
                let Some(name) = pick(*number) else { return Ok(()) };
                let deadline = manifests::time(self.now.0 / 1000);
                self.edit(name, |pod| pod["metadata"]["deletionTimestamp"] = deadline.into());
                let pod = self.pod_mut(name).unwrap();
                pod.state = State::Stuck(pod.node().unwrap());
            }
            Move::AddNode(node) => self.add_node(*node),
            Move::ReplaceNode(number) => {
                let number = nodes - 1 - number % nodes;
                let node = self.decoder.node(&self.nodes[number].to_string()).unwrap();
                self.inbox.push_back(Event::NodeGone { name: node.name, uid: node.uid });
                self.run(3)?;
                self.nodes[number]["metadata"]["uid"] = self.uid().into();
                self.show_node(number);
            }
            Move::RefuseNextBind => self.refuses = true,
            Move::Throttle(seconds) => {
                self.throttle = Throttle::Armed(Duration::from_secs(*seconds))
            }
            Move::Nominate(number) => {
                self.delete("critical");
                self.cluster.nominated = None;
                self.run(0)?;
                let (node, mut pod) =
                    (nodes - 1 - number % nodes, manifests::foreign_pod("critical", [1, 0]));
                (pod["spec"]["priority"], pod["status"]) =
                    (9.into(), json!({"nominatedNodeName": node_name(node)}));
                self.cluster.nominated = Some(node);
                self.create(pod);
            }
            Move::Restart => self.restart(),
            Move::SubmitWhileStopped(job) => {
                let queue = self.open_queue(job.queue);
                self.set_queue_state(queue, QueueState::Stopped);
                self.submit(job);
                self.run(REST)?;
                self.set_queue_state(queue, QueueState::Active);
            }
            &Move::Drain { queue, by_removal, while_down } if self.open_queue(queue) == queue => {
                let state = if by_removal { QueueState::Removed } else { QueueState::Draining };
                self.set_queue_state(queue, state);
                if while_down {
                    self.restart();
                }
            }
            Move::Drain { .. } => {}
        }
        Ok(())
    }

    fn set_queue_state(&mut self, queue: usize, state: QueueState) {
        self.cluster.queues[queue].state = state;
        self.config = Config::parse(&manifests::queues(&self.cluster.queues)).unwrap();
        self.inbox.push_back(Event::Configured(self.config.clone()));
    }

    fn open_queue(&self, queue: usize) -> usize {
        if self.cluster.queues[queue].drains() { LAST_QUEUE } else { queue }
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
        judge::at_rest(&self.cluster)
    }

    /// The oldest running pod ends again and again, and short pods of no higher priority keep coming.
    fn stream(&mut self, queues: &[usize]) -> Verdict {
        self.delete("critical");
        self.cluster.nominated = None;
        let queues = Vec::from_iter(queues.iter().map(|it| self.open_queue(*it)));
        let jobs = self.cluster.jobs.len();
        let starving = |cluster: &Cluster| {
            cluster
                .demands()
                .iter()
                .find(|it| it.job < jobs && cluster.could_ever_fit(it))
                .map(|it| it.job)
        };
        let waiting = self.cluster.demands();
        let Some(priority) = waiting.iter().map(|it| self.cluster.jobs[it.job].priority).min()
        else {
            return Ok(());
        };
        // Each demand may have to wait until the cluster has drained twice.
        let cores: i32 = self.cluster.nodes.iter().map(|node| node.size[0]).sum();
        let most = (self.cluster.pods.len() + 2) * 2 * cores as usize;
        for (turn, queue) in queues.iter().cycle().take(most).enumerate() {
            if starving(&self.cluster).is_none() {
                self.reach("a job outlasts a stream of short pods", turn > 2);
                return Ok(());
            }
            while self.cluster.pods.iter().filter(|pod| pod.job >= jobs && pod.waits()).count() < 2
            {
                self.submit(&Job::small(*queue, priority));
                self.run(0)?;
            }
            let oldest =
                self.cluster.pods.iter().find(|pod| pod.runs()).map(|pod| pod.name.clone());
            oldest.inspect(|name| self.finish(name, "Succeeded"));
            self.run(3)?;
        }
        let job = starving(&self.cluster);
        // A guarantee goes before a reservation, also if the stream claims it again and again.
        let has_claimed = |queue: &usize| {
            self.cluster.queues[*queue].guarantee[0].is_some()
                && self.last_preemptor.is_some_and(|it| {
                    it >= jobs + most / 2 && self.cluster.jobs[it].queue == *queue
                })
        };
        let job = job.filter(|job| {
            !queues.iter().filter(|it| **it != self.cluster.jobs[*job].queue).any(has_claimed)
        });
        require(job.is_none(), NobodyStarves, || {
            format!("job {job:?} still waits after {most} pods have ended")
        })
    }

    fn restart(&mut self) {
        let saved = self.state.saved_queues();
        let drains = |pod: &Pod| self.cluster.queues[self.cluster.queue_of(pod)].drains();
        self.reach("a draining queue outlasts a restart", self.cluster.pods.iter().any(drains));
        (self.state, self.checker) =
            (alicorn_core::State::new().with_limits(self.limits), Checker::default());
        // Only a pod that has been bound tells a new process that its gang has started.
        let has_run = |job: &usize| {
            let prefix = format!("j{job:03}-");
            self.pods.iter().any(|(name, pod)| {
                name.starts_with(&prefix)
                    && pod["spec"]["nodeName"].is_string()
                    && pod["metadata"]["deletionTimestamp"].is_null()
            })
        };
        self.cluster.started.retain(has_run);
        self.inbox =
            [Event::Tick(self.now), Event::Configured(self.config.clone()), Event::Lead].into();
        self.inbox.extend(saved.map(|it| Event::QueuesRestored(it.into())));
        let kinds = || [Kind::PodGroups].iter().chain(Kind::REQUIRED).copied();
        self.inbox.extend(kinds().map(Event::ListStarted));
        let namespace = self.decoder.namespace(r#"{"metadata":{"name":"ns","uid":"ns"}}"#).unwrap();
        self.inbox.push_back(Event::NamespaceSeen(namespace.into()));
        (0..self.nodes.len()).for_each(|node| self.show_node(node));
        (0..self.pod_groups.len()).for_each(|group| self.show_pod_group(group));
        Vec::from_iter(self.pods.keys().cloned()).iter().for_each(|name| self.edit(name, |_| {}));
        self.inbox.extend(kinds().map(Event::ListFinished));
        // The status writer of a new process clears what it does not set again.
        self.nominations.values_mut().for_each(|node| *node = None);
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
                    self.now = due.map_or(end, |due| due.clamp(self.now, end));
                    Event::Tick(self.now)
                }
            };
            let (state, effects) = step(mem::replace(&mut self.state, spare), event.clone());
            (spare, self.steps) = (mem::replace(&mut self.state, state), self.steps + 1);
            work += 1 + self.state.work_done();
            let checked = self.checker.check(&event, &self.state, &effects);
            checked.map_err(|it| format!("{:?} is broken: {}", it.invariant, it.detail))?;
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

    /// `is_first`: no preemption or bind of this step has come before.
    fn perform(&mut self, effect: Effect, is_first: &mut bool) -> Verdict {
        let (outcome, seconds) = (WriteOutcome::Written, self.now.0 / 1000);
        match effect {
            Effect::Bind { attempt, pod, .. } if mem::take(&mut self.refuses) => {
                self.log.push(format!("  {seconds}: the bind of {pod} is refused"));
                // A bind ends its nomination, and it is out of the order while it backs off.
                self.nominations.insert(pod.name.to_string(), None);
                self.inbox.push_back(Event::BindAnswered {
                    attempt,
                    outcome: BindOutcome::Refused("no".into()),
                });
            }
            Effect::Bind { attempt, pod, node } => {
                self.log.push(format!("  {seconds}: bind {pod} to {node}"));
                *is_first = false;
                let (reference, name, mut cluster) =
                    (pod.clone(), pod.name.as_str(), self.cluster.clone());
                cluster.pods.retain(|it| {
                    it.node().is_some()
                        || !self.nominations.contains_key(&it.name)
                        || it.name == name
                });
                let is_unseen = |name: &str| {
                    self.inbox
                        .iter()
                        .any(|it| matches!(it, Event::PodSeen(pod) if pod.name.as_str() == name))
                };
                cluster
                    .pods
                    .retain(|it| it.node().is_some() || it.name == name || !is_unseen(&it.name));
                let pod = cluster.pods.iter().find(|it| it.name == name).unwrap();
                judge::bind(
                    &cluster,
                    pod,
                    node_number(&node),
                    self.nominations.contains_key(name),
                )?;
                let is_alone = self.inbox.is_empty()
                    && self.cluster.nominated.is_none()
                    && !self.nominations.contains_key(name)
                    && self
                        .cluster
                        .pods
                        .iter()
                        .all(|it| it.name == name || it.runs() || it.is_stuck());
                if is_alone
                    && self.limits.work_per_step == alicorn_core::Limits::default().work_per_step
                {
                    judge::packing(&cluster, pod, node_number(&node))?;
                }
                self.reach("a lone pod gets a GPU", is_alone && pod.size[1] > 0);
                self.reach(
                    "a gang gets a rack that it requires",
                    cluster.jobs[pod.job].topology == Topology::Required,
                );
                self.count_on(name, node_number(&node));
                let bind = self.throttle.pass((attempt, reference, node), self.now);
                bind.into_iter().for_each(|bind| self.land(bind));
            }
            Effect::Announce { pod, reason: EventReason::Preempted, message } => {
                self.log.push(format!("  {seconds}: {pod}: {message}"));
                let runs = self.pod_mut(pod.name.as_str()).is_some_and(|it| it.runs());
                self.victims.extend(runs.then(|| pod.name.to_string()));
                self.evicted.extend(runs.then(|| pod.name.to_string()));
                self.reach("a member gives way", !runs);
            }
            Effect::MarkUnscheduled { pod, reason, message } => {
                self.log.push(format!("  {seconds}: {pod} waits: {message}"));
                if reason == WaitReason::Preempting {
                    self.judge_victims(pod.name.as_str(), mem::take(is_first))?;
                }
            }
            Effect::Save { pod, state } => {
                let annotation = state.map(|it| it.annotation(&pod.uid)).unwrap_or_default();
                if self.pods.contains_key(pod.name.as_str()) {
                    self.edit(pod.name.as_str(), |pod| {
                        pod["metadata"]["annotations"][SavedState::ANNOTATION] = annotation.into()
                    });
                }
            }
            Effect::Nominate { pod, node } => {
                drop(self.nominations.insert(pod.name.to_string(), node))
            }
            Effect::MarkDisrupted { attempt, .. } => {
                self.inbox.push_back(Event::EvictionAnswered { attempt, outcome })
            }
            Effect::DeletePod { attempt, pod } => {
                self.inbox.push_back(Event::EvictionAnswered { attempt, outcome });
                self.delete(pod.name.as_str());
            }
            Effect::CreatePlaceholder { attempt, placeholder } => {
                self.inbox.push_back(Event::CreationAnswered { attempt, outcome });
                self.create_placeholder(&placeholder);
            }
            Effect::Announce { .. } => {}
            other => panic!("{other:?} has no cause in this world"),
        }
        Ok(())
    }

    /// Each of these pods that still exists must be in this state, on the node of its bind.
    fn judge_throttled(
        &self,
        binds: &[Bind],
        invariant: Invariant,
        state: fn(NodeName) -> SchedulingState,
    ) -> Verdict {
        binds.iter().try_for_each(|(_, pod, node)| {
            let is =
                self.state.standings().find(|(it, _)| it.uid == pod.uid).map(|(_, state)| state);
            require(is.as_ref().is_none_or(|is| *is == state(node.clone())), invariant, || {
                format!("{pod} is {is:?}")
            })
        })
    }

    /// The oracle knows the least harm for one pod, with nothing else under way.
    fn judge_victims(&mut self, preemptor: &str, is_first: bool) -> Verdict {
        let names = mem::take(&mut self.victims);
        let pod = self.pod_mut(preemptor).unwrap().clone();
        self.last_preemptor = self.last_preemptor.max(Some(pod.job));
        let is_single = self.cluster.jobs[pod.job].kind == history::Kind::Plain;
        self.reach(if is_single { "a pod preempts" } else { "a gang preempts" }, !names.is_empty());
        let cluster = &self.cluster;
        let is_quiet = cluster
            .pods
            .iter()
            .all(|it| names.contains(&it.name) || !self.evicted.contains(&it.name))
            && cluster.demands().iter().all(|it| it.least == 1)
            && self.inbox.is_empty()
            && self.throttle.held().is_empty()
            && self.throttled.is_empty();
        if !(is_first && is_single && is_quiet) {
            return Ok(());
        }
        judge::eviction(
            cluster,
            &pod,
            &Vec::from_iter(cluster.pods.iter().filter(|it| names.contains(&it.name))),
        )
    }

    fn log_reservations(&mut self) {
        let all = self.state.engine().unwrap().reservations().into_iter();
        let names = all.filter_map(|(ask, node)| {
            Some(format!("{node} for {}", self.state.pod(&ask.pod)?.name))
        });
        let kept = Vec::from_iter(names).join(", ");
        if kept != self.kept {
            self.log.push(format!("  {}: kept are [{kept}]", self.now.0 / 1000));
            self.kept = kept;
        }
    }

    fn submit(&mut self, job: &Job) -> String {
        let (number, name) = (self.cluster.jobs.len(), format!("j{:03}", self.cluster.jobs.len()));
        let job = &Job { queue: self.open_queue(job.queue), ..job.clone() };
        self.cluster.jobs.push(job.clone());
        if let history::Kind::PodGroup { .. } = job.kind {
            self.pod_groups.push(manifests::pod_group(&name, job));
            self.show_pod_group(self.pod_groups.len() - 1);
        }
        for (index, size) in job.pods.iter().enumerate() {
            let pod = Pod {
                name: format!("{name}-{index}"),
                job: number,
                size: *size,
                state: State::Waiting,
                is_placeholder: false,
            };
            self.create(manifests::pod(&pod.name, *size, &name, job));
            self.cluster.pods.push(pod);
        }
        name
    }

    fn create_placeholder(&mut self, placeholder: &Placeholder) {
        let mut json: Value =
            serde_json::from_str(&PlaceholderSettings::default().manifest(placeholder)).unwrap();
        json["spec"]["priority"] = placeholder.originator.priority.into();
        let model = self.pod_mut(placeholder.originator.name.as_str()).unwrap().clone();
        let group = &json["metadata"]["annotations"]["yunikorn.apache.org/task-group-name"];
        let mut sizes = self.cluster.jobs[model.job].pods.iter();
        let size = *sizes.find(|it| *group == Job::task_group_of(**it)).unwrap();
        self.cluster.pods.push(Pod {
            name: placeholder.name.to_string(),
            size,
            is_placeholder: true,
            ..model
        });
        self.create(json);
    }

    fn add_node(&mut self, node: Node) {
        let (number, uid) = (self.nodes.len(), self.uid());
        self.nodes.push(manifests::node(&node_name(number), &uid, &node));
        self.cluster.nodes.push(node);
        if node.has_daemon {
            let mut pod = manifests::foreign_pod(&format!("daemon-{number}"), [1, 0]);
            pod["metadata"]["ownerReferences"] = json!([{"kind": "DaemonSet"}]);
            pod["spec"]["nodeName"] = node_name(number).into();
            self.create(pod);
        }
        self.show_node(number);
    }

    fn land(&mut self, (attempt, pod, node): Bind) {
        let exists = self
            .pods
            .get(pod.name.as_str())
            .is_some_and(|it| it["metadata"]["uid"] == pod.uid.as_str());
        let outcome =
            if exists { BindOutcome::Assigned } else { BindOutcome::Refused("not found".into()) };
        self.inbox.push_back(Event::BindAnswered { attempt, outcome });
        if exists {
            self.edit(pod.name.as_str(), |pod| pod["spec"]["nodeName"] = node.as_str().into());
        }
    }

    /// The pods stay in the order in which they began to run.
    fn count_on(&mut self, name: &str, node: usize) {
        let mut pod = self
            .cluster
            .pods
            .remove(self.cluster.pods.iter().position(|it| it.name == name).unwrap());
        pod.state = if pod.is_placeholder { State::Holding(node) } else { State::Running(node) };
        if !pod.is_placeholder {
            self.cluster.started.insert(pod.job);
            *self.binds.entry(pod.job).or_default() += 1;
        }
        self.cluster.pods.push(pod);
    }

    fn finish(&mut self, name: &str, phase: &str) {
        let job = self.pod_mut(name).unwrap().job;
        self.cluster.succeeded.extend((phase == "Succeeded").then_some(job));
        self.log.push(format!("  {}: {name} ends", self.now.0 / 1000));
        self.edit(name, |pod| pod["status"]["phase"] = phase.into());
        self.cluster.pods.retain(|pod| pod.name != name);
    }

    fn create(&mut self, mut pod: Value) {
        pod["metadata"]["uid"] = self.uid().into();
        pod["metadata"]["creationTimestamp"] = manifests::time(self.now.0 / 1000).into();
        let name = pod["metadata"]["name"].as_str().unwrap().to_owned();
        self.pods.insert(name.clone(), pod);
        self.edit(&name, |_| {});
    }

    fn edit(&mut self, name: &str, edit: impl FnOnce(&mut Value)) {
        let pod = self.pods.get_mut(name).unwrap();
        edit(pod);
        self.inbox.push_back(Event::PodSeen(self.decoder.pod(&pod.to_string()).unwrap().into()));
    }

    fn delete(&mut self, name: &str) {
        let uid = self.pods.remove(name).map(|pod| pod["metadata"]["uid"].as_str().unwrap().into());
        self.inbox.extend(uid.map(Event::PodGone));
        self.cluster.pods.retain(|pod| pod.name != name);
        self.nominations.remove(name);
    }

    fn show_node(&mut self, number: usize) {
        self.inbox.push_back(Event::NodeSeen(
            self.decoder.node(&self.nodes[number].to_string()).unwrap().into(),
        ));
    }

    fn show_pod_group(&mut self, number: usize) {
        let (id, status) = self.decoder.pod_group(&self.pod_groups[number].to_string()).unwrap();
        self.inbox.push_back(Event::WorkloadSeen(id, status));
    }

    fn pod_mut(&mut self, name: &str) -> Option<&mut Pod> {
        self.cluster.pods.iter_mut().find(|pod| pod.name == name)
    }

    fn uid(&mut self) -> String {
        self.serial += 1;
        format!("uid-{:05}", self.serial)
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
