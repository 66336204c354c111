//! `alicorn explain` and `alicorn top`, which ask a running scheduler.

mod connection;
mod text;

use std::io::{self, Write};

use alicorn_core::Explanation;
use anyhow::{Result, bail};
use clap::ValueEnum;
use serde::Serialize;

use self::connection::Connection;
use crate::answers::{Answer, Subject, Table, Top};
use crate::cli::{ExplainOptions, Output, TopOptions, is_pod};

pub(crate) fn explain(options: ExplainOptions) -> Result<()> {
    let ExplainOptions { subject: given, namespace, server, output } = options;
    let mut server = Connection::new(server)?;
    let subject = Subject::parse(&given, namespace.as_deref());
    // A namespace can be called `job`.
    if is_pod(&given) {
        match server.get::<Explanation>(&format!("/ws/v1/explain/{given}"))? {
            Ok(explanation) => return print(output, &explanation, text::pod),
            Err(message) if subject.is_none() => bail!(message),
            Err(_) => {}
        }
    }
    let query = query([("subject", subject.map_or(given, |it| it.to_string()))]);
    let answer = server.get::<Answer>(&format!("/ws/v1/explain?{query}"))?;
    print(output, &answer.map_err(anyhow::Error::msg)?, text::answer)
}

pub(crate) fn top(options: TopOptions) -> Result<()> {
    let tables = options.tables.iter().filter_map(Table::to_possible_value);
    let tables = tables.map(|it| ("table", it.get_name().to_owned()));
    let query = query(tables.chain([("limit", options.limit.to_string())]));
    let top = Connection::new(options.server)?.get::<Top>(&format!("/ws/v1/top?{query}"))?;
    print(options.output, &top.map_err(anyhow::Error::msg)?, text::top)
}

pub(crate) fn query<'a>(pairs: impl IntoIterator<Item = (&'a str, impl AsRef<str>)>) -> String {
    form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
}

pub(crate) fn print_top(top: &Top) -> Result<()> {
    print(Output::Text, top, text::top)
}

fn print<T: Serialize>(
    output: Output,
    value: &T,
    write: fn(&mut Vec<u8>, &T) -> io::Result<()>,
) -> Result<()> {
    let mut bytes = Vec::new();
    match output {
        Output::Text => write(&mut bytes, value)?,
        Output::Json => writeln!(bytes, "{}", serde_json::to_string_pretty(value)?)?,
    }
    match io::stdout().write_all(&bytes) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => Ok(outcome?),
    }
}
