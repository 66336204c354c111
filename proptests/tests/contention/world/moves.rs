//! What a history does to the cluster.

use std::time::Duration;

use alicorn_core::engine::Config;
use alicorn_core::invariants::Checker;
use alicorn_core::{Event, Kind};
use serde_json::json;

use super::{Onlookers, REST, World, node_name};
use crate::history::{LAST_QUEUE, Move, QueueState};
use crate::judge::Verdict;
use crate::manifests;
use crate::oracle::{Pod, State};
use crate::throttle::Throttle;

impl World {
    pub(super) fn apply(&mut self, step: &Move) -> Verdict {
        let running = Vec::from_iter(
            self.cluster.pods.iter().filter(|it| it.runs()).map(|it| it.name.clone()),
        );
        let pick = |number: usize| {
            running.get(running.len().checked_sub(1 + number % running.len().max(1))?)
        };
        let nodes = self.nodes.len();
        match step {
            Move::Submit(job) => drop(self.submit(job)),
            Move::SubmitTogether(jobs) => jobs.iter().for_each(|job| drop(self.submit(job))),
            Move::Finish(number) => {
                pick(*number).into_iter().for_each(|name| self.finish(name, "Succeeded"))
            }
            Move::Fail(number) => {
                pick(*number).into_iter().for_each(|name| self.finish(name, "Failed"))
            }
            Move::Hang(number) => {
                let Some(name) = pick(*number) else { return Ok(()) };
                let deadline = manifests::time(self.now.0 / 1000);
                self.edit(name, |pod| pod["metadata"]["deletionTimestamp"] = deadline.into());
                let pod = self.pod_mut(name).unwrap();
                pod.state = State::Stuck(pod.node().unwrap());
            }
            Move::AddNode(node) => self.add_node(*node),
            Move::ReplaceNode(number) => {
                let number = nodes - 1 - number % nodes;
                let node = self.decoder.node(&self.nodes[number].to_string()).unwrap();
                self.inbox.push_back(Event::NodeGone { name: node.name, uid: node.uid });
                self.run(3)?;
                self.nodes[number]["metadata"]["uid"] = self.uid().into();
                self.show_node(number);
            }
            Move::RefuseNextBind => self.refuses = true,
            Move::Throttle(seconds) => {
                self.throttle = Throttle::Armed(Duration::from_secs(*seconds))
            }
            Move::Nominate(number) => {
                self.delete("critical");
                self.cluster.nominated = None;
                self.run(0)?;
                let (node, mut pod) =
                    (nodes - 1 - number % nodes, manifests::foreign_pod("critical", [1, 0]));
                (pod["spec"]["priority"], pod["status"]) =
                    (9.into(), json!({"nominatedNodeName": node_name(node)}));
                self.cluster.nominated = Some(node);
                self.create(pod);
            }
            Move::Restart => self.restart(),
            Move::SubmitWhileStopped(job) => {
                let queue = self.open_queue(job.queue);
                self.set_queue_state(queue, QueueState::Stopped);
                self.submit(job);
                self.run(REST)?;
                self.set_queue_state(queue, QueueState::Active);
            }
            &Move::Drain { queue, by_removal, while_down } if self.open_queue(queue) == queue => {
                let state = if by_removal { QueueState::Removed } else { QueueState::Draining };
                self.set_queue_state(queue, state);
                if while_down {
                    self.restart();
                }
            }
            Move::Drain { .. } => {}
        }
        Ok(())
    }

    /// As a slow kubelet would, and so only between moves. Returns whether a pod has ended.
    pub(super) fn enforce_deadlines(&mut self) -> bool {
        let is_over =
            |pod: &&Pod| self.cluster.ends_at(pod).is_some_and(|it| it <= self.cluster.now);
        let over =
            Vec::from_iter(self.cluster.pods.iter().filter(is_over).map(|it| it.name.clone()));
        over.iter().for_each(|name| self.finish(name, "Failed"));
        !over.is_empty()
    }

    pub(super) fn set_queue_state(&mut self, queue: usize, state: QueueState) {
        self.cluster.queues[queue].state = state;
        self.config =
            Config::parse(&manifests::queues(&self.cluster.queues, self.past_usage.is_some()))
                .unwrap();
        self.inbox.push_back(Event::Configured(self.config.clone()));
    }

    pub(super) fn open_queue(&self, queue: usize) -> usize {
        if self.cluster.queues[queue].drains() { LAST_QUEUE } else { queue }
    }

    pub(super) fn restart(&mut self) {
        self.onlookers.iter_mut().for_each(Onlookers::restart);
        let saved = self.state.saved_queues();
        let drains = |pod: &Pod| self.cluster.queues[self.cluster.queue_of(pod)].drains();
        self.reach("a draining queue outlasts a restart", self.cluster.pods.iter().any(drains));
        (self.state, self.checker) =
            (alicorn_core::State::new().with_limits(self.limits), Checker::default());
        // Only a pod that has been bound tells a new process that its gang has started.
        let has_run = |job: &usize| {
            let prefix = format!("j{job:03}-");
            self.pods.iter().any(|(name, pod)| {
                name.starts_with(&prefix)
                    && pod["spec"]["nodeName"].is_string()
                    && pod["metadata"]["deletionTimestamp"].is_null()
            })
        };
        self.cluster.started.retain(has_run);
        self.inbox =
            [Event::Tick(self.now), Event::Configured(self.config.clone()), Event::Lead].into();
        self.inbox.extend(saved.map(|it| Event::QueuesRestored(it.into())));
        let kinds = || [Kind::Budgets].iter().chain(Kind::WORKLOADS).chain(Kind::REQUIRED).copied();
        self.inbox.extend(kinds().map(Event::ListStarted));
        let namespace = self.decoder.namespace(r#"{"metadata":{"name":"ns","uid":"ns"}}"#).unwrap();
        self.inbox.push_back(Event::NamespaceSeen(namespace.into()));
        self.inbox.push_back(Event::PolicySeen(
            self.decoder.budget(&manifests::budget().to_string()).unwrap(),
        ));
        (0..self.nodes.len()).for_each(|node| self.show_node(node));
        (0..self.pod_groups.len()).for_each(|group| self.show_pod_group(group));
        Vec::from_iter(self.pods.keys().cloned()).iter().for_each(|name| self.edit(name, |_| {}));
        self.inbox.extend(kinds().map(Event::ListFinished));
        // The status writer of a new process clears what it does not set again.
        self.nominations.values_mut().for_each(|node| *node = None);
    }
}
