//! Whom an ask may preempt: guarantees, fences and priorities.

use std::cell::RefCell;
use std::collections::BTreeMap;

use smallvec::SmallVec;

use crate::engine::config::policy::PreemptionPolicy;
use crate::engine::ledger::{Ledger, Limit, PriorityOffset, Queue, Queues, Tracker};
use crate::engine::pending::AskClass;
use crate::engine::room::Room;
use crate::meter::Visit;
use crate::model::{Amount, QueuePath, ResourceName, Resources, narrow};
use crate::si::{LimitOwner, PendingReason};

pub enum VictimScope<'a> {
    /// Whatever is on the required node, up to this priority.
    OnNode(i32),
    /// With the lowest queue whose guarantee gives the right.
    InLeaves(&'a QueuePath, Leaves<'a>),
    /// What has less than this priority in the ask's own leaf.
    InOwnLeaf(&'a QueuePath, i32),
}

/// The leaves that the ask may take from. There may be thousands, so each is looked at only when it comes up.
pub struct Leaves<'a> {
    queues: &'a Queues,
    /// The queues above the ask whose siblings it may take from, each with the ask's priority outside it.
    own: SmallVec<[(&'a QueuePath, &'a Queue, i32); 4]>,
    takes_any_priority: bool,
    known: RefCell<BTreeMap<QueuePath, Option<LeafScope>>>,
}

/// Between the ask and one leaf. Priorities are compared in the lowest queue that holds both.
#[derive(Clone, Copy)]
struct LeafScope {
    ask_priority: i32,
    offset: PriorityOffset,
    /// The queues from the leaf up to just below that one.
    depth: usize,
}

impl<'a> VictimScope<'a> {
    /// Of an ask with this priority that lacks these resources. `None` if it has no right to preempt.
    /// `member` is its size, or nothing if any member of its gang will do.
    pub fn of(
        room: &Room<'a>,
        priority: i32,
        member: &Resources,
        lacking: &[ResourceName],
    ) -> Option<Self> {
        let (ledger, class) = (room.ledger(), room.class);
        class.preemption_delay(ledger)?;
        if class.needs.required_node.is_some() {
            let refusal =
                ledger.refusals(&class.chain, &class.needs.resources, Tracker::taken).next();
            return refusal.is_none().then_some(Self::OnNode(priority));
        }
        victims_could_help(ledger, class).then_some(())?;
        let (queues, mut own) = (ledger.queues(), SmallVec::new());
        let (mut ask_priority, mut guaranteed_in) = (priority, None);
        for (path, queue @ Queue { policy, .. }) in queues.lineage(&class.chain.queue) {
            let request = request_in(room, member, path);
            let asked = |(it, _): &(&ResourceName, &Amount)| request.get(it) > 0;
            let exceeds = |(it, bound): (_, &Amount)| queue.expected(it) + request.get(it) > *bound;
            let held = if policy.guaranteed.is_empty() {
                Resources::default()
            } else {
                only_held_in(room, path)
            };
            let exceeds_guarantee =
                |(it, bound): (_, &Amount)| exceeds((it, &(bound + held.get(it))));
            // If only the filters are in its way, all that it asks for counts.
            let counts = |(it, _): &(_, _)| lacking.is_empty() || lacking.contains(*it);
            let guarantees = || policy.guaranteed.iter().filter(asked);
            if policy.properties.preemption == PreemptionPolicy::Fence
                || guarantees().filter(counts).any(exceeds_guarantee)
                || policy.max.resources.iter().filter(asked).any(exceeds)
            {
                break;
            }
            // A guarantee holds against what is outside the queue. Between its children it would decide nothing.
            guaranteed_in =
                guaranteed_in.or(guarantees().any(|it| !exceeds_guarantee(it)).then_some(path));
            ask_priority = queue.priority_outside(ask_priority);
            own.extend(guaranteed_in.map(|_| (path, queue, ask_priority)));
        }
        let takes_any_priority = class.chain.options.preempts_any_priority == Some(true);
        let leaves = Leaves { queues, own, takes_any_priority, known: RefCell::default() };
        Some(Self::InLeaves(guaranteed_in?, leaves))
    }

    /// `None` unless the ask's queue allows that.
    pub fn within_queue(room: &Room<'a>, priority: i32) -> Option<Self> {
        let AskClass { chain, needs, .. } = room.class;
        let may = chain.options.preempts_within_queue == Some(true)
            && needs.required_node.is_none()
            && !chain.limits.iter().any(Limit::is_stop);
        may.then_some(Self::InOwnLeaf(&chain.queue, priority))
    }

    /// Whether its right holds against what only waits in this leaf, and against the room that is kept for that.
    pub fn prevails_over(&self, leaf: &QueuePath, queues: &Queues) -> bool {
        match self {
            Self::OnNode(_) => true,
            Self::InOwnLeaf(..) => false,
            Self::InLeaves(own, _) => queues.lineage(leaf).all(|(above, _)| above != *own),
        }
    }

    /// If it includes such a pod: how many queues, from the leaf up, have their guarantee respected.
    pub fn guarded(&self, leaf: &QueuePath, priority: i32) -> Option<usize> {
        match self {
            Self::OnNode(highest) => (priority <= *highest).then_some(0),
            Self::InOwnLeaf(own, above) => (leaf == *own && priority < *above).then_some(0),
            Self::InLeaves(_, leaves) => {
                let LeafScope { ask_priority, offset, depth } = leaves.get(leaf)?;
                (leaves.takes_any_priority || offset.apply(priority) <= ask_priority)
                    .then_some(depth)
            }
        }
    }
}

impl Leaves<'_> {
    fn get(&self, leaf: &QueuePath) -> Option<LeafScope> {
        let known = self.known.borrow().get(leaf).copied();
        known.unwrap_or_else(|| {
            *self.known.borrow_mut().entry(leaf.clone()).or_insert(self.find(leaf))
        })
    }

    fn find(&self, leaf: &QueuePath) -> Option<LeafScope> {
        let policy = self.queues.get(leaf)?.policy.properties.preemption;
        (policy != PreemptionPolicy::Disabled).then_some(())?;
        let mut below = SmallVec::<[_; 4]>::new();
        for (path, queue) in self.queues.lineage(leaf).take_while(|(_, it)| it.has_surplus()) {
            below.push(&queue.policy.properties);
            if let Some(&(own, _, ask_priority)) =
                self.own.iter().find(|(_, it, _)| it.parent == queue.parent)
            {
                let offset =
                    below.iter().rev().fold(PriorityOffset::NONE, |offset, it| offset.after(it));
                return (own != path).then_some(LeafScope {
                    ask_priority,
                    offset,
                    depth: below.len(),
                });
            }
        }
        None
    }
}

/// A gang preempts only if it has a right to room for all its members. With members to spare, that is the least that
/// it could need, but no less than the `member` that is being planned.
fn request_in(room: &Room<'_>, member: &Resources, path: &QueuePath) -> Resources {
    let Some(gang) = room.gang else { return room.class.needs.resources.clone() };
    let least =
        gang.least(|it| room.ledger().queues().lineage(&it.queue).any(|(above, _)| above == path));
    let more =
        member.iter().map(|(it, amount)| (it.clone(), narrow((amount - least.get(it)).max(0))));
    least.plus(&more.collect())
}

/// What other gangs hold in the queue while they wait. They do not run, so it uses up none of the guarantee.
fn only_held_in(room: &Room<'_>, path: &QueuePath) -> Resources {
    let queues = room.ledger().queues();
    let is_below = |leaf| queues.lineage(leaf).any(|(above, _)| above == path);
    let gangs =
        room.partition.pending().gangs().partial().inspect(|_| room.charge(Visit::Glance, 2));
    let rivals = gangs.filter(|(name, gang)| room.is_rival_of(name, gang));
    let mut held = Resources::default();
    for (_, gang) in
        rivals.filter(|(_, it)| it.first_class().is_some_and(|it| is_below(&it.chain.queue)))
    {
        room.charge(Visit::Glance, gang.placed.len());
        let members = gang.placed.values().filter(|it| it.is_active());
        let members =
            members.filter(|it| it.owner.as_ref().is_some_and(|it| is_below(&it.chain.queue)));
        members.for_each(|it| held += &it.allocation.resources);
    }
    held
}

/// The guarantees that it is expected to stay within, each raised by what other gangs only hold.
pub fn guarantees_kept(room: &Room<'_>) -> Vec<(QueuePath, ResourceName, Amount)> {
    let mut kept = Vec::new();
    for (path, queue) in room.ledger().queues().lineage(&room.class.chain.queue) {
        let request = request_in(room, &room.class.needs.resources, path);
        let held = only_held_in(room, path);
        for (resource, guarantee) in &queue.policy.guaranteed {
            let (asked, most) = (request.get(resource), guarantee + held.get(resource));
            if asked > 0 && queue.expected(resource) + asked <= most {
                kept.push((path.clone(), resource.clone(), most));
            }
        }
    }
    kept
}

/// Victims in other queues free nothing of `maxapplications`, or of a user's or group's limit.
pub fn victims_could_help(ledger: &Ledger, class: &AskClass) -> bool {
    let mut refusals = ledger.refusals(&class.chain, &class.needs.resources, Tracker::taken);
    refusals.all(|(_, it)| matches!(it, PendingReason::Quota { holder: LimitOwner::Queue, .. }))
}
