//! Gangs that ask for a topology domain.

use expect_test::expect;

use crate::fixture::check;

#[test]
fn a_gang_takes_the_tightest_domain_that_holds_it() {
    check(expect![[r#"
        given node a1,a2,a3 label.rack=a; node b1 label.rack=b; node c1,c2 label.rack=c; node none cpu=64; podgroup g min=2
        pod p1,p2 podgroup=g cpu=3 required=rack
          => p1 waits, WaitingForGang: PodGroup default/g waits until 2 of its pods can be scheduled
          => bind p1 to c1
          => bind p2 to c2
    "#]]);
}

#[test]
fn no_member_starts_until_one_domain_holds_all_and_a_replacement_stays_there() {
    check(expect![[r#"
        given node a1 label.rack=a; node b1 label.rack=b; podgroup g min=2
        pod p1,p2 podgroup=g cpu=3 required=rack
          => p1 waits, WaitingForGang: PodGroup default/g waits until 2 of its pods can be scheduled
          => nominate p1 for a1
          => p1 waits, WaitingForGang: this pod has room, and is bound once 2 pods of PodGroup default/g have
          => p2 waits, Unschedulable: 0/2 nodes are available: 1 Insufficient cpu, 1 node(s) had another rack than its gang.
        node b2 label.rack=b; wait 5s
          => at 1s, event on p1, Preempted: Preempted to move PodGroup default/g to other nodes: it only held room for a gang that cannot start yet
          => at 1s, bind p1 to b1
          => at 1s, bind p2 to b2
        given bound; delete pod p2; pod other app=other cpu=3 on=b2
        pod p3 podgroup=g cpu=3 required=rack
          => p3 waits, Unschedulable: 0/3 nodes are available: 1 node(s) had another rack than its gang, 2 Insufficient cpu.
    "#]]);
}

#[test]
fn placeholders_take_the_topology_of_their_originator() {
    check(expect![[r#"
        given node a1 label.rack=a cpu=3; node b1,b2 label.rack=b cpu=2; pod p groups=d:1,w:2:2 group=d required=rack
        given node b3 label.rack=b cpu=1
        created
          => bind w0 to b1
          => bind w1 to b2
          => bind d0 to b3
    "#]]);
}

#[test]
fn a_member_is_warned_if_its_placeholders_lack_its_topology() {
    check(expect![[r#"
        given pod head groups=h:1,w:1 group=h; created
        pod worker group=w required=rack
          => event on worker, InvalidPod: the placeholders of task group `w` lack its topology annotations; put those on the oldest pod that declares the task groups, or in the group's annotations
          => worker waits, WaitingForGang: application job waits until all 2 of its placeholders are bound
    "#]]);
}

#[test]
fn it_holds_beside_the_pods_own_affinity() {
    check(expect![[r#"
        given node a1 label.rack=a label.zone=x; node b1 label.rack=b label.zone=y cpu=8; pod cache app=cache label.app=cache on=b1
        given podgroup g min=2
        pod p1,p2 podgroup=g required=rack near=app=cache/zone
          => p1 waits, WaitingForGang: PodGroup default/g waits until 2 of its pods can be scheduled
          => bind p1 to b1
          => bind p2 to b1
    "#]]);
}

#[test]
fn a_preference_widens_level_by_level_and_at_last_takes_the_fewest_domains() {
    check(expect![[r#"
        given levels block,rack; node a1 label.rack=a label.block=x; node b1,b2 label.rack=b label.block=x
        given node c1,c2 label.rack=c label.block=y; node d1 label.rack=d label.block=y; node e1 label.rack=e label.block=y
        given node f1 label.rack=f label.block=z; podgroup two min=2; podgroup three min=3; podgroup six min=6
        pod p1,p2,p3 podgroup=three cpu=4 preferred=rack
          => p1 waits, WaitingForGang: PodGroup default/three waits until 3 of its pods can be scheduled
          => p2 waits, WaitingForGang: PodGroup default/three waits until 3 of its pods can be scheduled
          => bind p1 to b1
          => bind p2 to b2
          => bind p3 to a1
        given bound; delete pod p1,p2,p3
        pod q1,q2 podgroup=two cpu=4 preferred=rack
          => q1 waits, WaitingForGang: PodGroup default/two waits until 2 of its pods can be scheduled
          => bind q1 to b1
          => bind q2 to b2
        given bound; delete pod q1,q2
        pod r1,r2,r3,r4,r5,r6 podgroup=six cpu=4 preferred=rack
          => r1 waits, WaitingForGang: PodGroup default/six waits until 6 of its pods can be scheduled
          => r2 waits, WaitingForGang: PodGroup default/six waits until 6 of its pods can be scheduled
          => r3 waits, WaitingForGang: PodGroup default/six waits until 6 of its pods can be scheduled
          => r4 waits, WaitingForGang: PodGroup default/six waits until 6 of its pods can be scheduled
          => r5 waits, WaitingForGang: PodGroup default/six waits until 6 of its pods can be scheduled
          => bind r1 to c1
          => bind r2 to c2
          => bind r3 to d1
          => bind r4 to e1
          => bind r5 to b1
          => bind r6 to b2
    "#]]);
}

#[test]
fn a_gang_preempts_within_one_domain() {
    check(expect![[r#"
        given queue root.a min.vcore=8; queue root.b; node a1,a2 label.rack=a; node b1,b2 label.rack=b
        given pod x1 app=x1 queue=b cpu=4 on=a1; pod x2 app=x2 queue=b cpu=4 on=a2 priority=9; pod y1 app=y1 queue=b cpu=4 on=b1 priority=1
        given pod y2 app=y2 queue=b cpu=4 on=b2 priority=1; podgroup g min=2; pod p1,p2 app=a queue=a podgroup=g cpu=4 priority=1 required=rack
        given wait 30s; gone; bound
        explain p1,p2
          => p1 in root.a is Bound: it is on node b1
          => p2 in root.a is Bound: it is on node b2
    "#]]);
}

#[test]
fn what_cannot_be_honoured_is_named() {
    check(expect![[r#"
        given node n1 label.rack=a; podgroup g min=2; podgroup h min=2
        pod u1,u2 podgroup=g required=rakc
          => u1 waits, WaitingForGang: PodGroup default/g waits until 2 of its pods can be scheduled
          => u1 waits, Unschedulable: 0/1 nodes are available: 1 node(s) lacked the label rakc of its gang's topology.
          => u2 waits, Unschedulable: 0/1 nodes are available: 1 node(s) lacked the label rakc of its gang's topology.
        pod v1,v2 podgroup=h preferred=rakc
          => v1 waits, WaitingForGang: PodGroup default/h waits until 2 of its pods can be scheduled
          => v1 waits, Unschedulable: 0/1 nodes are available: 1 node(s) lacked the label rakc of its gang's topology.
          => v2 waits, Unschedulable: 0/1 nodes are available: 1 node(s) lacked the label rakc of its gang's topology.
        pod malformed podgroup=g required=a/b/c
          => malformed waits, InvalidPod: kueue.x-k8s.io/podset-required-topology: `a/b/c` is not a label key
        pod sliced podgroup=g slice-required=rack
          => sliced waits, Unsupported: Alicorn does not support slices of a gang (kueue.x-k8s.io/podset-slice-required-topology)
        pod lone required=rack
          => event on lone, InvalidPod: its topology annotations have no effect, since it is in no gang
          => bind lone to n1
    "#]]);
}

#[test]
fn a_member_whose_node_is_deleted_keeps_newcomers_out_of_other_domains_until_it_has_gone() {
    check(expect![[r#"
        given node a1 label.rack=a; node b1 label.rack=b; podgroup g min=2; pod p1,p2 podgroup=g required=rack on=a1; delete node a1
        pod p3 podgroup=g required=rack
          => p3 waits, Unschedulable: 0/1 nodes are available: 1 node(s) had another rack than its gang.
        delete pod p1,p2
          => bind p3 to b1
    "#]]);
}

#[test]
fn the_domain_is_chosen_for_the_pods_that_follow_too() {
    check(expect![[r#"
        given node a1 label.rack=a; node b1,b2 label.rack=b; node c1,c2,c3 label.rack=c; podgroup g min=1 cpu=8
        pod driver podgroup=g cpu=4 required=rack
          => bind driver to b1
        given delete pod driver; pod p1,p2,p3 app=h podgroup=h cpu=4 required=rack
        podgroup h min=1
          => bind p1 to c1
          => bind p2 to c2
          => bind p3 to c3
    "#]]);
}

#[test]
fn soft_constraints_decide_between_equal_domains() {
    check(expect![[r#"
        given node a1 label.rack=a taint=old:PreferNoSchedule; node b1 label.rack=b; pod p1,p2 podgroup=g required=rack
        podgroup g min=2
          => bind p1 to b1
          => bind p2 to b1
    "#]]);
}

#[test]
fn an_empty_annotation_is_no_label() {
    check(expect![[r#"
        given node n1; podgroup g min=1
        pod p podgroup=g required=
          => p waits, InvalidPod: kueue.x-k8s.io/podset-required-topology: `` is not a label key
    "#]]);
}
