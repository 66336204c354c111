//! Keeps an application in the engine for as long as it has pods, across rejections and completions.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use im::{OrdMap, OrdSet};

use super::Parts;
use super::nodes::Epoch;
use super::quirks::Quirks;
use crate::bug::{Checked, OrBug};
use crate::lifecycle::pods::{PodChange, PodInfo};
use crate::lifecycle::work::{Backoff, Change, Outbox, PodKey, Task};
use crate::model::{ApplicationId, FirstPod, Instant, Pod, Text, UnixSeconds};
use crate::si::{Application, Placeholders, Request};
use crate::sign::{Sign, edit};
use ApplicationPhase::{Accepted, Adding, Rejected, Removed};

/// The engine completes an idle application after 30 s. One that never had an ask it would keep for ever.
const LINGER: Duration = Duration::from_secs(60);
/// An application that ends after this long has run its course, and was not hit by the echo of a removal.
const NATURAL_LIFE: Duration = Duration::from_secs(30);

/// What the engine should hold. `None` if none of the application's pods needs it.
pub type Wanted = Option<(Application, FirstPod)>;
/// An `Err` is a rejection, with its reason.
type Verdict = Result<(), Text>;

/// Of pods that were created in one second, one that names a queue counts as older, in whatever order they are listed.
type Age = (UnixSeconds, Reverse<bool>);

#[derive(Clone, Default)]
pub struct Applications {
    pods: OrdMap<ApplicationId, ApplicationPods>,
    sent: OrdMap<ApplicationId, SentApplication>,
    unanswered: usize,
    last_epoch: Epoch,
}

#[derive(Clone, Default)]
struct ApplicationPods {
    by_age: OrdSet<(Age, PodKey)>,
    /// Those that have saved what the application's first pod said.
    with_first_pod: OrdSet<(Age, PodKey)>,
    /// A gated or blocked pod can be the oldest, but is no reason to add the application.
    active: usize,
    running: usize,
    /// Those that are no members of its gang.
    outsiders: usize,
}

#[derive(Clone, Default)]
struct SentApplication {
    phase: ApplicationPhase,
    /// By which it was last added.
    first_pod: Option<Arc<FirstPod>>,
    /// When the engine last answered a request to add it.
    since: Instant,
    has_placeholders_when_needed: bool,
    rejections: Backoff,
    losses: Backoff,
}

#[derive(Clone)]
enum ApplicationPhase {
    /// `is_at_risk`: an earlier application of this id has ended meanwhile, and its removal may hit this one.
    Adding { request: Arc<Application>, is_at_risk: bool },
    /// `idle_until` is set while no pod needs it.
    Accepted { epoch: Epoch, idle_until: Option<Instant> },
    /// The same request is not sent again until then.
    Rejected { request: Arc<Application>, reason: Text, until: Instant },
    /// Its id is not used again until late news of it has had time to arrive.
    Removed { until: Instant },
}

impl Default for ApplicationPhase {
    fn default() -> Self {
        Removed { until: Instant::default() }
    }
}

impl Applications {
    pub fn is_empty(&self) -> bool {
        self.pods.is_empty() && self.sent.is_empty() && self.unanswered == 0
    }

    pub fn are_answered(&self) -> bool {
        self.unanswered == 0
    }

    pub fn ids(&self) -> impl Iterator<Item = &ApplicationId> {
        self.pods.keys()
    }

    /// `Some` if the engine has accepted the application.
    pub fn epoch(&self, id: &ApplicationId) -> Option<Epoch> {
        if let Accepted { epoch, .. } = self.phase(id)? { Some(*epoch) } else { None }
    }

    pub fn has_placeholders_when_needed(&self, id: &ApplicationId) -> bool {
        self.sent.get(id).is_some_and(|it| it.has_placeholders_when_needed)
    }

    pub fn set_placeholders(&mut self, id: ApplicationId, when_needed: bool, out: &mut Outbox) {
        if let Some(sent) = self.sent.get_mut(&id) {
            sent.has_placeholders_when_needed = when_needed;
            out.changed(Change::Gang(id));
        }
    }

    pub fn rejection(&self, id: &ApplicationId) -> Option<&Text> {
        if let Rejected { reason, .. } = self.phase(id)? { Some(reason) } else { None }
    }

    pub fn oldest_pod(&self, id: &ApplicationId) -> Option<PodKey> {
        self.pods.get(id)?.by_age.get_min().map(|(_, key)| *key)
    }

    /// What the pod is to save of its application's first pod. Until the engine has answered, it keeps `saved`.
    pub fn first_pod_to_save<'a>(
        &'a self,
        id: &ApplicationId,
        pod: &Pod,
        saved: Option<&'a FirstPod>,
    ) -> Option<&'a FirstPod> {
        match self.sent.get(id).map(|sent| (&sent.phase, sent.first_pod.as_deref())) {
            Some((Accepted { .. }, first)) => first.filter(|first| !first.is_like(pod)),
            Some((Rejected { .. }, _)) => None,
            _ => saved,
        }
    }

    /// Whether the engine is known to lack the application, as opposed to not having answered yet.
    pub fn is_missing(&self, id: &ApplicationId) -> bool {
        let has_failed = |it: &SentApplication| it.rejections.has_begun() || it.losses.has_begun();
        self.sent.get(id).is_some_and(|it| matches!(it.phase, Removed { .. }) || has_failed(it))
    }

    pub fn forget_sent(&mut self) {
        (self.sent, self.unanswered) = Default::default();
    }

    pub fn count(&mut self, change: &PodChange, out: &mut Outbox) {
        let moves = change.of(|it @ PodInfo { pod, phase, .. }| {
            let state =
                (phase.needs_application(), phase.is_running(), pod.saved_first_pod().is_some());
            Some((it.metadata()?, age(pod), state))
        });
        let stays = || change.of(|it| Some((&it.metadata()?.application, age(&it.pod)))).is_empty();
        for &((own, age, (is_active, is_running, has_first_pod)), sign) in &moves {
            let id = &own.application;
            let is_wanted = edit(
                &mut self.pods,
                id,
                |pods| pods.by_age.is_empty(),
                |pods| {
                    if !stays() {
                        sign.insert(&mut pods.by_age, &(age, change.key));
                    }
                    if has_first_pod {
                        sign.insert(&mut pods.with_first_pod, &(age, change.key));
                    }
                    sign.add(&mut pods.active, &is_active.into());
                    sign.add(&mut pods.outsiders, &(is_active && !own.is_in_task_group()).into());
                    sign.add(&mut pods.running, &is_running.into());
                    pods.active > 0
                },
            );
            match (sign, self.phase(id)) {
                (Sign::Added, Some(Accepted { idle_until: None, .. })) => {}
                (Sign::Removed, Some(Accepted { .. })) if is_wanted => {}
                _ => out.changed(Change::ApplicationPods(id.clone())),
            }
        }
    }

    /// The application as its oldest pod describes it, unless some pod has saved what its first one said.
    pub fn describe(
        &self,
        id: &ApplicationId,
        from: Parts<'_>,
        quirks: &Quirks,
    ) -> Checked<Wanted> {
        let Some(members) = self.pods.get(id).filter(|it| it.active > 0) else { return Ok(None) };
        let oldest = self.oldest_pod(id).and_then(|key| from.pods.get(key)).or_bug()?;
        let (pod, own) = (&oldest.pod, oldest.metadata().or_bug()?);
        let saved = members
            .with_first_pod
            .get_min()
            .and_then(|(_, key)| from.pods.get(*key)?.pod.saved_first_pod());
        let mut first = saved.cloned().or_else(|| FirstPod::of(pod)).or_bug()?;
        let group = pod.pod_group().and_then(|id| from.cache.workload(id)?.spec());
        if let Some(group) = group.filter(|_| first.queue.is_empty()) {
            first.queue = group.queue.clone();
        }
        let namespace = from.cache.cluster().namespaces().get(&first.namespace);
        let inherited = namespace.into_iter().flat_map(|it| it.application_tags.iter());
        let tags = own.application_tags.iter().chain(inherited);
        let tags = tags.map(|(key, value)| (key.clone(), value.clone()));
        // A gang that is too large gets its application rejected, which would hold back the other pods too.
        let gang =
            from.gangs.reserving(id).filter(|_| quirks.needs_gang_alone || members.outsiders == 0);
        let application = Application {
            id: id.clone(),
            queue: first.queue.clone(),
            user: first.user.clone(),
            tags: tags.chain([("namespace".into(), first.namespace.as_str().into())]).collect(),
            created: pod.created,
            forced: members.running > 0,
            placeholders: gang.map(|it| Placeholders {
                total: it.total(),
                timeout: it.timeout,
                is_hard: it.is_hard,
            }),
        };
        Ok(Some((application, first)))
    }

    pub fn update(&mut self, id: &ApplicationId, wanted: Wanted, quirks: Quirks, out: &mut Outbox) {
        let now = out.now();
        let accepted = |epoch, idle_until| Accepted { epoch, idle_until };
        match (self.phase(id).cloned(), wanted) {
            (Some(Adding { .. }), _) => {}
            (Some(Removed { until }), _) if until > now => {}
            (Some(Accepted { epoch, .. }), Some(_)) => self.set(id, accepted(epoch, None), out),
            (Some(Accepted { epoch, idle_until: None }), None) => {
                self.set(id, accepted(epoch, Some(now + LINGER)), out)
            }
            (Some(Accepted { idle_until: Some(until), .. }), None) if until > now => {}
            (Some(Accepted { .. }), None) => self.remove(id, quirks, out),
            (Some(Rejected { request, until, .. }), Some((it, _)))
                if until > now && *request == it => {}
            (_, Some((wanted, first))) => {
                let request = Arc::new(wanted);
                let sent = self.sent.entry(id.clone()).or_default();
                (sent.first_pod, sent.has_placeholders_when_needed) = (Some(first.into()), false);
                self.set(id, Adding { request: request.clone(), is_at_risk: false }, out);
                self.unanswered += 1;
                out.send(Request::AddApplication(request));
            }
            (_, None) => drop(self.sent.remove(id)),
        }
    }

    pub fn hear(&mut self, id: ApplicationId, verdict: Verdict, quirks: Quirks, out: &mut Outbox) {
        let is_wanted = self.is_wanted(&id);
        // A remote engine may answer twice.
        let Some(sent) = self.sent.get_mut(&id) else { return };
        let Adding { request, is_at_risk } = sent.phase.clone() else { return };
        self.unanswered -= 1;
        sent.since = out.now();
        match verdict {
            Ok(()) if is_at_risk || !is_wanted => return self.remove(&id, quirks, out),
            Ok(()) => {
                sent.rejections = Backoff::default();
                self.last_epoch.0 += 1;
                self.set(&id, Accepted { epoch: self.last_epoch, idle_until: None }, out);
            }
            Err(reason) => {
                let until = out.now() + sent.rejections.next_delay();
                self.set(&id, Rejected { request, reason: Text::message(reason), until }, out);
                if is_at_risk {
                    self.ended(&id, quirks, out);
                }
            }
        }
        out.changed(Change::ApplicationAnswered(id));
    }

    /// The engine says that an application of this id is over. That may be old news of a predecessor, and nothing in
    /// the reply tells which. So the application is removed for certain, and added afresh if it has pods.
    pub fn ended(&mut self, id: &ApplicationId, quirks: Quirks, out: &mut Outbox) {
        let until = out.now() + quirks.removal_time;
        let phase = match self.phase(id).cloned() {
            Some(Adding { request, .. }) => Adding { request, is_at_risk: true },
            Some(Accepted { .. }) => return self.remove(id, quirks, out),
            Some(Removed { until: earlier }) => Removed { until: until.max(earlier) },
            Some(Rejected { .. }) | None => Removed { until },
        };
        self.set(id, phase, out);
    }

    /// A new configuration may have the queue that they lacked.
    pub fn retry_rejected(&mut self, out: &mut Outbox) {
        for (id, sent) in &self.sent.clone() {
            if let Rejected { request, reason, .. } = sent.phase.clone() {
                self.set(id, Rejected { request, reason, until: out.now() }, out);
            }
        }
    }

    fn remove(&mut self, id: &ApplicationId, quirks: Quirks, out: &mut Outbox) {
        // The removal itself makes news. Waiting longer each time ends any cycle of that news causing another removal.
        let (is_wanted, mut wait) = (self.is_wanted(id), quirks.removal_time);
        if let Some(sent) = self.sent.get_mut(id).filter(|_| is_wanted) {
            if sent.since + NATURAL_LIFE <= out.now() {
                sent.losses = Backoff::default();
            }
            wait = wait.max(sent.losses.next_delay());
        }
        self.set(id, Removed { until: out.now() + wait }, out);
        out.send(Request::RemoveApplication(id.clone()));
        out.changed(Change::ApplicationRemoved(id.clone()));
    }

    fn is_wanted(&self, id: &ApplicationId) -> bool {
        self.pods.get(id).is_some_and(|pods| pods.active > 0)
    }

    fn phase(&self, id: &ApplicationId) -> Option<&ApplicationPhase> {
        self.sent.get(id).map(|sent| &sent.phase)
    }

    fn set(&mut self, id: &ApplicationId, phase: ApplicationPhase, out: &mut Outbox) {
        let due = match phase {
            Adding { .. } => None,
            Accepted { idle_until, .. } => idle_until,
            Rejected { until, .. } | Removed { until } => Some(until),
        };
        due.inspect(|due| out.at(*due, Task::Application(id.clone())));
        self.sent.entry(id.clone()).or_default().phase = phase;
    }
}

fn age(pod: &Pod) -> Age {
    (pod.created, Reverse(pod.submission.as_ref().is_some_and(|own| !own.queue.is_empty())))
}
