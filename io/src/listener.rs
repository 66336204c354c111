//! Serves HTTP within limits, so that no client can use up the process's connections or memory.

use std::collections::HashMap;
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::Router;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::{AbortHandle, Id, JoinSet};
use tokio::time::{sleep, timeout};
use tokio_io_timeout::TimeoutStream;
use tokio_rustls::TlsAcceptor;
use tracing::debug;

/// For a client to read anything at all of what is waiting for it.
const WRITE_LIMIT: Duration = Duration::from_secs(10);
/// For the requests under way, once the server stops.
const CLOSING_LIMIT: Duration = Duration::from_secs(10);
/// After a connection could not be accepted.
const ACCEPT_PAUSE: Duration = Duration::from_millis(10);
/// Bytes, of a request's head.
const HEAD_SIZE: usize = 64 << 10;

#[derive(Clone, Copy)]
pub(crate) struct Limits {
    /// One more closes the connection that has gone the longest without a new request, so a probe always gets in.
    pub connections: usize,
    /// For a request's head, from the end of the answer before it.
    pub head: Duration,
}

/// For the REST API, metrics and probes. With a relayed request for each, it stays below 256 open files.
const REST: Limits = Limits { connections: 100, head: Duration::from_secs(20) };

pub(crate) async fn serve_rest(listener: TcpListener, routes: Router) {
    serve(listener, routes, REST, |stream| async { Some(stream) }, std::future::pending()).await
}

pub(crate) async fn serve_rest_over_tls(
    listener: TcpListener,
    routes: Router,
    acceptor: impl Fn() -> TlsAcceptor,
) {
    let handshake = |stream| {
        let handshake = timeout(REST.head, acceptor().accept(stream));
        async { handshake.await.ok()?.ok() }
    };
    serve(listener, routes, REST, handshake, std::future::pending()).await
}

/// Returns once `stop` has, and the requests under way have been answered.
pub(crate) async fn serve<S, F>(
    listener: TcpListener,
    routes: Router,
    limits: Limits,
    handshake: impl Fn(Pin<Box<TimeoutStream<TcpStream>>>) -> F,
    stop: impl Future<Output = ()>,
) where
    S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
    F: Future<Output = Option<S>> + Send + 'static,
{
    let (closing, mut stop) = (watch::Sender::new(()), pin!(stop));
    let mut connections = Connections::default();
    loop {
        let accepted = tokio::select! {
            () = &mut stop => break,
            accepted = listener.accept() => accepted,
        };
        let Ok((stream, _)) = accepted.inspect_err(|error| debug!("cannot accept: {error}")) else {
            // Most likely the process has no file descriptor left.
            connections.keep_below(connections.open.len()).await;
            sleep(ACCEPT_PAUSE).await;
            continue;
        };
        connections.keep_below(limits.connections).await;
        let _ = stream.set_nodelay(true);
        let mut stream = TimeoutStream::new(stream);
        stream.set_write_timeout(Some(WRITE_LIMIT));
        let stream = handshake(Box::pin(stream));
        connections
            .add(|asked| converse(stream, routes.clone(), limits, asked, closing.subscribe()));
    }
    drop(listener);
    closing.send_replace(());
    let _ = timeout(CLOSING_LIMIT, closing.closed()).await;
}

/// When a connection's latest request came, or else when it was opened.
type LastRequest = Arc<Mutex<Instant>>;

#[derive(Default)]
struct Connections {
    tasks: JoinSet<()>,
    open: HashMap<Id, (AbortHandle, LastRequest)>,
}

impl Connections {
    fn add<F: Future<Output = ()> + Send + 'static>(
        &mut self,
        task: impl FnOnce(LastRequest) -> F,
    ) {
        let asked = LastRequest::new(Instant::now().into());
        let task = self.tasks.spawn(task(asked.clone()));
        self.open.insert(task.id(), (task, asked));
    }

    async fn keep_below(&mut self, limit: usize) {
        loop {
            let ended = match self.tasks.try_join_next_with_id() {
                None if self.open.len() >= limit => {
                    let stalest = self.open.values().min_by_key(|(_, asked)| *crate::lock(asked));
                    stalest.inspect(|(task, _)| task.abort());
                    self.tasks.join_next_with_id().await
                }
                ended => ended,
            };
            let Some(ended) = ended else { return };
            self.open.remove(&ended.map_or_else(|error| error.id(), |(id, ())| id));
        }
    }
}

async fn converse(
    stream: impl Future<Output = Option<impl AsyncRead + AsyncWrite + Unpin>>,
    routes: Router,
    limits: Limits,
    asked: LastRequest,
    mut closing: watch::Receiver<()>,
) {
    let Some(stream) = stream.await else { return };
    let routes = TowerToHyperService::new(routes);
    let service = service_fn(move |request| {
        *crate::lock(&asked) = Instant::now();
        routes.call(request)
    });
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(limits.head)
        .max_buf_size(HEAD_SIZE)
        .serve_connection(TokioIo::new(stream), service);
    let mut connection = pin!(connection);
    tokio::select! {
        _ = &mut connection => return,
        _ = closing.changed() => connection.as_mut().graceful_shutdown(),
    }
    let _ = connection.await;
}

#[cfg(test)]
mod tests {
    use std::net::SocketAddr;

    use axum::body::Body;
    use axum::routing::get;
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::sync::mpsc;

    use super::*;

    async fn start(routes: Router, limits: Limits) -> SocketAddr {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(serve(
            listener,
            routes,
            limits,
            |it| async { Some(it) },
            std::future::pending(),
        ));
        address
    }

    async fn send(address: SocketAddr, text: &str) -> TcpStream {
        let mut stream = TcpStream::connect(address).await.unwrap();
        stream.write_all(text.as_bytes()).await.unwrap();
        stream
    }

    async fn rest_of(mut stream: TcpStream) -> String {
        let mut text = String::new();
        let _ = timeout(Duration::from_secs(60), stream.read_to_string(&mut text)).await.unwrap();
        text
    }

    #[tokio::test]
    async fn a_new_connection_takes_the_place_of_the_stalest() {
        let limits = Limits { connections: 2, head: Duration::from_secs(3600) };
        let address = start(Router::new().route("/", get("fine")), limits).await;
        let (first, mut second) = (send(address, "GET").await, send(address, "GET").await);

        let probe = send(address, "GET / HTTP/1.0\r\n\r\n").await;

        assert!(rest_of(probe).await.ends_with("fine"));
        assert_eq!(rest_of(first).await, "");
        second.write_all(b" / HTTP/1.0\r\n\r\n").await.unwrap();
        assert!(rest_of(second).await.ends_with("fine"));
    }

    #[tokio::test]
    async fn a_head_that_never_ends_is_given_up() {
        let address =
            start(Router::new(), Limits { head: Duration::from_millis(50), ..REST }).await;
        assert!(!rest_of(send(address, "GET / HTTP/1.1\r\n").await).await.contains("404"));
    }

    #[tokio::test]
    async fn a_reader_that_stalls_is_given_up() {
        let (chunks, body) = mpsc::channel::<Result<Vec<u8>, String>>(1);
        let body = Body::from_stream(tokio_stream::wrappers::ReceiverStream::new(body));
        let body = Arc::new(Mutex::new(Some(body)));
        let endless = get(async move || body.lock().unwrap().take().unwrap());
        let address = start(Router::new().route("/", endless), REST).await;

        let _stalled = send(address, "GET / HTTP/1.1\r\n\r\n").await;

        let feed = async { while chunks.send(Ok(vec![0; 1 << 20])).await.is_ok() {} };
        timeout(6 * WRITE_LIMIT, feed).await.unwrap();
    }
}
