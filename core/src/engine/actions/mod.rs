//! The scheduling rules. An action holds no state: it reads the partition, asks about fit, and returns decisions.

mod gang;
mod place;
mod preempt;
mod replace;
mod requests;
mod reserve;
mod retry;
mod rules;

use smallvec::smallvec;

use super::decision::Decisions;
use super::ledger::{Op, Timer};
use super::partition::Partition;
use super::pending::Task;
use super::room::Room;
use crate::bug::Checked;
use crate::si::Fit;
pub use preempt::why_not;
pub use requests::answer;

pub fn decide(task: Task, partition: &Partition, fit: &mut dyn Fit) -> Checked<Decisions> {
    let ledger = partition.ledger();
    let only = match task {
        Task::UpdateLimits(id) => Op::UpdateLimits(id).into(),
        Task::CheckNomination(ask) => {
            return preempt::check_nomination(partition, ask, fit).map(Decisions::from_iter);
        }
        Task::ReplacePlaceholder(ask) => replace::placeholder(ledger, &ask.allocation, fit)?,
        Task::Recheck(needs) => place::recheck(partition, needs, fit),
        Task::Place(class) => return place::first_ask(&Room::of(partition, &class), fit),
        Task::WithdrawScaleUp(ask) => place::withdraw_scale_up(partition, ask)?,
        Task::Report(class) => place::report(partition, class)?,
        Task::Expire(due, Timer::QuotaPreemption(queue)) => {
            let mut decisions = preempt::down_to_max(ledger, queue.clone(), fit)?;
            decisions.insert(0, Op::Expire(due, Timer::QuotaPreemption(queue)).into());
            return Ok(decisions);
        }
        Task::Expire(due, timer) => Op::Expire(due, timer).into(),
        Task::Retry(class) => return retry::stuck(&Room::of(partition, &class), fit),
    };
    Ok(smallvec![only])
}
