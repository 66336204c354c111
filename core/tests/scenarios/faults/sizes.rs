//! A node's room follows the present size of every pod on it.

use expect_test::expect;

use crate::fixture::check;

/// KAI-Scheduler#2021
#[test]
fn f33_a_lowered_request_counts_once_it_is_applied() {
    check(expect![[r#"
        node n1; pod p on=n1 cpu=3 allocated=3 applied=3; pod next cpu=2
          => next waits, Unschedulable: 0/1 nodes are available: 1 Insufficient cpu.
        pod p cpu=1; pod p allocated=1; show nodes
          => n1 is charged cpu=3, has cpu=1 free, holds p, is kept for next
        pod p applied=1
          => bind next to n1
        show nodes queues
          => n1 is charged cpu=3, has cpu=1 free, holds next, holds p
          => root has cpu=3, wants nothing
          => root.default has cpu=3, wants nothing
    "#]]);
}

#[test]
fn f33_an_infeasible_request_is_ignored() {
    check(expect![[r#"
        node n1; pod p on=n1 cpu=1 allocated=1 applied=1
        pod p cpu=9; show nodes
          => n1 is charged cpu=9, has cpu=-5 free, holds p
        pod p resize=Infeasible; show nodes queues
          => n1 is charged cpu=1, has cpu=3 free, holds p
          => root has cpu=1, wants nothing
          => root.default has cpu=1, wants nothing
    "#]]);
}
