//! Chooses the topology domain for a gang that asks for one.
//!
//! The filters already keep a gang within its required domain. This only says which nodes to try first.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::search::{Outcome, search};
use super::space::{Member, Offer, Space};
use crate::engine::filters::Filters;
use crate::engine::slice::Pausable;
use crate::meter::Visit;
use crate::model::{Amount, Resources, Text};
use crate::si::FitClass;

/// So many domains of each level get a search of their own, of those that have enough room by their sums.
const MOST_DOMAINS: usize = 16;

/// What the members that ask for a topology have in common.
pub struct Topology {
    /// Node labels, with the narrowest first.
    levels: Vec<Text>,
    class: FitClass,
    least: Resources,
    count: usize,
    /// What they need in any case.
    total: Resources,
    /// The same two with those that follow once the gang has started, and with its `minResources`.
    in_full: (usize, Resources),
}

/// How well a domain suits the gang. The least is best.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    /// With room for so many members: the tightest first, which leaves large domains to large gangs.
    HoldsAll(Amount),
    /// Only as many as the gang needs to start. The roomiest first, since the others must follow into the same domain.
    Holds(Reverse<Amount>),
    /// The roomiest first, so that the gang needs the fewest.
    TooSmall(Reverse<Amount>),
}

/// For each level, the rank of a node's domain, and the place of that domain's first node in the order of the offers.
/// So soft constraints decide between equals.
type Domains = Vec<(Rank, usize)>;

impl Topology {
    /// The first member that asks for one speaks for all that ask for the same.
    pub fn of(members: &[Member], wanted: usize, fit: &Filters<'_>) -> Option<Self> {
        let levels_of = |it: &Member| Some(fit.shim().topology_levels(it.class.needs.class?));
        let first = members.iter().find(|it| levels_of(it).is_some_and(|it| !it.is_empty()))?;
        let levels = levels_of(first)?;
        let asking = Vec::from_iter(
            members.iter().filter(|it| levels_of(it).as_ref() == Some(&levels)).cloned(),
        );
        let all = asking.iter().fold(Resources::default(), |sum, it| sum.plus(it.size()));
        let min_resources =
            first.class.min_resources.as_ref().filter(|_| asking.len() == members.len());
        Some(Self {
            in_full: (
                asking.len(),
                min_resources.map_or(all.clone(), |it| all.upper(&it.resources)),
            ),
            levels,
            class: first.class.needs.class?,
            least: Member::least(&asking),
            count: asking.len().saturating_sub(members.len().saturating_sub(wanted)),
            total: if wanted == members.len() { all } else { Resources::default() },
        })
    }

    /// In the tightest domain of the narrowest level that holds the gang, or else in as few domains as it takes.
    pub fn search(
        &self,
        members: &[Member],
        wanted: usize,
        mut space: Space<'_>,
        fit: &mut Filters<'_>,
    ) -> Pausable<Outcome> {
        let nodes = self.by_domain(std::mem::take(&mut space.nodes), fit);
        for level in 0..self.levels.len() {
            let mut holding = BTreeMap::<_, Vec<_>>::new();
            for (domains, offer) in &nodes {
                if let Some(domain @ (Rank::HoldsAll(_) | Rank::Holds(_), _)) = domains.get(level) {
                    holding.entry(domain).or_default().push(offer.clone());
                }
            }
            for nodes in holding.into_values().take(MOST_DOMAINS) {
                if let found @ Ok(_) =
                    search(members, wanted, Space { nodes, ..space.clone() }, fit)?
                {
                    return Ok(found);
                }
            }
        }
        space.nodes = nodes.into_iter().map(|(_, offer)| offer).collect();
        search(members, wanted, space, fit)
    }

    /// With the best domain of the widest level first.
    pub fn by_domain<'a>(
        &self,
        offers: Vec<Offer<'a>>,
        fit: &mut Filters<'_>,
    ) -> Vec<(Domains, Offer<'a>)> {
        let mut nodes = Vec::from_iter(self.domains(&offers, fit).into_iter().zip(offers));
        nodes.sort_by(|(a, _), (b, _)| a.iter().rev().cmp(b.iter().rev()));
        nodes
    }

    /// Of each of the nodes.
    fn domains(&self, nodes: &[Offer<'_>], fit: &mut Filters<'_>) -> Vec<Domains> {
        fit.slice.charge(Visit::Node, nodes.len() * self.levels.len());
        let (shim, mut all) = (fit.shim(), vec![Domains::new(); nodes.len()]);
        for key in &self.levels {
            let mut rooms = BTreeMap::<_, (Amount, Resources)>::new();
            for Offer { name, room, .. } in nodes
                .iter()
                .filter(|it| it.node.schedulable && shim.is_in_pool(self.class, it.name))
            {
                let (slots, sum) = rooms.entry(shim.node_label(name, key)).or_default();
                *slots += self.least.slots_in(room);
                *sum += room;
            }
            let mut firsts = BTreeMap::new();
            for (place, (offer, domains)) in nodes.iter().zip(&mut all).enumerate() {
                let domain = shim.node_label(offer.name, key);
                let room = rooms.get(&domain).filter(|_| domain.is_some());
                let slots = room.map_or(0, |(slots, _)| *slots);
                let holds = |count: usize, total: &Resources| {
                    room.is_some_and(|(_, sum)| slots >= count as Amount && total.fits_in(sum))
                };
                let rank = match &self.in_full {
                    (count, total) if holds(*count, total) => Rank::HoldsAll(slots),
                    _ if holds(self.count, &self.total) => Rank::Holds(Reverse(slots)),
                    _ => Rank::TooSmall(Reverse(slots)),
                };
                domains.push((rank, *firsts.entry(domain).or_insert(place)));
            }
        }
        all
    }
}
