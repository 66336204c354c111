//! The cases of YuniKorn's end-to-end suite that no other scenario has in the same shape.

use expect_test::expect;

use crate::fixture::check;

#[test]
fn members_that_come_after_the_declaring_pod_replace_all_placeholders() {
    check(expect![[r#"
        given node n1 cpu=9; pod first groups=a:3; created; bound; bound
        show states
          => job: Accepted > Running; 3 of a, 0 replaced, 0 timed out
        given pod m1,m2,m3 groups=a:3 group=a; gone; bound
        show states nodes
          => job: Accepted > Running; 3 of a, 3 replaced, 0 timed out
          => n1 is charged cpu=4, has cpu=5 free, holds first, holds m1, holds m2, holds m3
    "#]]);
}

#[test]
fn members_beyond_the_minimum_run_too() {
    check(expect![[r#"
        given node n1 cpu=9; pod m1,m2,m3,m4,m5,m6 groups=a:3 group=a; created; bound; gone; bound
        show states nodes
          => job: Accepted > Running; 3 of a, 3 replaced, 0 timed out
          => n1 is charged cpu=6, has cpu=3 free, holds m1, holds m2, holds m3, holds m4, holds m5, holds m6
    "#]]);
}

#[test]
fn a_soft_gang_with_a_group_that_fits_nowhere() {
    check(expect![[r#"
        given node n1 cpu=9; pod p1,p2,p3 groups=a:3,b:1:1:nowhere soft=20; created; bound
        show states nodes
          => job: Accepted; 3 of a, 0 replaced, 0 timed out; 1 of b, 0 replaced, 0 timed out
          => n1 is charged cpu=3, has cpu=6 free, holds a0, holds a1, holds a2
        given wait 20s; gone; bound
        show states nodes
          => job: Accepted > Resuming > Accepted > Running; 3 of a, 0 replaced, 3 timed out; 1 of b, 0 replaced, 1 timed out
          => n1 is charged cpu=3, has cpu=6 free, holds p1, holds p2, holds p3
    "#]]);
}

#[test]
fn a_hard_gang_with_a_group_that_fits_nowhere() {
    check(expect![[r#"
        given node n1 cpu=9; pod p groups=a:3:1:nowhere,b:3 hard=20; created; bound; wait 20s; gone
        show states
          => job: Accepted > Failing > Failed; 3 of a, 0 replaced, 3 timed out; 3 of b, 0 replaced, 3 timed out
    "#]]);
}

#[test]
fn a_gang_whose_job_is_deleted_completes() {
    check(expect![[r#"
        given node n1 cpu=9; pod p groups=a:3:1:nowhere,b:3; created; bound
        show states nodes
          => job: Accepted; 3 of a, 0 replaced, 0 timed out; 3 of b, 0 replaced, 0 timed out
          => n1 is charged cpu=3, has cpu=6 free, holds b0, holds b1, holds b2
        given delete pod p; gone
        show states nodes
          => job: Accepted > Completing; 3 of a, 0 replaced, 3 timed out; 3 of b, 0 replaced, 3 timed out
          => n1 is charged nothing, has cpu=9 free
    "#]]);
}

#[test]
fn a_gang_keeps_its_turn_under_a_quota() {
    check(expect![[r#"
        given node n1 cpu=9; queue root.q max.vcore=3; pod a app=a queue=q groups=a:0 group=a; bound
        given pod b1,b2,b3 app=b queue=q groups=w:3 group=w; created; wait 2s; pod c app=c queue=q groups=c:0 group=c
        # YuniKorn would have bound two of the placeholders by now.
        show states nodes
          => a: Accepted > Running
          => b: Accepted; 3 of w, 0 replaced, 0 timed out
          => c: Accepted
          => n1 is charged cpu=1, has cpu=8 free, holds a
        given delete pod a; bound; gone; bound
        show states nodes
          => a: Accepted > Running > Completing
          => b: Accepted > Running; 3 of w, 3 replaced, 0 timed out
          => c: Accepted
          => n1 is charged cpu=3, has cpu=6 free, holds b1, holds b2, holds b3
    "#]]);
}

#[test]
fn deleted_placeholders_are_made_again() {
    check(expect![[r#"
        given node n1 cpu=9; pod p groups=a:3:1:n1,b:1:1:nowhere soft=60; created; bound; delete pod a0,a1,a2
        show states nodes
          => job: Accepted; 3 of a, 0 replaced, 3 timed out; 1 of b, 0 replaced, 0 timed out
          => n1 is charged nothing, has cpu=9 free
        # YuniKorn would make no others.
        given wait 5s; created; bound
        show states nodes
          => job: Accepted; 6 of a, 0 replaced, 3 timed out; 1 of b, 0 replaced, 0 timed out
          => n1 is charged cpu=3, has cpu=6 free, holds a0', holds a1', holds a2'
    "#]]);
}

#[test]
fn gangs_take_a_quota_in_the_order_of_their_priorities() {
    check(expect![[r#"
        given node n1 cpu=9; queue root.q max.vcore=1; pod first app=first queue=q on=n1
        given pod low app=low queue=q groups=l:1 group=l priority=-100; missed pod l0 priority=-100; created; wait 2s
        given pod normal app=normal queue=q groups=n:1 group=n; created; wait 2s
        given pod high app=high queue=q groups=h:1 group=h priority=100; missed pod h0 priority=100; created; wait 10s
        delete pod first
          => bind h0 to n1
        given bound; gone; bound
        delete pod high
          => bind n0 to n1
    "#]]);
}

#[test]
fn only_the_higher_queue_preempts_under_a_parents_max() {
    check(expect![[r#"
        given node n1 cpu=9; queue root.p max.vcore=3; queue root.p.mid min.vcore=1 preemption.delay=1s
        given queue root.p.high min.vcore=1 preemption.delay=1s priority.offset=100; queue root.p.low min.vcore=1 preemption.delay=1s priority.offset=-100
        given pod m1 app=m1 queue=root.p.mid on=n1; pod m2 app=m2 queue=root.p.mid on=n1; pod m3 app=m3 queue=root.p.mid on=n1
        given pod low app=low queue=root.p.low; wait 5s; pod high app=high queue=root.p.high; wait 5s; gone; gone; bound; wait 60s
        show nodes; explain low
          => n1 is charged cpu=3, has cpu=6 free, holds high, holds m1, holds m2
          => low in root.p.low is QuotaExceeded: queue root.p is 1 vcore short for this pod, under its max of 3. The quota is used by high in root.p.high, m1 in root.p.mid, m2 in root.p.mid. It does not preempt, since no pods that it may evict within its guarantee would make room.
    "#]]);
}

#[test]
fn quota_preemption_inherits_its_delay() {
    check(expect![[r#"
        given preemption quotapreemptionenabled=true; node n1; queue root.p max.vcore=3 quota.preemption.delay=20s; queue root.p.q max.vcore=3 min.vcore=1
        given pod p1,p2,p3 queue=root.p.q owner=set on=n1
        queue root.p.q max.vcore=2; wait 30s
          => at 20s, event on p3, Preempted: Preempted to bring queue root.p.q down to its max: its queue uses more than its guarantee
          => at 20s, mark p3: Preempted to bring queue root.p.q down to its max: its queue uses more than its guarantee
    "#]]);
}

#[test]
fn quota_preemption_is_off_with_a_delay_of_zero() {
    check(expect![[r#"
        given preemption quotapreemptionenabled=true; node n1; queue root.q max.vcore=3 quota.preemption.delay=0; pod p1,p2,p3 queue=q on=n1
        queue root.q max.vcore=2 quota.preemption.delay=0s; wait 100s; show queues
          => root has cpu=3, wants nothing
          => root.q has cpu=3, wants nothing
    "#]]);
}

#[test]
fn a_second_cut_with_a_longer_delay_goes_down_to_the_guarantee() {
    check(expect![[r#"
        given preemption quotapreemptionenabled=true; node n1; queue root.q max.vcore=3 min.vcore=1; pod p1,p2,p3 queue=q owner=set on=n1
        queue root.q max.vcore=2 quota.preemption.delay=5s; wait 3s; queue root.q max.vcore=1 quota.preemption.delay=10s; wait 20s
          => at 10s, event on p3, Preempted: Preempted to bring queue root.q down to its max: its queue uses more than its guarantee
          => at 10s, event on p2, Preempted: Preempted to bring queue root.q down to its max: its queue uses more than its guarantee
          => at 10s, mark p2: Preempted to bring queue root.q down to its max: its queue uses more than its guarantee
          => at 10s, mark p3: Preempted to bring queue root.q down to its max: its queue uses more than its guarantee
    "#]]);
}
