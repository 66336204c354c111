//! What every part needs to get work done: effects, timers, the work queue, throttles and back-off.

mod backoff;
mod queue;
mod throttle;

use std::fmt::Display;

use im::OrdSet;

use crate::effect::{Effect, EventReason};
use crate::event::Kind;
use crate::meter::Meter;
use crate::model::{
    ApplicationId, ClaimId, Instant, NamespaceName, NodeName, Pod, PriorityClassName, Text,
    WorkloadId,
};
use crate::si::Request;
pub use backoff::Backoff;
pub use queue::{PodKey, PodSet, Task, WorkQueue};
pub use throttle::{Serial, Throttle};

/// What has happened in one part, and may concern others. `wake.rs` says whom.
#[derive(Clone)]
pub enum Change {
    Node(NodeName),
    /// It has another UID or size, or has come or gone.
    NodeReplacedOrResized(NodeName),
    NodeAccepted(NodeName),
    NodeRejected(NodeName),
    Namespace(NamespaceName),
    /// With the claims that it concerns.
    Storage(Vec<ClaimId>),
    ResourceClaim(ClaimId),
    /// Something that bears on what any claim counts as.
    DeviceClasses,
    /// `None` for all nodes.
    DevicesOfNode(Option<NodeName>),
    /// Devices that were about to be free now are, or are not going to be.
    ReleaseEnded,
    PriorityClass(PriorityClassName),
    /// For the first time.
    PriorityClassesListed,
    Workload(WorkloadId),
    /// Its list has started or failed.
    Source(Kind),
    Listed(Kind),
    /// A label has begun to matter, so that pods of one fit class may now differ.
    ClassesSplit,
    ApplicationPods(ApplicationId),
    ApplicationAnswered(ApplicationId),
    ApplicationRemoved(ApplicationId),
    /// Its members, placeholders or requests.
    Gang(ApplicationId),
    GangPhase(ApplicationId),
    /// Whether, or why, it holds its pods back, or whether they count towards it.
    GangBlock(ApplicationId),
    /// The engine may have lost track of one of the gang's asks, which are to be sent again at this time.
    ReplacementUnconfirmed(ApplicationId, Instant),
    PodGroupMembers(WorkloadId),
    PodGroupPhase(WorkloadId),
    /// This and the next: the engine, if there is one, holds nothing.
    EngineConnected,
    EngineLost,
    Recovered,
    SummariesOutdated,
}

/// The one thing, other than itself, that a part may write to.
#[derive(Clone, Default)]
pub struct Outbox {
    now: Instant,
    /// This and `changes` are empty between steps.
    effects: Vec<Effect>,
    changes: Vec<Change>,
    /// A timer need not be cancelled: reconciling what needs nothing does nothing.
    timers: OrdSet<(Instant, Task)>,
    meter: Meter,
}

impl Outbox {
    pub fn now(&self) -> Instant {
        self.now
    }

    pub fn set_time(&mut self, now: Instant) {
        self.now = self.now.max(now);
    }

    /// For work that visits more than a few things.
    pub fn meter(&mut self) -> &mut Meter {
        &mut self.meter
    }

    pub fn push(&mut self, effect: Effect) {
        self.effects.push(effect);
    }

    pub fn send(&mut self, request: Request) {
        self.push(Effect::Engine(request));
    }

    pub fn announce(&mut self, pod: &Pod, reason: EventReason, message: Text) {
        self.push(Effect::Announce { pod: pod.reference(), reason, message });
    }

    pub fn warn(&mut self, message: impl Display) {
        self.push(Effect::Warn(message.to_string().into()));
    }

    pub fn take_effects(&mut self) -> impl Iterator<Item = Effect> {
        self.effects.drain(..)
    }

    pub fn changed(&mut self, change: Change) {
        self.changes.push(change);
    }

    pub fn take_change(&mut self) -> Option<Change> {
        self.changes.pop()
    }

    pub fn at(&mut self, due: Instant, task: Task) {
        self.timers.insert((due, task));
    }

    /// For a timer that may be too far off to be left to run out.
    pub fn move_timer(&mut self, from: Option<Instant>, to: Option<Instant>, task: Task) {
        if from != to {
            from.and_then(|due| self.timers.remove(&(due, task.clone())));
            to.inspect(|due| self.at(*due, task));
        }
    }

    pub fn next_timer(&self) -> Option<Instant> {
        self.timers.get_min().map(|(due, _)| *due)
    }

    pub fn take_timer(&mut self) -> Option<Task> {
        self.timers.remove_min().map(|(_, task)| task)
    }
}
