//! The objects of a history as Kubernetes would show them, for the real decoder.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::history::{Job, Kind, Node, Queue, QueueState, Rule, Size, Topology};

/// No gang of a history reaches it.
const TIMEOUT: u32 = 1_000_000;

pub fn queues(queues: &[Queue]) -> String {
    let amounts = |[cores, gpus]: [Option<i32>; 2]| {
        let given = [("vcore", cores), ("example.com/gpu", gpus)].into_iter();
        Value::from_iter(given.filter_map(|(name, amount)| Some((name, amount?))))
    };
    let leaves = queues.iter().enumerate().filter_map(|(number, queue)| {
        let state = match queue.state {
            QueueState::Active => "active",
            QueueState::Stopped => "stopped",
            QueueState::Draining => "draining",
            QueueState::Removed => return None,
        };
        let resources = json!({"guaranteed": amounts(queue.guarantee), "max": amounts(queue.max)});
        Some(json!({"name": format!("q{number}"), "resources": resources, "properties": {"alicorn.state": state}}))
    });
    let root = json!({"name": "root", "submitacl": "*", "properties": {"preemption.delay": "10s"}, "queues": Vec::from_iter(leaves)});
    json!({"partitions": [{"name": "default", "placementrules": [{"name": "provided"}], "queues": [root]}]}).to_string()
}

pub fn node(name: &str, uid: &str, node: &Node) -> Value {
    let mut room = resources(node.size);
    room["pods"] = 110.into();
    let labels = json!({"host": name, "rack": node.rack.to_string()});
    json!({"metadata": {"name": name, "uid": uid, "labels": labels}, "status": {"allocatable": room}})
}

pub fn pod_group(name: &str, job: &Job) -> Value {
    json!({"metadata": {"namespace": "ns", "name": name}, "spec": {"minMember": job.least(), "scheduleTimeoutSeconds": TIMEOUT}})
}

pub fn foreign_pod(name: &str, size: Size) -> Value {
    json!({
        "metadata": {"namespace": "ns", "name": name},
        "spec": {"containers": [{"name": "main", "resources": {"requests": resources(size)}}]},
    })
}

pub fn pod(name: &str, size: Size, application: &str, job: &Job) -> Value {
    let mut pod = foreign_pod(name, size);
    pod["metadata"]["labels"] = json!({"applicationId": application});
    // As with Spark, only the first pod says where the application belongs.
    if name.ends_with("-0") || job.kind != Kind::Plain {
        pod["metadata"]["labels"]["queue"] = format!("root.q{}", job.queue).into();
    }
    pod["spec"]["schedulerName"] = "yunikorn".into();
    pod["spec"]["priority"] = job.priority.into();
    if !job.is_driver(name) {
        pod["metadata"]["ownerReferences"] = json!([{"uid": application}]);
    }
    match job.kind {
        Kind::Plain => {}
        Kind::PodGroup { .. } => {
            pod["metadata"]["labels"]["scheduling.x-k8s.io/pod-group"] = application.into()
        }
        Kind::TaskGroup => {
            let groups = Value::from_iter(BTreeSet::from_iter(&job.pods).into_iter().map(|size| {
                let count = job.pods.iter().filter(|it| *it == size).count();
                json!({"name": Job::task_group_of(*size), "minMember": count, "minResource": resources(*size)})
            }));
            pod["metadata"]["annotations"] = json!({
                "yunikorn.apache.org/task-group-name": Job::task_group_of(size),
                "yunikorn.apache.org/task-groups": groups.to_string(),
                "yunikorn.apache.org/schedulingPolicyParameters": format!("placeholderTimeoutInSeconds={TIMEOUT}"),
            });
        }
    }
    let term = |key| {
        let term = json!({"topologyKey": key, "labelSelector": {"matchLabels": {"applicationId": application}}});
        json!({"requiredDuringSchedulingIgnoredDuringExecution": [term]})
    };
    let annotation = |how| format!("kueue.x-k8s.io/podset-{how}-topology");
    match job.rule() {
        _ if job.topology == Topology::Required => {
            pod["metadata"]["annotations"][annotation("required")] = "rack".into()
        }
        _ if job.topology == Topology::Preferred => {
            pod["metadata"]["annotations"][annotation("preferred")] = "rack".into()
        }
        Rule::Anywhere => {}
        Rule::OneRack => pod["spec"]["affinity"]["podAffinity"] = term("rack"),
        Rule::OnePerNode => pod["spec"]["affinity"]["podAntiAffinity"] = term("host"),
    }
    pod
}

fn resources([cores, gpus]: Size) -> Value {
    json!({"cpu": cores.to_string(), "example.com/gpu": gpus.to_string()})
}

/// Within the first day of 1970.
pub fn time(seconds: u64) -> String {
    format!("1970-01-01T{:02}:{:02}:{:02}Z", seconds / 3600, seconds / 60 % 60, seconds % 60)
}
