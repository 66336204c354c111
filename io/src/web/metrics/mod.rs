//! `/metrics`, in Prometheus' text format.

mod ledger;
mod process;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::MethodRouter;
use prometheus::proto::{Counter, Gauge, LabelPair, Metric, MetricFamily, MetricType};
use prometheus::{TEXT_FORMAT, TextEncoder};

pub(super) use self::ledger::of_engine;
pub(super) use self::process::of_daemon;
use super::Failure;

pub(super) fn routes<S: Clone + Send + Sync + 'static>(handler: MethodRouter<S>) -> Router<S> {
    Router::new().route("/metrics", handler.clone()).route("/ws/v1/metrics", handler)
}

type Labels = Vec<(&'static str, String)>;

/// The series of one scrape. Nothing is kept between two, so a series goes when its subject does.
#[derive(Default)]
pub(super) struct Scrape {
    families: BTreeMap<String, Family>,
    measured: Vec<MetricFamily>,
}

struct Family {
    kind: MetricType,
    help: &'static str,
    series: BTreeMap<Labels, f64>,
}

impl Family {
    /// Two names can be one once they are made valid. Their values add up, since a repeated series fails a scrape.
    fn add(&mut self, labels: &[(&'static str, &str)], value: f64) {
        let labels = labels.iter().map(|(name, value)| (*name, (*value).into())).collect();
        *self.series.entry(labels).or_default() += value;
    }

    fn into_message(self, name: String) -> MetricFamily {
        let pair = |(name, value): (&str, String)| {
            let mut pair = LabelPair::default();
            pair.set_name(name.into());
            pair.set_value(value);
            pair
        };
        let metric = |(labels, value): (Labels, f64)| {
            let mut metric = Metric::from_label(labels.into_iter().map(pair).collect());
            let (mut gauge, mut counter) = (Gauge::default(), Counter::default());
            gauge.set_value(value);
            counter.set_value(value);
            // The encoder reads the one that the family's type calls for.
            metric.set_gauge(gauge);
            metric.set_counter(counter);
            metric
        };
        let mut message = MetricFamily::default();
        message.set_name(name);
        message.set_help(self.help.into());
        message.set_field_type(self.kind);
        message.set_metric(self.series.into_iter().map(metric).collect());
        message
    }
}

impl Scrape {
    fn gauge(&mut self, name: &str, help: &'static str) -> &mut Family {
        self.family(MetricType::GAUGE, name, help)
    }

    fn counter(&mut self, name: &str, help: &'static str) -> &mut Family {
        self.family(MetricType::COUNTER, name, help)
    }

    /// YuniKorn puts queues and resources into names. As there, each byte that a name cannot hold becomes `_`.
    fn family(&mut self, kind: MetricType, name: &str, help: &'static str) -> &mut Family {
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || byte == b':';
        let name = name.bytes().map(|byte| if is_allowed(byte) { byte as char } else { '_' });
        let empty = Family { kind, help, series: BTreeMap::new() };
        self.families.entry(name.collect()).or_insert(empty)
    }

    fn into_text(self) -> prometheus::Result<String> {
        let filled = self.families.into_iter().filter(|(_, family)| !family.series.is_empty());
        let messages = filled.map(|(name, family)| family.into_message(name));
        TextEncoder::new().encode_to_string(&Vec::from_iter(messages.chain(self.measured)))
    }

    pub fn answer(self) -> Result<Response, Failure> {
        let text = self.into_text().map_err(Failure::internal)?;
        Ok(([(CONTENT_TYPE, TEXT_FORMAT)], text).into_response())
    }
}
