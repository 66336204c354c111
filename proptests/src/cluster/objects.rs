//! Builds the objects that moves describe.

use std::sync::Arc;

use alicorn_core::model::{
    ApplicationId, HostPort, IneligibleReason, Labels, Namespace, NamespaceName, Node,
    NodeConstraints, NodeName, NodeTerm, Operator, Pod, PodMatcher, PodTerm, Request, Requirement,
    Resources, Selector, Spread, Taint, TaintEffect, TaskMetadata, Text, Toleration, UnixSeconds,
};

use super::{QUEUES, plans};
use crate::history::{NodeTrait, PodChange, PodTrait, Reach, Slot, Term, Topology, ZoneTest};

pub(super) const HOST: &str = "kubernetes.io/hostname";
pub(super) const ZONE: &str = "zone";
pub(super) const COLOUR: &str = "colour";
pub(super) const PRIORITY_CLASS: &str = "class";
const TEAM: &str = "team";
const TAINT: &str = "dedicated";
const CORDON: &str = "node.kubernetes.io/unschedulable";
const FEATURE: &str = "SomeFeature";
const GPU: &str = "example.com/gpu";

pub(super) fn namespace_of(pod: Slot) -> Slot {
    pod % 2
}

pub(super) fn namespace_name(slot: Slot) -> NamespaceName {
    format!("ns{slot}").into()
}

pub(super) fn node_name(slot: Slot) -> NodeName {
    format!("n{slot}").into()
}

pub(crate) fn application_id(number: u8) -> ApplicationId {
    format!("app{number}").into()
}

pub(super) fn namespace(slot: Slot, team: u8) -> Namespace {
    let mut namespace = Namespace::default();
    namespace.name = namespace_name(slot);
    namespace.labels = Labels::from_iter([(TEAM, team.to_string())]);
    namespace
}

pub(super) fn node(slot: Slot, serial: u32, traits: &[NodeTrait]) -> Node {
    let mut node = Node::default();
    node.name = node_name(slot);
    node.uid = format!("n{slot}-{serial}").into();
    node.labels = Labels::from_iter([(HOST, node.name.as_str()), (ZONE, "0")]);
    node.allocatable = Resources::from_iter([("vcore", 4000), ("memory", 64), ("pods", 8)]);
    traits.iter().for_each(|change| change_node(&mut node, *change));
    node
}

pub(super) fn change_node(node: &mut Node, change: NodeTrait) {
    match change {
        NodeTrait::Cpu(cores) => set(&mut node.allocatable, "vcore", millicores(cores)),
        NodeTrait::Gpus(count) => set(&mut node.allocatable, GPU, count.into()),
        NodeTrait::MaxPods(count) => set(&mut node.allocatable, "pods", count.into()),
        NodeTrait::Zone(zone) => {
            node.labels =
                Labels::from_iter([(HOST, node.name.as_str()), (ZONE, &zone.to_string())]);
        }
        NodeTrait::NoZone => node.labels = Labels::from_iter([(HOST, node.name.as_str())]),
        NodeTrait::Cordoned(cordoned) => node.cordoned = cordoned,
        NodeTrait::Tainted(tainted) => {
            let taint =
                Taint { key: TAINT.into(), value: "".into(), effect: TaintEffect::NoSchedule };
            node.taints = Vec::from_iter(tainted.then_some(taint));
        }
        NodeTrait::TaintedNoExecute => {
            node.taints =
                vec![Taint { key: TAINT.into(), value: "".into(), effect: TaintEffect::NoExecute }];
        }
        NodeTrait::HasFeature(has) => node.features = Vec::from_iter(has.then(|| FEATURE.into())),
    }
}

/// The UID starts with the slot, so that UIDs do not sort by age.
fn christen(pod: &mut Pod, slot: Slot, serial: u32) {
    (pod.uid, pod.created) = (format!("p{slot}-{serial}").into(), UnixSeconds(serial.into()));
}

/// What a controller makes when it has lost a pod.
pub(super) fn successor(pod: &Pod, slot: Slot, serial: u32) -> Pod {
    let mut pod = pod.clone();
    (pod.node, pod.finished, pod.terminating, pod.saved) = (None, false, false, None);
    christen(&mut pod, slot, serial);
    pod
}

pub(super) fn pod(slot: Slot, serial: u32, traits: &[PodTrait]) -> Pod {
    let mut pod = Pod::default();
    pod.namespace = namespace_name(namespace_of(slot));
    pod.name = format!("pod{}", slot / 2).into();
    christen(&mut pod, slot, serial);
    pod.labels = Labels::from_iter([(COLOUR, "0")]);
    pod.request = request(1);
    let mut submission = TaskMetadata::default();
    submission.application = application_id(0);
    submission.has_all_events = serial.is_multiple_of(4);
    pod.submission = Some(Arc::new(submission));
    traits.iter().for_each(|addition| add_trait(&mut pod, *addition));
    if pod.node.is_some() {
        // The API server lets no pod have both a node and a gate.
        submit(&mut pod, |submission| submission.gates.clear());
    }
    pod
}

fn add_trait(pod: &mut Pod, addition: PodTrait) {
    match addition {
        PodTrait::Foreign => pod.submission = None,
        PodTrait::Static => (pod.is_static, pod.submission) = (true, None),
        PodTrait::OnNode(node) => pod.node = Some(node_name(node)),
        PodTrait::Cpu(cores) => change_pod(pod, PodChange::Resize(cores)),
        PodTrait::Gpu => {
            if let Request::Exact(resources) = &mut pod.request {
                set(resources, GPU, 1);
            }
        }
        PodTrait::Memory(amount) => {
            if let Request::Exact(resources) = &mut pod.request {
                set(resources, "memory", amount.into());
            }
        }
        PodTrait::NegativePriority => pod.priority = -1,
        PodTrait::Unreadable => change_pod(pod, PodChange::Garble),
        PodTrait::App(number) => change_pod(pod, PodChange::JoinApp(number)),
        PodTrait::Queue(number) => submit(pod, |submission| {
            submission.queue = QUEUES.get(usize::from(number)).copied().unwrap_or_default().into();
        }),
        PodTrait::User(number) => submit(pod, |it| {
            (it.user.name, it.user.groups) =
                (format!("user{number}").into(), vec![plans::TEAM.into()]);
        }),
        PodTrait::Priority(priority) => pod.priority = priority.into(),
        PodTrait::DaemonOf(node) => {
            of_node(pod).affinity = None;
            submit(pod, |it| it.required_node = None);
            add_trait(pod, PodTrait::PinnedTo(node));
            tolerate(pod, CORDON);
            submit(pod, |it| it.required_node = Some(node_name(node)));
        }
        PodTrait::OptsOut => submit(pod, |it| it.allows_preemption = Some(false)),
        PodTrait::InPriorityClass => {
            submit(pod, |it| it.priority_class = Some(PRIORITY_CLASS.into()))
        }
        PodTrait::NeverPreempts => submit(pod, |it| it.never_preempts = true),
        PodTrait::Gated => submit(pod, |it| it.gates = vec!["gate".into()]),
        PodTrait::Unsupported => {
            submit(pod, |it| {
                it.obstacle = Some(IneligibleReason::Unsupported { feature: "magic".into() })
            });
        }
        PodTrait::Invalid => {
            submit(pod, |it| {
                it.obstacle = Some(IneligibleReason::Invalid { cause: "a typo".into() })
            });
        }
        PodTrait::Colour(colour) => change_pod(pod, PodChange::Recolour(colour)),
        PodTrait::InZone(zone) => of_node(pod).selector = select(ZONE, Operator::In, zone),
        // Terms are alternatives, and a DaemonSet's pod has none to its node.
        PodTrait::NotInZone(_) | PodTrait::Zone(_) | PodTrait::PinnedTo(_) if is_daemon(pod) => {}
        PodTrait::NotInZone(zone) => {
            let term = NodeTerm { labels: select(ZONE, Operator::NotIn, zone), name: Vec::new() };
            of_node(pod).affinity.get_or_insert_default().push(term);
        }
        PodTrait::Zone(test) => {
            let operator = match test {
                ZoneTest::Exists => Operator::Exists,
                ZoneTest::DoesNotExist => Operator::DoesNotExist,
                ZoneTest::Above(zone) => Operator::Gt(zone.into()),
                ZoneTest::Below(zone) => Operator::Lt(zone.into()),
            };
            let labels = Selector(vec![Requirement { key: ZONE.into(), operator }]);
            of_node(pod)
                .affinity
                .get_or_insert_default()
                .push(NodeTerm { labels, name: Vec::new() });
        }
        PodTrait::PinnedTo(node) => {
            let name = vec![Operator::In(vec![node_name(node).as_str().into()])];
            let term = NodeTerm { labels: Selector::default(), name };
            of_node(pod).affinity.get_or_insert_default().push(term);
        }
        PodTrait::ToleratesTaint => tolerate(pod, TAINT),
        PodTrait::ToleratesCordon => tolerate(pod, CORDON),
        PodTrait::NeedsFeature => of_node(pod).features = vec![FEATURE.into()],
        PodTrait::Port(address) => Arc::make_mut(&mut pod.constraints).host_ports.push(HostPort {
            port: 80,
            protocol: "TCP".into(),
            address: (address > 0).then(|| format!("10.0.0.{address}").into()),
        }),
        PodTrait::Claim(number) => super::storage::add_claim(pod, number),
        PodTrait::Disk { read_only } => super::storage::add_disk(pod, read_only),
        PodTrait::Gang(addition) => super::gangs::add_trait(pod, addition),
        PodTrait::Near(term) => {
            let term = pod_term(pod, term);
            Arc::make_mut(&mut pod.constraints).affinity.push(term);
        }
        PodTrait::Apart(term) => {
            let term = pod_term(pod, term);
            Arc::make_mut(&mut pod.constraints).anti_affinity.push(term);
        }
        PodTrait::Spread {
            colour,
            by,
            extra_skew,
            min_domains,
            honours_affinity,
            honours_taints,
        } => {
            Arc::make_mut(&mut pod.constraints).spread.push(Spread {
                labels: Some(select(colour_key(colour), Operator::In, colour)),
                topology_key: topology_key(by),
                max_skew: 1 + u32::from(extra_skew),
                min_domains: min_domains.max(1).into(),
                honours_affinity,
                honours_taints,
            });
        }
    }
}

pub(super) fn change_pod(pod: &mut Pod, change: PodChange) {
    match change {
        PodChange::Finish => pod.finished = true,
        PodChange::Terminate => pod.terminating = true,
        PodChange::Ungate => submit(pod, |submission| submission.gates.clear()),
        PodChange::Resize(cores) => match &mut pod.request {
            Request::Exact(resources) => set(resources, "vcore", millicores(cores)),
            Request::Unreadable { .. } => pod.request = request(cores),
        },
        PodChange::Garble => pod.request = Request::Unreadable { cause: "an overflow".into() },
        PodChange::Recolour(colour) => {
            pod.labels = Labels::from_iter([(colour_key(colour), colour.to_string())]);
        }
        PodChange::Tolerate => tolerate(pod, TAINT),
        PodChange::JoinApp(number) => submit(pod, |it| it.application = application_id(number)),
        PodChange::RivalBinds(node) => {
            if pod.node.is_none() && takes_a_bind(pod) {
                pod.node = Some(node_name(node));
            }
        }
    }
}

pub(super) fn takes_a_bind(pod: &Pod) -> bool {
    !pod.terminating && pod.submission.as_ref().is_none_or(|submission| submission.gates.is_empty())
}

fn is_daemon(pod: &Pod) -> bool {
    pod.submission.as_ref().is_some_and(|it| it.required_node.is_some())
}

fn millicores(cores: u8) -> i64 {
    i64::from(cores) * 1000
}

fn request(cores: u8) -> Request {
    Request::Exact(Resources::from_iter([("vcore", millicores(cores)), ("memory", 4), ("pods", 1)]))
}

fn set(resources: &mut Resources, name: &str, amount: i64) {
    let others = resources.iter().filter(|(other, _)| other.as_str() != name);
    let others = others.map(|(other, amount)| (other.clone(), amount as i64));
    *resources = others.chain([(name.into(), amount)]).collect();
}

fn submit(pod: &mut Pod, edit: impl FnOnce(&mut TaskMetadata)) {
    if let Some(submission) = &mut pod.submission {
        edit(Arc::make_mut(submission));
    }
}

fn of_node(pod: &mut Pod) -> &mut NodeConstraints {
    Arc::make_mut(&mut Arc::make_mut(&mut pod.constraints).node)
}

fn tolerate(pod: &mut Pod, key: &str) {
    of_node(pod).tolerations.push(Toleration { key: Some(key.into()), value: None, effect: None });
}

pub(super) fn select(key: &str, operator: fn(Vec<Text>) -> Operator, value: u8) -> Selector {
    Selector(vec![Requirement {
        key: key.into(),
        operator: operator(vec![value.to_string().into()]),
    }])
}

/// A term on a key that no other has used splits the fit classes.
fn colour_key(colour: u8) -> &'static str {
    if colour < 2 { COLOUR } else { "shade" }
}

fn topology_key(topology: Topology) -> Text {
    match topology {
        Topology::Host => HOST.into(),
        Topology::Zone => ZONE.into(),
    }
}

fn pod_term(owner: &Pod, term: Term) -> PodTerm {
    let (namespaces, namespace_selector) = match term.among {
        Reach::Own => (vec![owner.namespace.clone()], None),
        Reach::All => (Vec::new(), Some(Selector::default())),
        Reach::Team(team) => (Vec::new(), Some(select(TEAM, Operator::In, team))),
    };
    let labels = Some(select(colour_key(term.colour), Operator::In, term.colour));
    PodTerm {
        pods: PodMatcher { labels, namespaces, namespace_selector },
        topology_key: topology_key(term.by),
    }
}
