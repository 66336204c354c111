//! The vocabulary of histories.

use alicorn_core::Kind;
use alicorn_core::si::Stream;
use serde::{Deserialize, Serialize};

use super::{GangMove, GangTrait, StorageMove};

/// Stands for a name. Objects created in the same slot have the same name.
pub(crate) type Slot = u8;

/// After each move, every channel that is not stalled delivers until all is quiet.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Move {
    /// First deletes any object of that name. Even slots are in one namespace, odd slots in another.
    CreatePod(Slot, Vec<PodTrait>),
    ChangePod(Slot, PodChange),
    DeletePod(Slot),
    /// First deletes any object of that name.
    CreateNode(Slot, Vec<NodeTrait>),
    ChangeNode(Slot, NodeTrait),
    DeleteNode(Slot),
    LabelNamespace {
        namespace: Slot,
        team: u8,
    },
    /// Its pods go first.
    DeleteNamespace(Slot),
    /// Loads one of the queue plans.
    Configure(u8),
    Storage(StorageMove),
    Gang(GangMove),
    /// Whether the one PriorityClass allows preemption. `None` deletes it.
    SetPriorityClass(Option<bool>),
    /// What the namespace's budget for colour 0 allows. `None` deletes it.
    SetBudget(Slot, Option<u8>),
    /// Whether a controller makes a new pod for each that is evicted.
    ReplaceVictims(bool),

    Stall(Channel),
    /// Lets one item through, stalled or not.
    Deliver(Channel),
    Resume(Channel),
    /// Sends the first item to the back, if the channel guarantees no order.
    Overtake(Channel),
    /// Only this many deliveries follow the next move, so that the one after comes in mid-flight.
    Interrupt(u8),
    /// Seeds the order in which channels take turns.
    Shuffle(u8),
    /// Undelivered changes to each name collapse into the last.
    Merge(Kind),
    /// The last that was heard of one name is said again.
    Repeat(Kind, u8),
    /// The watch expires and loses what it had not delivered. The number decides the order of the new list.
    Relist(Kind, u8),
    /// Decides what becomes of one more call to the API server.
    NextCall(Fate),
    Wait {
        millis: u32,
    },

    /// A new process takes over. The old one's writes may still land.
    Crash,
    CrashEngine,
    /// The process hears that it is to end, and ends after the next move.
    ShutDown,
    Follow,
    Lead,
    /// Only the adversarial engine has quirks.
    Engine(Quirk),
    /// Ends all faults, and checks what must then hold. Every history ends with this.
    Heal,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Channel {
    Watch(Kind),
    /// The volume controller and the provisioner.
    Controller,
    /// Stops and removes the pods that the scheduler has deleted.
    Kubelet,
    /// Binds, reads and other writes on their way to the API server.
    Calls,
    Answers,
    /// The scheduler's timers and unfinished work.
    Ticks,
    /// The registration with a remote engine.
    Connection,
    ToEngine(#[serde(with = "StreamName")] Stream),
    /// A remote engine's search for placements.
    EngineWork,
    FromEngine(#[serde(with = "StreamName")] Stream),
}

impl Channel {
    pub const LOCAL: &[Self] = &[
        Self::Ticks,
        Self::Watch(Kind::Namespaces),
        Self::Watch(Kind::Nodes),
        Self::Watch(Kind::Pods),
        Self::Calls,
        Self::Answers,
    ];

    pub const PREEMPTION: &[Self] =
        &[Self::Watch(Kind::PriorityClasses), Self::Watch(Kind::Budgets), Self::Kubelet];

    pub const WORKLOADS: &[Self] =
        &[Self::Watch(Kind::PodGroups), Self::Watch(Kind::SparkApplications)];

    pub const STORAGE: &[Self] = &[
        Self::Watch(Kind::Claims),
        Self::Watch(Kind::Volumes),
        Self::Watch(Kind::StorageClasses),
        Self::Watch(Kind::CsiNodes),
        Self::Watch(Kind::CsiDrivers),
        Self::Watch(Kind::StorageCapacities),
        Self::Watch(Kind::VolumeAttachments),
        Self::Controller,
    ];

    pub const REMOTE: &[Self] = &[
        Self::Connection,
        Self::ToEngine(Stream::Node),
        Self::ToEngine(Stream::Application),
        Self::ToEngine(Stream::Allocation),
        Self::ToEngine(Stream::Companion),
        Self::FromEngine(Stream::Node),
        Self::FromEngine(Stream::Application),
        Self::FromEngine(Stream::Allocation),
        Self::FromEngine(Stream::Companion),
        Self::EngineWork,
    ];
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Stream")]
enum StreamName {
    Node,
    Application,
    Allocation,
    Companion,
}

/// How a call goes wrong. A read simply fails, whichever it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Fate {
    Refused,
    /// The caller times out, and nothing is written.
    Lost,
    /// The write lands, and the caller times out.
    Unanswered,
    /// The caller times out, and the write lands this long after it was sent, within the server's limit.
    Late {
        seconds: u8,
    },
}

/// How a pod differs from a pending own pod of application 0 that asks for one core.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum PodTrait {
    Foreign,
    Static,
    OnNode(Slot),
    Cpu(u8),
    Gpu,
    /// Of the 64 that a node has.
    Memory(u8),
    Unreadable,
    App(u8),
    Queue(u8),
    User(u8),
    Priority(u8),
    NegativePriority,
    DaemonOf(Slot),
    OptsOut,
    InPriorityClass,
    NeverPreempts,
    Gated,
    Unsupported,
    Invalid,
    /// The label that other pods' terms select. Every pod has one. From 2 on, it has another key.
    Colour(u8),
    InZone(u8),
    NotInZone(u8),
    Zone(ZoneTest),
    PinnedTo(Slot),
    ToleratesTaint,
    ToleratesCordon,
    NeedsFeature,
    /// One host port: on every address for 0, otherwise on that one.
    Port(u8),
    /// One of the claims of its namespace.
    Claim(u8),
    /// The one inline disk that there is.
    Disk {
        read_only: bool,
    },
    Gang(GangTrait),
    Near(Term),
    Apart(Term),
    Spread {
        colour: u8,
        by: Topology,
        /// Above a `maxSkew` of 1.
        #[serde(default)]
        extra_skew: u8,
        min_domains: u8,
        honours_affinity: bool,
        honours_taints: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Term {
    pub colour: u8,
    pub by: Topology,
    pub among: Reach,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Topology {
    Host,
    Zone,
}

/// On the node's zone label, which is a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum ZoneTest {
    Exists,
    DoesNotExist,
    Above(u8),
    Below(u8),
}

/// The namespaces in which a term looks for pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Reach {
    Own,
    All,
    Team(u8),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum PodChange {
    Finish,
    /// It gets a deletion timestamp.
    Terminate,
    Ungate,
    Resize(u8),
    /// Its request can no longer be read.
    Garble,
    Recolour(u8),
    Tolerate,
    /// Its application label is edited.
    JoinApp(u8),
    /// Another scheduler binds it, whether or not it fits.
    RivalBinds(Slot),
}

/// How a node differs from an open one in zone 0 with four cores.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum NodeTrait {
    Cpu(u8),
    Gpus(u8),
    MaxPods(u8),
    Zone(u8),
    NoZone,
    Cordoned(bool),
    Tainted(bool),
    TaintedNoExecute,
    HasFeature(bool),
}

/// Something that the protocol lets an engine do. Numbers pick among whatever it holds at the time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Quirk {
    /// Places an ask with no regard for room, fit or draining.
    Misplace {
        ask: u8,
        node: u8,
    },
    /// Places the ask that was last withdrawn, as if the withdrawal had come too late.
    PlaceWithdrawn {
        node: u8,
    },
    Preempt(u8),
    TimeOut(u8),
    RepeatRelease,
    /// Applications with nothing left complete without the usual wait.
    Complete,
    Fail(u8),
    /// Ended applications leave the partition now.
    Sweep,
    /// An earlier application of the same name reports a state.
    StaleUpdate {
        app: u8,
        state: u8,
    },
    RejectNextNode,
    RejectNextApplication,
}
