//! Counts what a watch brings.

use std::time::Instant;

use anyhow::{Result, bail, ensure};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::api::{Api, Change, List};
use crate::wait::PATIENCE;

type Stream = Box<dyn Iterator<Item = Result<Change<Object>>>>;

/// The objects of a collection that are created or changed after some moment.
pub struct Arrivals {
    api: Api,
    collection: &'static str,
    prefix: &'static str,
    version: String,
    stream: Option<Stream>,
    patience_seconds: u64,
}

#[derive(Debug, Deserialize)]
struct Object {
    metadata: Metadata,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    name: String,
    resource_version: String,
}

impl Arrivals {
    /// It takes every change to a bound pod for a bind, so no kubelet may run.
    pub fn of_binds(api: &Api) -> Result<Self> {
        Self::new(api, "/api/v1/pods?fieldSelector=spec.nodeName!=")
    }

    /// Starts from now, but puts no load on the server until it is first read.
    pub fn new(api: &Api, collection: &'static str) -> Result<Self> {
        let (path, _) = collection.split_once('?').unwrap_or((collection, ""));
        let page: List<IgnoredAny> = api.get(&format!("{path}?limit=1"))?;
        let (api, version) = (api.clone(), page.version().into());
        let patience_seconds = PATIENCE.as_secs();
        Ok(Self { api, collection, prefix: "", version, stream: None, patience_seconds })
    }

    /// Passes over the objects whose names start otherwise.
    #[must_use]
    pub fn named(self, prefix: &'static str) -> Self {
        Self { prefix, ..self }
    }

    #[must_use]
    pub fn giving_up_after(self, patience_seconds: u64) -> Self {
        Self { patience_seconds, ..self }
    }

    /// Returns as soon as there have been `count` more, and fails if they stop coming before that.
    pub fn wait_for(&mut self, count: usize) -> Result<()> {
        for seen in 0..count {
            ensure!(self.wait_for_one()?, "only {seen} of {count} came in {}", self.collection);
        }
        Ok(())
    }

    /// Returns false once a whole watch has brought nothing, and patience has run out.
    pub fn wait_for_one(&mut self) -> Result<bool> {
        let start = Instant::now();
        // The server ends a watch when its time is up, and also, even before the first change, when it falls behind.
        loop {
            let (is_fresh, from) = (self.stream.is_none(), self.version.clone());
            let mut stream = match self.stream.take() {
                Some(stream) => stream,
                None => Box::new(self.api.watch(self.collection, &from, self.patience_seconds)?),
            };
            while let Some(change) = stream.next() {
                let (object, has_arrived) = match change? {
                    Change::Applied(object) => (object, true),
                    Change::Deleted(object) => (object, false),
                    Change::Error { code } => bail!("{} failed with {code}", self.collection),
                };
                self.version = object.metadata.resource_version;
                if has_arrived && object.metadata.name.starts_with(self.prefix) {
                    self.stream = Some(stream);
                    return Ok(true);
                }
            }
            let is_late = start.elapsed().as_secs() >= self.patience_seconds;
            if is_fresh && self.version == from && is_late {
                return Ok(false);
            }
        }
    }
}
