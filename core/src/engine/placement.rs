//! The scheduling loop: wake what may fit, place the first ask that does, and say why the rest wait.

use super::Engine;
use super::allocations::Spot;
use super::backlog::{LaneKey, Status, Told};
use super::queues::Counting;
use crate::model::{QueuePath, ResourceName, narrow};
use crate::si::{AllocationKey, Fit, Holder, Reply, Shortage};

impl Engine {
    pub(super) fn has_scheduling_to_do(&self) -> bool {
        self.backlog.is_stirring(&self.nodes)
            || self.backlog.has_lanes_to_serve()
            || self.queues.is_strained()
    }

    pub(super) fn schedule(&mut self, fit: &mut impl Fit, replies: &mut Vec<Reply>) {
        if self.backlog.is_stirring(&self.nodes) {
            self.backlog.stir(&self.nodes, fit);
        } else if let Some((lane, ask)) = self.backlog.first_ready() {
            self.try_ask(&lane, &ask, fit, replies);
        } else if self.queues.is_strained() {
            self.withdraw_promise(replies);
        } else if let Some(lane) = self.backlog.first_reporting() {
            self.report(&lane, replies);
        }
    }

    fn try_ask(
        &mut self,
        lane: &LaneKey,
        ask: &AllocationKey,
        fit: &mut impl Fit,
        replies: &mut Vec<Reply>,
    ) {
        match self.queues.shortfall(&lane.queue, &lane.need.resources, Counting::Allocations) {
            Some((queue, _)) => self.backlog.set_status(lane, Status::Reporting, Some(queue)),
            None => match self.backlog.find_node(&lane.need, &self.nodes, fit) {
                // Finding a node may have woken a lane with a better claim to it.
                Some(_) if self.backlog.is_stirring(&self.nodes) => {}
                Some(node) => self.place(ask, node, replies),
                None => self.backlog.set_status(lane, Status::Reporting, None),
            },
        }
    }

    /// Tells the shim about one ask of a lane that does not fit, or puts the lane to sleep if all is said.
    fn report(&mut self, lane: &LaneKey, replies: &mut Vec<Reply>) {
        let request = &lane.need.resources;
        let Some((rank, told, key)) =
            self.backlog.first_ask(lane, &[Told::Nothing, Told::ShortOfQuota])
        else {
            let held_by = self.queues.shortfall(&lane.queue, request, Counting::Allocations);
            return self.backlog.set_status(lane, Status::Asleep, held_by.map(|(queue, _)| queue));
        };
        // The queue that blocks the lane outright comes first, since it is the one that must wake it.
        let mut countings = [Counting::Allocations, Counting::AllocationsAndPromises].into_iter();
        let Some((queue, resource)) =
            countings.find_map(|counting| self.queues.shortfall(&lane.queue, request, counting))
        else {
            self.queues.promise(&lane.queue, rank, &key, request);
            self.backlog.retell(lane, rank, told, Told::ShortOfNodes);
            return replies.push(Reply::Stuck { key, cause: Shortage::Nodes });
        };
        match self.backlog.first_ask(lane, &[Told::Nothing]) {
            Some((rank, told, key)) => {
                self.backlog.retell(lane, rank, told, Told::ShortOfQuota);
                replies.push(Reply::Stuck { key, cause: self.quota(lane, queue, resource) });
            }
            None => self.backlog.set_status(lane, Status::Asleep, Some(queue)),
        }
    }

    fn quota(&self, lane: &LaneKey, queue: QueuePath, resource: ResourceName) -> Shortage {
        let (max, taken) = self.queues.get(&queue).map_or((0, 0), |queue| queue.bound(&resource));
        let lacking = narrow(taken + lane.need.resources.get(&resource) - max);
        Shortage::Quota { queue, holder: Holder::Queue, resource, max: narrow(max), lacking }
    }

    fn withdraw_promise(&mut self, replies: &mut Vec<Reply>) {
        let Some(key) = self.queues.next_broken_promise() else { return };
        let Some(Spot::Pending { lane, rank }) =
            self.allocations.get(&key).map(|record| record.spot.clone())
        else {
            return;
        };
        self.queues.withdraw(&lane.queue, rank);
        self.backlog.retell(&lane, rank, Told::ShortOfNodes, Told::ShortOfQuota);
        self.backlog.set_status(&lane, Status::Ready, None);
        // A smaller ask may fit in what this one leaves.
        self.loosen(&lane.queue);
        if let Some((queue, resource)) = self.queues.shortfall(
            &lane.queue,
            &lane.need.resources,
            Counting::AllocationsAndPromises,
        ) {
            replies.push(Reply::Stuck { key, cause: self.quota(&lane, queue, resource) });
        }
    }
}
