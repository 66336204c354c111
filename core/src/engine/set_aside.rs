//! How much of the free room a reservation needs, if nothing that comes later is to delay its holder.
//!
//! The holder waits for some pods to end, and those free more than it lacks. A pod that waits for a node's GPUs needs
//! none of the idle cores, if the pods that have the GPUs also have enough cores.

use std::iter::repeat_n;

use crate::model::{Amount, ResourceName, Resources, narrow};

/// With more different sizes than this, the whole demand is set aside.
const MOST_SIZES: usize = 128;

/// `pods` are the sizes of those that may end, with how many have each.
pub fn set_aside<'a>(
    demand: &Resources,
    free: &Resources,
    pods: impl Iterator<Item = (&'a Resources, usize)>,
) -> Resources {
    let pods = Vec::from_iter(pods.take(MOST_SIZES + 1));
    if pods.len() > MOST_SIZES {
        return demand.clone();
    }
    let lacks = demand.iter().map(|(resource, asked)| (resource, asked - free.get(resource)));
    let lacks = Vec::from_iter(lacks.filter(|(_, lack)| *lack > 0));
    let rest = |(resource, asked): (&ResourceName, Amount)| {
        let freed = lacks.iter().map(|(scarce, lack)| {
            let sizes =
                pods.iter().map(|(size, count)| (size.get(scarce), size.get(resource), *count));
            least_freed(sizes.filter(|(scarce, ..)| *scarce > 0).collect(), *lack)
        });
        (resource.clone(), narrow((asked - freed.max().unwrap_or(0)).max(0)))
    };
    demand.iter().map(rest).collect()
}

/// No pods that free `lack` of a scarce resource free less than this of another. Each size is an amount of the first, an
/// amount of the second, and a count.
fn least_freed(mut sizes: Vec<(Amount, Amount, usize)>, lack: Amount) -> Amount {
    // One bound: it takes some number of pods, even of the largest, and each frees at least as much as the smallest.
    sizes.sort_by_key(|(scarce, ..)| -scarce);
    let (mut left, mut number) = (lack, 0);
    for (scarce, _, count) in &sizes {
        let taken = ((left + scarce - 1) / scarce).clamp(0, *count as Amount);
        (left, number) = (left - taken * scarce, number + taken as usize);
    }
    if left > 0 {
        return 0;
    }
    sizes.sort_by_key(|(_, other, _)| *other);
    let by_number =
        sizes.iter().flat_map(|(_, other, count)| repeat_n(*other, *count)).take(number).sum();

    // Another: if all that free less would not do together, one of the others has to end.
    let mut left = lack;
    let is_enough = |(scarce, _, count): &&(Amount, Amount, usize)| {
        left -= scarce * *count as Amount;
        left <= 0
    };
    let by_largest = sizes.iter().find(is_enough).map_or(0, |(_, other, _)| *other);

    // A third: those that free the least for each scarce unit go first, and the last of them only in part.
    sizes.sort_by(|a, b| (a.1 * b.0).cmp(&(b.1 * a.0)));
    let (mut left, mut by_ratio) = (lack, 0);
    for (scarce, other, count) in sizes {
        let taken = left.min(scarce * count as Amount);
        (left, by_ratio) = (left - taken, by_ratio + taken.saturating_mul(other) / scarce);
    }
    by_ratio.max(by_number).max(by_largest)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn size(cores: i64, gpus: i64) -> Resources {
        Resources::from_iter([("vcore", cores), ("gpu", gpus)])
    }

    #[test]
    fn what_must_be_freed_anyway_is_not_set_aside() {
        let running = size(60, 4);
        assert_eq!(set_aside(&size(60, 4), &size(4, 0), [(&running, 1)].into_iter()), size(0, 0));
        assert_eq!(set_aside(&size(62, 4), &size(4, 0), [(&running, 1)].into_iter()), size(2, 0));
        assert_eq!(set_aside(&size(3, 0), &size(2, 0), [(&size(1, 0), 2)].into_iter()), size(2, 0));
        let (small, large) = (size(1, 0), size(6, 0));
        assert_eq!(
            set_aside(&large, &size(3, 0), [(&small, 1), (&large, 2)].into_iter()),
            size(0, 0)
        );
    }

    /// Whichever pods end, the holder fits beside the newcomers exactly when it would have fitted without them.
    #[test]
    fn newcomers_that_take_all_the_rest_delay_nobody() {
        let sizes = [size(1, 0), size(2, 1), size(1, 2), size(3, 1), size(4, 0)];
        let grid = || (0..6).flat_map(|cores| (0..4).map(move |gpus| size(cores, gpus)));
        let among = |set: usize| sizes.iter().enumerate().filter(move |(at, _)| set >> at & 1 == 1);
        for (running, demand, free) in (0..32).flat_map(|set| {
            grid().flat_map(move |demand| grid().map(move |free| (set, demand.clone(), free)))
        }) {
            let kept = set_aside(&demand, &free, among(running).map(|(_, size)| (size, 1)));
            let kept = Resources::from_iter(
                kept.iter().map(|(it, n)| (it.clone(), narrow(n.min(free.get(it))))),
            );
            for ended in (0..32).filter(|ended| ended & !running == 0) {
                let freed =
                    among(ended).fold(Resources::default(), |sum, (_, size)| sum.plus(size));
                assert_eq!(demand.fits_in(&kept.plus(&freed)), demand.fits_in(&free.plus(&freed)));
            }
        }
    }
}
