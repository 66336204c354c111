//! The real engine alone under steady demand, for what takes more pods and time than a history has.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use alicorn_core::engine::{Config, Engine};
use alicorn_core::invariants::Invariant::{PreemptionEnds, SharesConverge};
use alicorn_core::model::{Instant, NodeName, Resources, UnixSeconds};
use alicorn_core::si::{
    Allocation, AllocationKey, Application, DryRunChange, Fit, FitClass, Release, Reply, Request,
    Termination,
};
use fastrand::Rng;

use crate::cluster::{PLAIN_PLANS, Plan, QueuePlan, Regime, Shelter, Valid};
use crate::engines::Ledger;
use crate::failure::{Failure, Verdict, demand};
use crate::journal::{Journal, Stats};
use crate::oracle::{Decision, Referee};

const GRACE: Duration = Duration::from_secs(5);
const CORES_PER_NODE: u8 = 4;

/// Queues fill a cluster in turn, with pods that never end and are replaced when they are evicted. Evictions must end.
pub fn preemption_ends(seed: u64) -> Result<Stats, Failure> {
    let mut rng = Rng::with_seed(seed);
    let valid = Valid::numbered(rng.u8(PLAIN_PLANS as u8..))?;
    let mut rig = Rig::new(valid, rng.u8(1..=3));
    let queues = valid.plan.queues.iter().map(|queue| queue.path);
    let mut leaves: Vec<_> = queues.filter(|path| valid.plan.is_leaf(path)).collect();
    rng.shuffle(&mut leaves);
    for leaf in leaves {
        rig.add_application(leaf, leaf);
        for _ in 0..rng.u8(1..8) {
            rig.ask(leaf, rng.u8(1..=3), rng.i32(..).rem_euclid(2));
        }
        rig.run(Duration::from_secs(rng.u64(1..8)))?;
    }
    // Under a rate limit of one eviction a minute, this is time for every pod to go once.
    rig.run(Duration::from_secs(3600))?;
    let due = rig.engine.wake_at().or(rig.leaving.first().map(|(due, _)| *due));
    demand!(due.is_none(), PreemptionEnds, "after an hour of one demand, more is due at {due:?}");
    Ok(rig.journal.stats)
}

/// The same where queues ask for Alicorn's own kinds of preemption, in any mixture with guarantees and offsets.
/// Returns the number of victims.
pub fn preemption_options_cause_no_cycle(seed: u64) -> Result<usize, Failure> {
    let mut rng = Rng::with_seed(seed);
    let mut queue = |name: &str, most: u8, children: &[String]| {
        let properties = [
            ("alicorn.preemption.within.queue", "true"),
            ("alicorn.preemption.any.priority", "true"),
            ("alicorn.preemption.min.runtime", "20s"),
            ("priority.offset", "1"),
        ];
        let properties = properties.into_iter().filter(|_| rng.bool());
        let properties = Vec::from_iter(properties.map(|(key, value)| format!("{key}: '{value}'")));
        let amounts =
            format!("vcore: {}", if children.is_empty() { rng.u8(..=most) } else { most });
        format!(
            "{{name: {name}, resources: {{guaranteed: {{{amounts}}}}}, properties: {{{}}}, queues: [{}]}}",
            properties.join(", "),
            children.join(", ")
        )
    };
    let inner = [queue("a", 3, &[]), queue("b", 3, &[])];
    let queues = [queue("p", 6, &inner), queue("c", 6, &[]), queue("d", 2, &[])].join(", ");
    let root = format!("{{name: root, submitacl: '*', queues: [{queues}]}}");
    let config = Config::parse(&format!("partitions: [{{name: default, queues: [{root}]}}]"));
    let config = config.map_err(|it| Failure::new(PreemptionEnds, it.to_string()))?;
    let mut rig = Rig::unjudged(config, rng.u8(1..=3));
    let leaves = ["root.p.a", "root.p.b", "root.c", "root.d"];
    leaves.iter().for_each(|leaf| rig.add_application(leaf, leaf));
    for _ in 0..rng.u8(4..24) {
        rig.ask(rng.choice(leaves).unwrap_or_default(), rng.u8(1..=3), rng.i32(..).rem_euclid(4));
        rig.run(Duration::from_secs(rng.u64(..20)))?;
    }
    rig.run(Duration::from_secs(900))?;
    let victims = rig.victims;
    rig.run(Duration::from_secs(120))?;
    demand!(rig.victims == victims, PreemptionEnds, "after 15 minutes, {root} still has victims");
    Ok(victims)
}

/// One queue or application fills a cluster, and others arrive. As pods end, each must reach its fair share.
pub fn shares_converge(seed: u64) -> Result<(), Failure> {
    let mut rng = Rng::with_seed(seed);
    let (nodes, is_between_queues) = (rng.u8(4..=8), rng.bool());
    let rivals = ["root.a", "root.b", "root.c"].into_iter().take(rng.usize(2..=3));
    let weights: Vec<_> =
        rivals.map(|name| (name, if is_between_queues { rng.u8(1..=4) } else { 1 })).collect();
    let queue = |&(path, guarantee): &(&'static str, u8)| QueuePlan {
        path,
        guarantee: Some(guarantee),
        is_fair: true,
        shelter: Shelter::Disabled,
        ..QueuePlan::default()
    };
    let plan = Plan { queues: weights.iter().map(queue).collect(), ..Plan::default() };
    let mut rig = Rig::new(&Valid::new(plan)?, nodes);
    let capacity = nodes * CORES_PER_NODE;
    for (name, _) in &weights {
        rig.add_application(name, if is_between_queues { name } else { "root.a" });
        (0..capacity + 1).for_each(|_| rig.ask(name, 1, 0));
        rig.run(Duration::from_secs(1))?;
    }
    // The oldest pod ends each time, so that after one round every pod has been chosen by share.
    for _ in 0..2 * capacity {
        let oldest = rig.running.remove(0);
        rig.replace(&oldest, Termination::StoppedByShim);
        rig.run(Duration::from_millis(rng.u64(100..4000)))?;
    }
    let (ledger, total) = (Ledger::of(&rig.engine), weights.iter().map(|(_, it)| it).sum::<u8>());
    for (name, weight) in &weights {
        let owners = ledger.residents.iter().filter_map(|(_, it)| it.application.as_ref());
        let held = owners.filter(|owner| owner.as_str() == *name).count() as f64;
        let due = f64::from(capacity) * f64::from(*weight) / f64::from(total);
        let is_close = (held - due).abs() < weights.len() as f64;
        demand!(is_close, SharesConverge, "of {weights:?}, {name} has {held} cores, not {due:.1}");
    }
    Ok(())
}

struct Rig {
    engine: Engine,
    /// What the referee judges by. It knows only the queues of a [`Plan`].
    regime: Option<Regime>,
    referee: Referee,
    victims: usize,
    journal: Journal,
    now: Instant,
    pods: BTreeMap<AllocationKey, Arc<Allocation>>,
    created: i64,
    /// The oldest first.
    running: Vec<AllocationKey>,
    leaving: Vec<(Instant, AllocationKey)>,
}

/// No ask here has a class, so none is asked about.
struct NoFilters;

impl Fit for NoFilters {
    fn admitting(&mut self, _: FitClass, nodes: &[NodeName], _: &[DryRunChange]) -> Vec<NodeName> {
        nodes.to_vec()
    }
}

fn cores(count: u8) -> Resources {
    Resources::from_iter([("vcore", i64::from(count) * 1000)])
}

impl Rig {
    fn new(valid: &Valid, nodes: u8) -> Self {
        let mut regime = Regime::default();
        regime.adopt(&valid.plan);
        Self { regime: Some(regime), ..Self::unjudged(valid.config.clone(), nodes) }
    }

    fn unjudged(config: Config, nodes: u8) -> Self {
        let mut rig = Self {
            engine: Engine::new(config),
            regime: None,
            victims: 0,
            referee: Referee::default(),
            journal: Journal::default(),
            now: Instant::default(),
            pods: BTreeMap::new(),
            created: 0,
            running: Vec::new(),
            leaving: Vec::new(),
        };
        for node in (0..nodes).map(|number| NodeName::from(format!("n{number}"))) {
            rig.send(Request::CreateNode { node: node.clone(), capacity: cores(CORES_PER_NODE) });
            rig.send(Request::OpenNode(node));
        }
        rig
    }

    fn send(&mut self, request: Request) {
        self.engine.handle(request, &mut Vec::new());
    }

    fn add_application(&mut self, id: &str, queue: &str) {
        let mut application = Application::default();
        (application.id, application.queue) = (id.into(), queue.into());
        self.send(Request::AddApplication(Arc::new(application)));
    }

    fn ask(&mut self, application: &str, size: u8, priority: i32) {
        let mut ask = Allocation::new(AllocationKey { pod: "".into(), round: 0 }, cores(size));
        (ask.application, ask.priority, ask.may_preempt) =
            (Some(application.into()), priority, true);
        self.submit(ask);
    }

    fn submit(&mut self, mut ask: Allocation) {
        self.created += 1;
        (ask.key.pod, ask.created) =
            (format!("p{}", self.created).into(), UnixSeconds(self.created));
        let ask = Arc::new(ask);
        self.pods.insert(ask.key.clone(), ask.clone());
        self.send(Request::Allocate(ask));
    }

    fn replace(&mut self, key: &AllocationKey, termination: Termination) {
        let Some(pod) = self.pods.remove(key) else { return };
        let release = Release::stopped(key.clone(), pod.application.clone());
        self.send(Request::Release(Release { termination, ..release }));
        self.submit(Allocation::clone(&pod));
    }

    fn run(&mut self, duration: Duration) -> Verdict {
        let end = self.now + duration;
        loop {
            let departure = self.leaving.first().map(|(due, _)| *due);
            let next = self.engine.wake_at().into_iter().chain(departure).min();
            self.now = self.now.max(next.map_or(end, |next| next.min(end)));
            self.engine.set_time(self.now);
            if next.is_none_or(|next| next > end) {
                return Ok(());
            } else if next == departure {
                let (_, victim) = self.leaving.remove(0);
                self.victims += 1;
                self.replace(&victim, Termination::Preempted);
            } else {
                self.advance()?;
            }
        }
    }

    fn advance(&mut self) -> Verdict {
        let (before, mut replies) = (self.engine.clone(), Vec::new());
        self.engine.advance(&mut NoFilters, &mut replies);
        let decision =
            Decision { before: &before, after: &self.engine, replies: &replies, now: self.now };
        if let Some(regime) = &self.regime {
            self.referee.judge(&decision, regime, &mut NoFilters, &mut self.journal)?;
        }
        for reply in replies {
            match reply {
                Reply::Placed { key, .. } => self.running.push(key),
                Reply::Released(release) => self.leaving.push((self.now + GRACE, release.key)),
                _ => {}
            }
        }
        Ok(())
    }
}
