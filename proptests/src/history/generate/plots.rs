//! Short runs of moves that lead up to a race. Single moves, drawn one by one, would seldom line up so.
//!
//! Such a run is called a plot. It uses random names, is put into a random history, and asserts nothing.

use alicorn_core::Kind;
use alicorn_core::si::Stream;

use super::{Choice, Dice};
use crate::history::{Channel, Move, PodChange, PodTrait, Quirk};

pub(super) const PLOTS: &[Choice<Vec<Move>>] = &[
    (2, application_goes_idle_and_returns),
    (1, application_is_added_behind_its_removal),
    (2, node_goes_while_a_pod_heads_for_it),
    (2, pods_compete_while_a_bind_is_in_doubt),
    (1, pod_is_replaced_while_binds_wait),
    (2, pod_is_preempted_amid_other_changes),
    (4, queues_compete),
    (2, applications_crowd_a_queue),
    (2, small_pod_follows_a_large_one),
];

fn application_goes_idle_and_returns(dice: &mut Dice<'_>) -> Vec<Move> {
    let (pod, traits) = (dice.pod(), dice.pod_traits());
    let stream = dice.among(&[Stream::Application, Stream::Allocation]);
    let lagging = dice.among(&[Channel::FromEngine(stream), Channel::ToEngine(stream)]);
    vec![
        Move::CreatePod(pod, traits.clone()),
        Move::ChangePod(pod, PodChange::Finish),
        Move::Stall(lagging),
        Move::Wait { millis: dice.among(&[29_000, 30_000, 31_000, 60_000]) },
        Move::CreatePod(pod, traits),
        Move::Wait { millis: dice.among(&[1, 1_000, 35_000]) },
        Move::Resume(lagging),
    ]
}

fn application_is_added_behind_its_removal(dice: &mut Dice<'_>) -> Vec<Move> {
    let (pod, app) = (dice.pod(), dice.below(4));
    let (requests, replies) =
        (Channel::ToEngine(Stream::Application), Channel::FromEngine(Stream::Application));
    vec![
        Move::CreatePod(pod, vec![PodTrait::App(app)]),
        Move::Stall(requests),
        Move::Engine(Quirk::StaleUpdate { app, state: 0 }),
        Move::Wait { millis: 5_000 },
        Move::Stall(replies),
        Move::Resume(requests),
        Move::Wait { millis: dice.among(&[400, 1_000]) },
        Move::Resume(replies),
    ]
}

fn node_goes_while_a_pod_heads_for_it(dice: &mut Dice<'_>) -> Vec<Move> {
    let node = dice.node();
    let lagging = dice.among(&[
        Channel::Calls,
        Channel::Answers,
        Channel::FromEngine(Stream::Allocation),
        Channel::Ticks,
    ]);
    let mut moves = vec![Move::Stall(lagging), Move::NextCall(dice.fate())];
    moves.extend(
        (0..=dice.below(3)).map(|_| Move::CreatePod(dice.pod(), vec![PodTrait::PinnedTo(node)])),
    );
    let watch = Channel::Watch(Kind::Nodes);
    moves.extend([Move::Stall(watch), Move::CreateNode(node, dice.node_traits())]);
    moves.extend(dice.flip().then_some(Move::Merge(Kind::Nodes)));
    moves.extend([Move::Resume(watch), Move::Resume(lagging)]);
    moves
}

fn pods_compete_while_a_bind_is_in_doubt(dice: &mut Dice<'_>) -> Vec<Move> {
    let traits = dice.pod_traits();
    let mut moves = Vec::from_iter((0..=dice.below(6)).map(|_| Move::NextCall(dice.fate())));
    moves.extend((0..=dice.below(4)).map(|_| Move::CreatePod(dice.pod(), traits.clone())));
    moves.push(Move::Wait { millis: dice.among(&[1_000, 35_000, 61_000]) });
    moves
}

fn pod_is_replaced_while_binds_wait(dice: &mut Dice<'_>) -> Vec<Move> {
    let (pod, watch) = (dice.pod(), Channel::Watch(Kind::Pods));
    let mut moves = vec![Move::Stall(Channel::Calls)];
    moves.extend((0..=dice.below(3)).map(|_| Move::CreatePod(dice.pod(), Vec::new())));
    moves.extend([
        Move::CreatePod(pod, Vec::new()),
        Move::Stall(watch),
        Move::CreatePod(pod, dice.pod_traits()),
        Move::Merge(Kind::Pods),
        Move::Resume(watch),
        Move::Resume(Channel::Calls),
    ]);
    moves
}

fn pod_is_preempted_amid_other_changes(dice: &mut Dice<'_>) -> Vec<Move> {
    let (pod, node) = (dice.pod(), dice.node());
    let lagging = dice.among(&[
        Channel::Calls,
        Channel::Answers,
        Channel::Watch(Kind::Pods),
        Channel::Kubelet,
    ]);
    let mut moves = vec![Move::CreatePod(pod, vec![PodTrait::OnNode(node)]), Move::Stall(lagging)];
    moves.extend((0..dice.below(3)).map(|_| Move::CreatePod(dice.pod(), Vec::new())));
    moves.extend((0..dice.below(6)).map(|_| Move::NextCall(dice.fate())));
    moves.extend((0..=dice.below(3)).map(|victim| Move::Engine(Quirk::Preempt(victim))));
    moves.push(Move::Wait { millis: dice.among(&[1, 3_000, 5_000]) });
    moves.push(match dice.below(5) {
        0 => Move::CreatePod(pod, Vec::new()),
        1 => Move::DeleteNode(node),
        2 => Move::CrashEngine,
        3 => Move::ChangePod(pod, PodChange::Resize(2)),
        _ => Move::Engine(Quirk::Fail(0)),
    });
    moves.push(Move::Resume(lagging));
    moves
}

fn queues_compete(dice: &mut Dice<'_>) -> Vec<Move> {
    let lagging = dice.among(&[
        Channel::Kubelet,
        Channel::Calls,
        Channel::FromEngine(Stream::Allocation),
        Channel::ToEngine(Stream::Allocation),
    ]);
    let mut moves = vec![Move::Configure(dice.below(256)), Move::ReplaceVictims(dice.flip())];
    let (mut pod, first) = (0, dice.below(3));
    for (tenant, count) in [(first, 2 + dice.below(4)), ((first + 1) % 3, 1 + dice.below(3))] {
        let mut traits = if dice.below(4) == 1 { dice.pod_traits() } else { Vec::new() };
        let size = PodTrait::Cpu(dice.among(&[1, 1, 2]));
        traits.extend([size, PodTrait::App(tenant + 1), PodTrait::Queue(tenant)]);
        moves.extend((pod..pod + count).map(|pod| Move::CreatePod(pod, traits.clone())));
        pod += count;
    }
    moves.extend([Move::Stall(lagging), Move::Wait { millis: 5_000 }]);
    moves
}

fn applications_crowd_a_queue(dice: &mut Dice<'_>) -> Vec<Move> {
    let shared = [PodTrait::Queue(dice.below(3)), PodTrait::User(dice.below(2))];
    let pods =
        (0..4).map(|pod| Move::CreatePod(pod, [&shared[..], &[PodTrait::App(4 + pod)]].concat()));
    [Move::Configure(dice.below(256))].into_iter().chain(pods).collect()
}

fn small_pod_follows_a_large_one(dice: &mut Dice<'_>) -> Vec<Move> {
    let pinned = PodTrait::PinnedTo(dice.node());
    vec![
        Move::CreatePod(6, vec![pinned]),
        Move::CreatePod(7, vec![pinned, PodTrait::Cpu(4)]),
        Move::Wait { millis: dice.among(&[1_000, 5_000, 5_000]) },
        Move::CreatePod(8, vec![pinned]),
    ]
}
