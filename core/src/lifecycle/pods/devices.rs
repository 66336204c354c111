//! What a pod keeps about its devices, from its placement to its bind.

use std::sync::Arc;
use std::time::Duration;

use crate::fit::{Cluster, DevicePlan};
use crate::model::{Instant, Pod, Resources};

/// How long a pod keeps its room while its claims are being written.
const TIMEOUT: Duration = Duration::from_secs(600);

#[derive(Clone, Default)]
pub struct AssumedDevices {
    /// Only while the pod is assumed on a node.
    pub plan: Option<Arc<DevicePlan>>,
    /// What they came to on the last node, if that was more than it had asked for. `All` and `firstAvailable` do not
    /// say beforehand, and must pass the quota all the same.
    pub size: Option<Arc<Resources>>,
    /// Its gang went on without the member that asks for their shared ResourceClaims.
    pub asks_itself: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub struct DeviceWait {
    pub until: Instant,
    /// Nothing is written before that is over.
    pub awaits_release: bool,
}

impl AssumedDevices {
    /// What the pod's devices count as.
    pub fn resources(&self, pod: &Pod, cluster: &Cluster) -> Resources {
        match (&self.plan, &self.size) {
            (Some(plan), _) => plan.asked.clone(),
            (None, Some(size)) => cluster.devices().resources_of(pod).upper(size),
            (None, None) => cluster.devices().resources_of(pod),
        }
    }
}

impl DeviceWait {
    pub fn new(now: Instant) -> Self {
        Self { until: now + TIMEOUT, awaits_release: false }
    }
}
