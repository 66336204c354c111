//! A queue that is over its max.

use expect_test::expect;

use crate::fixture::check;

#[test]
fn a_lowered_max_is_enforced_after_the_delay() {
    check(expect![[r#"
        given preemption quotapreemptionenabled=true; node n1 cpu=9; queue root.q quota.preemption.delay=10s; pod p1,p2,p3,p4 queue=q on=n1
        queue root.q max.vcore=2; wait 100s
          => at 10s, event on p4, Preempted: Preempted to bring queue root.q down to its max: its queue uses more than its guarantee
          => at 10s, event on p3, Preempted: Preempted to bring queue root.q down to its max: its queue uses more than its guarantee
          => at 10s, mark p3: Preempted to bring queue root.q down to its max: its queue uses more than its guarantee
          => at 10s, mark p4: Preempted to bring queue root.q down to its max: its queue uses more than its guarantee
    "#]]);
}

#[test]
fn it_needs_both_the_flag_and_a_delay() {
    check(expect![[r#"
        given node n1; queue root.a max.vcore=1; queue root.b max.vcore=1 quota.preemption.delay=10s
        pod a1,a2 app=a queue=a on=n1; pod b1,b2 app=b queue=b on=n1; wait 100s
        preemption quotapreemptionenabled=true; wait 100s
          => at 110s, event on b2, Preempted: Preempted to bring queue root.b down to its max: its queue uses more than its guarantee
          => at 110s, mark b2: Preempted to bring queue root.b down to its max: its queue uses more than its guarantee
    "#]]);
}

#[test]
fn a_queue_that_shrinks_in_time_is_left_alone() {
    check(expect![[r#"
        given preemption quotapreemptionenabled=true; node n1 cpu=9; queue root.q quota.preemption.delay=10s; pod p1,p2,p3 queue=q on=n1; queue root.q max.vcore=2
        wait 9s; delete pod p1; wait 100s
    "#]]);
}

#[test]
fn no_more_than_the_excess_is_taken() {
    check(expect![[r#"
        given preemption quotapreemptionenabled=true; node n1 cpu=9; queue root.q quota.preemption.delay=10s; pod first,small queue=q on=n1; pod big queue=q on=n1 cpu=3
        queue root.q max.vcore=4; wait 100s
          => at 10s, event on small, Preempted: Preempted to bring queue root.q down to its max: its queue uses more than its guarantee
          => at 10s, mark small: Preempted to bring queue root.q down to its max: its queue uses more than its guarantee
    "#]]);
}

#[test]
fn children_give_in_proportion_to_what_they_have_above_their_guarantees() {
    check(expect![[r#"
        given preemption quotapreemptionenabled=true; node n1 cpu=9; queue root.p quota.preemption.delay=10s; queue root.p.x min.vcore=1; queue root.p.y min.vcore=2
        given pod x1,x2,x3,x4,x5 app=x queue=root.p.x on=n1; pod y1,y2,y3,y4 app=y queue=root.p.y on=n1
        queue root.p max.vcore=6; wait 100s
          => at 10s, event on x5, Preempted: Preempted to bring queue root.p down to its max: its queue uses more than its guarantee
          => at 10s, event on y4, Preempted: Preempted to bring queue root.p down to its max: its queue uses more than its guarantee
          => at 10s, event on x4, Preempted: Preempted to bring queue root.p down to its max: its queue uses more than its guarantee
          => at 10s, mark x4: Preempted to bring queue root.p down to its max: its queue uses more than its guarantee
          => at 10s, mark x5: Preempted to bring queue root.p down to its max: its queue uses more than its guarantee
          => at 10s, mark y4: Preempted to bring queue root.p down to its max: its queue uses more than its guarantee
    "#]]);
}

#[test]
fn the_cap_paces_it_too() {
    check(expect![[r#"
        given preemption quotapreemptionenabled=true; node n1 cpu=9; queue root alicorn.evictions.per.minute=1; queue root.q quota.preemption.delay=10s
        given pod p1,p2,p3 queue=q on=n1
        queue root.q max.vcore=1; wait 100s
          => at 10s, event on p3, Preempted: Preempted to bring queue root.q down to its max: its queue uses more than its guarantee
          => at 10s, mark p3: Preempted to bring queue root.q down to its max: its queue uses more than its guarantee
          => at 70s, event on p2, Preempted: Preempted to bring queue root.q down to its max: its queue uses more than its guarantee
          => at 70s, mark p2: Preempted to bring queue root.q down to its max: its queue uses more than its guarantee
    "#]]);
}

#[test]
fn a_changed_delay_moves_the_deadline_by_the_difference() {
    check(expect![[r#"
        given preemption quotapreemptionenabled=true; node n1; queue root.q quota.preemption.delay=6s max.vcore=1; pod p1,p2 queue=q on=n1
        wait 3s; queue root.q quota.preemption.delay=1m; wait 100s
          => at 60s, event on p2, Preempted: Preempted to bring queue root.q down to its max: its queue uses more than its guarantee
          => at 60s, mark p2: Preempted to bring queue root.q down to its max: its queue uses more than its guarantee
    "#]]);
}

#[test]
fn a_queue_that_a_rule_has_made_is_exempt() {
    check(expect![[r#"
        given preemption quotapreemptionenabled=true; node n1; rule provided create; template root max.vcore=1 quota.preemption.delay=6s
        pod p1,p2 queue=made on=n1; wait 100s; show queues
          => root has cpu=2, wants nothing
          => root.made has cpu=2, wants nothing
    "#]]);
}
