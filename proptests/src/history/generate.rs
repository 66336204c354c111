//! Makes histories out of bytes.
//!
//! Each history first draws its own pools of names, and its own weights for moves and traits, many of them zero. A
//! rare coincidence is likely in a history that consists of little else.

mod gangs;
mod plots;
mod storage;

use alicorn_core::Kind;
use arbitrary::Unstructured;

use super::{
    Channel, EngineMode, Fate, History, Move, NodeTrait, PodChange, PodTrait, Quirk, Reach, Setup,
    Slot, Term, Topology, ZoneTest,
};
use crate::cluster::{PLAIN_PLANS, QUEUES};

/// Keeps a fuzzer's longest inputs quick to run.
const MAX_MOVES: usize = 400;
/// A plot comes before one move in this many.
const PLOT_RARITY: usize = 24;

impl History {
    pub(crate) const FIRST_STORAGE_SEED: u64 = 1 << 63;
    pub(crate) const FIRST_GANG_SEED: u64 = 1 << 62;

    /// Any bytes make a history, and similar bytes make similar ones.
    pub fn from_bytes(bytes: &[u8]) -> Self {
        let after_storage = bytes.strip_prefix(storage::MARK);
        let after_gangs = after_storage.unwrap_or(bytes).strip_prefix(gangs::MARK);
        Self::drawn(
            after_gangs.or(after_storage).unwrap_or(bytes),
            after_gangs.is_some(),
            after_storage.is_some(),
        )
    }

    /// A seed with bit 62 set makes a history with gangs, and with bit 63 set one with storage.
    pub fn from_seed(seed: u64) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let is_woven = seed >= Self::FIRST_GANG_SEED;
        let mut bytes = vec![0; rng.usize(if is_woven { 400..1000 } else { 200..700 })];
        rng.fill(&mut bytes);
        Self::drawn(&bytes, seed & Self::FIRST_GANG_SEED != 0, seed & Self::FIRST_STORAGE_SEED != 0)
    }

    /// With gangs or storage, the first half of the bytes makes the plain history, and the second what is added.
    fn drawn(bytes: &[u8], has_gangs: bool, has_storage: bool) -> Self {
        let (plain, rest) =
            bytes.split_at(if has_gangs || has_storage { bytes.len() / 2 } else { bytes.len() });
        let plain = Dice::new(plain);
        let dice = |bytes| Dice { pods: plain.pods, nodes: plain.nodes, ..Dice::new(bytes) };
        let (for_gangs, for_storage) =
            (dice(rest), dice(rest.split_at(if has_gangs { rest.len() / 2 } else { 0 }).1));
        let mut history = plain.history();
        if has_gangs {
            history = gangs::add(history, for_gangs);
        }
        if has_storage {
            history = storage::add(history, for_storage);
        }
        history.with_shutdowns()
    }

    /// The built-in engine cannot crash by itself, so with it that move is a shutdown.
    fn with_shutdowns(mut self) -> Self {
        if self.setup.engine == EngineMode::BuiltIn {
            self.moves
                .iter_mut()
                .filter(|it| **it == Move::CrashEngine)
                .for_each(|it| *it = Move::ShutDown);
        }
        self
    }
}

/// A usual weight, and how to draw the thing.
type Choice<T> = (u8, fn(&mut Dice<'_>) -> T);

const MOVES: &[Choice<Move>] = &[
    (24, |dice| Move::CreatePod(dice.pod(), dice.pod_traits())),
    (16, |dice| Move::ChangePod(dice.pod(), dice.weighted(POD_CHANGES, |dice| &dice.pod_changes))),
    (6, |dice| Move::DeletePod(dice.pod())),
    (6, |dice| Move::CreateNode(dice.node(), dice.node_traits())),
    (6, |dice| Move::ChangeNode(dice.node(), dice.node_trait())),
    (3, |dice| Move::DeleteNode(dice.node())),
    (2, |dice| Move::LabelNamespace { namespace: dice.below(2), team: dice.below(2) }),
    (1, |dice| Move::DeleteNamespace(dice.below(2))),
    (2, |dice| Move::Configure(dice.plan())),
    (1, |dice| Move::ReplaceVictims(dice.flip())),
    (1, |dice| Move::SetPriorityClass(dice.among(&[None, Some(false), Some(true)]))),
    (1, |dice| Move::SetBudget(dice.below(2), dice.among(&[None, Some(0), Some(1)]))),
    (10, |dice| Move::Stall(dice.stall())),
    (10, |dice| Move::Deliver(dice.stalled())),
    (5, |dice| Move::Resume(dice.resume())),
    (2, |dice| Move::Overtake(dice.stalled())),
    (10, |dice| Move::Interrupt(dice.below(10))),
    (1, |dice| Move::Shuffle(dice.below(255))),
    (5, |dice| Move::Merge(dice.kind())),
    (2, |dice| Move::Repeat(dice.kind(), dice.below(8))),
    (3, |dice| Move::Relist(dice.kind(), dice.below(8))),
    (7, |dice| Move::NextCall(dice.fate())),
    (7, |dice| Move::Wait { millis: dice.among(&WAITS) }),
    (2, |_| Move::Crash),
    (1, |_| Move::CrashEngine),
    (1, |_| Move::Follow),
    (3, |_| Move::Lead),
    (12, |dice| Move::Engine(dice.weighted(QUIRKS, |dice| &dice.quirks))),
    (1, |_| Move::Heal),
];

/// Around the lengths of the scheduler's, the engines' and the API server's timers.
const WAITS: [u32; 8] = [1, 400, 1_000, 5_000, 30_000, 35_000, 41_000, 61_000];

const POD_TRAITS: &[Choice<PodTrait>] = &[
    (12, |dice| PodTrait::Cpu(dice.below(5))),
    (10, |dice| PodTrait::App(dice.below(4))),
    (10, |dice| PodTrait::Queue(dice.below(QUEUES.len()))),
    (3, |dice| PodTrait::User(dice.below(2))),
    (3, |dice| PodTrait::Priority(dice.below(3))),
    (6, |dice| PodTrait::OnNode(dice.node())),
    (1, |_| PodTrait::Static),
    (2, |dice| PodTrait::DaemonOf(dice.node())),
    (3, |dice| {
        dice.among(&[PodTrait::OptsOut, PodTrait::InPriorityClass, PodTrait::NeverPreempts])
    }),
    (1, |_| PodTrait::NegativePriority),
    (2, |_| PodTrait::Gpu),
    (2, |dice| PodTrait::Memory(dice.among(&[24, 40, 64]))),
    (1, |_| PodTrait::Unreadable),
    (2, |_| PodTrait::Gated),
    (1, |dice| dice.among(&[PodTrait::Unsupported, PodTrait::Invalid])),
    (4, |dice| PodTrait::Colour(dice.below(4))),
    (2, |dice| PodTrait::InZone(dice.below(2))),
    (2, |dice| PodTrait::NotInZone(dice.below(2))),
    (2, |dice| {
        PodTrait::Zone(dice.among(&[
            ZoneTest::Exists,
            ZoneTest::DoesNotExist,
            ZoneTest::Above(0),
            ZoneTest::Below(2),
        ]))
    }),
    (2, |dice| PodTrait::PinnedTo(dice.node())),
    (2, |_| PodTrait::ToleratesTaint),
    (2, |_| PodTrait::ToleratesCordon),
    (1, |_| PodTrait::NeedsFeature),
    (4, |dice| PodTrait::Port(dice.below(3))),
    (4, |dice| PodTrait::Near(dice.term())),
    (5, |dice| PodTrait::Apart(dice.term())),
    (5, |dice| PodTrait::Spread {
        colour: dice.colour(),
        by: dice.topology(),
        extra_skew: dice.among(&[0, 0, 1]),
        min_domains: dice.among(&[1, 1, 2, 3]),
        honours_affinity: dice.flip(),
        honours_taints: dice.flip(),
    }),
];

const POD_CHANGES: &[Choice<PodChange>] = &[
    (5, |_| PodChange::Finish),
    (3, |_| PodChange::Terminate),
    (2, |_| PodChange::Ungate),
    (3, |dice| PodChange::Resize(dice.below(5))),
    (1, |_| PodChange::Garble),
    (2, |dice| PodChange::Recolour(dice.below(2))),
    (1, |_| PodChange::Tolerate),
    (1, |dice| PodChange::JoinApp(dice.below(4))),
    (5, |dice| PodChange::RivalBinds(dice.node())),
];

const NODE_TRAITS: &[Choice<NodeTrait>] = &[
    (5, |dice| NodeTrait::Cpu(dice.below(9))),
    (2, |dice| NodeTrait::Gpus(dice.below(3))),
    (1, |dice| NodeTrait::MaxPods(dice.below(4))),
    (5, |dice| NodeTrait::Zone(dice.below(3))),
    (1, |_| NodeTrait::NoZone),
    (2, |dice| NodeTrait::Cordoned(dice.flip())),
    (2, |dice| NodeTrait::Tainted(dice.flip())),
    (1, |_| NodeTrait::TaintedNoExecute),
    (1, |dice| NodeTrait::HasFeature(dice.flip())),
];

const QUIRKS: &[Choice<Quirk>] = &[
    (4, |dice| Quirk::Misplace { ask: dice.below(8), node: dice.below(4) }),
    (3, |dice| Quirk::PlaceWithdrawn { node: dice.below(4) }),
    (2, |dice| Quirk::Preempt(dice.below(8))),
    (2, |dice| Quirk::TimeOut(dice.below(8))),
    (1, |_| Quirk::RepeatRelease),
    (4, |_| Quirk::Complete),
    (1, |dice| Quirk::Fail(dice.below(4))),
    (1, |_| Quirk::Sweep),
    (2, |dice| Quirk::StaleUpdate { app: dice.below(4), state: dice.below(8) }),
    (1, |_| Quirk::RejectNextNode),
    (2, |_| Quirk::RejectNextApplication),
];

struct Dice<'a> {
    bytes: Unstructured<'a>,
    pods: usize,
    nodes: usize,
    /// Out of eight.
    foreign_share: u8,
    channels: Vec<Channel>,
    /// The channels that the moves so far have left stalled.
    stalls: Vec<Channel>,
    moves: Vec<usize>,
    pod_traits: Vec<usize>,
    pod_changes: Vec<usize>,
    node_traits: Vec<usize>,
    quirks: Vec<usize>,
    plots: Vec<usize>,
}

impl<'a> Dice<'a> {
    fn new(bytes: &'a [u8]) -> Self {
        let mut bytes = Unstructured::new(bytes);
        Self {
            pods: bytes.int_in_range(2..=9).unwrap_or_default(),
            nodes: bytes.int_in_range(1..=4).unwrap_or_default(),
            foreign_share: bytes.int_in_range(0..=4).unwrap_or_default(),
            channels: Channel::LOCAL.to_vec(),
            stalls: Vec::new(),
            moves: weights(&mut bytes, MOVES),
            pod_traits: weights(&mut bytes, POD_TRAITS),
            pod_changes: weights(&mut bytes, POD_CHANGES),
            node_traits: weights(&mut bytes, NODE_TRAITS),
            quirks: weights(&mut bytes, QUIRKS),
            plots: weights(&mut bytes, plots::PLOTS),
            bytes,
        }
    }

    fn history(mut self) -> History {
        let engine =
            self.among(&[EngineMode::BuiltIn, EngineMode::Remote, EngineMode::Adversarial]);
        let limits = self.flip().then(|| (1 + self.below(3), 1 + self.below(3)));
        if engine != EngineMode::BuiltIn {
            self.channels.extend(Channel::REMOTE);
        }
        let mut moves = vec![Move::Shuffle(self.below(255)), Move::Configure(self.plan())];
        for node in 0..self.below(self.nodes + 1).max(1) {
            moves.push(Move::CreateNode(node, self.node_traits()));
        }
        while !self.bytes.is_empty() && moves.len() < MAX_MOVES {
            if self.below(PLOT_RARITY) == 1 {
                moves.extend(self.weighted(plots::PLOTS, |dice| &dice.plots));
            }
            match self.weighted(MOVES, |dice| &dice.moves) {
                Move::Engine(_) if engine != EngineMode::Adversarial => {}
                Move::Heal => {
                    self.stalls.clear();
                    moves.push(Move::Heal);
                }
                step => moves.push(step),
            }
        }
        History { setup: Setup { engine, limits, storage: false, gangs: false }, moves }
    }

    fn index(&mut self, count: usize) -> usize {
        self.bytes.choose_index(count).unwrap_or_default()
    }

    fn below(&mut self, count: usize) -> u8 {
        self.index(count) as u8
    }

    fn flip(&mut self) -> bool {
        self.index(2) == 1
    }

    fn among<T: Copy, const N: usize>(&mut self, options: &[T; N]) -> T {
        const { assert!(N > 0) };
        #[expect(clippy::indexing_slicing, reason = "the index is below N")]
        options[self.index(N)]
    }

    /// `tickets` holds each choice's index as many times as its weight.
    fn weighted<T>(&mut self, choices: &[Choice<T>], tickets: fn(&Self) -> &Vec<usize>) -> T {
        let ticket = self.index(tickets(self).len());
        #[expect(clippy::indexing_slicing, reason = "`weights` made the tickets for these choices")]
        let (_, draw) = choices[tickets(self)[ticket]];
        draw(self)
    }

    fn pod(&mut self) -> Slot {
        self.below(self.pods)
    }

    fn node(&mut self) -> Slot {
        self.below(self.nodes)
    }

    fn plan(&mut self) -> u8 {
        let plans = self.among(&[PLAIN_PLANS, 256]);
        self.below(plans)
    }

    fn kind(&mut self) -> Kind {
        self.among(&[Kind::Pods, Kind::Nodes, Kind::Pods, Kind::Nodes, Kind::Namespaces])
    }

    fn pod_traits(&mut self) -> Vec<PodTrait> {
        let mut traits: Vec<_> = (0..self.below(5))
            .map(|_| self.weighted(POD_TRAITS, |dice| &dice.pod_traits))
            .collect();
        if self.below(8) < self.foreign_share {
            traits.push(PodTrait::Foreign);
            traits.extend(self.flip().then(|| PodTrait::OnNode(self.node())));
        }
        traits
    }

    fn node_trait(&mut self) -> NodeTrait {
        self.weighted(NODE_TRAITS, |dice| &dice.node_traits)
    }

    fn node_traits(&mut self) -> Vec<NodeTrait> {
        (0..self.below(3)).map(|_| self.node_trait()).collect()
    }

    /// Mostly the one that pods have by default.
    fn colour(&mut self) -> u8 {
        self.among(&[0, 0, 0, 0, 1, 2])
    }

    fn topology(&mut self) -> Topology {
        self.among(&[Topology::Host, Topology::Zone])
    }

    fn term(&mut self) -> Term {
        let among = self.among(&[Reach::Own, Reach::All, Reach::Team(0), Reach::Team(1)]);
        Term { colour: self.colour(), by: self.topology(), among }
    }

    fn fate(&mut self) -> Fate {
        let late = Fate::Late { seconds: self.among(&[1, 5, 30, 34]) };
        self.among(&[Fate::Refused, Fate::Lost, Fate::Unanswered, late])
    }

    fn stall(&mut self) -> Channel {
        let index = self.index(self.channels.len());
        let channel = self.channels.get(index).copied().unwrap_or(Channel::Calls);
        if !self.stalls.contains(&channel) {
            self.stalls.push(channel);
        }
        channel
    }

    fn stalled(&mut self) -> Channel {
        let index = self.index(self.stalls.len());
        self.stalls.get(index).copied().unwrap_or(Channel::Calls)
    }

    fn resume(&mut self) -> Channel {
        let channel = self.stalled();
        self.stalls.retain(|stalled| *stalled != channel);
        channel
    }
}

/// Drops some choices and favours others. The first is never dropped.
fn weights<T>(bytes: &mut Unstructured<'_>, choices: &[Choice<T>]) -> Vec<usize> {
    let mut tickets = Vec::new();
    for (index, (usual, _)) in choices.iter().enumerate() {
        let factor = bytes.choose(&[1, 1, 1, 1, 0, 0, 2, 4]).copied().unwrap_or(1);
        let factor = if index == 0 { factor.max(1) } else { factor };
        tickets.extend(std::iter::repeat_n(index, factor * usize::from(*usual)));
    }
    tickets
}
