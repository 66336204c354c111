//! A restart changes no application's queue, and no deadline of a gang.

use expect_test::expect;

use crate::fixture::check;

#[test]
fn of_two_pods_of_one_second_the_first_to_arrive_decides_the_queue_for_good() {
    check(expect![[r#"
        given rule provided; rule tag value=namespace create; queue root.a; node n1
        given pod z created=1; pod b created=1 queue=a; bound
        show apps; show saved
          => job of nobody in root.default
          => {"version":1,"uid":"b","application":"job","firstPod":{"namespace":"default","queue":"","user":{"name":"nobody","groups":[]}}}
        restart; lead; list; show apps
          => job of nobody in root.default
    "#]]);
}

#[test]
fn with_nothing_saved_the_one_that_names_a_queue_decides() {
    check(expect![[r#"
        given queue root.a; node n1; missed pod b created=1 on=n1; missed pod z created=1 queue=a on=n1
        restart; lead; list; show apps
          => job of nobody in root.a
    "#]]);
}

#[test]
fn queue_user_and_namespace_outlast_the_first_pod() {
    check(expect![[r#"
        given node n1; namespace team; pod driver in=team user=ann; pod executor user=bob; bound; delete pod driver
        restart; lead; list; show apps
          => job of ann in root.team
    "#]]);
}

#[test]
fn a_pod_that_moves_to_another_application_takes_nothing_along() {
    check(expect![[r#"
        given rule provided; rule tag value=namespace create; queue root.a; node n1
        given pod first queue=a; pod second; bound; pod second app=other
        restart; lead; list; show apps
          => job of nobody in root.a
          => other of nobody in root.default
    "#]]);
}

#[test]
fn waiting_pods_go_by_their_own_queue_once_the_saved_one_is_refused() {
    check(expect![[r#"
        given rule provided; queue root.a; queue root.b; pod first queue=a; pod second queue=b; delete pod first
        given delete queue root.a; restart; lead; list
        show saved; list; wait 1s; show apps
          => second waits, Unschedulable: no nodes available to schedule pods
          => job of nobody in root.b
    "#]]);
}

#[test]
fn a_hard_gang_times_out_at_its_first_deadline() {
    check(expect![[r#"
        given node n1 cpu=1; pod a groups=w:2 group=w hard=100; created; bound; wait 60s
        show saved
          => {"version":1,"uid":"a","application":"job","deadline":{"reserving":100000}}
        given restart; lead; list
        wait 40s
          => at 100s, event on a, PlaceholderTimeOut: after 100 s, 1 of the 2 placeholders of application job were bound; its pods fail
          => at 100s, delete w1
          => at 100s, delete w0
          => at 100s, fail a: after 100 s, 1 of the 2 placeholders of application job were bound
    "#]]);
}

#[test]
fn a_soft_gang_that_has_timed_out_does_not_wait_again() {
    check(expect![[r#"
        given node n1 cpu=1; pod a groups=w:2 group=w soft=100 cpu=2; created; bound; wait 100s; gone
        restart; lead; list
          => a waits, Unschedulable: 0/1 nodes are available: 1 Insufficient cpu.
    "#]]);
}

#[test]
fn unused_placeholders_go_at_their_first_deadline() {
    check(expect![[r#"
        given node n1; pod a groups=w:2 group=w soft=100; created; bound; gone; bound; wait 60s
        given restart; lead; list
        wait 40s
          => at 100s, event on a, PlaceholderTimeOut: the placeholders that application job has not used are removed
          => at 100s, delete w1
    "#]]);
}

#[test]
fn a_pod_group_gives_up_at_its_first_deadline_and_then_has_twice_the_time() {
    check(expect![[r#"
        given node n1 cpu=1; podgroup g min=2 timeout=10; pod a,b podgroup=g; wait 6s
        given restart; lead; list
        wait 25s
          => at 10s, log: PodGroup default/g gave up its room: after 10 s, 1 of 2 pods had some
          => at 10s, nominate a for no node
          => at 10s, a waits, WaitingForGang: PodGroup default/g gave up its room: after 10 s, 1 of 2 pods had some
          => at 10s, b waits, WaitingForGang: PodGroup default/g gave up its room: after 10 s, 1 of 2 pods had some
          => at 11s, nominate a for n1
          => at 11s, a waits, WaitingForGang: this pod has room, and is bound once 2 pods of PodGroup default/g have
          => at 11s, b waits, Unschedulable: 0/1 nodes are available: 1 Insufficient cpu.
          => at 31s, log: PodGroup default/g gave up its room: after 20 s, 1 of 2 pods had some
          => at 31s, nominate a for no node
          => at 31s, a waits, WaitingForGang: PodGroup default/g gave up its room: after 20 s, 1 of 2 pods had some
          => at 31s, b waits, WaitingForGang: PodGroup default/g gave up its room: after 20 s, 1 of 2 pods had some
    "#]]);
}
