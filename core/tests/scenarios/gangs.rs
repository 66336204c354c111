//! Task groups: from placeholders to real pods, and what happens when time runs out.

use expect_test::expect;

use crate::fixture::{check, check_remote};

#[test]
fn a_driver_and_its_later_executors_take_the_places_of_placeholders() {
    check(expect![[r#"
        given node n1
        pod driver groups=d:1,x:2 group=d
          => driver waits, WaitingForGang: application job waits until all 3 of its placeholders are bound
          => event on driver, CreatingPlaceholders: application job gets 3 placeholders
          => create d0
          => create x0
          => create x1
        created
          => bind d0 to n1
          => bind x0 to n1
          => bind x1 to n1
        bound
          => event on d0, Scheduled: Successfully assigned default/tg-job-d-f2671b801f-0 to n1
          => event on x0, Scheduled: Successfully assigned default/tg-job-x-f2672f801f-0 to n1
          => event on x1, Scheduled: Successfully assigned default/tg-job-x-f2672f801f-1 to n1
          => event on driver, GangReservationComplete: all 3 placeholders of application job are bound
          => delete d0
        gone
          => bind driver to n1
        bound; pod other app=other cpu=2
          => event on driver, Scheduled: Successfully assigned default/driver to n1
          => other waits, Unschedulable: 0/1 nodes are available: 1 Insufficient cpu.
        pod e1,e2 group=x
          => delete x0
          => delete x1
        gone; bound; show nodes
          => bind e1 to n1
          => bind e2 to n1
          => event on e1, Scheduled: Successfully assigned default/e1 to n1
          => event on e2, Scheduled: Successfully assigned default/e2 to n1
          => n1 is charged cpu=3, has cpu=1 free, holds driver, holds e1, holds e2, is kept for other
    "#]]);
}

#[test]
fn the_engine_is_sent_the_total_the_gang_and_the_groups() {
    check_remote(expect![[r#"
        given node n1; engine accepts
        pod p groups=w:2 group=w; engine accepts
          => engine: add app job placeholders: cpu=2
          => p waits, WaitingForGang: application job waits until all 2 of its placeholders are bound
          => event on p, CreatingPlaceholders: application job gets 2 placeholders
          => create w0
          => create w1
        created
          => engine: ask w0 of job cpu=1 class=1 holds=w tie=2
          => engine: ask w1 of job cpu=1 class=1 holds=w tie=2
        engine places w0 on n1; engine places w1 on n1; bound
          => bind w0 to n1
          => bind w1 to n1
          => event on w0, Scheduled: Successfully assigned default/tg-job-w-f2672a801f-0 to n1
          => event on w1, Scheduled: Successfully assigned default/tg-job-w-f2672a801f-1 to n1
          => event on p, GangReservationComplete: all 2 placeholders of application job are bound
          => engine: ask p of job cpu=1 class=2 group=w
        engine releases w0 as PlaceholderReplaced
          => delete w0
        gone; engine places p on n1
          => engine: release w0 of job as PlaceholderReplaced
          => bind p to n1
    "#]]);
}

#[test]
fn of_two_gangs_that_do_not_fit_together_one_runs_first() {
    check(expect![[r#"
        given node n1 cpu=5; pod a app=a groups=a:3 group=a; pod b app=b groups=b:3 group=b
        created a0,b0,a1,b1,a2,b2
          => bind a0 to n1
          => bind a1 to n1
          => bind a2 to n1
          => bind b0 to n1
          => bind b1 to n1
          => b2 waits, Unschedulable: 0/1 nodes are available: 1 Insufficient cpu.
        given bound; gone; bound
        delete pod a,a1,a2
          => bind b2 to n1
    "#]]);
}

#[test]
fn a_soft_gang_runs_pod_by_pod_after_its_time_out() {
    check(expect![[r#"
        given pod p groups=w:2 group=w soft=10; created
        # The time runs from the first placeholder that has a node.
        wait 100s; node n1 cpu=1; bound
          => bind w0 to n1
          => event on w0, Scheduled: Successfully assigned default/tg-job-w-f2672a801f-0 to n1
        wait 10s
          => at 105s, w1 waits, Unschedulable: 0/1 nodes are available: 1 Insufficient cpu.
          => at 110s, event on p, GangSchedulingFailed: after 10 s, 1 of the 2 placeholders of application job were bound; its pods are scheduled one by one
          => at 110s, delete w1
          => at 110s, delete w0
        gone
          => bind p to n1
    "#]]);
}

#[test]
fn a_hard_gang_fails_and_a_later_pod_starts_afresh() {
    check(expect![[r#"
        given node n1 cpu=1; pod p groups=w:2 group=w hard=10; pod q group=w; created; bound
        wait 10s
          => at 10s, event on p, PlaceholderTimeOut: after 10 s, 1 of the 2 placeholders of application job were bound; its pods fail
          => at 10s, delete w1
          => at 10s, delete w0
          => at 10s, fail q: after 10 s, 1 of the 2 placeholders of application job were bound
          => at 10s, fail p: after 10 s, 1 of the 2 placeholders of application job were bound
        evict p failed; wait 1s; explain p
          => warning: pod default/p cannot be removed from its gang yet: timed out
          => at 11s, fail p: after 10 s, 1 of the 2 placeholders of application job were bound
          => p in root.default is Failing: its Hard gang has timed out: after 10 s, 1 of the 2 placeholders of application job were bound
        pod r groups=w:2 group=w hard=10
          => r waits, WaitingForGang: application job waits until all 2 of its placeholders are bound
          => event on r, CreatingPlaceholders: application job gets 2 placeholders
        gone; wait 5s
          => at 16s, create w0
          => at 16s, create w1
    "#]]);
}

#[test]
fn unused_placeholders_go_at_the_time_out() {
    check(expect![[r#"
        given node n1; pod p groups=w:2 group=w hard=60; created; bound; gone; bound
        wait 60s
          => at 60s, event on p, PlaceholderTimeOut: the placeholders that application job has not used are removed
          => at 60s, delete w1
        gone; show nodes
          => n1 is charged cpu=1, has cpu=3 free, holds p
    "#]]);
}

#[test]
fn placeholders_wait_half_a_minute_for_the_next_pod() {
    check(expect![[r#"
        given node n1; pod p groups=a:1,b:1,c:1 group=a; created; bound; gone; bound
        pod p phase=Succeeded; wait 29s; pod q group=b
          => delete b0
        given gone; bound; wait 10s
        delete pod q; wait 30s
          => at 69s, delete c0
    "#]]);
}

#[test]
fn a_gang_that_its_queue_can_never_hold_is_rejected_until_that_grows() {
    check(expect![[r#"
        given node n1; queue root.default max.vcore=2
        pod p groups=w:3 group=w; wait 1000s
          => p waits, ApplicationRejected: application job was rejected: the gang needs 3 vcore at once, and queue root.default can never have that under its max of 2
        queue root.default max.vcore=3
          => p waits, WaitingForGang: application job waits until all 3 of its placeholders are bound
          => event on p, CreatingPlaceholders: application job gets 3 placeholders
          => create w0
          => create w1
          => create w2
    "#]]);
}

#[test]
fn a_gang_waits_for_its_originator() {
    check(expect![[r#"
        given node n1
        pod p groups=w:2 group=w gated; pod q group=w
          => q waits, WaitingForGang: pod default/p, which declares the gang, cannot be scheduled yet
        pod p -gated
          => p waits, WaitingForGang: application job waits until all 2 of its placeholders are bound
          => q waits, WaitingForGang: application job waits until all 2 of its placeholders are bound
          => event on p, CreatingPlaceholders: application job gets 2 placeholders
          => create w0
          => create w1
        pod bad app=bad groups=w:-1 hard=10; pod fellow app=bad group=w
          => bad waits, InvalidPod: yunikorn.apache.org/task-groups of this Hard gang is invalid: each group needs a name, a minMember of 0 or more, and a minResource
          => fellow waits, WaitingForGang: pod default/bad, which declares the gang, cannot be scheduled yet
    "#]]);
}

#[test]
fn a_time_out_outlasts_the_engine() {
    check_remote(expect![[r#"
        given node n1; pod p groups=w:2 group=w hard=10; engine accepts; created; engine places w0 on n1; bound; wait 6s
        engine connects; engine accepts
          => engine: create n1 cpu=4
          => engine: add app job placeholders: cpu=2 forced
          => engine: record w0 of job cpu=1 on n1 holds=w tie=2
          => engine: ask w1 of job cpu=1 class=2 holds=w tie=2
          => engine: open n1
        wait 4s
          => at 10s, event on p, PlaceholderTimeOut: after 10 s, 1 of the 2 placeholders of application job were bound; its pods fail
          => at 10s, engine: Hard time-out of job
          => at 10s, engine: release w1 of job
          => at 10s, delete w1
          => at 10s, delete w0
          => at 10s, fail p: after 10 s, 1 of the 2 placeholders of application job were bound
    "#]]);
}

#[test]
fn another_engines_time_out_does_not_open_a_hard_gang() {
    check_remote(expect![[r#"
        given node n1; pod p groups=w:2 group=w hard=20; engine accepts; created; engine places w0 on n1; bound; wait 5s
        engine releases w0 as Timeout; engine releases w1 as Timeout; engine calls job Resuming; gone
          => event on w0, TimedOut: timed out by the engine
          => delete w0
          => event on w1, TimedOut: timed out by the engine
          => engine: release w1 of job as Timeout
          => engine: release w1 of job
          => delete w1
          => engine: release w0 of job as Timeout
          => engine: release w0 of job
        wait 5s
          => at 10s, create w0
          => at 10s, create w1
        engine calls job Failing; engine calls job Failed; wait 10s
          => engine: remove app job
          => at 11s, engine: add app job placeholders: cpu=2
          => at 20s, event on p, PlaceholderTimeOut: after 20 s, 0 of the 2 placeholders of application job were bound; its pods fail
          => at 20s, fail p: after 20 s, 0 of the 2 placeholders of application job were bound
    "#]]);
}

#[test]
fn an_ask_whose_replacement_was_crossed_is_made_again() {
    check_remote(expect![[r#"
        given node n1,n2; pod p groups=w:2 group=w; engine accepts; created; engine places w0 on n1; engine places w1 on n2; bound
        delete pod w0; engine releases w0 as PlaceholderReplaced
          => engine: release w0 of job
        wait 10s
          => at 10s, engine: release p of job
          => at 10s, engine: ask p.1 of job cpu=1 class=2 group=w
    "#]]);
}

#[test]
fn a_member_gets_its_placeholders_room_whatever_happens_meanwhile() {
    check(expect![[r#"
        given node n1 cpu=1; node n2 cpu=0; pod p groups=w:1 group=w label.tier=a; created; bound; pod rival app=rival priority=9
        given delete node n2; pod picky app=picky cpu=9 avoid=tier=b/host
        gone
          => bind p to n1
    "#]]);
}

#[test]
fn a_gang_holds_back_only_its_members() {
    check(expect![[r#"
        given node n1; queue root.default max.vcore=3; pod p groups=w:4 group=w
        pod plain
          => plain waits, ApplicationRejected: application job was rejected: the gang needs 4 vcore at once, and queue root.default can never have that under its max of 3
          => p waits, WaitingForGang: application job waits until all 4 of its placeholders are bound
          => event on p, CreatingPlaceholders: application job gets 4 placeholders
          => create w0
          => create w1
          => create w2
          => create w3
          => bind plain to n1
    "#]]);
}

#[test]
fn a_gang_that_can_never_fit_gives_way_and_still_times_out() {
    check(expect![[r#"
        given node n1 cpu=2; pod p groups=w:3 group=w hard=20; created; bound
        pod small app=small; gone; bound
          => event on w1, Preempted: Preempted by default/small of queue root.default: it only held room for a gang that cannot start yet
          => nominate small for n1
          => small waits, Preempting: waiting for preempted pods to leave, to run on node n1
          => delete w1
          => bind small to n1
          => event on small, Scheduled: Successfully assigned default/small to n1
        given wait 10s; created
        wait 10s
          => at 20s, event on p, PlaceholderTimeOut: after 20 s, 1 of the 3 placeholders of application job were bound; its pods fail
          => at 20s, delete w1'
          => at 20s, delete w2
          => at 20s, delete w0
          => at 20s, fail p: after 20 s, 1 of the 3 placeholders of application job were bound
    "#]]);
}

#[test]
fn the_retry_of_a_finished_member_gets_no_placeholders() {
    check(expect![[r#"
        given node n1; pod a,b groups=w:2 group=w owner=job on=n1 phase=Failed
        pod retry groups=w:2 group=w owner=job
          => bind retry to n1
    "#]]);
}

#[test]
fn a_task_group_of_no_members_is_skipped() {
    check(expect![[r#"
        given node n1
        pod head groups=h:1,w:0 group=h hard=60
          => head waits, WaitingForGang: application job waits until all 1 of its placeholders are bound
          => event on head, CreatingPlaceholders: application job gets 1 placeholders
          => create h0
        pod worker groups=h:1,w:0 group=w hard=60
          => worker waits, WaitingForGang: application job waits until all 1 of its placeholders are bound
        pod alone app=alone groups=w:0 group=w hard=60
          => bind alone to n1
    "#]]);
}
