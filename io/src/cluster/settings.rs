//! queues.yaml, from YuniKorn's two ConfigMaps.

use alicorn_core::engine::Config;
use anyhow::{Result, anyhow};
use k8s_openapi::api::core::v1::ConfigMap;
use tokio::sync::watch;
use tracing::{error, info, warn};

use super::troubles::Impact;
use super::watch::{Change, Collection, Observer, Watch};
use super::{Api, Lane, Notice};
use crate::daemon::Tasks;
use crate::queue_file::{self, MAP_NAMES, Selection};

/// Of one file. `alicorn validate` shows them all.
const LOGGED_WARNINGS: usize = 20;

#[derive(Clone, Default)]
enum Slot {
    #[default]
    Unlisted,
    Absent,
    Present(Box<ConfigMap>),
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
        let config = config.map_err(|cause| format!("invalid {origin}: {cause}"))?;
        info!("loaded {origin}");
        for warning in config.warnings().iter().take(LOGGED_WARNINGS) {
            warn!("{origin}: {warning}");
        }
        Ok(config)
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
    let present = slots.iter().filter_map(|slot| match slot {
        Slot::Present(map) => Some(&**map),
        Slot::Unlisted | Slot::Absent => None,
    });
    queue_file::select(&Vec::from_iter(present))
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
