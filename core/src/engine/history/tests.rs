use std::sync::Arc;

use expect_test::expect;

use super::applications::{ENDED_KEPT, STAGES_KEPT};
use super::events::EVENTS_KEPT;
use crate::engine::{ApplicationStage, Config, Engine};
use crate::model::{Instant, NodeName, Resources};
use crate::si::{
    Allocation, AllocationKey, Application, DryRunChange, Fit, FitClass, Release, Request,
};

/// An engine that is always left with nothing to do. Its clock starts at one second.
pub struct Bench {
    pub engine: Engine,
}

pub struct Anywhere;

impl Fit for Anywhere {
    fn admitting(&mut self, _: FitClass, nodes: &[NodeName], _: &[DryRunChange]) -> Vec<NodeName> {
        nodes.to_vec()
    }
}

pub fn cores(count: i64) -> Resources {
    Resources::from_iter([("vcore", count * 1000)])
}

pub fn key(pod: &str) -> AllocationKey {
    AllocationKey { pod: pod.into(), round: 0 }
}

impl Bench {
    pub fn new(file: &str) -> Self {
        let mut bench = Self { engine: Engine::new(Config::parse(file).unwrap()) };
        bench.wait(1);
        bench
    }

    pub fn add_node(&mut self, name: &str, capacity: i64) {
        self.send(Request::CreateNode { node: name.into(), capacity: cores(capacity) });
        self.send(Request::OpenNode(name.into()));
    }

    /// It asks for the queue `q`, and is of the namespace `q`.
    pub fn add_application(&mut self, id: &str) {
        let tags = [("namespace", "q")].into_iter().collect();
        let application =
            Application { id: id.into(), queue: "q".into(), tags, ..Application::default() };
        self.send(Request::AddApplication(Arc::new(application)));
    }

    pub fn ask(&mut self, application: &str, pod: &str, size: i64) {
        let application = Some(application.into());
        self.send(Request::Allocate(Arc::new(Allocation {
            application,
            ..Allocation::new(key(pod), cores(size))
        })));
    }

    fn release(&mut self, pod: &str) {
        self.send(Request::Release(Release::stopped(key(pod), None)));
    }

    fn now(&self) -> Instant {
        self.engine.partition.ledger().now()
    }

    fn wait(&mut self, seconds: u64) {
        self.engine.set_time(Instant(self.now().0 + seconds * 1000));
        self.run();
    }

    fn send(&mut self, request: Request) {
        self.engine.handle(request, &mut Vec::new());
        self.run();
    }

    fn run(&mut self) {
        while self.engine.wake_at().is_some_and(|due| due <= self.now()) {
            self.engine.advance(&mut Anywhere, &mut Vec::new());
        }
    }
}

#[test]
fn an_applications_life_leaves_its_events_and_its_history() {
    let mut bench = Bench::new("");
    bench.add_node("n", 3);
    bench.add_application("a");
    bench.wait(1);
    bench.ask("a", "runs", 2);
    bench.ask("a", "waits", 4);
    bench.wait(10);
    bench.release("waits");
    bench.release("runs");
    bench.wait(30);
    let queues = |max| {
        format!("partitions: [{{queues: [{{name: b, resources: {{max: {{vcore: {max}}}}}}}]}}]")
    };
    bench.engine.configure(Config::parse(&queues(1)).unwrap());
    bench.engine.configure(Config::parse(&queues(2)).unwrap());
    bench.add_application("a");
    bench.send(Request::RemoveNode("n".into()));

    let events = bench.engine.events(0).map(|event| serde_json::to_string(&event).unwrap() + "\n");
    expect![[r#"
        {type:4,objectID:root,timestampNano:1s,eventChangeType:2}
        {type:3,objectID:n,message:Node added to the scheduler,timestampNano:1s,eventChangeType:2,resource:{resources:{vcore:{value:3000}}}}
        {type:3,objectID:n,message:schedulable: true,timestampNano:1s,eventChangeType:1,eventChangeDetail:302}
        {type:4,objectID:root.q,timestampNano:1s,eventChangeType:2,eventChangeDetail:401}
        {type:2,objectID:a,timestampNano:1s,eventChangeType:2,eventChangeDetail:203}
        {type:4,objectID:root.q,timestampNano:1s,eventChangeType:2,eventChangeDetail:405,referenceID:a}
        {type:2,objectID:a,timestampNano:2s,eventChangeType:2,eventChangeDetail:201,referenceID:runs,resource:{resources:{vcore:{value:2000}}}}
        {type:2,objectID:a,timestampNano:2s,eventChangeType:1,eventChangeDetail:204}
        {type:3,objectID:n,timestampNano:2s,eventChangeType:2,eventChangeDetail:303,referenceID:runs,resource:{resources:{vcore:{value:2000}}}}
        {type:2,objectID:a,timestampNano:2s,eventChangeType:2,eventChangeDetail:200,referenceID:runs,resource:{resources:{vcore:{value:2000}}}}
        {type:2,objectID:a,timestampNano:2s,eventChangeType:1,eventChangeDetail:206}
        {type:2,objectID:a,timestampNano:2s,eventChangeType:2,eventChangeDetail:201,referenceID:waits,resource:{resources:{vcore:{value:4000}}}}
        {type:1,objectID:waits,message:Unschedulable request 'waits': no node takes this pod,timestampNano:2s,referenceID:a,resource:{resources:{vcore:{value:4000}}}}
        {type:2,objectID:a,timestampNano:12s,eventChangeType:3,eventChangeDetail:100,referenceID:waits,resource:{resources:{vcore:{value:4000}}}}
        {type:3,objectID:n,timestampNano:12s,eventChangeType:3,eventChangeDetail:303,referenceID:runs,resource:{resources:{vcore:{value:2000}}}}
        {type:2,objectID:a,timestampNano:12s,eventChangeType:3,eventChangeDetail:500,referenceID:runs,resource:{resources:{vcore:{value:2000}}}}
        {type:2,objectID:a,timestampNano:12s,eventChangeType:1,eventChangeDetail:207}
        {type:2,objectID:a,timestampNano:42s,eventChangeType:1,eventChangeDetail:208}
        {type:4,objectID:root.q,timestampNano:42s,eventChangeType:3,eventChangeDetail:405,referenceID:a}
        {type:2,objectID:a,timestampNano:42s,eventChangeType:3}
        {type:4,objectID:root.q,timestampNano:42s,eventChangeType:3,eventChangeDetail:401}
        {type:4,objectID:root.b,timestampNano:42s,eventChangeType:2}
        {type:4,objectID:root.b,timestampNano:42s,eventChangeType:1,eventChangeDetail:403,resource:{resources:{vcore:{value:2000}}}}
        {type:2,objectID:a,message:no placement rule matched: queue root.q does not exist,timestampNano:42s,eventChangeType:1,eventChangeDetail:202}
        {type:3,objectID:n,message:Node removed from the scheduler,timestampNano:42s,eventChangeType:3,eventChangeDetail:300}
    "#]].assert_eq(&String::from_iter(events).replace("000000000", "s").replace('"', ""));
    let stories = bench.engine.stories().map(|story| {
        let (started, finished) = (story.started, story.finished());
        format!(
            "{} {started:?} {finished:?}, peak {:?}, spent {:?}\n",
            story.state(),
            story.peak,
            story.spent
        )
    });
    expect![[r#"
        Completed Some(Instant(2000)) Some(Instant(42000)), peak {"vcore": 2000}, spent {"vcore": 20000}
        Rejected None Some(Instant(42000)), peak {}, spent {}
    "#]].assert_eq(&String::from_iter(stories));
    assert!(bench.engine.is_vacant());
}

#[test]
fn a_census_covers_the_minutes_in_which_nothing_happened() {
    let mut bench = Bench::new("");
    bench.add_node("n", 3);
    bench.add_application("a");
    bench.wait(60);
    bench.ask("a", "first", 1);
    bench.wait(120);
    bench.ask("a", "second", 1);
    let counts = |minutes: u64| {
        let censuses = bench.engine.censuses(Instant(minutes * 60_000));
        Vec::from_iter(
            censuses.map(|it| (it.at.0 / 60_000, it.running_applications, it.allocations)),
        )
    };
    assert_eq!(counts(5), [(1, 0, 0), (2, 1, 1), (3, 1, 1), (4, 1, 2), (5, 1, 2)]);
    assert_eq!((counts(1442).len(), counts(1442)[0]), (1440, (3, 1, 1)));
}

#[test]
fn all_history_is_bounded() {
    let mut bench = Bench::new("");
    bench.add_node("n", 1);
    for round in 0..1700 {
        for id in [format!("brief-{round}"), "flapping".into()] {
            if bench.engine.application(&id.as_str().into()).is_none() {
                bench.add_application(&id);
            }
            bench.ask(&id, "pod", 1);
            bench.release("pod");
        }
        let nameless =
            Application { id: format!("rejected-{}", round % 1200).into(), ..Default::default() };
        bench.send(Request::AddApplication(Arc::new(nameless)));
        bench.wait(20);
    }
    let flapping = bench.engine.application(&"flapping".into()).unwrap().story;
    assert_eq!((flapping.milestones.len(), flapping.started), (STAGES_KEPT, Some(Instant(1000))));
    (0..1500).for_each(|_| bench.wait(60));

    let Bench { engine } = &bench;
    let (rejected, completed): (Vec<_>, Vec<_>) =
        engine.stories().partition(|story| story.state() == ApplicationStage::Rejected);
    assert_eq!((rejected.len(), completed.len()), (ENDED_KEPT, ENDED_KEPT));
    assert_eq!(rejected.iter().map(|story| story.submitted).min(), Some(Instant(14_001_000)));
    assert_eq!(engine.history.samples.0.len(), 1440);
    let ids = engine.event_ids();
    assert!(ids.start > 0);
    assert_eq!(engine.events(ids.start).count(), EVENTS_KEPT);
    assert_eq!(
        [ids.start - 1, ids.end - 1, ids.end].map(|id| engine.events(id).count()),
        [0, 1, 0]
    );
}
