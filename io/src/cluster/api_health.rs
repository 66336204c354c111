//! What is going wrong with the API server at present: logged without flooding, and shown by `/readyz`.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use tracing::{info, warn};

use super::failure::Failure;

const LOG_INTERVAL: Duration = Duration::from_secs(30);
/// A failure that has not recurred in this time is forgotten, since its request is evidently no longer made.
const EXPIRY: Duration = Duration::from_secs(120);

/// A kind of request, in the words of RBAC.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Right {
    pub verb: &'static str,
    pub resource: Cow<'static, str>,
}

impl Right {
    pub const fn new(verb: &'static str, resource: &'static str) -> Self {
        Self { verb, resource: Cow::Borrowed(resource) }
    }
}

impl fmt::Display for Right {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.verb, self.resource)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Impact {
    BlocksScheduling,
    Tolerable,
}

#[derive(Clone, Debug)]
pub(crate) struct ApiProblem {
    pub advice: String,
    pub impact: Impact,
    /// The resource, if it is a list or a watch that fails.
    pub source: Option<Cow<'static, str>>,
    seen: Instant,
}

#[derive(Default)]
struct Record {
    present: Option<ApiProblem>,
    /// Outlives the problem, so that a request that fails on and off is not logged each time.
    logged: Option<Instant>,
    should_log_recovery: bool,
}

pub(crate) struct ApiHealth {
    server: String,
    records: Mutex<BTreeMap<Right, Record>>,
}

impl ApiHealth {
    pub(super) fn new(server: String) -> Self {
        Self { server, records: Mutex::default() }
    }

    pub fn problems(&self) -> Vec<ApiProblem> {
        let records = crate::lock(&self.records);
        let problems = records.values().filter_map(|record| record.present.clone());
        problems.filter(|problem| problem.seen.elapsed() < EXPIRY).collect()
    }

    pub(super) fn failed(&self, right: &Right, failure: &Failure, impact: Impact) {
        let Some(advice) = self.advice(right, failure) else { return };
        let mut records = crate::lock(&self.records);
        let record = records.entry(right.clone()).or_default();
        if record.logged.is_none_or(|logged| logged.elapsed() >= LOG_INTERVAL) {
            warn!("{advice}");
            record.logged = Some(Instant::now());
            record.should_log_recovery = true;
        }
        let source = matches!(right.verb, "list" | "watch").then(|| right.resource.clone());
        record.present = Some(ApiProblem { advice, impact, source, seen: Instant::now() });
    }

    pub(super) fn worked(&self, right: &Right) {
        if let Some(record) = crate::lock(&self.records).get_mut(right) {
            record.present = None;
            if std::mem::take(&mut record.should_log_recovery) {
                info!("can {right} again");
            }
        }
    }

    fn advice(&self, right: &Right, failure: &Failure) -> Option<String> {
        let (Right { verb, resource }, server) = (right, &self.server);
        let remedy = match failure {
            Failure::NotLeader(_) => return None,
            Failure::Unsent(_) => format!(
                "check that the API server at {server} is up, and that the kubeconfig has its address and certificate"
            ),
            Failure::Status { code: 401, .. } => {
                format!("the API server at {server} does not accept our credentials; renew them")
            }
            Failure::Status { .. } if failure.is_missing_right() => {
                format!("grant Alicorn's account the RBAC right to `{verb}` {resource}")
            }
            Failure::Throttled { .. } => {
                "if this lasts, give Alicorn a larger share in API Priority and Fairness".into()
            }
            Failure::Status { .. } | Failure::Unanswered(_) => {
                format!("if this lasts, check the API server at {server}")
            }
        };
        Some(format!("cannot {right}: {failure}; {remedy}"))
    }
}
