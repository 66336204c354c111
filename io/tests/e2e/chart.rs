//! The Helm chart. Its rights are tested by every other test, which runs with them.

use std::fs;
use std::path::Path;
use std::process::Command;

use alicorn_lab::{Lab, List, User, helm, helm_with_chart, objects};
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
    "recording": {"enabled": true, "limit": 500000000},
    "networkPolicy": {"enabled": true, "from": [{"namespaceSelector": {"matchLabels": {"team": "a"}}}]},
    "extraArgs": ["--lease-duration=30"],
    "extraEnv": [{"name": "SSL_CERT_DIR", "value": "/more"}],
    "extraVolumes": [{"name": "more", "configMap": {"name": "more"}}],
    "extraVolumeMounts": [{"name": "more", "mountPath": "/more"}],
    "admissionController": {
        "extraArgs": ["--through-service"],
        "extraEnv": [{"name": "SSL_CERT_DIR", "value": "/more"}],
        "extraVolumes": [{"name": "more", "configMap": {"name": "more"}}],
        "extraVolumeMounts": [{"name": "more", "mountPath": "/more"}]
    },
    "yunikornDefaults": {"service.placeholderFsGroup": 1000000, "queues.yaml": "a: \"{{\"\n"}
}"#;

#[test]
#[ignore = "needs helm: run `cargo lab test`"]
fn the_chart_is_sound_and_always_renders_the_same() {
    helm(&["lint", "--strict"]).unwrap();
    let render = || helm(&["template", EVERYTHING, "--set=prometheusRule.enabled=true"]).unwrap();
    let text = render();
    assert_eq!(text, render());

    let manifests = objects::from_yaml(&text).unwrap();
    let of_kind = |kind| manifests.iter().filter(move |it| it["kind"] == kind);
    // Whoever applies the output applies these too, so they must change nothing.
    let hooks =
        manifests.iter().filter(|it| it["metadata"]["annotations"]["helm.sh/hook"].is_string());
    let fields = hooks.map(|it| Vec::from_iter(it.as_object().unwrap().keys()));
    assert_eq!(Vec::from_iter(fields), [["apiVersion", "kind", "metadata"]; 2]);
    let data = json!({"service.placeholderFsGroup": "1000000", "queues.yaml": "a: \"{{\"\n"});
    assert_eq!(Vec::from_iter(of_kind("ConfigMap").map(|it| &it["data"])), [&data]);
    let alerts = objects::from_yaml(include_str!("../../chart/files/alerts.yaml")).unwrap();
    assert_eq!(Vec::from_iter(of_kind("PrometheusRule").map(|it| it["spec"].clone())), alerts);
    assert_eq!(of_kind("Deployment").count(), 4);
    for deployment in of_kind("Deployment") {
        // Without this, `helm rollback` to YuniKorn's chart is refused.
        assert_eq!(deployment["spec"]["strategy"]["rollingUpdate"]["maxSurge"], 1);
        let container = &deployment["spec"]["template"]["spec"]["containers"][0];
        assert_eq!(container["image"], concat!("localhost/alicorn:", env!("CARGO_PKG_VERSION")));
        assert_eq!(container["securityContext"]["readOnlyRootFilesystem"], true);
        assert_eq!(container["env"].as_array().unwrap().last().unwrap()["value"], "/more");
        assert_eq!(container["volumeMounts"].as_array().unwrap().last().unwrap()["name"], "more");
        // The program takes the arguments: it gets as far as looking for its credentials, or the engine's.
        let arguments = container["args"].as_array().unwrap().iter().map(|it| it.as_str().unwrap());
        let (stderr, _, code) =
            run(&Vec::from_iter(arguments.chain(["--kubeconfig=missing"])), b"");
        assert!(code == 1 && stderr.contains("No such file"), "{stderr}");
    }
}

fn render(arguments: &[&str]) -> Vec<Value> {
    objects::from_yaml(&helm(&[&["template"], arguments].concat()).unwrap()).unwrap()
}

/// Null if there is none.
fn find(manifests: &[Value], kind: &str, name: &str) -> Value {
    let found = manifests.iter().find(|it| it["kind"] == kind && it["metadata"]["name"] == name);
    found.cloned().unwrap_or_default()
}

fn pod_spec(manifests: &[Value], deployment: &str) -> Value {
    find(manifests, "Deployment", deployment)["spec"]["template"]["spec"].take()
}

#[test]
#[ignore = "needs helm: run `cargo lab test`"]
fn values_that_cannot_be_meant_are_refused_with_the_cause() {
    for (value, cause) in [
        ("shadow.enabled=true", "would remove this release's scheduler"),
        ("image.repository=apache/yunikorn", "names YuniKorn's image"),
        ("image.repository=mirror.example.com:5000/hub/yunikorn", "names YuniKorn's image"),
        ("image.repository=example.com/apache-yunikorn,image.tag=1.9", "names YuniKorn's image"),
        ("image.repository=example.com/batch,image.tag=scheduler-1.9.0", "names YuniKorn's image"),
        ("configuration=partitions:", "move it into yunikornDefaults"),
        ("admissionController.bypassNamespaces=^a$", "move it into yunikornDefaults"),
        ("ingress.enabled=true", "set enableWebService"),
        ("access.enabled=true", "needs access.tlsSecret"),
        ("access.enabled=true,access.tlsSecret=t,enableWebService=true", "sends no token"),
        ("engine=null", "--reset-then-reuse-values"),
        ("replicas=3", "'replicas' not allowed"),
        ("admissionController.hostnetwork=true", "'hostnetwork' not allowed"),
        ("resources.limit.cpu=1", "'limit' not allowed"),
        ("embedAdmissionController=no", "want boolean"),
        ("replicaCount=-1", "/replicaCount"),
        ("logFormat=yaml", "/logFormat"),
    ] {
        let error = helm(&["template", "--set", value]).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    let error = helm(&["template", "--kube-version=1.29.9"]).unwrap_err().to_string();
    assert!(error.contains("requires kubeVersion"), "{error}");
    helm(&["template", "--kube-version=1.30.0-gke.1"]).unwrap();
}

#[test]
#[ignore = "needs helm: run `cargo lab test`"]
fn a_default_without_a_value_is_left_out() {
    let file = tempfile::NamedTempFile::new().unwrap();
    for (values, data) in [
        (
            "yunikornDefaults:\n  service.clusterId:\n  log.level: WARN",
            json!({"log.level": "WARN"}),
        ),
        ("yunikornDefaults:\n  # log.level: WARN", Value::Null),
    ] {
        fs::write(&file, values).unwrap();
        let manifests = render(&["--values", file.path().to_str().unwrap()]);
        assert_eq!(find(&manifests, "ConfigMap", "yunikorn-defaults")["data"], data);
    }
}

#[test]
#[ignore = "needs helm: run `cargo lab test`"]
fn values_that_were_saved_from_yunikorn_are_read() {
    let saved = "\u{feff}COMPUTED VALUES:
admissionController:
  image: {repository: apache/yunikorn, tag: admission-1.9.0, pullPolicy: Always}
  serviceAccount: yunikorn-admission-controller
  replicaCount: 1
  bypassNamespaces: null
  goGC: 100
  podLabels:
configuration: null
goMemoryLimitPercentage: 80
image: {repository: example.com/yunikorn/alicorn, tag: 20260101, pullPolicy: Always}
ingress: {enabled: false, hosts: [{host: chart-example.local, paths: []}]}
operatorPlugins: null
podAnnotations: {prometheus.io/port: 9080}
podSecurityContext:
resources: {limits: {cpu: 4}}
serviceAccount: yunikorn-admin
web: {goGC: 100}
";
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, saved.replace('\n', "\r\n")).unwrap();
    let manifests = render(&["--values", file.path().to_str().unwrap()]);
    let template = &find(&manifests, "Deployment", "yunikorn-scheduler")["spec"]["template"];
    assert_eq!(template["metadata"]["annotations"], json!({"prometheus.io/port": "9080"}));
    let container = &template["spec"]["containers"][0];
    assert_eq!(container["image"], "example.com/yunikorn/alicorn:20260101");
    assert_eq!(container["resources"]["limits"]["cpu"], 4);
    // YuniKorn's documented ServiceMonitor names this port.
    let port =
        json!({"name": "yunikorn-service", "port": 9889, "targetPort": "http1", "protocol": "TCP"});
    assert_eq!(find(&manifests, "Service", "yunikorn-service")["spec"]["ports"][1], port);
}

#[test]
#[ignore = "needs helm: run `cargo lab test`"]
fn yunikorns_deployments_never_get_a_second_replica() {
    for (count, expected) in [(0, json!([0, null])), (1, json!([1, null])), (5, json!([1, 4]))] {
        let manifests = render(&[&format!(
            "--set=replicaCount={count},admissionController.replicaCount={count}"
        )]);
        for names in [
            ["yunikorn-scheduler", "alicorn"],
            ["yunikorn-admission-controller", "alicorn-admission"],
        ] {
            let replicas =
                names.map(|name| find(&manifests, "Deployment", name)["spec"]["replicas"].clone());
            assert_eq!(json!(replicas), expected);
        }
    }
    let manifests = render(&["--set=rollingUpdate.maxSurge=0,rollingUpdate.maxUnavailable=100%"]);
    let strategy = &find(&manifests, "Deployment", "yunikorn-scheduler")["spec"]["strategy"];
    assert_eq!(strategy["rollingUpdate"], json!({"maxSurge": 0, "maxUnavailable": "100%"}));
}

#[test]
#[ignore = "needs helm: run `cargo lab test`"]
fn each_switch_adds_its_parts() {
    let plain = render(&[]);
    let all = render(&[
        "--set=access.enabled=true,access.tlsSecret=rest,logFormat=json,flowSchema.enabled=false",
        "--set=serviceMonitor.enabled=true,networkPolicy.enabled=true",
        "--set=recording.enabled=true,recording.volume.persistentVolumeClaim.claimName=tapes",
    ]);
    for (kind, name, is_default) in [
        ("FlowSchema", "alicorn-leader-election", true),
        ("ServiceMonitor", "alicorn", false),
        ("NetworkPolicy", "alicorn", false),
        ("NetworkPolicy", "alicorn-admission", false),
        ("ClusterRole", "alicorn-reader", false),
        ("ClusterRole", "alicorn-metrics-reader", false),
    ] {
        let exists = [&plain, &all].map(|manifests| find(manifests, kind, name).is_object());
        assert_eq!(exists, [is_default, !is_default], "{kind} {name}");
    }
    let may_review = |manifests| {
        find(manifests, "ClusterRole", "alicorn").to_string().matches("reviews").count()
    };
    assert_eq!([may_review(&plain), may_review(&all)], [0, 2]);

    let scheduler = pod_spec(&all, "yunikorn-scheduler");
    assert_eq!(scheduler, pod_spec(&all, "alicorn"));
    let container = &scheduler["containers"][0];
    let arguments = [
        "--log-format=json",
        "--check-access",
        "--tls-cert=/tls/tls.crt",
        "--tls-key=/tls/tls.key",
        "--tls-ca=/tls/ca.crt",
        "--record=/recordings/$(POD_NAME).jsonl",
        "--record-limit=1Gi",
    ];
    assert_eq!(container["args"].as_array().unwrap()[4..], arguments);
    let volumes = json!([
        {"name": "tls", "secret": {"secretName": "rest"}},
        {"name": "recordings", "persistentVolumeClaim": {"claimName": "tapes"}},
    ]);
    assert_eq!(scheduler["volumes"], volumes);
    for probe in ["readinessProbe", "livenessProbe"] {
        assert_eq!(container[probe]["httpGet"]["scheme"], "HTTPS");
    }
    assert_eq!(
        pod_spec(&all, "alicorn-admission")["containers"][0]["args"][3],
        "--log-format=json"
    );

    let (monitor, service) =
        (find(&all, "ServiceMonitor", "alicorn"), find(&all, "Service", "yunikorn-service"));
    let mut selector = monitor["spec"]["selector"]["matchLabels"].as_object().unwrap().iter();
    assert!(selector.all(|(key, value)| service["metadata"]["labels"][key] == *value));
    let endpoint = &monitor["spec"]["endpoints"][0];
    assert_eq!(endpoint["port"], service["spec"]["ports"][0]["name"]);
    assert_eq!(
        [&endpoint["scheme"], &endpoint["tlsConfig"]["serverName"]],
        ["https", "yunikorn-service.yunikorn.svc"]
    );
    // A rule without peers would let everyone in.
    let policy = &find(&all, "NetworkPolicy", "alicorn")["spec"];
    assert_eq!(policy["ingress"][0]["from"], json!([{"podSelector": policy["podSelector"]}]));
}

#[test]
#[ignore = "needs helm: run `cargo lab test`"]
fn the_dashboard_is_passed_on_as_it_is() {
    let directory = tempfile::tempdir().unwrap();
    let copy = directory.path().join("chart");
    let chart = Path::new(env!("CARGO_MANIFEST_DIR")).join("chart");
    assert!(Command::new("cp").arg("-R").args([&chart, &copy]).status().unwrap().success());
    let text = "  {\"legendFormat\": \"{{queue}} <\\\\d> µs\"}\n---\n\n";
    fs::write(copy.join("files/dashboard.json"), text).unwrap();
    let output = helm_with_chart(&["template", "--set=grafanaDashboard.enabled=true"], Some(&copy));
    let map =
        find(&objects::from_yaml(&output.unwrap()).unwrap(), "ConfigMap", "alicorn-dashboard");
    assert_eq!(map["data"], json!({"alicorn.json": text}));
    assert_eq!(map["metadata"]["labels"], json!({"grafana_dashboard": "1"}));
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
