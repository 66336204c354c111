//! A node is kept for an ask that smaller ones would starve.

use expect_test::expect;

use crate::fixture::check;

#[test]
fn small_pods_cannot_starve_a_large_one() {
    check(expect![[r#"
        given node n1 cpu=3; pod s1,s2,s3 app=old; bound; pod large app=young cpu=3; wait 2s
        given pod s4 app=old
        delete pod s1,s2; show nodes
          => n1 is charged cpu=1, has cpu=2 free, holds s3, is kept for large
        delete pod s3
          => bind large to n1
        delete pod large
          => bind s4 to n1
    "#]]);
}

#[test]
fn an_ask_reserves_the_node_that_lacks_the_least() {
    check(expect![[r#"
        given node n1,n2; pod a on=n1 cpu=3; pod b on=n2 cpu=2; pod large cpu=4; wait 2s
        show nodes
          => n1 is charged cpu=3, has cpu=1 free, holds a
          => n2 is charged cpu=2, has cpu=2 free, holds b, is kept for large
        pod small1,small2
          => bind small1 to n1
          => small2 waits, Unschedulable: 0/2 nodes are available: 1 Insufficient cpu, 1 node(s) were reserved for another pod.
    "#]]);
}

#[test]
fn a_reservation_ends_when_its_ask_fits_elsewhere() {
    check(expect![[r#"
        given node n1; pod a on=n1 cpu=3; pod large cpu=2; wait 2s; pod small
        node n2 cpu=2
          => bind large to n2
          => bind small to n1
    "#]]);
}

#[test]
fn a_higher_priority_passes_a_reservation() {
    check(expect![[r#"
        given node n1; pod a on=n1 cpu=3; pod large cpu=4; wait 2s
        pod urgent priority=1
          => bind urgent to n1
    "#]]);
}

#[test]
fn a_fenced_priority_does_not() {
    check(expect![[r#"
        given queue root.a; queue root.b priority.policy=fence; node n1
        given pod a on=n1 cpu=3 queue=a; pod large cpu=4 queue=a; wait 2s
        pod urgent app=b queue=b priority=1
          => urgent waits, Unschedulable: 0/1 nodes are available: 1 node(s) were reserved for another pod.
    "#]]);
}

#[test]
fn no_node_is_reserved_that_could_never_take_the_ask() {
    check(expect![[r#"
        given node tainted taint=x:NoSchedule; node tiny cpu=2; node shared; pod daemon foreign on=shared cpu=2
        given pod large cpu=3
        wait 2s; show nodes
          => shared is charged cpu=2, has cpu=2 free, holds foreign daemon
          => tainted is charged nothing, has cpu=4 free
          => tiny is charged nothing, has cpu=2 free
    "#]]);
}

#[test]
fn a_reservation_that_can_no_longer_come_true_is_given_up() {
    check(expect![[r#"
        given node n1; pod a on=n1 cpu=2; pod large cpu=4; wait 2s; pod small
        pod daemon foreign on=n1; wait 1s
          => at 3s, bind small to n1
    "#]]);
}

#[test]
fn an_ask_without_quota_reserves_nothing() {
    check(expect![[r#"
        given queue root.q; node n1; pod a on=n1 cpu=2 queue=q; pod large cpu=3 queue=q; wait 2s; pod small queue=q
        queue root.q max.vcore=4
          => bind small to n1
          => large waits, QuotaExceeded: queue root.q is 2 vcore short for this pod, under its max of 4
    "#]]);
}

#[test]
fn at_most_half_the_nodes_are_reserved() {
    check(expect![[r#"
        given node n1,n2; pod a on=n1 cpu=3; pod b on=n2 cpu=3; pod large cpu=3; pod huge cpu=4; wait 2s
        pod small
          => bind small to n2
    "#]]);
}

#[test]
fn the_ask_that_has_waited_longest_reserves_next() {
    check(expect![[r#"
        given node n1 cpu=3; pod s1,s2,s3,s4,s5,s6 app=old; bound; wait 2s; pod large app=young cpu=3; wait 2s
        delete pod s1; bound; wait 1s
          => bind s4 to n1
          => event on s4, Scheduled: Successfully assigned default/s4 to n1
        delete pod s2,s3,s4
          => bind large to n1
    "#]]);
}
