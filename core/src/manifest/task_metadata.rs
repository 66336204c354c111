//! The application, queue and user that an own pod names, by YuniKorn's precedence.

use std::sync::Arc;

use super::Decoder;
use super::constraints::unsupported_feature;
use super::gang::{self, POLICY_PARAMETERS, TASK_GROUPS};
use super::json::{self, Caseless, Str};
use super::raw::{Pod, PodAnnotations, PodSpec};
use crate::model::{
    ActiveDeadline, IneligibleReason, Labels, TaskGroup, TaskGroups, TaskMetadata, Text, User,
};

pub(super) const APPLICATION: &str = "yunikorn.apache.org/app-id";
pub(super) const QUEUE: &str = "yunikorn.apache.org/queue";
pub(super) const USER_INFO: &str = "yunikorn.apache.org/user.info";
pub(super) const ALLOW_PREEMPTION: &str = "yunikorn.apache.org/allow-preemption";
pub(super) const PULL_SECRETS: &str = "imagePullSecrets";

/// YuniKorn 1.9 reads this label. Without it, pods that it placed by their user would change queue.
const OLDER_USER: &str = "yunikorn.apache.org/username";

/// One place where a pod may give a value.
struct Source<'a> {
    kind: &'static str,
    key: &'static str,
    value: &'a str,
}

impl<'a> Source<'a> {
    fn label(pod: &'a Pod<'_>, key: &'static str) -> Self {
        Self { kind: "label", key, value: pod.metadata.labels.get(key).map_or("", |value| value) }
    }

    fn annotation(key: &'static str, value: &'a str) -> Self {
        Self { kind: "annotation", key, value }
    }
}

impl Decoder {
    /// `invalid` says what is wrong with the pod's constraints, if anything is.
    pub(super) fn task_metadata(&mut self, pod: &Pod<'_>, invalid: Option<String>) -> TaskMetadata {
        let annotations = &pod.metadata.annotations;
        let mut warnings = Vec::new();
        let application = self.application(pod, &mut warnings);
        let queues = [
            Source::label(pod, QUEUE),
            Source::annotation(QUEUE, &annotations.queue),
            Source::label(pod, "queue"),
        ];
        let queue = first_given("queue", &queues, &mut warnings);
        let of_volcano = annotations.volcano_group.given().and(annotations.volcano_queue.given());
        let queue = queue.or(of_volcano).unwrap_or_default();
        let user = self.user(pod, &mut warnings);
        let is_placeholder = gang::is_placeholder(pod);
        let may_be_member = !is_placeholder && !self.ignores_gangs;
        let (mut task_groups, invalid_gang) =
            if may_be_member { task_groups(pod, &mut warnings) } else { (None, None) };
        let task_group =
            annotations.task_group_name.given().filter(|_| may_be_member || is_placeholder);
        // KubeRay lists a group that may scale to nothing with no members. No room is held for its pods.
        let is_empty = |it: &TaskGroup| it.size == 0;
        let mut empty = task_groups.iter().flat_map(|it| &it.groups).filter(|it| is_empty(it));
        let task_group = task_group.filter(|name| empty.all(|it| it.name.as_str() != *name));
        task_groups.take_if(|it| {
            let had_groups = !it.groups.is_empty();
            it.groups.retain(|it| !is_empty(it));
            had_groups && it.groups.is_empty()
        });
        let (workload, run) = match may_be_member {
            true => self.workload(pod, task_groups.is_some() || task_group.is_some()),
            false => Default::default(),
        };
        // A placeholder copies these settings from its originator, which already has the warnings.
        warnings.retain(|_| !is_placeholder);
        let allows_preemption = allows_preemption(&annotations.allow_preemption, &mut warnings);
        let priority_class = pod.spec.priority_class_name.given();
        let unsupported = unsupported_feature(&pod.spec);
        let ineligible = invalid
            .or(invalid_gang)
            .map(|cause| IneligibleReason::Invalid { cause: Text::message(cause) })
            .or(unsupported.map(|feature| IneligibleReason::Unsupported { feature }));
        TaskMetadata {
            application: application.into(),
            queue: self.names.share(queue),
            user,
            application_tags: self.labels.share(application_tags(pod)),
            gates: pod.spec.scheduling_gates.iter().map(|gate| gate.name.text()).collect(),
            obstacle: ineligible.filter(|_| pod.spec.node_name.is_empty()),
            required_node: required_node(pod).map(|name| self.names.share(name).into()),
            allows_preemption,
            priority_class: priority_class.map(|name| self.names.share(name).into()),
            never_preempts: pod.spec.preemption_policy == "Never",
            has_constraints_of_group: task_groups
                .as_ref()
                .is_some_and(|it| gang::has_constraints_of_group(pod, it)),
            task_groups: task_groups.map(Arc::new),
            task_group: self.names.share(task_group.unwrap_or_default()),
            is_placeholder,
            workload,
            run,
            warnings: warnings.into_iter().map(Text::message).collect(),
            has_all_events: self.has_all_events,
            active_deadline: active_deadline(&pod.spec),
            task: self.names.share(&annotations.volcano_task),
        }
    }

    fn application(&mut self, pod: &Pod<'_>, warnings: &mut Vec<String>) -> Text {
        let (uid, namespace) = (&*pod.metadata.uid, &*pod.metadata.namespace);
        let sources = [
            Source::label(pod, APPLICATION),
            Source::annotation(APPLICATION, &pod.metadata.annotations.application),
            Source::label(pod, "applicationId"),
            Source::label(pod, "spark-app-selector"),
        ];
        let Some(given) = first_given("application", &sources, warnings) else {
            // Its group decides its queue, and an application has only one.
            if let Some(group) = pod.metadata.annotations.volcano_group.given() {
                return self.names.share(&format!("volcano-{namespace}.{group}"));
            }
            let generated = match self.unique_application_ids {
                true => format!("{namespace:.26}-{uid}"),
                false => format!("yunikorn-{namespace}-autogen"),
            };
            return self.names.share(&format!("{generated:.63}"));
        };
        match given.strip_suffix("-uniqueautogen") {
            Some(stem) => format!("{stem}-{uid}").into(),
            None => self.names.share(given),
        }
    }

    fn user(&mut self, pod: &Pod<'_>, warnings: &mut Vec<String>) -> User {
        let (name, groups) = match pod.metadata.annotations.user_info.given().map(user_info) {
            None => (pod.metadata.labels.get(OLDER_USER).cloned().unwrap_or_default(), Vec::new()),
            Some(Ok((name, groups))) => {
                if name.is_empty() {
                    warnings.push(format!("{USER_INFO} names no user, so the user is `nobody`"));
                }
                (name, groups)
            }
            Some(Err(cause)) => {
                let warning = format!("{USER_INFO} is malformed, so the user is `nobody`: {cause}");
                warnings.push(warning);
                Default::default()
            }
        };
        User {
            name: self.names.share(name.given().unwrap_or("nobody")),
            groups: groups.iter().map(|group| self.names.share(group)).collect(),
        }
    }
}

/// The first value given wins. Each that disagrees with it earns a warning.
fn first_given<'a>(
    what: &str,
    sources: &[Source<'a>],
    warnings: &mut Vec<String>,
) -> Option<&'a str> {
    let mut given = sources.iter().filter(|source| !source.value.is_empty());
    let winner = given.next()?;
    warnings.extend(given.filter(|other| other.value != winner.value).map(|other| {
        format!(
            "the {what} is `{}`, from {} {}; `{}`, from {} {}, is ignored",
            winner.value, winner.kind, winner.key, other.value, other.kind, other.key
        )
    }));
    Some(winner.value)
}

fn user_info(annotation: &str) -> Result<(Str<'_>, Vec<Str<'_>>), String> {
    let info: Caseless<'_> = json::parse(annotation)?;
    Ok((info.get("user")?, info.get("groups")?))
}

fn allows_preemption(annotation: &Str<'_>, warnings: &mut Vec<String>) -> Option<bool> {
    let given = annotation.given()?;
    let ignored = || format!("{ALLOW_PREEMPTION} is ignored: `{given}` is not `true` or `false`");
    given.parse().inspect_err(|_| warnings.push(ignored())).ok()
}

fn active_deadline(spec: &PodSpec<'_>) -> Option<ActiveDeadline> {
    const DEFAULT_GRACE_SECONDS: i64 = 30;
    let grace = spec.termination_grace_period_seconds.unwrap_or(DEFAULT_GRACE_SECONDS);
    Some(ActiveDeadline {
        seconds: spec.active_deadline_seconds?.try_into().ok()?,
        grace_seconds: grace.max(0).try_into().ok()?,
    })
}

/// The DaemonSet controller pins its pod by a field of the required node affinity.
fn required_node<'a>(pod: &'a Pod<'_>) -> Option<&'a str> {
    pod.metadata.owner_references.iter().find(|owner| owner.kind == "DaemonSet")?;
    let required = pod.spec.affinity.node_affinity.required.iter();
    let terms = required.flat_map(|any| &any.node_selector_terms);
    let mut fields = terms.flat_map(|term| &term.match_fields);
    let pin = fields.rfind(|field| field.key == "metadata.name" && field.operator == "In");
    pod.spec.node_name.given().or_else(|| pin?.values.first()?.given())
}

/// Also gives the reason if a Hard gang is invalid, since its pods must not run one by one.
fn task_groups(pod: &Pod<'_>, warnings: &mut Vec<String>) -> (Option<TaskGroups>, Option<String>) {
    let Some(annotation) = pod.metadata.annotations.task_groups.given() else {
        return (None, None);
    };
    let policy = gang::policy(&pod.metadata.annotations, warnings);
    let PodAnnotations { application, queue, user_info, policy_parameters, .. } =
        &pod.metadata.annotations;
    let secrets = pod.spec.image_pull_secrets.iter().map(|it| &it.name);
    let inherited =
        secrets.chain([application, queue, user_info, policy_parameters]).map(|it| it.len());
    match gang::groups(annotation, inherited.sum()) {
        Ok(groups) => ((!groups.is_empty()).then_some(TaskGroups { groups, ..policy }), None),
        Err(cause) if policy.is_hard => {
            (Some(policy), Some(format!("{TASK_GROUPS} of this Hard gang is invalid: {cause}")))
        }
        Err(cause) => {
            warnings.push(format!("{TASK_GROUPS} is invalid, so there is no gang: {cause}"));
            (None, None)
        }
    }
}

fn application_tags(pod: &Pod<'_>) -> Labels {
    let secrets = Vec::from_iter(pod.spec.image_pull_secrets.iter().map(|it| &*it.name)).join(",");
    let tags = [
        (PULL_SECRETS, secrets.as_str()),
        (TASK_GROUPS, &pod.metadata.annotations.task_groups),
        (POLICY_PARAMETERS, &pod.metadata.annotations.policy_parameters),
    ];
    tags.into_iter().filter(|(_, value)| !value.is_empty()).collect()
}
