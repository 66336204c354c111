//! Room is set aside for an ask that smaller ones would starve.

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
        pod small1,small2 app=other
          => bind small1 to n1
          => small2 waits, Unschedulable: 0/2 nodes are available: 1 Insufficient cpu, 1 node(s) were reserved for another pod.
    "#]]);
}

#[test]
fn a_reservation_ends_when_its_ask_fits_elsewhere() {
    check(expect![[r#"
        given node n1 cpu=3; pod a,b on=n1; pod large cpu=2; pod small app=other
        node n2 cpu=2
          => bind large to n2
          => bind small to n1
    "#]]);
}

#[test]
fn a_higher_priority_passes_a_reservation() {
    check(expect![[r#"
        given node n1; pod a on=n1 cpu=3; pod large cpu=4; wait 2s
        pod urgent app=other priority=1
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
        given node tainted taint=x:NoSchedule; node tiny cpu=2; node shared; pod daemon foreign daemon on=shared cpu=2
        given pod large cpu=3
        wait 2s; show nodes
          => shared is charged cpu=2, has cpu=2 free, holds foreign daemon
          => tainted is charged nothing, has cpu=4 free
          => tiny is charged nothing, has cpu=2 free
    "#]]);
}

#[test]
fn a_pod_waits_for_foreign_pods_only_once_one_has_left_the_node() {
    check(expect![[r#"
        given node n1 cpu=6; pod f1,f2 foreign on=n1; pod f3 foreign on=n1 cpu=3; pod large cpu=4
        pod small app=other; wait 5s
          => bind small to n1
        delete pod f1; wait 5s; pod later app=other; wait 5s
          => later waits, Unschedulable: 0/1 nodes are available: 1 node(s) were reserved for another pod.
        delete pod f3
          => bind large to n1
    "#]]);
}

#[test]
fn a_reservation_that_can_no_longer_come_true_is_given_up() {
    check(expect![[r#"
        given node n1; pod a on=n1 cpu=2; pod large cpu=4; pod small app=other
        pod daemon foreign daemon on=n1; wait 1s
          => at 1s, bind small to n1
    "#]]);
}

#[test]
fn an_ask_without_quota_reserves_no_node() {
    check(expect![[r#"
        given queue root.q; queue root.r; node n1; pod a,b on=n1 queue=q; pod large cpu=4 queue=q; pod small app=other queue=r
        queue root.q max.vcore=4; wait 1s
          => bind small to n1
          => large waits, QuotaExceeded: queue root.q is 2 vcore short for this pod, under its max of 4
    "#]]);
}

#[test]
fn at_most_half_the_nodes_are_reserved() {
    check(expect![[r#"
        given node n1,n2; pod a on=n1 cpu=3; pod b on=n2 cpu=3; pod large cpu=4 memory=0; pod huge cpu=4 port=80; wait 2s
        pod small app=other
          => bind small to n2
    "#]]);
}

#[test]
fn asks_that_were_ahead_go_first_and_later_ones_do_not() {
    check(expect![[r#"
        given node n1 cpu=3; pod s1,s2,s3,s4 app=old; bound; pod large app=young cpu=3; wait 2s
        delete pod s1; bound; wait 1s
          => bind s4 to n1
          => event on s4, Scheduled: Successfully assigned default/s4 to n1
        given pod s5 app=old
        delete pod s2,s3,s4
          => bind large to n1
    "#]]);
}

#[test]
fn quota_is_set_aside_as_it_frees() {
    check(expect![[r#"
        given queue root.q max.vcore=4; node n1 cpu=9; pod s1,s2,s3,s4 app=old queue=q on=n1
        pod large app=young cpu=3 queue=q; delete pod s1; pod s5 app=old queue=q
          => large waits, QuotaExceeded: queue root.q is 3 vcore short for this pod, under its max of 4
          => s5 waits, QuotaExceeded: the quota that queue root.q has left is set aside for default/large, which is ahead of this pod
        delete pod s2; explain s5
          => s5 in root.q is QuotaExceeded: the quota that queue root.q has left is set aside for default/large, which is ahead of this pod. The quota is used by old in root.q. It does not preempt, since its queue has no guarantee.
        delete pod s3
          => bind large to n1
    "#]]);
}

#[test]
fn so_is_a_users_limit_for_a_gang() {
    check(expect![[r#"
        given queue root.q; limit root.q users=ann max.vcore=3; node n1 cpu=9; pod s1,s2,s3 app=old queue=q user=ann on=n1
        given podgroup g min=2; pod g1,g2 app=g podgroup=g queue=q user=ann
        delete pod s1; pod s4 app=old queue=q user=ann
          => s4 waits, QuotaExceeded: the quota that user ann in queue root.q has left is set aside for default/g1, which is ahead of this pod
        delete pod s2
          => bind g1 to n1
          => bind g2 to n1
    "#]]);
}

#[test]
fn and_a_place_under_maxapplications() {
    check(expect![[r#"
        given queue root.q apps=2; queue root.r; node n1 cpu=2; node n2 cpu=1; pod x1,x2 app=x queue=r on=n1; pod a app=a queue=q on=n2 cpu=100m
        pod large app=large queue=q cpu=2; pod b app=b queue=q cpu=100m
          => large waits, Unschedulable: 0/2 nodes are available: 2 Insufficient cpu.
          => b waits, QuotaExceeded: the quota that queue root.q has left is set aside for default/large, which is ahead of this pod
        delete pod x1,x2
          => bind large to n1
    "#]]);
}

#[test]
fn what_cannot_delay_the_holder_still_runs() {
    check(expect![[r#"
        given node n1 cpu=64 gpu=4; pod a app=a on=n1 cpu=60 gpu=4; pod b app=b cpu=60 gpu=4
        pod c1,c2 app=c cpu=2
          => bind c1 to n1
          => bind c2 to n1
        delete pod a
          => bind b to n1
    "#]]);
}

#[test]
fn nothing_is_kept_for_a_pod_that_an_own_daemon_leaves_no_room_for() {
    check(expect![[r#"
        given node n1 memory=32; pod agent app=agent daemon require=metadata.name:In:n1 memory=2; bound; pod large memory=31; wait 5s
        pod small app=small memory=1
          => bind small to n1
    "#]]);
}

#[test]
fn executors_pass_a_holder_that_waits_for_their_driver() {
    check(expect![[r#"
        given queue root.q max.vcore=4; node n1 cpu=9; pod driver app=spark queue=q; bound; pod large app=large cpu=4 queue=q
        pod other app=other queue=q; pod executor app=spark queue=q
          => other waits, QuotaExceeded: the quota that queue root.q has left is set aside for default/large, which is ahead of this pod
          => bind executor to n1
        given bound
        delete pod executor,driver
          => bind large to n1
    "#]]);
}

#[test]
fn a_gang_drains_the_node_that_it_lacks() {
    check(expect![[r#"
        given node n1,n2 gpu=2; pod s1,s2 app=stream on=n2 gpu=1; podgroup g min=2
        pod g1,g2 app=g podgroup=g gpu=2
          => g1 waits, WaitingForGang: PodGroup default/g waits until 2 of its pods can be scheduled
          => nominate g1 for n1
          => g1 waits, WaitingForGang: this pod has room, and is bound once 2 pods of PodGroup default/g have
          => g2 waits, Unschedulable: 0/2 nodes are available: 2 Insufficient gpu.
        delete pod s1; pod s3 app=stream gpu=1; explain s3,g2
          => s3 waits, Unschedulable: 0/2 nodes are available: 1 Insufficient gpu, 1 node(s) were reserved for another pod.
          => s3 in root.default is Unschedulable: 0/2 nodes are available: 1 Insufficient gpu, 1 node(s) were reserved for another pod. The room is used by g in root.default, stream in root.default. Free room is set aside for default/g2. It does not preempt, since its queue has no guarantee.
          => g2 in root.default is Unschedulable: 0/2 nodes are available: 2 Insufficient gpu. Its gang, PodGroup default/g, lacks room for 1 of its pods. The room is used by g in root.default, stream in root.default. Room is set aside for it on n2 as it frees. It does not preempt, since its queue has no guarantee.
        delete pod s2
          => bind g1 to n1
          => bind g2 to n2
    "#]]);
}

#[test]
fn another_schedulers_preemptor_keeps_its_room() {
    check(expect![[r#"
        given node n1; pod b1,b2,b3,b4 on=n1; pod b5,b6; pod critical foreign cpu=2 priority=5 nominated=n1
        delete pod b1,b2; explain critical
          => critical is Nominated: its scheduler is making room for it on node n1
        pod urgent app=urgent priority=6
          => bind urgent to n1
        delete pod critical
          => bind b5 to n1
    "#]]);
}
