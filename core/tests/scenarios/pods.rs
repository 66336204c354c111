//! The states of own pods, and foreign pods and orphans.

use expect_test::expect;

use crate::fixture::{check, check_remote};

#[test]
fn a_pod_passes_through_each_state() {
    check_remote(expect![[r#"
        given node n1; engine accepts
        pod p gated; show pods
          => p Gated
        pod p -gated; show pods
          => engine: add app job
          => p Waiting
        engine accepts; show pods
          => engine: ask p of job cpu=1 class=1
          => p Asked
        engine places p on n1; show pods
          => bind p to n1
          => p Binding(n1)
        answer p assigned; show pods
          => p Binding(n1)
        pod p on=n1; show pods
          => event on p, Scheduled: Successfully assigned default/p to n1
          => p Bound(n1)
        pod p phase=Succeeded; show pods nodes
          => engine: release p of job
          => p Ended
          => n1 is charged nothing
        delete pod p; show pods
          => no pods
    "#]]);
}

#[test]
fn a_terminating_pod_holds_its_room_until_it_is_gone() {
    check(expect![[r#"
        node n1; pod old on=n1 cpu=4; pod new
          => new waits, Unschedulable: 0/1 nodes are available: 1 Insufficient cpu.
        pod old terminating; show nodes
          => n1 is charged cpu=4, has nothing free, holds old, is kept for new
        delete pod old
          => bind new to n1
    "#]]);
}

#[test]
fn a_pod_deleted_before_it_has_a_node_ends_at_once() {
    check(expect![[r#"
        node n1; pod binding cpu=4; pod pending cpu=4
          => bind binding to n1
          => pending waits, Unschedulable: 0/1 nodes are available: 1 Insufficient cpu.
        pod pending terminating; pod binding terminating; show pods nodes queues
          => binding Ended, pending Ended
          => n1 is charged nothing, has cpu=4 free
          => root has nothing, wants nothing
          => root.default has nothing, wants nothing
        answer binding refused; wait 5s
    "#]]);
}

#[test]
fn a_changed_ask_is_a_new_ask() {
    check_remote(expect![[r#"
        given node n1; pod p priority=7; engine accepts
        pod p cpu=2
          => engine: release p of job
          => engine: ask p.1 of job cpu=2 class=1 priority=7
        pod p tolerate=node.kubernetes.io/unschedulable
          => engine: release p.1 of job
          => engine: ask p.2 of job cpu=2 class=2 priority=7 tolerates-drain
        pod p label.unread=x
    "#]]);
}

#[test]
fn a_running_pod_is_resized_under_its_key() {
    check_remote(expect![[r#"
        given node n1; pod own on=n1; pod other foreign on=n1; engine accepts
        pod own,other cpu=2
          => engine: record own of job cpu=2 on n1
          => engine: record other of nobody cpu=2 on n1
    "#]]);
}

#[test]
fn a_pod_that_someone_else_binds_is_charged_where_it_is() {
    check_remote(expect![[r#"
        given node n1,n2; pod asked,binding; engine accepts; engine places binding on n1
        pod asked on=n2
          => engine: release asked of job
          => engine: record asked.1 of job cpu=1 on n2
        pod binding on=n2
          => engine: release binding of job
          => engine: record binding.1 of job cpu=1 on n2
        answer binding assigned; show pods nodes
          => asked Bound(n2), binding Bound(n2)
          => n1 is charged nothing
          => n2 is charged cpu=2
    "#]]);
}

#[test]
fn a_pod_waits_for_its_namespace() {
    check(expect![[r#"
        node n1; pod p in=late; show pods apps
          => p Waiting
          => no apps
        namespace late
          => bind p to n1
    "#]]);
}

#[test]
fn one_name_in_two_namespaces_is_two_pods() {
    check(expect![[r#"
        given node n1; namespace other
        pod p on=n1; pod p' on=n1 in=other; show pods
          => p Bound(n1), p' Bound(n1)
    "#]]);
}

#[test]
fn a_foreign_pod_takes_room_and_counts_in_no_queue() {
    check(expect![[r#"
        node n1; pod f foreign; show pods
          => no pods
        pod f on=n1 cpu=3; show nodes queues
          => n1 is charged cpu=3, has cpu=1 free, holds foreign f
          => root has nothing, wants nothing
        pod p cpu=2
          => p waits, Unschedulable: 0/1 nodes are available: 1 Insufficient cpu.
        pod f phase=Failed
          => bind p to n1
    "#]]);
}

#[test]
fn foreign_pods_are_sent_without_an_application() {
    check_remote(expect![[r#"
        given node n1; engine accepts
        pod f foreign on=n1; pod mirror foreign static on=n1
          => engine: record f of nobody cpu=1 on n1
          => engine: record mirror of nobody cpu=1 on n1 static
        delete pod f
          => engine: release f of nobody
    "#]]);
}

#[test]
fn an_orphan_is_adopted_when_its_node_appears() {
    check(expect![[r#"
        pod own on=n1 cpu=3; pod other foreign on=n1; pod p; show pods queues
          => p waits, Unschedulable: no nodes available to schedule pods
          => own Orphan(n1), other Orphan(n1), p Asked
          => root has cpu=3, wants cpu=1
          => root.default has cpu=3, wants cpu=1
        node n1; show pods nodes queues
          => own Bound(n1), other Bound(n1), p Asked
          => n1 is charged cpu=4, has nothing free, holds foreign other, holds own
          => root has cpu=3, wants cpu=1
          => root.default has cpu=3, wants cpu=1
    "#]]);
}

#[test]
fn the_pods_of_a_deleted_node_become_orphans() {
    check(expect![[r#"
        node n1; pod own on=n1; pod other foreign on=n1
        delete node n1; show pods nodes queues
          => own Orphan(n1), other Orphan(n1)
          => no nodes
          => root has cpu=1, wants nothing
          => root.default has cpu=1, wants nothing
        wait 600s; pod other phase=Failed; node n1'; wait 60s; show pods nodes queues
          => own Bound(n1), other Ended
          => n1 is charged cpu=1, has cpu=3 free, holds own
          => root has cpu=1, wants nothing
          => root.default has cpu=1, wants nothing
    "#]]);
}

#[test]
fn an_unreadable_running_pod_is_charged_its_whole_node() {
    check(expect![[r#"
        node n1; pod odd foreign on=n1 cpu=lots; pod p
          => warning: pod default/odd cannot be read, so it is charged all of node n1: cpu `lots` is not a quantity
          => p waits, Unschedulable: 0/1 nodes are available: 1 Insufficient cpu, 1 Too many pods.
        pod odd label.a=b; node n1 cpu=8; show nodes
          => n1 is charged cpu=8, has nothing free, holds foreign odd
        pod odd cpu=1
          => bind p to n1
        pod odd cpu=many
          => warning: pod default/odd cannot be read, so it is charged all of node n1: cpu `many` is not a quantity
        pod odd cpu=plenty phase=Succeeded; show nodes
          => n1 is charged cpu=1, has cpu=7 free, holds p
    "#]]);
}

#[test]
fn an_unreadable_pod_is_warned_of_once_it_has_a_node() {
    check(expect![[r#"
        node n1; pod odd cpu=lots
          => odd waits, InvalidPod: cpu `lots` is not a quantity
        pod odd on=n1; show nodes queues
          => warning: pod default/odd cannot be read, so it is charged all of node n1: cpu `lots` is not a quantity
          => n1 is charged cpu=4, has nothing free, holds odd
          => root has cpu=4, wants nothing
          => root.default has cpu=4, wants nothing
    "#]]);
}

#[test]
fn a_pod_counts_in_its_queue_while_its_node_is_away() {
    check(expect![[r#"
        given queue root.default max.vcore=2; node n1,n2; pod a,b on=n1; pod c,d
        delete node n1; wait 5s; node n1'; wait 5s; show queues
          => root has cpu=2, wants cpu=2
          => root.default has cpu=2, wants cpu=2
    "#]]);
}

#[test]
fn a_pod_past_its_grace_period_counts_on_its_node_alone() {
    check(expect![[r#"
        given queue root.default max.vcore=1; node n1,n2 cpu=1; pod stuck on=n1; pod stuck deleted=30; pod retry
        wait 60s; show nodes; explain stuck
          => at 40s, bind retry to n2
          => n1 is charged cpu=1, has nothing free, holds foreign stuck
          => n2 is charged cpu=1, has nothing free, holds retry
          => stuck in root.default is Terminating: its grace period is over, so it counts on node n1 and in no queue
    "#]]);
}
