//! From files to objects: documents, lists, and the kinds that matter.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use alicorn_core::Kind;
use anyhow::{Result, bail, ensure};
use serde_json::Value;

use self::Role::Watched;
use self::Scope::{Cluster, Namespace};
use crate::documents::Documents;
use crate::findings::Findings;
use crate::helm_values;
use crate::json::Manifest;
use crate::queue_file::MAP_NAMES;
use crate::scheduler_maps::Candidate;

/// Keys and values that aliases may add to a file.
const ALIASED_NODES: usize = 1_000_000;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Role {
    /// The scheduler watches it.
    Watched(Kind),
    /// It makes pods.
    Workload,
    /// A ResourceClaim is made from it for each pod that names it.
    ClaimTemplate,
    Settings,
}

#[derive(Clone, Copy, PartialEq)]
enum Scope {
    Cluster,
    Namespace,
}

/// By API group and kind, since a custom resource may be a `Job` too.
const KINDS: &[(&str, &str, Scope, Role)] = &[
    ("", "Pod", Namespace, Watched(Kind::Pods)),
    ("", "Node", Cluster, Watched(Kind::Nodes)),
    ("", "Namespace", Cluster, Watched(Kind::Namespaces)),
    ("", "PersistentVolumeClaim", Namespace, Watched(Kind::Claims)),
    ("", "PersistentVolume", Cluster, Watched(Kind::Volumes)),
    ("", "ConfigMap", Namespace, Role::Settings),
    ("apps", "DaemonSet", Namespace, Role::Workload),
    ("apps", "Deployment", Namespace, Role::Workload),
    ("apps", "ReplicaSet", Namespace, Role::Workload),
    ("apps", "StatefulSet", Namespace, Role::Workload),
    ("batch", "Job", Namespace, Role::Workload),
    ("policy", "PodDisruptionBudget", Namespace, Watched(Kind::Budgets)),
    ("resource.k8s.io", "DeviceClass", Cluster, Watched(Kind::DeviceClasses)),
    ("resource.k8s.io", "ResourceSlice", Cluster, Watched(Kind::ResourceSlices)),
    ("resource.k8s.io", "ResourceClaim", Namespace, Watched(Kind::ResourceClaims)),
    ("resource.k8s.io", "ResourceClaimTemplate", Namespace, Role::ClaimTemplate),
    ("scheduling.k8s.io", "PriorityClass", Cluster, Watched(Kind::PriorityClasses)),
    ("scheduling.k8s.io", "PodGroup", Namespace, Watched(Kind::KubernetesPodGroups)),
    ("scheduling.volcano.sh", "PodGroup", Namespace, Watched(Kind::VolcanoPodGroups)),
    ("scheduling.x-k8s.io", "PodGroup", Namespace, Watched(Kind::PodGroups)),
    ("sparkoperator.k8s.io", "SparkApplication", Namespace, Watched(Kind::SparkApplications)),
    ("storage.k8s.io", "StorageClass", Cluster, Watched(Kind::StorageClasses)),
    ("storage.k8s.io", "CSINode", Cluster, Watched(Kind::CsiNodes)),
    ("storage.k8s.io", "CSIDriver", Cluster, Watched(Kind::CsiDrivers)),
    ("storage.k8s.io", "CSIStorageCapacity", Namespace, Watched(Kind::StorageCapacities)),
    ("storage.k8s.io", "VolumeAttachment", Cluster, Watched(Kind::VolumeAttachments)),
];

pub(super) fn watched_kinds() -> impl Iterator<Item = Kind> {
    KINDS.iter().filter_map(|(.., role)| match role {
        Watched(kind) => Some(*kind),
        Role::Workload | Role::ClaimTemplate | Role::Settings => None,
    })
}

/// It has a name, and a namespace exactly if its kind does.
#[derive(Clone)]
pub(super) struct Object {
    pub role: Role,
    /// Where the user finds it, or the workload that it comes from.
    pub place: Arc<str>,
    pub json: Value,
}

impl Object {
    pub fn name(&self) -> &str {
        self.json.text("/metadata/name")
    }

    pub fn namespace(&self) -> &str {
        self.json.text("/metadata/namespace")
    }

    pub fn is(&self, kind: Kind) -> bool {
        self.role == Watched(kind)
    }

    /// Whether an API server has accepted and completed it.
    pub fn is_stored(&self) -> bool {
        !self.json.text("/metadata/uid").is_empty()
    }
}

#[derive(Default)]
pub(super) struct Input {
    pub objects: Vec<Object>,
    /// The ConfigMaps that have the names of the scheduler's.
    pub maps: Vec<Candidate>,
    /// Which of `maps` stands for the Helm values.
    helm_values: Option<usize>,
    /// How many objects of each kind were of no use.
    pub skipped: BTreeMap<String, usize>,
    positions: BTreeMap<(Role, &'static str, String, String), usize>,
}

impl Input {
    pub fn is_empty(&self) -> bool {
        self.objects.is_empty() && self.maps.is_empty() && self.skipped.is_empty()
    }

    pub fn read(&mut self, file: &str, text: &str, findings: &mut Findings) {
        match Documents::parse(text, ALIASED_NODES).map(|documents| documents.values) {
            Ok(documents) if documents.is_empty() => {
                findings.warnings.push(format!("{file} is empty"))
            }
            Ok(documents) => {
                for (number, document) in (1..).zip(documents) {
                    self.take(&format!("{file}, document {number}"), document, findings);
                }
            }
            Err(cause) => findings.faults.push(format!("{file}, {cause}")),
        }
    }

    fn take(&mut self, place: &str, mut json: Value, findings: &mut Findings) {
        let (version, kind) = (json.text("/apiVersion").to_owned(), json.text("/kind").to_owned());
        let items = if json.is_array() { "" } else { "/items" };
        let is_list = json.is_array() || (kind.ends_with("List") && json.get("items").is_some());
        if !is_list {
            if let Err(cause) = self.keep(place, json, findings) {
                findings.faults.push(format!("{place}: {cause}"));
            }
            return;
        }
        if json.at(items).is_some_and(|items| !items.is_array()) {
            findings.faults.push(format!("{place}: items: it is not a list"));
        }
        for (number, item) in (1..).zip(json.list_mut(items)) {
            // The API server's own lists say these only once.
            if let Some(kind) = kind.strip_suffix("List").filter(|kind| !kind.is_empty()) {
                item.fill("/kind", kind);
                item.fill("/apiVersion", version.as_str());
            }
            self.take(&format!("{place}, item {number}"), item.take(), findings);
        }
    }

    fn keep(&mut self, place: &str, mut json: Value, findings: &mut Findings) -> Result<()> {
        let (version, kind) = (json.text("/apiVersion"), json.text("/kind"));
        if kind.is_empty() && json.get("partitions").is_some() {
            bail!("this is a queues.yaml: give it with --queues");
        }
        let mut of_values = Findings::default();
        if ["", "HelmRelease", "Application"].contains(&kind)
            && let Some(mut json) = helm_values::config_map(&json, &mut of_values)
        {
            let placed = |finding| format!("{place}: {finding}");
            findings.faults.extend(of_values.faults.iter().map(placed));
            findings.warnings.extend(of_values.warnings.iter().map(placed));
            // Helm merges its values files, key by key.
            let earlier = self.helm_values.take().map(|at| self.maps.remove(at).json);
            let entries =
                earlier.iter().chain([&json]).filter_map(|it| it.get("data")?.as_object());
            let data = Value::from_iter(entries.flatten().map(|(key, it)| (key, it.clone())));
            json.set("/data", data);
            self.helm_values = Some(self.maps.len());
            self.maps.push(Candidate { place: format!("{place} (Helm values)"), json });
            return Ok(());
        }
        ensure!(!kind.is_empty(), "kind: it is missing, so this is no Kubernetes object");
        ensure!(!version.is_empty(), "apiVersion: it is missing");
        let group = version.rsplit_once('/').map_or("", |(group, _)| group);
        let known = KINDS.iter().find(|known| (known.0, known.1) == (group, kind));
        let is_like = |it: &(&str, &str, _, _)| {
            (group.is_empty() || group == it.0) && kind.eq_ignore_ascii_case(it.1)
        };
        if !kind.chars().all(|it| it.is_ascii_alphanumeric() || it == '-') {
            bail!("kind: it is not the name of a kind");
        } else if known.is_none() && KINDS.iter().any(is_like) {
            bail!("kind: it is not spelt as Kubernetes spells it, or apiVersion lacks its group");
        }
        ensure!(
            known.is_none() || group != "resource.k8s.io" || version == "resource.k8s.io/v1",
            "apiVersion: Alicorn reads only resource.k8s.io/v1"
        );
        let is_used =
            |role| role != Role::Settings || MAP_NAMES.contains(&json.text("/metadata/name"));
        let Some(&(_, kind, scope, role)) = known.filter(|known| is_used(known.3)) else {
            let name = if group.is_empty() { kind.into() } else { format!("{kind}.{group}") };
            if json.at("/data/queues.yaml").is_some() {
                let [configs, defaults] = MAP_NAMES;
                let why = format!("only that of {configs} or {defaults} counts");
                findings.warnings.push(format!("{place}: its queues.yaml is skipped: {why}"));
            }
            *self.skipped.entry(name).or_default() += 1;
            return Ok(());
        };
        if role == Role::Settings {
            let place = format!("{place} ({kind} {})", json.text("/metadata/name"));
            self.maps.push(Candidate { place, json });
            return Ok(());
        }
        if let Some(Value::String(stem)) = json.at("/metadata/generateName") {
            let name = format!("{stem}{}", self.objects.len());
            json.fill("/metadata/name", name);
        }
        match scope {
            Namespace => json.fill("/metadata/namespace", "default"),
            Cluster => json.set("/metadata/namespace", ""),
        }
        let (name, namespace) = (json.text("/metadata/name"), json.text("/metadata/namespace"));
        ensure!(!name.is_empty(), "metadata.name: it is missing, or not a string");
        ensure!(
            scope == Cluster || !namespace.is_empty(),
            "metadata.namespace: it is not a string"
        );
        let key = (role, kind, namespace.into(), name.into());
        let object = Object { role, place: format!("{place} ({kind} {name})").into(), json };
        match self.positions.entry(key) {
            Entry::Vacant(position) => {
                position.insert(self.objects.len());
                self.objects.push(object);
            }
            Entry::Occupied(position) => {
                if let Some(earlier) = self.objects.get_mut(*position.get()) {
                    findings.warnings.push(format!("{} replaces {}", object.place, earlier.place));
                    *earlier = object;
                }
            }
        }
        Ok(())
    }
}
