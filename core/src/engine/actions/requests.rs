//! What the shim's requests mean for the ledger, and which of them are rejected.

use std::sync::Arc;

use smallvec::smallvec;

use super::rules;
use crate::bug::{Checked, OrBug};
use crate::engine::decision::{Decision, Decisions};
use crate::engine::dry_run::DryRun;
use crate::engine::ledger::AllocationState::{
    self, ChoosingPlaceholder, ForeignNominee, Orphan, Placed,
};
use crate::engine::ledger::{Ledger, Op, PlacedState};
use crate::engine::partition::Partition;
use crate::engine::pending::Update;
use crate::model::{Resources, Text};
use crate::si::{Allocation, Application, PodState, Request, Termination, UNKNOWN_APPLICATION};

pub fn answer(request: Request, partition: &Partition) -> Checked<Decisions> {
    let ledger = partition.ledger();
    let mut decisions: Decisions = smallvec![Update::RetrySoon.into()];
    let last = match request {
        // An application that has no ask yet gives nobody a new chance.
        Request::AddApplication(it) => return Ok(smallvec![admit(it, partition)?]),
        Request::GangTimedOut { .. } => return Ok(Decisions::new()),
        Request::RemoveApplication(id) => {
            let keys = ledger.applications().get(&id).into_iter().flat_map(|it| &it.keys);
            let releases = keys.map(|key| Op::Release(key.clone(), Termination::StoppedByShim));
            decisions.extend(releases.map(Decision::Record));
            Op::RemoveApplication(id).into()
        }
        Request::CreateNode { node, .. } if ledger.nodes().contains_key(&node) => {
            Decision::RejectNode(node, "a node of this name exists".into())
        }
        Request::CreateNode { node, capacity } => Op::AddNode(node, capacity).into(),
        Request::ResizeNode { node, capacity } => Op::ResizeNode(node, capacity).into(),
        Request::DrainNode(node) => Op::SetSchedulable(node, false).into(),
        Request::OpenNode(node) => Op::SetSchedulable(node, true).into(),
        Request::RemoveNode(node) => Op::RemoveNode(node).into(),
        Request::Allocate(allocation) => {
            let asker = allocation.application.as_ref().filter(|_| allocation.node.is_none());
            let varied = asker.filter(|id| !partition.pending().may_share_more_classes(id));
            decisions.extend(varied.map(|id| Op::StopSharingClasses(id.clone()).into()));
            allocate(allocation, ledger)
        }
        Request::Release(release) => Op::Release(release.key, release.termination).into(),
        Request::Reconsider(scope) => Update::Reconsider(scope).into(),
    };
    decisions.push(last);
    Ok(decisions)
}

fn admit(application: Arc<Application>, partition: &Partition) -> Checked<Decision> {
    let ledger = partition.ledger();
    let reject =
        |queue, reason| Ok(Decision::RejectApplication(application.clone(), queue, reason));
    if ledger.applications().contains_key(&application.id) {
        return reject(None, "an application with this id exists".into());
    }
    let add = match rules::place(&application, ledger) {
        Ok(queue) => Decision::Record(Op::AddApplication(application.clone(), queue)),
        Err(reason) => return reject(None, reason),
    };
    let Some(gang) = application.placeholders.as_ref().filter(|_| !application.forced) else {
        return Ok(add);
    };
    // Its placeholders must fit in its queue, whose limits may come from a template or from its own tags.
    let run = DryRun::after(partition, add.clone())?;
    let chain = &run.ledger().applications().get(&application.id).or_bug()?.owner.chain;
    let mut lasting = chain.limits.iter().filter(|it| !it.is_stop());
    match lasting.find_map(|it| it.refusal(&gang.total, None, &Resources::default())) {
        Some(reason) => {
            reject(Some(chain.queue.clone()), Text::message(reason.for_gang(&gang.total)))
        }
        None => Ok(add),
    }
}

fn allocate(sent: Arc<Allocation>, ledger: &Ledger) -> Decision {
    let known = ledger.allocations().get(&sent.key);
    let state = match (known, &sent.node) {
        (Some(known), _) if known.node().is_some() => known.state.clone(),
        (_, Some(node)) => match sent.state {
            PodState::Orphan if sent.application.is_some() => Orphan,
            PodState::Nominated if sent.application.is_none() => ForeignNominee(node.clone()),
            _ => Placed(node.clone(), PlacedState::Active),
        },
        (None, None)
            if ledger
                .released_for(&sent)
                .or_else(|| ledger.placeholders_for(&sent).next())
                .is_some() =>
        {
            ChoosingPlaceholder
        }
        (_, None) => AllocationState::Pending,
    };
    // Of a known key only these can change, and an ask can be given its node.
    let merged = known.map(|known| {
        let node = known.node().or(sent.node.as_ref()).cloned();
        Arc::new(Allocation {
            node,
            resources: sent.resources.clone(),
            member_of: sent.member_of.clone(),
            state: sent.state,
            min_resources: sent.min_resources.clone(),
            active_deadline: sent.active_deadline,
            bound_at: sent.bound_at,
            ..Allocation::clone(&known.allocation)
        })
    });
    let allocation = merged.unwrap_or(sent);
    let Allocation { key, resources, application, node, .. } = allocation.as_ref();
    let is_positive = !resources.is_zero() && resources.iter().all(|(_, amount)| amount >= 0);
    let (applications, nodes) = (ledger.applications(), ledger.nodes());
    let reason = match (application, node) {
        _ if !is_positive => "resources must be positive".into(),
        (Some(id), _) if !applications.contains_key(id) => format!("{UNKNOWN_APPLICATION} {id}"),
        (_, Some(node)) if !nodes.contains_key(node) && state != Orphan => {
            format!("failed to find node {node}")
        }
        (None, None) => "a foreign allocation needs a node".into(),
        _ => return Op::Allocate(allocation, state).into(),
    };
    Decision::RejectAllocation(key.clone(), reason.into())
}
