//! What the engine is sent about nodes.

use expect_test::expect;

use crate::fixture::{check, check_remote};

#[test]
fn a_node_is_created_opened_resized_drained_and_removed() {
    check_remote(expect![[r#"
        node n1
          => engine: create n1 cpu=4
        engine accepts
          => engine: open n1
        node n1 label.zone=a
        node n1 cpu=8
          => engine: resize n1 cpu=8
        node n1 cordoned
          => engine: drain n1
        node n1 -cordoned
          => engine: open n1
        delete node n1
          => engine: remove n1
    "#]]);
}

#[test]
fn a_cordoned_node_stays_drained() {
    check_remote(expect![[r#"
        node n1 cordoned; engine accepts
          => engine: create n1 cpu=4
    "#]]);
}

#[test]
fn changes_wait_for_the_answer_to_the_creation() {
    check_remote(expect![[r#"
        node n1,n2; node n1 cpu=8; delete node n2
          => engine: create n1 cpu=4
          => engine: create n2 cpu=4
        engine accepts
          => engine: resize n1 cpu=8
          => engine: open n1
          => engine: remove n2
        engine accepts node n1; engine rejects node n1; engine accepts node unheard-of; show readiness
          => ready
    "#]]);
}

#[test]
fn a_replaced_node_is_removed_and_created_and_its_pods_sent_again() {
    check_remote(expect![[r#"
        given node n1; pod f foreign on=n1; engine accepts
        node n1'
          => engine: release f of nobody
          => engine: remove n1
          => engine: create n1 cpu=4
        engine accepts
          => engine: record f.1 of nobody cpu=1 on n1
          => engine: open n1
    "#]]);
}

#[test]
fn an_acceptance_of_the_old_node_does_not_count_for_a_new_one_of_that_name() {
    check_remote(expect![[r#"
        node n1; node n1'; pod f foreign on=n1
          => engine: create n1 cpu=4
        engine accepts
          => engine: remove n1
          => engine: create n1 cpu=4
        engine accepts
          => engine: record f of nobody cpu=1 on n1
          => engine: open n1
    "#]]);
}

#[test]
fn a_rejected_node_is_offered_again_with_back_off() {
    check_remote(expect![[r#"
        node n1; engine rejects node n1
          => engine: create n1 cpu=4
          => warning: the engine rejected node n1: no
        node n1 cpu=8
        wait 1s; engine rejects node n1; wait 2s; engine rejects node n1
          => at 1s, engine: create n1 cpu=8
          => warning: the engine rejected node n1: no
          => at 3s, engine: create n1 cpu=8
          => warning: the engine rejected node n1: no
        delete node n1; wait 10s
    "#]]);
}

#[test]
fn a_node_that_shrinks_keeps_its_pods_and_takes_no_more() {
    check(expect![[r#"
        node n1; pod running on=n1 cpu=3; node n1 cpu=2; show nodes
          => n1 is charged cpu=3, has cpu=-1 free, holds running
        pod p
          => p waits, Unschedulable: 0/1 nodes are available: 1 Insufficient cpu.
        node n1 cpu=4
          => bind p to n1
    "#]]);
}

#[test]
fn a_flaw_in_a_node_or_namespace_is_logged_once() {
    check(expect![[r#"
        node n1 memory=lots; namespace team annotation.namespace.maxApps=few
          => warning: node n1: status.allocatable: memory `lots` is not a quantity, so the node offers none of it
          => warning: namespace team: yunikorn.apache.org/namespace.maxApps is ignored: `few` is not a whole number, 0 or more
        node n1 label.a=b; namespace team label.a=b; list
        node n1 gpu=some
          => warning: node n1: status.allocatable: gpu `some` is not a quantity, so the node offers none of it
    "#]]);
}

#[test]
fn extended_resources_are_packed_and_other_pods_keep_off_their_nodes_while_they_can() {
    check(expect![[r#"
        given node a1,a2 devices=4 cpu=8; node small devices=2; node z1,z2 cpu=1
        pod d1,d2,d3,d4 devices=1
          => bind d1 to small
          => bind d2 to small
          => bind d3 to a1
          => bind d4 to a1
        pod p1,p2,p3
          => bind p1 to z1
          => bind p2 to z2
          => bind p3 to small
    "#]]);
}
