//! Where a shadow finds that Alicorn would differ.

use std::collections::BTreeMap;
use std::sync::Arc;

use alicorn_core::Readiness;
use alicorn_core::model::{ApplicationId, NamespaceName, NodeName, PodName, QueuePath, Text};
use alicorn_core::shadow::{Difference, DifferenceKind, Shadow};
use serde::Serialize;

use super::Snapshot;

#[derive(Clone, Default)]
pub(crate) struct ShadowReport {
    is_ready: bool,
    binds: u64,
    differences: Arc<[Difference]>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ShadowAnswer {
    /// Until the cluster has been listed, no difference means nothing.
    pub ready: bool,
    pub binds_judged: u64,
    /// Also of those beyond the limit.
    pub counts: BTreeMap<DifferenceKind, usize>,
    pub differences: Vec<DifferenceRow>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct DifferenceRow {
    pub kind: DifferenceKind,
    pub namespace: NamespaceName,
    pub name: PodName,
    pub application: ApplicationId,
    pub queue: Option<QueuePath>,
    pub node: Option<NodeName>,
    pub message: Text,
    pub seconds_ago: u64,
    /// `None` while it lasts.
    pub ended_seconds_ago: Option<u64>,
}

impl ShadowReport {
    pub fn of(shadow: &Shadow, readiness: Readiness) -> Self {
        let differences = shadow.differences().cloned().collect();
        Self { is_ready: readiness == Readiness::Ready, binds: shadow.binds(), differences }
    }

    pub fn count(&self) -> usize {
        self.differences.len()
    }

    /// With up to `most` of each kind, so that a backlog hides no other difference.
    pub fn answer(
        &self,
        snapshot: &Snapshot,
        most: usize,
        is_wanted: impl Fn(&Difference) -> bool,
    ) -> ShadowAnswer {
        let (mut counts, mut differences) = (BTreeMap::new(), Vec::new());
        for it in self.differences.iter().filter(|it| is_wanted(it)) {
            let count = counts.entry(it.kind).or_insert(0);
            *count += 1;
            differences.extend((*count <= most).then(|| DifferenceRow {
                kind: it.kind,
                namespace: it.pod.namespace.clone(),
                name: it.pod.name.clone(),
                application: it.application.clone(),
                queue: it.queue.clone(),
                node: it.node.clone(),
                message: it.message.clone(),
                seconds_ago: snapshot.seconds_since(it.since),
                ended_seconds_ago: it.until.map(|then| snapshot.seconds_since(then)),
            }));
        }
        ShadowAnswer { ready: self.is_ready, binds_judged: self.binds, counts, differences }
    }
}
