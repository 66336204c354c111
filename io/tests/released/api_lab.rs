//! The released items of `alicorn-lab`.

use std::fmt::Debug;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::time::Duration;

use alicorn_lab::{
    Api, Arrivals, Burst, Change, Condition, Daemon, EngineServer, KeyPair, Lab, Link, List,
    PATIENCE, Pattern, Pod, Usage, User, Workload, find_program, helm, objects, wait_for,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

const _: fn(&Api) -> Option<anyhow::Result<Change<u8>>> = |it| it.watch("", "", 0_u64).ok()?.next();

closed_structs! {
    Burst { pods: usize, one_node_in: usize }
    KeyPair { certificate: PathBuf, key: PathBuf }
    Workload { pattern: Pattern, nodes: usize, pods: usize, applications: usize, queues: usize }
}

open_structs! {
    List<u8> { items: Vec<u8> }
    Condition { status: String, reason: String, message: String }
    Usage { processor: Duration, resident_mib: f64, peak_mib: f64 }
}

closed_enums! {
    Pattern { Plain, Selective, AntiAffinity, Spread, Queues, Gangs }
}

open_enums! {
    Change<u8> { Applied(u8), Deleted(u8), Error { code: u16 } }
    User { Admin, Scheduler, Webhook, Guest }
}

constants! {
    PATIENCE: Duration;
    Pattern::ALL: [Pattern; 6];
    Workload::POD_PREFIX: &str;
}

functions! {
    objects::node(&str, &str, &str) -> Value;
    objects::queue_config(&str, &str) -> Value;
    objects::from_yaml(&str) -> anyhow::Result<Vec<Value>>;
    Api::get(&Api, &str) -> anyhow::Result<u8>;
    Api::pods(&Api) -> anyhow::Result<Vec<Pod>>;
    Api::create(&Api, &Value) -> anyhow::Result<Value>;
    Api::create_all(&Api, &[Value]) -> anyhow::Result<()>;
    Api::post(&Api, &str, &Value) -> anyhow::Result<Value>;
    Api::patch(&Api, &str, &Value) -> anyhow::Result<Value>;
    Api::delete(&Api, &str) -> anyhow::Result<()>;
    Api::remove(&Api, &Pod) -> anyhow::Result<()>;
    List::version(&List<u8>) -> &str;
    Arrivals::of_binds(&Api) -> anyhow::Result<Arrivals>;
    Arrivals::new(&Api, &'static str) -> anyhow::Result<Arrivals>;
    Arrivals::named(Arrivals, &'static str) -> Arrivals;
    Arrivals::giving_up_after(Arrivals, u64) -> Arrivals;
    Arrivals::wait_for(&mut Arrivals, usize) -> anyhow::Result<()>;
    Arrivals::wait_for_one(&mut Arrivals) -> anyhow::Result<bool>;
    Burst::pods_per_node(&Burst) -> usize;
    Burst::create(&Burst, &Api) -> anyhow::Result<()>;
    helm(&[&str]) -> anyhow::Result<String>;
    Lab::start() -> anyhow::Result<Lab>;
    Lab::api(&Lab) -> &Api;
    Lab::url(&Lab) -> String;
    Lab::link(&Lab) -> anyhow::Result<Link>;
    Lab::kubeconfig(&Lab, User, &str) -> anyhow::Result<PathBuf>;
    Lab::api_as(&Lab, User) -> anyhow::Result<Api>;
    Lab::start_kubelet(&mut Lab) -> ();
    Lab::start_controllers(&mut Lab, &[&str]) -> anyhow::Result<()>;
    Lab::start_kube_scheduler(&mut Lab, Value) -> anyhow::Result<()>;
    Lab::kill_api_server(&mut Lab) -> ();
    Lab::start_api_server(&mut Lab) -> anyhow::Result<()>;
    KeyPair::generate(&Path, &str) -> anyhow::Result<KeyPair>;
    User::name(User) -> &'static str;
    Daemon::spawn(&Lab, &Path, &Path, &[&str]) -> anyhow::Result<Daemon>;
    Daemon::spawn_webhook(&Lab, &Path) -> anyhow::Result<Daemon>;
    Daemon::spawn_kube_scheduler(&Lab, Value) -> anyhow::Result<Daemon>;
    Daemon::spawn_yunikorn(&Lab, &Path, &Path) -> anyhow::Result<Daemon>;
    Daemon::url(&mut Daemon) -> anyhow::Result<String>;
    Daemon::get(&mut Daemon, &str) -> anyhow::Result<(u16, String)>;
    Daemon::wait_until_ready(&mut Daemon) -> anyhow::Result<()>;
    Daemon::wait_for_log(&mut Daemon, &[&str]) -> anyhow::Result<String>;
    Daemon::log(&Daemon) -> String;
    Daemon::usage(&Daemon) -> anyhow::Result<Usage>;
    Daemon::terminate(&mut Daemon) -> anyhow::Result<()>;
    Daemon::freeze(&mut Daemon) -> anyhow::Result<()>;
    Daemon::thaw(&mut Daemon) -> anyhow::Result<()>;
    Daemon::wait_for_exit(&mut Daemon, Duration) -> anyhow::Result<ExitStatus>;
    EngineServer::start(&Path, &[&str]) -> anyhow::Result<EngineServer>;
    EngineServer::address(&EngineServer) -> SocketAddr;
    EngineServer::link(&EngineServer) -> anyhow::Result<Link>;
    EngineServer::daemon(&mut EngineServer) -> anyhow::Result<&mut Daemon>;
    EngineServer::kill(&mut EngineServer) -> ();
    EngineServer::restart(&mut EngineServer) -> anyhow::Result<()>;
    Link::address(&Link) -> SocketAddr;
    Link::url(&Link) -> String;
    Link::cut(&Link) -> ();
    Link::mend(&Link) -> ();
    Pod::name(&Pod) -> &str;
    Pod::uid(&Pod) -> &str;
    Pod::label(&Pod, &str) -> Option<&str>;
    Pod::path(&Pod) -> String;
    Pod::node(&Pod) -> Option<&str>;
    Pod::phase(&Pod) -> &str;
    Pod::scheduled(&Pod) -> Option<&Condition>;
    find_program(&str) -> anyhow::Result<PathBuf>;
    Usage::of(u32) -> anyhow::Result<Usage>;
    wait_for(&str, Duration, fn() -> anyhow::Result<Option<u8>>) -> anyhow::Result<u8>;
    Pattern::name(Pattern) -> &'static str;
    Workload::new(Pattern, usize, usize) -> Workload;
    Workload::queues_yaml(&Workload) -> String;
    Workload::node_name(&Workload, usize) -> String;
    Workload::node(&Workload, usize) -> Value;
    Workload::pod_name(usize) -> String;
    Workload::pod(&Workload, usize) -> Value;
    Workload::running_pod(&Workload, usize) -> Value;
    Workload::oversized_pod(&Workload, usize) -> Value;
}

traits! {
    Api: Clone, Send, Sync;
    Change<u8>: Debug, DeserializeOwned, Send, Sync;
    List<u8>: DeserializeOwned, Send, Sync;
    Arrivals: ;
    Burst, Usage: Clone, Copy, Send, Sync;
    Lab, Daemon, EngineServer, Link: Send, Sync;
    KeyPair: PartialEq, Send, Sync;
    User: Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd, Send, Sync;
    Condition: Clone, Debug, Default, DeserializeOwned, Send, Sync;
    Pod: Clone, Debug, DeserializeOwned, Send, Sync;
    Pattern: Clone, Copy, Debug, DeserializeOwned, Eq, PartialEq, Send, Serialize, Sync,
        clap::ValueEnum;
    Workload: Clone, Copy, Debug, DeserializeOwned, Eq, PartialEq, Send, Serialize, Sync;
}
