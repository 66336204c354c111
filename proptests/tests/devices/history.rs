//! What is generated: a small cluster with devices, and what happens to it.

use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use serde::{Deserialize, Serialize};

/// Of a shareable device.
pub const CAPACITY: u32 = 4;
/// Of the one counter that a pool's partitions consume.
pub const COUNTER: u32 = 3;
/// The max of queue 0. Queue 1 has a guarantee of as many, and queue 2 has neither.
pub const QUOTA: usize = 3;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct History {
    /// One for each node, and then one that all nodes reach.
    pub pools: Vec<Vec<Device>>,
    /// The claims that pods can name. Each belongs to the queue of its index.
    pub named: Vec<Spec>,
    pub work_per_step: Option<usize>,
    pub moves: Vec<Move>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Device {
    pub model: u8,
    pub numa: u8,
    pub sharing: Sharing,
    pub is_tainted: bool,
    pub is_withdrawn: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Sharing {
    #[default]
    Whole,
    Shareable,
    /// It consumes so much of the counter.
    Partition(u32),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Spec {
    /// Each with its alternatives.
    pub requests: Vec<Vec<Request>>,
    /// On `numa`: `true` for `matchAttribute`, and `false` for `distinctAttribute`.
    pub same_numa: Option<bool>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Request {
    pub model: Option<u8>,
    /// `None` for all.
    pub count: Option<usize>,
    pub share: Option<u32>,
    pub tolerates: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Job {
    pub queue: usize,
    /// More than one make a PodGroup.
    pub pods: usize,
    /// Of a claim that each pod gets from a template.
    pub own: Option<Spec>,
    /// Each also names its queue's claim.
    pub shares: bool,
}

/// A number picks one of the things that the move could be about.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Move {
    Submit(Job),
    Finish(usize),
    Delete(usize),
    /// The driver publishes a new generation of a pool, in which a device is tainted or withdrawn, or no longer is.
    Taint(usize, usize),
    Withdraw(usize, usize),
    /// Another scheduler allocates a claim on a node, or has its last one freed.
    Rival(Spec, usize),
    RivalEnds,
    /// The claim controller catches up.
    Control,
    /// So many events of a watch arrive.
    Deliver(usize, usize),
    Relist(usize),
    Answer(usize, Fate),
    /// A request whose outcome was unknown lands after all.
    LandLate(usize),
    /// The watches and the controller catch up, and the requests now in flight fare so.
    Round(Fate),
    Wait(u64),
    Restart,
    Rest,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Fate {
    Lands,
    Refused,
    /// This and the next time out.
    LandsUnheard,
    MayLandLate,
}

impl Spec {
    pub fn of(count: usize) -> Self {
        Self {
            requests: vec![vec![Request { count: Some(count), ..Request::default() }]],
            same_numa: None,
        }
    }
}

fn device() -> impl Strategy<Value = Device> {
    let sharing = prop_oneof![4 => Just(Sharing::Whole), 2 => Just(Sharing::Shareable), 2 => (1..=2u32).prop_map(Sharing::Partition)];
    (0..2u8, 0..2u8, sharing, prop::bool::weighted(0.1)).prop_map(
        |(model, numa, sharing, is_tainted)| Device {
            model,
            numa,
            sharing,
            is_tainted,
            is_withdrawn: false,
        },
    )
}

fn spec() -> impl Strategy<Value = Spec> {
    let count = prop_oneof![6 => Just(Some(1)), 2 => Just(Some(2)), 1 => Just(None)];
    let request = (
        option::weighted(0.3, 0..2u8),
        count,
        option::weighted(0.25, 1..=3u32),
        prop::bool::weighted(0.2),
    )
        .prop_map(|(model, count, share, tolerates)| Request {
            model,
            count,
            share,
            tolerates,
        });
    let rich = (vec(vec(request, 1..=2), 1..=2), option::weighted(0.3, any::<bool>()));
    prop_oneof![
        (1..=2usize).prop_map(Spec::of),
        rich.prop_map(|(requests, same_numa)| Spec { requests, same_numa })
    ]
}

fn a_move() -> impl Strategy<Value = Move> {
    use Fate::*;
    let job = (
        0..3usize,
        prop_oneof![3 => Just(1), 1 => 2..=3usize],
        option::weighted(0.75, spec()),
        prop::bool::weighted(0.15),
    )
        .prop_map(|(queue, pods, own, shares)| Job {
            queue,
            pods,
            shares: shares || own.is_none(),
            own,
        });
    let fate =
        || prop::sample::select(&[Lands, Lands, Lands, Lands, Refused, LandsUnheard, MayLandLate]);
    let any = || 0..12usize;
    prop_oneof![
        8 => job.prop_map(Move::Submit),
        2 => any().prop_map(Move::Finish),
        3 => any().prop_map(Move::Delete),
        1 => (any(), any()).prop_map(|(pool, device)| Move::Taint(pool, device)),
        1 => (any(), any()).prop_map(|(pool, device)| Move::Withdraw(pool, device)),
        2 => (spec(), any()).prop_map(|(spec, node)| Move::Rival(spec, node)),
        1 => Just(Move::RivalEnds),
        2 => Just(Move::Control),
        5 => (any(), 1..6usize).prop_map(|(kind, count)| Move::Deliver(kind, count)),
        1 => any().prop_map(Move::Relist),
        4 => (any(), fate()).prop_map(|(request, fate)| Move::Answer(request, fate)),
        3 => any().prop_map(Move::LandLate),
        16 => fate().prop_map(Move::Round),
        4 => prop::sample::select(&[1, 1, 2, 5, 31, 45]).prop_map(Move::Wait),
        2 => Just(Move::Restart),
        1 => Just(Move::Rest),
    ]
}

pub fn history() -> impl Strategy<Value = History> {
    let network = prop_oneof![2 => Just(Vec::new()), 1 => vec(device(), 1..=2)];
    let pools = (vec(vec(device(), 0..=4), 1..=3), network)
        .prop_map(|(local, network)| [local, vec![network]].concat());
    (pools, vec(spec(), 3), option::weighted(0.3, 1..4usize), vec(a_move(), 1..60)).prop_map(
        |(pools, named, work_per_step, moves)| History { pools, named, work_per_step, moves },
    )
}
