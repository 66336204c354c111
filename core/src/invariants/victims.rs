//! The pods that the engine has released, and the checks on what is done to them.

use std::collections::BTreeMap;

use super::binds::Binds;
use super::record::{Record, is_live};
use super::wire::Wire;
use super::{Verdict, require};
use crate::engine::Engine;
use crate::event::Event::{EngineConnected, EngineLost, Follow, Lead};
use crate::event::{Attempt, Event};
use crate::model::{PodRef, PodUid};
use crate::scheduler::State;
use crate::si::{Release, Reply, Termination};

/// A remote engine's releases of keys that it still holds.
#[derive(Clone, Default)]
pub(super) struct Victims(BTreeMap<PodUid, Release>);

impl Victims {
    pub fn note(&mut self, event: &Event, wire: &Wire) {
        match event {
            EngineConnected | EngineLost | Lead | Follow => self.0.clear(),
            Event::EngineReplied(Reply::Released(release))
                if wire.held(&release.key).is_some_and(|held| match release.termination {
                    Termination::Preempted | Termination::Timeout => held.application.is_some(),
                    Termination::PlaceholderReplaced => held.is_placeholder,
                    Termination::StoppedByShim => false,
                }) =>
            {
                self.0.entry(release.key.pod.clone()).or_insert_with(|| release.clone());
            }
            _ => {}
        }
    }

    /// Checks either write of an eviction: the `DisruptionTarget` condition or the delete.
    pub fn check_write(
        &self,
        attempt: &Attempt,
        target: &PodRef,
        state: &State,
        record: &Record,
    ) -> Verdict {
        record.check_picture()?;
        record.check_target(target)?;
        let pod = record.pods.get(&target.uid).filter(|_| attempt.pod == target.uid);
        require!(pod.is_some(), WritesNameAUid, "{target} is evicted, though its UID is gone");
        let runs = pod.is_some_and(|pod| pod.node.is_some() && !pod.terminating && !pod.finished);
        require!(runs, OnlyVictimsAreEvicted, "{target} is evicted, though it is not known to run");
        // The built-in engine's replies never leave the step, so its ledger is read instead.
        let is_released = |engine: &Engine| {
            let node = pod.and_then(|pod| engine.node(pod.node.as_ref()?));
            let mut listed = node.into_iter().flat_map(|node| node.residents);
            listed.any(|it| it.allocation.key.pod == target.uid && it.is_preempted)
        };
        require!(
            state.engine().map_or(self.0.contains_key(&target.uid), is_released),
            OnlyVictimsAreEvicted,
            "{target} is evicted, though the engine has not released its key"
        );
        Ok(())
    }

    pub fn check_bind(&self, target: &PodRef) -> Verdict {
        let is_victim = self.0.contains_key(&target.uid);
        require!(!is_victim, VictimsKeepTheirRoom, "{target} is bound after its release");
        Ok(())
    }

    pub fn release(&mut self, ours: &Release, record: &Record, binds: &Binds) -> Verdict {
        let uid = &ours.key.pod;
        let Some(theirs) = self.0.get(uid).filter(|theirs| theirs.key == ours.key) else {
            return Ok(());
        };
        let may_run = binds.node(uid).is_some()
            || record.pods.get(uid).is_some_and(|pod| is_live(pod) && pod.node.is_some());
        let is_allowed = ours.termination == Termination::StoppedByShim
            || (ours.termination == theirs.termination && !may_run);
        let fate = if may_run { "may still run" } else { "has left" };
        require!(is_allowed, VictimsKeepTheirRoom, "{ours:?} answers {theirs:?}, whose pod {fate}");
        self.0.remove(uid);
        Ok(())
    }
}
