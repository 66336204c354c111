//! `si.v1`, from the shim to the engine.

use alicorn_core::model::{ApplicationId, NodeName, Resources};
use alicorn_core::si::{Reply, Request, Stream};
use prost::Message;

use super::items::{
    is_ours, read_allocation, read_application, read_node, write_allocation, write_application,
    write_node,
};
use super::{PARTITION, pack, read_release, write_release};
use crate::grpc::proto::si;
use crate::grpc::proto::si::node_info::ActionFromRm as Action;

/// What one item of a request asks of the engine. Other shims use a few forms that ours does not.
#[derive(Debug, PartialEq)]
pub(in crate::grpc) enum RequestItem {
    Plain(Request),
    CreateOpenNode { node: NodeName, capacity: Resources },
    ReleaseAllOf(ApplicationId),
    Refused { reply: Reply, application: Option<ApplicationId> },
    Nothing,
}

/// The message of one stream.
pub(in crate::grpc) trait RequestBatch: Message + Default + 'static {
    const STREAM: Stream;

    /// Passes over the requests of other streams.
    fn write(requests: &[Request], shim: &str) -> Self;
    fn shim(&self) -> &str;
    /// One entry for each item of the message.
    fn read(self) -> Vec<RequestItem>;
}

pub(in crate::grpc) fn pack_requests<M: RequestBatch>(requests: &[Request], shim: &str) -> Vec<M> {
    let is_removal = |request: &Request| {
        u8::from(matches!(request, Request::RemoveApplication(_) | Request::Release(_)))
    };
    pack(requests, is_removal, |requests| M::write(requests, shim))
}

/// The lists of all three messages. One match fills them, so that the lints find a request that is left out.
#[derive(Default)]
struct Lists {
    nodes: Vec<si::NodeInfo>,
    additions: Vec<si::AddApplicationRequest>,
    removals: Vec<si::RemoveApplicationRequest>,
    allocations: Vec<si::Allocation>,
    releases: Vec<si::AllocationRelease>,
}

impl Lists {
    fn of(requests: &[Request]) -> Self {
        let mut lists = Self::default();
        for request in requests {
            match request {
                Request::CreateNode { node, capacity } => {
                    lists.node(node, Action::CreateDrain, Some(capacity))
                }
                Request::ResizeNode { node, capacity } => {
                    lists.node(node, Action::Update, Some(capacity))
                }
                Request::DrainNode(node) => lists.node(node, Action::DrainNode, None),
                Request::OpenNode(node) => lists.node(node, Action::DrainToSchedulable, None),
                Request::RemoveNode(node) => lists.node(node, Action::Decomission, None),
                Request::AddApplication(new) => lists.additions.push(write_application(new)),
                Request::RemoveApplication(id) => {
                    lists.removals.push(si::RemoveApplicationRequest {
                        application_id: id.to_string(),
                        partition_name: PARTITION.into(),
                    })
                }
                Request::Allocate(new) => lists.allocations.push(write_allocation(new)),
                Request::Release(release) => lists.releases.push(write_release(release)),
                Request::Reconsider(_) | Request::GangTimedOut { .. } | _ => {}
            }
        }
        lists
    }

    fn node(&mut self, node: &NodeName, action: Action, capacity: Option<&Resources>) {
        self.nodes.push(write_node(node, action, capacity));
    }
}

impl RequestBatch for si::NodeRequest {
    const STREAM: Stream = Stream::Node;

    fn write(requests: &[Request], shim: &str) -> Self {
        Self { nodes: Lists::of(requests).nodes, rm_id: shim.into() }
    }

    fn shim(&self) -> &str {
        &self.rm_id
    }

    fn read(self) -> Vec<RequestItem> {
        self.nodes.into_iter().map(read_node).collect()
    }
}

impl RequestBatch for si::ApplicationRequest {
    const STREAM: Stream = Stream::Application;

    fn write(requests: &[Request], shim: &str) -> Self {
        let Lists { additions, removals, .. } = Lists::of(requests);
        Self { new: additions, remove: removals, rm_id: shim.into() }
    }

    fn shim(&self) -> &str {
        &self.rm_id
    }

    fn read(self) -> Vec<RequestItem> {
        let removals = self.remove.into_iter().map(|it| match is_ours(&it.partition_name) {
            true => RequestItem::Plain(Request::RemoveApplication(it.application_id.into())),
            false => RequestItem::Nothing,
        });
        self.new.into_iter().map(read_application).chain(removals).collect()
    }
}

impl RequestBatch for si::AllocationRequest {
    const STREAM: Stream = Stream::Allocation;

    fn write(requests: &[Request], shim: &str) -> Self {
        let Lists { allocations, releases, .. } = Lists::of(requests);
        let releases = (!releases.is_empty())
            .then_some(si::AllocationReleasesRequest { allocations_to_release: releases });
        Self { allocations, releases, rm_id: shim.into() }
    }

    fn shim(&self) -> &str {
        &self.rm_id
    }

    fn read(self) -> Vec<RequestItem> {
        let releases = self.releases.unwrap_or_default().allocations_to_release;
        let releases = releases.into_iter().map(|it| match it.allocation_key.is_empty() {
            _ if !is_ours(&it.partition_name) => RequestItem::Nothing,
            true => RequestItem::ReleaseAllOf(it.application_id.into()),
            false => RequestItem::Plain(Request::Release(read_release(it))),
        });
        self.allocations.into_iter().map(read_allocation).chain(releases).collect()
    }
}
