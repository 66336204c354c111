//! The plans that a history can load, by number: a few plain ones, and the rest generated from their number.

use std::sync::OnceLock;

use alicorn_core::engine::Config;
use fastrand::Rng;

use super::{Cap, Plan, QueuePlan, Rule, Shelter, TEAM};
use crate::failure::{Failure, Property, Verdict};

pub(crate) const PLAIN_PLANS: usize = 8;

/// Made once, since parsing takes longer than a whole history.
static CATALOGUE: [OnceLock<Verdict<Valid>>; 256] = [const { OnceLock::new() }; 256];

pub(crate) struct Valid {
    pub plan: Plan,
    pub config: Config,
}

impl Valid {
    pub fn new(plan: Plan) -> Verdict<Self> {
        let unsound = |error| Failure::new(Property::WorldIsSound, format!("a bad plan: {error}"));
        Ok(Self { config: Config::parse(&plan.file()).map_err(unsound)?, plan })
    }

    /// A history starts with number 0.
    pub fn numbered(number: u8) -> Verdict<&'static Self> {
        let make = || match plain(number) {
            Some(plan) => Self::new(plan),
            // Limits drawn one by one often contradict each other. The parser says when they do not.
            None => {
                let mut rng = Rng::with_seed(number.into());
                let valid = (0..100).find_map(|_| Self::new(generated(&mut rng)).ok());
                valid.map_or_else(|| Self::new(generated(&mut rng)), Ok)
            }
        };
        #[expect(clippy::indexing_slicing, reason = "there is a cell for every u8")]
        CATALOGUE[usize::from(number)].get_or_init(make).as_ref().map_err(Failure::clone)
    }
}

fn plain(number: u8) -> Option<Plan> {
    // With each queue's max in cores, or 0 for none.
    let tree = |queues: &[(&'static str, u8)]| {
        let queue = |&(path, cores): &(&'static str, u8)| {
            let max = Cap { cores: (cores > 0).then_some(cores), applications: None };
            QueuePlan { path, max, ..QueuePlan::default() }
        };
        Plan { queues: queues.iter().map(queue).collect(), ..Plan::default() }
    };
    let tight =
        tree(&[("root.a", 2), ("root.ns0", 3), ("root.p", 3), ("root.p.x", 2), ("root.p.y", 0)]);
    let loose = tree(&[
        ("root.a", 5),
        ("root.ns0", 6),
        ("root.ns1", 2),
        ("root.p", 6),
        ("root.p.x", 0),
        ("root.p.y", 4),
    ]);
    let provided = |create| Rule::Provided { create };
    Some(match number {
        0 => Plan::default(),
        1 => Plan { node_order: "binpacking", ..Plan::default() },
        2 => tight,
        3 => Plan { node_order: "binpacking", ..loose },
        4 => Plan { submitters: "nobody,user0", ..loose },
        5 => Plan { rules: vec![provided(false), Rule::Namespace { create: false }], ..tight },
        6 => Plan { rules: vec![provided(false)], ..tree(&[("root.a", 4)]) },
        7 => Plan {
            rules: vec![provided(true)],
            ..tree(&[("root.default", 4), ("root.p", 4), ("root.p.x", 0)])
        },
        _ => return None,
    })
}

fn generated(rng: &mut Rng) -> Plan {
    let mut paths = vec!["root.a", "root.p", "root.p.x"];
    paths.extend(["root.p.y", "root.ns0", "root.ns1"].into_iter().filter(|_| rng.u8(..4) > 0));
    // Each plan has much of one thing or none of it.
    let (has_limits, has_slots, has_fences) = (rng.bool(), rng.u8(..3) == 0, rng.u8(..3) == 0);
    let mut queue = |path: &'static str| {
        // A parent's figures are the larger, so that most draws are valid.
        let scale = if path == "root.p" { 3 } else { 0 };
        let cap = |rng: &mut Rng, least: u8| Cap {
            cores: sometimes(rng, 2, |rng| scale + rng.u8(least..least + 3)),
            applications: sometimes(rng, 2, |rng| scale / 3 + rng.u8(1..3)).filter(|_| has_slots),
        };
        let limits = |rng: &mut Rng, names: [&'static str; 2]| {
            let limits = names.map(|name| (name, cap(rng, 1))).into_iter();
            let count = if has_limits { rng.usize(..5).saturating_sub(2) } else { 0 };
            limits.filter(|(_, cap)| *cap != Cap::default()).take(count).collect()
        };
        let shelters = [Shelter::None, Shelter::Fence, Shelter::Disabled];
        QueuePlan {
            path,
            max: cap(rng, 2),
            guarantee: (rng.u8(..3) > 0).then(|| scale + rng.u8(1..3)),
            users: limits(rng, ["user0", "*"]),
            groups: limits(rng, [TEAM, "*"]),
            is_fair: rng.bool(),
            priority_offset: if has_fences { rng.i8(-1..=1) } else { 0 },
            is_priority_fence: has_fences && rng.u8(..3) == 0,
            shelter: rng.choice(shelters).filter(|_| has_fences).unwrap_or_default(),
            is_trimmed: rng.bool(),
            ignores_priority: has_fences && rng.u8(..4) == 0,
        }
    };
    Plan {
        queues: paths.into_iter().map(&mut queue).collect(),
        evictions_per_minute: sometimes(rng, 4, |rng| rng.u8(..3)),
        ..Plan::default()
    }
}

fn sometimes(rng: &mut Rng, one_in: u8, draw: impl FnOnce(&mut Rng) -> u8) -> Option<u8> {
    (rng.u8(..one_in) == 0).then(|| draw(rng))
}
