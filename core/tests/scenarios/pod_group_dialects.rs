//! Volcano's PodGroup, and the status of any.

use expect_test::expect;

use crate::fixture::check;

#[test]
fn the_group_gives_the_queue_also_after_a_restart_that_cannot_list_it() {
    check(expect![[r#"
        given queue root.default; queue root.train; node n1
        pod p1,p2 app= volcano=g
          => p1 waits, WaitingForGang: Volcano PodGroup default/g does not exist
          => p2 waits, WaitingForGang: Volcano PodGroup default/g does not exist
        volcano g min=2 queue=train
          => p1 waits, WaitingForGang: Volcano PodGroup default/g waits until 2 of its pods can be scheduled
          => bind p1 to n1
          => bind p2 to n1
        bound; show apps
          => event on p1, Scheduled: Successfully assigned default/p1 to n1
          => event on p2, Scheduled: Successfully assigned default/p2 to n1
          => volcano-default.g of nobody in root.train
        restart; lead; list pods; list nodes; list namespaces; show apps
          => volcano-default.g of nobody in root.train
    "#]]);
}

#[test]
fn each_task_needs_its_own_members() {
    check(expect![[r#"
        given node n1 cpu=2; volcano g min=2 task.ps=1 task.worker=1
        pod w1,w2 volcano=g task=worker
          => w1 waits, WaitingForGang: Volcano PodGroup default/g waits until 1 of the pods of its task ps can be scheduled
          => w2 waits, WaitingForGang: Volcano PodGroup default/g waits until 1 of the pods of its task ps can be scheduled
        given node n1 cpu=3
        pod ps volcano=g task=ps
          => w2 waits, WaitingForGang: Volcano PodGroup default/g starts with its oldest pods of each task, and this one follows them
          => bind w1 to n1
          => bind ps to n1
          => bind w2 to n1
    "#]]);
}

#[test]
fn spare_pods_of_one_task_do_not_keep_out_another() {
    check(expect![[r#"
        given node n1 cpu=2; volcano g min=2 task.ps=1 task.worker=1; pod w1,w2 volcano=g task=worker
        pod ps volcano=g task=ps; wait 5s
          => w2 waits, WaitingForGang: Volcano PodGroup default/g starts with its oldest pods of each task, and this one follows them
          => bind w1 to n1
          => bind ps to n1
          => w2 waits, Unschedulable: 0/1 nodes are available: 1 Insufficient cpu.
    "#]]);
}

#[test]
fn a_field_without_effect_is_named() {
    check(expect![[r#"
        given node n1; volcano g min=1 networkTopology=hard; volcano h min=1 priorityClassName=high; volcano i min=1 cpu=much
        pod g1 app=g volcano=g; pod h1 app=h volcano=h; pod i1 app=i volcano=i
          => g1 waits, WaitingForGang: Volcano PodGroup default/g has a field that Alicorn does not support: networkTopology; use kueue.x-k8s.io/podset-required-topology on its pods
          => event on h1, InvalidPod: the priorityClassName `high` of Volcano PodGroup default/h is ignored; set it on the pods
          => bind h1 to n1
          => i1 waits, WaitingForGang: Volcano PodGroup default/i is invalid: minResources: cpu `much` is not a quantity
    "#]]);
}

#[test]
fn the_status_follows_the_group() {
    check(expect![[r#"
        given node n1 cpu=1; podgroup g min=2; pod p1 podgroup=g
        show status
          => PodGroup default/g: Pending("too few of its pods can be scheduled") [0, 0, 0]
        given pod p2 podgroup=g
        show status
          => PodGroup default/g: Scheduling [0, 0, 0]
        given node n2; bound
        show status
          => PodGroup default/g: Running [2, 0, 0]
        pod p1 phase=Succeeded; show status
          => PodGroup default/g: Running [1, 1, 0]
        pod p2 phase=Failed; show status
          => PodGroup default/g: Failed [0, 1, 1]
    "#]]);
}
