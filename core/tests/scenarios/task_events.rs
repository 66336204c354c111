//! The Events with which YuniKorn follows each pod. All other scenarios show that they are off by default.

use expect_test::expect;

use crate::fixture::check;

#[test]
fn a_pod_is_followed_from_its_gates_to_its_end() {
    check(expect![[r#"
        given all events; node n1 cpu=1; pod earlier on=n1
        pod p gated
          => event on p, Scheduling: waiting for scheduling gates: gate
        pod p -gated
          => event on p, Scheduling: default/p is queued and waiting for allocation
          => p waits, Unschedulable: 0/1 nodes are available: 1 Insufficient cpu.
          => event on p, PodUnschedulable: Task default/p is pending for the requested resources become available
        delete pod earlier; bound
          => event on earlier, TaskCompleted: Task default/earlier is completed
          => bind p to n1
          => event on p, Scheduled: Successfully assigned default/p to n1
          => event on p, PodBindSuccessful: Pod default/p is successfully bound to node n1
        pod p phase=Succeeded; delete pod p
          => event on p, TaskCompleted: Task default/p is completed
    "#]]);
}

#[test]
fn a_restart_says_nothing_of_pods_that_run() {
    check(expect![[r#"
        given all events; node n1; pod p; bound
        restart; lead; list
    "#]]);
}

#[test]
fn a_pod_over_its_quota_is_skipped() {
    check(expect![[r#"
        given all events; node n1; queue root.q max.vcore=1
        pod p queue=q cpu=2
          => event on p, Scheduling: default/p is queued and waiting for allocation
          => p waits, QuotaExceeded: queue root.q is 1 vcore short for this pod, under its max of 1
          => event on p, PodUnschedulable: Task default/p is skipped from scheduling because the queue quota has been exceed
    "#]]);
}

#[test]
fn a_gang_is_followed_to_its_failure() {
    check(expect![[r#"
        given all events; node n1 cpu=1; pod p groups=w:2 group=w hard=10
        created; bound
          => event on w0, Scheduling: default/tg-job-w-f2672a801f-0 is queued and waiting for allocation
          => event on w0, TaskGroupMatch: Pod belongs to the taskGroup w, it will be scheduled as a gang member
          => event on w1, Scheduling: default/tg-job-w-f2672a801f-1 is queued and waiting for allocation
          => event on w1, TaskGroupMatch: Pod belongs to the taskGroup w, it will be scheduled as a gang member
          => bind w0 to n1
          => w1 waits, Unschedulable: 0/1 nodes are available: 1 Insufficient cpu.
          => event on w1, PodUnschedulable: Task default/tg-job-w-f2672a801f-1 is pending for the requested resources become available
          => event on w0, Scheduled: Successfully assigned default/tg-job-w-f2672a801f-0 to n1
          => event on w0, PodBindSuccessful: Pod default/tg-job-w-f2672a801f-0 is successfully bound to node n1
          => event on p, PlaceholderAllocated: Application job placeholder has been allocated.
        wait 10s
          => at 10s, event on p, PlaceholderTimeOut: after 10 s, 1 of the 2 placeholders of application job were bound; its pods fail
          => at 10s, event on p, ApplicationFailed: Application job scheduling failed, reason: ResourceReservationTimeout
          => at 10s, delete w1
          => at 10s, delete w0
          => at 10s, fail p: after 10 s, 1 of the 2 placeholders of application job were bound
    "#]]);
}
