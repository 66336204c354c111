//! A training job in one rack.

use serde_json::json;

use crate::harness::{Cluster, Engine, Manifest, node, pod};

fn worker(name: &str) -> Manifest {
    let groups = json!([{"name": "w", "minMember": 2, "minResource": {"cpu": "2"}}]);
    let mut worker =
        pod(name, "2").label("applicationId", "train").spec("schedulerName", "volcano");
    worker.0["metadata"]["annotations"] = json!({
        "yunikorn.apache.org/task-groups": groups.to_string(),
        "yunikorn.apache.org/task-group-name": "w",
        "kueue.x-k8s.io/podset-required-topology": "example.com/rack",
    });
    worker
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn a_gang_under_another_scheduler_name_runs_in_the_one_rack_that_holds_it() {
    let nodes = ["a1", "b1", "b2", "c1"]
        .map(|name| node(name, "2").label("example.com/rack", name.trim_end_matches(['1', '2'])));
    let mut cluster =
        Cluster::on(Engine::BuiltIn, nodes.into_iter().chain([worker("w1"), worker("w2")]));
    cluster.lab.start_kubelet();
    cluster.spawn_alicorn_with_flags(&["--scheduler-name=volcano"]);

    let mut nodes = ["w1", "w2"].map(|name| cluster.node_of(name));
    nodes.sort();
    assert_eq!(nodes, ["b1", "b2"]);
}
