//! From the choice of victims to the bind, or to the end of the nomination.

use expect_test::expect;

use crate::fixture::check;

#[test]
fn a_second_ask_is_nominated_for_what_a_large_victim_leaves_over() {
    check(expect![[r#"
        given queue root.a min.vcore=4; queue root.b; node n1 cpu=2; pod b app=b queue=b on=n1 cpu=2; pod a1,a2 app=a queue=a
        wait 30s
          => at 30s, event on b, Preempted: Preempted by default/a1 of queue root.a: no unprotected pods of a lower priority would do
          => at 30s, nominate a1 for n1
          => at 30s, a1 waits, Preempting: waiting for preempted pods to leave, to run on node n1
          => at 30s, mark b: Preempted by default/a1 of queue root.a: no unprotected pods of a lower priority would do
          => at 30s, nominate a2 for n1
          => at 30s, a2 waits, Preempting: waiting for preempted pods to leave, to run on node n1
        delete pod b
          => bind a1 to n1
          => bind a2 to n1
    "#]]);
}

#[test]
fn a_preemptor_takes_other_room_that_turns_up() {
    check(expect![[r#"
        given queue root.a min.vcore=4; queue root.b; node n1 cpu=1; pod b app=b queue=b on=n1; pod a app=a queue=a; wait 30s
        node n2; wait 1s
          => at 31s, bind a to n2
    "#]]);
}

#[test]
fn a_victim_that_never_leaves_is_not_waited_for_for_ever() {
    check(expect![[r#"
        given queue root.a min.vcore=4; queue root.b; node n1,n2 cpu=1; pod first app=b queue=b on=n1; pod stuck app=b queue=b on=n2; pod a app=a queue=a
        given wait 30s; pod stuck terminating
        wait 630s
          => at 630s, nominate a for no node
          => at 630s, a waits, Unschedulable: 0/2 nodes are available: 2 Insufficient cpu.
          => at 660s, event on first, Preempted: Preempted by default/a of queue root.a: no unprotected pods of a lower priority would do
          => at 660s, nominate a for n1
          => at 660s, a waits, Preempting: waiting for preempted pods to leave, to run on node n1
          => at 660s, mark first: Preempted by default/a of queue root.a: no unprotected pods of a lower priority would do
    "#]]);
}

#[test]
fn a_nomination_ends_with_its_node() {
    check(expect![[r#"
        given queue root.a min.vcore=4; queue root.b; node n1 cpu=1; pod b app=b queue=b on=n1; pod a app=a queue=a; wait 30s
        delete node n1
          => nominate a for no node
          => a waits, Unschedulable: no nodes available to schedule pods
    "#]]);
}

#[test]
fn a_nomination_ends_when_a_rival_takes_the_room() {
    check(expect![[r#"
        given queue root.a min.vcore=4; queue root.b; node n1 cpu=2; pod b app=b queue=b on=n1 cpu=2; pod a app=a queue=a cpu=2; wait 30s
        pod theirs foreign on=n1; wait 1s; show nodes
          => at 31s, nominate a for no node
          => at 31s, a waits, Unschedulable: 0/1 nodes are available: 1 Insufficient cpu.
          => n1 is charged cpu=3, has cpu=-1 free, holds b, holds foreign theirs
    "#]]);
}

#[test]
fn after_a_restart_the_victim_that_is_leaving_is_chosen_again() {
    check(expect![[r#"
        given queue root.a min.vcore=4; queue root.b; node n1 cpu=3; pod first,b1,b2 app=b queue=b on=n1; pod a app=a queue=a; wait 30s
        given pod b2 terminating; pod b1 priority=-1; restart; lead; list
        wait 30s
          => at 60s, nominate a for n1
          => at 60s, a waits, Preempting: waiting for preempted pods to leave, to run on node n1
        delete pod b2
          => bind a to n1
    "#]]);
}

#[test]
fn a_pod_past_its_grace_period_is_not_waited_for() {
    check(expect![[r#"
        given queue root.a min.vcore=4; queue root.b; node n1,n2 cpu=1; pod stuck app=s queue=b on=n1 deleted=1; pod b app=b queue=b on=n2; pod a app=a queue=a
        wait 30s
          => at 30s, event on b, Preempted: Preempted by default/a of queue root.a: no unprotected pods of a lower priority would do
          => at 30s, nominate a for n2
          => at 30s, a waits, Preempting: waiting for preempted pods to leave, to run on node n2
          => at 30s, mark b: Preempted by default/a of queue root.a: no unprotected pods of a lower priority would do
    "#]]);
}

#[test]
fn a_preemptor_whose_quota_went_to_another_gets_that_of_the_others_victim_at_once() {
    check(expect![[r#"
        given queue root.p max.vcore=2; queue root.p.a min.vcore=2; queue root.p.b; node n1,n2 cpu=9
        given pod b1 app=b1 queue=root.p.b on=n1 priority=-1; pod b2 app=b2 queue=root.p.b on=n2
        given pod z app=z queue=root.p.a select=pool=two; wait 1s; pod a app=a queue=root.p.a select=pool=one
        given node n1 label.pool=one; node n3 label.pool=two; wait 40s
        delete pod b1
          => bind a to n1
        delete pod b2
          => bind z to n3
    "#]]);
}
