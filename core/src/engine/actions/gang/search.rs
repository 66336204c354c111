//! Finds nodes for enough members of a gang, by trying one member after another and going back where that fails.
//!
//! Members that are alike count as one kind. If no filter looks at other members, the order of placement cannot matter,
//! and only one is tried. Otherwise all are, and each set of placements that has failed is remembered.

use std::collections::{BTreeMap, BTreeSet};

use super::space::{Member, Offer, Placements, Space, hold_together};
use crate::engine::dry_run;
use crate::engine::filters::Filters;
use crate::engine::pending::all_admitting;
use crate::engine::slice::GangFailure::{self, GaveUp, Impossible};
use crate::engine::slice::Pausable;
use crate::engine::slice::Search::ForGang;
use crate::meter::Visit;
use crate::model::{Amount, NodeName, Resources, fnv};
use crate::sign::Sign;

/// A search gives up after this much work, beyond what placing each member once takes. A look at a node counts as one.
const BUDGET: usize = 1_000_000;
/// What a question to the filters counts as, and each node in it.
const QUESTION: usize = 500;
const NODE_IN_QUESTION: usize = 4;
const FEW_NODES: usize = 64;
/// With no more nodes than this, each is simply tried.
const SOME_NODES: usize = 8;
/// Larger domains are few, and listing one for each member would cost more than it saves.
const LARGEST_DOMAIN: usize = 256;

pub type Outcome = Result<Placements, GangFailure>;

struct Kind<'a> {
    members: Vec<&'a Member>,
    placed: usize,
    /// For each node. If the filters look at other members, they are not counted in this.
    may_use: Vec<bool>,
    /// How many of this kind the nodes have room for, if they take no others.
    slots: usize,
}

/// The kind, and how far the node is from the one that the last member of that kind got.
#[derive(Clone, Copy, Default)]
struct Choice {
    kind: usize,
    step: usize,
}

struct Search<'a> {
    kinds: Vec<Kind<'a>>,
    space: Space<'a>,
    wanted: usize,
    is_inert: bool,
    /// Each with the index of its node.
    path: Vec<(Choice, usize)>,
    /// Stands for the placements in `path`, whatever their order.
    fingerprint: u64,
    budget: usize,
    fit: Filters<'a>,
    /// The index of each node, once pod affinity has called for that.
    indexes: BTreeMap<&'a NodeName, usize>,
    /// It has found out that no domain has room for the members, who must share one.
    lacks_a_domain: bool,
}

/// Nodes for `wanted` of the members. Earlier members and earlier nodes are tried first.
pub fn search(
    members: &[Member],
    wanted: usize,
    space: Space<'_>,
    fit: &mut Filters<'_>,
) -> Pausable<Outcome> {
    let quick = once(fit, |fit| {
        let mut search = Search::new(members, wanted, space.clone(), fit).ok_or(GaveUp)?;
        search.has_hope(0).then_some(()).ok_or(Impossible)?;
        let has_found =
            if search.is_inert { search.descend(wanted) } else { search.start_anywhere() };
        has_found.then(|| search.placements()).ok_or(if search.lacks_a_domain {
            Impossible
        } else {
            GaveUp
        })
    })?;
    if matches!(quick, Err(GaveUp)) {
        search_in_full(members, wanted, space, fit)
    } else {
        Ok(quick)
    }
}

/// The same, with an outcome that does not depend on the order of the members or the nodes. So a gang that moves for a
/// plan finds that plan again.
pub fn search_in_full(
    members: &[Member],
    wanted: usize,
    mut space: Space<'_>,
    fit: &mut Filters<'_>,
) -> Pausable<Outcome> {
    once(fit, |fit| {
        let mut members = members.to_vec();
        members.sort_by(|a, b| (a.size(), &a.class).cmp(&(b.size(), &b.class)));
        if wanted == members.len() {
            members.reverse();
        }
        space.nodes.sort_by(|a, b| (&a.room, a.name).cmp(&(&b.room, b.name)));
        let mut search = Search::new(&members, wanted, space, fit).ok_or(GaveUp)?;
        if (!search.is_inert && search.start_anywhere()) || search.try_all() {
            return Ok(search.placements());
        }
        Err(if search.budget == 0 { GaveUp } else { Impossible })
    })
}

/// A task may pause before each search, and does not repeat a long one that has failed.
fn once(
    fit: &mut Filters<'_>,
    search: impl FnOnce(&mut Filters<'_>) -> Outcome,
) -> Pausable<Outcome> {
    match fit.slice.recall() {
        Some(known @ ForGang(Some(failure))) => {
            fit.slice.remember(known);
            return Ok(Err(failure));
        }
        Some(_) => {}
        None => {
            fit.slice.pause_if_over()?;
            fit.slice.note_advance();
        }
    }
    let start = fit.slice.meter();
    let outcome = search(fit);
    let failure = outcome.as_ref().err().filter(|_| fit.slice.was_costly(start));
    fit.slice.remember(ForGang(failure.copied()));
    Ok(outcome)
}

/// As many as fit without going back, up to `most`.
pub fn fill(
    members: &[Member],
    most: usize,
    space: Space<'_>,
    fit: &mut Filters<'_>,
) -> Placements {
    let Some(mut search) = Search::new(members, 0, space, fit) else { return Vec::new() };
    search.descend(most);
    search.placements()
}

impl Kind<'_> {
    fn slots_in(&self, room: &Resources) -> usize {
        let most = self.members.first().map_or(0, |member| member.size().slots_in(room));
        most.min(self.members.len() as i128) as usize
    }
}

impl<'a> Search<'a> {
    /// `None` if there are too many kinds and nodes even to begin.
    fn new(
        members: &'a [Member],
        wanted: usize,
        space: Space<'a>,
        fit: &'a mut Filters<'_>,
    ) -> Option<Self> {
        let (mut kinds, mut indexes) = (Vec::<Kind<'_>>::new(), BTreeMap::new());
        for member @ Member { class, starts, .. } in members {
            let index = *indexes.entry((&class.needs, &class.chain, starts)).or_insert(kinds.len());
            match kinds.get_mut(index) {
                Some(kind) => kind.members.push(member),
                None => kinds.push(Kind {
                    members: vec![member],
                    placed: 0,
                    may_use: Vec::new(),
                    slots: 0,
                }),
            }
        }
        let budget =
            BUDGET.checked_sub(kinds.len() * space.nodes.len())? + 4 * QUESTION * members.len();
        let is_inert =
            indexes.keys().all(|(needs, ..)| needs.class.is_none_or(|it| fit.is_inert(it)));
        let (least, mut by_class) = (Member::least(members), BTreeMap::new());
        fit.slice.charge(Visit::Glance, 4 * kinds.len() * space.nodes.len());
        for kind in &mut kinds {
            let needs = &kind.members.first()?.class.needs;
            let admitted = by_class.entry(needs.class).or_insert_with(|| {
                let roomy = space.nodes.iter().filter(|it| least.fits_in(&it.room));
                let mut nodes = Vec::from_iter(roomy.map(|it| it.name.clone()));
                if is_inert {
                    nodes = all_admitting(needs, nodes, &mut fit.assuming(&space.assumed));
                }
                let mut nodes = nodes.iter().peekable();
                Vec::from_iter(space.nodes.iter().map(|it| nodes.next_if_eq(&it.name).is_some()))
            });
            let may_use = space.nodes.iter().zip(admitted).map(|(it, is_admitted)| {
                *is_admitted && needs.may_use(it.name, it.node) && needs.resources.fits_in(&it.room)
            });
            kind.may_use = may_use.collect();
            let rooms = space.nodes.iter().zip(&kind.may_use).filter(|(_, may_use)| **may_use);
            kind.slots = rooms.map(|(offer, _)| kind.slots_in(&offer.room)).sum();
        }
        // Those with the least choice go first. With members to spare, the smallest do, which need the least quota.
        if wanted == members.len() {
            kinds
                .sort_by_cached_key(|kind| kind.may_use.iter().filter(|may_use| **may_use).count());
        }
        let fit = if space.is_at_best { fit.at_best() } else { fit.assuming(&[]) };
        Some(Self {
            kinds,
            space,
            wanted,
            is_inert,
            path: Vec::new(),
            fingerprint: 0,
            budget,
            fit,
            indexes: BTreeMap::new(),
            lacks_a_domain: false,
        })
    }

    /// Starts on each node in turn, and never goes back further. A gang that must share a rack so tries each rack once.
    fn start_anywhere(&mut self) -> bool {
        let (mut from, mut covered, mut has_tried) = (Choice::default(), BTreeSet::new(), false);
        let mut budget = self.budget;
        while let Some((choice, node)) =
            self.next(from, |kind, node| covered.contains(&(kind, node)))
        {
            self.push(choice, node);
            if let Some(domain) = self.too_small_domain(choice.kind) {
                covered.extend(domain.into_iter().map(|node| (choice.kind, node)));
                // There are no more domains than nodes, so ruling them out needs no budget.
                self.budget = budget;
            } else if self.descend(self.wanted) && self.holds_together() {
                return true;
            } else {
                has_tried = true;
            }
            while let Some((choice, node)) = self.pop() {
                covered.insert((choice.kind, node));
            }
            (from, budget) = (Choice { step: choice.step + 1, ..choice }, self.budget);
        }
        self.lacks_a_domain = !has_tried && self.kinds.len() == 1 && self.budget > 0;
        false
    }

    /// The nodes that pod affinity leaves the other members of this kind, if those have too little room for them.
    fn too_small_domain(&mut self, kind: usize) -> Option<Vec<usize>> {
        let members: usize = self.kinds.iter().map(|it| it.members.len()).sum();
        let (near, kind) = (self.near(kind)?, self.kinds.get(kind)?);
        let usable = near.iter().filter(|node| kind.may_use.get(**node) == Some(&true));
        let slots: usize = usable
            .filter_map(|node| self.space.nodes.get(*node))
            .map(|it| kind.slots_in(&it.room))
            .sum();
        (kind.placed + slots + (members - kind.members.len()) < self.wanted).then_some(near)
    }

    /// The nodes that pod affinity leaves the next member of this kind, if they are a small part of many.
    fn near(&mut self, kind: usize) -> Option<Vec<usize>> {
        let nodes = self.space.nodes.len();
        let class = self
            .kinds
            .get(kind)
            .filter(|_| !self.is_inert && nodes > SOME_NODES)?
            .members
            .first()?
            .class
            .needs
            .class;
        let near =
            self.fit.assuming(&self.space.assumed).near(class, LARGEST_DOMAIN.min(nodes / 2));
        let near = near.nodes()?;
        self.spend(NODE_IN_QUESTION * near.len());
        if self.indexes.is_empty() {
            self.indexes = self.space.nodes.iter().map(|it| it.name).zip(0..).collect();
        }
        Some(near.iter().filter_map(|it| self.indexes.get(it).copied()).collect())
    }

    fn holds_together(&mut self) -> bool {
        self.is_inert
            || self.kinds.len() == 1
            || (self.spend(QUESTION * self.path.len())
                && hold_together(&self.placements(), &mut self.fit.assuming(&self.space.assumed)))
    }

    fn descend(&mut self, depth: usize) -> bool {
        while self.path.len() < depth {
            let Some((choice, node)) = self.next(self.first_choice(), |_, _| false) else {
                return false;
            };
            self.push(choice, node);
        }
        true
    }

    fn try_all(&mut self) -> bool {
        if self.lacks_a_domain {
            return false;
        }
        let (mut from, mut failed) = (Choice::default(), BTreeSet::new());
        while self.path.len() < self.wanted || !self.holds_together() {
            let has_room =
                self.path.len() < self.wanted && (from.step > 0 || self.has_room_in_all());
            if let Some((choice, node)) = has_room.then(|| self.next(from, |_, _| false)).flatten()
            {
                self.push(choice, node);
                from = self.first_choice();
                if !failed.contains(&self.fingerprint) {
                    continue;
                }
            }
            failed.extend((!self.is_inert).then_some(self.fingerprint));
            let Some((choice, node)) = self.pop() else { return false };
            let is_alike = |other: &usize| self.is_inert && self.are_alike(node, *other);
            let alike = (node + 1..self.space.nodes.len()).take_while(is_alike).count();
            self.budget = self.budget.saturating_sub(alike);
            from = Choice { step: choice.step + 1 + alike, ..choice };
        }
        true
    }

    /// Whether the nodes that can take any further member have enough for all together. It ends a tight packing as soon
    /// as too much is wasted. On many nodes it would cost more than it saves.
    fn has_room_in_all(&mut self) -> bool {
        let members: usize = self.kinds.iter().map(|it| it.members.len()).sum();
        if self.space.nodes.len() > FEW_NODES
            || members > self.wanted
            || !self.spend(self.space.nodes.len())
        {
            return true;
        }
        let open = self.kinds.iter().filter_map(|it| Some((it.members.get(it.placed)?.size(), it)));
        let is_usable = |node: &&Offer<'_>| open.clone().any(|(size, _)| size.fits_in(&node.room));
        let usable = Vec::from_iter(self.space.nodes.iter().filter(is_usable));
        let has_enough = |(resource, _)| {
            let needed = open
                .clone()
                .map(|(size, it)| size.get(resource) * (it.members.len() - it.placed) as Amount);
            needed.sum::<Amount>() <= usable.iter().map(|node| node.room.get(resource).max(0)).sum()
        };
        open.clone().take(1).flat_map(|(size, _)| size.iter()).all(has_enough)
    }

    fn first_choice(&self) -> Choice {
        let last = self.path.last().filter(|_| self.is_inert);
        Choice { kind: last.map_or(0, |(choice, _)| choice.kind), step: 0 }
    }

    /// What has failed on one of two such nodes fails on the other.
    fn are_alike(&self, one: usize, other: usize) -> bool {
        let room = |node| self.space.nodes.get(node).map(|it: &Offer<'_>| &it.room);
        room(one) == room(other)
            && self.kinds.iter().all(|it| it.may_use.get(one) == it.may_use.get(other))
    }

    /// The first choice that works, from this one on.
    fn next(
        &mut self,
        from: Choice,
        skip: impl Fn(usize, usize) -> bool,
    ) -> Option<(Choice, usize)> {
        (from.kind..self.kinds.len()).find_map(|kind| {
            let step = if kind == from.kind { from.step } else { 0 };
            let is_worth_it = self.spend(self.kinds.len()) && self.has_hope(kind);
            is_worth_it.then(|| self.next_node(Choice { kind, step }, &skip))?
        })
    }

    fn has_hope(&self, kind: usize) -> bool {
        let open = self.kinds.iter().skip(if self.is_inert { kind } else { 0 });
        let more: usize = open.map(|it| it.slots.min(it.members.len() - it.placed)).sum();
        self.path.len() + more >= self.wanted
    }

    fn next_node(
        &mut self,
        from: Choice,
        skip: &impl Fn(usize, usize) -> bool,
    ) -> Option<(Choice, usize)> {
        let kind = self.kinds.get(from.kind)?;
        let member = *kind.members.get(kind.placed).filter(|it| self.space.quotas.allow(it))?;
        let last = self.path.last().filter(|(choice, _)| choice.kind == from.kind);
        let (origin, count) = (last.map_or(0, |(_, node)| *node), self.space.nodes.len());
        let mut steps: Box<dyn ExactSizeIterator<Item = usize>> = match self.near(from.kind) {
            Some(nodes) => {
                let mut steps = BTreeSet::from_iter(
                    nodes.into_iter().map(|node| (node + count - origin) % count),
                );
                Box::new(steps.split_off(&from.step).into_iter())
            }
            None => Box::new(from.step..if self.is_inert { count - origin } else { count }),
        };
        let mut size = 1;
        while steps.len() > 0 {
            let (kind, before) = (self.kinds.get(from.kind)?, steps.len());
            let roomy = steps.by_ref().filter_map(|step| {
                let node = (origin + step) % count;
                let offer =
                    self.space.nodes.get(node).filter(|it| member.size().fits_in(&it.room))?;
                (*kind.may_use.get(node)? && !skip(from.kind, node))
                    .then_some((step, node, offer.name))
            });
            let batch = Vec::from_iter(roomy.take(size));
            let class = member.class.needs.class.filter(|_| !self.is_inert && !batch.is_empty());
            let asking = class.map_or(0, |_| QUESTION + NODE_IN_QUESTION * batch.len());
            self.spend(before - steps.len() + asking).then_some(())?;
            let mut names =
                Vec::<NodeName>::from_iter(batch.iter().map(|(.., name)| (*name).clone()));
            if let Some(class) = class {
                names = self.fit.assuming(&self.space.assumed).admitting(class, &names);
            }
            if let Some((step, node, _)) =
                batch.into_iter().find(|(.., name)| Some(*name) == names.first())
            {
                return Some((Choice { step, ..from }, node));
            }
            size = (size * 16).min(512);
        }
        None
    }

    fn spend(&mut self, work: usize) -> bool {
        self.fit.slice.charge(Visit::Glance, work);
        self.budget = self.budget.saturating_sub(work);
        self.budget > 0
    }

    fn push(&mut self, choice: Choice, node: usize) {
        self.fit.slice.charge(Visit::Node, self.kinds.len());
        self.count(choice.kind, node, Sign::Added);
        self.path.push((choice, node));
    }

    fn pop(&mut self) -> Option<(Choice, usize)> {
        let (choice, node) = self.path.pop()?;
        self.count(choice.kind, node, Sign::Removed).map(|()| (choice, node))
    }

    fn count(&mut self, index: usize, node: usize, sign: Sign) -> Option<()> {
        let (kind, offer) = (self.kinds.get_mut(index)?, self.space.nodes.get_mut(node)?);
        let member = *kind.members.get(kind.placed - usize::from(sign == Sign::Removed))?;
        sign.add(&mut kind.placed, &1);
        let before = offer.room.clone();
        sign.opposite().add(&mut offer.room, member.size());
        for kind in self.kinds.iter_mut().filter(|kind| kind.may_use.get(node) == Some(&true)) {
            kind.slots = kind.slots + kind.slots_in(&offer.room) - kind.slots_in(&before);
        }
        self.space.quotas.count(member, sign);
        let mark = fingerprint(index, node);
        if sign == Sign::Added {
            self.space.assumed.push(dry_run::placed((&member.key, offer.name)));
            self.fingerprint = self.fingerprint.wrapping_add(mark);
        } else {
            self.space.assumed.pop();
            self.fingerprint = self.fingerprint.wrapping_sub(mark);
        }
        Some(())
    }

    fn placements(&self) -> Placements {
        let mut members = Vec::from_iter(self.kinds.iter().map(|kind| kind.members.iter()));
        let placements = self.path.iter().filter_map(|(choice, node)| {
            let member = *members.get_mut(choice.kind)?.next()?;
            Some((member.clone(), self.space.nodes.get(*node)?.name.clone()))
        });
        placements.collect()
    }
}

/// These are added up, so they must have no linear relation, which one round of FNV would leave.
fn fingerprint(kind: usize, node: usize) -> u64 {
    let first = fnv([kind as u64, node as u64].map(u64::to_le_bytes).as_flattened());
    fnv(&first.to_be_bytes()).rotate_left(32) ^ first
}
