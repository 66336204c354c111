//! Passes new pods and workloads through the webhook's rules.

use std::collections::BTreeMap;

use alicorn_core::Kind;
use clap::Args;
use serde::Deserialize;
use serde_json::Value;

use super::input::{Object, Role};
use crate::ConfigMap;
use crate::admission::review::{self, Request, Requester, Strings, Submitted, Verdict};
use crate::admission::{Context, Settings, mutate};
use crate::findings::Findings;
use crate::json::Manifest;

#[derive(Args)]
pub(super) struct WebhookOptions {
    /// Pass new pods and workloads through the webhook's rules, so that they need no schedulerName
    #[arg(long)]
    webhook: bool,

    /// Who submits them
    #[arg(long = "as", value_name = "USER", default_value = "nobody", requires = "webhook")]
    user: String,

    /// A group of that user; may be repeated
    #[arg(long = "as-group", value_name = "GROUP", requires = "webhook")]
    groups: Vec<String>,
}

impl WebhookOptions {
    pub fn start(
        &self,
        maps: &[&ConfigMap],
        own_namespace: &str,
        objects: &[Object],
        findings: &mut Findings,
    ) -> Option<Webhook> {
        let settings = self.webhook.then(|| Settings::read(maps))?;
        findings
            .warnings
            .extend(settings.faults.iter().map(|it| format!("{it}; its default applies")));
        let annotations_of = |kind| {
            let mut all = BTreeMap::new();
            for object @ Object { json, .. } in objects.iter().filter(|it| it.is(kind)) {
                let annotations = json.at("/metadata/annotations");
                let annotations = annotations.and_then(|it| Strings::deserialize(it).ok());
                // The API server names the default class in a pod before it calls the webhook.
                let is_default = json.at("/globalDefault") == Some(&Value::Bool(true));
                for name in is_default.then_some("").into_iter().chain([object.name()]) {
                    all.insert(name.to_owned(), annotations.clone().unwrap_or_default());
                }
            }
            all
        };
        Some(Webhook {
            settings,
            own_namespace: own_namespace.into(),
            namespaces: annotations_of(Kind::Namespaces),
            priority_classes: annotations_of(Kind::PriorityClasses),
            user: self.user.clone(),
            groups: self.groups.clone(),
        })
    }
}

pub(super) struct Webhook {
    settings: Settings,
    own_namespace: String,
    namespaces: BTreeMap<String, Strings>,
    priority_classes: BTreeMap<String, Strings>,
    user: String,
    groups: Vec<String>,
}

impl Webhook {
    /// For an object of the input. It returns the webhook's warnings, or why it denies the object.
    pub fn admit(&self, object: &mut Object) -> Result<Vec<String>, String> {
        if object.is_stored() || !(object.role == Role::Workload || object.is(Kind::Pods)) {
            return Ok(Vec::new());
        }
        let kind = object.json.text("/kind").to_owned();
        self.review(object, kind, self.user.clone(), self.groups.clone())
    }

    /// For a pod that the controller of this kind of workload makes.
    pub fn admit_made(&self, pod: &mut Object, workload: &str) -> Result<Vec<String>, String> {
        let controller = match workload {
            "DaemonSet" => "daemon-set",
            "Job" => "job",
            "StatefulSet" => "statefulset",
            _ => "replicaset",
        };
        let account = format!("system:serviceaccount:kube-system:{controller}-controller");
        let groups = ["system:serviceaccounts", "system:serviceaccounts:kube-system"];
        self.review(pod, "Pod".into(), account, groups.map(String::from).into())
    }

    fn review(
        &self,
        object: &mut Object,
        kind: String,
        username: String,
        mut groups: Vec<String>,
    ) -> Result<Vec<String>, String> {
        drop_nulls(&mut object.json);
        groups.push("system:authenticated".into());
        let submitted = Submitted::deserialize(&object.json);
        let request = Request {
            uid: String::new(),
            kind: review::Kind { kind },
            namespace: object.namespace().into(),
            user_info: Requester { username, groups },
            object: submitted.map_err(|cause| format!("the webhook cannot read it: {cause}"))?,
            old_object: None,
        };
        let (none, class) = (Strings::new(), &request.object.fields.spec.priority_class_name);
        let context = Context {
            settings: &self.settings,
            own_namespace: &self.own_namespace,
            namespace: self.namespaces.get(&request.namespace).unwrap_or(&none),
            priority_class: self.priority_classes.get(class).unwrap_or(&none),
        };
        match mutate(&request, &context) {
            Verdict::Allow { warnings } => Ok(warnings),
            Verdict::Change { additions, warnings } => {
                additions.into_iter().for_each(|(path, value)| object.json.set(&path, value));
                Ok(warnings)
            }
            Verdict::Deny(cause) => Err(format!("the webhook denies it: {cause}")),
        }
    }
}

/// As the API server has done by the time that it calls a webhook.
fn drop_nulls(json: &mut Value) {
    if let Value::Object(fields) = json {
        fields.retain(|_, value| !value.is_null());
        fields.values_mut().for_each(drop_nulls);
    }
}
