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
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Queue {
    pub guarantee: [Option<i32>; 2],
    pub max: [Option<i32>; 2],
    #[serde(default)]
    pub state: QueueState,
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
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    pub queue: usize,
    pub priority: i32,
    pub pods: Vec<Size>,
    pub kind: Kind,
    #[serde(default)]
    pub topology: Topology,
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
        weighted(0.15, 1..4usize),
    )
        .prop_map(|(queues, nodes, crowd, moves, stream, work_per_step)| History {
            queues,
            nodes,
            crowd,
            moves,
            stream,
            work_per_step,
        })
}

fn queue() -> impl Strategy<Value = Queue> {
    let guarantee = [weighted(0.5, 1..=6), weighted(0.25, 1..=3)];
    (guarantee, [weighted(0.3, 2..=6), weighted(0.1, 1..=3)]).prop_map(|(guarantee, max)| {
        let max = [0, 1].map(|at| max[at].map(|max: i32| max.max(guarantee[at].unwrap_or(0))));
        Queue { guarantee, max, state: QueueState::Active }
    })
}

fn node() -> impl Strategy<Value = Node> {
    ([2..=6, 0..=2], 0..2u8, prop::bool::weighted(0.2)).prop_map(|(size, rack, has_daemon)| Node {
        size,
        rack,
        has_daemon,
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
        1 => prop_oneof![alike(), vec(size(), 2..=3)].prop_map(|pods| (Kind::TaskGroup, pods)),
    ];
    let topology = prop_oneof![5 => Just(Topology::Unconstrained), 1 => Just(Topology::Preferred), 2 => Just(Topology::Required)];
    (0..3usize, prop_oneof![2 => Just(0), 1 => -1..=1], shape, topology).prop_map(
        |(queue, priority, (kind, pods), topology)| {
            let job = Job { pods, kind, ..Job::small(queue, priority) };
            let may_ask = kind != Kind::Plain && job.rule() == Rule::Anywhere;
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
