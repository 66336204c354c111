//! A small blocking client for the API server.

use std::io::{BufRead, BufReader};
use std::sync::Arc;
use std::thread;

use anyhow::{Context, Result, anyhow, bail};
use rustls::crypto::{CryptoProvider, ring};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use ureq::http::{Method, Request};
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::{Agent, Body};

use crate::objects;
use crate::pod::Pod;
use crate::wait::PATIENCE;

/// How many requests [`Api::create_all`] keeps in flight.
const WRITERS: usize = 32;

/// A client, as a rule with an administrator's rights. Paths are the API server's own, as in `/api/v1/nodes`.
#[derive(Clone)]
pub struct Api {
    agent: Agent,
    url: String,
    token: String,
}

/// The objects of a collection at one moment.
#[derive(Deserialize)]
pub struct List<T> {
    pub items: Vec<T>,
    metadata: ListMetadata,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ListMetadata {
    resource_version: String,
}

impl<T> List<T> {
    /// The version from which to watch for later changes.
    pub fn version(&self) -> &str {
        &self.metadata.resource_version
    }
}

/// One event of a watch.
#[derive(Debug, Deserialize)]
#[serde(tag = "type", content = "object", rename_all = "UPPERCASE")]
#[non_exhaustive]
pub enum Change<T> {
    #[serde(rename = "MODIFIED", alias = "ADDED")]
    Applied(T),
    Deleted(T),
    /// The watch has failed; code 410 means that the history asked for is gone.
    Error {
        code: u16,
    },
}

impl Api {
    pub(crate) fn new(url: String, certificate_pem: &[u8], token: String) -> Result<Self> {
        #[expect(deprecated, reason = "kube uses ring, and loopback needs no post-quantum keys")]
        let usual = ring::default_provider();
        let provider =
            Arc::new(CryptoProvider { kx_groups: vec![ring::kx_group::X25519], ..usual });
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::new_with_certs(&[Certificate::from_pem(certificate_pem)?]))
            .unversioned_rustls_crypto_provider(provider)
            .build();
        let config = Agent::config_builder()
            .tls_config(tls)
            .proxy(None)
            .http_status_as_error(false)
            .max_idle_connections_per_host(WRITERS)
            .timeout_recv_response(Some(PATIENCE))
            .build();
        Ok(Self { agent: config.into(), url, token })
    }

    pub fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        decode(self.send(Method::GET, path, None)?)
    }

    /// Every pod of every namespace, ordered by namespace and name.
    pub fn pods(&self) -> Result<Vec<Pod>> {
        Ok(self.get::<List<Pod>>("/api/v1/pods")?.items)
    }

    /// Creates the object that a manifest describes, and returns it as stored.
    pub fn create(&self, manifest: &Value) -> Result<Value> {
        self.post(&objects::collection_path(manifest)?, manifest)
    }

    /// Creates many objects, in no particular order.
    pub fn create_all(&self, manifests: &[Value]) -> Result<()> {
        let shares = manifests.chunks(manifests.len().div_ceil(WRITERS).max(1));
        let create = |it| self.write("POST", &objects::collection_path(it)?, Some(it));
        let create = |share| <[Value]>::iter(share).try_for_each(create);
        thread::scope(|scope| {
            let writers = Vec::from_iter(shares.map(|share| scope.spawn(move || create(share))));
            let mut outcomes = writers.into_iter().map(|writer| writer.join());
            outcomes.try_for_each(|outcome| outcome.map_err(|_| anyhow!("a writer panicked"))?)
        })
    }

    pub fn post(&self, path: &str, body: &Value) -> Result<Value> {
        decode(self.send(Method::POST, path, Some(body))?)
    }

    /// A write whose answer is not read, and costs the server as little as it can.
    pub fn write(&self, method: &str, path: &str, body: Option<&Value>) -> Result<()> {
        let brief = "application/vnd.kubernetes.protobuf;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
        self.send_accepting(brief, method.parse()?, path, body)?.read_to_vec()?;
        Ok(())
    }

    /// Applies a strategic merge patch, and returns the object as stored.
    pub fn patch(&self, path: &str, patch: &Value) -> Result<Value> {
        decode(self.send(Method::PATCH, path, Some(patch))?)
    }

    /// Deletes an object. A running pod stays until a kubelet has stopped it.
    pub fn delete(&self, path: &str) -> Result<()> {
        self.send(Method::DELETE, path, None)?.into_with_config().read_to_vec()?;
        Ok(())
    }

    /// Deletes the pod with this UID, never a newer one of its name, with no grace period.
    pub fn remove(&self, pod: &Pod) -> Result<()> {
        let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": pod.uid()}});
        self.send(Method::DELETE, &pod.path(), Some(&options))?.read_to_vec()?;
        Ok(())
    }

    /// The changes to a collection, which may have a query, after `version`, for the next `seconds`.
    pub fn watch<T: DeserializeOwned>(
        &self,
        collection: &str,
        version: &str,
        seconds: u64,
    ) -> Result<impl Iterator<Item = Result<Change<T>>> + use<T>> {
        let (path, query) = collection.split_once('?').unwrap_or((collection, ""));
        let path =
            format!("{path}?watch=1&resourceVersion={version}&timeoutSeconds={seconds}&{query}");
        let lines = BufReader::new(self.send(Method::GET, &path, None)?.into_reader()).lines();
        Ok(lines.map(|line| Ok(serde_json::from_str(&line?)?)))
    }

    pub(crate) fn is_ready(&self) -> bool {
        self.send(Method::GET, "/readyz", None).is_ok()
    }

    fn send(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Body> {
        self.send_accepting("*/*", method, path, body)
    }

    fn send_accepting(
        &self,
        formats: &str,
        method: Method,
        path: &str,
        body: Option<&Value>,
    ) -> Result<Body> {
        let format = if method == Method::PATCH { "strategic-merge-patch+json" } else { "json" };
        let request = Request::builder()
            .method(&method)
            .uri(format!("{}{path}", self.url))
            .header("Authorization", format!("Bearer {}", self.token))
            .header("Accept", formats)
            .header("Content-Type", format!("application/{format}"));
        let response = match body {
            Some(body) => self.agent.run(request.body(body.to_string())?),
            None => self.agent.run(request.body(())?),
        };
        let (head, mut body) = response.with_context(|| format!("{method} {path}"))?.into_parts();
        if !head.status.is_success() {
            bail!("{method} {path}: {}: {}", head.status, body.read_to_string()?.trim());
        }
        Ok(body)
    }
}

fn decode<T: DeserializeOwned>(body: Body) -> Result<T> {
    Ok(serde_json::from_slice(&body.into_with_config().read_to_vec()?)?)
}
