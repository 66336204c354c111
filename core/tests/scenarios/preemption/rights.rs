//! When one queue may preempt the pods of another.

use expect_test::expect;

use crate::fixture::check;

#[test]
fn a_queue_takes_up_to_its_guarantee_after_the_delay() {
    check(expect![[r#"
        given queue root.a min.vcore=2; queue root.b min.vcore=2; node n1; pod b1,b2,b3,b4 app=b queue=b on=n1
        given pod a1,a2,a3 app=a queue=a
        wait 29s
        wait 1s
          => at 30s, event on b4, Preempted: Preempted by default/a1 of queue root.a: no unprotected pods of a lower priority would do
          => at 30s, nominate a1 for n1
          => at 30s, a1 waits, Preempting: waiting for preempted pods to leave, to run on node n1
          => at 30s, mark b4: Preempted by default/a1 of queue root.a: no unprotected pods of a lower priority would do
          => at 30s, event on b3, Preempted: Preempted by default/a2 of queue root.a: no unprotected pods of a lower priority would do
          => at 30s, nominate a2 for n1
          => at 30s, a2 waits, Preempting: waiting for preempted pods to leave, to run on node n1
          => at 30s, mark b3: Preempted by default/a2 of queue root.a: no unprotected pods of a lower priority would do
        delete pod b4; delete pod b3; bound; wait 100s
          => bind a1 to n1
          => bind a2 to n1
          => event on a1, Scheduled: Successfully assigned default/a1 to n1
          => event on a2, Scheduled: Successfully assigned default/a2 to n1
    "#]]);
}

#[test]
fn no_queue_is_taken_below_its_guarantee() {
    check(expect![[r#"
        given queue root.a min.vcore=4; queue root.b min.vcore=3; node n1
        given pod b1 app=b queue=b on=n1 cpu=2; pod b2 app=b queue=b on=n1 cpu=2; pod a app=a queue=a
        wait 100s
        queue root.b min.vcore=2; wait 15s
          => at 101s, event on b2, Preempted: Preempted by default/a of queue root.a: no unprotected pods of a lower priority would do
          => at 101s, nominate a for n1
          => at 101s, a waits, Preempting: waiting for preempted pods to leave, to run on node n1
          => at 101s, mark b2: Preempted by default/a of queue root.a: no unprotected pods of a lower priority would do
    "#]]);
}

#[test]
fn a_guarantee_of_what_is_not_contended_protects_nothing_more() {
    check(expect![[r#"
        given queue root.a min.vcore=1; queue root.b min.vcore=1 min.memory=9; node n1 cpu=2 memory=9
        given pod b1,b2 app=b queue=b on=n1 memory=1; pod a app=a queue=a
        wait 30s
          => at 30s, event on b2, Preempted: Preempted by default/a of queue root.a: no unprotected pods of a lower priority would do
          => at 30s, nominate a for n1
          => at 30s, a waits, Preempting: waiting for preempted pods to leave, to run on node n1
          => at 30s, mark b2: Preempted by default/a of queue root.a: no unprotected pods of a lower priority would do
    "#]]);
}

#[test]
fn but_one_of_what_is_contended_does() {
    check(expect![[r#"
        given queue root.a min.memory=1; queue root.b min.vcore=1 min.memory=2; node n1 memory=2
        given pod b1,b2 app=b queue=b on=n1 memory=1; pod a app=a queue=a memory=1
        wait 100s
    "#]]);
}

#[test]
fn a_queue_without_a_guarantee_takes_nothing_whatever_its_priority() {
    check(expect![[r#"
        given queue root.a; queue root.b; node n1 cpu=1; pod b app=b queue=b on=n1; pod a app=a queue=a priority=9
        wait 100s
    "#]]);
}

#[test]
fn a_parents_guarantee_holds_against_others_and_not_between_its_children() {
    check(expect![[r#"
        given queue root.p min.vcore=2; queue root.p.x; queue root.p.y; queue root.q; node n1 cpu=2
        given pod q app=q queue=q on=n1; pod y app=y queue=root.p.y on=n1; pod x1,x2 app=x queue=root.p.x
        wait 30s
          => at 30s, event on q, Preempted: Preempted by default/x1 of queue root.p.x: no unprotected pods of a lower priority would do
          => at 30s, nominate x1 for n1
          => at 30s, x1 waits, Preempting: waiting for preempted pods to leave, to run on node n1
          => at 30s, mark q: Preempted by default/x1 of queue root.p.x: no unprotected pods of a lower priority would do
        delete pod q; bound; wait 100s
          => bind x1 to n1
          => event on x1, Scheduled: Successfully assigned default/x1 to n1
    "#]]);
}

#[test]
fn an_ask_that_only_its_parents_max_holds_takes_from_a_sibling_on_any_node() {
    check(expect![[r#"
        given queue root.p max.vcore=2; queue root.p.x min.vcore=1; queue root.p.y; queue root.q; node n1,n2
        given pod q app=q queue=q on=n1; pod y1,y2 app=y queue=root.p.y on=n2; pod x app=x queue=root.p.x select=host=n1
        wait 30s
          => at 30s, event on y2, Preempted: Preempted by default/x of queue root.p.x: no unprotected pods of a lower priority would do
          => at 30s, nominate x for n1
          => at 30s, x waits, Preempting: waiting for preempted pods to leave, to run on node n1
          => at 30s, mark y2: Preempted by default/x of queue root.p.x: no unprotected pods of a lower priority would do
        pod y3 app=y queue=root.p.y; delete pod y2
          => y3 waits, QuotaExceeded: queue root.p is 2 vcore short for this pod, under its max of 2
          => bind x to n1
    "#]]);
}

#[test]
fn a_users_limit_is_no_ground_for_preemption() {
    check(expect![[r#"
        given queue root.a min.vcore=2; queue root.b min.vcore=2; limit root.a users=ann max.vcore=1; node n1; pod b1,b2,b3 app=b queue=b on=n1
        given pod a1 app=a queue=a user=ann on=n1; pod a2 app=a queue=a user=ann
        wait 100s
    "#]]);
}

#[test]
fn a_fence_keeps_its_asks_inside() {
    check(expect![[r#"
        given queue root.p min.vcore=2 preemption.policy=fence; queue root.p.x min.vcore=1; queue root.q; node n1 cpu=1
        given pod q app=q queue=q on=n1; pod x app=x queue=root.p.x
        wait 100s
        queue root.p preemption.policy=default; wait 1s
          => at 101s, event on q, Preempted: Preempted by default/x of queue root.p.x: no unprotected pods of a lower priority would do
          => at 101s, nominate x for n1
          => at 101s, x waits, Preempting: waiting for preempted pods to leave, to run on node n1
          => at 101s, mark q: Preempted by default/x of queue root.p.x: no unprotected pods of a lower priority would do
    "#]]);
}

#[test]
fn a_queue_or_a_pod_or_the_partition_can_rule_preemption_out() {
    check(expect![[r#"
        given queue root.a min.vcore=2; queue root.b min.vcore=2 preemption.policy=disabled; node n1; pod b1,b2,b3,b4 app=b queue=b on=n1
        given pod a app=a queue=a; pod never app=a queue=a preempts=Never
        wait 100s
        preemption enabled=false; queue root.b preemption.policy=default; wait 100s
        preemption enabled=true; wait 100s
          => at 201s, event on b4, Preempted: Preempted by default/a of queue root.a: no unprotected pods of a lower priority would do
          => at 201s, nominate a for n1
          => at 201s, a waits, Preempting: waiting for preempted pods to leave, to run on node n1
          => at 201s, mark b4: Preempted by default/a of queue root.a: no unprotected pods of a lower priority would do
    "#]]);
}

#[test]
fn no_victim_outranks_the_ask_with_offsets_counted() {
    check(expect![[r#"
        given queue root.a min.vcore=2; queue root.b min.vcore=2 priority.offset=5; node n1; pod b1,b2,b3,b4 app=b queue=b on=n1 priority=1
        given pod a app=a queue=a priority=5
        wait 100s
        queue root.a priority.offset=1; wait 15s
          => at 101s, event on b4, Preempted: Preempted by default/a of queue root.a: no unprotected pods of a lower priority would do
          => at 101s, nominate a for n1
          => at 101s, a waits, Preempting: waiting for preempted pods to leave, to run on node n1
          => at 101s, mark b4: Preempted by default/a of queue root.a: no unprotected pods of a lower priority would do
    "#]]);
}

#[test]
fn a_priority_fence_exposes_all_its_pods_or_none() {
    check(expect![[r#"
        given queue root.a min.vcore=2; queue root.b min.vcore=2 priority.policy=fence; node n1; pod b1,b2,b3,b4 app=b queue=b on=n1 priority=99
        given pod a app=a queue=a; queue root.a preemption.delay=5s
        wait 5s
          => at 5s, event on b4, Preempted: Preempted by default/a of queue root.a: no unprotected pods of a lower priority would do
          => at 5s, nominate a for n1
          => at 5s, a waits, Preempting: waiting for preempted pods to leave, to run on node n1
          => at 5s, mark b4: Preempted by default/a of queue root.a: no unprotected pods of a lower priority would do
    "#]]);
}

#[test]
fn a_cap_paces_evictions_and_zero_only_reports() {
    check(expect![[r#"
        given queue root.a min.vcore=2; queue root.b min.vcore=2; queue root alicorn.evictions.per.minute=0; node n1; pod b1,b2,b3,b4 app=b queue=b on=n1
        given pod a1,a2 app=a queue=a
        wait 40s
          => at 30s, event on b4, Spared: Would be preempted by default/a1 of queue root.a, but for the cap of 0 evictions a minute
        queue root alicorn.evictions.per.minute=1; wait 70s
          => at 45s, event on b4, Preempted: Preempted by default/a1 of queue root.a: no unprotected pods of a lower priority would do
          => at 45s, nominate a1 for n1
          => at 45s, a1 waits, Preempting: waiting for preempted pods to leave, to run on node n1
          => at 45s, mark b4: Preempted by default/a1 of queue root.a: no unprotected pods of a lower priority would do
          => at 105s, event on b3, Preempted: Preempted by default/a2 of queue root.a: no unprotected pods of a lower priority would do
          => at 105s, nominate a2 for n1
          => at 105s, a2 waits, Preempting: waiting for preempted pods to leave, to run on node n1
          => at 105s, mark b3: Preempted by default/a2 of queue root.a: no unprotected pods of a lower priority would do
    "#]]);
}

#[test]
fn only_what_it_lacks_counts_against_the_guarantee() {
    check(expect![[r#"
        given queue root.a min.vcore=1 min.gpu=1; queue root.b; node n1 gpu=1; pod b app=b queue=b on=n1 gpu=1; pod a app=a queue=a cpu=2 gpu=1
        wait 30s
          => at 30s, event on b, Preempted: Preempted by default/a of queue root.a: no unprotected pods of a lower priority would do
          => at 30s, nominate a for n1
          => at 30s, a waits, Preempting: waiting for preempted pods to leave, to run on node n1
          => at 30s, mark b: Preempted by default/a of queue root.a: no unprotected pods of a lower priority would do
    "#]]);
}

#[test]
fn a_victim_that_its_queue_can_spare_is_found_past_one_that_would_use_up_the_surplus() {
    check(expect![[r#"
        given queue root.a min.vcore=3; queue root.b min.vcore=2; node n1; node n2 cpu=1; pod first app=b queue=b on=n2
        given pod big app=b queue=b on=n1 cpu=3; pod small app=b queue=b on=n1 priority=-1; pod a app=a queue=a cpu=3
        wait 30s
          => at 30s, event on big, Preempted: Preempted by default/a of queue root.a: no unprotected pods of a lower priority would do
          => at 30s, nominate a for n1
          => at 30s, a waits, Preempting: waiting for preempted pods to leave, to run on node n1
          => at 30s, mark big: Preempted by default/a of queue root.a: no unprotected pods of a lower priority would do
    "#]]);
}

#[test]
fn a_guarantee_takes_room_that_is_set_aside_for_another_queue() {
    check(expect![[r#"
        given queue root.a min.vcore=1; queue root.b; node n1; pod b app=b queue=b on=n1 cpu=3 priority=1; pod large app=large queue=b cpu=4 priority=1
        pod a app=a queue=a; wait 30s
          => a waits, Unschedulable: 0/1 nodes are available: 1 node(s) were reserved for another pod.
          => at 30s, nominate a for n1
          => at 30s, a waits, Preempting: waiting for preempted pods to leave, to run on node n1
          => at 30s, bind a to n1
    "#]]);
}

#[test]
fn the_victims_are_few_enough_for_the_cap_or_else_are_told() {
    check(expect![[r#"
        given queue root.a min.vcore=8; queue root.b; queue root alicorn.evictions.per.minute=2; node n1,n2
        given pod b1,b2,b3,b4 app=b queue=b on=n1; pod large app=large queue=b cpu=4 priority=1 on=n2
        given pod a1,a2 app=a queue=a cpu=4 priority=2
        wait 30s
          => at 30s, event on large, Preempted: Preempted by default/a1 of queue root.a: no unprotected pods of a lower priority would do
          => at 30s, nominate a1 for n2
          => at 30s, a1 waits, Preempting: waiting for preempted pods to leave, to run on node n2
          => at 30s, mark large: Preempted by default/a1 of queue root.a: no unprotected pods of a lower priority would do
          => at 30s, event on b4, Spared: Would be preempted by default/a2 of queue root.a, but for the cap of 2 evictions a minute
          => at 30s, event on b3, Spared: Would be preempted by default/a2 of queue root.a, but for the cap of 2 evictions a minute
          => at 30s, event on b2, Spared: Would be preempted by default/a2 of queue root.a, but for the cap of 2 evictions a minute
          => at 30s, event on b1, Spared: Would be preempted by default/a2 of queue root.a, but for the cap of 2 evictions a minute
        given gone; bound; wait 70s
        explain a2
          => a2 in root.a is Unschedulable: 0/2 nodes are available: 2 Insufficient cpu. The room is used by a in root.a, b in root.b. Room is set aside for it on n1 as it frees. It does not preempt, since no pods that it may evict within its guarantee and the eviction rate limit would make room.
    "#]]);
}

#[test]
fn a_guarantee_overtakes_the_reserved_quota_of_its_own_queue_once() {
    check(expect![[r#"
        given queue root.a min.vcore=4 max.vcore=4; queue root.b; node n1,n2 cpu=4
        given pod b1,b2,b3,b4 app=b queue=b on=n1; pod b5,b6 app=b queue=b on=n2; pod a0 app=a0 queue=a on=n2 cpu=2
        given pod large app=large queue=a cpu=4; wait 5s; pod a1 app=a1 queue=a
        wait 30s
          => at 35s, event on b4, Preempted: Preempted by default/a1 of queue root.a: no unprotected pods of a lower priority would do
          => at 35s, nominate a1 for n1
          => at 35s, a1 waits, Preempting: waiting for preempted pods to leave, to run on node n1
          => at 35s, mark b4: Preempted by default/a1 of queue root.a: no unprotected pods of a lower priority would do
        given delete pod b4; bound
        pod a2 app=a2 queue=a; wait 60s
          => a2 waits, QuotaExceeded: the quota that queue root.a has left is set aside for default/large, which is ahead of this pod
        delete pod a0,a1; wait 15s
          => large waits, Unschedulable: 0/2 nodes are available: 2 Insufficient cpu.
          => at 96s, event on b6, Preempted: Preempted by default/large of queue root.a: no unprotected pods of a lower priority would do
          => at 96s, event on b5, Preempted: Preempted by default/large of queue root.a: no unprotected pods of a lower priority would do
          => at 96s, nominate large for n2
          => at 96s, large waits, Preempting: waiting for preempted pods to leave, to run on node n2
          => at 96s, mark b5: Preempted by default/large of queue root.a: no unprotected pods of a lower priority would do
          => at 96s, mark b6: Preempted by default/large of queue root.a: no unprotected pods of a lower priority would do
    "#]]);
}
