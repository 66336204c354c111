//! What becomes of a ledger that has been damaged, which takes its private fields.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use expect_test::expect;

use super::{Ledger, NodeRecord, Op};
use crate::engine::Engine;
use crate::engine::history::tests::{Anywhere, Bench, cores, key};
use crate::engine::partition::Partition;
use crate::model::{ApplicationId, Instant, NodeName};
use crate::si::{Allocation, Reply, Request, Termination};

fn node(ledger: &mut Ledger) -> &mut NodeRecord {
    ledger.nodes.get_mut(&NodeName::from("n")).unwrap()
}

/// One ask runs, and one waits.
fn sound() -> Engine {
    let mut bench = Bench::new("");
    bench.add_node("n", 2);
    bench.add_application("a");
    bench.ask("a", "runs", 2);
    bench.ask("a", "waits", 1);
    bench.engine
}

#[test]
fn each_health_check_notices_its_kind_of_damage() {
    type Damage = fn(&mut Engine);
    let damages: [(&str, Damage); 8] = [
        ("none", |_| {}),
        ("backlog lost", |it| it.partition = Partition::new(it.partition.ledger().clone())),
        ("node added twice", |it| {
            it.handle(Request::CreateNode { node: "n".into(), capacity: cores(1) }, &mut vec![])
        }),
        ("node shrunk", |it| node(it.partition.ledger_mut()).capacity = cores(1)),
        ("queue credited", |it| {
            it.partition
                .ledger_mut()
                .queues
                .edit_totals(&"root".into(), |queue| queue.allocated -= &cores(3))
        }),
        ("node credited", |it| {
            let node = node(it.partition.ledger_mut());
            node.allocations.clear();
            node.allocated -= &cores(1);
        }),
        ("nomination left", |it| {
            let node = node(it.partition.ledger_mut());
            node.nominated = node.allocations.clone();
        }),
        ("key lost", |it| {
            let application =
                it.partition.ledger_mut().applications.get_mut(&ApplicationId::from("a"));
            application.unwrap().keys.remove(&key("runs"));
        }),
    ];
    let lines = damages.map(|(name, damage)| {
        let mut engine = sound();
        damage(&mut engine);
        let failed = engine.health().into_iter().filter(|check| !check.exceptions.is_empty());
        let failed = failed.map(|check| format!("  {}: {:?}\n", check.claim, check.exceptions));
        format!("{name}\n{}", String::from_iter(failed))
    });
    expect![[r#"
        none
        backlog lost
          Every ask is in line for a node: ["waits"]
        node added twice
          No node was refused: ["1 node(s)"]
        node shrunk
          No node is over-committed: ["n"]
        queue credited
          No total of a queue is negative: ["root"]
          Each queue's totals are the sums of its asks and allocations: ["root"]
        node credited
          Each node's totals are the sums of its allocations: ["n"]
          Every allocation of an application is on its node: ["runs"]
        nomination left
          Every reserved node is kept for an ask that waits: ["n"]
        key lost
          Every allocation on a node is foreign or has an application: ["runs"]
    "#]]
    .assert_eq(&lines.concat());
}

#[test]
fn after_a_bug_the_engine_warns_and_goes_on() {
    let mut bench = Bench { engine: sound() };
    bench.engine.handle(Request::Allocate(ask("lost")), &mut vec![]);
    bench.engine.partition.ledger_mut().allocations.remove(&key("lost"));
    bench
        .engine
        .partition
        .ledger_mut()
        .applications
        .get_mut(&ApplicationId::from("a"))
        .unwrap()
        .keys
        .remove(&key("lost"));
    bench.engine.handle(Request::ResizeNode { node: "n".into(), capacity: cores(9) }, &mut vec![]);

    let (mut replies, mut panics) = (Vec::new(), 0);
    for _ in 0..20 {
        let advance = AssertUnwindSafe(|| bench.engine.advance(&mut Anywhere, &mut replies));
        panics += usize::from(catch_unwind(advance).is_err());
    }

    let warnings = replies.iter().filter(|it| matches!(it, Reply::Warning(_))).count();
    assert_eq!((warnings, panics), (1, usize::from(cfg!(debug_assertions))));
    assert!(bench.engine.wake_at().is_none_or(|due| due > bench.engine.partition.ledger().now()));
    assert_eq!(bench.engine.node(&"n".into()).unwrap().allocated, cores(3));
}

#[test]
fn the_warning_of_a_call_that_takes_no_replies_goes_out_with_the_next_that_does() {
    let mut engine = sound();
    let release = Op::Release(key("waits"), Termination::StoppedByShim);
    engine.partition.apply(release.into()).unwrap();
    engine.partition.ledger_mut().applications.clear();
    let panic = catch_unwind(AssertUnwindSafe(|| engine.set_time(Instant(5000))));

    let mut replies = Vec::new();
    engine.handle(Request::OpenNode("n".into()), &mut replies);
    assert_eq!(panic.is_err(), cfg!(debug_assertions));
    assert!(matches!(replies[..], [Reply::Warning(_)]), "{replies:?}");
}

/// It comes before the ask that waits.
fn ask(pod: &str) -> Arc<Allocation> {
    Arc::new(Allocation {
        application: Some("a".into()),
        priority: 1,
        ..Allocation::new(key(pod), cores(1))
    })
}

#[test]
fn a_node_that_is_left_in_the_order_counts_as_a_leak() {
    let mut bench = Bench::new("");
    assert!(bench.engine.partition.pending().is_empty());
    bench.add_node("n", 2);
    assert!(!bench.engine.partition.pending().is_empty());
}
