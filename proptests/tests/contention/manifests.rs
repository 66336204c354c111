//! The objects of a history as Kubernetes would show them, for the real decoder.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::history::{
    Dialect, HALF_LIFE, Job, Kind, MIN_RUNTIME, Node, Queue, QueueState, Rule, Size, Topology,
};

/// No gang of a history reaches it.
const TIMEOUT: u32 = 1_000_000;

pub fn queues(queues: &[Queue], has_half_life: bool) -> String {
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
        let options = queue.options;
        let properties = json!({
            "alicorn.state": state,
            "alicorn.preemption.within.queue": options.within_queue,
            "alicorn.preemption.any.priority": options.any_priority,
            "alicorn.preemption.min.runtime": format!("{}s", MIN_RUNTIME * u64::from(options.min_runtime)),
            "alicorn.preemption.strict.optout": options.strict_opt_out,
            "alicorn.preemption.strict.budgets": options.strict_budgets,
            "alicorn.preemption.whole.gang": options.whole_gang,
            "alicorn.gang.placeholders": if options.when_needed { "when-needed" } else { "always" },
        });
        Some(json!({"name": format!("q{number}"), "resources": resources, "properties": properties}))
    });
    let half_life = format!("{}s", HALF_LIFE * u64::from(has_half_life));
    let properties = json!({"preemption.delay": "10s", "alicorn.usage.half.life": half_life});
    let root = json!({"name": "root", "submitacl": "*", "properties": properties, "queues": Vec::from_iter(leaves)});
    json!({"partitions": [{"name": "default", "placementrules": [{"name": "provided"}], "queues": [root]}]}).to_string()
}

pub fn node(name: &str, uid: &str, node: &Node) -> Value {
    let mut room = resources(node.size);
    room["pods"] = 110.into();
    let labels = json!({"host": name, "rack": node.rack.to_string()});
    let taints = node.has_soft_taint.then(|| json!([{"key": "old", "effect": "PreferNoSchedule"}]));
    json!({"metadata": {"name": name, "uid": uid, "labels": labels}, "spec": {"taints": taints}, "status": {"allocatable": room}})
}

/// Only scheduler-plugins' has a time-out, but the one reader takes it from any.
pub fn pod_group(name: &str, job: &Job) -> (alicorn_core::Kind, Value) {
    use alicorn_core::Kind::{KubernetesPodGroups, PodGroups, VolcanoPodGroups};
    let (kind, mut spec) = match job.traits.dialect {
        Dialect::SchedulerPlugins => (PodGroups, json!({"minMember": job.least()})),
        Dialect::Volcano => (
            VolcanoPodGroups,
            json!({"minMember": job.least(), "queue": format!("q{}", job.queue)}),
        ),
        Dialect::Kubernetes => {
            (KubernetesPodGroups, json!({"schedulingPolicy": {"gang": {"minCount": job.least()}}}))
        }
    };
    spec["scheduleTimeoutSeconds"] = TIMEOUT.into();
    spec["minResources"] = job.traits.min_cores.map(|cores| resources([cores, 0])).into();
    (kind, json!({"metadata": {"namespace": "ns", "name": name}, "spec": spec}))
}

pub fn budget() -> Value {
    json!({"metadata": {"namespace": "ns", "name": "all"}, "spec": {"selector": {"matchLabels": {"budget": "true"}}}})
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
    let is_by_group =
        matches!(job.kind, Kind::PodGroup { .. }) && job.traits.dialect == Dialect::Volcano;
    if (name.ends_with("-0") || job.kind != Kind::Plain) && !is_by_group {
        pod["metadata"]["labels"]["queue"] = format!("root.q{}", job.queue).into();
    }
    pod["spec"]["schedulerName"] = "yunikorn".into();
    pod["spec"]["priority"] = job.priority.into();
    if !job.is_driver(name) {
        pod["metadata"]["ownerReferences"] = json!([{"uid": application}]);
    }
    match job.kind {
        Kind::Plain => {}
        Kind::PodGroup { .. } => match job.traits.dialect {
            Dialect::SchedulerPlugins => {
                pod["metadata"]["labels"]["scheduling.x-k8s.io/pod-group"] = application.into()
            }
            Dialect::Volcano => {
                pod["metadata"]["annotations"]["scheduling.k8s.io/group-name"] = application.into()
            }
            Dialect::Kubernetes => {
                pod["spec"]["schedulingGroup"]["podGroupName"] = application.into()
            }
        },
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
    pod["metadata"]["labels"]["budget"] = job.traits.has_budget.to_string().into();
    pod["metadata"]["annotations"]["yunikorn.apache.org/allow-preemption"] =
        (!job.traits.opts_out).to_string().into();
    pod["spec"]["activeDeadlineSeconds"] = job.traits.deadline.into();
    if let Some(rack) = job.traits.preferred_rack {
        let term = json!({"matchExpressions": [{"key": "rack", "operator": "In", "values": [rack.to_string()]}]});
        pod["spec"]["affinity"]["nodeAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"] =
            json!([{"weight": 1, "preference": term}]);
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
