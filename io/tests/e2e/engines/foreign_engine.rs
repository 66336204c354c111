//! An engine of the test's own, which serves `si.v1` alone and talks nonsense.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use futures::stream::{self, BoxStream, StreamExt};
use tonic::service::Routes;
use tonic::{Request, Response, Status, Streaming};

use crate::harness::{Cluster, Engine, TestServer, eventually, node, pod};
use si::scheduler_server::{Scheduler, SchedulerServer};

#[allow(clippy::all, dead_code, reason = "generated")]
mod si {
    use tonic_prost::ProstCodec as Codec;
    tonic::include_proto!("si.v1");
}

type Replies<M> = Result<Response<BoxStream<'static, Result<M, Status>>>, Status>;

/// Its first registration ends in an oversized message, and in its second it stalls. After that it places every ask
/// on `n1`, whatever is there, amid replies that make no sense.
#[derive(Default)]
struct FaultyEngine {
    registrations: AtomicUsize,
}

fn answer<Q: Send + 'static, M: Clone + Send + 'static>(
    requests: Request<Streaming<Q>>,
    reply: impl Fn(Q) -> M + Send + 'static,
) -> Replies<M> {
    let twice = move |request: Result<Q, Status>| stream::iter(vec![request.map(&reply); 2]);
    Ok(Response::new(requests.into_inner().flat_map(twice).boxed()))
}

#[tonic::async_trait]
impl Scheduler for FaultyEngine {
    type UpdateAllocationStream = BoxStream<'static, Result<si::AllocationResponse, Status>>;
    type UpdateApplicationStream = BoxStream<'static, Result<si::ApplicationResponse, Status>>;
    type UpdateNodeStream = BoxStream<'static, Result<si::NodeResponse, Status>>;

    async fn register_resource_manager(
        &self,
        _: Request<si::RegisterResourceManagerRequest>,
    ) -> Result<Response<si::RegisterResourceManagerResponse>, Status> {
        self.registrations.fetch_add(1, SeqCst);
        Ok(Response::new(Default::default()))
    }

    async fn update_node(
        &self,
        requests: Request<Streaming<si::NodeRequest>>,
    ) -> Replies<si::NodeResponse> {
        let stranger = match self.registrations.load(SeqCst) {
            1 => "x".repeat(21 << 20),
            2 => return std::future::pending().await,
            _ => "nowhere".into(),
        };
        answer(requests, move |request| {
            let ids = request.nodes.into_iter().map(|node| node.node_id).chain([stranger.clone()]);
            let accepted = ids.map(|node_id| si::AcceptedNode { node_id }).collect();
            si::NodeResponse { accepted, ..Default::default() }
        })
    }

    async fn update_application(
        &self,
        requests: Request<Streaming<si::ApplicationRequest>>,
    ) -> Replies<si::ApplicationResponse> {
        answer(requests, |request| {
            let ids = || {
                request.new.iter().map(|new| new.application_id.clone()).chain(["nobody".into()])
            };
            let musing = |application_id| si::UpdatedApplication {
                application_id,
                state: "Musing".into(),
                ..Default::default()
            };
            si::ApplicationResponse {
                accepted: ids()
                    .map(|application_id| si::AcceptedApplication { application_id })
                    .collect(),
                updated: ids().map(musing).collect(),
                ..Default::default()
            }
        })
    }

    async fn update_allocation(
        &self,
        requests: Request<Streaming<si::AllocationRequest>>,
    ) -> Replies<si::AllocationResponse> {
        answer(requests, |request| {
            let mut response = si::AllocationResponse::default();
            for ask in request.allocations {
                let is_astray = ask.allocation_tags["kubernetes.io/meta/podName"] == "astray";
                let node_id = if is_astray { "nowhere" } else { "n1" }.to_owned();
                for allocation_key in ["", "no such pod", &ask.allocation_key].map(String::from) {
                    response.new.push(si::Allocation {
                        allocation_key,
                        node_id: node_id.clone(),
                        ..ask.clone()
                    });
                }
                response.released.push(si::AllocationRelease {
                    allocation_key: "no such pod".into(),
                    termination_type: 99,
                    ..Default::default()
                });
            }
            response
        })
    }
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn an_engine_that_stalls_or_talks_nonsense_causes_no_wrong_bind() {
    let server = TestServer::start(|| Routes::new(SchedulerServer::new(FaultyEngine::default())));
    let mut cluster = Cluster::on(Engine::BuiltIn, [node("n1", "2"), pod("first", "1")]);
    let alicorn =
        cluster.spawn_alicorn_with_flags(&[&format!("--engine=http://{}", server.address)]);

    alicorn.wait_for_log(&["lost the engine", "too large"]).unwrap();
    assert_eq!(alicorn.get("/readyz").unwrap().0, 503);
    alicorn.wait_for_log(&["lost the engine", "stalled"]).unwrap();

    assert_eq!(cluster.node_of("first"), "n1");
    cluster.create(pod("astray", "1"));
    cluster.create(pod("excess", "2"));
    cluster.assert_waits("astray", "SchedulerError", &["nowhere was chosen"]);
    cluster.assert_waits("excess", "SchedulerError", &["n1 was chosen", "Insufficient cpu"]);
    cluster.create(pod("last", "1"));
    assert_eq!(cluster.node_of("last"), "n1");
    eventually(200, || cluster.alicorn().get("/readyz").unwrap().0);
}
