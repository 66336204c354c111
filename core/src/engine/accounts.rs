//! Limits. A queue's max, a user's limit and a group's are each an *account*, and are all enforced alike.

use std::sync::Arc;

use im::{OrdMap, OrdSet};

use super::config::policy::{ANYONE, Max, QueuePolicy, groups_of};
use super::lane::{Age, Rank};
use super::order::Lift;
use super::queues::Queues;
use crate::model::{Amount, QueuePath, ResourceName, Resources, User, narrow};
use crate::si::{AllocationKey, LimitOwner, PendingReason};

/// A new ceiling makes a new account, so that a reload needs no path of its own.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Account {
    pub queue: QueuePath,
    pub holder: LimitOwner,
    pub ceiling: Arc<Max>,
}

/// All that the policy puts between an application's asks and the nodes.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Gate {
    pub queue: QueuePath,
    /// From the leaf up.
    pub accounts: Vec<Account>,
    /// The application does not run yet, and some account limits how many do.
    pub needs_slot: bool,
    pub lift: Lift,
}

impl Gate {
    pub fn new(queues: &Queues, leaf: &QueuePath, user: &User, is_running: bool) -> Self {
        let policies = || queues.lineage(leaf).map(|(path, queue)| (path, queue.policy.as_ref()));
        let is_member = |group| groups_of(user).contains(group);
        let mut groups = policies().flat_map(|(_, policy)| &policy.group_limits);
        let group = groups.find(|(group, _)| group.as_str() == ANYONE || is_member(group));
        let group = group.map(|(group, _)| group);
        let ceilings = |policy: &QueuePolicy| {
            let users = &policy.user_limits;
            let of_user = users.get(&user.name).or_else(|| users.get(&ANYONE.into()));
            let of_group = policy.group_limits.iter().find(|(name, _)| Some(name) == group);
            [
                (*policy.ceiling != Max::default())
                    .then(|| (LimitOwner::Queue, policy.ceiling.clone())),
                of_user.map(|ceiling| (LimitOwner::User(user.name.clone()), ceiling.clone())),
                of_group.map(|(name, ceiling)| (LimitOwner::Group(name.clone()), ceiling.clone())),
            ]
        };
        let mut accounts = Vec::new();
        for (path, policy) in policies() {
            let limited = ceilings(policy).into_iter().flatten();
            accounts.extend(limited.map(|(holder, ceiling)| Account {
                queue: path.clone(),
                holder,
                ceiling,
            }));
        }
        let is_counted = accounts.iter().any(|account| account.ceiling.applications.is_some());
        Self {
            queue: leaf.clone(),
            accounts,
            needs_slot: is_counted && !is_running,
            lift: Lift::to_root(queues, leaf),
        }
    }

    /// The ceiling that a gang of this size would pass even if nothing else ran.
    pub fn never_takes(&self, size: &Resources) -> Option<PendingReason> {
        self.accounts.iter().find_map(|Account { queue, holder, ceiling }| {
            let (resource, max) =
                ceiling.resources.iter().find(|(it, max)| size.get(it) > **max)?;
            let (queue, holder, size) = (queue.clone(), holder.clone(), narrow(size.get(resource)));
            Some(PendingReason::Gang {
                queue,
                holder,
                resource: resource.clone(),
                max: narrow(*max),
                size,
            })
        })
    }
}

#[derive(Clone, Default)]
pub(super) struct Accounts {
    /// Of those that have any.
    usage: OrdMap<Account, Usage>,
    /// Accounts whose promises may have passed their ceiling.
    strained: OrdSet<Account>,
}

#[derive(Clone, Default)]
pub(super) struct Usage {
    pub allocated: Resources,
    /// For preemptors whose victims are still there.
    pub kept: Resources,
    pub running: u64,
    /// The asks that were reported as short of nodes only. An autoscaler buys nodes for each, so together they must
    /// stay within the headroom.
    promises: OrdMap<Rank, (AllocationKey, Resources)>,
    promised: Resources,
    /// The applications that need a slot, with how many promises each has.
    starters: OrdMap<Age, usize>,
}

/// What counts against a ceiling. Each counts all that the one before it does.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Counting {
    Allocations,
    Kept,
    /// With the application that asks, which may have a slot promised already.
    Promises(Age),
}

impl Usage {
    fn is_empty(&self) -> bool {
        self.running == 0
            && self.promises.is_empty()
            && self.allocated.is_zero()
            && self.kept.is_zero()
    }

    fn taken(&self, resource: &ResourceName, counting: Counting) -> Amount {
        let kept = if counting >= Counting::Kept { self.kept.get(resource) } else { 0 };
        let promised = if counting > Counting::Kept { self.promised.get(resource) } else { 0 };
        self.allocated.get(resource) + kept + promised
    }

    fn other_slots(&self, counting: Counting) -> u64 {
        let Counting::Promises(own) = counting else { return self.running };
        self.running + self.starters.len() as u64 - u64::from(self.starters.contains_key(&own))
    }

    /// The last promise in order that adds to an excess.
    fn broken_promise(&self, ceiling: &Max) -> Option<&AllocationKey> {
        let everything = Counting::Promises(Age::default());
        let mut promises = self.promises.iter().rev();
        let exceeded = ceiling.resources.iter().find(|(resource, max)| {
            self.promised.get(resource) > 0 && self.taken(resource, everything) > **max
        });
        let slots = self.running + self.starters.len() as u64;
        let broken = match exceeded {
            Some((resource, _)) => promises.find(|(_, (_, request))| request.get(resource) > 0),
            None if ceiling.applications.is_some_and(|max| slots > max) => {
                let (youngest, _) = self.starters.get_max()?;
                promises.find(|(rank, _)| rank.application == *youngest)
            }
            None => None,
        };
        broken.map(|(_, (key, _))| key)
    }
}

impl Accounts {
    pub fn is_empty(&self) -> bool {
        self.usage.is_empty() && self.strained.is_empty()
    }

    /// Each limit that an ask would pass, from the leaf up.
    pub fn shortages<'a>(
        &'a self,
        gate: &'a Gate,
        request: &'a Resources,
        counting: Counting,
    ) -> impl Iterator<Item = (&'a Account, PendingReason)> {
        gate.accounts.iter().filter_map(move |account| {
            let usage = self.usage.get(account);
            let (queue, holder) = (|| account.queue.clone(), || account.holder.clone());
            let slots = usage.map_or(0, |usage| usage.other_slots(counting));
            if let Some(max) = account.ceiling.applications
                && gate.needs_slot
                && slots >= max
            {
                let shortage =
                    PendingReason::Applications { queue: queue(), holder: holder(), max };
                return Some((account, shortage));
            }
            account.ceiling.resources.iter().find_map(|(resource, max)| {
                let taken = usage.map_or(0, |usage| usage.taken(resource, counting));
                let lacking = taken + request.get(resource) - max;
                (request.get(resource) > 0 && lacking > 0).then(|| {
                    let (resource, max, lacking) =
                        (resource.clone(), narrow(*max), narrow(lacking));
                    let quota = PendingReason::Quota {
                        queue: queue(),
                        holder: holder(),
                        resource,
                        max,
                        lacking,
                    };
                    (account, quota)
                })
            })
        })
    }

    pub fn edit(&mut self, gate: &Gate, edit: impl Fn(&mut Usage)) {
        for account in &gate.accounts {
            let usage = self.usage.entry(account.clone()).or_default();
            edit(usage);
            if usage.broken_promise(&account.ceiling).is_some() {
                self.strained.insert(account.clone());
            } else if usage.is_empty() {
                self.usage.remove(account);
            }
        }
    }

    pub fn promise(&mut self, gate: &Gate, rank: Rank, key: &AllocationKey, request: &Resources) {
        self.edit(gate, |usage| {
            usage.promises.insert(rank, (key.clone(), request.clone()));
            usage.promised += request;
            if gate.needs_slot {
                count_in(&mut usage.starters, rank.application);
            }
        });
    }

    pub fn withdraw(&mut self, gate: &Gate, rank: Rank) {
        self.edit(gate, |usage| {
            if let Some((_, request)) = usage.promises.remove(&rank) {
                usage.promised -= &request;
                count_out(&mut usage.starters, &rank.application);
            }
        });
    }

    pub fn is_strained(&self) -> bool {
        !self.strained.is_empty()
    }

    /// A promise that its account can no longer keep.
    pub fn next_broken_promise(&mut self) -> Option<AllocationKey> {
        let account = self.strained.get_min()?;
        let usage = self.usage.get(account);
        let broken = usage.and_then(|usage| usage.broken_promise(&account.ceiling)).cloned();
        if broken.is_none() {
            self.strained.remove_min();
        }
        broken
    }
}

/// Adds one to a multiset.
pub(super) fn count_in<T: Ord + Clone>(counts: &mut OrdMap<T, usize>, item: T) {
    *counts.entry(item).or_default() += 1;
}

pub(super) fn count_out<T: Ord + Clone>(counts: &mut OrdMap<T, usize>, item: &T) {
    match counts.get_mut(item) {
        Some(count) if *count > 1 => *count -= 1,
        _ => drop(counts.remove(item)),
    }
}
