//! What becomes of a pod or a workload that is created or updated.

use alicorn_core::manifest::unsupported_feature;
use alicorn_core::model::SavedState;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::review::{Metadata, Object, Request, Requester, Strings, Submitted, Verdict};
use super::settings::{Settings, label_value};

const SCHEDULER: &str = "yunikorn";
const APPLICATION: &str = "yunikorn.apache.org/app-id";
const QUEUE: &str = "yunikorn.apache.org/queue";
const USER_INFO: &str = "yunikorn.apache.org/user.info";
const ALLOW_PREEMPTION: &str = "yunikorn.apache.org/allow-preemption";
const VOLCANO_GROUP: &str = "scheduling.k8s.io/group-name";
const ENABLE: &str = "yunikorn.apache.org/namespace.enableYuniKorn";
const GENERATE_ID: &str = "yunikorn.apache.org/namespace.generateAppId";

type Additions = Vec<(String, Value)>;

/// All that a verdict depends on, besides the request.
pub struct Context<'a> {
    pub settings: &'a Settings,
    /// Alicorn's own namespace.
    pub own_namespace: &'a str,
    /// The annotations of the request's namespace.
    pub namespace: &'a Strings,
    /// The annotations of the pod's PriorityClass.
    pub priority_class: &'a Strings,
}

pub fn mutate(request: &Request<Submitted>, context: &Context) -> Verdict {
    let kind = request.kind.kind.as_str();
    let (object, old_object) =
        (&request.object.fields, request.old_object.as_ref().map(|it| &it.fields));
    let Some((path, pod)) = pod_within(kind, object) else { return Verdict::ALLOW };
    let old = old_object.map(|old| {
        let metadata = pod_within(kind, old).and_then(|(_, pod)| pod.metadata.as_ref());
        metadata.and_then(|it| it.annotations.get(USER_INFO))
    });
    let mutation = Mutation { request, context };
    let mut metadata = pod.metadata.clone().unwrap_or_default();
    let mut additions = Vec::new();
    let is_claimed = old.is_none() && mutation.is_processed(&metadata);
    let reason_to_leave = is_claimed.then(|| mutation.reason_to_leave(path, pod)).flatten();
    let outcome = match (kind, old) {
        ("Pod", None) if reason_to_leave.is_some() => mutation.check_user_info(&metadata),
        ("Pod", None) => mutation.create_pod(&mut metadata, &mut additions),
        // It can name a user too. Alicorn writes it through subresources, which do not come here.
        ("Pod", Some(_))
            if saved_state(object)
                .is_some_and(|new| old_object.and_then(saved_state) != Some(new)) =>
        {
            Err(format!(
                "the annotation {} is Alicorn's own; it can be removed, but not changed",
                SavedState::ANNOTATION
            ))
        }
        ("Pod", Some(old)) if old == metadata.annotations.get(USER_INFO) => Ok(()),
        ("Pod", Some(_)) => Err(format!("the annotation {USER_INFO} of a pod cannot be changed")),
        // A Deployment whose ReplicaSet differed from its template would make another, for ever.
        ("ReplicaSet", _) if mutation.is_from_controller() => Ok(()),
        (_, None) => mutation.create_workload(&mut metadata),
        (_, Some(old)) => mutation.update_workload(old, &mut metadata),
    };
    additions.extend(difference(path, pod.metadata.as_ref(), &metadata));
    let warnings = Vec::from_iter(reason_to_leave);
    match outcome {
        Err(cause) => Verdict::Deny(cause),
        Ok(()) if additions.is_empty() => Verdict::Allow { warnings },
        Ok(()) => Verdict::Change { additions, warnings },
    }
}

fn saved_state(pod: &Object) -> Option<&String> {
    pod.metadata.as_ref()?.annotations.get(SavedState::ANNOTATION)
}

/// The pod or pod template, and the JSON pointer to it.
fn pod_within<'a>(kind: &str, object: &'a Object) -> Option<(&'static str, &'a Object)> {
    match kind {
        "Pod" => Some(("", object)),
        "Deployment" | "ReplicaSet" | "StatefulSet" | "DaemonSet" | "Job" => {
            Some(("/spec/template", object.spec.template.as_ref()?))
        }
        "CronJob" => {
            let job = object.spec.job_template.as_ref()?;
            Some(("/spec/jobTemplate/spec/template", job.spec.template.as_ref()?))
        }
        _ => None,
    }
}

fn difference(path: &str, old: Option<&Metadata>, new: &Metadata) -> Additions {
    let Some(old) = old else {
        let is_empty = *new == Metadata::default();
        return Vec::from_iter((!is_empty).then(|| (format!("{path}/metadata"), json!(new))));
    };
    let labels = ("labels", &old.labels, &new.labels);
    let annotations = ("annotations", &old.annotations, &new.annotations);
    let changed = [labels, annotations].into_iter().filter(|(_, old, new)| old != new);
    changed.map(|(field, _, new)| (format!("{path}/metadata/{field}"), json!(new))).collect()
}

struct Mutation<'a> {
    request: &'a Request<Submitted>,
    context: &'a Context<'a>,
}

impl Mutation<'_> {
    /// Alicorn would never place such a pod, while the scheduler that it names may.
    fn reason_to_leave(&self, path: &str, pod: &Object) -> Option<String> {
        let scheduler = match pod.spec.scheduler_name.as_str() {
            SCHEDULER => return None,
            "" => "default-scheduler",
            other => other,
        };
        let feature = unsupported_feature(self.request.object.json_at(path)?)?;
        Some(format!("left to {scheduler}, outside all queues: Alicorn does not support {feature}"))
    }

    fn create_pod(&self, pod: &mut Metadata, additions: &mut Additions) -> Result<(), String> {
        self.check_user_info(pod)?;
        if !self.is_processed(pod) {
            return Ok(());
        }
        additions.push(("/spec/schedulerName".into(), SCHEDULER.into()));
        self.add_user_info(pod);
        if self.is_labelled() {
            self.label(pod);
        }
        Ok(())
    }

    /// The check holds in every namespace, because the controller that copies the template is trusted in all.
    fn create_workload(&self, template: &mut Metadata) -> Result<(), String> {
        self.check_user_info(template)?;
        if self.is_processed(template) && (self.is_labelled() || names_application(template)) {
            self.add_user_info(template);
        }
        Ok(())
    }

    /// Never adds `user.info`: a change of the template would restart a Deployment's pods, and is refused for a Job.
    fn update_workload(&self, old: Option<&String>, template: &mut Metadata) -> Result<(), String> {
        match (old, template.annotations.get(USER_INFO)) {
            (old, new) if old == new || self.context.settings.bypass_auth => {}
            // `kubectl replace` drops it. The pods would then count as the controller's.
            (Some(old), None) => drop(template.annotations.insert(USER_INFO.into(), old.clone())),
            _ => self.check_user_info(template)?,
        }
        Ok(())
    }

    /// Anyone may name themselves in `user.info`. Only trusted users may name someone else.
    fn check_user_info(&self, metadata: &Metadata) -> Result<(), String> {
        let settings = self.context.settings;
        let user_info = metadata.annotations.get(USER_INFO).filter(|_| !settings.bypass_auth);
        let Some(user_info) = user_info else { return Ok(()) };
        let Requester { username, groups } = &self.request.user_info;
        let is_allowed = *user_info == self.requester_info()
            || self.is_from_scheduler()
            || (settings.trust_controllers && self.is_from_controller())
            || settings.external_users.admit(username)
            || groups.iter().any(|group| settings.external_groups.admit(group));
        if !is_allowed {
            return Err(format!(
                "user {username} is not allowed to set the annotation {USER_INFO}; remove it, or add the user to \
                 admissionController.accessControl.externalUsers"
            ));
        }
        check_form(user_info)
            .map_err(|cause| format!("the annotation {USER_INFO} is malformed: {cause}"))
    }

    /// A placeholder without a user belongs to an application without one.
    fn add_user_info(&self, metadata: &mut Metadata) {
        if !self.context.settings.bypass_auth && !self.is_from_scheduler() {
            metadata.annotations.entry(USER_INFO.into()).or_insert_with(|| self.requester_info());
        }
    }

    /// In YuniKorn's spelling, which leaves out an empty list.
    fn requester_info(&self) -> String {
        let Requester { username, groups } = &self.request.user_info;
        match groups.as_slice() {
            [] => format!(r#"{{"user":{}}}"#, json!(username)),
            _ => format!(r#"{{"user":{},"groups":{}}}"#, json!(username), json!(groups)),
        }
    }

    fn label(&self, pod: &mut Metadata) {
        let Context { settings, priority_class, .. } = self.context;
        // The scheduler takes both from the PodGroup.
        let is_of_volcano = given(&pod.annotations, VOLCANO_GROUP).is_some();
        if !names_application(pod) && !is_of_volcano {
            let namespace = &self.request.namespace;
            let id = match settings.unique_application_ids {
                true => format!("{namespace:.26}-uniqueautogen"),
                false => format!("{:.63}", format!("yunikorn-{namespace}-autogen")),
            };
            // Cut after a hyphen, it would make the pod invalid. The scheduler arrives at the same id unaided.
            pod.labels.extend(label_value(&id).ok().map(|id| (APPLICATION.into(), id)));
        }
        let queue = given(&pod.labels, QUEUE).or(given(&pod.annotations, QUEUE));
        let has_queue = is_of_volcano || queue.or(given(&pod.labels, "queue")).is_some();
        if !has_queue && !settings.default_queue.is_empty() {
            pod.labels.insert(QUEUE.into(), settings.default_queue.clone());
        }
        for (key, older) in [(APPLICATION, "applicationId"), (QUEUE, "queue")] {
            let copy = given(&pod.labels, key).map(|value| (older.into(), value.to_owned()));
            pod.labels.extend(copy);
        }
        if !matches!(given(&pod.annotations, ALLOW_PREEMPTION), Some("true" | "false")) {
            let allows = given(priority_class, ALLOW_PREEMPTION) != Some("false");
            pod.annotations.insert(ALLOW_PREEMPTION.into(), allows.to_string());
        }
    }

    /// The scheduler's own pods have the label, since they cannot wait for it.
    fn is_processed(&self, pod: &Metadata) -> bool {
        let by_name = || self.context.settings.processed.contain(&self.request.namespace);
        given(&pod.labels, "app") != Some("yunikorn") && self.switch(ENABLE).unwrap_or_else(by_name)
    }

    fn is_labelled(&self) -> bool {
        let by_name = || self.context.settings.labelled.contain(&self.request.namespace);
        self.switch(GENERATE_ID).unwrap_or_else(by_name)
    }

    fn switch(&self, annotation: &str) -> Option<bool> {
        self.context.namespace.get(annotation).map(|value| value == "true")
    }

    fn is_from_controller(&self) -> bool {
        self.context.settings.system_users.admit(&self.request.user_info.username)
    }

    /// It gives each placeholder the user of its application.
    fn is_from_scheduler(&self) -> bool {
        self.request.user_info.username
            == format!("system:serviceaccount:{}:alicorn", self.context.own_namespace)
    }
}

fn given<'a>(strings: &'a Strings, key: &str) -> Option<&'a str> {
    strings.get(key).map(String::as_str).filter(|value| !value.is_empty())
}

fn names_application(pod: &Metadata) -> bool {
    let labels = [APPLICATION, "applicationId", "spark-app-selector"];
    let by_label = labels.iter().find_map(|key| given(&pod.labels, key));
    by_label.or(given(&pod.annotations, APPLICATION)).is_some()
}

/// Keys ignore case, as they do for the scheduler.
fn check_form(user_info: &str) -> serde_json::Result<()> {
    for (key, value) in serde_json::from_str::<Map<_, _>>(user_info)? {
        match key.to_ascii_lowercase().as_str() {
            "user" => drop(Option::<String>::deserialize(value)?),
            "groups" => drop(Option::<Vec<String>>::deserialize(value)?),
            _ => {}
        }
    }
    Ok(())
}
