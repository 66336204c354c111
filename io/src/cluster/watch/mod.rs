//! Lists a collection in pages, then watches it, for ever. Objects pass through as raw JSON, so that no single one can
//! fail a page.

mod discovery;
mod encoding;

use std::borrow::Cow;
use std::pin::pin;
use std::time::{Duration, Instant};

use alicorn_core::model::NamespaceName;
use futures::AsyncBufRead;
use kube::core::Status;
use kube::core::params::{ListParams, WatchParams};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tracing::{debug, info};

use self::NotificationKind::{Added, Bookmark, Deleted, Error, Modified};
pub(super) use self::discovery::{OptionalKind, Served};
pub(super) use self::encoding::Encoding;
use self::encoding::Page;
use super::api::{Api, Backoff, READ_LIMIT, Response};
use super::api_health::{Impact, Right};
use super::failure::Failure;
use crate::daemon::Tasks;

/// For each page from its cache, the API server walks all that are still to come. Two pages are in memory at a time.
const PAGE_SIZE: u32 = 1000;
/// Before a list starts again from its first page.
const PAGE_RETRIES: usize = 4;
/// The server ends each watch after this long. It is below [`READ_LIMIT`], so a longer silence is a dead connection.
const WATCH_SECONDS: u32 = 60;
/// The back-off is reset once a watch has lasted this long, and not as soon as it opens.
const STEADY: Duration = Duration::from_secs(10);
/// After this long without a watch the cache is too stale to act on. A new list is started, which pauses binds.
const STALE_LIMIT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
pub(super) enum Change<'a> {
    ListStarted,
    Listed(&'a str),
    ListFinished,
    Updated(&'a str),
    Gone(&'a Metadata),
}

pub(super) trait Observer: Send + 'static {
    fn observe(&mut self, change: Change<'_>) -> impl Future<Output = ()> + Send;

    /// Whether the collection belongs to a CRD, and so need not exist.
    fn is_optional(&self) -> bool {
        false
    }

    /// The one to ask for. The server may answer in JSON all the same.
    fn encoding(&self) -> Encoding {
        Encoding::Json
    }

    /// Comes before each list. Gives the collection's path, if that depends on what the server has.
    fn locate(&mut self, _: &Api) -> impl Future<Output = Result<Option<String>, Failure>> + Send {
        async { Ok(None) }
    }

    /// A list has failed, or with `None` an optional collection does not exist. The next try is after this pause.
    fn list_failed(&mut self, _: Option<String>, _: Duration) -> impl Future<Output = ()> + Send {
        async {}
    }
}

pub(super) struct Collection {
    pub path: String,
    /// As RBAC names it.
    pub resource: Cow<'static, str>,
    pub field_selector: Option<String>,
    /// What it means if the collection cannot be followed.
    pub impact: Impact,
}

/// Of an object, or of a page.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Metadata {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub resource_version: String,
    #[serde(rename = "continue")]
    next_page: String,
}

impl Metadata {
    pub fn of(object: &[u8]) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct Object {
            metadata: Metadata,
        }
        serde_json::from_slice::<Object>(object).map(|object| object.metadata)
    }

    pub fn namespace(&self) -> NamespaceName {
        self.namespace.as_str().into()
    }

    pub fn name<T: for<'a> From<&'a str>>(&self) -> T {
        self.name.as_str().into()
    }
}

#[derive(Deserialize)]
struct Notification<'a> {
    #[serde(rename = "type")]
    kind: NotificationKind,
    #[serde(borrow)]
    object: &'a RawValue,
}

#[derive(Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum NotificationKind {
    Added,
    Modified,
    Deleted,
    Bookmark,
    Error,
}

pub(super) struct Watch<O> {
    api: Api,
    collection: Collection,
    observer: O,
    /// The version up to which the observer has seen every change. Without one, a list is needed.
    position: Option<String>,
    /// When the present run of failures began.
    failing_since: Option<Instant>,
    backoff: Backoff,
}

impl<O: Observer> Watch<O> {
    pub fn spawn(api: &Api, collection: Collection, observer: O, tasks: &mut Tasks) {
        let (api, backoff) = (api.clone(), Backoff::new());
        let watch =
            Self { api, collection, observer, position: None, failing_since: None, backoff };
        tasks.spawn(async move { watch.run().await });
    }

    async fn run(mut self) -> ! {
        loop {
            let Err((verb, failure)) = self.round().await else {
                self.failing_since = None;
                continue;
            };
            let right = self.right(verb);
            let is_absent = self.observer.is_optional() && failure.code() == Some(404);
            if is_absent {
                self.api.health.worked(&right);
            } else if !failure.is_lost_version() {
                self.api.health.failed(&right, &failure, self.collection.impact);
            }
            let pause = self.backoff.next_pause().max(failure.retry_after());
            if self.position.is_none() && !failure.is_lost_version() {
                let cause = (!is_absent).then(|| format!("cannot {right}: {failure}"));
                self.observer.list_failed(cause, pause).await;
            }
            let failing_for = self.failing_since.get_or_insert_with(Instant::now).elapsed();
            let must_list = failing_for >= STALE_LIMIT || is_absent || failure.is_lost_version();
            if must_list && self.position.take().is_some() {
                info!("listing {} again: {failure}", self.collection.resource);
            }
            tokio::time::sleep(pause).await;
        }
    }

    /// One watch, after a list if one is needed. A failure comes with the verb that failed.
    async fn round(&mut self) -> Result<(), (&'static str, Failure)> {
        let version = match &self.position {
            Some(version) => version.clone(),
            None => self.list().await.map_err(|failure| ("list", failure))?,
        };
        let params = WatchParams {
            field_selector: self.collection.field_selector.clone(),
            timeout: Some(WATCH_SECONDS),
            ..WatchParams::default()
        };
        let request = self.observer.encoding().ask(self.requests().watch(&params, &version));
        let stream = self.api.stream(&self.right("watch"), request).await;
        let stream = stream.map_err(|failure| ("watch", failure))?;
        // Only now does the list count. Without a watch the cache would go stale unnoticed.
        if self.position.replace(version).is_none() {
            self.observer.observe(Change::ListFinished).await;
        }

        let opened = Instant::now();
        let ending = self.follow(stream).await;
        if opened.elapsed() >= STEADY {
            self.failing_since = None;
            self.backoff = Backoff::new();
        } else if ending.is_ok() {
            self.backoff.pause().await;
        }
        ending.map_err(|failure| ("watch", failure))
    }

    /// Naming no resource version makes the list consistent. Returns the version that it shows.
    async fn list(&mut self) -> Result<String, Failure> {
        let mut params = ListParams {
            field_selector: self.collection.field_selector.clone(),
            limit: Some(PAGE_SIZE),
            ..ListParams::default()
        };
        // This precedes the first request, so that nothing is bound from a stale cache while the list keeps failing.
        self.observer.observe(Change::ListStarted).await;
        if let Some(path) = self.observer.locate(&self.api).await? {
            self.collection.path = path;
        }
        let mut pages = JoinSet::new();
        pages.spawn(self.page(&params));
        let mut version = String::new();
        while let Some(response) = pages.join_next().await {
            let response = response.map_err(|error| Failure::broken(&error))??;
            let Page { metadata, items } = Page::of(&response.body)?;
            if metadata.resource_version.is_empty() {
                return Err(Failure::Unanswered("the list has no resourceVersion".into()));
            }
            version = metadata.resource_version;
            // The server works on the next page while we decode this one.
            if !metadata.next_page.is_empty() {
                params.continue_token = Some(metadata.next_page);
                pages.spawn(self.page(&params));
                tokio::task::yield_now().await;
            }
            for item in items {
                self.observer.observe(Change::Listed(&item?)).await;
            }
        }
        debug!("listed {}", self.collection.resource);
        Ok(version)
    }

    fn page(&self, params: &ListParams) -> impl Future<Output = Response> + use<O> {
        let (api, right) = (self.api.clone(), self.right("list"));
        let (requests, params) = (self.requests(), params.clone());
        let encoding = self.observer.encoding();
        async move {
            let call = || api.call(&right, encoding.ask(requests.list(&params)), READ_LIMIT);
            let mut backoff = Backoff::new();
            // A failure of the first page loses nothing.
            for _ in 0..params.continue_token.as_ref().map_or(0, |_| PAGE_RETRIES) {
                match call().await {
                    Err(failure) if failure.is_passing() => backoff.pause().await,
                    response => return response,
                }
            }
            call().await
        }
    }

    async fn follow(&mut self, response: http::Response<impl AsyncBufRead>) -> Result<(), Failure> {
        let encoding = Encoding::of(response.headers());
        let mut stream = pin!(response.into_body());
        let mut frame = Vec::new();
        loop {
            self.api.metrics.observe_watch(&self.collection.resource);
            let read = timeout(READ_LIMIT, encoding.read_frame(&mut stream, &mut frame)).await;
            let read = read.map_err(|_| Failure::silence(READ_LIMIT))?;
            if !read.map_err(|it| Failure::broken(&it))? {
                return Ok(());
            }
            // Resuming before a frame that cannot be read would meet it again, and skipping it would lose a change.
            let before = self.position.take();
            let json = encoding.as_json(&frame)?;
            let Notification { kind, object } = serde_json::from_slice(&json)?;
            let object = object.get();
            let metadata = Metadata::of(object.as_bytes());
            let change = match (kind, &metadata) {
                (Error, _) => {
                    let status: Status = serde_json::from_str(object)?;
                    self.position = before;
                    return Err(status.into());
                }
                (_, Err(_)) | (Bookmark, _) => None,
                (Deleted, Ok(metadata)) => Some(Change::Gone(metadata)),
                (Added | Modified, _) => Some(Change::Updated(object)),
            };
            if let Some(change) = change {
                self.observer.observe(change).await;
            }
            self.position = Some(metadata?.resource_version).filter(|version| !version.is_empty());
        }
    }

    fn requests(&self) -> kube::core::Request {
        kube::core::Request::new(&self.collection.path)
    }

    fn right(&self, verb: &'static str) -> Right {
        Right { verb, resource: self.collection.resource.clone() }
    }
}

#[cfg(test)]
mod tests;
