//! The engine with no lifecycle: gangs and placeholder replacement as any shim sees them, and the cost of sorting.

use std::sync::Arc;
use std::time::Duration;

use alicorn_core::engine::{Config, Engine};
use alicorn_core::model::{Instant, NodeName, Resources};
use alicorn_core::si::{
    Allocation, AllocationKey, Application, DryRunChange, Fit, FitClass, GangRef, Placeholders,
    Release, Reply, Request, Termination,
};

/// At most one pod of this class goes on a node, as by anti-affinity.
const LONER: FitClass = FitClass(1);
/// Pods of this class go only on nodes whose name starts with `gpu`.
const PICKY: FitClass = FitClass(2);

struct Filters;

impl Fit for Filters {
    fn admitting(
        &mut self,
        class: FitClass,
        nodes: &[NodeName],
        supposing: &[DryRunChange],
    ) -> Vec<NodeName> {
        let is_taken = |name: &NodeName| {
            supposing
                .iter()
                .any(|it| matches!(it, DryRunChange::Placed { node, .. } if node == name))
        };
        let admits = |name: &&NodeName| match class {
            LONER => !is_taken(name),
            _ => name.as_str().starts_with("gpu"),
        };
        nodes.iter().filter(admits).cloned().collect()
    }
}

struct Shim {
    engine: Engine,
    now: Instant,
    units_of_work: usize,
    heard: Vec<String>,
}

fn cores(count: i64) -> Resources {
    Resources::from_iter([("vcore", count * 1000)])
}

fn key(name: &str) -> AllocationKey {
    AllocationKey { pod: name.into(), round: 0 }
}

impl Shim {
    /// `queue` is the inside of the one leaf, `root.q`.
    fn new(queue: &str, nodes: &[(&str, i64)]) -> Self {
        let root = format!("{{name: root, submitacl: '*', queues: [{{name: q, {queue}}}]}}");
        let config = Config::parse(&format!("partitions: [{{queues: [{root}]}}]")).unwrap();
        let mut shim = Self {
            engine: Engine::new(config),
            now: Instant(0),
            units_of_work: 0,
            heard: Vec::new(),
        };
        nodes.iter().for_each(|(name, size)| shim.add_node(name, *size));
        shim
    }

    fn add_node(&mut self, name: &str, size: i64) {
        self.send(Request::CreateNode { node: name.into(), capacity: cores(size) });
        self.send(Request::OpenNode(name.into()));
    }

    fn add_application(&mut self, id: &str, placeholders: Option<i64>) {
        let mut it = Application::default();
        (it.id, it.queue) = (id.into(), "q".into());
        let (timeout, is_hard) = (Duration::ZERO, false);
        it.placeholders =
            placeholders.map(|size| Placeholders { total: cores(size), timeout, is_hard });
        self.send(Request::AddApplication(Arc::new(it)));
    }

    /// One core, for the application that the name's letters spell.
    fn ask(&mut self, name: &str, edit: impl FnOnce(&mut Allocation)) {
        let mut ask = Allocation::new(key(name), cores(1));
        ask.application = name.split(|it: char| !it.is_alphabetic()).next().map(Into::into);
        edit(&mut ask);
        self.send(Request::Allocate(Arc::new(ask)));
    }

    /// Placeholders of the task group `workers`.
    fn gang(&mut self, name: &str, size: u32, class: Option<FitClass>) {
        self.add_application(name, None);
        for number in 1..=size {
            self.ask(&format!("{name}{number}"), |ask| {
                ask.gang = Some(GangRef { name: name.into(), size });
                (ask.class, ask.task_group, ask.is_placeholder) = (class, "workers".into(), true);
            });
        }
    }

    fn release(&mut self, names: &str, termination: Termination) {
        for name in names.split(' ') {
            self.send(Request::Release(Release {
                termination,
                ..Release::stopped(key(name), None)
            }));
        }
    }

    fn send(&mut self, request: Request) {
        let mut replies = Vec::new();
        self.engine.handle(request, &mut replies);
        while self.engine.wake_at().is_some_and(|due| due <= self.now) {
            self.engine.advance(&mut Filters, &mut replies);
            self.units_of_work += 1;
        }
        self.heard.extend(replies.into_iter().filter_map(|reply| match reply {
            Reply::Placed { key, node, .. } => Some(format!("{key} on {node}")),
            Reply::Stuck { key, cause } => Some(format!("{key}: {cause}")),
            Reply::ApplicationRejected { reason, .. } => Some(reason.to_string()),
            Reply::Released(Release { termination: Termination::StoppedByShim, .. }) => None,
            Reply::Released(it) => Some(format!("{} {:?}", it.key, it.termination)),
            _ => None,
        }));
    }

    /// The placements and releases since the last call, once every round has run.
    fn outcome(&mut self) -> String {
        for _ in 0..4 {
            self.now = self.now + Duration::from_secs(1);
            self.engine.set_time(self.now);
            self.release("nobody", Termination::StoppedByShim);
        }
        let heard = std::mem::take(&mut self.heard).into_iter();
        Vec::from_iter(heard.filter(|line| !line.contains("no node takes"))).join(", ")
    }
}

const STOP: Termination = Termination::StoppedByShim;

#[test]
fn two_gangs_that_each_need_most_of_the_cluster_run_in_turn() {
    let mut shim = Shim::new("", &[]);
    shim.gang("a", 3, None);
    shim.gang("b", 3, None);
    assert_eq!(shim.heard.iter().filter(|line| line.contains("no node takes")).count(), 6);
    shim.add_node("n1", 2);
    assert_eq!(shim.outcome(), "a1 on n1, a2 on n1");
    shim.add_node("n2", 3);
    assert_eq!(shim.outcome(), "a3 on n2, b1 on n2, b2 on n2");
    shim.release("a1 a2 a3", STOP);
    assert_eq!(shim.outcome(), "b3 on n1");
}

#[test]
fn a_gang_behind_one_that_reserves_room_holds_nothing_unless_all_of_it_fits() {
    let mut shim = Shim::new("", &[("gpu1", 2), ("n1", 2)]);
    shim.gang("x", 1, Some(PICKY));
    shim.gang("a", 2, Some(PICKY));
    shim.gang("b", 3, None);
    assert_eq!(shim.outcome(), "x1 on gpu1, a1 on gpu1");
    shim.gang("c", 2, None);
    assert_eq!(shim.outcome(), "c1 on n1, c2 on n1");
}

#[test]
fn gangs_that_share_no_node_both_reserve_room() {
    let mut shim = Shim::new("", &[("n1", 2)]);
    shim.gang("a", 2, Some(PICKY));
    shim.gang("b", 3, None);
    assert_eq!(shim.outcome(), "b1 on n1, b2 on n1");
}

#[test]
fn a_dry_run_counts_the_gangs_own_members_in_the_filters() {
    let mut shim = Shim::new("", &[("gpu1", 2), ("n1", 8), ("n2", 4)]);
    shim.gang("x", 1, Some(PICKY));
    shim.gang("a", 2, Some(PICKY));
    shim.outcome();
    shim.gang("b", 3, Some(LONER));
    assert_eq!(shim.outcome(), "");
    shim.add_node("n3", 1);
    assert_eq!(shim.outcome(), "b1 on n1, b2 on n2, b3 on n3");
}

#[test]
fn a_gang_that_lacks_quota_holds_nothing_and_is_not_short_of_nodes() {
    let mut shim = Shim::new("resources: {max: {vcore: 3}}", &[("n1", 8)]);
    shim.gang("a", 2, None);
    shim.gang("b", 2, None);
    let cause = "the gang needs 2 vcore at once, and queue root.q has less than that left under its max of 3";
    assert_eq!(shim.heard.join(", "), format!("a1 on n1, a2 on n1, b1: {cause}, b2: {cause}"));
    shim.outcome();
    shim.release("a1", STOP);
    shim.add_application("c", Some(4));
    let cause =
        "the gang needs 4 vcore at once, and queue root.q can never have that under its max of 3";
    assert_eq!(shim.outcome(), format!("b1 on n1, b2 on n1, {cause}"));
}

#[test]
fn a_real_ask_gets_its_placeholders_room_ahead_of_all_others() {
    let mut shim = Shim::new("", &[("n1", 1), ("n2", 1)]);
    shim.gang("a", 2, None);
    shim.add_application("b", None);
    shim.ask("b1", |ask| ask.priority = 9);
    shim.outcome();
    for name in ["a-x", "a-y", "a-surplus"] {
        shim.ask(name, |ask| ask.task_group = "workers".into());
    }
    assert_eq!(shim.outcome(), "a1 PlaceholderReplaced, a2 PlaceholderReplaced");
    shim.release("a2 a2", Termination::PlaceholderReplaced);
    assert_eq!(shim.outcome(), "a-y on n2");
    shim.release("a-x", STOP);
    shim.release("a1", Termination::PlaceholderReplaced);
    assert_eq!(shim.outcome(), "b1 on n1");
}

#[test]
fn a_real_ask_chooses_a_placeholder_that_suits_it_or_else_frees_one() {
    let mut shim = Shim::new("", &[("gpu1", 1), ("a-node", 1)]);
    shim.gang("a", 2, None);
    assert_eq!(shim.outcome(), "a1 on a-node, a2 on gpu1");
    shim.add_node("spare", 2);
    shim.ask("a-picky", |ask| (ask.task_group, ask.class) = ("workers".into(), Some(PICKY)));
    shim.ask("a-large", |ask| (ask.task_group, ask.resources) = ("workers".into(), cores(2)));
    assert_eq!(shim.outcome(), "a2 PlaceholderReplaced, a1 Timeout");
    shim.release("a1", Termination::Timeout);
    shim.send(Request::RemoveNode("gpu1".into()));
    shim.add_node("gpu2", 1);
    assert_eq!(shim.outcome(), "a-large on spare, a-picky on gpu2");
}

#[test]
fn the_work_for_a_placement_does_not_grow_with_the_applications_that_wait() {
    let units_of_work = |applications: usize| {
        let queue = "maxapplications: 5000, properties: {application.sort.policy: fair}";
        let mut shim = Shim::new(queue, &[("n1", 4)]);
        for number in 0..applications {
            shim.add_application(&format!("app{number}"), None);
            for ask in 0..2 {
                let owner = Some(format!("app{number}").into());
                shim.ask(&format!("{number}-{ask}"), |ask| ask.application = owner);
            }
        }
        shim.outcome();
        shim.units_of_work = 0;
        shim.release("0-0 0-1 1-0", STOP);
        assert_eq!(shim.heard.iter().filter(|line| line.ends_with("on n1")).count(), 3);
        shim.units_of_work
    };
    assert_eq!(units_of_work(500), units_of_work(10));
}
