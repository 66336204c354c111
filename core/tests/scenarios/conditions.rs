//! The conditions and Events of a pod that waits, and how often they are written.

use expect_test::expect;

use crate::fixture::{check, check_remote};

#[test]
fn a_summary_counts_nodes_by_their_first_failing_filter() {
    check(expect![[r#"
        given node cordoned cordoned cpu=0; node tainted taint=a:NoSchedule; node other-1,other-2
        given node port,small,crowded label.pool=a memory=8 gpu=1; node small cpu=1 memory=1 -gpu
        given node crowded pods=0; pod f foreign on=port port=80
        pod p cpu=2 memory=2 gpu=1 port=80 select=pool=a
          => p waits, Unschedulable: 0/7 nodes are available: 1 Insufficient cpu, 1 Insufficient gpu, 1 Insufficient memory, 1 Too many pods, 1 node(s) didn't have free ports for the requested pod ports, 1 node(s) had untolerated taint(s), 1 node(s) were unschedulable, 2 node(s) didn't match Pod's node affinity/selector.
    "#]]);
}

#[test]
fn a_summary_follows_a_burst_of_node_changes_once() {
    check(expect![[r#"
        pod p cpu=9
          => p waits, Unschedulable: no nodes available to schedule pods
        node n1; wait 2s; node n2; wait 10s
          => at 5s, p waits, Unschedulable: 0/2 nodes are available: 2 Insufficient cpu.
        node n1 label.a=b; wait 10s
        delete node n2; wait 10s; show wake
          => at 27s, p waits, Unschedulable: 0/1 nodes are available: 1 Insufficient cpu.
          => idle
    "#]]);
}

#[test]
fn pods_stuck_together_share_a_summary_for_a_second() {
    check(expect![[r#"
        node n1; pod f foreign on=n1; pod a cpu=4 port=80
          => a waits, Unschedulable: 0/1 nodes are available: 1 Insufficient cpu.
        pod f port=80; pod b cpu=4 port=80
          => b waits, Unschedulable: 0/1 nodes are available: 1 Insufficient cpu.
        wait 1s; pod c cpu=4 port=80
          => c waits, Unschedulable: 0/1 nodes are available: 1 node(s) didn't have free ports for the requested pod ports.
    "#]]);
}

#[test]
fn a_node_change_ends_the_sharing() {
    check(expect![[r#"
        node n1; pod a cpu=9
          => a waits, Unschedulable: 0/1 nodes are available: 1 Insufficient cpu.
        node n2; pod b cpu=9
          => b waits, Unschedulable: 0/2 nodes are available: 2 Insufficient cpu.
    "#]]);
}

#[test]
fn a_changed_pod_gets_a_new_summary_only_if_the_words_differ() {
    check(expect![[r#"
        node n1; pod p cpu=9
          => p waits, Unschedulable: 0/1 nodes are available: 1 Insufficient cpu.
        pod p label.a=b; pod p cpu=8
        pod p cpu=1 gpu=1
          => p waits, Unschedulable: 0/1 nodes are available: 1 Insufficient gpu.
    "#]]);
}

#[test]
fn a_node_that_the_engine_passes_over_is_named_as_reserved() {
    check_remote(expect![[r#"
        given node n1; pod p; engine accepts
        engine lacks nodes for p; engine lacks nodes for p
          => p waits, Unschedulable: 0/1 nodes are available: 1 node(s) were reserved for another pod.
    "#]]);
}

#[test]
fn an_ineligible_pod_says_so_and_is_never_bound() {
    check(expect![[r#"
        node n1; pod unsupported workload-ref; pod invalid avoid=a=b/; pod unreadable cpu=lots
          => unsupported waits, Unsupported: Alicorn does not support workloadRef; name a PodGroup in schedulingGroup
          => invalid waits, InvalidPod: podAntiAffinity: no topologyKey
          => unreadable waits, InvalidPod: cpu `lots` is not a quantity
        pod unsupported,invalid,unreadable label.a=b; list; wait 600s; show pods
          => unsupported Waiting, invalid Waiting, unreadable Waiting
    "#]]);
}

#[test]
fn each_flaw_is_announced_once() {
    check(expect![[r#"
        given node n1 cpu=0; pod p
        pod p annotation.user.info={}
          => event on p, InvalidPod: yunikorn.apache.org/user.info names no user, so the user is `nobody`
        pod p label.a=b; list
        pod p queue=a label.queue=b
          => event on p, InvalidPod: the queue is `a`, from label yunikorn.apache.org/queue; `b`, from label queue, is ignored
          => event on p, InvalidPod: the queue `a` is ignored: the first pod of application job decides, and named none
    "#]]);
}

#[test]
fn the_flaws_of_a_pod_that_runs_or_has_ended_are_not_announced() {
    check(expect![[r#"
        node n1; pod running on=n1 annotation.user.info={}; pod ended terminating annotation.user.info={}
    "#]]);
}

#[test]
fn a_flaw_does_not_stop_the_pod() {
    check(expect![[r#"
        node n1; pod p annotation.user.info={}
          => event on p, InvalidPod: yunikorn.apache.org/user.info names no user, so the user is `nobody`
          => bind p to n1
    "#]]);
}

#[test]
fn an_update_to_a_stuck_pod_does_not_have_the_nodes_visited_again() {
    check(expect![[r#"
        given node n1; pod f foreign on=n1; pod p cpu=4 port=80; wait 10s; pod f port=80
        pod p label.a=b
        node n1 label.a=b; wait 5s
          => at 15s, p waits, Unschedulable: 0/1 nodes are available: 1 node(s) didn't have free ports for the requested pod ports.
    "#]]);
}
