//! The Helm chart. Its rights are tested by every other test, which runs with them.

use alicorn_lab::{Lab, List, User, helm, objects};
use serde_json::{Value, json};

use crate::harness::{eventually, run};

/// All that is optional, and that the API server knows without a CRD.
const EVERYTHING: &str = r#"--set-json={
    "enableWebService": true,
    "ingress": {"enabled": true, "hosts": [{"host": "queues.example.com"}]},
    "engine": {"url": "https://engine:9090", "tlsSecret": "engine"},
    "imagePullSecrets": ["registry"],
    "podLabels": {"team": "a", "app": "mine"},
    "tolerations": [{"operator": "Exists"}],
    "podSecurityContext": {"runAsUser": 1000000},
    "yunikornDefaults": {"service.placeholderFsGroup": 1000000, "queues.yaml": "a: \"{{\"\n"}
}"#;

#[test]
#[ignore = "needs helm: run `cargo lab test`"]
fn the_chart_is_sound_and_always_renders_the_same() {
    helm(&["lint", "--strict"]).unwrap();
    let render = || helm(&["template", EVERYTHING, "--set=prometheusRule.enabled=true"]).unwrap();
    let text = render();
    assert_eq!(text, render());
    assert!(!text.contains("helm.sh/hook"));

    let manifests = objects::from_yaml(&text).unwrap();
    let of_kind = |kind| manifests.iter().filter(move |it| it["kind"] == kind);
    let data = json!({"service.placeholderFsGroup": "1000000", "queues.yaml": "a: \"{{\"\n"});
    assert_eq!(Vec::from_iter(of_kind("ConfigMap").map(|it| &it["data"])), [&data]);
    let alerts = objects::from_yaml(include_str!("../../chart/files/alerts.yaml")).unwrap();
    assert_eq!(Vec::from_iter(of_kind("PrometheusRule").map(|it| it["spec"].clone())), alerts);
    assert_eq!(of_kind("Deployment").count(), 2);
    for deployment in of_kind("Deployment") {
        // Without this, `helm rollback` to YuniKorn's chart is refused.
        assert_eq!(deployment["spec"]["strategy"]["rollingUpdate"]["maxSurge"], 1);
        let container = &deployment["spec"]["template"]["spec"]["containers"][0];
        assert_eq!(container["image"], concat!("localhost/alicorn:", env!("CARGO_PKG_VERSION")));
        assert_eq!(container["securityContext"]["readOnlyRootFilesystem"], true);
        // The program takes the arguments: it gets as far as looking for its credentials, or the engine's.
        let arguments = container["args"].as_array().unwrap().iter().map(|it| it.as_str().unwrap());
        let (stderr, _, code) =
            run(&Vec::from_iter(arguments.chain(["--kubeconfig=missing"])), b"");
        assert!(code == 1 && stderr.contains("No such file"), "{stderr}");
    }

    for (value, cause) in [
        ("--set=image.repository=apache/yunikorn", "names YuniKorn's image"),
        ("--set=configuration=partitions:", "move it into yunikornDefaults"),
    ] {
        let error = helm(&["template", value]).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

/// Installs the chart where only `restricted` pods are admitted, and waits for the pods of its Deployments.
pub fn install(lab: &Lab) {
    let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
    lab.api()
        .patch("/api/v1/namespaces/yunikorn", &json!({"metadata": {"labels": labels}}))
        .unwrap();
    let kubeconfig =
        format!("--kubeconfig={}", lab.kubeconfig(User::Admin, &lab.url()).unwrap().display());
    let values = EVERYTHING.replace(r#""a: \"{{\"\n""#, r#""""#);
    // The lab has already created the accounts and their rights.
    helm(&["install", &kubeconfig, "--take-ownership", "--force-conflicts", &values, "yunikorn"])
        .unwrap();
    let ours = "/api/v1/namespaces/yunikorn/pods?labelSelector=app=yunikorn,app.kubernetes.io/name=alicorn";
    eventually(4, || lab.api().get::<List<Value>>(ours).unwrap().items.len());
}
