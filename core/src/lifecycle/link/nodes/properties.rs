//! What holds for [`next`] while nodes come and go under one name, and the engine answers at any time.

#![allow(clippy::indexing_slicing, reason = "it is part of no build but tests and fuzzing")]

use super::next::NodePhase::{Accepted, Registering, Unregistered};
use super::next::{Epoch, NodeFacts, NodeInput, next};
use crate::model::{Instant, Node};

/// A node is open only as the very node that the engine has accepted. Panics if that is broken.
///
/// The low bits of each byte give the facts, and the high ones the input.
pub fn check(bytes: &[u8]) {
    let mut phase = Unregistered;
    for (second, byte) in (0..).zip(bytes) {
        let [exists, is_other, cordoned, has_recovered] = [1, 2, 4, 8].map(|bit| byte & bit != 0);
        let input = [NodeInput::Reconcile, NodeInput::Accepted(Epoch(second)), NodeInput::Rejected]
            [usize::from(byte >> 4) % 3];
        let node =
            exists.then(|| Node { uid: is_other.to_string().into(), cordoned, ..Node::default() });
        let facts = NodeFacts { node: node.as_ref(), has_recovered, now: Instant(second * 1000) };
        let new = next(&phase, input, &facts);
        match (&phase, input, &new) {
            // An answer names no UID, so a second registration would make it ambiguous.
            (Registering { .. }, NodeInput::Reconcile, _) => assert!(new == phase),
            (Registering { uid: sent, .. }, _, Accepted { uid, is_open, .. }) => {
                assert!(uid == sent && !is_open)
            }
            (Accepted { uid: was, .. }, NodeInput::Reconcile, Accepted { uid, is_open, .. }) => {
                let node = node.filter(|it| it.uid == *uid && uid == was);
                assert_eq!(node.map(|it| has_recovered && !it.cordoned), Some(*is_open));
            }
            (_, _, Accepted { .. }) => assert!(new == phase),
            _ => {}
        }
        phase = new;
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_node_is_open_only_as_the_very_node_that_the_engine_has_accepted(moves in vec(any::<u8>(), 1..40)) {
            super::check(&moves);
        }
    }
}
