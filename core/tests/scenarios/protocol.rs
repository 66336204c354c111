//! A remote engine's replies may be late, repeated or wrong, and its streams overtake each other.

use expect_test::expect;

use crate::fixture::check_remote;

#[test]
fn nothing_overtakes_its_node_or_application() {
    check_remote(expect![[r#"
        node n1; pod running on=n1; pod pending
          => engine: create n1 cpu=4
          => engine: add app job forced
        engine accepts app job
          => engine: ask pending of job cpu=1 class=1
        engine accepts node n1
          => engine: record running of job cpu=1 on n1
          => engine: open n1
    "#]]);
}

#[test]
fn an_ask_that_crosses_the_completion_is_rejected_and_sent_again() {
    check_remote(expect![[r#"
        given pod p,q; engine accepts
        engine lacks app of p
          => engine: remove app job
          => engine: release p of job
          => engine: release q of job
        engine lacks app of q; engine calls job Completed
        wait 1s; engine accepts
          => at 1s, engine: add app job
          => engine: ask p.1 of job cpu=1 class=2
          => engine: ask q.1 of job cpu=1 class=2
    "#]]);
}

#[test]
fn an_ask_lost_to_the_completion_is_sent_again_past_a_refusal_as_a_duplicate() {
    check_remote(expect![[r#"
        given pod p; engine accepts
        engine calls job Completed
          => engine: remove app job
          => engine: release p of job
        wait 1s; engine rejects app job; wait 1s; engine accepts
          => at 1s, engine: add app job
          => p waits, ApplicationRejected: application job was rejected: no
          => at 2s, engine: add app job
          => engine: ask p.1 of job cpu=1 class=2
    "#]]);
}

#[test]
fn late_news_of_a_completion_prolongs_the_rest() {
    check_remote(expect![[r#"
        given pod p; engine accepts; engine calls job Completed
        wait 0.5s; engine calls job Completed; wait 2s
          => at 1.5s, engine: add app job
    "#]]);
}

#[test]
fn a_completion_during_the_adding_has_it_removed_and_added_again() {
    check_remote(expect![[r#"
        pod p; engine calls job Completed
          => engine: add app job
        engine accepts; wait 1s
          => engine: remove app job
          => at 1s, engine: add app job
        engine accepts
          => engine: ask p of job cpu=1 class=1
    "#]]);
}

#[test]
fn a_completion_during_a_failed_adding_has_the_id_rest() {
    check_remote(expect![[r#"
        given pod p; engine rejects app job; wait 1s
        engine calls job Completed; engine rejects app job; wait 5s
          => at 2s, engine: add app job
    "#]]);
}

#[test]
fn a_completion_of_an_unknown_application_has_the_id_rest() {
    check_remote(expect![[r#"
        engine calls job Completed; pod p; wait 5s
          => at 1s, engine: add app job
    "#]]);
}

#[test]
fn running_pods_keep_their_room_while_their_application_is_away() {
    check_remote(expect![[r#"
        given node n1; pod p on=n1; engine accepts
        engine calls job Completed
          => engine: remove app job
          => engine: release p of job
          => engine: record p.1 of nobody cpu=1 on n1
        wait 1s; engine accepts
          => at 1s, engine: add app job forced
          => engine: release p.1 of nobody
          => engine: record p.2 of job cpu=1 on n1
    "#]]);
}

#[test]
fn a_placement_of_an_unknown_pod_is_handed_back() {
    check_remote(expect![[r#"
        given node n1; engine accepts
        engine places ghost on n1
          => engine: release ghost of job
    "#]]);
}

#[test]
fn a_placement_on_an_unknown_node_is_handed_back() {
    check_remote(expect![[r#"
        given node n1; pod p; engine accepts; delete node n1
        engine places p on n1
          => engine: release p of job
          => p waits, SchedulerError: node n1 was chosen, but does not fit: node(s) no longer exist
        wait 1s
          => at 1s, engine: ask p.1 of job cpu=1 class=2
    "#]]);
}

#[test]
fn a_placement_on_a_node_since_replaced_is_handed_back() {
    check_remote(expect![[r#"
        given node n1; pod p; engine accepts; node n1'
        engine places p on n1
          => engine: release p of job
          => p waits, SchedulerError: node n1 was chosen, but does not fit: the node has been replaced
    "#]]);
}

#[test]
fn a_placement_that_does_not_fit_is_handed_back() {
    check_remote(expect![[r#"
        given node n1; pod a,b cpu=3; engine accepts
        engine places a on n1; engine places b on n1
          => bind a to n1
          => engine: release b of job
          => b waits, SchedulerError: node n1 was chosen, but does not fit: Insufficient cpu
    "#]]);
}

#[test]
fn replies_about_an_earlier_round_are_not_taken_for_the_present_one() {
    check_remote(expect![[r#"
        given node n1,n2; pod p; engine accepts; engine places p on n1; answer p refused; wait 1s
        engine releases p as StoppedByShim; engine rejects p; engine lacks nodes for p
        engine places p on n1
          => engine: release p of job
        engine places p.1 on n2
          => bind p to n2
    "#]]);
}

#[test]
fn a_repeated_placement_changes_nothing_and_a_different_one_is_corrected() {
    check_remote(expect![[r#"
        given node n1,n2; pod p; engine accepts; engine places p on n1
        engine places p on n1; engine lacks nodes for p
        engine places p on n2; show pods
          => engine: release p of job
          => engine: record p.1 of job cpu=1 on n1
          => p Binding(n1)
    "#]]);
}

#[test]
fn an_ask_that_the_engine_rejects_or_drops_backs_off() {
    check_remote(expect![[r#"
        given pod p; engine accepts
        engine rejects p; wait 1s
          => engine: release p of job
          => p waits, SchedulerError: the engine rejected the pod: no
          => at 1s, engine: ask p.1 of job cpu=1 class=2
        engine releases p.1 as Timeout; wait 2s
          => event on p, TimedOut: timed out by the engine
          => engine: release p.1 of job as Timeout
          => engine: release p.1 of job
          => p waits, SchedulerError: the engine gave up the pod before it was bound
          => at 3s, engine: ask p.2 of job cpu=1 class=3
    "#]]);
}

#[test]
fn a_replacement_that_is_not_under_way_is_never_confirmed() {
    check_remote(expect![[r#"
        given node n1; pod p on=n1; engine accepts
        engine releases p as PlaceholderReplaced
          => engine: release p of job
          => engine: record p.1 of job cpu=1 on n1
    "#]]);
}

#[test]
fn an_engine_that_keeps_rejecting_a_running_pod_is_not_pressed() {
    check_remote(expect![[r#"
        given node n1; pod f foreign on=n1; engine accepts
        engine rejects f
          => warning: the engine rejected the running pod default/f: no
          => engine: release f of nobody
          => engine: record f.1 of nobody cpu=1 on n1
        engine rejects f.1; pod f cpu=2; wait 2s
          => warning: the engine rejected the running pod default/f: no
          => engine: release f.1 of nobody
          => at 2s, engine: record f.2 of nobody cpu=2 on n1
        engine rejects f.2; wait 4s; show nodes
          => warning: the engine rejected the running pod default/f: no
          => engine: release f.2 of nobody
          => at 6s, engine: record f.3 of nobody cpu=2 on n1
          => n1 is charged cpu=2
    "#]]);
}

#[test]
fn a_new_engine_is_sent_everything_again() {
    check_remote(expect![[r#"
        given node n1; pod running on=n1; pod binding,asked; engine accepts; engine places binding on n1
        engine is lost; show readiness pods
          => not connected to the engine
          => running Bound(n1), binding Binding(n1), asked Waiting
        node n2; delete pod running; engine places asked on n1; wait 5s
        engine connects; show readiness
          => engine: create n1 cpu=4
          => engine: create n2 cpu=4
          => engine: add app job forced
          => charging the pods that already run
        engine accepts; show readiness
          => engine: record binding of job cpu=1 on n1
          => engine: ask asked of job cpu=1 class=1
          => engine: open n1
          => engine: open n2
          => ready
    "#]]);
}

#[test]
fn fit_counts_placements_that_are_not_yet_bound() {
    check_remote(expect![[r#"
        given node n1,n2; pod a,b port=80; engine accepts
        engine asks b n2,unheard-of,n1
          => fits [n2, n1]
        engine places a on n1; engine asks b n1,n2
          => bind a to n1
          => fits [n2]
        delete pod a
          => engine: release a of job
          => engine: reconsider n1
    "#]]);
}

#[test]
fn fit_answers_in_a_dry_run_and_keeps_no_change() {
    check_remote(expect![[r#"
        given node n1,n2,n3; pod running on=n1 port=80; pod a,b port=80; engine accepts
        engine asks b n1,n2,n3 a@n2
          => fits [n3]
        engine asks b n1,n2,n3 -running
          => fits [n1, n2, n3]
        engine asks b n1,n2,n3 running@n3
          => fits [n1, n2]
        engine asks b n1,n2,n3 a@n2 a@n3
          => fits [n2]
        engine asks b n1,n2,n3 a@n2 -a ghost@n3
          => fits [n2, n3]
        engine asks b n1,n2,n3
          => fits [n2, n3]
    "#]]);
}

#[test]
fn a_class_splits_when_a_label_begins_to_matter() {
    check_remote(expect![[r#"
        given node n1; pod web label.app=web; pod db label.app=db; engine accepts
        pod f foreign on=n1 avoid=app=web/host
          => engine: record f of nobody cpu=1 on n1
          => engine: release web of job
          => engine: ask web.1 of job cpu=1 class=2
          => engine: release db of job
          => engine: ask db.1 of job cpu=1 class=3
        engine asks web.1 n1; engine asks db.1 n1
          => fits []
          => fits [n1]
        delete pod f
          => engine: release f of nobody
          => engine: reconsider class 2
    "#]]);
}

#[test]
fn a_pod_that_was_not_to_be_pressed_is_still_asked_for_on_time() {
    check_remote(expect![[r#"
        given node n1; pod p; engine accepts; engine places p on n1; engine rejects p; engine rejects p.1
        answer p refused; wait 5s
          => p waits, SchedulerError: the bind was refused: forbidden
          => at 1s, engine: ask p.2 of job cpu=1 class=2
    "#]]);
}

#[test]
fn a_running_pod_whose_application_the_engine_lacks_has_it_added_again() {
    check_remote(expect![[r#"
        given node n1; pod p on=n1; engine accepts
        engine lacks app of p
          => engine: remove app job
          => engine: release p of job
          => engine: record p.1 of nobody cpu=1 on n1
        wait 1s
          => at 1s, engine: add app job forced
    "#]]);
}
