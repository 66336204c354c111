//! queues.yaml: quotas, access, and changes to the file.

use alicorn_lab::PATIENCE;

use crate::harness::{Capability, Cluster, eventually, node, pod, queues};

/// Two queues, of which `root.small` has this CPU quota on line 10.
fn with_quota(cpu: &str) -> String {
    format!(
        "partitions:
  - name: default
    placementrules: [{{name: provided}}]
    queues:
      - name: root
        submitacl: '*'
        queues:
          - name: small
            resources:
              max: {{vcore: {cpu}}}
          - name: large
"
    )
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn a_quota_holds_back_its_own_queue_until_it_is_released() {
    let mut cluster = Cluster::start([queues(&with_quota("2")), node("n1", "16")]);
    let over_quota = ["root.small", "vcore"];

    cluster.create(pod("first", "2").in_queue("root.small"));
    cluster.node_of("first");
    cluster.create(pod("second", "2").in_queue("root.small"));
    cluster.assert_waits("second", "QuotaExceeded", &over_quota);
    cluster.create(pod("elsewhere", "8").in_queue("root.large"));
    cluster.node_of("elsewhere");

    cluster.end("first", "Succeeded");
    cluster.node_of("second");
    cluster.create(pod("third", "1").in_queue("root.small"));
    cluster.assert_waits("third", "QuotaExceeded", &over_quota);

    cluster.delete_pod("second");
    cluster.node_of("third");
    eventually(1000, || cluster.queue_cpu("root.small", "allocatedResource"));
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn a_quota_in_use_is_still_in_use_after_a_restart() {
    let mut cluster =
        Cluster::start_needing(&[Capability::Causes], [queues(&with_quota("2")), node("n1", "16")]);
    cluster.create(pod("running", "2").in_queue("root.small"));
    cluster.node_of("running");

    cluster.kill_alicorn();
    // Listed ahead of the pod that holds the quota.
    cluster.create(pod("newcomer", "1").in_queue("root.small"));
    cluster.start_alicorn();

    cluster.assert_waits("newcomer", "QuotaExceeded", &["root.small"]);
    eventually(2000, || cluster.queue_cpu("root.small", "allocatedResource"));
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn a_queue_admits_only_those_in_its_acl() {
    let private = with_quota("2").replace("'*'", "alice");
    let cluster = Cluster::start_needing(&[], [queues(&private), node("n1", "16")]);

    for user in ["alice", "bob"] {
        let info = format!(r#"{{"user": "{user}"}}"#);
        cluster.create(pod(user, "1").in_queue("root.large").user_info(&info));
    }

    cluster.node_of("alice");
    cluster.assert_waits("bob", "ApplicationRejected", &[]);
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn edits_apply_at_once_and_configs_overrides_defaults() {
    let defaults = queues(&with_quota("1")).metadata("name", "yunikorn-defaults");
    let mut cluster = Cluster::start([defaults, node("n1", "16")]);
    cluster.create(pod("needs-two", "2").in_queue("root.small"));
    cluster.create(pod("needs-four", "4").in_queue("root.small"));
    cluster.assert_waits("needs-two", "QuotaExceeded", &["root.small"]);

    cluster.create(queues(&with_quota("2")));
    cluster.node_of("needs-two");
    cluster.assert_waits("needs-four", "QuotaExceeded", &["root.small"]);

    let as_notepad_saves_it = format!("\u{feff}{}", with_quota("'6'").replace('\n', "\r\n"));
    cluster.edit_queues(&as_notepad_saves_it);
    cluster.node_of("needs-four");

    cluster.api().delete("/api/v1/namespaces/yunikorn/configmaps/yunikorn-configs").unwrap();
    eventually(1000, || cluster.queue_cpu("root.small", "maxResource"));
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn an_invalid_file_stops_a_start_with_line_and_cause() {
    let waiting = pod("p", "1").in_queue("root.large");
    let mut cluster =
        Cluster::without_alicorn([queues(&with_quota("plenty")), node("n1", "16"), waiting]);

    let alicorn = cluster.spawn_alicorn();

    assert_eq!(alicorn.wait_for_exit(PATIENCE).unwrap().code(), Some(1));
    alicorn.wait_for_log(&["line 10", "plenty"]).unwrap();
    assert_eq!(cluster.pod("p").node(), None);
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn an_invalid_edit_leaves_the_old_file_in_force() {
    let mut cluster = Cluster::start_needing(
        &[Capability::Causes, Capability::Reload],
        [queues(&with_quota("2")), node("n1", "16")],
    );

    cluster.edit_queues(&with_quota("plenty"));
    cluster.alicorn().wait_for_log(&["line 10", "plenty"]).unwrap();

    cluster.create(pod("within", "2").in_queue("root.small"));
    cluster.node_of("within");
    cluster.create(pod("beyond", "1").in_queue("root.small"));
    cluster.assert_waits("beyond", "QuotaExceeded", &["root.small"]);

    cluster.edit_queues(&with_quota("3"));
    cluster.node_of("beyond");
}
