//! The kinds of preemption, and the protections, that a queue can ask for.

use expect_test::expect;

use crate::fixture::check;

#[test]
fn within_a_queue_a_pod_evicts_only_lower_priorities_and_only_if_the_queue_asks() {
    check(expect![[r#"
        given queue root.default max.vcore=2; node n1; pod low app=low on=n1 priority=1; pod equal app=equal on=n1 priority=5
        given pod high1,high2 app=high owner=high priority=5
        wait 60s
        queue root alicorn.preemption.within.queue=true; wait 60s
          => at 61s, event on low, Preempted: Preempted by default/high1 of queue root.default: no unprotected pods of a lower priority would do
          => at 61s, nominate high1 for n1
          => at 61s, high1 waits, Preempting: waiting for preempted pods to leave, to run on node n1
          => at 61s, mark low: Preempted by default/high1 of queue root.default: no unprotected pods of a lower priority would do
        gone; explain high2
          => delete low
          => bind high1 to n1
          => high2 in root.default is QuotaExceeded: queue root.default is 1 vcore short for this pod, under its max of 2. The quota is used by equal in root.default, high in root.default. It does not preempt, since no pods of a lower priority that it may evict in its queue would make room.
    "#]]);
}

#[test]
fn a_gang_does_so_with_a_plan_for_all_its_members() {
    check(expect![[r#"
        given queue root.default alicorn.preemption.within.queue=true; node n1,n2 cpu=1; pod l1 owner=l on=n1; pod l2 owner=l on=n2
        given podgroup three min=3; pod t1,t2,t3 app=t podgroup=three priority=1; podgroup two min=2
        wait 60s
        given delete pod t1,t2,t3; pod g1,g2 app=g podgroup=two priority=1; wait 30s; gone
        explain g1,g2
          => g1 in root.default is Binding: its bind to node n1 is in flight
          => g2 in root.default is Binding: its bind to node n2 is in flight
    "#]]);
}

#[test]
fn a_guarantee_is_claimed_before_the_own_queue_is_touched() {
    check(expect![[r#"
        given queue root.a min.vcore=2 alicorn.preemption.within.queue=true; queue root.b; node n1 cpu=2
        given pod own app=own queue=a on=n1; pod borrower app=b queue=b on=n1 priority=1; pod high app=high queue=a priority=1
        wait 30s
          => at 30s, event on borrower, Preempted: Preempted by default/high of queue root.a: no unprotected pods of a lower priority would do
          => at 30s, nominate high for n1
          => at 30s, high waits, Preempting: waiting for preempted pods to leave, to run on node n1
          => at 30s, mark borrower: Preempted by default/high of queue root.a: no unprotected pods of a lower priority would do
    "#]]);
}

#[test]
fn it_leaves_free_room_that_is_set_aside_for_another_queue() {
    check(expect![[r#"
        given queue root.a alicorn.preemption.within.queue=true; queue root.b; node n1; pod low app=low queue=a cpu=2 on=n1
        given pod large app=large queue=b cpu=4 priority=9; wait 5s; pod high app=high queue=a cpu=3 priority=1
        wait 60s
    "#]]);
}

#[test]
fn a_guarantee_is_won_back_from_any_priority_and_that_ends_it() {
    check(expect![[r#"
        given queue root.a min.vcore=2; queue root.b min.vcore=2; node n1; pod b1,b2 app=b owner=b queue=b cpu=2 on=n1 priority=9
        given pod a app=a queue=a cpu=2
        wait 60s
        queue root alicorn.preemption.any.priority=true; wait 15s
          => at 61s, event on b2, Preempted: Preempted by default/a of queue root.a: no unprotected pods of a lower priority would do
          => at 61s, nominate a for n1
          => at 61s, a waits, Preempting: waiting for preempted pods to leave, to run on node n1
          => at 61s, mark b2: Preempted by default/a of queue root.a: no unprotected pods of a lower priority would do
        given pod b3 app=b owner=b queue=b cpu=2 priority=9
        gone; bound; wait 300s
          => delete b2
          => bind a to n1
          => event on a, Scheduled: Successfully assigned default/a to n1
    "#]]);
}

#[test]
fn a_young_pod_is_no_victim_and_a_restart_does_not_make_it_younger() {
    check(expect![[r#"
        given queue root.a min.vcore=4; queue root.b alicorn.preemption.min.runtime=2m; node n1
        given pod b app=b queue=b cpu=4 on=n1 since=0; pod a app=a queue=a; wait 70s; restart; lead; list
        wait 100s
          => at 130s, event on b, Preempted: Preempted by default/a of queue root.a: no unprotected pods of a lower priority would do
          => at 130s, nominate a for n1
          => at 130s, a waits, Preempting: waiting for preempted pods to leave, to run on node n1
          => at 130s, mark b: Preempted by default/a of queue root.a: no unprotected pods of a lower priority would do
    "#]]);
}

#[test]
fn the_time_that_a_member_waited_for_its_gang_is_no_run_time() {
    check(expect![[r#"
        given queue root.a min.vcore=4; queue root.b alicorn.preemption.min.runtime=2m; node n1 cpu=1
        given podgroup g min=2; pod g1,g2 app=b queue=b podgroup=g; wait 200s; node n2 cpu=1; bound
        given pod g1 since=200; pod g2 since=200; pod a app=a queue=a
        wait 130s
          => at 320s, event on g1, Preempted: Preempted by default/a of queue root.a: no unprotected pods of a lower priority would do
          => at 320s, nominate a for n1
          => at 320s, a waits, Preempting: waiting for preempted pods to leave, to run on node n1
          => at 320s, mark g1: Preempted by default/a of queue root.a: no unprotected pods of a lower priority would do
    "#]]);
}

#[test]
fn a_strict_opt_out_holds_against_every_kind() {
    check(expect![[r#"
        given queue root.a min.vcore=4; queue root.b alicorn.preemption.strict.optout=true quota.preemption.delay=10s; node n1
        given pod b app=b queue=b cpu=4 on=n1 annotation.allow-preemption=false; pod a app=a queue=a
        given pod daemon app=d queue=a daemon require=metadata.name:In:n1; preemption quotapreemptionenabled=true
        queue root.b max.vcore=0; wait 100s; explain a
          => a in root.a is Unschedulable: 0/1 nodes are available: 1 Insufficient cpu. The room is used by b in root.b. Room is set aside for it on n1 as it frees. It does not preempt, since no pods that it may evict would make room; alicorn.preemption.min.runtime or strict.* may protect some.
    "#]]);
}

#[test]
fn a_strict_budget_holds_until_it_allows_more_also_for_a_gang() {
    check(expect![[r#"
        given queue root.a min.vcore=4; queue root.b alicorn.preemption.strict.budgets=true; node n1,n2,n3 cpu=1
        given budget web select=app=web allows=1; pod w1 app=w owner=w queue=b label.app=web on=n1; pod w2 app=w owner=w queue=b label.app=web on=n2
        given pod dear app=dear queue=b on=n3 priority=9; podgroup g min=2; pod g1,g2 app=a queue=a podgroup=g
        wait 60s
        given budget web allows=2; wait 15s; gone
        explain g1,g2
          => g1 in root.a is Binding: its bind to node n1 is in flight
          => g2 in root.a is Binding: its bind to node n2 is in flight
    "#]]);
}

#[test]
fn no_budget_is_known_to_allow_it_before_they_are_listed() {
    check(expect![[r#"
        given queue root.a min.vcore=4; queue root.b alicorn.preemption.strict.budgets=true; node n1; pod b app=b queue=b cpu=4 on=n1
        given begin budgets; pod a app=a queue=a
        wait 40s
        list budgets; wait 15s
          => at 45s, event on b, Preempted: Preempted by default/a of queue root.a: no unprotected pods of a lower priority would do
          => at 45s, nominate a for n1
          => at 45s, a waits, Preempting: waiting for preempted pods to leave, to run on node n1
          => at 45s, mark b: Preempted by default/a of queue root.a: no unprotected pods of a lower priority would do
    "#]]);
}

#[test]
fn the_survivors_of_a_broken_gang_go_too_within_the_rate_limit() {
    check(expect![[r#"
        given queue root alicorn.evictions.per.minute=2; queue root.a min.vcore=1; queue root.b alicorn.preemption.whole.gang=true; node n1 cpu=3
        given podgroup g min=3; pod g1,g2,g3 app=b queue=b podgroup=g on=n1; pod a app=a queue=a
        wait 30s
          => at 30s, event on g3, Preempted: Preempted by default/a of queue root.a: no unprotected pods of a lower priority would do
          => at 30s, nominate a for n1
          => at 30s, a waits, Preempting: waiting for preempted pods to leave, to run on node n1
          => at 30s, mark g3: Preempted by default/a of queue root.a: no unprotected pods of a lower priority would do
          => at 30s, event on g1, Preempted: Preempted with the rest of PodGroup default/g: its gang is short of members even with it
          => at 30s, mark g1: Preempted with the rest of PodGroup default/g: its gang is short of members even with it
        given gone; bound
        wait 60s
          => at 90s, event on g2, Preempted: Preempted with the rest of PodGroup default/g: its gang is short of members even with it
          => at 90s, mark g2: Preempted with the rest of PodGroup default/g: its gang is short of members even with it
    "#]]);
}

#[test]
fn a_gang_with_a_member_to_spare_is_not_broken() {
    check(expect![[r#"
        given queue root.a min.vcore=1; queue root.b alicorn.preemption.whole.gang=true; node n1 cpu=3
        given podgroup g min=2; pod g1,g2,g3 app=b queue=b podgroup=g on=n1; pod a app=a queue=a
        wait 100s
          => at 30s, event on g3, Preempted: Preempted by default/a of queue root.a: no unprotected pods of a lower priority would do
          => at 30s, nominate a for n1
          => at 30s, a waits, Preempting: waiting for preempted pods to leave, to run on node n1
          => at 30s, mark g3: Preempted by default/a of queue root.a: no unprotected pods of a lower priority would do
    "#]]);
}
