//! A pod can become a cheaper victim while nothing on its node changes. A later search must see that.
//!
//! In each scenario `x1` makes the first search, and `x2` the second.

use crate::fixture::{Engine, World};

#[track_caller]
fn assert_second_victim(cluster: &str, change: &str, unchanged: &str, changed: &str) {
    for (change, victim) in [("wait 1s", unchanged), (change, changed)] {
        let mut world = World::new(Engine::BuiltIn, 256);
        world.run("queue root.a min.vcore=9; queue root.b; node n0,n1,n2 cpu=1");
        world.run("pod first app=first queue=b on=n0 priority=-9; pod other app=other queue=b on=n2 priority=-1");
        world.run(&format!(
            "{cluster}; pod x1 app=x queue=a; wait 30s; delete pod first; bound; {change}"
        ));
        let lines = world.run("pod x2 app=x queue=a; wait 30s");
        let marked = lines.iter().filter_map(|it| it.split_once("mark ")?.1.split(':').next());
        assert_eq!(Vec::from_iter(marked), [victim], "after {change}");
    }
}

#[test]
fn its_budget_allows_a_disruption_again() {
    let cluster =
        "budget db select=tier=db allows=0; pod p app=p queue=b on=n1 priority=-2 label.tier=db";
    assert_second_victim(cluster, "budget db allows=1", "other", "p");
    assert_second_victim(cluster, "delete budget db", "other", "p");
}

#[test]
fn its_gang_has_lost_a_member() {
    let cluster = "node n3 cpu=1; podgroup g min=2; pod p app=g podgroup=g queue=b on=n1 priority=-1; \
        pod q app=g podgroup=g queue=b on=n3 priority=-1";
    assert_second_victim(cluster, "node n3 cordoned; delete pod q", "other", "p");
}

#[test]
fn the_last_pod_that_depended_on_it_has_gone() {
    let cluster = "node n3 cpu=1; pod driver app=spark queue=b on=n1 priority=-2; pod executor app=spark queue=b on=n3 priority=5";
    assert_second_victim(cluster, "node n3 cordoned; delete pod executor", "other", "driver");
}

#[test]
fn its_queue_has_passed_its_guarantee() {
    let cluster = "queue root.c min.vcore=1; pod p app=c queue=c on=n1 priority=-2 owner=job";
    assert_second_victim(
        cluster,
        "node n3 cpu=1; pod more app=c queue=c on=n3 priority=5 owner=job",
        "other",
        "p",
    );
    assert_second_victim(cluster, "queue root.c min.vcore=0", "other", "p");
}
