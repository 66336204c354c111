//! Everything that can happen to the scheduler.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::engine::Config;
use crate::model::{Instant, Namespace, NamespaceName, Node, NodeName, NodeUid, Pod, PodUid, Text};
use crate::si::Reply;

/// An input to [`step`](crate::step).
///
/// A cluster event says how an object looks now, never what changed. Events of one [`Kind`] must come in the order in
/// which they happened; any may be merged with a later one, or repeated.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Event {
    /// Sets the time, and resumes unfinished work. Due at [`State::wake_at`](crate::State::wake_at), and before any
    /// other event once the clock has moved.
    Tick(Instant),
    /// Start scheduling. Only lists that start after this count towards the first bind.
    Lead,
    /// Stop writing, and go on observing.
    Follow,
    Configured(Config),

    /// A consistent list begins. Its objects follow as `…Seen`. A list that fails half-way simply starts again.
    ListStarted(Kind),
    /// Whatever was not seen since the list started is gone.
    ListFinished(Kind),
    PodSeen(Arc<Pod>),
    PodGone(PodUid),
    NodeSeen(Arc<Node>),
    NodeGone {
        name: NodeName,
        uid: NodeUid,
    },
    NamespaceSeen(Arc<Namespace>),
    NamespaceGone(NamespaceName),

    /// Every [`Effect::Bind`](crate::Effect::Bind) gets exactly one.
    BindAnswered {
        attempt: Attempt,
        outcome: BindOutcome,
    },
    /// Every [`Effect::ReadPod`](crate::Effect::ReadPod) gets exactly one.
    ReadAnswered {
        attempt: Attempt,
        outcome: ReadOutcome,
    },

    /// A remote engine has registered us, and holds nothing. No reply from an earlier connection may follow.
    EngineConnected,
    EngineLost,
    EngineReplied(Reply),
}

/// A kind of object that is listed and watched.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Kind {
    Pods,
    Nodes,
    Namespaces,
}

impl Kind {
    /// Nothing is bound until each of these has been listed.
    pub const REQUIRED: &[Self] = &[Self::Pods, Self::Nodes, Self::Namespaces];
}

/// Names one request to the API server, so that its outcome cannot be taken for another's.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Attempt {
    pub pod: PodUid,
    pub serial: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum BindOutcome {
    /// The pod has a node: the server said 201, or that it is already assigned.
    Assigned,
    /// This request certainly did nothing: any other 4xx, or no connection was made.
    Refused(Text),
    /// The write may have landed, or may yet: a time-out, a 5xx or a lost connection.
    Unknown(Text),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ReadOutcome {
    Assigned,
    Unassigned,
    /// No pod has that name and UID.
    Gone,
    Failed(Text),
}
