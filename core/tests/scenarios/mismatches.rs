//! A pod that disagrees with its application or its namespace is told so.

use expect_test::expect;

use crate::fixture::check;

#[test]
fn a_queue_other_than_the_first_pods_is_ignored_with_one_warning() {
    check(expect![[r#"
        given node n1; queue root.a; queue root.b; pod first queue=a on=n1
        pod same queue=Root.A; pod silent; pod other queue=b cpu=9
          => bind same to n1
          => bind silent to n1
          => event on other, InvalidPod: the queue `b` is ignored: the first pod of application job decides, and named `a`
          => other waits, Unschedulable: 0/1 nodes are available: 1 Insufficient cpu.
        pod other label.any=change; restart; lead; list; show apps
          => event on other, InvalidPod: the queue `b` is ignored: the first pod of application job decides, and named `a`
          => bind same to n1
          => bind silent to n1
          => other waits, Unschedulable: 0/1 nodes are available: 1 Insufficient cpu.
          => job of nobody in root.a
    "#]]);
}

#[test]
fn so_is_a_queue_if_the_first_pod_named_none() {
    check(expect![[r#"
        given node n1; pod first on=n1
        pod other queue=b
          => event on other, InvalidPod: the queue `b` is ignored: the first pod of application job decides, and named none
          => bind other to n1
    "#]]);
}

#[test]
fn task_groups_other_than_the_originators_are_ignored_with_a_warning() {
    check(expect![[r#"
        given pod first groups=w:2 group=w
        pod same groups=w:2 group=w; pod other groups=w:3 group=w; pod stray group=x
          => same waits, WaitingForGang: application job waits until all 2 of its placeholders are bound
          => event on other, InvalidPod: its task groups are ignored: an older pod has declared others for application job
          => other waits, WaitingForGang: application job waits until all 2 of its placeholders are bound
          => event on stray, InvalidPod: application job has no task group `x`, so no room is held for this pod
          => stray waits, WaitingForGang: application job waits until all 2 of its placeholders are bound
    "#]]);
}

#[test]
fn a_member_that_is_larger_than_its_placeholder_is_given_both_sizes() {
    check(expect![[r#"
        given node n1; pod p groups=w:1 group=w cpu=1500m
        created
          => event on p, InvalidPod: it asks for 1500m vcore, and a placeholder of task group `w` holds 1 vcore, so it has to find room like any other pod; raise the group's minResource
          => bind w0 to n1
        bound
          => event on w0, Scheduled: Successfully assigned default/tg-job-w-f2672a801f-0 to n1
          => event on p, GangReservationComplete: all 1 placeholders of application job are bound
          => event on w0, PlaceholderUnusable: cancel placeholder: default/p asks for 1500m vcore, and it holds 1 vcore
          => delete w0
        gone; show states
          => bind p to n1
          => job: Accepted > Running; 1 of w, 0 replaced, 1 timed out
    "#]]);
}

#[test]
fn a_member_that_may_not_run_on_its_placeholders_node_is_no_time_out() {
    check(expect![[r#"
        given node n1; node n2; pod p groups=w:1:1:n1 group=w select=host=n2; created
        bound
          => event on w0, Scheduled: Successfully assigned default/tg-job-w-f2672a801f-0 to n1
          => event on p, GangReservationComplete: all 1 placeholders of application job are bound
          => event on w0, PlaceholderUnusable: cancel placeholder: default/p may not run on its node
          => delete w0
    "#]]);
}

#[test]
fn a_refused_placeholder_names_the_namespaces_policy() {
    check(expect![[r#"
        given node n1; pod p groups=w:1 group=w
        create refused pods "a" is forbidden: exceeded quota: q, requested: pods=1, used: pods=1, limited: pods=1
          => event on p, PlaceholderCreateFailed: a placeholder cannot be created: pods "a" is forbidden: exceeded quota: q, requested: pods=1, used: pods=1, limited: pods=1; the ResourceQuota must hold the gang's placeholders as well as its waiting pods, so up to twice the gang
          => p waits, WaitingForGang: a placeholder cannot be created: pods "a" is forbidden: exceeded quota: q, requested: pods=1, used: pods=1, limited: pods=1; the ResourceQuota must hold the gang's placeholders as well as its waiting pods, so up to twice the gang
        wait 1s; create refused pods "a" is forbidden: exceeded quota: q, requested: pods=1, used: pods=2, limited: pods=1
          => at 1s, create w0
        wait 2s; create refused pods "a" is forbidden: failed quota: q: must specify limits.memory for: pause
          => at 3s, create w0
          => event on p, PlaceholderCreateFailed: a placeholder cannot be created: pods "a" is forbidden: failed quota: q: must specify limits.memory for: pause; a placeholder has only its task group's minResource, so add what the ResourceQuota requires there
          => p waits, WaitingForGang: a placeholder cannot be created: pods "a" is forbidden: failed quota: q: must specify limits.memory for: pause; a placeholder has only its task group's minResource, so add what the ResourceQuota requires there
        wait 4s; create refused pods "a" is forbidden: maximum cpu usage per Container is 500m, but limit is 1
          => at 7s, create w0
          => event on p, PlaceholderCreateFailed: a placeholder cannot be created: pods "a" is forbidden: maximum cpu usage per Container is 500m, but limit is 1; a placeholder has its task group's minResource in one container, and the LimitRange must allow that
          => p waits, WaitingForGang: a placeholder cannot be created: pods "a" is forbidden: maximum cpu usage per Container is 500m, but limit is 1; a placeholder has its task group's minResource in one container, and the LimitRange must allow that
        wait 8s; create lost
          => at 15s, create w0
    "#]]);
}
