//! A pod is chosen as a victim while its bind is on its way.

use expect_test::expect;

use crate::fixture::check_remote;

/// kueue#11480. The bind lands after the choice, so the victim has to go.
#[test]
fn f30_a_victim_whose_bind_lands_is_deleted() {
    check_remote(expect![[r#"
        given node n1; pod p; engine accepts; engine places p on n1
        engine preempts p; wait 5s
          => event on p, Preempted: for another
        bound p; evict p written
          => event on p, Scheduled: Successfully assigned default/p to n1
          => mark p: for another
          => delete p
        delete pod p
          => engine: release p of job as Preempted
    "#]]);
}

/// kueue#11480. The same, with a bind that was given up for lost.
#[test]
fn f30_a_victim_whose_bind_lands_late_is_deleted() {
    check_remote(expect![[r#"
        given node n1; pod p; engine accepts; engine places p on n1; answer p unknown
        engine preempts p; wait 30s; show nodes
          => event on p, Preempted: for another
          => n1 is charged cpu=1
        pod p on=n1; evict p written
          => event on p, Scheduled: Successfully assigned default/p to n1
          => mark p: for another
          => delete p
    "#]]);
}

/// kueue#11480. The bind never lands, so the room is handed over and the pod lives.
#[test]
fn f30_a_victim_whose_bind_fails_is_confirmed_and_asked_for_again() {
    check_remote(expect![[r#"
        given node n1; pod p; engine accepts; engine places p on n1; pod q; engine places q on n1; engine preempts p; engine preempts q
        answer p refused; answer q unknown; wait 40s
          => engine: release p of job as Preempted
          => p waits, SchedulerError: the bind was refused: forbidden
          => at 1s, engine: ask p.1 of job cpu=1 class=1
          => at 40s, read q
        read q unassigned; show nodes
          => engine: release q of job as Preempted
          => q waits, SchedulerError: the bind failed: timed out
          => n1 is charged nothing
    "#]]);
}
