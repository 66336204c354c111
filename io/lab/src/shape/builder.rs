//! The parts that shapes are made of.

use serde_json::{Value, json};

use crate::objects;

pub(super) const HOST: &str = "kubernetes.io/hostname";
const RACK: &str = "rack";

#[derive(Default)]
pub(super) struct Builder {
    pub queues: Vec<Value>,
    pub objects: Vec<Value>,
    pub binds: usize,
}

/// It is given each pod with its number.
pub(super) trait Edit: Fn(&mut Value, usize) {}
impl<T: Fn(&mut Value, usize)> Edit for T {}

impl Builder {
    pub fn queue(&mut self, name: &str, mut queue: Value) {
        queue.as_object_mut().and_then(|it| it.insert("name".into(), name.into()));
        self.queues.push(queue);
    }

    /// Of 32 cores, four to a rack.
    pub fn nodes(&mut self, count: usize) {
        for (number, name) in (0..count).map(|number| (number, format!("n{number}"))) {
            let mut node = objects::node(&name, "32", "1Ti");
            set(
                &mut node,
                "metadata",
                "labels",
                json!({HOST: name, RACK: (number / 4).to_string()}),
            );
            self.objects.push(node);
        }
    }

    /// Nodes whose cores are all taken by the queue `a`.
    pub fn full(&mut self, nodes: usize, pods_on_each: usize) {
        self.queue("a", json!({}));
        self.fill(nodes, pods_on_each, "a", |_, _| ());
    }

    pub fn fill(&mut self, nodes: usize, pods_on_each: usize, queue: &str, edit: impl Edit) {
        self.nodes(nodes);
        self.pods(nodes * pods_on_each, queue, 32_000 / pods_on_each, |pod, k| {
            run_on(pod, k / pods_on_each);
            label(pod, "four", k / 4);
            edit(pod, k);
        });
    }

    /// Each is for four of the pods of [`Self::fill`].
    pub fn budgets(&mut self, count: usize, allowed: usize) {
        for number in 0..count {
            let spec = json!({"selector": {"matchLabels": {"four": number.to_string()}}});
            let mut budget = object("PodDisruptionBudget", &format!("b{number}"), spec);
            set(&mut budget, "status", "disruptionsAllowed", allowed.into());
            self.objects.push(budget);
        }
    }

    pub fn preemptors(&mut self, count: usize, edit: impl Edit) {
        self.queue("b", json!({"resources": {"guaranteed": {"vcore": 1_000_000}}}));
        self.binds = self.pods(count, "b", 1000, edit);
    }

    /// Each is an application of its own. Returns `count`.
    pub fn pods(&mut self, count: usize, queue: &str, millicores: usize, edit: impl Edit) -> usize {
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
    pub fn gangs(
        &mut self,
        count: usize,
        queue: &str,
        millicores: usize,
        edit: impl Edit,
    ) -> usize {
        let groups =
            (0..count).map(|it| object("PodGroup", &format!("g{it}"), json!({"minMember": 4})));
        self.objects.extend(groups);
        self.pods(4 * count, queue, millicores, |pod, k| {
            join(pod, &format!("g{}", k / 4));
            edit(pod, k);
        })
    }
}

pub(super) fn object(kind: &str, name: &str, spec: Value) -> Value {
    let metadata = json!({"namespace": "default", "name": name, "labels": {}});
    let version = if kind == "PodGroup" { "scheduling.x-k8s.io/v1alpha1" } else { "v1" };
    json!({"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec, "status": {}})
}

/// `parent` is a JSON pointer without its first slash.
pub(super) fn set(object: &mut Value, parent: &str, field: &str, value: Value) {
    if let Some(Value::Object(fields)) = object.pointer_mut(&format!("/{parent}")) {
        fields.insert(field.into(), value);
    }
}

pub(super) fn label(pod: &mut Value, key: &str, value: impl ToString) {
    set(pod, "metadata/labels", key, value.to_string().into());
}

pub(super) fn own_size(pod: &mut Value, number: usize) {
    set(pod, "spec/containers/0/resources/requests", "memory", format!("{}Ki", number + 1).into());
}

pub(super) fn apart(pod: &mut Value, key: &str, value: usize) {
    label(pod, key, value);
    let term =
        json!({"topologyKey": HOST, "labelSelector": {"matchLabels": {key: value.to_string()}}});
    let affinity =
        json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
    set(pod, "spec", "affinity", affinity);
}

pub(super) fn run_on(pod: &mut Value, node: usize) {
    set(pod, "spec", "nodeName", json!(format!("n{node}")));
    set(pod, "status", "phase", json!("Running"));
}

pub(super) fn join(pod: &mut Value, gang: &str) {
    for key in ["applicationId", "scheduling.x-k8s.io/pod-group"] {
        label(pod, key, gang);
    }
}

pub(super) fn in_one_rack(pod: &mut Value, key: &str, value: usize) {
    label(pod, key, value);
    let term =
        json!({"topologyKey": RACK, "labelSelector": {"matchLabels": {key: value.to_string()}}});
    set(
        pod,
        "spec",
        "affinity",
        json!({"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}),
    );
}
