//! What holds for [`next`] after any sequence of inputs and changes of the facts, from any phase.

#![allow(
    clippy::indexing_slicing,
    clippy::unwrap_used,
    reason = "it is part of no build but tests and fuzzing"
)]

use std::sync::Arc;

use super::cases::{Case, inputs, join_gang, name, phases};
use super::next::{Action, Input, next};
use super::phase::{BlockReason, Phase};
use crate::event::{BindOutcome, ReadOutcome};
use crate::model::Node;

#[derive(Clone, Copy, Debug)]
enum Move {
    /// By its name in [`inputs`].
    Input(&'static str),
    Finish,
    Delete,
    /// The watch shows the pod on the node `n`.
    Land,
    RemoveNode,
    RestoreNode,
    Block(Option<usize>),
    ToggleSent,
    TogglePermit,
    BecomeVictim,
    JoinGang,
    Wait(u64),
}

/// What one call of [`next`] was given, and what it returned.
struct Transition {
    case: Case,
    from: Phase,
    input: Input,
    to: Phase,
    actions: Vec<Action>,
}

impl Move {
    fn apply(self, case: &mut Case, node: &Arc<Node>) -> Input {
        use BlockReason::{Application, Gang, PodGroup, Recovery, Removal, Storage};
        match self {
            Self::Input(name) => return inputs().into_iter().find(|it| it.0 == name).unwrap().1,
            Self::Finish => case.pod.finished = true,
            Self::Delete => case.pod.terminating = true,
            Self::Land => case.pod.node = Some("n".into()),
            Self::RemoveNode => case.cluster.set_node(&"n".into(), None),
            Self::RestoreNode => case.cluster.set_node(&"n".into(), Some(node.clone())),
            Self::Block(reason) => {
                case.blocked_by =
                    reason.map(|at| [Application, Gang, PodGroup, Recovery, Removal, Storage][at]);
            }
            Self::ToggleSent => case.is_sent ^= true,
            Self::TogglePermit => case.awaits_permit ^= true,
            Self::BecomeVictim => case.is_victim = true,
            Self::JoinGang => join_gang(case),
            Self::Wait(seconds) => case.now.0 += seconds * 1000,
        }
        Input::Reconcile
    }
}

/// Each as often as it is to be drawn.
fn all_moves() -> Vec<Move> {
    use Move::*;
    let inputs = inputs().into_iter().map(|(name, _)| Input(name));
    let facts = [
        RemoveNode,
        RestoreNode,
        ToggleSent,
        TogglePermit,
        BecomeVictim,
        JoinGang,
        Wait(1),
        Wait(45),
        Wait(3600),
    ];
    let usual = Vec::from_iter(inputs.chain(facts).chain([Block(None)]));
    usual
        .repeat(2)
        .into_iter()
        .chain([Finish, Delete, Land])
        .chain((0..6).map(|it| Block(Some(it))))
        .collect()
}

/// Plays the moves from every phase.
fn transitions(moves: &[Move]) -> Vec<Transition> {
    let mut all = Vec::new();
    for (mut phase, mut case) in phases() {
        let node = case.cluster.node(&"n".into()).unwrap().clone();
        for step in moves {
            let input = step.apply(&mut case, &node);
            if let Some((to, actions)) = next(&case.pod, &phase, input.clone(), &case) {
                let from = std::mem::replace(&mut phase, to.clone());
                all.push(Transition {
                    case: case.clone(),
                    from,
                    input,
                    to,
                    actions: actions.into_vec(),
                });
            }
        }
    }
    all
}

fn an_ended_pod_stays_ended(it: &Transition) {
    if it.case.pod.finished {
        assert_eq!((name(&it.to), it.actions.len()), ("Ended".into(), 0));
    }
}

fn a_bind_that_may_land_keeps_its_node(it: &Transition) {
    let is_settled = it.case.pod.node.is_some()
        || it.case.pod.has_ended()
        || matches!(
            it.input,
            Input::BindAnswered(_, BindOutcome::Refused(_))
                | Input::ReadAnswered(_, ReadOutcome::Unassigned | ReadOutcome::Gone)
        );
    let is_kept = matches!(it.to, Phase::Binding(..)) && it.to.node() == it.from.node();
    assert!(
        !matches!(it.from, Phase::Binding(..)) || is_settled || is_kept,
        "{} -> {}",
        name(&it.from),
        name(&it.to)
    );
}

fn a_bind_goes_to_the_charged_node_that_the_filters_admit(it: &Transition) {
    for action in &it.actions {
        let Action::Bind(node) = action else { continue };
        assert!(matches!(it.input, Input::BindTurn(_, None)));
        assert_eq!((it.from.node(), it.to.node()), (Some(node), Some(node)));
    }
}

/// Each byte is a move. Panics if a property is broken.
pub fn check(bytes: &[u8]) {
    let all = all_moves();
    for it in
        transitions(&Vec::from_iter(bytes.iter().map(|byte| all[usize::from(*byte) % all.len()])))
    {
        an_ended_pod_stays_ended(&it);
        a_bind_that_may_land_keeps_its_node(&it);
        a_bind_goes_to_the_charged_node_that_the_filters_admit(&it);
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn moves() -> impl Strategy<Value = Vec<Move>> {
        vec(select(all_moves()), 1..30)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_terminated_orphan_is_never_adopted(before in moves(), after in moves()) {
            let orphan = [Move::Land, Move::RemoveNode, Move::Finish, Move::RestoreNode];
            transitions(&[before.as_slice(), &orphan, &after].concat()).iter().for_each(an_ended_pod_stays_ended);
        }

        #[test]
        fn every_property_holds_after_any_moves(moves in vec(any::<u8>(), 1..30)) {
            check(&moves);
        }
    }
}
