//! Logs on stderr, one line each.

use std::io::{self, IsTerminal};
use std::sync::OnceLock;

use alicorn_simulate::printable;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::EnvFilter;
use tracing_subscriber::field::MakeExt;
use tracing_subscriber::fmt::format;

/// The client library logs every failed request. We report those ourselves, with what to fix and without repeats.
const BASE_FILTER: &str = "info,kube_client::client::builder=off";

type Refilter = Box<dyn Fn(EnvFilter) + Send + Sync>;
static REFILTER: OnceLock<Refilter> = OnceLock::new();

pub(crate) fn start() {
    let fields = format::debug_fn(|writer, field, value| {
        let value = printable(&format!("{value:?}"));
        match field.name() {
            "message" => write!(writer, "{value}"),
            name => write!(writer, "{name}={value}"),
        }
    });
    let logs = tracing_subscriber::fmt()
        .with_env_filter(filter(None))
        .with_writer(io::stderr)
        .with_ansi(io::stderr().is_terminal())
        .with_target(false)
        .log_internal_errors(false)
        .fmt_fields(fields.delimited(" "))
        .with_filter_reloading();
    let handle = logs.reload_handle();
    REFILTER.get_or_init(|| Box::new(move |filter| drop(handle.reload(filter))));
    logs.init();
}

/// Sets the level of Alicorn's own lines, unless `RUST_LOG` names `alicorn`.
pub(crate) fn set_level(level: Option<LevelFilter>) {
    REFILTER.get().into_iter().for_each(|refilter| refilter(filter(level)));
}

fn filter(level: Option<LevelFilter>) -> EnvFilter {
    let ours = level.map(|level| format!("alicorn={level},")).unwrap_or_default();
    let chosen = std::env::var("RUST_LOG").unwrap_or_default();
    EnvFilter::new(format!("{BASE_FILTER},{ours}{chosen}"))
}
