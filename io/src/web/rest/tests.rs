//! The routes, on an engine that the real `step` has filled.

use std::sync::{Arc, Mutex};

use alicorn_core::engine::{Config, Engine};
use alicorn_core::manifest::Decoder;
use alicorn_core::model::Instant;
use alicorn_core::si::Request as Order;
use alicorn_core::{Event, Kind, State, step};
use axum::Router;
use axum::body::{Body, to_bytes};
use axum::http::Request;
use axum::response::Response;
use expect_test::expect_file;
use futures::StreamExt;
use futures::future::BoxFuture;
use serde_json::{Value, json};
use tower::ServiceExt;

use super::events::STREAMS_AT_ONCE;
use super::{EngineSource, EngineUnavailable, engine_routes};
use crate::daemon::Clock;

const QUEUES: &str = "\
partitions:
- nodesortpolicy: {type: binpacking, resourceweights: {vcore: 2}}
  placementrules:
  - {name: provided, filter: {type: deny, users: ['^x'], groups: [guests]}}
  - {name: tag, value: team, create: true, parent: {name: fixed, value: root.teams}}
  queues:
  - name: busy
    submitacl: '*'
    resources: {max: {vcore: 2, gpu: 0}, guaranteed: {vcore: 1}}
    maxapplications: 3
    properties: {priority.offset: 5, preemption.delay: 90s, quota.preemption.delay: 250ms}
    limits: [{users: ['*'], groups: [dev], maxresources: {vcore: 2}}]
  - {name: roomy, submitacl: '*', properties: {application.sort.policy: fair}}
  - {name: teams, parent: true, childtemplate: {maxapplications: 1}}
";

#[derive(Clone)]
struct Source(Arc<Mutex<Engine>>);

impl EngineSource for Source {
    fn engine(&self) -> BoxFuture<'_, Result<Engine, EngineUnavailable>> {
        Box::pin(async { Ok(self.0.lock().unwrap().clone()) })
    }
}

/// As in the daemon, where the shim is at hand.
struct WithShim(State);

impl EngineSource for WithShim {
    fn engine(&self) -> BoxFuture<'_, Result<Engine, EngineUnavailable>> {
        Box::pin(async { Ok(self.0.engine().unwrap().clone()) })
    }

    fn engine_and_state(
        &self,
    ) -> BoxFuture<'_, Result<(Engine, Option<State>), EngineUnavailable>> {
        Box::pin(async { Ok((self.engine().await?, Some(self.0.clone()))) })
    }
}

/// Each pod but a foreign one is an application of its name's first letter.
fn pod(name: &str, queue: &str, cpu: &str, node: Option<&str>) -> Event {
    edited_pod(name, queue, cpu, node, |_| {})
}

fn edited_pod(
    name: &str,
    queue: &str,
    cpu: &str,
    node: Option<&str>,
    edit: impl FnOnce(&mut Value),
) -> Event {
    let mut pod = json!({
        "metadata": {
            "namespace": "ns", "name": name, "uid": name, "creationTimestamp": "1970-01-01T00:00:01Z",
            "labels": { "queue": queue, "applicationId": name.get(..1) },
            "annotations": { "yunikorn.apache.org/user.info": r#"{"user":"ci:bot","groups":["dev"]}"# },
        },
        "spec": {
            "schedulerName": if queue.is_empty() { "other" } else { "yunikorn" }, "nodeName": node,
            "containers": [{ "name": "c", "resources": { "requests": { "cpu": cpu } } }],
        },
    });
    edit(&mut pod);
    Event::PodSeen(Arc::new(Decoder::default().pod(&pod.to_string()).unwrap()))
}

pub(in crate::web) fn busy_engine() -> Engine {
    source().0.lock().unwrap().clone()
}

/// A leader that starts at this millisecond, with the namespace `ns` and the node `n`.
fn after(start: u64, queues: &str, history: impl IntoIterator<Item = Event>) -> State {
    let mut decoder = Decoder::default();
    let namespace = decoder.namespace(r#"{"metadata":{"name":"ns","uid":"u"}}"#).unwrap();
    let node =
        r#"{"metadata":{"name":"n","uid":"u"},"status":{"allocatable":{"cpu":"4","pods":"10"}}}"#;
    let start = [
        Event::Tick(Instant(start)),
        Event::Configured(Config::parse(queues).unwrap()),
        Event::Lead,
    ];
    let lists = Kind::REQUIRED
        .iter()
        .flat_map(|kind| [Event::ListStarted(*kind), Event::ListFinished(*kind)]);
    let objects = [
        Event::NamespaceSeen(Arc::new(namespace)),
        Event::NodeSeen(Arc::new(decoder.node(node).unwrap())),
    ];
    let events = start.into_iter().chain(lists).chain(objects).chain(history);
    events.fold(State::new(), |state, event| step(state, event).0)
}

/// `a` runs and is short of quota, `b` has reserved the node, `c` has completed, and `r` was rejected.
fn source() -> Source {
    let history = [
        pod("theirs", "", "1", Some("n")),
        pod("a1", "busy", "1", Some("n")),
        pod("a2", "busy", "2", None),
        pod("c1", "roomy", "1", Some("n")),
        Event::Tick(Instant(13_000)),
        Event::PodGone("c1".into()),
        pod("b1", "roomy", "3", None),
        Event::Tick(Instant(50_000)),
        pod("r1", "missing", "1", None),
    ];
    Source(Arc::new(Mutex::new(after(3000, QUEUES, history).engine().unwrap().clone())))
}

async fn call(routes: &Router, method: &str, path: &str, body: impl Into<Body>) -> Response {
    let request = Request::builder().method(method).uri(path).header("accept", "application/json");
    routes.clone().oneshot(request.body(body.into()).unwrap()).await.unwrap()
}

async fn text(response: Response) -> String {
    String::from_utf8(to_bytes(response.into_body(), usize::MAX).await.unwrap().into()).unwrap()
}

async fn get(routes: &Router, path: &str) -> Value {
    serde_json::from_str(&text(call(routes, "GET", path, ()).await).await).unwrap()
}

#[tokio::test]
async fn bodies_have_yunikorns_shape() {
    let routes = engine_routes(source());
    let mut all = String::new();
    for path in [
        "partitions",
        "P/nodes",
        "P/queues",
        "P/placementrules",
        "P/applications/active",
        "P/applications/completed",
        "P/applications/rejected",
        "P/usage/users",
        "P/usage/groups",
        "scheduler/node-utilizations",
        "scheduler/healthcheck",
        "config",
    ] {
        let body =
            get(&routes, &format!("/ws/v1/{}", path.replace('P', "partition/default"))).await;
        all += &format!("# {path}\n{}\n", serde_saphyr::to_string(&body).unwrap());
    }
    expect_file!["bodies.txt"].assert_eq(&all);
}

#[tokio::test]
async fn narrower_routes_give_parts_of_the_wider_ones() {
    let routes = engine_routes(source());
    let within = async |path: &str| get(&routes, &format!("/ws/v1/partition/default/{path}")).await;
    let (applications, root) = (within("applications/active").await, within("queues").await);
    for (path, expected) in [
        ("node/n", &within("nodes").await[0]),
        ("queue/Root.Busy", &root["children"][0]),
        ("application/a", &applications[0]),
        ("queue/root.roomy/application/b", &applications[1]),
        ("queue/root.busy/applications", &json!([applications[0]])),
        ("queue/root/applications", &json!([])),
        ("queue/root.busy/applications/Active?status=accepted", &json!([])),
        ("applications/active?status=Accepted", &json!([applications[1]])),
        ("usage/user/ci%3Abot", &within("usage/users").await[0]),
        ("usage/group/dev", &within("usage/groups").await[0]),
    ] {
        assert!(!expected.is_null(), "{path}");
        assert_eq!(&within(path).await, expected, "{path}");
    }
    assert_eq!(within("queue/root?subtree").await["children"], root["children"]);
    assert_eq!(within("queue/root").await["children"], Value::Null);

    let moved = call(&routes, "GET", "/ws/v1/fullstatedump", ()).await;
    let dump = get(&routes, moved.headers()["location"].to_str().unwrap()).await;
    assert_eq!((&dump["queues"][0], dump["applications"].as_array().unwrap().len()), (&root, 4));
    assert_eq!(dump["clusterInfo"], get(&routes, "/ws/v1/clusters").await);

    // The engine's clock stands in 1970, so that it has a whole day of history, in which nothing has changed.
    let day = get(&routes, "/ws/v1/history/containers").await;
    assert_eq!((day.as_array().unwrap().len(), &day[0]["totalContainers"]), (1440, &json!("1")));
    let latest = &get(&routes, "/ws/v1/history/apps").await[1439];
    assert_eq!(latest["totalApplications"], "1");
    assert!(Clock::start().now().0 - latest["timestamp"].as_u64().unwrap() / 1_000_000 < 120_000);
}

#[tokio::test]
async fn names_may_be_escaped_twice() {
    let queue = "a_#_/_@dom:ain";
    let file = format!(
        "partitions: [{{queues: [{{name: '{queue}', submitacl: '*', limits: [{{groups: ['g:1'], maxapplications: 9}}]}}]}}]"
    );
    let as_user = |name, user: &str| {
        edited_pod(name, "", "1", Some("n"), |pod| {
            pod["spec"]["schedulerName"] = "yunikorn".into();
            pod["metadata"]["annotations"] = json!({
                "yunikorn.apache.org/queue": queue,
                "yunikorn.apache.org/user.info": json!({ "user": user, "groups": ["g:1"] }).to_string(),
            });
        })
    };
    let state = after(3000, &file, [as_user("a", "u#/@x"), as_user("b", "a+b&c%41")]);
    let routes = engine_routes(WithShim(state));
    for (path, pointer, expected) in [
        ("queue/root.a_%23_%2F_%40dom%3Aain", "/queuename", "root.a_#_/_@dom:ain"),
        ("queue/root.a_%2523_%252F_%2540dom%253Aain", "/queuename", "root.a_#_/_@dom:ain"),
        ("queue/root.a_%2523_%252F_%2540dom%253Aain/applications", "/0/applicationID", "a"),
        ("queue/root.a_%2523_%252F_%2540dom%253Aain/application/b", "/applicationID", "b"),
        ("usage/user/u%2523%252F%2540x", "/userName", "u#/@x"),
        ("usage/user/a+b&c%2541", "/userName", "a+b&c%41"),
        ("usage/user/a%252Bb%2526c%252541", "/userName", "a+b&c%41"),
        ("usage/group/g%253A1", "/groupName", "g:1"),
    ] {
        let body = get(&routes, &format!("/ws/v1/partition/default/{path}")).await;
        assert_eq!(body.pointer(pointer), Some(&json!(expected)), "{path}: {body}");
    }
}

#[tokio::test]
async fn the_allocation_log_names_the_filter_and_a_restart_keeps_the_submission_time() {
    let picky = edited_pod("p", "roomy", "1", None, |pod| {
        pod["spec"]["nodeSelector"] = json!({ "a": "b" })
    });
    for start in [3000, 90_000] {
        let routes = engine_routes(WithShim(after(start, QUEUES, [picky.clone()])));
        let body = get(&routes, "/ws/v1/partition/default/application/p").await;
        assert_eq!(
            body["requests"][0]["allocationLog"][0]["message"],
            "0/1 nodes are available: 1 node(s) didn't match Pod's node affinity/selector."
        );
        assert_eq!(body["submissionTime"], 1_000_000_000);
    }
}

#[tokio::test]
async fn a_replaced_placeholder_shows_in_its_group_its_member_and_the_history() {
    let groups = r#"[{"name": "w", "minMember": 2, "minResource": {"cpu": "1"}}]"#;
    let in_gang = |name, node, key: &str, value: &str| {
        edited_pod(name, "roomy", "1", node, |pod| {
            let annotations = &mut pod["metadata"]["annotations"];
            annotations["yunikorn.apache.org/task-group-name"] = "w".into();
            annotations[format!("yunikorn.apache.org/{key}")] = value.into();
        })
    };
    let events = [
        in_gang("g", None, "task-groups", groups),
        in_gang("g0", Some("n"), "placeholder", "true"),
        in_gang("g1", Some("n"), "placeholder", "true"),
        Event::Tick(Instant(5000)),
        Event::PodGone("g0".into()),
    ];
    let routes = engine_routes(WithShim(after(3000, QUEUES, events)));
    let body = get(&routes, "/ws/v1/partition/default/application/g").await;
    assert_eq!(
        body["placeholderData"],
        json!([{ "taskGroupName": "w", "count": 2, "minResource": { "vcore": 1000, "pods": 1 }, "replaced": 1 }])
    );
    let used = [0, 1].map(|index| &body["allocations"][index]["placeholderUsed"]);
    assert_eq!(used, [&json!(true), &Value::Null], "{body}");
    assert_eq!(
        body["resourceHistory"],
        json!({ "placeholderResource": { "UNKNOWN": { "vcore": 2000, "pods": 2 } } })
    );
}

#[tokio::test]
async fn errors_have_yunikorns_body_and_any_page_may_read_them() {
    let routes = engine_routes(source());
    for (path, status, message) in [
        ("partition/gpu/queues", 404, "Partition not found"),
        ("P/queue/root.bus", 404, "Queue not found"),
        ("P/queue/busy/applications", 404, "Queue not found"),
        ("P/queue/root..a", 400, "Invalid queue name"),
        ("P/node/m", 404, "Node not found"),
        ("P/application/c", 404, "Application not found"),
        ("P/queue/root.busy/application/b", 404, "Application not found"),
        ("P/usage/user/dev", 404, "User not found"),
        ("P/usage/group/ops", 404, "Group not found"),
        ("P/applications/new", 400, "states are allowed: active, rejected, completed"),
        ("P/queue/root.busy/applications/rejected", 400, "states are allowed: active"),
        ("P/applications/active?status=completed", 400, "completing,failing,resuming"),
        ("events/batch?count=0", 400, "not a valid value for \"count\""),
        ("events/stream?count=-1", 400, "`count` must be a whole number, 0 or more"),
    ] {
        let path = format!("/ws/v1/{}", path.replace('P', "partition/default"));
        let response = call(&routes, "GET", &path, ()).await;
        assert_eq!(response.status(), status, "{path}");
        assert_eq!(response.headers()["access-control-allow-origin"], "*");
        let body: Value = serde_json::from_str(&text(response).await).unwrap();
        assert_eq!(
            (&body["status_code"], &body["description"]),
            (&json!(status), &body["message"])
        );
        assert!(body["message"].as_str().unwrap().ends_with(message), "{path}: {body}");
    }
    let preflight = call(&routes, "OPTIONS", "/ws/v1/validate-conf", ()).await;
    assert_eq!(preflight.status(), 200);
    assert_eq!(preflight.headers()["access-control-allow-methods"], "GET, OPTIONS, POST");
}

#[tokio::test]
async fn the_file_in_force_is_valid_and_others_are_judged() {
    let routes = engine_routes(source());
    let judge =
        async |file: String| text(call(&routes, "POST", "/ws/v1/validate-conf", file).await).await;
    let request = Request::get("/ws/v1/config").body(Body::empty()).unwrap();
    let in_force = text(routes.clone().oneshot(request).await.unwrap()).await;
    assert!(in_force.contains("submitacl: "), "{in_force}");
    assert_eq!(judge(in_force).await, r#"{"allowed":true}"#);
    assert_eq!(
        judge("partitions:\n- queues: 3".into()).await,
        r#"{"allowed":false,"reason":"line 2: `queues` takes a list, not `3`"}"#
    );
    assert!(judge("#".repeat((16 << 20) + 1)).await.contains("larger than 16 MiB"));
}

#[tokio::test]
async fn a_stream_goes_on_from_the_batches_and_ends_rather_than_skip() {
    let source = source();
    let routes = engine_routes(source.clone());
    let toggle = |times: usize| {
        let mut engine = source.0.lock().unwrap();
        (0..times).for_each(|_| engine.handle(Order::DrainNode("n".into()), &mut Vec::new()));
    };
    let all = get(&routes, "/ws/v1/events/batch").await;
    let (records, last) =
        (all["EventRecords"].as_array().unwrap(), all["HighestID"].as_u64().unwrap());
    assert_eq!(records.len() as u64, last + 1);
    let some = get(&routes, "/ws/v1/events/batch?start=3&count=2").await;
    assert_eq!(some["EventRecords"], json!(records[3..5]));

    let response = call(&routes, "GET", "/ws/v1/events/stream?count=1", ()).await;
    let mut chunks = response.into_body().into_data_stream();
    let mut next =
        async || Some(serde_json::from_slice::<Value>(&chunks.next().await?.unwrap()).unwrap());
    assert_eq!(next().await, Some(json!({ "InstanceUUID": all["InstanceUUID"] })));
    assert_eq!(next().await.as_ref(), records.last());
    toggle(1);
    assert_eq!(next().await.unwrap()["message"], "schedulable: false");
    toggle(40_000);
    assert_eq!(next().await.unwrap()["status_code"], 410);
    assert_eq!(next().await, None);

    let later = get(&routes, "/ws/v1/events/batch?count=20000").await;
    assert_eq!(later["EventRecords"].as_array().unwrap().len(), 10_000);
    assert_eq!(get(&routes, "/ws/v1/events/batch?start=0").await["EventRecords"], json!([]));
}

#[tokio::test]
async fn streams_are_counted_until_their_readers_leave() {
    let routes = engine_routes(source());
    let open = || call(&routes, "GET", "/ws/v1/events/stream", ());
    let mut streams = futures::future::join_all((0..STREAMS_AT_ONCE).map(|_| open())).await;
    assert!(streams.iter().all(|stream| stream.status() == 200));
    assert_eq!(open().await.status(), 503);
    streams.pop();
    tokio::task::yield_now().await;
    assert_eq!(open().await.status(), 200);
}
