//! What `alicorn explain` says of a pod in each phase.

use expect_test::expect;

use crate::fixture::{check, check_remote};

#[test]
fn from_its_gates_to_its_end() {
    check(expect![[r#"
        given node n1; pod p gated; pod theirs foreign on=n1; pod stray on=n9; pod unborn foreign
        explain p,theirs,stray,unborn
          => p in root.default is SchedulingGated: waiting for its scheduling gates to be removed: gate
          => theirs is Bound: it is on node n1
          => stray in root.default is Bound: it is on node n9, which is not known
          => unborn is not known
        pod p -gated; explain p
          => bind p to n1
          => p in root.default is Binding: its bind to node n1 is in flight
        answer p unknown; explain p
          => p in root.default is Binding: it keeps its room on node n1 until the outcome of its bind is known: timed out
        wait 1s; answer p assigned; explain p
          => at 1s, bind p to n1
          => p in root.default is Binding: it is bound to node n1, which the watch has yet to show
        given pod p on=n1
        explain p
          => p in root.default is Bound: it is on node n1
        pod p terminating; explain p
          => p in root.default is Terminating: it keeps its room on node n1 until it has gone
        pod p phase=Succeeded; explain p
          => p in root.default is Ended: it has finished or is being deleted, and holds no room
    "#]]);
}

#[test]
fn a_shortfall_and_the_filters_are_fresher_than_the_condition() {
    check(expect![[r#"
        given queue root.a max.vcore=4; node n1; pod x,y cpu=2 queue=a; bound
        pod big cpu=3 queue=a
          => big waits, QuotaExceeded: queue root.a is 3 vcore short for this pod, under its max of 4
        delete pod x; explain big
          => big in root.a is QuotaExceeded: queue root.a is 1 vcore short for this pod, under its max of 4. The quota is used by job in root.a. It does not preempt, since its queue has no guarantee.
        delete pod y; node n1 cordoned; bound; pod next cpu=1 queue=a
          => bind big to n1
          => event on big, Scheduled: Successfully assigned default/big to n1
          => next waits, Unschedulable: 0/1 nodes are available: 1 node(s) were unschedulable.
        node n2 cpu=500m; explain next
          => next in root.a is Unschedulable: 0/2 nodes are available: 1 Insufficient cpu, 1 node(s) were unschedulable. It does not preempt, since its queue has no guarantee.
    "#]]);
}

#[test]
fn what_it_waits_for_besides_room() {
    check(expect![[r#"
        given queue root.a; node n1 cpu=8; class std provisions; claim c
        given pod lost app=lost queue=missing; pod early queue=a in=unseen; pod odd queue=a workload-ref
        given pod bare queue=a claims=none; pod disk queue=a claims=c; pod refused queue=a; answer refused refused
        explain lost,unseen/early,odd,bare,disk,refused
          => lost is ApplicationRejected: application lost was rejected: no placement rule matched: queue root.missing does not exist
          => unseen/early in root.a is WaitingForNamespace: its namespace unseen has not been seen yet
          => odd in root.a is Unsupported: Alicorn does not support workloadRef; name a PodGroup in schedulingGroup
          => bare in root.a is WaitingForVolumes: persistentvolumeclaim "none" not found
          => disk in root.a is BindingVolumes: waiting for claims to be bound on node n1: c
          => refused in root.a is SchedulerError: the bind was refused: forbidden; it is tried again within 1 s
        follow; explain refused
          => refused is NotReady: the scheduler is not ready: not leading
    "#]]);
}

#[test]
fn a_preemptor_and_its_victim() {
    check(expect![[r#"
        given queue root.a min.vcore=4; queue root.b; node n1; pod victim app=b queue=b cpu=4; bound
        given pod p app=a queue=a; wait 30s
        explain p,victim
          => p in root.a is Preempting: waiting for preempted pods to leave, to run on node n1
          => victim in root.b is Evicting: it is on node n1, and is being evicted
    "#]]);
}

#[test]
fn with_a_remote_engine_its_last_word_counts() {
    check_remote(expect![[r#"
        given node n1; pod p cpu=5
        explain p
          => p is WaitingForApplication: waiting for the engine to accept its application
        given engine accepts; pod q app=other
        explain p,q
          => p is WaitingForEngine: the engine has neither placed it nor said what is lacking
          => q is WaitingForApplication: waiting for the engine to accept its application
        given engine lacks nodes for p
        explain p
          => p is Unschedulable: 0/1 nodes are available: 1 Insufficient cpu.
    "#]]);
}

#[test]
fn each_reason_not_to_preempt() {
    check(expect![[r#"
        given queue root.a min.vcore=2; queue root.b; node n1; pod high app=b queue=b cpu=4 priority=9; bound
        given pod early app=a queue=a; pod never app=a queue=a preempts=Never; pod large app=a queue=a cpu=3
        explain early,never,large
          => early in root.a is Unschedulable: 0/1 nodes are available: 1 Insufficient cpu. The room is used by b in root.b. Room is set aside for it on n1 as it frees. It does not preempt, since it has not waited for its queue's preemption.delay yet.
          => never in root.a is Unschedulable: 0/1 nodes are available: 1 Insufficient cpu. The room is used by b in root.b. It does not preempt, since its preemptionPolicy is Never.
          => large in root.a is Unschedulable: 0/1 nodes are available: 1 Insufficient cpu. The room is used by b in root.b. It does not preempt, since it would take its queue past its guarantee or max, or past a fence.
        given wait 31s
        explain early
          => early in root.a is Unschedulable: 0/1 nodes are available: 1 Insufficient cpu. The room is used by b in root.b. Room is set aside for it on n1 as it frees. It does not preempt, since no pods that it may evict within its guarantee would make room.
        given preemption enabled=false
        explain early
          => early in root.a is Unschedulable: 0/1 nodes are available: 1 Insufficient cpu. The room is used by b in root.b. Room is set aside for it on n1 as it frees. It does not preempt, since preemption is disabled.
    "#]]);
}

#[test]
fn the_room_is_used_by_those_on_the_nodes_that_the_pod_can_use() {
    check(expect![[r#"
        given node n1 cpu=1; node n2 cpu=4; pod near app=near cpu=1 on=n1; pod far app=far cpu=4 on=n2
        given pod p cpu=1 select=host=n1
        explain p
          => p in root.default is Unschedulable: 0/2 nodes are available: 1 Insufficient cpu, 1 node(s) didn't match Pod's node affinity/selector. The room is used by near in root.default. Room is set aside for it on n1 as it frees. It does not preempt, since its queue has no guarantee.
    "#]]);
}
