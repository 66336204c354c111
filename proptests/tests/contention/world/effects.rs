//! Performs what the scheduler asks for, and has each decision judged.

use std::mem;

use alicorn_core::invariants::Invariant;
use alicorn_core::invariants::Invariant::*;
use alicorn_core::model::{NodeName, PodGroupStatus, PodRef, SavedState};
use alicorn_core::{
    Attempt, BindOutcome, Effect, Event, EventReason, SchedulingState, WaitReason, WriteOutcome,
};

use super::{World, node_number};
use crate::history::{self, Topology};
use crate::judge::{self, Verdict, require};
use crate::oracle::Pod;
use crate::throttle::Bind;

impl World {
    /// `is_first`: no preemption or bind of this step has come before.
    pub(super) fn perform(&mut self, effect: Effect, is_first: &mut bool) -> Verdict {
        let (outcome, seconds) = (WriteOutcome::Written, self.now.0 / 1000);
        match effect {
            Effect::Bind { attempt, pod, .. } if mem::take(&mut self.refuses) => {
                self.log.push(format!("  {seconds}: the bind of {pod} is refused"));
                // A bind ends its nomination, and it is out of the order while it backs off.
                self.nominations.insert(pod.name.to_string(), None);
                self.inbox.push_back(Event::BindAnswered {
                    attempt,
                    outcome: BindOutcome::Refused("no".into()),
                });
            }
            Effect::Bind { attempt, pod, .. } if !self.pods.contains_key(pod.name.as_str()) => {
                let outcome = BindOutcome::Refused("not found".into());
                self.inbox.push_back(Event::BindAnswered { attempt, outcome });
            }
            Effect::Bind { attempt, pod, node } => {
                *is_first = false;
                self.bind(attempt, pod, node)?;
            }
            Effect::Announce { pod, reason: EventReason::Preempted, message } => {
                self.log.push(format!("  {seconds}: {pod}: {message}"));
                let runs = self.pod_mut(pod.name.as_str()).is_some_and(|it| it.runs());
                if runs {
                    self.judge_victim(pod.name.as_str(), message.as_str())?;
                }
                let is_survivor = message.as_str().starts_with("Preempted with");
                self.reach("a survivor is evicted", is_survivor);
                self.victims.extend((runs && !is_survivor).then(|| pod.name.to_string()));
                self.evicted.extend(runs.then(|| pod.name.to_string()));
                self.reach("a member gives way", !runs);
            }
            Effect::MarkUnscheduled { pod, reason, message } => {
                self.log.push(format!("  {seconds}: {pod} waits: {message}"));
                if reason == WaitReason::Preempting {
                    self.judge_victims(pod.name.as_str(), mem::take(is_first))?;
                }
            }
            Effect::Save { pod, state } => {
                let annotation = state.map(|it| it.annotation(&pod.uid)).unwrap_or_default();
                if self.pods.contains_key(pod.name.as_str()) {
                    self.edit(pod.name.as_str(), |pod| {
                        pod["metadata"]["annotations"][SavedState::ANNOTATION] = annotation.into()
                    });
                }
            }
            Effect::Nominate { pod, node } => {
                drop(self.nominations.insert(pod.name.to_string(), node))
            }
            Effect::MarkDisrupted { attempt, .. } => {
                self.inbox.push_back(Event::EvictionAnswered { attempt, outcome })
            }
            Effect::DeletePod { attempt, pod } => {
                self.inbox.push_back(Event::EvictionAnswered { attempt, outcome });
                self.delete(pod.name.as_str());
            }
            Effect::CreatePlaceholder { attempt, placeholder }
                if !self.pods.contains_key(placeholder.originator.name.as_str()) =>
            {
                // The garbage collector deletes it at once.
                self.inbox.push_back(Event::CreationAnswered { attempt, outcome });
            }
            Effect::CreatePlaceholder { attempt, placeholder } => {
                let job = self.pod_mut(placeholder.originator.name.as_str()).unwrap().job;
                let members = self.cluster.pods.iter().filter(|it| it.job == job && it.waits());
                let is_needless = judge::has_no_placeholders(&self.cluster, job)
                    && members.count() == self.cluster.jobs[job].pods.len();
                require(!is_needless, NoNeedlessPlaceholder, || placeholder.name.to_string())?;
                self.inbox.push_back(Event::CreationAnswered { attempt, outcome });
                self.create_placeholder(&placeholder);
            }
            Effect::SetPodGroupStatus { group, status } => {
                let name = group.to_string().split_once('/').unwrap().1.into();
                self.statuses.insert(name, PodGroupStatus::clone(&status));
            }
            Effect::Announce { .. } => {}
            other => panic!("{other:?} has no cause in this world"),
        }
        Ok(())
    }

    fn bind(&mut self, attempt: Attempt, pod: PodRef, node: NodeName) -> Verdict {
        let seconds = self.now.0 / 1000;
        self.log.push(format!("  {seconds}: bind {pod} to {node}"));
        let (reference, name, mut cluster) = (pod.clone(), pod.name.as_str(), self.cluster.clone());
        cluster.pods.retain(|it| {
            it.node().is_some() || !self.nominations.contains_key(&it.name) || it.name == name
        });
        let is_unseen = |name: &str| {
            self.inbox
                .iter()
                .any(|it| matches!(it, Event::PodSeen(pod) if pod.name.as_str() == name))
        };
        cluster.pods.retain(|it| it.node().is_some() || it.name == name || !is_unseen(&it.name));
        let pod = cluster.pods.iter().find(|it| it.name == name).unwrap();
        judge::bind(&cluster, pod, node_number(&node), self.nominations.contains_key(name))?;
        let holders = self.holders.iter().filter(|(_, at)| *at == node_number(&node));
        for holder in Vec::from_iter(
            holders.filter_map(|(it, _)| cluster.pods.iter().find(|pod| pod.name == *it)),
        ) {
            let is_backfill = !self.nominations.contains_key(name)
                && judge::backfill(&cluster, pod, node_number(&node), holder)?;
            self.reach("a pod is backfilled", is_backfill);
        }
        let job = &cluster.jobs[pod.job];
        self.reach("minResources are met", job.traits.min_cores.is_some());
        self.reach("a member needs no placeholder", judge::has_no_placeholders(&cluster, pod.job));
        let is_alone = self.inbox.is_empty()
            && self.cluster.nominated.is_none()
            && !self.nominations.contains_key(name)
            && self.cluster.pods.iter().all(|it| it.name == name || it.runs() || it.is_stuck());
        if is_alone && self.limits.work_per_step == alicorn_core::Limits::default().work_per_step {
            judge::packing(&cluster, pod, node_number(&node))?;
        }
        self.reach("a lone pod gets a GPU", is_alone && pod.size[1] > 0);
        self.reach(
            "a gang gets a rack that it requires",
            cluster.jobs[pod.job].topology == Topology::Required,
        );
        self.count_on(name, node_number(&node));
        let bind = self.throttle.pass((attempt, reference, node), self.now);
        bind.into_iter().for_each(|bind| self.land(bind));
        Ok(())
    }

    /// Each of these pods that still exists must be in this state, on the node of its bind.
    pub(super) fn judge_throttled(
        &self,
        binds: &[Bind],
        invariant: Invariant,
        state: fn(NodeName) -> SchedulingState,
    ) -> Verdict {
        binds.iter().try_for_each(|(_, pod, node)| {
            let is =
                self.state.standings().find(|(it, _)| it.uid == pod.uid).map(|(_, state)| state);
            require(is.as_ref().is_none_or(|is| *is == state(node.clone())), invariant, || {
                format!("{pod} is {is:?}")
            })
        })
    }

    /// The message names the preemptor, if there is one.
    pub(super) fn judge_victim(&mut self, name: &str, message: &str) -> Verdict {
        let cluster = &self.cluster;
        let find = |name: &str| cluster.pods.iter().find(|it| it.name == name);
        let preemptor =
            message.strip_prefix("Preempted by ns/").and_then(|it| find(it.split(' ').next()?));
        let pod = find(name).unwrap();
        // No budget counts a pod whose bind has not been seen.
        let is_bound =
            self.state.standings().any(|(it, _)| it.name.as_str() == name && it.node.is_some());
        if is_bound || !cluster.jobs[pod.job].traits.has_budget {
            judge::victim(cluster, pod, preemptor)?;
        }
        let is_member =
            |it: &&Pod| it.job == pod.job && it.runs() && !self.evicted.contains(&it.name);
        let members =
            Vec::from_iter(cluster.pods.iter().filter(is_member).map(|it| it.name.clone()));
        let job = &cluster.jobs[pod.job];
        if cluster.queues[job.queue].options.whole_gang
            && job.least() > 1
            && members.len() == job.least()
        {
            self.survivors.extend(members);
        }
        let is_within = preemptor.is_some_and(|it| cluster.queue_of(it) == job.queue);
        self.reach("a pod preempts within its queue", is_within);
        Ok(())
    }

    /// The oracle knows the least harm for one pod, with nothing else under way.
    pub(super) fn judge_victims(&mut self, preemptor: &str, is_first: bool) -> Verdict {
        let names = mem::take(&mut self.victims);
        // It may have been deleted, with that news still on its way.
        let Some(pod) = self.pod_mut(preemptor).cloned() else { return Ok(()) };
        self.last_preemptor = self.last_preemptor.max(Some(pod.job));
        let is_single = self.cluster.jobs[pod.job].kind == history::Kind::Plain;
        self.reach(if is_single { "a pod preempts" } else { "a gang preempts" }, !names.is_empty());
        let cluster = &self.cluster;
        let is_quiet = cluster
            .pods
            .iter()
            .all(|it| names.contains(&it.name) || !self.evicted.contains(&it.name))
            && cluster.demands().iter().all(|it| it.least == 1)
            && self.inbox.is_empty()
            && self.throttle.held().is_empty()
            && self.throttled.is_empty();
        if !(is_first && is_single && is_quiet) {
            return Ok(());
        }
        judge::eviction(
            cluster,
            &pod,
            &Vec::from_iter(cluster.pods.iter().filter(|it| names.contains(&it.name))),
        )
    }
}
