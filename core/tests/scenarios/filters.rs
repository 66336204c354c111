//! Kubernetes' filters, and that a waiting pod is tried again when what refused it changes.

use expect_test::expect;

use crate::fixture::{Engine, World, check};

const FITS: &str = "";

/// Each row is a cluster with the node `n`, a pod's traits, and why `n` rejects that pod.
#[track_caller]
fn check_rows(rows: &[(&str, &str, &str)]) {
    for (cluster, pod, refusal) in rows {
        let mut world = World::new(Engine::BuiltIn, 512);
        world.run(cluster);
        let expected = match *refusal {
            FITS => "bind p to n".into(),
            _ => format!("p waits, Unschedulable: 0/1 nodes are available: 1 {refusal}."),
        };
        assert_eq!(world.run(&format!("pod p {pod}")), [expected], "{cluster}; pod p {pod}");
        world.wind_up();
    }
}

#[test]
fn room() {
    check_rows(&[
        ("node n", "cpu=4", FITS),
        ("node n", "cpu=4001m", "Insufficient cpu"),
        ("node n memory=1Gi", "memory=1Gi", FITS),
        ("node n memory=1G", "memory=1Gi", "Insufficient memory"),
        ("node n", "gpu=1", "Insufficient gpu"),
        ("node n pods=1; pod f foreign on=n", "", "Too many pods"),
        ("node n; pod f foreign on=n cpu=9", "cpu=0", FITS),
    ]);
}

#[test]
fn cordon() {
    const CORDONED: &str = "node(s) were unschedulable";
    check_rows(&[
        ("node n cordoned", "", CORDONED),
        ("node n cordoned", "tolerate=other", CORDONED),
        ("node n cordoned", "tolerate=node.kubernetes.io/unschedulable:NoExecute", CORDONED),
        ("node n cordoned", "tolerate=node.kubernetes.io/unschedulable:NoSchedule", FITS),
        ("node n cordoned", "tolerate=", FITS),
    ]);
}

#[test]
fn taints() {
    const TAINTED: &str = "node(s) had untolerated taint(s)";
    check_rows(&[
        ("node n taint=k=v:NoSchedule", "", TAINTED),
        ("node n taint=k=v:NoExecute", "", TAINTED),
        ("node n taint=k=v:PreferNoSchedule", "", FITS),
        ("node n taint=k=v:NoSchedule", "tolerate=k=v:NoSchedule", FITS),
        ("node n taint=k=v:NoSchedule", "tolerate=k=v", FITS),
        ("node n taint=k=v:NoSchedule", "tolerate=k", FITS),
        ("node n taint=k=v:NoSchedule", "tolerate=", FITS),
        ("node n taint=k=v:NoSchedule", "tolerate=k=v:NoExecute", TAINTED),
        ("node n taint=k=v:NoSchedule", "tolerate=k=other", TAINTED),
        ("node n taint=k=v:NoSchedule", "tolerate=other", TAINTED),
    ]);
}

#[test]
fn node_selector_and_affinity() {
    const NODE: &str = "node n label.zone=a label.cores=8";
    const UNSELECTED: &str = "node(s) didn't match Pod's node affinity/selector";
    check_rows(&[
        (NODE, "select=zone=a", FITS),
        (NODE, "select=zone=b", UNSELECTED),
        (NODE, "require=zone:In:b:a", FITS),
        (NODE, "require=rack:In:a", UNSELECTED),
        (NODE, "require=zone:NotIn:a", UNSELECTED),
        (NODE, "require=rack:NotIn:a", FITS),
        (NODE, "require=zone:Exists", FITS),
        (NODE, "require=rack:Exists", UNSELECTED),
        (NODE, "require=zone:DoesNotExist", UNSELECTED),
        (NODE, "require=cores:Gt:7&cores:Lt:9", FITS),
        (NODE, "require=cores:Gt:8|cores:Lt:8|zone:Gt:0", UNSELECTED),
        (NODE, "require=zone:In:b|zone:In:a", FITS),
        (NODE, "require=zone:In:a&rack:Exists", UNSELECTED),
        (NODE, "require=zone:In:a select=cores=4", UNSELECTED),
        (NODE, "require=metadata.name:In:n", FITS),
        (NODE, "require=metadata.name:In:other", UNSELECTED),
        (NODE, "require=metadata.name:In:other|zone:Exists", FITS),
        (NODE, "require=metadata.name:NotIn:n", UNSELECTED),
    ]);
}

#[test]
fn declared_features() {
    check_rows(&[
        ("node n", "userns", "node(s) didn't match Pod's required features"),
        ("node n feature=UserNamespacesHostNetworkSupport", "userns", FITS),
    ]);
}

#[test]
fn host_ports() {
    const TAKEN: &str = "node(s) didn't have free ports for the requested pod ports";
    check_rows(&[
        ("node n; pod f on=n port=80", "port=80", TAKEN),
        ("node n; pod f on=n port=80", "port=81", FITS),
        ("node n; pod f on=n port=80", "port=80/UDP", FITS),
        ("node n; pod f on=n port=80", "port=127.0.0.1:80/TCP", TAKEN),
        ("node n; pod f on=n port=127.0.0.1:80", "port=0.0.0.0:80", TAKEN),
        ("node n; pod f on=n port=127.0.0.1:80", "port=127.0.0.1:80", TAKEN),
        ("node n; pod f on=n port=127.0.0.1:80", "port=127.0.0.2:80", FITS),
    ]);
}

#[test]
fn pod_affinity_and_anti_affinity() {
    const DB: &str = "node n; pod db on=n label.app=db";
    const GUARD: &str = "node n; pod guard foreign on=n avoid=app=web/host";
    const LONELY: &str = "node(s) didn't match pod affinity rules";
    const SHUNNED: &str = "node(s) didn't match pod anti-affinity rules";
    check_rows(&[
        (DB, "near=app=db/host", FITS),
        (DB, "near=app=db/zone", LONELY),
        (DB, "near=app=web/host", LONELY),
        (DB, "near=app=web/host label.app=web", FITS),
        (DB, "avoid=app=db/host", SHUNNED),
        (DB, "avoid=app=db/zone", FITS),
        (DB, "avoid=app=web/host", FITS),
        ("node n; pod db foreign on=n label.app=db in=other", "avoid=app=db/host", FITS),
        (GUARD, "label.app=web", "node(s) didn't satisfy existing pods anti-affinity rules"),
        (GUARD, "label.app=db", FITS),
    ]);
}

#[test]
fn spread_needs_its_label() {
    const UNLABELLED: &str =
        "node(s) didn't match pod topology spread constraints (missing required label)";
    check_rows(&[
        ("node n", "spread=app=web/zone", UNLABELLED),
        ("node n label.zone=a; pod f on=n label.app=web", "spread=app=web/zone", FITS),
    ]);
}

#[test]
fn a_waiting_pod_follows_changes_to_the_node() {
    check(expect![[r#"
        given node n1 cordoned taint=a:NoSchedule; pod p select=zone=a
        node n1 -cordoned; node n1 -taint
        node n1 label.zone=a
          => bind p to n1
    "#]]);
}

#[test]
fn a_waiting_pod_gets_a_port_that_is_freed() {
    check(expect![[r#"
        given node n1; pod f foreign on=n1 port=80; pod p port=80
        pod f phase=Succeeded
          => bind p to n1
    "#]]);
}

#[test]
fn anti_affinity_holds_within_one_burst() {
    check(expect![[r#"
        given pod a,b,c label.app=db avoid=app=db/host
        node n1,n2
          => bind a to n1
          => bind b to n2
        delete pod a
          => bind c to n1
    "#]]);
}

#[test]
fn a_pod_follows_the_company_that_it_waits_for() {
    check(expect![[r#"
        given node n1,n2; pod p near=app=db/host
        pod db foreign on=n2 label.app=db
          => bind p to n2
    "#]]);
}

#[test]
fn relabelling_a_pod_or_namespace_lifts_anti_affinity() {
    check(expect![[r#"
        given node n1; namespace team label.kind=noisy; pod f foreign on=n1 in=team label.app=db
        given pod p avoid=app=db/host/kind=noisy; pod guard foreign on=n1 avoid=app=web/host
        given pod q label.app=web
        namespace team -label.kind
          => bind p to n1
        pod q label.app=api
          => bind q to n1
    "#]]);
}

#[test]
fn spread_holds_within_one_burst_and_resumes() {
    check(expect![[r#"
        given node a label.zone=a; node b label.zone=b cpu=1
        pod p1,p2,p3,p4,p5 label.app=web spread=app=web/zone
          => bind p1 to a
          => bind p2 to b
          => bind p3 to a
          => p4 waits, Unschedulable: 0/2 nodes are available: 1 Insufficient cpu, 1 node(s) didn't match pod topology spread constraints.
          => p5 waits, Unschedulable: 0/2 nodes are available: 1 Insufficient cpu, 1 node(s) didn't match pod topology spread constraints.
        node b cpu=2
          => bind p4 to b
          => bind p5 to a
    "#]]);
}
