//! The scheduler interface: what a shim and an engine say to each other, as plain types.
//!
//! These are the messages of YuniKorn's `si.v1`, one item at a time, and the few that it lacks: questions about fit,
//! hints to try again, and why an ask waits. Each [`Stream`] keeps its own order, and nothing orders one against
//! another.

mod fit;
mod pending_reason;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::{
    ActiveDeadline, ApplicationId, Labels, NamespaceName, NodeName, PodName, PodUid, Resources,
    Text, UnixSeconds, User,
};
pub(crate) use fit::{Assumed, LocalFit, Score};
pub use fit::{Disruption, DryRunChange, Fit, FitClass};
pub use pending_reason::{LimitOwner, PendingReason};
// Released names.
pub use {
    DryRunChange as Supposition, GangRef as GangTie, LimitOwner as Holder,
    PendingReason as Shortage,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stream {
    Node,
    Application,
    Allocation,
    /// Carries what `si.v1` has no RPC for.
    Companion,
}

/// From the shim to the engine.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Request {
    /// The node starts drained. This is the only node request that is answered.
    CreateNode {
        node: NodeName,
        capacity: Resources,
    },
    ResizeNode {
        node: NodeName,
        capacity: Resources,
    },
    DrainNode(NodeName),
    OpenNode(NodeName),
    /// Releases whatever is allocated on the node.
    RemoveNode(NodeName),
    AddApplication(Arc<Application>),
    RemoveApplication(ApplicationId),
    /// Without a node, an ask. With one, a fact that the engine records unchecked. A known key takes the new
    /// `resources`, `member_of`, `state`, `min_resources` and `active_deadline`.
    Allocate(Arc<Allocation>),
    Release(Release),
    /// An earlier "no" from [`Fit`] may now be a "yes".
    Reconsider(Scope),
    /// The application's placeholders have had their time, and are being removed. This only changes what is reported.
    GangTimedOut {
        application: ApplicationId,
        kind: GangTimeOut,
    },
}

impl Request {
    pub fn stream(&self) -> Stream {
        match self {
            Self::CreateNode { .. } | Self::ResizeNode { .. } => Stream::Node,
            Self::DrainNode(_) | Self::OpenNode(_) | Self::RemoveNode(_) => Stream::Node,
            Self::AddApplication(_) | Self::RemoveApplication(_) => Stream::Application,
            Self::Allocate(_) | Self::Release(_) => Stream::Allocation,
            Self::Reconsider(_) | Self::GangTimedOut { .. } => Stream::Companion,
        }
    }
}

/// Which of a gang's time-outs has run out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum GangTimeOut {
    /// It was not satisfied, and its members fail.
    Hard,
    /// It was not satisfied, and its members are scheduled one by one.
    Soft,
    /// It was satisfied, and has left placeholders unused.
    Unused,
}

/// From the engine to the shim. Replies name no request, so the shim matches them by key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Reply {
    NodeAccepted(NodeName),
    NodeRejected {
        node: NodeName,
        reason: Text,
    },
    ApplicationAccepted(ApplicationId),
    ApplicationRejected {
        application: ApplicationId,
        reason: Text,
    },
    ApplicationUpdated {
        application: ApplicationId,
        state: ApplicationState,
    },
    /// The engine chose a node for an ask, or recorded an application's allocation that came with one.
    Placed {
        key: AllocationKey,
        application: ApplicationId,
        node: NodeName,
    },
    Released(Release),
    AllocationRejected {
        key: AllocationKey,
        reason: Text,
    },
    /// An ask was tried and has to wait. Sent again only when the cause changes.
    Stuck {
        key: AllocationKey,
        cause: PendingReason,
    },
    /// The allocation would have been preempted, but for the cap on evictions.
    Spared {
        key: AllocationKey,
        message: Text,
    },
    /// Whether the application's queue has `alicorn.gang.placeholders: when-needed`. It is sent before the application
    /// is accepted, if so, and when that changes. Only the built-in engine's reaches the shim.
    PlaceholdersWhenNeeded(ApplicationId, bool),
    /// For the log. The engine has met a mistake of its own, and goes on.
    Warning(Text),
}

impl Reply {
    pub fn stream(&self) -> Stream {
        match self {
            Self::NodeAccepted(_) | Self::NodeRejected { .. } => Stream::Node,
            Self::ApplicationAccepted(_) | Self::ApplicationRejected { .. } => Stream::Application,
            Self::ApplicationUpdated { .. } => Stream::Application,
            Self::Placed { .. } | Self::Released(_) | Self::AllocationRejected { .. } => {
                Stream::Allocation
            }
            Self::Stuck { .. } | Self::Spared { .. } | Self::Warning(_) => Stream::Companion,
            Self::PlaceholdersWhenNeeded(..) => Stream::Companion,
        }
    }
}

/// What the reason for a rejected allocation contains if its application is unknown. `si.v1` has no error codes.
pub const UNKNOWN_APPLICATION: &str = "failed to find application";

/// How the message of a [`Termination::Timeout`] begins if nothing has timed out, and the placeholder is only of no use
/// to a member. Apache's core has the same words.
pub(crate) const UNUSABLE_PLACEHOLDER: &str = "cancel placeholder";

/// Names one allocation, and is never used for another.
///
/// A pod that has to be sent again gets the next round. A late reply about an earlier round can then never be taken
/// for news about the present one. The first round is spelt as the bare UID, as in YuniKorn.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct AllocationKey {
    pub pod: PodUid,
    pub round: u32,
}

impl fmt::Display for AllocationKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.round {
            0 => write!(f, "{}", self.pod),
            round => write!(f, "{}.{round}", self.pod),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Application {
    pub id: ApplicationId,
    /// The queue asked for, or empty.
    pub queue: Text,
    pub user: User,
    pub tags: Labels,
    pub created: UnixSeconds,
    /// It has a running pod, so it must be taken even if no rule places it.
    pub forced: bool,
    pub placeholders: Option<Placeholders>,
}

/// What an application's task groups come to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Placeholders {
    pub total: Resources,
    /// This and the style are for engines that time gangs out. The built-in one leaves that to the shim.
    pub timeout: Duration,
    pub is_hard: bool,
}

/// The gang of an allocation, which may span applications: none is placed unless `size` of them can be.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GangRef {
    pub name: Text,
    pub size: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ApplicationState {
    Accepted,
    Running,
    Completing,
    Completed,
    Failing,
    Failed,
    Resuming,
    Expired,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Allocation {
    pub key: AllocationKey,
    /// `None` for a foreign pod, which takes room on its node and counts in no queue.
    pub application: Option<ApplicationId>,
    pub node: Option<NodeName>,
    pub resources: Resources,
    pub priority: i32,
    /// What to ask [`Fit`] about. An ask without a class may go to any node that has room.
    pub class: Option<FitClass>,
    /// It may go to a drained node, as a DaemonSet's pod may.
    pub tolerates_drain: bool,
    /// The one node that a DaemonSet's pod is for. Such an allocation is never a victim.
    pub required_node: Option<NodeName>,
    /// It is its application's first pod, such as a Spark driver.
    pub is_originator: bool,
    /// If not, it is a victim only where no other will do.
    pub allows_preemption: bool,
    pub may_preempt: bool,
    pub gang: Option<GangRef>,
    /// Empty if it has none. A real ask takes the place of a placeholder of its application and task group.
    pub task_group: Text,
    pub is_placeholder: bool,
    pub created: UnixSeconds,
    pub namespace: NamespaceName,
    pub pod_name: PodName,
    pub labels: Labels,
    pub is_static: bool,
    /// The gang that it counts towards, also once that has started.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub member_of: Option<GangRef>,
    #[serde(default, skip_serializing_if = "crate::sign::is_default")]
    pub state: PodState,
    /// The UID of its pod's owner, or empty.
    #[serde(default, skip_serializing_if = "Text::is_empty")]
    pub owner: Text,
    /// When its pod got its node, if that was before it was sent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bound_at: Option<UnixSeconds>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub active_deadline: Option<ActiveDeadline>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub min_resources: Option<Arc<MinResources>>,
}

/// What must be free before the first pod of a PodGroup is placed.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct MinResources {
    pub(crate) group: Text,
    pub(crate) resources: Resources,
}

/// What an engine should know of a pod that is sent with a node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum PodState {
    #[default]
    Ordinary,
    /// It is not expected to leave: it is a DaemonSet's, or is still there after its grace period.
    Permanent,
    Terminating,
    /// Its node is not known. It counts in its queue all the same.
    Orphan,
    /// Another scheduler has nominated it for the node. Only an ask of a higher priority may take its room.
    Nominated,
}

impl Allocation {
    /// A foreign allocation with no node and no tags, for the caller to fill in.
    pub fn new(key: AllocationKey, resources: Resources) -> Self {
        Self {
            key,
            application: None,
            node: None,
            resources,
            priority: 0,
            class: None,
            tolerates_drain: false,
            required_node: None,
            is_originator: false,
            allows_preemption: false,
            may_preempt: false,
            gang: None,
            task_group: Text::default(),
            is_placeholder: false,
            created: UnixSeconds::default(),
            namespace: NamespaceName::default(),
            pod_name: PodName::default(),
            labels: Labels::default(),
            is_static: false,
            member_of: None,
            state: PodState::Ordinary,
            owner: Text::default(),
            bound_at: None,
            active_deadline: None,
            min_resources: None,
        }
    }

    /// Whether waiting would never free its room.
    pub(crate) fn is_permanent(&self) -> bool {
        self.is_static || self.required_node.is_some() || self.state == PodState::Permanent
    }

    /// Whether it may need the first pod of its application, as an executor needs its driver. The pods of one Job do
    /// not, and the members of one task group or PodGroup need each other alike.
    pub(crate) fn may_depend_on(&self, first: &Self) -> bool {
        let is_peer = self.member_of.is_some()
            && (&self.member_of, &self.task_group) == (&first.member_of, &first.task_group);
        !is_peer && (self.owner.is_empty() || self.owner != first.owner)
    }

    /// Its pod, as `namespace/name`.
    pub(crate) fn pod(&self) -> Text {
        format!("{}/{}", self.namespace, self.pod_name).into()
    }

    pub(crate) fn is_in_gang(&self, name: &Option<Text>) -> bool {
        self.gang.as_ref().is_some_and(|gang| Some(&gang.name) == name.as_ref())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Release {
    pub key: AllocationKey,
    pub application: Option<ApplicationId>,
    pub termination: Termination,
    /// Why, for the pod's Event. Empty if the shim starts the release.
    pub message: Text,
}

impl Release {
    /// The shim's own release, or the engine's echo of it.
    pub fn stopped(key: AllocationKey, application: Option<ApplicationId>) -> Self {
        Self { key, application, termination: Termination::StoppedByShim, message: Text::default() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Termination {
    StoppedByShim,
    /// This and the rest start at the engine, which holds the resources until the shim sends the same back.
    Timeout,
    Preempted,
    PlaceholderReplaced,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Scope {
    /// Every class, on this node.
    Node(NodeName),
    /// This class, on every node.
    Class(FitClass),
}
