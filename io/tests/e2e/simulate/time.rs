//! Pods that come and end.

use std::fs;
use std::time::{Duration, Instant};

use alicorn_lab::{Change, List, Pod};
use expect_test::expect;
use serde_json::{Value, json};

use super::{node, object, printed, report, spec};
use crate::harness::{self, Cluster, Manifest, pod, queues};

fn times(arrive: u32, run: u32) -> String {
    format!("annotations: {{alicorn/arrive-seconds: '{arrive}', alicorn/run-seconds: '{run}'}}")
}

fn job(name: &str, queue: &str, counts: &str, times: &str) -> String {
    let labels = format!("labels: {{applicationId: {name}, queue: root.{queue}}}");
    let template = format!("template: {{metadata: {{{labels}, {times}}}, {}}}", spec(""));
    object("batch/v1 Job", name, &format!("spec: {{{counts}, {template}}}"))
}

fn queue_file(guarantee: u32) -> String {
    let owed = json!({"name": "owed", "resources": {"guaranteed": {"vcore": guarantee}}});
    let root = json!({"name": "root", "submitacl": "*", "queues": [{"name": "guest"}, owed]});
    json!({"partitions": [{"name": "default", "queues": [root]}]}).to_string()
}

/// A Job of three pods fills the node, and a pod of a queue with a guarantee comes later.
fn contended() -> String {
    let queues = format!("---\n{}\n", queues(&queue_file(1)).0);
    let long = job("long", "guest", "parallelism: 2, completions: 3", &times(0, 600));
    queues + &node("n1", 2) + &long + &job("urgent", "owed", "parallelism: 1", &times(100, 60))
}

#[test]
fn jobs_go_on_to_their_completions_and_victims_are_made_again() {
    expect![[r#"
        PLACED             QUEUE        NODE   ARRIVED   WAITED   ENDED
        default/long-0     root.guest   n1     0s        0s       10m00s
        default/urgent-0   root.owed    n1     1m40s     30s      3m10s
        default/long-2     root.guest   n1     2m10s     1m00s    13m10s
        default/long-3     root.guest   n1     10m00s    0s       20m00s

        REMOVED          WHY
        default/long-1   Preempted: Preempted by default/urgent-0 of queue root.owed: no unprotected pods of a lower priority would do

        QUEUE        STARTED   WAITING   PREEMPTED   MEAN WAIT   MEDIAN   95%     LONGEST
        root.guest   4         0         1           15s         0s       1m00s   1m00s
        root.owed    1         0         0           30s         30s      30s     30s

        Utilisation: cpu 82.9%.
        The last pod finished after 20m00s, with 1 preemption.
        4 pods placed, 0 waiting, 0 already running and 1 removed, on 1 node.
    "#]].assert_eq(&printed(&["-"], &contended()));
    let report = report(&["-"], &contended());
    let urgent = report["pods"].as_array().unwrap().iter().find(|it| it["name"] == "urgent-0");
    assert_eq!(urgent.unwrap()["waitedSeconds"], 30.0);
    assert_eq!(report["time"]["secondsToFinish"], 1200.0);
}

#[test]
fn a_run_that_is_cut_short_says_so() {
    let time = &report(&["-", "--seconds", "110"], &contended())["time"];
    assert_eq!(
        json!([time["seconds"], time["secondsToFinish"], time["queues"][1]["longestWaitSeconds"]]),
        json!([110.0, null, 10.0])
    );
}

#[test]
fn without_the_annotations_there_are_no_times() {
    let report = report(&["-"], &(node("n1", 1) + &object("Pod", "p", &spec(""))));
    assert!(report.get("time").is_none() && report["pods"][0].get("waitedSeconds").is_none());
}

#[test]
fn a_comparison_says_why_pods_wait_and_its_page_overwrites_no_input() {
    let directory = tempfile::tempdir().unwrap();
    let other = directory.path().join("other.yaml").display().to_string();
    fs::write(&other, "partitions: [{name: default, queues: [{name: root}]}]").unwrap();
    let output = printed(&["-", "--compare", &other], &contended());
    assert!(output.contains("Pods waiting as ApplicationRejected"), "{output}");

    let (stderr, _, code) = crate::harness::run(&["simulate", &other, "--html", &other], b"");
    assert!(code == 1 && stderr.contains("would overwrite"), "{stderr}");
}

#[test]
fn two_queue_files_are_compared_and_the_page_keeps_text_as_text() {
    let directory = tempfile::tempdir().unwrap();
    let [other, page] =
        ["<b>.yaml", "page.html"].map(|it| directory.path().join(it).display().to_string());
    fs::write(&other, queue_file(0)).unwrap();
    let output = printed(&["-", "--compare", &other, "--html", &page], &contended());
    let words = |line: &str| Vec::from_iter(line.split_whitespace()).join(" ") + "\n";
    expect![[r#"
        Pods placed 4 4
        Pods waiting 0 0
        Pods removed 1 0 *
        Preemptions 1 0 *
        Time to finish 20m00s 20m00s
        Utilisation of cpu 82.9% 77.5% *
        root.guest: mean wait 15s 0s *
        root.guest: longest wait 1m00s 0s *
        root.guest: waiting 0 0
        root.guest: preempted 1 0 *
        root.owed: mean wait 30s 8m20s *
        root.owed: longest wait 30s 8m20s *
        root.owed: waiting 0 0
        root.owed: preempted 0 0

    "#]]
    .assert_eq(&String::from_iter(output.lines().skip(1).map(words)));
    let page = fs::read_to_string(page).unwrap();
    assert!(page.contains("&lt;b&gt;.yaml") && !page.contains("<b>"), "{page}");
    assert_eq!(page.matches("<rect").count(), 4);
}

#[test]
fn a_time_that_is_no_number_is_refused_once_for_its_workload() {
    let inputs = ["'soon'", "-1", "'1e99'"].map(|it| {
        job("j", "a", "parallelism: 9", &format!("annotations: {{alicorn/run-seconds: {it}}}"))
    });
    expect![[r#"
        error: standard input, document 1 (Job j), in its template: metadata.annotations.alicorn/run-seconds: "soon" is not a quoted number of seconds, from 0 to 31536000
        error: the input cannot be simulated: 1 fault
        exit 1
        error: standard input, document 1 (Job j), in its template: metadata.annotations.alicorn/run-seconds: -1 is not a quoted number of seconds, from 0 to 31536000
        error: the input cannot be simulated: 1 fault
        exit 1
        error: standard input, document 1 (Job j), in its template: metadata.annotations.alicorn/run-seconds: "1e99" is not a quoted number of seconds, from 0 to 31536000
        error: the input cannot be simulated: 1 fault
        exit 1
    "#]].assert_eq(&String::from_iter(inputs.map(|it| printed(&["-"], &it))));
}

/// Each pod's name, cores, queue, arrival and run time. No two fit together, so a slow machine cannot change the order.
const WORKLOAD: [(&str, &str, &str, u64, u64); 6] = [
    ("p0", "3", "a", 0, 20),
    ("p1", "4", "a", 4, 2),
    ("p2", "3", "b", 5, 1),
    ("p3", "3", "a", 6, 1),
    ("p4", "4", "b", 7, 2),
    ("p5", "3", "a", 8, 1),
];

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn pods_start_in_the_daemons_order_also_from_its_recording() {
    let directory = tempfile::tempdir().unwrap();
    let recording = directory.path().join("r.jsonl").display().to_string();
    let setup = [
        harness::node("n1", "4"),
        queues(
            "partitions: [{name: default, queues: [{name: root, submitacl: '*', queues: [{name: a}, {name: b, properties: {priority.offset: '10'}}]}]}]",
        ),
    ];
    let pods = WORKLOAD.map(|(name, cores, queue, arrive, run)| {
        let mut pod = pod(name, cores).in_queue(&format!("root.{queue}"));
        let [arrives, runs] = [arrive, run].map(|it| it.to_string());
        pod.0["metadata"]["annotations"] = json!({"alicorn/arrive-seconds": arrives, "alicorn/run-seconds": runs, "alicorn-lab/run-seconds": runs});
        (Duration::from_secs(arrive), pod)
    });
    let mut cluster = Cluster::without_alicorn(setup.clone());
    cluster.lab.start_kubelet();
    cluster.spawn_alicorn_with_flags(&["--record", &recording]).wait_until_ready().unwrap();
    let (start, before) =
        (Instant::now(), cluster.api().get::<List<Value>>("/api/v1/pods").unwrap());
    for (arrival, pod) in pods.clone() {
        // The times are the input of this test.
        std::thread::sleep(arrival.saturating_sub(start.elapsed()));
        cluster.create(pod);
    }
    let mut changes = cluster.api().watch::<Pod>("/api/v1/pods", before.version(), 60).unwrap();
    let mut real = Vec::new();
    while real.len() < pods.len() {
        if let Change::Applied(pod) = changes.next().unwrap().unwrap()
            && pod.node().is_some()
            && !real.iter().any(|it| it == pod.name())
        {
            real.push(pod.name().to_owned());
        }
    }
    cluster.alicorn().terminate().unwrap();
    cluster.alicorn().wait_for_exit(alicorn_lab::PATIENCE).unwrap();

    let order = |report: Value| {
        let mut pods = report["pods"].as_array().unwrap().clone();
        pods.sort_by_key(|it| (it["startedSeconds"].as_f64().unwrap() * 1000.0) as u64);
        Vec::from_iter(pods.iter().map(|it| it["name"].as_str().unwrap().to_owned()))
    };
    let manifests = setup.into_iter().chain(pods.map(|(_, it)| it));
    let input = String::from_iter(manifests.map(|Manifest(it)| format!("{it}\n")));
    assert_ne!(
        real,
        WORKLOAD.map(|it| it.0),
        "the order is that of the arrivals, which proves little"
    );
    assert_eq!(order(report(&["-"], &input)), real);
    assert_eq!(order(report(&["--recording", &recording], "")), real);
}
