//! `--leader-elect`: reads and writes the Lease as [`rules`] decides.

mod rules;
#[cfg(test)]
mod tests;

use std::hash::{BuildHasher, RandomState};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use kube::core::params::{GetParams, PostParams};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};
use tracing::info;

use self::rules::{Election, LeaseRecord};
pub(crate) use self::rules::{Holder, LeaseState};
use super::api::Request;
use super::api_health::{Impact, Right};
use super::client::Connection;
use super::failure::Failure;
use super::{Api, WriteFence};
use crate::daemon::Inbox;

const NAME: &str = "alicorn";
/// The annotation that says where the holder serves REST.
const ADDRESS: &str = "alicorn/address";

const READ: Right = Right::new("get", "leases.coordination.k8s.io");
const CREATE: Right = Right::new("create", "leases.coordination.k8s.io");
const UPDATE: Right = Right::new("update", "leases.coordination.k8s.io");

#[derive(Clone)]
pub(crate) struct LeaderElector {
    api: Api,
    leases: kube::core::Request,
    fence: WriteFence,
    /// Locked for a whole round. `None` after [`Self::release`].
    election: Arc<Mutex<Option<Election>>>,
    /// For one request. It is half the time for which a renewal lets us lead, so one lost request does not end that.
    limit: Duration,
}

impl LeaderElector {
    pub fn new(
        api: Api,
        namespace: &str,
        fence: WriteFence,
        address: Option<SocketAddr>,
        duration: Duration,
    ) -> Self {
        let host = hostname::get().unwrap_or_default();
        let identity = format!("{}_{:016x}", host.display(), RandomState::new().hash_one(()));
        info!("standing for the Lease {namespace}/{NAME} as {identity}");
        let election = Election::new(Holder { identity, address }, duration);
        let leases = format!("/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases");
        let leases = kube::core::Request::new(leases);
        Self { api, leases, fence, election: Arc::new(Some(election).into()), limit: duration / 3 }
    }

    /// Each round waits for the state task to get through its inbox, so a scheduler that is stuck loses the Lease.
    pub async fn run(self, inbox: Inbox) -> ! {
        while inbox.snapshot().await.is_some() {
            let pause = match &mut *self.election.lock().await {
                Some(election) => {
                    self.round(election).await;
                    election.pause()
                }
                None => break,
            };
            sleep(pause).await;
        }
        std::future::pending().await
    }

    /// Stops all writes for good, and then frees the Lease if it is ours.
    pub async fn release(&self) {
        let Some(mut election) = self.election.lock().await.take() else { return };
        self.fence.set_lease_state(LeaseState::Theirs(None));
        if election.names_us()
            && let Ok(Some(mut lease)) = self.read(&mut election).await
            && election.names_us()
        {
            lease.spec.get_or_insert_default().holder_identity = None;
            lease.metadata.annotations.get_or_insert_default().remove(ADDRESS);
            if self.write(&lease).await.is_ok() {
                info!("released the Lease");
            }
        }
    }

    async fn round(&self, election: &mut Election) {
        let Ok(lease) = self.read(election).await else { return };
        self.fence.set_lease_state(election.lease_state());
        let sent = Instant::now();
        if election.should_acquire(sent)
            && let Ok(written) =
                self.write(&acquire_or_renew(lease.unwrap_or_default(), election)).await
        {
            election.acquired(record(&written, election), sent);
            self.fence.set_lease_state(election.lease_state());
        }
    }

    async fn read(&self, election: &mut Election) -> Result<Option<Lease>, Failure> {
        let lease = match self.call(&READ, self.leases.get(NAME, &GetParams::default())).await {
            Err(failure) if is_absence(&failure) => None,
            lease => Some(lease?),
        };
        election.observe(lease.as_ref().map(|lease| record(lease, election)), Instant::now());
        Ok(lease)
    }

    async fn write(&self, lease: &Lease) -> Result<Lease, Failure> {
        let (params, body) = (PostParams::default(), serde_json::to_vec(lease)?);
        match lease.metadata.resource_version {
            Some(_) => self.call(&UPDATE, self.leases.replace(NAME, &params, body)).await,
            None => self.call(&CREATE, self.leases.create(&params, body)).await,
        }
    }

    async fn call(&self, right: &Right, request: Request) -> Result<Lease, Failure> {
        let response = self.api.call_once(right, Connection::Lease, request?, self.limit).await;
        let lease = response.and_then(|response| Ok(serde_json::from_slice(&response.body)?));
        lease.inspect_err(|failure| {
            let health = &self.api.health;
            if is_absence(failure) || failure.code() == Some(409) {
                health.worked(right);
            } else if failure.code().is_some_and(|code| code < 429) {
                health.failed(right, failure, Impact::BlocksScheduling);
            } else {
                health.failed(right, failure, Impact::Tolerable);
            }
        })
    }
}

fn is_absence(failure: &Failure) -> bool {
    failure.says(404, &format!("leases.coordination.k8s.io \"{NAME}\" not found"))
}

fn record(Lease { metadata, spec }: &Lease, election: &Election) -> LeaseRecord {
    let spec = spec.clone().unwrap_or_default();
    let address = metadata.annotations.as_ref().and_then(|it| it.get(ADDRESS)?.parse().ok());
    let identity = spec.holder_identity.filter(|identity| !identity.is_empty());
    let seconds = spec.lease_duration_seconds.and_then(|seconds| seconds.try_into().ok());
    LeaseRecord {
        version: metadata.resource_version.clone().unwrap_or_default(),
        holder: identity.map(|identity| Holder { identity, address }),
        duration: seconds.map_or(election.duration, Duration::from_secs),
    }
}

/// The times are for people to read, and make each renewal a change.
fn acquire_or_renew(mut lease: Lease, election: &Election) -> Lease {
    let (now, Holder { identity, address }) = (MicroTime(Timestamp::now()), &election.us);
    let spec = lease.spec.get_or_insert_default();
    if spec.holder_identity.replace(identity.clone()).as_ref() != Some(identity) {
        spec.acquire_time = Some(now.clone());
        spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |it| it.saturating_add(1)));
    }
    spec.renew_time = Some(now);
    spec.lease_duration_seconds = election.duration.as_secs().try_into().ok();
    lease.metadata.name = Some(NAME.into());
    let annotations = lease.metadata.annotations.get_or_insert_default();
    annotations.remove(ADDRESS);
    annotations.extend(address.map(|address| (ADDRESS.into(), address.to_string())));
    lease
}
