//! What follows the last move of a history.

use std::collections::BTreeSet;

use alicorn_core::invariants::Invariant::*;
use serde_json::json;

use super::World;
use crate::history::{self, HALF_LIFE, Job, Traits};
use crate::judge::{Verdict, require};
use crate::oracle::{Cluster, Pod};

impl World {
    /// The oldest running pod ends again and again, and short pods of no higher priority keep coming.
    pub(super) fn stream(&mut self, queues: &[usize], deadline: Option<u64>) -> Verdict {
        self.delete("critical");
        self.cluster.nominated = None;
        let queues = Vec::from_iter(queues.iter().map(|it| self.open_queue(*it)));
        let jobs = self.cluster.jobs.len();
        let starving = |cluster: &Cluster| {
            cluster
                .demands()
                .iter()
                .find(|it| it.job < jobs && cluster.could_ever_fit(it))
                .map(|it| it.job)
        };
        let waiting = self.cluster.demands();
        let Some(priority) = waiting.iter().map(|it| self.cluster.jobs[it.job].priority).min()
        else {
            return Ok(());
        };
        // Each demand may have to wait until the cluster has drained twice.
        let cores: i32 = self.cluster.nodes.iter().map(|node| node.size[0]).sum();
        let most = (self.cluster.pods.len() + 2) * 2 * cores as usize;
        for (turn, queue) in queues.iter().cycle().take(most).enumerate() {
            if starving(&self.cluster).is_none() {
                self.reach("a job outlasts a stream of short pods", turn > 2);
                return Ok(());
            }
            while self.cluster.pods.iter().filter(|pod| pod.job >= jobs && pod.waits()).count() < 2
            {
                let traits = Traits { deadline, ..Traits::default() };
                self.submit(&Job { traits, ..Job::small(*queue, priority) });
                self.run(0)?;
            }
            let oldest =
                self.cluster.pods.iter().find(|pod| pod.runs()).map(|pod| pod.name.clone());
            oldest.inspect(|name| self.finish(name, "Succeeded"));
            // A queue that has used more waits until the others have caught up.
            self.run(if self.past_usage.is_some() && turn > most / 2 { HALF_LIFE / 2 } else { 3 })?;
        }
        let job = starving(&self.cluster);
        // Another queue's guarantee goes before a reservation, also if the stream claims it again and again.
        let has_claimed = |queue: &usize| {
            self.cluster.queues[*queue].guarantee[0].is_some()
                && self.last_preemptor.is_some_and(|it| {
                    it >= jobs + most / 2 && self.cluster.jobs[it].queue == *queue
                })
        };
        let job = job.filter(|job| {
            !queues.iter().filter(|it| **it != self.cluster.jobs[*job].queue).any(has_claimed)
        });
        require(job.is_none(), NobodyStarves, || {
            format!("job {job:?} still waits after {most} pods have ended")
        })
    }

    /// All pods go. A new process then finds one pod waiting in each queue, and must serve them by past usage.
    pub(super) fn contest(&mut self) -> Verdict {
        if self.past_usage.is_none() {
            return Ok(());
        }
        self.delete_own_pods()?;
        let (first, queues) =
            (self.cluster.jobs.len(), BTreeSet::from_iter((0..3).map(|it| self.open_queue(it))));
        queues.iter().for_each(|queue| drop(self.submit(&Job::small(*queue, 0))));
        self.restart();
        self.run(0)?;
        let capacity = |at: usize| self.cluster.nodes.iter().map(|it| it.size[at]).sum::<i32>();
        let share = |pod: &Pod| {
            let queue = self.cluster.queue_of(pod);
            let history::Queue { guarantee, max, .. } = self.cluster.queues[queue];
            let of = |at: usize| {
                let whole = guarantee[at].or(max[at]).unwrap_or(capacity(at)).max(1);
                self.past_usage.unwrap()[queue][at] / f64::from(whole)
            };
            of(0).max(of(1))
        };
        let served = self.cluster.pods.iter().filter(|it| it.job >= first && it.runs());
        let shares = Vec::from_iter(served.map(share));
        require(shares.is_sorted_by(|a, b| *a <= b + 0.01), PastUsageOrdersQueues, || {
            format!("queues are served with these shares: {shares:?}")
        })?;
        self.reach("past usage decides", !shares.is_sorted_by(|a, b| a + 0.1 > *b));
        self.delete_own_pods()?;
        self.run(11 * HALF_LIFE)?;
        let saved = json!(self.state.saved_queues());
        require(saved.get("usage").is_none(), PastUsageIsForgotten, || saved.to_string())
    }

    pub(super) fn delete_own_pods(&mut self) -> Verdict {
        self.refuses = false;
        while let Some(pod) = self.cluster.pods.first().cloned() {
            self.delete(&pod.name);
        }
        self.run(1)
    }
}
