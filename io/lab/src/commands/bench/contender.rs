//! Whoever binds the pods. All have an administrator's rights, which the server does not throttle.

use std::path::PathBuf;
use std::thread;

use alicorn_lab::{Daemon, Lab, User, Workload};
use anyhow::{Result, anyhow};
use serde_json::json;

pub(super) const ALICORN: &str = "Alicorn";
pub(super) const BASELINE: &str = "the baseline";
pub(super) const KUBE_SCHEDULER: &str = "kube-scheduler";
pub(super) const YUNIKORN: &str = "YuniKorn";
pub(super) const LIMIT: &str = "the limit";

/// As many as Alicorn has binds in flight.
const CONNECTIONS: usize = 128;

#[derive(Clone)]
pub(super) enum Contender {
    Alicorn(PathBuf),
    /// Another build of Alicorn.
    Baseline(PathBuf),
    KubeScheduler,
    YuniKorn(PathBuf),
    /// No scheduler: bindings that were worked out beforehand, posted as fast as the server takes them.
    Limit,
}

impl Contender {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Alicorn(_) => ALICORN,
            Self::Baseline(_) => BASELINE,
            Self::KubeScheduler => KUBE_SCHEDULER,
            Self::YuniKorn(_) => YUNIKORN,
            Self::Limit => LIMIT,
        }
    }

    /// The limit has no process.
    pub fn spawn(&self, lab: &Lab) -> Result<Option<Daemon>> {
        let kubeconfig = lab.kubeconfig(User::Admin, &lab.url())?;
        let profiles = json!({"profiles": [{"schedulerName": "yunikorn"}]});
        match self {
            Self::Alicorn(program) | Self::Baseline(program) => {
                Daemon::spawn(lab, program, &kubeconfig, &[]).map(Some)
            }
            Self::KubeScheduler => Daemon::spawn_kube_scheduler(lab, profiles).map(Some),
            Self::YuniKorn(program) => Daemon::spawn_yunikorn(lab, program, &kubeconfig).map(Some),
            Self::Limit => Ok(None),
        }
    }
}

/// What the limit does.
pub(super) fn post_bindings(lab: &Lab, workload: Workload) -> Result<()> {
    let post_share = |share: usize| {
        let api = lab.api_as(User::Admin)?;
        (share..workload.pods).step_by(CONNECTIONS).try_for_each(|number| {
            let (pod, node) = (Workload::pod_name(number), workload.node_name(number));
            let binding = json!({"metadata": {"name": pod}, "target": {"name": node}});
            api.post(&format!("/api/v1/namespaces/default/pods/{pod}/binding"), &binding).map(drop)
        })
    };
    thread::scope(|scope| {
        let clients =
            Vec::from_iter((0..CONNECTIONS).map(|it| scope.spawn(move || post_share(it))));
        let mut outcomes = clients.into_iter().map(|client| client.join());
        outcomes.try_for_each(|outcome| outcome.map_err(|_| anyhow!("a client panicked"))?)
    })
}
