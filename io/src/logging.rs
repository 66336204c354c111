//! Logs on stderr, one line each.

use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::sync::OnceLock;

use alicorn_simulate::{exit_code, printable};
use tracing::error;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::field::MakeExt;
use tracing_subscriber::fmt::{self, format};
use tracing_subscriber::prelude::*;
use tracing_subscriber::{EnvFilter, Registry, reload};

use crate::cli::LogFormat;

/// The client library logs every failed request. We report those ourselves, with what to fix and without repeats.
const BASE_FILTER: &str = "info,kube_client::client::builder=off";

static FILTER: OnceLock<reload::Handle<EnvFilter, Registry>> = OnceLock::new();

/// Runs a server with a log. In JSON, the error that ends it is a line of the log too.
pub(crate) fn around(format: LogFormat, server: impl FnOnce() -> anyhow::Result<()>) -> ExitCode {
    start(format);
    match server() {
        Err(error) if format == LogFormat::Json => {
            error!("{error:#}");
            ExitCode::FAILURE
        }
        outcome => exit_code(outcome),
    }
}

fn start(format: LogFormat) {
    let fields = format::debug_fn(|writer, field, value| {
        let value = printable(&format!("{value:?}"));
        match field.name() {
            "message" => write!(writer, "{value}"),
            name => write!(writer, "{name}={value}"),
        }
    });
    let lines = fmt::layer().with_writer(io::stderr).with_target(false).log_internal_errors(false);
    let lines = match format {
        LogFormat::Text => {
            lines.with_ansi(io::stderr().is_terminal()).fmt_fields(fields.delimited(" ")).boxed()
        }
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
    };
    let (filter, handle) = reload::Layer::new(filter(None));
    FILTER.get_or_init(|| handle);
    tracing_subscriber::registry().with(filter).with(lines).init();
}

/// Sets the level of Alicorn's own lines, unless `RUST_LOG` names `alicorn`.
pub(crate) fn set_level(level: Option<LevelFilter>) {
    FILTER.get().into_iter().for_each(|handle| drop(handle.reload(filter(level))));
}

fn filter(level: Option<LevelFilter>) -> EnvFilter {
    let ours = level.map(|level| format!("alicorn={level},")).unwrap_or_default();
    let chosen = std::env::var("RUST_LOG").unwrap_or_default();
    EnvFilter::new(format!("{BASE_FILTER},{ours}{chosen}"))
}
