//! queues.yaml and the other settings, from YuniKorn's two ConfigMaps.

use std::collections::{BTreeMap, BTreeSet};

use alicorn_core::engine::Config;
use alicorn_core::model::Text;
use alicorn_simulate::queue_file::{self, MAP_NAMES, Selection};
use alicorn_simulate::{ConfigMap, Fault, Keys};
use anyhow::{Result, anyhow};
use tokio::sync::watch;
use tracing::{error, info, warn};

use super::api_health::Impact;
use super::last_good::{self, LastGood, Saved, Settings};
use super::watch::{Change, Collection, Observer, Watch};
use super::{Api, KubeEvent, StatusWriter, WriteFence};
use crate::daemon::Tasks;
use crate::logging;

/// Of one file. `alicorn validate` shows them all.
const LOGGED_WARNINGS: usize = 20;

#[derive(Clone, Default)]
enum Slot {
    #[default]
    Unlisted,
    Absent,
    Present(Box<ConfigMap>),
}

/// The queue file, if either map has one, and the other keys.
type Contents = (Option<Selection>, Result<Keys, Fault>);

/// What the REST API and the metrics show of the settings.
#[derive(Default)]
pub(crate) struct SettingsReport {
    pub cluster_id: Option<String>,
    pub topology_levels: Vec<Text>,
    /// Why the maps as they are now are not in force.
    pub rejection: Option<String>,
}

pub(crate) struct QueueSettings {
    namespace: String,
    slots: watch::Receiver<[Slot; 2]>,
    /// What was last looked at, valid or not.
    contents: Option<Contents>,
    /// Those that go with the queue file in force.
    in_force: Settings,
    first_keys: Option<Keys>,
    reloads: bool,
    /// Those that have been logged, and still apply.
    warnings: BTreeSet<String>,
    report: watch::Sender<SettingsReport>,
    /// For the Event about a rejected edit. A shadow has none.
    writer: Option<(StatusWriter, WriteFence)>,
}

impl QueueSettings {
    pub fn watch(
        api: &Api,
        namespace: &str,
        writer: Option<(StatusWriter, WriteFence)>,
        tasks: &mut Tasks,
    ) -> Self {
        let (sender, slots) = watch::channel(Default::default());
        for (index, name) in MAP_NAMES.into_iter().enumerate() {
            let collection = Collection {
                path: format!("/api/v1/namespaces/{namespace}/configmaps"),
                resource: format!("configmaps ({namespace}/{name})").into(),
                field_selector: Some(format!("metadata.name={name}")),
                // Once there is a configuration it stays in force. Until then the scheduler is not ready anyway.
                impact: Impact::Tolerable,
            };
            let observer = MapObserver { index, slot: Slot::Unlisted, slots: sender.clone() };
            Watch::spawn(api, collection, observer, tasks);
        }
        Self {
            namespace: namespace.into(),
            slots,
            contents: None,
            in_force: Settings::new(),
            first_keys: None,
            reloads: true,
            warnings: BTreeSet::new(),
            report: watch::Sender::default(),
            writer,
        }
    }

    pub fn report(&self) -> watch::Receiver<SettingsReport> {
        self.report.subscribe()
    }

    pub fn in_force(&self) -> Settings {
        self.in_force.clone()
    }

    /// Waits until both maps have been looked for. If they are invalid, the last good configuration applies.
    pub async fn first(&mut self, last_good: &LastGood) -> Result<(Config, Keys)> {
        let is_known = |slot: &Slot| !matches!(slot, Slot::Unlisted);
        let slots = self.slots.wait_for(|slots| slots.iter().all(is_known)).await?.clone();
        let (config, keys) = match self.adopt(&slots) {
            Ok(both) => both,
            Err(fault) => {
                let saved = last_good.read().await.and_then(|saved| self.adopt_saved(saved));
                let both = saved.ok_or_else(|| anyhow!(fault.cause.clone()))?;
                let name = format!("{}/{}", self.namespace, last_good::NAME);
                self.reject(
                    fault,
                    &format!(
                        "scheduling by the last good configuration, from the ConfigMap {name}"
                    ),
                );
                both
            }
        };
        self.report.send_modify(|report| {
            report.cluster_id.clone_from(&keys.cluster_id);
            report.topology_levels.clone_from(&keys.topology_levels);
        });
        Ok((config, keys))
    }

    /// Waits for a change that leaves a valid configuration, and reports those that do not.
    pub async fn next_valid(&mut self) -> Config {
        while self.slots.changed().await.is_ok() {
            let slots = self.slots.borrow_and_update().clone();
            if Some(&select(&slots)) == self.contents.as_ref() {
                continue;
            }
            if !self.reloads {
                warn!("service.enableConfigHotRefresh is off, so edits wait for the next start");
                break;
            }
            match self.adopt(&slots) {
                Ok((config, _)) => return config,
                Err(fault) => self.reject(fault, "the previous configuration stays in force"),
            }
        }
        std::future::pending().await
    }

    /// If any part is invalid, none takes effect.
    fn adopt(&mut self, slots: &[Slot; 2]) -> Result<(Config, Keys), Fault> {
        let (selection, keys) = &*self.contents.insert(select(slots));
        let keys = keys.clone()?;
        let config = load(selection.as_ref(), &self.namespace)?;
        self.put_in_force(&keys, settings(&present(slots)));
        self.report.send_modify(|report| report.rejection = None);
        Ok((config, keys))
    }

    fn adopt_saved(&mut self, Saved { settings, queues }: Saved) -> Option<(Config, Keys)> {
        let mut map = ConfigMap::default();
        map.data = Some(settings.clone());
        let keys = Keys::read(&[&map], None).ok()?;
        self.put_in_force(&keys, settings);
        // The edit that mends the maps applies, even if the saved settings say that none does.
        self.reloads = true;
        Some((queues.config().clone(), keys))
    }

    fn put_in_force(&mut self, keys: &Keys, settings: Settings) {
        let first = self.first_keys.get_or_insert_with(|| keys.clone());
        let warnings = keys.warnings.iter().cloned().chain(keys.changes_that_take_a_restart(first));
        let warnings = BTreeSet::from_iter(warnings);
        warnings.difference(&self.warnings).for_each(|warning| warn!("{warning}"));
        (self.warnings, self.reloads, self.in_force) = (warnings, keys.reloads, settings);
        logging::set_level(keys.log_level);
    }

    fn reject(&self, Fault { map_name, map_uid, cause }: Fault, consequence: &str) {
        let note = format!("{consequence}: {cause}");
        error!(event = %"reload", "{note}");
        self.report.send_modify(|report| report.rejection = Some(cause));
        // Another replica's Event would wait until it leads, and be stale by then.
        let leader = self.writer.as_ref().filter(|(_, fence)| fence.leader_state().is_leading());
        let Some((status_writer, _)) = leader else { return };
        status_writer.record_event(KubeEvent {
            uid: map_uid.as_str().into(),
            kind: "ConfigMap",
            namespace: self.namespace.as_str().into(),
            name: map_name.as_str().into(),
            is_warning: true,
            reason: "InvalidConfiguration",
            action: "InvalidConfiguration",
            note: note.into(),
        });
    }
}

fn load(selection: Option<&Selection>, namespace: &str) -> Result<Config, Fault> {
    let Some(Selection { map_name, map_uid, key, text }) = selection else {
        let maps = MAP_NAMES.join(" or ");
        info!(event = %"reload", "no queue file in {maps} in namespace {namespace}; each namespace gets a queue");
        return Ok(Config::default());
    };
    let origin = format!("{key} in ConfigMap {namespace}/{map_name}");
    let parse = |text: String| Config::parse(&text).map_err(|error| error.to_string());
    let config = text.clone().and_then(parse).map_err(|cause| Fault {
        map_name: map_name.clone(),
        map_uid: map_uid.clone(),
        cause: format!("invalid {origin}: {cause}"),
    })?;
    info!(event = %"reload", "loaded {origin}");
    for warning in config.warnings().iter().take(LOGGED_WARNINGS) {
        warn!("{origin}: {warning}");
    }
    Ok(config)
}

fn present(slots: &[Slot; 2]) -> Vec<&ConfigMap> {
    Vec::from_iter(slots.iter().filter_map(|slot| match slot {
        Slot::Present(map) => Some(&**map),
        Slot::Unlisted | Slot::Absent => None,
    }))
}

fn settings(maps: &[&ConfigMap]) -> Settings {
    let of = |map: &&ConfigMap| {
        let packed = map.binary_data.iter().flat_map(BTreeMap::keys);
        let packed = packed.map(|key| key.strip_suffix(".gz").unwrap_or(key));
        let plain = map.data.iter().flat_map(BTreeMap::keys).map(String::as_str);
        let keys = plain.chain(packed).filter(|key| !key.ends_with(".yaml"));
        Vec::from_iter(
            keys.filter_map(|key| Some((key.into(), queue_file::value(map, key)?.ok()?))),
        )
    };
    // The first map wins.
    maps.iter().rev().flat_map(of).collect()
}

fn select(slots: &[Slot; 2]) -> Contents {
    let maps = present(slots);
    let selection = queue_file::select(&maps);
    let keys = Keys::read(&maps, selection.as_ref().map(|selection| selection.key.as_str()));
    (selection, keys)
}

/// Follows one of the maps.
struct MapObserver {
    index: usize,
    slot: Slot,
    slots: watch::Sender<[Slot; 2]>,
}

impl Observer for MapObserver {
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
