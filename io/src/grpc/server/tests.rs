//! The real server on a Unix socket, and shims that misbehave.

use futures::stream::{self, StreamExt};
use tempfile::TempDir;
use tokio::net::UnixListener;
use tonic::transport::Channel;
use tonic::{Code, Status, Streaming};

use super::*;
use crate::cli::RemoteOptions;
use crate::grpc::proto::alicorn::companion_client::CompanionClient;
use crate::grpc::proto::si;
use crate::grpc::proto::si::node_info::ActionFromRm as Action;
use crate::grpc::proto::si::scheduler_client::SchedulerClient;
use crate::grpc::wire::FromShim;

struct Rig {
    channel: Channel,
    services: Services,
    _directory: TempDir,
}

impl Rig {
    async fn start() -> Self {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("engine");
        let (listener, services) =
            (Listener::Unix(UnixListener::bind(&path).unwrap()), Services::default());
        tokio::spawn(serve_grpc(Server::builder(), listener, services.clone()));
        let endpoint =
            access::endpoint(&format!("unix://{}", path.display()), &RemoteOptions::default());
        Self {
            channel: endpoint.unwrap().connect().await.unwrap(),
            services,
            _directory: directory,
        }
    }

    async fn register(&self, shim: &str, config: String) -> Result<(), Status> {
        let request =
            si::RegisterResourceManagerRequest { rm_id: shim.into(), config, ..Default::default() };
        SchedulerClient::new(self.channel.clone())
            .register_resource_manager(request)
            .await
            .map(drop)
    }

    /// The stream stays open.
    async fn send_node(&self, shim: &str, action: Action) -> Streaming<si::NodeResponse> {
        let node =
            si::NodeInfo { node_id: "n".into(), action: action.into(), ..Default::default() };
        let request = si::NodeRequest { nodes: vec![node], rm_id: shim.into() };
        let requests = stream::iter([request]).chain(stream::pending());
        SchedulerClient::new(self.channel.clone()).update_node(requests).await.unwrap().into_inner()
    }

    async fn schedulable(&self) -> Vec<bool> {
        self.services.engine().await.unwrap().nodes().map(|node| node.schedulable).collect()
    }
}

/// A worker's thread would keep the test's runtime from ending.
impl Drop for Rig {
    fn drop(&mut self) {
        self.services.close();
    }
}

async fn next(replies: &mut Streaming<si::NodeResponse>) -> si::NodeResponse {
    replies.message().await.unwrap().unwrap()
}

#[tokio::test]
async fn a_newer_registration_ends_the_older_ones_streams_and_starts_empty() {
    let rig = Rig::start().await;
    rig.register("old", String::new()).await.unwrap();
    let mut replies = rig.send_node("old", Action::Create).await;
    assert_eq!(next(&mut replies).await.accepted.len(), 1);

    rig.register("new", String::new()).await.unwrap();

    assert_eq!(replies.message().await.unwrap_err().code(), Code::Aborted);
    let stale = rig.send_node("old", Action::Create).await.message().await;
    assert_eq!(stale.unwrap_err().code(), Code::FailedPrecondition);
    let hello = stream::iter([FromShim::Hello { shim: "old".into() }.write()]);
    let stale = CompanionClient::new(rig.channel.clone()).converse(hello).await;
    assert_eq!(stale.unwrap_err().code(), Code::FailedPrecondition);
    assert_eq!(rig.schedulable().await, [] as [bool; 0]);
}

#[tokio::test]
async fn a_registration_that_fails_leaves_the_older_one_alone() {
    let rig = Rig::start().await;
    rig.register("old", String::new()).await.unwrap();
    next(&mut rig.send_node("old", Action::Create).await).await;

    for (config, code) in
        [("[".into(), Code::InvalidArgument), (" ".repeat(MESSAGE_LIMIT), Code::OutOfRange)]
    {
        assert_eq!(rig.register("new", config).await.unwrap_err().code(), code);
    }

    assert_eq!(rig.schedulable().await, [true]);
}

#[tokio::test]
async fn creating_a_node_again_does_not_open_it() {
    let rig = Rig::start().await;
    rig.register("shim", String::new()).await.unwrap();
    let mut oldest = rig.send_node("shim", Action::CreateDrain).await;
    next(&mut oldest).await;

    let _newer = rig.send_node("shim", Action::Create).await;

    assert_eq!(next(&mut oldest).await.rejected.len(), 1);
    assert_eq!(rig.schedulable().await, [false]);
}
