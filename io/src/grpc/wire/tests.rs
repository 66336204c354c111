//! Whatever is written is read back the same. A new message or field needs a sample here.

use std::sync::Arc;
use std::time::Duration;

use alicorn_core::model::{Instant, Resources, UnixSeconds, User};
use alicorn_core::si::{
    Allocation, Application, Disruption, DryRunChange, FitClass, GangRef, LimitOwner,
    PendingReason, Placeholders, Reply, Request, Scope, Stream,
};
use serde::Serialize;

use super::*;

fn key(round: u32) -> AllocationKey {
    AllocationKey { pod: "0d1c6a52-5a1f-4c0e-9d0b-7f3f6f0e8c2b".into(), round }
}

fn resources() -> Resources {
    Resources::from_iter([("vcore", 1500), ("memory", i64::MAX), ("example.com/gpu", 2)])
}

fn application() -> Application {
    let mut it = Application::default();
    (it.id, it.queue, it.created, it.forced) =
        ("app".into(), "root.q".into(), UnixSeconds(7), true);
    it.user = User { name: "alice".into(), groups: vec!["b".into(), "a".into()] };
    let timeout = Duration::from_millis(1500);
    it.placeholders = Some(Placeholders { total: resources(), timeout, is_hard: true });
    it.tags = [("namespace", "ns")].into_iter().collect();
    it
}

fn allocation() -> Allocation {
    let mut it = Allocation::new(key(3), resources());
    (it.application, it.node, it.required_node) =
        (Some("app".into()), Some("n1".into()), Some("n2".into()));
    (it.priority, it.class, it.created) = (-5, Some(FitClass(u64::MAX)), UnixSeconds(9));
    (it.tolerates_drain, it.is_originator, it.allows_preemption, it.may_preempt) =
        (true, true, true, true);
    it.gang = Some(GangRef { name: "ns/gang".into(), size: 3 });
    (it.task_group, it.is_placeholder) = ("workers".into(), true);
    (it.namespace, it.pod_name) = ("ns".into(), "driver".into());
    it.labels = [("example.com/role", "driver"), ("foreign", "")].into_iter().collect();
    it
}

fn releases() -> impl Iterator<Item = Release> {
    let started_by_engine =
        [Termination::Timeout, Termination::Preempted, Termination::PlaceholderReplaced].map(
            |termination| Release {
                termination,
                message: "why".into(),
                ..Release::stopped(key(1), Some("app".into()))
            },
        );
    started_by_engine.into_iter().chain([Release::stopped(key(0), None)])
}

fn over_the_wire<M: Message + Default>(message: M) -> M {
    M::decode(&*message.encode_to_vec()).unwrap()
}

#[track_caller]
fn assert_requests_survive<M: RequestBatch>(requests: &[Request]) {
    assert!(requests.iter().all(|request| request.stream() == M::STREAM));
    let messages = pack_requests::<M>(requests, "shim").into_iter().map(over_the_wire);
    let items: Vec<_> =
        messages.inspect(|it| assert_eq!(it.shim(), "shim")).flat_map(M::read).collect();
    assert_eq!(items, requests.iter().cloned().map(RequestItem::Plain).collect::<Vec<_>>());
}

/// Forwards and backwards, since each list of a message is read in a fixed turn.
#[track_caller]
fn assert_replies_survive<M: ReplyBatch>(replies: Vec<Reply>) {
    let replies: Vec<_> = replies.iter().chain(replies.iter().rev()).cloned().collect();
    let item =
        |reply: &Reply| ReplyItem { reply: reply.clone(), application: None, at: Instant(1) };
    let messages = pack_replies::<M>(&replies.iter().map(item).collect::<Vec<_>>());
    let read: Option<Vec<_>> = messages.into_iter().map(over_the_wire).flat_map(M::read).collect();
    assert_eq!(read.unwrap(), replies);
}

/// These types are `non_exhaustive`, so the compiler cannot say that a new field is not carried.
#[test]
fn the_samples_set_every_field() {
    fn unset(sample: impl Serialize, blank: impl Serialize) -> Vec<String> {
        let [sample, blank] =
            [serde_json::to_value(sample).unwrap(), serde_json::to_value(blank).unwrap()];
        let fields = blank.as_object().unwrap().iter();
        fields
            .filter(|(field, blank)| sample[field] == **blank)
            .map(|(field, _)| field.clone())
            .collect()
    }
    assert_eq!(unset(application(), Application::default()), [""; 0]);
    // Only a foreign allocation can be static, and has a sample of its own.
    assert_eq!(unset(allocation(), Allocation::new(key(0), Resources::default())), ["is_static"]);
}

#[test]
fn requests_survive_in_order() {
    assert_requests_survive::<si::NodeRequest>(&[
        Request::CreateNode { node: "n".into(), capacity: resources() },
        Request::ResizeNode { node: "n".into(), capacity: Resources::default() },
        Request::OpenNode("n".into()),
        Request::DrainNode("n".into()),
        Request::RemoveNode("n".into()),
    ]);
    let (add, remove) =
        (Request::AddApplication(application().into()), Request::RemoveApplication("app".into()));
    assert_requests_survive::<si::ApplicationRequest>(&[add.clone(), remove.clone(), add, remove]);

    let foreign = Allocation::new(key(0), resources());
    let (mut mirror, mut victim) = (foreign.clone(), foreign.clone());
    (mirror.is_static, victim.allows_preemption) = (true, true);
    let allocations =
        [allocation(), foreign, mirror, victim].map(|it| Request::Allocate(Arc::new(it)));
    let pairs = releases().map(Request::Release).zip(allocations);
    assert_requests_survive::<si::AllocationRequest>(
        &pairs.flat_map(<[_; 2]>::from).collect::<Vec<_>>(),
    );
}

#[test]
fn replies_survive_in_order() {
    assert_replies_survive::<si::NodeResponse>(vec![
        Reply::NodeAccepted("n".into()),
        Reply::NodeRejected { node: "n".into(), reason: "why".into() },
    ]);
    let updates = replies::STATES
        .map(|(state, _)| Reply::ApplicationUpdated { application: "app".into(), state });
    let answers = [
        Reply::ApplicationAccepted("app".into()),
        Reply::ApplicationRejected { application: "app".into(), reason: "why".into() },
    ];
    assert_replies_survive::<si::ApplicationResponse>(answers.into_iter().chain(updates).collect());
    let answers = [
        Reply::Placed { key: key(2), application: "app".into(), node: "n".into() },
        Reply::AllocationRejected { key: key(0), reason: "why".into() },
    ];
    assert_replies_survive::<si::AllocationResponse>(
        answers.into_iter().chain(releases().map(Reply::Released)).collect(),
    );
}

#[test]
fn companion_messages_survive() {
    let mut counts = StreamCounts::default();
    for (stream, items) in [(Stream::Node, 1), (Stream::Application, 2), (Stream::Allocation, 3)] {
        (0..items).for_each(|_| counts.count(stream));
    }
    for message in [
        FromShim::Hello { shim: "shim".into() },
        FromShim::Pause,
        FromShim::Resume(counts),
        FromShim::Answer(Answer::Fit { admits: vec![true, false], is_inert: true }),
        FromShim::Answer(Answer::Disruptions(vec![
            Disruption::Underway,
            Disruption::Allowed,
            Disruption::OverBudget,
        ])),
        FromShim::Answer(Answer::Unknown),
        FromShim::Request(Request::Reconsider(Scope::Node("n".into()))),
        FromShim::Request(Request::Reconsider(Scope::Class(FitClass(0)))),
        FromShim::Configure("text".into()),
        FromShim::Heartbeat,
    ] {
        assert_eq!(FromShim::read(over_the_wire(message.clone().write())), Some(message));
    }
    for (kind, _) in super::companion::TIME_OUTS {
        let message = FromShim::Request(Request::GangTimedOut { application: "app".into(), kind });
        assert_eq!(FromShim::read(over_the_wire(message.clone().write())), Some(message));
    }

    let supposing = vec![
        DryRunChange::Removed { key: key(1) },
        DryRunChange::Placed { key: key(0), node: "n".into() },
    ];
    let questions = [
        Question::Fit { class: FitClass(4), nodes: vec!["b".into(), "a".into()], supposing },
        Question::Disruptions(vec![key(1), key(0)]),
        Question::Unknown,
    ];
    let reasons = [
        PendingReason::Nodes,
        PendingReason::Quota {
            queue: "root.q".into(),
            holder: LimitOwner::Queue,
            resource: "vcore".into(),
            max: 2,
            lacking: 1,
        },
        PendingReason::Applications {
            queue: "root.q".into(),
            holder: LimitOwner::User("u".into()),
            max: 3,
        },
        PendingReason::Applications {
            queue: "root.q".into(),
            holder: LimitOwner::Group("g".into()),
            max: 0,
        },
        PendingReason::Victims { node: "n".into() },
        PendingReason::SetAside {
            queue: "root.a".into(),
            holder: LimitOwner::Queue,
            pod: "ns/p".into(),
        },
        PendingReason::Gang {
            queue: "root.q".into(),
            holder: LimitOwner::Queue,
            resource: "vcore".into(),
            max: 2,
            size: 3,
        },
    ];
    let others = [
        FromEngine::Welcome { asks_about_fit: true },
        FromEngine::Welcome { asks_about_fit: false },
        FromEngine::Reply(Reply::Spared { key: key(1), message: "why".into() }),
        FromEngine::Configured(Ok(())),
        FromEngine::Configured(Err("why".into())),
        FromEngine::Heartbeat,
    ];
    let questions =
        questions.map(|question| FromEngine::Question { allocation_items: 8, question });
    let reasons = reasons.map(|cause| FromEngine::Reply(Reply::Stuck { key: key(1), cause }));
    for message in questions.into_iter().chain(reasons).chain(others) {
        assert_eq!(FromEngine::read(over_the_wire(message.clone().write())), Some(message));
    }
}

#[test]
fn any_key_is_spelt_as_it_came() {
    for text in ["a", "a.1", "a.0", "a.01", "a.+1", "a.", ".1", "a.1.2", "a.4294967296", "é .٣"] {
        assert_eq!(read_key(text).to_string(), text);
    }
}

#[test]
fn large_items_are_spread_over_small_messages() {
    let padded = |round| {
        let mut it = Allocation::new(key(round), resources());
        it.labels = [("padding", "x".repeat(100_000))].into_iter().collect();
        Request::Allocate(Arc::new(it))
    };
    let requests: Vec<_> = (0..50).map(padded).collect();
    let messages = pack_requests::<si::AllocationRequest>(&requests, "shim");
    assert!(messages.iter().all(|message| message.encoded_len() <= BATCH_BYTES));
    assert_requests_survive::<si::AllocationRequest>(&requests);
}

#[test]
fn what_the_engine_cannot_honour_is_refused_by_name() {
    let reason = |items: Vec<RequestItem>| match &items[..] {
        [RequestItem::Refused { reply, .. }] => format!("{reply:?}"),
        other => panic!("{other:?}"),
    };
    let ask = || si::Allocation { allocation_key: "k".into(), ..Default::default() };
    let gang = [("alicorn.v1/gang".into(), "g".into())].into();
    let class = [("alicorn.v1/class".into(), "many".into())].into();
    for (allocation, expected) in [
        (si::Allocation::default(), "allocationKey is empty"),
        (si::Allocation { partition_name: "gpu".into(), ..ask() }, "default, not gpu"),
        (si::Allocation { placeholder: true, ..ask() }, "needs a taskGroupName"),
        (si::Allocation { allocation_tags: gang, ..ask() }, "gangSize is missing"),
        (si::Allocation { allocation_tags: class, ..ask() }, "not a number"),
    ] {
        let reason = reason(
            si::AllocationRequest { allocations: vec![allocation], ..Default::default() }.read(),
        );
        assert!(reason.contains(expected), "{reason}");
    }
    let nodes = vec![si::NodeInfo { node_id: "n".into(), action: 99, ..Default::default() }];
    assert!(
        reason(si::NodeRequest { nodes, ..Default::default() }.read())
            .contains("unknown action 99")
    );
}

#[test]
fn a_reply_that_makes_no_sense_can_neither_evict_nor_release_a_whole_application() {
    let release = |key: &str| si::AllocationRelease {
        allocation_key: key.into(),
        termination_type: 99,
        ..Default::default()
    };
    let response = si::AllocationResponse {
        new: vec![si::Allocation { application_id: "app".into(), ..Default::default() }],
        released: vec![release(""), release("k")],
        ..Default::default()
    };
    assert_eq!(
        response.read(),
        [None, None, Some(Reply::Released(Release::stopped(read_key("k"), None)))]
    );
}
