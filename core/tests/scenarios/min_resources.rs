//! A PodGroup whose `minResources` are more than its pods ask for so far.

use expect_test::expect;

use crate::fixture::check;

#[test]
fn a_driver_waits_until_its_executors_would_fit_too() {
    check(expect![[r#"
        given node n1; pod other app=other cpu=2 on=n1; podgroup g min=1 cpu=3 count/pods=3
        pod driver podgroup=g
          => driver waits, Unschedulable: its PodGroup's minResources need 3 vcore, and the nodes have less than that free
        explain driver
          => driver in root.default is Unschedulable: its PodGroup's minResources need 3 vcore, and the nodes have less than that free. It does not preempt, since its queue has no guarantee.
        pod small app=small
          => small waits, QuotaExceeded: the quota that queue root has left is set aside for default/driver, which is ahead of this pod
        delete pod other
          => bind driver to n1
          => bind small to n1
    "#]]);
}

#[test]
fn what_one_group_has_yet_to_take_is_not_free_for_the_next() {
    check(expect![[r#"
        given node n1; podgroup g,h min=1 cpu=3
        pod g0 app=g podgroup=g; pod h0 app=h podgroup=h
          => bind g0 to n1
          => h0 waits, Unschedulable: its PodGroup's minResources need 3 vcore, and the nodes have less than that free
        pod g1,g2 app=g podgroup=g
          => bind g1 to n1
          => bind g2 to n1
        given bound; restart; lead; list
        delete pod g1,g2,g0
          => bind h0 to n1
    "#]]);
}

#[test]
fn it_counts_against_a_max_and_what_can_never_be_had_holds_nothing() {
    check(expect![[r#"
        given queue root.default max.vcore=2; node n1; podgroup g min=1 cpu=3; podgroup h min=1 gpu=1
        pod g0 app=g podgroup=g; pod h0 app=h podgroup=h; wait 5s; pod small cpu=2
          => g0 waits, QuotaExceeded: the gang needs 3 vcore at once, and queue root.default can never have that under its max of 2
          => h0 waits, Unschedulable: its PodGroup's minResources need 1 gpu, and the nodes have less than that free
          => bind small to n1
    "#]]);
}

#[test]
fn a_guarantee_that_covers_it_lets_its_pods_preempt() {
    check(expect![[r#"
        given queue root.a min.vcore=2; queue root.b; node n1; pod b1,b2,b3,b4 app=b owner=b queue=b on=n1
        given podgroup g min=1 cpu=3; podgroup h min=1 cpu=2; pod g0 app=g queue=a podgroup=g; wait 60s
        explain g0
          => g0 in root.a is Unschedulable: its PodGroup's minResources need 3 vcore, and the nodes have less than that free. It does not preempt, since its queue's guarantee does not cover its PodGroup's minResources.
        given delete pod g0; pod h0 app=h queue=a podgroup=h; wait 31s; gone
        explain h0
          => h0 in root.a is Binding: its bind to node n1 is in flight
    "#]]);
}

#[test]
fn a_gang_that_can_never_start_is_not_in_its_way() {
    check(expect![[r#"
        given node n1; podgroup huge min=3; pod x1,x2,x3 app=x podgroup=huge cpu=2; podgroup g min=1 cpu=3
        pod driver podgroup=g
          => event on x2, Preempted: Preempted by default/driver of queue root.default: it only held room for a gang that cannot start yet
          => nominate driver for n1
          => driver waits, Preempting: waiting for preempted pods to leave, to run on node n1
          => bind driver to n1
          => nominate x2 for no node
          => x2 waits, Unschedulable: 0/1 nodes are available: 1 Insufficient cpu.
    "#]]);
}

#[test]
fn lower_priorities_that_it_may_preempt_in_its_queue_count_as_free() {
    check(expect![[r#"
        given queue root.default alicorn.preemption.within.queue=true; node n1; pod l1,l2,l3 app=l owner=l on=n1
        given pod equal app=e on=n1 priority=1; podgroup g min=1 cpu=4; podgroup h min=1 requests.cpu=3
        given pod g0 app=g podgroup=g priority=1; wait 60s
        explain g0
          => g0 in root.default is Unschedulable: its PodGroup's minResources need 4 vcore, and the nodes have less than that free. It does not preempt, since the lower priorities in its queue do not cover its PodGroup's minResources.
        given delete pod g0; pod h0 app=h podgroup=h priority=1; wait 31s; gone
        explain h0
          => h0 in root.default is Binding: its bind to node n1 is in flight
    "#]]);
}

#[test]
fn nothing_is_set_aside_for_an_amount_that_needs_a_cordoned_node() {
    check(expect![[r#"
        given node n1; node n2 cordoned; pod other app=other on=n1; podgroup g min=1 cpu=8
        given pod driver podgroup=g; wait 5s
        pod small app=small
          => bind small to n1
    "#]]);
}
