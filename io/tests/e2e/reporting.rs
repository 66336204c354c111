//! What operators read: the REST API, `alicorn explain`, and the Event for a refused edit.

use std::net::TcpListener;
use std::process::Command;

use alicorn_lab::{PATIENCE, wait_for};
use expect_test::expect;
use serde_json::{Value, json};

use crate::harness::{Cluster, PROGRAM, eventually, node, pod, queues};

const QUEUES: &str = "\
partitions:
  - name: default
    queues:
      - name: root
        submitacl: '*'
        queues:
          - name: small
            resources: {max: {vcore: 2}}
            limits: [{users: ['*'], maxapplications: 5}]
          - name: large
";
/// What `sha256sum` gives for [`QUEUES`].
const CHECKSUM: &str = "5493E8FA8F5480221552A5BE51269155426561F73C008C18D98C91751E8647F4";

fn get(cluster: &mut Cluster, path: &str) -> Value {
    let server =
        if path.starts_with("explain") { cluster.alicorn() } else { cluster.engine_host() };
    let (status, body) = server.get(&format!("/ws/v1/{path}")).unwrap();
    assert_eq!(status, 200, "{path}: {body}");
    serde_json::from_str(&body).unwrap()
}

fn explain(server: &str, pod: &str) -> String {
    let mut command = Command::new(PROGRAM);
    let output = command.args(["explain", pod, "--server", server]).output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    format!("{}exit {}\n\n", text.replace(server, "URL"), output.status.code().unwrap())
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn the_routes_and_explain_show_the_cluster_and_a_refused_edit_gets_an_event() {
    let mut cluster = Cluster::start([queues(QUEUES), node("n1", "4")]);
    let member = |name, cpu, application, queue| {
        pod(name, cpu).in_queue(queue).label("yunikorn.apache.org/app-id", application)
    };
    cluster.create(member("runs", "2", "etl", "root.small"));
    cluster.node_of("runs");
    cluster.create(member("over", "1", "etl", "root.small"));
    cluster.create(member("huge", "9", "train", "root.large"));
    cluster.create(member("lost", "1", "typo", "root.smal"));
    cluster.assert_waits("over", "QuotaExceeded", &[]);
    cluster.assert_waits("huge", "Unschedulable", &[]);
    cluster.assert_waits("lost", "ApplicationRejected", &[]);

    for (path, pointer, expected) in [
        ("partitions", "/0/capacity/utilization/vcore", json!(50)),
        ("clusters", "/0/partition", json!("default")),
        ("scheduler/healthcheck", "/Healthy", json!(true)),
        ("P/queue/root.small", "/headroom/vcore", json!(0)),
        ("P/queue/root.small/applications", "/0/allocations/0/nodeId", json!("n1")),
        ("P/application/train", "/pendingResource/vcore", json!(9000)),
        ("P/applications/rejected", "/0/applicationID", json!("typo")),
        ("P/usage/user/nobody", "/queues/children/0/maxApplications", json!(5)),
        ("events/batch?count=1", "/EventRecords/0/objectID", json!("root")),
        ("explain/default/over", "/reason", json!("QuotaExceeded")),
    ] {
        let body = get(&mut cluster, &path.replace('P', "partition/default"));
        assert_eq!(body.pointer(pointer), Some(&expected), "{path}: {body}");
    }

    // A remote engine does not know the filters.
    let why = if cluster.engine_flags().is_empty() {
        "0/1 nodes are available: 1 Insufficient cpu."
    } else {
        "no node takes this pod"
    };
    assert_eq!(
        cluster.rest("application/train")["requests"][0]["allocationLog"][0]["message"],
        why
    );

    let server = cluster.alicorn().url().unwrap();
    eventually(json!("Bound"), || get(&mut cluster, "explain/default/runs")["reason"].take());
    let answers =
        ["runs", "over", "huge", "absent"].map(|pod| explain(&server, &format!("default/{pod}")));
    let answers = answers.concat();
    // Only the built-in engine can add who uses the room or quota. These sentences end their line.
    let details = |what| {
        format!(
            "The {what} is used by etl in root.small. It does not preempt, since its queue has no guarantee."
        )
    };
    for details in ["quota", "room"].map(details) {
        assert_eq!(answers.contains(&details), cluster.engine_flags().is_empty(), "{answers}");
    }
    let answers = answers
        .replace(&format!(". {}", details("quota")), "")
        .replace(&format!(" {}", details("room")), "");
    let (queues, answers): (Vec<_>, Vec<_>) =
        answers.split_inclusive('\n').partition(|line| line.starts_with("Queue:"));
    let queues = Vec::from_iter(queues.iter().filter_map(|line| line.split_whitespace().last()));
    // A remote engine does not say where it has put an application.
    let known = ["root.small", "root.small", "root.large"];
    assert_eq!(queues, if cluster.engine_flags().is_empty() { &known[..] } else { &[] });

    cluster.edit_queues(&QUEUES.replace("vcore: 2", "vcore: lots").replace("large", "Small"));
    let events = "/apis/events.k8s.io/v1/namespaces/yunikorn/events";
    let written = || Ok(cluster.api().get::<Value>(events)?["items"].get(0).cloned());
    let event = wait_for("an Event on the ConfigMap", PATIENCE, written).unwrap();
    let fields = ["/type", "/reason", "/regarding/kind", "/regarding/name", "/note"];
    let event = fields.map(|field| format!("{}\n", event.pointer(field).unwrap()));
    let (_, in_force) = cluster.engine_host().get("/ws/v1/config").unwrap();
    assert!(in_force.contains(&format!("checksum: {CHECKSUM}")), "{in_force}");

    expect![[r#"
        Pod:         default/runs
        Application: etl
        Node:        n1
        Reason:      Bound
        Message:     it is on node n1
        exit 0

        Pod:         default/over
        Application: etl
        Reason:      QuotaExceeded
        Message:     queue root.small is 1 vcore short for this pod, under its max of 2
        exit 0

        Pod:         default/huge
        Application: train
        Reason:      Unschedulable
        Message:     0/1 nodes are available: 1 Insufficient cpu.
        exit 0

        error: Pod default/absent not found: it does not exist, or waits for another scheduler
        exit 1

        "Warning"
        "InvalidConfiguration"
        "ConfigMap"
        "yunikorn-configs"
        "the previous configuration stays in force: invalid queues.yaml in ConfigMap yunikorn/yunikorn-configs: line 8: `vcore: lots` is not a whole number with an optional suffix, such as 500M or 2Gi; line 10: queue root.small is listed twice (names ignore case)"
    "#]]
        .assert_eq(&(answers.concat() + &event.concat()));
}

#[test]
fn explain_says_what_to_do_if_the_server_does_not_answer() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let server = format!("http://{}", listener.local_addr().unwrap());
    let hangs_up = std::thread::spawn(move || drop(listener.accept()));
    let output = explain(&server, "default/p");
    assert!(output.starts_with("error: cannot reach Alicorn at URL"), "{output}");
    assert!(output.contains("--server") && output.ends_with("exit 1\n\n"), "{output}");
    hangs_up.join().unwrap();
}
