//! Objects are known by UID, and the ledger is the same however their events were merged, dropped or repeated.

use expect_test::expect;

use crate::fixture::check;

/// YUNIKORN-3317
#[test]
fn f02_a_foreign_pod_first_seen_bound_is_charged_once() {
    check(expect![[r#"
        node n1; pod never-seen-pending foreign on=n1; pod seen-pending foreign
        pod seen-pending on=n1; pod seen-pending,never-seen-pending
        show nodes
          => n1 is charged cpu=2, has cpu=2 free, holds foreign never-seen-pending, holds foreign seen-pending
        pod p cpu=3
          => p waits, Unschedulable: 0/1 nodes are available: 1 Insufficient cpu.
    "#]]);
}

/// YUNIKORN-282
#[test]
fn f03_a_node_replaced_in_one_update_keeps_nothing_stale() {
    check(expect![[r#"
        node n1 cpu=2 cordoned taint=old:NoSchedule; pod survivor foreign on=n1; pod p cpu=6
          => p waits, Unschedulable: 0/1 nodes are available: 1 node(s) were unschedulable.
        node n1' cpu=8
          => bind p to n1
        # The old node's deletion, reported late.
        delete node n1
        show nodes
          => n1 is charged cpu=7, has cpu=1 free, holds p, holds foreign survivor
    "#]]);
}

/// kubernetes#105261
#[test]
fn f06_a_new_pod_of_the_same_name_gets_its_own_decision() {
    check(expect![[r#"
        node n1 cpu=2; node n2 cpu=8; pod p cpu=2
          => bind p to n1
        pod p' cpu=6
          => bind p' to n2
        answer p refused
        bound; wait 5s; show pods nodes
          => event on p', Scheduled: Successfully assigned default/p to n2
          => p' Bound(n2)
          => n1 is charged nothing, has cpu=2 free
          => n2 is charged cpu=6, has cpu=2 free, holds p'
    "#]]);
}

/// volcano#3375
#[test]
fn f07_clean_up_spares_a_new_application_of_the_same_id() {
    check(expect![[r#"
        given node n1; pod old; bound; delete pod old; wait 29s
        pod new
          => bind new to n1
        wait 120s; show apps
          => job of nobody in root.default
        pod newer
          => bind newer to n1
    "#]]);
}

/// kubernetes#106102
#[test]
fn f08_a_missed_deletion_credits_the_recorded_node() {
    check(expect![[r#"
        node n1; pod p cpu=4
          => bind p to n1
        answer p assigned; missed delete pod p; show nodes
          => n1 is charged cpu=4, has nothing free, holds p
        list pods; show pods nodes queues
          => no pods
          => n1 is charged nothing, has cpu=4 free
          => root has nothing, wants nothing
          => root.default has nothing, wants nothing
    "#]]);
}

/// YUNIKORN-220
#[test]
fn f09_a_node_first_seen_in_an_update_takes_pods() {
    check(expect![[r#"
        missed node n1; pod p
          => p waits, Unschedulable: no nodes available to schedule pods
        node n1 label.zone=a
          => bind p to n1
    "#]]);
}
