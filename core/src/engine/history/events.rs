//! A ring of the latest events. Each is kept as a few pointers, and becomes the interface's `EventRecord` when read.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use serde::Serialize;

use super::ApplicationStage;
use crate::engine::config::policy::{Bounds, QueuePolicy};
use crate::engine::ledger::{NodeChange, Origin, QueueChange};
use crate::model::{self, Amount, ApplicationId, Instant, NodeName, QueuePath, ResourceName, Text};
use crate::si::{Allocation, ApplicationState, LimitOwner, PendingReason, Termination};
use crate::sign::Sign;

/// A pod that comes, runs and goes makes five.
pub const EVENTS_KEPT: usize = 1 << 15;

#[derive(Clone, Default)]
pub struct Events {
    ring: im::Vector<(Instant, EngineEvent)>,
    /// How many have left the ring, and so the id of its first.
    dropped: u64,
}

#[derive(Clone)]
pub enum EngineEvent {
    Node(NodeName, NodeChange),
    OnNode(Arc<Allocation>, NodeName, Sign),
    Ask(Arc<Allocation>, Sign),
    AskTimedOut(Arc<Allocation>),
    Placed(Arc<Allocation>),
    Released(Arc<Allocation>, Termination),
    Waits(Arc<Allocation>, Arc<PendingReason>),
    Remark(Arc<Allocation>, Text),
    Application(ApplicationId, ApplicationStage),
    Rejected(ApplicationId, Text),
    ApplicationRemoved(ApplicationId),
    /// `maxapplications` has begun to hold the application back, or has ceased to.
    HeldBack(ApplicationId, LimitKind, Sign),
    /// With the number of victims.
    QuotaPreemption(QueuePath, Arc<QueuePolicy>, usize),
    Queue(QueuePath, QueueChange),
    InQueue(QueuePath, ApplicationId, Sign),
}

#[derive(Clone, Copy, PartialEq)]
pub enum LimitKind {
    Queue,
    UserOrGroup,
}

impl LimitKind {
    pub fn of(owner: &LimitOwner) -> Self {
        if *owner == LimitOwner::Queue { Self::Queue } else { Self::UserOrGroup }
    }
}

impl Events {
    pub fn push(&mut self, now: Instant, event: EngineEvent) {
        if self.ring.len() == EVENTS_KEPT {
            self.ring.pop_front();
            self.dropped += 1;
        }
        self.ring.push_back((now, event));
    }

    pub fn ids(&self) -> Range<u64> {
        self.dropped..self.dropped + self.ring.len() as u64
    }

    pub fn since(&self, first: u64) -> impl Iterator<Item = EventRecord> {
        let Events { ring, dropped } = self;
        let start = first.checked_sub(*dropped).and_then(|index| usize::try_from(index).ok());
        let kept = (start.unwrap_or(ring.len())..ring.len()).filter_map(|index| ring.get(index));
        kept.map(|(at, event)| EventRecord {
            timestamp_nano: model::narrow(Amount::from(at.0) * 1_000_000),
            ..event.record()
        })
    }
}

/// It serialises as YuniKorn's REST API has it, with the interface's numbers for its enums.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct EventRecord {
    r#type: u16,
    #[serde(rename = "objectID")]
    object: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    message: String,
    timestamp_nano: i64,
    #[serde(skip_serializing_if = "is_none")]
    event_change_type: u16,
    #[serde(skip_serializing_if = "is_none")]
    event_change_detail: u16,
    #[serde(rename = "referenceID", skip_serializing_if = "String::is_empty")]
    reference: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    resource: Option<Resource>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
struct Resource {
    resources: BTreeMap<ResourceName, Quantity>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
struct Quantity {
    value: i64,
}

/// The interface's enums, under its own names.
mod code {
    pub const NONE: u16 = 0;

    pub const REQUEST: u16 = 1;
    pub const APP: u16 = 2;
    pub const NODE: u16 = 3;
    pub const QUEUE: u16 = 4;

    pub const SET: u16 = 1;
    pub const ADD: u16 = 2;
    pub const REMOVE: u16 = 3;

    pub const REQUEST_CANCEL: u16 = 100;
    pub const REQUEST_TIMEOUT: u16 = 102;
    pub const APP_ALLOC: u16 = 200;
    pub const APP_REQUEST: u16 = 201;
    pub const APP_REJECT: u16 = 202;
    pub const APP_NEW: u16 = 203;
    pub const APP_ACCEPTED: u16 = 204;
    pub const APP_RUNNING: u16 = 206;
    pub const APP_COMPLETING: u16 = 207;
    pub const APP_COMPLETED: u16 = 208;
    pub const APP_FAILING: u16 = 209;
    pub const APP_FAILED: u16 = 210;
    pub const APP_RESUMING: u16 = 211;
    pub const APP_EXPIRED: u16 = 212;
    pub const APP_CANNOTRUN_QUEUE: u16 = 213;
    pub const APP_RUNNABLE_QUEUE: u16 = 214;
    pub const APP_CANNOTRUN_QUOTA: u16 = 215;
    pub const APP_RUNNABLE_QUOTA: u16 = 216;
    pub const NODE_DECOMISSION: u16 = 300;
    pub const NODE_SCHEDULABLE: u16 = 302;
    pub const NODE_ALLOC: u16 = 303;
    pub const NODE_CAPACITY: u16 = 304;
    pub const QUEUE_DYNAMIC: u16 = 401;
    pub const QUEUE_MAX: u16 = 403;
    pub const QUEUE_GUARANTEED: u16 = 404;
    pub const QUEUE_APP: u16 = 405;
    pub const QUEUE_PREEMPTION: u16 = 407;
    pub const ALLOC_CANCEL: u16 = 500;
    pub const ALLOC_PREEMPT: u16 = 501;
    pub const ALLOC_TIMEOUT: u16 = 502;
    pub const ALLOC_REPLACED: u16 = 503;
}
use code::*;

fn is_none(code: &u16) -> bool {
    *code == NONE
}

impl EngineEvent {
    fn record(&self) -> EventRecord {
        use NodeChange::{Added, Removed, Resized, Schedulable};
        use QueueChange::{Exists, Guaranteed, Max};
        let new = |r#type, object: &str, event_change_type, event_change_detail| EventRecord {
            r#type,
            object: object.into(),
            event_change_type,
            event_change_detail,
            ..EventRecord::default()
        };
        let change = |sign: &Sign| if *sign == Sign::Added { ADD } else { REMOVE };
        let owner = |allocation: &Allocation| allocation.application.clone().unwrap_or_default();
        let of_node = |node: &NodeName, change, detail| new(NODE, node.as_str(), change, detail);
        let of_queue = |path: &QueuePath, change, detail| new(QUEUE, path.as_str(), change, detail);
        let of_owner = |allocation, change, detail| {
            new(APP, owner(allocation).as_str(), change, detail).about(allocation)
        };
        let of_request = |allocation: &Allocation| EventRecord {
            reference: owner(allocation).to_string(),
            ..new(REQUEST, &allocation.key.to_string(), NONE, NONE).about(allocation)
        };
        match self {
            Self::Node(node, how) => match how {
                Added(capacity) => of_node(node, ADD, NONE)
                    .sized(capacity.iter())
                    .saying("Node added to the scheduler"),
                Resized(capacity) => of_node(node, SET, NODE_CAPACITY).sized(capacity.iter()),
                Schedulable(is_open) => {
                    of_node(node, SET, NODE_SCHEDULABLE).saying(format!("schedulable: {is_open}"))
                }
                Removed => of_node(node, REMOVE, NODE_DECOMISSION)
                    .saying("Node removed from the scheduler"),
            },
            Self::OnNode(it, node, sign) => of_node(node, change(sign), NODE_ALLOC).about(it),
            Self::Ask(ask, Sign::Added) => of_owner(ask, ADD, APP_REQUEST),
            Self::Ask(ask, Sign::Removed) => of_owner(ask, REMOVE, REQUEST_CANCEL),
            Self::AskTimedOut(ask) => of_owner(ask, REMOVE, REQUEST_TIMEOUT),
            Self::Placed(allocation) => of_owner(allocation, ADD, APP_ALLOC),
            Self::Released(it, why) => of_owner(it, REMOVE, termination_detail(*why)),
            Self::Waits(ask, reason) => of_request(ask).saying(describe_wait(ask, reason)),
            Self::Remark(allocation, message) => of_request(allocation).saying(message),
            Self::Application(id, stage) => {
                let change = if *stage == ApplicationStage::New { ADD } else { SET };
                let detail = stage_detail(*stage);
                let is_time_out = matches!(detail, APP_FAILING | APP_RESUMING);
                let cause = if is_time_out { "ResourceReservationTimeout" } else { "" };
                new(APP, id.as_str(), change, detail).saying(cause)
            }
            Self::Rejected(id, reason) => new(APP, id.as_str(), SET, APP_REJECT).saying(reason),
            Self::ApplicationRemoved(id) => new(APP, id.as_str(), REMOVE, NONE),
            Self::HeldBack(id, kind, sign) => {
                let detail = match (kind, sign) {
                    (LimitKind::Queue, Sign::Added) => APP_CANNOTRUN_QUEUE,
                    (LimitKind::Queue, Sign::Removed) => APP_RUNNABLE_QUEUE,
                    (LimitKind::UserOrGroup, Sign::Added) => APP_CANNOTRUN_QUOTA,
                    (LimitKind::UserOrGroup, Sign::Removed) => APP_RUNNABLE_QUOTA,
                };
                new(APP, id.as_str(), NONE, detail)
            }
            Self::QuotaPreemption(path, policy, victims) => of_queue(path, SET, QUEUE_PREEMPTION)
                .bounded(&policy.max.resources)
                .saying(format!("Quota Preemption results summary: preempted victims: {victims}")),
            Self::Queue(path, how) => match how {
                Exists(Origin::Dynamic, sign) => of_queue(path, change(sign), QUEUE_DYNAMIC),
                Exists(_, sign) => of_queue(path, change(sign), NONE),
                Max(policy) => of_queue(path, SET, QUEUE_MAX).bounded(&policy.max.resources),
                Guaranteed(it) => of_queue(path, SET, QUEUE_GUARANTEED).bounded(&it.guaranteed),
            },
            Self::InQueue(path, id, sign) => {
                EventRecord { reference: id.to_string(), ..of_queue(path, change(sign), QUEUE_APP) }
            }
        }
    }
}

impl EventRecord {
    fn saying(self, message: impl ToString) -> Self {
        Self { message: message.to_string(), ..self }
    }

    fn about(self, allocation: &Allocation) -> Self {
        Self { reference: allocation.key.to_string(), ..self.sized(allocation.resources.iter()) }
    }

    fn bounded(self, bounds: &Bounds) -> Self {
        self.sized(bounds.iter().map(|(resource, amount)| (resource, *amount)))
    }

    fn sized<'a>(self, amounts: impl Iterator<Item = (&'a ResourceName, Amount)>) -> Self {
        let quantity = |amount| Quantity { value: model::narrow(amount) };
        let resources = amounts.map(|(name, amount)| (name.clone(), quantity(amount))).collect();
        Self { resource: Some(Resource { resources }), ..self }
    }
}

/// It begins as YuniKorn's message does, since scripts look for those words.
fn describe_wait(Allocation { key, .. }: &Allocation, reason: &PendingReason) -> String {
    use PendingReason::{Applications, Gang, MinResources, Nodes, Quota, SetAside, Victims};
    match reason {
        Nodes | MinResources { .. } => format!("Unschedulable request '{key}': {reason}"),
        Quota { queue, holder, .. }
        | Gang { queue, holder, .. }
        | SetAside { queue, holder, .. } => match LimitKind::of(holder) {
            LimitKind::Queue => {
                format!("Request '{key}' does not fit in queue '{queue}': {reason}")
            }
            LimitKind::UserOrGroup => {
                format!("Request '{key}' exceeds the available user quota: {reason}")
            }
        },
        Applications { .. } | Victims { .. } => reason.to_string(),
    }
}

fn termination_detail(termination: Termination) -> u16 {
    match termination {
        Termination::StoppedByShim => ALLOC_CANCEL,
        Termination::Preempted => ALLOC_PREEMPT,
        Termination::Timeout => ALLOC_TIMEOUT,
        Termination::PlaceholderReplaced => ALLOC_REPLACED,
    }
}

fn stage_detail(stage: ApplicationStage) -> u16 {
    match stage {
        ApplicationStage::New => APP_NEW,
        ApplicationStage::Rejected => APP_REJECT,
        ApplicationStage::State(ApplicationState::Accepted) => APP_ACCEPTED,
        ApplicationStage::State(ApplicationState::Running) => APP_RUNNING,
        ApplicationStage::State(ApplicationState::Completing) => APP_COMPLETING,
        ApplicationStage::State(ApplicationState::Completed) => APP_COMPLETED,
        ApplicationStage::State(ApplicationState::Failing) => APP_FAILING,
        ApplicationStage::State(ApplicationState::Failed) => APP_FAILED,
        ApplicationStage::State(ApplicationState::Resuming) => APP_RESUMING,
        ApplicationStage::State(ApplicationState::Expired) => APP_EXPIRED,
    }
}
