//! An application lasts as long as it has pods, across rejections and completions.

use expect_test::expect;

use crate::fixture::{check, check_remote};

#[test]
fn an_application_is_added_once_with_its_first_pods_settings() {
    check_remote(expect![[r#"
        namespace team annotation.parentqueue=root.teams
        pod first in=team queue=root.a user=ann secret=key; pod second in=team queue=root.b user=bob
          => engine: add app job queue=root.a user=ann imagePullSecrets=key namespace=team namespace.parentqueue=root.teams
        engine accepts
          => engine: ask first of job cpu=1 class=1
          => engine: ask second of job cpu=1 class=1
          => event on second, InvalidPod: the queue `root.b` is ignored: the first pod of application job decides, and named `root.a`
        pod third in=team queue=root.c
          => engine: ask third of job cpu=1 class=1
          => event on third, InvalidPod: the queue `root.c` is ignored: the first pod of application job decides, and named `root.a`
    "#]]);
}

#[test]
fn pods_that_cannot_be_asked_for_make_no_application() {
    check_remote(expect![[r#"
        pod gated gated; pod unsupported workload-ref; pod done on=n1 phase=Succeeded; pod lost in=unseen
          => unsupported waits, Unsupported: Alicorn does not support workloadRef; name a PodGroup in schedulingGroup
    "#]]);
}

#[test]
fn an_idle_application_completes_after_30_seconds() {
    check(expect![[r#"
        given node n1; pod p; bound; pod p phase=Succeeded
        wait 29s; show apps
          => job of nobody in root.default
        wait 1s; show apps queues
          => no apps
          => root has nothing, wants nothing
    "#]]);
}

#[test]
fn a_pod_that_comes_before_the_completion_keeps_the_application() {
    check(expect![[r#"
        given node n1; pod first user=ann; bound; delete pod first; wait 29s
        pod second user=bob; wait 100s; show apps
          => bind second to n1
          => job of ann in root.default
    "#]]);
}

#[test]
fn a_pod_that_comes_after_the_completion_makes_it_anew() {
    check(expect![[r#"
        given node n1; pod first user=ann; bound; delete pod first; wait 30s
        pod second user=bob; wait 5s; show apps
          => at 31s, bind second to n1
          => job of bob in root.default
    "#]]);
}

#[test]
fn an_application_that_the_engine_keeps_is_removed_after_a_minute_idle() {
    check_remote(expect![[r#"
        given pod p,q; engine accepts
        delete pod p; wait 10s; delete pod q; wait 59s
          => engine: release p of job
          => engine: release q of job
        pod r; wait 10s; delete pod r
          => engine: ask r of job cpu=1 class=2
          => engine: release r of job
        wait 100s
          => at 139s, engine: remove app job
    "#]]);
}

#[test]
fn an_application_that_is_idle_again_lingers_anew() {
    check_remote(expect![[r#"
        given pod p; engine accepts; delete pod p; wait 30s; pod q; delete pod q
        wait 100s
          => at 90s, engine: remove app job
    "#]]);
}

#[test]
fn a_rejection_is_reported_and_retried_with_back_off() {
    check_remote(expect![[r#"
        pod p; engine rejects app job
          => engine: add app job
          => p waits, ApplicationRejected: application job was rejected: no
        pod q
          => q waits, ApplicationRejected: application job was rejected: no
        wait 1s; engine rejects app job; wait 2s; engine rejects app job; wait 4s
          => at 1s, engine: add app job
          => at 3s, engine: add app job
          => at 7s, engine: add app job
        engine accepts
          => engine: ask p of job cpu=1 class=1
          => engine: ask q of job cpu=1 class=1
    "#]]);
}

#[test]
fn a_rejected_application_is_retried_at_once_on_a_reload() {
    check(expect![[r#"
        queue root.a; node n1; pod p queue=root.b; wait 100s
          => p waits, ApplicationRejected: application job was rejected: no placement rule matched: queue root.b does not exist
        queue root.b
          => bind p to n1
    "#]]);
}

#[test]
fn a_rejected_application_is_retried_at_once_when_its_oldest_pod_goes() {
    check(expect![[r#"
        queue root.a; node n1; pod typo queue=root.b; pod right queue=root.a
          => typo waits, ApplicationRejected: application job was rejected: no placement rule matched: queue root.b does not exist
          => right waits, ApplicationRejected: application job was rejected: no placement rule matched: queue root.b does not exist
        delete pod typo
          => bind right to n1
    "#]]);
}

#[test]
fn a_rejected_application_without_pods_is_forgotten() {
    check_remote(expect![[r#"
        given pod p; engine rejects app job
        delete pod p; wait 5s
        pod q; engine rejects app job; wait 1s
          => engine: add app job
          => q waits, ApplicationRejected: application job was rejected: no
          => at 6s, engine: add app job
    "#]]);
}

#[test]
fn a_running_application_that_no_rule_places_goes_to_the_recovery_queue() {
    check(expect![[r#"
        queue root.a; node n1; pod running queue=root.gone on=n1; show apps queues
          => job of nobody in root.@recovery@
          => root has cpu=1, wants nothing
          => root.@recovery@ has cpu=1, wants nothing
          => root.a has nothing, wants nothing
        pod intruder app=other queue=root.@recovery@
          => intruder waits, ApplicationRejected: application other was rejected: no placement rule matched: queue root.@recovery@ takes only applications that already run
    "#]]);
}

#[test]
fn an_application_is_forced_only_while_it_has_a_running_pod() {
    check_remote(expect![[r#"
        given node n1; engine accepts; pod pending; engine rejects app job
        pod running on=n1
          => engine: record running of nobody cpu=1 on n1
          => engine: add app job forced
        engine rejects app job
        delete pod running
          => engine: release running of nobody
          => engine: add app job
    "#]]);
}

#[test]
fn an_application_that_runs_its_course_again_and_again_rests_no_longer() {
    check_remote(expect![[r#"
        given pod p; engine accepts
        given wait 30s; engine calls job Completed; wait 1s; engine accepts
        given wait 30s; engine calls job Completed; wait 1s; engine accepts
        given wait 30s; engine calls job Completed
        wait 1s
          => at 93s, engine: add app job
    "#]]);
}

#[test]
fn a_running_pod_takes_room_as_foreign_until_its_application_is_accepted() {
    check_remote(expect![[r#"
        given node n1; engine accepts
        pod p on=n1
          => engine: add app job forced
        engine rejects app job
          => engine: record p of nobody cpu=1 on n1
        wait 1s; engine accepts
          => at 1s, engine: add app job forced
          => engine: release p of nobody
          => engine: record p.1 of job cpu=1 on n1
    "#]]);
}

#[test]
fn a_stray_answer_changes_nothing() {
    check_remote(expect![[r#"
        given pod p; engine accepts
        engine rejects app job; engine accepts app job; engine accepts app unheard-of; wait 5s
        engine calls job Running; engine calls job Completing; show pods
          => p Asked
    "#]]);
}

#[test]
fn an_application_that_keeps_ending_rests_longer_each_time() {
    check_remote(expect![[r#"
        given pod p; engine accepts
        engine calls job Failed; wait 1s; engine accepts
          => engine: remove app job
          => engine: release p of job
          => at 1s, engine: add app job
          => engine: ask p.1 of job cpu=1 class=2
        engine calls job Completed; wait 2s; engine accepts
          => engine: remove app job
          => engine: release p.1 of job
          => at 3s, engine: add app job
          => engine: ask p.2 of job cpu=1 class=3
        engine calls job Completed; engine calls job Completed; wait 4s
          => engine: remove app job
          => engine: release p.2 of job
          => at 7s, engine: add app job
    "#]]);
}

#[test]
fn a_running_pod_takes_room_as_foreign_while_its_applications_id_rests() {
    check(expect![[r#"
        given node n1; node n2 cpu=1; pod first; bound; delete pod first; wait 30s
        pod crossing on=n1 cpu=4; pod rival app=other
          => bind rival to n2
    "#]]);
}

#[test]
fn a_repeated_rejection_is_reported_only_if_its_reason_is_new() {
    check(expect![[r#"
        queue root.a; pod p queue=root.b; wait 100s
          => p waits, ApplicationRejected: application job was rejected: no placement rule matched: queue root.b does not exist
        queue root.b parent
          => p waits, ApplicationRejected: application job was rejected: no placement rule matched: queue root.b is a parent, and only leaves take applications
    "#]]);
}

#[test]
fn an_acceptance_ends_the_back_off() {
    check_remote(expect![[r#"
        given pod p; engine rejects app job; wait 1s; engine rejects app job; wait 2s; engine accepts
        given engine calls job Completed; wait 1s; engine rejects app job
        wait 5s
          => at 5s, engine: add app job
    "#]]);
}

#[test]
fn news_of_a_completion_replaces_a_rejections_back_off() {
    check_remote(expect![[r#"
        given pod p; engine rejects app job; wait 0.5s
        engine calls job Completed; wait 5s
          => at 1.5s, engine: add app job
    "#]]);
}

#[test]
fn a_gated_pod_can_be_the_oldest_but_keeps_no_application_alive() {
    check_remote(expect![[r#"
        pod driver gated queue=root.drivers; pod executor queue=root.executors; engine accepts
          => engine: add app job queue=root.drivers
          => engine: ask executor of job cpu=1 class=1
          => event on executor, InvalidPod: the queue `root.executors` is ignored: the first pod of application job decides, and named `root.drivers`
        delete pod executor; wait 100s
          => engine: release executor of job
          => at 60s, engine: remove app job
    "#]]);
}

#[test]
fn an_application_that_only_gated_pods_are_left_in_is_removed_on_acceptance() {
    check_remote(expect![[r#"
        pod gated gated; pod p; delete pod p
          => engine: add app job
        engine accepts; wait 100s
          => engine: remove app job
    "#]]);
}
