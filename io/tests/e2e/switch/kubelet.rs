//! A stand-in for the kubelets. It runs a process for Alicorn's image, and plays YuniKorn's part for that one's.

use std::collections::BTreeMap;
use std::fs;
use std::net::SocketAddr;
use std::path::Path;
use std::time::{Duration, Instant};

use alicorn_lab::{Daemon, Lab, Pod, User};
use serde_json::{Value, json};

use super::yunikorn_webhook;
use crate::harness::{PROGRAM, pod};

/// From a pod's bind to the start of its program.
const START: Duration = Duration::from_secs(2);
/// From there to its first readiness probe. YuniKorn's webhook is registered for all that time, and not yet called.
const FIRST_PROBE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Image {
    Alicorn,
    YuniKornScheduler,
    YuniKornWebhook,
    Missing,
}

impl Image {
    pub fn of(pod: &Value) -> Self {
        match pod["spec"]["containers"][0]["image"].as_str().unwrap() {
            "apache/yunikorn:scheduler-1.9.0" => Self::YuniKornScheduler,
            "apache/yunikorn:admission-1.9.0" => Self::YuniKornWebhook,
            image if image.starts_with("localhost/alicorn:") => Self::Alicorn,
            _ => Self::Missing,
        }
    }
}

pub enum Program {
    Scheduler(Daemon),
    Webhook(Daemon),
    /// It binds nothing. So while it runs, only a second scheduler can bind the pod that it has created.
    YuniKornScheduler {
        waiting_pod: String,
    },
    YuniKornWebhook(SocketAddr),
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Creating {
        since: Instant,
    },
    Started {
        since: Instant,
    },
    Ready,
    /// It has had SIGTERM.
    Stopping,
}

pub struct Container {
    /// As last seen.
    pub pod: Value,
    pub program: Option<Program>,
    phase: Phase,
    deleted: Option<Instant>,
}

/// By the name of the pod.
#[derive(Default)]
pub struct Kubelet(pub BTreeMap<String, Container>);

impl Kubelet {
    /// Starts and probes what is bound.
    pub fn start(&mut self, lab: &Lab, pods: &[Value]) {
        self.0.retain(|name, _| pods.iter().any(|pod| pod["metadata"]["name"] == **name));
        for pod in pods.iter().filter(|pod| pod["spec"]["nodeName"].is_string()) {
            let name = pod["metadata"]["name"].as_str().unwrap();
            let container = self.0.entry(name.into()).or_insert_with(|| Container {
                pod: Value::Null,
                program: None,
                phase: Phase::Creating { since: Instant::now() },
                deleted: None,
            });
            container.pod = pod.clone();
            if pod["metadata"]["deletionTimestamp"].is_string() {
                container.deleted.get_or_insert_with(Instant::now);
            } else {
                container.advance(lab, name);
            }
        }
    }

    /// Ends the pods that have been deleted, and removes those that have ended.
    pub fn stop(&mut self, lab: &Lab) {
        self.0.retain(|_, container| {
            let has_ended = container.is_due_to_stop() && container.stop();
            if has_ended {
                let pod: Pod = serde_json::from_value(container.pod.clone()).unwrap();
                lab.api().remove(&pod).unwrap();
            }
            !has_ended
        });
    }
}

impl Container {
    /// Where it takes admission reviews, if its probe passes. That goes on during the sleep before a stop.
    pub fn serving_at(&mut self) -> Option<SocketAddr> {
        let is_serving = self.phase == Phase::Ready && !self.is_due_to_stop();
        match self.program.as_mut().filter(|_| is_serving)? {
            Program::Webhook(it) => it.url().unwrap().trim_start_matches("http://").parse().ok(),
            Program::YuniKornWebhook(address) => Some(*address),
            Program::Scheduler(_) | Program::YuniKornScheduler { .. } => None,
        }
    }

    pub fn is_terminating(&self) -> bool {
        self.deleted.is_some()
    }

    pub fn is_ready(&self) -> bool {
        self.phase == Phase::Ready && !self.is_terminating()
    }

    fn is_due_to_stop(&self) -> bool {
        let sleep = &self.pod["spec"]["containers"][0]["lifecycle"]["preStop"]["sleep"]["seconds"];
        let sleep = sleep.as_u64().filter(|_| self.program.is_some()).unwrap_or(0);
        self.deleted.is_some_and(|since| since.elapsed().as_secs() >= sleep)
    }

    fn advance(&mut self, lab: &Lab, name: &str) {
        let phase = self.phase;
        match phase {
            Phase::Creating { since } if since.elapsed() > START => {
                self.program = launch(lab, name, &self.pod);
                if self.program.is_some() {
                    self.phase = Phase::Started { since: Instant::now() };
                }
            }
            Phase::Started { since } if since.elapsed() > FIRST_PROBE && self.passes_probe() => {
                let conditions = json!([{"type": "Ready", "status": "True"}]);
                let status = json!({"status": {"phase": "Running", "conditions": conditions}});
                let path = format!("/api/v1/namespaces/yunikorn/pods/{name}/status");
                lab.api().patch(&path, &status).unwrap();
                self.phase = Phase::Ready;
            }
            _ => {}
        }
    }

    fn passes_probe(&mut self) -> bool {
        match &mut self.program {
            Some(Program::Scheduler(it)) => it.get("/readyz").unwrap().0 == 200,
            // Until then it completes no handshake.
            Some(Program::Webhook(it)) => it.log().contains("the webhook is registered"),
            other => other.is_some(),
        }
    }

    /// Says whether it has ended.
    fn stop(&mut self) -> bool {
        let Some(Program::Scheduler(it) | Program::Webhook(it)) = &mut self.program else {
            return true;
        };
        if std::mem::replace(&mut self.phase, Phase::Stopping) != Phase::Stopping {
            it.terminate().unwrap();
        }
        let exit = it.wait_for_exit(Duration::ZERO);
        exit.inspect(|status| assert!(status.success(), "{}", it.log())).is_ok()
    }
}

fn launch(lab: &Lab, name: &str, manifest: &Value) -> Option<Program> {
    match Image::of(manifest) {
        Image::Missing => None,
        Image::YuniKornWebhook => {
            Some(Program::YuniKornWebhook(yunikorn_webhook::start(lab.api())))
        }
        Image::YuniKornScheduler => {
            lab.api().create(&pod(name, "1m").0).unwrap();
            Some(Program::YuniKornScheduler { waiting_pod: name.into() })
        }
        Image::Alicorn => Some(launch_alicorn(lab, &manifest["spec"])),
    }
}

/// With the pod's arguments and its account's token, but on a loopback port.
fn launch_alicorn(lab: &Lab, spec: &Value) -> Program {
    let account = spec["serviceAccountName"].as_str().unwrap();
    let path = format!("/api/v1/namespaces/yunikorn/serviceaccounts/{account}/token");
    let token = lab.api().post(&path, &json!({"spec": {}})).unwrap()["status"]["token"].take();
    let file = lab.kubeconfig(User::Guest, &lab.url()).unwrap();
    let mut kubeconfig: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
    kubeconfig["users"][0]["user"]["token"] = token;
    fs::write(&file, kubeconfig.to_string()).unwrap();

    let words = spec["containers"][0]["args"].as_array().unwrap().iter().filter_map(Value::as_str);
    let is_replaced = |word: &str| word.starts_with("--listen=") || word == "--namespace=yunikorn";
    let words = Vec::from_iter(words.filter(|word| !is_replaced(word)));
    let spawn = |more: &[&str]| {
        Daemon::spawn_with(lab, Path::new(PROGRAM), &file, &[&words, more].concat()).unwrap()
    };
    match words[0] {
        "admission" => Program::Webhook(spawn(&["--through-service"])),
        _ => Program::Scheduler(spawn(&[])),
    }
}
