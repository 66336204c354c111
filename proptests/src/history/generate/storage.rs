//! Adds claims, volumes and their faults to a history that has none.

use alicorn_core::Kind;

use super::{Dice, MAX_MOVES};
use crate::history::{Channel, History, Mishap, Move, PodTrait, Setup, Slot, StorageMove};

/// Bytes that start with these make a history with storage.
pub(super) const MARK: &[u8] = b"PV";

const CLAIMS: usize = 4;
const VOLUMES: usize = 4;

pub(super) fn add(History { setup, moves: plain }: History, mut dice: Dice<'_>) -> History {
    let mut opening =
        Vec::from_iter((0..2).map(|class| StorageMove::CreateClass { class, zone: None }));
    opening.extend((0..dice.below(VOLUMES + 1)).map(|slot| dice.volume(slot)));
    opening.extend((0..CLAIMS as Slot).map(|slot| dice.claim(slot)));
    let mut moves = Vec::from_iter(opening.into_iter().map(Move::Storage));
    for mut step in plain.into_iter().take(MAX_MOVES / 2) {
        match &mut step {
            Move::CreatePod(_, traits) => {
                traits.extend((0..dice.among(&[1, 1, 0, 2])).map(|_| dice.volume_trait()))
            }
            _ if dice.flip() => moves.push(dice.storage_fault()),
            _ => moves.push(Move::Storage(dice.storage_move())),
        }
        moves.push(step);
    }
    History { setup: Setup { storage: true, ..setup }, moves }
}

impl Dice<'_> {
    fn volume_trait(&mut self) -> PodTrait {
        match self.below(8) {
            7 => PodTrait::Disk { read_only: self.flip() },
            _ => PodTrait::Claim(self.below(CLAIMS / 2)),
        }
    }

    fn claim(&mut self, slot: Slot) -> StorageMove {
        let class = self.among(&[0, 1, 1, 0, 1, 1, 0, 2]);
        StorageMove::CreateClaim { slot, class, size: self.size(), for_one_pod: self.below(6) == 5 }
    }

    fn volume(&mut self, slot: Slot) -> StorageMove {
        StorageMove::CreateVolume {
            slot,
            class: self.among(&[0, 0, 0, 1]),
            size: self.size() + 1,
            on: self.flip().then(|| self.node()),
            meant_for: (self.below(8) == 7).then(|| self.below(CLAIMS)),
        }
    }

    fn size(&mut self) -> u8 {
        1 + self.below(3)
    }

    fn storage_move(&mut self) -> StorageMove {
        let (claim, volume) = (self.below(CLAIMS), self.below(VOLUMES));
        match self.below(24) {
            0..6 => self.claim(claim),
            6..10 => self.volume(volume),
            10 => StorageMove::TerminateClaim(claim),
            11 => StorageMove::TouchClaim(claim),
            12 => StorageMove::DeleteClaim(claim),
            13 => StorageMove::TouchVolume(volume),
            14 => StorageMove::DeleteVolume(volume),
            15 => StorageMove::CreateClass {
                class: self.below(3),
                zone: self.flip().then(|| self.below(2)),
            },
            16 => StorageMove::DeleteClass(self.among(&[2, 2, 0, 1])),
            17 | 18 => {
                StorageMove::Limit(self.node(), self.among(&[None, Some(1), Some(1), Some(2)]))
            }
            19 => StorageMove::ReportCapacity(self.flip()),
            20 => StorageMove::Capacity(self.node(), self.among(&[None, Some(1), Some(3)])),
            21 => StorageMove::Attach(volume, self.flip().then(|| self.node())),
            22 => StorageMove::NextProvision(Mishap::Reschedule),
            _ => StorageMove::NextProvision(Mishap::Elsewhere(self.node())),
        }
    }

    fn storage_fault(&mut self) -> Move {
        let kind = match self.below(4) {
            0 => Kind::STORAGE.get(self.index(Kind::STORAGE.len())).copied(),
            _ => None,
        };
        let kind = kind.unwrap_or_else(|| self.among(&[Kind::Claims, Kind::Volumes]));
        let channel = self.among(&[Channel::Watch(kind), Channel::Controller]);
        match self.below(16) {
            0..4 => Move::Resume(channel),
            4..8 => Move::Stall(channel),
            8 | 9 => Move::Deliver(channel),
            10 => Move::Merge(kind),
            11 => Move::Repeat(kind, self.below(8)),
            12 => Move::Relist(kind, self.below(8)),
            13 | 14 => Move::NextCall(self.fate()),
            _ => Move::Wait { millis: self.among(&[1_000, 5_000, 601_000]) },
        }
    }
}
