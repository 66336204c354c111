//! Alicorn's own series.

use std::collections::BTreeMap;

use alicorn_core::SchedulingState::{Ended, Gated, Orphan};
use alicorn_core::State;
use alicorn_core::model::{QueuePath, UnixSeconds};

use super::{Scrape, of_engine};
use crate::cluster::LeaderState;
use crate::live_metrics::age;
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

    let build = scrape.gauge("alicorn_build_info", "Always 1, with the release as a label");
    build.add(&[("version", env!("CARGO_PKG_VERSION"))], 1.0);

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
    let mut orphans = 0.0;
    // How many wait, and when the oldest was created. `None` is for pods whose queue is not known.
    let mut waiting = BTreeMap::<Option<&QueuePath>, (f64, UnixSeconds)>::new();
    for (pod, scheduling_state) in state.standings() {
        if matches!(scheduling_state, Orphan(_)) {
            orphans += 1.0;
        } else if pod.node.is_none() && !matches!(scheduling_state, Gated | Ended) {
            let queue = state.queue_of(pod);
            let (count, oldest) = waiting.entry(queue).or_insert((0.0, pod.created));
            (*count, *oldest) = (*count + 1.0, pod.created.min(*oldest));
        }
    }
    let mut gauge = |name, help, value| scrape.gauge(name, help).add(&[], value);
    let count = waiting.values().fold(0.0, |sum, (count, _)| sum + count);
    gauge("alicorn_waiting_pods", "Pods that have neither a node nor gates", count);
    let oldest = waiting.values().map(|(_, oldest)| *oldest).min();
    let help = "The age of the oldest waiting pod, or 0";
    gauge("alicorn_oldest_waiting_pod_age_seconds", help, oldest.map_or(0.0, age));
    gauge("alicorn_orphan_pods", "Pods on nodes that do not exist", orphans);
    for (queue, (count, oldest)) in waiting.into_iter().filter_map(|(it, pods)| Some((it?, pods))) {
        let mut gauge =
            |name, help, value| scrape.gauge(name, help).add(&[("queue", queue.as_str())], value);
        gauge("alicorn_queue_waiting_pods", "A queue's waiting pods", count);
        let help = "The age of a queue's oldest waiting pod";
        gauge("alicorn_queue_oldest_waiting_pod_age_seconds", help, age(oldest));
    }
}
