//! No API server that can be installed serves Kubernetes' own PodGroup, so its published types stand in for one.

use alicorn_core::manifest::Decoder;
use alicorn_core::model::Instant;
use alicorn_core::{Effect, State, step};
use alicorn_simulate::decode;
use k8s_openapi::Resource;
use k8s_openapi::api::core::v1::{Pod, PodSchedulingGroup, PodSpec};
use k8s_openapi::api::scheduling::v1alpha2 as native;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::*;
use crate::cluster::watch::OptionalKind;

const KIND: Kind = Kind::KubernetesPodGroups;

struct World {
    state: State,
    table: Table,
}

fn named(name: &str) -> ObjectMeta {
    let (name, namespace) = (Some(name.to_owned()), Some("ns".into()));
    ObjectMeta { uid: name.clone(), name, namespace, ..Default::default() }
}

fn gang(min_count: i32) -> native::PodGroupSpec {
    let gang = Some(native::GangSchedulingPolicy { min_count });
    let scheduling_policy = native::PodGroupSchedulingPolicy { gang, basic: None };
    native::PodGroupSpec { scheduling_policy, ..Default::default() }
}

impl World {
    fn with(spec: native::PodGroupSpec) -> Self {
        let mut world = Self { state: State::new(), table: Table::default() };
        let kind = OptionalKind {
            group: native::PodGroup::GROUP,
            versions: &[],
            resource: native::PodGroup::URL_PATH_SEGMENT,
        };
        let served =
            Served { kind, version: native::PodGroup::VERSION, has_status_subresource: true };
        world.table.served.insert(KIND, served);
        world.send(Event::Lead);
        for kind in Kind::REQUIRED.iter().chain(&[KIND]) {
            world.send(Event::ListStarted(*kind));
            world.send(Event::ListFinished(*kind));
        }
        world.show(Kind::Namespaces, json!({"metadata": {"name": "ns", "uid": "ns"}}));
        world.show(Kind::Nodes, json!({"metadata": {"name": "n", "uid": "n"}, "status": {"allocatable": {"pods": "9"}}}));
        world.show(KIND, json!(native::PodGroup { metadata: named("g"), spec, status: None }));
        world
    }

    /// Returns the number of binds.
    fn send(&mut self, event: Event) -> usize {
        let (state, effects) = step(self.state.clone(), event);
        self.state = state;
        let mut binds = 0;
        for effect in effects {
            binds += usize::from(matches!(effect, Effect::Bind { .. }));
            if let Effect::SetPodGroupStatus { group, status } = effect {
                self.table.set(group, status);
            }
        }
        let now = Instant::default();
        binds + if self.state.wake_at() == Some(now) { self.send(Event::Tick(now)) } else { 0 }
    }

    fn show(&mut self, kind: Kind, object: Value) -> usize {
        let event = decode(kind, &mut Decoder::default(), &object.to_string()).unwrap();
        self.table.observe(&event, &object.to_string());
        self.send(event)
    }

    fn add_member(&mut self, name: &str) -> usize {
        let spec = PodSpec {
            scheduler_name: Some("yunikorn".into()),
            scheduling_group: Some(PodSchedulingGroup { pod_group_name: Some("g".into()) }),
            ..Default::default()
        };
        self.show(Kind::Pods, json!(Pod { metadata: named(name), spec: Some(spec), status: None }))
    }

    /// The condition that is written next, as the published type reads it.
    fn condition(&mut self) -> String {
        let id = self.table.due.pop_first().unwrap();
        let (request, written) = self.table.write(&id).unwrap();
        let request = request.unwrap();
        assert_eq!(
            request.uri().path(),
            "/apis/scheduling.k8s.io/v1alpha2/namespaces/ns/podgroups/g/status"
        );
        let sent = serde_json::from_slice::<Value>(request.body()).unwrap()["status"].take();
        let status: native::PodGroupStatus = serde_json::from_value(sent.clone()).unwrap();
        assert_eq!(json!(status), sent, "a field is not in the published type");
        self.table.note_written(&id, written);
        assert!(self.table.write(&id).is_none(), "it is written again");
        let [it] = &status.conditions.unwrap()[..] else { panic!() };
        format!("{} {} {} {}", it.type_, it.status, it.reason, it.message)
    }
}

#[test]
fn a_native_gang_starts_whole_and_says_so() {
    let mut world = World::with(gang(2));
    assert_eq!(world.add_member("a"), 0);
    assert_eq!(
        world.condition(),
        "PodGroupScheduled False Unschedulable too few of its pods can be scheduled"
    );
    assert_eq!(world.add_member("b"), 2);
    assert_eq!(world.condition(), "PodGroupScheduled True Scheduled ");
}

#[test]
fn the_basic_policy_is_no_gang() {
    let mut spec = gang(2);
    spec.scheduling_policy =
        native::PodGroupSchedulingPolicy { basic: Some(Default::default()), gang: None };
    spec.disruption_mode = Some("Pod".into());
    assert_eq!(World::with(spec).add_member("a"), 1);
}

#[test]
fn a_native_field_that_is_not_supported_is_named() {
    let topology = Some(vec![native::TopologyConstraint { key: "rack".into() }]);
    let scheduling_constraints = Some(native::PodGroupSchedulingConstraints { topology });
    for (field, spec) in [
        ("schedulingConstraints", native::PodGroupSpec { scheduling_constraints, ..gang(1) }),
        (
            "disruptionMode",
            native::PodGroupSpec { disruption_mode: Some("PodGroup".into()), ..gang(1) },
        ),
        (
            "resourceClaims",
            native::PodGroupSpec { resource_claims: Some(vec![Default::default()]), ..gang(1) },
        ),
    ] {
        let mut world = World::with(spec);
        assert_eq!(world.add_member("a"), 0);
        assert!(world.condition().contains(&format!("does not support: {field}")), "{field}");
    }
}
