//! Which pod goes first, and to which node.

use expect_test::expect;

use crate::fixture::check;

#[test]
fn priority_comes_first_then_the_older_application_then_the_older_pod() {
    check(expect![[r#"
        given pod old-app-2 app=old created=10; pod new-app app=new created=20
        given pod old-app-3 app=old created=40; pod old-app-1 app=old created=5 cpu=2
        given pod urgent app=new created=50 priority=1; pod meek app=old created=1 priority=-1
        node n1 cpu=16
          => bind urgent to n1
          => bind old-app-1 to n1
          => bind old-app-2 to n1
          => bind old-app-3 to n1
          => bind new-app to n1
          => bind meek to n1
    "#]]);
}

#[test]
fn pods_of_one_second_go_in_order_of_arrival() {
    check(expect![[r#"
        given pod c,a,b created=1
        node n1
          => bind c to n1
          => bind a to n1
          => bind b to n1
    "#]]);
}

#[test]
fn freed_room_goes_to_the_highest_priority() {
    check(expect![[r#"
        given node n1; pod running on=n1 cpu=4; pod low cpu=3; pod high cpu=4 priority=1
        delete pod running
          => bind high to n1
    "#]]);
}

#[test]
fn a_pod_that_does_not_fit_holds_up_no_other() {
    check(expect![[r#"
        given node n1; pod huge cpu=9 priority=9
        pod small
          => bind small to n1
    "#]]);
}

#[test]
fn fair_picks_the_emptiest_node() {
    check(expect![[r#"
        node n1 cpu=2; node n2 cpu=8; pod a,b,c,d,e,f,g
          => bind a to n1
          => bind b to n2
          => bind c to n2
          => bind d to n2
          => bind e to n2
          => bind f to n1
          => bind g to n2
    "#]]);
}

#[test]
fn binpacking_picks_the_fullest_node_that_fits() {
    check(expect![[r#"
        given queue root.default
        order binpacking; node n1,n2; pod f foreign on=n2; pod a,b; pod c cpu=2; pod d
          => bind a to n2
          => bind b to n2
          => bind c to n1
          => bind d to n2
    "#]]);
}

#[test]
fn weights_decide_what_full_means() {
    check(expect![[r#"
        given node busy-cpu,busy-memory cpu=100 memory=100
        given pod f foreign on=busy-cpu cpu=60; pod g foreign on=busy-memory cpu=0 memory=40
        pod a
          => bind a to busy-memory
        order fair vcore=1 memory=4; pod b
          => bind b to busy-cpu
        order binpacking vcore=1 memory=4; pod c
          => bind c to busy-memory
        order binpacking; pod d
          => bind d to busy-cpu
    "#]]);
}

#[test]
fn a_new_order_applies_to_the_next_pod() {
    check(expect![[r#"
        given queue root.default; node n1,n2,n3; pod f foreign on=n1 cpu=3
        pod a
          => bind a to n2
        order binpacking; pod b
          => bind b to n1
    "#]]);
}

#[test]
fn room_behind_an_earlier_search_is_found() {
    check(expect![[r#"
        given queue root.default; order binpacking; node n1,n2 cpu=2; pod a,b,c
        delete pod a; pod d
          => bind d to n1
    "#]]);
}
