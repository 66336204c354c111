//! Task groups in a queue with `alicorn.gang.placeholders: when-needed`.

use expect_test::expect;

use crate::fixture::check;

#[test]
fn members_that_all_exist_are_placed_directly() {
    check(expect![[r#"
        given queue root alicorn.gang.placeholders=when-needed; queue root.default; node n1
        pod head groups=h:1,w:2 group=h; wait 1s; pod w1 group=w; wait 1.5s; pod w2 group=w
          => head waits, WaitingForGang: application job waits a moment for all 3 of its pods, to need no placeholders
          => w1 waits, WaitingForGang: application job waits a moment for all 3 of its pods, to need no placeholders
          => bind head to n1
          => bind w1 to n1
          => bind w2 to n1
        bound; wait 60s; restart; lead; list; show states
          => event on head, Scheduled: Successfully assigned default/head to n1
          => event on w1, Scheduled: Successfully assigned default/w1 to n1
          => event on w2, Scheduled: Successfully assigned default/w2 to n1
          => job: Running
    "#]]);
}

#[test]
fn a_driver_that_comes_alone_gets_placeholders_after_a_moment() {
    check(expect![[r#"
        given queue root.default alicorn.gang.placeholders=when-needed; node n1
        pod driver groups=d:1,w:1 group=d; wait 2s
          => driver waits, WaitingForGang: application job waits a moment for all 2 of its pods, to need no placeholders
          => at 2s, event on driver, CreatingPlaceholders: application job gets 2 placeholders
          => at 2s, driver waits, WaitingForGang: application job waits until all 2 of its placeholders are bound
          => at 2s, create d0
          => at 2s, create w0
    "#]]);
}

#[test]
fn they_hold_room_themselves_and_time_out_by_their_style() {
    check(expect![[r#"
        given queue root.default alicorn.gang.placeholders=when-needed; node n1 cpu=1
        given pod p1 groups=w:2 group=w hard=60
        pod p2 groups=w:2 group=w hard=60
          => nominate p1 for n1
          => p1 waits, WaitingForGang: this pod has room, and is bound once 2 pods of application job have
          => p2 waits, Unschedulable: 0/1 nodes are available: 1 Insufficient cpu.
        wait 60s
          => at 60s, event on p1, PlaceholderTimeOut: after 60 s, 1 of the 2 members of application job had room; its pods fail
          => at 60s, fail p2: after 60 s, 1 of the 2 members of application job had room
          => at 60s, fail p1: after 60 s, 1 of the 2 members of application job had room
        given gone; pod q1,q2 app=soft groups=w:2 group=w soft=60
        wait 60s
          => at 120s, event on q1, GangSchedulingFailed: after 60 s, 1 of the 2 members of application soft had room; its pods are scheduled one by one
          => at 120s, bind q1 to n1
    "#]]);
}

#[test]
fn spare_members_of_several_groups_need_placeholders() {
    check(expect![[r#"
        given queue root.default alicorn.gang.placeholders=when-needed; node n1; pod w1,w2 groups=h:1,w:1 group=w
        pod head groups=h:1,w:1 group=h; wait 2s
          => at 2s, event on w1, CreatingPlaceholders: application job gets 2 placeholders
          => at 2s, w1 waits, WaitingForGang: application job waits until all 2 of its placeholders are bound
          => at 2s, w2 waits, WaitingForGang: application job waits until all 2 of its placeholders are bound
          => at 2s, head waits, WaitingForGang: application job waits until all 2 of its placeholders are bound
          => at 2s, create h0
          => at 2s, create w0
    "#]]);
}

#[test]
fn a_constraint_that_only_the_group_has_needs_placeholders() {
    check(expect![[r#"
        given queue root.default alicorn.gang.placeholders=when-needed; node n1,n2
        pod p groups=w:1:1:n2 group=w; wait 2s
          => at 2s, event on p, CreatingPlaceholders: application job gets 1 placeholders
          => at 2s, p waits, WaitingForGang: application job waits until all 1 of its placeholders are bound
          => at 2s, create w0
        pod q app=q groups=w:1:1:n2 group=w select=host=n2
          => bind q to n2
    "#]]);
}
