//! Asks the real kube-scheduler. An extender sees the nodes that passed every filter, and turns them all down, so that
//! nothing is bound and each pod meets the same cluster.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use alicorn_lab::{Lab, PATIENCE, wait_for};
use axum::extract::State;
use axum::routing::post;
use axum::{Json, Router};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::runtime::Runtime;

use super::Nodes;

pub struct Verdict {
    pub feasible: Nodes,
    pub summary: String,
}

type Offers = Arc<Mutex<BTreeMap<String, Nodes>>>;

/// The scheduler starts after the cluster is complete, and fills its caches before it takes a pod.
pub fn verdicts(lab: &mut Lab, pending: usize) -> BTreeMap<String, Verdict> {
    let offers = Offers::default();
    let runtime = Runtime::new().unwrap();
    let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let extender = Router::new().route("/filter", post(refuse_all)).with_state(offers.clone());
    runtime.spawn(axum::serve(listener, extender).into_future());

    lab.start_kube_scheduler(json!({
        "percentageOfNodesToScore": 100,
        "profiles": [{"schedulerName": "yunikorn", "plugins": {"postFilter": {"disabled": [{"name": "*"}]}}}],
        "extenders": [{"urlPrefix": url, "filterVerb": "filter", "nodeCacheCapable": true, "httpTimeout": "60s"}],
    }))
    .unwrap();
    let summaries = wait_for("kube-scheduler to try every pod", PATIENCE, || {
        let pods = lab.api().pods()?;
        let tried = pods.iter().filter(|pod| pod.node().is_none());
        let tried: Vec<_> = tried
            .filter_map(|pod| Some((pod.name().to_owned(), pod.scheduled()?.message.clone())))
            .collect();
        Ok((tried.len() == pending).then_some(tried))
    });

    // The extender is not asked about a pod that no node takes.
    let mut offers = offers.lock().unwrap();
    let verdict = |(pod, summary)| {
        let feasible = offers.remove(&pod).unwrap_or_default();
        (pod, Verdict { feasible, summary })
    };
    summaries.unwrap().into_iter().map(verdict).collect()
}

async fn refuse_all(State(offers): State<Offers>, Json(question): Json<Value>) -> Json<Value> {
    let pod = question["Pod"]["metadata"]["name"].as_str().unwrap();
    let nodes: Nodes = serde_json::from_value(question["NodeNames"].clone()).unwrap();
    let refused: BTreeMap<_, _> =
        nodes.iter().map(|node| (node.clone(), "node(s) would do")).collect();
    offers.lock().unwrap().insert(pod.to_owned(), nodes);
    Json(json!({"NodeNames": [], "FailedNodes": refused}))
}
