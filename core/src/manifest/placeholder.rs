//! The manifest of a placeholder pod.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::devices::{COUNTED_DEVICES, stands_for_devices};
use super::gang::{LONGEST_COPY, POLICY_PARAMETERS, TASK_GROUPS};
use super::selector::is_name;
use super::task_metadata::{ALLOW_PREEMPTION, APPLICATION, PULL_SECRETS, QUEUE, USER_INFO};
use super::topology::{PREFERRED, REQUIRED};
use crate::model::{Placeholder, ResourceName, Resources, TaskMetadata, narrow};

/// What YuniKorn's `service.placeholder…` settings choose.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PlaceholderSettings {
    pub image: String,
    pub run_as_user: Option<u32>,
    pub run_as_group: Option<u32>,
    pub fs_group: Option<u32>,
    /// The names that the settings give to device classes. No kubelet has these, so a placeholder does not ask for them.
    pub device_resources: Vec<ResourceName>,
}

impl Default for PlaceholderSettings {
    fn default() -> Self {
        let image = "registry.k8s.io/pause:3.7".into();
        Self {
            image,
            run_as_user: None,
            run_as_group: None,
            fs_group: None,
            device_resources: Vec::new(),
        }
    }
}

impl PlaceholderSettings {
    /// The pod to create, as JSON.
    pub fn manifest(&self, Placeholder { name, originator, group }: &Placeholder) -> String {
        let task = originator.submission.clone().unwrap_or_default();
        let template: Value = serde_json::from_str(group.template.as_str()).unwrap_or_default();
        let field = |path: &str| template.pointer(path).cloned().unwrap_or_default();
        let strings = |path| serde_json::from_value::<Strings>(field(path)).unwrap_or_default();

        let (mut labels, mut annotations) =
            (strings("/metadata/labels"), strings("/metadata/annotations"));
        for (key, value) in [(APPLICATION, task.application.as_str()), (QUEUE, task.queue.as_str())]
        {
            labels.remove(key);
            // An id or queue that came from an annotation need not be a valid label value.
            labels.extend(is_name(value).then(|| (key.into(), value.into())));
        }
        for (key, value) in inherited(&task, group.name.as_str()) {
            annotations.remove(key);
            annotations.extend(value.filter(|it| !it.is_empty()).map(|value| (key.into(), value)));
        }
        // A task group that names a topology of its own keeps that.
        if let Some(it) = &originator.constraints.topology
            && [REQUIRED, PREFERRED].iter().all(|key| !annotations.contains_key(*key))
        {
            let asked =
                [(REQUIRED, it.required().map(|it| &it.topology_key)), (PREFERRED, it.preferred())];
            annotations.extend(
                asked.into_iter().filter_map(|(key, it)| Some((key.into(), it?.to_string()))),
            );
        }
        let secrets = task.application_tags.get(PULL_SECRETS);
        let secrets = secrets.into_iter().flat_map(|names| names.as_str().split(','));
        let devices = group.resources.iter();
        let devices =
            devices.filter(|(it, _)| stands_for_devices(it, self.device_resources.iter()));
        let devices =
            Resources::from_iter(devices.map(|(it, amount)| (it.clone(), narrow(amount))));
        annotations.remove(COUNTED_DEVICES);
        annotations.extend(
            (!devices.is_zero()).then(|| (COUNTED_DEVICES.into(), json!(devices).to_string())),
        );
        let resources = quantities(&group.resources.minus(&devices));
        let pod = json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {
                "name": name,
                "namespace": originator.namespace,
                "labels": labels,
                "annotations": annotations,
                "ownerReferences": [
                    { "apiVersion": "v1", "kind": "Pod", "name": originator.name, "uid": originator.uid },
                ],
            },
            "spec": {
                "schedulerName": super::pod::SCHEDULER_NAME,
                "restartPolicy": "Never",
                "terminationGracePeriodSeconds": 0,
                "automountServiceAccountToken": false,
                "priorityClassName": task.priority_class,
                "imagePullSecrets": Vec::from_iter(secrets.map(|name| json!({ "name": name }))),
                "nodeSelector": field("/spec/nodeSelector"),
                "tolerations": field("/spec/tolerations"),
                "affinity": field("/spec/affinity"),
                "topologySpreadConstraints": field("/spec/topologySpreadConstraints"),
                "securityContext": {
                    "runAsNonRoot": true,
                    "seccompProfile": { "type": "RuntimeDefault" },
                    "runAsUser": self.run_as_user,
                    "runAsGroup": self.run_as_group,
                    "fsGroup": self.fs_group,
                },
                "containers": [{
                    "name": "pause",
                    "image": self.image,
                    "imagePullPolicy": "IfNotPresent",
                    "resources": { "requests": resources, "limits": resources },
                    "securityContext": {
                        "privileged": false,
                        "allowPrivilegeEscalation": false,
                        "readOnlyRootFilesystem": true,
                        "capabilities": { "drop": ["ALL"] },
                    },
                }],
            },
        });
        pod.to_string()
    }
}

type Strings = BTreeMap<String, String>;

/// The annotations that a task group cannot override. With the last two, YuniKorn can recover a gang.
fn inherited(task: &TaskMetadata, group: &str) -> [(&'static str, Option<String>); 8] {
    let tag = |key| (key, task.application_tags.get(key).map(ToString::to_string));
    let user = json!({ "user": task.user.name, "groups": task.user.groups });
    [
        ("internal.yunikorn.apache.org/placeholder", Some("true".into())),
        ("yunikorn.apache.org/task-group-name", Some(group.into())),
        (APPLICATION, Some(task.application.to_string())),
        (QUEUE, Some(task.queue.to_string())),
        (USER_INFO, (task.user != Default::default()).then(|| user.to_string())),
        (ALLOW_PREEMPTION, task.allows_preemption.map(|allows| allows.to_string())),
        (TASK_GROUPS, tag(TASK_GROUPS).1.filter(|groups| groups.len() <= LONGEST_COPY)),
        tag(POLICY_PARAMETERS),
    ]
}

fn quantities(resources: &Resources) -> Strings {
    let quantities = resources.iter().filter_map(|(name, amount)| match name.as_str() {
        "pods" => None,
        "vcore" => Some(("cpu".into(), format!("{amount}m"))),
        other => Some((other.into(), name.quantity(narrow(amount)))),
    });
    quantities.collect()
}
