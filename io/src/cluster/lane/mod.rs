//! The lower lane: pod conditions and Events. They wait in backlogs that merge repeats, and give way to binds.

mod conditions;
mod events;

use std::sync::Arc;
use std::time::Duration;

use alicorn_core::model::{PodRef, PodUid, Text};
use alicorn_core::{Event, PodConditions, WaitReason};
use k8s_openapi::jiff::Timestamp;
use tokio::sync::watch;
use tokio::time::timeout;

use self::events::Events;
pub(crate) use self::events::Notice;
use super::api::{Api, Backoff, Request, Success};
use super::binds::Binds;
use super::failure::Failure;
use super::troubles::Right;
use crate::daemon::Tasks;

/// For each backlog. They share none, so that a right that is missing for one does not hold up the other.
const WRITERS: usize = 8;
/// The longest that a writer gives way, so that the lane still trickles under an endless stream of binds.
const PATIENCE: Duration = Duration::from_secs(1);

trait Backlog: Default + Send + Sync + 'static {
    type Write: Send;
    const RIGHT: Right;

    fn has_work(&self) -> bool;
    fn take(&mut self) -> Option<Self::Write>;
    fn request(write: &Self::Write) -> Request;
    fn settle(&mut self, write: Self::Write, response: Result<Success, Failure>);
}

#[derive(Clone)]
pub(crate) struct Lane {
    conditions: Arc<Shared<PodConditions>>,
    events: Arc<Shared<Events>>,
}

impl Lane {
    pub fn start(api: &Api, binds: &Binds, tasks: &mut Tasks) -> Self {
        Self {
            conditions: Shared::start(api, binds, tasks),
            events: Shared::start(api, binds, tasks),
        }
    }

    pub fn announce(&self, notice: Notice) {
        self.events.update(|desk| desk.backlog.add(notice, Timestamp::now()));
    }

    pub fn mark_unscheduled(&self, pod: PodRef, reason: WaitReason, message: Text) {
        self.conditions.update(|desk| desk.backlog.set(pod, reason, message));
    }

    pub fn withdraw_condition(&self, pod: &PodUid) {
        self.conditions.update(|desk| desk.backlog.withdraw(pod));
    }

    /// Keeps up with the pod watch. `json` is the object that `event` was read from, if it has one.
    pub(super) fn observe(&self, event: &Event, json: &str) {
        let waits =
            matches!(event, Event::PodSeen(pod) if pod.submission.is_some() && pod.node.is_none());
        let unbound = waits.then(|| conditions::parse(json)).flatten();
        self.conditions.update(|desk| desk.backlog.observe(event, unbound));
    }

    pub async fn drained(&self) {
        self.conditions.until(Desk::is_clear).await;
        self.events.until(Desk::is_clear).await;
    }
}

#[derive(Default)]
struct Desk<B> {
    backlog: B,
    in_flight: usize,
}

impl<B: Backlog> Desk<B> {
    fn has_work(&self) -> bool {
        self.backlog.has_work()
    }

    fn is_clear(&self) -> bool {
        !self.has_work() && self.in_flight == 0
    }
}

/// A backlog that writers can wait on.
struct Shared<B>(watch::Sender<Desk<B>>);

impl<B: Backlog> Shared<B> {
    fn start(api: &Api, binds: &Binds, tasks: &mut Tasks) -> Arc<Self> {
        let shared = Arc::new(Self(watch::Sender::default()));
        for _ in 0..WRITERS {
            let (shared, api, binds) = (shared.clone(), api.clone(), binds.clone());
            tasks.spawn(async move { shared.write(api, binds).await });
        }
        shared
    }

    fn update(&self, change: impl FnOnce(&mut Desk<B>)) {
        self.0.send_if_modified(|desk| {
            let before = (desk.has_work(), desk.is_clear());
            change(desk);
            before != (desk.has_work(), desk.is_clear())
        });
    }

    async fn until(&self, holds: fn(&Desk<B>) -> bool) {
        let _ = self.0.subscribe().wait_for(holds).await;
    }

    async fn write(&self, api: Api, binds: Binds) -> ! {
        let mut backoff = Backoff::new();
        loop {
            self.until(Desk::has_work).await;
            api.until_writable().await;
            let _ = timeout(PATIENCE, binds.lull()).await;
            let mut taken = None;
            self.update(|desk| {
                taken = desk.backlog.take();
                desk.in_flight += usize::from(taken.is_some());
            });
            let Some(write) = taken else { continue };

            let response = api.call_and_report(&B::RIGHT, B::request(&write)).await;
            match &response {
                // The write is held meanwhile, or each of the other writers would fail on it in turn.
                Err(failure) if !failure.is_about_the_object() => backoff.pause().await,
                _ => backoff = Backoff::new(),
            }
            self.update(|desk| {
                desk.in_flight -= 1;
                desk.backlog.settle(write, response);
            });
        }
    }
}
