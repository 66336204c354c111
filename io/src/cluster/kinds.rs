//! The kinds of object that the core observes, and how each is watched.

use std::time::Duration;

use alicorn_core::Event::{self, DraGone, PolicyGone, StorageGone, WorkloadGone};
use alicorn_core::Kind;
use alicorn_core::manifest::Decoder;
use alicorn_core::model::{ClaimId, DraId, PolicyId, StorageId};
use alicorn_simulate::decode;
use tracing::warn;

use super::api_health::Impact;
use super::failure::Failure;
use super::watch::{Change, Collection, Encoding, Metadata, Observer, OptionalKind, Watch};
use super::{Api, PodGroupWriter, StatusWriter, YuniKornDetector};
use crate::daemon::{Inbox, Input, Tasks};

const WATCHED: &[(Kind, &str)] = &[
    (Kind::Pods, "/api/v1/pods"),
    (Kind::Nodes, "/api/v1/nodes"),
    (Kind::Namespaces, "/api/v1/namespaces"),
    (Kind::Claims, "/api/v1/persistentvolumeclaims"),
    (Kind::Volumes, "/api/v1/persistentvolumes"),
    (Kind::StorageClasses, "/apis/storage.k8s.io/v1/storageclasses"),
    (Kind::CsiNodes, "/apis/storage.k8s.io/v1/csinodes"),
    (Kind::CsiDrivers, "/apis/storage.k8s.io/v1/csidrivers"),
    (Kind::StorageCapacities, "/apis/storage.k8s.io/v1/csistoragecapacities"),
    (Kind::VolumeAttachments, "/apis/storage.k8s.io/v1/volumeattachments"),
    (Kind::PriorityClasses, "/apis/scheduling.k8s.io/v1/priorityclasses"),
    (Kind::Budgets, "/apis/policy/v1/poddisruptionbudgets"),
];

/// Each with its API group, the versions that can be read, and its resource.
const OPTIONAL: &[(Kind, &str, &[&str], &str)] = &[
    (Kind::PodGroups, "scheduling.x-k8s.io", &["v1alpha1"], "podgroups"),
    (Kind::VolcanoPodGroups, "scheduling.volcano.sh", &["v1beta1"], "podgroups"),
    (
        Kind::KubernetesPodGroups,
        "scheduling.k8s.io",
        &["v1beta1", "v1alpha3", "v1alpha2"],
        "podgroups",
    ),
    (Kind::SparkApplications, "sparkoperator.k8s.io", &["v1beta2"], "sparkapplications"),
    (Kind::DeviceClasses, "resource.k8s.io", &["v1"], "deviceclasses"),
    (Kind::ResourceSlices, "resource.k8s.io", &["v1"], "resourceslices"),
    (Kind::ResourceClaims, "resource.k8s.io", &["v1"], "resourceclaims"),
];

/// The counterpart of [`decode`], for an object that has been deleted.
fn gone(kind: Kind, object: &Metadata) -> Result<Event, String> {
    let (namespace, uid) = (object.namespace(), object.uid.as_str());
    Ok(match kind {
        Kind::Pods => Event::PodGone(uid.into()),
        Kind::Nodes => Event::NodeGone { name: object.name(), uid: uid.into() },
        Kind::Namespaces => Event::NamespaceGone(object.name()),
        Kind::Claims => StorageGone(StorageId::Claim(ClaimId { namespace, name: object.name() })),
        Kind::Volumes => StorageGone(StorageId::Volume(object.name())),
        Kind::StorageClasses => StorageGone(StorageId::Class(object.name())),
        Kind::CsiNodes => StorageGone(StorageId::CsiNode(object.name())),
        Kind::CsiDrivers => StorageGone(StorageId::Driver(object.name())),
        Kind::StorageCapacities => StorageGone(StorageId::Capacity(namespace, object.name())),
        Kind::VolumeAttachments => StorageGone(StorageId::Attachment(object.name())),
        Kind::PriorityClasses => PolicyGone(PolicyId::PriorityClass(object.name())),
        Kind::Budgets => PolicyGone(PolicyId::Budget(namespace, object.name())),
        Kind::DeviceClasses => DraGone(DraId::Class(object.name())),
        Kind::ResourceSlices => DraGone(DraId::Slice(object.name())),
        Kind::ResourceClaims => DraGone(DraId::Claim(ClaimId { namespace, name: object.name() })),
        Kind::PodGroups
        | Kind::SparkApplications
        | Kind::VolcanoPodGroups
        | Kind::KubernetesPodGroups
        | _ => WorkloadGone(
            kind.workload(namespace, object.name())
                .ok_or("the scheduler does not watch its kind")?,
        ),
    })
}

/// Those who see an event before the core does, because writes depend on it. A shadow has none.
pub(crate) struct Writers {
    pub status: StatusWriter,
    pub pod_groups: PodGroupWriter,
    /// It goes to the watch of pods.
    pub detector: Option<YuniKornDetector>,
}

impl Writers {
    fn for_kind(&mut self, kind: Kind) -> Self {
        let detector = self.detector.take_if(|_| kind == Kind::Pods);
        Self { status: self.status.clone(), pod_groups: self.pod_groups.clone(), detector }
    }

    fn observe(&mut self, kind: Kind, event: &Event, json: &str) {
        self.detector.iter_mut().for_each(|detector| detector.observe(event));
        self.status.observe(event, json);
        if Kind::WORKLOADS.contains(&kind) && kind != Kind::SparkApplications {
            self.pod_groups.observe(event, json);
        }
    }
}

pub(crate) fn watch_all_kinds(
    api: &Api,
    inbox: &Inbox,
    decoder: impl Fn() -> Decoder,
    mut writers: Option<Writers>,
    tasks: &mut Tasks,
) {
    let usual = WATCHED.iter().map(|&(kind, path)| (kind, path, None));
    let optional = OPTIONAL.iter().map(|&(kind, group, versions, resource)| {
        (kind, resource, Some(OptionalKind { group, versions, resource }))
    });
    for (kind, path, optional) in usual.chain(optional) {
        let is_required = Kind::REQUIRED.contains(&kind);
        let resource = path.rsplit('/').next().unwrap_or_default();
        // Three kinds have the same plural. The first has always gone by that alone, also in metrics.
        let is_ambiguous = matches!(kind, Kind::VolcanoPodGroups | Kind::KubernetesPodGroups);
        let collection = Collection {
            path: path.into(),
            resource: match optional.filter(|_| is_ambiguous) {
                Some(it) => format!("{resource}.{}", it.group).into(),
                None => resource.into(),
            },
            field_selector: None,
            impact: if is_required { Impact::BlocksScheduling } else { Impact::Tolerable },
        };
        let writers = writers.as_mut().map(|it| it.for_kind(kind));
        let forwarder = Forwarder {
            kind,
            optional,
            resource,
            decoder: decoder(),
            inbox: inbox.clone(),
            writers,
        };
        Watch::spawn(api, collection, forwarder, tasks);
    }
}

struct Forwarder {
    kind: Kind,
    optional: Option<OptionalKind>,
    resource: &'static str,
    decoder: Decoder,
    inbox: Inbox,
    writers: Option<Writers>,
}

impl Observer for Forwarder {
    async fn observe(&mut self, change: Change<'_>) {
        let (event, json) = match change {
            Change::ListStarted => (Ok(Event::ListStarted(self.kind)), ""),
            Change::ListFinished => (Ok(Event::ListFinished(self.kind)), ""),
            Change::Gone(metadata) => (gone(self.kind, metadata), ""),
            Change::Listed(json) | Change::Updated(json) => {
                (decode(self.kind, &mut self.decoder, json), json)
            }
        };
        let complain = |cause| warn!("ignoring one of the {}: {cause}", self.resource);
        let Ok(mut event) = event.map_err(complain) else { return };
        // A batch cluster keeps many finished pods, which would only take up memory.
        if let Event::PodSeen(pod) = &event
            && pod.finished
            && !pod.is_finished_member()
        {
            event = Event::PodGone(pod.uid.clone());
        }
        self.writers.iter_mut().for_each(|it| it.observe(self.kind, &event, json));
        let is_update = matches!(change, Change::Updated(_));
        self.inbox.send(if is_update { Input::Update(event) } else { Input::Event(event) }).await;
    }

    fn is_optional(&self) -> bool {
        self.optional.is_some()
    }

    fn encoding(&self) -> Encoding {
        // These are many and bulky.
        match matches!(self.kind, Kind::Pods | Kind::Nodes) {
            true => Encoding::Protobuf,
            false => Encoding::Json,
        }
    }

    async fn locate(&mut self, api: &Api) -> Result<Option<String>, Failure> {
        let Some(optional) = self.optional else { return Ok(None) };
        let served = optional.discover(api).await?;
        self.writers.iter().for_each(|it| it.pod_groups.note_served(self.kind, served));
        Ok(Some(served.path(None)))
    }

    async fn list_failed(&mut self, cause: Option<String>, next_try_in: Duration) {
        let kind = self.kind;
        let failed = |cause: String| Event::SourceFailed { kind, cause: cause.into(), next_try_in };
        if Kind::SOURCES.contains(&kind) || Kind::DEVICES.contains(&kind) {
            self.inbox.send(Input::Event(cause.map_or(Event::SourceAbsent(kind), failed))).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_required_kind_is_watched() {
        for kind in &[Kind::REQUIRED, Kind::STORAGE, Kind::DEVICES, Kind::POLICIES, Kind::WORKLOADS]
            .concat()
        {
            let mut all = WATCHED.iter().map(|it| it.0).chain(OPTIONAL.iter().map(|it| it.0));
            assert!(all.any(|watched| watched == *kind), "{kind:?}");
            assert!(gone(*kind, &Metadata::default()).is_ok(), "{kind:?}");
        }
    }
}
