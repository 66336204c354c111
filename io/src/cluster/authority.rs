//! Whether this process may write to the cluster. Every write asks here, and goes on asking until it is answered.

use std::fmt;
use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use super::election::{Claim, Holder};

/// What this process is to do.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Post {
    /// After any gap, however short, it is another term: someone else may have written meanwhile.
    Leading {
        term: u64,
    },
    /// To this pod of YuniKorn's.
    GivingWay(String),
    Standby(Option<Holder>),
}

impl Post {
    pub fn is_leading(&self) -> bool {
        matches!(self, Self::Leading { .. })
    }
}

impl fmt::Display for Post {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Leading { .. } => f.write_str("leading"),
            Self::GivingWay(pod) => {
                write!(f, "writing nothing while YuniKorn's scheduler runs in the pod {pod}")
            }
            Self::Standby(Some(leader)) => write!(f, "standing by; {} leads", leader.identity),
            Self::Standby(None) => f.write_str("standing by; no replica is known to lead"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Forbidden {
    FromTheStart,
    /// The work was dropped half-way.
    Meanwhile,
}

#[derive(PartialEq)]
enum Rival {
    /// The pods have not been listed in this term.
    Unknown,
    Absent,
    Present(String),
}

struct Facts {
    /// `None` without an election.
    claim: Option<Claim>,
    rival: Rival,
    term: u64,
}

impl Facts {
    /// It reads the clock, because a process that has just thawed has not yet been told that its lease is over.
    fn post(&self) -> Post {
        match (&self.rival, &self.claim) {
            (Rival::Present(pod), _) => Post::GivingWay(pod.clone()),
            (_, Some(Claim::Theirs(holder))) => Post::Standby(holder.clone()),
            (_, Some(Claim::Ours { until })) if *until <= Instant::now() => Post::Standby(None),
            (_, None | Some(Claim::Ours { .. })) => Post::Leading { term: self.term },
        }
    }

    fn writing_term(&self) -> Option<u64> {
        (self.rival == Rival::Absent && self.post().is_leading()).then_some(self.term)
    }
}

#[derive(Clone)]
pub(crate) struct Authority(watch::Sender<Facts>);

impl Authority {
    pub fn unelected() -> Self {
        Self(watch::Sender::new(Facts { claim: None, rival: Rival::Unknown, term: 0 }))
    }

    pub fn by_election() -> Self {
        let authority = Self::unelected();
        authority.set_claim(Claim::Theirs(None));
        authority
    }

    pub fn post(&self) -> Post {
        self.0.borrow().post()
    }

    /// A leader may not before it has seen that YuniKorn is absent.
    pub fn may_write(&self) -> bool {
        self.0.borrow().writing_term().is_some()
    }

    pub fn has_seen_all_pods(&self) -> bool {
        self.0.borrow().rival != Rival::Unknown
    }

    pub async fn until(&self, holds: impl Fn(&Self) -> bool) {
        let mut changes = self.0.subscribe();
        loop {
            let lapse = match changes.borrow_and_update().claim {
                Some(Claim::Ours { until }) if until > Instant::now() => Some(until),
                None | Some(Claim::Ours { .. } | Claim::Theirs(_)) => None,
            };
            if holds(self) {
                return;
            }
            match lapse {
                Some(lapse) => drop(timeout_at(lapse, changes.changed()).await),
                None => drop(changes.changed().await),
            }
        }
    }

    /// Lets `work` advance only in the present term. So a request that waits for a connection never leaves late.
    pub async fn during<T>(&self, work: impl Future<Output = T>) -> Result<T, Forbidden> {
        let term = self.0.borrow().writing_term().ok_or(Forbidden::FromTheStart)?;
        let mut work = pin!(work);
        poll_fn(|context| {
            let is_over = self.0.borrow().writing_term() != Some(term);
            if is_over {
                return Poll::Ready(Err(Forbidden::Meanwhile));
            }
            work.as_mut().poll(context).map(Ok)
        })
        .await
    }

    pub(super) fn set_claim(&self, claim: Claim) {
        self.update(|facts| facts.claim = Some(claim));
    }

    pub(super) fn set_rival(&self, pod: Option<String>) {
        self.update(|facts| facts.rival = pod.map_or(Rival::Absent, Rival::Present));
    }

    fn update(&self, change: impl FnOnce(&mut Facts)) {
        self.0.send_modify(|facts| {
            let was_leading = facts.post().is_leading();
            change(facts);
            if !was_leading && facts.post().is_leading() {
                (facts.term, facts.rival) = (facts.term + 1, Rival::Unknown);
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

    fn hold_for(authority: &Authority, seconds: u64) {
        authority.set_claim(Claim::Ours { until: Instant::now() + Duration::from_secs(seconds) });
    }

    #[tokio::test]
    async fn writing_takes_the_lease_and_a_list_of_that_term_without_yunikorn() {
        let authority = Authority::by_election();
        authority.set_rival(None);
        assert_eq!(authority.during(async {}).await, Err(Forbidden::FromTheStart));
        hold_for(&authority, 1000);
        assert!(authority.post().is_leading() && !authority.may_write());
        authority.set_rival(None);
        assert_eq!(authority.during(async {}).await, Ok(()));
        authority.set_rival(Some("y".into()));
        assert!(!authority.may_write());
    }

    #[tokio::test]
    async fn a_queued_write_outlives_a_renewal_and_not_a_lapse_even_if_the_lease_comes_back() {
        let authority = Authority::by_election();
        hold_for(&authority, 1000);
        authority.set_rival(None);
        let (connect, connection) = oneshot::channel::<()>();
        let mut write = pin!(authority.during(connection));
        assert!(write.as_mut().now_or_never().is_none());
        hold_for(&authority, 2000);
        assert!(write.as_mut().now_or_never().is_none());

        hold_for(&authority, 0);
        assert_eq!(authority.post(), Post::Standby(None));
        hold_for(&authority, 1000);
        authority.set_rival(None);
        connect.send(()).unwrap();

        assert!(authority.may_write());
        assert_eq!(write.await, Err(Forbidden::Meanwhile));
    }
}
