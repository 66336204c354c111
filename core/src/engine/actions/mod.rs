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
use crate::bug::Checked;
use crate::si::Fit;
pub use requests::answer;

pub fn decide(task: Task, partition: &Partition, fit: &mut dyn Fit) -> Checked<Decisions> {
    Ok(match task {
        Task::UpdateLimits(id) => smallvec![Op::UpdateLimits(id).into()],
        Task::CheckNomination(ask) => {
            preempt::check_nomination(partition, ask, fit)?.into_iter().collect()
        }
        Task::ReplacePlaceholder(ask) => {
            smallvec![replace::choose_placeholder(partition.ledger(), &ask.allocation, fit)?]
        }
        Task::Recheck(needs) => smallvec![place::search(partition, needs, fit).1],
        Task::Place(class) => place::first_ask(partition, class, fit)?,
        Task::WithdrawScaleUp(ask) => smallvec![place::withdraw_scale_up(partition, ask)?],
        Task::Report(class) => smallvec![place::report(partition, class)?],
        Task::Expire(due, timer) => {
            let mut decisions: Decisions = smallvec![Op::Expire(due, timer.clone()).into()];
            if let Timer::QuotaPreemption(queue) = timer {
                decisions.extend(preempt::down_to_max(partition.ledger(), queue, fit)?);
            }
            decisions
        }
        Task::Retry(class) => retry::stuck_class(partition, class, fit)?,
    })
}
