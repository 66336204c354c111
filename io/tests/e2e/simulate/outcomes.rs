//! The parts that controllers and the API server play.

use expect_test::expect;

use super::{fates, node, object, spec};

fn workload(kind: &str, name: &str, rest: &str, status: &str) -> String {
    object(
        kind,
        name,
        &format!("spec: {{template: {{{}}}, {rest}}}, status: {{{status}}}", spec("")),
    )
}

#[test]
fn a_workload_gets_only_the_pods_that_it_lacks() {
    let owned = |name: &str, owner: &str, phase: &str| {
        let metadata =
            format!("{name}, labels: {{pod-template-hash: h}}, ownerReferences: [{{{owner}}}]");
        object("Pod", &metadata, &format!("{}, status: {{phase: {phase}}}", spec("nodeName: n1")))
    };
    let input = [
        node("n1", 64),
        workload("apps/v1 Deployment", "web", "replicas: 2", ""),
        workload(
            "apps/v1 ReplicaSet",
            "web-h, ownerReferences: [{kind: Deployment}]",
            "replicas: 2",
            "",
        ),
        owned("web-h-x", "kind: ReplicaSet, name: web-h", "Running"),
        workload("apps/v1 StatefulSet", "db", "replicas: 3", ""),
        owned("db-1", "kind: StatefulSet, name: db", "Running"),
        workload("batch/v1 Job", "nearly", "parallelism: 5, completions: 2", ""),
        owned("nearly-x", "kind: Job, name: nearly", "Succeeded"),
        workload("batch/v1 Job", "paused", "suspend: true", ""),
        workload("batch/v1 Job", "failed", "", "conditions: [{type: Failed, status: 'True'}]"),
    ];
    expect![[r#"
        web-0 Placed n1
        web-h-x Running n1
        db-0 Placed n1
        db-2 Placed n1
        db-1 Running n1
        nearly-0 Placed n1
    "#]]
    .assert_eq(&fates(&["-"], &input.concat()));
}

#[test]
fn a_finished_member_in_a_dump_shows_that_its_gang_has_started() {
    let member =
        |name| format!("{name}, uid: {name}, labels: {{scheduling.x-k8s.io/pod-group: pair}}");
    let input = [
        node("n1", 4),
        object("scheduling.x-k8s.io/v1alpha1 PodGroup", "pair", "spec: {minMember: 2}"),
        object(
            "Pod",
            &member("done"),
            &format!("{}, status: {{phase: Succeeded}}", spec("nodeName: n1")),
        ),
        object("Pod", &member("retry"), &spec("")),
    ];
    assert_eq!(fates(&["-"], &input.concat()), "retry Placed n1\n");
}

#[test]
fn a_gang_that_fills_the_nodes_exactly_is_placed() {
    let nodes = [5, 12, 4, 4, 12, 6, 10, 9, 5, 11, 8].into_iter().enumerate();
    let pods =
        [4, 6, 7, 4, 4, 6, 1, 4, 3, 5, 4, 2, 6, 2, 7, 2, 2, 2, 4, 2, 5, 4].into_iter().enumerate();
    let member = |(at, cpu)| {
        let spec = spec("").replace("cpu: 1", &format!("cpu: {cpu}"));
        object("Pod", &format!("p{at}, labels: {{scheduling.x-k8s.io/pod-group: all}}"), &spec)
    };
    let group = object("scheduling.x-k8s.io/v1alpha1 PodGroup", "all", "spec: {minMember: 22}");
    let nodes = nodes.map(|(at, cpu)| node(&format!("n{at}"), cpu));
    let fates = fates(&["-"], &String::from_iter(nodes.chain(pods.map(member)).chain([group])));
    assert_eq!(fates.matches("Placed").count(), 22, "{fates}");
}

#[test]
fn priorities_host_ports_and_label_keys_are_filled_in() {
    let porter = "spec: {schedulerName: yunikorn, hostNetwork: true, containers: [{ports: [{containerPort: 80}]}]}";
    let loner = "spec: {schedulerName: yunikorn, containers: [], affinity: {podAntiAffinity: {
        requiredDuringSchedulingIgnoredDuringExecution:
            [{topologyKey: kubernetes.io/hostname, labelSelector: {}, matchLabelKeys: [team]}]}}}";
    let input = [
        node("n1", 1),
        object("scheduling.k8s.io/v1 PriorityClass", "usual", "value: 5, globalDefault: true"),
        object("scheduling.k8s.io/v1 PriorityClass", "low", "value: 1"),
        object("Pod", "low", &spec("priorityClassName: low")),
        object("Pod", "usual", &spec("")),
        object("Pod", "port-1", porter),
        object("Pod", "port-2", porter),
        object("Pod", "red-1, labels: {team: red}", loner),
        object("Pod", "red-2, labels: {team: red}", loner),
    ];
    expect![[r#"
        low Waiting Unschedulable 0/1 nodes are available: 1 Insufficient cpu. The room is used by yunikorn-default-autogen in root.default. Room is set aside for it on n1 as it frees. It does not preempt, since its queue has no guarantee.
        usual Placed n1
        port-1 Placed n1
        port-2 Waiting Unschedulable 0/1 nodes are available: 1 node(s) didn't have free ports for the requested pod ports. The room is used by yunikorn-default-autogen in root.default. It does not preempt, since its queue has no guarantee.
        red-1 Placed n1
        red-2 Waiting Unschedulable 0/1 nodes are available: 1 node(s) didn't match pod anti-affinity rules. The room is used by yunikorn-default-autogen in root.default. It does not preempt, since its queue has no guarantee.
    "#]].assert_eq(&fates(&["-"], &input.concat()));
}

#[test]
fn claims_are_bound_and_provisioned() {
    const SIZE: &str = "resources: {requests: {storage: 1Gi}}";
    const LATE: &str = "volumeBindingMode: WaitForFirstConsumer";
    let class = |metadata, rest: &str| object("storage.k8s.io/v1 StorageClass", metadata, rest);
    let claim = |name, class| {
        object(
            "PersistentVolumeClaim",
            name,
            &format!("spec: {{storageClassName: {class}, {SIZE}}}"),
        )
    };
    let volume = |name, class, node| {
        let term = format!(
            "{{matchExpressions: [{{key: kubernetes.io/hostname, operator: In, values: [{node}]}}]}}"
        );
        let reach = format!("nodeAffinity: {{required: {{nodeSelectorTerms: [{term}]}}}}");
        object(
            "PersistentVolume",
            name,
            &format!("spec: {{storageClassName: {class}, capacity: {{storage: 2Gi}}, {reach}}}"),
        )
    };
    let user = |claim| {
        object(
            "Pod",
            claim,
            &spec(&format!("volumes: [{{persistentVolumeClaim: {{claimName: {claim}}}}}]")),
        )
    };
    let scratch = format!(
        "volumes: [{{name: tmp, ephemeral: {{volumeClaimTemplate: {{spec: {{{SIZE}}}}}}}}}]"
    );
    let input = [
        node("n1", 8),
        node("n2", 8),
        class("local", &format!("provisioner: kubernetes.io/no-provisioner, {LATE}")),
        class(
            "made, annotations: {storageclass.kubernetes.io/is-default-class: 'true'}",
            &format!("provisioner: example.com/disk, {LATE}"),
        ),
        volume("v1", "manual", "n2"),
        volume("v2", "local", "n2"),
        claim("at-once", "manual"),
        claim("too-late", "manual"),
        claim("local", "local"),
        ["at-once", "too-late", "local"].map(user).concat(),
        workload(
            "apps/v1 StatefulSet",
            "db",
            &format!("volumeClaimTemplates: [{{metadata: {{name: data}}, spec: {{{SIZE}}}}}]"),
            "",
        ),
        object("Pod", "scratch", &spec(&scratch)),
    ];
    expect![[r#"
        at-once Placed n2
        too-late Waiting WaitingForVolumes pod has unbound immediate PersistentVolumeClaims: storageclass "manual" of persistentvolumeclaim "too-late" not found
        local Placed n2
        db-0 Placed n1
        scratch Placed n1
    "#]].assert_eq(&fates(&["-"], &input.concat()));
}

#[test]
fn preemption_comes_after_its_delay() {
    let queues = "partitions: [{placementrules: [{name: provided}], queues: [{name: root, submitacl: '*', queues:
        [{name: owed, resources: {guaranteed: {vcore: 1}}}, {name: guest}]}]}]";
    let pod = |name, queue, rest| {
        object(
            "Pod",
            &format!("{name}, labels: {{applicationId: {queue}, queue: root.{queue}}}"),
            &spec(rest),
        )
    };
    let input = [
        object("ConfigMap", "yunikorn-defaults", &format!("data: {{queues.yaml: {queues:?}}}")),
        node("n1", 2),
        pod("first", "guest", "nodeName: n1"),
        pod("second", "guest", "nodeName: n1"),
        pod("claimant", "owed", ""),
    ];
    let runs = [&["--seconds=20", "-"][..], &["-"]].map(|flags| fates(flags, &input.concat()));
    expect![[r#"
        first Running n1
        second Running n1
        claimant Waiting Unschedulable 0/1 nodes are available: 1 Insufficient cpu. The room is used by guest in root.guest. Room is set aside for it on n1 as it frees. It does not preempt, since it has not waited for its queue's preemption.delay yet.

        first Running n1
        second Removed n1 Preempted Preempted by default/claimant of queue root.owed: no unprotected pods of a lower priority would do
        claimant Placed n1
    "#]]
    .assert_eq(&runs.join("\n"));
}

#[test]
fn a_gang_runs_whole_or_not_at_all() {
    let driver = |name, size| {
        let groups =
            format!(r#"[{{"name": "g", "minMember": {size}, "minResource": {{"cpu": "1"}}}}]"#);
        let policy = "gangSchedulingStyle=Hard placeholderTimeoutInSeconds=60";
        let notes = format!(
            "Y/task-groups: '{groups}', Y/task-group-name: g, Y/schedulingPolicyParameters: {policy}"
        );
        let metadata =
            format!("{name}, labels: {{applicationId: {name}}}, annotations: {{{notes}}}");
        object("Pod", &metadata.replace("Y/", "yunikorn.apache.org/"), &spec(""))
    };
    let group = object("scheduling.x-k8s.io/v1alpha1 PodGroup", "pair", "spec: {minMember: 2}");
    let member = |name| {
        object(
            "Pod",
            &format!("{name}, labels: {{scheduling.x-k8s.io/pod-group: pair}}"),
            &spec(""),
        )
    };
    let stranger = object("Pod", "stranger", &spec("nodeName: n1"));
    let off =
        object("ConfigMap", "yunikorn-configs", "data: {service.disableGangScheduling: 'true'}");
    let runs = [
        ("30", driver("fits", 2)),
        ("300", driver("fits", 2)),
        ("300", stranger.clone() + &driver("starves", 2)),
        ("30", off + &stranger + &driver("alone", 2)),
        ("30", group.clone() + &member("a")),
        ("30", group + &member("a") + &member("b")),
    ];
    let runs =
        runs.map(|(seconds, input)| fates(&["--seconds", seconds, "-"], &(node("n1", 2) + &input)));
    expect![[r#"
        fits Placed n1
        tg-fits-g-8cb445deca-1 Placed n1

        fits Placed n1

        stranger Running n1
        starves Removed ResourceReservationTimeout after 60 s, 1 of the 2 placeholders of application starves were bound

        stranger Running n1
        alone Placed n1

        a Waiting WaitingForGang PodGroup default/pair waits until 2 of its pods can be scheduled

        a Placed n1
        b Placed n1
    "#]].assert_eq(&runs.join("\n"));
}

#[test]
fn the_manuals_training_job_runs_in_one_rack() {
    let job = alicorn_lab::recipe("A training job in one rack").unwrap();
    let nodes = ["a1", "a2", "a3", "b1", "b2", "b3", "b4"].map(|name| {
        let metadata =
            format!("{name}, labels: {{example.com/rack: {}}}", name.chars().next().unwrap());
        super::object("Node", &metadata, "status: {allocatable: {nvidia.com/gpu: 8}}")
    });
    let report = super::report(&["-"], &(nodes.concat() + "---\n" + job));
    let mut nodes = Vec::from_iter(
        report["pods"].as_array().unwrap().iter().map(|it| it["node"].as_str().unwrap()),
    );
    nodes.sort();
    assert_eq!(nodes, ["b1", "b2", "b3", "b4"]);
}

#[test]
fn an_eviction_uses_up_its_budget_for_good() {
    let queues = "partitions: [{name: default, placementrules: [{name: provided}], queues: [{name: root, submitacl: '*', properties: {alicorn.preemption.within.queue: 'true', alicorn.preemption.strict.budgets: 'true'}, queues: [{name: default}]}]}]";
    let budget = "spec: {selector: {matchLabels: {app: web}}}, status: {disruptionsAllowed: 1}";
    let mut input = super::node("n1", 3)
        + &super::object(
            "ConfigMap",
            "yunikorn-configs",
            &format!("data: {{queues.yaml: {queues:?}}}"),
        )
        + &super::object("policy/v1 PodDisruptionBudget", "web", budget);
    for number in 0..3 {
        let web = format!("web{number}, labels: {{app: web}}");
        input += &super::object("Pod", &web, &super::spec("nodeName: n1"));
        input += &super::object("Pod", &format!("urgent{number}"), &super::spec("priority: 9"));
    }
    assert_eq!(super::fates(&["-"], &input).matches("Preempted by").count(), 1);
}
