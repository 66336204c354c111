//! Asks Alicorn's core, fed with the API server's own JSON. We play its engine, and offer each pod each node.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use alicorn_core::manifest::{Decoder, Unidentified};
use alicorn_core::model::{Instant, NodeName};
use alicorn_core::si::{Allocation, Fit, Reply, Request};
use alicorn_core::{Effect, Event, Kind, Readiness, SchedulingState, State, step};
use alicorn_lab::{Api, List};
use serde_json::Value;

use super::Nodes;

type Decode = fn(&mut Decoder, &str) -> Result<Event, Unidentified>;

const COLLECTIONS: &[(Kind, &str, Decode)] = &[
    (Kind::Pods, "/api/v1/pods", |it, json| Ok(Event::PodSeen(it.pod(json)?.into()))),
    (Kind::Nodes, "/api/v1/nodes", |it, json| Ok(Event::NodeSeen(it.node(json)?.into()))),
    (Kind::Namespaces, "/api/v1/namespaces", |it, json| {
        Ok(Event::NamespaceSeen(it.namespace(json)?.into()))
    }),
    (Kind::Claims, "/api/v1/persistentvolumeclaims", |it, json| {
        it.claim(json).map(Event::StorageSeen)
    }),
    (Kind::Volumes, "/api/v1/persistentvolumes", |it, json| {
        it.volume(json).map(Event::StorageSeen)
    }),
    (Kind::StorageClasses, "/apis/storage.k8s.io/v1/storageclasses", |it, json| {
        it.storage_class(json).map(Event::StorageSeen)
    }),
    (Kind::CsiNodes, "/apis/storage.k8s.io/v1/csinodes", |it, json| {
        it.csi_node(json).map(Event::StorageSeen)
    }),
    (Kind::CsiDrivers, "/apis/storage.k8s.io/v1/csidrivers", |it, json| {
        it.csi_driver(json).map(Event::StorageSeen)
    }),
    (Kind::StorageCapacities, "/apis/storage.k8s.io/v1/csistoragecapacities", |it, json| {
        it.storage_capacity(json).map(Event::StorageSeen)
    }),
    (Kind::VolumeAttachments, "/apis/storage.k8s.io/v1/volumeattachments", |it, json| {
        it.attachment(json).map(Event::StorageSeen)
    }),
    (Kind::DeviceClasses, "/apis/resource.k8s.io/v1/deviceclasses", |it, json| {
        it.dra_object(Kind::DeviceClasses, json).map(Event::DraSeen)
    }),
    (Kind::ResourceSlices, "/apis/resource.k8s.io/v1/resourceslices", |it, json| {
        it.dra_object(Kind::ResourceSlices, json).map(Event::DraSeen)
    }),
    (Kind::ResourceClaims, "/apis/resource.k8s.io/v1/resourceclaims", |it, json| {
        it.dra_object(Kind::ResourceClaims, json).map(Event::DraSeen)
    }),
];

/// The state once it has listed the cluster, and what it asks of its engine.
pub fn listed(api: &Api) -> (State, Vec<Arc<Allocation>>) {
    let mut decoder = Decoder::default();
    let mut events = VecDeque::from([Event::Lead, Event::EngineConnected]);
    for (kind, path, decode) in COLLECTIONS {
        let objects = api.get::<List<Value>>(path).unwrap().items;
        events.push_back(Event::ListStarted(*kind));
        events.extend(
            objects.iter().map(|object| decode(&mut decoder, &object.to_string()).unwrap()),
        );
        events.push_back(Event::ListFinished(*kind));
    }
    let (state, asks) = settle(State::with_remote_engine(), events);
    assert_eq!(state.readiness(), Readiness::Ready);
    (state, asks)
}

/// For each pending pod, by name.
pub fn feasible_nodes(api: &Api) -> BTreeMap<String, Nodes> {
    let (state, asks) = listed(api);
    let nodes: Vec<_> = state.charges().into_keys().collect();
    let pending = state.standings().filter(|(pod, _)| pod.node.is_none());
    let mut feasible: BTreeMap<_, _> =
        pending.map(|(pod, _)| (pod.name.to_string(), Nodes::new())).collect();
    for ask in asks {
        let taken: Vec<_> =
            nodes.iter().filter(|node| takes(&state, &ask, node)).cloned().collect();
        assert_eq!(
            state.fit().admitting(ask.class.unwrap(), &taken, &[]),
            taken,
            "an engine would be told otherwise"
        );
        feasible.insert(ask.pod_name.to_string(), taken.iter().map(ToString::to_string).collect());
    }
    feasible
}

/// Accepts every node and application, and returns the latest ask for each pod.
pub fn settle(mut state: State, mut events: VecDeque<Event>) -> (State, Vec<Arc<Allocation>>) {
    let mut asks = BTreeMap::new();
    let now = Instant::default();
    while let Some(event) =
        events.pop_front().or_else(|| (state.wake_at() == Some(now)).then_some(Event::Tick(now)))
    {
        let effects;
        (state, effects) = step(state, event);
        for effect in effects {
            if let Effect::Engine(Request::CreateNode { node, .. }) = effect {
                events.push_back(Event::EngineReplied(Reply::NodeAccepted(node)));
            } else if let Effect::Engine(Request::AddApplication(application)) = effect {
                events.push_back(Event::EngineReplied(Reply::ApplicationAccepted(
                    application.id.clone(),
                )));
            } else if let Effect::Engine(Request::Allocate(ask)) = effect
                && ask.node.is_none()
            {
                asks.insert(ask.key.pod.clone(), ask);
            }
        }
    }
    (state, asks.into_values().collect())
}

/// Whether the lifecycle keeps this placement, on a fork of the state.
fn takes(state: &State, ask: &Allocation, node: &NodeName) -> bool {
    let placed = Reply::Placed {
        key: ask.key.clone(),
        application: ask.application.clone().unwrap(),
        node: node.clone(),
    };
    let (fork, effects) = step(state.clone(), Event::EngineReplied(placed));
    // A pod whose devices turn out to be more than it asked for asks again.
    let asked_again = effects.iter().find_map(|effect| match effect {
        Effect::Engine(Request::Allocate(again))
            if again.key.pod == ask.key.pod
                && again.resources != ask.resources
                && again.node.is_none() =>
        {
            Some(again)
        }
        _ => None,
    });
    if let Some(again) = asked_again {
        return takes(&fork, again, node);
    }
    fork.standings().any(|(pod, state)| {
        pod.uid == ask.key.pod
            && !matches!(state, SchedulingState::Waiting | SchedulingState::Asked)
    })
}
