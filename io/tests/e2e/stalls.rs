//! Inputs that are costly to schedule must not cost the leader its Lease.

use std::time::Duration;

use alicorn_lab::{Arrivals, wait_for};
use serde_json::{Value, json};

use crate::harness::{Cluster, node, pod, queues, series};
use crate::sources::{POD_GROUPS, crd, create};

const PREEMPTORS: usize = 2000;
const GANGS: usize = 1000;
/// Only a scheduler that is stuck takes this long.
const LIMIT: Duration = Duration::from_secs(300);

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn thousands_preempt_and_wait_for_an_empty_pool_and_the_lease_is_never_lost() {
    let urgent = json!({"name": "b", "resources": {"guaranteed": {"vcore": PREEMPTORS}}, "properties": {"preemption.delay": "1s"}});
    let root = json!({"name": "root", "submitacl": "*", "queues": [{"name": "a"}, urgent]});
    let settings = queues(&json!({"partitions": [{"queues": [root]}]}).to_string());
    let mut cluster = Cluster::without_alicorn([crd(POD_GROUPS), settings]);
    create(&cluster, POD_GROUPS, "g0", json!({"spec": {"minMember": 2}}));
    let group = |n| {
        let metadata = json!({"name": format!("g{n}"), "namespace": "default"});
        json!({"apiVersion": "scheduling.x-k8s.io/v1alpha1", "kind": "PodGroup", "metadata": metadata, "spec": {"minMember": 2}})
    };
    let nodes = (0..PREEMPTORS / 20).map(|n| node(&format!("n{n}"), "20"));
    let victims = (0..PREEMPTORS / 2).map(|n| {
        let victim = pod(&format!("victim{n}"), "2").in_queue("a").on(&format!("n{}", n / 10));
        victim.spec("terminationGracePeriodSeconds", 0)
    });
    let members = (0..2 * GANGS).map(|n| {
        let member = pod(&format!("member{n}"), "1").in_queue("a").selecting("pool", "empty");
        member.label("scheduling.x-k8s.io/pod-group", &format!("g{}", n / 2))
    });
    let preemptors = (0..PREEMPTORS).map(|n| pod(&format!("preemptor{n}"), "1").in_queue("b"));
    let objects = nodes.chain(victims).chain(members).chain(preemptors).map(|it| it.0);
    cluster.api().create_all(&Vec::from_iter(objects.chain((1..GANGS).map(group)))).unwrap();
    let binds = Arrivals::of_binds(cluster.api()).unwrap().named("preemptor");

    cluster.spawn_alicorn_with_flags(&["--leader-elect"]).wait_until_ready().unwrap();
    binds.giving_up_after(LIMIT.as_secs()).wait_for(PREEMPTORS).unwrap();

    let all_told = || {
        let pods = cluster.api().pods()?;
        let waiting =
            pods.iter().filter(|it| it.node().is_none() && it.name().starts_with("member"));
        let told = waiting
            .filter(|it| it.scheduled().is_some_and(|it| it.message.contains("selector")))
            .count();
        let bound = pods
            .iter()
            .filter(|it| it.node().is_some() && it.name().starts_with("preemptor"))
            .count();
        Ok(((told, bound) == (2 * GANGS, PREEMPTORS)).then_some(()))
    };
    wait_for("every member to be told why it waits", LIMIT, all_told).unwrap();
    let lease: Value = cluster
        .api()
        .get("/apis/coordination.k8s.io/v1/namespaces/yunikorn/leases/alicorn")
        .unwrap();
    assert_eq!(lease["spec"]["leaseTransitions"].as_u64().unwrap_or(0), 0, "{lease}");
    assert_eq!(series(cluster.alicorn())["alicorn_leader"], 1.0);
    let log = cluster.alicorn().log();
    let (_, since) = log.split_once("every running pod is charged").unwrap();
    assert!(
        !since.contains("standing by") && !since.contains("every running pod is charged"),
        "{log}"
    );
}
