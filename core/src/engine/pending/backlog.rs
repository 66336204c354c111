//! Pending asks, arranged so that the next one to try is at hand and those that cannot fit cost nothing.
//!
//! A [class](AskClass) sleeps as a whole, until a node improves or the limit that holds it gains headroom.

use std::ops::Bound::{Excluded, Unbounded};
use std::sync::Arc;

use im::{OrdMap, OrdSet};

use super::class::{
    Activity, ApplicationRank, AskClass, AskRank, Asks, ClassStatus, Reported, Requirements,
    SortKey,
};
use super::held::Held;
use super::nodes::{NodeSearch, SortedNodes, Version};
use crate::bug::{Checked, OrBug};
use crate::engine::ledger::{Age, Ledger, Limit};
use crate::meter::Meter;
use crate::model::{Instant, QueuePath, Resources, Text};
use crate::si::{AllocationKey, FitClass};
use crate::sign::{Sign, edit, take_first};

/// Bounds [`Backlog::idle_searches`], which nothing else empties.
const MOST_IDLE_SEARCHES: usize = 256;

type Needs = Arc<Requirements>;

#[derive(Clone, Default)]
pub struct Backlog {
    classes: OrdMap<AskClass, Asks>,
    /// Classes with the same requirements share one search.
    searches: OrdMap<Needs, (NodeSearch, OrdSet<AskClass>)>,
    /// Of requirements that no ask has now. Asks mostly come one by one, each placed before the next.
    idle_searches: OrdMap<Needs, NodeSearch>,
    ready: OrdMap<QueuePath, OrdMap<SortKey, AskClass>>,
    /// Of the applications that have classes of their own. Only the first of each is in `ready`.
    own_classes: OrdMap<Age, OwnClasses>,
    /// Those of the ready classes that may be replacements in a running gang.
    joining: OrdMap<AskRank, AskClass>,
    reporting: OrdMap<AskRank, AskClass>,
    asleep: OrdMap<AskRank, AskClass>,
    /// By [`ClassStatus::retry_at`], and then by their first ask.
    retries: OrdMap<(Instant, AskRank), AskClass>,
    held: Held,
    /// Requirements that no node meets.
    unschedulable: OrdSet<Needs>,
    /// None of them needs less of any resource.
    least_unschedulable: Resources,
    /// Classes to be made ready, one per unit of work.
    waking: im::Vector<OrdSet<AskClass>>,
    /// The node improvement that the latest pass over `unschedulable` covers, and what that pass checks next.
    rechecked: Version,
    recheck: Option<Needs>,
    /// Queues whose [`Self::next_priority`] has changed.
    changed_queues: Vec<QueuePath>,
}

/// Their asks do not carry the application's rank, so that a change of it is one move.
#[derive(Clone, Default)]
struct OwnClasses {
    rank: ApplicationRank,
    count: usize,
    ready: OrdMap<AskRank, AskClass>,
}

impl OwnClasses {
    fn first(&self) -> Option<(SortKey, AskClass)> {
        self.ready.get_min().map(|(rank, class)| ((self.rank.clone(), *rank), class.clone()))
    }
}

impl Backlog {
    pub fn is_empty(&self) -> bool {
        self.classes.is_empty()
            && self.searches.is_empty()
            && self.held.is_empty()
            && self.unschedulable.is_empty()
            && self.asleep.is_empty()
            && self.retries.is_empty()
            && self.joining.is_empty()
            && self.own_classes.is_empty()
            && !self.has_awake_classes()
    }

    pub fn asks(&self, class: &AskClass) -> Option<&Asks> {
        self.classes.get(class)
    }

    pub fn head(&self, class: &AskClass) -> Option<&AllocationKey> {
        Some(self.asks(class)?.head()?.1)
    }

    /// Of its first ask, within its queue.
    pub fn first_place(&self, class: &AskClass) -> Option<SortKey> {
        let (shared, rank) = self.asks(class)?.head()?.0;
        let own = class.application.and_then(|it| self.own_classes.get(&it));
        Some((own.map_or(shared, |own| own.rank.clone()), rank))
    }

    /// How far the search for a node has come.
    pub fn search(&self, needs: &Requirements) -> NodeSearch {
        self.searches.get(needs).map(|(search, _)| search.clone()).unwrap_or_default()
    }

    pub fn is_unschedulable(&self, needs: &Requirements) -> bool {
        self.unschedulable.contains(needs)
    }

    pub fn ready(&self) -> &OrdMap<QueuePath, OrdMap<SortKey, AskClass>> {
        &self.ready
    }

    /// Of the ask that is tried next among the queue's own, if it has a ready one.
    pub fn next_priority(&self, queue: &QueuePath) -> Option<i32> {
        self.ready.get(queue)?.get_min().map(|((_, rank), _)| rank.priority.0)
    }

    /// Whether anything but this gang is still to be tried, or has just failed.
    pub fn is_awake_outside(&self, gang: &Option<Text>) -> bool {
        self.ready
            .values()
            .flat_map(OrdMap::values)
            .chain(self.reporting.values())
            .chain(self.own_classes.values().flat_map(|own| own.ready.values()))
            .any(|class| class.gang != *gang)
    }

    /// The first ready class that replaces a member of a running gang.
    pub fn first_replacement(&mut self, ledger: &Ledger) -> Option<AskClass> {
        while let Some((rank, class)) = self.joining.get_min().cloned() {
            if class.is_replacement(ledger) {
                return Some(class);
            }
            self.joining.remove(&rank);
        }
        None
    }

    pub fn first_reporting(&self) -> Option<&AskClass> {
        self.reporting.get_min().map(|(_, class)| class)
    }

    pub fn asleep(&self) -> &OrdMap<AskRank, AskClass> {
        &self.asleep
    }

    pub fn first_retry(&self) -> Option<(Instant, &AskClass)> {
        self.retries.get_min().map(|((due, _), class)| (*due, class))
    }

    pub fn has_awake_classes(&self) -> bool {
        !self.ready.is_empty() || !self.reporting.is_empty()
    }

    /// Whether some class may have to be woken. That comes before any placement, or a later ask would get there first.
    pub fn is_waking(&self, latest_improvement: Version) -> bool {
        !self.waking.is_empty()
            || self.recheck.is_some()
            || (self.rechecked < latest_improvement && !self.unschedulable.is_empty())
    }

    /// Wakes one class, or returns requirements to be checked against the nodes that have improved.
    pub fn wake_next(&mut self, nodes: &SortedNodes, meter: &mut Meter) -> Option<Needs> {
        if let Some(class) = take_first(&mut self.waking) {
            self.set_activity(&class, Activity::Ready, None);
        } else if let Some(needs) = self.recheck.take() {
            let mut later = self.unschedulable.range::<_, Needs>((Excluded(&needs), Unbounded));
            self.recheck = later.next().cloned();
            // Its last ask may have gone meanwhile.
            return self.searches.contains_key(&needs).then_some(needs);
        } else {
            let may_help =
                nodes.has_changed_with_room(self.rechecked, &self.least_unschedulable, meter);
            self.rechecked = nodes.latest_improvement();
            self.recheck = self.unschedulable.get_min().filter(|_| may_help).cloned();
        }
        None
    }

    pub fn add(&mut self, class: &AskClass, place: SortKey, ask: AllocationKey) {
        if !self.classes.contains_key(class) {
            self.classes.insert(class.clone(), Asks::default());
            let (_, sharing) = self.searches.entry(class.needs.clone()).or_insert_with(|| {
                (self.idle_searches.remove(&class.needs).unwrap_or_default(), OrdSet::new())
            });
            sharing.insert(class.clone());
            if let Some(application) = class.application {
                self.edit_own(application, |own| {
                    (own.rank, own.count) = (place.0.clone(), own.count + 1)
                });
            }
        }
        self.edit(class, |asks| asks.add(within(class, place), ask));
    }

    /// Returns what was last reported of the ask.
    pub fn remove(&mut self, class: &AskClass, place: SortKey) -> Option<Reported> {
        self.edit(class, |asks| asks.remove(&within(class, place)))?
    }

    pub fn rerank_own_classes(&mut self, rank: &ApplicationRank) {
        if self.own_classes.contains_key(&rank.age) {
            self.edit_own(rank.age, |own| own.rank = rank.clone());
        }
    }

    /// Changes a class, and keeps every index in step. One that is left with no ask is dropped. `None` if it had none.
    pub fn edit<T>(&mut self, class: &AskClass, edit: impl FnOnce(&mut Asks) -> T) -> Option<T> {
        let indexed_by = |asks: &Asks| Some((asks.head()?.0, asks.status.clone()));
        let asks = self.classes.get_mut(class)?;
        let was = indexed_by(asks);
        let result = edit(asks);
        let is = indexed_by(asks);
        if was != is {
            was.inspect(|(first, status)| self.index(class, first, status, Sign::Removed));
            match is {
                Some((first, status)) => self.index(class, &first, &status, Sign::Added),
                None => self.drop_class(class),
            }
        }
        Some(result)
    }

    pub fn set_activity(&mut self, class: &AskClass, activity: Activity, held_by: Option<Limit>) {
        self.edit(class, |Asks { status, .. }| {
            (status.activity, status.held_by) = (activity, held_by)
        });
    }

    pub fn take_changed_queues(&mut self) -> impl Iterator<Item = QueuePath> {
        self.changed_queues.drain(..)
    }

    pub fn record_search(&mut self, needs: &Needs, search: NodeSearch, has_found: bool) -> Checked {
        let (kept, classes) = self.searches.get_mut(needs).or_bug()?;
        *kept = search;
        if !has_found {
            let least = if self.unschedulable.is_empty() {
                &needs.resources
            } else {
                &self.least_unschedulable
            };
            self.least_unschedulable = least.lower(&needs.resources);
            self.unschedulable.insert(needs.clone());
        } else if self.unschedulable.remove(needs).is_some() {
            self.waking.push_back(classes.clone());
        }
        Ok(())
    }

    pub fn wake(&mut self, classes: OrdSet<AskClass>) {
        self.waking.extend(Some(classes).filter(|it| !it.is_empty()));
    }

    /// The limits have gained headroom.
    pub fn wake_held_by(&mut self, limits: &[Limit], ledger: &Ledger) {
        self.waking.extend(limits.iter().filter_map(|limit| self.held.release(limit, ledger)));
    }

    /// Has the searches of one fit class, or of all, start from the first node again.
    pub fn restart_searches(&mut self, only: Option<FitClass>) -> Checked {
        for needs in keys_of(only, &self.idle_searches) {
            self.idle_searches.remove(&needs);
        }
        let kept = keys_of(only, &self.searches);
        kept.iter().try_for_each(|needs| self.record_search(needs, NodeSearch::default(), true))
    }

    fn index(&mut self, class: &AskClass, first: &SortKey, status: &ClassStatus, sign: Sign) {
        let rank = first.1;
        match status.activity {
            Activity::Ready => {
                if class.joins.is_some() {
                    sign.put(&mut self.joining, &rank, class);
                }
                match class.application {
                    Some(it) => self.edit_own(it, |own| sign.put(&mut own.ready, &rank, class)),
                    None => self.index_ready(class, first, sign),
                }
            }
            Activity::Reporting => sign.put(&mut self.reporting, &rank, class),
            Activity::Asleep => sign.put(&mut self.asleep, &rank, class),
        }
        status.retry_at.inspect(|due| sign.put(&mut self.retries, &(*due, rank), class));
        status.held_by.as_ref().inspect(|limit| self.held.link(limit, class, sign));
    }

    fn index_ready(&mut self, class: &AskClass, first: &SortKey, sign: Sign) {
        let (queue, was) = (&class.chain.queue, self.next_priority(&class.chain.queue));
        sign.put_within(&mut self.ready, queue, first, class);
        self.changed_queues.extend((self.next_priority(queue) != was).then(|| queue.clone()));
    }

    fn edit_own(&mut self, application: Age, change: impl FnOnce(&mut OwnClasses)) {
        let is_empty = |own: &OwnClasses| own.count == 0;
        let moves = edit(&mut self.own_classes, &application, is_empty, |own| {
            let was = own.first();
            change(own);
            [(was, Sign::Removed), (own.first(), Sign::Added)]
        });
        for (first, sign) in moves {
            first.inspect(|(place, class)| self.index_ready(class, place, sign));
        }
    }

    fn drop_class(&mut self, class: &AskClass) {
        self.classes.remove(class);
        class.application.inspect(|application| self.edit_own(*application, |own| own.count -= 1));
        if let Some((search, classes)) = self.searches.get_mut(&class.needs)
            && classes.remove(class).is_some()
            && classes.is_empty()
        {
            if self.idle_searches.len() >= MOST_IDLE_SEARCHES {
                self.idle_searches.clear();
            }
            self.idle_searches.insert(class.needs.clone(), std::mem::take(search));
            self.searches.remove(&class.needs);
            self.unschedulable.remove(&class.needs);
        }
    }
}

/// An ask's place, as its class keeps it.
fn within(class: &AskClass, (application, rank): SortKey) -> SortKey {
    (if class.application.is_some() { ApplicationRank::default() } else { application }, rank)
}

fn keys_of<T>(class: Option<FitClass>, among: &OrdMap<Needs, T>) -> Vec<Needs> {
    let Some(class) = class else { return among.keys().cloned().collect() };
    let least = Arc::new(Requirements { class: Some(class), ..Requirements::default() });
    let keys = among.range(least..).map(|(needs, _)| needs);
    keys.take_while(|needs| needs.class == Some(class)).cloned().collect()
}
