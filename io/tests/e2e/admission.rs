//! The webhook, called by the API server over TLS.

use std::path::Path;

use alicorn_lab::{Api, Daemon, PATIENCE, User, wait_for};
use serde_json::{Value, json};

use crate::chart;
use crate::harness::{Cluster, Engine, Manifest, PROGRAM, eventually, foreign_pod, node, queues};

const CONFIGS: &str = "/api/v1/namespaces/yunikorn/configmaps/yunikorn-configs";
const SECRET: &str = "/api/v1/namespaces/yunikorn/secrets/alicorn-admission";
const DEPLOYMENT: &str = "/apis/apps/v1/namespaces/default/deployments/web";
const USER_INFO: &str = "yunikorn.apache.org/user.info";
const FORGED: &str = r#"{"user":"boss"}"#;
const QUEUE_PER_USER: &str = "partitions:
  - placementrules: [{name: user, create: true}]
    queues: [{name: root, submitacl: '*'}]";

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn the_installed_webhook_routes_signs_and_guards_and_renews_its_certificate() {
    let mut configs = queues(QUEUE_PER_USER);
    // The lab's controllers run as `admin`.
    configs.0["data"]["admissionController.accessControl.systemUsers"] = "^admin$".into();
    let mut cluster =
        Cluster::on(Engine::BuiltIn, [configs, node("n1", "4"), guest_may_do_anything()]);
    cluster.lab.start_controllers(&["deployment-controller", "replicaset-controller"]).unwrap();
    chart::install(&cluster.lab);
    let mut replicas =
        [(); 2].map(|()| Daemon::spawn_webhook(&cluster.lab, Path::new(PROGRAM)).unwrap());
    for replica in &mut replicas {
        replica.wait_for_log(&["the webhook is registered"]).unwrap();
    }
    cluster.start_alicorn();
    let guest = cluster.lab.api_as(User::Guest).unwrap();
    let forgery = foreign_pod("forged", "1").user_info(FORGED);
    eventually(true, || denial(try_pod(&guest, &forgery)).contains("guest is not allowed to set"));

    let template = foreign_pod("web", "1").label("role", "web").0;
    let spec = json!({"selector": {"matchLabels": {"role": "web"}}, "template": {
        "metadata": {"labels": template["metadata"]["labels"]},
        "spec": template["spec"],
    }});
    let deployments = DEPLOYMENT.trim_end_matches("/web");
    guest.post(deployments, &json!({"metadata": {"name": "web"}, "spec": spec})).unwrap();
    let find = || Ok(guest.pods()?.into_iter().find(|pod| pod.label("role").is_some()));
    let pod = wait_for("the Deployment's pod", PATIENCE, find).unwrap();
    assert_eq!(cluster.node_of(pod.name()), "n1");
    assert_eq!(pod.label("applicationId"), Some("yunikorn-default-autogen"));
    let application = cluster.rest("application/yunikorn-default-autogen");
    assert_eq!([&application["queueName"], &application["user"]], ["root.guest", "guest"]);

    let forge = json!({"metadata": {"annotations": {USER_INFO: FORGED}}});
    assert!(denial(guest.patch(&pod.path(), &forge)).contains("cannot be changed"));
    let forge = json!({"spec": {"template": forge}});
    assert!(denial(guest.patch(DEPLOYMENT, &forge)).contains("is not allowed to set"));
    let edit = |key: &str, value: &str| guest.patch(CONFIGS, &json!({"data": {key: value}}));
    let cause = denial(edit("queues.yaml", "partitions:\n- queues: [{name: a.b}]"));
    assert!(cause.contains("invalid queues.yaml in yunikorn-configs: line 2"), "{cause}");

    // A call that failed would let the forgery pass, at any moment of the renewal.
    let next = guest.get::<Value>(SECRET).unwrap()["data"]["next.crt"].take();
    guest.patch(SECRET, &json!({"data": {"tls.key": null}})).unwrap();
    eventually([2, 2], || {
        assert!(denial(try_pod(&guest, &forgery)).contains("is not allowed"));
        replicas.each_ref().map(|it| it.log().matches("the webhook is registered").count())
    });
    assert_eq!(guest.get::<Value>(SECRET).unwrap()["data"]["tls.crt"], next);

    edit("admissionController.accessControl.externalUsers", "^guest$").unwrap();
    eventually(Some(json!("yunikorn")), || {
        try_pod(&guest, &forgery).ok().map(|mut pod| pod["spec"]["schedulerName"].take())
    });
    for replica in &mut replicas {
        replica.terminate().unwrap();
        assert!(replica.wait_for_exit(PATIENCE).unwrap().success(), "{}", replica.log());
    }
}

fn guest_may_do_anything() -> Manifest {
    Manifest(json!({
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "ClusterRoleBinding",
        "metadata": {"name": "guest"},
        "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "User", "name": User::Guest.name()}],
    }))
}

fn try_pod(api: &Api, pod: &Manifest) -> anyhow::Result<Value> {
    api.post("/api/v1/namespaces/default/pods?dryRun=All", &pod.0)
}

/// Empty if the request passed.
fn denial(outcome: anyhow::Result<Value>) -> String {
    outcome.err().map(|error| error.to_string()).unwrap_or_default()
}
