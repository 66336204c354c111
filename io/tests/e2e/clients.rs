//! Clients of Alicorn's own port that never finish.

use std::io::{Read, Write};
use std::net::TcpStream;

use crate::harness::{Cluster, Engine, node, pod};

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn unfinished_requests_and_stalled_readers_leave_the_probes_working() {
    let mut cluster = Cluster::on(Engine::BuiltIn, [node("n1", "1")]).started();
    let address = cluster.alicorn().url().unwrap().replace("http://", "");
    let unread = "GET /debug/fullstatedump HTTP/1.1\r\n\r\n".repeat(200);
    let mut clients = Vec::new();
    for request in [
        "GET /healthz HT",
        &unread,
        "POST /ws/v1/validate-conf HTTP/1.1\r\nContent-Length: 9\r\n\r\n",
    ] {
        for _ in 0..150 {
            let mut client = TcpStream::connect(&address).unwrap();
            client.write_all(request.as_bytes()).unwrap();
            clients.push(client);
        }
        for probe in ["/healthz", "/readyz", "/metrics"] {
            // As a kubelet does, on a new connection each time.
            let (mut kubelet, mut answer) = (TcpStream::connect(&address).unwrap(), String::new());
            kubelet.write_all(format!("GET {probe} HTTP/1.0\r\n\r\n").as_bytes()).unwrap();
            kubelet.read_to_string(&mut answer).unwrap();
            assert!(answer.starts_with("HTTP/1.0 200"), "{probe}: {answer}");
        }
    }
    assert!(cluster.alicorn().open_files().unwrap() < 150);
    cluster.create(pod("p", "1"));
    assert_eq!(cluster.node_of("p"), "n1");
}
