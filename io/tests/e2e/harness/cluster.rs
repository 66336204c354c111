//! A control plane with Alicorn on it. Every test starts Alicorn through this type.

use std::collections::BTreeMap;
use std::path::Path;
use std::thread;

use alicorn_lab::{Api, Daemon, EngineServer, Lab, List, PATIENCE, Pod, User, wait_for};
use serde_json::{Value, json};

use super::{Capability, Engine, Manifest, PROGRAM, Remote, eventually};

const PODS: &str = "/api/v1/namespaces/default/pods";
const ROLE: &str = "/apis/rbac.authorization.k8s.io/v1/clusterroles/alicorn";

pub struct Cluster {
    alicorn: Option<Daemon>,
    remote: Option<Remote>,
    pub lab: Lab,
}

/// What Alicorn believes of one node's CPU, in millicores.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ledger {
    pub capacity: i64,
    pub own: i64,
    pub foreign: i64,
}

/// Starting and stopping.
impl Cluster {
    /// A cluster that holds `objects`, with a kubelet, and with Alicorn ready.
    ///
    /// This and [`Self::without_alicorn`] need every [`Capability`].
    pub fn start(objects: impl IntoIterator<Item = Manifest>) -> Self {
        Self::without_alicorn(objects).started()
    }

    /// The same, for a test that needs only these of its engine.
    pub fn start_needing(
        needs: &[Capability],
        objects: impl IntoIterator<Item = Manifest>,
    ) -> Self {
        Self::on(Engine::with(needs), objects).started()
    }

    /// A bare control plane that holds `objects`.
    pub fn without_alicorn(objects: impl IntoIterator<Item = Manifest>) -> Self {
        Self::on(Engine::with(Capability::ALL), objects)
    }

    /// The same, with the engine that Alicorn is to use.
    pub fn on(engine: Engine, objects: impl IntoIterator<Item = Manifest>) -> Self {
        Self::new(Lab::start().unwrap(), engine, objects)
    }

    /// Like [`Self::without_alicorn`], on a control plane that the test has started.
    pub fn in_lab(lab: Lab, objects: impl IntoIterator<Item = Manifest>) -> Self {
        Self::new(lab, Engine::with(Capability::ALL), objects)
    }

    fn new(lab: Lab, engine: Engine, objects: impl IntoIterator<Item = Manifest>) -> Self {
        let cluster = Self { alicorn: None, remote: Remote::start(engine), lab };
        objects.into_iter().for_each(|object| cluster.create(object));
        cluster
    }

    /// Puts an engine that the test has set up in place of the other.
    pub fn using(mut self, remote: Remote) -> Self {
        self.remote = Some(remote);
        self
    }

    /// Starts a kubelet and Alicorn.
    pub fn started(mut self) -> Self {
        self.lab.start_kubelet();
        self.start_alicorn();
        self
    }

    pub fn start_alicorn(&mut self) {
        self.spawn_alicorn().wait_until_ready().unwrap();
    }

    /// Starts Alicorn and does not wait for it.
    pub fn spawn_alicorn(&mut self) -> &mut Daemon {
        self.spawn_alicorn_with_flags(&[])
    }

    pub fn spawn_alicorn_with_flags(&mut self, flags: &[&str]) -> &mut Daemon {
        self.spawn(&self.lab.kubeconfig(User::Scheduler, &self.lab.url()).unwrap(), flags)
    }

    pub fn spawn_alicorn_with(&mut self, kubeconfig: &Path) -> &mut Daemon {
        self.spawn(kubeconfig, &[])
    }

    pub fn spawn(&mut self, kubeconfig: &Path, flags: &[&str]) -> &mut Daemon {
        assert!(self.alicorn.is_none(), "Alicorn is already started");
        let flags = [&self.engine_flags(), flags].concat();
        let alicorn = Daemon::spawn(&self.lab, Path::new(PROGRAM), kubeconfig, &flags).unwrap();
        self.alicorn.insert(alicorn)
    }

    /// What makes `alicorn run` use this cluster's engine.
    pub fn engine_flags(&self) -> Vec<&str> {
        self.remote.iter().flat_map(|remote| &remote.flags).map(String::as_str).collect()
    }

    pub fn engine(&mut self) -> &mut EngineServer {
        &mut self.remote.as_mut().expect("the engine is built in").server
    }

    /// The process that holds the engine, and so serves the routes about queues, nodes and applications.
    pub fn engine_host(&mut self) -> &mut Daemon {
        if self.remote.is_some() { self.engine().daemon().unwrap() } else { self.alicorn() }
    }

    /// It goes on running, and another can be started.
    pub fn take_alicorn(&mut self) -> Daemon {
        self.alicorn.take().expect("Alicorn is not started")
    }

    /// For a test that no other engine can serve.
    pub fn built_in(mut self) -> Self {
        self.remote = None;
        self
    }

    pub fn kill_alicorn(&mut self) {
        self.alicorn = None;
    }

    pub fn alicorn(&mut self) -> &mut Daemon {
        self.alicorn.as_mut().expect("Alicorn is not started")
    }
}

/// Changing objects. Pods go by their name in the namespace `default`.
impl Cluster {
    pub fn api(&self) -> &Api {
        self.lab.api()
    }

    pub fn create(&self, object: Manifest) {
        self.api().create(&object.0).unwrap();
    }

    pub fn patch_pod(&self, name: &str, patch: Value) {
        self.api().patch(&format!("{PODS}/{name}"), &patch).unwrap();
    }

    pub fn patch_node(&self, name: &str, patch: Value) {
        self.api().patch(&format!("/api/v1/nodes/{name}"), &patch).unwrap();
    }

    /// Ends a pod as a kubelet would, with the phase `Succeeded` or `Failed`.
    pub fn end(&self, name: &str, phase: &str) {
        self.patch_pod(&format!("{name}/status"), json!({"status": {"phase": phase}}));
    }

    pub fn delete_pod(&self, name: &str) {
        self.api().delete(&format!("{PODS}/{name}")).unwrap();
    }

    /// Binds a pod as another scheduler would. `query` is empty or starts with `?`.
    pub fn try_to_bind(&self, name: &str, node: &str, query: &str) -> anyhow::Result<Value> {
        let binding = json!({"metadata": {"name": name}, "target": {"name": node}});
        self.api().post(&format!("{PODS}/{name}/binding{query}"), &binding)
    }

    /// Takes one right from Alicorn, and returns what [`Self::restore`] takes.
    pub fn withhold(&self, resource: &str, verb: &str) -> Value {
        let rules = self.api().get::<Value>(ROLE).unwrap()["rules"].take();
        let mut fewer = rules.as_array().unwrap().clone();
        fewer.retain_mut(|rule| {
            let is_concerned = rule["resources"].as_array().unwrap().contains(&resource.into());
            let verbs = rule["verbs"].as_array_mut().unwrap();
            verbs.retain(|listed| !is_concerned || listed != verb);
            !verbs.is_empty()
        });
        self.api().patch(ROLE, &json!({"rules": fewer})).unwrap();

        let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
        let attributes = json!({"resource": resource, "subresource": subresource, "verb": verb});
        let review =
            json!({"spec": {"user": User::Scheduler.name(), "resourceAttributes": attributes}});
        let reviews = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
        eventually(json!(false), || {
            self.api().post(reviews, &review).unwrap()["status"]["allowed"].take()
        });
        json!({"rules": rules})
    }

    pub fn restore(&self, rules: &Value) {
        self.api().patch(ROLE, rules).unwrap();
    }

    /// Replaces queues.yaml in `yunikorn-configs`.
    pub fn edit_queues(&self, text: &str) {
        let path = "/api/v1/namespaces/yunikorn/configmaps/yunikorn-configs";
        self.api().patch(path, &json!({"data": {"queues.yaml": text}})).unwrap();
    }
}

/// What the API server shows.
impl Cluster {
    pub fn pod(&self, name: &str) -> Pod {
        self.api().get(&format!("{PODS}/{name}")).unwrap()
    }

    /// Waits until the pod is bound, and returns its node.
    #[track_caller]
    pub fn node_of(&self, name: &str) -> String {
        match wait_for("a bind", PATIENCE, || Ok(self.pod(name).node().map(str::to_owned))) {
            Ok(node) => node,
            Err(_) => panic!("{name} was never bound: {:?}", self.pod(name).scheduled()),
        }
    }

    /// Waits until the pod says that it waits for `reason`, in a message that holds all of `words`.
    #[track_caller]
    pub fn assert_waits(&self, name: &str, reason: &str, words: &[&str]) {
        let says_so = |pod: &Pod| {
            pod.scheduled().is_some_and(|it| {
                it.status == "False" && it.reason == reason && holds_all(&it.message, words)
            })
        };
        let _ = wait_for("a verdict", PATIENCE, || {
            Ok(Some(self.pod(name)).filter(|pod| pod.node().is_some() || says_so(pod)))
        });
        let pod = self.pod(name);
        assert_eq!(pod.node(), None, "{name} is bound, and should wait");
        assert!(says_so(&pod), "{name}: expected {reason} {words:?}, found {:?}", pod.scheduled());
    }

    /// Waits for an Event about the pod, of this type and reason, whose note holds all of `words`.
    #[track_caller]
    pub fn assert_event(&self, name: &str, kind: &str, reason: &str, words: &[&str]) {
        let uid = self.pod(name).uid().to_owned();
        let events = || {
            let path = "/apis/events.k8s.io/v1/namespaces/default/events";
            let all = self.api().get::<List<Value>>(path).unwrap().items;
            all.into_iter().filter(|event| event["regarding"]["uid"] == uid)
        };
        let matches = |event: &Value| {
            let note = event["note"].as_str().unwrap_or_default();
            event["type"] == kind && event["reason"] == reason && holds_all(note, words)
        };
        if wait_for("an Event", PATIENCE, || Ok(events().find(matches))).is_err() {
            let found: Vec<_> =
                events().map(|it| format!("{} {}", it["reason"], it["note"])).collect();
            panic!("{name}: expected {kind} {reason} {words:?}, found {found:#?}");
        }
    }
}

/// What Alicorn shows.
impl Cluster {
    pub fn ledgers(&mut self) -> BTreeMap<String, Ledger> {
        let entry = |node: &Value| {
            let [capacity, own, foreign] =
                ["capacity", "allocated", "occupied"].map(|field| millicores(&node[field]));
            (node["nodeID"].as_str().unwrap().to_owned(), Ledger { capacity, own, foreign })
        };
        self.rest("nodes").as_array().unwrap().iter().map(entry).collect()
    }

    #[track_caller]
    pub fn assert_ledger(&mut self, node: &str, expected: Ledger) {
        eventually(Some(expected), || self.ledgers().remove(node));
    }

    /// The millicores in a field, such as `maxResource`, of a queue just below the root.
    pub fn queue_cpu(&mut self, queue: &str, field: &str) -> i64 {
        let root = self.rest("queues");
        let mut children = root["children"].as_array().into_iter().flatten();
        children.find(|child| child["queuename"] == queue).map_or(0, |it| millicores(&it[field]))
    }

    pub fn rest(&mut self, resource: &str) -> Value {
        let path = format!("/ws/v1/partition/default/{resource}");
        let (status, body) = self.engine_host().get(&path).unwrap();
        assert_eq!(status, 200, "{path}: {body}");
        serde_json::from_str(&body).unwrap()
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        let engine = self.remote.as_mut().and_then(|remote| remote.server.daemon().ok());
        for (name, daemon) in [("Alicorn", self.alicorn.as_mut()), ("The engine", engine)] {
            let Some(log) = daemon.map(|daemon| daemon.log()) else { continue };
            if thread::panicking() {
                let skipped = log.lines().count().saturating_sub(40);
                let tail: Vec<_> = log.lines().skip(skipped).collect();
                eprintln!("{name}'s log ends:\n{}", tail.join("\n"));
            } else {
                // A panic in one of its tasks need not stop the process, or the test.
                assert!(!log.contains("panicked at"), "{name} panicked:\n{log}");
            }
        }
    }
}

/// The REST API leaves out what is zero.
fn millicores(resources: &Value) -> i64 {
    resources["vcore"].as_i64().unwrap_or(0)
}

fn holds_all(text: &str, words: &[&str]) -> bool {
    words.iter().all(|word| text.contains(word))
}
