//! Compares the indexed filters with the naive ones, on the cluster as the state has it.

use super::record::Record;
use super::{Verdict, require};
use crate::lifecycle::Readiness;
use crate::model::{Pod, Request, Resources};
use crate::scheduler::State;
use crate::si::{AllocationKey, DryRunChange, Fit};

/// Compares the nodes that take one pending pod: as things are, and with one of the placed pods removed.
/// `turn` picks both pods, so that successive audits cover them all.
pub(super) fn check(state: &State, record: &Record, turn: usize) -> Verdict {
    if state.readiness() != Readiness::Ready || state.is_busy() {
        return Ok(());
    }
    let asks = Vec::from_iter(state.lifecycle.asks());
    let Some((pod, class)) = pick(&asks, turn) else { return Ok(()) };
    let cluster = state.lifecycle.cluster();
    // The naive filters know nothing of devices, or of volumes that are only assumed.
    if pod.devices.is_some()
        || (!pod.constraints.volumes.claims.is_empty() && !cluster.plans().is_empty())
    {
        return Ok(());
    }
    let infos = cluster.node_infos().iter();
    let placed: Vec<_> =
        infos.flat_map(|(node, info)| info.pods().map(move |pod| (pod.as_ref(), node))).collect();
    let nodes: Vec<_> = record.nodes.keys().cloned().collect();
    // Room is the engine's to count, and not part of the answer.
    let weightless = Pod { request: Request::Exact(Resources::default()), ..Pod::clone(pod) };

    for victim in [None, pick(&placed, turn / 2).map(|(victim, _)| &victim.uid)] {
        let rest = placed.iter().copied().filter(|(other, _)| Some(&other.uid) != victim);
        let scene = record.scene(rest).with_storage(record.storage.values());
        let naive =
            record.nodes.values().filter(|node| scene.objection(&weightless, node).is_none());
        let naive: Vec<_> = naive.map(|node| node.name.clone()).collect();
        let removal = victim
            .map(|pod| DryRunChange::Removed { key: AllocationKey { pod: pod.clone(), round: 0 } });
        let indexed = state.fit().admitting(class, &nodes, removal.as_slice());
        require!(
            indexed == naive,
            FiltersAgree,
            "without {victim:?}, {} fits {indexed:?} by the indexes and {naive:?} in truth",
            pod.uid
        );
    }
    Ok(())
}

fn pick<T: Copy>(options: &[T], turn: usize) -> Option<T> {
    options.get(turn.checked_rem(options.len())?).copied()
}
