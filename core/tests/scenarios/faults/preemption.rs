//! A victim is released for one purpose only, and room is kept only for a live pod that waits.

use expect_test::expect;

use crate::fixture::check;

#[test]
fn f29_a_victim_of_one_preemption_is_not_taken_by_another() {
    check(expect![[r#"
        given preemption quotapreemptionenabled=true; queue root.a min.vcore=1; queue root.b quota.preemption.delay=40s
        given node n1 cpu=3; pod b1,b2,b3 app=b queue=b on=n1; pod a app=a queue=a; queue root.b max.vcore=2
        wait 100s
          => at 30s, event on b3, Preempted: Preempted by default/a of queue root.a: no unprotected pods of a lower priority would do
          => at 30s, nominate a for n1
          => at 30s, a waits, Preempting: waiting for preempted pods to leave, to run on node n1
          => at 30s, mark b3: Preempted by default/a of queue root.a: no unprotected pods of a lower priority would do
        pod agent app=a queue=a daemon require=metadata.name:In:n1; wait 1s
          => agent waits, Unschedulable: 0/1 nodes are available: 1 Insufficient cpu.
          => at 101s, event on b2, Preempted: Preempted by default/agent of queue root.a: no unprotected pods of a lower priority would do
          => at 101s, nominate agent for n1
          => at 101s, agent waits, Preempting: waiting for preempted pods to leave, to run on node n1
          => at 101s, mark b2: Preempted by default/agent of queue root.a: no unprotected pods of a lower priority would do
        delete pod b3,b2
          => bind a to n1
          => bind agent to n1
    "#]]);
}

#[test]
fn f30_a_victim_whose_bind_is_in_flight_goes_once_it_has_landed() {
    check(expect![[r#"
        given queue root.p max.vcore=1; queue root.p.x min.vcore=1; queue root.p.y; node n1
        given pod y app=y queue=root.p.y; pod x app=x queue=root.p.x
        wait 30s
          => at 30s, event on y, Preempted: Preempted by default/x of queue root.p.x: no unprotected pods of a lower priority would do
          => at 30s, nominate x for n1
          => at 30s, x waits, Preempting: waiting for preempted pods to leave, to run on node n1
        bound y
          => event on y, Scheduled: Successfully assigned default/y to n1
          => mark y: Preempted by default/x of queue root.p.x: no unprotected pods of a lower priority would do
        delete pod y
          => bind x to n1
    "#]]);
}

#[test]
fn f31_the_room_of_a_victim_that_leaves_early_is_kept_for_the_preemptor() {
    check(expect![[r#"
        given queue root.a min.vcore=4; queue root.b; node n1 cpu=2; pod b1,b2 app=b queue=b on=n1; pod a app=a queue=a cpu=2; wait 30s
        delete pod b2; pod b2' app=b queue=b priority=9; wait 100s
          => b2' waits, Unschedulable: 0/1 nodes are available: 1 node(s) were reserved for another pod.
        delete pod b1; wait 100s
          => bind a to n1
    "#]]);
}

#[test]
fn f32_a_preemptor_that_is_deleted_keeps_no_room() {
    check(expect![[r#"
        given queue root.a min.vcore=4; queue root.b; node n1 cpu=2; pod b1,b2 app=b queue=b on=n1; pod a app=a queue=a cpu=2; wait 30s
        given delete pod b2; pod other app=b queue=b
        delete pod a; show nodes
          => bind other to n1
          => n1 is charged cpu=2, has nothing free, holds b1, holds other
    "#]]);
}

#[test]
fn f32_nor_does_an_ask_that_reserved() {
    check(expect![[r#"
        given node n1 cpu=2; pod running on=n1; pod large cpu=2; wait 2s; pod small app=other
        delete pod large; show nodes
          => bind small to n1
          => n1 is charged cpu=2, has nothing free, holds running, holds small
    "#]]);
}
