//! The one place where the types of [`alicorn_core::si`] become protobuf messages, and back.
//!
//! Reading never fails: what cannot be understood is refused or passed over, one item at a time.

mod companion;
mod items;
mod questions;
mod replies;
mod requests;
#[cfg(test)]
mod tests;

use alicorn_core::model::{ApplicationId, Resources};
use alicorn_core::si::{AllocationKey, Release, Termination};
use prost::Message;

use super::proto::si;
pub(super) use companion::{FromEngine, FromShim, StreamCounts};
pub(super) use questions::Answer;
pub(crate) use questions::Question;
pub(super) use replies::{ReplyBatch, ReplyItem, pack_replies};
pub(super) use requests::{RequestBatch, RequestItem, pack_requests};

const PARTITION: &str = "default";

/// The most items to take from a queue for one round of messages.
pub(super) const BATCH_ITEMS: usize = 1024;
/// A quarter of gRPC's usual limit, which a peer may not have raised.
const BATCH_BYTES: usize = 1 << 20;

/// Packs items into few messages, from which they are read in the same order.
///
/// A message has a list for each kind of item. `list` says which an item goes in, counting in the order of reading.
fn pack<T, M: Message>(items: &[T], list: fn(&T) -> u8, write: impl Fn(&[T]) -> M) -> Vec<M> {
    let mut runs: Vec<_> = items.chunk_by(|first, next| list(first) <= list(next)).rev().collect();
    let mut messages = Vec::new();
    while let Some(run) = runs.pop() {
        let message = write(run);
        if run.len() > 1 && message.encoded_len() > BATCH_BYTES {
            let (first, second) = run.split_at(run.len() / 2);
            runs.extend([second, first]);
        } else {
            messages.push(message);
        }
    }
    messages
}

/// Another shim's key may be any text. Whatever it is, the result is spelt exactly the same.
fn read_key(text: &str) -> AllocationKey {
    let split = text.rsplit_once('.').and_then(|(pod, suffix)| {
        let round = suffix.parse::<u32>().ok()?;
        (round > 0 && round.to_string() == suffix).then_some((pod, round))
    });
    let (pod, round) = split.unwrap_or((text, 0));
    AllocationKey { pod: pod.into(), round }
}

fn write_resources(resources: &Resources) -> Option<si::Resource> {
    let quantities = resources.iter().map(|(name, amount)| {
        let value = amount.clamp(i64::MIN.into(), i64::MAX.into()) as i64;
        (name.to_string(), si::Quantity { value })
    });
    Some(si::Resource { resources: quantities.collect() })
}

fn read_resources(resource: Option<si::Resource>) -> Resources {
    let quantities = resource.unwrap_or_default().resources.into_iter();
    quantities.map(|(name, quantity)| (name, quantity.value)).collect()
}

fn write_release(release: &Release) -> si::AllocationRelease {
    let termination = match release.termination {
        Termination::Timeout => si::TerminationType::Timeout,
        Termination::Preempted => si::TerminationType::PreemptedByScheduler,
        Termination::PlaceholderReplaced => si::TerminationType::PlaceholderReplaced,
        Termination::StoppedByShim | _ => si::TerminationType::StoppedByRm,
    };
    si::AllocationRelease {
        partition_name: PARTITION.into(),
        application_id: text_or_empty(release.application.as_ref()),
        termination_type: termination.into(),
        message: release.message.to_string(),
        allocation_key: release.key.to_string(),
    }
}

/// An unknown type counts as a plain stop, as in Apache's core. That is the one which evicts no pod.
fn read_release(release: si::AllocationRelease) -> Release {
    let termination = match release.termination_type() {
        si::TerminationType::Timeout => Termination::Timeout,
        si::TerminationType::PreemptedByScheduler => Termination::Preempted,
        si::TerminationType::PlaceholderReplaced => Termination::PlaceholderReplaced,
        si::TerminationType::StoppedByRm | si::TerminationType::UnknownTerminationType => {
            Termination::StoppedByShim
        }
    };
    Release {
        key: read_key(&release.allocation_key),
        application: unless_empty::<ApplicationId>(release.application_id),
        termination,
        message: release.message.into(),
    }
}

fn text_or_empty(name: Option<&impl ToString>) -> String {
    name.map(ToString::to_string).unwrap_or_default()
}

fn unless_empty<T: From<String>>(text: String) -> Option<T> {
    (!text.is_empty()).then(|| text.into())
}
