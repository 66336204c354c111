//! A gang preempts only if all its members would then have room.

use expect_test::expect;

use crate::fixture::{Engine, World, check};

#[test]
fn it_evicts_for_each_member() {
    check(expect![[r#"
        given queue root.a min.vcore=4; queue root.b; node n1,n2 cpu=1; pod b1 app=b queue=b on=n1; pod b2 app=b queue=b on=n2
        given podgroup g min=2; pod a1,a2 app=a queue=a podgroup=g
        wait 30s
          => at 30s, event on b2, Preempted: Preempted by default/a1 of queue root.a: no unprotected pods of a lower priority would do
          => at 30s, nominate a1 for n2
          => at 30s, a1 waits, Preempting: waiting for preempted pods to leave, to run on node n2
          => at 30s, event on b1, Preempted: Preempted by default/a2 of queue root.a: no unprotected pods of a lower priority would do
          => at 30s, nominate a2 for n1
          => at 30s, a2 waits, Preempting: waiting for preempted pods to leave, to run on node n1
          => at 30s, mark b1: Preempted by default/a2 of queue root.a: no unprotected pods of a lower priority would do
          => at 30s, mark b2: Preempted by default/a1 of queue root.a: no unprotected pods of a lower priority would do
        delete pod b1,b2
          => a2 waits, WaitingForGang: this pod has room, and is bound once 2 pods of PodGroup default/g have
          => bind a1 to n2
          => bind a2 to n1
    "#]]);
}

#[test]
fn it_evicts_nobody_for_a_member_that_has_no_right_to_that() {
    check(expect![[r#"
        given queue root.a min.vcore=2; queue root.b; queue root.c; node n1; pod b1,b2 on=n1 cpu=2 app=b queue=b
        given podgroup g min=2; pod a1 podgroup=g cpu=2 app=a queue=a; pod c1 podgroup=g cpu=2 app=c queue=c
        wait 60s
    "#]]);
}

#[test]
fn it_evicts_nobody_until_there_would_be_room_for_all() {
    check(expect![[r#"
        given queue root.a min.vcore=4; queue root.b; node n1,n2 cpu=1; pod b1 app=b queue=b on=n1; pod b2 app=b queue=b on=n2
        given podgroup g min=3; pod a1,a2,a3 app=a queue=a podgroup=g
        wait 60s
        node n3 cpu=1; wait 15s
          => nominate a1 for n3
          => a1 waits, Preempting: waiting for preempted pods to leave, to run on node n3
          => event on b2, Preempted: Preempted by default/a2 of queue root.a: no unprotected pods of a lower priority would do
          => nominate a2 for n2
          => a2 waits, Preempting: waiting for preempted pods to leave, to run on node n2
          => event on b1, Preempted: Preempted by default/a3 of queue root.a: no unprotected pods of a lower priority would do
          => nominate a3 for n1
          => a3 waits, Preempting: waiting for preempted pods to leave, to run on node n1
          => mark b1: Preempted by default/a3 of queue root.a: no unprotected pods of a lower priority would do
          => mark b2: Preempted by default/a2 of queue root.a: no unprotected pods of a lower priority would do
          => a1 waits, WaitingForGang: this pod has room, and is bound once 3 pods of PodGroup default/g have
    "#]]);
}

#[test]
fn once_it_must_break_a_gang_it_spares_the_others() {
    check(expect![[r#"
        given queue root.a min.vcore=2; queue root.b; node n1,n2,n3 cpu=1; podgroup x,g min=2; pod lone app=lone queue=b on=n1
        given pod x1 app=x queue=b podgroup=x on=n2; pod x2 app=x queue=b podgroup=x on=n3; pod a1,a2 app=a queue=a podgroup=g
        wait 30s
          => at 30s, event on x1, Preempted: Preempted by default/a1 of queue root.a: no unprotected pods of a lower priority would do
          => at 30s, nominate a1 for n2
          => at 30s, a1 waits, Preempting: waiting for preempted pods to leave, to run on node n2
          => at 30s, event on x2, Preempted: Preempted by default/a2 of queue root.a: its gang is short of members even with it
          => at 30s, nominate a2 for n3
          => at 30s, a2 waits, Preempting: waiting for preempted pods to leave, to run on node n3
          => at 30s, mark x1: Preempted by default/a1 of queue root.a: no unprotected pods of a lower priority would do
          => at 30s, mark x2: Preempted by default/a2 of queue root.a: its gang is short of members even with it
    "#]]);
}

#[test]
fn the_rate_limit_paces_it() {
    check(expect![[r#"
        given queue root.a min.vcore=2; queue root.b; queue root alicorn.evictions.per.minute=1; node n1 cpu=2; pod b1,b2 app=b queue=b on=n1
        given podgroup g min=2; pod a1,a2 app=a queue=a podgroup=g
        wait 30s; gone; wait 60s; gone
          => at 30s, event on b2, Preempted: Preempted by default/a1 of queue root.a: no unprotected pods of a lower priority would do
          => at 30s, nominate a1 for n1
          => at 30s, a1 waits, Preempting: waiting for preempted pods to leave, to run on node n1
          => at 30s, mark b2: Preempted by default/a1 of queue root.a: no unprotected pods of a lower priority would do
          => delete b2
          => a1 waits, WaitingForGang: this pod has room, and is bound once 2 pods of PodGroup default/g have
          => at 90s, event on b1, Preempted: Preempted by default/a2 of queue root.a: no unprotected pods of a lower priority would do
          => at 90s, nominate a2 for n1
          => at 90s, a2 waits, Preempting: waiting for preempted pods to leave, to run on node n1
          => at 90s, mark b1: Preempted by default/a2 of queue root.a: no unprotected pods of a lower priority would do
          => delete b1
          => bind a1 to n1
          => bind a2 to n1
    "#]]);
}

#[test]
fn a_gang_of_which_a_member_has_succeeded_is_not_taken_for_lost() {
    for (phase, victim) in [("Succeeded", "plain"), ("Failed", "b")] {
        let mut world = World::new(Engine::BuiltIn, 512);
        world.run("queue root.a min.vcore=1; queue root.b; node n1 cpu=2; podgroup g min=2");
        world.run(&format!("pod a,b podgroup=g queue=b; bound; pod a phase={phase}"));
        world.run("pod plain app=plain queue=b; bound; pod urgent app=urgent queue=a");
        let marked =
            Vec::from_iter(world.run("wait 30s").into_iter().filter(|it| it.contains(", mark ")));
        assert!(
            matches!(&marked[..], [only] if only.contains(&format!("mark {victim}:"))),
            "{marked:?}"
        );
    }
}

#[test]
fn a_gang_for_one_rack_does_not_follow_its_first_member_to_protected_pods() {
    check(expect![[r#"
        given queue root.a min.vcore=9; queue root.b; budget db select=tier=db allows=0; podgroup g min=2
        given node n1,n2 cpu=1 label.rack=one; node n3,n4 cpu=1 label.rack=two
        given pod cheap app=b queue=b owner=job on=n1 priority=-2; pod db app=b queue=b owner=job on=n2 priority=-2 label.tier=db
        given pod w3 app=b queue=b owner=job on=n3 priority=-1; pod w4 app=b queue=b owner=job on=n4 priority=-1
        given pod g1,g2 app=g queue=a podgroup=g label.gang=g near=gang=g/rack; wait 30s
        delete pod w3,w4
          => g1 waits, WaitingForGang: this pod has room, and is bound once 2 pods of PodGroup default/g have
          => bind g1 to n3
          => bind g2 to n4
    "#]]);
}

#[test]
fn it_evicts_nothing_if_the_rate_limit_would_never_allow_the_victims_of_one_member() {
    check(expect![[r#"
        given queue root.a min.vcore=8; queue root.b; queue root alicorn.evictions.per.minute=2; node n1,n2
        given pod b1,b2,b3,b4 app=b queue=b on=n1; pod large app=large queue=b cpu=4 on=n2
        given podgroup g min=2; pod a1,a2 app=a queue=a cpu=4 podgroup=g
        wait 30s
          => at 30s, event on b4, Spared: Would be preempted by default/a2 of queue root.a, but for the cap of 2 evictions a minute
          => at 30s, event on b3, Spared: Would be preempted by default/a2 of queue root.a, but for the cap of 2 evictions a minute
          => at 30s, event on b2, Spared: Would be preempted by default/a2 of queue root.a, but for the cap of 2 evictions a minute
          => at 30s, event on b1, Spared: Would be preempted by default/a2 of queue root.a, but for the cap of 2 evictions a minute
    "#]]);
}

#[test]
fn a_task_group_that_is_whole_moves_to_let_another_preempt() {
    check(expect![[r#"
        given queue root.a min.vcore=5; queue root.b; node n1,n2; node n3 cpu=1
        given pod b1 app=b1 queue=b cpu=3 on=n1; pod high app=high queue=b cpu=4 priority=9 on=n2; pod b3 app=b3 queue=b on=n3
        given pod m app=m queue=a groups=d:1,w:1:4 group=d
        created
          => bind d0 to n1
          => w0 waits, Unschedulable: 0/3 nodes are available: 3 Insufficient cpu.
        given bound
        wait 30s
          => at 30s, event on d0, Preempted: Preempted to move application m to other nodes: it only held room for a gang that cannot start yet
          => at 30s, delete d0
        given gone; wait 5s; created; wait 31s; gone; bound
        show queues
          => root has cpu=9, wants cpu=1
          => root.a has cpu=5, wants cpu=1
          => root.b has cpu=4, wants nothing
    "#]]);
}

#[test]
fn it_takes_room_that_is_only_reserved_before_it_evicts() {
    check(expect![[r#"
        given queue root.a min.vcore=4; queue root.b; node n1; node n2 cpu=8
        given pod b1 app=b1 queue=b on=n1; pod b2 app=b2 queue=b cpu=3 on=n2; pod whole app=whole queue=b cpu=8; wait 3s
        given podgroup g min=2; pod large app=a queue=a cpu=3 podgroup=g; pod small app=a queue=a podgroup=g select=host=n1
        wait 31s
          => at 33s, nominate small for n1
          => at 33s, small waits, Preempting: waiting for preempted pods to leave, to run on node n1
          => at 33s, nominate large for n2
          => at 33s, large waits, Preempting: waiting for preempted pods to leave, to run on node n2
          => at 33s, large waits, WaitingForGang: this pod has room, and is bound once 2 pods of PodGroup default/g have
          => at 33s, bind large to n2
          => at 33s, bind small to n1
    "#]]);
}

/// The pods that are evicted once the preemption delay is over.
fn victims_after(setup: &str) -> Vec<String> {
    let mut world = World::new(Engine::BuiltIn, 512);
    world.run(setup);
    let outcomes = world.run("wait 60s");
    let victim = |it: &String| Some(it.split_once("mark ")?.1.split_once(':')?.0.to_owned());
    let mut victims = Vec::from_iter(outcomes.iter().filter_map(victim));
    victims.sort();
    victims
}

#[test]
fn room_that_a_waiting_gang_holds_uses_up_none_of_its_queues_guarantee() {
    let setup = "queue root.a min.vcore=8; queue root.b; node n1 cpu=8; node n2 cpu=4
        pod loan app=b queue=b cpu=8 on=n1; podgroup g min=4; pod g1,g2,g3,g4 app=g queue=a cpu=4 podgroup=g
        pod mine app=mine queue=a cpu=8";
    assert_eq!(victims_after(&setup.replace('\n', ";")), ["loan"]);
}

#[test]
fn a_gang_gives_up_the_room_that_ties_it_to_a_dearer_victim() {
    let setup = "queue root.a min.vcore=8; queue root.b; podgroup g min=2
        node n1 cpu=8 label.rack=x; node n2 cpu=8 label.rack=y; node n3 cpu=2 label.rack=x
        pod dear app=dear queue=b cpu=8 on=n1 priority=-1; pod cheap app=cheap queue=b cpu=8 on=n2 priority=-9
        pod g1 app=g queue=a podgroup=g cpu=2 label.gang=g near=gang=g/rack
        pod g2 app=g queue=a podgroup=g cpu=6 label.gang=g near=gang=g/rack";
    assert_eq!(victims_after(&setup.replace('\n', ";")), ["cheap"]);
}

#[test]
fn members_of_two_sizes_change_places_to_spare_a_victim() {
    let setup = "queue root.a min.gpu=10; queue root.b; podgroup g min=2; node n1,n2 cpu=16 gpu=8
        pod v1 app=v1 queue=b gpu=4 cpu=4 on=n1 priority=-1; pod v2 app=v2 queue=b gpu=4 cpu=1 on=n1 priority=-1
        pod v3 app=v3 queue=b gpu=2 cpu=8 on=n2 priority=-5; pod kept app=kept queue=b gpu=2 cpu=6 on=n2 priority=5
        pod g1 app=g queue=a podgroup=g gpu=4 cpu=8; pod g2 app=g queue=a podgroup=g gpu=6 cpu=1";
    assert_eq!(victims_after(&setup.replace('\n', ";")).len(), 2);
}
