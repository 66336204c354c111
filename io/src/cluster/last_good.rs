//! The ConfigMap in which the leader saves the configuration in force, the queues that drain, and past usage.

use std::collections::BTreeMap;
use std::io::Read;
use std::time::Duration;

use alicorn_core::engine::{Config, SavedQueues};
use alicorn_simulate::{ConfigMap, queue_file};
use flate2::read::GzEncoder;
use k8s_openapi::ByteString;
use kube::core::params::{GetParams, Patch, PatchParams};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::sleep;
use tracing::{debug, info, warn};

use super::api::{READ_LIMIT, WRITE_LIMIT};
use super::api_health::{Impact, Right};
use super::failure::Failure;
use super::{Api, Backoff, WriteFence};
use crate::daemon::Inbox;

pub(super) const NAME: &str = "alicorn-last-good";
const VERSION: u32 = 1;
const KEY: &str = "saved.json";
const GET: Right = Right::new("get", "configmaps (alicorn-last-good)");
const PATCH: Right = Right::new("patch", "configmaps (alicorn-last-good)");
/// The applications of a draining queue only get fewer, and past usage changes slowly, so
/// a copy that is somewhat old does no harm.
const INTERVAL: Duration = Duration::from_secs(30);
const RECOVERY_POLL: Duration = Duration::from_millis(100);

/// The keys of YuniKorn's ConfigMaps, without queue files.
pub(crate) type Settings = BTreeMap<String, String>;

/// docs/operating.md gives the format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Saved {
    pub settings: Settings,
    pub queues: SavedQueues,
}

#[derive(Debug, PartialEq, thiserror::Error)]
enum Unusable {
    #[error("there is none")]
    Absent,
    #[error("a later release has written it, in version {0} of its format")]
    Newer(u32),
    #[error("{0}")]
    Unreadable(String),
}

#[derive(Clone)]
pub(crate) struct LastGood {
    api: Api,
    namespace: String,
}

impl LastGood {
    pub fn new(api: Api, namespace: &str) -> Self {
        Self { api, namespace: namespace.into() }
    }

    /// Waits for as long as the API server is down, since to go on without it would lift the limits that it holds.
    pub async fn read(&self) -> Option<Saved> {
        let unusable = match self.fetch().await {
            Ok(saved) => return Some(saved),
            Err(unusable) => unusable,
        };
        if unusable != Unusable::Absent {
            warn!("ignoring the ConfigMap {}/{NAME}: {unusable}", self.namespace);
        }
        None
    }

    /// `in_force` changes after the scheduler has been sent the same configuration.
    pub async fn keep(
        self,
        inbox: Inbox,
        fence: WriteFence,
        mut in_force: watch::Receiver<(Config, Settings)>,
    ) -> anyhow::Error {
        let (mut written, mut backoff) = (None, Backoff::new());
        loop {
            fence.until(WriteFence::may_write).await;
            let (term, (config, settings)) =
                (fence.leader_state(), in_force.borrow_and_update().clone());
            let queues = inbox.snapshot().await.and_then(|state| match state.engine() {
                Some(_) => state.saved_queues(),
                None => Some(config.into()),
            });
            let Some(queues) = queues else {
                sleep(RECOVERY_POLL).await;
                continue;
            };
            let saved = Saved { settings, queues };
            if written.as_ref().is_none_or(|(then, was)| (then, was) != (&term, &saved)) {
                if self.save(&saved).await.is_err() {
                    backoff.pause().await;
                    continue;
                }
                (written, backoff) = (Some((term.clone(), saved)), Backoff::new());
            }
            tokio::select! {
                Ok(()) = in_force.changed() => {}
                () = fence.until(|fence| fence.leader_state() != term) => {}
                () = sleep(INTERVAL) => {}
            }
        }
    }

    /// An error is worth another try.
    async fn save(&self, saved: &Saved) -> Result<(), Failure> {
        let name = format!("the ConfigMap {}/{NAME}", self.namespace);
        // Past usage changes all the time, and is not worth a line in the log.
        let is_news = match self.fetch().await {
            Ok(stored) if stored == *saved => return Ok(()),
            Err(Unusable::Newer(_)) => return Ok(()),
            Ok(it) => {
                (&it.settings, it.queues.config()) != (&saved.settings, saved.queues.config())
            }
            Err(Unusable::Absent | Unusable::Unreadable(_)) => true,
        };
        let mut outcome = self.write(saved).await;
        if outcome.as_ref().is_err_and(|it| matches!(it.code(), Some(413 | 422))) {
            warn!("the draining queues do not fit in {name}, so a restart will lift their limits");
            let queues = saved.queues.config().clone().into();
            outcome = self.write(&Saved { queues, ..saved.clone() }).await;
        }
        match outcome {
            Ok(()) if is_news => info!("saved the configuration in {name}"),
            Ok(()) => debug!("saved the state of the queues in {name}"),
            Err(failure) if is_final(&failure) => {
                warn!(
                    "cannot save the configuration in {name}, so a start needs valid ConfigMaps: {failure}"
                )
            }
            Err(failure) => {
                self.api.health.failed(&PATCH, &failure, Impact::Tolerable);
                return Err(failure);
            }
        }
        Ok(())
    }

    async fn fetch(&self) -> Result<Saved, Unusable> {
        let mut backoff = Backoff::new();
        loop {
            let request = self.collection().get(NAME, &GetParams::default());
            match self.api.call(&GET, request, READ_LIMIT).await {
                Ok(response) => return decode(&response.body),
                Err(failure) if failure.code() == Some(404) => return Err(Unusable::Absent),
                Err(failure) if is_final(&failure) => {
                    return Err(Unusable::Unreadable(failure.to_string()));
                }
                Err(failure) => self.api.health.failed(&GET, &failure, Impact::Tolerable),
            }
            backoff.pause().await;
        }
    }

    async fn write(&self, saved: &Saved) -> Result<(), Failure> {
        let map = encode(saved).map_err(|error| Failure::Unsent(error.to_string()))?;
        let params = PatchParams::apply("alicorn").force();
        let request = self.collection().patch(NAME, &params, &Patch::Apply(map));
        self.api.call(&PATCH, request, WRITE_LIMIT).await.map(drop)
    }

    fn collection(&self) -> kube::core::Request {
        kube::core::Request::new(format!("/api/v1/namespaces/{}/configmaps", self.namespace))
    }
}

fn is_final(failure: &Failure) -> bool {
    failure.is_missing_right() || failure.is_about_the_object()
}

fn encode(saved: &Saved) -> anyhow::Result<Value> {
    let mut packed = Vec::new();
    GzEncoder::new(&*serde_json::to_vec(saved)?, Default::default()).read_to_end(&mut packed)?;
    Ok(json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": NAME, "labels": {"app.kubernetes.io/name": "alicorn"}},
        "data": {"version": VERSION.to_string()},
        "binaryData": {format!("{KEY}.gz"): ByteString(packed)},
    }))
}

fn decode(json: &[u8]) -> Result<Saved, Unusable> {
    let unreadable = |error: serde_json::Error| Unusable::Unreadable(error.to_string());
    let map: ConfigMap = serde_json::from_slice(json).map_err(unreadable)?;
    let value = |key| {
        let missing = || Err(format!("it has no key {key}"));
        queue_file::value(&map, key).unwrap_or_else(missing).map_err(Unusable::Unreadable)
    };
    match value("version")?.trim().parse() {
        Ok(VERSION) => serde_json::from_str(&value(KEY)?).map_err(unreadable),
        Ok(version) if version > VERSION => Err(Unusable::Newer(version)),
        _ => Err(Unusable::Unreadable("its version is unknown".into())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Never edit this: every later release must read it.
    const VERSION_1: &str = r#"{"settings":{"service.clusterId":"east"},"queues":{"file":"partitions: [{queues: [{name: b}]}]","removed":[{"file":"partitions: [{queues: [{name: a}]}]","queues":["root.a"]}],"applications":{"etl":"root.a"}}}"#;

    fn read(data: Value) -> Result<Saved, Unusable> {
        decode(json!({ "data": data }).to_string().as_bytes())
    }

    #[test]
    fn version_1_is_read_whole_and_written_again() {
        let saved = read(json!({"version": "1", KEY: VERSION_1})).unwrap();
        assert_eq!(serde_json::to_string(&saved).unwrap(), VERSION_1);
        assert_eq!(decode(encode(&saved).unwrap().to_string().as_bytes()), Ok(saved));
    }

    #[test]
    fn past_usage_is_read_whole_and_written_again() {
        let usage = r#","usage":{"root.b":{"at":1798761600000,"thousandths":{"vcore":1500},"using":{"vcore":2}}}}}"#;
        let json = VERSION_1.strip_suffix("}}").unwrap().to_owned() + usage;
        let saved = read(json!({"version": "1", KEY: json})).unwrap();
        assert_eq!(serde_json::to_string(&saved).unwrap(), json);
    }

    #[test]
    fn a_later_version_is_told_from_damage() {
        assert_eq!(read(json!({"version": "2", KEY: "{"})), Err(Unusable::Newer(2)));
        let invalid = VERSION_1.replace("name: b", "nam: b");
        for data in [json!({}), json!({"version": "1"}), json!({"version": "1", KEY: invalid})] {
            assert!(matches!(read(data), Err(Unusable::Unreadable(_))));
        }
    }
}
