//! Adds gangs, and sources that fail, to a history that has none.

use alicorn_core::Kind;

use super::{Dice, MAX_MOVES};
use crate::history::{Channel, GangMove, GangTrait, Health, History, Move, PodTrait, Setup};

/// Bytes that start with these make a history with gangs.
pub(super) const MARK: &[u8] = b"TG";

pub(super) fn add(History { setup, moves: plain }: History, mut dice: Dice<'_>) -> History {
    let pod_group_share = dice.among(&[0, 0, 2, 4, 8]);
    let sizes = (0..2).map(|namespace| GangMove::SetPodGroup(namespace, Some(2 + dice.below(2))));
    let mut moves = Vec::from_iter(sizes.map(Move::Gang));
    for mut step in plain.into_iter().take(MAX_MOVES / 2) {
        match (&mut step, dice.below(8)) {
            (Move::CreatePod(_, traits), roll) if roll < pod_group_share => {
                traits.push(PodTrait::Gang(GangTrait::InPodGroup))
            }
            (Move::CreatePod(_, traits), _) => traits.extend(dice.task_group_traits()),
            (_, 1) => moves.push(Move::Gang(dice.gang_move())),
            (_, 2) => moves.push(dice.source_fault()),
            (_, 4) if pod_group_share > 0 && dice.below(4) == 1 => moves.extend(dice.pod_group()),
            (_, 3) if dice.flip() => moves.extend(dice.job()),
            _ => {}
        }
        moves.push(step);
    }
    History { setup: Setup { gangs: true, ..setup }, moves }
}

impl Dice<'_> {
    fn task_group_traits(&mut self) -> Vec<PodTrait> {
        let mut traits = Vec::from_iter(self.flip().then(|| self.declaration()));
        traits.extend((self.below(4) > 0).then(|| GangTrait::InTaskGroup(self.among(&[0, 0, 1]))));
        traits.extend((self.below(3) == 1).then(|| GangTrait::OfSparkRun(self.below(2))));
        traits.into_iter().map(PodTrait::Gang).collect()
    }

    fn declaration(&mut self) -> GangTrait {
        let sizes = (1 + self.below(3), self.among(&[0, 0, 1, 2]));
        GangTrait::Declares { sizes, seconds: self.among(&[10, 40, 3600]), is_hard: self.flip() }
    }

    /// Plain pods of one application, so that a gang often gets as far as replacing its placeholders.
    fn job(&mut self) -> Vec<Move> {
        let gang = [self.declaration(), GangTrait::InTaskGroup(0), GangTrait::OfSparkRun(0)];
        let mut traits = Vec::from(gang.map(PodTrait::Gang));
        traits.push(PodTrait::App(self.below(4)));
        let mut moves = Vec::from_iter(self.flip().then(|| Move::Interrupt(self.below(40))));
        moves.extend((0..=self.below(2)).map(|_| Move::CreatePod(self.pod(), traits.clone())));
        moves
    }

    /// Large pods of one namespace, so that only some may fit.
    fn pod_group(&mut self) -> Vec<Move> {
        let traits = vec![PodTrait::Gang(GangTrait::InPodGroup), PodTrait::Cpu(1 + self.below(3))];
        let namespace = self.below(2);
        (0..3).map(|pod| Move::CreatePod(2 * pod + namespace, traits.clone())).collect()
    }

    fn gang_move(&mut self) -> GangMove {
        let health = [Health::Forbidden, Health::Listable, Health::Forbidden, Health::Uninstalled];
        match self.below(10) {
            0 | 1 => {
                GangMove::SetPodGroup(self.below(2), self.among(&[None, Some(1), Some(2), Some(3)]))
            }
            2 | 3 => GangMove::EndSparkRun(self.below(2), self.among(&[Some(0), Some(1), None])),
            4..7 => GangMove::SetSource(self.source(), self.among(&health)),
            7 | 8 => GangMove::DeletePlaceholder(self.below(8)),
            _ => GangMove::FinishPlaceholder(self.below(8)),
        }
    }

    fn source(&mut self) -> Kind {
        self.among(&[Kind::PodGroups, Kind::SparkApplications])
    }

    fn source_fault(&mut self) -> Move {
        let kind = self.source();
        let channel = self.among(&[Channel::Watch(kind), Channel::Kubelet]);
        match self.below(8) {
            0 | 1 => Move::Resume(channel),
            2 => Move::Stall(channel),
            3 => Move::Deliver(channel),
            4 => Move::Merge(kind),
            5 => Move::Relist(kind, self.below(8)),
            _ => Move::NextCall(self.fate()),
        }
    }
}
