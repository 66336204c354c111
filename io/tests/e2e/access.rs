//! `--check-access`: who may read what, over TLS.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use alicorn_lab::{Daemon, PATIENCE, User, helm, objects};
use serde_json::{Value, json};
use ureq::Agent;
use ureq::tls::{Certificate, RootCerts, TlsConfig};

use crate::harness::{Cluster, Engine, Manifest, PROGRAM, eventually, node, pod, run};
use crate::page::assert_shows;

const SERVICE: &str = "yunikorn-service.yunikorn.svc";
const QUEUES: &str = "/ws/v1/partition/default/queues";
const RBAC: &str = "rbac.authorization.k8s.io";

/// Writes a new certificate and key over any old ones, and gives a client that trusts only those.
fn issue(certificate: &Path, key: &Path) -> Agent {
    let issued = rcgen::generate_simple_self_signed([SERVICE.into(), "127.0.0.1".into()]).unwrap();
    fs::write(key, issued.signing_key.serialize_pem()).unwrap();
    fs::write(certificate, issued.cert.pem()).unwrap();
    #[expect(deprecated, reason = "the program uses ring too")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let roots = RootCerts::new_with_certs(&[Certificate::from_der(issued.cert.der()).to_owned()]);
    let tls = TlsConfig::builder().root_certs(roots).unversioned_rustls_crypto_provider(provider);
    let config = Agent::config_builder().tls_config(tls.build()).proxy(None);
    config.http_status_as_error(false).timeout_global(Some(PATIENCE)).build().into()
}

/// The status is 0 if there is no answer.
fn get(client: &Agent, url: &str, token: Option<&str>) -> (u16, String) {
    let request = token
        .iter()
        .fold(client.get(url), |it, token| it.header("Authorization", format!("Bearer {token}")));
    match request.call() {
        Ok(mut response) => {
            (response.status().as_u16(), response.body_mut().read_to_string().unwrap())
        }
        Err(error) => (0, error.to_string()),
    }
}

/// The token of a new service account, which has the ClusterRole of its name.
fn account(cluster: &Cluster, name: &str) -> String {
    let accounts = "/api/v1/namespaces/default/serviceaccounts";
    cluster.api().post(accounts, &json!({"metadata": {"name": name}})).unwrap();
    cluster.create(Manifest(json!({
        "apiVersion": format!("{RBAC}/v1"),
        "kind": "ClusterRoleBinding",
        "metadata": {"name": name},
        "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": name},
        "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": "default"}],
    })));
    let answer = cluster.api().post(&format!("{accounts}/{name}/token"), &json!({"spec": {}}));
    answer.unwrap()["status"]["token"].as_str().unwrap().into()
}

fn grant_the_charts_rights(cluster: &Cluster) {
    let chart = helm(&["template", "--set=access.enabled=true,access.tlsSecret=tls"]).unwrap();
    let is_role = |object: &&Value| object["kind"] == "ClusterRole";
    for role in objects::from_yaml(&chart).unwrap().iter().filter(is_role) {
        let path =
            format!("/apis/{RBAC}/v1/clusterroles/{}", role["metadata"]["name"].as_str().unwrap());
        cluster.api().create(role).or_else(|_| cluster.api().patch(&path, role)).unwrap();
    }
}

fn https(replica: &mut Daemon) -> String {
    replica.url().unwrap().replace("http:", "https:")
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn callers_get_what_rbac_allows_from_leader_and_standby_and_probes_stay_open() {
    let cluster = Cluster::on(Engine::BuiltIn, [node("n1", "1"), pod("p", "1")]);
    let directory = tempfile::tempdir().unwrap();
    let [certificate, key, token] = ["crt", "key", "token"].map(|name| directory.path().join(name));
    let flag = |name: &str, path: &PathBuf| format!("--{name}={}", path.display());
    let client = issue(&certificate, &key);
    let flags = [
        "--check-access",
        "--leader-elect",
        "--lease-duration=3600",
        &flag("tls-cert", &certificate),
        &flag("tls-key", &key),
    ];
    let kubeconfig = cluster.lab.kubeconfig(User::Scheduler, &cluster.lab.url()).unwrap();
    let spawn = || Daemon::spawn(&cluster.lab, PROGRAM.as_ref(), &kubeconfig, &flags).unwrap();
    let [reader, scraper, nobody] =
        ["alicorn-reader", "alicorn-metrics-reader", "nobody"].map(|name| account(&cluster, name));

    let mut leader = spawn();
    cluster.node_of("p");
    let metrics = https(&mut leader) + "/metrics";
    assert_eq!(get(&client, &metrics, Some(&scraper)).0, 503, "a caller that cannot be checked");
    leader.wait_for_log(&["RBAC right to `create` tokenreviews"]).unwrap();
    grant_the_charts_rights(&cluster);
    let mut standby = spawn();
    standby.wait_for_log(&["standing by;", " leads"]).unwrap();

    for url in [https(&mut leader), https(&mut standby)] {
        for (path, token, status) in [
            ("/healthz", None, 200),
            ("/readyz", None, 200),
            ("/metrics", Some(&*scraper), 200),
            ("/metrics", Some(&nobody), 403),
            ("/metrics", None, 401),
            (QUEUES, Some(&reader), 200),
            (QUEUES, Some(&scraper), 403),
            (QUEUES, Some("made-up"), 401),
            (QUEUES, None, 401),
            ("/debug/fullstatedump", Some(&reader), 403),
            ("/ws/v1/events/stream", None, 401),
        ] {
            eventually((path, status), || (path, get(&client, &format!("{url}{path}"), token).0));
        }
        assert!(get(&client, &format!("{url}{QUEUES}"), Some(&reader)).1.contains("root.default"));
        assert_eq!(get(&client, &format!("{}/healthz", url.replace("https", "http")), None).0, 0);
    }
    let (_, refusal) = get(&client, &metrics, Some(&nobody));
    assert!(refusal.contains("system:serviceaccount:default:nobody"), "{refusal}");

    fs::write(&token, format!("{reader}\r\n")).unwrap();
    let explain = |server: &str| {
        let name = format!("--tls-server-name={SERVICE}");
        run(
            &[
                "explain",
                "default/p",
                "--server",
                server,
                &name,
                &flag("tls-ca", &certificate),
                &flag("token-file", &token),
            ],
            b"",
        )
    };
    let (errors, answer, _) = explain(&https(&mut standby));
    assert!(answer.contains("n1"), "{errors}");
    assert!(explain(&standby.url().unwrap()).0.contains("only to an https:// server"));

    let browser = alicorn_lab::Browser::start(&cluster.lab).unwrap();
    browser.open(&(https(&mut standby) + "/ui/")).unwrap();
    assert_shows(&browser, "token", &["needs a bearer token", "Sign in"]);
    browser.evaluate(&format!("document.querySelector('#token').value = '{reader}'")).unwrap();
    browser.evaluate("document.querySelector('#login').requestSubmit()").unwrap();
    assert_shows(&browser, "signed-in", &["Queues", "default"]);

    let (renewed, url) = (issue(&certificate, &key), https(&mut standby) + QUEUES);
    eventually(200, || get(&renewed, &url, Some(&reader)).0);
}
