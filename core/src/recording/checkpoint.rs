//! The events with which a segment starts: those that would show a new process the cluster as it is.

use std::collections::BTreeMap;

use super::Note;
use super::format::{noted_line, segment_header};
use crate::EventReason::{Preempted, Scheduled};
use crate::lifecycle::ObjectId;
use crate::model::{Instant, NamespaceName, PodName, PodUid};
use crate::{Effect, Event, Kind};

/// Follows the steps of one process, and keeps the latest event about each thing.
#[derive(Default)]
pub struct Checkpoint {
    has_remote_engine: bool,
    now: Instant,
    /// About the process, in the order in which a new one has to get them.
    config: Option<Event>,
    lead: Option<Event>,
    queues: Option<Event>,
    shutdown: Option<Event>,
    lists: BTreeMap<Kind, List>,
    names: BTreeMap<(NamespaceName, PodName), PodUid>,
}

#[derive(Default)]
struct List {
    /// A pod has the last thing that was decided for it, which may be why it waits or that it is a victim.
    objects: BTreeMap<ObjectId, (Event, Option<Note>)>,
    ending: Option<Event>,
}

impl Checkpoint {
    pub fn new(has_remote_engine: bool) -> Self {
        Self { has_remote_engine, ..Self::default() }
    }

    pub fn note(&mut self, event: &Event, effects: &[Effect]) {
        use Event::*;
        match event {
            Tick(now) => self.now = self.now.max(*now),
            Configured(_) => self.config = Some(event.clone()),
            QueuesRestored(_) => self.queues = Some(event.clone()),
            ShuttingDown => self.shutdown = Some(ShuttingDown),
            Follow => (self.lead, self.queues) = (None, None),
            Lead => {
                (self.lead, self.queues) = (Some(Lead), None);
                self.lists.values_mut().for_each(|list| list.ending = None);
            }
            // What the list does not show again is gone.
            ListStarted(kind) => {
                self.lists.insert(*kind, List::default());
                if *kind == Kind::Pods {
                    self.names.clear();
                }
            }
            ListFinished(kind) | SourceFailed { kind, .. } | SourceAbsent(kind) => {
                self.lists.entry(*kind).or_default().ending = Some(event.clone());
            }
            PodSeen(pod) => {
                let namesake =
                    self.names.insert((pod.namespace.clone(), pod.name.clone()), pod.uid.clone());
                let objects = &mut self.lists.entry(Kind::Pods).or_default().objects;
                namesake.filter(|it| *it != pod.uid).map(|it| objects.remove(&ObjectId::Pod(it)));
                self.set(ObjectId::Pod(pod.uid.clone()), event);
            }
            PodGone(uid) => {
                if let Some(PodSeen(pod)) = self.remove(&ObjectId::Pod(uid.clone())) {
                    self.names.remove(&(pod.namespace.clone(), pod.name.clone()));
                }
            }
            NodeSeen(node) => self.set(ObjectId::Node(node.name.clone()), event),
            NodeGone { name, uid } => {
                let id = ObjectId::Node(name.clone());
                let successor =
                    self.remove(&id).filter(|it| !matches!(it, NodeSeen(it) if it.uid == *uid));
                successor.inspect(|it| self.set(id, it));
            }
            NamespaceSeen(it) => self.set(ObjectId::Namespace(it.name.clone()), event),
            NamespaceGone(name) => drop(self.remove(&ObjectId::Namespace(name.clone()))),
            StorageSeen(it) => self.set(ObjectId::Storage(it.id()), event),
            StorageGone(id) => drop(self.remove(&ObjectId::Storage(id.clone()))),
            DraSeen(it) => self.set(ObjectId::Dra(it.id()), event),
            DraGone(id) => drop(self.remove(&ObjectId::Dra(id.clone()))),
            PolicySeen(it) => self.set(ObjectId::Policy(it.id()), event),
            PolicyGone(id) => drop(self.remove(&ObjectId::Policy(id.clone()))),
            WorkloadSeen(id, _) => self.set(ObjectId::Workload(id.clone()), event),
            WorkloadGone(id) => drop(self.remove(&ObjectId::Workload(id.clone()))),
            _ => {}
        }
        let is_lasting = |it: &&Effect| {
            matches!(
                it,
                Effect::MarkUnscheduled { .. }
                    | Effect::Announce { reason: Preempted | Scheduled, .. }
            )
        };
        for note in effects.iter().filter(is_lasting).filter_map(Note::of) {
            let pods = self.lists.get_mut(&Kind::Pods);
            if let Some((_, last)) =
                pods.and_then(|it| it.objects.get_mut(&ObjectId::Pod(note.pod.uid.clone())))
            {
                *last = Some(Note { at: Some(self.now), ..note });
            }
        }
    }

    /// The first lines of a segment. Each step after them is a [`segment_line`](super::segment_line).
    pub fn lines(&self) -> impl Iterator<Item = String> {
        let plain = |event: &Event| noted_line(event, Vec::new());
        let head = [segment_header(self.has_remote_engine), plain(&Event::Tick(self.now))];
        let process = [&self.config, &self.lead, &self.queues, &self.shutdown]
            .into_iter()
            .flatten()
            .map(plain);
        let starts = self.lists.keys().map(move |kind| plain(&Event::ListStarted(*kind)));
        let objects = self.lists.values().flat_map(|list| list.objects.values());
        let objects = objects.map(|(event, note)| noted_line(event, Vec::from_iter(note.clone())));
        // Pods come last, so that nothing is placed before the other lists have ended.
        let endings = self.lists.values().rev().flat_map(|list| &list.ending).map(plain);
        head.into_iter().chain(process).chain(starts).chain(objects).chain(endings)
    }

    fn set(&mut self, id: ObjectId, event: &Event) {
        let objects = &mut self.lists.entry(id.kind()).or_default().objects;
        let note = objects.remove(&id).and_then(|(_, note)| note);
        objects.insert(id, (event.clone(), note));
    }

    fn remove(&mut self, id: &ObjectId) -> Option<Event> {
        Some(self.lists.get_mut(&id.kind())?.objects.remove(id)?.0)
    }
}
