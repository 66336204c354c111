//! Who may call the REST API and read the metrics, as the API server judges it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::Result;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use ring::digest::{SHA256, digest};
use rustls::pki_types::ServerName;
use tokio::sync::{Semaphore, watch};

use super::Failure;
use super::certificates::{Certificates, Files};
use crate::cli::AccessOptions;
use crate::cluster::{Api, Verdict};

/// For a token that has to pass the API server's proxy, which removes `Authorization`.
pub(crate) const TOKEN_HEADER: &str = "x-alicorn-token";
/// So long can a right outlast its removal.
const VERDICT_LIFE: Duration = Duration::from_secs(10);
const MOST_VERDICTS: usize = 1024;
/// Callers with made-up tokens must not take the API server's attention from the binds.
const REVIEWS_AT_ONCE: usize = 4;

/// By default, plain HTTP for everyone.
#[derive(Clone)]
pub(crate) struct Access {
    pub(super) tls: Option<Tls>,
    reviewer: Option<Arc<Reviewer>>,
}

#[derive(Clone)]
pub(super) struct Tls {
    pub certificates: watch::Receiver<Certificates>,
    /// The Service's, since no certificate names a pod's address.
    pub name: ServerName<'static>,
}

struct Reviewer {
    api: Api,
    turns: Semaphore,
    /// By a hash of the token, the verb and the path.
    verdicts: Mutex<BTreeMap<Vec<u8>, (Instant, Verdict)>>,
}

impl Access {
    /// `api` must not be fenced: a review is a POST, and a standby needs it too.
    pub fn new(options: AccessOptions, api: Api, namespace: &str) -> Result<Self> {
        let tls = options.tls_cert.zip(options.tls_key).map(|(certificate, key)| {
            let authority = options.tls_ca.unwrap_or_else(|| certificate.clone());
            let certificates = Files { certificate, key, authority }.watch()?;
            anyhow::Ok(Tls {
                certificates,
                name: format!("yunikorn-service.{namespace}.svc").try_into()?,
            })
        });
        let reviewer =
            Reviewer { api, turns: Semaphore::new(REVIEWS_AT_ONCE), verdicts: Mutex::default() };
        Ok(Self { tls: tls.transpose()?, reviewer: options.check_access.then(|| reviewer.into()) })
    }
}

impl Reviewer {
    async fn judge(&self, token: &str, verb: &str, path: &str) -> Result<Verdict, String> {
        // No header or path holds a line break.
        let key = digest(&SHA256, [token, verb, path].join("\n").as_bytes()).as_ref().to_vec();
        let known = crate::lock(&self.verdicts).get(&key).cloned();
        if let Some((_, verdict)) = known.filter(|(at, _)| at.elapsed() < VERDICT_LIFE) {
            return Ok(verdict);
        }
        let _turn = self.turns.acquire().await;
        let verdict = self.api.review(token, verb, path).await?;
        let mut verdicts = crate::lock(&self.verdicts);
        if verdicts.len() >= MOST_VERDICTS {
            verdicts.clear();
        }
        verdicts.insert(key, (Instant::now(), verdict.clone()));
        Ok(verdict)
    }
}

pub(super) async fn check(access: State<Access>, request: Request, next: Next) -> Response {
    let Some(reviewer) = &access.reviewer else { return next.run(request).await };
    let header =
        request.headers().get(AUTHORIZATION).and_then(|it| it.to_str().ok()?.split_once(' '));
    let token =
        header.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, it)| it.trim());
    let token = token.or_else(|| request.headers().get(TOKEN_HEADER)?.to_str().ok());
    let (verb, path) = (request.method().as_str().to_lowercase(), request.uri().path());
    let verdict = match token {
        Some(token) => reviewer.judge(token, &verb, path).await,
        None => Ok(Verdict::Unauthenticated),
    };
    match verdict {
        Ok(Verdict::Allowed) => next.run(request).await,
        Ok(Verdict::Unauthenticated) => {
            let cause = "this route needs a bearer token that the API server accepts";
            ([(WWW_AUTHENTICATE, "Bearer")], Failure(StatusCode::UNAUTHORIZED, cause.into()))
                .into_response()
        }
        Ok(Verdict::Forbidden(user)) => {
            let cause =
                format!("user {user} lacks the RBAC right to `{verb}` the nonResourceURL {path}");
            Failure(StatusCode::FORBIDDEN, cause).into_response()
        }
        // The log has the cause. This caller is a stranger so far.
        Err(_) => {
            let cause = "the API server cannot check your rights now; see Alicorn's log";
            Failure(StatusCode::SERVICE_UNAVAILABLE, cause.into()).into_response()
        }
    }
}
