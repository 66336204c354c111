//! `alicorn.v1`, both ways. alicorn.proto says what each message means.

use alicorn_core::model::QueuePath;
use alicorn_core::si::{
    FitClass, GangTimeOut, LimitOwner, PendingReason, Reply, Request, Scope, Stream,
};

use super::questions::{read_answer, read_question, write_answer, write_question};
use super::{Answer, Question, read_key, unless_empty};
use crate::grpc::proto::alicorn as v1;
use v1::engine_message::Kind as EngineKind;
use v1::shim_message::Kind as ShimKind;
use v1::stuck::Cause;

pub(super) const TIME_OUTS: [(GangTimeOut, v1::GangTimeOut); 3] = [
    (GangTimeOut::Hard, v1::GangTimeOut::Hard),
    (GangTimeOut::Soft, v1::GangTimeOut::Soft),
    (GangTimeOut::Unused, v1::GangTimeOut::Unused),
];

/// A `Request` is one of [`Stream::Companion`].
#[derive(Clone, Debug, PartialEq)]
pub(in crate::grpc) enum FromShim {
    Hello { shim: String },
    Pause,
    Resume(StreamCounts),
    Answer(Answer),
    Request(Request),
    Configure(String),
    Heartbeat,
}

/// A `Reply` is one of [`Stream::Companion`].
#[derive(Clone, Debug, PartialEq)]
pub(in crate::grpc) enum FromEngine {
    Welcome { asks_about_fit: bool },
    Question { allocation_items: u64, question: Question },
    Reply(Reply),
    Configured(Result<(), String>),
    Heartbeat,
}

/// How many items have passed on each stream of `si.v1`.
pub(in crate::grpc) type StreamCounts = v1::Resume;

impl StreamCounts {
    pub(in crate::grpc) fn count(&mut self, stream: Stream) {
        match stream {
            Stream::Node => self.node_items += 1,
            Stream::Application => self.application_items += 1,
            Stream::Allocation => self.allocation_items += 1,
            Stream::Companion => {}
        }
    }

    pub(in crate::grpc) fn has_reached(&self, target: &Self) -> bool {
        self.node_items >= target.node_items
            && self.application_items >= target.application_items
            && self.allocation_items >= target.allocation_items
    }
}

impl FromShim {
    pub fn write(self) -> v1::ShimMessage {
        let kind = match self {
            Self::Hello { shim } => ShimKind::Hello(v1::Hello { rm_id: shim }),
            Self::Pause => ShimKind::Pause(v1::Pause {}),
            Self::Resume(counts) => ShimKind::Resume(counts),
            Self::Answer(answer) => ShimKind::Answer(write_answer(answer)),
            Self::Request(Request::Reconsider(scope)) => {
                let scope = match scope {
                    Scope::Node(node) => Some(v1::reconsider::Scope::Node(node.to_string())),
                    Scope::Class(class) => Some(v1::reconsider::Scope::Class(class.0)),
                    _ => None,
                };
                ShimKind::Reconsider(v1::Reconsider { scope })
            }
            Self::Request(Request::GangTimedOut { application, kind }) => {
                let kind =
                    TIME_OUTS.iter().find(|(ours, _)| *ours == kind).map_or(0, |it| it.1.into());
                ShimKind::GangTimedOut(v1::GangTimedOut {
                    application_id: application.to_string(),
                    kind,
                })
            }
            Self::Request(_) => return v1::ShimMessage::default(),
            Self::Configure(config) => ShimKind::Configure(v1::Configure { config }),
            Self::Heartbeat => ShimKind::Heartbeat(v1::Heartbeat {}),
        };
        v1::ShimMessage { kind: Some(kind) }
    }

    pub fn read(message: v1::ShimMessage) -> Option<Self> {
        Some(match message.kind? {
            ShimKind::Hello(hello) => Self::Hello { shim: hello.rm_id },
            ShimKind::Pause(_) => Self::Pause,
            ShimKind::Resume(counts) => Self::Resume(counts),
            ShimKind::Answer(answer) => Self::Answer(read_answer(answer)),
            ShimKind::Reconsider(hint) => Self::Request(Request::Reconsider(match hint.scope? {
                v1::reconsider::Scope::Node(node) => Scope::Node(node.into()),
                v1::reconsider::Scope::Class(class) => Scope::Class(FitClass(class)),
            })),
            ShimKind::GangTimedOut(it) => {
                let (kind, _) = TIME_OUTS.into_iter().find(|(_, theirs)| *theirs == it.kind())?;
                Self::Request(Request::GangTimedOut { application: it.application_id.into(), kind })
            }
            ShimKind::Configure(configure) => Self::Configure(configure.config),
            ShimKind::Heartbeat(_) => Self::Heartbeat,
        })
    }
}

impl FromEngine {
    pub fn write(self) -> v1::EngineMessage {
        let kind = match self {
            Self::Welcome { asks_about_fit } => {
                let fit = asks_about_fit.then_some(v1::Capability::FitQuestions.into());
                EngineKind::Welcome(v1::Welcome { capabilities: fit.into_iter().collect() })
            }
            Self::Question { allocation_items, question } => EngineKind::Question(v1::Question {
                allocation_items,
                kind: write_question(question),
            }),
            Self::Reply(Reply::Stuck { key, cause }) => EngineKind::Stuck(v1::Stuck {
                allocation_key: key.to_string(),
                cause: write_pending_reason(cause),
            }),
            Self::Reply(Reply::Spared { key, message }) => EngineKind::Spared(v1::Spared {
                allocation_key: key.to_string(),
                message: message.to_string(),
            }),
            Self::Reply(_) => return v1::EngineMessage::default(),
            Self::Configured(outcome) => {
                EngineKind::Configured(v1::Configured { error: outcome.err().unwrap_or_default() })
            }
            Self::Heartbeat => EngineKind::Heartbeat(v1::Heartbeat {}),
        };
        v1::EngineMessage { kind: Some(kind) }
    }

    pub fn read(message: v1::EngineMessage) -> Option<Self> {
        Some(match message.kind? {
            EngineKind::Welcome(welcome) => Self::Welcome {
                asks_about_fit: welcome.capabilities().any(|it| it == v1::Capability::FitQuestions),
            },
            EngineKind::Question(v1::Question { allocation_items, kind }) => {
                Self::Question { allocation_items, question: read_question(kind) }
            }
            EngineKind::Stuck(stuck) => Self::Reply(Reply::Stuck {
                key: read_key(&stuck.allocation_key),
                cause: read_pending_reason(stuck.cause?)?,
            }),
            EngineKind::Spared(spared) => Self::Reply(Reply::Spared {
                key: read_key(&spared.allocation_key),
                message: spared.message.into(),
            }),
            EngineKind::Configured(outcome) => {
                Self::Configured(unless_empty(outcome.error).map_or(Ok(()), Err))
            }
            EngineKind::Heartbeat(_) => Self::Heartbeat,
        })
    }
}

fn write_pending_reason(reason: PendingReason) -> Option<Cause> {
    let limit = |queue: QueuePath, holder| {
        let holder = match holder {
            LimitOwner::Queue => None,
            LimitOwner::User(user) => Some(v1::limit::Holder::User(user.to_string())),
            LimitOwner::Group(group) => Some(v1::limit::Holder::Group(group.to_string())),
        };
        Some(v1::Limit { queue: queue.to_string(), holder })
    };
    Some(match reason {
        PendingReason::Nodes => Cause::NoNode(v1::NoNode {}),
        PendingReason::Quota { queue, holder, resource, max, lacking } => {
            let (limit, resource) = (limit(queue, holder), resource.to_string());
            Cause::OverQuota(v1::OverQuota { limit, resource, max, lacking })
        }
        PendingReason::Gang { queue, holder, resource, max, size } => {
            let (limit, resource) = (limit(queue, holder), resource.to_string());
            Cause::GangOverQuota(v1::GangOverQuota { limit, resource, max, size })
        }
        PendingReason::Applications { queue, holder, max } => {
            Cause::TooManyApplications(v1::TooManyApplications { limit: limit(queue, holder), max })
        }
        PendingReason::SetAside { queue, holder, pod } => Cause::QuotaSetAside(v1::QuotaSetAside {
            limit: limit(queue, holder),
            pod: pod.to_string(),
        }),
        PendingReason::MinResources { resource, size } => {
            Cause::LacksMinResources(v1::LacksMinResources { resource: resource.to_string(), size })
        }
        PendingReason::Victims { node } => {
            Cause::AwaitingVictims(v1::AwaitingVictims { node: node.to_string() })
        }
        _ => return None,
    })
}

fn read_pending_reason(cause: Cause) -> Option<PendingReason> {
    let read_limit = |limit: v1::Limit| {
        let holder = match limit.holder {
            None => LimitOwner::Queue,
            Some(v1::limit::Holder::User(user)) => LimitOwner::User(user.into()),
            Some(v1::limit::Holder::Group(group)) => LimitOwner::Group(group.into()),
        };
        (limit.queue.into(), holder)
    };
    Some(match cause {
        Cause::NoNode(_) => PendingReason::Nodes,
        Cause::OverQuota(v1::OverQuota { limit, resource, max, lacking }) => {
            let (queue, holder) = read_limit(limit?);
            PendingReason::Quota { queue, holder, resource: resource.into(), max, lacking }
        }
        Cause::GangOverQuota(v1::GangOverQuota { limit, resource, max, size }) => {
            let (queue, holder) = read_limit(limit?);
            PendingReason::Gang { queue, holder, resource: resource.into(), max, size }
        }
        Cause::TooManyApplications(v1::TooManyApplications { limit, max }) => {
            let (queue, holder) = read_limit(limit?);
            PendingReason::Applications { queue, holder, max }
        }
        Cause::QuotaSetAside(v1::QuotaSetAside { limit, pod }) => {
            let (queue, holder) = read_limit(limit?);
            PendingReason::SetAside { queue, holder, pod: pod.into() }
        }
        Cause::LacksMinResources(v1::LacksMinResources { resource, size }) => {
            PendingReason::MinResources { resource: resource.into(), size }
        }
        Cause::AwaitingVictims(it) => PendingReason::Victims { node: it.node.into() },
    })
}
