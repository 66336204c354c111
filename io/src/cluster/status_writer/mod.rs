//! Writes pod conditions and Events, after the urgent writes. They wait in backlogs that merge repeats.

mod conditions;
mod events;

use std::sync::Arc;
use std::time::Duration;

use alicorn_core::model::{NodeName, PodRef, PodUid, SavedState, Text};
use alicorn_core::{Event, PodConditions, WaitReason};
use k8s_openapi::jiff::Timestamp;
use tokio::sync::watch;
use tokio::time::timeout;

use self::events::Events;
pub(crate) use self::events::KubeEvent;
use super::api::{Api, Backoff, Request, Response};
use super::api_health::Right;
use crate::daemon::Tasks;

/// For each backlog. They share none, so that a right that is missing for one does not hold up the other.
const WRITERS: usize = 32;
/// The longest that a writer waits for urgent writes, so that an endless stream of them does not stop all other writes.
const MAX_YIELD: Duration = Duration::from_secs(1);

trait Backlog: Default + Send + Sync + 'static {
    type Write: Send;
    const RIGHT: Right;

    fn has_work(&self) -> bool;
    fn take(&mut self) -> Option<Self::Write>;
    fn request(write: &Self::Write) -> Request;
    fn finish(&mut self, write: Self::Write, response: Response);
}

#[derive(Clone)]
pub(crate) struct StatusWriter {
    conditions: Arc<SharedQueue<PodConditions>>,
    events: Arc<SharedQueue<Events>>,
}

impl StatusWriter {
    pub fn start(api: &Api, tasks: &mut Tasks) -> Self {
        let conditions = SharedQueue::start(api, tasks);
        Self { conditions, events: SharedQueue::start(api, tasks) }
    }

    pub fn record_event(&self, event: KubeEvent) {
        self.events.update(|queue| queue.backlog.add(event, Timestamp::now()));
    }

    pub fn mark_unscheduled(&self, pod: PodRef, reason: WaitReason, message: Text) {
        self.conditions.update(|queue| queue.backlog.set(pod, reason, message));
    }

    pub fn nominate(&self, pod: &PodUid, node: Option<NodeName>) {
        self.conditions.update(|queue| queue.backlog.nominate(pod, node));
    }

    pub fn save(&self, pod: &PodUid, state: Option<Arc<SavedState>>) {
        self.conditions.update(|queue| queue.backlog.save(pod, state));
    }

    /// For a pod that is about to be bound. Returns the saved state that the bind is to write instead.
    pub fn withdraw_condition(&self, pod: &PodUid) -> Option<String> {
        self.conditions.update(|queue| queue.backlog.withdraw(pod));
        self.conditions.0.borrow().backlog.annotation(pod)
    }

    /// Keeps up with the pod watch. `json` is the object that `event` was read from, if it has one.
    pub(super) fn observe(&self, event: &Event, json: &str) {
        let waits =
            matches!(event, Event::PodSeen(pod) if pod.submission.is_some() && pod.node.is_none());
        let unbound = waits.then(|| conditions::parse(json)).flatten();
        self.conditions.update(|queue| queue.backlog.observe(event, unbound));
    }

    pub async fn drained(&self) {
        self.conditions.until(WriteQueue::is_clear).await;
        self.events.until(WriteQueue::is_clear).await;
    }
}

#[derive(Default)]
struct WriteQueue<B> {
    backlog: B,
    in_flight: usize,
}

impl<B: Backlog> WriteQueue<B> {
    fn has_work(&self) -> bool {
        self.backlog.has_work()
    }

    fn is_clear(&self) -> bool {
        !self.has_work() && self.in_flight == 0
    }
}

/// A backlog that writers can wait on.
struct SharedQueue<B>(watch::Sender<WriteQueue<B>>);

impl<B: Backlog> SharedQueue<B> {
    fn start(api: &Api, tasks: &mut Tasks) -> Arc<Self> {
        let shared = Arc::new(Self(watch::Sender::default()));
        for _ in 0..WRITERS {
            let (shared, api) = (shared.clone(), api.clone());
            tasks.spawn(async move { shared.write(api).await });
        }
        shared
    }

    fn update(&self, change: impl FnOnce(&mut WriteQueue<B>)) {
        self.0.send_if_modified(|queue| {
            let before = (queue.has_work(), queue.is_clear());
            change(queue);
            before != (queue.has_work(), queue.is_clear())
        });
    }

    async fn until(&self, holds: fn(&WriteQueue<B>) -> bool) {
        let _ = self.0.subscribe().wait_for(holds).await;
    }

    async fn write(&self, api: Api) -> ! {
        let mut backoff = Backoff::new();
        loop {
            self.until(WriteQueue::has_work).await;
            api.until_writable().await;
            let _ = timeout(MAX_YIELD, api.urgent.until_few()).await;
            let mut taken = None;
            self.update(|queue| {
                taken = queue.backlog.take();
                queue.in_flight += usize::from(taken.is_some());
            });
            let Some(write) = taken else { continue };

            let response = api.call_and_report(&B::RIGHT, B::request(&write)).await;
            match &response {
                // The write is held meanwhile, or each of the other writers would fail on it in turn.
                Err(failure) if !failure.is_about_the_object() => backoff.pause().await,
                _ => backoff = Backoff::new(),
            }
            self.update(|queue| {
                queue.in_flight -= 1;
                queue.backlog.finish(write, response);
            });
        }
    }
}
