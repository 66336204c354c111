//! Where Alicorn would differ from the scheduler in charge, whose binds it only sees.
//!
//! A [`Shadow`] keeps a [`State`] in which every waiting pod is withheld from the engine. Each question is a dry
//! run on a copy of that. No choice of Alicorn's own outlasts its question, so another good node changes no answer.

mod binds;
mod difference;
mod dry_run;
mod takeover;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use im::{OrdMap, OrdSet, Vector};

use crate::manifest::{Decoder, PlaceholderSettings};
use crate::model::{ApplicationId, Instant, Pod, PodUid, QueuePath, Text};
use crate::{Effect, Event, EventReason, Limits, State};
use binds::Judgement;
pub use difference::{Difference, DifferenceKind};
use dry_run::{DryRun, Placeholders, finish_work};
pub use takeover::Takeover;

/// The scheduler in charge has this long to do what Alicorn would do at once, such as to bind a gang's next member.
const PATIENCE: Duration = Duration::from_secs(10);
/// A difference that has ended is kept if it lasted this long. A shorter one only shows a slower scheduler.
const NOTABLE: Duration = Duration::from_secs(60);
/// Of the differences that have ended.
const KEPT: usize = 1000;

/// It takes the events that [`step`](crate::step) takes. A clone costs the same however much it knows.
#[derive(Clone)]
pub struct Shadow {
    /// It takes placeholders and waiting members of task groups for ordinary pods.
    state: State,
    /// The pods that `state` is not shown as they are.
    withheld: OrdMap<PodUid, Arc<Pod>>,
    /// What `state` has yet to be shown. The first is a bind, which is judged with what followed it.
    delayed: Vector<(Instant, Event)>,
    /// The delayed binds that have been reported with an earlier one of their gang.
    refused: OrdSet<PodUid>,
    /// The latest bind of a gang that was not whole yet.
    last_of_gang: Instant,
    placeholders: Placeholders,
    now: Instant,
    binds: u64,
    /// What each takeover has found, since the time that it gives.
    found: OrdMap<(DifferenceKind, PodUid), Instant>,
    present: Arc<[Difference]>,
    /// The latest first.
    past: Vector<Difference>,
}

impl Shadow {
    /// Placeholders that it would create are made with these settings, and read by a decoder of `decoder`'s.
    pub fn new(
        placeholders: PlaceholderSettings,
        decoder: impl Fn() -> Decoder + Send + Sync + 'static,
    ) -> Self {
        let mut state = State::new().with_limits(Limits::new(1 << 12, usize::MAX));
        state.observe(Event::Lead);
        Self {
            state,
            withheld: OrdMap::new(),
            delayed: Vector::new(),
            refused: OrdSet::new(),
            placeholders: Placeholders::new(placeholders, decoder),
            last_of_gang: Instant::default(),
            now: Instant::default(),
            binds: 0,
            found: OrdMap::new(),
            present: Arc::default(),
            past: Vector::new(),
        }
    }

    /// Takes a tick, a configuration, or what a list or a watch shows. Other events mean nothing to it.
    pub fn observe(&mut self, event: Event) {
        match event {
            Event::Tick(now) => self.now = self.now.max(now),
            Event::Lead | Event::Follow | Event::ShuttingDown | Event::QueuesRestored(_) => return,
            event if event.is_answer() => return,
            event => self.delayed.push_back((self.now, event)),
        }
        while let Some((at, event)) = self.delayed.front().cloned() {
            let bind = self.bind_in(&event);
            if bind.is_some() && self.now < self.last_of_gang.max(at) + PATIENCE {
                return;
            }
            self.show(Event::Tick(at));
            if let Some(bind) = bind.filter(|it| self.refused.remove(&it.pod.uid).is_none()) {
                match binds::judge(self, &bind, at) {
                    Judgement::Refusals(all) => {
                        all.into_iter().for_each(|it| self.refuse(it, &bind))
                    }
                    Judgement::GangIsBeingBound(last) => return self.last_of_gang = last,
                }
            }
            self.delayed.pop_front();
            self.show(event);
        }
    }

    /// What Alicorn would do if it took over now. That can take seconds, and so belongs on a clone.
    ///
    /// `queues` has each application's queue in the scheduler in charge. Without it, a pod is in the queue that it names.
    pub fn takeover(mut self, queues: Option<&BTreeMap<ApplicationId, QueuePath>>) -> Takeover {
        while let Some((_, event)) = self.delayed.pop_front() {
            self.show(event);
        }
        self.show(Event::Tick(self.now));
        let mut run = DryRun::new(self.state, self.placeholders);
        let mut pods = Vec::from_iter(self.withheld.values());
        // In the order of the API server's lists.
        pods.sort_by_key(|pod| (&pod.namespace, &pod.name));
        pods.into_iter().for_each(|pod| run.observe(Event::PodSeen(pod.clone())));
        Takeover::of(run, queues)
    }

    /// What every takeover finds for long enough is a difference.
    pub fn note(&mut self, takeover: &Takeover) {
        let Some(findings) = takeover.findings() else { return };
        let (now, earlier) = (takeover.at(), std::mem::take(&mut self.found));
        let mut present = Vec::new();
        for finding in findings {
            let since = earlier.get(&finding.key).copied().unwrap_or(now);
            self.found.insert(finding.key.clone(), since);
            let since = since + finding.after;
            present.extend(
                (since + PATIENCE <= now)
                    .then(|| Difference { since, ..finding.difference.clone() }),
            );
        }
        present.sort_by(|a, b| (a.since, a.kind, &a.pod).cmp(&(b.since, b.kind, &b.pod)));
        let was = std::mem::replace(&mut self.present, present.into());
        let stays = BTreeSet::from_iter(self.present.iter().map(Difference::key));
        for ended in was.iter().filter(|it| it.since + NOTABLE <= now && !stays.contains(&it.key()))
        {
            self.remember(Difference { until: Some(now), ..ended.clone() });
        }
    }

    /// Those that last, with the oldest first. Then those that have ended, with the latest first.
    pub fn differences(&self) -> impl Iterator<Item = &Difference> {
        self.present.iter().chain(&self.past)
    }

    /// How many binds of the scheduler in charge it has judged.
    pub fn binds(&self) -> u64 {
        self.binds
    }

    fn refuse(&mut self, refusal: Difference, judged: &binds::Bind) {
        self.refused.extend(Some(refusal.pod.uid.clone()).filter(|it| *it != judged.pod.uid));
        self.remember(refusal);
    }

    fn remember(&mut self, difference: Difference) {
        self.past.push_front(difference);
        self.past.truncate(KEPT.min(self.past.len()));
    }

    /// Only a pod that was seen waiting shows all its constraints.
    fn bind_in(&self, event: &Event) -> Option<binds::Bind> {
        let Event::PodSeen(bound) = event else { return None };
        let pod = self.withheld.get(&bound.uid).filter(|it| it.node.is_none())?;
        Some(binds::Bind { pod: as_ordinary(pod), node: bound.node.clone()? })
    }

    fn show(&mut self, event: Event) {
        self.binds += u64::from(self.bind_in(&event).is_some());
        match event {
            Event::PodSeen(pod) => self.show_pod(pod),
            Event::Tick(now) if now <= self.state.lifecycle.now() => return,
            event => {
                match &event {
                    Event::PodGone(uid) => drop(self.withheld.remove(uid)),
                    Event::ListStarted(crate::Kind::Pods) => self.withheld.clear(),
                    _ => {}
                }
                self.state.observe(event);
            }
        }
        // Quota preemption needs no waiting pod. Its writes get no answer, and so are not sent again.
        for effect in finish_work(&mut self.state) {
            if let Effect::Announce { pod, reason: EventReason::Preempted, message } = effect
                && let Some(pod) = self.state.pod(&pod.uid)
            {
                let eviction =
                    Difference::new(DifferenceKind::WouldEvict, pod, message, &self.state);
                self.remember(Difference { until: Some(eviction.since), ..eviction });
            }
        }
    }

    fn show_pod(&mut self, pod: Arc<Pod>) {
        let waits = pod.submission.is_some() && pod.node.is_none();
        match waits || pod.is_placeholder() {
            true => self.withheld.insert(pod.uid.clone(), pod.clone()),
            false => self.withheld.remove(&pod.uid),
        };
        self.state.observe(Event::PodSeen(match waits {
            true => Pod { is_withheld: true, ..without_task_groups(&pod) }.into(),
            false => as_ordinary(&pod),
        }));
    }
}

/// The scheduler in charge sees to its placeholders. Without their waiting members, Alicorn would remove them.
fn as_ordinary(pod: &Arc<Pod>) -> Arc<Pod> {
    if pod.is_placeholder() { without_task_groups(pod).into() } else { pod.clone() }
}

fn without_task_groups(pod: &Pod) -> Pod {
    let mut pod = pod.clone();
    if let Some(task) =
        pod.submission.as_mut().filter(|it| it.is_in_task_group()).map(Arc::make_mut)
    {
        (task.is_placeholder, task.task_group, task.task_groups) = (false, Text::default(), None);
    }
    pod
}
