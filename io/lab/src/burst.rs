//! A backlog of pods that fills its nodes exactly.

use anyhow::Result;
use serde_json::json;

use crate::api::Api;
use crate::objects;

/// There is a node for every five pods, and each pod asks for one CPU.
#[derive(Clone, Copy)]
pub struct Burst {
    pub pods: usize,
    /// One node in this many has the label that the pods select. At most 22, as a node takes 110 pods.
    pub one_node_in: usize,
}

impl Burst {
    /// How many pods each selected node has room for.
    pub fn pods_per_node(&self) -> usize {
        5 * self.one_node_in
    }

    pub fn create(&self, api: &Api) -> Result<()> {
        let node = |number: usize| {
            let cpu = self.pods_per_node().to_string();
            let mut node = objects::node(&format!("n{number:04}"), &cpu, "64Gi");
            let pool = (number % self.one_node_in).to_string();
            json_patch::merge(&mut node, &json!({"metadata": {"labels": {"pool": pool}}}));
            node
        };
        let selector = (self.one_node_in > 1).then(|| json!({"pool": "0"}));
        let pod = |number: usize| {
            json!({
                "apiVersion": "v1",
                "kind": "Pod",
                "metadata": {
                    "name": format!("p{number:04}"),
                    "namespace": "default",
                    "labels": {"applicationId": format!("app{}", number % 50)},
                },
                "spec": {
                    "schedulerName": "yunikorn",
                    "nodeSelector": selector,
                    "containers": [{"name": "main", "image": "none", "resources": {"requests": {"cpu": "1"}}}],
                },
            })
        };
        api.create_all(&(0..self.pods.div_ceil(5)).map(node).collect::<Vec<_>>())?;
        api.create_all(&(0..self.pods).map(pod).collect::<Vec<_>>())
    }
}
