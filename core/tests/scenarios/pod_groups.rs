//! The pods of a PodGroup are bound together, with no placeholders.

use expect_test::expect;

use crate::fixture::{check, check_remote};

#[test]
fn pods_wait_until_enough_exist_and_are_then_bound_at_once() {
    check(expect![[r#"
        given node n1
        pod a podgroup=g
          => a waits, WaitingForGang: PodGroup default/g does not exist
        podgroup g min=3
          => a waits, WaitingForGang: PodGroup default/g waits until 3 of its pods can be scheduled
        pod b podgroup=g app=other
          => b waits, WaitingForGang: PodGroup default/g waits until 3 of its pods can be scheduled
        pod c podgroup=g
          => bind a to n1
          => bind b to n1
          => bind c to n1
    "#]]);
}

#[test]
fn pods_keep_their_room_unbound_until_all_have_some() {
    check(expect![[r#"
        given node n1 cpu=1; podgroup g min=2; pod a podgroup=g
        pod b podgroup=g; show nodes
          => a waits, WaitingForGang: this pod has room, and is bound once 2 pods of PodGroup default/g have
          => b waits, Unschedulable: 0/1 nodes are available: 1 Insufficient cpu.
          => n1 is charged cpu=1, has nothing free, holds a
        node n2
          => bind a to n1
          => bind b to n2
    "#]]);
}

#[test]
fn a_group_gives_its_room_up_after_its_time_out() {
    check(expect![[r#"
        given node n1 cpu=1; podgroup g min=2 timeout=10; pod a,b podgroup=g; pod other app=other
        wait 10s
          => at 10s, a waits, WaitingForGang: PodGroup default/g gave up its room: after 10 s, 1 of 2 pods had some
          => at 10s, b waits, WaitingForGang: PodGroup default/g gave up its room: after 10 s, 1 of 2 pods had some
          => at 10s, bind other to n1
    "#]]);
}

#[test]
fn an_engine_that_ignores_the_gang_gets_no_pod_bound_early() {
    check_remote(expect![[r#"
        given node n1; podgroup g min=2; pod a podgroup=g; engine accepts
        pod b,c podgroup=g
          => engine: ask a of job cpu=1 class=1 tie=2
          => engine: ask b of job cpu=1 class=1 tie=2
          => engine: ask c of job cpu=1 class=1 tie=2
        engine places a on n1
          => a waits, WaitingForGang: this pod has room, and is bound once 2 pods of PodGroup default/g have
        engine places b on n1
          => engine: release c of job
          => engine: ask c.1 of job cpu=1 class=1
          => bind a to n1
          => bind b to n1
    "#]]);
}

#[test]
fn a_group_that_loses_a_pod_while_it_reserves_room_holds_nothing() {
    check(expect![[r#"
        given node n1 cpu=1; podgroup g min=2; pod a,b podgroup=g
        delete pod b; show nodes
          => a waits, WaitingForGang: PodGroup default/g waits until 2 of its pods can be scheduled
          => n1 is charged nothing, has cpu=1 free
    "#]]);
}

#[test]
fn pods_that_replace_terminating_ones_are_a_new_gang() {
    check(expect![[r#"
        given node n1; podgroup g min=2; pod a,b podgroup=g; bound
        pod a,b terminating; pod c podgroup=g
          => c waits, WaitingForGang: PodGroup default/g waits until 2 of its pods can be scheduled
    "#]]);
}

#[test]
fn claims_are_written_only_once_the_group_is_satisfied() {
    check(expect![[r#"
        given node n1 cpu=1; class std provisions; claim data; podgroup g min=2
        given pod a podgroup=g claims=data
        pod b podgroup=g
          => a waits, WaitingForGang: this pod has room, and is bound once 2 pods of PodGroup default/g have
          => b waits, Unschedulable: 0/1 nodes are available: 1 Insufficient cpu.
        node n2
          => a waits, BindingVolumes: waiting for claims to be bound on node n1: data
          => bind b to n2
          => write for a: claim data selected=n1
    "#]]);
}

#[test]
fn a_group_past_the_limit_is_held_and_one_of_one_is_not() {
    check(expect![[r#"
        given node n1; podgroup huge min=25001; podgroup one min=1
        pod a podgroup=huge; pod b podgroup=one
          => a waits, WaitingForGang: PodGroup default/huge is invalid: minMember is 25001, and the limit is 25000
          => bind b to n1
    "#]]);
}
