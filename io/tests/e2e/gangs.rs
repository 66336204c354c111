//! Task groups. The checks share control planes, and each keeps to nodes of its own pool.

use std::collections::BTreeSet;

use alicorn_lab::{List, objects};
use serde_json::{Value, json};

use crate::harness::{Cluster, Engine, Manifest, eventually, node, pod};

const QUOTA: &str = "/api/v1/namespaces/default/resourcequotas/few";
const QUEUES: &str = "
partitions:
  - name: default
    placementrules: [{name: provided}]
    queues:
      - name: root
        submitacl: '*'
        queues: [{name: default}, {name: small, resources: {max: {vcore: 2}}}]
";

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn task_groups_reserve_swap_and_time_out() {
    let mut settings = objects::queue_config("yunikorn-configs", QUEUES);
    settings["data"]["service.placeholderImage"] = "our-pause".into();
    settings["data"]["alicorn.allPodEvents"] = "true".into();
    let mut cluster = Cluster::start([Manifest(settings)]);

    a_restart_while_half_the_placeholders_exist(&mut cluster);
    a_driver_creates_its_executors_later(&cluster);
    nodes_arrive_one_by_one(&cluster);
    a_placeholder_that_has_failed_is_made_again(&cluster);
    time_runs_out(&mut cluster);
    bad_gangs_say_why(&cluster);
    a_limit_range_is_named(&cluster);
    two_jobs_that_each_need_most_of_the_nodes_take_turns(&mut cluster);
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn a_gang_of_a_thousand_runs() {
    let mut cluster = Cluster::on(Engine::with(&[]), (0..20).map(|n| in_pool("big", n, "50")));
    let members = (0..1000).map(|n| member(&format!("p{n}"), "big").declaring(&[("w", 1000)], ""));
    cluster.api().create_all(&Vec::from_iter(members.map(|member| member.0))).unwrap();
    cluster.start_alicorn();

    // The nodes hold exactly 1,000, so each pod can only take a placeholder's room.
    eventually(true, || {
        let path = "/api/v1/pods?limit=1&labelSelector=yunikorn.apache.org/app-id";
        !cluster.api().get::<List<Value>>(path).unwrap().items.is_empty()
    });
    eventually((1000, 1000), || {
        let pods = cluster.api().pods().unwrap();
        let is_member = |pod: &&alicorn_lab::Pod| pod.name().starts_with('p');
        (pods.iter().filter(is_member).filter(|pod| pod.node().is_some()).count(), pods.len())
    });
}

/// A ResourceQuota stops the first process half-way.
fn a_restart_while_half_the_placeholders_exist(cluster: &mut Cluster) {
    let hard = json!({"hard": {"pods": "4"}});
    cluster.create(Manifest(json!({
        "apiVersion": "v1",
        "kind": "ResourceQuota",
        "metadata": {"name": "few", "namespace": "default"},
        "spec": hard,
    })));
    let status = json!({"status": {"hard": hard["hard"], "used": {"pods": "0"}}});
    cluster.api().patch(&format!("{QUOTA}/status"), &status).unwrap();
    let half = member("half", "half").declaring(&[("w", 6)], "");
    eventually(true, || cluster.api().create(&half.0).is_ok());
    cluster.assert_waits(
        "half",
        "WaitingForGang",
        &["cannot be created", "exceeded quota", "twice"],
    );
    cluster.assert_event("half", "Warning", "GangScheduling", &["exceeded quota"]);
    eventually(3, || placeholders(cluster, "half").len());

    cluster.kill_alicorn();
    let uids = |cluster: &Cluster| {
        let all = placeholders(cluster, "half").into_iter();
        BTreeSet::from_iter(all.map(|it| it["metadata"]["uid"].to_string()))
    };
    // One of the three ends as if a kubelet had refused it, and keeps its name.
    let ended = placeholders(cluster, "half").remove(0);
    cluster.end(ended["metadata"]["name"].as_str().unwrap(), "Failed");
    let before = uids(cluster);
    cluster.api().delete(QUOTA).unwrap();
    cluster.start_alicorn();
    eventually((6, 2), || (uids(cluster).len(), uids(cluster).intersection(&before).count()));

    cluster.delete_pod("half");
    eventually(0, || placeholders(cluster, "half").len());
}

fn a_driver_creates_its_executors_later(cluster: &Cluster) {
    let spark = |name: &str, group| {
        pod(name, "1")
            .label("spark-app-selector", "Spark_1")
            .selecting("pool", "spark")
            .in_group(group)
    };
    cluster.create(in_pool("spark", 0, "3"));
    cluster.create(spark("driver", "driver").declaring(&[("driver", 1), ("executor", 2)], ""));
    cluster.node_of("driver");
    cluster.assert_event("driver", "Normal", "GangScheduling", &["all 3 placeholders"]);
    cluster.assert_event("driver", "Normal", "Scheduling", &["is queued"]);
    cluster.assert_event(
        "driver",
        "Normal",
        "GangScheduling",
        &["belongs to the taskGroup driver"],
    );
    cluster.assert_event("driver", "Normal", "PodBindSuccessful", &["spark-0"]);
    let left = placeholders(cluster, "Spark_1");
    assert_eq!(left.len(), 2);
    assert_eq!(left[0]["spec"]["containers"][0]["image"], "our-pause");

    cluster.create(pod("intruder", "1").alone().selecting("pool", "spark"));
    cluster.assert_waits("intruder", "Unschedulable", &["Insufficient cpu"]);
    for executor in ["executor-1", "executor-2"] {
        cluster.create(spark(executor, "executor"));
        cluster.node_of(executor);
    }
    assert_eq!(placeholders(cluster, "Spark_1"), [] as [Value; 0]);
    cluster.assert_waits("intruder", "Unschedulable", &[]);
}

fn nodes_arrive_one_by_one(cluster: &Cluster) {
    cluster.create(member("grow", "grow").declaring(&[("w", 3)], ""));
    for nodes in 0..3 {
        eventually((nodes, 3 - nodes), || {
            let all = placeholders(cluster, "grow");
            let count = |path, value: &str| {
                all.iter().filter(|it| it.pointer(path) == Some(&json!(value))).count()
            };
            (
                count("/status/phase", "Running"),
                count("/status/conditions/0/reason", "Unschedulable"),
            )
        });
        cluster.assert_waits("grow", "WaitingForGang", &["all 3 of its placeholders"]);
        cluster.create(in_pool("grow", nodes, "1"));
    }
    cluster.node_of("grow");
}

fn a_placeholder_that_has_failed_is_made_again(cluster: &Cluster) {
    cluster.create(member("again", "again").declaring(&[("w", 1)], ""));
    eventually(1, || placeholders(cluster, "again").len());
    let first = placeholders(cluster, "again").remove(0);
    cluster.end(first["metadata"]["name"].as_str().unwrap(), "Failed");

    let is_new = |it: &Value| it["metadata"]["uid"] != first["metadata"]["uid"];
    eventually(true, || placeholders(cluster, "again").iter().any(is_new));
    cluster.create(in_pool("again", 0, "1"));
    cluster.node_of("again");
}

fn time_runs_out(cluster: &mut Cluster) {
    for (name, style) in [("hard", "Hard"), ("soft", "Soft")] {
        let policy = format!("placeholderTimeoutInSeconds=2 gangSchedulingStyle={style}");
        cluster.create(in_pool(name, 0, "1"));
        cluster.create(member(name, name).declaring(&[("w", 2)], &policy));
    }
    cluster.node_of("soft");
    cluster.assert_event("soft", "Warning", "GangScheduling", &["1 of the 2", "one by one"]);
    eventually(json!(["Failed", "ResourceReservationTimeout", null]), || {
        let pod: Value = cluster.api().get(&cluster.pod("hard").path()).unwrap();
        json!([pod["status"]["phase"], pod["status"]["reason"], pod["spec"]["nodeName"]])
    });
    cluster.assert_event("hard", "Warning", "GangScheduling", &["its pods fail"]);
    cluster.assert_event("hard", "Warning", "ApplicationFailed", &["ResourceReservationTimeout"]);
    cluster.assert_event("hard", "Normal", "TaskCompleted", &[]);
    eventually([0, 0], || ["hard", "soft"].map(|name| placeholders(cluster, name).len()));

    let timed_out = json!([{"taskGroupName": "w", "count": 2, "minResource": {"vcore": 1000, "pods": 1}, "timedout": 2}]);
    for (list, name, states) in [
        ("completed", "hard", ["Accepted", "Failing", "Failed"].as_slice()),
        ("active", "soft", &["Accepted", "Resuming", "Accepted", "Running"]),
    ] {
        eventually(Some(json!([states, timed_out])), || {
            let all = cluster.rest(&format!("applications/{list}"));
            let it = all.as_array()?.iter().find(|it| it["applicationID"] == name)?;
            let log = it["stateLog"].as_array()?.iter().map(|entry| &entry["applicationState"]);
            Some(json!([Vec::from_iter(log), it["placeholderData"]]))
        });
    }
}

/// The pod itself is within the range, and its placeholder is not.
fn a_limit_range_is_named(cluster: &Cluster) {
    cluster.create(Manifest(json!({
        "apiVersion": "v1",
        "kind": "LimitRange",
        "metadata": {"name": "small", "namespace": "default"},
        "spec": {"limits": [{"type": "Container", "max": {"cpu": "500m"}}]},
    })));
    let too_large = || {
        cluster
            .api()
            .post("/api/v1/namespaces/default/pods?dryRun=All", &pod("probe", "1").0)
            .is_err()
    };
    eventually(true, too_large);
    let within =
        member("ranged", "ranged").container("resources", json!({"requests": {"cpu": "500m"}}));
    cluster.create(within.declaring(&[("w", 1)], ""));
    cluster.assert_waits(
        "ranged",
        "WaitingForGang",
        &["maximum cpu usage per Container", "LimitRange"],
    );
    cluster.api().delete("/api/v1/namespaces/default/limitranges/small").unwrap();
    eventually(false, too_large);
    cluster.delete_pod("ranged");
}

fn bad_gangs_say_why(cluster: &Cluster) {
    cluster
        .create(member("large", "large").label("queue", "root.small").declaring(&[("w", 3)], ""));
    cluster.assert_waits("large", "ApplicationRejected", &["root.small", "can never have"]);
    cluster.assert_event("large", "Warning", "FailedScheduling", &["can never have"]);
    cluster.create(member("vast", "vast").declaring(&[("w", 25_001)], "gangSchedulingStyle=Hard"));
    cluster.assert_waits("vast", "InvalidPod", &["task-groups", "the limit is 25000"]);
    cluster.assert_event("vast", "Warning", "InvalidPod", &["the limit is 25000"]);
    assert_eq!(["large", "vast"].map(|name| placeholders(cluster, name).len()), [0, 0]);
}

/// Both are asked for at once. Neither could outlive a time-out, since both are Hard.
fn two_jobs_that_each_need_most_of_the_nodes_take_turns(cluster: &mut Cluster) {
    cluster.lab.start_controllers(&["job-controller"]).unwrap();
    for name in ["left", "right"] {
        let template = member("", name).selecting("pool", "jobs").spec("restartPolicy", "Never");
        let template = template.declaring(&[("w", 3)], "gangSchedulingStyle=Hard").0;
        cluster.create(Manifest(json!({
            "apiVersion": "batch/v1",
            "kind": "Job",
            "metadata": {"name": name, "namespace": "default"},
            "spec": {
                "parallelism": 3,
                "completions": 3,
                "template": {"metadata": template["metadata"], "spec": template["spec"]},
            },
        })));
    }
    eventually([3, 3], || ["left", "right"].map(|name| placeholders(cluster, name).len()));
    cluster.create(in_pool("jobs", 0, "5"));

    let running = || {
        let pods = cluster.api().pods().unwrap().into_iter();
        Vec::from_iter(
            pods.filter(|pod| pod.label("job-name").is_some() && pod.phase() == "Running"),
        )
    };
    let mut turns = BTreeSet::new();
    for _ in 0..2 {
        eventually(3, || running().len());
        let pods = running();
        let jobs =
            BTreeSet::from_iter(pods.iter().map(|pod| pod.label("job-name").unwrap().to_owned()));
        assert_eq!(jobs.len(), 1, "the two jobs share the node");
        turns.extend(jobs);
        pods.iter().for_each(|pod| cluster.end(pod.name(), "Succeeded"));
    }
    assert_eq!(turns.len(), 2);
}

pub fn in_pool(pool: &str, number: usize, cpu: &str) -> Manifest {
    node(&format!("{pool}-{number}"), cpu).label("pool", pool)
}

/// Of task group `w`, in the application and pool of this name.
pub fn member(name: &str, application: &str) -> Manifest {
    pod(name, "1").label("applicationId", application).selecting("pool", application).in_group("w")
}

pub fn placeholders(cluster: &Cluster, application: &str) -> Vec<Value> {
    let path = format!("/api/v1/pods?labelSelector=yunikorn.apache.org/app-id%3D{application}");
    cluster.api().get::<List<Value>>(&path).unwrap().items
}

impl Manifest {
    /// Task groups whose members have one CPU each, and the pod's node selector.
    pub fn declaring(mut self, groups: &[(&str, u32)], policy: &str) -> Self {
        let groups = groups.iter().map(|(name, size)| {
            let selector = &self.0["spec"]["nodeSelector"];
            json!({"name": name, "minMember": size, "minResource": {"cpu": "1"}, "nodeSelector": selector})
        });
        let groups = Value::from_iter(groups).to_string();
        let annotations = &mut self.0["metadata"]["annotations"];
        annotations["yunikorn.apache.org/task-groups"] = groups.into();
        annotations["yunikorn.apache.org/schedulingPolicyParameters"] = policy.into();
        self
    }

    fn in_group(mut self, group: &str) -> Self {
        self.0["metadata"]["annotations"]["yunikorn.apache.org/task-group-name"] = group.into();
        self
    }
}
