//! What the engine learns about pods as victims and as preemptors.

use expect_test::expect;

use crate::fixture::{check, check_remote};

#[test]
fn the_oldest_pod_is_the_originator_whatever_order_a_list_has() {
    check_remote(expect![[r#"
        given node n1; pod driver on=n1; pod a,z; engine accepts
        engine recalls driver,a,z
          => driver originator
          => a
          => z
        given restart; lead; list; engine connects; engine accepts
        engine recalls driver,a,z
          => driver originator
          => a
          => z
    "#]]);
}

#[test]
fn a_daemon_sets_pod_requires_its_node() {
    check_remote(expect![[r#"
        given node n1; pod first; pod pinned,waits require=metadata.name:In:n1; pod runs daemon on=n1
        given pod waits daemon preempts=Never; engine accepts
        engine recalls pinned,waits,runs
          => pinned
          => waits requires=n1 never-preempts
          => runs requires=n1
    "#]]);
}

#[test]
fn a_pods_annotation_beats_its_priority_class() {
    check_remote(expect![[r#"
        given priority shy annotation.allow-preemption=false; priority odd annotation.allow-preemption=False
        given pod first; pod a priority-class=shy; pod b priority-class=shy annotation.allow-preemption=true
        given pod c priority-class=odd; pod d priority-class=missing; pod e annotation.allow-preemption=false
        pod f priority-class=shy annotation.allow-preemption=yes
          => event on f, InvalidPod: yunikorn.apache.org/allow-preemption is ignored: `yes` is not `true` or `false`
        given engine accepts
        engine recalls a,b,c,d,e,f
          => a opts-out
          => b
          => c
          => d
          => e opts-out
          => f opts-out
    "#]]);
}

#[test]
fn a_running_pod_is_sent_again_when_its_priority_class_changes() {
    check_remote(expect![[r#"
        given node n1; pod first; pod p on=n1 priority-class=c; engine accepts
        priority c
        priority c annotation.allow-preemption=false; engine recalls p.1
          => engine: release p of job
          => engine: record p.1 of job cpu=1 on n1
          => p.1 opts-out
        missed delete priority c; list priority; engine recalls p.2
          => engine: release p.1 of job
          => engine: record p.2 of job cpu=1 on n1
          => p.2
    "#]]);
}

#[test]
fn without_the_list_of_classes_pods_are_scheduled_and_taken_to_opt_out() {
    check_remote(expect![[r#"
        given node n1; pod first; pod p on=n1 priority-class=c; restart; lead; list pods; list nodes; list namespaces
        given engine connects; engine accepts
        show readiness; engine recalls first,p
          => ready
          => first originator
          => p opts-out
        list priority; engine recalls p.1
          => engine: release p of job
          => engine: record p.1 of job cpu=1 on n1
          => p.1
        begin priority
    "#]]);
}

#[test]
fn a_budget_is_used_up_in_the_order_given() {
    check_remote(expect![[r#"
        given node n1; pod a,b,c on=n1 label.app=web; pod other on=n1; pod leaving on=n1 label.app=web terminating
        given pod unbound label.app=web; engine accepts; budget web select=app=web allows=1
        engine weighs leaving,unbound,other,c,a
          => [Underway, Allowed, Allowed, Allowed, OverBudget]
        budget web disrupted=c; engine weighs c,a,b
          => [Allowed, Allowed, OverBudget]
        budget web edited; engine weighs a
          => [OverBudget]
        missed delete budget web; list budgets; engine weighs a,b
          => [Allowed, Allowed]
    "#]]);
}

#[test]
fn selectors_are_read_as_the_eviction_api_reads_them() {
    check_remote(expect![[r#"
        given node n1; pod p on=n1; engine accepts
        budget none select=; budget elsewhere in=other; engine weighs p
          => [Allowed]
        budget broken select=a=?; engine weighs p
          => warning: PodDisruptionBudget default/broken cannot be read in full: `?` is not a label value
          => [Allowed]
        budget all; engine weighs p
          => [OverBudget]
        budget all allows=-1; engine weighs p
          => warning: PodDisruptionBudget default/all cannot be read in full: status.disruptionsAllowed: invalid value: integer `-1`, expected u32
          => [OverBudget]
    "#]]);
}

#[test]
fn our_victims_count_until_the_budget_can_have_seen_them_go() {
    check_remote(expect![[r#"
        given node n1; pod a,b,c on=n1; engine accepts; budget all allows=2; engine preempts a
        engine weighs a,b,c
          => [Underway, Allowed, OverBudget]
        given pod a terminating; delete pod a; list budgets
        engine weighs b,c
          => [Allowed, OverBudget]
        budget all allows=1; engine weighs b,c
          => [Allowed, OverBudget]
        # The count may have been restored in the same update that took the victim off it.
        given engine preempts b; delete pod b
        engine weighs c; wait 30s; engine weighs c
          => [OverBudget]
          => [Allowed]
    "#]]);
}

#[test]
fn free_room_counts_towards_what_victims_must_free() {
    check(expect![[r#"
        given queue root.a min.vcore=4; queue root.b; node n1 cpu=4; pod small app=b queue=b; bound
        given pod whole app=a queue=a cpu=4
        wait 30s
          => at 30s, event on small, Preempted: Preempted by default/whole of queue root.a: no unprotected pods of a lower priority would do
          => at 30s, nominate whole for n1
          => at 30s, whole waits, Preempting: waiting for preempted pods to leave, to run on node n1
          => at 30s, mark small: Preempted by default/whole of queue root.a: no unprotected pods of a lower priority would do
    "#]]);
}

#[test]
fn a_gang_spares_a_victim_that_a_later_one_makes_needless() {
    check(expect![[r#"
        given queue root.a min.vcore=4; queue root.b; node n1 cpu=2; node n2 cpu=4; podgroup g min=2
        given pod small app=small queue=b cpu=2 on=n1; pod big app=big queue=b cpu=4 priority=1 on=n2
        given pod a,b app=g podgroup=g queue=a cpu=2 priority=1
        wait 30s
          => at 30s, event on big, Preempted: Preempted by default/a of queue root.a: no unprotected pods of a lower priority would do
          => at 30s, nominate a for n2
          => at 30s, a waits, Preempting: waiting for preempted pods to leave, to run on node n2
          => at 30s, nominate b for n2
          => at 30s, b waits, Preempting: waiting for preempted pods to leave, to run on node n2
          => at 30s, mark big: Preempted by default/a of queue root.a: no unprotected pods of a lower priority would do
    "#]]);
}

#[test]
fn one_victim_on_a_later_node_goes_before_two() {
    check(expect![[r#"
        given queue root.a min.vcore=2; queue root.b; node n1 cpu=2; node n2 cpu=2
        given pod x app=x queue=b on=n1; pod y app=y queue=b on=n1; pod big app=big queue=b cpu=2 on=n2
        given pod p app=a queue=a cpu=2
        wait 30s
          => at 30s, event on big, Preempted: Preempted by default/p of queue root.a: no unprotected pods of a lower priority would do
          => at 30s, nominate p for n2
          => at 30s, p waits, Preempting: waiting for preempted pods to leave, to run on node n2
          => at 30s, mark big: Preempted by default/p of queue root.a: no unprotected pods of a lower priority would do
    "#]]);
}
