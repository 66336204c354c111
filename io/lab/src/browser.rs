//! Headless Chromium, through ChromeDriver.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use ureq::Agent;

use crate::control_plane::Lab;
use crate::port::Port;
use crate::process::Process;
use crate::wait::PATIENCE;

pub struct Browser {
    agent: Agent,
    /// Of the session.
    url: String,
    _driver: Process,
    _port: Port,
}

impl Browser {
    pub fn start(lab: &Lab) -> Result<Self> {
        let missing = "chromedriver is not on PATH; install Debian's chromium and chromium-driver";
        let (mut command, port) =
            (Command::new(which::which("chromedriver").context(missing)?), Port::reserve()?);
        command.arg(format!("--port={}", port.address.port()));
        let mut driver = Process::spawn(&mut command, lab.new_file("chromedriver", "log"))?;
        driver.wait_for("it listened", |it| {
            it.log().contains("started successfully").then_some(())
        })?;
        let config = Agent::config_builder().proxy(None).http_status_as_error(false);
        let agent = config.timeout_global(Some(PATIENCE)).build().into();
        let mut browser = Self {
            agent,
            url: format!("http://{}/session", port.address),
            _driver: driver,
            _port: port,
        };
        let flags = [
            "--headless",
            // It cannot have one as root, and sees only our own page.
            "--no-sandbox",
            "--disable-gpu",
            "--disable-dev-shm-usage",
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            "--window-size=1280,1260",
        ];
        let wanted = json!({"acceptInsecureCerts": true, "goog:chromeOptions": {"args": flags}});
        let session = browser.post("", &json!({"capabilities": {"alwaysMatch": wanted}}))?;
        browser.url += &format!(
            "/{}",
            session.get("sessionId").and_then(Value::as_str).context("no session")?
        );
        Ok(browser)
    }

    pub fn open(&self, url: &str) -> Result<()> {
        self.post("/url", &json!({"url": url})).map(drop)
    }

    /// The value of a JavaScript expression.
    pub fn evaluate(&self, expression: &str) -> Result<Value> {
        self.post("/execute/sync", &json!({"script": format!("return {expression}"), "args": []}))
    }

    /// WebDriver has private characters for other keys, such as U+E004 for Tab.
    pub fn press(&self, keys: &str) -> Result<()> {
        let strokes = keys
            .chars()
            .flat_map(|key| ["keyDown", "keyUp"].map(|it| json!({"type": it, "value": key})));
        let keyboard =
            json!({"type": "key", "id": "keyboard", "actions": Value::from_iter(strokes)});
        self.post("/actions", &json!({"actions": [keyboard]})).map(drop)
    }

    /// `scheme` is `light` or `dark`.
    pub fn prefer(&self, scheme: &str) -> Result<()> {
        let features = json!([{"name": "prefers-color-scheme", "value": scheme}]);
        self.devtools("Emulation.setEmulatedMedia", &json!({"features": features})).map(drop)
    }

    /// As PNG.
    pub fn save_picture(&self, path: &Path) -> Result<()> {
        let picture = self.devtools("Page.captureScreenshot", &json!({}))?;
        let data = picture.get("data").and_then(Value::as_str).context("no picture")?;
        Ok(fs::write(path, BASE64_STANDARD.decode(data)?)?)
    }

    fn devtools(&self, command: &str, parameters: &Value) -> Result<Value> {
        self.post("/goog/cdp/execute", &json!({"cmd": command, "params": parameters}))
    }

    fn post(&self, path: &str, body: &Value) -> Result<Value> {
        let mut response = self.agent.post(format!("{}{path}", self.url)).send(body.to_string())?;
        let answer: Value = serde_json::from_str(&response.body_mut().read_to_string()?)?;
        ensure!(response.status().is_success(), "ChromeDriver refuses {path}: {answer}");
        Ok(answer.get("value").cloned().unwrap_or_default())
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = self.agent.delete(&self.url).call();
    }
}
