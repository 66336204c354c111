//! `alicorn explain`, which asks a running scheduler.

use std::io::{self, Write};
use std::time::Duration;

use alicorn_core::Explanation;
use alicorn_simulate::printable;
use anyhow::{Context, Result, anyhow, bail};
use axum::body::{Body, Bytes, to_bytes};
use http::{Request, StatusCode, Uri};
use serde_json::Value;
use tokio::time::timeout;

use crate::cli::ExplainOptions;

const TIME_LIMIT: Duration = Duration::from_secs(40);
const SIZE_LIMIT: usize = 1 << 20;

pub(crate) fn explain(ExplainOptions { pod, server }: ExplainOptions) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let fetched = runtime.block_on(async { timeout(TIME_LIMIT, fetch(&server, &pod)).await? });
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

/// Kubernetes' client serves as one for plain HTTP too. It is given no credentials.
async fn fetch(server: &Uri, pod: &str) -> Result<(StatusCode, Bytes)> {
    let mut config = kube::Config::new(server.clone());
    config.default_retry = false;
    // Without TLS, a machine that has no root certificates will do.
    config.root_cert = (server.scheme_str() == Some("http")).then(Vec::new);
    let request = Request::get(format!("/ws/v1/explain/{pod}")).body(Vec::new().into())?;
    let (head, body) = kube::Client::try_from(config)?.send(request).await?.into_parts();
    Ok((head.status, to_bytes(Body::new(body), SIZE_LIMIT).await?))
}
