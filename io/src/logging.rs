//! Logs on stderr, one line each.

use std::io::{self, IsTerminal};

use tracing_subscriber::EnvFilter;
use tracing_subscriber::field::MakeExt;
use tracing_subscriber::fmt::format;

/// The client library logs every failed request. We report those ourselves, with what to fix and without repeats.
const BASE_FILTER: &str = "info,kube_client::client::builder=off";

pub(crate) fn start() {
    let chosen = std::env::var("RUST_LOG").unwrap_or_default();
    let fields = format::debug_fn(|writer, field, value| {
        let value = printable(&format!("{value:?}"));
        match field.name() {
            "message" => write!(writer, "{value}"),
            name => write!(writer, "{name}={value}"),
        }
    });
    tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::new(format!("{BASE_FILTER},{chosen}")))
        .with_writer(io::stderr)
        .with_ansi(io::stderr().is_terminal())
        .with_target(false)
        .log_internal_errors(false)
        .fmt_fields(fields.delimited(" "))
        .init();
}

/// Spells out control characters, so that users' text can neither forge a log line nor drive a terminal.
pub(crate) fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() {
            safe.extend(character.escape_default());
        } else {
            safe.push(character);
        }
    }
    safe
}

#[cfg(test)]
mod tests {
    #[test]
    fn control_characters_are_spelt_out() {
        assert_eq!(super::printable("é \"a\"\n\x1b[2J"), r#"é "a"\n\u{1b}[2J"#);
    }
}
