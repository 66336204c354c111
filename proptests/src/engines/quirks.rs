//! The adversary's moves: what the protocol allows, and a fair engine would not do.

use std::sync::Arc;

use alicorn_core::model::Instant;
use alicorn_core::si::{Allocation, ApplicationState, Reply, Termination};

use super::apache::{Apache, Place, released};
use crate::cluster::application_id;
use crate::history::Quirk;
use crate::journal::Journal;

const END_OF_TIME: Instant = Instant(u64::MAX);

const STATES: [ApplicationState; 8] = [
    ApplicationState::Completed,
    ApplicationState::Completing,
    ApplicationState::Accepted,
    ApplicationState::Running,
    ApplicationState::Failing,
    ApplicationState::Failed,
    ApplicationState::Resuming,
    ApplicationState::Expired,
];

impl Apache {
    pub(super) fn misbehave(&mut self, quirk: Quirk, out: &mut Vec<Reply>, journal: &mut Journal) {
        match quirk {
            Quirk::Misplace { ask, node } => {
                let ask = pick(self.pending(), ask).cloned();
                self.place_anywhere(ask, node, out);
            }
            Quirk::PlaceWithdrawn { node } => {
                let ask = self.last_withdrawn.take();
                self.place_anywhere(ask, node, out);
            }
            Quirk::Preempt(victim) => {
                let placed = self.entries().filter(|entry| matches!(entry.place, Place::On(_)));
                if let Some(victim) = pick(placed, victim).map(|it| it.allocation.clone()) {
                    self.victims.insert(victim.key.clone());
                    out.push(released(&victim, Termination::Preempted));
                }
            }
            Quirk::TimeOut(victim) => self.time_out(victim, out),
            Quirk::RepeatRelease => out.extend(self.last_release.clone().map(Reply::Released)),
            Quirk::Complete => self.complete(END_OF_TIME, out),
            Quirk::Fail(victim) => {
                if let Some(id) = pick(self.applications.keys(), victim).cloned() {
                    let state = ApplicationState::Failing;
                    out.push(Reply::ApplicationUpdated { application: id.clone(), state });
                    self.end(&id, ApplicationState::Failed, out);
                }
            }
            Quirk::Sweep => self.sweep(END_OF_TIME, journal),
            Quirk::StaleUpdate { app, state } => {
                let application = application_id(app);
                let state = pick(STATES.into_iter(), state);
                out.extend(state.map(|state| Reply::ApplicationUpdated { application, state }));
            }
            Quirk::RejectNextNode => self.rejects_next_node = true,
            Quirk::RejectNextApplication => self.rejects_next_application = true,
        }
        self.update_phases(out);
    }

    fn place_anywhere(&mut self, ask: Option<Arc<Allocation>>, node: u8, out: &mut Vec<Reply>) {
        if let Some((ask, node)) = ask.zip(pick(self.nodes.keys(), node).cloned()) {
            self.place(ask, node, out);
        }
    }

    /// An ask is gone at once. An allocation keeps its room until the shim confirms.
    fn time_out(&mut self, victim: u8, out: &mut Vec<Reply>) {
        let Some(entry) = pick(self.entries().filter(|entry| entry.place != Place::Lost), victim)
        else {
            return;
        };
        let (allocation, is_ask) = (entry.allocation.clone(), entry.place == Place::Pending);
        out.push(released(&allocation, Termination::Timeout));
        self.victims.insert(allocation.key.clone());
        if is_ask && let Some(owner) = self.owner(&allocation) {
            owner.entries.remove(&allocation.key);
        }
    }
}

fn pick<T>(items: impl Iterator<Item = T> + Clone, number: u8) -> Option<T> {
    items.cycle().nth(number.into())
}
