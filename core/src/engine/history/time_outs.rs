//! How a gang's time-out shows in its application's history.
//!
//! An application is reported in the ledger's state, except after its gang has timed out. It is then `Failing` or
//! `Resuming` until that gang's placeholders have gone. `Failed` ends its history, though the ledger still has it. If it
//! has or gets further pods, they begin a new history.

use super::ApplicationStage::State;
use super::{ApplicationHistory, History};
use crate::engine::ledger::AllocationState::Placed;
use crate::engine::ledger::PlacedState::ReplacedBy;
use crate::engine::ledger::{Ledger, Record};
use crate::model::ApplicationId;
use crate::si::ApplicationState::{self, Accepted, Failed, Failing, Resuming};
use crate::si::{GangTimeOut, Request, Termination};
use crate::sign::Sign;

impl History {
    /// A gang's time-out changes nothing in the ledger.
    pub fn note_request(&mut self, request: &Request, ledger: &Ledger) {
        let Request::GangTimedOut { application: id, kind } = request else { return };
        let Some(record) = ledger.applications().get(id) else { return };
        let runs_a_pod = || {
            let mut records = record.keys.iter().filter_map(|key| ledger.allocations().get(key));
            records.any(|it| it.is_allocated() && !it.allocation.is_placeholder)
        };
        self.placeholders.time_out(id);
        self.applications.live_mut(id).into_iter().for_each(|it| it.time_out_placeholders());
        let state = match kind {
            GangTimeOut::Unused => return,
            _ if runs_a_pod() => return,
            GangTimeOut::Hard => Failing,
            GangTimeOut::Soft => Resuming,
        };
        self.begin_again(id, ledger);
        self.follow(id, state, ledger);
        if !self.placeholders.has_timed_out_ones(id) {
            self.end_time_out(id, ledger);
        }
    }

    /// Counts what has become of a placeholder. Returns whether it is one that had timed out, and was counted then.
    pub(super) fn count_end(&mut self, record: &Record, how: Termination, ledger: &Ledger) -> bool {
        let it = &record.allocation;
        if !it.task_group.is_empty() {
            self.placeholders.set_replacement(&it.key, Sign::Removed);
        }
        let Some(id) = it.application.as_ref().filter(|_| it.is_placeholder) else { return false };
        if self.placeholders.remove(id, &it.key) {
            return true;
        }
        let is_replaced = how == Termination::PlaceholderReplaced;
        if let Placed(_, ReplacedBy(member)) = &record.state
            && let Some(member) = ledger.allocations().get(member).filter(|_| is_replaced)
            && member.node().is_some()
        {
            self.placeholders.set_replacement(member.key(), Sign::Added);
        }
        let history = self.applications.live_mut(id);
        history.into_iter().for_each(|all| all.end_placeholder(&it.task_group, is_replaced));
        false
    }

    /// The placeholders that timed out have gone, or new ones have come.
    pub(super) fn end_time_out(&mut self, id: &ApplicationId, ledger: &Ledger) {
        let record = ledger.applications().get(id);
        match self.applications.stage(id) {
            Some(State(Failing)) => {
                self.reach(id, Failed, ledger);
                self.end(id, ledger);
                self.failed.insert(id.clone());
                if record.is_some_and(|it| !it.keys.is_empty()) {
                    self.begin_again(id, ledger);
                }
            }
            Some(State(Resuming)) => {
                self.reach(id, Accepted, ledger);
                record.and_then(|it| it.state).inspect(|state| self.follow(id, *state, ledger));
            }
            _ => {}
        }
    }

    /// If the application has failed.
    pub(super) fn begin_again(&mut self, id: &ApplicationId, ledger: &Ledger) {
        if self.failed.contains(id)
            && let Some(record) = ledger.applications().get(id)
        {
            self.failed.remove(id);
            let (application, queue) =
                (record.application.clone(), record.owner.chain.queue.clone());
            self.begin(ApplicationHistory::new(application, queue, ledger.now()), ledger);
            let state = record.state.filter(|_| !record.keys.is_empty());
            state.inspect(|state| self.follow(id, *state, ledger));
        }
    }

    /// Takes the ledger's state, unless a time-out is being reported.
    pub(super) fn follow(&mut self, id: &ApplicationId, state: ApplicationState, ledger: &Ledger) {
        if !matches!(self.applications.stage(id), Some(State(Failing | Resuming))) {
            self.reach(id, state, ledger);
        }
    }
}
