//! A stand-in for kube-proxy. The API server sends it every connection to a Service, as it would to Konnectivity.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::{fs, thread};

use serde_json::json;

/// By a Service's `IP:PORT`.
type Routes = BTreeMap<String, Vec<SocketAddr>>;

pub struct Proxy {
    routes: Arc<Mutex<Routes>>,
    pub api_server_flag: String,
}

impl Proxy {
    pub fn start(directory: &Path) -> Self {
        let (socket, file) = (directory.join("proxy"), directory.join("egress.json"));
        let connection =
            json!({"proxyProtocol": "HTTPConnect", "transport": {"uds": {"udsName": socket}}});
        let egress = json!({
            "apiVersion": "apiserver.k8s.io/v1beta1",
            "kind": "EgressSelectorConfiguration",
            "egressSelections": [{"name": "cluster", "connection": connection}],
        });
        fs::write(&file, egress.to_string()).unwrap();
        let routes = Arc::<Mutex<Routes>>::default();
        let (listener, shared) = (UnixListener::bind(socket).unwrap(), routes.clone());
        thread::spawn(move || {
            for (turn, client) in listener.incoming().flatten().enumerate() {
                let routes = shared.clone();
                thread::spawn(move || relay(client, turn, &routes));
            }
        });
        let api_server_flag = format!("--egress-selector-config-file={}", file.display());
        Self { routes, api_server_flag }
    }

    /// Open connections stay where they are.
    pub fn route(&self, routes: Routes) {
        *self.routes.lock().unwrap() = routes;
    }
}

fn relay(mut client: UnixStream, turn: usize, routes: &Mutex<Routes>) -> io::Result<()> {
    // The client sends no more than this until it has an answer.
    let lines = BufReader::new(&client).lines().map_while(Result::ok);
    let head = Vec::from_iter(lines.take_while(|line| !line.is_empty())).join(" ");
    let service = head.split(' ').nth(1).unwrap_or_default();
    let mut server = match routes.lock().unwrap().get(service).filter(|pods| !pods.is_empty()) {
        Some(pods) => TcpStream::connect(pods[turn % pods.len()])?,
        None => return client.write_all(b"HTTP/1.1 503 No endpoints\r\n\r\n"),
    };
    server.set_nodelay(true)?;
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
    let (mut from, mut to) = (client.try_clone()?, server.try_clone()?);
    thread::spawn(move || {
        let _ = io::copy(&mut from, &mut to);
        to.shutdown(Shutdown::Write)
    });
    let _ = io::copy(&mut server, &mut client);
    client.shutdown(Shutdown::Write)
}
