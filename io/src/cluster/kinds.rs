//! The kinds of object that the core observes, and how each is watched.

use std::time::Duration;

use alicorn_core::manifest::Decoder;
use alicorn_core::model::{ClaimId, PolicyId, StorageId, WorkloadId};
use alicorn_core::{Event, Kind};
use alicorn_simulate::{Keys, decode};
use tracing::warn;

use super::api_health::Impact;
use super::watch::{Change, Collection, Metadata, Observer, Watch};
use super::{Api, StatusWriter, YuniKornDetector};
use crate::daemon::{Inbox, Input, Tasks};

/// A batch cluster keeps many finished pods. To the core, a pod that finishes is as good as gone.
const UNFINISHED: &str = "status.phase!=Succeeded,status.phase!=Failed";

struct Source {
    kind: Kind,
    path: &'static str,
    gone: fn(&Metadata) -> Event,
}

const SOURCES: &[Source] = &[
    Source {
        kind: Kind::Pods,
        path: "/api/v1/pods",
        gone: |pod| Event::PodGone(pod.uid.as_str().into()),
    },
    Source {
        kind: Kind::Nodes,
        path: "/api/v1/nodes",
        gone: |it| Event::NodeGone { name: it.name(), uid: it.uid.as_str().into() },
    },
    Source {
        kind: Kind::Namespaces,
        path: "/api/v1/namespaces",
        gone: |namespace| Event::NamespaceGone(namespace.name()),
    },
    Source {
        kind: Kind::Claims,
        path: "/api/v1/persistentvolumeclaims",
        gone: |it| {
            let (namespace, name) = (it.namespace(), it.name());
            Event::StorageGone(StorageId::Claim(ClaimId { namespace, name }))
        },
    },
    Source {
        kind: Kind::Volumes,
        path: "/api/v1/persistentvolumes",
        gone: |it| Event::StorageGone(StorageId::Volume(it.name())),
    },
    Source {
        kind: Kind::StorageClasses,
        path: "/apis/storage.k8s.io/v1/storageclasses",
        gone: |it| Event::StorageGone(StorageId::Class(it.name())),
    },
    Source {
        kind: Kind::CsiNodes,
        path: "/apis/storage.k8s.io/v1/csinodes",
        gone: |it| Event::StorageGone(StorageId::CsiNode(it.name())),
    },
    Source {
        kind: Kind::CsiDrivers,
        path: "/apis/storage.k8s.io/v1/csidrivers",
        gone: |it| Event::StorageGone(StorageId::Driver(it.name())),
    },
    Source {
        kind: Kind::StorageCapacities,
        path: "/apis/storage.k8s.io/v1/csistoragecapacities",
        gone: |it| Event::StorageGone(StorageId::Capacity(it.namespace(), it.name())),
    },
    Source {
        kind: Kind::VolumeAttachments,
        path: "/apis/storage.k8s.io/v1/volumeattachments",
        gone: |it| Event::StorageGone(StorageId::Attachment(it.name())),
    },
    Source {
        kind: Kind::PriorityClasses,
        path: "/apis/scheduling.k8s.io/v1/priorityclasses",
        gone: |it| Event::PolicyGone(PolicyId::PriorityClass(it.name())),
    },
    Source {
        kind: Kind::Budgets,
        path: "/apis/policy/v1/poddisruptionbudgets",
        gone: |it| Event::PolicyGone(PolicyId::Budget(it.namespace(), it.name())),
    },
    Source {
        kind: Kind::PodGroups,
        path: "/apis/scheduling.x-k8s.io/v1alpha1/podgroups",
        gone: |it| Event::WorkloadGone(WorkloadId::PodGroup(it.namespace(), it.name())),
    },
    Source {
        kind: Kind::SparkApplications,
        path: "/apis/sparkoperator.k8s.io/v1beta2/sparkapplications",
        gone: |it| Event::WorkloadGone(WorkloadId::SparkApplication(it.namespace(), it.name())),
    },
];

pub(crate) fn watch_all_kinds(
    api: &Api,
    inbox: &Inbox,
    status_writer: &StatusWriter,
    keys: &Keys,
    detector: YuniKornDetector,
    tasks: &mut Tasks,
) {
    let mut detector = Some(detector);
    for source in SOURCES {
        let is_required = Kind::REQUIRED.contains(&source.kind);
        let (is_pods, resource) =
            (source.kind == Kind::Pods, source.path.rsplit('/').next().unwrap_or_default());
        let collection = Collection {
            path: source.path.into(),
            resource: resource.into(),
            field_selector: is_pods.then(|| UNFINISHED.into()),
            impact: if is_required { Impact::BlocksScheduling } else { Impact::Tolerable },
        };
        let (inbox, status_writer) = (inbox.clone(), status_writer.clone());
        let detector = detector.take_if(|_| is_pods);
        let forwarder =
            Forwarder { source, resource, decoder: keys.decoder(), inbox, status_writer, detector };
        Watch::spawn(api, collection, forwarder, tasks);
    }
}

struct Forwarder {
    source: &'static Source,
    resource: &'static str,
    decoder: Decoder,
    inbox: Inbox,
    status_writer: StatusWriter,
    detector: Option<YuniKornDetector>,
}

impl Observer for Forwarder {
    async fn observe(&mut self, change: Change<'_>) {
        let Source { kind, gone, .. } = self.source;
        let (event, json) = match change {
            Change::ListStarted => (Event::ListStarted(*kind), ""),
            Change::ListFinished => (Event::ListFinished(*kind), ""),
            Change::Gone(metadata) => (gone(metadata), ""),
            Change::Listed(json) | Change::Updated(json) => {
                match decode(*kind, &mut self.decoder, json) {
                    Ok(event) => (event, json),
                    Err(cause) => return warn!("ignoring one of the {}: {cause}", self.resource),
                }
            }
        };
        self.detector.iter_mut().for_each(|detector| detector.observe(&event));
        // The status writer goes first, so that it knows every pod for which the core may set a condition.
        self.status_writer.observe(&event, json);
        let is_update = matches!(change, Change::Updated(_));
        self.inbox.send(if is_update { Input::Update(event) } else { Input::Event(event) }).await;
    }

    fn is_optional(&self) -> bool {
        Kind::WORKLOADS.contains(&self.source.kind)
    }

    async fn list_failed(&mut self, cause: Option<String>, next_try_in: Duration) {
        let kind = self.source.kind;
        let failed = |cause: String| Event::SourceFailed { kind, cause: cause.into(), next_try_in };
        if Kind::SOURCES.contains(&kind) {
            self.inbox.send(Input::Event(cause.map_or(Event::SourceAbsent(kind), failed))).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_required_kind_is_watched() {
        for kind in
            Kind::REQUIRED.iter().chain(Kind::STORAGE).chain(Kind::POLICIES).chain(Kind::WORKLOADS)
        {
            assert!(SOURCES.iter().any(|source| source.kind == *kind), "{kind:?}");
        }
    }
}
