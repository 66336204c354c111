//! Records how the cluster's objects look now.

use std::sync::Arc;

use super::Lifecycle;
use super::agenda::{Group, Task};
use super::pods::Entry;
use crate::effect::Effect;
use crate::model::{Namespace, NamespaceName, Node, NodeName, NodeUid, Pod, PodUid, Request, Text};

impl Lifecycle {
    pub(super) fn see_pod(&mut self, pod: Arc<Pod>) {
        self.lists.confirm_pod(&pod.uid);
        let known = self.pods.find(&pod.uid).map(|(key, entry)| (key, entry.clone()));
        if known.as_ref().is_some_and(|(_, entry)| entry.pod == pod) {
            return;
        }
        if let (Request::Unreadable { cause }, Some(node), false) =
            (&pod.request, &pod.node, pod.finished)
            && known.as_ref().is_none_or(|(_, entry)| {
                (&entry.pod.request, &entry.pod.node) != (&pod.request, &pod.node)
            })
        {
            self.warn(format_args!(
                "pod {} cannot be read, so it is charged all of node {node}: {cause}",
                pod.reference()
            ));
        }
        if let Some((key, entry)) = known {
            return self.settle(key, Entry { pod, ..entry });
        }
        // A name has one holder at a time, so the last one's deletion was merged into this event.
        if let Some(namesake) = self.pods.holder_of_name(&pod).cloned() {
            self.lose_pod(&namesake);
        }
        if pod.submission.is_some() || pod.node.is_some() {
            let key = self.pods.enrol(&pod);
            self.settle(key, Entry::new(pod));
        }
    }

    pub(super) fn lose_pod(&mut self, uid: &PodUid) {
        self.lists.confirm_pod(uid);
        if let Some((key, _)) = self.pods.find(uid) {
            self.put(key, None);
            self.retract(key, uid);
            self.told.pods.remove(&key);
        }
    }

    pub(super) fn lose_node(&mut self, name: &NodeName, uid: &NodeUid) {
        if self.cluster.node(name).is_some_and(|node| node.uid == *uid) {
            self.set_node(name, None);
        }
    }

    pub(super) fn set_node(&mut self, name: &NodeName, node: Option<Arc<Node>>) {
        self.lists.confirm_node(name);
        let old = self.cluster.node(name).cloned();
        if old == node {
            return;
        }
        let warnings =
            |node: &Option<Arc<Node>>| node.iter().flat_map(|node| node.warnings.clone()).collect();
        self.warn_of_new(format_args!("node {name}"), warnings(&old), warnings(&node));

        // An unreadable pod is charged by the node's size, so a resize concerns the node's pods too.
        let footing = |node: &Arc<Node>| (node.uid.clone(), node.allocatable.clone());
        if old.as_ref().map(footing) != node.as_ref().map(footing) {
            self.agenda.sweep(Group::OnNode(name.clone()));
        }
        self.cluster.set_node(name, node);
        self.register(Task::Node(name.clone()));
        self.outdate_summaries();
    }

    pub(super) fn set_namespace(
        &mut self,
        name: &NamespaceName,
        namespace: Option<Arc<Namespace>>,
    ) {
        self.lists.confirm_namespace(name);
        let warnings = |namespace: Option<&Arc<Namespace>>| {
            namespace.iter().flat_map(|namespace| namespace.warnings.clone()).collect()
        };
        let old = warnings(self.cluster.namespaces().get(name));
        self.warn_of_new(format_args!("namespace {name}"), old, warnings(namespace.as_ref()));
        self.cluster.set_namespace(name, namespace);
        self.agenda.sweep(Group::InUnseenNamespace(name.clone()));
    }

    pub(super) fn warn(&mut self, message: std::fmt::Arguments<'_>) {
        self.outbox.push(Effect::Warn(message.to_string().into()));
    }

    fn warn_of_new(&mut self, object: std::fmt::Arguments<'_>, old: Vec<Text>, new: Vec<Text>) {
        for warning in new.iter().filter(|warning| !old.contains(warning)) {
            self.warn(format_args!("{object}: {warning}"));
        }
    }
}
