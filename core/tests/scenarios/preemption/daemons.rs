//! A DaemonSet's pod, which only one node can take.

use expect_test::expect;

use crate::fixture::check;

#[test]
fn it_preempts_whatever_the_guarantees_and_flags_say() {
    check(expect![[r#"
        given queue root.a min.vcore=2 preemption.policy=disabled; queue root.sys; preemption enabled=false
        given node n1 cpu=2; node n2; pod first,second app=a queue=a on=n1
        pod agent app=agent queue=sys daemon require=metadata.name:In:n1; wait 1s
          => agent waits, Unschedulable: 0/2 nodes are available: 1 Insufficient cpu, 1 node(s) didn't match Pod's node affinity/selector.
          => at 1s, event on second, Preempted: Preempted by default/agent of queue root.sys: no unprotected pods of a lower priority would do
          => at 1s, nominate agent for n1
          => at 1s, agent waits, Preempting: waiting for preempted pods to leave, to run on node n1
          => at 1s, mark second: Preempted by default/agent of queue root.sys: no unprotected pods of a lower priority would do
        delete pod second
          => bind agent to n1
    "#]]);
}

#[test]
fn it_takes_no_higher_priority_no_foreign_pod_and_none_of_its_kind() {
    check(expect![[r#"
        given node n1 cpu=3; pod high on=n1 priority=1; pod theirs foreign on=n1; pod other on=n1 daemon require=metadata.name:In:n1
        pod agent daemon require=metadata.name:In:n1; wait 100s
          => agent waits, Unschedulable: 0/1 nodes are available: 1 Insufficient cpu.
    "#]]);
}

#[test]
fn it_keeps_its_node_while_it_waits() {
    check(expect![[r#"
        given node n1 cpu=3; pod high on=n1 cpu=2 priority=1; pod agent cpu=3 daemon require=metadata.name:In:n1; wait 2s
        pod small app=other priority=9
          => small waits, Unschedulable: 0/1 nodes are available: 1 node(s) were reserved for another pod.
        delete pod high
          => bind agent to n1
    "#]]);
}

#[test]
fn it_passes_a_reservation_but_not_a_quota() {
    check(expect![[r#"
        given queue root.q max.vcore=8; node n1; pod a on=n1 cpu=2 queue=q; pod large cpu=4 queue=q; wait 2s
        pod agent queue=q daemon require=metadata.name:In:n1
          => bind agent to n1
        queue root.q max.vcore=3; pod second queue=q cpu=2 daemon require=metadata.name:In:n1; wait 100s
          => large waits, QuotaExceeded: queue root.q is 4 vcore short for this pod, under its max of 3
          => second waits, QuotaExceeded: queue root.q is 2 vcore short for this pod, under its max of 3
    "#]]);
}

#[test]
fn it_takes_no_member_of_its_own_gang() {
    check(expect![[r#"
        given node n1 cpu=2; podgroup g min=2; pod large cpu=2 podgroup=g
        pod agent podgroup=g daemon require=metadata.name:In:n1; wait 10s
          => nominate large for n1
          => large waits, WaitingForGang: this pod has room, and is bound once 2 pods of PodGroup default/g have
          => agent waits, Unschedulable: 0/1 nodes are available: 1 Insufficient cpu.
    "#]]);
}
