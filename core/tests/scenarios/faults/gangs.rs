//! Gangs, placeholders and the sources that describe them.

use expect_test::expect;

use crate::fixture::{check, check_remote};

/// k8shim PR 72.
#[test]
fn f5_one_source_that_fails_stops_no_other() {
    check(expect![[r#"
        given restart; node n1 cpu=6; podgroup g,started min=2; pod running podgroup=started on=n1; pod late podgroup=started
        given pod a,b podgroup=g; pod plain app=plain; lead; list namespaces; list nodes
        begin podgroups; podgroups fail; list sparks; list pods
          => a waits, WaitingForGang: PodGroup default/g is not known: forbidden
          => b waits, WaitingForGang: PodGroup default/g is not known: forbidden
          => bind late to n1
          => bind plain to n1
        show sources nodes
          => Pods: Ready
          => PodGroups: Failed { cause: "forbidden", next_try: Instant(5000) }
          => SparkApplications: Ready
          => VolcanoPodGroups: Listing
          => KubernetesPodGroups: Listing
          => n1 is charged cpu=3, has cpu=3 free, holds late, holds plain, holds running
        list podgroups
          => bind a to n1
          => bind b to n1
    "#]]);
}

/// k8shim PR 72. The same, in the other order.
#[test]
fn f5_nothing_is_bound_while_the_pods_cannot_be_listed() {
    check(expect![[r#"
        given restart; node n1; podgroup g min=2; pod a,b podgroup=g; lead; list namespaces; list nodes
        begin pods; pod a,b podgroup=g; pods fail; list podgroups; sparks fail; show sources
          => Pods: Failed { cause: "forbidden", next_try: Instant(5000) }
          => PodGroups: Ready
          => SparkApplications: Failed { cause: "forbidden", next_try: Instant(5000) }
          => VolcanoPodGroups: Listing
          => KubernetesPodGroups: Listing
        list pods
          => bind a to n1
          => bind b to n1
    "#]]);
}

/// YUNIKORN-528.
#[test]
fn f14_a_second_report_of_a_replacement_changes_nothing() {
    check_remote(expect![[r#"
        given node n1,n2; pod p groups=w:2 group=w; engine accepts; created; engine places w0 on n1; engine places w1 on n2; bound
        engine releases w0 as PlaceholderReplaced; engine releases w0 as PlaceholderReplaced
          => delete w0
        gone; engine releases w0 as PlaceholderReplaced; engine places p on n1
          => engine: release w0 of job as PlaceholderReplaced
          => bind p to n1
        bound; wait 20s; show nodes
          => event on p, Scheduled: Successfully assigned default/p to n1
          => n1 is charged cpu=1
          => n2 is charged cpu=1
    "#]]);
}

/// YUNIKORN-575 and YUNIKORN-686.
#[test]
fn f24_a_restart_makes_no_placeholder_for_a_gang_that_runs_or_has_run() {
    check(expect![[r#"
        given restart; node n1; pod p groups=w:3 group=w hard=10 on=n1; pod q groups=w:3 group=w hard=10
        given pod done app=done groups=w:3 group=w on=n1 phase=Succeeded
        wait 60s; lead; list; bound; wait 60s
          => bind q to n1
          => event on q, Scheduled: Successfully assigned default/q to n1
    "#]]);
}

/// YUNIKORN-854. The node held both the placeholder and the real pod's place.
#[test]
fn f25_a_replacement_whose_node_goes_leaves_an_ordinary_pod() {
    check(expect![[r#"
        given node n1; pod p groups=w:1 group=w; created; bound; node n2
        delete node n1
          => bind p to n2
        gone; bound; show nodes queues
          => event on p, Scheduled: Successfully assigned default/p to n2
          => n2 is charged cpu=1, has cpu=3 free, holds p
          => root has cpu=1, wants nothing
          => root.default has cpu=1, wants nothing
    "#]]);
}

/// YUNIKORN-854. The node may have held only the real pod's place.
#[test]
fn f25_a_replacement_is_not_confirmed_after_a_node_has_gone() {
    check_remote(expect![[r#"
        given node n1,n2; pod p groups=w:1 group=w; engine accepts; created; engine places w0 on n1; bound; engine releases w0 as PlaceholderReplaced
        delete node n2; gone
          => engine: remove n2
          => engine: release w0 of job
        wait 10s; engine places p.1 on n1; show nodes
          => at 10s, engine: release p of job
          => at 10s, engine: ask p.1 of job cpu=1 class=2 group=w
          => bind p to n1
          => n1 is charged cpu=1
    "#]]);
}

/// YUNIKORN-854. The node held only the placeholder.
#[test]
fn f25_a_replacement_may_end_on_another_node() {
    check_remote(expect![[r#"
        given node n1,n2; pod p groups=w:1 group=w; engine accepts; created; engine places w0 on n1; bound; engine releases w0 as PlaceholderReplaced
        delete node n1; engine places p on n2
          => engine: release w0 of job
          => engine: remove n1
          => bind p to n2
        gone; bound; wait 20s; show nodes
          => event on p, Scheduled: Successfully assigned default/p to n2
          => n2 is charged cpu=1
    "#]]);
}

/// YUNIKORN-724 and YUNIKORN-1337.
#[test]
fn f26_a_job_that_is_deleted_takes_its_placeholders_along() {
    check(expect![[r#"
        given node n1 cpu=2; pod p groups=w:3 group=w; created; bound
        delete pod p
          => delete w2
          => delete w1
          => delete w0
        gone; show nodes queues
          => n1 is charged nothing, has cpu=2 free
          => root has nothing, wants nothing
          => root.default has nothing, wants nothing
        wait 61s; show apps
          => no apps
    "#]]);
}

/// YUNIKORN-1242.
#[test]
fn f27_an_extra_pod_does_not_wait_for_another_groups_placeholders() {
    check(expect![[r#"
        given node n1; pod p groups=a:1,b:2 group=a; created; bound; gone; bound
        pod extra group=a
          => bind extra to n1
    "#]]);
}

/// KAI#1968.
#[test]
fn f28_a_gang_that_has_been_satisfied_may_shrink() {
    check(expect![[r#"
        given node n1; podgroup g min=3; pod a,b,c podgroup=g; bound
        pod a,b phase=Succeeded; wait 1000s; pod d podgroup=g; bound
          => bind d to n1
          => event on d, Scheduled: Successfully assigned default/d to n1
        restart; lead; list; pod e podgroup=g; show pods
          => bind e to n1
          => a Ended, b Ended, c Bound(n1), d Bound(n1), e Binding(n1)
    "#]]);
}

/// KAI#1968.
#[test]
fn f28_task_groups_are_not_filled_up_again() {
    check(expect![[r#"
        given node n1; pod a,b groups=w:2 group=w hard=10; created; bound; gone; bound
        pod a phase=Succeeded; wait 60s; pod c groups=w:2 group=w hard=10; show pods
          => bind c to n1
          => a Ended, b Bound(n1), c Binding(n1)
    "#]]);
}

/// YUNIKORN-2141, YUNIKORN-2146 and YUNIKORN-3190.
#[test]
fn f29_only_the_first_release_of_a_placeholder_holds() {
    check_remote(expect![[r#"
        given node n1,n2; pod p groups=w:2 group=w; engine accepts; created; engine places w0 on n1; engine places w1 on n2; bound
        engine releases w0 as PlaceholderReplaced; engine preempts w0; gone
          => delete w0
          => engine: release w0 of job as PlaceholderReplaced
        engine preempts w1; engine releases w1 as PlaceholderReplaced; gone
          => event on w1, Preempted: for another
          => delete w1
          => engine: release w1 of job as Preempted
        wait 10s
          => at 10s, engine: release p of job
          => at 10s, engine: ask p.1 of job cpu=1 class=2 group=w
    "#]]);
}
