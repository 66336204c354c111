//! A local copy of a collection, for those who need its present state and not its changes.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use tokio::sync::watch;
use tracing::warn;

use super::Api;
use super::api_health::Impact;
use super::watch::{Change, Collection, Metadata, Observer, Watch};
use crate::daemon::Tasks;

type Objects<T> = BTreeMap<String, T>;

/// Holds `None` until the first list is complete. During a later list it keeps its previous contents.
#[derive(Clone)]
pub(crate) struct Reflector<T>(watch::Receiver<Option<Objects<T>>>);

impl<T: Clone + DeserializeOwned + Send + Sync + 'static> Reflector<T> {
    /// `path` is that of a collection, such as `/api/v1/namespaces/default/pods`. Names must be unique within it.
    pub fn start(api: &Api, path: &str, name: Option<&str>, tasks: &mut Tasks) -> Self {
        let resource = path.rsplit('/').next().unwrap_or_default();
        let collection = Collection {
            path: path.into(),
            resource: name.map_or(resource.into(), |name| format!("{resource} ({name})")).into(),
            field_selector: name.map(|name| format!("metadata.name={name}")),
            impact: Impact::Tolerable,
        };
        let (shown, receiver) = watch::channel(None);
        Watch::spawn(api, collection, Store { listed: Objects::new(), shown }, tasks);
        Self(receiver)
    }

    pub async fn listed(&mut self) {
        let _ = self.0.wait_for(Option::is_some).await;
    }

    pub async fn changed(&mut self) {
        if self.0.changed().await.is_err() {
            std::future::pending().await
        }
    }

    pub fn get(&self, name: &str) -> Option<T> {
        self.0.borrow().as_ref()?.get(name).cloned()
    }
}

struct Store<T> {
    listed: Objects<T>,
    shown: watch::Sender<Option<Objects<T>>>,
}

impl<T: DeserializeOwned + Send + Sync + 'static> Observer for Store<T> {
    async fn observe(&mut self, change: Change<'_>) {
        let read = |json: &str| -> serde_json::Result<(String, T)> {
            Ok((Metadata::of(json.as_bytes())?.name, serde_json::from_str(json)?))
        };
        let read = |json| read(json).inspect_err(|why| warn!("ignoring an object: {why}")).ok();
        match change {
            Change::ListStarted => self.listed.clear(),
            Change::Listed(json) => self.listed.extend(read(json)),
            Change::ListFinished => {
                self.shown.send_replace(Some(std::mem::take(&mut self.listed)));
            }
            Change::Updated(json) => {
                self.shown.send_modify(|all| all.get_or_insert_default().extend(read(json)));
            }
            Change::Gone(Metadata { name, .. }) => {
                self.shown.send_modify(|all| drop(all.get_or_insert_default().remove(name)));
            }
        }
    }
}
