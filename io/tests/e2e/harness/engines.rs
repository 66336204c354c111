//! The engines that a test can run on. `cargo lab test --engine NAME` chooses one for the whole suite.

use std::env::{self, VarError};
use std::net::SocketAddr;
use std::path::Path;

use alicorn_lab::EngineServer;
use tokio::net::TcpListener;
use tokio::runtime::{self, Runtime};
use tonic::service::Routes;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Endpoint, Server};

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_alicorn");

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Engine {
    BuiltIn,
    /// `alicorn engine`.
    Grpc,
    /// The same, behind a relay that hides `alicorn.v1`.
    SiOnly,
}

/// What a test may need beyond `si.v1`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Capability {
    /// It places a pod only where the pod's constraints allow.
    Fit,
    /// It says why a pod waits.
    Causes,
    /// It takes a new queues.yaml while it runs.
    Reload,
}

impl Capability {
    pub const ALL: &[Self] = &[Self::Fit, Self::Causes, Self::Reload];
}

impl Engine {
    /// The chosen engine if it has all that the test needs, and else the built-in one.
    pub fn with(needs: &[Capability]) -> Self {
        let chosen = match env::var("ALICORN_ENGINE").as_deref() {
            Ok("built-in") | Err(VarError::NotPresent) => Self::BuiltIn,
            Ok("grpc") => Self::Grpc,
            Ok("si-only") => Self::SiOnly,
            other => panic!("ALICORN_ENGINE is built-in, grpc or si-only, not {other:?}"),
        };
        if needs.iter().all(|need| chosen.capabilities().contains(need)) {
            chosen
        } else {
            Self::BuiltIn
        }
    }

    fn capabilities(self) -> &'static [Capability] {
        match self {
            Self::BuiltIn | Self::Grpc => Capability::ALL,
            Self::SiOnly => &[],
        }
    }
}

/// An engine in another process.
pub struct Remote {
    pub server: EngineServer,
    /// What makes `alicorn run` use it.
    pub flags: Vec<String>,
    _relay: Option<TestServer>,
}

impl Remote {
    pub fn start(engine: Engine) -> Option<Self> {
        let server = (engine != Engine::BuiltIn)
            .then(|| EngineServer::start(Path::new(PROGRAM), &[]).unwrap())?;
        let relay = (engine == Engine::SiOnly).then(|| {
            TestServer::start(|| {
                let url = format!("http://{}", server.address());
                let channel = Endpoint::from_shared(url).unwrap().connect_lazy();
                let forward = axum::routing::post(async move |request: axum::extract::Request| {
                    use tonic::client::GrpcService;
                    let mut channel = channel.clone();
                    std::future::poll_fn(|context| channel.poll_ready(context)).await.unwrap();
                    channel
                        .call(request.map(tonic::body::Body::new))
                        .await
                        .map_err(|_| http::StatusCode::BAD_GATEWAY)
                });
                Routes::default().into_axum_router().route("/si.v1.Scheduler/{rpc}", forward).into()
            })
        });
        let address = relay.as_ref().map_or(server.address(), |relay| relay.address);
        Some(Self { server, flags: vec![format!("--engine=http://{address}")], _relay: relay })
    }

    pub fn of(server: EngineServer, flags: Vec<String>) -> Self {
        Self { server, flags, _relay: None }
    }
}

/// A gRPC server inside the test, on loopback.
pub struct TestServer {
    pub address: SocketAddr,
    _runtime: Runtime,
}

impl TestServer {
    pub fn start(routes: impl FnOnce() -> Routes) -> Self {
        let runtime =
            runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let address = runtime.block_on(async {
            let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
            let address = listener.local_addr().unwrap();
            let incoming = TcpIncoming::from(listener).with_nodelay(Some(true));
            tokio::spawn(Server::builder().add_routes(routes()).serve_with_incoming(incoming));
            address
        });
        Self { address, _runtime: runtime }
    }
}
