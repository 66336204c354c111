//! What scheduling costs, in operations counted and never in time.

use std::sync::Arc;

use alicorn_core::engine::{self, Config};
use alicorn_core::model::{Instant, NodeName, Resources};
use alicorn_core::si::{
    Allocation, AllocationKey, Application, DryRunChange, Fit, FitClass, Release, Reply, Request,
    Scope,
};

use crate::fixture::{Engine, World};

const NODES: usize = 1000;

fn names(stem: &str, count: usize) -> String {
    (0..count).map(|number| format!("{stem}{number}")).collect::<Vec<_>>().join(",")
}

#[test]
fn a_backlog_is_bound_a_few_pods_per_step() {
    let mut world = World::new(Engine::BuiltIn, 8);
    world.run(&format!("pod {}", names("p", 100)));
    world.busiest_step = 0;
    assert_eq!(world.run("node n1 cpu=100").len(), 100);
    assert_eq!(world.busiest_step, 4, "a placement and its bind are one unit each");
}

#[test]
fn a_relist_and_a_recovery_send_a_few_pods_per_step() {
    let mut world = World::new(Engine::Remote, 8);
    world.run(&format!("node n1; engine accepts; pod {} foreign on=n1", names("p", 100)));
    world.busiest_step = 0;
    assert_eq!(world.run("engine connects; engine accepts").len(), 1 + 100 + 1);
    assert_eq!(world.run("begin pods; end pods").len(), 100);
    assert_eq!(world.busiest_step, 8);
}

#[test]
fn a_stuck_backlog_asks_for_no_wake_up() {
    let mut world = World::new(Engine::BuiltIn, 512);
    world.run("queue root.a max.vcore=1; queue root.b; node n1");
    world.run(&format!("pod {} app=a queue=a cpu=2", names("over-quota", 30)));
    world.run(&format!("pod {} app=b queue=b cpu=9", names("too-big", 30)));
    world.run("pod unsupported workload-ref; pod gated gated; wait 2s");
    assert_eq!(world.state.wake_at(), None);
}

#[test]
fn a_large_backlog_has_its_summaries_refreshed_more_seldom() {
    let mut world = World::new(Engine::BuiltIn, 512);
    world.run(&format!("node n1; pod {} cpu=9; wait 2s; node n2; wait 1s", names("stuck", 120)));
    assert_eq!(world.state.wake_at(), Some(alicorn_core::model::Instant(2_000 + 120 * 50)));
}

#[test]
fn the_work_for_one_event_does_not_grow_with_the_cluster() {
    let units_of_work = |size| {
        let mut world = World::new(Engine::BuiltIn, 1);
        world.run(&format!("node {}; pod {}; bound", names("n", size), names("running", size)));
        world.run(&format!("pod {} cpu=9; wait 10s", names("stuck", size)));
        let events = [
            "pod new; bound",
            "delete pod new",
            "pod f foreign on=n0",
            "node extra",
            "list claims",
        ];
        events.map(|event| {
            world.steps = 0;
            world.run(event);
            world.steps
        })
    };
    assert_eq!(units_of_work(40), units_of_work(2));
}

#[test]
fn a_new_selector_counts_all_the_pods_that_run_already() {
    for work_per_step in [1, 256] {
        let mut world = World::new(Engine::BuiltIn, work_per_step);
        for node in 0..8 {
            let label = if node == 6 { "label.tier=web" } else { "label.tier=db" };
            world.run(&format!("node n{node} cpu=99 label.host=n{node}"));
            world.run(&format!(
                "pod {} foreign on=n{node} {label} label.zone=z{node}",
                names(&format!("n{node}-"), 50)
            ));
        }
        // The emptiest node is the last whose pods are counted.
        world.run("node n7 cpu=999");
        assert_eq!(world.run("pod apart avoid=tier=db/host"), ["bind apart to n6"]);
        assert_eq!(world.run("pod beside near=zone=z5/host"), ["bind beside to n5"]);
        world.wind_up();
    }
}

#[test]
fn quota_preemption_takes_the_lowest_priorities_of_a_large_queue_a_few_at_a_time() {
    for (cap, word) in [("", "mark low"), ("alicorn.evictions.per.minute=0", "event on low")] {
        let mut world = World::new(Engine::BuiltIn, 8);
        world.run(&format!(
            "preemption quotapreemptionenabled=true; queue root {cap}; node n1 cpu=999 pods=999"
        ));
        world.run("queue root.q quota.preemption.delay=10s");
        world.run(&format!("pod {} queue=q on=n1 owner=job priority=-1", names("low", 120)));
        world.run(&format!("pod {} queue=q on=n1 owner=job", names("high", 280)));
        let lines = world.run("queue root.q max.vcore=300; wait 10s");
        assert_eq!(lines.iter().filter(|it| it.contains(word)).count(), 100);
        assert!(!lines.iter().any(|it| it.contains("high")));
    }
}

#[test]
fn a_large_application_is_under_its_new_max_before_its_next_pod_is_placed() {
    let mut world = World::new(Engine::BuiltIn, 1);
    world.run(&format!(
        "queue root.q max.vcore=200; node n1 cpu=999 pods=999; pod {} queue=q on=n1",
        names("p", 200)
    ));
    world.run("pod a,b queue=q");
    let lines = world.run("queue root.q max.vcore=201");
    assert_eq!(Vec::from_iter(lines.iter().filter(|it| it.starts_with("bind"))), ["bind a to n1"]);
}

#[test]
fn applications_with_many_sizes_take_turns_in_a_fair_queue() {
    let mut world = World::new(Engine::BuiltIn, 256);
    world.run("queue root.q application.sort.policy=fair");
    for (application, size) in
        ["a", "b"].into_iter().flat_map(|it| (10..30).map(move |size| (it, size)))
    {
        world.run(&format!("pod {application}{size} app={application} queue=q memory={size}"));
    }
    let lines = world.run("node n1 cpu=99 memory=1Gi");
    let turns = (10..30).flat_map(|size| ["a", "b"].map(|it| format!("bind {it}{size} to n1")));
    assert_eq!(lines, Vec::from_iter(turns));
}

#[test]
fn a_backlog_that_one_small_pod_has_overtaken_does_not_reserve_every_node() {
    let mut world = World::new(Engine::BuiltIn, 256);
    for number in 0..30 {
        world.run(&format!(
            "node n{number} memory=99; pod running{number} on=n{number} cpu=3 owner=job"
        ));
    }
    for size in 1..=20 {
        world.run(&format!("pod large{size} app=large{size} cpu=4 memory={size}"));
    }
    world.run("pod small app=small; wait 5s");
    assert_eq!(world.run("show nodes").iter().filter(|it| it.contains("is kept for")).count(), 8);
}

/// Admits the nodes whose number is at least `first_admitted`, and counts what it is asked.
#[derive(Default)]
struct CountingFit {
    first_admitted: usize,
    questions: usize,
    nodes: usize,
}

impl Fit for CountingFit {
    fn admitting(&mut self, _: FitClass, nodes: &[NodeName], _: &[DryRunChange]) -> Vec<NodeName> {
        self.questions += 1;
        self.nodes += nodes.len();
        nodes.iter().filter(|name| **name >= node(self.first_admitted)).cloned().collect()
    }
}

/// The engine alone, with `NODES` nodes that take one ask each.
struct Bench {
    engine: engine::Engine,
    first_admitted: usize,
}

#[derive(Debug, PartialEq)]
struct Cost {
    placements: usize,
    questions: usize,
    nodes_asked_about: usize,
}

impl Bench {
    fn admitting_from(first_admitted: usize) -> Self {
        let mut application = Application::default();
        application.id = "job".into();
        application.tags = [("namespace", "default")].into_iter().collect();
        let mut bench = Self { engine: engine::Engine::new(Config::default()), first_admitted };
        bench.run([Request::AddApplication(Arc::new(application))]);
        bench.run((0..NODES).flat_map(|number| {
            let create = Request::CreateNode { node: node(number), capacity: one_core() };
            [create, Request::OpenNode(node(number))]
        }));
        bench
    }

    fn run(&mut self, requests: impl IntoIterator<Item = Request>) -> Cost {
        let mut fit = CountingFit { first_admitted: self.first_admitted, ..Default::default() };
        let mut replies = Vec::new();
        for request in requests {
            self.engine.handle(request, &mut replies);
            while self.engine.wake_at() == Some(Instant(0)) {
                self.engine.advance(&mut fit, &mut replies);
            }
        }
        let placements = replies.iter().filter(|reply| matches!(reply, Reply::Placed { .. }));
        Cost {
            placements: placements.count(),
            questions: fit.questions,
            nodes_asked_about: fit.nodes,
        }
    }
}

fn node(number: usize) -> NodeName {
    format!("n{number:04}").into()
}

fn one_core() -> Resources {
    Resources::from_iter([("vcore", 1000)])
}

fn key(number: usize) -> AllocationKey {
    AllocationKey { pod: format!("p{number}").into(), round: 0 }
}

fn ask(number: usize) -> Request {
    let mut ask = Allocation::new(key(number), one_core());
    (ask.application, ask.class) = (Some("job".into()), Some(FitClass(1)));
    Request::Allocate(Arc::new(ask))
}

fn one_node_each(placements: usize) -> Cost {
    Cost { placements, questions: placements, nodes_asked_about: placements }
}

#[test]
fn a_placement_asks_about_one_node_if_the_first_will_do() {
    assert_eq!(Bench::admitting_from(0).run((0..NODES).map(ask)), one_node_each(NODES));
}

#[test]
fn nodes_that_refused_one_ask_are_not_asked_about_for_the_next() {
    let mut bench = Bench::admitting_from(900);
    let first = bench.run([ask(0)]);
    assert_eq!(first, Cost { placements: 1, questions: 5, nodes_asked_about: NODES });
    assert_eq!(bench.run((1..100).map(ask)), one_node_each(99));
}

#[test]
fn a_class_that_is_reconsidered_between_asks_is_searched_for_afresh() {
    let mut bench = Bench::admitting_from(NODES - 1);
    bench.run([ask(0)]);
    bench.first_admitted = 0;
    let news = Request::Reconsider(Scope::Class(FitClass(1)));
    assert_eq!(bench.run([news, ask(1)]), one_node_each(1));
}

#[test]
fn a_backlog_that_fits_nowhere_is_held_against_changed_nodes_only() {
    let mut bench = Bench::admitting_from(NODES);
    let backlog = bench.run((0..500).map(ask));
    // Once for a node, and once for one to reserve.
    assert_eq!(backlog, Cost { placements: 0, questions: 10, nodes_asked_about: 2 * NODES });
    let change = bench.run([Request::Reconsider(Scope::Node(node(7)))]);
    assert_eq!(change, Cost { placements: 0, questions: 1, nodes_asked_about: 1 });
}

#[test]
fn freed_room_is_refilled_without_a_search() {
    let mut bench = Bench::admitting_from(0);
    bench.run((0..2 * NODES).map(ask));
    let refill = bench.run(
        (0..100).map(|number| Request::Release(Release::stopped(key(number), Some("job".into())))),
    );
    // One question wakes the backlog, and one more places its first ask.
    assert_eq!(refill, Cost { placements: 100, questions: 200, nodes_asked_about: 200 });
}

#[test]
fn a_preferred_node_at_the_back_of_the_order_is_found_without_scoring_all() {
    let mut world = World::new(Engine::BuiltIn, 512);
    world.run(&format!(
        "node {}; node z1,z2 label.disk=ssd; node z3 label.disk=ssd label.zone=b",
        names("n", 600)
    ));
    let mut work_for = |pod: &str, bind: &str| {
        world.units_of_work = 0;
        assert_eq!(world.run(pod), [bind]);
        world.units_of_work
    };
    work_for("pod p1 prefer=1:disk:In:ssd", "bind p1 to z1");
    let ideal = work_for("pod p2 prefer=1:disk:In:ssd|1:zone:In:b", "bind p2 to z3");
    let second_best = work_for("pod p3 prefer=1:disk:In:ssd|1:zone:In:c", "bind p3 to z2");
    assert!(3 * ideal < second_best, "{ideal} and {second_best} units");
}
