//! `alicorn explain`, which asks a running scheduler.

use std::fs;
use std::io::{self, Write};
use std::time::Duration;

use alicorn_core::Explanation;
use alicorn_simulate::printable;
use alicorn_simulate::queue_file::read_text;
use anyhow::{Context, Result, anyhow, bail, ensure};
use axum::body::{Body, Bytes, to_bytes};
use http::{Request, StatusCode};
use serde_json::Value;
use tokio::time::timeout;

use crate::cli::ExplainOptions;
use crate::web::read_certificates;

const TIME_LIMIT: Duration = Duration::from_secs(40);
const SIZE_LIMIT: usize = 1 << 20;

pub(crate) fn explain(options: ExplainOptions) -> Result<()> {
    let (config, ExplainOptions { pod, server, .. }) = (client_config(&options)?, options);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let fetched = runtime.block_on(async { timeout(TIME_LIMIT, fetch(config, &pod)).await? });
    let (status, body) = fetched.map_err(|cause| {
        let advice = "give its address with --server, or forward a port to it with kubectl";
        anyhow!("cannot reach Alicorn at {server}: {}; {advice}", cause.root_cause())
    })?;
    let stranger = || format!("{server} answered {status}, and not as `alicorn run` does");
    if !status.is_success() {
        let error: Value = serde_json::from_slice(&body).unwrap_or_default();
        bail!("{}", error.get("message").and_then(Value::as_str).with_context(stranger)?);
    }
    let Explanation { pod, reason, message, node, application, queue, .. } =
        serde_json::from_slice(&body).ok().with_context(stranger)?;
    let rows = [
        ("Pod", Some(pod.to_string())),
        ("Application", application.map(|id| id.to_string())),
        ("Queue", queue.map(|path| path.to_string())),
        ("Node", node.map(|name| name.to_string())),
        ("Reason", Some(reason.to_string())),
        ("Message", Some(message.to_string())),
    ];
    for (label, value) in rows.into_iter().filter_map(|(label, value)| Some((label, value?))) {
        writeln!(io::stdout(), "{:13}{}", format!("{label}:"), printable(&value))?;
    }
    Ok(())
}

/// Kubernetes' client serves as one for any HTTP server. It is given no credentials but the token.
fn client_config(options: &ExplainOptions) -> Result<kube::Config> {
    let mut config = kube::Config::new(options.server.clone());
    config.default_retry = false;
    config.tls_server_name.clone_from(&options.tls_server_name);
    let is_plain = options.server.scheme_str() == Some("http");
    config.root_cert = match &options.tls_ca {
        Some(path) => Some(read_certificates(path)?.iter().map(|it| it.to_vec()).collect()),
        // Without TLS, a machine that has no root certificates will do.
        None => is_plain.then(Vec::new),
    };
    if let Some(path) = &options.token_file {
        ensure!(!is_plain, "a token is sent only to an https:// server; give one with --server");
        let token = read_text(
            fs::File::open(path).with_context(|| format!("cannot read {}", path.display()))?,
        );
        let token = token.map_err(|cause| anyhow!("cannot read {}: {cause}", path.display()))?;
        config.auth_info.token = Some(token.trim().into());
    }
    Ok(config)
}

async fn fetch(config: kube::Config, pod: &str) -> Result<(StatusCode, Bytes)> {
    let request = Request::get(format!("/ws/v1/explain/{pod}")).body(Vec::new().into())?;
    let (head, body) = kube::Client::try_from(config)?.send(request).await?.into_parts();
    Ok((head.status, to_bytes(Body::new(body), SIZE_LIMIT).await?))
}
