//! What holds for [`next`] after any sequence of inputs and changes of the facts, from any phase.

use std::sync::Arc;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::next::{Action, Input, next};
use super::phase::{BlockReason, Phase};
use super::tests::{Case, inputs, join_gang, name, phases};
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

fn moves() -> impl Strategy<Value = Vec<Move>> {
    use Move::*;
    let one = prop_oneof![
        12 => select(Vec::from_iter(inputs().into_iter().map(|(name, _)| Input(name)))),
        1 => select(vec![Finish, Delete, Land]),
        4 => select(vec![RemoveNode, RestoreNode, ToggleSent, TogglePermit, BecomeVictim, JoinGang]),
        2 => proptest::option::of(0..6usize).prop_map(Block),
        2 => select(vec![Wait(1), Wait(45), Wait(3600)]),
    ];
    vec(one, 1..30)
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

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(0), failure_persistence: None, cases: 128, ..Default::default() })]

    #[test]
    fn a_terminated_orphan_is_never_adopted(before in moves(), after in moves()) {
        let orphan = [Move::Land, Move::RemoveNode, Move::Finish, Move::RestoreNode];
        let all = transitions(&[before.as_slice(), &orphan, &after].concat());
        for it in all.iter().filter(|it| it.case.pod.finished) {
            prop_assert_eq!((name(&it.to), it.actions.len()), ("Ended".into(), 0));
        }
    }

    #[test]
    fn a_bind_that_may_land_keeps_its_node_until_it_is_known_to_have_failed(moves in moves()) {
        for it in transitions(&moves).iter().filter(|it| matches!(it.from, Phase::Binding(..))) {
            let is_settled = it.case.pod.node.is_some() || it.case.pod.has_ended() || matches!(
                it.input,
                Input::BindAnswered(_, BindOutcome::Refused(_))
                    | Input::ReadAnswered(_, ReadOutcome::Unassigned | ReadOutcome::Gone)
            );
            let is_kept = matches!(it.to, Phase::Binding(..)) && it.to.node() == it.from.node();
            prop_assert!(is_settled || is_kept, "{} -> {}", name(&it.from), name(&it.to));
        }
    }

    #[test]
    fn a_bind_goes_only_to_the_node_that_was_charged_and_that_the_filters_admit(moves in moves()) {
        for it in transitions(&moves) {
            for action in &it.actions {
                let Action::Bind(node) = action else { continue };
                prop_assert!(matches!(it.input, Input::BindTurn(_, None)));
                prop_assert_eq!((it.from.node(), it.to.node()), (Some(node), Some(node)));
            }
        }
    }
}
