//! The applications that wait, in the order in which they would be served if nothing changed.

use crate::engine::ledger::AllocationState;
use crate::engine::partition::Partition;
use crate::engine::pending::AskClass;
use crate::engine::room::{Room, earliest_start};
use crate::model::{ApplicationId, Instant};

/// Of one application. Its asks are nearly always alike.
const MOST_ASKS: usize = 32;

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct InLine {
    pub application: ApplicationId,
    /// When the room that is reserved for it frees, if the pods that have it run until their deadlines.
    pub expected_start: Option<Instant>,
}

pub fn line(partition: &Partition) -> Vec<InLine> {
    let (ledger, pending) = (partition.ledger(), partition.pending());
    let first_asks = ledger.applications().iter().filter_map(|(id, application)| {
        let records = application.keys.iter().filter_map(|key| ledger.allocations().get(key));
        let asks = records.filter(|it| it.state == AllocationState::Pending).take(MOST_ASKS);
        let (class, rank) = asks.filter_map(|it| AskClass::of(it)).min_by_key(|(_, it)| *it)?;
        let room = Room::of(partition, &class);
        let holder =
            pending.ask_of(&room.holder, ledger).and_then(|it| it.allocation.application.as_ref());
        let reservation = room.reservation().filter(|_| room.gang.is_some() || holder == Some(id));
        let start = reservation.map(|it| earliest_start(&room, it)).filter(|it| *it > ledger.now());
        let in_line = InLine { application: id.clone(), expected_start: start };
        Some(((pending.place_in_line(&class, ledger)?, rank), in_line))
    });
    let mut all = Vec::from_iter(first_asks);
    all.sort_by(|(a, _), (b, _)| a.cmp(b));
    all.into_iter().map(|(_, it)| it).collect()
}
