//! What takes the lifecycle's private fields to set up: other quirks than Apache's, and a mistake of our own.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use expect_test::{Expect, expect};
use serde_json::json;

use super::Lifecycle;
use super::link::{Link, Quirks};
use super::pods::{Phase, Ticket};
use super::work::Outbox;
use crate::manifest::Decoder;
use crate::si::{AllocationKey, ApplicationState, Release, Reply, Request, Termination};
use crate::{Effect, Event, Kind};

/// A lifecycle whose engine accepts every node and application, and does nothing else by itself.
struct Bench {
    lifecycle: Lifecycle,
    /// The requests about applications and allocations, each with the second in which it was sent.
    requests: Vec<String>,
}

impl Bench {
    fn new(quirks: fn(&mut Quirks)) -> Self {
        let lifecycle = Lifecycle { link: Link::with_quirks(quirks), ..Lifecycle::default() };
        let mut bench = Self { lifecycle, requests: Vec::new() };
        let (mut decoder, metadata) =
            (Decoder::default(), json!({"metadata": {"name": "x", "uid": "x"}}).to_string());
        let mut events = vec![Event::Lead, Event::EngineConnected];
        events.extend(
            Kind::REQUIRED
                .iter()
                .flat_map(|it| [Event::ListStarted(*it), Event::ListFinished(*it)]),
        );
        events.push(Event::NamespaceSeen(decoder.namespace(&metadata).unwrap().into()));
        events.push(Event::NodeSeen(decoder.node(&metadata).unwrap().into()));
        events.into_iter().for_each(|event| bench.send(event));
        bench
    }

    fn send(&mut self, event: Event) {
        self.lifecycle.apply(event);
        while let Some(work) = self.lifecycle.next_work(1) {
            self.lifecycle.work(work);
        }
        for effect in Vec::from_iter(self.lifecycle.take_effects()) {
            let (line, reply) = match effect {
                Effect::Engine(Request::CreateNode { node, .. }) => {
                    ("node".into(), Some(Reply::NodeAccepted(node)))
                }
                Effect::Engine(Request::AddApplication(it)) => {
                    ("add".into(), Some(Reply::ApplicationAccepted(it.id.clone())))
                }
                Effect::Engine(Request::Allocate(it)) => (format!("allocate {}", it.key), None),
                Effect::Engine(Request::Release(it)) => {
                    (format!("{:?} {}", it.termination, it.key), None)
                }
                _ => continue,
            };
            self.requests.push(format!("{line} at {}", self.lifecycle.now().0 / 1000));
            reply.into_iter().for_each(|reply| self.send(Event::EngineReplied(reply)));
        }
    }

    fn pod(&mut self, name: &str, node: Option<&str>, annotation: Option<(&str, &str)>) {
        let annotations = serde_json::Map::from_iter(
            annotation.map(|(key, value)| (format!("yunikorn.apache.org/{key}"), value.into())),
        );
        let labels = json!({"applicationId": "app"});
        let metadata = json!({"namespace": "x", "name": name, "uid": name, "labels": labels,
            "annotations": annotations});
        let pod =
            json!({"metadata": metadata, "spec": {"schedulerName": "yunikorn", "nodeName": node}});
        self.send(Event::PodSeen(Decoder::default().pod(&pod.to_string()).unwrap().into()));
    }

    fn release(&mut self, pod: &str, termination: Termination) {
        let stopped =
            Release::stopped(AllocationKey { pod: pod.into(), round: 0 }, Some("app".into()));
        self.send(Event::EngineReplied(Reply::Released(Release { termination, ..stopped })));
    }

    fn wait(&mut self, seconds: u64) {
        for _ in 0..seconds {
            self.send(Event::Tick(self.lifecycle.now() + Duration::from_secs(1)));
        }
    }
}

/// Plays a script with Apache's quirks, and again with one of them changed.
fn compare(change: fn(&mut Quirks), script: fn(&mut Bench), expected: Expect) {
    let lines = [|_: &mut Quirks| {}, change].map(|quirks| {
        let mut bench = Bench::new(quirks);
        bench.requests.clear();
        script(&mut bench);
        bench.requests.join(", ") + "\n"
    });
    expected.assert_eq(&lines.concat());
}

#[test]
fn an_id_rests_for_as_long_as_the_engine_takes_to_remove_an_application() {
    let script = |bench: &mut Bench| {
        let (application, state) = ("app".into(), ApplicationState::Completed);
        bench.send(Event::EngineReplied(Reply::ApplicationUpdated { application, state }));
        bench.pod("p", None, None);
        bench.wait(2);
    };
    compare(
        |it| it.removal_time = Duration::ZERO,
        script,
        expect![[r#"
        add at 1, allocate p at 1
        add at 0, allocate p at 0
    "#]],
    );
}

#[test]
fn a_pod_that_is_no_member_waits_for_the_gang_only_if_the_engine_needs_that() {
    let script = |bench: &mut Bench| {
        let groups = r#"[{"name": "g", "minMember": 1, "minResource": {"cpu": "1"}}]"#;
        bench.pod("member", None, Some(("task-groups", groups)));
        bench.pod("other", None, None);
    };
    compare(
        |it| it.needs_gang_alone = false,
        script,
        expect![[r#"
        add at 0
        add at 0, allocate other at 0
    "#]],
    );
}

#[test]
fn a_key_that_timed_out_is_released_again_only_if_the_engine_keeps_it() {
    let script = |bench: &mut Bench| {
        bench.pod("p", None, None);
        bench.release("p", Termination::Timeout);
    };
    compare(
        |it| it.keeps_timed_out_keys = false,
        script,
        expect![[r#"
        add at 0, allocate p at 0, Timeout p at 0, StoppedByShim p at 0
        add at 0, allocate p at 0, Timeout p at 0
    "#]],
    );
}

fn stale_replacement(bench: &mut Bench) {
    bench.pod("member", None, Some(("task-group-name", "g")));
    bench.release("gone", Termination::PlaceholderReplaced);
    bench.wait(11);
}

#[test]
fn a_stale_replacement_is_confirmed_only_if_the_engine_survives_that() {
    compare(
        |it| it.panics_at_stale_replacement = false,
        stale_replacement,
        expect![[r#"
        add at 0, allocate member at 0, StoppedByShim member at 10, allocate member.1 at 10
        add at 0, allocate member at 0, PlaceholderReplaced gone at 0
    "#]],
    );
}

#[test]
fn members_are_sent_again_only_if_the_engine_loses_an_unconfirmed_replacement() {
    compare(
        |it| it.loses_unconfirmed_replacement = None,
        stale_replacement,
        expect![[r#"
        add at 0, allocate member at 0, StoppedByShim member at 10, allocate member.1 at 10
        add at 0, allocate member at 0
    "#]],
    );
}

#[test]
fn after_a_bug_the_lifecycle_warns_and_goes_on() {
    let mut bench = Bench::new(|_| {});
    bench.pod("p", None, None);
    // It is in line for a bind, and is then lost from the table alone.
    let Lifecycle { pods, .. } = &mut bench.lifecycle;
    let info = pods.find(&"p".into()).unwrap().clone();
    let phase = Phase::Assumed(info.phase.class().unwrap(), "x".into(), Ticket(1));
    pods.commit(&info, (phase, Default::default()), &mut Outbox::default());
    pods.lose_from_table(info.key);

    let work = bench.lifecycle.next_work(1).unwrap();
    let has_panicked = catch_unwind(AssertUnwindSafe(|| bench.lifecycle.work(work))).is_err();

    assert_eq!(has_panicked, cfg!(debug_assertions));
    let effects = Vec::from_iter(bench.lifecycle.take_effects());
    assert!(
        matches!(&effects[..], [Effect::Warn(it)] if it.as_str().starts_with("a bug in Alicorn"))
    );
    assert!(bench.lifecycle.next_work(1).is_none());
}
