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
}

/// How well a domain suits the gang. The least is best.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    /// With room for so many members: the tightest first, which leaves large domains to large gangs.
    Holds(Amount),
    /// The roomiest first, so that the gang needs the fewest.
    TooSmall(Reverse<Amount>),
}

/// For each level, the rank and the name of a node's domain.
type Domains = Vec<(Rank, Option<Text>)>;

impl Topology {
    /// The first member that asks for one speaks for all that ask for the same.
    pub fn of(members: &[Member], wanted: usize, fit: &Filters<'_>) -> Option<Self> {
        let levels_of = |it: &Member| Some(fit.shim().topology_levels(it.class.needs.class?));
        let first = members.iter().find(|it| levels_of(it).is_some_and(|it| !it.is_empty()))?;
        let levels = levels_of(first)?;
        let asking = Vec::from_iter(
            members.iter().filter(|it| levels_of(it).as_ref() == Some(&levels)).cloned(),
        );
        let needed = asking.iter().filter(|_| wanted == members.len());
        Some(Self {
            levels,
            class: first.class.needs.class?,
            least: Member::least(&asking),
            count: asking.len().saturating_sub(members.len().saturating_sub(wanted)),
            total: needed.fold(Resources::default(), |sum, it| sum.plus(it.size())),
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
        let offers = std::mem::take(&mut space.nodes);
        let mut nodes = Vec::from_iter(self.domains(&offers, fit).into_iter().zip(offers));
        nodes.sort_by(|(a, _), (b, _)| a.iter().rev().cmp(b.iter().rev()));
        for level in 0..self.levels.len() {
            let mut holding = BTreeMap::<_, Vec<_>>::new();
            for (domains, offer) in &nodes {
                if let Some(domain @ (Rank::Holds(_), _)) = domains.get(level) {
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
                let fitting = self.least.iter().map(|(resource, asked)| room.get(resource) / asked);
                *slots += fitting.min().unwrap_or(0).max(0);
                *sum += room;
            }
            for (offer, domains) in nodes.iter().zip(&mut all) {
                let domain = shim.node_label(offer.name, key);
                let rank = match rooms.get(&domain).filter(|_| domain.is_some()) {
                    Some((slots, sum))
                        if *slots >= self.count as Amount && self.total.fits_in(sum) =>
                    {
                        Rank::Holds(*slots)
                    }
                    other => Rank::TooSmall(Reverse(other.map_or(0, |(slots, _)| *slots))),
                };
                domains.push((rank, domain.cloned()));
            }
        }
        all
    }
}
