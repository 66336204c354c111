//! Pods with a deadline, in room that is set aside.

use expect_test::expect;

use crate::fixture::check;

#[test]
fn only_a_pod_that_ends_before_the_room_is_needed_may_use_it() {
    check(expect![[r#"
        given node n1; pod running cpu=2 deadline=600 on=n1; pod large app=large cpu=4; wait 5s
        pod endless app=a; pod long app=b deadline=570; pod short app=c deadline=500
          => endless waits, Unschedulable: 0/1 nodes are available: 1 node(s) were reserved for another pod.
          => long waits, Unschedulable: 0/1 nodes are available: 1 node(s) were reserved for another pod.
          => bind short to n1
        explain long
          => long in root.default is Unschedulable: 0/1 nodes are available: 1 node(s) were reserved for another pod. The room is used by job in root.default, c in root.default. Free room is set aside for default/large, and may be needed before this pod's deadline. It does not preempt, since its queue has no guarantee.
        given bound; delete pod running,short
        explain large
          => large in root.default is Binding: its bind to node n1 is in flight
    "#]]);
}

#[test]
fn nothing_is_known_of_a_pod_without_a_deadline() {
    check(expect![[r#"
        given node n1; pod running cpu=2 on=n1; pod large app=large cpu=4; wait 5s
        pod short app=c deadline=1
          => short waits, Unschedulable: 0/1 nodes are available: 1 node(s) were reserved for another pod.
    "#]]);
}

#[test]
fn it_holds_for_quota_and_for_a_gang_that_waits_for_its_last_node() {
    check(expect![[r#"
        given queue root.a max.vcore=4; queue root.b; node n1 cpu=64; pod running app=r queue=a cpu=2 deadline=600 on=n1
        given pod large app=large queue=a cpu=4; wait 5s
        pod long app=l queue=a deadline=900; pod short app=s queue=a deadline=60
          => long waits, QuotaExceeded: the quota that queue root.a has left is set aside for default/large, which is ahead of this pod
          => bind short to n1
        given delete pod running,large,long,short; delete node n1; node m1,m2; pod x app=x queue=b cpu=2 on=m1
        given pod y app=y queue=b cpu=4 deadline=600 on=m2; podgroup g min=2; pod g1,g2 app=g queue=b podgroup=g cpu=4; wait 5s
        pod brief app=brief queue=b deadline=60
          => bind brief to m1
    "#]]);
}

#[test]
fn a_restart_does_not_move_a_deadline() {
    check(expect![[r#"
        given node n1; pod running cpu=2 deadline=600 on=n1 since=0; wait 500s; pod large app=large cpu=4; restart; lead; list; wait 5s
        pod long app=l deadline=200; pod short app=s deadline=30
          => long waits, Unschedulable: 0/1 nodes are available: 1 node(s) were reserved for another pod.
          => bind short to n1
    "#]]);
}
