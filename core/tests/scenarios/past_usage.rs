//! Queues whose parent has a half-life.

use expect_test::expect;

use crate::fixture::check;

#[test]
fn the_queue_that_has_used_less_goes_first_also_after_a_restart() {
    check(expect![[r#"
        given queue root alicorn.usage.half.life=50s; queue root.a; queue root.b; node n1 cpu=2
        given pod old app=old queue=b cpu=2 on=n1; wait 200s; delete pod old; pod brief app=brief queue=a cpu=2 on=n1; wait 5s
        given pod b1,b2 app=b queue=b; pod a1,a2 app=a queue=a
        explain a1,b1
          => a1 in root.a is Unschedulable: 0/1 nodes are available: 1 Insufficient cpu. The room is used by brief in root.a. Room is set aside for it on n1 as it frees. By its past usage, queue root.a has a share of 13%. It does not preempt, since its queue has no guarantee.
          => b1 in root.b is Unschedulable: 0/1 nodes are available: 1 Insufficient cpu. The room is used by brief in root.a. Room is set aside for it on n1 as it frees. By its past usage, queue root.b has a share of 82%. It does not preempt, since its queue has no guarantee.
        given save queues; restart; lead; restore queues; list
        delete pod brief
          => bind a1 to n1
          => bind a2 to n1
    "#]]);
}

#[test]
fn equals_split_a_burst() {
    check(expect![[r#"
        given queue root alicorn.usage.half.life=50s; queue root.a; queue root.b; pod a1,a2,a3,a4 app=a queue=a; pod b1,b2,b3,b4 app=b queue=b
        node n1
          => bind a1 to n1
          => bind b1 to n1
          => bind a2 to n1
          => bind b2 to n1
    "#]]);
}

#[test]
fn a_queue_that_a_rule_made_is_remembered_after_it_has_gone() {
    check(expect![[r#"
        given queue root alicorn.usage.half.life=50s; queue root.spare; rule provided create; node n1 cpu=1
        given pod old app=old queue=a on=n1; wait 200s; delete pod old; pod other foreign on=n1; wait 100s
        show queues
          => root has nothing, wants nothing
          => root.spare has nothing, wants nothing
        given pod a1 app=a queue=a; pod b1 app=b queue=b
        delete pod other
          => bind b1 to n1
    "#]]);
}
