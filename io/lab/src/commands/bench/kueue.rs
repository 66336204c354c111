//! Kueue, which admits whole gangs by quota and leaves their nodes to kube-scheduler.

use std::fs;
use std::net::TcpListener;
use std::path::Path;
use std::process::Command;

use alicorn_lab::{Daemon, KeyPair, Lab, PATIENCE, User, Workload, objects, wait_for};
use anyhow::{Context, Result};
use json_patch::merge;
use serde_json::{Value, json};

const VERSION: &str = "kueue.x-k8s.io/v1beta2";
const NAMESPACE: &str = "yunikorn";

/// Creates its CRDs, and one queue for each of the workload's.
pub(super) fn install(lab: &Lab, source: &Path, workload: Workload) -> Result<()> {
    let folder = source.join("config/components/crd/bases");
    for entry in
        fs::read_dir(&folder).with_context(|| format!("cannot read {}", folder.display()))?
    {
        for mut crd in objects::from_yaml(&fs::read_to_string(entry?.path())?)? {
            let versions = crd.pointer_mut("/spec/versions").and_then(Value::as_array_mut);
            versions
                .context("a CRD has no versions")?
                .retain(|it| it.get("storage") == Some(&Value::Bool(true)));
            // Kueue starts only once it has put its certificate here. With one version, nothing is ever converted.
            let webhook =
                json!({"conversionReviewVersions": ["v1"], "clientConfig": {"url": lab.url()}});
            merge(
                &mut crd,
                &json!({"spec": {"conversion": {"strategy": "Webhook", "webhook": webhook}}}),
            );
            lab.api().create(&crd)?;
        }
    }
    let secret = json!({"namespace": NAMESPACE, "name": "kueue-webhook-server-cert"});
    lab.api().create(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": secret}))?;
    let quotas = ["cpu", "memory"].map(|name| json!({"name": name, "nominalQuota": "1P"}));
    let group = json!({"coveredResources": ["cpu", "memory"], "flavors": [{"name": "any", "resources": quotas}]});
    let queues = (0..workload.queues).map(|it| format!("q{it}")).flat_map(|name| {
        [
            json!({"kind": "ClusterQueue", "metadata": {"name": name}, "spec": {"namespaceSelector": {}, "resourceGroups": [group]}}),
            json!({"kind": "LocalQueue", "metadata": {"namespace": "default", "name": name}, "spec": {"clusterQueue": name}}),
        ]
    });
    for mut object in queues.chain([json!({"kind": "ResourceFlavor", "metadata": {"name": "any"}})])
    {
        merge(&mut object, &json!({"apiVersion": VERSION}));
        wait_for("Kueue's kinds to be served", PATIENCE, || Ok(lab.api().create(&object).ok()))?;
    }
    Ok(())
}

/// The pod as a member of its application's pod group, and as Kueue's webhook would have left it.
pub(super) fn gated(mut pod: Value, workload: Workload) -> Value {
    let label = |key: &str| pod.pointer(&format!("/metadata/labels/{key}")).and_then(Value::as_str);
    let labels = json!({
        "kueue.x-k8s.io/managed": "true",
        "kueue.x-k8s.io/pod-group-name": label("applicationId"),
        "kueue.x-k8s.io/queue-name": label("queue").and_then(|it| it.rsplit('.').next()),
    });
    let size = workload.pods.div_ceil(workload.applications.max(1));
    let annotations = json!({"kueue.x-k8s.io/pod-group-total-count": size.to_string(), "kueue.x-k8s.io/role-hash": "all"});
    let metadata = json!({"labels": labels, "annotations": annotations, "finalizers": ["kueue.x-k8s.io/managed"]});
    merge(
        &mut pod,
        &json!({"metadata": metadata, "spec": {"schedulingGates": [{"name": "kueue.x-k8s.io/admission"}]}}),
    );
    pod
}

/// By default it opens four ports on every address. Here it has only its webhook's, on loopback.
pub(super) fn spawn(lab: &Lab, source: &Path) -> Result<Daemon> {
    let kubeconfig = lab.kubeconfig(User::Admin, &lab.url())?;
    let (folder, port) = (
        kubeconfig.with_extension("kueue"),
        TcpListener::bind("127.0.0.1:0")?.local_addr()?.port(),
    );
    fs::create_dir(&folder)?;
    KeyPair::generate(&folder, "tls")?;
    let workers = json!({"Pod": 5, "Workload.kueue.x-k8s.io": 5});
    let config = json!({
        "apiVersion": "config.kueue.x-k8s.io/v1beta2",
        "kind": "Configuration",
        "namespace": NAMESPACE,
        "health": {"healthProbeBindAddress": "0"},
        "metrics": {"bindAddress": "0"},
        "webhook": {"host": "127.0.0.1", "port": port, "certDir": folder},
        "featureGates": {"VisibilityOnDemand": false},
        "leaderElection": {"leaderElect": false},
        "clientConnection": {"qps": 100_000, "burst": 100_000},
        "controller": {"groupKindConcurrency": workers},
        "integrations": {"frameworks": ["pod"]},
    });
    let path = folder.join("config.json");
    fs::write(&path, config.to_string())?;
    let mut command = Command::new(source.join("bin/manager"));
    command
        .env_clear()
        .env("KUBECONFIG", kubeconfig)
        .arg("--zap-log-level=error")
        .arg("--config")
        .arg(path);
    Daemon::spawn_peer(lab, &mut command)
}
