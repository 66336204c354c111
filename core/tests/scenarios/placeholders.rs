//! Creating, adopting and replacing placeholders.

use expect_test::expect;

use crate::fixture::{check, check_remote};

#[test]
fn a_create_whose_outcome_is_unknown_is_repeated_under_the_same_name() {
    check(expect![[r#"
        given node n1; pod p groups=w:3 group=w
        created w0; create lost
          => event on p, PlaceholderCreateFailed: a placeholder cannot be created: lost
          => p waits, WaitingForGang: a placeholder cannot be created: lost
        wait 1s
          => at 1s, create w1
          => at 1s, create w2
        created
          => p waits, WaitingForGang: application job waits until all 3 of its placeholders are bound
          => bind w0 to n1
          => bind w1 to n1
          => bind w2 to n1
    "#]]);
}

#[test]
fn a_refusal_is_reported_and_starts_the_time_out() {
    check(expect![[r#"
        given node n1; pod p groups=w:2 group=w hard=5
        create refused
          => event on p, PlaceholderCreateFailed: a placeholder cannot be created: refused
          => p waits, WaitingForGang: a placeholder cannot be created: refused
        wait 1s; create refused; wait 4s
          => at 1s, create w0
          => at 1s, create w1
          => at 3s, create w0
          => at 3s, create w1
          => at 5s, event on p, PlaceholderTimeOut: after 5 s, 0 of the 2 placeholders of application job were bound, and a placeholder cannot be created: refused; its pods fail
          => at 5s, fail p: after 5 s, 0 of the 2 placeholders of application job were bound, and a placeholder cannot be created: refused
    "#]]);
}

#[test]
fn creates_are_bounded_and_stop_at_a_refusal() {
    check(expect![[r#"
        given restart binds=2; lead; list
        pod p groups=w:100 group=w
          => p waits, WaitingForGang: application job waits until all 100 of its placeholders are bound
          => event on p, CreatingPlaceholders: application job gets 100 placeholders
          => create w0
          => create w1
        created w0
          => create w2
        create refused
          => event on p, PlaceholderCreateFailed: a placeholder cannot be created: refused
          => p waits, WaitingForGang: a placeholder cannot be created: refused
    "#]]);
}

#[test]
fn a_restart_creates_only_those_that_are_missing() {
    check(expect![[r#"
        given node n1; pod p groups=w:4 group=w; created w0,w2
        restart; lead; list
          => event on p, CreatingPlaceholders: application job gets 4 placeholders
          => p waits, WaitingForGang: application job waits until all 4 of its placeholders are bound
          => create w1
          => create w3
    "#]]);
}

#[test]
fn yunikorns_placeholders_are_adopted_and_any_surplus_goes() {
    check(expect![[r#"
        given restart; node n1; pod p groups=w:2,x:1 group=w
        given pod old1 label.placeholder=true group=w on=n1; pod old2 annotation.placeholder=true group=x; pod old3 label.placeholder=true group=x on=n1
        given pod stray label.placeholder=true group=w app=ended on=n1
        lead; list
          => event on p, CreatingPlaceholders: application job gets 3 placeholders
          => p waits, WaitingForGang: application job waits until all 3 of its placeholders are bound
          => delete stray
          => delete old2
          => create w0
    "#]]);
}

#[test]
fn one_that_is_deleted_preempted_or_orphaned_is_replaced_and_the_gang_still_waits() {
    check_remote(expect![[r#"
        given node n1,n2; pod p groups=w:4 group=w; engine accepts; created; engine places w0 on n1; engine places w1 on n1; engine places w2 on n2; bound; wait 5s
        delete pod w0
          => engine: release w0 of job
          => create w0
        engine preempts w1; delete node n2
          => event on w1, Preempted: for another
          => delete w1
          => engine: release w2 of job
          => engine: remove n2
          => delete w2
        created; gone; wait 5s
          => engine: ask w0' of job cpu=1 class=1 holds=w tie=4
          => engine: release w1 of job as Preempted
          => at 10s, create w1
          => at 10s, create w2
    "#]]);
}

#[test]
fn one_that_lands_after_its_gang_has_gone_is_deleted() {
    check(expect![[r#"
        given node n1; pod p groups=w:1 group=w; delete pod p
        created
          => delete w0
        evict w0 failed; wait 1s
          => warning: pod default/tg-job-w-f2672a801f-0 cannot be removed from its gang yet: timed out
          => at 1s, delete w0
    "#]]);
}

#[test]
fn a_slot_that_a_pod_takes_without_a_replacement_loses_its_placeholder() {
    check_remote(expect![[r#"
        given node n1,n2; pod p groups=w:2 group=w; engine accepts; created; engine places w0 on n1; engine places w1 on n2; bound
        engine places p on n1
          => bind p to n1
          => delete w1
        pod q group=w on=n2
          => engine: record q of job cpu=1 on n2 group=w
          => delete w0
    "#]]);
}

#[test]
fn a_finished_placeholder_gives_up_its_name_and_does_not_hold_up_the_others() {
    check(expect![[r#"
        given node n1; restart binds=1; lead; list; pod p groups=w:2 group=w
        taken by finished
          => delete holder
          => event on p, PlaceholderCreateFailed: a placeholder cannot be created: a finished one has the name tg-job-w-f2672a801f-0
          => p waits, WaitingForGang: a placeholder cannot be created: a finished one has the name tg-job-w-f2672a801f-0
          => create w1
        gone; created; wait 1s
          => at 1s, create w0
        created
          => p waits, WaitingForGang: application job waits until all 2 of its placeholders are bound
          => bind w1 to n1
    "#]]);
}

#[test]
fn a_live_placeholder_counts_as_created_and_any_other_pod_keeps_its_name() {
    check(expect![[r#"
        given node n1; pod p groups=w:2 group=w
        taken by live
        taken by foreign
          => event on p, PlaceholderCreateFailed: a placeholder cannot be created: another pod has the name tg-job-w-f2672a801f-1
          => p waits, WaitingForGang: a placeholder cannot be created: another pod has the name tg-job-w-f2672a801f-1
    "#]]);
}
