//! A restart yields what the cluster's objects dictate, in whatever order they are listed.

use expect_test::expect;

use crate::fixture::{check, check_remote};

/// volcano#5174
#[test]
fn f20_nothing_is_bound_until_every_running_pod_is_charged() {
    check(expect![[r#"
        missed node n1; restart; lead; list namespaces; list nodes
        begin pods; pod pending cpu=2; wait 60s; show readiness
          => waiting for the list of pods
        pod running on=n1 cpu=3; end pods; list
          => pending waits, Unschedulable: 0/1 nodes are available: 1 Insufficient cpu.
        show nodes
          => n1 is charged cpu=3, has cpu=1 free, holds running, is kept for pending
    "#]]);
}

/// YUNIKORN-549
#[test]
fn f21_an_application_is_described_by_its_oldest_pod() {
    check(expect![[r#"
        queue root.drivers; queue root.executors; missed node n1
        missed pod a-pending queue=executors user=bob created=30
        missed pod b-executor queue=executors user=bob created=20 on=n1
        missed pod c-driver queue=drivers user=ann created=10 on=n1
        restart; lead; list
          => event on a-pending, InvalidPod: the queue `executors` is ignored: the first pod of application job decides, and named `drivers`
          => bind a-pending to n1
        show apps nodes
          => job of ann in root.drivers
          => n1 is charged cpu=3, has cpu=1 free, holds a-pending, holds b-executor, holds c-driver
    "#]]);
}

/// YUNIKORN-2637
#[test]
fn f22_a_pod_that_finishes_during_recovery_holds_nothing() {
    check_remote(expect![[r#"
        given missed node n1; missed pod early,late on=n1; restart; lead; engine connects; list
        pod early phase=Succeeded; engine accepts app job
        pod late phase=Succeeded; engine accepts node n1
          => engine: open n1
        show nodes readiness
          => n1 is charged nothing
          => ready
    "#]]);
}

/// YUNIKORN-1670, YUNIKORN-84
#[test]
fn f23_rejections_do_not_hold_up_recovery() {
    check_remote(expect![[r#"
        missed node bad,good; missed pod running app=bad on=good; missed pod pending
        restart; lead; engine connects; list
          => engine: create bad cpu=4
          => engine: create good cpu=4
          => engine: add app bad forced
          => engine: add app job
        engine rejects node bad; engine rejects app bad; engine accepts node good; show readiness
          => warning: the engine rejected node bad: no
          => engine: record running of nobody cpu=1 on good
          => charging the pods that already run
        engine accepts app job
          => engine: ask pending of job cpu=1 class=1
          => engine: open good
        engine places pending on good
          => bind pending to good
    "#]]);
}
