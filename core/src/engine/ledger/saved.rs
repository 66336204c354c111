//! What lets a new process go on after edits of the queues. The cluster's objects say neither what limits a removed
//! queue had, nor where earlier rules put an application, nor what a queue has used in the past.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::past_usage::SavedUsage;
use super::{Ledger, Queues, ROOT};
use crate::engine::config::Config;
use crate::engine::config::policy::{DEEPEST_PATH, prefixes};
use crate::model::{ApplicationId, QueuePath};

/// The queues of one process, for the next. Its JSON is stored in the cluster, and docs/operating.md gives the format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SavedQueues {
    file: Config,
    removed: Vec<RemovedQueues>,
    /// Those that `file` would not put where they are.
    applications: BTreeMap<ApplicationId, QueuePath>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    usage: BTreeMap<QueuePath, SavedUsage>,
}

/// With the last file that listed them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct RemovedQueues {
    file: Config,
    queues: BTreeSet<QueuePath>,
}

/// Held while a new leader adds the applications that it has found.
#[derive(Clone)]
pub struct Restored {
    saved: Arc<SavedQueues>,
    /// The queues of the saved file, if that is no longer the one in force.
    previous: Option<Queues>,
}

impl From<Config> for SavedQueues {
    fn from(file: Config) -> Self {
        Self { file, ..Self::default() }
    }
}

impl SavedQueues {
    /// The queues.yaml that was in force.
    pub fn config(&self) -> &Config {
        &self.file
    }

    pub(in crate::engine) fn of(
        ledger: &Ledger,
        would_move: impl Fn(&ApplicationId, &QueuePath) -> bool,
    ) -> Self {
        let usage = ledger.past_usage().iter().map(|(path, it)| (path.clone(), it.saved()));
        let mut saved = Self { usage: usage.collect(), ..Self::from(ledger.config().clone()) };
        for (path, queue) in ledger.queues().subtree(&ROOT.into()) {
            if let Some(file) = &queue.removed_from {
                match saved.removed.iter_mut().find(|it| it.file == *file) {
                    Some(removed) => drop(removed.queues.insert(path.clone())),
                    None => saved
                        .removed
                        .push(RemovedQueues { file: file.clone(), queues: [path.clone()].into() }),
                }
            }
            let moving = queue.applications.iter().filter(|id| would_move(id, path));
            saved.applications.extend(moving.map(|id| (id.clone(), path.clone())));
        }
        saved
    }

    pub(super) fn usage(&self) -> &BTreeMap<QueuePath, SavedUsage> {
        &self.usage
    }

    /// Adds those that `queues` lacks.
    fn add_to(&self, queues: &mut Queues) {
        let removed =
            self.removed.iter().flat_map(|it| it.queues.iter().map(|path| (path, &it.file)));
        let listed = self.file.policy().queues.keys().map(|path| (path, &self.file));
        // A parent sorts before its children.
        for (path, file) in BTreeMap::from_iter(removed.chain(listed)) {
            queues.restore(path, file);
        }
    }
}

impl Restored {
    pub fn new(saved: Arc<SavedQueues>, config: &Config, queues: &mut Queues) -> Self {
        saved.add_to(queues);
        let previous = (saved.file != *config).then(|| {
            let mut previous = Queues::new(&saved.file);
            saved.add_to(&mut previous);
            previous
        });
        Self { saved, previous }
    }

    /// The queue that the application was in, if the saved file would not put it there.
    pub fn queue_of(&self, id: &ApplicationId) -> Option<QueuePath> {
        // Anyone with the right to edit ConfigMaps can have written this.
        let path = QueuePath::parse(self.saved.applications.get(id)?.as_str())?;
        Some(path).filter(|path| prefixes(path).count() <= DEEPEST_PATH)
    }

    /// If the file has been edited since it was saved: the saved one, and its queues.
    pub fn previous(&self) -> Option<(&Config, &Queues)> {
        Some((&self.saved.file, self.previous.as_ref()?))
    }
}
