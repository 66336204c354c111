//! Metrics that are recorded as things happen. All others are computed from a snapshot at each scrape.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use alicorn_core::{BindOutcome, Effect};
use prometheus::{
    Histogram, HistogramOpts, IntCounter, IntCounterVec, Opts, Registry, Result,
    exponential_buckets,
};

pub(crate) struct LiveMetrics {
    pub registry: Registry,
    steps: Histogram,
    binding_steps: Histogram,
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
        let binding_steps = yunikorns("yunikorn_scheduler_scheduling_latency_milliseconds", help)?;
        let help = "The time of one batch of steps, in seconds";
        let cycles = yunikorns("yunikorn_scheduler_scheduling_cycle_milliseconds", help)?;
        let help = "The time from a bind to the API server's confirmation";
        let binds = histogram("alicorn_bind_duration_seconds", help, (0.001, 2.0, 16))?;
        let throttled = IntCounter::new(
            "alicorn_throttled_requests_total",
            "Requests that the API server answered with 429",
        )?;
        registry.register(Box::new(throttled.clone()))?;
        let heard = Mutex::default();
        Ok(Self { registry, steps, binding_steps, cycles, binds, bind_errors, throttled, heard })
    }

    pub fn observe_step(&self, time: Duration, effects: &[Effect]) {
        self.steps.observe(time.as_secs_f64());
        let binds = effects.iter().filter(|effect| matches!(effect, Effect::Bind { .. })).count();
        (0..binds).for_each(|_| self.binding_steps.observe(time.as_secs_f64() / binds as f64));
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
