//! The room in which a gang's members are to be placed: on each node, and under each limit.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::bug::{Checked, OrBug};
use crate::engine::actions::reserve;
use crate::engine::dry_run;
use crate::engine::filters::{Filters, Pool};
use crate::engine::ledger::{Age, Ledger, Limit, NodeRecord, Record};
use crate::engine::pending::{AskClass, Demand, Gang, Holder};
use crate::engine::room::{Room, Usage};
use crate::meter::Visit;
use crate::model::{NodeName, Resources};
use crate::si::{AllocationKey, DryRunChange, FitClass};
use crate::sign::Sign;

#[derive(Clone)]
pub struct Member {
    pub key: AllocationKey,
    pub class: AskClass,
    /// Its application, if that has yet to count against `maxapplications`.
    pub starts: Option<Age>,
}

pub type Placements = Vec<(Member, NodeName)>;

#[derive(Clone)]
pub struct Space<'a> {
    /// In the order in which they are tried.
    pub nodes: Vec<Offer<'a>>,
    pub quotas: Quotas,
    /// What the filters are to take as done.
    pub assumed: Vec<DryRunChange>,
    pub is_at_best: bool,
}

#[derive(Clone)]
pub struct Offer<'a> {
    pub name: &'a NodeName,
    pub node: &'a NodeRecord,
    pub room: Resources,
}

/// For each limit, what is in use, and how many members each application that has started in it has.
#[derive(Clone, Default)]
pub struct Quotas(BTreeMap<Limit, (Usage, im::OrdMap<Age, usize>)>);

impl Member {
    pub fn of(record: &Record) -> Checked<Self> {
        let (class, rank) = AskClass::of(record).or_bug()?;
        let starts = class.chain.waits_to_start.then_some(rank.application);
        Ok(Self { key: record.key().clone(), class, starts })
    }

    /// The largest first. If the gang can do without some, the smallest first.
    pub fn asks_of(gang: &Gang, ledger: &Ledger) -> Checked<Vec<Self>> {
        let members = gang.asks.values().map(|ask| Self::of(ledger.record(ask)?));
        let mut members = members.collect::<Checked<Vec<_>>>()?;
        if gang.spare() > 0 {
            members.sort_by(|a, b| a.size().cmp(b.size()));
        }
        Ok(members)
    }

    /// The placed members that could be asked for again, each with its node.
    pub fn movable_in(gang: &Gang, ledger: &Ledger) -> Checked<Placements> {
        Ok(Self::placed_in(gang, ledger)?.0)
    }

    /// The other placed members, as if they had no filters.
    pub fn of_unknown_filters(gang: &Gang, ledger: &Ledger) -> Checked<Placements> {
        Ok(Self::placed_in(gang, ledger)?.1)
    }

    /// Those whose filters are known, and the others. The shim forgets the filters of a pod once that is bound. So a
    /// placeholder borrows those of its task group, or keeps its own if an ask of the gang has the same.
    fn placed_in(gang: &Gang, ledger: &Ledger) -> Checked<(Placements, Placements)> {
        let mut by_group = BTreeMap::new();
        for ask in gang.asks.values() {
            let ask = &ledger.record(ask)?.allocation;
            by_group.insert(&ask.task_group, ask.class);
        }
        let (mut known, mut unknown) = (Placements::new(), Placements::new());
        for record in gang.placed.values() {
            let (mut member, allocation) = (Self::of(record)?, &record.allocation);
            let mut list = &mut known;
            if allocation.is_placeholder {
                let shared = || by_group.values().find(|it| **it == allocation.class);
                let class = by_group.get(&allocation.task_group).or_else(shared);
                Arc::make_mut(&mut member.class.needs).class = class.copied().flatten();
                // One that a new process has found on its node never had any here. It costs one move to learn them.
                let is_known = class.is_some() || allocation.class.is_none();
                list = if is_known { list } else { &mut unknown };
            }
            list.push((member, record.node().or_bug()?.clone()));
        }
        Ok((known, unknown))
    }

    /// The same, for a search. The shim does not say when it gives a placed member another fit class, and the old one
    /// then admits it nowhere. Such a member is taken to have no filters, until it is asked for again.
    pub fn to_move(gang: &Gang, ledger: &Ledger, fit: &mut Filters<'_>) -> Checked<Placements> {
        let mut movable = Self::movable_in(gang, ledger)?;
        for (Self { key, class: AskClass { needs, .. }, .. }, node) in &mut movable {
            if !ledger.record(key)?.allocation.is_placeholder
                && needs.class.is_some_and(|class| fit.is_inert(class))
                && !needs.is_admitted_to(node, fit)
            {
                Arc::make_mut(needs).class = None;
            }
        }
        Ok(movable)
    }

    /// The least of each resource that any of them needs.
    pub fn least(members: &[Self]) -> Resources {
        members
            .iter()
            .map(|it| it.size().clone())
            .reduce(|least, size| least.lower(&size))
            .unwrap_or_default()
    }

    /// The nodes that any of them could use.
    pub fn pool(members: &[Self], room: &Room<'_>, fit: &mut Filters<'_>) -> Pool {
        if !room.partition.pending().nodes().may_ever_hold(&Self::least(members)) {
            return Pool::of([]);
        }
        let needs = members.iter().map(|it| &it.class.needs);
        let by_class = BTreeMap::from_iter(needs.map(|it| ((it.class, &it.required_node), it)));
        let most = room.ledger().nodes().len() / 4;
        by_class.into_values().fold(Pool::of([]), |all, needs| all.union(needs.pool(most, fit)))
    }

    pub fn size(&self) -> &Resources {
        &self.class.needs.resources
    }
}

impl Quotas {
    pub fn of(gang: &Gang, usage: impl Fn(&Limit) -> Usage) -> Self {
        Self(
            gang.limits()
                .into_iter()
                .map(|it| (it.clone(), (usage(it), Default::default())))
                .collect(),
        )
    }

    pub fn allow(&self, member: &Member) -> bool {
        member.class.chain.limits.iter().all(|limit| {
            self.0.get(limit).is_none_or(|(usage, started)| {
                let starts = member.starts.is_some_and(|it| !started.contains_key(&it));
                let applications = if starts { started.len() as u64 + 1 } else { 0 };
                usage
                    .refusal(limit, &Demand { resources: member.size().clone(), applications })
                    .is_none()
            })
        })
    }

    pub fn count(&mut self, member: &Member, sign: Sign) {
        for limit in &member.class.chain.limits {
            let Some((usage, started)) = self.0.get_mut(limit) else { continue };
            sign.add(&mut usage.taken, member.size());
            member.starts.inspect(|application| sign.count(started, application));
        }
    }
}

impl<'a> Space<'a> {
    /// What the gang may take at this moment, of these nodes.
    pub fn now(room: &Room<'a>, gang: &Gang, open: Vec<&NodeName>) -> Self {
        let (nodes, sorted) = (room.ledger().nodes(), room.partition.pending().nodes());
        room.charge(Visit::Node, open.len());
        let offers =
            open.into_iter().filter_map(|name| nodes.get_key_value(name)).map(|(name, node)| {
                let is_reserved = sorted.reserved().contains(name);
                Offer {
                    name,
                    node,
                    room: if is_reserved { room.on(name, node) } else { node.available() },
                }
            });
        Self {
            nodes: offers.collect(),
            quotas: Quotas::of(gang, |it| room.under(it)),
            assumed: Vec::new(),
            is_at_best: false,
        }
    }

    /// What it could have once every pod has left that is expected to, with the nearest nodes first. Its own members
    /// stay, and so do those of the gangs for which `stay` says so.
    pub fn at_best(
        room: &Room<'a>,
        gang: &Gang,
        nodes: impl Iterator<Item = (&'a NodeName, &'a NodeRecord)>,
        stay: impl Fn(&Holder, &Gang) -> bool,
    ) -> Self {
        let mut held = reserve::held_by_gangs(room, stay);
        let offers = nodes.map(|(name, node)| {
            let held = held.remove(name).unwrap_or_default();
            Offer { name, node, room: node.attainable().minus(&held) }
        });
        let mut nodes = Vec::from_iter(offers);
        room.charge(Visit::Node, nodes.len());
        if let Some(((largest, _), _)) = gang.asks.get_min() {
            nodes.sort_by_cached_key(|offer| reserve::distance(offer.node, &largest.0));
        }
        let quotas = Quotas::of(gang, |limit| {
            let mut usage = reserve::at_best(room, limit);
            let members = gang.placed.values().filter(|it| it.is_under(limit));
            members.for_each(|it| usage.taken += &it.allocation.resources);
            usage
        });
        Self { nodes, quotas, assumed: Vec::new(), is_at_best: true }
    }

    /// With these members put on their nodes, or taken off them.
    pub fn with(&self, placements: &Placements, sign: Sign) -> Self {
        let (mut space, totals) = (self.clone(), totals(placements));
        for offer in &mut space.nodes {
            totals.get(offer.name).inspect(|total| sign.opposite().add(&mut offer.room, *total));
        }
        for (member, node) in placements {
            space.quotas.count(member, sign);
            space.assumed.push(match sign {
                Sign::Added => dry_run::placed((&member.key, node)),
                Sign::Removed => dry_run::removed(&member.key),
            });
        }
        space
    }
}

/// Whether each member still passes the filters with all the others in place, as it has to when it is bound. A later
/// member that is not like it can spoil its spread or affinity. `fit` must assume the placements.
pub fn hold_together(placements: &Placements, fit: &mut Filters<'_>) -> bool {
    let by_class =
        placements.iter().map(|(member, node)| ((member.class.needs.class, node), member));
    let by_class = BTreeMap::from_iter(by_class);
    let class_of = |entry: Option<(&(Option<FitClass>, _), _)>| entry.map(|((class, _), _)| *class);
    class_of(by_class.first_key_value()) == class_of(by_class.last_key_value())
        || by_class.into_iter().all(|((class, node), Member { key, class: ask_class, .. })| {
            class.is_none_or(|it| fit.is_inert(it))
                || ask_class.needs.is_admitted_to(node, &mut fit.assuming(&[dry_run::removed(key)]))
        })
}

pub fn totals(placements: &Placements) -> BTreeMap<&NodeName, Resources> {
    let mut totals = BTreeMap::<_, Resources>::new();
    placements.iter().for_each(|(member, node)| *totals.entry(node).or_default() += member.size());
    totals
}
