//! What `explain` adds to the reason of an ask that waits. It changes too often to be written to the pod.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use crate::engine::actions;
use crate::engine::ledger::{AllocationState, Limit};
use crate::engine::partition::Partition;
use crate::engine::pending::{AskClass, Place, Share, share_of};
use crate::engine::room::Room;
use crate::model::{NodeName, Resources, Text};
use crate::si::{Allocation, AllocationKey, LocalFit};

/// Of many names, this many are given.
const NAMED: usize = 3;
/// An explanation looks at no more applications or reserved nodes than this.
const MOST_VISITED: usize = 256;

/// One sentence each, without a full stop.
pub fn circumstances(
    partition: &Partition,
    ask: &AllocationKey,
    fit: &dyn LocalFit,
) -> Option<Vec<Text>> {
    let (ledger, pending) = (partition.ledger(), partition.pending());
    let record = ledger.allocations().get(ask).filter(|it| it.state == AllocationState::Pending)?;
    let (class, _) = AskClass::of(record)?;
    let (room, mut all) = (Room::of(partition, &class), Vec::new());
    if let Some((name, gang)) = class.gang.as_ref().zip(room.gang) {
        all.push(format!("Its gang, {name}, lacks room for {} of its pods", gang.missing()));
    }
    let limit = room.limit_reached().map(|(limit, _)| limit);
    if limit.is_some() && !pending.nodes().may_ever_hold(&class.needs.resources) {
        all.push("No node is large enough for it either".into());
    }
    let what = if limit.is_some() { "quota" } else { "room" };
    let pool =
        class.needs.class.filter(|_| limit.is_none()).and_then(|it| fit.pool(it, MOST_VISITED));
    let pool = pool.filter(|it| it.len() < ledger.nodes().len());
    all.extend(
        largest_users(&room, limit.as_ref(), pool).map(|it| format!("The {what} is used by {it}")),
    );

    let reserved = pending.nodes().reserved().iter().filter(|_| limit.is_none()).take(MOST_VISITED);
    let usable = reserved.filter(|name| {
        ledger.nodes().get(*name).is_some_and(|it| {
            class.needs.may_use(name, it) && class.needs.resources.fits_in(&it.available())
        })
    });
    let holders = usable.flat_map(|node| room.respected_at(Place::Node(node.clone())));
    let until = match class.active_deadline.filter(|_| room.gang.is_none()) {
        Some(_) => ", and may be needed before this pod's deadline",
        None => "",
    };
    let ahead =
        holders.filter_map(|(holder, _)| Some(pending.ask_of(holder, ledger)?.allocation.pod()));
    all.extend(
        list(BTreeSet::from_iter(ahead))
            .map(|it| format!("Free room is set aside for {it}{until}")),
    );
    let first = &pending.ask_of(&room.holder, ledger)?.allocation;
    if room.gang.is_none() && first.application != record.allocation.application {
        all.push(format!("{} is ahead of it", first.pod()));
    } else {
        let own = room.reservation().into_iter().flat_map(|it| it.nodes());
        all.extend(
            list(own).map(|nodes| format!("Room is set aside for it on {nodes} as it frees")),
        );
    }
    let lineage = ledger.queues().lineage(&class.chain.queue);
    all.extend(lineage.filter(|(path, _)| ledger.past_usage().contains_key(*path)).take(1).map(
        |(path, queue)| {
            let percent = 100.0 * share_of(path, queue, ledger).ratio();
            format!("By its past usage, queue {path} has a share of {percent:.0}%")
        },
    ));
    all.push(format!("It does not preempt, since {}", actions::why_not(&room, record)));
    Some(all.into_iter().map(Text::message).collect())
}

/// The applications that have the most of what the ask needs: under the limit, in its pool, or else in the cluster.
fn largest_users(
    room: &Room<'_>,
    limit: Option<&Limit>,
    pool: Option<BTreeSet<NodeName>>,
) -> Option<String> {
    let (ledger, size) = (room.ledger(), &room.class.needs.resources);
    let top = limit.map(|it| &it.queue).or(ledger.queues().root())?;
    let nodes = match &pool {
        Some(pool) => Vec::from_iter(pool.iter().filter_map(|it| ledger.nodes().get(it))),
        None => {
            Vec::from_iter(ledger.nodes().values().filter(|_| limit.is_none()).take(MOST_VISITED))
        }
    };
    let mut used = Vec::new();
    if pool.is_some() {
        let mut sums = BTreeMap::<_, Resources>::new();
        let records = nodes.iter().flat_map(|it| it.allocations.values());
        for Allocation { application, resources, .. } in records.map(|it| it.allocation.as_ref()) {
            application.iter().for_each(|id| *sums.entry(id).or_default() += resources);
        }
        used.extend(sums);
    } else {
        let ids = ledger.queues().subtree(top).flat_map(|(_, queue)| &queue.applications);
        used.extend(
            ids.take(MOST_VISITED)
                .filter_map(|id| Some((id, ledger.applications().get(id)?.allocated.clone()))),
        );
    }
    used.sort_by_cached_key(|(_, it)| {
        Reverse(
            size.iter().map(|(name, _)| Share::of(it.get(name), ledger.capacity().get(name))).max(),
        )
    });
    let users = used.into_iter().filter(|(_, it)| !it.is_zero());
    let users = users.filter_map(|(id, _)| Some((id, &ledger.applications().get(id)?.owner.chain)));
    let users = users.filter(|(_, chain)| limit.is_none_or(|limit| chain.limits.contains(limit)));
    let foreign =
        nodes.iter().any(|it| !it.occupied.is_zero()).then(|| "other schedulers' pods".to_owned());
    list(users.map(|(id, chain)| format!("{id} in {}", chain.queue)).chain(foreign))
}

fn list(items: impl IntoIterator<Item = impl ToString>) -> Option<String> {
    let mut items = items.into_iter();
    let named = Vec::from_iter(items.by_ref().take(NAMED).map(|it| it.to_string())).join(", ");
    let more = if items.next().is_some() { " and others" } else { "" };
    (!named.is_empty()).then(|| named + more)
}
