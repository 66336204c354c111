//! Leader changes, and the lists and recovery that follow them.

use expect_test::expect;

use crate::fixture::{check, check_remote};

#[test]
fn readiness_names_what_is_missing() {
    check_remote(expect![[r#"
        missed node n1; restart; show readiness
          => not leading
        lead; show readiness
          => waiting for the list of pods
        list pods; show readiness
          => waiting for the list of nodes
        list nodes; show readiness
          => waiting for the list of namespaces
        list; show readiness
          => not connected to the engine
        engine connects; show readiness
          => engine: create n1 cpu=4
          => charging the pods that already run
        engine accepts; show readiness
          => engine: open n1
          => ready
    "#]]);
}

#[test]
fn recovery_sends_what_runs_before_it_opens_a_node_or_asks() {
    check_remote(expect![[r#"
        missed node n1,n2; missed pod running on=n1; missed pod other foreign on=n2; missed pod pending
        restart; lead; engine connects; list
          => engine: create n1 cpu=4
          => engine: create n2 cpu=4
          => engine: add app job forced
        engine accepts app job; engine accepts node n1; show pods
          => engine: record running of job cpu=1 on n1
          => other Bound(n2), pending Waiting, running Bound(n1)
        delete node n1
          => engine: release running of job
          => engine: remove n1
        engine accepts node n2
          => engine: record other of nobody cpu=1 on n2
          => engine: ask pending of job cpu=1 class=1
          => engine: open n2
    "#]]);
}

#[test]
fn a_follower_observes_and_writes_nothing() {
    check(expect![[r#"
        restart; list; node n1; pod p; pod odd workload-ref; pod running on=n1; wait 600s
        show readiness pods wake
          => not leading
          => p Waiting, odd Waiting, running Bound(n1)
          => idle
    "#]]);
}

#[test]
fn a_follower_speaks_to_no_engine() {
    check_remote(expect![[r#"
        restart; engine connects; list; node n1; pod p; engine places p on n1
    "#]]);
}

#[test]
fn lists_from_before_the_lead_do_not_count() {
    check(expect![[r#"
        restart; list; node n1; pod p; pod odd workload-ref; begin pods
        lead; end pods; list nodes; list namespaces; show readiness
          => waiting for the list of pods
        list
          => odd waits, Unsupported: Alicorn does not support workloadRef; name a PodGroup in schedulingGroup
          => bind p to n1
    "#]]);
}

#[test]
fn a_deposed_leader_falls_silent_and_remembers_unknown_outcomes() {
    check(expect![[r#"
        restart binds=3; lead; list; node n1; pod landed,refused,doubtful,in-line
          => bind landed to n1
          => bind refused to n1
          => bind doubtful to n1
        follow; bound landed; answer refused refused; answer doubtful unknown; wait 10s
        show pods
          => landed Bound(n1), refused Waiting, doubtful Binding(n1), in-line Waiting
        lead; list
          => bind doubtful to n1
          => bind refused to n1
          => bind in-line to n1
    "#]]);
}

#[test]
fn an_unknown_outcome_outlives_a_change_of_role() {
    check(expect![[r#"
        given node n1; pod p cpu=4; follow; answer p unknown; pod rival cpu=4; wait 100s
        lead; list
          => read p
          => rival waits, Unschedulable: 0/1 nodes are available: 1 Insufficient cpu.
        read p assigned; show nodes
          => n1 is charged cpu=4, has nothing free, holds p, is kept for rival
    "#]]);
}

#[test]
fn a_relist_forgets_what_it_leaves_out() {
    check(expect![[r#"
        given node n1,n2; namespace team; pod stays,goes on=n1
        missed delete pod goes; missed delete node n2; missed delete namespace team; missed pod new on=n1
        list; show pods nodes
          => stays Bound(n1), new Bound(n1)
          => n1 is charged cpu=2, has cpu=2 free, holds new, holds stays
        pod p in=team; show pods
          => stays Bound(n1), new Bound(n1), p Waiting
    "#]]);
}

#[test]
fn a_relist_that_changes_nothing_says_nothing() {
    check_remote(expect![[r#"
        given node n1; pod running on=n1; pod asked; engine accepts
        list
    "#]]);
}

#[test]
fn nothing_is_bound_during_a_relist() {
    check(expect![[r#"
        given restart binds=1; lead; list; node n1; pod a,in-line
        begin nodes; answer a assigned; pod new; show readiness wake
          => waiting for the list of nodes
          => idle
        node n1; end nodes; answer in-line assigned
          => bind in-line to n1
          => bind new to n1
    "#]]);
}

#[test]
fn a_list_that_starts_again_forgets_nothing_by_it() {
    check(expect![[r#"
        given node n1; pod a,b on=n1
        begin pods; pod a; begin pods; pod b; show pods
          => a Bound(n1), b Bound(n1)
        end pods; show pods
          => b Bound(n1)
        end pods; show readiness
          => ready
    "#]]);
}

#[test]
fn a_restart_charges_a_bind_that_its_predecessor_sent() {
    check(expect![[r#"
        node n1; pod p cpu=3; missed pod p on=n1; missed pod q cpu=2
          => bind p to n1
        restart; lead; list
          => q waits, Unschedulable: 0/1 nodes are available: 1 Insufficient cpu.
        show nodes queues
          => n1 is charged cpu=3, has cpu=1 free, holds p, is kept for q
          => root has cpu=3, wants cpu=2
          => root.default has cpu=3, wants cpu=2
    "#]]);
}

#[test]
fn whatever_is_known_keeps_the_state_from_being_vacant() {
    check(expect![[r#"
        restart; show vacancy
          => vacant
        pod orphan foreign on=n1; show vacancy; delete pod orphan; show vacancy
          => not vacant
          => vacant
        node n1; show vacancy; delete node n1; show vacancy
          => not vacant
          => vacant
        lead; list; show vacancy
          => not vacant
        node n1; pod p; delete pod p; delete node n1; delete namespace default; wait 600s; show vacancy
          => bind p to n1
          => not vacant
        answer p refused; show vacancy
          => vacant
    "#]]);
}

#[test]
fn nothing_is_registered_from_a_partial_list() {
    check_remote(expect![[r#"
        given pod p; engine rejects app job; node n1; engine rejects node n1
        begin pods; node n2; wait 10s; show wake
          => idle
        pod p; end pods
          => engine: create n1 cpu=4
          => engine: create n2 cpu=4
          => engine: add app job
    "#]]);
}

#[test]
fn a_rejection_is_not_reported_before_recovery_is_over() {
    check_remote(expect![[r#"
        given missed node n1; missed pod p; restart; lead; engine connects; list
        engine rejects app job
        engine accepts node n1
          => p waits, ApplicationRejected: application job was rejected: no
          => engine: open n1
    "#]]);
}

#[test]
fn a_shutdown_starts_no_request_and_the_next_process_does_the_rest() {
    check(expect![[r#"
        given node n1; pod early; pod gang groups=w:1 group=w app=g
        shut down; pod late; taken by finished; wait 10s
        bound early
          => event on early, Scheduled: Successfully assigned default/early to n1
        restart; lead; list
          => event on gang, CreatingPlaceholders: application g gets 1 placeholders
          => gang waits, WaitingForGang: application g waits until all 1 of its placeholders are bound
          => create w0
          => bind late to n1
    "#]]);
}
