//! Short ways to write the objects that tests create.

use alicorn_lab::objects;
use serde_json::{Value, json};

#[derive(Clone)]
pub struct Manifest(pub Value);

/// A node on which memory is never the limit.
pub fn node(name: &str, cpu: &str) -> Manifest {
    Manifest(objects::node(name, cpu, "64Gi"))
}

/// A pod for Alicorn to schedule.
pub fn pod(name: &str, cpu: &str) -> Manifest {
    Manifest(json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "namespace": "default"},
        "spec": {
            "schedulerName": "yunikorn",
            "containers": [{"name": "main", "image": "none", "resources": {"requests": {"cpu": cpu}}}],
        },
    }))
}

/// A pod of another scheduler.
pub fn foreign_pod(name: &str, cpu: &str) -> Manifest {
    pod(name, cpu).spec("schedulerName", "default-scheduler")
}

/// The ConfigMap `yunikorn-configs` with this queues.yaml.
pub fn queues(text: &str) -> Manifest {
    Manifest(objects::queue_config("yunikorn-configs", text))
}

impl Manifest {
    pub fn spec(mut self, field: &str, value: impl Into<Value>) -> Self {
        self.0["spec"][field] = value.into();
        self
    }

    /// Sets a field of a pod's first container.
    pub fn container(mut self, field: &str, value: Value) -> Self {
        self.0["spec"]["containers"][0][field] = value;
        self
    }

    pub fn metadata(mut self, field: &str, value: &str) -> Self {
        self.0["metadata"][field] = value.into();
        self
    }

    pub fn label(mut self, key: &str, value: &str) -> Self {
        self.0["metadata"]["labels"][key] = value.into();
        self
    }

    /// Sets the annotation that says who submitted a pod.
    pub fn user_info(mut self, text: &str) -> Self {
        self.0["metadata"]["annotations"]["yunikorn.apache.org/user.info"] = text.into();
        self
    }

    /// Makes a pod bound from the start.
    pub fn on(self, node: &str) -> Self {
        self.spec("nodeName", node)
    }

    pub fn selecting(self, key: &str, value: &str) -> Self {
        self.spec("nodeSelector", json!({key: value}))
    }

    /// Makes a pod an application of its own.
    pub fn alone(self) -> Self {
        let name = self.0["metadata"]["name"].as_str().unwrap().to_owned();
        self.label("applicationId", &name)
    }

    /// Sends a pod to a queue. It goes alone, because an application's first pod fixes its queue.
    pub fn in_queue(self, queue: &str) -> Self {
        self.alone().label("queue", queue)
    }
}
