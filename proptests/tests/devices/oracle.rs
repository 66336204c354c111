//! Which devices can serve some claims, found by trying everything. Nothing here comes from `alicorn-core`.

use crate::history::{CAPACITY, COUNTER, Device, Request, Sharing, Spec};

/// A device, by its pool and its place there, or a share of it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Taken {
    pub pool: usize,
    pub device: usize,
    pub share: Option<u32>,
}

/// Whether no device, capacity or counter is given out more than once.
pub fn can_coexist(pools: &[Vec<Device>], all: &[Taken]) -> bool {
    pools.iter().enumerate().all(|(pool, devices)| {
        let used = |device| -> u32 {
            let uses = all.iter().filter(|it| (it.pool, it.device) == (pool, device));
            uses.map(|it| it.share.unwrap_or(CAPACITY)).sum()
        };
        let consumed = devices.iter().enumerate().map(|(at, it)| match it.sharing {
            Sharing::Partition(amount) if used(at) > 0 => amount,
            _ => 0,
        });
        consumed.sum::<u32>() <= COUNTER
            && (0..devices.len()).all(|device| used(device) <= CAPACITY)
    })
}

/// Devices for all the claims on this node, beside those that are taken.
pub fn allocate(
    pools: &[Vec<Device>],
    node: usize,
    claims: &[&Spec],
    taken: &[Taken],
) -> Option<Vec<Taken>> {
    allocate_rest(pools, node, claims, taken, taken)
}

/// As in Kubernetes, what `All` stands for is settled by what was taken `before` any of the pod's claims.
fn allocate_rest(
    pools: &[Vec<Device>],
    node: usize,
    claims: &[&Spec],
    before: &[Taken],
    taken: &[Taken],
) -> Option<Vec<Taken>> {
    let Some((first, rest)) = claims.split_first() else { return Some(Vec::new()) };
    let mut ways = vec![Vec::new()];
    for alternatives in &first.requests {
        let extend = |way: &Vec<Taken>, request| {
            let sets = sets_for(pools, node, request, before).into_iter();
            Vec::from_iter(sets.map(|set| [way.as_slice(), &set].concat()))
        };
        ways = ways
            .iter()
            .flat_map(|way| alternatives.iter().flat_map(|it| extend(way, it)))
            .collect();
    }
    ways.into_iter().find_map(|way| {
        let numa = |it: &Taken| pools[it.pool][it.device].numa;
        let is_kept =
            |same| (0..way.len()).all(|a| (0..a).all(|b| (numa(&way[a]) == numa(&way[b])) == same));
        let all = [taken, &way].concat();
        (first.same_numa.is_none_or(is_kept) && can_coexist(pools, &all)).then_some(())?;
        Some([way, allocate_rest(pools, node, rest, before, &all)?].concat())
    })
}

fn sets_for(
    pools: &[Vec<Device>],
    node: usize,
    request: &Request,
    taken: &[Taken],
) -> Vec<Vec<Taken>> {
    let reached = [node, pools.len() - 1].into_iter();
    let devices =
        reached.flat_map(|pool| pools[pool].iter().enumerate().map(move |(at, it)| (pool, at, it)));
    let matching = Vec::from_iter(devices.filter_map(|(pool, device, it)| {
        let share = (it.sharing == Sharing::Shareable).then(|| request.share.unwrap_or(CAPACITY));
        let wanted = Taken { pool, device, share };
        // Only a shareable device has the capacity, and `All` passes over one that has too little of it left.
        let has_capacity = share
            .map_or(request.share.is_none(), |_| can_coexist(pools, &[taken, &[wanted]].concat()));
        let matches = !it.is_withdrawn && request.model.is_none_or(|model| model == it.model);
        (matches && has_capacity).then_some(wanted)
    }));
    let subsets = (1..1u32 << matching.len())
        .filter(|set| set.count_ones() as usize == request.count.unwrap_or(matching.len()));
    let subsets = subsets.map(|set| {
        Vec::from_iter((0..matching.len()).filter(|at| set >> at & 1 == 1).map(|at| matching[at]))
    });
    subsets
        .filter(|set| {
            request.tolerates || set.iter().all(|it| !pools[it.pool][it.device].is_tainted)
        })
        .collect()
}
