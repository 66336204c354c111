//! The annotations by which a pod declares a gang, or belongs to one.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde_json::{Value, json};

use super::json::{self, Caseless, Str};
use super::quantity::{self, model_name};
use super::raw::{Pod, PodAnnotations, ResourceList};
use super::topology::{PREFERRED, REQUIRED};
use crate::model::{TaskGroup, TaskGroups};

pub(super) const TASK_GROUPS: &str = "yunikorn.apache.org/task-groups";
pub(super) const POLICY_PARAMETERS: &str = "yunikorn.apache.org/schedulingPolicyParameters";

pub(super) const MOST_MEMBERS: u32 = 25_000;
const MOST_GROUPS: usize = 256;
/// Of what one gang's placeholders copy from its originator, all together. They are stored in etcd.
const MOST_MEBIBYTES: u64 = 256;
/// A longer list of task groups is not copied to the placeholders.
pub(super) const LONGEST_COPY: usize = 4 << 10;
pub(super) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(15 * 60);

type Object = serde_json::Map<String, Value>;

/// Every field within tolerations, affinity and spread constraints, as Kubernetes spells it.
const FIELDS: &[&str] = &[
    "effect",
    "key",
    "labelSelector",
    "matchExpressions",
    "matchFields",
    "matchLabelKeys",
    "matchLabels",
    "maxSkew",
    "minDomains",
    "mismatchLabelKeys",
    "namespaceSelector",
    "namespaces",
    "nodeAffinity",
    "nodeAffinityPolicy",
    "nodeSelectorTerms",
    "nodeTaintsPolicy",
    "operator",
    "podAffinity",
    "podAffinityTerm",
    "podAntiAffinity",
    "preference",
    "preferredDuringSchedulingIgnoredDuringExecution",
    "requiredDuringSchedulingIgnoredDuringExecution",
    "tolerationSeconds",
    "topologyKey",
    "value",
    "values",
    "weight",
    "whenUnsatisfiable",
];

/// YuniKorn 1.9 wrote the older annotation and the label. Either counts only on a pod that names a task group, since
/// `placeholder` is a common label.
pub(super) fn is_placeholder(pod: &Pod<'_>) -> bool {
    let annotations = &pod.metadata.annotations;
    let flags = [&annotations.placeholder, &annotations.older_placeholder];
    !annotations.task_group_name.is_empty()
        && flags.into_iter().chain(pod.metadata.labels.get("placeholder")).any(|it| *it == "true")
}

/// The time-out and the style, with no groups yet.
pub(super) fn policy(annotations: &PodAnnotations<'_>, warnings: &mut Vec<String>) -> TaskGroups {
    let mut policy = TaskGroups { groups: Vec::new(), timeout: DEFAULT_TIMEOUT, is_hard: false };
    for parameter in annotations.policy_parameters.split_whitespace() {
        match parameter.split_once('=') {
            Some(("gangSchedulingStyle", style @ ("Hard" | "Soft"))) => {
                policy.is_hard = style == "Hard"
            }
            Some(("placeholderTimeoutInSeconds", seconds)) if seconds.parse::<i64>().is_ok() => {
                policy.timeout = timeout(seconds.parse().unwrap_or_default());
            }
            _ => warnings.push(format!(
                "`{parameter}` in {POLICY_PARAMETERS} is ignored; it takes \
                 placeholderTimeoutInSeconds=SECONDS and gangSchedulingStyle=Hard or Soft"
            )),
        }
    }
    policy
}

pub(super) fn timeout(seconds: i64) -> Duration {
    let seconds = u64::try_from(seconds).ok().filter(|seconds| *seconds > 0);
    seconds.map_or(DEFAULT_TIMEOUT, Duration::from_secs)
}

/// `inherited`: the bytes that each placeholder would copy from the rest of the pod.
pub(super) fn groups(annotation: &str, inherited: usize) -> Result<Vec<TaskGroup>, String> {
    let groups = json::parse::<Option<Vec<Caseless<'_>>>>(annotation)?.unwrap_or_default();
    if groups.len() > MOST_GROUPS {
        return Err(format!("it has more than {MOST_GROUPS} groups"));
    }
    let groups = groups.iter().map(group).collect::<Result<Vec<_>, _>>()?;
    let mut names = BTreeSet::new();
    if let Some(repeated) = groups.iter().find(|group| !names.insert(&group.name)) {
        return Err(format!("two groups are named `{}`", repeated.name));
    }
    let shared = inherited + if annotation.len() <= LONGEST_COPY { annotation.len() } else { 0 };
    let bytes = groups.iter().map(|TaskGroup { name, size, resources, template, .. }| {
        let resources = resources.iter().map(|(name, _)| 2 * name.as_str().len()).sum::<usize>();
        (shared + name.as_str().len() + resources + template.as_str().len()) as u64
            * u64::from(*size)
    });
    let mebibytes = bytes.sum::<u64>().div_ceil(1 << 20);
    match groups.iter().map(|group| u64::from(group.size)).sum::<u64>() {
        size if size > MOST_MEMBERS.into() => {
            Err(format!("minMember comes to {size}, and the limit is {MOST_MEMBERS}"))
        }
        _ if mebibytes > MOST_MEBIBYTES => Err(format!(
            "its placeholders would take {mebibytes} MiB, and the limit is {MOST_MEBIBYTES}"
        )),
        _ => Ok(groups),
    }
}

fn group(group: &Caseless<'_>) -> Result<TaskGroup, String> {
    let name = group.get::<Str<'_>>("name")?;
    let size = group.get::<Option<i32>>("minMember")?.and_then(|it| u32::try_from(it).ok());
    let resources = group.get::<Option<ResourceList<'_>>>("minResource")?;
    let resources = resources.or_else(|| (size == Some(0)).then(Default::default));
    let Some((size, resources)) = size.zip(resources).filter(|_| !name.is_empty()) else {
        return Err("each group needs a name, a minMember of 0 or more, and a minResource".into());
    };
    let lists = |resource| resources.contains_key::<str>(resource);
    if lists("pods") || (lists("cpu") && lists("vcore")) {
        return Err(format!("group `{name}` lists `pods`, or both `cpu` and `vcore`"));
    }
    let amounts = resources.iter().map(|(resource, quantity)| {
        let resource = if *resource == "vcore" { "cpu" } else { resource };
        quantity::read(resource, quantity.as_str()).map(|(_, sum)| (model_name(resource), sum))
    });
    let in_group = |cause| format!("group `{name}`: {cause}");
    let template = template(group).map_err(in_group)?;
    Ok(TaskGroup {
        name: name.text(),
        size,
        resources: amounts.chain([Ok(("pods", 1))]).collect::<Result<_, _>>().map_err(in_group)?,
        is_constrained: !is_met_by(&template, &Pod::default()),
        template: template.to_string().into(),
    })
}

pub(super) fn has_constraints_of_group(pod: &Pod<'_>, declared: &TaskGroups) -> bool {
    let name = &pod.metadata.annotations.task_group_name;
    let own = declared.groups.iter().find(|it| it.is_constrained && *name == it.name.as_str());
    own.is_some_and(|it| {
        serde_json::from_str(it.template.as_str()).is_ok_and(|it| is_met_by(&it, pod))
    })
}

/// Whether the pod has each of the template's constraints. Affinity and spread are not compared, and count as lacking.
fn is_met_by(template: &Value, pod: &Pod<'_>) -> bool {
    let entries =
        |pointer| template.pointer(pointer).and_then(Value::as_object).into_iter().flatten();
    let annotations = &pod.metadata.annotations;
    let is_repeated = |(key, value): (&String, &Value)| match key.as_str() {
        REQUIRED => annotations.required_topology.as_deref() == value.as_str(),
        PREFERRED => annotations.preferred_topology.as_deref() == value.as_str(),
        _ => true,
    };
    let selector = &pod.spec.node_selector;
    entries("/metadata/annotations").all(is_repeated)
        && entries("/spec/nodeSelector")
            .all(|(key, it)| selector.get(key.as_str()).map(|it| &**it) == it.as_str())
        && entries("/spec/affinity").next().is_none()
        && template.pointer("/spec/topologySpreadConstraints/0").is_none()
}

/// The API server validates what is inside these fields.
fn template(group: &Caseless<'_>) -> Result<Value, String> {
    // Go reads a null as the empty string.
    let strings = |key| {
        let entries = group.get::<BTreeMap<String, Option<String>>>(key)?.into_iter();
        Ok::<_, String>(Value::from_iter(entries.map(|(key, it)| (key, it.unwrap_or_default()))))
    };
    let list = |key| group.get::<Vec<Object>>(key).map(|list| respelt(list.into()));
    Ok(json!({
        "metadata": { "labels": strings("labels")?, "annotations": strings("annotations")? },
        "spec": {
            "nodeSelector": strings("nodeSelector")?,
            "tolerations": list("tolerations")?,
            "affinity": respelt(group.get::<Option<Object>>("affinity")?.into()),
            "topologySpreadConstraints": list("topologySpreadConstraints")?,
        },
    }))
}

/// YuniKorn reads these fields in any case, but the API server drops one that is not spelt exactly.
fn respelt(value: Value) -> Value {
    let field = |(key, value): (String, Value)| {
        match FIELDS.iter().find(|field| field.eq_ignore_ascii_case(&key)) {
            // Its keys are the user's.
            Some(&field @ "matchLabels") => (field.into(), value),
            Some(&field) => (field.into(), respelt(value)),
            None => (key, value),
        }
    };
    match value {
        Value::Array(items) => items.into_iter().map(respelt).collect(),
        Value::Object(fields) => fields.into_iter().map(field).collect(),
        scalar => scalar,
    }
}
