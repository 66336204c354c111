//! Keeps the Secret current, and tells the API server where the webhook is and what to trust.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::Result;
use k8s_openapi::api::core::v1::Secret;
use kube::core::params::Patch;
use rustls::ServerConfig;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use super::authority::{self, Authority};
use super::cache::ClusterCache;
use super::certificates::{self, Data};
use super::configurations::{Configuration, Location};
use crate::cluster::{Api, Backoff, Reflector};
use crate::daemon::Tasks;

const SECRET: &str = "alicorn-admission";
const TIME_BETWEEN_CHECKS: Duration = Duration::from_secs(60 * 60);
/// For the lists to which the first release's chart gave no right. The webhook can register without them.
const OPTIONAL_LISTS_LIMIT: Duration = Duration::from_secs(10);

/// `None` until the API server knows of the webhook.
pub(super) type Identity = Option<Arc<ServerConfig>>;

pub(super) struct Registrar {
    api: Api,
    location: Location,
    secret: Reflector<Secret>,
    yunikorn_secret: Reflector<Secret>,
    configurations: [(Configuration, Reflector<Value>); 2],
    /// The configurations are written only when this changes, so a replica never fights a YuniKorn that has returned.
    registered: Certificates,
    /// What has signed the certificate in use, unless that is our own.
    issuer: Option<Authority>,
}

#[derive(Default, PartialEq)]
struct Certificates {
    own: Data,
    authorities: Vec<Authority>,
}

enum Progress {
    Done,
    Retry,
}

impl Registrar {
    /// `loopback` is where the API server is to call, if not the Service.
    pub fn new(
        api: Api,
        cache: &ClusterCache,
        loopback: Option<SocketAddr>,
        tasks: &mut Tasks,
    ) -> Self {
        let namespace = cache.own_namespace.to_string();
        let secrets = format!("/api/v1/namespaces/{namespace}/secrets");
        Self {
            secret: Reflector::start(&api, &secrets, Some(SECRET), tasks),
            yunikorn_secret: Reflector::start(&api, &secrets, Some(authority::SECRET), tasks),
            configurations: Configuration::ALL
                .map(|it| (it, Reflector::start(&api, &it.collection(), Some(it.name()), tasks))),
            api,
            location: Location { namespace, service: cache.settings().service.clone(), loopback },
            registered: Certificates::default(),
            issuer: None,
        }
    }

    pub async fn run(mut self, identity: watch::Sender<Identity>) -> anyhow::Error {
        self.secret.listed().await;
        let optional_lists = async {
            self.yunikorn_secret.listed().await;
            for (_, stored) in &mut self.configurations {
                stored.listed().await;
            }
        };
        let _ = timeout(OPTIONAL_LISTS_LIMIT, optional_lists).await;
        let mut backoff = Backoff::new();
        loop {
            match self.reconcile(&identity).await {
                Ok(Progress::Done) => {
                    backoff = Backoff::new();
                    tokio::select! {
                        () = self.secret.changed() => {}
                        () = self.yunikorn_secret.changed() => {}
                        () = sleep(TIME_BETWEEN_CHECKS) => {}
                    }
                }
                Ok(Progress::Retry) => backoff.pause().await,
                Err(error) => return error.context("cannot make a certificate"),
            }
        }
    }

    async fn reconcile(&mut self, identity: &watch::Sender<Identity>) -> Result<Progress> {
        let namespace = &self.location.namespace;
        let Some(Secret { metadata, data, .. }) = self.secret.get(SECRET) else {
            warn!(
                "the Secret for the certificates is missing: kubectl create secret generic {SECRET} -n {namespace}"
            );
            return Ok(Progress::Done);
        };
        let (own, now) = (data.unwrap_or_default(), UNIX_EPOCH.elapsed()?);
        let renewed = certificates::renew(&own, &self.location.hosts(), now)?;
        if renewed != own {
            // Of several replicas one wins, and all use what the watch then shows.
            let patch = json!({ "metadata": { "resourceVersion": metadata.resource_version }, "data": renewed });
            let secrets = format!("/api/v1/namespaces/{namespace}/secrets");
            if !self.api.patch(&secrets, SECRET, Patch::Merge(patch)).await {
                return Ok(Progress::Retry);
            }
            info!("renewed the certificates in the Secret {namespace}/{SECRET}");
            return Ok(Progress::Done);
        }

        let of_yunikorn = self.yunikorn_secret.get(authority::SECRET).and_then(|it| it.data);
        let authorities = Authority::all_in(&of_yunikorn.unwrap_or_default(), now);
        let wanted = Certificates { own, authorities };
        if wanted != self.registered {
            if let Progress::Retry = self.register(&wanted).await {
                return Ok(Progress::Retry);
            }
            self.registered = wanted;
            identity.send_replace(Some(self.choose_certificate(now)?.into()));
            info!("the webhook is registered");
        }
        Ok(Progress::Done)
    }

    async fn register(&self, wanted: &Certificates) -> Progress {
        // Another replica may not yet have given up an authority that has just gone.
        let gone = self.registered.authorities.iter().filter(|it| !wanted.authorities.contains(it));
        let authorities = Vec::from_iter(wanted.authorities.iter().chain(gone).cloned());
        let bundle = certificates::bundle(&wanted.own, &authorities);
        for (configuration, stored) in &self.configurations {
            let name = configuration.name();
            let patch = configuration.patch(stored.get(name).as_ref(), &self.location, &bundle);
            if !self.api.patch(&configuration.collection(), name, patch).await {
                return Progress::Retry;
            }
        }
        Progress::Done
    }

    /// It stays with its authority for as long as it can, since the API server may not yet know of a newer one.
    fn choose_certificate(&mut self, now: Duration) -> Result<ServerConfig> {
        let Certificates { own, authorities } = &self.registered;
        let kept = self.issuer.take().filter(|issuer| authorities.contains(issuer));
        self.issuer = kept.or_else(|| authorities.first().cloned());
        let Some(issuer) = &self.issuer else { return certificates::server_config(own) };
        info!(
            "the certificate is signed by YuniKorn's authority in the Secret {}",
            authority::SECRET
        );
        certificates::server_config_signed_by(issuer, &self.location.hosts(), now)
    }
}
