//! The workloads of the suite `drain`. Each is a [`Workload`], or one with some changes.

use alicorn_lab::{Pattern, Workload, objects};
use json_patch::merge;
use serde_json::{Value, json};

/// Of the nodes, which have twenty values of it.
const RACK: &str = "pool";

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub(super) enum Case {
    Plain,
    /// One node in twenty fits
    Selective,
    /// No two pods of an application share a node
    AntiAffinity,
    /// Each application is spread evenly over the zones
    Spread,
    /// Many small applications, in many queues
    Queues,
    /// Each application is one task group, with placeholders
    Gangs,
    /// The same without placeholders
    TaskGroups,
    /// Each application is a PodGroup
    PodGroups,
    /// The same, and each must be in one rack
    Racks,
    /// Each pod prefers one zone, and to be apart from its application's other pods
    Preferences,
    /// Pods as bulky as Spark's executors, and names with long shared prefixes
    Spark,
    /// The cluster is full, and each pod needs one victim
    Preemption,
}

impl Case {
    pub fn name(self) -> &'static str {
        match self {
            Self::TaskGroups => "task groups",
            Self::PodGroups => "PodGroups",
            Self::Racks => "gangs in racks",
            Self::Preferences => "preferences",
            Self::Spark => "Spark",
            Self::Preemption => "preemption",
            _ => self.pattern().name(),
        }
    }

    /// That of the workload which it is, or from which it starts.
    pub fn pattern(self) -> Pattern {
        match self {
            Self::Plain | Self::Preferences | Self::Spark | Self::Preemption => Pattern::Plain,
            Self::Selective => Pattern::Selective,
            Self::AntiAffinity => Pattern::AntiAffinity,
            Self::Spread => Pattern::Spread,
            Self::Queues => Pattern::Queues,
            Self::Gangs | Self::TaskGroups | Self::PodGroups | Self::Racks => Pattern::Gangs,
        }
    }

    pub fn is_gang_without_placeholders(self) -> bool {
        self.pattern() == Pattern::Gangs && self != Self::Gangs
    }
}

/// A case at one size.
#[derive(Clone, Copy)]
pub(super) struct Backlog {
    pub case: Case,
    pub workload: Workload,
}

impl Backlog {
    pub fn new(case: Case, workload: Workload) -> Self {
        // Two pods fill a node.
        let pods = if case == Case::Preemption { 2 * workload.nodes } else { workload.pods };
        Self { case, workload: Workload { pods, ..workload } }
    }

    pub fn queues_yaml(&self) -> String {
        let leaf = match self.case {
            Case::TaskGroups => {
                json!({"name": "q0", "properties": {"alicorn.gang.placeholders": "when-needed"}})
            }
            Case::Preemption => json!({
                "name": "q0",
                "resources": {"guaranteed": {"vcore": 10_000_000}},
                "properties": {"preemption.delay": "1ms"},
            }),
            _ => return self.workload.queues_yaml(),
        };
        let root = json!({"name": "root", "submitacl": "*", "queues": [{"name": "p0", "queues": [leaf, {"name": "victims"}]}]});
        json!({"partitions": [{"name": "default", "queues": [root]}]}).to_string()
    }

    pub fn node_name(&self, number: usize) -> String {
        let name = self.workload.node_name(number);
        if self.case == Case::Spark {
            format!("gke-production-batch-highmem-pool-5f3c9a1e-{name}")
        } else {
            name
        }
    }

    pub fn node(&self, number: usize) -> Value {
        let (mut node, name) = (self.workload.node(number), self.node_name(number));
        merge(
            &mut node,
            &json!({"metadata": {"name": name, "labels": {"kubernetes.io/hostname": name}}}),
        );
        node
    }

    pub fn pod_name(&self, number: usize) -> String {
        match self.case {
            Case::Spark => format!(
                "{}nightly-aggregation-0c4f2a8b91d7e365-exec-{number}",
                Workload::POD_PREFIX
            ),
            _ => Workload::pod_name(number),
        }
    }

    pub fn victim_name(number: usize) -> String {
        format!("victim-{number:06}")
    }

    pub fn pod(&self, number: usize) -> Value {
        let mut pod = if self.case == Case::Spark {
            self.workload.running_pod(number)
        } else {
            self.workload.pod(number)
        };
        let application = pod.pointer("/metadata/labels/applicationId").cloned();
        let in_pod_group = |rack: Option<&str>| {
            let annotations = json!({
                "yunikorn.apache.org/task-group-name": null,
                "yunikorn.apache.org/task-groups": null,
                "kueue.x-k8s.io/podset-required-topology": rack,
            });
            json!({"metadata": {"labels": {"scheduling.x-k8s.io/pod-group": application}, "annotations": annotations}})
        };
        let changes = match self.case {
            Case::PodGroups => in_pod_group(None),
            Case::Racks => in_pod_group(Some(RACK)),
            Case::Preferences => {
                let zone = json!({"key": "topology.kubernetes.io/zone", "operator": "In", "values": ["zone-0"]});
                let apart = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"applicationId": application}}});
                let preferred = |term: Value| json!({"preferredDuringSchedulingIgnoredDuringExecution": [term]});
                json!({"spec": {"affinity": {
                    "nodeAffinity": preferred(json!({"weight": 50, "preference": {"matchExpressions": [zone]}})),
                    "podAntiAffinity": preferred(json!({"weight": 100, "podAffinityTerm": apart})),
                }}})
            }
            Case::Spark => {
                json!({"metadata": {"name": self.pod_name(number)}, "spec": {"nodeName": null}})
            }
            Case::Preemption => {
                json!({"spec": {"priorityClassName": "high", "containers": [half_a_node()]}})
            }
            _ => json!({}),
        };
        merge(&mut pod, &changes);
        pod
    }

    /// What has to exist before the pods do. Each batch needs those before it.
    pub fn others(&self) -> Vec<Vec<Value>> {
        let Workload { pods, applications, .. } = self.workload;
        match self.case {
            Case::PodGroups | Case::Racks => {
                let group = |number| {
                    json!({
                        "apiVersion": "scheduling.x-k8s.io/v1alpha1",
                        "kind": "PodGroup",
                        "metadata": {"namespace": "default", "name": format!("job-{number}")},
                        "spec": {"minMember": pods / applications.max(1)},
                    })
                };
                let definition = objects::crd("scheduling.x-k8s.io", "v1alpha1", "PodGroup");
                vec![vec![definition], (0..applications).map(group).collect()]
            }
            Case::Preemption => {
                let class = json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "high"}, "value": 1});
                vec![vec![class], (0..pods).map(|number| self.victim(number)).collect()]
            }
            _ => Vec::new(),
        }
    }

    /// With no grace period, it goes without a kubelet.
    fn victim(&self, number: usize) -> Value {
        let mut pod = self.workload.pod(number);
        let labels = json!({"applicationId": format!("victims-{}", number / 100), "queue": "root.p0.victims"});
        let spec = json!({"nodeName": self.node_name(number), "terminationGracePeriodSeconds": 0, "containers": [half_a_node()]});
        merge(
            &mut pod,
            &json!({"metadata": {"name": Self::victim_name(number), "labels": labels}, "spec": spec}),
        );
        pod
    }
}

fn half_a_node() -> Value {
    json!({"name": "main", "image": "none", "resources": {"requests": {"cpu": "64"}}})
}
