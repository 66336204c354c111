//! Alicorn's own series.

use std::collections::BTreeMap;
use std::time::SystemTime;

use alicorn_core::SchedulingState::{Ended, Gated, Orphan};
use alicorn_core::State;

use super::{Scrape, of_engine};
use crate::cluster::LeaderState;
use crate::web::Sources;

/// Only the leader reports pods and queues, so that a sum over all replicas counts each once.
pub(in crate::web) fn of_daemon(sources: &Sources, state: &State) -> Scrape {
    let Sources { api, fence, settings, .. } = sources;
    let leader_state = fence.leader_state();
    let mut scrape =
        state.engine().filter(|_| leader_state.is_leading()).map(of_engine).unwrap_or_default();
    if leader_state.is_leading() {
        pods(&mut scrape, state);
    }
    let mut flag = |name, help, holds: bool| scrape.gauge(name, help).add(&[], holds.into());
    flag("alicorn_leader", "Whether this replica may write", fence.may_write());
    let help = "Whether a YuniKorn scheduler pod keeps Alicorn from writing";
    let is_waiting = matches!(leader_state, LeaderState::WaitingForYuniKorn(_));
    flag("alicorn_waiting_for_yunikorn", help, is_waiting);
    let help = "Whether the latest edit of the ConfigMaps was refused";
    flag("alicorn_configuration_rejected", help, settings.borrow().rejection.is_some());

    let (ages, problems) = (api.metrics.watch_ages(), api.health.problems());
    let family = scrape.gauge("alicorn_watch_age_seconds", "The time since a watch was last heard");
    ages.iter()
        .for_each(|(resource, age)| family.add(&[("resource", resource)], age.as_secs_f64()));
    let failing = problems.iter().filter_map(|problem| Some((problem.source.as_deref()?, false)));
    let heard = ages.keys().map(|resource| (resource.as_str(), true));
    let family = scrape.gauge("alicorn_source_up", "Whether a resource can be listed and watched");
    let mut sources = BTreeMap::from_iter(heard);
    sources.extend(failing);
    for (resource, is_up) in sources {
        family.add(&[("resource", resource)], is_up.into());
    }
    scrape.measured = api.metrics.registry.gather();
    scrape
}

fn pods(scrape: &mut Scrape, state: &State) {
    let (mut waiting, mut orphans, mut oldest) = (0.0, 0.0, f64::INFINITY);
    for (pod, scheduling_state) in state.standings() {
        if matches!(scheduling_state, Orphan(_)) {
            orphans += 1.0;
        } else if pod.node.is_none() && !matches!(scheduling_state, Gated | Ended) {
            waiting += 1.0;
            oldest = oldest.min(pod.created.0 as f64);
        }
    }
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() as f64;
    let mut gauge = |name, help, value| scrape.gauge(name, help).add(&[], value);
    gauge("alicorn_waiting_pods", "Pods that have neither a node nor gates", waiting);
    let help = "The age of the oldest waiting pod, or 0";
    gauge("alicorn_oldest_waiting_pod_age_seconds", help, (now - oldest).max(0.0));
    gauge("alicorn_orphan_pods", "Pods on nodes that do not exist", orphans);
}
