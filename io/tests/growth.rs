//! Counts the work of `step` on clusters that are made to be costly. `cargo lab bench growth` times the same.

#![cfg(test)]

#[path = "../examples/time_step/cluster.rs"]
mod cluster;

use alicorn_core::Limits;
use alicorn_lab::Shape;

use cluster::Cluster;

/// So short that a search of a few hundred nodes has to pause.
const WORK_PER_STEP: usize = 64;

#[test]
fn steps_stay_short_and_ten_times_the_input_is_at_most_fifteen_times_the_work() {
    let limits = Limits::new(WORK_PER_STEP, Limits::default().binds_in_flight);
    let faults = Shape::ALL.iter().filter_map(|shape| {
        let [small, large] =
            [1, 10].map(|scale| Cluster::playing(shape, scale, limits).expect(shape.name));
        // A step may begin a slice, or a decision that cannot be split, with its last unit.
        (large.most_work > 6 * WORK_PER_STEP || large.work > 15 * small.work).then(|| {
            format!(
                "{}: {} units, then {} with {} in one step",
                shape.name, small.work, large.work, large.most_work
            )
        })
    });
    assert_eq!(Vec::from_iter(faults), [""; 0]);
}

/// They are more than can be nominated at once, or than one step can place.
#[test]
fn preemptors_that_wait_for_each_other_all_get_their_room_soon() {
    for name in ["preemptors that keep apart", "preemptors under a parent's max"] {
        let shape = Shape::ALL.iter().find(|it| it.name == name).unwrap();
        assert!(Cluster::playing(shape, 40, Limits::default()).expect(name).bound > 512);
    }
}

/// The index does not know which budgets earlier victims have used up, and their nodes fill a batch of its ranking.
#[test]
fn searches_do_not_return_to_the_nodes_whose_budgets_are_used_up() {
    let shape = Shape::ALL.iter().find(|it| it.name == "budgets that allow one").unwrap();
    let [small, large] =
        [6, 60].map(|it| Cluster::playing(shape, it, Limits::default()).unwrap().work);
    assert!(large <= 15 * small, "{small} units, then {large}");
}
