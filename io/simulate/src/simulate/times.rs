//! The figures of a simulation in which time passes.

use std::collections::BTreeMap;
use std::time::Duration;

use alicorn_core::model::{Amount, QueuePath, ResourceName};
use serde::Serialize;

use super::lives::{Life, Lives};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Times {
    /// How much time the other figures cover.
    pub seconds: f64,
    /// When the last pod finished. `None` while any waits or has yet to finish.
    pub seconds_to_finish: Option<f64>,
    pub preemptions: usize,
    /// The mean part of the nodes' resources that pods had.
    pub utilisation: BTreeMap<ResourceName, f64>,
    pub queues: Vec<Waits>,
}

/// A pod that has not started counts with its wait so far.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Waits {
    pub name: QueuePath,
    pub started: usize,
    pub waiting: usize,
    pub preempted: usize,
    pub mean_wait_seconds: f64,
    pub median_wait_seconds: f64,
    pub p95_wait_seconds: f64,
    pub longest_wait_seconds: f64,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct PodTimes {
    pub arrived_seconds: Option<f64>,
    pub waited_seconds: Option<f64>,
    pub started_seconds: Option<f64>,
    pub ended_seconds: Option<f64>,
}

impl Times {
    /// `is_over`: nothing more was going to come or end.
    pub fn of(
        lives: &Lives,
        end: Duration,
        is_over: bool,
        capacity: &BTreeMap<ResourceName, Amount>,
    ) -> Self {
        let (mut by_queue, mut used) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, f64>::new());
        for life in lives.all.values() {
            life.queue.iter().for_each(|queue| by_queue.entry(queue).or_default().push(life));
            let ran = life.started.map(|it| life.ended.unwrap_or(end).saturating_sub(it));
            for (resource, amount) in life.size.iter().filter(|(it, _)| it.as_str() != "pods") {
                *used.entry(resource).or_default() +=
                    amount as f64 * ran.unwrap_or_default().as_secs_f64();
            }
        }
        let part = |(resource, used): (&ResourceName, f64)| {
            let whole = *capacity.get(resource)? as f64 * end.as_secs_f64();
            (whole > 0.0).then(|| (resource.clone(), (1e4 * used / whole).round() / 1e4))
        };
        let has_finished = is_over && !lives.some_wait();
        let last_end = lives.all.values().filter_map(|it| it.ended).max();
        Self {
            seconds: end.as_secs_f64(),
            seconds_to_finish: last_end.filter(|_| has_finished).map(|it| it.as_secs_f64()),
            preemptions: lives.all.values().filter(|it| it.was_preempted).count(),
            utilisation: used.into_iter().filter_map(part).collect(),
            queues: by_queue
                .into_iter()
                .map(|(name, lives)| Waits::of(name, &lives, end))
                .collect(),
        }
    }
}

impl Waits {
    fn of(name: &QueuePath, lives: &[&Life], end: Duration) -> Self {
        let mut waits = Vec::from_iter(lives.iter().filter_map(|it| it.waited(end)));
        waits.sort();
        let at = |percent: usize| {
            let rank = (waits.len() * percent).div_ceil(100).saturating_sub(1);
            waits.get(rank).map_or(0.0, Duration::as_secs_f64)
        };
        let count = |holds: fn(&Life) -> bool| lives.iter().filter(|it| holds(it)).count();
        let mean = waits.iter().map(Duration::as_secs_f64).sum::<f64>() / waits.len().max(1) as f64;
        Self {
            name: name.clone(),
            started: count(|it| it.arrived.and(it.started).is_some()),
            waiting: count(Life::is_waiting),
            preempted: count(|it| it.was_preempted),
            // An empty sum is minus zero.
            mean_wait_seconds: (mean.abs() * 1000.0).round() / 1000.0,
            median_wait_seconds: at(50),
            p95_wait_seconds: at(95),
            longest_wait_seconds: at(100),
        }
    }
}

impl PodTimes {
    pub fn of(life: Option<&Life>, end: Duration) -> Self {
        let seconds = |time: &dyn Fn(&Life) -> Option<Duration>| Some(time(life?)?.as_secs_f64());
        Self {
            arrived_seconds: seconds(&|it| it.arrived),
            waited_seconds: seconds(&|it| it.waited(end)),
            started_seconds: seconds(&|it| it.arrived.and(it.started)),
            ended_seconds: seconds(&|it| it.ended),
        }
    }
}
