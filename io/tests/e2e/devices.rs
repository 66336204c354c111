//! ResourceClaims, with the real claim controller.

use std::net::TcpListener;
use std::thread;

use alicorn_lab::devices::{self, DRIVER, gpus, merged};
use alicorn_lab::{Lab, List, PATIENCE, wait_for};
use serde_json::{Value, json};

use crate::harness::{Cluster, Manifest, eventually, node, pod, queues};
use crate::sources::{POD_GROUPS, crd, create};

const CLAIMS: &str = "/apis/resource.k8s.io/v1/namespaces/default/resourceclaims";
const WEBHOOKS: &str = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";
const NONE: [&str; 0] = [];

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn a_burst_gets_each_device_once_and_the_rest_follow_as_devices_free() {
    let cluster = start([]);
    let burst = (0..12).map(|number| user(&format!("p{number}")).0);
    cluster.api().create_all(&Vec::from_iter(burst)).unwrap();

    for left in [8, 4, 0] {
        eventually(4, || cluster.api().pods().unwrap().iter().filter_map(|it| it.node()).count());
        assert_eq!(allocated(&cluster), ["n1/gpu-0", "n1/gpu-1", "n2/gpu-0", "n2/gpu-1"]);
        let (running, waiting): (Vec<_>, Vec<_>) =
            cluster.api().pods().unwrap().into_iter().partition(|it| it.node().is_some());
        assert_eq!((running.len(), waiting.len()), (4, left));
        for pod in waiting {
            cluster.assert_waits(pod.name(), "Unschedulable", &["0/2 nodes are available"]);
        }
        running.iter().for_each(|pod| assert_ready(&cluster, pod.name()));
        running.iter().for_each(|pod| cluster.api().remove(pod).unwrap());
    }
    eventually(0, || allocated(&cluster).len());
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn a_refused_bind_leaves_no_device_allocated() {
    let cluster = start([claim("c", 2)]);
    let rules = cluster.withhold("pods/binding", "create");

    cluster.create(claiming("refused", "c"));
    cluster.assert_waits("refused", "SchedulerError", &["the bind was refused"]);
    cluster.delete_pod("refused");
    eventually(json!([null, null, null]), || {
        let claim = get(&cluster, "c");
        let status = &claim["status"];
        json!([status["allocation"], status["reservedFor"], claim["metadata"]["finalizers"]])
    });

    cluster.restore(&rules);
    cluster.create(claiming("next", "c"));
    assert_ready(&cluster, "next");
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn a_kill_between_any_two_writes_loses_nothing() {
    let mut cluster = start([claim("first", 2), claim("second", 1), claim("dropped", 1)]);

    kill_during(&mut cluster, "resourceclaims/status", claiming("a", "first"));
    assert!(get(&cluster, "first")["metadata"]["finalizers"].is_array());
    assert_eq!(allocated(&cluster), NONE);
    cluster.start_alicorn();
    assert_ready(&cluster, "a");

    kill_during(&mut cluster, "pods/binding", claiming("b", "second"));
    let before = allocated(&cluster);
    assert_eq!((before.len(), cluster.pod("b").node()), (3, None));
    cluster.start_alicorn();
    assert_ready(&cluster, "b");
    assert_eq!(allocated(&cluster), before);

    // No scheduler is needed to free the device of a pod that was never bound.
    kill_during(&mut cluster, "pods/binding", claiming("c", "dropped"));
    assert_eq!(allocated(&cluster).len(), 4);
    cluster.delete_pod("c");
    eventually(before, || allocated(&cluster));
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn a_gang_takes_its_devices_all_or_nothing_also_on_a_shared_claim() {
    let cluster = start([crd(POD_GROUPS), claim("two", 2), claim("shared", 1)]);
    let member = |pod: Manifest, group| pod.label("scheduling.x-k8s.io/pod-group", group);
    cluster.create(claiming("holder", "two").alone());
    cluster.node_of("holder");

    create(&cluster, POD_GROUPS, "own", json!({"spec": {"minMember": 3}}));
    ["a", "b", "c"].into_iter().for_each(|name| cluster.create(member(user(name), "own")));
    eventually(["Unschedulable", "WaitingForGang", "WaitingForGang"].map(String::from), || {
        let reason = |name| cluster.pod(name).scheduled().map(|it| it.reason.clone());
        let mut reasons = ["a", "b", "c"].map(|name| reason(name).unwrap_or_default());
        reasons.sort();
        reasons
    });
    assert_eq!(allocated(&cluster).len(), 2);
    cluster.delete_pod("holder");
    ["a", "b", "c"].into_iter().for_each(|name| assert_ready(&cluster, name));

    create(&cluster, POD_GROUPS, "sharing", json!({"spec": {"minMember": 2}}));
    for name in ["x", "y"] {
        cluster.create(member(claiming(name, "shared"), "sharing"));
    }
    ["x", "y"].into_iter().for_each(|name| assert_ready(&cluster, name));
    assert_eq!(allocated(&cluster), ["n1/gpu-0", "n1/gpu-1", "n2/gpu-0", "n2/gpu-1"]);
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn devices_count_in_a_max_and_are_preempted_for_a_guarantee() {
    let mut settings = queues(
        "partitions: [{name: default, queues: [{name: root, submitacl: '*', queues: [
            {name: guest, resources: {max: {example.com/gpu: 3}}},
            {name: owed, resources: {guaranteed: {example.com/gpu: 2}}, properties: {preemption.delay: 1s}}]}]}]",
    );
    settings.0["data"]["alicorn.deviceResources"] = format!("{DRIVER}=example.com/gpu").into();
    let cluster = start([settings]);
    for name in ["g1", "g2", "g3"] {
        cluster.create(user(name).in_queue("root.guest"));
        assert_ready(&cluster, name);
    }
    cluster.create(user("over").in_queue("root.guest"));
    cluster.assert_waits("over", "QuotaExceeded", &["root.guest", "example.com/gpu"]);
    cluster.delete_pod("over");

    for name in ["o1", "o2"] {
        cluster.create(user(name).in_queue("root.owed"));
        assert_ready(&cluster, name);
    }
    let pods = cluster.api().pods().unwrap();
    assert_eq!(pods.iter().filter(|it| it.name().starts_with('g')).count(), 2);
    assert_eq!(allocated(&cluster), ["n1/gpu-0", "n1/gpu-1", "n2/gpu-0", "n2/gpu-1"]);
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn shares_partitions_and_taints_are_kept_to() {
    let gates = "DRAConsumableCapacity=true,DRAPartitionableDevices=true,DRADeviceTaints=true";
    let lab = Lab::start_with(vec![format!("--feature-gates={gates}")]).unwrap();
    let memory = |amount| json!({"memory": {"value": amount}});
    let shareable = json!({"allowMultipleAllocations": true, "capacity": memory("10Gi")});
    let half = json!({"consumesCounters": [{"counterSet": "card", "counters": memory("6Gi")}]});
    let card = json!({"spec": {"sharedCounters": [{"name": "card", "counters": memory("10Gi")}]}});
    let slices = [
        devices::slice("shares", &gpus(1, &shareable)),
        merged(devices::slice("partitions", &gpus(2, &half)), &card),
        devices::slice(
            "taints",
            &gpus(1, &json!({"taints": [{"key": "hot", "effect": "NoSchedule"}]})),
        ),
    ];
    let templates = [
        devices::template("shares", &json!({"capacity": {"requests": {"memory": "4Gi"}}})),
        devices::template("plain", &json!({})),
        devices::template("tolerant", &json!({"tolerations": [{"operator": "Exists"}]})),
    ];
    let objects = [devices::class()].into_iter().chain(slices).chain(templates).map(Manifest);
    let nodes = ["shares", "partitions", "taints"].map(|name| node(name, "4"));
    let cluster = with_controller(Cluster::in_lab(lab, objects.chain(nodes)));

    let cases = [
        ("shares", "shares", true),
        ("shares", "shares", true),
        ("shares", "shares", false),
        ("partitions", "plain", true),
        ("partitions", "plain", false),
        ("taints", "plain", false),
        ("taints", "tolerant", true),
    ];
    for (number, (node, template, fits)) in cases.into_iter().enumerate() {
        let name = format!("p{number}");
        cluster.create(from_template(&name, template).selecting("kubernetes.io/hostname", node));
        if fits {
            assert_ready(&cluster, &name);
        } else {
            cluster.assert_waits(&name, "Unschedulable", &[]);
            cluster.delete_pod(&name);
        }
    }
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn without_the_api_or_the_rights_other_pods_run_as_before() {
    let objects = || [node("n1", "4"), claiming("claimant", "c"), pod("plain", "1")];
    let forbidden = Cluster::without_alicorn(objects());
    forbidden.withhold("resourceslices", "list");
    let lab = Lab::start_with(vec!["--runtime-config=resource.k8s.io/v1=false".into()]);
    let absent = Cluster::in_lab(lab.unwrap(), objects());
    for (cluster, reason, cause) in
        [(forbidden, "WaitingForDevices", "forbidden"), (absent, "Unsupported", "resource.k8s.io")]
    {
        let cluster = cluster.started();
        assert_eq!(cluster.node_of("plain"), "n1");
        cluster.assert_waits("claimant", reason, &[cause]);
    }
}

/// Two nodes with two GPUs each, and a template for one GPU.
fn start(objects: impl IntoIterator<Item = Manifest>) -> Cluster {
    let slices = ["n1", "n2"].map(|node| devices::slice(node, &gpus(2, &json!({}))));
    let base = [devices::class(), devices::template("one", &json!({}))].into_iter().chain(slices);
    let base = base.map(Manifest).chain([node("n1", "16"), node("n2", "16")]);
    with_controller(Cluster::without_alicorn(base.chain(objects)))
}

fn with_controller(mut cluster: Cluster) -> Cluster {
    cluster.lab.start_controllers(&["resourceclaim-controller"]).unwrap();
    cluster.started()
}

fn claim(name: &str, count: usize) -> Manifest {
    Manifest(devices::claim(name, &json!({"count": count})))
}

fn claiming(name: &str, claim: &str) -> Manifest {
    Manifest(devices::claiming(pod(name, "1").0, claim))
}

fn from_template(name: &str, template: &str) -> Manifest {
    let claims = json!([{"name": "gpu", "resourceClaimTemplateName": template}]);
    pod(name, "1").spec("resourceClaims", claims)
}

fn user(name: &str) -> Manifest {
    from_template(name, "one")
}

fn get(cluster: &Cluster, claim: &str) -> Value {
    cluster.api().get(&format!("{CLAIMS}/{claim}")).unwrap()
}

fn results(claim: &Value) -> impl Iterator<Item = &Value> {
    claim["status"]["allocation"]["devices"]["results"].as_array().into_iter().flatten()
}

/// The device of each result of each claim, sorted.
fn allocated(cluster: &Cluster) -> Vec<String> {
    let claims = cluster.api().get::<List<Value>>(CLAIMS).unwrap().items;
    let name = |it: &Value| format!("{}/{}", it["pool"], it["device"]).replace('"', "");
    let mut devices = Vec::from_iter(claims.iter().flat_map(results).map(name));
    devices.sort();
    devices
}

/// Waits for the bind. A kubelet would then find the claim reserved for the pod, with devices of its node.
#[track_caller]
fn assert_ready(cluster: &Cluster, name: &str) {
    let node = cluster.node_of(name);
    let pod: Value = cluster.api().get(&cluster.pod(name).path()).unwrap();
    let entries = [&pod["spec"]["resourceClaims"][0], &pod["status"]["resourceClaimStatuses"][0]];
    let claim =
        get(cluster, entries.iter().find_map(|it| it["resourceClaimName"].as_str()).unwrap());
    let consumers = claim["status"]["reservedFor"].as_array().unwrap();
    assert!(consumers.iter().any(|it| it["uid"] == pod["metadata"]["uid"]), "{claim}");
    assert!(results(&claim).count() > 0 && results(&claim).all(|it| it["pool"] == node), "{claim}");
    assert_eq!(
        claim["metadata"]["finalizers"],
        json!(["resource.kubernetes.io/delete-protection"])
    );
}

/// Creates the pod, and kills Alicorn while a webhook holds its write to `resource`. That write then fails.
fn kill_during(cluster: &mut Cluster, resource: &str, pod: Manifest) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let webhook = json!({
        "name": "holds.example.com",
        "clientConfig": {"url": format!("https://{}", listener.local_addr().unwrap())},
        "rules": [{"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["*"], "resources": [resource, "secrets"]}],
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
    });
    cluster
        .api()
        .post(WEBHOOKS, &json!({"metadata": {"name": "holds"}, "webhooks": [webhook]}))
        .unwrap();
    let is_called = |cluster: &Cluster| {
        let secret = json!({"metadata": {"name": "probe"}});
        cluster.api().post("/api/v1/namespaces/default/secrets?dryRun=All", &secret).is_err()
    };
    thread::scope(|scope| {
        scope.spawn(|| drop(listener.accept()));
        eventually(true, || is_called(cluster));
    });

    cluster.create(pod);
    listener.set_nonblocking(true).unwrap();
    let held = wait_for("the write", PATIENCE, || Ok(listener.accept().ok()));
    cluster.kill_alicorn();
    drop((held.unwrap(), listener));
    cluster.api().delete(&format!("{WEBHOOKS}/holds")).unwrap();
    eventually(false, || is_called(cluster));
}
