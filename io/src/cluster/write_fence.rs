//! Whether this process may write to the cluster. Each write checks this before it is sent, and again each time it
//! is polled.

use std::fmt;
use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use super::election::{Holder, LeaseState};

/// Whether this process leads, and if not, why.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum LeaderState {
    /// Any gap in leadership, however short, starts a new term, because another process may have written meanwhile.
    Leading {
        term: u64,
    },
    /// YuniKorn's scheduler runs in this pod.
    WaitingForYuniKorn(String),
    Standby(Option<Holder>),
}

impl LeaderState {
    pub fn is_leading(&self) -> bool {
        matches!(self, Self::Leading { .. })
    }
}

impl fmt::Display for LeaderState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Leading { .. } => f.write_str("leading"),
            Self::WaitingForYuniKorn(pod) => {
                write!(f, "writing nothing while YuniKorn's scheduler runs in the pod {pod}")
            }
            Self::Standby(Some(leader)) => write!(f, "standing by; {} leads", leader.identity),
            Self::Standby(None) => f.write_str("standing by; no replica is known to lead"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fenced {
    BeforeSending,
    /// The request was abandoned, and may have reached the server.
    InFlight,
}

#[derive(PartialEq)]
enum YuniKorn {
    /// The pods have not been listed in this term.
    Unknown,
    Absent,
    Present(String),
}

struct Inputs {
    /// `None` without an election.
    lease_state: Option<LeaseState>,
    yunikorn: YuniKorn,
    term: u64,
}

impl Inputs {
    /// It reads the clock, because a process that resumes after a pause does not yet know that its Lease has expired.
    fn leader_state(&self) -> LeaderState {
        match (&self.yunikorn, &self.lease_state) {
            (YuniKorn::Present(pod), _) => LeaderState::WaitingForYuniKorn(pod.clone()),
            (_, Some(LeaseState::Theirs(holder))) => LeaderState::Standby(holder.clone()),
            (_, Some(LeaseState::Ours { until })) if *until <= Instant::now() => {
                LeaderState::Standby(None)
            }
            (_, None | Some(LeaseState::Ours { .. })) => LeaderState::Leading { term: self.term },
        }
    }

    fn writing_term(&self) -> Option<u64> {
        (self.yunikorn == YuniKorn::Absent && self.leader_state().is_leading()).then_some(self.term)
    }
}

#[derive(Clone)]
pub(crate) struct WriteFence(watch::Sender<Inputs>);

impl WriteFence {
    pub fn without_election() -> Self {
        Self(watch::Sender::new(Inputs { lease_state: None, yunikorn: YuniKorn::Unknown, term: 0 }))
    }

    pub fn with_election() -> Self {
        let fence = Self::without_election();
        fence.set_lease_state(LeaseState::Theirs(None));
        fence
    }

    pub fn leader_state(&self) -> LeaderState {
        self.0.borrow().leader_state()
    }

    /// Even a leader may not write until a list of the pods has shown that YuniKorn is absent.
    pub fn may_write(&self) -> bool {
        self.0.borrow().writing_term().is_some()
    }

    pub fn has_seen_all_pods(&self) -> bool {
        self.0.borrow().yunikorn != YuniKorn::Unknown
    }

    pub async fn until(&self, holds: impl Fn(&Self) -> bool) {
        let mut changes = self.0.subscribe();
        loop {
            let expiry = match changes.borrow_and_update().lease_state {
                Some(LeaseState::Ours { until }) if until > Instant::now() => Some(until),
                None | Some(LeaseState::Ours { .. } | LeaseState::Theirs(_)) => None,
            };
            if holds(self) {
                return;
            }
            match expiry {
                Some(expiry) => drop(timeout_at(expiry, changes.changed()).await),
                None => drop(changes.changed().await),
            }
        }
    }

    /// Polls `work` only during the present term, so a request that waits for a connection is not sent after it ends.
    pub async fn during<T>(&self, work: impl Future<Output = T>) -> Result<T, Fenced> {
        let term = self.0.borrow().writing_term().ok_or(Fenced::BeforeSending)?;
        let mut work = pin!(work);
        poll_fn(|context| {
            if self.0.borrow().writing_term() != Some(term) {
                return Poll::Ready(Err(Fenced::InFlight));
            }
            work.as_mut().poll(context).map(Ok)
        })
        .await
    }

    pub(super) fn set_lease_state(&self, lease_state: LeaseState) {
        self.update(|inputs| inputs.lease_state = Some(lease_state));
    }

    pub(super) fn set_yunikorn_pod(&self, pod: Option<String>) {
        self.update(|inputs| inputs.yunikorn = pod.map_or(YuniKorn::Absent, YuniKorn::Present));
    }

    fn update(&self, change: impl FnOnce(&mut Inputs)) {
        self.0.send_modify(|inputs| {
            let was_leading = inputs.leader_state().is_leading();
            change(inputs);
            if !was_leading && inputs.leader_state().is_leading() {
                (inputs.term, inputs.yunikorn) = (inputs.term + 1, YuniKorn::Unknown);
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use futures::FutureExt;
    use tokio::sync::oneshot;

    use super::*;

    fn hold_for(fence: &WriteFence, seconds: u64) {
        fence.set_lease_state(LeaseState::Ours {
            until: Instant::now() + Duration::from_secs(seconds),
        });
    }

    #[tokio::test]
    async fn writing_takes_the_lease_and_a_list_of_that_term_without_yunikorn() {
        let fence = WriteFence::with_election();
        fence.set_yunikorn_pod(None);
        assert_eq!(fence.during(async {}).await, Err(Fenced::BeforeSending));
        hold_for(&fence, 1000);
        assert!(fence.leader_state().is_leading() && !fence.may_write());
        fence.set_yunikorn_pod(None);
        assert_eq!(fence.during(async {}).await, Ok(()));
        fence.set_yunikorn_pod(Some("y".into()));
        assert!(!fence.may_write());
    }

    #[tokio::test]
    async fn a_queued_write_outlives_a_renewal_and_not_a_lapse_even_if_the_lease_comes_back() {
        let fence = WriteFence::with_election();
        hold_for(&fence, 1000);
        fence.set_yunikorn_pod(None);
        let (connect, connection) = oneshot::channel::<()>();
        let mut write = pin!(fence.during(connection));
        assert!(write.as_mut().now_or_never().is_none());
        hold_for(&fence, 2000);
        assert!(write.as_mut().now_or_never().is_none());

        hold_for(&fence, 0);
        assert_eq!(fence.leader_state(), LeaderState::Standby(None));
        hold_for(&fence, 1000);
        fence.set_yunikorn_pod(None);
        connect.send(()).unwrap();

        assert!(fence.may_write());
        assert_eq!(write.await, Err(Fenced::InFlight));
    }
}
