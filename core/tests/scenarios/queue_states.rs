//! Queues that are stopped or drain, also across a restart.

use expect_test::expect;

use crate::fixture::check;

#[test]
fn a_stopped_queue_keeps_its_pods_and_starts_none_until_it_is_active() {
    check(expect![[r#"
        given queue root.p.a; queue root.b; node n1; pod runs app=a queue=root.p.a; bound
        queue root.p alicorn.state=stopped; queue root.p.a alicorn.state=active
        pod second app=a queue=root.p.a; pod new app=new queue=root.p.a; pod other app=b queue=root.b
          => second waits, QuotaExceeded: queue root.p is stopped, and starts no pods
          => new waits, QuotaExceeded: queue root.p is stopped, and starts no pods
          => bind other to n1
        queue root.p alicorn.state=active
          => bind second to n1
          => bind new to n1
    "#]]);
}

#[test]
fn a_queue_that_is_marked_as_draining_serves_only_the_applications_that_it_has() {
    check(expect![[r#"
        given queue root.a max.vcore=1; node n1; pod runs app=a queue=root.a; bound; pod waits app=w queue=root.a
        queue root.a alicorn.state=draining; pod new app=new queue=root.a
          => new waits, ApplicationRejected: application new was rejected: no placement rule matched: queue root.a is draining
        save queues; restart; lead; restore queues; list; show apps
          => new waits, ApplicationRejected: application new was rejected: no placement rule matched: queue root.a is draining
          => waits waits, QuotaExceeded: queue root.a is 1 vcore short for this pod, under its max of 1
          => a of nobody in root.a
          => w of nobody in root.a
        delete pod runs
          => bind waits to n1
        queue root.a alicorn.state=active max.vcore=2
          => bind new to n1
    "#]]);
}

#[test]
fn with_nothing_saved_a_running_application_stays_in_a_queue_that_is_marked_as_draining() {
    check(expect![[r#"
        given queue root.a; node n1; pod runs app=a queue=root.a; bound; queue root.a alicorn.state=draining
        restart; lead; list; show apps
          => a of nobody in root.a
    "#]]);
}

#[test]
fn a_removed_queue_keeps_its_limits_and_applications_through_two_restarts() {
    check(expect![[r#"
        given queue root.p max.vcore=1; queue root.p.a; queue root.default; node n1
        given pod runs app=a queue=root.p.a; bound; pod waits app=w queue=root.p.a; delete queue root.p
        given pod later app=later queue=root.p.a; bound
        save queues; restart; lead; restore queues; list; show apps
          => waits waits, QuotaExceeded: queue root.p is 1 vcore short for this pod, under its max of 1
          => a of nobody in root.p.a
          => later of nobody in root.default
          => w of nobody in root.p.a
        save queues; restart; lead; restore queues; list; show apps
          => waits waits, QuotaExceeded: queue root.p is 1 vcore short for this pod, under its max of 1
          => a of nobody in root.p.a
          => later of nobody in root.default
          => w of nobody in root.p.a
        delete pod runs; bound
          => bind waits to n1
          => event on waits, Scheduled: Successfully assigned default/waits to n1
        delete pod waits; wait 31s; show queues
          => root has cpu=1, wants nothing
          => root.default has cpu=1, wants nothing
    "#]]);
}

#[test]
fn a_queue_that_is_removed_between_two_processes_drains_too() {
    check(expect![[r#"
        given rule provided create; queue root.a max.vcore=1; queue root.empty max.vcore=1; node n1
        given pod runs app=a queue=root.a; bound; pod waits app=a queue=root.a; save queues; restart
        delete queue root.a; delete queue root.empty; lead; restore queues; list; show apps
          => waits waits, QuotaExceeded: queue root.a is 1 vcore short for this pod, under its max of 1
          => a of nobody in root.a
        pod late app=late queue=root.a; pod large app=large queue=root.empty cpu=2
          => late waits, ApplicationRejected: application late was rejected: no placement rule matched: queue root.a is draining
          => bind large to n1
    "#]]);
}

#[test]
fn queues_of_different_files_drain_side_by_side() {
    check(expect![[r#"
        given rule provided create; queue root.a max.vcore=1; queue root.p parent; template root.p max.vcore=2; node n1 cpu=9
        given pod a app=a queue=root.a; pod x app=x queue=root.p.x cpu=2; bound
        given delete queue root.a; queue root.other; delete queue root.p
        save queues; restart; lead; restore queues; list; pod a2 app=a; pod x2 app=x
          => a2 waits, QuotaExceeded: queue root.a is 1 vcore short for this pod, under its max of 1
          => x2 waits, QuotaExceeded: queue root.p.x is 1 vcore short for this pod, under its max of 2
    "#]]);
}

#[test]
fn a_stopped_queue_admits_a_gang_and_says_why_nothing_preempts() {
    check(expect![[r#"
        given queue root.a min.vcore=2 alicorn.state=stopped; node n1; pod m app=m queue=root.a groups=w:1 group=w
        created; show apps
          => w0 waits, QuotaExceeded: queue root.a is stopped, and starts no pods
          => m of nobody in root.a
        given pod p app=p queue=root.a; wait 40s
        explain p
          => p in root.a is QuotaExceeded: queue root.a is stopped, and starts no pods. It does not preempt, since its queue is stopped.
    "#]]);
}

#[test]
fn no_edit_moves_an_application_at_the_next_restart() {
    check(expect![[r#"
        given queue root.a max.vcore=1; queue root.default; node n1; pod runs app=a queue=root.a; bound; pod waits app=w queue=root.a
        given queue root.a.child
        save queues; restart; lead; restore queues; list; show apps
          => waits waits, QuotaExceeded: queue root.a is 1 vcore short for this pod, under its max of 1
          => a of nobody in root.a
          => w of nobody in root.a
        save queues; restart; lead; restore queues; list; show apps
          => waits waits, QuotaExceeded: queue root.a is 1 vcore short for this pod, under its max of 1
          => a of nobody in root.a
          => w of nobody in root.a
    "#]]);
}

#[test]
fn nor_does_an_edit_between_two_processes_move_one_that_runs() {
    check(expect![[r#"
        given queue root.a max.vcore=1; queue root.default; node n1; pod runs app=a queue=root.a; bound; pod waits app=a queue=root.a
        given save queues; restart; queue root.a.child; pod new app=new queue=root.a
        lead; restore queues; list; show apps
          => bind new to n1
          => waits waits, QuotaExceeded: queue root.a is 1 vcore short for this pod, under its max of 1
          => a of nobody in root.a
          => new of nobody in root.default
    "#]]);
}
