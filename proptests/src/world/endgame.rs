//! What must hold once faults stop.

use std::mem;
use std::time::Duration;

use alicorn_core::invariants::Invariant;

use super::{Rigour, World};
use crate::cluster::SOURCES;
use crate::engines::Connection;
use crate::failure::{Failure, Verdict, demand};
use crate::history::{GangMove, Health};
use crate::oracle::{self, Scene};

/// Longer than any chain of timers that can lie between two calls to the API server.
const QUIET: Duration = Duration::from_secs(150);
/// How many such spells a healed cluster may need.
const SPELLS: usize = 8;
/// And how many more while preemptors wait, each for ten minutes, for victims that never finish terminating.
const SPELLS_FOR_VICTIMS: usize = 100;

impl World {
    pub(super) fn endgame(&mut self) -> Verdict {
        self.journal.note(|| "The history is over, and all faults end.".into());
        self.heal()?;
        self.restart()?;
        self.empty()
    }

    /// Nothing is listed again unless the process was following, since a list would repair what went wrong.
    pub(super) fn heal(&mut self) -> Verdict {
        self.finish_shutdown()?;
        self.stalled.clear();
        self.calls.fates.clear();
        self.api.storage.mishaps.clear();
        if let Some(connection) = &mut self.connection {
            connection.heal();
        }
        if !self.process.is_leading {
            self.lead()?;
        }
        self.come_to_rest()?;
        self.judge()?;
        // All has to hold while any of the sources are out, and again as each returns.
        for kind in SOURCES {
            if self.api.sources.health(*kind) == Health::Forbidden {
                self.api.change_gangs(GangMove::SetSource(*kind, Health::Listable));
                self.come_to_rest()?;
                self.judge()?;
            }
        }
        Ok(())
    }

    /// Rejected applications are retried for ever, so rest means a long spell without a call, not an end of timers.
    fn come_to_rest(&mut self) -> Verdict {
        self.drain()?;
        for _ in 0..SPELLS {
            let calls = self.calls.count;
            self.wait(QUIET)?;
            for _ in 0..SPELLS_FOR_VICTIMS {
                if self.real_engine().is_none_or(|it| it.queues().preempting.is_zero()) {
                    break;
                }
                self.wait(QUIET)?;
            }
            if self.calls.count == calls {
                return Ok(());
            }
        }
        Err(Failure::new(Invariant::Progress, "the calls to the API server never end".into()))
    }

    fn judge(&mut self) -> Verdict {
        if self.rigour == Rigour::Unchecked {
            return Ok(());
        }
        let ledger = self.ledger();
        let regime = self.real_engine().map(|_| &self.regime);
        let scene = Scene { api: &self.api, state: &self.process.state, ledger: &ledger, regime };
        scene.check_convergence(&mut self.journal)?;
        scene.check_placeholders(&mut self.journal)?;
        scene.check_states()?;
        scene.check_progress(&mut self.journal)
    }

    /// The fresh process gets a copy of the cluster, since only the old one can show whether it has leaked.
    fn restart(&mut self) -> Verdict {
        self.journal.note(|| "In a copy of the cluster, a fresh process takes over.".into());
        let fresh = Self::new(self.setup, mem::take(&mut self.journal), self.rigour);
        let mut copy = Self {
            api: self.api.clone(),
            regime: self.regime.clone(),
            plan: self.plan,
            shuffle: self.shuffle,
            now: self.now,
            ..fresh
        };
        let verdict = copy
            .boot()
            .and_then(|()| copy.come_to_rest())
            .and_then(|()| copy.judge_as_successor_of(self));
        self.journal = copy.journal;
        verdict
    }

    /// Both are held to the same function of the API server's objects, and so to each other.
    fn judge_as_successor_of(&mut self, old: &Self) -> Verdict {
        self.judge().map_err(|failure| {
            Failure::new(Invariant::RestartEquivalence, format!("after a restart, {failure}"))
        })?;
        // A gang with no running member starts afresh, which creates, deletes and may fail pods.
        if self.setup.gangs {
            return Ok(());
        }
        let ledger = self.ledger();
        // In another queue a pod may be preempted, and then its application's oldest pod may be gone.
        if old.api.pods.values().all(|pod| self.api.pods.values().any(|it| it.uid == pod.uid)) {
            oracle::check_recovered_applications(&self.api, &self.regime.plan, &ledger)?;
        }
        // Otherwise an application may now be in another queue, with room for a pod that had to wait.
        if !old.plan_has_changed && oracle::applications_are_uniform(&old.api.past_pods) {
            let old_ledger = old.ledger();
            oracle::check_same_applications(&old_ledger, &ledger)?;
            let (before, after) = (old.process.state.charges(), self.process.state.charges());
            // A reservation is not recovered, so the pods that it kept out may get in first.
            demand!(
                before == after || !old_ledger.reservations.is_empty(),
                Invariant::RestartEquivalence,
                "a restart turns {before:?} into {after:?}"
            );
        }
        Ok(())
    }

    fn empty(&mut self) -> Verdict {
        self.journal.note(|| "Back with the old process, every object is deleted.".into());
        self.api.delete_everything();
        self.come_to_rest()?;
        let state = &self.process.state;
        demand!(state.is_vacant(), Invariant::Bounded, "the scheduler still holds something");
        demand!(state.wake_at().is_none(), Invariant::Bounded, "the scheduler still has a timer");
        let is_vacant = self.connection.as_ref().is_none_or(Connection::is_vacant);
        demand!(
            is_vacant,
            Invariant::Bounded,
            "the engine still holds something: {:?}",
            self.ledger()
        );
        Ok(())
    }
}
