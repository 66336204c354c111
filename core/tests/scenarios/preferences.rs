//! Soft constraints.

use expect_test::expect;

use crate::fixture::check;

#[test]
fn a_preferred_node_comes_before_the_node_order_and_any_other_will_do() {
    check(expect![[r#"
        given node n1 cpu=64; node n2 cpu=2 label.disk=ssd; node n3 cpu=1 label.disk=ssd label.zone=b
        pod p1,p2,p3,p4 prefer=10:disk:In:ssd|1:zone:In:b
          => bind p1 to n3
          => bind p2 to n2
          => bind p3 to n2
          => bind p4 to n1
    "#]]);
}

#[test]
fn a_soft_taint_outweighs_a_preference_unless_it_is_tolerated() {
    check(expect![[r#"
        given node n1 label.disk=ssd taint=old:PreferNoSchedule; node n2 cpu=2
        pod plain; pod keen prefer=100:disk:In:ssd; pod tolerant prefer=1:disk:In:ssd tolerate=old:PreferNoSchedule; pod last
          => bind plain to n2
          => bind keen to n2
          => bind tolerant to n1
          => bind last to n1
    "#]]);
}

#[test]
fn a_pod_is_drawn_and_pushed_by_its_own_terms_and_by_those_of_running_pods() {
    check(expect![[r#"
        given node n1,n2,n3 cpu=8; pod cache foreign on=n3 label.app=cache cpu=4
        pod near like=1:app=cache/host
          => bind near to n3
        given pod loner foreign on=n1 cpu=0 dislike=5:app=noisy/host; pod host foreign on=n3 near=app=guest/host
        pod noisy label.app=noisy; pod guest label.app=guest
          => bind noisy to n2
          => bind guest to n3
    "#]]);
}

#[test]
fn soft_spread_evens_out_zones_and_holds_no_pod_back() {
    check(expect![[r#"
        given node a1,a2,a3 label.zone=a; node b1 label.zone=b cpu=2
        pod p1,p2,p3,p4,p5,p6 label.app=web soft-spread=app=web/zone
          => bind p1 to a1
          => bind p2 to b1
          => bind p3 to a2
          => bind p4 to b1
          => bind p5 to a3
          => bind p6 to a1
    "#]]);
}

#[test]
fn the_members_of_a_gang_have_their_preferences_too() {
    check(expect![[r#"
        given node n1,n2 cpu=8; node n3,n4 cpu=2 label.disk=ssd; podgroup g min=2; podgroup h min=2
        given pod g1 podgroup=g prefer=1:disk:In:ssd; pod h1 podgroup=h label.app=h like=1:app=h/host
        pod g2 podgroup=g prefer=1:disk:In:ssd
          => bind g1 to n3
          => bind g2 to n3
        pod h2 podgroup=h label.app=h like=1:app=h/host
          => bind h1 to n1
          => bind h2 to n1
    "#]]);
}

#[test]
fn a_malformed_preference_is_named() {
    check(expect![[r#"
        given node n1
        pod weight prefer=0:disk:In:ssd; pod operator prefer=1:size:Gt:many; pod key like=1:app=web/
          => weight waits, InvalidPod: nodeAffinity: the weight 0 is not between 1 and 100
          => operator waits, InvalidPod: nodeAffinity: a preferred term has an operator that does not go with its key or values
          => key waits, InvalidPod: podAffinity: no topologyKey
    "#]]);
}
