//! A stand-in for YuniKorn's admission controller, which treats its Secret and the webhook configurations as that does.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::{fs, thread};

use alicorn_lab::{Api, find_program};
use anyhow::{Context, Result};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::{Value, json};

use crate::admission::{CONFIGURATIONS, yunikorn_configurations};

pub const SECRET: &str = "/api/v1/namespaces/yunikorn/secrets/admission-controller-secrets";

/// Fills an empty Secret with two authorities, makes the API server trust only those, and serves.
pub fn start(api: &Api) -> SocketAddr {
    let directory = tempfile::tempdir().unwrap();
    let file = |name: &str| directory.path().join(name);
    // Go writes names as printable strings.
    fs::write(file("config"), "[req]\nstring_mask=nombstr\ndistinguished_name=name\n[name]")
        .unwrap();
    let secret: Secret = api.get(SECRET).expect("YuniKorn's webhook needs its Secret");
    let data = secret.data.unwrap_or_else(|| {
        let data = authorities(directory.path());
        api.patch(SECRET, &json!({"data": data})).unwrap();
        data
    });
    data.iter().for_each(|(name, pem)| fs::write(file(name), &pem.0).unwrap());
    openssl(
        directory.path(),
        "req -config config -x509 -CA cacert2.pem -CAkey cakey2.pem -subj /CN=webhook -noenc \
         -newkey ec -pkeyopt ec_paramgen_curve:P-256 -keyout key -out certificate \
         -addext subjectAltName=DNS:yunikorn-admission-controller-service.yunikorn.svc",
    );
    let certificate = CertificateDer::from_pem_file(file("certificate")).unwrap();
    let key = PrivateKeyDer::from_pem_file(file("key")).unwrap();
    #[expect(deprecated, reason = "kube uses ring")]
    let provider = rustls::crypto::ring::default_provider();
    let tls =
        ServerConfig::builder_with_provider(provider.into()).with_safe_default_protocol_versions();
    let tls = tls.unwrap().with_no_client_auth();
    let tls = Arc::new(tls.with_single_cert(vec![certificate], key).unwrap());

    let bundle = ByteString([&data["cacert1.pem"].0[..], &data["cacert2.pem"].0].concat());
    for (path, configuration) in CONFIGURATIONS.into_iter().zip(yunikorn_configurations(&bundle)) {
        let webhooks = json!({"webhooks": [{"$patch": "replace"}, configuration["webhooks"][0]]});
        api.patch(path, &webhooks).or_else(|_| api.create(&configuration)).unwrap();
    }

    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let tls = tls.clone();
            thread::spawn(move || answer(stream, tls));
        }
    });
    address
}

fn authorities(directory: &Path) -> BTreeMap<String, ByteString> {
    let mut data = BTreeMap::new();
    for (number, days) in [(1, 180), (2, 365)] {
        let [certificate, key] = ["cacert", "cakey"].map(|stem| format!("{stem}{number}.pem"));
        openssl(directory, &format!("genrsa -traditional -out {key} 2048"));
        let request = format!(
            "req -config config -x509 -key {key} -out {certificate} -days {days} -subj /O=yunikorn.apache.org \
             -addext basicConstraints=critical,CA:TRUE -addext keyUsage=keyCertSign,digitalSignature \
             -addext extendedKeyUsage=clientAuth,serverAuth -addext subjectKeyIdentifier=hash"
        );
        openssl(directory, &request);
        for name in [certificate, key] {
            data.insert(name.clone(), ByteString(fs::read(directory.join(name)).unwrap()));
        }
    }
    data
}

fn openssl(directory: &Path, arguments: &str) {
    let mut command = Command::new(find_program("openssl").unwrap());
    let output = command.args(arguments.split(' ')).current_dir(directory).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

/// One request to a connection, so that none reaches a pod that the Service has let go of.
fn answer(stream: TcpStream, tls: Arc<ServerConfig>) -> Result<()> {
    stream.set_nodelay(true)?;
    let mut stream = BufReader::new(StreamOwned::new(ServerConnection::new(tls)?, stream));
    let lines = stream.by_ref().lines().map_while(Result::ok);
    let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
    let length = head.iter().find_map(|line| line.strip_prefix("Content-Length: "));
    let mut body = vec![0; length.context("no length")?.parse()?];
    stream.read_exact(&mut body)?;
    let mut review: Value = serde_json::from_slice(&body)?;

    let request = review["request"].take();
    review["response"] = json!({"uid": request["uid"], "allowed": true});
    let is_new_pod = request["kind"]["kind"] == "Pod" && request["operation"] == "CREATE";
    if is_new_pod && request["object"]["metadata"]["labels"]["app"] != "yunikorn" {
        let patch = json!([{"op": "add", "path": "/spec/schedulerName", "value": "yunikorn"}]);
        review["response"]["patch"] = json!(ByteString(patch.to_string().into()));
        review["response"]["patchType"] = "JSONPatch".into();
    }
    let body = review.to_string();
    let head = "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Type: application/json";
    let answer = format!("{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len());
    stream.get_mut().write_all(answer.as_bytes())?;
    Ok(stream.get_mut().flush()?)
}
