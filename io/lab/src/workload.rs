//! The clusters and pods of the benchmark.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::objects;

const ZONES: usize = 10;
const QUEUES_PER_PARENT: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
pub enum Pattern {
    Plain,
    /// One node in twenty fits.
    Selective,
    /// No two pods of an application share a node.
    AntiAffinity,
    /// Each application is spread evenly over the zones.
    Spread,
    /// Many small applications, in many queues.
    Queues,
    /// Each application is one task group.
    Gangs,
}

/// Every pod fits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Workload {
    pub pattern: Pattern,
    pub nodes: usize,
    pub pods: usize,
    pub applications: usize,
    pub queues: usize,
}

impl Pattern {
    pub const ALL: [Self; 6] =
        [Self::Plain, Self::Selective, Self::AntiAffinity, Self::Spread, Self::Queues, Self::Gangs];

    pub fn name(self) -> &'static str {
        match self {
            Self::Plain => "plain",
            Self::Selective => "one node in 20",
            Self::AntiAffinity => "anti-affinity",
            Self::Spread => "zone spread",
            Self::Queues => "many queues",
            Self::Gangs => "gangs",
        }
    }
}

impl Workload {
    /// The names of its pods start with this, and those of placeholders do not.
    pub const POD_PREFIX: &str = "pod-";

    /// An application has 100 pods and a gang 500, or half as many as there are nodes if that is fewer.
    pub fn new(pattern: Pattern, nodes: usize, pods: usize) -> Self {
        let of_size = |size: usize| pods.div_ceil(size.min(nodes / 2).max(1));
        let (applications, queues) = match pattern {
            Pattern::Queues => (pods.min(1000), 200),
            Pattern::Gangs => (of_size(500), 1),
            _ => (of_size(100), 1),
        };
        Self { pattern, nodes, pods, applications, queues }
    }

    pub fn queues_yaml(&self) -> String {
        let parents = (0..self.queues).step_by(QUEUES_PER_PARENT).map(|first| {
            let leaves = (first..self.queues.min(first + QUEUES_PER_PARENT)).map(|leaf| {
                let resources = json!({"guaranteed": {"vcore": 10}, "max": {"vcore": 10_000_000}});
                json!({"name": format!("q{leaf}"), "resources": resources})
            });
            json!({"name": format!("p{}", first / QUEUES_PER_PARENT), "queues": Vec::from_iter(leaves)})
        });
        let root = json!({"name": "root", "submitacl": "*", "queues": Vec::from_iter(parents)});
        let rules = json!([{"name": "provided"}]);
        json!({"partitions": [{"name": "default", "placementrules": rules, "queues": [root]}]})
            .to_string()
    }

    pub fn node_name(&self, number: usize) -> String {
        format!("node-{:05}", number % self.nodes.max(1))
    }

    pub fn node(&self, number: usize) -> Value {
        let name = self.node_name(number);
        let room = json!({"cpu": "128", "memory": "512Gi", "pods": "1000"});
        let mut node = objects::node(&name, "", "");
        let labels = json!({
            "topology.kubernetes.io/zone": format!("zone-{}", number % ZONES),
            "pool": (number % 20).to_string(),
        });
        let status = json!({"capacity": room, "allocatable": room});
        json_patch::merge(&mut node, &json!({"metadata": {"labels": labels}, "status": status}));
        node
    }

    pub fn pod_name(number: usize) -> String {
        format!("{}{number:06}", Self::POD_PREFIX)
    }

    pub fn pod(&self, number: usize) -> Value {
        let size = self.pods.div_ceil(self.applications.max(1)).max(1);
        let (application, queue) = (number / size, number / size % self.queues.max(1));
        let members = size.min(self.pods.saturating_sub(application * size));
        let application = format!("job-{application}");
        let (labels, requests) =
            (json!({"applicationId": application}), json!({"cpu": "100m", "memory": "128Mi"}));
        let mut pod = json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {
                "name": Self::pod_name(number),
                "namespace": "default",
                "labels": {
                    "applicationId": application,
                    "queue": format!("root.p{}.q{queue}", queue / QUEUES_PER_PARENT),
                },
            },
            "spec": {
                "schedulerName": "yunikorn",
                "containers": [{"name": "main", "image": "none", "resources": {"requests": requests}}],
            },
        });
        let constraints = match self.pattern {
            Pattern::Plain | Pattern::Queues => json!({}),
            Pattern::Selective => json!({"spec": {"nodeSelector": {"pool": "0"}}}),
            Pattern::AntiAffinity => json!({"spec": {"affinity": {"podAntiAffinity": {
                "requiredDuringSchedulingIgnoredDuringExecution": [
                    {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": labels}},
                ],
            }}}}),
            Pattern::Spread => json!({"spec": {"topologySpreadConstraints": [{
                "maxSkew": 1,
                "topologyKey": "topology.kubernetes.io/zone",
                "whenUnsatisfiable": "DoNotSchedule",
                "labelSelector": {"matchLabels": labels},
            }]}}),
            Pattern::Gangs => {
                let groups =
                    json!([{"name": "all", "minMember": members, "minResource": requests}]);
                json!({"metadata": {"annotations": {
                    "yunikorn.apache.org/task-group-name": "all",
                    "yunikorn.apache.org/task-groups": groups.to_string(),
                }}})
            }
        };
        json_patch::merge(&mut pod, &constraints);
        pod
    }

    /// A pod that is on a node already, with the bulk of a Spark executor's manifest.
    pub fn running_pod(&self, number: usize) -> Value {
        let mut pod = self.pod(number);
        let variable = |index| json!({"name": format!("SETTING_{index}"), "value": format!("value-{index}-of-{number:024}")});
        let volumes = ["config", "scratch", "secrets"];
        let bulk = json!({
            "metadata": {
                "labels": {"role": "executor", "executor-id": number.to_string(), "version": "3.5.1"},
                "annotations": {"prometheus.io/scrape": "true", "checksum/config": format!("{number:064x}")},
            },
            "spec": {
                "nodeName": self.node_name(number),
                "volumes": volumes.map(|name| json!({"name": name, "emptyDir": {}})),
                "containers": [{
                    "name": "main",
                    "image": "registry.example/analytics/spark:3.5.1",
                    "args": ["executor"],
                    "env": Vec::from_iter((0..20).map(variable)),
                    "ports": [{"name": "blockmanager", "containerPort": 7079}],
                    "volumeMounts": volumes.map(|name| json!({"name": name, "mountPath": format!("/var/{name}")})),
                    "resources": pod.pointer("/spec/containers/0/resources"),
                }],
            },
        });
        json_patch::merge(&mut pod, &bulk);
        pod
    }

    /// A pod that is larger than any node, in the namespace `backlog`.
    pub fn oversized_pod(&self, number: usize) -> Value {
        let mut pod = self.pod(number);
        let container =
            json!({"name": "main", "image": "none", "resources": {"requests": {"cpu": "129"}}});
        let labels = json!({"applicationId": format!("waiting-{}", number / 100)});
        let changes = json!({
            "metadata": {"namespace": "backlog", "labels": labels},
            "spec": {"containers": [container]},
        });
        json_patch::merge(&mut pod, &changes);
        pod
    }
}
