//! The ways in which a request can fail, by whether it may have taken effect.

use std::error::Error;
use std::time::Duration;

use anyhow::Chain;
use http::HeaderMap;
use http::header::RETRY_AFTER;
use kube::core::Status;

use super::protobuf::{Encoded, is_protobuf};
use super::write_fence::Fenced;

/// The most that is kept of a response that is not a `Status`, such as a proxy's error page.
const QUOTE_LIMIT: usize = 300;
/// In seconds. Priority and Fairness asks for at most 32.
const LONGEST_PAUSE: u64 = 60;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(super) enum Failure {
    /// The request never left.
    #[error("{0}")]
    Unsent(String),
    /// It may have arrived, and no usable answer did.
    #[error("{0}")]
    Unanswered(String),
    #[error("{message} (HTTP {code})")]
    Status { code: u16, message: String },
    /// It did nothing.
    #[error("the API server is busy, and asks for a pause of {} s (HTTP 429)", retry_after.as_secs())]
    Throttled { retry_after: Duration },
    #[error("this replica has stopped leading")]
    NotLeader(Fenced),
}

impl Failure {
    pub fn from_response(code: u16, body: &[u8]) -> Self {
        let json = is_protobuf(body).then(|| Encoded::object(body).to_json().unwrap_or_default());
        let body = json.as_ref().map_or(body, String::as_bytes);
        let message = match serde_json::from_slice::<Status>(body) {
            Ok(status) if !status.message.is_empty() => status.message,
            _ => String::from_utf8_lossy(body).trim().chars().take(QUOTE_LIMIT).collect(),
        };
        Self::Status { code, message }
    }

    pub fn throttled(headers: &HeaderMap) -> Self {
        let seconds = headers.get(RETRY_AFTER).and_then(|it| it.to_str().ok()?.parse().ok());
        Self::Throttled {
            retry_after: Duration::from_secs(seconds.unwrap_or(1).clamp(1, LONGEST_PAUSE)),
        }
    }

    pub fn retry_after(&self) -> Duration {
        if let Self::Throttled { retry_after } = self { *retry_after } else { Duration::ZERO }
    }

    /// The same request may well work in a moment.
    pub fn is_passing(&self) -> bool {
        matches!(self, Self::Unsent(_) | Self::Unanswered(_) | Self::Status { code: 500.., .. })
    }

    /// The request has certainly had no effect.
    pub fn did_nothing(&self) -> bool {
        matches!(
            self,
            Self::Unsent(_)
                | Self::Throttled { .. }
                | Self::NotLeader(Fenced::BeforeSending)
                | Self::Status { code: 400..500, .. }
        )
    }

    pub fn silence(limit: Duration) -> Self {
        Self::Unanswered(format!("no answer in {} s", limit.as_secs()))
    }

    pub fn broken(error: &(dyn Error + 'static)) -> Self {
        Self::Unanswered(root_cause(error))
    }

    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Status { code, .. } => Some(*code),
            Self::Throttled { .. } => Some(429),
            Self::Unsent(_) | Self::Unanswered(_) | Self::NotLeader(_) => None,
        }
    }

    pub fn says(&self, expected: u16, phrase: &str) -> bool {
        matches!(self, Self::Status { code, message } if *code == expected && message.contains(phrase))
    }

    /// The authorizer said no. Admission control also answers 403, but about one object.
    pub fn is_missing_right(&self) -> bool {
        self.says(403, "is forbidden: User \"")
    }

    /// The server turned down this very object, so the failure says nothing about other requests.
    pub fn is_about_the_object(&self) -> bool {
        matches!(self.code(), Some(400 | 402..=428)) && !self.is_missing_right()
    }

    /// The server cannot go on from our resource version: it has forgotten it, or has never got that far.
    pub fn is_lost_version(&self) -> bool {
        self.code() == Some(410) || self.says(504, "Too large resource version")
    }
}

impl From<Fenced> for Failure {
    fn from(when: Fenced) -> Self {
        Self::NotLeader(when)
    }
}

impl From<Status> for Failure {
    fn from(status: Status) -> Self {
        Self::Status { code: status.code, message: status.message }
    }
}

impl From<kube::core::request::Error> for Failure {
    fn from(error: kube::core::request::Error) -> Self {
        Self::Unsent(error.to_string())
    }
}

impl From<serde_json::Error> for Failure {
    fn from(error: serde_json::Error) -> Self {
        Self::Unanswered(format!("unreadable response: {error}"))
    }
}

impl From<kube::Error> for Failure {
    fn from(error: kube::Error) -> Self {
        let is_before_sending = |cause: &(dyn Error + 'static)| {
            let transport = cause.downcast_ref::<hyper_util::client::legacy::Error>();
            transport.is_some_and(|transport| transport.is_connect())
                || cause.is::<kube::client::AuthError>()
        };
        if let kube::Error::Api(status) = error {
            Self::from(*status)
        } else if Chain::new(&error).any(is_before_sending) {
            Self::Unsent(root_cause(&error))
        } else {
            Self::broken(&error)
        }
    }
}

fn root_cause(error: &(dyn Error + 'static)) -> String {
    Chain::new(error).last().unwrap_or(error).to_string()
}
