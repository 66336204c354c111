//! A real Prometheus, which scrapes one daemon five times a second.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::control_plane::Lab;
use crate::daemon::Daemon;
use crate::port::Port;
use crate::programs;

pub struct Prometheus {
    server: Daemon,
    port: Port,
}

impl Prometheus {
    /// It does not start unless it can load the file of `rules`.
    pub fn start(lab: &Lab, url: &str, rules: &Path) -> Result<Self> {
        let (port, config) = (Port::reserve()?, lab.new_file("prometheus", "json"));
        let targets = [url.replace("http://", "")];
        let settings = json!({
            "global": {"scrape_interval": "200ms", "evaluation_interval": "200ms"},
            "rule_files": [rules],
            "scrape_configs": [{"job_name": "alicorn", "static_configs": [{"targets": targets}]}],
        });
        fs::write(&config, settings.to_string())?;
        let mut command = Command::new(programs::find("prometheus")?);
        command.env_clear().arg("--config.file").arg(config);
        command.arg("--storage.tsdb.path").arg(lab.new_file("prometheus", "data"));
        command.arg(format!("--web.listen-address={}", port.address));
        let mut server = Daemon::of(&mut command, lab.new_file("prometheus", "log"))?;
        server.wait_for_log(&["Server is ready to receive web requests"])?;
        Ok(Self { server, port })
    }

    /// The value of each series that the query gives now.
    pub fn query(&self, query: &str) -> Result<Vec<f64>> {
        let url = format!("http://{}/api/v1/query", self.port.address);
        let response = self.server.agent().get(url).query("query", query).call();
        let answer: Value = serde_json::from_str(&response?.body_mut().read_to_string()?)?;
        let series = answer.pointer("/data/result").and_then(Value::as_array);
        ensure!(series.is_some(), "{query}: {answer}");
        let value = |it: &Value| it.pointer("/value/1")?.as_str()?.parse().ok();
        series.into_iter().flatten().map(|it| value(it).context("a series has no value")).collect()
    }
}
