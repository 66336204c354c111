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
          => nominate a for n1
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
        given node n1 cpu=2; pod busy app=busy on=n1; podgroup g min=2 timeout=10; pod a,b podgroup=g; pod other app=other
        wait 10s
          => at 10s, log: PodGroup default/g gave up its room: after 10 s, 1 of 2 pods had some
          => at 10s, nominate a for no node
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
          => nominate a for n1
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
          => nominate a for no node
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
          => nominate a for n1
          => a waits, WaitingForGang: this pod has room, and is bound once 2 pods of PodGroup default/g have
          => b waits, Unschedulable: 0/1 nodes are available: 1 Insufficient cpu.
        node n2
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

#[test]
fn the_retry_of_a_group_whose_other_pods_have_finished_is_an_ordinary_pod() {
    check(expect![[r#"
        given node n1; podgroup g min=3; pod a,b,c podgroup=g owner=job; bound; pod a,b phase=Succeeded; pod c phase=Failed
        given restart; lead; list
        pod retry podgroup=g owner=job
          => bind retry to n1
        given delete pod retry
        pod next podgroup=g owner=other
          => next waits, WaitingForGang: PodGroup default/g waits until 3 of its pods can be scheduled
    "#]]);
}

#[test]
fn a_member_keeps_its_room_through_a_refused_bind() {
    check(expect![[r#"
        given node n1; podgroup g min=2; pod a,b podgroup=g cpu=2; pod young app=young cpu=2
        answer a refused; bound; wait 1s
          => nominate a for n1
          => a waits, SchedulerError: the bind was refused: forbidden
          => event on b, Scheduled: Successfully assigned default/b to n1
          => at 1s, bind a to n1
    "#]]);
}

#[test]
fn but_not_through_a_minute_of_them() {
    check(expect![[r#"
        given node n1; podgroup g min=2; pod a,b podgroup=g cpu=2; bound b; pod young app=young cpu=2
        given answer a refused; wait 1s; answer a refused; wait 2s; answer a refused; wait 4s; answer a refused; wait 8s
        answer a refused; wait 16s; answer a refused; wait 32s; answer a refused
          => nominate a for n1
          => a waits, SchedulerError: the bind was refused: forbidden
          => at 31s, bind a to n1
          => nominate a for n1
          => a waits, SchedulerError: the bind was refused: forbidden
          => at 63s, bind a to n1
          => a waits, SchedulerError: the bind was refused: forbidden
          => bind young to n1
    "#]]);
}

#[test]
fn a_replacement_goes_before_a_newcomer_of_another_queue() {
    check(expect![[r#"
        given queue root.a; queue root.b; node n1,n2 cpu=1; podgroup g min=2; pod a,b podgroup=g queue=a; bound
        given node n2 cordoned; delete pod b; pod young app=young queue=b; pod c podgroup=g queue=a
        node n2 -cordoned
          => bind c to n2
    "#]]);
}

#[test]
fn a_group_that_can_never_fit_shows_what_it_holds_and_gives_way() {
    check(expect![[r#"
        given node n1,n2; podgroup g min=3
        pod a,b,c podgroup=g cpu=4
          => a waits, WaitingForGang: PodGroup default/g waits until 3 of its pods can be scheduled
          => b waits, WaitingForGang: PodGroup default/g waits until 3 of its pods can be scheduled
          => nominate a for n1
          => a waits, WaitingForGang: this pod has room, and is bound once 3 pods of PodGroup default/g have
          => nominate b for n2
          => b waits, WaitingForGang: this pod has room, and is bound once 3 pods of PodGroup default/g have
          => c waits, Unschedulable: 0/2 nodes are available: 2 Insufficient cpu.
        pod small app=small; wait 5s
          => event on a, Preempted: Preempted by default/small of queue root.default: it only held room for a gang that cannot start yet
          => nominate small for n1
          => small waits, Preempting: waiting for preempted pods to leave, to run on node n1
          => bind small to n1
          => nominate a for no node
          => a waits, Unschedulable: 0/2 nodes are available: 2 Insufficient cpu.
    "#]]);
}

#[test]
fn members_move_if_the_group_fits_elsewhere() {
    check(expect![[r#"
        given node n1,n2 label.rack=x; node n3,n4 label.rack=y; pod x app=x on=n2 cpu=4; pod y1 app=y on=n3 cpu=4; pod y2 app=y on=n4 cpu=4
        given podgroup g min=2; pod a,b podgroup=g cpu=4 label.ring=1 near=ring=1/rack
        delete pod y1,y2; wait 1s
          => at 1s, event on a, Preempted: Preempted to move PodGroup default/g to other nodes: it only held room for a gang that cannot start yet
          => at 1s, bind a to n3
          => at 1s, bind b to n4
    "#]]);
}

#[test]
fn no_pod_is_bound_if_a_filter_has_come_to_object_to_another() {
    check(expect![[r#"
        given node n1 cpu=1; podgroup g min=2; pod a,b podgroup=g; node n1 taint=broken:NoSchedule
        node n2 cpu=1
          => nominate a for no node
          => a waits, WaitingForGang: node n1 was chosen, but does not fit: node(s) had untolerated taint(s)
          => nominate b for n2
          => b waits, WaitingForGang: this pod has room, and is bound once 2 pods of PodGroup default/g have
        given wait 5s
        node n3 cpu=1; wait 1s
          => bind a to n3
          => bind b to n2
    "#]]);
}

#[test]
fn a_member_does_not_spoil_the_spread_of_an_earlier_one() {
    check(expect![[r#"
        given node n1 cpu=8; node n2 cpu=1 taint=other:NoSchedule; node n3 cpu=1; podgroup g min=2
        given pod a podgroup=g label.x=1 spread=x=1/host
        pod b podgroup=g label.x=1 select=host=n1
          => bind a to n3
          => bind b to n1
    "#]]);
}

#[test]
fn quota_is_needed_only_for_as_many_pods_as_must_start() {
    check(expect![[r#"
        given queue root.a max.vcore=2; node n1; pod a,b,c podgroup=g queue=a
        podgroup g min=2
          => bind a to n1
          => bind b to n1
          => c waits, QuotaExceeded: queue root.a is 1 vcore short for this pod, under its max of 2
    "#]]);
}
