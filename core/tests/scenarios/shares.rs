//! Who goes first, between queues and between applications.

use expect_test::expect;

use crate::fixture::check;

#[test]
fn queues_get_room_in_proportion_to_their_guarantees() {
    check(expect![[r#"
        given queue root.a min.vcore=1; queue root.b min.vcore=3
        given pod a1,a2,a3,a4 app=a queue=a; pod b1,b2,b3,b4,b5,b6,b7 app=b queue=b
        node n1 cpu=8
          => bind b1 to n1
          => bind a1 to n1
          => bind b2 to n1
          => bind b3 to n1
          => bind a2 to n1
          => bind b4 to n1
          => bind b5 to n1
          => bind b6 to n1
    "#]]);
}

#[test]
fn without_a_guarantee_a_share_is_of_the_nearest_max_or_of_the_cluster() {
    check(expect![[r#"
        given queue root.a max.vcore=3; queue root.b
        given pod a1,a2,a3 app=a queue=a; pod b1,b2,b3,b4,b5,b6 app=b queue=b
        node n1 cpu=6
          => bind b1 to n1
          => bind a1 to n1
          => bind b2 to n1
          => bind a2 to n1
          => bind b3 to n1
          => bind b4 to n1
    "#]]);
}

#[test]
fn a_parent_takes_one_share_for_all_its_children() {
    check(expect![[r#"
        given queue root.p.x; queue root.p.y; queue root.q
        given pod x1,x2 app=x queue=root.p.x; pod y1,y2 app=y queue=root.p.y; pod q1,q2,q3 app=q queue=q
        node n1 cpu=4
          => bind x1 to n1
          => bind q1 to n1
          => bind y1 to n1
          => bind q2 to n1
    "#]]);
}

#[test]
fn freed_room_goes_to_the_queue_that_is_furthest_below_its_share() {
    check(expect![[r#"
        given queue root.a; queue root.b; node n1 cpu=3; pod a1,a2,a3,a4 app=a queue=a; bound
        given pod b1,b2,b3 app=b queue=b; wait 5s
        delete pod a1
          => bind b1 to n1
        delete pod a2
          => bind a4 to n1
        delete pod a3
          => bind b2 to n1
    "#]]);
}

#[test]
fn a_fair_queue_alternates_between_applications_and_a_reload_makes_it_fifo() {
    check(expect![[r#"
        given queue root.q application.sort.policy=fair; pod a1,a2,a3,a4 app=a queue=q; pod b1,b2,b3 app=b queue=q
        node n1 cpu=4
          => bind a1 to n1
          => bind b1 to n1
          => bind a2 to n1
          => bind b2 to n1
        queue root.q application.sort.policy=fifo; node n2 cpu=2
          => bind a3 to n2
          => bind a4 to n2
    "#]]);
}

#[test]
fn an_application_has_the_priority_of_its_highest_ask() {
    check(expect![[r#"
        given pod old app=a priority=5; pod low app=b priority=1; pod high app=b priority=9 cpu=9
        node n1 cpu=1
          => bind low to n1
    "#]]);
}

#[test]
fn priority_comes_before_share_and_an_offset_adds_to_it() {
    check(expect![[r#"
        given queue root.a; queue root.b priority.offset=10
        given pod a1 app=a queue=a priority=15; pod a2 app=a queue=a priority=5; pod b1,b2 app=b queue=b
        node n1 cpu=4
          => bind a1 to n1
          => bind b1 to n1
          => bind b2 to n1
          => bind a2 to n1
    "#]]);
}

#[test]
fn a_fence_shows_its_offset_alone() {
    check(expect![[r#"
        given queue root.a priority.policy=fence priority.offset=1; queue root.b
        given pod a1 app=a queue=a; pod a2 app=a queue=a priority=100
        given pod b1 app=b queue=b priority=2; pod b2 app=b queue=b
        node n1 cpu=4
          => bind b1 to n1
          => bind a2 to n1
          => bind a1 to n1
          => bind b2 to n1
    "#]]);
}

#[test]
fn with_priority_sorting_disabled_age_and_share_come_first() {
    check(expect![[r#"
        given queue root application.sort.priority=disabled; queue root.a; queue root.b
        given pod old app=a queue=a; pod urgent1,urgent2 app=urgent queue=a priority=9; pod b app=b queue=b
        node n1 cpu=4
          => bind old to n1
          => bind b to n1
          => bind urgent1 to n1
          => bind urgent2 to n1
    "#]]);
}
