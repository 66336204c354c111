//! Small, full clusters and what happens in them, as strategies.

use proptest::collection::vec;
use proptest::option::weighted;
use proptest::prelude::*;
use serde::{Deserialize, Serialize};

/// Cores, and GPUs.
pub type Size = [i32; 2];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct History {
    pub queues: [Queue; 3],
    pub nodes: Vec<Node>,
    /// Further nodes of one core, each full with a pod of the highest priority. They sort before the others.
    pub crowd: usize,
    pub moves: Vec<Move>,
    /// The queues of the short pods that come at the end, in turn.
    pub stream: Vec<usize>,
    /// Steps this short make the searches pause.
    #[serde(default)]
    pub work_per_step: Option<usize>,
    /// The root has [`HALF_LIFE`].
    #[serde(default)]
    pub has_half_life: bool,
    /// Of the short pods.
    #[serde(default)]
    pub stream_deadline: Option<u64>,
}

/// This and the next are in seconds.
pub const HALF_LIFE: u64 = 300;
pub const MIN_RUNTIME: u64 = 200;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Queue {
    pub guarantee: [Option<i32>; 2],
    pub max: [Option<i32>; 2],
    #[serde(default)]
    pub state: QueueState,
    #[serde(default)]
    pub options: Options,
}

/// Alicorn's own properties of a queue.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Options {
    pub within_queue: bool,
    pub any_priority: bool,
    /// Of [`MIN_RUNTIME`].
    pub min_runtime: bool,
    pub strict_opt_out: bool,
    pub strict_budgets: bool,
    pub whole_gang: bool,
    pub when_needed: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum QueueState {
    #[default]
    Active,
    Stopped,
    /// By its property.
    Draining,
    /// From the file, so that it drains too.
    Removed,
}

/// The queue that never drains. It gets the jobs of those that do.
pub const LAST_QUEUE: usize = 2;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Node {
    pub size: Size,
    pub rack: u8,
    /// A DaemonSet's pod has one of its cores.
    pub has_daemon: bool,
    #[serde(default)]
    pub has_soft_taint: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    pub queue: usize,
    pub priority: i32,
    pub pods: Vec<Size>,
    pub kind: Kind,
    #[serde(default)]
    pub topology: Topology,
    #[serde(default)]
    pub traits: Traits,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Traits {
    pub opts_out: bool,
    /// A PodDisruptionBudget allows none of its pods to go.
    pub has_budget: bool,
    pub preferred_rack: Option<u8>,
    /// In seconds. Only plain pods have one.
    pub deadline: Option<u64>,
    /// Of its PodGroup.
    pub dialect: Dialect,
    /// Only a PodGroup of one pod has them.
    pub min_cores: Option<i32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Dialect {
    #[default]
    SchedulerPlugins,
    Volcano,
    Kubernetes,
}

/// By Kueue's annotations, for a rack. Only a gang with no other rule has one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Topology {
    #[default]
    Unconstrained,
    Preferred,
    Required,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Kind {
    Plain,
    PodGroup { spare: usize, rule: Rule },
    TaskGroup,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Rule {
    Anywhere,
    OneRack,
    OnePerNode,
}

/// Numbers pick among the running pods, or the nodes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Move {
    Submit(Job),
    /// All are created in the same second.
    SubmitTogether(Vec<Job>),
    Finish(usize),
    /// It ends too, and leaves its gang short.
    Fail(usize),
    /// It is deleted, and stays past its grace period.
    Hang(usize),
    AddNode(Node),
    /// It is deleted and made again, while its pods stay.
    ReplaceNode(usize),
    RefuseNextBind,
    /// From the next bind on, the API server answers most binds with 429 for this many seconds.
    Throttle(u64),
    /// Another scheduler nominates a pod of one core and the highest priority for it, and later gives up.
    Nominate(usize),
    Restart,
    /// The job's queue is stopped, the job is submitted, and later the queue is started again.
    SubmitWhileStopped(Job),
    /// `while_down`: between the end of one process and the start of the next.
    Drain {
        queue: usize,
        by_removal: bool,
        while_down: bool,
    },
}

impl Queue {
    pub fn drains(&self) -> bool {
        matches!(self.state, QueueState::Draining | QueueState::Removed)
    }
}

impl Job {
    /// How many of its pods must start together.
    pub fn least(&self) -> usize {
        match self.kind {
            Kind::Plain => 1,
            Kind::PodGroup { spare, .. } => self.pods.len() - spare,
            Kind::TaskGroup => self.pods.len(),
        }
    }

    /// Of three plain pods, the first owns the others. In any other job all have the same owner.
    pub fn is_driver(&self, pod: &str) -> bool {
        self.kind == Kind::Plain && self.pods.len() == 3 && pod.ends_with("-0")
    }

    /// Pods of one size make one.
    pub fn task_group_of([cores, gpus]: Size) -> String {
        format!("c{cores}g{gpus}")
    }

    /// One pod of one core.
    pub fn small(queue: usize, priority: i32) -> Self {
        Self {
            queue,
            priority,
            pods: vec![[1, 0]],
            kind: Kind::Plain,
            topology: Topology::default(),
            traits: Traits::default(),
        }
    }

    pub fn rule(&self) -> Rule {
        match self.kind {
            _ if self.topology == Topology::Required => Rule::OneRack,
            Kind::PodGroup { rule, .. } => rule,
            Kind::Plain | Kind::TaskGroup => Rule::Anywhere,
        }
    }
}

pub fn history() -> impl Strategy<Value = History> {
    let crowd = prop_oneof![54 => Just(0), 5 => Just(12), 1 => Just(34)];
    (
        [queue(), queue(), queue()],
        vec(node(), 1..=3),
        crowd,
        vec(moves(), 2..12),
        vec(0..3usize, 1..3),
        (weighted(0.15, 1..4usize), prop::bool::weighted(0.15), weighted(0.2, Just(60))),
        weighted(0.04, [0..3usize, 0..3, 0..3]),
    )
        .prop_map(|(queues, mut nodes, crowd, mut moves, stream, rest, backfill)| {
            if let Some(queues) = backfill {
                nodes.truncate(1);
                moves.splice(..0, chance_to_backfill(&nodes[0], queues));
            }
            let (work_per_step, has_half_life, stream_deadline) = rest;
            History {
                queues,
                nodes,
                crowd,
                moves,
                stream,
                work_per_step,
                has_half_life,
                stream_deadline,
            }
        })
}

/// A pod with a late deadline, one that needs the whole node, and a short one. Chance seldom brings those in this order.
fn chance_to_backfill(node: &Node, [early, large, short]: [usize; 3]) -> [Move; 3] {
    let ending = |deadline, job| Job { traits: Traits { deadline, ..Traits::default() }, ..job };
    let whole = vec![[node.size[0] - i32::from(node.has_daemon), 0]];
    [
        ending(Some(5000), Job::small(early, 1)),
        Job { pods: whole, ..Job::small(large, 1) },
        ending(Some(60), Job::small(short, 0)),
    ]
    .map(Move::Submit)
}

fn queue() -> impl Strategy<Value = Queue> {
    let guarantee = [weighted(0.5, 1..=6), weighted(0.25, 1..=3)];
    (guarantee, [weighted(0.3, 2..=6), weighted(0.1, 1..=3)], options()).prop_map(
        |(guarantee, max, options)| {
            let max = [0, 1].map(|at| max[at].map(|max: i32| max.max(guarantee[at].unwrap_or(0))));
            Queue { guarantee, max, state: QueueState::Active, options }
        },
    )
}

fn options() -> impl Strategy<Value = Options> {
    let some = [0.5, 0.4, 0.15, 0.3, 0.3, 0.5, 0.5].map(prop::bool::weighted).prop_map(|it| {
        let [
            within_queue,
            any_priority,
            min_runtime,
            strict_opt_out,
            strict_budgets,
            whole_gang,
            when_needed,
        ] = it;
        Options {
            within_queue,
            any_priority,
            min_runtime,
            strict_opt_out,
            strict_budgets,
            whole_gang,
            when_needed,
        }
    });
    prop_oneof![Just(Options::default()), some]
}

fn node() -> impl Strategy<Value = Node> {
    ([2..=6, 0..=2], 0..2u8, [0.2, 0.1].map(prop::bool::weighted)).prop_map(
        |(size, rack, [has_daemon, has_soft_taint])| Node {
            size,
            rack,
            has_daemon,
            has_soft_taint,
        },
    )
}

fn traits() -> impl Strategy<Value = Traits> {
    let dialect = prop::sample::select(
        &[Dialect::SchedulerPlugins, Dialect::Volcano, Dialect::Kubernetes][..],
    );
    let deadline = weighted(0.5, prop::sample::select(&[60, 500, 5000][..]));
    ([0.07, 0.07].map(prop::bool::weighted), weighted(0.15, 0..2u8), deadline, dialect, 2..=8)
        .prop_map(|([opts_out, has_budget], preferred_rack, deadline, dialect, cores)| Traits {
            opts_out,
            has_budget,
            preferred_rack,
            deadline,
            dialect,
            min_cores: Some(cores),
        })
}

fn size() -> impl Strategy<Value = Size> {
    let cores = prop_oneof![3 => Just(1), 3 => 2..=3, 1 => 4..=6];
    (cores, prop_oneof![3 => Just(0), 1 => 1..=2]).prop_map(|(cores, gpus)| [cores, gpus])
}

fn job() -> impl Strategy<Value = Job> {
    let rule = prop_oneof![3 => Just(Rule::Anywhere), 1 => Just(Rule::OneRack), 1 => Just(Rule::OnePerNode)];
    let alike = || (size(), 2..=3usize).prop_map(|(size, count)| vec![size; count]);
    let pod_group = (prop_oneof![alike(), vec(size(), 2..=4)], prop::bool::weighted(0.25), rule)
        .prop_map(|(pods, has_spare, rule)| {
            (Kind::PodGroup { spare: (has_spare && pods.len() > 2).into(), rule }, pods)
        });
    let shape = prop_oneof![
        4 => size().prop_map(|size| (Kind::Plain, vec![size])),
        2 => alike().prop_map(|pods| (Kind::Plain, pods)),
        4 => pod_group,
        1 => Just((Kind::PodGroup { spare: 0, rule: Rule::Anywhere }, vec![[1, 0]])),
        1 => prop_oneof![alike(), vec(size(), 2..=3)].prop_map(|pods| (Kind::TaskGroup, pods)),
    ];
    let topology = prop_oneof![5 => Just(Topology::Unconstrained), 1 => Just(Topology::Preferred), 2 => Just(Topology::Required)];
    (0..3usize, prop_oneof![2 => Just(0), 1 => -1..=1], shape, topology, traits()).prop_map(
        |(queue, priority, (kind, pods), topology, mut traits)| {
            traits.deadline.take_if(|_| kind != Kind::Plain);
            traits.min_cores.take_if(|_| kind == Kind::Plain || pods.len() > 1);
            let job = Job { pods, kind, traits, ..Job::small(queue, priority) };
            let may_ask = job.least() > 1 && job.rule() == Rule::Anywhere;
            if may_ask { Job { topology, ..job } } else { job }
        },
    )
}

fn moves() -> impl Strategy<Value = Move> {
    prop_oneof![
        20 => job().prop_map(Move::Submit),
        4 => vec(job(), 2..=3).prop_map(Move::SubmitTogether),
        4 => (0..16usize).prop_map(Move::Finish),
        2 => (0..16usize).prop_map(Move::Fail),
        1 => (0..16usize).prop_map(Move::Hang),
        1 => node().prop_map(Move::AddNode),
        1 => (0..4usize).prop_map(Move::ReplaceNode),
        2 => Just(Move::RefuseNextBind),
        2 => (1..400u64).prop_map(Move::Throttle),
        1 => (0..4usize).prop_map(Move::Nominate),
        2 => Just(Move::Restart),
        1 => job().prop_map(Move::SubmitWhileStopped),
        1 => (0..LAST_QUEUE, any::<bool>(), any::<bool>())
            .prop_map(|(queue, by_removal, while_down)| Move::Drain { queue, by_removal, while_down }),
    ]
}
