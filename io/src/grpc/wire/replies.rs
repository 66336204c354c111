//! `si.v1`, from the engine to the shim.

use alicorn_core::model::{ApplicationId, Instant};
use alicorn_core::si::{ApplicationState, Reply};
use prost::Message;

use super::{PARTITION, pack, read_key, read_release, text_or_empty, write_release};
use crate::grpc::proto::si;

pub(super) const STATES: [(ApplicationState, &str); 8] = [
    (ApplicationState::Accepted, "Accepted"),
    (ApplicationState::Running, "Running"),
    (ApplicationState::Completing, "Completing"),
    (ApplicationState::Completed, "Completed"),
    (ApplicationState::Failing, "Failing"),
    (ApplicationState::Failed, "Failed"),
    (ApplicationState::Resuming, "Resuming"),
    (ApplicationState::Expired, "Expired"),
];

/// A reply, with what other shims expect to find in it and ours has no use for.
pub(in crate::grpc) struct ReplyItem {
    pub reply: Reply,
    /// That of the allocation which is being answered.
    pub application: Option<ApplicationId>,
    pub at: Instant,
}

/// The message of one stream.
pub(in crate::grpc) trait ReplyBatch: Message + Default + 'static {
    /// Passes over the replies of other streams.
    fn write(replies: &[ReplyItem]) -> Self;
    /// One entry for each item, which is `None` if the item means nothing to us.
    fn read(self) -> Vec<Option<Reply>>;
}

pub(in crate::grpc) fn pack_replies<M: ReplyBatch>(replies: &[ReplyItem]) -> Vec<M> {
    let list = |item: &ReplyItem| match item.reply {
        Reply::NodeAccepted(_) | Reply::ApplicationAccepted(_) | Reply::Placed { .. } => 0,
        Reply::ApplicationUpdated { .. } | Reply::Released(_) => 1,
        Reply::NodeRejected { .. }
        | Reply::ApplicationRejected { .. }
        | Reply::AllocationRejected { .. } => 2,
        Reply::Stuck { .. } | Reply::Spared { .. } | _ => 0,
    };
    pack(replies, list, M::write)
}

/// All three messages. One match fills them, so that the lints find a reply that is left out.
#[derive(Default)]
struct Responses {
    nodes: si::NodeResponse,
    applications: si::ApplicationResponse,
    allocations: si::AllocationResponse,
}

impl Responses {
    fn of(replies: &[ReplyItem]) -> Self {
        let mut all = Self::default();
        replies.iter().for_each(|item| all.add(item));
        all
    }

    fn add(&mut self, item: &ReplyItem) {
        let Self { nodes, applications, allocations } = self;
        match &item.reply {
            Reply::NodeAccepted(node) => {
                nodes.accepted.push(si::AcceptedNode { node_id: node.to_string() })
            }
            Reply::NodeRejected { node, reason } => {
                let (node_id, reason) = (node.to_string(), reason.to_string());
                nodes.rejected.push(si::RejectedNode { node_id, reason })
            }
            Reply::ApplicationAccepted(id) => applications
                .accepted
                .push(si::AcceptedApplication { application_id: id.to_string() }),
            Reply::ApplicationRejected { application, reason } => {
                let (application_id, reason) = (application.to_string(), reason.to_string());
                applications.rejected.push(si::RejectedApplication { application_id, reason })
            }
            Reply::ApplicationUpdated { application, state } => {
                let name = STATES.iter().find(|(known, _)| known == state).map(|(_, name)| name);
                let nanoseconds = item.at.0.saturating_mul(1_000_000);
                applications.updated.push(si::UpdatedApplication {
                    application_id: application.to_string(),
                    state: text_or_empty(name),
                    state_transition_timestamp: nanoseconds.try_into().unwrap_or(i64::MAX),
                    message: String::new(),
                })
            }
            Reply::Placed { key, application, node } => allocations.new.push(si::Allocation {
                allocation_key: key.to_string(),
                application_id: application.to_string(),
                node_id: node.to_string(),
                partition_name: PARTITION.into(),
                ..Default::default()
            }),
            Reply::Released(release) => allocations.released.push(write_release(release)),
            Reply::AllocationRejected { key, reason } => {
                allocations.rejected_allocations.push(si::RejectedAllocation {
                    allocation_key: key.to_string(),
                    application_id: text_or_empty(item.application.as_ref()),
                    reason: reason.to_string(),
                })
            }
            Reply::Stuck { .. } | Reply::Spared { .. } | _ => {}
        }
    }
}

impl ReplyBatch for si::NodeResponse {
    fn write(replies: &[ReplyItem]) -> Self {
        Responses::of(replies).nodes
    }

    fn read(self) -> Vec<Option<Reply>> {
        let accepted = self.accepted.into_iter().map(|it| Reply::NodeAccepted(it.node_id.into()));
        let rejected = self.rejected.into_iter();
        let rejected = rejected
            .map(|it| Reply::NodeRejected { node: it.node_id.into(), reason: it.reason.into() });
        accepted.chain(rejected).map(Some).collect()
    }
}

impl ReplyBatch for si::ApplicationResponse {
    fn write(replies: &[ReplyItem]) -> Self {
        Responses::of(replies).applications
    }

    fn read(self) -> Vec<Option<Reply>> {
        let accepted = self.accepted.into_iter();
        let accepted = accepted.map(|it| Reply::ApplicationAccepted(it.application_id.into()));
        let updated = self.updated.into_iter().map(|it| {
            let (state, _) = STATES.into_iter().find(|(_, name)| *name == it.state)?;
            Some(Reply::ApplicationUpdated { application: it.application_id.into(), state })
        });
        let rejected = self.rejected.into_iter().map(|it| Reply::ApplicationRejected {
            application: it.application_id.into(),
            reason: it.reason.into(),
        });
        accepted.map(Some).chain(updated).chain(rejected.map(Some)).collect()
    }
}

impl ReplyBatch for si::AllocationResponse {
    fn write(replies: &[ReplyItem]) -> Self {
        Responses::of(replies).allocations
    }

    /// The shim sends some keys back in a release, where an empty one would stand for the whole application.
    fn read(self) -> Vec<Option<Reply>> {
        let placed = self.new.into_iter().map(|it| {
            (!it.allocation_key.is_empty()).then(|| Reply::Placed {
                key: read_key(&it.allocation_key),
                application: it.application_id.into(),
                node: it.node_id.into(),
            })
        });
        let released = self.released.into_iter();
        let released = released
            .map(|it| (!it.allocation_key.is_empty()).then(|| Reply::Released(read_release(it))));
        let rejected = self.rejected_allocations.into_iter().map(|it| Reply::AllocationRejected {
            key: read_key(&it.allocation_key),
            reason: it.reason.into(),
        });
        placed.chain(released).chain(rejected.map(Some)).collect()
    }
}
