//! The scheduling rules. An action holds no state: it reads the partition, asks about fit, and returns decisions.

mod gang;
mod place;
mod preempt;
mod prefer;
mod replace;
mod requests;
mod reserve;
mod retry;
mod rules;

use smallvec::smallvec;

use super::decision::Decisions;
use super::filters::Filters;
use super::ledger::{Op, Timer};
use super::partition::Partition;
use super::pending::{AskClass, Task, Update};
use super::room::Room;
use super::slice::{Halt, Indexing, Pausable};
use crate::bug::Checked;
use crate::meter::Meter;
pub use preempt::why_not;
pub use requests::answer;
pub use rules::would_move;

type Action = fn(&Room<'_>, &mut Filters<'_>) -> Pausable<Decisions>;

/// `meter` gets the work that is not charged through `fit`.
pub fn decide(
    task: Task,
    partition: &Partition,
    fit: &mut Filters<'_>,
    meter: &mut Meter,
) -> Checked<Decisions> {
    let ledger = partition.ledger();
    let mut in_slices = |class: AskClass, progress, action: Action, paused: fn(_, _) -> Update| {
        let room = Room::of(partition, &class);
        fit.slice.resume(progress);
        let is_indexing = matches!(fit.slice.indexing(), Indexing::From(_));
        let outcome = if is_indexing { Err(Halt::Pause) } else { action(&room, fit) };
        *meter += room.meter();
        match outcome {
            Ok(decisions) => Ok(decisions),
            Err(Halt::Bug(bug)) => Err(bug),
            Err(Halt::Pause) => {
                let mut decisions = preempt::update_index(partition, fit)?;
                decisions.push(paused(class.clone(), fit.slice.take_progress()).into());
                Ok(decisions)
            }
        }
    };
    let only = match task {
        Task::UpdateLimits(id) => Op::UpdateLimits(id).into(),
        Task::CheckNomination(ask) => {
            return preempt::check_nomination(partition, ask, fit).map(Decisions::from_iter);
        }
        Task::ReplacePlaceholder(ask) => replace::placeholder(ledger, &ask.allocation, fit)?,
        Task::Recheck(needs) => place::recheck(partition, needs, fit),
        Task::Place(class, progress) => {
            return in_slices(class, progress, place::first_ask, Update::PlacementPaused);
        }
        Task::WithdrawScaleUp(ask) => place::withdraw_scale_up(partition, ask)?,
        Task::Report(class) => place::report(partition, class, meter)?,
        Task::PreemptOverMax(progress) => return preempt::preempt_over_max(ledger, progress, fit),
        Task::Expire(due, Timer::QuotaPreemption(queue)) => {
            let mut decisions = preempt::down_to_max(ledger, queue.clone(), fit)?;
            decisions.insert(0, Op::Expire(due, Timer::QuotaPreemption(queue)).into());
            return Ok(decisions);
        }
        Task::Expire(due, Timer::BrokenGang(gang, since)) => {
            let mut decisions = preempt::evict_survivors(partition, gang.clone(), since, fit);
            decisions.insert(0, Op::Expire(due, Timer::BrokenGang(gang, since)).into());
            return Ok(decisions);
        }
        Task::Expire(due, timer) => Op::Expire(due, timer).into(),
        Task::Retry(class, progress) => {
            return in_slices(class, progress, retry::stuck, Update::RetryPaused);
        }
    };
    Ok(smallvec![only])
}
