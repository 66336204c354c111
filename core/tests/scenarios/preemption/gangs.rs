//! A gang preempts only if all its members would then have room.

use expect_test::expect;

use crate::fixture::check;

#[test]
fn it_evicts_for_each_member() {
    check(expect![[r#"
        given queue root.a min.vcore=4; queue root.b; node n1,n2 cpu=1; pod b1 app=b queue=b on=n1; pod b2 app=b queue=b on=n2
        given podgroup g min=2; pod a1,a2 app=a queue=a podgroup=g
        wait 30s
          => at 30s, event on b2, Preempted: Preempted by default/a1 of queue root.a
          => at 30s, a1 waits, Preempting: waiting for preempted pods to leave, to run on node n2
          => at 30s, mark b2: Preempted by default/a1 of queue root.a
          => at 30s, event on b1, Preempted: Preempted by default/a2 of queue root.a
          => at 30s, a2 waits, Preempting: waiting for preempted pods to leave, to run on node n1
          => at 30s, mark b1: Preempted by default/a2 of queue root.a
        delete pod b1,b2
          => a2 waits, WaitingForGang: this pod has room, and is bound once 2 pods of PodGroup default/g have
          => bind a1 to n2
          => bind a2 to n1
    "#]]);
}

#[test]
fn it_evicts_nobody_until_there_would_be_room_for_all() {
    check(expect![[r#"
        given queue root.a min.vcore=4; queue root.b; node n1,n2 cpu=1; pod b1 app=b queue=b on=n1; pod b2 app=b queue=b on=n2
        given podgroup g min=3; pod a1,a2,a3 app=a queue=a podgroup=g
        wait 60s
        node n3 cpu=1; wait 15s
          => a1 waits, WaitingForGang: this pod has room, and is bound once 3 pods of PodGroup default/g have
          => at 61s, event on b2, Preempted: Preempted by default/a2 of queue root.a
          => at 61s, a2 waits, Preempting: waiting for preempted pods to leave, to run on node n2
          => at 61s, mark b2: Preempted by default/a2 of queue root.a
          => at 61s, event on b1, Preempted: Preempted by default/a3 of queue root.a
          => at 61s, a3 waits, Preempting: waiting for preempted pods to leave, to run on node n1
          => at 61s, mark b1: Preempted by default/a3 of queue root.a
    "#]]);
}
