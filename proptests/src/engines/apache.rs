//! A model of how Apache YuniKorn's core answers `si.v1`, including its quirks.
//!
//! It has no queues. Left alone it places whatever fits; `quirks` holds what else it may do.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use alicorn_core::model::{ApplicationId, Instant, NodeName, Resources};
use alicorn_core::si::{
    self, Allocation, AllocationKey, ApplicationState, Fit, Release, Reply, Request, Termination,
};

use super::ledger::{Ledger, NodeAccount};
use crate::failure::{Property, Verdict, demand};
use crate::journal::{Journal, Situation};
use crate::oracle::has_room;

const COMPLETING_TIME: Duration = Duration::from_secs(30);
/// How long an ended application stays in the partition. The lifecycle counts on less than a second.
const REMOVAL_LAG: Duration = Duration::from_millis(900);

#[derive(Debug, Default)]
pub(super) struct Apache {
    pub now: Instant,
    pub nodes: BTreeMap<NodeName, Node>,
    pub applications: BTreeMap<ApplicationId, Application>,
    foreign: BTreeMap<AllocationKey, Entry>,
    /// Each takes whichever application has that name when it falls due.
    pub removals: Vec<(Instant, ApplicationId)>,
    /// Every key whose release it has started.
    pub victims: BTreeSet<AllocationKey>,
    /// From a placeholder to the ask that is to take its place.
    pub replacements: BTreeMap<AllocationKey, AllocationKey>,
    pub last_withdrawn: Option<Arc<Allocation>>,
    pub last_release: Option<Release>,
    pub may_place: bool,
    pub rejects_next_node: bool,
    pub rejects_next_application: bool,
}

#[derive(Debug)]
pub(super) struct Node {
    capacity: Resources,
    is_open: bool,
}

#[derive(Debug, Default)]
pub(super) struct Application {
    pub phase: Phase,
    pub entries: BTreeMap<AllocationKey, Entry>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Phase {
    #[default]
    New,
    Running,
    Completing {
        until: Instant,
    },
    /// Completed or failed, and not yet removed.
    Ended,
}

#[derive(Debug)]
pub(super) struct Entry {
    pub allocation: Arc<Allocation>,
    pub place: Place,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Place {
    Pending,
    On(NodeName),
    /// The key is still registered, so sending it again does nothing until it has been released.
    Lost,
}

impl Apache {
    pub fn handle(
        &mut self,
        request: Request,
        out: &mut Vec<Reply>,
        journal: &mut Journal,
    ) -> Verdict {
        self.may_place = true;
        match request {
            Request::CreateNode { node, capacity } => out.push(self.create_node(node, capacity)),
            Request::ResizeNode { node, capacity } => {
                self.edit_node(&node, |it| it.capacity = capacity)
            }
            Request::DrainNode(node) => self.edit_node(&node, |it| it.is_open = false),
            Request::OpenNode(node) => self.edit_node(&node, |it| it.is_open = true),
            Request::RemoveNode(node) => self.remove_node(&node, out, journal),
            Request::AddApplication(application) => {
                let has_user = !application.user.name.is_empty();
                demand!(has_user, Property::EngineSurvives, "{application:?} has no user");
                out.push(self.add_application(&application.id));
            }
            Request::RemoveApplication(id) => self.remove_application(&id, out),
            Request::Allocate(allocation) => self.allocate(allocation, out, journal),
            Request::Release(release) => {
                self.end_replacement(&release, out, journal)?;
                self.release(release, out);
            }
            _ => {}
        }
        self.update_phases(out);
        Ok(())
    }

    pub fn wake_at(&self) -> Option<Instant> {
        let completions = self.applications.values().filter_map(|it| match it.phase {
            Phase::Completing { until } => Some(until),
            _ => None,
        });
        completions
            .chain((self.may_place && self.pending().next().is_some()).then_some(self.now))
            .min()
    }

    pub fn set_time(&mut self, now: Instant, journal: &mut Journal) {
        self.now = now;
        self.sweep(now, journal);
    }

    pub fn advance(&mut self, fit: &mut impl Fit, out: &mut Vec<Reply>) {
        self.complete(self.now, out);
        if self.start_replacement(out) {
            return;
        }
        let accounts = self.ledger().nodes;
        let choice = self.pending().filter(|ask| !self.is_replacing(&ask.key)).find_map(|ask| {
            let roomy = accounts.iter().filter(|(_, node)| {
                (node.is_open || ask.tolerates_drain)
                    && has_room(&ask.resources, &node.used, &node.capacity)
            });
            let mut nodes: Vec<_> = roomy.map(|(name, _)| name.clone()).collect();
            if let Some(class) = ask.class {
                nodes = fit.admitting(class, &nodes, &[]);
            }
            Some((ask.clone(), nodes.pop()?))
        });
        match choice {
            Some((ask, node)) => self.place(ask, node, out),
            None => self.may_place = false,
        }
    }

    pub fn ledger(&self) -> Ledger {
        let mut ledger = Ledger::default();
        for (name, Node { capacity, is_open }) in &self.nodes {
            let account = NodeAccount {
                capacity: capacity.clone(),
                used: Resources::default(),
                is_open: *is_open,
            };
            ledger.nodes.insert(name.clone(), account);
        }
        for Entry { allocation, place } in self.entries().chain(self.foreign.values()) {
            if let Place::On(node) = place {
                ledger.nodes.entry(node.clone()).and_modify(|it| it.used += &allocation.resources);
                ledger.residents.push((node.clone(), allocation.clone()));
                ledger.victims.extend(self.victims.get(&allocation.key).map(|key| key.pod.clone()));
            }
        }
        ledger.asks = self.pending().map(|ask| ask.key.pod.clone()).collect();
        ledger
    }

    pub fn is_vacant(&self) -> bool {
        self.nodes.is_empty() && self.applications.is_empty() && self.foreign.is_empty()
    }

    /// Those of applications.
    pub fn entries(&self) -> impl Iterator<Item = &Entry> + Clone {
        self.applications.values().flat_map(|application| application.entries.values())
    }

    pub fn pending(&self) -> impl Iterator<Item = &Arc<Allocation>> + Clone {
        self.entries().filter(|entry| entry.place == Place::Pending).map(|entry| &entry.allocation)
    }

    /// The application of an allocation, if it has not ended.
    pub fn owner(&mut self, allocation: &Allocation) -> Option<&mut Application> {
        let application = self.applications.get_mut(allocation.application.as_ref()?)?;
        (application.phase != Phase::Ended).then_some(application)
    }

    pub fn place(&mut self, allocation: Arc<Allocation>, node: NodeName, out: &mut Vec<Reply>) {
        if let (Some(application), Some(owner)) =
            (allocation.application.clone(), self.owner(&allocation))
        {
            let key = allocation.key.clone();
            owner.entries.insert(key.clone(), Entry { allocation, place: Place::On(node.clone()) });
            out.push(Reply::Placed { key, application, node });
        }
        self.update_phases(out);
    }

    /// Completes the applications whose wait is over by then.
    pub fn complete(&mut self, by: Instant, out: &mut Vec<Reply>) {
        let is_due = |phase| matches!(phase, Phase::Completing { until } if until <= by);
        let due = self.applications.iter().filter(|(_, application)| is_due(application.phase));
        for id in due.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            self.end(&id, ApplicationState::Completed, out);
        }
    }

    pub fn end(&mut self, id: &ApplicationId, state: ApplicationState, out: &mut Vec<Reply>) {
        if let Some(application) = self.applications.get_mut(id) {
            *application = Application { phase: Phase::Ended, entries: BTreeMap::new() };
        }
        self.removals.push((self.now + REMOVAL_LAG, id.clone()));
        out.push(Reply::ApplicationUpdated { application: id.clone(), state });
    }

    /// Carries out the removals that are due by then, and sends no reply.
    pub fn sweep(&mut self, by: Instant, journal: &mut Journal) {
        for (_, id) in self.removals.extract_if(.., |(due, _)| *due <= by) {
            if self.applications.remove(&id).is_some_and(|removed| removed.phase != Phase::Ended) {
                journal.reach(Situation::RemovalHitsASuccessor);
                journal.note(|| format!("  the removal of an earlier {id} hits the present one"));
            }
        }
    }

    pub fn update_phases(&mut self, out: &mut Vec<Reply>) {
        for (id, application) in &mut self.applications {
            let is_busy = application.entries.values().any(|entry| entry.place != Place::Lost);
            let (phase, state) = match (application.phase, is_busy) {
                (Phase::New, true) => (Phase::Running, ApplicationState::Accepted),
                (Phase::Completing { .. }, true) => (Phase::Running, ApplicationState::Running),
                (Phase::Running, false) => (
                    Phase::Completing { until: self.now + COMPLETING_TIME },
                    ApplicationState::Completing,
                ),
                _ => continue,
            };
            application.phase = phase;
            out.push(Reply::ApplicationUpdated { application: id.clone(), state });
        }
    }

    fn create_node(&mut self, node: NodeName, capacity: Resources) -> Reply {
        if std::mem::take(&mut self.rejects_next_node) || self.nodes.contains_key(&node) {
            return Reply::NodeRejected { node, reason: "failed to add the node".into() };
        }
        self.nodes.insert(node.clone(), Node { capacity, is_open: false });
        Reply::NodeAccepted(node)
    }

    fn edit_node(&mut self, node: &NodeName, edit: impl FnOnce(&mut Node)) {
        self.nodes.get_mut(node).map(edit);
    }

    fn remove_node(&mut self, node: &NodeName, out: &mut Vec<Reply>, journal: &mut Journal) {
        self.nodes.remove(node);
        let place = Place::On(node.clone());
        let own = self.applications.values_mut().flat_map(|it| it.entries.values_mut());
        for entry in own.chain(self.foreign.values_mut()).filter(|entry| entry.place == place) {
            entry.place = Place::Lost;
            self.replacements.remove(&entry.allocation.key);
            match entry.allocation.application {
                Some(_) => out.push(released(&entry.allocation, Termination::StoppedByShim)),
                None => journal.reach(Situation::ForeignKeyOutlivesItsNode),
            }
        }
    }

    fn add_application(&mut self, id: &ApplicationId) -> Reply {
        let reason = if self.applications.contains_key(id) {
            "the application already exists"
        } else if std::mem::take(&mut self.rejects_next_application) {
            "no placement rule matched"
        } else {
            self.applications.insert(id.clone(), Application::default());
            return Reply::ApplicationAccepted(id.clone());
        };
        Reply::ApplicationRejected { application: id.clone(), reason: reason.into() }
    }

    /// Removal moves an application one state on, so a completing one is removed a second time, later.
    fn remove_application(&mut self, id: &ApplicationId, out: &mut Vec<Reply>) {
        let Some(application) = self.applications.remove(id) else { return };
        let placed =
            application.entries.values().filter(|entry| matches!(entry.place, Place::On(_)));
        out.extend(placed.map(|entry| released(&entry.allocation, Termination::StoppedByShim)));
        match application.phase {
            Phase::Running => {
                let state = ApplicationState::Completing;
                out.push(Reply::ApplicationUpdated { application: id.clone(), state });
            }
            Phase::Completing { .. } => self.end(id, ApplicationState::Completed, out),
            Phase::New | Phase::Ended => {}
        }
    }

    fn allocate(
        &mut self,
        allocation: Arc<Allocation>,
        out: &mut Vec<Reply>,
        journal: &mut Journal,
    ) {
        let key = allocation.key.clone();
        let mut reject = |reason: &str| {
            out.push(Reply::AllocationRejected { key: key.clone(), reason: reason.into() });
        };
        let has_node = allocation.node.as_ref().map(|node| self.nodes.contains_key(node));
        let entries = match allocation.application.as_ref().map(|id| self.applications.get_mut(id))
        {
            None if has_node.is_none() => return reject("a foreign allocation needs a node"),
            None => &mut self.foreign,
            Some(None) => {
                journal.reach(Situation::AskFindsNoApplication);
                return reject(si::UNKNOWN_APPLICATION);
            }
            Some(Some(application)) if application.phase == Phase::Ended => {
                return journal.reach(Situation::AskCrossesCompletion);
            }
            Some(Some(_)) if allocation.resources.is_zero() => {
                return reject("it has no resources");
            }
            Some(Some(application)) => &mut application.entries,
        };
        if has_node == Some(false) {
            journal.reach(Situation::AllocationFindsNoNode);
            return reject("failed to find node");
        }
        let entry = entries
            .entry(key)
            .or_insert(Entry { allocation: allocation.clone(), place: Place::Pending });
        // Of a known key, only the size can change.
        Arc::make_mut(&mut entry.allocation).resources = allocation.resources.clone();
        if let (Place::Pending, Some(node)) = (&entry.place, &allocation.node) {
            entry.place = Place::On(node.clone());
            let (key, node) = (allocation.key.clone(), node.clone());
            out.extend(allocation.application.clone().map(|application| Reply::Placed {
                key,
                application,
                node,
            }));
        }
    }

    fn release(&mut self, release: Release, out: &mut Vec<Reply>) {
        let Some(id) = &release.application else {
            self.foreign.remove(&release.key);
            return;
        };
        let Some(application) = self.applications.get_mut(id) else { return };
        let Some(entry) = application.entries.remove(&release.key) else { return };
        match (&entry.place, release.termination) {
            (Place::Pending, _) => self.last_withdrawn = Some(entry.allocation),
            (Place::On(_), Termination::StoppedByShim) => {
                self.last_release = Some(release.clone());
                out.push(Reply::Released(release));
            }
            (Place::On(_), Termination::Timeout) => {
                application.entries.insert(release.key, Entry { place: Place::Lost, ..entry });
            }
            _ => {}
        }
    }
}

pub(super) fn released(allocation: &Allocation, termination: Termination) -> Reply {
    let (key, application) = (allocation.key.clone(), allocation.application.clone());
    Reply::Released(Release { termination, ..Release::stopped(key, application) })
}
