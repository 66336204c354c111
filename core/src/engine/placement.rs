//! The scheduling loop: wake what may fit, place the first ask that does, and say why the rest wait.

use super::Engine;
use super::accounts::{Account, Counting};
use super::allocations::Spot;
use super::lane::{LaneKey, Rank, Status, Told};
use crate::si::{AllocationKey, Fit, PendingReason, Reply};

impl Engine {
    /// What holds an ask at this moment, or `None` if it is no ask.
    pub fn shortage(&self, key: &AllocationKey) -> Option<PendingReason> {
        let record = self.allocations.get(key)?;
        match &record.spot {
            Spot::Placed(..) | Spot::Choosing | Spot::Inheriting => None,
            Spot::Claiming(node) => Some(PendingReason::Victims { node: node.clone() }),
            Spot::Pending => {
                let (lane, (_, rank)) = record.filing(self.owner(&record.allocation)?);
                let limit = match self.backlog.lane(&lane)?.told(rank)? {
                    Told::ShortOfNodes => self.limit_reached(&lane, Counting::Kept),
                    Told::Nothing | Told::ShortOfQuota => self.bar_to_promise(&lane, rank),
                };
                Some(limit.map_or(PendingReason::Nodes, |(_, shortage)| shortage))
            }
        }
    }

    pub(super) fn has_scheduling_to_do(&self) -> bool {
        self.backlog.is_stirring(&self.nodes)
            || self.backlog.has_lanes_to_serve()
            || self.accounts.is_strained()
    }

    pub(super) fn schedule(&mut self, fit: &mut impl Fit, replies: &mut Vec<Reply>) {
        if self.backlog.is_stirring(&self.nodes) {
            self.backlog.stir(&self.nodes, fit);
        } else if let Some(lane) = self.first_ready_lane() {
            self.try_lane(&lane, fit, replies);
        } else if self.accounts.is_strained() {
            self.withdraw_promise(replies);
        } else if let Some(lane) = self.backlog.first_reporting() {
            self.report(&lane, replies);
        }
    }

    /// The lowest account, from the leaf up, that has no headroom for the lane's asks.
    pub(super) fn limit_reached(
        &self,
        lane: &LaneKey,
        counting: Counting,
    ) -> Option<(Account, PendingReason)> {
        let mut shortages = self.accounts.shortages(&lane.gate, &lane.need.resources, counting);
        let on_gang = (counting == Counting::Kept).then(|| self.limit_on_gang(lane)).flatten();
        on_gang.or_else(|| shortages.next().map(|(account, shortage)| (account.clone(), shortage)))
    }

    pub(super) fn head(&self, lane: &LaneKey) -> Option<AllocationKey> {
        Some(self.backlog.lane(lane)?.head()?.1.clone())
    }

    fn try_lane(&mut self, lane: &LaneKey, fit: &mut impl Fit, replies: &mut Vec<Reply>) {
        if self.awaits_members(lane) {
            return self.put_to_sleep(lane, None);
        }
        if let Some((account, _)) = self.limit_reached(lane, Counting::Kept) {
            self.unreserve(lane);
            return self.backlog.set_status(lane, Status::Reporting, Some(account));
        }
        if self.try_gang(lane, fit, replies) {
            return;
        }
        match self.backlog.find_node(&lane.need, &self.nodes, fit).zip(self.head(lane)) {
            // Finding a node may have woken a lane with a better claim to it.
            Some(_) if self.backlog.is_stirring(&self.nodes) => {}
            Some((node, ask)) => {
                self.relieve(lane);
                self.place(&ask, node, replies);
            }
            None => self.backlog.set_status(lane, Status::Reporting, None),
        }
    }

    /// Why the ask may not be called short of nodes. A limit that bars it outright comes first: that one must wake it.
    fn bar_to_promise(&self, lane: &LaneKey, rank: Rank) -> Option<(Account, PendingReason)> {
        let mut countings = [Counting::Kept, Counting::Promises(rank.application)].into_iter();
        countings.find_map(|counting| self.limit_reached(lane, counting))
    }

    /// Tells the shim about one ask of a lane that does not fit, or puts the lane to sleep if all is said.
    fn report(&mut self, key: &LaneKey, replies: &mut Vec<Reply>) {
        let Some(lane) = self.backlog.lane(key) else { return };
        let Some((rank, told, ask)) = lane.first(&[Told::Nothing, Told::ShortOfQuota]) else {
            let held_by = self.limit_reached(key, Counting::Kept);
            return self.put_to_sleep(key, held_by.map(|(account, _)| account));
        };
        let Some((account, cause)) = self.bar_to_promise(key, rank) else {
            self.accounts.promise(&key.gate, rank, &ask, &key.need.resources);
            self.backlog.edit(key, |lane| lane.retell(rank, told, Told::ShortOfNodes));
            return replies.push(Reply::Stuck { key: ask, cause: PendingReason::Nodes });
        };
        match lane.first(&[Told::Nothing]) {
            Some((rank, told, ask)) => {
                self.backlog.edit(key, |lane| lane.retell(rank, told, Told::ShortOfQuota));
                replies.push(Reply::Stuck { key: ask, cause });
            }
            None => self.put_to_sleep(key, Some(account)),
        }
    }

    fn withdraw_promise(&mut self, replies: &mut Vec<Reply>) {
        let Some(key) = self.accounts.next_broken_promise() else { return };
        let Some(record) = self.allocations.get(&key) else { return };
        let Some(owner) = self.owner(&record.allocation) else { return };
        let (lane, (_, rank)) = record.filing(owner);
        self.accounts.withdraw(&lane.gate, rank);
        self.backlog.edit(&lane, |lane| lane.retell(rank, Told::ShortOfNodes, Told::ShortOfQuota));
        self.backlog.set_status(&lane, Status::Ready, None);
        // A smaller ask may fit in what this one leaves.
        self.backlog.loosen(&lane.gate.accounts);
        if let Some((_, cause)) = self.bar_to_promise(&lane, rank) {
            replies.push(Reply::Stuck { key, cause });
        }
    }
}
