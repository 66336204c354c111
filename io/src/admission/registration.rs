//! Keeps the Secret current, and tells the API server where the webhook is and what to trust.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::Result;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::core::params::Patch;
use rustls::ServerConfig;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::timeout;
use tracing::{info, warn};

use super::cache::ClusterCache;
use super::certificates::{self, Data};
use crate::cluster::{Api, Backoff, Reflector};
use crate::daemon::Tasks;

const SECRET: &str = "alicorn-admission";
const GROUP: &str = "admissionregistration.k8s.io/v1";
const MUTATIONS: &str = "yunikorn-admission-controller-mutations";
const VALIDATIONS: &str = "yunikorn-admission-controller-validations";
const TIME_BETWEEN_CHECKS: Duration = Duration::from_secs(60 * 60);

/// `None` until the API server knows of the webhook.
pub(super) type Identity = Option<Arc<ServerConfig>>;

pub(super) struct Registrar {
    api: Api,
    namespace: String,
    service: String,
    /// Set if the webhook listens on loopback, where no Service leads.
    loopback: Option<SocketAddr>,
    secret: Reflector<Secret>,
    /// The configurations are written only when this changes, so a replica never fights a YuniKorn that has returned.
    registered: Data,
}

enum Progress {
    Done,
    Retry,
}

impl Registrar {
    pub fn new(api: Api, cache: &ClusterCache, address: SocketAddr, tasks: &mut Tasks) -> Self {
        let secrets = format!("/api/v1/namespaces/{}/secrets", cache.own_namespace);
        Self {
            secret: Reflector::start(&api, &secrets, Some(SECRET), tasks),
            api,
            namespace: cache.own_namespace.to_string(),
            service: cache.settings().service.clone(),
            loopback: address.ip().is_loopback().then_some(address),
            registered: Data::new(),
        }
    }

    pub async fn run(mut self, identity: watch::Sender<Identity>) -> anyhow::Error {
        self.secret.listed().await;
        let mut backoff = Backoff::new();
        loop {
            match self.reconcile(&identity).await {
                Ok(Progress::Done) => {
                    drop(timeout(TIME_BETWEEN_CHECKS, self.secret.changed()).await)
                }
                Ok(Progress::Retry) => backoff.pause().await,
                Err(error) => return error.context("cannot make a certificate"),
            }
        }
    }

    async fn reconcile(&mut self, identity: &watch::Sender<Identity>) -> Result<Progress> {
        let Self { api, namespace, service, .. } = &*self;
        let Some(Secret { metadata, data, .. }) = self.secret.get(SECRET) else {
            warn!(
                "the Secret for the certificates is missing: kubectl create secret generic {SECRET} -n {namespace}"
            );
            return Ok(Progress::Done);
        };
        let data = data.unwrap_or_default();
        let mut hosts = vec![format!("{service}.{namespace}.svc")];
        hosts.extend(self.loopback.map(|address| address.ip().to_string()));
        let renewed = certificates::renew(&data, &hosts, UNIX_EPOCH.elapsed()?)?;
        if renewed != data {
            // Of several replicas one wins, and all use what the watch then shows.
            let patch = json!({ "metadata": { "resourceVersion": metadata.resource_version }, "data": renewed });
            let secrets = format!("/api/v1/namespaces/{namespace}/secrets");
            if !api.patch(&secrets, SECRET, Patch::Merge(patch)).await {
                return Ok(Progress::Retry);
            }
            info!("renewed the certificates in the Secret {namespace}/{SECRET}");
        } else if data != self.registered {
            let bundle = certificates::bundle(&data);
            for (resource, name, configuration) in self.configurations(&bundle) {
                let path = format!("/apis/{GROUP}/{resource}");
                if !api.patch(&path, name, Patch::Apply(configuration)).await {
                    return Ok(Progress::Retry);
                }
            }
            identity.send_replace(Some(certificates::server_config(&data)?.into()));
            info!("the webhook is registered");
            self.registered = data;
        }
        Ok(Progress::Done)
    }

    /// They have YuniKorn's names, so that each webhook replaces the other.
    fn configurations(&self, bundle: &ByteString) -> [(&'static str, &'static str, Value); 2] {
        let Self { namespace, service, .. } = self;
        let client = |path: &str| match self.loopback {
            Some(address) => {
                json!({ "caBundle": bundle, "url": format!("https://{address}{path}") })
            }
            None => json!({
                "caBundle": bundle,
                "service": { "namespace": namespace, "name": service, "path": path },
            }),
        };
        let rule = |group: &str, resources: &[&str]| {
            json!({
                "operations": ["CREATE", "UPDATE"],
                "apiGroups": [group],
                "apiVersions": ["v1"],
                "resources": resources,
            })
        };
        let configuration = |kind: &str, name: &str, (hook, path), rules, namespaces| {
            json!({
                "apiVersion": GROUP,
                "kind": format!("{kind}WebhookConfiguration"),
                "metadata": { "name": name, "labels": { "app": "yunikorn" } },
                "webhooks": [{
                    "name": format!("admission-webhook.yunikorn.{hook}"),
                    "clientConfig": client(path),
                    "rules": rules,
                    "namespaceSelector": namespaces,
                    "admissionReviewVersions": ["v1"],
                    "failurePolicy": "Ignore",
                    "sideEffects": "None",
                }],
            })
        };
        let workloads = json!([
            rule("", &["pods"]),
            rule("apps", &["deployments", "replicasets", "statefulsets", "daemonsets"]),
            rule("batch", &["jobs", "cronjobs"]),
        ]);
        let maps = json!([rule("", &["configmaps"])]);
        let own_namespace = json!({ "matchLabels": { "kubernetes.io/metadata.name": namespace } });
        let hook = ("mutate-pods", "/mutate");
        let mutating = configuration("Mutating", MUTATIONS, hook, workloads, json!({}));
        let hook = ("validate-conf", "/validate-conf");
        let validating = configuration("Validating", VALIDATIONS, hook, maps, own_namespace);
        [
            ("mutatingwebhookconfigurations", MUTATIONS, mutating),
            ("validatingwebhookconfigurations", VALIDATIONS, validating),
        ]
    }
}
