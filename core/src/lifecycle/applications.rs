//! Keeps an application in the engine for as long as it has pods, across rejections and completions.

use std::sync::Arc;
use std::time::Duration;

use im::OrdSet;

use super::agenda::{Group, Task};
use super::backoff::Backoff;
use super::pods::PodKey;
use super::{Epoch, Lifecycle};
use crate::model::{ApplicationId, Instant, TaskMetadata, Text, UnixSeconds};
use crate::si::{Application, Request};

/// The engine completes an idle application after 30 s. One that never had an ask it would keep for ever.
const LINGER: Duration = Duration::from_secs(60);
/// Apache's core removes a completed application in the background, by id, and could hit a successor added at once.
const REMOVAL_TIME: Duration = Duration::from_secs(1);
/// An application that ends after this long has run its course, and was not hit by the echo of a removal.
const NATURAL_LIFE: Duration = Duration::from_secs(30);

/// What a pod contributes to its application.
#[derive(PartialEq)]
pub(super) struct Membership<'a> {
    pub submission: &'a Arc<TaskMetadata>,
    pub created: UnixSeconds,
    /// A gated or held pod can be the oldest, but is no reason to add the application.
    pub is_active: bool,
    pub is_running: bool,
}

#[derive(Clone, Default)]
pub(super) struct Members {
    by_age: OrdSet<(UnixSeconds, PodKey)>,
    active: usize,
    running: usize,
}

#[derive(Clone)]
pub(super) struct ToldApplication {
    status: Status,
    /// When the engine last answered a request to add it.
    since: Instant,
    rejections: Backoff,
    losses: Backoff,
}

#[derive(Clone)]
enum Status {
    /// `in_danger`: an earlier application of this id has ended meanwhile, and its removal may hit this one.
    Adding {
        request: Arc<Application>,
        in_danger: bool,
    },
    Accepted {
        epoch: Epoch,
        idle_until: Option<Instant>,
    },
    Rejected {
        request: Arc<Application>,
        reason: Text,
        until: Instant,
    },
    /// Removed. Its id rests until late news of it has had time to arrive.
    Resting {
        until: Instant,
    },
}

impl Lifecycle {
    pub(super) fn join_application(&mut self, key: PodKey, membership: &Membership) {
        let id = &membership.submission.application;
        let members = self.members.entry(id.clone()).or_default();
        members.by_age.insert((membership.created, key));
        members.active += usize::from(membership.is_active);
        members.running += usize::from(membership.is_running);
        if !matches!(self.status(id), Some(Status::Accepted { idle_until: None, .. })) {
            self.register(Task::Application(id.clone()));
        }
    }

    pub(super) fn quit_application(&mut self, key: PodKey, membership: &Membership) {
        let id = &membership.submission.application;
        let Some(members) = self.members.get_mut(id) else { return };
        members.by_age.remove(&(membership.created, key));
        members.active -= usize::from(membership.is_active);
        members.running -= usize::from(membership.is_running);
        if members.by_age.is_empty() {
            self.members.remove(id);
        }
        if !self.is_wanted(id) || self.application_epoch(id).is_none() {
            self.register(Task::Application(id.clone()));
        }
    }

    /// `Some` if the engine has accepted the application.
    pub(super) fn application_epoch(&self, id: &ApplicationId) -> Option<Epoch> {
        if let Status::Accepted { epoch, .. } = self.status(id)? { Some(*epoch) } else { None }
    }

    pub(super) fn is_oldest_of(&self, id: &ApplicationId, key: PodKey) -> bool {
        let oldest = self.members.get(id).and_then(|members| members.by_age.get_min());
        oldest.is_some_and(|(_, oldest)| *oldest == key)
    }

    pub(super) fn rejection(&self, id: &ApplicationId) -> Option<&Text> {
        if let Status::Rejected { reason, .. } = self.status(id)? { Some(reason) } else { None }
    }

    /// Whether the engine is known to lack the application, as opposed to not having answered yet.
    pub(super) fn is_application_in_trouble(&self, id: &ApplicationId) -> bool {
        self.told.applications.get(id).is_some_and(|told| {
            matches!(told.status, Status::Resting { .. })
                || told.rejections.has_begun()
                || told.losses.has_begun()
        })
    }

    pub(super) fn reconcile_application(&mut self, id: &ApplicationId) {
        if !self.may_register() {
            return self.register(Task::Application(id.clone()));
        }
        match (self.status(id).cloned(), self.describe(id)) {
            (Some(Status::Adding { .. }), _) => {}
            (Some(Status::Resting { until }), _) if until > self.now => {}
            (Some(Status::Accepted { epoch, .. }), Some(_)) => {
                self.set_status(id, Status::Accepted { epoch, idle_until: None })
            }
            (Some(Status::Accepted { epoch, idle_until: None }), None) => {
                self.set_status(
                    id,
                    Status::Accepted { epoch, idle_until: Some(self.now + LINGER) },
                );
            }
            (Some(Status::Accepted { idle_until: Some(until), .. }), None) if until > self.now => {}
            (Some(Status::Accepted { .. }), None) => self.remove_application(id),
            (Some(Status::Rejected { request, until, .. }), Some(wanted))
                if until > self.now && *request == wanted => {}
            (_, Some(wanted)) => {
                let request = Arc::new(wanted);
                self.set_status(id, Status::Adding { request: request.clone(), in_danger: false });
                self.told.unanswered += 1;
                self.send(Request::AddApplication(request));
            }
            (_, None) => drop(self.told.applications.remove(id)),
        }
    }

    pub(super) fn application_answered(&mut self, id: &ApplicationId, answer: Result<(), Text>) {
        let epoch = self.told.next_epoch();
        let is_wanted = self.is_wanted(id);
        let Some(told) = self.told.applications.get_mut(id) else { return };
        let Status::Adding { request, in_danger } = told.status.clone() else { return };
        self.told.unanswered -= 1;
        told.since = self.now;
        match answer {
            Ok(()) if in_danger || !is_wanted => {
                return self.remove_application(id);
            }
            Ok(()) => {
                told.rejections = Backoff::default();
                self.set_status(id, Status::Accepted { epoch, idle_until: None });
            }
            Err(reason) => {
                let until = self.now + told.rejections.next_delay();
                self.set_status(
                    id,
                    Status::Rejected { request, reason: Text::message(reason), until },
                );
                if in_danger {
                    self.application_ended(id);
                }
            }
        }
        self.agenda.sweep(Group::InApplication(id.clone()));
        self.register(Task::Application(id.clone()));
        if self.gangs.contains_key(id) {
            self.register(Task::Gang(id.clone()));
        }
    }

    /// The engine says that an application of this id is over. That may be old news of a predecessor, and nothing in
    /// the reply tells which. So the application is removed for certain, and added afresh if it has pods.
    pub(super) fn application_ended(&mut self, id: &ApplicationId) {
        match self.status(id).cloned() {
            Some(Status::Adding { request, .. }) => {
                self.set_status(id, Status::Adding { request, in_danger: true })
            }
            Some(Status::Accepted { .. }) => self.remove_application(id),
            Some(Status::Resting { until }) => {
                self.set_status(id, Status::Resting { until: until.max(self.now + REMOVAL_TIME) })
            }
            Some(Status::Rejected { .. }) | None => {
                self.set_status(id, Status::Resting { until: self.now + REMOVAL_TIME })
            }
        }
    }

    /// A new configuration may have the queue that they lacked.
    pub(super) fn retry_rejected_applications(&mut self) {
        for (id, told) in &self.told.applications.clone() {
            if let Status::Rejected { request, reason, .. } = told.status.clone() {
                self.set_status(id, Status::Rejected { request, reason, until: self.now });
            }
        }
    }

    fn remove_application(&mut self, id: &ApplicationId) {
        // The removal itself makes news. Resting longer each time ends any cycle of that news causing another removal.
        let is_wanted = self.is_wanted(id);
        let told = self.told.applications.get_mut(id).filter(|_| is_wanted);
        let rest = told.map_or(REMOVAL_TIME, |told| {
            if told.since + NATURAL_LIFE <= self.now {
                told.losses = Backoff::default();
            }
            told.losses.next_delay()
        });
        self.set_status(id, Status::Resting { until: self.now + rest });
        self.send(Request::RemoveApplication(id.clone()));
        self.agenda.sweep(Group::InApplication(id.clone()));
    }

    /// The application as its oldest pod describes it.
    fn describe(&self, id: &ApplicationId) -> Option<Application> {
        let members = self.members.get(id).filter(|_| self.is_wanted(id))?;
        let pod = &self.pods.get(members.by_age.get_min()?.1)?.pod;
        let submission = pod.submission.as_ref()?;
        let of_namespace = self
            .cluster
            .namespaces()
            .get(&pod.namespace)
            .into_iter()
            .flat_map(|namespace| namespace.application_tags.iter());
        let inherited = submission
            .application_tags
            .iter()
            .chain(of_namespace)
            .map(|(key, value)| (key.clone(), value.clone()));
        Some(Application {
            id: id.clone(),
            queue: submission.queue.clone(),
            user: submission.user.clone(),
            tags: inherited.chain([("namespace".into(), pod.namespace.as_str().into())]).collect(),
            created: pod.created,
            forced: members.running > 0,
            placeholders: self.expected_placeholders(id),
        })
    }

    fn is_wanted(&self, id: &ApplicationId) -> bool {
        self.members.get(id).is_some_and(|members| members.active > 0)
    }

    fn status(&self, id: &ApplicationId) -> Option<&Status> {
        self.told.applications.get(id).map(|told| &told.status)
    }

    fn set_status(&mut self, id: &ApplicationId, status: Status) {
        if let Status::Accepted { idle_until: Some(until), .. }
        | Status::Rejected { until, .. }
        | Status::Resting { until } = status
        {
            self.agenda.at(until, Task::Application(id.clone()));
        }
        let (since, rejections, losses) = self
            .told
            .applications
            .get(id)
            .map(|told| (told.since, told.rejections, told.losses))
            .unwrap_or_default();
        self.told
            .applications
            .insert(id.clone(), ToldApplication { status, since, rejections, losses });
    }
}
