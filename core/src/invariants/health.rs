//! The invariants that can be checked on one state without its history, for the health report.

use super::audit::{check_charges, check_held, check_orphans, phases};
use super::{Verdict, engine_totals};
use crate::engine::HealthCheck;
use crate::lifecycle::Readiness;
use crate::scheduler::State;

impl State {
    /// The checks of the built-in engine's ledger, and then those of the pods against the nodes and that ledger. Each
    /// of the latter names only its first exception. It visits everything, and so belongs on a snapshot.
    pub fn health(&self) -> Vec<HealthCheck> {
        let phases = phases(self);
        let is_idle = !self.is_busy();
        let is_in_sync = is_idle && self.readiness() == Readiness::Ready;

        let mut checks = self.engine().map(|engine| engine.health()).unwrap_or_default();
        checks.push(check(
            "Node charges",
            "Each node is charged for exactly the pods that are on it or assumed to be",
            check_charges(self, &phases),
        ));
        checks.push(check(
            "Orphan pods",
            "A pod is an orphan exactly if its node is not known",
            if is_idle { check_orphans(self, &phases) } else { Ok(()) },
        ));
        if let Some(engine) = self.engine() {
            let held = engine_totals::check(engine);
            checks.push(check(
                "Pods and allocations",
                "The engine holds each live pod at most once, at its size and on its node, and every one that is asked for",
                held.and_then(|held| check_held(&held, &phases, is_in_sync)),
            ));
        }
        checks
    }
}

fn check(name: &'static str, rule: &'static str, verdict: Verdict) -> HealthCheck {
    let exception = verdict.err().map(|(invariant, detail)| format!("{invariant:?}: {detail}"));
    HealthCheck { name, claim: rule, exceptions: exception.into_iter().collect() }
}

#[cfg(test)]
mod tests {
    use crate::manifest::Decoder;
    use crate::{Event, Kind, State, step};

    #[test]
    fn an_allocation_that_outlives_its_pod_is_noticed() {
        let mut decoder = Decoder::default();
        let node = decoder.node(r#"{"metadata":{"name":"n","uid":"n"}}"#).unwrap();
        let pod = r#"{"metadata":{"namespace":"a","name":"p","uid":"p"},"spec":{"nodeName":"n"}}"#;
        let lists = Kind::REQUIRED
            .iter()
            .flat_map(|kind| [Event::ListStarted(*kind), Event::ListFinished(*kind)]);
        let objects =
            [Event::NodeSeen(node.into()), Event::PodSeen(decoder.pod(pod).unwrap().into())];
        let events = [Event::Lead].into_iter().chain(lists).chain(objects);
        let mut state = events.fold(State::new(), |state, event| step(state, event).0);
        let exceptions = |state: &State| {
            let ours = state.health().into_iter().skip(state.engine().unwrap().health().len());
            Vec::from_iter(ours.flat_map(|check| check.exceptions))
        };
        assert_eq!(exceptions(&state), [""; 0]);

        state.lifecycle = step(state.clone(), Event::PodGone("p".into())).0.lifecycle;

        assert_eq!(
            exceptions(&state),
            ["TerminatedOrphanIsNeverAdopted: the engine holds p, whose pod has ended"]
        );
    }
}
