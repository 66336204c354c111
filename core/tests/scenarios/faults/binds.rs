//! A placement stays charged until it is known to have happened or not, and never holds up other pods.

use expect_test::expect;

use crate::fixture::check;

/// YUNIKORN-2884
#[test]
fn f15_a_pod_binds_once_the_errors_stop() {
    check(expect![[r#"
        node n1; pod p
          => bind p to n1
        answer p refused; show pods nodes
          => p waits, SchedulerError: the bind was refused: forbidden
          => p Waiting
          => n1 is charged nothing, has cpu=4 free
        wait 1s; answer p unknown; wait 1s; answer p refused; wait 2s
          => at 1s, bind p to n1
          => at 2s, bind p to n1
          => at 4s, bind p to n1
        bound; show nodes
          => event on p, Scheduled: Successfully assigned default/p to n1
          => n1 is charged cpu=1, has cpu=3 free, holds p
    "#]]);
}

/// kubernetes#100140
#[test]
fn f16_a_bind_that_timed_out_still_repels() {
    check(expect![[r#"
        node n1; pod first label.db=x
          => bind first to n1
        answer first unknown; pod second avoid=db=x/host
          => second waits, Unschedulable: 0/1 nodes are available: 1 node(s) didn't match pod anti-affinity rules.
        wait 1s; answer first assigned; wait 600s
          => at 1s, bind first to n1
        pod first on=n1; show pods
          => event on first, Scheduled: Successfully assigned default/first to n1
          => first Bound(n1), second Asked
    "#]]);
}

/// kubernetes#106361
#[test]
fn f17_time_alone_never_frees_the_room() {
    check(expect![[r#"
        node n1; pod slow,second cpu=4
          => bind slow to n1
          => second waits, Unschedulable: 0/1 nodes are available: 1 Insufficient cpu.
        wait 3600s; answer slow assigned; wait 3600s
        show pods nodes
          => slow Binding(n1), second Asked
          => n1 is charged cpu=4, has nothing free, holds slow, is kept for second
    "#]]);
}

/// YUNIKORN-3374
#[test]
fn f18_a_pod_is_not_adopted_by_a_node_that_came_back() {
    check(expect![[r#"
        node n1; pod p
          => bind p to n1
        delete node n1; answer p refused; node n1'
          => p waits, SchedulerError: the bind was refused: forbidden
        show pods nodes
          => p Waiting
          => n1 is charged nothing, has cpu=4 free
        wait 1s
          => at 1s, bind p to n1
    "#]]);
}

#[test]
fn f18_a_bind_that_outlives_its_node_counts_if_it_lands() {
    check(expect![[r#"
        node n1; pod p
          => bind p to n1
        delete node n1; node n1'; bound
          => event on p, Scheduled: Successfully assigned default/p to n1
        show pods nodes
          => p Bound(n1)
          => n1 is charged cpu=1, has cpu=3 free, holds p
    "#]]);
}
