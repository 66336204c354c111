//! A cluster in which charts are installed, and what must hold in it at every moment.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use alicorn_lab::{Api, Lab, List, PATIENCE, Pod, User, find_program, helm_with_chart, objects};
use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::kubelet::{Container, Image, Kubelet, Program};
use super::proxy::Proxy;
use crate::harness::{foreign_pod, pod};

const STEP: Duration = Duration::from_millis(150);
const WEBHOOK_SERVICE: &str = "yunikorn-admission-controller-service";
const CONTROLLERS: [&str; 3] =
    ["deployment-controller", "replicaset-controller", "garbage-collector-controller"];

/// Which pods a Service leads to.
#[derive(Clone, Copy, PartialEq)]
pub enum Routing {
    /// The Ready ones, or else those that are terminating and still serve.
    KubeProxy,
    /// Only the Ready ones, as for an API server with `--enable-aggregator-routing`.
    Direct,
}

pub struct World {
    submitter: Option<Submitter>,
    kubelet: Kubelet,
    proxy: Proxy,
    pub routing: Routing,
    /// Those of the release, as last seen.
    pods: Vec<Value>,
    kubeconfig: PathBuf,
    pub lab: Lab,
    pub directory: TempDir,
}

impl World {
    pub fn start() -> Self {
        let directory = tempfile::tempdir().unwrap();
        let proxy = Proxy::start(directory.path());
        let mut lab = Lab::start_with(vec![proxy.api_server_flag.clone()]).unwrap();
        lab.start_controllers(&CONTROLLERS).unwrap();
        lab.start_kube_scheduler(json!({})).unwrap();
        let nodes = ["n1", "n2", "n3"].map(|name| objects::node(name, "8", "64Gi"));
        lab.api().create_all(&nodes).unwrap();
        let kubeconfig = lab.kubeconfig(User::Admin, &lab.url()).unwrap();
        let (submitter, kubelet, pods) = Default::default();
        let routing = Routing::KubeProxy;
        let mut world =
            Self { submitter, kubelet, proxy, routing, pods, kubeconfig, lab, directory };
        // The lab has created these, and here the chart is to.
        world.kubectl(
            "delete sa,role,rolebinding,clusterrole,clusterrolebinding alicorn alicorn-admission",
        );
        world
    }

    /// Runs Helm while the cluster goes on.
    pub fn helm(&mut self, arguments: &str, chart: Option<&Path>) -> Result<String> {
        let kubeconfig = format!("--kubeconfig={}", self.kubeconfig.display());
        let arguments = Vec::from_iter([&*kubeconfig].into_iter().chain(arguments.split(' ')));
        self.during(|| helm_with_chart(&arguments, chart))
    }

    pub fn kubectl(&mut self, arguments: &str) -> String {
        let mut command = Command::new(find_program("kubectl").unwrap());
        command.env_clear().env("HOME", self.directory.path()).current_dir(self.directory.path());
        command.arg("--kubeconfig").arg(&self.kubeconfig).arg("--namespace=yunikorn");
        let output = self.during(|| command.args(arguments.split(' ')).output().unwrap());
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    fn during<T: Send>(&mut self, work: impl FnOnce() -> T + Send) -> T {
        thread::scope(|scope| {
            let work = scope.spawn(work);
            self.until("a command", |_| work.is_finished());
            work.join().unwrap()
        })
    }

    /// Waits until the pods are these, besides any of Alicorn's webhook that sleep before they stop.
    #[track_caller]
    pub fn settle(&mut self, ready: &[Image], stuck: usize) {
        self.until("the pods to settle", |world| {
            let containers = || world.kubelet.0.values();
            let images = containers().filter(|it| it.is_ready()).map(|it| Image::of(&it.pod));
            let mut images = Vec::from_iter(images);
            images.sort();
            let missing = containers().filter(|it| Image::of(&it.pod) == Image::Missing).count();
            let sleeps = |it: &&Container| {
                it.is_terminating()
                    && it.pod["metadata"]["labels"]["alicorn/deployment"] == "alicorn-admission"
            };
            let sleeping = containers().filter(sleeps).count();
            images == ready
                && missing == stuck
                && world.pods.len() == ready.len() + stuck + sleeping
        });
    }

    /// From now on pods are submitted all the time, and each must go through a webhook.
    pub fn start_submitting(&mut self) {
        self.until("the webhook to be called", |world| submit(world.lab.api()).is_ok());
        self.submitter = Some(Submitter::start(self.lab.api().clone()));
    }

    pub fn stop_submitting(&mut self) {
        self.submitter.take().unwrap().finish();
    }

    pub fn assert_alicorn_binds(&mut self, name: &str) {
        self.lab.api().create(&pod(name, "1m").0).unwrap();
        self.until("a bind", |world| is_bound(world.lab.api(), name));
    }

    /// Waits until so many of Alicorn's webhooks have registered a second time.
    pub fn wait_for_new_registrations(&mut self, replicas: usize) {
        self.until("new registrations", |world| {
            let has_done_so = |it: &&Container| {
                matches!(&it.program, Some(Program::Webhook(it)) if it.log().matches("is registered").count() > 1)
            };
            world.kubelet.0.values().filter(has_done_so).count() >= replicas
        });
    }

    pub fn pod_names(&self, image: Image) -> Vec<Value> {
        let pods = self.pods.iter().filter(|pod| Image::of(pod) == image);
        pods.map(|pod| pod["metadata"]["name"].clone()).collect()
    }

    #[track_caller]
    fn until(&mut self, what: &str, holds: impl Fn(&Self) -> bool) {
        // Unlike `wait_for`, it looks no less often as time goes on.
        let start = Instant::now();
        loop {
            self.step();
            if holds(self) {
                return;
            }
            assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
            thread::sleep(STEP);
        }
    }

    fn step(&mut self) {
        self.pods = self.list("pods");
        self.kubelet.start(&self.lab, &self.pods);
        self.route();
        self.assert_one_scheduler();
        self.kubelet.stop(&self.lab);
        if let Some(submitter) = self.submitter.take_if(|it| it.thread.is_finished()) {
            submitter.finish();
        }
    }

    fn list(&self, resource: &str) -> Vec<Value> {
        let path = format!("/api/v1/namespaces/yunikorn/{resource}");
        self.lab.api().get::<List<Value>>(&path).unwrap().items
    }

    fn route(&mut self) {
        let mut routes = BTreeMap::new();
        for service in
            self.list("services").iter().filter(|it| it["metadata"]["name"] == WEBHOOK_SERVICE)
        {
            let spec = &service["spec"];
            let mut endpoints = |are_terminating| {
                let pods = self.kubelet.0.values_mut().filter(|it| leads_to(spec, &it.pod));
                let pods = pods.filter(|it| it.is_terminating() == are_terminating);
                Vec::from_iter(pods.filter_map(Container::serving_at))
            };
            let mut pods = endpoints(false);
            if pods.is_empty() && self.routing == Routing::KubeProxy {
                pods = endpoints(true);
            }
            let address =
                format!("{}:{}", spec["clusterIP"].as_str().unwrap(), spec["ports"][0]["port"]);
            routes.insert(address, pods);
        }
        // A connection that the API server already has would hide this from the submitter.
        let has_endpoints = routes.values().any(|pods| !pods.is_empty());
        assert!(has_endpoints || self.submitter.is_none(), "the webhook's Service leads nowhere");
        self.proxy.route(routes);
    }

    fn assert_one_scheduler(&mut self) {
        let of_yunikorn = self.pod_names(Image::YuniKornScheduler);
        assert!(of_yunikorn.len() <= 1, "two YuniKorns: {of_yunikorn:?}");
        let mut binding = Vec::new();
        for (name, container) in &mut self.kubelet.0 {
            match &mut container.program {
                Some(Program::YuniKornScheduler { waiting_pod }) => {
                    assert!(
                        !is_bound(self.lab.api(), waiting_pod),
                        "Alicorn binds beside YuniKorn"
                    );
                    binding.push(name);
                }
                // A replica that does not lead goes on to say why.
                Some(Program::Scheduler(it)) => {
                    binding
                        .extend(it.get("/readyz").is_ok_and(|it| it.1 == "ok\n").then_some(name));
                }
                _ => {}
            }
        }
        assert!(binding.len() <= 1, "two schedulers may bind: {binding:?}");
    }
}

impl Drop for World {
    fn drop(&mut self) {
        for (name, container) in self.kubelet.0.iter().filter(|_| thread::panicking()) {
            let log = match &container.program {
                Some(Program::Scheduler(it) | Program::Webhook(it)) => it.log(),
                _ => String::new(),
            };
            eprintln!("{name}, deleted: {}\n{log}", container.is_terminating());
        }
    }
}

fn leads_to(service: &Value, pod: &Value) -> bool {
    let mut selector = service["selector"].as_object().unwrap().iter();
    let mut ports = pod["spec"]["containers"][0]["ports"].as_array().unwrap().iter();
    selector.all(|(key, value)| pod["metadata"]["labels"][key] == *value)
        && ports.any(|port| port["name"] == service["ports"][0]["targetPort"])
}

fn is_bound(api: &Api, name: &str) -> bool {
    api.get::<Pod>(&format!("/api/v1/namespaces/default/pods/{name}")).unwrap().node().is_some()
}

fn submit(api: &Api) -> Result<()> {
    let pod = api.post("/api/v1/namespaces/default/pods?dryRun=All", &foreign_pod("p", "1").0)?;
    ensure!(pod["spec"]["schedulerName"] == "yunikorn", "a pod has slipped past the webhook");
    Ok(())
}

/// It ends at the first pod that slips past.
struct Submitter {
    stop: Sender<()>,
    thread: JoinHandle<Result<()>>,
}

impl Submitter {
    fn start(api: Api) -> Self {
        let (stop, stopped) = mpsc::channel();
        let thread = thread::spawn(move || {
            while stopped.recv_timeout(Duration::from_millis(20)) == Err(RecvTimeoutError::Timeout)
            {
                submit(&api)?;
            }
            submit(&api)
        });
        Self { stop, thread }
    }

    fn finish(self) {
        drop(self.stop);
        self.thread.join().unwrap().unwrap();
    }
}
