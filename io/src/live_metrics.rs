//! Metrics that are recorded as things happen. All others are computed from a snapshot at each scrape.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;
use std::time::{Duration, Instant, SystemTime};

use alicorn_core::model::{QueuePath, UnixSeconds};
use alicorn_core::{BindOutcome, Effect, EventReason};
use prometheus::process_collector::ProcessCollector;
use prometheus::{
    Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, Opts, Registry, Result,
    exponential_buckets,
};

/// In seconds. A pod's creation time has no fraction, so nothing below one would be true.
const WAIT_BUCKETS: [f64; 11] =
    [2.0, 5.0, 15.0, 60.0, 180.0, 600.0, 1800.0, 3600.0, 14_400.0, 43_200.0, 86_400.0];
/// Placement rules can make queues without end. Past this many, all their histograms start again.
const MOST_QUEUES: usize = 5000;

pub(crate) struct LiveMetrics {
    pub registry: Registry,
    steps: Histogram,
    /// YuniKorn times three parts of a placement. Here each gets the whole, since no clock is read within a step.
    binding_steps: [Histogram; 3],
    preempting_steps: Histogram,
    waits: HistogramVec,
    queues: Mutex<BTreeSet<QueuePath>>,
    cycles: Histogram,
    binds: Histogram,
    bind_errors: IntCounterVec,
    throttled: IntCounter,
    /// When each watch last gave a sign of life.
    heard: Mutex<BTreeMap<String, Instant>>,
}

impl LiveMetrics {
    pub fn new() -> Result<Self> {
        let registry = Registry::new();
        let histogram = |name: &str, help: &str, (first, factor, count)| {
            let buckets = exponential_buckets(first, factor, count)?;
            let histogram = Histogram::with_opts(HistogramOpts::new(name, help).buckets(buckets))?;
            registry.register(Box::new(histogram.clone())).map(|()| histogram)
        };
        let yunikorns = |name, help| histogram(name, help, (0.0001, 10.0, 8));
        let errors = Opts::new("alicorn_bind_errors_total", "Binds that were not confirmed");
        let bind_errors = IntCounterVec::new(errors, &["outcome"])?;
        registry.register(Box::new(bind_errors.clone()))?;
        for outcome in ["refused", "unknown"] {
            bind_errors.get_metric_with_label_values(&[outcome])?;
        }
        let help = "The time of one step of the scheduler";
        let steps = histogram("alicorn_step_duration_seconds", help, (0.00001, 4.0, 10))?;
        let help = "The time of a step that sent binds, for each of them, in seconds";
        let binding_steps = [
            yunikorns("yunikorn_scheduler_scheduling_latency_milliseconds", help)?,
            yunikorns("yunikorn_scheduler_trynode_latency_milliseconds", help)?,
            yunikorns("yunikorn_scheduler_trynode_evaluation_milliseconds", help)?,
        ];
        let help = "The time of a step that chose victims, in seconds";
        let preempting_steps =
            yunikorns("yunikorn_scheduler_trypreemption_latency_milliseconds", help)?;
        let help = "The time from a pod's creation to its bind";
        let waits =
            HistogramOpts::new("alicorn_pod_wait_seconds", help).buckets(WAIT_BUCKETS.into());
        let waits = HistogramVec::new(waits, &["queue"])?;
        registry.register(Box::new(waits.clone()))?;
        registry.register(Box::new(ProcessCollector::for_self()))?;
        let help = "The time of one batch of steps, in seconds";
        let cycles = yunikorns("yunikorn_scheduler_scheduling_cycle_milliseconds", help)?;
        let help = "The time from a bind to the API server's confirmation";
        let binds = histogram("alicorn_bind_duration_seconds", help, (0.001, 2.0, 16))?;
        let throttled = IntCounter::new(
            "alicorn_throttled_requests_total",
            "Requests that the API server answered with 429",
        )?;
        registry.register(Box::new(throttled.clone()))?;
        let (heard, queues) = Default::default();
        Ok(Self {
            registry,
            steps,
            binding_steps,
            preempting_steps,
            waits,
            queues,
            cycles,
            binds,
            bind_errors,
            throttled,
            heard,
        })
    }

    pub fn observe_step(&self, time: Duration, effects: &[Effect]) {
        self.steps.observe(time.as_secs_f64());
        let binds = effects.iter().filter(|effect| matches!(effect, Effect::Bind { .. })).count();
        for histogram in &self.binding_steps {
            (0..binds).for_each(|_| histogram.observe(time.as_secs_f64() / binds as f64));
        }
        if effects
            .iter()
            .any(|it| matches!(it, Effect::Announce { reason: EventReason::Preempted, .. }))
        {
            self.preempting_steps.observe(time.as_secs_f64());
        }
    }

    pub fn observe_wait(&self, queue: QueuePath, created: UnixSeconds) {
        let mut queues = crate::lock(&self.queues);
        if queues.len() > MOST_QUEUES {
            queues.clear();
            self.waits.reset();
        }
        self.waits.with_label_values(&[queue.as_str()]).observe(age(created));
        queues.insert(queue);
    }

    pub fn observe_cycle(&self, time: Duration) {
        self.cycles.observe(time.as_secs_f64());
    }

    pub fn observe_bind(&self, time: Duration, outcome: &BindOutcome) {
        match outcome {
            BindOutcome::Assigned => self.binds.observe(time.as_secs_f64()),
            BindOutcome::Refused(_) => self.bind_errors.with_label_values(&["refused"]).inc(),
            BindOutcome::Unknown(_) => self.bind_errors.with_label_values(&["unknown"]).inc(),
        }
    }

    pub fn observe_throttling(&self) {
        self.throttled.inc();
    }

    pub fn observe_watch(&self, resource: &str) {
        crate::lock(&self.heard).insert(resource.into(), Instant::now());
    }

    pub fn watch_ages(&self) -> BTreeMap<String, Duration> {
        let heard = crate::lock(&self.heard);
        heard.iter().map(|(resource, at)| (resource.clone(), at.elapsed())).collect()
    }
}

/// In seconds.
pub(crate) fn age(created: UnixSeconds) -> f64 {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64();
    (now - created.0 as f64).max(0.0)
}
