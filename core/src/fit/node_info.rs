//! A node name, the node if it is known, and the pods that are bound or assumed there.

use std::sync::Arc;

use im::OrdMap;

use super::pools::Slot;
use crate::model::{HostPort, Node, Pod, PodUid, Request, Resources};

#[derive(Clone, Default)]
pub(crate) struct NodeInfo {
    pub(super) known: Option<(Arc<Node>, Slot)>,
    pods: OrdMap<PodUid, Arc<Pod>>,
    /// The total of the pods whose requests could be read.
    used: Resources,
    unreadable: usize,
    ports: Vec<HostPort>,
}

impl NodeInfo {
    pub fn node(&self) -> Option<&Arc<Node>> {
        self.known.as_ref().map(|(node, _)| node)
    }

    pub fn pods(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.pods.values()
    }

    /// What the pods take. Each one that cannot be read takes the whole node.
    pub fn charged(&self, node: &Node) -> Resources {
        let mut charged = self.used.clone();
        (0..self.unreadable).for_each(|_| charged += &node.allocatable);
        charged
    }

    /// A copy for the filters, in which this pod takes no room or port. It lists no pods.
    pub(super) fn without(&self, pod: &Pod) -> Self {
        let (known, used, ports) = (self.known.clone(), self.used.clone(), self.ports.clone());
        let mut copy =
            Self { known, used, ports, unreadable: self.unreadable, pods: OrdMap::new() };
        copy.take_back(pod);
        copy
    }

    pub(super) fn has_free(&self, wanted: &[HostPort]) -> bool {
        let clash = |a: &HostPort, b: &HostPort| {
            (a.port, &a.protocol) == (b.port, &b.protocol)
                && (a.address.is_none() || b.address.is_none() || a.address == b.address)
        };
        !wanted.iter().any(|wanted| self.ports.iter().any(|taken| clash(wanted, taken)))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.known.is_none() && self.pods.is_empty()
    }

    pub(super) fn add(&mut self, pod: &Arc<Pod>) {
        self.pods.insert(pod.uid.clone(), pod.clone());
        self.ports.extend_from_slice(&pod.constraints.host_ports);
        match &pod.request {
            Request::Exact(request) => self.used += request,
            Request::Unreadable { .. } => self.unreadable += 1,
        }
    }

    /// Stores a newer copy of a pod whose requests and ports have not changed.
    pub(super) fn refresh(&mut self, pod: &Arc<Pod>) {
        self.pods.insert(pod.uid.clone(), pod.clone());
    }

    pub(super) fn remove(&mut self, pod: &Pod) {
        // Subtract what the stored copy added, even if the caller's copy differs.
        self.pods.remove(&pod.uid).inspect(|pod| self.take_back(pod));
    }

    fn take_back(&mut self, pod: &Pod) {
        for port in &pod.constraints.host_ports {
            if let Some(index) = self.ports.iter().position(|taken| taken == port) {
                self.ports.swap_remove(index);
            }
        }
        match &pod.request {
            Request::Exact(request) => self.used -= request,
            Request::Unreadable { .. } => self.unreadable -= 1,
        }
    }
}
