//! Clusters that are made to be costly to schedule. Each grows in all its parts with one number, its scale.

use serde_json::{Value, json};

use crate::objects;

pub struct Shape {
    pub name: &'static str,
    build: fn(&mut Builder, usize),
}

impl Shape {
    /// Its queues.yaml, its objects, and how many of its pods must be bound in the end.
    pub fn at(&self, scale: usize) -> (String, Vec<Value>, usize) {
        let mut cluster = Builder::default();
        (self.build)(&mut cluster, scale);
        let root = json!({"name": "root", "submitacl": "*", "queues": cluster.queues});
        let partition =
            json!({"name": "default", "placementrules": [{"name": "provided"}], "queues": [root]});
        (json!({"partitions": [partition]}).to_string(), cluster.objects, cluster.binds)
    }

    pub const ALL: &[Self] = &[
        Self {
            name: "preemptors",
            build: |it, n| {
                it.full(3 * n, 32);
                it.preemptors(48 * n, |_, _| ());
            },
        },
        Self {
            name: "gangs for an empty pool",
            build: |it, n| {
                it.nodes(15 * n);
                it.queue("a", json!({}));
                it.gangs(30 * n, "a", 1000, |pod, _| {
                    set(pod, "spec", "nodeSelector", json!({"pool": "empty"}))
                });
            },
        },
        Self {
            name: "exhausted budgets",
            build: |it, n| {
                it.full(5 * n, 32);
                for budget in 0..40 * n {
                    let spec = json!({"selector": {"matchLabels": {"four": budget.to_string()}}});
                    it.objects.push(object("PodDisruptionBudget", &format!("b{budget}"), spec));
                }
                it.preemptors(16 * n, |_, _| ());
            },
        },
        Self {
            name: "sizes in two fair applications",
            build: |it, n| {
                it.nodes(15 * n);
                it.queue("a", json!({"properties": {"application.sort.policy": "fair"}}));
                it.binds = it.pods(400 * n, "a", 1000, |pod, k| {
                    own_size(pod, k);
                    label(pod, "applicationId", k % 2);
                });
            },
        },
        Self {
            name: "anti-affinity keys",
            build: |it, n| {
                it.nodes(10 * n);
                it.queue("a", json!({}));
                it.binds =
                    it.pods(200 * n, "a", 1000, |pod, k| apart(pod, &format!("key{}", k / 2), 0));
            },
        },
        Self {
            name: "guaranteed siblings",
            build: |it, n| {
                it.full(n, 32);
                for queue in (0..600 * n).map(|queue| format!("q{queue}")) {
                    it.queue(&queue, json!({"resources": {"guaranteed": {"vcore": 1}}}));
                    it.pods(1, &queue, 1000, |_, _| ());
                }
                it.binds = 32 * n;
            },
        },
        Self {
            name: "sizes that find no victim",
            build: |it, n| {
                it.full(20 * n, 32);
                it.preemptors(160 * n, |pod, k| {
                    own_size(pod, k);
                    set(pod, "spec", "priority", json!(-1));
                });
                it.binds = 0;
            },
        },
        Self {
            name: "preemptors of their own sizes",
            build: |it, n| {
                it.full(3 * n, 32);
                it.preemptors(48 * n, own_size);
            },
        },
        Self {
            name: "preemptors of their own priorities",
            build: |it, n| {
                it.full(3 * n, 32);
                it.preemptors(48 * n, |pod, k| set(pod, "spec", "priority", json!(k)));
            },
        },
        Self {
            name: "preemptors of whole nodes",
            build: |it, n| {
                it.full(10 * n, 32);
                it.queue("b", json!({"resources": {"guaranteed": {"vcore": 1_000_000}}}));
                it.binds = it.pods(5 * n, "b", 32_000, |_, _| ());
            },
        },
        Self {
            name: "gangs that preempt",
            build: |it, n| {
                it.full(5 * n, 32);
                it.queue("b", json!({"resources": {"guaranteed": {"vcore": 1_000_000}}}));
                it.binds = it.gangs(10 * n, "b", 2000, |_, _| ());
            },
        },
        Self {
            name: "gangs behind a full cluster",
            build: |it, n| {
                it.full(15 * n, 4);
                it.gangs(30 * n, "a", 8000, |_, _| ());
            },
        },
        Self {
            name: "gangs that fit",
            build: |it, n| {
                it.nodes(15 * n);
                it.queue("a", json!({}));
                it.binds = it.gangs(100 * n, "a", 1000, |_, _| ());
            },
        },
        Self {
            name: "gangs over a quota",
            build: |it, n| {
                it.nodes(15 * n);
                it.queue("a", json!({"resources": {"max": {"vcore": 40 * n}}}));
                it.gangs(100 * n, "a", 1000, |_, _| ());
                it.binds = 40 * n;
            },
        },
        Self {
            name: "sizes that fit nowhere",
            build: |it, n| {
                it.nodes(15 * n);
                it.queue("a", json!({}));
                it.pods(400 * n, "a", 33_000, own_size);
            },
        },
        Self {
            name: "priorities on a full cluster",
            build: |it, n| {
                it.full(15 * n, 4);
                it.pods(400 * n, "a", 1000, |pod, k| set(pod, "spec", "priority", json!(k)));
            },
        },
        Self {
            name: "a selector for each node",
            build: |it, n| {
                it.nodes(50 * n);
                it.queue("a", json!({}));
                it.binds = it.pods(200 * n, "a", 1000, |pod, k| {
                    set(pod, "spec", "nodeSelector", json!({HOST: format!("n{}", k / 4)}));
                });
            },
        },
        Self {
            name: "anti-affinity values",
            build: |it, n| {
                it.nodes(10 * n);
                it.queue("a", json!({}));
                it.binds = it.pods(200 * n, "a", 1000, |pod, k| apart(pod, "pair", k / 2));
            },
        },
        Self {
            name: "queues at their max",
            build: |it, n| {
                it.nodes(10 * n);
                for queue in (0..100 * n).map(|queue| format!("q{queue}")) {
                    it.queue(&queue, json!({"resources": {"max": {"vcore": 2}}}));
                    it.pods(4, &queue, 1000, |_, _| ());
                }
                it.binds = 200 * n;
            },
        },
    ];
}

const HOST: &str = "kubernetes.io/hostname";

#[derive(Default)]
struct Builder {
    queues: Vec<Value>,
    objects: Vec<Value>,
    binds: usize,
}

/// It is given each pod with its number.
trait Edit: Fn(&mut Value, usize) {}
impl<T: Fn(&mut Value, usize)> Edit for T {}

impl Builder {
    fn queue(&mut self, name: &str, mut queue: Value) {
        queue.as_object_mut().and_then(|it| it.insert("name".into(), name.into()));
        self.queues.push(queue);
    }

    /// Of 32 cores.
    fn nodes(&mut self, count: usize) {
        for name in (0..count).map(|number| format!("n{number}")) {
            let mut node = objects::node(&name, "32", "1Ti");
            set(&mut node, "metadata", "labels", json!({HOST: name}));
            self.objects.push(node);
        }
    }

    /// Nodes whose cores are all taken by the queue `a`.
    fn full(&mut self, nodes: usize, pods_on_each: usize) {
        self.nodes(nodes);
        self.queue("a", json!({}));
        self.pods(nodes * pods_on_each, "a", 32_000 / pods_on_each, |pod, k| {
            set(pod, "spec", "nodeName", json!(format!("n{}", k / pods_on_each)));
            set(pod, "status", "phase", json!("Running"));
            label(pod, "four", k / 4);
        });
    }

    fn preemptors(&mut self, count: usize, edit: impl Edit) {
        self.queue("b", json!({"resources": {"guaranteed": {"vcore": 1_000_000}}}));
        self.binds = self.pods(count, "b", 1000, edit);
    }

    /// Each is an application of its own. Returns `count`.
    fn pods(&mut self, count: usize, queue: &str, millicores: usize, edit: impl Edit) -> usize {
        for number in 0..count {
            let name = format!("p{}", self.objects.len());
            let resources = json!({"requests": {"cpu": format!("{millicores}m")}});
            let containers = json!([{"name": "main", "image": "none", "resources": resources}]);
            let mut pod = object(
                "Pod",
                &name,
                json!({"schedulerName": "yunikorn", "containers": containers}),
            );
            label(&mut pod, "applicationId", name);
            label(&mut pod, "queue", format_args!("root.{queue}"));
            edit(&mut pod, number);
            self.objects.push(pod);
        }
        count
    }

    /// PodGroups of four. Returns the number of their pods.
    fn gangs(&mut self, count: usize, queue: &str, millicores: usize, edit: impl Edit) -> usize {
        let groups =
            (0..count).map(|it| object("PodGroup", &format!("g{it}"), json!({"minMember": 4})));
        self.objects.extend(groups);
        self.pods(4 * count, queue, millicores, |pod, k| {
            for key in ["applicationId", "scheduling.x-k8s.io/pod-group"] {
                label(pod, key, format_args!("g{}", k / 4));
            }
            edit(pod, k);
        })
    }
}

fn object(kind: &str, name: &str, spec: Value) -> Value {
    let metadata = json!({"namespace": "default", "name": name, "labels": {}});
    let version = if kind == "PodGroup" { "scheduling.x-k8s.io/v1alpha1" } else { "v1" };
    json!({"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec, "status": {}})
}

/// `parent` is a JSON pointer without its first slash.
fn set(object: &mut Value, parent: &str, field: &str, value: Value) {
    if let Some(Value::Object(fields)) = object.pointer_mut(&format!("/{parent}")) {
        fields.insert(field.into(), value);
    }
}

fn label(pod: &mut Value, key: &str, value: impl ToString) {
    set(pod, "metadata/labels", key, value.to_string().into());
}

fn own_size(pod: &mut Value, number: usize) {
    set(pod, "spec/containers/0/resources/requests", "memory", format!("{}Ki", number + 1).into());
}

fn apart(pod: &mut Value, key: &str, value: usize) {
    label(pod, key, value);
    let term =
        json!({"topologyKey": HOST, "labelSelector": {"matchLabels": {key: value.to_string()}}});
    let affinity =
        json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
    set(pod, "spec", "affinity", affinity);
}
