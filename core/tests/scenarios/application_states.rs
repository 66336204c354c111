//! The states, counts and event records by which the engine reports an application.

use expect_test::expect;

use crate::fixture::check;

#[test]
fn a_gang_is_accepted_until_all_its_placeholders_are_placed() {
    check(expect![[r#"
        given node n1 cpu=1; pod p groups=w:2 group=w; created; bound
        show states
          => job: Accepted; 2 of w, 0 replaced, 0 timed out
        given restart; lead; list
        show states
          => job: Accepted; 2 of w, 0 replaced, 0 timed out
        given node n2 cpu=1
        show states
          => job: Accepted > Running; 2 of w, 0 replaced, 0 timed out
        given bound; gone; bound
        show states
          => job: Accepted > Running; 2 of w, 1 replaced, 0 timed out
    "#]]);
}

#[test]
fn a_satisfied_gang_is_running_after_a_restart_though_no_member_runs() {
    check(expect![[r#"
        given node n1; pod p groups=w:2 cpu=9; created; bound; restart; lead; list
        show states
          => job: Accepted > Running; 2 of w, 0 replaced, 0 timed out
    "#]]);
}

#[test]
fn a_hard_gang_fails_once_its_placeholders_have_gone() {
    check(expect![[r#"
        given node n1 cpu=1; pod p groups=w:2 group=w hard=10; created; bound; wait 10s
        show states
          => job: Accepted > Failing; 2 of w, 0 replaced, 2 timed out
        given gone
        show states ended records
          => job: Accepted > Failing > Failed; 2 of w, 0 replaced, 2 timed out
          => all: 0 completed, 1 failed, 0 rejected
          => root.default: 0 completed, 1 failed, 0 rejected
          => 209 job ResourceReservationTimeout
          => 102 job w1
          => 502 job w0
          => 210 job
        # The application's removal from the ledger is no second end, and takes its queue's counts with it.
        wait 100s; show states ended
          => job: Accepted > Failing > Failed; 2 of w, 0 replaced, 2 timed out
          => all: 0 completed, 1 failed, 0 rejected
          => root.default: 0 completed, 1 failed, 0 rejected
    "#]]);
}

#[test]
fn each_attempt_of_a_hard_gang_has_its_own_history() {
    check(expect![[r#"
        given node n1 cpu=1; pod p groups=w:2 group=w hard=10; created; bound; wait 10s; gone; wait 10s
        given pod q groups=w:2 group=w hard=10; created; bound
        show states
          => job: Accepted; 2 of w, 0 replaced, 0 timed out
          => job: Accepted > Failing > Failed; 2 of w, 0 replaced, 2 timed out
        given wait 10s; gone
        show states ended
          => job: Accepted > Failing > Failed; 2 of w, 0 replaced, 2 timed out
          => job: Accepted > Failing > Failed; 2 of w, 0 replaced, 2 timed out
          => all: 0 completed, 2 failed, 0 rejected
          => root.default: 0 completed, 2 failed, 0 rejected
    "#]]);
}

#[test]
fn a_new_attempt_does_not_wait_for_the_old_placeholders_to_go() {
    check(expect![[r#"
        given node n1 cpu=1; pod p groups=w:2 group=w hard=10; created; bound; wait 10s
        given pod q groups=x:2 group=x hard=10; wait 5s; created
        show states
          => job: Accepted; 2 of x, 0 replaced, 0 timed out
          => job: Accepted > Failing > Failed; 2 of w, 0 replaced, 2 timed out
        given gone
        show states
          => job: Accepted; 2 of x, 0 replaced, 0 timed out
          => job: Accepted > Failing > Failed; 2 of w, 0 replaced, 2 timed out
    "#]]);
}

#[test]
fn a_hard_gang_fails_if_it_never_got_a_placeholder() {
    check(expect![[r#"
        given node n1; pod p groups=w:1 group=w hard=1; create refused; wait 1s
        show states
          => job: Failing > Failed
    "#]]);
}

#[test]
fn a_hard_gang_fails_if_its_time_ran_out_during_a_restart() {
    check(expect![[r#"
        given node n1 cpu=1; pod p groups=w:2 group=w hard=10; created; bound; restart; wait 20s; lead; list; gone
        show states
          => job: Accepted > Failing > Failed; 1 of w, 0 replaced, 1 timed out
    "#]]);
}

#[test]
fn an_application_that_runs_a_pod_does_not_fail_with_its_gang() {
    check(expect![[r#"
        given node n1 cpu=2; pod outsider on=n1; pod p groups=w:2 group=w hard=10; created; bound; wait 10s; gone
        show states
          => job: Running; 2 of w, 0 replaced, 2 timed out
    "#]]);
}

#[test]
fn a_soft_gang_resumes() {
    check(expect![[r#"
        given node n1 cpu=1; pod p groups=w:2 group=w soft=10; created; bound; wait 10s
        show states
          => job: Accepted > Resuming; 2 of w, 0 replaced, 2 timed out
        given gone; bound
        show states records
          => job: Accepted > Resuming > Accepted > Running; 2 of w, 0 replaced, 2 timed out
          => 211 job ResourceReservationTimeout
          => 102 job w1
          => 502 job w0
    "#]]);
}

#[test]
fn unused_placeholders_time_out() {
    check(expect![[r#"
        given node n1; pod p groups=w:3 group=w soft=10; created; bound; gone; bound; wait 10s; gone
        show states records
          => job: Accepted > Running; 3 of w, 1 replaced, 2 timed out
          => 502 job w2
          => 502 job w1
    "#]]);
}

#[test]
fn a_placeholder_that_is_sent_again_counts_once() {
    check(expect![[r#"
        given node n1; pod p groups=a:1,b:1:9 group=a; created; bound; pod a0 annotation.allow-preemption=false
        show states
          => job: Accepted; 1 of a, 0 replaced, 0 timed out; 1 of b, 0 replaced, 0 timed out
    "#]]);
}

#[test]
fn an_application_that_has_never_run_is_not_running_after_a_pause() {
    check(expect![[r#"
        given node n1; pod p cpu=9; delete pod p; pod q cpu=9
        show states
          => job: Accepted > Completing > Accepted
        given pod r; bound; delete pod q,r; pod s cpu=9
        show states
          => job: Accepted > Completing > Accepted > Running > Completing > Running
    "#]]);
}

#[test]
fn maxapplications_is_recorded_when_it_begins_and_ends() {
    check(expect![[r#"
        given node n1; queue root.q apps=1; queue root.u; limit root.u users=* apps=1
        given pod a app=a queue=q on=n1; pod b1,b2 app=b queue=q; pod c app=c queue=u on=n1; pod d app=d queue=u; delete pod a,c
        show records
          => 213 b
          => 215 d
          => 214 b
          => 216 d
    "#]]);
}

#[test]
fn quota_preemption_is_recorded() {
    check(expect![[r#"
        given preemption quotapreemptionenabled=true; node n1; queue root.q quota.preemption.delay=1s max.vcore=1; pod p1,p2,p3 queue=q on=n1; wait 2s
        show records
          => 407 root.q Quota Preemption results summary: preempted victims: 2
    "#]]);
}

#[test]
fn a_queue_counts_its_applications_that_have_ended() {
    check(expect![[r#"
        given node n1; queue root.q max.vcore=1; queue root.closed; pod done app=done queue=q on=n1; delete pod done
        given pod large app=large queue=q groups=w:2 group=w; pod lost app=lost queue=missing; wait 40s
        show ended
          => all: 1 completed, 0 failed, 2 rejected
          => root.q: 1 completed, 0 failed, 1 rejected
    "#]]);
}
