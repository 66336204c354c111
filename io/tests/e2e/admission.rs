//! The webhook, called by the API server over TLS.

use std::path::Path;

use alicorn_lab::{Api, Daemon, Lab, PATIENCE, User, wait_for};
use k8s_openapi::ByteString;
use serde_json::{Value, json};

use crate::chart;
use crate::harness::{Cluster, Engine, Manifest, PROGRAM, eventually, foreign_pod, node, queues};

pub const CONFIGURATIONS: [&str; 2] = [
    "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/yunikorn-admission-controller-mutations",
    "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/yunikorn-admission-controller-validations",
];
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

    let volumes = json!([{"name": "v", "portworxVolume": {"volumeID": "v"}}]);
    let unsupported = try_pod(&guest, &foreign_pod("left", "1").spec("volumes", volumes)).unwrap();
    assert_eq!(unsupported["spec"]["schedulerName"], "default-scheduler");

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

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn a_loopback_webhook_replaces_yunikorns_and_each_start_keeps_what_an_operator_has_set() {
    let lab = Lab::start().unwrap();
    let api = lab.api();
    let junk = ByteString(b"junk".into());
    api.create_all(&yunikorn_configurations(&junk)).unwrap();
    let secrets = SECRET.trim_end_matches("/alicorn-admission");
    api.post(secrets, &json!({"metadata": {"name": "alicorn-admission"}})).unwrap();
    let unusable = json!({"cacert1.pem": junk, "cakey1.pem": junk, "cacert2.pem": ""});
    let name = json!({"name": "admission-controller-secrets"});
    api.post(secrets, &json!({"metadata": name, "data": unusable})).unwrap();
    let start = || {
        let mut replica = Daemon::spawn_webhook(&lab, Path::new(PROGRAM)).unwrap();
        replica.wait_for_log(&["the webhook is registered"]).unwrap();
        replica
    };
    let scheduler_of =
        |pod: Manifest| try_pod(api, &pod).ok().map(|mut pod| pod["spec"]["schedulerName"].take());
    let mut replica = start();
    replica.wait_for_log(&["WARN", "ignoring cacert1.pem"]).unwrap();
    eventually(Some(json!("yunikorn")), || scheduler_of(foreign_pod("p", "1")));

    let absent = |key| json!({"matchExpressions": [{"key": key, "operator": "DoesNotExist"}]});
    let stored = || CONFIGURATIONS.map(|path| api.get::<Value>(path).unwrap()["webhooks"].take());
    for (path, webhooks) in CONFIGURATIONS.into_iter().zip(stored()) {
        let ours = json!({
            "name": webhooks[0]["name"],
            "namespaceSelector": absent("system"),
            "objectSelector": absent("exempt"),
            "matchConditions": [{"name": "no-guests", "expression": "request.userInfo.username != 'guest'"}],
            "failurePolicy": "Fail",
            "timeoutSeconds": 29,
        });
        let mut theirs = webhooks[0].clone();
        (theirs["name"], theirs["rules"]) = ("audit.example.com".into(), json!([]));
        api.patch(path, &json!({"webhooks": [ours, theirs]})).unwrap();
    }
    let mut expected = stored();
    assert_eq!(
        expected[1][0]["namespaceSelector"]["matchLabels"]["kubernetes.io/metadata.name"],
        "yunikorn"
    );

    drop(replica);
    let mut replica = start();
    let url = replica.url().unwrap().replace("http:", "https:");
    expected[0][0]["clientConfig"]["url"] = format!("{url}/mutate").into();
    expected[1][0]["clientConfig"]["url"] = format!("{url}/validate-conf").into();
    assert_eq!(stored(), expected);
    eventually(Some(json!("yunikorn")), || scheduler_of(foreign_pod("p", "1")));
    let exempt = foreign_pod("p", "1").label("exempt", "yes");
    assert_eq!(scheduler_of(exempt), Some(json!("default-scheduler")));
}

/// As YuniKorn's webhook writes them, in the order of [`CONFIGURATIONS`].
pub fn yunikorn_configurations(bundle: &ByteString) -> [Value; 2] {
    [
        ("Mutating", "mutations", "mutate-pods", "/mutate", "pods"),
        ("Validating", "validations", "validate-conf", "/validate-conf", "configmaps"),
    ]
    .map(|(kind, suffix, webhook, path, resource)| {
        let service = json!({"namespace": "yunikorn", "name": "yunikorn-admission-controller-service", "path": path});
        json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": format!("{kind}WebhookConfiguration"),
            "metadata": {"name": format!("yunikorn-admission-controller-{suffix}"), "labels": {"app": "yunikorn"}},
            "webhooks": [{
                "name": format!("admission-webhook.yunikorn.{webhook}"),
                "clientConfig": {"service": service, "caBundle": bundle},
                "rules": [{
                    "operations": ["CREATE", "UPDATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": [resource],
                }],
                "admissionReviewVersions": ["v1"],
                "failurePolicy": "Ignore",
                "sideEffects": "None",
            }],
        })
    })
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
