//! The way to the scheduler: to its own address, or through the API server to its Service.

use std::fs;
use std::net::TcpStream;
use std::time::Duration;

use alicorn_simulate::queue_file::read_text;
use anyhow::{Context, Result, anyhow, bail, ensure};
use axum::body::{Body, to_bytes};
use http::{HeaderName, HeaderValue, Request, StatusCode};
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};
use tokio::time::timeout;

use crate::cli::ServerOptions;
use crate::web::{TOKEN_HEADER, read_certificates};

const TIME_LIMIT: Duration = Duration::from_secs(40);
const SIZE_LIMIT: usize = 64 << 20;
const LOCAL: &str = "127.0.0.1:9080";

pub(super) struct Connection {
    runtime: Runtime,
    client: kube::Client,
    /// Of each path.
    prefix: String,
    /// For errors: where the scheduler is sought, and what else the user can do.
    place: String,
    advice: &'static str,
}

impl Connection {
    pub fn new(options: ServerOptions) -> Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let is_for_cluster = options.kubeconfig.is_some() || options.context.is_some();
        let local = || {
            (!is_for_cluster && TcpStream::connect(LOCAL).is_ok())
                .then(|| format!("http://{LOCAL}").parse())
        };
        let (config, prefix, place, advice) = match options
            .server
            .clone()
            .map(Ok)
            .or_else(local)
            .transpose()?
        {
            Some(url) => {
                let advice = "give its address with --server, or leave that out to go through the API server";
                (direct(url.clone(), &options)?, String::new(), format!("at {url}"), advice)
            }
            None => {
                let (config, namespace) =
                    (runtime.block_on(through_cluster(&options))?, &options.scheduler_namespace);
                let scheme = if options.token_file.is_some() { "https" } else { "http" };
                let prefix = format!(
                    "/api/v1/namespaces/{namespace}/services/{scheme}:yunikorn-service:yunikorn-core/proxy"
                );
                let place = format!("in namespace {namespace} through {}", config.cluster_url);
                (config, prefix, place, "see --scheduler-namespace, --token-file and --server")
            }
        };
        let client = runtime.block_on(async { kube::Client::try_from(config) })?;
        Ok(Self { runtime, client, prefix, place, advice })
    }

    /// The inner error is the scheduler's message for something that it does not know.
    pub fn get<T: DeserializeOwned>(&mut self, path: &str) -> Result<Result<T, String>> {
        let Self { runtime, client, prefix, place, advice } = self;
        let fetch = async {
            let request = Request::get(format!("{prefix}{path}")).body(Vec::new().into())?;
            let (head, body) = client.send(request).await?.into_parts();
            anyhow::Ok((head.status, to_bytes(Body::new(body), SIZE_LIMIT).await?))
        };
        let unreachable = |cause: &dyn std::fmt::Display| {
            anyhow!("cannot reach Alicorn {place}: {cause}; {advice}")
        };
        let fetched = runtime.block_on(async { timeout(TIME_LIMIT, fetch).await? });
        let (status, body) = fetched.map_err(|cause| unreachable(cause.root_cause()))?;
        let stranger = || {
            format!("the server {place} answered {status}, and not as `alicorn run` does; {advice}")
        };
        if status.is_success() {
            return serde_json::from_slice(&body).ok().map(Ok).with_context(stranger);
        }
        let error: Value = serde_json::from_slice(&body).unwrap_or_default();
        let message = error.get("message").and_then(Value::as_str).with_context(stranger)?;
        match status {
            // The API server's own errors have a kind.
            _ if error.get("kind").is_some() => Err(unreachable(&message)),
            StatusCode::NOT_FOUND => Ok(Err(message.into())),
            _ => bail!("{message}"),
        }
    }
}

/// Kubernetes' client serves as one for any HTTP server. It is given no credentials but the token.
fn direct(url: http::Uri, options: &ServerOptions) -> Result<kube::Config> {
    let is_plain = url.scheme_str() == Some("http");
    let mut config = kube::Config::new(url);
    config.default_retry = false;
    config.tls_server_name.clone_from(&options.tls_server_name);
    config.root_cert = match &options.tls_ca {
        Some(path) => Some(read_certificates(path)?.iter().map(|it| it.to_vec()).collect()),
        // Without TLS, a machine that has no root certificates will do.
        None => is_plain.then(Vec::new),
    };
    ensure!(
        !is_plain || options.token_file.is_none(),
        "a token is sent only to an https:// server; give one with --server"
    );
    config.auth_info.token = token(options)?.map(Into::into);
    Ok(config)
}

async fn through_cluster(options: &ServerOptions) -> Result<kube::Config> {
    let choice = KubeConfigOptions { context: options.context.clone(), ..Default::default() };
    let config = match (&options.kubeconfig, &options.context) {
        (Some(path), _) => async {
            kube::Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &choice).await
        }
        .await
        .map_err(|it| it.to_string()),
        (None, Some(_)) => {
            kube::Config::from_kubeconfig(&choice).await.map_err(|it| it.to_string())
        }
        (None, None) => kube::Config::infer()
            .await
            .map_err(|it| format!("nothing listens on {LOCAL}, and {it}")),
    };
    let mut config = config.map_err(|cause| {
        anyhow!("cannot reach Alicorn: {cause}; give its address with --server, or a --kubeconfig")
    })?;
    config.default_retry = false;
    // The API server keeps `Authorization` for itself.
    if let Some(token) = token(options)? {
        config.headers.push((
            HeaderName::from_static(TOKEN_HEADER),
            HeaderValue::try_from(token).context("the token is not one line of text")?,
        ));
    }
    Ok(config)
}

fn token(options: &ServerOptions) -> Result<Option<String>> {
    let Some(path) = &options.token_file else { return Ok(None) };
    let file = fs::File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
    let token =
        read_text(file).map_err(|cause| anyhow!("cannot read {}: {cause}", path.display()))?;
    Ok(Some(token.trim().into()))
}
