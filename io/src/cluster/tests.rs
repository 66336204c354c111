//! Our writes against a real API server, with the watch played by hand so that it can be made to lag.

use std::sync::Arc;
use std::time::Duration;

use alicorn_core::manifest::Decoder;
use alicorn_core::model::PodRef;
use alicorn_core::{Attempt, Event, EventReason, State, WaitReason};
use alicorn_lab::{Lab, List, PATIENCE, User};
use serde_json::{Value, json};
use tokio::sync::mpsc::Receiver;
use tokio::time::timeout;

use super::{
    Api, Binds, Evictions, Impact, KubeEvent, LeaderElector, LeaderState, StatusWriter, WriteFence,
};
use crate::daemon::{Inbox, Input, Tasks};

const PODS: &str = "/api/v1/namespaces/default/pods";

struct Bench {
    lab: Lab,
    api: Api,
    binds: Binds,
    status_writer: StatusWriter,
    evictions: Evictions,
    answers: Receiver<Input>,
    _tasks: Tasks,
}

impl Bench {
    async fn start(user: User) -> Self {
        let lab = Lab::start().unwrap();
        let kubeconfig = lab.kubeconfig(user, &lab.url()).unwrap();
        let api = Api::connect(Some(&kubeconfig)).await.unwrap();
        let (inbox, answers) = Inbox::new();
        let evictions = Evictions { api: api.clone(), inbox: inbox.clone() };
        let (binds, mut tasks) = (Binds::new(api.clone(), inbox), Tasks::new());
        let status_writer = StatusWriter::start(&api, &mut tasks);
        Self { lab, api, binds, status_writer, evictions, answers, _tasks: tasks }
    }

    fn create(&self, name: &str) -> PodRef {
        let pod = self.lab.api().post(PODS, &json!({
            "metadata": { "name": name },
            "spec": { "schedulerName": "yunikorn", "containers": [{ "name": "c", "image": "i" }] },
        }));
        Decoder::default().pod(&pod.unwrap().to_string()).unwrap().reference()
    }

    fn get(&self, pod: &PodRef) -> Value {
        self.lab.api().get(&format!("{PODS}/{}", pod.name)).unwrap()
    }

    fn delete(&self, pod: &PodRef) {
        self.lab.api().delete(&format!("{PODS}/{}", pod.name)).unwrap();
    }

    fn show_to_status_writer(&self, pod: &PodRef) {
        let json = self.get(pod).to_string();
        let event = Event::PodSeen(Arc::new(Decoder::default().pod(&json).unwrap()));
        self.status_writer.observe(&event, &json);
    }

    /// Returns the pod's conditions once the status writer has done what it can.
    async fn mark(&self, pod: &PodRef, message: &str) -> Value {
        self.status_writer.mark_unscheduled(pod.clone(), WaitReason::Unschedulable, message.into());
        timeout(PATIENCE, self.status_writer.drained()).await.unwrap();
        self.get(pod)["status"]["conditions"].take()
    }

    async fn bind(&mut self, pod: &PodRef) -> String {
        self.binds.bind(Attempt { pod: pod.uid.clone(), serial: 0 }, pod.clone(), "n".into(), None);
        self.answer().await
    }

    async fn read(&mut self, pod: &PodRef) -> String {
        self.binds.read(Attempt { pod: pod.uid.clone(), serial: 0 }, pod.clone());
        self.answer().await
    }

    /// Returns the outcomes of the condition and of the delete.
    async fn evict(&mut self, pod: &PodRef) -> [String; 2] {
        let attempt = Attempt { pod: pod.uid.clone(), serial: 0 };
        self.evictions.mark(attempt.clone(), pod.clone(), &"for another".into());
        let marked = self.answer().await;
        self.evictions.delete(attempt, pod.clone());
        [marked, self.answer().await]
    }

    async fn answer(&mut self) -> String {
        match self.answers.recv().await {
            Some(Input::Event(Event::BindAnswered { outcome, .. })) => format!("{outcome:?}"),
            Some(Input::Event(Event::ReadAnswered { outcome, .. })) => format!("{outcome:?}"),
            Some(Input::Event(Event::EvictionAnswered { outcome, .. })) => format!("{outcome:?}"),
            _ => panic!("expected an answer"),
        }
    }
}

#[tokio::test]
#[ignore = "needs a control plane: run `cargo lab test`"]
async fn binds_and_reads_are_understood() {
    let mut bench = Bench::start(User::Scheduler).await;
    let old = bench.create("p");
    bench.delete(&old);
    assert_eq!(bench.read(&old).await, "Gone");
    assert!(bench.bind(&old).await.starts_with("Refused"));

    let new = bench.create("p");
    assert!(bench.bind(&old).await.starts_with("Refused"));
    assert_eq!(bench.read(&new).await, "Unassigned");
    assert_eq!(bench.bind(&new).await, "Assigned");
    assert_eq!(bench.bind(&new).await, "Assigned");
    assert_eq!(bench.read(&new).await, "Assigned");
    assert!(bench.bind(&old).await.starts_with("Refused"));
    assert_eq!(bench.read(&old).await, "Gone");

    bench.lab.kill_api_server();
    // This uses up the connection that was open, so the bind cannot even connect.
    assert!(bench.read(&new).await.starts_with("Failed"));
    assert!(bench.bind(&new).await.starts_with("Refused"));
}

#[tokio::test]
#[ignore = "needs a control plane: run `cargo lab test`"]
async fn conditions_events_and_evictions_write_only_what_they_should() {
    let mut bench = Bench::start(User::Scheduler).await;
    a_late_condition_misses_a_bound_pod(&mut bench).await;
    a_late_condition_misses_a_newer_pod_of_that_name(&bench).await;
    a_condition_keeps_its_neighbours_and_its_time(&bench).await;
    an_event_at_every_limit_is_accepted(&bench).await;
    an_eviction_is_graceful_and_misses_a_newer_pod_of_that_name(&mut bench).await;
}

#[tokio::test]
#[ignore = "needs a control plane: run `cargo lab test`"]
async fn a_missing_right_to_bind_blocks_scheduling_and_is_named() {
    let mut bench = Bench::start(User::Guest).await;
    let pod = bench.create("p");
    assert!(bench.bind(&pod).await.starts_with("Refused"));

    let problems = bench.api.health.problems();
    assert_eq!(problems[0].impact, Impact::BlocksScheduling);
    assert!(problems[0].advice.ends_with("RBAC right to `create` pods/binding"), "{problems:?}");

    assert!(bench.evict(&pod).await[1].starts_with("Failed"));
    let problems = bench.api.health.problems();
    assert!(
        problems.iter().any(|it| it.advice.ends_with("right to `delete` pods")),
        "{problems:?}"
    );
}

async fn a_late_condition_misses_a_bound_pod(bench: &mut Bench) {
    let pod = bench.create("bound");
    bench.show_to_status_writer(&pod);
    bench.bind(&pod).await;
    assert_eq!(bench.mark(&pod, "late").await[0]["status"], "True");
}

async fn a_late_condition_misses_a_newer_pod_of_that_name(bench: &Bench) {
    let pod = bench.create("replaced");
    bench.show_to_status_writer(&pod);
    bench.delete(&pod);
    bench.create("replaced");
    assert_eq!(bench.mark(&pod, "late").await, Value::Null);
}

async fn a_condition_keeps_its_neighbours_and_its_time(bench: &Bench) {
    let pod = bench.create("waiting");
    let conditions = json!([
        { "type": "example.com/Other", "status": "True" },
        { "type": "PodScheduled", "status": "False", "lastTransitionTime": "2020-01-01T00:00:00Z" },
    ]);
    let patch = json!({ "status": { "conditions": conditions } });
    bench.lab.api().patch(&format!("{PODS}/waiting/status"), &patch).unwrap();
    let mut expected = bench.get(&pod)["status"]["conditions"].take();
    expected[1]["reason"] = "Unschedulable".into();
    expected[1]["message"] = "no room".into();

    bench.show_to_status_writer(&pod);

    assert_eq!(bench.mark(&pod, "no room").await, expected);
}

async fn an_event_at_every_limit_is_accepted(bench: &Bench) {
    let pod = bench.create(&format!("{}a", "a.".repeat(126)));
    let event = KubeEvent::about_pod(pod, EventReason::InvalidPod, "€".repeat(2000).into());
    bench.status_writer.record_event(event.clone());
    bench.status_writer.record_event(event);
    timeout(PATIENCE, bench.status_writer.drained()).await.unwrap();

    let path = "/apis/events.k8s.io/v1/namespaces/default/events?fieldSelector=reason%3DInvalidPod";
    let events = bench.lab.api().get::<List<Value>>(path).unwrap().items;
    assert_eq!(events.len(), 1);
    assert_eq!(events[0]["note"], "€".repeat(341));
    assert_eq!(events[0]["series"]["count"], 2);
}

async fn an_eviction_is_graceful_and_misses_a_newer_pod_of_that_name(bench: &mut Bench) {
    let old = bench.create("victim");
    bench.delete(&old);
    assert_eq!(bench.evict(&old).await, ["Written", "Written"]);

    let new = bench.create("victim");
    bench.bind(&new).await;
    let untouched = bench.get(&new);
    assert_eq!(bench.evict(&old).await[1], "Written");
    assert_eq!(bench.get(&new), untouched);

    assert_eq!(bench.evict(&new).await, ["Written", "Written"]);
    let victim = bench.get(&new);
    assert_eq!(victim["metadata"]["deletionGracePeriodSeconds"], 30);
    let conditions = victim["status"]["conditions"].as_array().unwrap();
    let of_type = |kind: &str| conditions.iter().find(|it| it["type"] == kind).unwrap();
    assert_eq!(of_type("PodScheduled")["status"], "True");
    assert_eq!(of_type("DisruptionTarget")["status"], "True");
    assert_eq!(of_type("DisruptionTarget")["reason"], "PreemptionByScheduler");
    assert_eq!(of_type("DisruptionTarget")["message"], "for another");
}

#[tokio::test]
#[ignore = "needs a control plane: run `cargo lab test`"]
async fn a_leader_whose_state_task_is_stuck_loses_the_lease_and_then_writes_nothing() {
    let mut bench = Bench::start(User::Scheduler).await;
    let fence = WriteFence::with_election();
    let duration = Duration::from_secs(3);
    let elector = LeaderElector::new(bench.api.clone(), "yunikorn", fence.clone(), None, duration);
    let (inbox, mut inputs) = Inbox::new();
    tokio::spawn(elector.run(inbox));
    let state_task = async {
        while let Some(Input::Snapshot(reply)) = inputs.recv().await {
            let _ = reply.send(State::new());
        }
    };
    tokio::select! {
        () = state_task => panic!("the campaign has ended"),
        won = timeout(PATIENCE, fence.until(|it| it.leader_state().is_leading())) => won.unwrap(),
    }
    fence.set_yunikorn_pod(None);

    timeout(PATIENCE, fence.until(|it| it.leader_state() == LeaderState::Standby(None)))
        .await
        .unwrap();

    let (api, (inbox, answers)) = (bench.api.fenced_by(&fence), Inbox::new());
    bench.evictions = Evictions { api: api.clone(), inbox: inbox.clone() };
    (bench.binds, bench.answers) = (Binds::new(api, inbox), answers);
    let pod = bench.create("p");
    let untouched = bench.get(&pod);
    assert!(bench.bind(&pod).await.starts_with("Refused"));
    assert!(bench.evict(&pod).await.iter().all(|outcome| outcome.contains("stopped leading")));
    assert_eq!(bench.read(&pod).await, "Unassigned");
    assert_eq!(bench.get(&pod), untouched);
}
