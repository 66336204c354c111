//! A PodGroup whose `minResources` are more than its present pods ask for, as when a Spark driver comes alone.
//!
//! Its first pod waits until that much is free under each limit and in the cluster. Nothing says what its later pods
//! look like, so it is a sum over the nodes. What a group that has started has yet to take is not free for the next.

use super::{Room, Usage};
use crate::engine::ledger::{Ledger, Limit, LimitReached};
use crate::engine::pending::{AskClass, Demand, Holder, Place};
use crate::meter::Visit;
use crate::model::{QueuePath, Resources};
use crate::si::{LimitOwner, MinResources};

/// The `minResources` of a group that has not started.
pub struct Untaken<'a, 'b> {
    room: &'b Room<'a>,
    demand: Demand,
    /// Outside a queue whose guarantee covers it all, its pods can preempt for what is not free.
    guaranteed_in: Option<&'a QueuePath>,
}

impl<'a, 'b> Untaken<'a, 'b> {
    pub fn of(room: &'b Room<'a>) -> Option<Self> {
        let (ledger, class) = (room.ledger(), room.class);
        let least = &not_started(class, ledger)?.resources;
        let resources = Some(room.size()).filter(|size| !least.fits_in(size))?.upper(least);
        let bounds =
            |path| ledger.queues().get(path).into_iter().flat_map(|it| &it.policy.guaranteed);
        let mut lineage = ledger.queues().lineage(&class.chain.queue);
        let guaranteed =
            lineage.find(|(path, _)| bounds(path).any(|(it, _)| resources.get(it) > 0));
        let guaranteed = guaranteed.filter(|(path, queue)| {
            let wanted = resources.plus(&of_others(room, |leaf, _| {
                ledger.queues().lineage(leaf).any(|(above, _)| above == *path)
            }));
            class.preemption_delay(ledger).is_some()
                && bounds(path).all(|(it, most)| {
                    resources.get(it) == 0 || queue.expected(it) + wanted.get(it) <= *most
                })
        });
        let demand = Demand { resources, applications: 0 };
        Some(Self { room, demand, guaranteed_in: guaranteed.map(|(path, _)| path) })
    }

    /// Whether the nodes that are not cordoned would have it, if every pod left that is expected to.
    pub fn could_ever_fit(&self) -> bool {
        let ledger = self.room.ledger();
        let usage = ledger.cluster_limit().and_then(|it| ledger.tracker(it));
        self.room.charge(Visit::Glance, ledger.nodes().len());
        let cordoned = ledger.nodes().values().filter(|it| !it.schedulable);
        let open =
            cordoned.fold(ledger.capacity().clone(), |rest, it| rest.minus(&it.attainable()));
        usage.is_some_and(|it| self.demand.resources.fits_in(&open.minus(&it.permanent)))
    }

    pub fn raise(&self, demands: &mut Vec<(&'a Limit, Demand)>) {
        demands.extend(self.room.ledger().cluster_limit().map(|it| (it, Demand::default())));
        demands.retain(|(limit, demand)| self.applies_to(limit) || *demand != Demand::default());
        for (_, demand) in demands.iter_mut().filter(|(limit, _)| self.applies_to(limit)) {
            demand.resources = self.demand.resources.clone();
        }
    }

    pub fn limit_reached(&self) -> Option<LimitReached> {
        let (room, ledger) = (self.room, self.room.ledger());
        let limits = room.class.chain.limits.iter().chain(ledger.cluster_limit());
        let outranked = self.outranked();
        let left = |limit: &Limit, usage| {
            let mut usage = self.with_others(limit, room.without_displaced(limit, usage));
            if limit.owner == LimitOwner::Queue {
                usage.taken -= &outranked;
            }
            usage
        };
        limits.filter(|limit| self.applies_to(limit)).find_map(|limit| {
            let usage = left(limit, room.in_use(limit));
            if let Some(reason) = usage.refusal(&self.with_every_resource(limit), &self.demand) {
                let reason = reason.for_gang(&self.demand.resources);
                let is_cluster = ledger.cluster_limit() == Some(limit);
                return Some((
                    limit.clone(),
                    if is_cluster { reason.in_cluster() } else { reason },
                ));
            }
            let (holder, _) = room.respected_at(Place::Limit(limit.clone())).next()?;
            let usage = left(limit, room.under(limit));
            let first = room.partition.pending().ask_of(holder, ledger)?.allocation.pod();
            usage.refusal(limit, &self.demand).map(|_| (limit.clone(), limit.set_aside_for(first)))
        })
    }

    /// With what the groups that have started have yet to take.
    pub fn with_others(&self, limit: &Limit, mut usage: Usage) -> Usage {
        let is_cluster = self.room.ledger().cluster_limit() == Some(limit);
        if self.applies_to(limit) {
            usage.taken += &of_others(self.room, |_, limits| is_cluster || limits.contains(limit));
        }
        usage
    }

    /// What lower priorities use of its own queue, if its pods can preempt those.
    fn outranked(&self) -> Resources {
        let (ledger, class) = (self.room.ledger(), self.room.class);
        let may_preempt = class.chain.options.preempts_within_queue == Some(true)
            && class.preemption_delay(ledger).is_some();
        let Some(ask) = self.room.ask().filter(|_| may_preempt) else {
            return Resources::default();
        };
        let applications =
            ledger.queues().get(&class.chain.queue).into_iter().flat_map(|it| &it.applications);
        let keys =
            applications.filter_map(|id| ledger.applications().get(id)).flat_map(|it| &it.keys);
        let gangs = self.room.partition.pending().gangs();
        (keys.inspect(|_| self.room.charge(Visit::Glance, 4)))
            .filter_map(|key| ledger.allocations().get(key))
            .filter(|it| it.node().is_some() && it.allocation.priority < ask.allocation.priority)
            // What a gang only holds is counted with those that give way.
            .filter(|it| it.allocation.gang.as_ref().is_none_or(|it| !gangs.is_partial(&it.name)))
            .fold(Resources::default(), |sum, it| sum.plus(&it.allocation.resources))
    }

    fn applies_to(&self, limit: &Limit) -> bool {
        self.guaranteed_in.is_none_or(|path| limit.queue.as_str().len() >= path.as_str().len())
    }

    /// A resource that a max leaves out has no bound, but one that no node lists is not there.
    fn with_every_resource(&self, limit: &Limit) -> Limit {
        let mut limit = limit.clone();
        if self.room.ledger().cluster_limit() == Some(&limit) {
            let max = &mut std::sync::Arc::make_mut(&mut limit.max).resources;
            for (resource, _) in self.demand.resources.iter() {
                max.entry(resource.clone()).or_insert(0);
            }
        }
        limit
    }
}

/// Whether the ask takes what its group was started with, and the holder only waits to start.
pub fn goes_before(room: &Room<'_>, holder: &Holder) -> bool {
    let (ledger, own) = (room.ledger(), room.class.min_resources.as_ref());
    own.is_some_and(|it| ledger.started_groups().untaken().contains_key(&it.group))
        && room
            .partition
            .pending()
            .class_of(holder)
            .is_some_and(|it| not_started(it, ledger).is_some())
}

fn not_started<'a>(class: &'a AskClass, ledger: &Ledger) -> Option<&'a MinResources> {
    class.min_resources.as_deref().filter(|it| !ledger.started_groups().contains(&it.group))
}

/// What the started groups have yet to take, of those whose leaf and limits `count`.
fn of_others(room: &Room<'_>, count: impl Fn(&QueuePath, &[Limit]) -> bool) -> Resources {
    let all = room.ledger().started_groups().untaken();
    room.charge(Visit::Glance, 2 * all.len());
    let counted = all.values().filter(|(_, chain)| count(&chain.queue, &chain.limits));
    counted.fold(Resources::default(), |sum, (untaken, _)| sum.plus(untaken))
}
