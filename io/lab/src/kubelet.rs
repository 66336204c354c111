//! A stand-in for the kubelets of all nodes. It changes pods' phases and runs no containers.

use std::collections::BTreeMap;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, TryRecvError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use serde_json::json;

use crate::api::{Api, Change, List};
use crate::pod::Pod;

/// A pod with this annotation succeeds after running for that many seconds. Others run for ever.
const RUN_SECONDS: &str = "alicorn-lab/run-seconds";

const PODS: &str = "/api/v1/pods";

/// Stops when dropped.
pub(crate) struct Kubelet {
    _stop: Sender<()>,
}

impl Kubelet {
    pub(crate) fn start(api: Api) -> Self {
        let (stop, stopped) = mpsc::channel();
        let mut worker = Worker { api, stopped, running: BTreeMap::new() };
        thread::spawn(move || {
            // The API server may be down for a while; a fresh list makes up for anything missed.
            while worker.follow().is_err() && worker.pause() {}
        });
        Self { _stop: stop }
    }
}

struct Worker {
    api: Api,
    stopped: Receiver<()>,
    /// The pods that will finish by themselves, by UID, and when.
    running: BTreeMap<String, (Instant, Pod)>,
}

impl Worker {
    /// Returns `Ok` once told to stop.
    fn follow(&mut self) -> Result<()> {
        let list: List<Pod> = self.api.get(PODS)?;
        let mut version = list.version().to_owned();
        self.running.retain(|uid, _| list.items.iter().any(|pod| pod.uid() == uid));
        list.items.into_iter().try_for_each(|pod| self.sync_pod(pod))?;

        // Each watch lasts a second, which is also the resolution of run times.
        while self.stopped.try_recv() == Err(TryRecvError::Empty) {
            for change in self.api.watch::<Pod>(PODS, &version, 1)? {
                match change? {
                    Change::Applied(pod) => {
                        version.clone_from(&pod.metadata.resource_version);
                        self.sync_pod(pod)?;
                    }
                    Change::Deleted(pod) => {
                        self.running.remove(pod.uid());
                        version = pod.metadata.resource_version;
                    }
                    Change::Error { code } => bail!("the watch failed with {code}"),
                }
            }
            let now = Instant::now();
            for (_, pod) in self.running.values().filter(|(end, _)| *end <= now) {
                self.set_phase(pod, "Succeeded")?;
            }
        }
        Ok(())
    }

    /// Waits a moment, and says whether to go on.
    fn pause(&self) -> bool {
        self.stopped.recv_timeout(Duration::from_millis(200)) == Err(RecvTimeoutError::Timeout)
    }

    fn sync_pod(&mut self, pod: Pod) -> Result<()> {
        let known_end = self.running.remove(pod.uid()).map(|(end, _)| end);
        if pod.node().is_none() {
            return Ok(());
        }
        match (pod.metadata.deletion_grace_period_seconds, pod.phase()) {
            (Some(1..), _) => self.api.remove(&pod)?,
            (None, "Pending") => self.set_phase(&pod, "Running")?,
            (None, "Running") => {
                let end = known_end.or_else(|| Instant::now().checked_add(run_time(&pod)?));
                self.running.extend(end.map(|end| (pod.uid().to_owned(), (end, pod))));
            }
            _ => {}
        }
        Ok(())
    }

    /// Fails if the pod has changed meanwhile, so a pod that has ended is never revived.
    fn set_phase(&self, pod: &Pod, phase: &str) -> Result<()> {
        let ready = if phase == "Running" { "True" } else { "False" };
        let patch = json!({
            "metadata": {"resourceVersion": pod.metadata.resource_version},
            "status": {"phase": phase, "conditions": [{"type": "Ready", "status": ready}]},
        });
        self.api.patch(&format!("{}/status", pod.path()), &patch).map(drop)
    }
}

fn run_time(pod: &Pod) -> Option<Duration> {
    pod.metadata.annotations.get(RUN_SECONDS)?.parse().ok().map(Duration::from_secs)
}
