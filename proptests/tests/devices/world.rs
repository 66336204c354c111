//! Runs the real scheduler against an API server whose watches lag, and whose writes fail in every way.

use std::collections::BTreeMap;
use std::mem;
use std::time::Duration;

use alicorn_core::engine::Config;
use alicorn_core::invariants::Checker;
use alicorn_core::invariants::Invariant::*;
use alicorn_core::model::Instant;
use alicorn_core::{
    BindOutcome, ClaimOutcome, Effect, Event, Kind, Limits, ReadOutcome, State, WriteOutcome, step,
};
use serde_json::{Value, json};

use crate::api::{Api, KINDS, name};
use crate::history::{Device, Fate, History, Job, Move, Sharing, Spec};
use crate::judge::{self, Verdict, require};
use crate::{manifests, oracle};

/// For so long the API server works on a write.
const SERVER_LIMIT: Duration = Duration::from_secs(34);
/// Longer than the longest back-off, a takeover and a preemption together.
const REST: u64 = 240;

#[derive(Default)]
pub struct World {
    pub api: Api,
    pub pools: Vec<Vec<Device>>,
    /// Of each claim, by its name.
    pub specs: BTreeMap<String, Spec>,
    pub jobs: Vec<Job>,
    /// The allocated claims in the order of their allocation, each with whether that was Alicorn's.
    pub allocations: Vec<(String, bool)>,
    pub reached: BTreeMap<&'static str, usize>,
    pub log: Vec<String>,
    pub steps: usize,
    pub state: State,
    checker: Checker,
    limits: Limits,
    now: Instant,
    /// The requests that await their answer, and those that have timed out, each with when it was sent.
    pub in_flight: Vec<(Effect, Instant)>,
    late: Vec<(Effect, Instant)>,
}

impl World {
    pub fn new(history: &History) -> Self {
        let mut world = Self { pools: history.pools.clone(), ..Self::default() };
        world.limits.work_per_step = history.work_per_step.unwrap_or(world.limits.work_per_step);
        world.log.push(format!("{:?}\n{:?}", history.pools, history.named));
        world.api.put(Kind::Namespaces, json!({"metadata": {"name": "ns"}}));
        world.api.put(Kind::DeviceClasses, manifests::class("gpu"));
        (0..world.nodes()).for_each(|node| world.api.put(Kind::Nodes, manifests::node(node)));
        (0..world.pools.len()).for_each(|pool| world.publish(pool));
        for (queue, spec) in history.named.iter().enumerate() {
            world.api.put(Kind::ResourceClaims, manifests::claim(&format!("c{queue}"), spec));
            world.specs.insert(format!("c{queue}"), spec.clone());
        }
        world.apply(&Move::Restart).unwrap();
        world
    }

    /// In the end everything is deleted, and nothing may be left of it.
    pub fn play(&mut self, moves: &[Move]) -> Verdict {
        moves.iter().chain([&Move::Rest]).try_for_each(|it| self.apply(it))?;
        for kind in KINDS {
            self.api.all(kind).iter().for_each(|it| self.api.delete(kind, name(it)));
        }
        self.apply(&Move::Rest)?;
        require(self.state.is_vacant(), Bounded, || "something is left in an empty cluster".into())
    }

    pub fn nodes(&self) -> usize {
        self.pools.len() - 1
    }

    pub fn apply(&mut self, step: &Move) -> Verdict {
        self.log.push(format!("{step:?}"));
        let pod = |at: &usize| pick(&self.api.all(Kind::Pods), *at).cloned();
        match step {
            Move::Submit(job) => self.submit(job),
            Move::Finish(at) => {
                let running = pod(at).filter(|it| it["spec"]["nodeName"].is_string());
                running.inspect(|it| {
                    self.api.patch(Kind::Pods, name(it), &json!({"status": {"phase": "Succeeded"}}))
                });
            }
            Move::Delete(at) => drop(pod(at).inspect(|it| self.api.delete(Kind::Pods, name(it)))),
            Move::Taint(pool, at) => self.change_device(*pool, *at, |it| it.is_tainted ^= true),
            // Nobody can know what a partition consumes that no slice lists.
            Move::Withdraw(pool, at) => self.change_device(*pool, *at, |it| {
                it.is_withdrawn ^= !matches!(it.sharing, Sharing::Partition(_))
            }),
            Move::Rival(spec, node) => self.rival(spec, node % self.nodes()),
            Move::RivalEnds => {
                let rival = self.allocations.iter().find(|(_, is_ours)| !is_ours).cloned();
                rival.inspect(|(claim, _)| self.api.delete(Kind::ResourceClaims, claim));
            }
            Move::Control => self.api.control(),
            Move::Deliver(kind, count) => self.deliver(KINDS[kind % 3], *count)?,
            Move::Relist(kind) => {
                drop(self.api.watches.insert(KINDS[kind % 3], self.api.list(KINDS[kind % 3])))
            }
            Move::Answer(at, fate) if !self.in_flight.is_empty() => {
                self.answer(at % self.in_flight.len(), *fate)?
            }
            Move::LandLate(at) if !self.late.is_empty() => {
                let (request, _) = self.late.remove(at % self.late.len());
                let has_landed = self.land(&request)?;
                self.reach("a write lands after its time-out", has_landed);
            }
            Move::Answer(..) | Move::LandLate(_) => {}
            Move::Round(fate) => self.round(*fate)?,
            Move::Wait(seconds) => self.wait(self.now + Duration::from_secs(*seconds))?,
            Move::Restart => self.restart()?,
            Move::Rest => self.rest()?,
        }
        self.forget_freed();
        Ok(())
    }

    fn submit(&mut self, job: &Job) {
        let id = format!("j{:02}", self.jobs.len());
        let mut labels = json!({"applicationId": id, "queue": format!("root.q{}", job.queue)});
        if job.pods > 1 {
            labels["scheduling.x-k8s.io/pod-group"] = id.as_str().into();
            self.api.put(Kind::PodGroups, json!({"metadata": {"namespace": "ns", "name": id}, "spec": {"minMember": job.pods}}));
        }
        for pod in (0..job.pods).map(|number| format!("{id}-{number}")) {
            let shared = job
                .shares
                .then(|| json!({"name": "shared", "resourceClaimName": format!("c{}", job.queue)}));
            let own = job.own.as_ref().map(|spec| {
                self.api.templates.insert(pod.clone(), manifests::claim(&pod, spec));
                self.specs.insert(pod.clone(), spec.clone());
                json!({"name": "own", "resourceClaimTemplateName": "t"})
            });
            let containers = json!([{"name": "main", "resources": {"requests": {"cpu": "1"}}}]);
            let claims = Value::from_iter(shared.into_iter().chain(own));
            let spec = json!({"schedulerName": "yunikorn", "containers": containers, "resourceClaims": claims});
            self.api.put(Kind::Pods, json!({"metadata": {"namespace": "ns", "name": pod, "labels": labels}, "spec": spec}));
        }
        self.jobs.push(job.clone());
    }

    fn change_device(&mut self, pool: usize, at: usize, change: fn(&mut Device)) {
        let pool = pool % self.pools.len();
        let count = self.pools[pool].len().max(1);
        self.pools[pool].get_mut(at % count).map(change);
        self.publish(pool);
    }

    fn publish(&mut self, pool: usize) {
        let node = (pool < self.nodes()).then_some(pool);
        for slice in manifests::slices(pool, node, self.api.version, &self.pools[pool]) {
            self.api.put(Kind::ResourceSlices, slice);
        }
    }

    /// It sees the truth, and so takes nothing that has been written.
    fn rival(&mut self, spec: &Spec, node: usize) {
        if let Some(devices) =
            oracle::allocate(&self.pools, node, &[spec], &judge::taken(self, |_| true))
        {
            let name = format!("rival{}", self.api.version);
            let mut claim = manifests::claim(&name, spec);
            let consumers = json!([{"resource": "others", "name": "it", "uid": "it"}]);
            claim["status"] =
                json!({"allocation": manifests::allocation(&devices), "reservedFor": consumers});
            self.api.put(Kind::ResourceClaims, claim);
            self.allocations.push((name, false));
        }
    }

    /// What the last process has in flight may still land.
    fn restart(&mut self) -> Verdict {
        self.reach("a restart comes between the writes", !self.in_flight.is_empty());
        self.late.append(&mut self.in_flight);
        (self.state, self.checker) = (State::new().with_limits(self.limits), Checker::new());
        self.api.watches = KINDS.map(|kind| (kind, self.api.list(kind))).into();
        let config = Event::Configured(Config::parse(&manifests::queues()).unwrap());
        [Event::Tick(self.now), config, Event::Lead]
            .into_iter()
            .try_for_each(|it| self.send(it))?;
        KINDS.into_iter().try_for_each(|kind| self.deliver(kind, usize::MAX))
    }

    fn round(&mut self, fate: Fate) -> Verdict {
        self.api.control();
        self.forget_freed();
        KINDS.into_iter().try_for_each(|kind| self.deliver(kind, usize::MAX))?;
        (0..self.in_flight.len()).try_for_each(|_| self.answer(0, fate))
    }

    fn rest(&mut self) -> Verdict {
        let (end, start) = (self.now + Duration::from_secs(REST), self.steps);
        loop {
            let version = self.api.version;
            self.round(Fate::Lands)?;
            require(self.steps - start < 20_000, PreemptionEnds, || {
                "the scheduler does not come to rest".into()
            })?;
            if version != self.api.version
                || !self.in_flight.is_empty()
                || self.api.watches.values().any(|it| !it.is_empty())
            {
                continue;
            } else if self.now == end {
                return judge::at_rest(self);
            }
            self.wait(self.state.wake_at().map_or(end, |due| due.clamp(self.now, end)))?;
        }
    }

    /// The watch of pods is never so far behind that a bind which has landed is still unseen after its time-out.
    fn wait(&mut self, until: Instant) -> Verdict {
        while self.now < until {
            self.deliver(Kind::Pods, usize::MAX)?;
            self.now = self.state.wake_at().map_or(until, |due| due.clamp(self.now, until));
            self.send(Event::Tick(self.now))?;
        }
        while let Some(at) =
            self.in_flight.iter().position(|(_, sent)| *sent + SERVER_LIMIT <= self.now)
        {
            self.answer(at, Fate::MayLandLate)?;
        }
        self.late.retain(|(_, sent)| *sent + SERVER_LIMIT > self.now);
        Ok(())
    }

    pub fn deliver(&mut self, kind: Kind, count: usize) -> Verdict {
        let watch = self.api.watches.entry(kind).or_default();
        Vec::from_iter(watch.drain(..count.min(watch.len())))
            .into_iter()
            .try_for_each(|it| self.send(it))
    }

    fn send(&mut self, event: Event) -> Verdict {
        let (mut next, start) = (Some(event), self.steps);
        while let Some(event) = next {
            let (state, effects) =
                step(mem::replace(&mut self.state, State::with_remote_engine()), event.clone());
            (self.state, self.steps) = (state, self.steps + 1);
            let checked = self.checker.check(&event, &self.state, &effects);
            checked.map_err(|it| format!("{:?} is broken: {}", it.invariant, it.detail))?;
            require(self.steps - start < 5000, Progress, || {
                "the scheduler goes round in circles".into()
            })?;
            for effect in effects {
                match &effect {
                    Effect::MarkUnscheduled { pod, message, .. } => {
                        self.log.push(format!("  {pod}: {message}"))
                    }
                    Effect::Warn(message) => self.log.push(format!("  warning: {message}")),
                    Effect::Bind { .. } | Effect::ReadPod { .. } | Effect::WriteClaim(_) => {
                        self.launch(effect)
                    }
                    Effect::MarkDisrupted { .. } | Effect::DeletePod { .. } => self.launch(effect),
                    _ => {}
                }
            }
            next = self
                .state
                .wake_at()
                .is_some_and(|due| due <= self.now)
                .then_some(Event::Tick(self.now));
        }
        Ok(())
    }

    fn launch(&mut self, request: Effect) {
        self.log.push(format!("  {}: {request:?}", self.now.0 / 1000).replace("\\\"", ""));
        self.in_flight.push((request, self.now));
    }

    fn answer(&mut self, at: usize, fate: Fate) -> Verdict {
        let (request, sent) = self.in_flight.remove(at);
        let has_landed = matches!(fate, Fate::Lands | Fate::LandsUnheard) && self.land(&request)?;
        self.late.extend((fate == Fate::MayLandLate).then(|| (request.clone(), sent)));
        let (is_unknown, why) =
            (matches!(fate, Fate::LandsUnheard | Fate::MayLandLate), || format!("{fate:?}").into());
        let node_of =
            |pod: &str| self.api.get(Kind::Pods, pod).map(|it| it["spec"]["nodeName"].is_string());
        self.send(match request {
            Effect::Bind { attempt, pod, .. } => {
                let outcome = match fate {
                    _ if is_unknown => BindOutcome::Unknown(why()),
                    Fate::Lands if node_of(pod.name.as_str()) == Some(true) => {
                        BindOutcome::Assigned
                    }
                    _ => BindOutcome::Refused(why()),
                };
                Event::BindAnswered { attempt, outcome }
            }
            Effect::ReadPod { attempt, pod } => {
                let found = |is_bound| {
                    if is_bound { ReadOutcome::Assigned } else { ReadOutcome::Unassigned }
                };
                Event::ReadAnswered {
                    attempt,
                    outcome: node_of(pod.name.as_str()).map_or(ReadOutcome::Gone, found),
                }
            }
            Effect::WriteClaim(write) => {
                let outcome = match fate {
                    _ if is_unknown => ClaimOutcome::Unknown(why()),
                    Fate::Refused => ClaimOutcome::Refused(why()),
                    _ if has_landed => ClaimOutcome::Written,
                    _ => ClaimOutcome::Conflict,
                };
                Event::ClaimAnswered { claim: write.claim.clone(), serial: write.serial, outcome }
            }
            Effect::MarkDisrupted { attempt, .. } | Effect::DeletePod { attempt, .. } => {
                let outcome = if fate == Fate::Lands {
                    WriteOutcome::Written
                } else {
                    WriteOutcome::Failed(why())
                };
                Event::EvictionAnswered { attempt, outcome }
            }
            other => panic!("{other:?} is no request"),
        })
    }

    /// Whether it has changed anything.
    fn land(&mut self, request: &Effect) -> Result<bool, String> {
        let version = self.api.version;
        match request {
            Effect::Bind { pod, node, .. } => {
                let pod = pod.name.as_str();
                let stored = self.api.get(Kind::Pods, pod);
                if stored.is_some_and(|it| it["spec"]["nodeName"].is_null()) {
                    self.api.patch(Kind::Pods, pod, &json!({"spec": {"nodeName": node}}));
                    judge::bind(self, pod)?;
                }
            }
            Effect::WriteClaim(write) => {
                let (patch, name) = (
                    serde_json::from_str::<Value>(write.patch.as_str()).unwrap(),
                    write.claim.name.as_str(),
                );
                let is_current = |it: &&Value| {
                    it["metadata"]["resourceVersion"] == patch["metadata"]["resourceVersion"]
                };
                let Some(claim) = self.api.get(Kind::ResourceClaims, name).filter(is_current)
                else {
                    return Ok(false);
                };
                let (was, is) = (
                    claim["status"]["allocation"].is_object(),
                    patch["status"]["allocation"].is_object(),
                );
                assert!(
                    !(was && is) && write.is_status == patch["status"].is_object(),
                    "the API server refuses {patch}"
                );
                self.api.patch(Kind::ResourceClaims, name, &patch);
                self.allocations.extend(is.then(|| (name.into(), true)));
                self.reach(
                    "an allocation is taken back",
                    patch.pointer("/status/allocation") == Some(&Value::Null),
                );
                self.forget_freed();
                judge::write(self)?;
            }
            Effect::DeletePod { pod, .. } => {
                self.reach("a pod is evicted for its devices", true);
                self.api.delete(Kind::Pods, pod.name.as_str());
            }
            _ => {}
        }
        Ok(version != self.api.version)
    }

    fn forget_freed(&mut self) {
        let is_allocated = |claim: &Value| claim["status"]["allocation"].is_object();
        self.allocations
            .retain(|(name, _)| self.api.get(Kind::ResourceClaims, name).is_some_and(is_allocated));
    }

    pub fn reach(&mut self, case: &'static str, is_reached: bool) {
        *self.reached.entry(case).or_default() += usize::from(is_reached);
    }
}

fn pick<T>(all: &[T], at: usize) -> Option<&T> {
    all.get(at.checked_rem(all.len())?)
}
