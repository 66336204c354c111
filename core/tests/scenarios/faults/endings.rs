//! A live pod counts exactly once, and any other not at all, however it ended and however often that is reported.

use expect_test::expect;

use crate::fixture::{check, check_remote};

/// YUNIKORN-3381
#[test]
fn f01_a_finished_orphan_is_not_adopted() {
    check(expect![[r#"
        pod live,succeeded,failed foreign on=n1
        pod succeeded phase=Succeeded; pod failed phase=Failed; show pods
          => live Orphan(n1), succeeded Ended, failed Ended
        node n1; show pods nodes
          => live Bound(n1), succeeded Ended, failed Ended
          => n1 is charged cpu=1, has cpu=3 free, holds foreign live
    "#]]);
}

#[test]
fn f01_no_release_is_sent_for_a_finished_orphan() {
    check_remote(expect![[r#"
        pod live,done foreign on=n1; pod done phase=Succeeded
        node n1; engine accepts
          => engine: create n1 cpu=4
          => engine: record live of nobody cpu=1 on n1
          => engine: open n1
        delete pod done
    "#]]);
}

/// YUNIKORN-677
#[test]
fn f10_a_pod_deleted_as_it_is_placed_leaves_nothing() {
    check_remote(expect![[r#"
        given node n1; pod p; engine accepts
        delete pod p
          => engine: release p of job
        engine places p on n1
          => engine: release p of job
        show pods nodes
          => no pods
          => n1 is charged nothing
        wait 100s
          => at 60s, engine: remove app job
    "#]]);
}

/// YUNIKORN-45
#[test]
fn f11_room_is_not_given_to_a_pod_deleted_while_pending() {
    check(expect![[r#"
        node n1 cpu=1; pod p cpu=2
          => p waits, Unschedulable: 0/1 nodes are available: 1 Insufficient cpu.
        delete pod p; node n1 cpu=4
        show nodes queues
          => n1 is charged nothing, has cpu=4 free
          => root has nothing, wants nothing
          => root.default has nothing, wants nothing
    "#]]);
}

/// YUNIKORN-3089
#[test]
fn f12_an_application_emptied_before_its_acceptance_is_removed() {
    check_remote(expect![[r#"
        pod p; delete pod p
          => engine: add app job
        engine accepts
          => engine: remove app job
        delete namespace default; wait 1s; show vacancy
          => vacant
    "#]]);
}

/// YUNIKORN-1993
#[test]
fn f13_a_pod_that_crosses_the_completion_is_charged_and_credited_in_full() {
    check(expect![[r#"
        given queue root.default max.vcore=4; node n1; pod first; bound; delete pod first; wait 30s
        pod crossing on=n1 cpu=4; show nodes
          => n1 is charged cpu=4, has nothing free, holds foreign crossing
        wait 1s; show nodes queues
          => n1 is charged cpu=4, has nothing free, holds crossing
          => root has cpu=4, wants nothing
          => root.default has cpu=4, wants nothing
        delete pod crossing; show nodes queues
          => n1 is charged nothing, has cpu=4 free
          => root has nothing, wants nothing
          => root.default has nothing, wants nothing
    "#]]);
}

/// YUNIKORN-528
#[test]
fn f14_a_release_reported_twice_changes_nothing_the_second_time() {
    check_remote(expect![[r#"
        given node n1; pod p on=n1; engine accepts
        engine releases p as StoppedByShim
          => engine: release p of job
          => engine: record p.1 of job cpu=1 on n1
        engine releases p as StoppedByShim; wait 5s
        show nodes
          => n1 is charged cpu=1
    "#]]);
}

#[test]
fn f14_an_end_reported_twice_is_credited_once() {
    check(expect![[r#"
        given node n1; pod done,stays on=n1
        pod done phase=Succeeded; pod done; delete pod done; delete pod done
        show nodes queues
          => n1 is charged cpu=1, has cpu=3 free, holds stays
          => root has cpu=1, wants nothing
          => root.default has cpu=1, wants nothing
    "#]]);
}
