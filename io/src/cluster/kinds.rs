//! The kinds of object that the core observes, and how each becomes its events.

use std::sync::Arc;
use std::time::Duration;

use alicorn_core::manifest::{Decoder, Unidentified};
use alicorn_core::model::{ClaimId, PolicyId, StorageId, WorkloadId};
use alicorn_core::{Event, Kind};
use tracing::warn;

use super::troubles::Impact;
use super::watch::{Change, Collection, Metadata, Observer, Watch};
use super::{Api, Lane, Lookout};
use crate::daemon::{Inbox, Input, Tasks};

struct Source {
    kind: Kind,
    group: &'static str,
    resource: &'static str,
    field_selector: Option<&'static str>,
    seen: fn(&mut Decoder, &str) -> Result<Event, Unidentified>,
    gone: fn(&Metadata) -> Event,
}

const SOURCES: &[Source] = &[
    Source {
        kind: Kind::Pods,
        group: "/api/v1",
        resource: "pods",
        // A batch cluster keeps many finished pods. To the core, a pod that finishes is as good as gone.
        field_selector: Some("status.phase!=Succeeded,status.phase!=Failed"),
        seen: |decoder, json| decoder.pod(json).map(Arc::new).map(Event::PodSeen),
        gone: |pod| Event::PodGone(pod.uid.as_str().into()),
    },
    Source {
        kind: Kind::Nodes,
        group: "/api/v1",
        resource: "nodes",
        field_selector: None,
        seen: |decoder, json| decoder.node(json).map(Arc::new).map(Event::NodeSeen),
        gone: |node| Event::NodeGone {
            name: node.name.as_str().into(),
            uid: node.uid.as_str().into(),
        },
    },
    Source {
        kind: Kind::Namespaces,
        group: "/api/v1",
        resource: "namespaces",
        field_selector: None,
        seen: |decoder, json| decoder.namespace(json).map(Arc::new).map(Event::NamespaceSeen),
        gone: |namespace| Event::NamespaceGone(namespace.name.as_str().into()),
    },
    Source {
        kind: Kind::Claims,
        group: "/api/v1",
        resource: "persistentvolumeclaims",
        field_selector: None,
        seen: |decoder, json| decoder.claim(json).map(Event::StorageSeen),
        gone: |it| {
            Event::StorageGone(StorageId::Claim(ClaimId {
                namespace: it.namespace.as_str().into(),
                name: it.name.as_str().into(),
            }))
        },
    },
    Source {
        kind: Kind::Volumes,
        group: "/api/v1",
        resource: "persistentvolumes",
        field_selector: None,
        seen: |decoder, json| decoder.volume(json).map(Event::StorageSeen),
        gone: |it| Event::StorageGone(StorageId::Volume(it.name.as_str().into())),
    },
    Source {
        kind: Kind::StorageClasses,
        group: "/apis/storage.k8s.io/v1",
        resource: "storageclasses",
        field_selector: None,
        seen: |decoder, json| decoder.storage_class(json).map(Event::StorageSeen),
        gone: |it| Event::StorageGone(StorageId::Class(it.name.as_str().into())),
    },
    Source {
        kind: Kind::CsiNodes,
        group: "/apis/storage.k8s.io/v1",
        resource: "csinodes",
        field_selector: None,
        seen: |decoder, json| decoder.csi_node(json).map(Event::StorageSeen),
        gone: |it| Event::StorageGone(StorageId::CsiNode(it.name.as_str().into())),
    },
    Source {
        kind: Kind::CsiDrivers,
        group: "/apis/storage.k8s.io/v1",
        resource: "csidrivers",
        field_selector: None,
        seen: |decoder, json| decoder.csi_driver(json).map(Event::StorageSeen),
        gone: |it| Event::StorageGone(StorageId::Driver(it.name.as_str().into())),
    },
    Source {
        kind: Kind::StorageCapacities,
        group: "/apis/storage.k8s.io/v1",
        resource: "csistoragecapacities",
        field_selector: None,
        seen: |decoder, json| decoder.storage_capacity(json).map(Event::StorageSeen),
        gone: |it| {
            Event::StorageGone(StorageId::Capacity(
                it.namespace.as_str().into(),
                it.name.as_str().into(),
            ))
        },
    },
    Source {
        kind: Kind::VolumeAttachments,
        group: "/apis/storage.k8s.io/v1",
        resource: "volumeattachments",
        field_selector: None,
        seen: |decoder, json| decoder.attachment(json).map(Event::StorageSeen),
        gone: |it| Event::StorageGone(StorageId::Attachment(it.name.as_str().into())),
    },
    Source {
        kind: Kind::PriorityClasses,
        group: "/apis/scheduling.k8s.io/v1",
        resource: "priorityclasses",
        field_selector: None,
        seen: |decoder, json| decoder.priority_class(json).map(Event::PolicySeen),
        gone: |it| Event::PolicyGone(PolicyId::PriorityClass(it.name.as_str().into())),
    },
    Source {
        kind: Kind::Budgets,
        group: "/apis/policy/v1",
        resource: "poddisruptionbudgets",
        field_selector: None,
        seen: |decoder, json| decoder.budget(json).map(Event::PolicySeen),
        gone: |it| {
            Event::PolicyGone(PolicyId::Budget(
                it.namespace.as_str().into(),
                it.name.as_str().into(),
            ))
        },
    },
    Source {
        kind: Kind::PodGroups,
        group: "/apis/scheduling.x-k8s.io/v1alpha1",
        resource: "podgroups",
        field_selector: None,
        seen: |decoder, json| decoder.pod_group(json).map(|(id, it)| Event::WorkloadSeen(id, it)),
        gone: |it| {
            Event::WorkloadGone(WorkloadId::PodGroup(
                it.namespace.as_str().into(),
                it.name.as_str().into(),
            ))
        },
    },
    Source {
        kind: Kind::SparkApplications,
        group: "/apis/sparkoperator.k8s.io/v1beta2",
        resource: "sparkapplications",
        field_selector: None,
        seen: |decoder, json| {
            decoder.spark_application(json).map(|(id, it)| Event::WorkloadSeen(id, it))
        },
        gone: |it| {
            Event::WorkloadGone(WorkloadId::SparkApplication(
                it.namespace.as_str().into(),
                it.name.as_str().into(),
            ))
        },
    },
];

pub(crate) fn watch_all_kinds(
    api: &Api,
    inbox: &Inbox,
    lane: &Lane,
    decoder: impl Fn() -> Decoder,
    lookout: Lookout,
    tasks: &mut Tasks,
) {
    let mut lookout = Some(lookout);
    for source in SOURCES {
        let is_required = Kind::REQUIRED.contains(&source.kind);
        let collection = Collection {
            path: format!("{}/{}", source.group, source.resource),
            resource: source.resource.into(),
            field_selector: source.field_selector.map(Into::into),
            impact: if is_required { Impact::BlocksScheduling } else { Impact::Tolerable },
        };
        let (inbox, lane) = (inbox.clone(), lane.clone());
        let lookout = lookout.take_if(|_| source.kind == Kind::Pods);
        let forwarder = Forwarder { source, decoder: decoder(), inbox, lane, lookout };
        let watch = Watch::new(api.clone(), collection, forwarder);
        tasks.spawn(async move { watch.run().await });
    }
}

/// The event by which a watch would show this object.
pub(crate) fn decode(
    kind: Kind,
    decoder: &mut Decoder,
    json: &str,
) -> Option<Result<Event, Unidentified>> {
    SOURCES.iter().find(|source| source.kind == kind).map(|source| (source.seen)(decoder, json))
}

struct Forwarder {
    source: &'static Source,
    decoder: Decoder,
    inbox: Inbox,
    lane: Lane,
    lookout: Option<Lookout>,
}

impl Observer for Forwarder {
    async fn observe(&mut self, change: Change<'_>) {
        let Source { kind, resource, seen, gone, .. } = self.source;
        let (event, json) = match change {
            Change::ListStarted => (Event::ListStarted(*kind), ""),
            Change::ListFinished => (Event::ListFinished(*kind), ""),
            Change::Gone(metadata) => (gone(metadata), ""),
            Change::Listed(json) | Change::Updated(json) => match seen(&mut self.decoder, json) {
                Ok(event) => (event, json),
                Err(cause) => return warn!("ignoring one of the {resource}: {cause}"),
            },
        };
        self.lookout.iter_mut().for_each(|lookout| lookout.observe(&event));
        // The lane hears first, so that it knows every pod that the core can ask it to mark.
        self.lane.observe(&event, json);
        let is_update = matches!(change, Change::Updated(_));
        self.inbox.send(if is_update { Input::Update(event) } else { Input::Event(event) }).await;
    }

    fn is_optional(&self) -> bool {
        Kind::WORKLOADS.contains(&self.source.kind)
    }

    async fn set_back(&mut self, cause: Option<String>, next_try_in: Duration) {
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
