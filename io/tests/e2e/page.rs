//! The web page, in Chromium. Each state is also saved as a picture in `target/tmp`.

use std::path::Path;

use alicorn_lab::{Browser, Daemon, PATIENCE, User, wait_for};
use serde_json::json;

use crate::harness::{Cluster, Manifest, PROGRAM, eventually, node, pod, queues};

const GPU: &str = "nvidia.com/gpu";
const TAB: &str = "\u{e004}";
const ENTER: &str = "\u{e007}";
const QUEUES: &str = "partitions: [{name: default, queues: [{name: root, submitacl: '*', queues: [
    {name: analytics, resources: {guaranteed: {vcore: 64}, max: {vcore: 96}}},
    {name: research, resources: {guaranteed: {nvidia.com/gpu: 48}}, queues: [
        {name: language, resources: {guaranteed: {nvidia.com/gpu: 32}}, properties: {preemption.delay: 1s}},
        {name: vision, resources: {guaranteed: {nvidia.com/gpu: 16}, max: {nvidia.com/gpu: 24}}}]},
    {name: sandbox}]}]}]";

/// Waits until the page shows all these words, and saves its picture.
#[track_caller]
pub fn assert_shows(browser: &Browser, picture: &str, words: &[&str]) {
    let text = || {
        Vec::from_iter(
            browser
                .evaluate("document.body.innerText")
                .unwrap()
                .as_str()
                .unwrap()
                .split_whitespace(),
        )
        .join(" ")
    };
    let shown = wait_for("the words", PATIENCE, || {
        Ok(Some(text()).filter(|text| words.iter().all(|it| text.contains(it))))
    });
    assert!(shown.is_ok(), "expected {words:?} in {}", text());
    browser
        .save_picture(&Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("page-{picture}.png")))
        .unwrap();
}

fn gpu_node(number: usize) -> Manifest {
    let mut node = node(&format!("gpu-{number}"), "32")
        .label("topology.kubernetes.io/zone", ["east", "west"][number % 2]);
    node.0["status"]["allocatable"][GPU] = "8".into();
    node
}

fn submit(
    cluster: &Cluster,
    job: &str,
    user: &str,
    queue: &str,
    pods: usize,
    [cores, gpus]: [usize; 2],
) {
    let size =
        json!({"cpu": cores.to_string(), "memory": format!("{cores}Gi"), GPU: gpus.to_string()});
    let member = |number| {
        pod(&format!("{job}-{number}"), "1")
            .container("resources", json!({"limits": size}))
            .label("applicationId", job)
    };
    let member = |number| {
        member(number)
            .label("queue", &format!("root.{queue}"))
            .user_info(&json!({"user": user}).to_string())
            .0
    };
    cluster.api().create_all(&Vec::from_iter((0..pods).map(member))).unwrap();
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn the_page_follows_a_cluster_from_empty_to_full_and_says_when_it_is_cut_off() {
    let mut cluster = Cluster::start([queues(QUEUES)]);
    let (browser, url) = (Browser::start(&cluster.lab).unwrap(), cluster.alicorn().url().unwrap());
    browser.open(&format!("{url}/ui")).unwrap();
    assert_shows(&browser, "empty", &["sandbox", "Nothing is waiting."]);

    (0..8).for_each(|number| cluster.create(gpu_node(number)));
    submit(&cluster, "segment", "jupyter", "research.vision", 8, [4, 4]);
    submit(&cluster, "sweep", "tuner", "sandbox", 5, [4, 8]);
    submit(&cluster, "nightly-etl", "airflow", "analytics", 14, [8, 0]);
    assert_shows(&browser, "filling", &["64 of 64", "QuotaExceeded"]);
    submit(&cluster, "pretrain", "trainer", "research.language", 3, [8, 8]);
    submit(&cluster, "notebook", "jupyter", "sandbox", 1, [2, 1]);
    assert_shows(
        &browser,
        "busy",
        &["24 of 64, 32 guaranteed", "Preempted by default/pretrain-", "notebook"],
    );
    browser.prefer("dark").unwrap();
    assert_eq!(
        browser.evaluate("getComputedStyle(document.body).backgroundColor").unwrap(),
        "rgb(18, 17, 24)"
    );
    browser.open(&format!("{url}/ui/#view=nodes&node=gpu-1")).unwrap();
    assert_shows(&browser, "nodes", &["east", "west", "gpu-1: "]);
    assert_eq!(browser.evaluate("document.querySelectorAll('.nodes a').length").unwrap(), 8);

    browser.open(&format!("{url}/ui/#view=jobs")).unwrap();
    assert_shows(&browser, "jobs", &["segment", "pretrain"]);
    browser.press("/SEGM").unwrap();
    assert_shows(&browser, "search", &["segment", "Nothing else is running."]);
    eventually(json!(2), || {
        browser.evaluate("document.querySelectorAll('main a').length").unwrap()
    });
    browser.press(&[TAB, ENTER].concat()).unwrap();
    assert_shows(
        &browser,
        "job",
        &["application/segment", "By jupyter", "Why it waits", "under its max of 24"],
    );
    assert_eq!(browser.evaluate("location.hash").unwrap(), "#subject=application%2Fsegment");

    let markup = "<img src=x onerror=alert(1)>";
    let mut marked = pod("marked", "1").label("queue", "root.sandbox");
    marked.0["metadata"]["annotations"]["yunikorn.apache.org/app-id"] = markup.into();
    cluster.create(marked);
    browser.open(&format!("{url}/ui/#view=jobs")).unwrap();
    assert_shows(&browser, "text", &[markup]);
    let elsewhere = "performance.getEntriesByType('resource').filter(it => !it.name.startsWith(location.origin))";
    assert_eq!(
        browser.evaluate(&format!("document.images.length + {elsewhere}.length")).unwrap(),
        0
    );

    cluster.kill_alicorn();
    assert_shows(&browser, "disconnected", &["Disconnected", "pretrain"]);
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn a_standby_shows_the_leaders_view_or_says_that_it_has_none() {
    let mut cluster = Cluster::without_alicorn([queues(QUEUES), gpu_node(0)]);
    let flags = ["--leader-elect", "--lease-duration", "600"];
    cluster
        .spawn_alicorn_with_flags(&flags)
        .wait_for_log(&["every running pod is charged"])
        .unwrap();
    let kubeconfig = cluster.lab.kubeconfig(User::Scheduler, &cluster.lab.url()).unwrap();
    let mut standby = Daemon::spawn(&cluster.lab, Path::new(PROGRAM), &kubeconfig, &flags).unwrap();
    let browser = Browser::start(&cluster.lab).unwrap();
    browser.open(&format!("{}/ui/", standby.url().unwrap())).unwrap();
    assert_shows(&browser, "relayed", &["0 of 8"]);

    cluster.kill_alicorn();
    assert_shows(&browser, "standby", &["cannot show this now", "standing by"]);
}
