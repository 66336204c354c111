//! Limits on users, groups and running applications, and the quotas of queues that rules create.

use expect_test::expect;

use crate::fixture::check;

#[test]
fn a_named_user_has_their_own_limit_and_the_wildcard_gives_one_to_each_other() {
    check(expect![[r#"
        given queue root.q; limit root.q users=ann max.vcore=2; limit root.q users=* max.vcore=1; node n1 cpu=9
        pod a1,a2,a3 app=a queue=q user=ann
          => bind a1 to n1
          => bind a2 to n1
          => a3 waits, QuotaExceeded: user ann in queue root.q is 1 vcore short for this pod, under its max of 2
        pod b1,b2 app=b queue=q user=bob
          => bind b1 to n1
          => b2 waits, QuotaExceeded: user bob in queue root.q is 1 vcore short for this pod, under its max of 1
        pod c1 app=c queue=q user=cy
          => bind c1 to n1
        delete pod b1
          => bind b2 to n1
    "#]]);
}

#[test]
fn a_limit_covers_the_whole_subtree() {
    check(expect![[r#"
        given queue root.p.x; queue root.p.y; limit root.p users=ann max.vcore=1; node n1
        pod x app=x queue=root.p.x user=ann; pod y app=y queue=root.p.y user=ann
          => bind x to n1
          => y waits, QuotaExceeded: user ann in queue root.p is 1 vcore short for this pod, under its max of 1
    "#]]);
}

#[test]
fn a_group_shares_its_limit_and_the_wildcard_group_is_one_pool() {
    check(expect![[r#"
        given queue root.q; limit root.q groups=dev max.vcore=1; limit root.q groups=* max.vcore=1; node n1
        pod a app=a queue=q user=ann:dev; pod b app=b queue=q user=bob:dev
          => bind a to n1
          => b waits, QuotaExceeded: group dev in queue root.q is 1 vcore short for this pod, under its max of 1
        pod c app=c queue=q user=cy:ops; pod d app=d queue=q user=di:sales
          => bind c to n1
          => d waits, QuotaExceeded: group * in queue root.q is 1 vcore short for this pod, under its max of 1
    "#]]);
}

#[test]
fn a_user_at_their_limit_does_not_hold_up_another() {
    check(expect![[r#"
        given queue root.q; limit root.q users=ann max.vcore=1
        given pod a1,a2 app=a queue=q user=ann; pod b1 app=b queue=q user=bob
        node n1
          => bind a1 to n1
          => bind b1 to n1
    "#]]);
}

#[test]
fn a_reloaded_limit_counts_what_already_runs() {
    check(expect![[r#"
        given queue root.q; node n1; pod a1,a2 app=a queue=q user=ann; bound
        limit root.q users=ann max.vcore=2; pod a3 app=a queue=q user=ann
          => a3 waits, QuotaExceeded: user ann in queue root.q is 1 vcore short for this pod, under its max of 2
        limit root.q users=ann max.vcore=3
          => bind a3 to n1
    "#]]);
}

#[test]
fn an_application_waits_for_a_slot_and_one_that_runs_does_not() {
    check(expect![[r#"
        given queue root.q apps=1; node n1
        pod a1 app=a queue=q; pod b1 app=b queue=q; pod a2 app=a queue=q
          => bind a1 to n1
          => b1 waits, QuotaExceeded: queue root.q has reached its maxapplications of 1
          => bind a2 to n1
        delete pod a1,a2
          => bind b1 to n1
    "#]]);
}

#[test]
fn a_user_is_limited_in_applications_too() {
    check(expect![[r#"
        given queue root.q; limit root.q users=* apps=1; node n1
        pod a app=a queue=q user=ann; pod b app=b queue=q user=ann; pod c app=c queue=q user=bob
          => bind a to n1
          => b waits, QuotaExceeded: user ann in queue root.q has reached its maxapplications of 1
          => bind c to n1
    "#]]);
}

#[test]
fn an_application_that_can_start_no_further_pod_loses_its_slot() {
    check(expect![[r#"
        given queue root.q apps=1; node n1 cpu=2; pod a1 app=a queue=q; bound
        given pod a2 app=a queue=q cpu=3; pod b app=b queue=q
        delete pod a1; wait 30s
          => at 30s, bind b to n1
          => at 30s, a2 waits, QuotaExceeded: queue root.q has reached its maxapplications of 1
    "#]]);
}

#[test]
fn only_what_a_users_limit_and_the_slots_allow_is_unschedulable() {
    check(expect![[r#"
        given queue root.q apps=2; limit root.q users=ann max.vcore=1
        pod a1,a2 app=a queue=q user=ann
          => a1 waits, Unschedulable: no nodes available to schedule pods
          => a2 waits, QuotaExceeded: the quota that user ann in queue root.q has left is set aside for default/a1, which is ahead of this pod
        pod b1,b2 app=b queue=q user=bob; pod c app=c queue=q user=cy
          => b1 waits, Unschedulable: no nodes available to schedule pods
          => b2 waits, Unschedulable: no nodes available to schedule pods
          => c waits, QuotaExceeded: the quota that queue root.q has left is set aside for default/a1, which is ahead of this pod
        queue root.q apps=1
          => b1 waits, QuotaExceeded: the quota that queue root.q has left is set aside for default/a1, which is ahead of this pod
          => b2 waits, QuotaExceeded: the quota that queue root.q has left is set aside for default/a1, which is ahead of this pod
    "#]]);
}

#[test]
fn a_created_leaf_takes_the_nearest_template() {
    check(expect![[r#"
        given rule provided create; template root max.vcore=1; queue root.p parent; queue root.q parent
        given template root.q max.vcore=2; node n1 cpu=9
        pod a1,a2 app=a queue=root.p.new.deep
          => bind a1 to n1
          => a2 waits, QuotaExceeded: queue root.p.new.deep is 1 vcore short for this pod, under its max of 1
        pod b1,b2,b3 app=b queue=root.q.new
          => bind b1 to n1
          => bind b2 to n1
          => b3 waits, QuotaExceeded: queue root.q.new is 1 vcore short for this pod, under its max of 2
    "#]]);
}

#[test]
fn a_namespace_gives_its_quota_to_its_created_queue() {
    check(expect![[r#"
        given node n1 cpu=9; namespace team annotation.namespace.max.cpu=1
        pod a1,a2 in=team app=a
          => bind a1 to n1
          => a2 waits, QuotaExceeded: queue root.team is 1 vcore short for this pod, under its max of 1
        namespace team annotation.namespace.max.cpu=3 annotation.namespace.maxApps=1; pod b in=team app=b
          => bind a2 to n1
          => b waits, QuotaExceeded: queue root.team has reached its maxapplications of 1
    "#]]);
}

#[test]
fn a_namespace_cannot_change_a_configured_queue() {
    check(expect![[r#"
        given rule tag value=namespace; queue root.team max.vcore=1; node n1
        namespace team annotation.namespace.max.cpu=3; pod a1,a2 in=team
          => bind a1 to n1
          => a2 waits, QuotaExceeded: queue root.team is 1 vcore short for this pod, under its max of 1
    "#]]);
}
