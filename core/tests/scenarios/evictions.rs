//! What becomes of a pod that the engine releases.

use expect_test::expect;

use crate::fixture::check_remote;

#[test]
fn a_victim_is_marked_deleted_and_confirmed_once_it_is_gone() {
    check_remote(expect![[r#"
        given node n1; pod p on=n1; engine accepts
        engine preempts p
          => event on p, Preempted: for another
          => mark p: for another
        evict p written
          => delete p
        evict p written; engine preempts p; pod p terminating; wait 100s; show nodes
          => n1 is charged cpu=1
        delete pod p
          => engine: release p of job as Preempted
    "#]]);
}

#[test]
fn a_time_out_is_confirmed_as_one_when_the_pod_has_ended() {
    check_remote(expect![[r#"
        given node n1; pod p on=n1; engine accepts
        engine releases p as Timeout; evict p written
          => event on p, TimedOut: timed out by the engine
          => mark p: timed out by the engine
          => delete p
        pod p phase=Failed
          => engine: release p of job as Timeout
          => engine: release p of job
    "#]]);
}

#[test]
fn a_delete_is_repeated_until_the_watch_shows_it() {
    check_remote(expect![[r#"
        given node n1; pod p on=n1; engine accepts; engine preempts p; evict p written
        evict p failed; wait 1s; evict p failed; wait 2s
          => warning: the eviction of pod default/p failed, and is being retried: timed out
          => at 1s, delete p
          => at 3s, delete p
        evict p written; wait 60s
          => at 63s, delete p
        evict p failed; pod p terminating; wait 100s
    "#]]);
}

#[test]
fn a_condition_that_cannot_be_written_delays_the_delete_by_three_seconds() {
    check_remote(expect![[r#"
        given node n1; pod p on=n1; engine accepts; engine preempts p
        evict p failed; wait 1s; evict p failed; wait 2s; evict p failed
          => at 1s, mark p: for another
          => at 3s, mark p: for another
          => warning: the eviction of pod default/p goes on without its condition: timed out
          => delete p
    "#]]);
}

#[test]
fn a_victim_that_is_terminating_already_is_only_waited_for() {
    check_remote(expect![[r#"
        given node n1; pod p on=n1 terminating; engine accepts
        engine preempts p; wait 100s
        pod p'
          => engine: release p of job as Preempted
          => engine: ask p' of job cpu=1 class=1
    "#]]);
}

#[test]
fn only_so_many_writes_are_in_flight() {
    check_remote(expect![[r#"
        given restart binds=1; lead; list; engine connects; node n1; pod p,q on=n1; engine accepts
        engine preempts p; engine preempts q
          => event on p, Preempted: for another
          => mark p: for another
          => event on q, Preempted: for another
        # A request counts until it is answered.
        delete pod p
          => engine: release p of job as Preempted
        evict p written
          => mark q: for another
    "#]]);
}

#[test]
fn a_victim_with_no_bind_sent_is_asked_for_again() {
    check_remote(expect![[r#"
        given restart binds=1; lead; list; engine connects; node n1; pod first,p; engine accepts
        given engine places first on n1; engine places p on n1
        engine preempts p; bound first; wait 1s; show nodes
          => event on p, Preempted: for another
          => engine: release p of job as Preempted
          => p waits, SchedulerError: the engine gave up the pod before it was bound
          => event on first, Scheduled: Successfully assigned default/first to n1
          => at 1s, engine: ask p.1 of job cpu=1 class=2
          => n1 is charged cpu=1
    "#]]);
}

#[test]
fn nothing_is_deleted_for_a_retired_key_or_a_foreign_pod() {
    check_remote(expect![[r#"
        given node n1; pod p on=n1; engine accepts; pod f foreign on=n1; engine releases p as StoppedByShim
        engine preempts p; engine preempts p.2; engine spares p
          => engine: release p of job as Preempted
          => engine: release p.2 of nobody as Preempted
        engine preempts f; engine spares f.1
          => engine: release f of nobody as Preempted
          => engine: release f of nobody
          => engine: record f.1 of nobody cpu=1 on n1
    "#]]);
}

#[test]
fn nothing_is_deleted_while_a_list_is_under_way() {
    check_remote(expect![[r#"
        given node n1; pod p on=n1; engine accepts; begin pods
        engine preempts p; wait 5s
          => event on p, Preempted: for another
        list pods
          => mark p: for another
    "#]]);
}

#[test]
fn a_lost_engine_or_lead_ends_an_eviction() {
    check_remote(expect![[r#"
        given node n1; pod p on=n1; engine accepts; pod q on=n1; engine preempts p
        engine is lost; evict p written; wait 5s
        given engine connects; engine accepts; engine preempts q
        follow; evict q written; engine preempts p; wait 5s
    "#]]);
}

#[test]
fn a_released_key_ends_its_eviction() {
    check_remote(expect![[r#"
        given node n1; pod p on=n1; engine accepts; engine preempts p
        node n1'; engine accepts; evict p written
          => engine: release p of job
          => engine: remove n1
          => engine: create n1 cpu=4
          => engine: record p.1 of job cpu=1 on n1
          => engine: open n1
        given engine preempts p.1
        engine calls job Failed; evict p written
          => engine: remove app job
          => engine: release p.1 of job
          => engine: record p.2 of nobody cpu=1 on n1
    "#]]);
}

#[test]
fn a_resized_victim_keeps_its_key_and_its_eviction() {
    check_remote(expect![[r#"
        given node n1; pod p on=n1; engine accepts; engine preempts p
        pod p cpu=2 annotation.allow-preemption=false; evict p written
          => engine: record p of job cpu=2 on n1
          => delete p
        delete pod p
          => engine: release p of job as Preempted
    "#]]);
}

#[test]
fn a_spared_pod_gets_an_event() {
    check_remote(expect![[r#"
        given node n1; pod p on=n1; engine accepts
        engine spares p; wait 100s
          => event on p, Spared: the cap is\n0
    "#]]);
}
