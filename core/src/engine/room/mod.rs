//! The room that one class or gang may take: what is free, less what is set aside for those that it may not pass.
//!
//! An ask passes a reservation by a higher priority, or by being ahead of the holder in the order. The order changes as
//! room drains, so being ahead counts only for an ask that came before the reservation, and only until the reservation
//! has first kept its class out. So the holder's wait has an end.

mod backfill;
mod min_resources;

use std::cell::{Cell, OnceCell, RefCell};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use crate::engine::decision::Decision;
use crate::engine::filters::Filters;
use crate::engine::ledger::{Ledger, Limit, LimitReached, NodeRecord, Record};
use crate::engine::partition::Partition;
use crate::engine::pending::{AskClass, AskRank, Demand, Gang, Grant, Holder, Place, PlaceInLine};
use crate::engine::pending::{Reservation, Update, first_admitting};
use crate::engine::set_aside::set_aside;
use crate::meter::{Meter, Visit};
use crate::model::{Instant, NodeName, Resources, Text, narrow};
use crate::si::PendingReason;
pub use backfill::earliest_start;
pub use min_resources::Untaken;

pub struct Room<'a> {
    pub partition: &'a Partition,
    pub class: &'a AskClass,
    /// Unless that has been satisfied.
    pub gang: Option<&'a Gang>,
    pub holder: Holder,
    place_in_line: OnceCell<Option<PlaceInLine>>,
    is_ahead_of: RefCell<BTreeMap<Holder, bool>>,
    earliest_starts: RefCell<BTreeMap<Holder, Instant>>,
    /// The latest reservation that it has been found not to pass.
    waits_behind: Cell<Grant>,
    meter: Cell<Meter>,
}

/// What is in use under a limit, with what is set aside there.
#[derive(Clone, Default)]
pub struct Usage {
    pub taken: Resources,
    pub running: u64,
}

impl Usage {
    pub fn refusal(&self, limit: &Limit, demand: &Demand) -> Option<PendingReason> {
        let others = demand.applications.checked_sub(1).map(|more| self.running + more);
        limit.refusal(&demand.resources, others, &self.taken)
    }
}

impl<'a> Room<'a> {
    pub fn of(partition: &'a Partition, class: &'a AskClass) -> Self {
        let gang = partition.pending().gangs().of(class);
        let name = class.gang.clone().filter(|_| gang.is_some());
        let holder = name.map_or_else(|| Holder::Class(class.clone()), Holder::Gang);
        let (place_in_line, is_ahead_of, earliest_starts, waits_behind, meter) = Default::default();
        Self {
            partition,
            class,
            gang,
            holder,
            place_in_line,
            is_ahead_of,
            earliest_starts,
            waits_behind,
            meter,
        }
    }

    pub fn ledger(&self) -> &'a Ledger {
        self.partition.ledger()
    }

    /// The work of all that it has been asked.
    pub fn meter(&self) -> Meter {
        self.meter.get()
    }

    pub fn charge(&self, visit: Visit, count: usize) {
        let mut meter = self.meter.get();
        meter.charge(visit, count);
        self.meter.set(meter);
    }

    pub fn reservation(&self) -> Option<&'a Reservation> {
        self.partition.pending().reservations().of(&self.holder)
    }

    /// What the gang, or else one ask, needs under each limit, from the leaf up.
    pub fn demands(&self) -> Vec<(&'a Limit, Demand)> {
        let mut demands = self.gang.map_or_else(|| self.demands_of_one().collect(), Gang::demands);
        match Untaken::of(self) {
            Some(untaken) => untaken.raise(&mut demands),
            None => demands.extend(self.demand_in_cluster()),
        }
        demands
    }

    /// What the gang, or else one ask, takes of the nodes.
    pub fn size(&self) -> Resources {
        self.gang.map_or_else(|| self.class.needs.resources.clone(), |gang| gang.least(|_| true))
    }

    /// The lowest limit that has no headroom for the gang, or else for one ask.
    pub fn limit_reached(&self) -> Option<LimitReached> {
        let refusal = |(limit, demand): (&Limit, Demand)| {
            Some((limit.clone(), self.refusal(limit, &demand)?))
        };
        let reached = match self.gang {
            Some(gang) => gang.demands().into_iter().find_map(refusal),
            None => self.demands_of_one().find_map(refusal),
        };
        // On a cluster that is simply full it lacks nodes, and that is what autoscalers must hear.
        let is_free = |(limit, demand): &(&Limit, Demand)| {
            self.in_use(limit).refusal(limit, demand).is_none()
        };
        reached
            .or_else(|| Untaken::of(self)?.limit_reached())
            .or_else(|| self.demand_in_cluster().filter(is_free).and_then(refusal))
    }

    /// Why the ask may not be reported as unschedulable. A limit that bars it outright comes first: that must wake it.
    pub fn limit_on_scale_up(&self, rank: AskRank) -> Option<LimitReached> {
        let scale_up = self.partition.pending().scale_up();
        self.limit_reached().or_else(|| scale_up.limit_reached(self.class, rank, self.ledger()))
    }

    pub fn refusal(&self, limit: &Limit, demand: &Demand) -> Option<PendingReason> {
        if let Some(reason) = self.in_use(limit).refusal(limit, demand) {
            return Some(if self.gang.is_some() {
                reason.for_gang(&demand.resources)
            } else {
                reason
            });
        }
        let pending = self.partition.pending();
        let (holder, _) = self.respected_at(self.place(|| Place::Limit(limit.clone()))?).next()?;
        self.under(limit).refusal(limit, demand)?;
        Some(limit.set_aside_for(pending.ask_of(holder, self.ledger())?.allocation.pod()))
    }

    pub fn under(&self, limit: &Limit) -> Usage {
        let Usage { taken, running } = self.in_use(limit);
        let holds = Vec::from_iter(self.respected_at(Place::Limit(limit.clone())));
        let maxima = limit.max.resources.iter();
        let free = maxima.clone().map(|(it, max)| (it.clone(), narrow(max - taken.get(it))));
        let mut total = Resources::default();
        holds.iter().for_each(|(_, demand)| total += &demand.resources);
        let mut total = maxima.map(|(it, _)| (it.clone(), narrow(total.get(it)))).collect();
        if let ([_], Some(tracker)) = (holds.as_slice(), self.ledger().tracker(limit)) {
            total =
                set_aside(&total, &free.collect(), tracker.sizes.iter().map(|(it, n)| (it, *n)));
        }
        // An application takes one place under `maxapplications`, however many of its classes have reserved one.
        let application = |holder| {
            self.partition.pending().ask_of(holder, self.ledger())?.allocation.application.as_ref()
        };
        let mut starting = holds.iter().filter(|(_, demand)| demand.applications > 0).peekable();
        let mut counted = BTreeSet::from_iter(starting.peek().map(|_| application(&self.holder)));
        let starting: u64 = starting
            .map(|(holder, it)| it.applications - u64::from(!counted.insert(application(holder))))
            .sum();
        Usage { taken: taken.plus(&total), running: running + starting }
    }

    /// Less the members that would give way.
    pub fn without_displaced(&self, limit: &Limit, mut usage: Usage) -> Usage {
        let is_cluster = self.ledger().cluster_limit() == Some(limit);
        let members = self.displaceable().flat_map(|it| it.placed.values());
        let under = members.filter(|it| is_cluster || it.is_under(limit));
        under.for_each(|it| usage.taken -= &it.allocation.resources);
        usage
    }

    pub fn on(&self, name: &NodeName, node: &NodeRecord) -> Resources {
        let free = node.available().minus(&self.foreign_nominees_on(node));
        let holds = Vec::from_iter(self.respected_at(Place::Node(name.clone())));
        let mut left = if let [(_, demand)] = holds.as_slice() {
            self.charge(Visit::Node, node.allocations.len());
            let pods =
                node.allocations.values().map(|it| &it.allocation).filter(|it| !it.is_permanent());
            free.minus(&set_aside(&demand.resources, &free, pods.map(|it| (&it.resources, 1))))
        } else {
            holds.iter().fold(free.clone(), |free, (_, demand)| free.minus(&demand.resources))
        };
        // One device is not as good as another. If enough are free and the holder still waits, any may be the one.
        for (holder, demand) in holds {
            let reservation = self.partition.pending().reservations().of(holder);
            if let Some(devices) = reservation.and_then(|it| it.devices.get(name))
                && devices.iter().all(|it| demand.resources.get(it) <= free.get(it))
            {
                let kept = devices.iter().map(|it| (it.clone(), narrow(left.get(it).max(0))));
                left -= &kept.collect();
            }
        }
        left
    }

    /// What the node would have for it, if every pod left that it may wait for.
    pub fn attainable(&self, node: &NodeRecord) -> Resources {
        let ask =
            (self.gang.is_none() && !node.foreign_running.is_zero()).then(|| self.ask()).flatten();
        ask.map_or_else(|| node.attainable(), |ask| node.attainable_for(ask))
    }

    /// The room of other schedulers' preemptors whose priority is no lower.
    pub fn foreign_nominees_on(&self, node: &NodeRecord) -> Resources {
        let outranks = |it: &Record| {
            self.ask().is_some_and(|ask| ask.allocation.priority > it.allocation.priority)
        };
        let nominees = node.foreign_nominees.values().filter(|it| !outranks(it));
        nominees.fold(Resources::default(), |sum, it| sum.plus(&it.allocation.resources))
    }

    /// A reserved node that takes one ask of the class all the same.
    pub fn reserved_node(&self, fit: &mut Filters<'_>) -> Option<NodeName> {
        let needs = &self.class.needs;
        let has_room =
            |(name, node): &(&NodeName, &NodeRecord)| needs.resources.fits_in(&self.on(name, node));
        let nodes =
            self.partition.reserved_nodes_with_room(needs, fit).into_iter().filter(has_room);
        first_admitting(needs, nodes.map(|(name, _)| name), fit)
    }

    /// The others' reservations here that it does not pass.
    pub fn respected_at(&self, place: Place) -> impl Iterator<Item = (&'a Holder, &'a Demand)> {
        let all = self.partition.pending().reservations().at(&place);
        all.filter(|(holder, _)| **holder != self.holder).filter_map(
            move |(holder, reservation)| {
                let (demand, grant) = reservation.holds.get(&place)?;
                if self.is_planning_for(&place, holder)
                    || self.passes(holder, reservation, demand, *grant)
                {
                    return None;
                }
                self.waits_behind.set(self.waits_behind.get().max(*grant));
                Some((holder, demand))
            },
        )
    }

    /// It may if it passes each holder there, or got its own reservation first. So two never wait for each other.
    pub fn may_reserve(&self, place: &Place) -> bool {
        let own = self.reservation().and_then(|it| it.grant_for(place));
        let mut all = self.partition.pending().reservations().at(place);
        all.all(|(holder, reservation)| {
            reservation.holds.get(place).is_none_or(|(demand, grant)| {
                own.is_some_and(|own| own <= *grant) || self.is_before(holder, demand, *grant)
            })
        })
    }

    pub fn is_behind_in_queue(&self, holder: &Holder) -> bool {
        let pending = self.partition.pending();
        let both = self.first_class().zip(pending.class_of(holder));
        both.is_some_and(|(ours, theirs)| {
            ours.chain.queue == theirs.chain.queue
                && pending.backlog().first_place(theirs) < pending.backlog().first_place(ours)
        })
    }

    /// Whether too many of its gang's members are larger than any node could ever hold.
    pub fn is_too_large(&self) -> bool {
        let nodes = self.partition.pending().nodes();
        self.gang.is_some_and(|gang| {
            let classes =
                gang.classes.iter().filter(|(it, _)| nodes.may_ever_hold(&it.needs.resources));
            classes.map(|(_, asks)| asks).sum::<usize>() < gang.missing()
        })
    }

    /// The other gangs that hold room, and that would give way to it.
    pub fn displaceable(&self) -> impl Iterator<Item = &'a Gang> {
        let gangs = self.partition.pending().gangs().partial().filter(|(name, gang)| {
            self.is_rival_of(name, gang) && self.may_displace(&Holder::Gang((*name).clone()), gang)
        });
        gangs.map(|(_, gang)| gang)
    }

    /// Whether this is another gang, and one that is not about to get all its room by preemption.
    pub fn is_rival_of(&self, name: &Text, gang: &Gang) -> bool {
        self.class.gang.as_ref() != Some(name) && gang.nominated == 0
    }

    /// Whether it may take the room that this gang's members hold, while the gang waits for the others.
    pub fn may_displace(&self, holder: &Holder, gang: &Gang) -> bool {
        self.charge(Visit::Node, 2);
        let reservation = self.partition.pending().reservations().of(holder);
        let outranks =
            |theirs| seniority(self.class, self.reservation()) > seniority(theirs, reservation);
        gang.gives_way
            || gang.first_class().is_some_and(outranks)
            || reservation.is_some_and(|it| self.is_awaited_by(it))
    }

    /// Whether the node is reserved for one that could displace its members.
    pub fn is_outranked_on(&self, node: &NodeName) -> bool {
        let (pending, own) = (self.partition.pending(), seniority(self.class, self.reservation()));
        pending.reservations().at(&Place::Node(node.clone())).any(|(holder, reservation)| {
            *holder != self.holder
                && pending.class_of(holder).is_some_and(|it| seniority(it, Some(reservation)) > own)
        })
    }

    /// Has the class remember the reservations that it was found not to pass.
    pub fn waits_behind(&self) -> Option<Decision> {
        let grant = self.waits_behind.get();
        let class = self.first_class().filter(|_| grant > self.waited_behind())?;
        Some(Update::WaitsBehind(class.clone(), grant).into())
    }

    /// The first nominations of a gang's plan move it back in the order. That must not cost it a place that it holds.
    fn is_planning_for(&self, place: &Place, other: &Holder) -> bool {
        let priority = |class: &AskClass| class.needs.effective_priority;
        self.gang.is_some_and(|gang| gang.nominated > 0)
            && self.reservation().is_some_and(|it| it.holds.contains_key(place))
            && self.partition.pending().class_of(other).map(priority) <= Some(priority(self.class))
    }

    fn passes(
        &self,
        holder: &'a Holder,
        reservation: &Reservation,
        demand: &Demand,
        grant: Grant,
    ) -> bool {
        self.is_before(holder, demand, grant)
            || self.is_awaited_by(reservation)
            || self.ends_in_time_for(holder, reservation)
            || min_resources::goes_before(self, holder)
    }

    /// Backfill. A gang's members may wait for each other, so when they end is not known.
    fn ends_in_time_for(&self, holder: &Holder, reservation: &Reservation) -> bool {
        let deadline = self.class.active_deadline.filter(|_| self.gang.is_none());
        deadline.is_some_and(|deadline| {
            let mut known = self.earliest_starts.borrow_mut();
            let start = known.entry(holder.clone());
            let start = start.or_insert_with(|| earliest_start(self, reservation));
            self.ledger().now() + deadline.longest_stay() <= *start
        })
    }

    /// Whether it would take room that is set aside for a PodGroup's `minResources`, even once others gave way.
    pub fn is_behind_min_resources(&self) -> bool {
        self.demand_in_cluster().is_some_and(|(limit, demand)| {
            self.without_displaced(limit, self.under(limit)).refusal(limit, &demand).is_some()
        })
    }

    /// The whole cluster is a limit only while room in it is set aside for a PodGroup's `minResources`.
    fn demand_in_cluster(&self) -> Option<(&'a Limit, Demand)> {
        let limit = self.ledger().cluster_limit()?;
        self.respected_at(self.place(|| Place::Limit(limit.clone()))?).next()?;
        Some((limit, Demand { resources: self.size(), applications: 0 }))
    }

    /// The holder waits for the first pod of its application to end, and that may need this ask to run.
    fn is_awaited_by(&self, reservation: &Reservation) -> bool {
        let has_originator = |id: &&_| {
            self.ledger().applications().get(*id).is_some_and(|it| !it.originators.is_empty())
        };
        let application = || self.ask()?.allocation.application.as_ref().filter(has_originator);
        self.class.follows_originator
            && application()
                .is_some_and(|it| reservation.waits_for.iter().any(|all| all.contains_key(it)))
    }

    fn is_before(&self, holder: &'a Holder, demand: &Demand, grant: Grant) -> bool {
        self.charge(Visit::Node, 3);
        let (pending, ledger) = (self.partition.pending(), self.ledger());
        let (Some(ours), Some(theirs)) = (self.first_class(), pending.class_of(holder)) else {
            return true;
        };
        // A DaemonSet's pod has no other node to go to.
        let rank = |it: &AskClass| (it.needs.required_node.is_some(), it.needs.effective_priority);
        if rank(ours) != rank(theirs) {
            return rank(ours) > rank(theirs);
        }
        // Who gives way to whom goes by the earlier reservation. If this did not, two could wait for each other.
        let their_gang = pending.gangs().of(theirs);
        if self
            .gang
            .into_iter()
            .chain(their_gang)
            .any(|gang| gang.has_moved || !gang.placed.is_empty())
            && self
                .reservation()
                .and_then(Reservation::grant_of_nodes)
                .is_some_and(|own| own < grant)
        {
            return true;
        }
        let came_first = grant > self.waited_behind()
            && self.ask().is_some_and(|it| it.arrival <= grant.arrivals);
        // Where such an ask fits the holder does too, so between them the order can decide each time.
        let is_as_large =
            matches!(holder, Holder::Class(_)) && demand.resources.fits_in(&ours.needs.resources);
        let is_ahead = || {
            let own = self.place_in_line.get_or_init(|| pending.place_in_line(ours, ledger));
            *own < pending.place_in_line(theirs, ledger)
        };
        // Its queue has had its turn, and a later ask took that. The order may never favour it at the right moment.
        (came_first && pending.was_overtaken(ours))
            || ((came_first || is_as_large || ours.is_replacement(ledger))
                && *self.is_ahead_of.borrow_mut().entry(holder.clone()).or_insert_with(is_ahead))
    }

    fn demands_of_one(&self) -> impl Iterator<Item = (&'a Limit, Demand)> {
        let AskClass { needs, chain, .. } = self.class;
        let applications = chain.waits_to_start.into();
        chain
            .limits
            .iter()
            .map(move |it| (it, Demand { resources: needs.resources.clone(), applications }))
    }

    fn in_use(&self, limit: &Limit) -> Usage {
        let tracker = self.ledger().tracker(limit);
        tracker.map(|it| Usage { taken: it.taken(), running: it.running }).unwrap_or_default()
    }

    /// Mostly nothing is reserved, and then the place need not even be named.
    fn place(&self, place: impl FnOnce() -> Place) -> Option<Place> {
        (!self.partition.pending().reservations().is_empty()).then(place)
    }

    fn first_class(&self) -> Option<&AskClass> {
        self.partition.pending().class_of(&self.holder)
    }

    fn ask(&self) -> Option<&'a Record> {
        self.partition.pending().ask_of(&self.holder, self.ledger())
    }

    fn waited_behind(&self) -> Grant {
        self.first_class()
            .and_then(|it| self.partition.pending().waited_behind(it))
            .unwrap_or_default()
    }
}

/// Of two that hold what the other needs, the one that reserved first must be able to start.
fn seniority(class: &AskClass, reservation: Option<&Reservation>) -> (i32, Option<Reverse<Grant>>) {
    (class.needs.effective_priority, reservation.and_then(Reservation::grant_of_nodes).map(Reverse))
}
