//! The cluster that a client meets: two nodes with two CPUs each, one of them taken.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::{Daemon, Lab, PATIENCE, Pod, User, objects, wait_for};

const QUEUES: &str = "
partitions:
  - name: default
    placementrules: [{name: provided}]
    queues: [{name: root, submitacl: '*', queues: [{name: default}, {name: spark}, {name: ray}]}]
";
const OCCUPANT: &str = "occupant";

pub(super) struct Site {
    alicorn: Daemon,
    pub(super) lab: Lab,
}

impl Site {
    pub(super) fn start(program: &Path, flags: &[&str]) -> Result<Self> {
        // With etcd 3.4, Spark's watches would be answered with an error.
        let mut lab = Lab::start_with(vec!["--feature-gates=WatchList=false".into()])?;
        let container = json!({"name": "a", "image": "a", "resources": {"requests": {"cpu": "2"}}});
        lab.api().create_all(&[
            objects::node("n1", "2", "16Gi"),
            objects::node("n2", "2", "16Gi"),
            objects::queue_config("yunikorn-configs", QUEUES),
            json!({
                "apiVersion": "v1",
                "kind": "Pod",
                "metadata": {"name": OCCUPANT, "namespace": "default"},
                "spec": {"nodeName": "n2", "containers": [container]},
            }),
        ])?;
        lab.start_kubelet();
        lab.start_controllers(&["job-controller"])?;
        let kubeconfig = lab.kubeconfig(User::Scheduler, &lab.url())?;
        let mut alicorn = Daemon::spawn(&lab, program, &kubeconfig, flags)?;
        alicorn.wait_until_ready()?;
        Ok(Self { alicorn, lab })
    }

    /// The pods that the client created.
    pub(super) fn pods(&self) -> Result<Vec<Pod>> {
        let mut pods = self.lab.api().pods()?;
        pods.retain(|pod| pod.name() != OCCUPANT && !is_placeholder(pod));
        Ok(pods)
    }

    pub(super) fn placeholders(&self) -> Result<usize> {
        Ok(self.lab.api().pods()?.into_iter().filter(is_placeholder).count())
    }

    /// Waits until the client has `count` pods and the gang is found not to fit, sees that none has started, and then
    /// frees the second node.
    pub(super) fn hold_back(&self, count: usize) -> Result<()> {
        let waits = |pod: &Pod| pod.scheduled().is_some_and(|it| it.status == "False");
        let lacks_room = |pod: &Pod| pod.scheduled().is_some_and(|it| it.reason == "Unschedulable");
        let held = wait_for("the gang to wait for room", PATIENCE, || {
            let pods = self.pods()?;
            let started = pods.iter().find(|pod| pod.node().is_some()).map(Pod::name);
            ensure!(started.is_none(), "{started:?} started without room for its gang");
            let is_held = pods.len() == count && pods.iter().all(waits);
            Ok((is_held && self.lab.api().pods()?.iter().any(lacks_room)).then_some(()))
        });
        held.with_context(|| self.standings())?;
        self.lab.api().delete(&format!("/api/v1/namespaces/default/pods/{OCCUPANT}"))
    }

    /// Waits until the queue has this many pods running, with no placeholder beside them.
    pub(super) fn wait_for_running(&mut self, queue: &str, count: usize) -> Result<()> {
        let path = format!("/ws/v1/partition/default/queue/{queue}");
        let running = wait_for(&format!("{count} pods to run in {queue}"), PATIENCE, || {
            let answer: Value = serde_json::from_str(&self.alicorn.get(&path)?.1)?;
            let is_counted = answer.pointer("/allocatedResource/pods") == Some(&json!(count));
            let bound = self.pods()?.iter().filter(|pod| pod.node().is_some()).count();
            Ok((is_counted && bound == count && self.placeholders()? == 0).then_some(()))
        });
        running.with_context(|| self.standings())
    }

    fn standings(&self) -> String {
        let line =
            |pod: Pod| format!("{} on {:?}: {:?}\n", pod.name(), pod.node(), pod.scheduled());
        self.lab.api().pods().into_iter().flatten().map(line).collect()
    }
}

fn is_placeholder(pod: &Pod) -> bool {
    pod.name().starts_with("tg-")
}
