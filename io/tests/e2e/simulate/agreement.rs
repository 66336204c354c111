//! `simulate` against the daemon, on the cluster of `cargo lab demo`.

use std::collections::BTreeMap;
use std::process::Command;

use alicorn_lab::{User, find_program, objects};
use serde_json::{Value, json};

use super::report;
use crate::harness::{Cluster, Engine, Manifest, eventually, queues};

const NODES: &str = include_str!("../../../lab/demo/nodes.yaml");
const QUEUES: &str = include_str!("../../../lab/demo/queues.yaml");
const WORKLOAD: &str = include_str!("../../../lab/demo/workload.yaml");

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn on_a_dump_of_the_demo_cluster_it_foretells_and_then_confirms_the_daemon() {
    let manifests = [NODES, WORKLOAD].into_iter().flat_map(|it| objects::from_yaml(it).unwrap());
    // With no kubelet no pod finishes, so the daemon comes to rest.
    let mut cluster = Cluster::on(Engine::BuiltIn, manifests.map(Manifest).chain([queues(QUEUES)]));
    cluster.lab.start_controllers(&["job-controller"]).unwrap();
    eventually(15, || cluster.api().pods().unwrap().len());

    let foretold = report(&["-"], &dump(&cluster));
    let pods = foretold["pods"].as_array().unwrap();
    let count = |outcome| pods.iter().filter(|pod| pod["outcome"] == outcome).count();
    assert_eq!((count("Placed"), count("Waiting")), (7, 8));

    cluster.start_alicorn();
    eventually(verdicts(&foretold), || {
        let verdict = |pod: &alicorn_lab::Pod| {
            let why = pod.scheduled().filter(|_| pod.node().is_none());
            let cause = why.map(|it| first_sentence(&it.message));
            let verdict = json!([pod.node(), why.map(|it| &it.reason), cause]);
            (pod.name().to_owned(), verdict)
        };
        cluster.api().pods().unwrap().iter().map(verdict).collect()
    });
    for queue in &foretold["queues"].as_array().unwrap()[1..] {
        let held = cluster.queue_cpu(queue["name"].as_str().unwrap(), "allocatedResource");
        assert_eq!(queue["allocated"]["vcore"], held);
    }

    let confirmed = report(&["-"], &dump(&cluster));
    assert_eq!(verdicts(&confirmed), verdicts(&foretold));
    assert_eq!(
        [&confirmed["queues"], &confirmed["nodes"]],
        [&foretold["queues"], &foretold["nodes"]]
    );
}

/// Each pod's node, or why it has none. The sentences that `explain` adds are not in a condition.
fn verdicts(report: &Value) -> BTreeMap<String, Value> {
    let verdict = |pod: &Value| {
        let cause = pod["message"].as_str().map(first_sentence);
        (pod["name"].as_str().unwrap().into(), json!([pod["node"], pod["reason"], cause]))
    };
    report["pods"].as_array().unwrap().iter().map(verdict).collect()
}

fn first_sentence(message: &str) -> &str {
    message.split(". ").next().unwrap().trim_end_matches('.')
}

/// As the manual says to make one.
fn dump(cluster: &Cluster) -> String {
    let kubeconfig = cluster.lab.kubeconfig(User::Admin, &cluster.lab.url()).unwrap();
    let kinds = "nodes,namespaces,pods,jobs,daemonsets,configmaps,priorityclasses,pdb,pvc,pv,storageclasses,csinodes";
    let mut kubectl = Command::new(find_program("kubectl").unwrap());
    kubectl.env_clear().env("HOME", kubeconfig.parent().unwrap()).env("KUBECONFIG", &kubeconfig);
    let output = kubectl.args(["get", kinds, "--all-namespaces", "-o", "yaml"]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}
