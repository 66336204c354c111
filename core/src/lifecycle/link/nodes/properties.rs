//! What holds for [`next`] while nodes come and go under one name, and the engine answers at any time.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::next::NodePhase::{Accepted, Registering, Unregistered};
use super::next::{Epoch, NodeFacts, NodeInput, next};
use crate::model::{Instant, Node};

/// Which input it is, the node's UID and whether it is cordoned, and whether recovery is over.
type Move = (usize, Option<(u8, bool)>, bool);

fn moves() -> impl Strategy<Value = Vec<Move>> {
    vec((0..3usize, proptest::option::of((0..2u8, any::<bool>())), any::<bool>()), 1..40)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_node_is_open_only_as_the_very_node_that_the_engine_has_accepted(moves in moves()) {
        let mut phase = Unregistered;
        for (second, (input, node, has_recovered)) in (0..).zip(moves) {
            let input = [NodeInput::Reconcile, NodeInput::Accepted(Epoch(second)), NodeInput::Rejected][input];
            let node = node.map(|(uid, cordoned)| Node { uid: uid.to_string().into(), cordoned, ..Node::default() });
            let facts = NodeFacts { node: node.as_ref(), has_recovered, now: Instant(second * 1000) };
            let new = next(&phase, input, &facts);
            match (&phase, input, &new) {
                // An answer names no UID, so a second registration would make it ambiguous.
                (Registering { .. }, NodeInput::Reconcile, _) => prop_assert!(new == phase),
                (Registering { uid: sent, .. }, _, Accepted { uid, is_open, .. }) => prop_assert!(uid == sent && !is_open),
                (Accepted { uid: was, .. }, NodeInput::Reconcile, Accepted { uid, is_open, .. }) => {
                    let node = node.filter(|it| it.uid == *uid && uid == was);
                    prop_assert_eq!(node.map(|it| has_recovered && !it.cordoned), Some(*is_open));
                }
                (_, _, Accepted { .. }) => prop_assert!(new == phase),
                _ => {}
            }
            phase = new;
        }
    }
}
