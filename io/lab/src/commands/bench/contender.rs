//! Whoever binds the pods. All have an administrator's rights, which the server does not throttle.

use std::path::PathBuf;

use alicorn_lab::{Daemon, Lab, User};
use anyhow::Result;
use serde_json::json;

pub(super) const ALICORN: &str = "Alicorn";
pub(super) const BASELINE: &str = "the baseline";
pub(super) const KUBE_SCHEDULER: &str = "kube-scheduler";
pub(super) const KUEUE: &str = "Kueue";
pub(super) const YUNIKORN: &str = "YuniKorn";
pub(super) const LIMIT: &str = "the limit";

#[derive(Clone)]
pub(super) enum Contender {
    Alicorn(PathBuf),
    /// Another build of Alicorn.
    Baseline(PathBuf),
    KubeScheduler,
    /// With kube-scheduler. The path is that of its source.
    Kueue(PathBuf),
    YuniKorn(PathBuf),
    /// No scheduler: see [`super::limit`].
    Limit,
}

impl Contender {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Alicorn(_) => ALICORN,
            Self::Baseline(_) => BASELINE,
            Self::KubeScheduler => KUBE_SCHEDULER,
            Self::Kueue(_) => KUEUE,
            Self::YuniKorn(_) => YUNIKORN,
            Self::Limit => LIMIT,
        }
    }

    /// The process that binds. The limit has none.
    pub fn spawn(&self, lab: &Lab) -> Result<Option<Daemon>> {
        let kubeconfig = lab.kubeconfig(User::Admin, &lab.url())?;
        let profiles = json!({"profiles": [{"schedulerName": "yunikorn"}]});
        match self {
            Self::Alicorn(program) | Self::Baseline(program) => {
                Daemon::spawn(lab, program, &kubeconfig, &[]).map(Some)
            }
            Self::KubeScheduler | Self::Kueue(_) => {
                Daemon::spawn_kube_scheduler(lab, profiles).map(Some)
            }
            Self::YuniKorn(program) => Daemon::spawn_yunikorn(lab, program, &kubeconfig).map(Some),
            Self::Limit => Ok(None),
        }
    }
}
