//! Which queue an application goes to, and what a queue's max allows.

use expect_test::expect;

use crate::fixture::check;

#[test]
fn without_a_file_each_namespace_has_a_queue_while_it_is_used() {
    check(expect![[r#"
        given namespace team; node n1; pod a app=a queue=root.ignored; pod b app=b in=team; bound
        show apps
          => a of nobody in root.default
          => b of nobody in root.team
        delete pod b; wait 30s; show queues
          => root has cpu=1, wants nothing
          => root.default has cpu=1, wants nothing
    "#]]);
}

#[test]
fn the_provided_rule_takes_short_and_full_names_in_any_case() {
    check(expect![[r#"
        given queue root.a; queue root.p.b; pod a app=a queue=A; pod b app=b queue=ROOT.p.B
        show apps
          => a of nobody in root.a
          => b of nobody in root.p.b
        pod parent app=parent queue=root.p
          => parent waits, ApplicationRejected: application parent was rejected: no placement rule matched: queue root.p is a parent, and only leaves take applications
        pod missing app=missing queue=root.c
          => missing waits, ApplicationRejected: application missing was rejected: no placement rule matched: queue root.c does not exist
        pod silent app=silent
          => silent waits, ApplicationRejected: application silent was rejected: no placement rule matched: it names no queue
        pod invalid app=invalid queue=root.a!
          => invalid waits, ApplicationRejected: application invalid was rejected: no placement rule matched: "root.a!" is not a valid queue name
    "#]]);
}

#[test]
fn root_default_takes_what_no_rule_places_unless_the_name_is_invalid() {
    check(expect![[r#"
        given queue root.default; pod a app=a; pod b app=b queue=root.missing
        pod c app=c queue=root.a!; show apps
          => c waits, ApplicationRejected: application c was rejected: no placement rule matched: "root.a!" is not a valid queue name
          => a of nobody in root.default
          => b of nobody in root.default
    "#]]);
}

#[test]
fn rules_are_tried_in_order_and_create_only_if_allowed() {
    check(expect![[r#"
        given queue root.a; rule provided; rule tag value=Namespace create; namespace team
        given pod a app=a queue=a in=team; pod b app=b queue=missing in=team
        show apps
          => a of nobody in root.a
          => b of nobody in root.team
    "#]]);
}

#[test]
fn a_rule_creates_parents_but_nothing_under_a_leaf() {
    check(expect![[r#"
        given queue root.leaf; rule provided create; pod a app=a queue=root.x.y; pod b app=b queue=x.y
        pod c app=c queue=root.leaf.child; show apps
          => c waits, ApplicationRejected: application c was rejected: no placement rule matched: queue root.leaf.child cannot be created under the leaf root.leaf
          => a of nobody in root.x.y
          => b of nobody in root.x_dot_y
    "#]]);
}

#[test]
fn an_access_list_admits_by_user_or_group_at_any_level() {
    check(expect![[r#"
        given queue root acl=admin; queue root.p acl=:staff; queue root.p.a acl=ann
        given pod ann app=ann user=ann queue=root.p.a; pod admin app=admin user=admin queue=root.p.a
        given pod sam app=sam user=sam:staff queue=root.p.a
        pod eve app=eve user=eve queue=root.p.a; show apps
          => eve waits, ApplicationRejected: application eve was rejected: no placement rule matched: user eve may not submit to queue root.p.a
          => admin of admin in root.p.a
          => ann of ann in root.p.a
          => sam of sam in root.p.a
    "#]]);
}

#[test]
fn a_dropped_queue_drains() {
    check(expect![[r#"
        given queue root.a; queue root.b; node n1; pod old queue=a; bound
        delete queue root.a; pod sibling queue=a; pod new app=new queue=a
          => bind sibling to n1
          => new waits, ApplicationRejected: application new was rejected: no placement rule matched: queue root.a is draining
        show queues
          => root has cpu=2, wants nothing
          => root.a has cpu=2, wants nothing, is draining
          => root.b has nothing, wants nothing
        delete pod old,sibling,new; wait 30s; show queues
          => root has nothing, wants nothing
          => root.b has nothing, wants nothing
    "#]]);
}

#[test]
fn a_max_holds_at_each_level() {
    check(expect![[r#"
        queue root.p max.vcore=3; queue root.p.a max.vcore=2; queue root.p.b; node n1 cpu=16
        pod a1,a2,a3 app=a queue=root.p.a
          => bind a1 to n1
          => bind a2 to n1
          => a3 waits, QuotaExceeded: queue root.p.a is 1 vcore short for this pod, under its max of 2
        pod b1,b2 app=b queue=root.p.b
          => bind b1 to n1
          => b2 waits, QuotaExceeded: queue root.p is 1 vcore short for this pod, under its max of 3
        show queues
          => root has cpu=3, wants cpu=2
          => root.p has cpu=3, wants cpu=2
          => root.p.a has cpu=2, wants cpu=1
          => root.p.b has cpu=1, wants cpu=1
        delete pod b1
          => bind b2 to n1
        delete pod a1
          => bind a3 to n1
    "#]]);
}

#[test]
fn a_max_limits_only_what_it_names() {
    check(expect![[r#"
        queue root.default max.memory=10; node n1 memory=100
        pod no-memory cpu=3; pod too-much memory=11; pod exactly memory=10
          => bind no-memory to n1
          => too-much waits, QuotaExceeded: queue root.default is 1 memory short for this pod, under its max of 10
          => bind exactly to n1
    "#]]);
}

#[test]
fn a_reload_changes_the_max_and_evicts_nothing() {
    check(expect![[r#"
        queue root.default max.vcore=1; node n1; pod a,b
          => bind a to n1
          => b waits, QuotaExceeded: queue root.default is 1 vcore short for this pod, under its max of 1
        queue root.default max.vcore=2
          => bind b to n1
        queue root.default max.vcore=1; delete pod a; pod c; show queues
          => c waits, QuotaExceeded: queue root.default is 1 vcore short for this pod, under its max of 1
          => root has cpu=1, wants cpu=1
          => root.default has cpu=1, wants cpu=1
    "#]]);
}

#[test]
fn running_pods_are_charged_past_the_max() {
    check(expect![[r#"
        queue root.default max.vcore=1; node n1; pod running on=n1 cpu=3; pod p; show queues
          => p waits, QuotaExceeded: queue root.default is 3 vcore short for this pod, under its max of 1
          => root has cpu=3, wants cpu=1
          => root.default has cpu=3, wants cpu=1
    "#]]);
}

/// An autoscaler buys a node for each `Unschedulable` pod.
#[test]
fn pods_are_unschedulable_only_within_the_headroom() {
    check(expect![[r#"
        queue root.default max.vcore=2; pod a,b,c
          => a waits, Unschedulable: no nodes available to schedule pods
          => b waits, Unschedulable: no nodes available to schedule pods
          => c waits, QuotaExceeded: the quota that queue root.default has left is set aside for default/a, which is ahead of this pod
        delete pod a
          => c waits, Unschedulable: no nodes available to schedule pods
        queue root.default max.vcore=1
          => c waits, QuotaExceeded: the quota that queue root.default has left is set aside for default/b, which is ahead of this pod
        queue root.default max.vcore=2
          => c waits, Unschedulable: no nodes available to schedule pods
        node n1
          => bind b to n1
          => bind c to n1
    "#]]);
}

#[test]
fn a_pod_that_takes_the_headroom_withdraws_the_last_mark() {
    check(expect![[r#"
        queue root.default max.vcore=4; node n1 cpu=1; pod a,b cpu=2
          => a waits, Unschedulable: 0/1 nodes are available: 1 Insufficient cpu.
          => b waits, Unschedulable: 0/1 nodes are available: 1 Insufficient cpu.
        pod small
          => bind small to n1
          => b waits, QuotaExceeded: the quota that queue root.default has left is set aside for default/a, which is ahead of this pod
        delete pod small
          => b waits, Unschedulable: 0/1 nodes are available: 1 Insufficient cpu.
    "#]]);
}

#[test]
fn marks_share_a_parents_headroom() {
    check(expect![[r#"
        queue root.p max.vcore=1; queue root.p.a; queue root.p.b
        pod a app=a queue=root.p.a; pod b app=b queue=root.p.b
          => a waits, Unschedulable: no nodes available to schedule pods
          => b waits, QuotaExceeded: the quota that queue root.p has left is set aside for default/a, which is ahead of this pod
        delete pod a
          => b waits, Unschedulable: no nodes available to schedule pods
    "#]]);
}
