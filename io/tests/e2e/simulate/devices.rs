//! ResourceClaims.

use alicorn_lab::devices::{self, DRIVER, gpus, merged};
use alicorn_lab::objects;
use expect_test::expect;
use serde_json::{Value, json};

use super::{fates, node, object, printed, spec};
use crate::harness::pod;

const CLAIM: &str = "resourceClaims: [{name: gpu, resourceClaimTemplateName: one}]";

/// One node with two GPUs, and a template whose request has these fields.
fn cluster(request: Value) -> String {
    let slice = devices::slice("n1", &gpus(2, &json!({})));
    let objects = [devices::class(), slice, devices::template("one", &request)];
    node("n1", 8) + &String::from_iter(objects.map(|it| format!("---\n{it}\n")))
}

fn job(pods: usize, metadata: &str) -> String {
    let template = format!("template: {{metadata: {{{metadata}}}, {}}}", spec(CLAIM));
    object("batch/v1 Job", "job", &format!("spec: {{parallelism: {pods}, {template}}}"))
}

#[test]
fn each_pod_gets_a_claim_from_its_template() {
    expect![[r#"
        job-0 Placed n1
        job-1 Placed n1
        job-2 Waiting Unschedulable 0/1 nodes are available: 1 cannot allocate all claims. The room is used by yunikorn-default-autogen in root.default. Room is set aside for it on n1 as it frees. It does not preempt, since its queue has no guarantee.
    "#]].assert_eq(&fates(&["-"], &(cluster(json!({})) + &job(3, ""))));
}

#[test]
fn a_task_group_gets_its_devices_all_or_nothing() {
    let gang = |size: usize| {
        let groups = json!([{"name": "all", "minMember": size, "minResource": {"cpu": "1"}}]);
        let annotations = format!(
            "annotations: {{yunikorn.apache.org/task-group-name: all, yunikorn.apache.org/task-groups: '{groups}'}}"
        );
        fates(&["-"], &(cluster(json!({})) + &job(size, &annotations)))
    };
    expect![[r#"
        job-0 Placed n1
        job-1 Placed n1
        job-0 Waiting WaitingForGang this pod has room, and is bound once 3 pods of application yunikorn-default-autogen have
        job-1 Waiting WaitingForGang this pod has room, and is bound once 3 pods of application yunikorn-default-autogen have
        job-2 Waiting Unschedulable 0/1 nodes are available: 1 cannot allocate all claims. Its gang, application yunikorn-default-autogen, lacks room for 1 of its pods. The room is used by yunikorn-default-autogen in root.default. It does not preempt, since its queue has no guarantee.
    "#]].assert_eq(&(gang(2) + &gang(3)));
}

#[test]
fn what_cannot_be_served_is_named() {
    let selectors = devices::selectors("url(device.driver).getHost() == 'a'");
    let inputs = [
        cluster(json!({"selectors": selectors})),
        cluster(json!({"deviceClassName": "absent"})),
        cluster(json!({"count": 33})),
        cluster(json!({"fromTheFuture": true})),
    ];
    expect![[r#"
        job-0 Waiting WaitingForDevices resourceclaim "job-0-gpu-0" cannot be allocated: the selector `url(device.driver).getHost() == 'a'` cannot be evaluated: Alicorn does not support `url`
        job-0 Waiting WaitingForDevices resourceclaim "job-0-gpu-0" cannot be allocated: request gpu: device class absent does not exist
        job-0 Waiting WaitingForDevices resourceclaim "job-0-gpu-0" cannot be used: it asks for 33 devices, and a claim can have 32
        job-0 Waiting WaitingForDevices resourceclaim "job-0-gpu-0" cannot be used: spec: Alicorn does not support the field `fromTheFuture`
    "#]].assert_eq(&String::from_iter(inputs.map(|it| fates(&["-"], &(it + &job(1, ""))))));
    let older = cluster(json!({})).replacen("resource.k8s.io/v1", "resource.k8s.io/v1beta1", 1);
    expect![[r#"
        error: standard input, document 2: apiVersion: Alicorn reads only resource.k8s.io/v1
        error: the input cannot be simulated: 1 fault
        exit 1
    "#]]
    .assert_eq(&printed(&["-"], &older));
}

/// Queue `a` has these resources, and queue `b` has none. Devices count as `x.io/gpu`, and their memory as `x.io/memory`.
fn settings(resources: Value) -> Value {
    let root = json!({"name": "root", "submitacl": "*", "queues": [{"name": "a", "resources": resources}, {"name": "b"}]});
    let queues = json!({"partitions": [{"name": "default", "queues": [root]}]});
    let names = format!("{DRIVER}=x.io/gpu {DRIVER}/memory=x.io/memory");
    merged(
        objects::queue_config("yunikorn-configs", &queues.to_string()),
        &json!({"data": {"alicorn.deviceResources": names}}),
    )
}

fn claimant(name: &str, queue: &str, request: Value) -> [Value; 2] {
    [devices::claim(name, &request), devices::claiming(pod(name, "1").in_queue(queue).0, name)]
}

/// In queue `b`, on this device.
fn running(name: &str, device: &str) -> [Value; 2] {
    let [claim, pod] = claimant(name, "root.b", json!({}));
    let results = json!([{"request": "gpu", "driver": DRIVER, "pool": "n1", "device": device}]);
    let consumers = json!([{"resource": "pods", "name": name, "uid": name}]);
    let status = json!({"allocation": {"devices": {"results": results}}, "reservedFor": consumers});
    let finalizers = json!({"finalizers": ["resource.kubernetes.io/delete-protection"]});
    [
        merged(claim, &json!({"metadata": finalizers, "status": status})),
        merged(pod, &json!({"metadata": {"uid": name}, "spec": {"nodeName": "n1"}})),
    ]
}

/// Of the pods that did not simply keep running, on a node `n1` whose device plugin has so many `x.io/gpu`.
fn changes(plugin: usize, objects: &[&[Value]]) -> String {
    let node =
        object("Node", "n1", &format!("status: {{capacity: {{cpu: 99, x.io/gpu: {plugin}}}}}"));
    let objects =
        objects.concat().into_iter().chain([devices::class()]).map(|it| format!("---\n{it}\n"));
    let fates = fates(&["-"], &(node + &String::from_iter(objects)));
    let changed = fates.lines().filter(|it| !it.contains(" Running "));
    let mut all = Vec::from_iter(changed.map(|it| Vec::from_iter(it.split(' ').take(2)).join(" ")));
    all.sort();
    all.join(", ")
}

#[test]
fn a_claim_for_all_devices_preempts_only_if_its_guarantee_covers_them() {
    let selectors = devices::selectors("true");
    for (guarantee, selectors, expected) in [
        (2, Value::Null, "p Placed, v0 Removed, v1 Removed"),
        (1, Value::Null, "p Waiting"),
        (1, selectors, "p Waiting"),
    ] {
        let cluster = [
            settings(json!({"guaranteed": {"x.io/gpu": guarantee}})),
            devices::slice("n1", &gpus(2, &json!({}))),
        ];
        let all = claimant("p", "root.a", json!({"allocationMode": "All", "selectors": selectors}));
        assert_eq!(
            changes(0, &[&cluster, &running("v0", "gpu-0"), &running("v1", "gpu-1"), &all]),
            expected
        );
    }
}

/// Two cards, each as a whole and in two halves.
fn partitions() -> Value {
    let device = |name: String, card: &str, size: u32| {
        let counters = json!([{"counterSet": card, "counters": {"c": {"value": size}}}]);
        json!({"name": name, "attributes": {"size": {"int": size}}, "consumesCounters": counters})
    };
    let all = ["x", "y"].map(|card| {
        [("", 2), ("1", 1), ("2", 1)]
            .map(|(part, size)| device(format!("{card}{part}"), card, size))
    });
    let counters = ["x", "y"].map(|card| json!({"name": card, "counters": {"c": {"value": 2}}}));
    merged(devices::slice("n1", all.as_flattened()), &json!({"spec": {"sharedCounters": counters}}))
}

#[test]
fn the_card_with_the_fewest_partitions_in_use_is_cleared() {
    let whole = devices::selectors(&format!("device.attributes['{DRIVER}'].size == 2"));
    let cluster = [settings(json!({"guaranteed": {"x.io/gpu": 1}})), partitions()];
    for alone in 0..3 {
        let mut devices = vec!["y1", "y2"];
        devices.insert(alone, "x1");
        let pods = Vec::from_iter(
            devices.iter().zip(0..).flat_map(|(it, at)| running(&format!("v{at}"), it)),
        );
        let preemptor = claimant("p", "root.a", json!({"selectors": whole}));
        assert_eq!(
            changes(0, &[&cluster, &pods, &preemptor]),
            format!("p Placed, v{alone} Removed")
        );
    }
}

#[test]
fn the_members_of_a_gang_leave_partitions_for_each_other() {
    let objects = [devices::class(), partitions(), devices::template("one", &json!({}))];
    let group = object("scheduling.x-k8s.io/v1alpha1 PodGroup", "g", "spec: {minMember: 4}");
    let input =
        node("n1", 8) + &String::from_iter(objects.map(|it| format!("---\n{it}\n"))) + &group;
    let fates = fates(&["-"], &(input + &job(4, "labels: {scheduling.x-k8s.io/pod-group: g}")));
    assert_eq!(fates.matches("Placed").count(), 4, "{fates}");
}

#[test]
fn a_device_plugin_and_a_driver_on_one_node_each_serve_their_own_pods() {
    let cluster = [settings(json!({})), devices::slice("n1", &gpus(2, &json!({})))];
    let plain = |name| {
        pod(name, "1")
            .container("resources", json!({"limits": {"x.io/gpu": 1}}))
            .in_queue("root.a")
            .0
    };
    let pods =
        [&claimant("p", "root.a", json!({"count": 2}))[..], &[plain("first"), plain("second")]];
    assert_eq!(changes(1, &[&cluster, &pods.concat()]), "first Placed, p Placed, second Waiting");
}

#[test]
fn a_capacity_counts_the_same_with_its_drivers_domain() {
    for name in ["memory".to_owned(), format!("{DRIVER}/memory")] {
        let shareable =
            json!({"allowMultipleAllocations": true, "capacity": {name: {"value": 80}}});
        let cluster = [
            settings(json!({"max": {"x.io/memory": 40}})),
            devices::slice("n1", &gpus(1, &shareable)),
        ];
        let share = |name, amount| {
            claimant(name, "root.a", json!({"capacity": {"requests": {"memory": amount}}}))
        };
        assert_eq!(
            changes(0, &[&cluster, &share("large", 60), &share("small", 20)]),
            "large Waiting, small Placed"
        );
    }
}
