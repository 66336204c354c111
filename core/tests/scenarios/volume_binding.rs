//! From a placement to bound claims, and every way out in between.

use expect_test::expect;

use crate::fixture::{check, check_remote};

#[test]
fn a_pod_is_bound_only_after_all_its_claims() {
    check(expect![[r#"
        given node n1; class std provisions; volume v1; claim a; claim b size=2
        pod p claims=b,a
          => nominate p for n1
          => p waits, BindingVolumes: waiting for claims to be bound on node n1: a, b
          => write for p: volume v1 for=a
        write p lands
          => write for p: claim b selected=n1
        write p lands
        claim a bound=v1
        # The claim may be seen before its volume.
        claim b bound=v2
        volume v2 size=2 for=b
          => bind p to n1
    "#]]);
}

#[test]
fn a_watch_that_lags_behind_the_write_is_no_signal() {
    check(expect![[r#"
        given node n1; class std provisions; claim c; pod p claims=c
        write p written; wait 30s; show pods
          => p Allocated(n1)
        claim c selected=n1; volume v for=c; claim c bound=v
          => bind p to n1
    "#]]);
}

#[test]
fn the_provisioner_can_ask_for_another_node() {
    check(expect![[r#"
        given node n1,n2; class std provisions; claim c; pod p claims=c; write p lands; node n1 cordoned
        claim c -selected; show nodes
          => nominate p for no node
          => p waits, SchedulerError: persistentvolumeclaim "c" is not being provisioned for node n1
          => n1 is charged nothing, has cpu=4 free, is drained
          => n2 is charged nothing, has cpu=4 free
        wait 1s
          => at 1s, nominate p for n2
          => at 1s, p waits, BindingVolumes: waiting for claims to be bound on node n2: c
          => at 1s, write for p: claim c selected=n2
        # The watch merges our write with the next signal.
        write p written; claim c
          => nominate p for no node
          => p waits, SchedulerError: persistentvolumeclaim "c" is not being provisioned for node n2
    "#]]);
}

#[test]
fn a_write_of_unknown_outcome_may_land_after_the_rollback() {
    check(expect![[r#"
        given node n1; class std; volume v; claim a,b; pod p claims=a; pod q claims=b
        write p failed
          => nominate p for no node
          => p waits, SchedulerError: the volume write failed: timed out
          => nominate q for n1
          => q waits, BindingVolumes: waiting for claims to be bound on node n1: b
          => write for q: volume v for=b
        # Both writes are guarded by the same version, and the first has won.
        volume v for=a; write q failed
          => nominate q for no node
          => q waits, SchedulerError: persistentvolume "v" is not set aside for persistentvolumeclaim "b"
        wait 1s; claim a bound=v
          => at 1s, nominate p for n1
          => at 1s, p waits, BindingVolumes: waiting for claims to be bound on node n1: a
          => at 1s, q waits, Unschedulable: 0/1 nodes are available: 1 node(s) didn't find available persistent volumes to bind.
          => bind p to n1
    "#]]);
}

#[test]
fn a_failed_write_that_the_watch_has_shown_is_as_good_as_done() {
    check(expect![[r#"
        given node n1,n2; class std provisions; claim c
        pod p,q claims=c
          => nominate p for n1
          => p waits, BindingVolumes: waiting for claims to be bound on node n1: c
          => write for p: claim c selected=n1
          => nominate q for n1
          => q waits, BindingVolumes: waiting for claims to be bound on node n1: c
          => write for q: claim c selected=n1
        write p lands; write q failed
        volume v for=c; claim c bound=v
          => bind p to n1
          => bind q to n1
    "#]]);
}

#[test]
fn an_assumed_volume_lasts_while_any_pod_with_the_claim_needs_it() {
    check(expect![[r#"
        given node n1; class std; volume v; claim a,b; pod p,q claims=a; pod rival claims=b
        delete pod p
        delete pod q
          => nominate rival for n1
          => rival waits, BindingVolumes: waiting for claims to be bound on node n1: b
          => write for rival: volume v for=b
    "#]]);
}

#[test]
fn the_wait_ends_after_ten_minutes() {
    check(expect![[r#"
        given node n1; class std; volume v; claim a,b; pod p claims=a; write p written; pod rival claims=b
        wait 600s
          => at 600s, nominate p for no node
          => at 600s, p waits, SchedulerError: gave up after 10 minutes of waiting for claims to be bound on node n1: a
          => at 600s, nominate rival for n1
          => at 600s, rival waits, BindingVolumes: waiting for claims to be bound on node n1: b
          => at 600s, write for rival: volume v for=b
    "#]]);
}

#[test]
fn an_ended_pod_gives_its_volume_back() {
    check(expect![[r#"
        given node n1; class std; volume v; claim a,b; pod p claims=a; pod rival claims=b
        pod p terminating
          => nominate rival for n1
          => rival waits, BindingVolumes: waiting for claims to be bound on node n1: b
          => write for rival: volume v for=b
    "#]]);
}

#[test]
fn a_lost_node_gives_the_volume_back() {
    check(expect![[r#"
        given node n1; class std; volume v; claim a; pod p claims=a
        delete node n1; show pods
          => nominate p for no node
          => p waits, Unschedulable: no nodes available to schedule pods
          => p Asked
        node n2; write p failed; show pods
          => nominate p for n2
          => p waits, BindingVolumes: waiting for claims to be bound on node n2: a
          => write for p: volume v for=a
          => p Allocated(n2)
    "#]]);
}

#[test]
fn a_release_by_the_engine_gives_the_volume_back() {
    check_remote(expect![[r#"
        given node n1; class std; volume v; claim a,b; pod p claims=a; pod q claims=b; engine accepts
        engine places p on n1; engine asks q n1; engine asks q n1 -p
          => nominate p for n1
          => p waits, BindingVolumes: waiting for claims to be bound on node n1: a
          => engine: reconsider class 1
          => write for p: volume v for=a
          => fits []
          => fits [n1]
        engine releases p as Preempted; engine asks q n1; engine asks q n1 p@n1
          => event on p, Preempted: preempted by the engine
          => engine: release p of job as Preempted
          => nominate p for no node
          => p waits, SchedulerError: the engine gave up the pod before it was bound
          => engine: reconsider class 1
          => engine: reconsider class 2
          => fits [n1]
          => fits []
    "#]]);
}

#[test]
fn a_placement_without_a_volume_is_handed_back() {
    check_remote(expect![[r#"
        given node n1; class std; volume v; claim a,b; pod p claims=a; pod q claims=b; engine accepts; engine places p on n1
        engine places q on n1
          => engine: release q of job
          => q waits, SchedulerError: node n1 was chosen, but does not fit: node(s) didn't find available persistent volumes to bind
    "#]]);
}

#[test]
fn losing_the_lead_gives_everything_back() {
    check(expect![[r#"
        given node n1; class std; volume v; claim a; pod p claims=a
        follow; show pods; write p written
          => p Waiting
        lead; list
          => write for p: volume v for=a
    "#]]);
}

#[test]
fn whatever_undoes_an_assumed_volume_ends_the_wait() {
    check(expect![[r#"
        given node n1 cpu=8; class std; volume v1,v2,v3,v4; claim a,b,c,d
        given pod pa claims=a; pod pb claims=b; pod pc claims=c; pod pd claims=d; write pa lands; write pb lands
        volume v1 -for
          => nominate pa for no node
          => pa waits, SchedulerError: persistentvolume "v1" is not set aside for persistentvolumeclaim "a"
        delete volume v2
          => nominate pb for no node
          => pb waits, SchedulerError: persistentvolume "v2" has been deleted
        claim c'
          => nominate pc for no node
          => pc waits, SchedulerError: persistentvolumeclaim "c" has been deleted
        claim d terminating
          => nominate pd for no node
          => pd waits, SchedulerError: persistentvolumeclaim "d" is being deleted
        show nodes
          => n1 is charged nothing, has cpu=8 free
    "#]]);
}

#[test]
fn the_fit_is_checked_again_after_the_wait() {
    check(expect![[r#"
        given node n1,n2; class std provisions; claim c; pod p claims=c; write p lands
        volume v for=c host=n2; claim c bound=v
          => nominate p for no node
          => p waits, SchedulerError: node n1 was chosen, but does not fit: node(s) didn't match PersistentVolume's node affinity
        wait 1s
          => at 1s, bind p to n2
    "#]]);
}

#[test]
fn a_write_that_waited_for_its_turn_is_checked_again() {
    check(expect![[r#"
        given restart binds=1; lead; list; node n1; class std provisions; claim a,b
        pod p claims=a; pod q claims=b
          => nominate p for n1
          => p waits, BindingVolumes: waiting for claims to be bound on node n1: a
          => write for p: claim a selected=n1
          => nominate q for n1
          => q waits, BindingVolumes: waiting for claims to be bound on node n1: b
        node n1 taint=x:NoSchedule; write p lands
          => nominate q for no node
          => q waits, SchedulerError: node n1 was chosen, but does not fit: node(s) had untolerated taint(s)
    "#]]);
}

#[test]
fn what_was_written_pins_a_pod_after_a_restart() {
    check(expect![[r#"
        given node n1,n2; class std provisions; volume near host=n1; volume far host=n2 for=a; claim a; claim b selected=n2
        missed pod p claims=a; missed pod q claims=b; restart; lead; list
          => nominate p for n1
          => p waits, BindingVolumes: waiting for claims to be bound on node n1: a
          => nominate q for n2
          => q waits, BindingVolumes: waiting for claims to be bound on node n2: b
        claim a bound=far
          => nominate p for no node
          => p waits, SchedulerError: node n1 was chosen, but does not fit: node(s) didn't match PersistentVolume's node affinity
        wait 1s
          => at 1s, bind p to n2
        claim b -selected
          => nominate q for no node
          => q waits, SchedulerError: persistentvolumeclaim "b" is not being provisioned for node n2
    "#]]);
}

#[test]
fn a_volume_set_aside_by_name_gets_the_claims_uid() {
    check(expect![[r#"
        given node n1,n2; class std; volume free; volume mine size=9 host=n2 meant-for=c; claim c
        pod p claims=c
          => nominate p for n2
          => p waits, BindingVolumes: waiting for claims to be bound on node n2: c
          => write for p: volume mine for=c
    "#]]);
}

#[test]
fn only_pods_with_claims_wait_for_a_list_of_storage() {
    check(expect![[r#"
        given node n1; volume v,w; claim c bound=v; claim d bound=w; begin claims
        pod p claims=c; pod q claims=d; pod plain
          => p waits, WaitingForVolumes: waiting for the list of claims
          => q waits, WaitingForVolumes: waiting for the list of claims
          => bind plain to n1
        missed delete claim d; list claims
          => q waits, WaitingForVolumes: persistentvolumeclaim "d" not found
          => bind p to n1
    "#]]);
}

#[test]
fn a_bind_of_unknown_outcome_is_not_sent_again_once_its_claim_is_gone() {
    check(expect![[r#"
        given node n1; volume v; claim c bound=v; pod p claims=c; answer p unknown
        delete claim c; wait 40s
          => at 40s, read p
    "#]]);
}

#[test]
fn a_pod_in_line_is_not_bound_to_a_claim_that_is_unbound_again() {
    check(expect![[r#"
        given restart binds=1; lead; list; node n1; class std provisions; volume v for=c; claim c bound=v
        given pod first; pod p claims=c
        claim c -bound; answer first assigned
          => p waits, SchedulerError: node n1 was chosen, but does not fit: the pod's claims are not ready
    "#]]);
}
