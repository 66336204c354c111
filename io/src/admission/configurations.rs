//! The two webhook configurations, and which of their fields are Alicorn's to set.

use std::net::SocketAddr;

use k8s_openapi::ByteString;
use kube::core::params::Patch;
use serde_json::{Map, Value, json};

const GROUP: &str = "admissionregistration.k8s.io/v1";

type Fields = Map<String, Value>;

/// Where the API server finds the webhook.
pub(super) struct Location {
    pub namespace: String,
    pub service: String,
    /// Set if the webhook is called there, and not through the Service.
    pub loopback: Option<SocketAddr>,
}

impl Location {
    /// The names that its certificate must have.
    pub fn hosts(&self) -> Vec<String> {
        let service = format!("{}.{}.svc", self.service, self.namespace);
        [service].into_iter().chain(self.loopback.map(|it| it.ip().to_string())).collect()
    }

    fn client_config(&self, path: &str, bundle: &ByteString) -> Value {
        let Self { namespace, service, loopback } = self;
        match loopback {
            Some(address) => {
                json!({ "caBundle": bundle, "url": format!("https://{address}{path}") })
            }
            None => json!({
                "caBundle": bundle,
                "service": { "namespace": namespace, "name": service, "path": path },
            }),
        }
    }
}

/// They have YuniKorn's names, so that each webhook replaces the other.
#[derive(Clone, Copy)]
pub(super) enum Configuration {
    Mutating,
    Validating,
}

impl Configuration {
    pub const ALL: [Self; 2] = [Self::Mutating, Self::Validating];

    pub fn name(self) -> &'static str {
        match self {
            Self::Mutating => "yunikorn-admission-controller-mutations",
            Self::Validating => "yunikorn-admission-controller-validations",
        }
    }

    fn kind(self) -> &'static str {
        match self {
            Self::Mutating => "MutatingWebhookConfiguration",
            Self::Validating => "ValidatingWebhookConfiguration",
        }
    }

    pub fn collection(self) -> String {
        format!("/apis/{GROUP}/{}s", self.kind().to_lowercase())
    }

    /// What creates it, or brings the `stored` one up to date and keeps what an operator has added to that.
    pub fn patch(self, stored: Option<&Value>, at: &Location, bundle: &ByteString) -> Patch<Value> {
        let (name, path) = match self {
            Self::Mutating => ("admission-webhook.yunikorn.mutate-pods", "/mutate"),
            Self::Validating => ("admission-webhook.yunikorn.validate-conf", "/validate-conf"),
        };
        let webhooks = stored.and_then(|it| it.get("webhooks")?.as_array()).into_iter().flatten();
        let mut webhooks = Vec::from_iter(webhooks.filter_map(Value::as_object).cloned());
        let is_ours = |webhook: &Fields| webhook.get("name").is_some_and(|it| it == name);
        if !webhooks.iter().any(is_ours) {
            let defaults = [("name", name), ("failurePolicy", "Ignore")];
            webhooks.push(
                defaults.map(|(key, value)| (key.into(), value.into())).into_iter().collect(),
            );
        }
        for webhook in webhooks.iter_mut().filter(|webhook| is_ours(webhook)) {
            webhook.extend([
                ("clientConfig".into(), at.client_config(path, bundle)),
                ("rules".into(), self.rules()),
                ("admissionReviewVersions".into(), json!(["v1"])),
                ("sideEffects".into(), json!("None")),
            ]);
            if let Self::Validating = self
                && let Some(selector) = object_in(webhook, "namespaceSelector")
                && let Some(labels) = object_in(selector, "matchLabels")
            {
                labels.insert("kubernetes.io/metadata.name".into(), json!(at.namespace));
            }
        }

        let labels = json!({ "app": "yunikorn" });
        match stored {
            // An apply would merge our `url` with another writer's `service`, and a webhook cannot have both.
            Some(stored) => Patch::Merge(json!({
                "metadata": { "resourceVersion": stored.pointer("/metadata/resourceVersion"), "labels": labels },
                "webhooks": webhooks,
            })),
            None => Patch::Apply(json!({
                "apiVersion": GROUP,
                "kind": self.kind(),
                "metadata": { "name": self.name(), "labels": labels },
                "webhooks": webhooks,
            })),
        }
    }

    fn rules(self) -> Value {
        let rule = |group: &str, resources: &[&str]| {
            json!({
                "operations": ["CREATE", "UPDATE"],
                "apiGroups": [group],
                "apiVersions": ["v1"],
                "resources": resources,
            })
        };
        match self {
            Self::Mutating => json!([
                rule("", &["pods"]),
                rule("apps", &["deployments", "replicasets", "statefulsets", "daemonsets"]),
                rule("batch", &["jobs", "cronjobs"]),
            ]),
            Self::Validating => json!([rule("", &["configmaps"])]),
        }
    }
}

/// Adds an empty one if there is none.
fn object_in<'a>(fields: &'a mut Fields, key: &str) -> Option<&'a mut Fields> {
    fields.entry(key).or_insert_with(|| json!({})).as_object_mut()
}
