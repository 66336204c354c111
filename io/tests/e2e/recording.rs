//! `alicorn run --record`, and `alicorn replay` on what it leaves.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;

use alicorn_lab::{Daemon, List, PATIENCE, User, wait_for};
use serde_json::{Value, json};

use crate::harness::{Cluster, PROGRAM, node, pod, queues, run};

pub const EVENTS: &str = "/apis/events.k8s.io/v1/namespaces/default/events";

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn a_crash_leaves_a_recording_that_survives_the_restart_and_holds_no_secret() {
    const SECRET: &str = "hunter2-e1f0";
    let mut secretive = pod("secretive", "1")
        .container("env", json!([{"name": "PASSWORD", "value": SECRET}]))
        .container("args", json!(["--password", SECRET]));
    secretive.0["metadata"]["annotations"]["example.com/token"] = SECRET.into();
    let cluster = Cluster::without_alicorn([node("n1", "1"), secretive]);
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("r.jsonl");
    let alicorn = record(&cluster, &path, &[]);
    let has_the_bind = || Ok(fs::read_to_string(&path)?.contains("BindAnswered").then_some(()));
    wait_for("the bind to be recorded", PATIENCE, has_the_bind).unwrap();

    drop(alicorn);
    shut_down(&mut record(&cluster, &path, &[]));

    let earlier = directory.path().join("r.jsonl.1");
    assert_replay(&earlier, 0, &["identical effects", "cut off"]);
    assert_replay(&path, 0, &["identical effects", "shut down"]);
    let text = fs::read_to_string(&earlier).unwrap();
    assert!(text.contains("secretive") && text.contains("BindAnswered") && !text.contains(SECRET));

    fs::write(&earlier, text.replace(r#""name":"n1""#, r#""name":"n2""#)).unwrap();
    assert_replay(&earlier, 1, &["r.jsonl.1: line ", "differs", r#""node":"n2""#]);
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn a_full_disk_or_the_limit_stops_only_the_recording() {
    let cluster = Cluster::without_alicorn([node("n1", "2")]);
    let directory = tempfile::tempdir().unwrap();
    let small = directory.path().join("small.jsonl");
    let full = if cfg!(target_os = "linux") { "/dev/full" } else { "/dev/null/none" };

    for (name, path, cause) in [("a", Path::new(full), "cannot be written"), ("b", &small, "limit")]
    {
        let mut alicorn = record(&cluster, path, &["--record-limit", "1Ki"]);
        alicorn.wait_for_log(&["WARN", "recording", "has stopped", cause]).unwrap();
        cluster.create(pod(name, "1"));
        assert_eq!(cluster.node_of(name), "n1");
        shut_down(&mut alicorn);
    }

    assert!(fs::metadata(&small).unwrap().len() <= 1024);
    assert_replay(&small, 0, &["identical effects", "--record-limit"]);
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn a_shutdown_in_mid_burst_announces_every_bind_and_closes_the_recording() {
    let cluster = Cluster::without_alicorn((0..6).map(|number| node(&format!("n{number}"), "100")));
    let pods: Vec<_> = (0..600).map(|number| pod(&format!("p{number}"), "1").0).collect();
    cluster.api().create_all(&pods).unwrap();
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("r.jsonl");
    let mut alicorn = record(&cluster, &path, &[]);
    cluster.node_of("p0");

    shut_down(&mut alicorn);

    let bound = cluster.api().pods().unwrap().iter().filter(|pod| pod.node().is_some()).count();
    assert_eq!(scheduled_events(&cluster), bound);
    assert_replay(&path, 0, &["identical effects", "because Alicorn shut down"]);
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn after_ten_rollovers_each_segment_replays_and_the_last_explains_an_eviction() {
    const LIMIT: u64 = 200_000;
    let text = "partitions: [{name: default, queues: [{name: root, submitacl: '*', queues: [{name: default},
        {name: owed, resources: {guaranteed: {vcore: 1}}, properties: {preemption.delay: 1s}}]}]}]";
    let mut cluster = Cluster::without_alicorn([queues(text), node("n1", "1"), pod("victim", "1")]);
    cluster.lab.start_kubelet();
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("notes.txt"), "kept").unwrap();
    let flags = [
        "--record-latest",
        directory.path().to_str().unwrap(),
        "--record-limit",
        &LIMIT.to_string(),
    ];
    cluster.spawn_alicorn_with_flags(&flags).wait_until_ready().unwrap();
    let segments = || {
        let paths = fs::read_dir(directory.path()).unwrap().map(|it| it.unwrap().path());
        BTreeSet::from_iter(paths.filter(|it| it.extension().is_some_and(|it| it == "jsonl")))
    };

    // Right after a rollover, the whole eviction fits in one segment.
    for number in 0.. {
        if segments().contains(&directory.path().join("segment-000011.jsonl")) {
            break;
        }
        let name = format!("short-{number}");
        cluster.create(pod(&name, "0"));
        cluster.node_of(&name);
        cluster.delete_pod(&name);
    }
    cluster.create(pod("owed", "1").in_queue("root.owed"));
    cluster.node_of("owed");
    shut_down(cluster.alicorn());

    let mut segments = segments();
    assert!(segments.iter().map(|it| it.metadata().unwrap().len()).sum::<u64>() <= LIMIT);
    assert!(directory.path().join("notes.txt").exists());
    let last = segments.pop_last().unwrap();
    assert!(segments.len() >= 6, "{segments:?}");
    segments.iter().for_each(|it| assert_replay(it, 0, &["from a checkpoint", "the next segment"]));
    let (_, story, code) = run(&["replay", last.to_str().unwrap(), "--pod", "default/victim"], b"");
    assert_eq!(code, 0, "{story}");
    // Its bind was ten segments ago, and keeps its time.
    assert!(story.lines().next().unwrap().contains("Scheduled"), "{story}");
    let (_, top, _) = run(&["replay", last.to_str().unwrap(), "--at", "2999-01-01T00:00:00Z"], b"");
    assert!(top.contains("so this is its last state") && top.contains("root.owed"), "{top}");
    assert_replay(directory.path(), 1, &["name one of its segments"]);
    for words in
        ["is seen on node n1", "Preempted by default/owed", "gets a delete", "Alicorn shut down"]
    {
        assert!(story.contains(words), "{story}");
    }
}

#[test]
fn a_file_that_is_no_recording_is_named() {
    assert_replay(Path::new("absent.jsonl"), 1, &["absent.jsonl: No such file"]);
    assert_replay(Path::new("Cargo.toml"), 1, &["Cargo.toml: line 1: this is not the header"]);
}

fn record(cluster: &Cluster, path: &Path, flags: &[&str]) -> Daemon {
    let kubeconfig = cluster.lab.kubeconfig(User::Scheduler, &cluster.lab.url()).unwrap();
    let flags = [&["--record", path.to_str().unwrap()], flags, &cluster.engine_flags()].concat();
    let mut alicorn = Daemon::spawn(&cluster.lab, Path::new(PROGRAM), &kubeconfig, &flags).unwrap();
    alicorn.wait_until_ready().unwrap();
    alicorn
}

pub fn scheduled_events(cluster: &Cluster) -> usize {
    let path = format!("{EVENTS}?fieldSelector=reason%3DScheduled");
    cluster.api().get::<List<Value>>(&path).unwrap().items.len()
}

pub fn shut_down(alicorn: &mut Daemon) {
    alicorn.terminate().unwrap();
    assert_eq!(alicorn.wait_for_exit(PATIENCE).unwrap().code(), Some(0), "{}", alicorn.log());
}

#[track_caller]
pub fn assert_replay(path: &Path, code: i32, words: &[&str]) {
    let output = Command::new(PROGRAM).arg("replay").arg(path).output().unwrap();
    let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.code(), Some(code), "{said}");
    assert!(words.iter().all(|word| said.contains(word)), "expected {words:?} in {said}");
}
