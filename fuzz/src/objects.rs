//! Pods, nodes and namespaces, from JSON to events.

use std::collections::BTreeSet;

use alicorn_core::Event;
use alicorn_core::manifest::{Decoder, Unidentified};

use crate::assert_printable;

/// The events for those objects that can be identified.
pub(crate) fn decode(objects: &[&str]) -> Vec<Event> {
    let mut decoder = Decoder::default();
    let mut events = Vec::new();
    for json in objects {
        let decoded = event(&mut decoder, json);
        assert_eq!(decoded, event(&mut Decoder::default(), json), "earlier objects had a say");
        match decoded {
            Ok(event) => events.push(event),
            Err(error) => assert_printable(&error.to_string()),
        }
    }
    // Most changes to a pod are ones that the API server refuses. The histories make those that it allows.
    let mut uids = BTreeSet::new();
    events.retain(|event| !matches!(event, Event::PodSeen(pod) if !uids.insert(pod.uid.clone())));
    events
}

fn event(decoder: &mut Decoder, json: &str) -> Result<Event, Unidentified> {
    Ok(if json.starts_with(r#"{"kind":"Node""#) {
        Event::NodeSeen(decoder.node(json)?.into())
    } else if json.starts_with(r#"{"kind":"Namespace""#) {
        Event::NamespaceSeen(decoder.namespace(json)?.into())
    } else {
        Event::PodSeen(decoder.pod(json)?.into())
    })
}
