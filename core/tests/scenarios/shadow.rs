//! A shadow beside a scheduler whose binds the test makes.

use alicorn_core::engine::Config;
use alicorn_core::manifest::Decoder;
use alicorn_core::model::Instant;
use alicorn_core::shadow::Shadow;
use alicorn_core::{Event, Kind};
use serde_json::json;

struct Beside(Shadow);

impl Beside {
    /// The nodes `a` and `b` have 3 cores each. The queue `small` has 4, and the PodGroup `g` this `minMember`.
    fn new(min_member: u32) -> Self {
        let queues = "partitions: [{name: default, queues: [{name: root, submitacl: '*', queues: [
            {name: default}, {name: small, resources: {max: {vcore: 4}}}]}]}]";
        let (mut decoder, kinds) =
            (Decoder::default(), [&[Kind::PodGroups], Kind::REQUIRED].concat());
        let mut events = vec![Event::Configured(Config::parse(queues).unwrap())];
        events.extend(kinds.iter().copied().map(Event::ListStarted));
        events.push(Event::NamespaceSeen(
            decoder.namespace(r#"{"metadata": {"name": "ns", "uid": "ns"}}"#).unwrap().into(),
        ));
        for name in ["a", "b"] {
            let node = json!({"metadata": {"name": name, "uid": name}, "status": {"allocatable": {"cpu": "3", "pods": "9"}}});
            events.push(Event::NodeSeen(decoder.node(&node.to_string()).unwrap().into()));
        }
        let group = json!({"metadata": {"namespace": "ns", "name": "g"}, "spec": {"minMember": min_member}});
        let (id, status) = decoder.pod_group(&group.to_string()).unwrap();
        events.push(Event::WorkloadSeen(id, status));
        let mut shadow = Shadow::new(Default::default(), Decoder::default);
        events
            .into_iter()
            .chain(kinds.into_iter().map(Event::ListFinished))
            .for_each(|it| shadow.observe(it));
        Self(shadow)
    }

    /// It has 2 cores. A name that starts with `g` makes it a member.
    fn pod(&mut self, name: &str, queue: &str, node: Option<&str>) {
        let group = name.starts_with('g').then_some("g");
        let labels = json!({"applicationId": group.unwrap_or(name), "queue": queue, "scheduling.x-k8s.io/pod-group": group.unwrap_or_default()});
        let containers = json!([{"name": "main", "resources": {"requests": {"cpu": "2"}}}]);
        let pod = json!({
            "metadata": {"namespace": "ns", "name": name, "uid": name, "labels": labels},
            "spec": {"schedulerName": "yunikorn", "nodeName": node, "containers": containers},
        });
        self.0.observe(Event::PodSeen(Decoder::default().pod(&pod.to_string()).unwrap().into()));
    }

    fn at(&mut self, seconds: u64) -> Vec<String> {
        self.0.observe(Event::Tick(Instant(1000 * seconds)));
        self.0.note(&self.0.clone().takeover(None));
        self.0.differences().map(|it| format!("{:?} {}", it.kind, it.pod.name)).collect()
    }
}

#[test]
fn a_gang_that_runs_in_quick_waves_is_no_difference() {
    let mut shadow = Beside::new(2);
    for wave in 0..3 {
        let members = ["a", "b"].map(|node| (format!("g{wave}{node}"), node));
        for (name, node) in &members {
            shadow.pod(name, "root.small", None);
            shadow.pod(name, "root.small", Some(node));
        }
        shadow.at(2 * wave + 2);
        members.iter().for_each(|(name, _)| shadow.0.observe(Event::PodGone(name.as_str().into())));
    }
    assert_eq!(shadow.at(60), [""; 0]);
    assert_eq!(shadow.0.binds(), 6);
}

#[test]
fn the_bound_part_of_a_gang_that_cannot_be_whole_is_refused() {
    let mut shadow = Beside::new(3);
    ["g0", "g1", "g2"].iter().for_each(|name| shadow.pod(name, "root.default", None));
    shadow.pod("g0", "root.default", Some("a"));
    shadow.pod("g1", "root.default", Some("b"));
    assert_eq!(shadow.at(9), [""; 0]);
    assert_eq!(shadow.at(10), ["WouldRefuse g1", "WouldRefuse g0"]);
}

#[test]
fn a_gang_whose_binds_come_slowly_is_no_difference() {
    let mut shadow = Beside::new(3);
    let node = json!({"metadata": {"name": "c", "uid": "c"}, "status": {"allocatable": {"cpu": "3", "pods": "9"}}});
    shadow.0.observe(Event::NodeSeen(Decoder::default().node(&node.to_string()).unwrap().into()));
    for (seconds, node) in [(0, "a"), (8, "b"), (16, "c")] {
        shadow.at(seconds);
        shadow.pod(&format!("g{node}"), "root.default", None);
        shadow.pod(&format!("g{node}"), "root.default", Some(node));
    }
    assert_eq!(shadow.at(60), [""; 0]);
    assert_eq!(shadow.0.binds(), 3);
}

#[test]
fn on_a_full_cluster_any_choice_of_pods_and_nodes_is_no_difference() {
    let mut shadow = Beside::new(1);
    ["p0", "p1", "p2", "p3"].iter().for_each(|name| shadow.pod(name, "root.default", None));
    shadow.at(0);
    shadow.pod("p3", "root.default", Some("b"));
    shadow.pod("p2", "root.default", Some("a"));
    assert_eq!([shadow.at(10), shadow.at(20)], [[""; 0]; 2]);
}

#[test]
fn a_pod_that_is_left_waiting_is_remembered_only_after_a_minute() {
    for (start, remembered) in [(30, &[][..]), (90, &["WouldStart p"])] {
        let mut shadow = Beside::new(1);
        shadow.pod("p", "root.default", None);
        assert_eq!([shadow.at(0), shadow.at(9)], [[""; 0]; 2]);
        assert_eq!(shadow.at(10), ["WouldStart p"]);
        shadow.pod("p", "root.default", Some("b"));
        assert_eq!(shadow.at(start), remembered);
    }
}
