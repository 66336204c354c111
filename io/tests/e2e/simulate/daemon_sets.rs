//! The pods of DaemonSets.

use std::collections::BTreeSet;

use alicorn_lab::{Lab, List, objects};
use expect_test::expect;
use serde_json::{Value, json};

use super::{fates, node, object, report, spec};
use crate::harness::eventually;

fn daemon_set(name: &str, spec: &str) -> String {
    let labels = format!("{{set: {name}}}");
    let template = format!("template: {{metadata: {{labels: {labels}}}, {spec}}}");
    let rest = format!("spec: {{selector: {{matchLabels: {labels}}}, {template}}}");
    object("apps/v1 DaemonSet", &format!("{name}, namespace: default"), &rest)
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn they_get_the_nodes_that_the_real_controller_gives_them() {
    let node = |name, spec: &str| {
        object("Node", name, &format!("spec: {{{spec}}}, status: {{capacity: {{pods: 99}}}}"))
    };
    let tainted =
        |name, key, effect| node(name, &format!("taints: [{{key: {key}, effect: {effect}}}]"));
    let set = |name, rest: &str| {
        daemon_set(
            name,
            &format!(
                "spec: {{schedulerName: yunikorn, containers: [{{name: c, image: x}}], {rest}}}"
            ),
        )
    };
    let input = [
        node("plain", ""),
        node("ssd, labels: {disk: ssd}", ""),
        node("cordoned", "unschedulable: true"),
        tainted("gpu", "gpu", "NoSchedule"),
        tainted("disliked", "old", "PreferNoSchedule"),
        tainted("pressed", "node.kubernetes.io/pid-pressure", "NoSchedule"),
        tainted("unready", "node.kubernetes.io/not-ready", "NoSchedule"),
        tainted("offline", "node.kubernetes.io/network-unavailable", "NoSchedule"),
        set("all", ""),
        set("network", "hostNetwork: true"),
        set("tolerant", "tolerations: [{key: gpu, operator: Exists}]"),
        set("selective", "nodeSelector: {disk: ssd}"),
        set(
            "averse",
            "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: \
            {nodeSelectorTerms: [{matchExpressions: [{key: disk, operator: DoesNotExist}]}]}}}",
        ),
    ]
    .concat();
    let placements = |report: &Value| {
        let pods = report["pods"].as_array().unwrap().iter();
        BTreeSet::from_iter(pods.map(|pod| {
            let (set, _) = pod["name"].as_str().unwrap().split_once('-').unwrap();
            format!("{set} on {}", pod["node"].as_str().unwrap())
        }))
    };
    let foretold = placements(&report(&["-"], &input));
    assert_eq!(foretold.len(), 5 + 6 + 6 + 1 + 4, "{foretold:?}");

    let mut lab = Lab::start().unwrap();
    let manifests = objects::from_yaml(&input).unwrap();
    lab.api().create_all(&manifests).unwrap();
    lab.start_controllers(&["daemonset-controller"]).unwrap();
    let list = |path| lab.api().get::<Value>(path).unwrap();
    let sets = "/apis/apps/v1/daemonsets";
    eventually([foretold.len(); 2], || {
        let sets = lab.api().get::<List<Value>>(sets).unwrap().items;
        let wanted = sets.iter().filter_map(|it| it["status"]["desiredNumberScheduled"].as_u64());
        [wanted.sum::<u64>() as usize, lab.api().pods().unwrap().len()]
    });

    // With the controller's own pods in the input, no more are made.
    let dump = json!([list("/api/v1/nodes"), list(sets), list("/api/v1/pods")]).to_string();
    let confirmed = report(&["-"], &dump);
    assert_eq!(confirmed["pods"].as_array().unwrap().len(), foretold.len());
    assert_eq!(placements(&confirmed), foretold);
}

#[test]
fn those_of_another_scheduler_take_their_room_where_it_is_free() {
    let input = [
        node("empty", 1),
        node("full", 1),
        object("Pod", "old", &spec("nodeName: full")),
        object("Pod", "new", &spec("")),
        daemon_set("logs", &spec("").replace("yunikorn", "default-scheduler")),
    ];
    expect![[r#"
        old Running full
        new Waiting Unschedulable 0/2 nodes are available: 2 Insufficient cpu. The room is used by yunikorn-default-autogen in root.default, other schedulers' pods. Room is set aside for it on full as it frees. It does not preempt, since its queue has no guarantee.
        logs-0 Running empty
        logs-1 Ignored
    "#]].assert_eq(&fates(&["-"], &input.concat()));
}
