//! Describes the outdated nodes for the index of candidates.

use std::collections::{BTreeMap, BTreeSet};

use smallvec::smallvec;

use super::victims::Candidate;
use crate::bug::{Checked, OrBug};
use crate::engine::decision::{Decision, Decisions, VictimReason};
use crate::engine::filters::Filters;
use crate::engine::partition::Partition;
use crate::engine::pending::{CandidateGroup, NodeCandidates, Premise, Source, Update};
use crate::engine::slice::{Halt, Indexing, Pausable};
use crate::meter::Visit;
use crate::model::{NodeName, Text};

/// Pauses the task for [`update_index`], unless that has been done or has nothing to do.
pub fn require_index(partition: &Partition, fit: &mut Filters<'_>) -> Pausable {
    let index = partition.pending().candidates();
    let is_current =
        index.outdated().is_empty() && index.budget_changes() == fit.shim().budget_changes();
    if is_current || *fit.slice.indexing() == Indexing::Done {
        fit.slice.set_indexing(Indexing::Done);
        return Ok(());
    }
    fit.slice.set_indexing(Indexing::From(NodeName::default()));
    Err(Halt::Pause)
}

/// One slice of it, if the task has asked for that.
pub fn update_index(partition: &Partition, fit: &mut Filters<'_>) -> Checked<Decisions> {
    let (index, mut decisions) = (partition.pending().candidates(), Decisions::new());
    let Indexing::From(first) = fit.slice.indexing().clone() else { return Ok(decisions) };
    let budget_changes = fit.shim().budget_changes();
    if first == NodeName::default() && index.budget_changes() != budget_changes {
        return Ok(smallvec![Update::BudgetChanges(budget_changes).into()]);
    }
    fit.slice.set_indexing(Indexing::Done);
    for node in index.outdated().range(first..) {
        if !decisions.is_empty() && fit.slice.pause_if_over().is_err() {
            fit.slice.set_indexing(Indexing::From(node.clone()));
            break;
        }
        decisions.push(describe(node, partition, &BTreeSet::new(), fit)?);
        fit.slice.note_advance();
    }
    Ok(decisions)
}

/// The gangs in `short` are taken to have lost a member already.
pub fn describe(
    name: &NodeName,
    partition: &Partition,
    short: &BTreeSet<Text>,
    fit: &mut Filters<'_>,
) -> Checked<Decision> {
    let (ledger, gangs) = (partition.ledger(), partition.pending().gangs());
    let node = ledger.nodes().get(name).or_bug()?;
    fit.slice.charge(Visit::Change, 1);
    fit.slice.charge(Visit::Pod, node.allocations.len());
    let (mut found, mut premises) = (Vec::new(), BTreeSet::new());
    for candidate in node.allocations.values().filter_map(|it| Candidate::of(it, ledger)) {
        let (pod, leaf) = (candidate.allocation, &candidate.chain.queue);
        if let Some(gang) = pod.gang.as_ref().filter(|it| gangs.is_partial(&it.name)) {
            found.push((
                candidate.free(VictimReason::GivesWay).as_group(fit),
                Source::Gang(gang.name.clone()),
            ));
        }
        let has_rivals = candidate.chain.options.preempts_within_queue == Some(true);
        if !has_rivals && !ledger.queues().get(leaf).or_bug()?.has_surplus() {
            premises.insert(Premise::NoSurplus(leaf.clone()));
            continue;
        }
        let group = candidate.given_that(|gang| short.contains(gang)).as_group(fit);
        if let Some(gang) = &pod.member_of {
            let members = ledger.members_of(&gang.name).cmp(&(gang.size as usize));
            premises.insert(Premise::Gang(gang.name.clone(), members));
        }
        let first = pod.application.as_ref().filter(|_| group.alone.originators > 0);
        premises.extend(first.cloned().map(Premise::HasDependents));
        premises.extend((group.alone.over_budget > 0).then_some(Premise::OverBudget));
        found.push((group, Source::Leaf(leaf.clone(), pod.priority)));
    }
    let groups = merge_alike(found);
    let all = groups.iter().map(|(group, _)| group.clone()).reduce(|all, group| all.merge(&group));
    let candidates =
        NodeCandidates { has_none: groups.is_empty(), room: node.expected(), groups, all };
    Ok(Update::Described(name.clone(), candidates.into(), premises).into())
}

/// The cheapest first.
pub fn merge_alike<T: Ord>(
    all: impl IntoIterator<Item = (CandidateGroup, T)>,
) -> Vec<(CandidateGroup, T)> {
    let mut merged = BTreeMap::<_, CandidateGroup>::new();
    for (group, source) in all {
        merged
            .entry((group.alone, source))
            .and_modify(|it| *it = it.merge(&group))
            .or_insert(group);
    }
    merged.into_iter().map(|((_, source), group)| (group, source)).collect()
}
