//! The Jobs of workloads.md, as they are written there, with the real Job controller.

use alicorn_lab::{objects, recipe};
use serde_json::{Value, json};

use crate::harness::{Cluster, Engine, Manifest, eventually, foreign_pod, node};
use crate::sources::{POD_GROUPS, crd};

fn apply(cluster: &mut Cluster, heading: &str) {
    cluster.lab.start_controllers(&["job-controller"]).unwrap();
    for mut object in objects::from_yaml(recipe(heading).unwrap()).unwrap() {
        object["metadata"]["namespace"] = "default".into();
        eventually(Ok(()), || cluster.api().create(&object).map(drop).map_err(|it| it.to_string()));
    }
}

/// The node of each of the Job's pods, or else why it waits.
fn standings(cluster: &Cluster) -> Vec<String> {
    let pods = cluster.api().pods().unwrap();
    let pods = pods.iter().filter(|pod| pod.name().starts_with("train-"));
    let standings = pods.filter_map(|pod| pod.node().or(Some(&pod.scheduled()?.status)));
    let mut standings = Vec::from_iter(standings.map(str::to_owned));
    standings.sort();
    standings
}

fn run_once_all_three_fit(heading: &str) -> Cluster {
    let mut crd = crd(POD_GROUPS);
    crd.0["spec"]["versions"][0]["subresources"] = json!({"status": {}});
    let objects = [crd, node("n1", "3"), foreign_pod("occupant", "1").on("n1")];
    let mut cluster = Cluster::on(Engine::BuiltIn, objects).started();
    apply(&mut cluster, heading);
    eventually(vec!["False".to_owned(); 3], || standings(&cluster));
    cluster.end("occupant", "Succeeded");
    eventually(vec!["n1".to_owned(); 3], || standings(&cluster));
    cluster
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn a_job_starts_whole() {
    run_once_all_three_fit("Job");
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn a_job_with_a_pod_group_starts_whole_and_the_group_says_so() {
    let cluster = run_once_all_three_fit("Job with a PodGroup");
    let path = "/apis/scheduling.x-k8s.io/v1alpha1/namespaces/default/podgroups/train";
    eventually(json!({"phase": "Running", "running": 3, "succeeded": 0, "failed": 0}), || {
        cluster.api().get::<Value>(path).unwrap()["status"].take()
    });
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn a_training_job_runs_in_the_one_rack_that_holds_it() {
    let nodes = ["a1", "a2", "a3", "b1", "b2", "b3", "b4", "c1"].map(|name| {
        let Manifest(mut node) =
            node(name, "8").label("example.com/rack", name.trim_end_matches(char::is_numeric));
        for list in ["capacity", "allocatable"] {
            node["status"][list]["nvidia.com/gpu"] = "8".into();
        }
        Manifest(node)
    });
    let mut cluster = Cluster::on(Engine::BuiltIn, nodes).started();
    apply(&mut cluster, "A training job in one rack");
    eventually(["b1", "b2", "b3", "b4"].map(String::from).into(), || standings(&cluster));
}
