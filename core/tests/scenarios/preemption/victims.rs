//! Which pods are chosen as victims.

use expect_test::expect;

use crate::fixture::check;

#[test]
fn the_lowest_priority_goes_first_and_then_the_newest() {
    check(expect![[r#"
        given queue root.a min.vcore=4; queue root.b; node n1; pod first app=b queue=b on=n1; pod low app=b queue=b on=n1 priority=-1
        given pod old,new app=b queue=b on=n1; pod a app=a queue=a cpu=2
        wait 30s
          => at 30s, event on low, Preempted: Preempted by default/a of queue root.a: no unprotected pods of a lower priority would do
          => at 30s, event on new, Preempted: Preempted by default/a of queue root.a: no unprotected pods of a lower priority would do
          => at 30s, nominate a for n1
          => at 30s, a waits, Preempting: waiting for preempted pods to leave, to run on node n1
          => at 30s, mark low: Preempted by default/a of queue root.a: no unprotected pods of a lower priority would do
          => at 30s, mark new: Preempted by default/a of queue root.a: no unprotected pods of a lower priority would do
    "#]]);
}

#[test]
fn a_pod_that_opts_out_goes_late_then_one_over_its_budget_and_the_first_pod_last() {
    check(expect![[r#"
        given queue root.a min.vcore=4; queue root.b; node n1; budget strict select=tier=db allows=0; pod driver app=b queue=b on=n1
        given pod plain app=b queue=b on=n1; pod db app=b queue=b on=n1 label.tier=db
        given pod shy app=b queue=b on=n1 annotation.allow-preemption=false; pod a1,a2,a3,a4 app=a queue=a
        wait 30s
          => at 30s, event on plain, Preempted: Preempted by default/a1 of queue root.a: no unprotected pods of a lower priority would do
          => at 30s, nominate a1 for n1
          => at 30s, a1 waits, Preempting: waiting for preempted pods to leave, to run on node n1
          => at 30s, mark plain: Preempted by default/a1 of queue root.a: no unprotected pods of a lower priority would do
          => at 30s, event on shy, Preempted: Preempted by default/a2 of queue root.a: only protected pods would make room
          => at 30s, nominate a2 for n1
          => at 30s, a2 waits, Preempting: waiting for preempted pods to leave, to run on node n1
          => at 30s, mark shy: Preempted by default/a2 of queue root.a: only protected pods would make room
          => at 30s, event on db, Preempted: Preempted by default/a3 of queue root.a: only protected pods would make room
          => at 30s, nominate a3 for n1
          => at 30s, a3 waits, Preempting: waiting for preempted pods to leave, to run on node n1
          => at 30s, mark db: Preempted by default/a3 of queue root.a: only protected pods would make room
          => at 30s, event on driver, Preempted: Preempted by default/a4 of queue root.a: no unprotected pods of a lower priority would do
          => at 30s, nominate a4 for n1
          => at 30s, a4 waits, Preempting: waiting for preempted pods to leave, to run on node n1
          => at 30s, mark driver: Preempted by default/a4 of queue root.a: no unprotected pods of a lower priority would do
    "#]]);
}

#[test]
fn a_node_with_an_executor_is_preferred_to_one_with_the_driver() {
    check(expect![[r#"
        given queue root.a min.vcore=4; queue root.b; node n1,n2 cpu=2; pod driver app=b queue=b on=n1 cpu=2; pod e1,e2 app=b queue=b on=n2
        given pod a app=a queue=a cpu=2
        wait 30s
          => at 30s, event on e2, Preempted: Preempted by default/a of queue root.a: no unprotected pods of a lower priority would do
          => at 30s, event on e1, Preempted: Preempted by default/a of queue root.a: no unprotected pods of a lower priority would do
          => at 30s, nominate a for n2
          => at 30s, a waits, Preempting: waiting for preempted pods to leave, to run on node n2
          => at 30s, mark e1: Preempted by default/a of queue root.a: no unprotected pods of a lower priority would do
          => at 30s, mark e2: Preempted by default/a of queue root.a: no unprotected pods of a lower priority would do
    "#]]);
}

#[test]
fn a_pod_that_terminates_anyway_is_the_first_choice() {
    check(expect![[r#"
        given queue root.a min.vcore=4; queue root.b; node n1 cpu=3; pod first,dying,new app=b queue=b on=n1; pod dying terminating; pod a app=a queue=a
        wait 30s
          => at 30s, nominate a for n1
          => at 30s, a waits, Preempting: waiting for preempted pods to leave, to run on node n1
        delete pod dying
          => bind a to n1
    "#]]);
}

#[test]
fn a_large_victim_spares_the_small_ones_before_it() {
    check(expect![[r#"
        given queue root.a min.vcore=4; queue root.b; node n1 cpu=6; pod first app=b queue=b on=n1; pod big app=b queue=b on=n1 cpu=3
        given pod s1,s2 app=b queue=b on=n1; pod a app=a queue=a cpu=3
        wait 30s
          => at 30s, event on big, Preempted: Preempted by default/a of queue root.a: no unprotected pods of a lower priority would do
          => at 30s, nominate a for n1
          => at 30s, a waits, Preempting: waiting for preempted pods to leave, to run on node n1
          => at 30s, mark big: Preempted by default/a of queue root.a: no unprotected pods of a lower priority would do
    "#]]);
}

#[test]
fn nothing_goes_if_the_ask_would_still_not_fit() {
    check(expect![[r#"
        given queue root.a min.vcore=4; queue root.b; node n1; pod theirs foreign on=n1 cpu=2; pod b1,b2 app=b queue=b on=n1
        given pod big app=a queue=a cpu=3; pod picky app=a queue=a select=disk=ssd
        wait 100s
    "#]]);
}

#[test]
fn the_pod_that_a_filter_objects_to_goes_though_there_is_room() {
    check(expect![[r#"
        given queue root.a min.vcore=4; queue root.b; node n1; pod first app=b queue=b on=n1; pod web app=b queue=b on=n1 port=80; pod new app=b queue=b on=n1
        given pod a app=a queue=a port=80
        wait 30s
          => at 30s, event on web, Preempted: Preempted by default/a of queue root.a: no unprotected pods of a lower priority would do
          => at 30s, nominate a for n1
          => at 30s, a waits, Preempting: waiting for preempted pods to leave, to run on node n1
          => at 30s, mark web: Preempted by default/a of queue root.a: no unprotected pods of a lower priority would do
        delete pod web
          => bind a to n1
    "#]]);
}

#[test]
fn the_pod_that_the_ask_must_be_near_is_not_taken() {
    check(expect![[r#"
        given queue root.a min.vcore=4; queue root.b; node n1 cpu=1; pod cache app=b queue=b on=n1 label.role=cache; pod a app=a queue=a near=role=cache/host
        wait 100s
    "#]]);
}

#[test]
fn two_asks_that_exclude_each_other_do_not_both_preempt() {
    check(expect![[r#"
        given queue root.a min.vcore=4; queue root.b; node n1,n2 cpu=1 label.zone=z; pod b1 app=b queue=b on=n1; pod b2 app=b queue=b on=n2
        given pod a1,a2 app=a queue=a label.role=lone avoid=role=lone/zone
        wait 100s
          => at 30s, event on b2, Preempted: Preempted by default/a1 of queue root.a: no unprotected pods of a lower priority would do
          => at 30s, nominate a1 for n2
          => at 30s, a1 waits, Preempting: waiting for preempted pods to leave, to run on node n2
          => at 30s, mark b2: Preempted by default/a1 of queue root.a: no unprotected pods of a lower priority would do
    "#]]);
}

#[test]
fn priority_counts_between_nodes_and_a_lone_pod_is_no_driver() {
    check(expect![[r#"
        given queue root.a min.vcore=1; queue root.b; node n1,n2,n3 cpu=1; pod h1 app=h queue=b on=n1 priority=9; pod h2 app=h queue=b on=n2 priority=9
        given pod lone app=lone queue=b on=n3; pod a app=a queue=a priority=10
        wait 30s
          => at 30s, event on lone, Preempted: Preempted by default/a of queue root.a: no unprotected pods of a lower priority would do
          => at 30s, nominate a for n3
          => at 30s, a waits, Preempting: waiting for preempted pods to leave, to run on node n3
          => at 30s, mark lone: Preempted by default/a of queue root.a: no unprotected pods of a lower priority would do
    "#]]);
}

#[test]
fn one_gang_is_broken_and_not_two() {
    check(expect![[r#"
        given queue root.a min.vcore=2; queue root.b; node n1; podgroup red,blue min=2; pod r1 app=r queue=b podgroup=red on=n1
        given pod b1 app=b queue=b podgroup=blue on=n1; pod r2 app=r queue=b podgroup=red on=n1; pod b2 app=b queue=b podgroup=blue on=n1; pod a app=a queue=a cpu=2
        wait 30s
          => at 30s, event on b2, Preempted: Preempted by default/a of queue root.a: no unprotected pods of a lower priority would do
          => at 30s, event on b1, Preempted: Preempted by default/a of queue root.a: no unprotected pods of a lower priority would do
          => at 30s, nominate a for n1
          => at 30s, a waits, Preempting: waiting for preempted pods to leave, to run on node n1
          => at 30s, mark b1: Preempted by default/a of queue root.a: no unprotected pods of a lower priority would do
          => at 30s, mark b2: Preempted by default/a of queue root.a: no unprotected pods of a lower priority would do
    "#]]);
}

#[test]
fn a_gang_that_is_short_already_goes_before_any_other_pod() {
    check(expect![[r#"
        given queue root.a min.vcore=1; queue root.b; node n1,n2 cpu=1; podgroup g min=2; pod member app=g queue=b podgroup=g on=n2
        given pod lone app=lone queue=b on=n1; pod a app=a queue=a
        wait 30s
          => at 30s, event on member, Preempted: Preempted by default/a of queue root.a: its gang is short of members even with it
          => at 30s, nominate a for n2
          => at 30s, a waits, Preempting: waiting for preempted pods to leave, to run on node n2
          => at 30s, mark member: Preempted by default/a of queue root.a: its gang is short of members even with it
    "#]]);
}
