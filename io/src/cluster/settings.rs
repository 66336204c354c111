//! queues.yaml, from YuniKorn's two ConfigMaps.

use std::io::Read;

use alicorn_core::engine::Config;
use anyhow::{Result, anyhow};
use flate2::read::MultiGzDecoder;
use k8s_openapi::api::core::v1::ConfigMap;
use tokio::sync::watch;
use tracing::{error, info, warn};

use super::troubles::Impact;
use super::watch::{Change, Collection, Observer, Watch};
use super::{Api, Lane, Notice};
use crate::daemon::Tasks;

/// For each key, the first map that has it wins.
const MAP_NAMES: [&str; 2] = ["yunikorn-configs", "yunikorn-defaults"];
/// Names the key that holds the queues, without its `.yaml`.
const POLICY_GROUP: &str = "service.policyGroup";
const UNPACKED_LIMIT: u64 = 16 << 20;

#[derive(Clone, Default)]
enum Slot {
    #[default]
    Unlisted,
    Absent,
    Present(Box<ConfigMap>),
}

/// The queue file that the maps select, and where it comes from.
#[derive(Debug, PartialEq)]
struct Selection {
    map_name: String,
    map_uid: String,
    key: String,
    text: Result<String, String>,
}

pub(crate) struct QueueSettings {
    namespace: String,
    slots: watch::Receiver<[Slot; 2]>,
    /// What was last looked at, valid or not. `None` means that neither map has a queue file.
    selection: Option<Selection>,
    lane: Lane,
}

impl QueueSettings {
    pub fn watch(api: &Api, namespace: &str, lane: Lane, tasks: &mut Tasks) -> Self {
        let (sender, slots) = watch::channel(Default::default());
        for (index, name) in MAP_NAMES.into_iter().enumerate() {
            let collection = Collection {
                path: format!("/api/v1/namespaces/{namespace}/configmaps"),
                resource: format!("configmaps ({namespace}/{name})").into(),
                field_selector: Some(format!("metadata.name={name}")),
                // Once there is a configuration it stays in force. Until then the scheduler is not ready anyway.
                impact: Impact::Tolerable,
            };
            let keeper = Keeper { index, slot: Slot::Unlisted, slots: sender.clone() };
            let watch = Watch::new(api.clone(), collection, keeper);
            tasks.spawn(async move { watch.run().await });
        }
        Self { namespace: namespace.into(), slots, selection: None, lane }
    }

    /// Waits until both maps have been looked for.
    pub async fn first(&mut self) -> Result<Config> {
        let is_known = |slot: &Slot| !matches!(slot, Slot::Unlisted);
        self.selection = select(&*self.slots.wait_for(|slots| slots.iter().all(is_known)).await?);
        self.load().map_err(|cause| anyhow!(cause))
    }

    /// Waits for a change that leaves a valid configuration, and reports those that do not.
    pub async fn next_valid(&mut self) -> Config {
        while self.slots.changed().await.is_ok() {
            let selection = select(&self.slots.borrow_and_update());
            if selection == self.selection {
                continue;
            }
            self.selection = selection;
            match self.load() {
                Ok(config) => return config,
                Err(cause) => self.complain(&cause),
            }
        }
        std::future::pending().await
    }

    fn load(&self) -> Result<Config, String> {
        let namespace = &self.namespace;
        let Some(Selection { map_name, key, text, .. }) = &self.selection else {
            let maps = MAP_NAMES.join(" or ");
            info!("no queue file in {maps} in namespace {namespace}; each namespace gets a queue");
            return Ok(Config::default());
        };
        let origin = format!("{key} in ConfigMap {namespace}/{map_name}");
        let parse = |text: String| Config::parse(&text).map_err(|error| error.to_string());
        let config = text.clone().and_then(parse);
        config
            .inspect(|_| info!("loaded {origin}"))
            .map_err(|cause| format!("invalid {origin}: {cause}"))
    }

    fn complain(&self, cause: &str) {
        let note = format!("the previous configuration stays in force: {cause}");
        error!("{note}");
        let Some(Selection { map_name, map_uid, .. }) = &self.selection else { return };
        self.lane.announce(Notice {
            uid: map_uid.as_str().into(),
            kind: "ConfigMap",
            namespace: self.namespace.as_str().into(),
            name: map_name.as_str().into(),
            is_warning: true,
            reason: "InvalidConfiguration",
            note: note.into(),
        });
    }
}

fn select(slots: &[Slot; 2]) -> Option<Selection> {
    let lookup = |key: &str| {
        slots.iter().find_map(|slot| match slot {
            Slot::Present(map) => Some((&map.metadata, value(map, key)?)),
            Slot::Unlisted | Slot::Absent => None,
        })
    };
    let group = lookup(POLICY_GROUP).and_then(|(map, group)| Some((map, group.ok()?)));
    let key = format!("{}.yaml", group.as_ref().map_or("queues", |(_, group)| group.trim()));
    // A mistyped group must not pass for a wish to have no quotas.
    let missing = || {
        (key != "queues.yaml")
            .then(|| Err(format!("{POLICY_GROUP} names it, and there is no such key")))
    };
    let (metadata, text) = lookup(&key).or_else(|| Some((group?.0, missing()?)))?;
    let map_name = metadata.name.clone().unwrap_or_default();
    Some(Selection { map_name, map_uid: metadata.uid.clone().unwrap_or_default(), key, text })
}

fn value(map: &ConfigMap, key: &str) -> Option<Result<String, String>> {
    let binary = |key: &str| Some(map.binary_data.as_ref()?.get(key)?.0.as_slice());
    let text = |bytes| String::from_utf8(bytes).map_err(|error| format!("not UTF-8: {error}"));
    // kubectl files whatever is not UTF-8 under `binaryData`. Passing over it would quietly lift every quota.
    binary(&format!("{key}.gz"))
        .map(|packed| gunzip(packed).and_then(text))
        .or_else(|| map.data.as_ref()?.get(key).cloned().map(Ok))
        .or_else(|| binary(key).map(|bytes| text(bytes.to_vec())))
}

fn gunzip(packed: &[u8]) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    match MultiGzDecoder::new(packed).take(UNPACKED_LIMIT + 1).read_to_end(&mut bytes) {
        Ok(size) if size as u64 <= UNPACKED_LIMIT => Ok(bytes),
        Ok(_) => Err(format!("its .gz form unpacks to more than {} MiB", UNPACKED_LIMIT >> 20)),
        Err(error) => Err(format!("its .gz form cannot be unpacked: {error}")),
    }
}

/// Follows one of the maps.
struct Keeper {
    index: usize,
    slot: Slot,
    slots: watch::Sender<[Slot; 2]>,
}

impl Observer for Keeper {
    async fn observe(&mut self, change: Change<'_>) {
        match change {
            Change::ListStarted | Change::Gone(_) => self.slot = Slot::Absent,
            Change::Listed(json) | Change::Updated(json) => match serde_json::from_str(json) {
                Ok(map) => self.slot = Slot::Present(map),
                Err(cause) => {
                    warn!("ignoring an unreadable ConfigMap: {cause}");
                    self.slot = Slot::Unlisted;
                }
            },
            Change::ListFinished => {}
        }
        // In the middle of a list the map only seems to be absent.
        let is_listing = matches!(change, Change::ListStarted | Change::Listed(_));
        if !is_listing && !matches!(self.slot, Slot::Unlisted) {
            self.slots.send_modify(|slots| {
                if let Some(slot) = slots.get_mut(self.index) {
                    slot.clone_from(&self.slot);
                }
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use k8s_openapi::ByteString;

    use super::*;

    fn map(data: &[(&str, &str)], binary: &[(&str, &[u8])]) -> Slot {
        let data = data.iter().map(|(key, text)| (key.to_string(), text.to_string()));
        let binary =
            binary.iter().map(|(key, bytes)| (key.to_string(), ByteString(bytes.to_vec())));
        let (data, binary_data) = (Some(data.collect()), Some(binary.collect()));
        Slot::Present(Box::new(ConfigMap { data, binary_data, ..ConfigMap::default() }))
    }

    fn gzip(bytes: &[u8]) -> Vec<u8> {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(bytes).unwrap();
        encoder.finish().unwrap()
    }

    fn chosen(configs: Slot) -> Result<String, String> {
        let defaults = map(&[("queues.yaml", "from defaults"), ("other.yaml", "other")], &[]);
        select(&[configs, defaults]).unwrap().text
    }

    #[test]
    fn configs_override_defaults_key_by_key() {
        let packed = gzip(b"packed");
        for (configs, expected) in [
            (Slot::Absent, "from defaults"),
            (map(&[("log.level", "INFO")], &[]), "from defaults"),
            (map(&[("queues.yaml", "")], &[]), ""),
            (map(&[("queues.yaml", "plain")], &[("queues.yaml.gz", &packed)]), "packed"),
            (map(&[(POLICY_GROUP, "other")], &[]), "other"),
        ] {
            assert_eq!(chosen(configs).unwrap(), expected);
        }
        assert_eq!(select(&[Slot::Absent, map(&[], &[])]), None);
    }

    #[test]
    fn a_group_without_a_file_is_an_error() {
        let cause = chosen(map(&[(POLICY_GROUP, "typo")], &[])).unwrap_err();
        assert!(cause.contains(POLICY_GROUP), "{cause}");
        assert_eq!(select(&[Slot::Absent, map(&[(POLICY_GROUP, "queues")], &[])]), None);
    }

    #[test]
    fn an_unreadable_file_is_an_error_and_not_a_reason_to_use_the_defaults() {
        let bomb = gzip(&vec![b' '; 1 << 20]).repeat(17);
        for (key, bytes, expected) in [
            ("queues.yaml.gz", &b"plain text"[..], "cannot be unpacked"),
            ("queues.yaml.gz", &bomb, "more than 16 MiB"),
            ("queues.yaml", b"\xff\xfep\0", "not UTF-8"),
        ] {
            let cause = chosen(map(&[], &[(key, bytes)])).unwrap_err();
            assert!(cause.contains(expected), "{cause}");
        }
    }
}
