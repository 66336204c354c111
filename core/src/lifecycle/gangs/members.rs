//! Who is in an application's gang.
//!
//! A *member* is a real pod that declares task groups or names one. The oldest that declares them is the *originator*.

use std::sync::Arc;

use im::{OrdMap, OrdSet};

use crate::lifecycle::pods::{Phase, PodInfo};
use crate::lifecycle::work::PodKey;
use crate::model::{TaskGroups, TaskMetadata, Text, UnixSeconds};
use crate::sign::{Sign, edit, is_default};

#[derive(Clone, Default)]
pub struct Members {
    all: OrdSet<PodKey>,
    declaring: OrdSet<(UnixSeconds, PodKey)>,
    by_group: OrdMap<Text, GroupMembers>,
    /// Placeholders on their way out.
    leaving: usize,
    /// Members with ResourceClaims.
    claiming: usize,
}

#[derive(Clone, Default, PartialEq)]
pub struct GroupMembers {
    pub placeholders: OrdSet<(PlaceholderState, PodKey)>,
    /// Of those.
    pub bound: usize,
    /// Members that are on a node, or may be.
    pub running: usize,
    /// Members that nothing in themselves keeps from being asked for.
    pub active: usize,
    /// Those of them that only a placeholder would keep to the group's constraints, if it has any.
    unconstrained: usize,
    /// Members that hold room themselves, unbound.
    pub placed: usize,
}

/// From the most useful to the least.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum PlaceholderState {
    Bound,
    Placed,
    Unplaced,
    Orphaned,
}

/// What a pod is to its application's gang.
#[derive(Clone, Copy, PartialEq)]
pub enum Membership {
    Member {
        created: UnixSeconds,
        is_active: bool,
        is_placed: bool,
        is_running: bool,
        has_claims: bool,
    },
    Placeholder(PlaceholderState),
    Leaving,
}

impl Membership {
    /// A member that is on its way out is none any more, so a job that is submitted again forms a gang of its own.
    pub fn of(info @ PodInfo { pod, phase, .. }: &PodInfo) -> Option<(&Arc<TaskMetadata>, Self)> {
        let (own, is_leaving) = (info.metadata()?, pod.terminating || info.removal.is_some());
        let (is_active, is_running) = (phase.needs_application(), phase.is_running());
        let membership = match own.is_placeholder {
            true if is_leaving => Self::Leaving,
            true => Self::Placeholder(match phase {
                Phase::Bound(_) => PlaceholderState::Bound,
                Phase::Orphan(_) => PlaceholderState::Orphaned,
                _ if phase.node().is_some() => PlaceholderState::Placed,
                _ => PlaceholderState::Unplaced,
            }),
            false if is_leaving || !own.is_in_task_group() => return None,
            false => Self::Member {
                created: pod.created,
                is_active,
                is_placed: matches!(phase, Phase::WaitingOnPermit(..)),
                is_running,
                has_claims: pod.needs_resource_claims(),
            },
        };
        Some((own, membership))
    }
}

impl Members {
    pub fn is_empty(&self) -> bool {
        self.all.is_empty() && self.by_group.is_empty() && self.leaving == 0
    }

    pub fn all(&self) -> &OrdSet<PodKey> {
        &self.all
    }

    pub fn by_group(&self) -> &OrdMap<Text, GroupMembers> {
        &self.by_group
    }

    pub fn has_leaving_placeholders(&self) -> bool {
        self.leaving > 0
    }

    pub fn have_claims(&self) -> bool {
        self.claiming > 0
    }

    pub fn originator(&self) -> Option<PodKey> {
        self.declaring.get_min().map(|(_, key)| *key)
    }

    pub fn has_started(&self) -> bool {
        self.by_group.values().any(|group| group.running > 0)
    }

    pub fn best_placeholder(&self) -> Option<PlaceholderState> {
        self.by_group.values().filter_map(|group| Some(group.placeholders.get_min()?.0)).min()
    }

    /// Whether `count` gives at least its size for every group.
    pub fn fill(&self, wanted: &TaskGroups, count: fn(&GroupMembers) -> usize) -> bool {
        let count = |group| self.by_group.get(group).map_or(0, count);
        wanted.groups.iter().all(|group| count(&group.name) >= group.size as usize)
    }

    pub fn total(&self, count: fn(&GroupMembers) -> usize) -> usize {
        self.by_group.values().map(count).sum()
    }

    /// Whether any choice of as many members as the gang needs would fill its groups, on nodes that suit those.
    /// An engine knows only that number.
    pub fn are_enough_for(&self, wanted: &TaskGroups) -> bool {
        let active = self.total(|it| it.active);
        let is_one_group = matches!(&wanted.groups[..], [only]
            if self.by_group.get(&only.name).is_some_and(|it| it.active == active));
        let mut constrained = wanted.groups.iter().filter(|it| it.is_constrained);
        constrained.all(|it| self.by_group.get(&it.name).is_none_or(|it| it.unconstrained == 0))
            && self.fill(wanted, |it| it.active)
            && (is_one_group || active == wanted.size() as usize)
    }

    pub fn count(&mut self, key: PodKey, own: &TaskMetadata, membership: Membership, sign: Sign) {
        edit(&mut self.by_group, &own.task_group, is_default, |group| match membership {
            Membership::Member { created, is_active, is_placed, is_running, has_claims } => {
                sign.add(&mut self.claiming, &has_claims.into());
                sign.insert(&mut self.all, &key);
                if own.task_groups.is_some() {
                    sign.insert(&mut self.declaring, &(created, key));
                }
                sign.add(&mut group.active, &is_active.into());
                let is_unconstrained = is_active && !own.has_constraints_of_group;
                sign.add(&mut group.unconstrained, &is_unconstrained.into());
                sign.add(&mut group.placed, &is_placed.into());
                sign.add(&mut group.running, &is_running.into());
            }
            Membership::Placeholder(state) => {
                sign.insert(&mut group.placeholders, &(state, key));
                sign.add(&mut group.bound, &(state == PlaceholderState::Bound).into());
            }
            Membership::Leaving => sign.add(&mut self.leaving, &1),
        });
    }
}
