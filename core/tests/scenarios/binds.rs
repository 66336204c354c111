//! What each outcome of a bind proves, and the queue of pods that wait to be bound.

use expect_test::expect;

use crate::fixture::{check, check_remote};

#[test]
fn a_refused_pod_gives_its_room_to_the_next_at_once() {
    check(expect![[r#"
        node n1; pod first cpu=4 priority=9; pod second cpu=4
          => bind first to n1
          => second waits, Unschedulable: 0/1 nodes are available: 1 Insufficient cpu.
        answer first refused
          => first waits, SchedulerError: the bind was refused: forbidden
          => bind second to n1
        wait 1s; show pods
          => at 1s, first waits, Unschedulable: 0/1 nodes are available: 1 Insufficient cpu.
          => first Asked, second Binding(n1)
    "#]]);
}

#[test]
fn back_off_doubles_up_to_a_minute() {
    check(expect![[r#"
        given node n1; pod p
        answer p refused; wait 1s
          => p waits, SchedulerError: the bind was refused: forbidden
          => at 1s, bind p to n1
        given answer p refused
        wait 2s
          => at 3s, bind p to n1
        given answer p refused
        wait 4s
          => at 7s, bind p to n1
        given answer p refused
        wait 8s
          => at 15s, bind p to n1
        given answer p refused
        wait 16s
          => at 31s, bind p to n1
        given answer p refused
        wait 32s
          => at 63s, bind p to n1
        given answer p refused
        wait 60s
          => at 123s, bind p to n1
        given answer p refused
        wait 60s
          => at 183s, bind p to n1
    "#]]);
}

#[test]
fn a_change_to_the_pod_does_not_cut_its_back_off_short() {
    check(expect![[r#"
        given node n1; pod p; answer p refused
        wait 0.999s; pod p label.a=b; show pods wake
          => p Waiting
          => at 1s
        wait 0.001s
          => at 1s, bind p to n1
    "#]]);
}

#[test]
fn an_unknown_bind_keeps_its_room_and_is_sent_to_the_same_node() {
    check(expect![[r#"
        node n2; pod p cpu=4; answer p unknown; node n1 cpu=8; show pods nodes
          => bind p to n2
          => p Binding(n2)
          => n1 is charged nothing, has cpu=8 free
          => n2 is charged cpu=4, has nothing free, holds p
        wait 0.5s; pod p label.a=b; wait 0.5s
          => at 1s, bind p to n2
        answer p assigned; wait 600s; show pods
          => p Binding(n2)
    "#]]);
}

#[test]
fn after_four_unknowns_a_read_decides() {
    check(expect![[r#"
        node n1; pod p; answer p unknown
          => bind p to n1
        wait 1s; answer p unknown; wait 2s; answer p unknown; wait 4s; answer p unknown
          => at 1s, bind p to n1
          => at 3s, bind p to n1
          => at 7s, bind p to n1
        wait 100s; show nodes
          => at 47s, read p
          => n1 is charged cpu=1, has cpu=3 free, holds p
        read p unassigned; show nodes
          => p waits, SchedulerError: the bind failed: timed out
          => n1 is charged nothing, has cpu=4 free
        wait 1s
          => at 108s, bind p to n1
    "#]]);
}

#[test]
fn a_later_refusal_proves_nothing() {
    check(expect![[r#"
        node n1; pod p cpu=4; answer p unknown; pod rival cpu=4
          => bind p to n1
          => rival waits, Unschedulable: 0/1 nodes are available: 1 Insufficient cpu.
        wait 1s; answer p refused; wait 2s; answer p refused; wait 4s; answer p refused
          => at 1s, bind p to n1
          => at 3s, bind p to n1
          => at 7s, bind p to n1
        wait 8s; answer p refused; wait 16s; answer p refused; show pods
          => at 15s, bind p to n1
          => at 31s, bind p to n1
          => p Binding(n1), rival Asked
        # The read comes 40 s after the unknown outcome, not after the last refusal.
        wait 9s
          => at 40s, read p
        read p gone
          => p waits, SchedulerError: the bind failed: timed out
          => bind rival to n1
    "#]]);
}

#[test]
fn a_read_that_fails_is_repeated_with_back_off() {
    check(expect![[r#"
        given node n1; pod p; answer p unknown; node n1 cordoned
        wait 40s; read p failed; wait 2s; read p failed; wait 4s
          => at 40s, read p
          => at 42s, read p
          => at 46s, read p
        read p assigned; wait 600s; show pods nodes
          => p Binding(n1)
          => n1 is charged cpu=1, has cpu=3 free, is drained, holds p
    "#]]);
}

#[test]
fn a_bind_of_unknown_outcome_is_not_repeated_onto_a_node_that_no_longer_fits() {
    check(expect![[r#"
        node n1; pod p cpu=4; answer p unknown; pod f foreign on=n1
          => bind p to n1
        wait 40s; show nodes
          => at 40s, read p
          => n1 is charged cpu=5, has cpu=-1 free, holds foreign f, holds p
        read p unassigned; show nodes
          => p waits, SchedulerError: the bind failed: timed out
          => n1 is charged cpu=1, has cpu=3 free, holds foreign f
    "#]]);
}

#[test]
fn the_watch_resolves_an_unknown_outcome() {
    check(expect![[r#"
        node n1; pod p; answer p unknown
          => bind p to n1
        pod p on=n1; wait 600s
          => event on p, Scheduled: Successfully assigned default/p to n1
    "#]]);
}

#[test]
fn an_answer_that_the_watch_overtook_changes_nothing() {
    check(expect![[r#"
        node n1; pod p; pod p on=n1
          => bind p to n1
          => event on p, Scheduled: Successfully assigned default/p to n1
        answer p unknown; wait 600s; show pods
          => p Bound(n1)
    "#]]);
}

#[test]
fn no_more_binds_are_in_flight_than_the_window_holds() {
    check(expect![[r#"
        restart binds=2; lead; list; node n1; pod a,b,c,d; show pods wake
          => bind a to n1
          => bind b to n1
          => a Binding(n1), b Binding(n1), c Allocated(n1), d Allocated(n1)
          => idle
        answer b assigned
          => bind c to n1
        # A request holds its place until it is answered, whatever becomes of its pod.
        delete pod a
        answer a refused
          => bind d to n1
    "#]]);
}

#[test]
fn a_pod_in_line_is_checked_again_when_its_turn_comes() {
    check(expect![[r#"
        restart binds=1; lead; list; node n1; pod a,b,c; pod b label.a=b
          => bind a to n1
        node n1 taint=new:NoSchedule; answer a assigned
          => b waits, SchedulerError: node n1 was chosen, but does not fit: node(s) had untolerated taint(s)
          => c waits, SchedulerError: node n1 was chosen, but does not fit: node(s) had untolerated taint(s)
        show pods nodes
          => a Binding(n1), b Waiting, c Waiting
          => n1 is charged cpu=1, has cpu=3 free, holds a
    "#]]);
}

#[test]
fn a_pod_in_line_does_not_bind_into_room_that_was_taken() {
    check(expect![[r#"
        restart binds=1; lead; list; node n1 cpu=3; pod a,b,c
          => bind a to n1
        pod f foreign on=n1; answer a assigned
          => b waits, SchedulerError: node n1 was chosen, but does not fit: Insufficient cpu
          => bind c to n1
    "#]]);
}

#[test]
fn a_pod_in_line_is_asked_for_again_if_it_or_its_node_changes() {
    check_remote(expect![[r#"
        given restart binds=1; lead; engine connects; list; node n1,n2; pod a,b,c; engine accepts
        engine places a on n1; engine places b on n1; engine places c on n2
          => bind a to n1
        pod b cpu=2
          => engine: release b of job
          => engine: ask b.1 of job cpu=2 class=1
        delete node n2
          => engine: release c of job
          => engine: ask c.1 of job cpu=1 class=1
          => engine: remove n2
        answer a assigned; show pods
          => a Binding(n1), b Asked, c Asked
    "#]]);
}

#[test]
fn a_repeated_bind_takes_its_turn_in_line() {
    check(expect![[r#"
        restart binds=1; lead; list; node n1; pod a,b,c; answer a unknown
          => bind a to n1
          => bind b to n1
        wait 1s; pod d
        answer b assigned; answer c assigned; answer a assigned
          => bind c to n1
          => bind a to n1
          => bind d to n1
    "#]]);
}

#[test]
fn an_answer_counts_only_for_its_own_attempt() {
    check(expect![[r#"
        # A faulty list leaves the pod out, so that it is forgotten and met again.
        node n1; pod p; begin pods; end pods; pod p
          => bind p to n1
          => bind p to n1
        answer p refused; show pods
          => p Binding(n1)
        answer p refused
          => p waits, SchedulerError: the bind was refused: forbidden
    "#]]);
}

#[test]
fn a_flaw_that_appeared_during_the_bind_is_the_reason_given() {
    check(expect![[r#"
        given node n1; pod p; pod p cpu=lots
        answer p refused; wait 100s
          => p waits, InvalidPod: cpu `lots` is not a quantity
    "#]]);
}
