//! Notices an engine that is connected and does not work.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use alicorn_core::model::{ApplicationId, NodeName};
use alicorn_core::si::{Reply, Request};
use anyhow::anyhow;
use tokio::sync::Notify;

use crate::grpc::BACKLOG;

const ROUND: Duration = Duration::from_secs(2);
const SILENT_ROUNDS: u32 = 5;

/// An engine has stalled if a reply is outstanding and it sends nothing at all for this long.
pub(super) const STALL_LIMIT: Duration = ROUND.saturating_mul(SILENT_ROUNDS);

/// An outstanding reply. These are kept by name, so that a repeated reply cannot be taken for a missing one.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum ExpectedReply {
    Node(NodeName),
    Application(ApplicationId),
    Configuration,
    Heartbeat,
}

impl ExpectedReply {
    pub fn to_request(request: &Request) -> Option<Self> {
        if let Request::CreateNode { node, .. } = request {
            Some(Self::Node(node.clone()))
        } else if let Request::AddApplication(application) = request {
            Some(Self::Application(application.id.clone()))
        } else {
            None
        }
    }

    pub fn of_reply(reply: &Reply) -> Option<Self> {
        if let Reply::NodeAccepted(node) | Reply::NodeRejected { node, .. } = reply {
            Some(Self::Node(node.clone()))
        } else if let Reply::ApplicationAccepted(application)
        | Reply::ApplicationRejected { application, .. } = reply
        {
            Some(Self::Application(application.clone()))
        } else {
            None
        }
    }
}

#[derive(Default)]
pub(super) struct Watchdog {
    expected: Mutex<BTreeSet<ExpectedReply>>,
    has_heard: AtomicBool,
    overflow: Notify,
}

impl Watchdog {
    pub fn await_answer(&self, expected: ExpectedReply) {
        crate::lock(&self.expected).insert(expected);
    }

    pub fn received(&self, answered: Option<ExpectedReply>) {
        self.has_heard.store(true, Relaxed);
        if let Some(expected) = answered {
            crate::lock(&self.expected).remove(&expected);
        }
    }

    pub fn overflow(&self) {
        self.overflow.notify_one();
    }

    /// Returns when the engine has stalled. `probe` is called now and then while no reply is outstanding.
    ///
    /// It counts rounds and not time, so that a pause of this process is not held against the engine.
    pub async fn until_stalled(&self, probe: impl Fn()) -> anyhow::Error {
        let mut silent_rounds = 0;
        while silent_rounds < SILENT_ROUNDS {
            if tokio::time::timeout(ROUND, self.overflow.notified()).await.is_ok() {
                return anyhow!("it has stalled, and left {BACKLOG} requests unread");
            }
            let is_waiting = !crate::lock(&self.expected).is_empty();
            let has_heard = self.has_heard.swap(false, Relaxed);
            silent_rounds = if is_waiting && !has_heard { silent_rounds + 1 } else { 0 };
            if !is_waiting {
                probe();
            }
        }
        anyhow!("it has stalled, and answered nothing for {} s", STALL_LIMIT.as_secs())
    }
}
