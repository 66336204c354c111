//! What is possible in a small cluster, found by trying everything. Nothing here comes from `alicorn-core`.

use std::collections::BTreeSet;

use crate::history::{Job, Kind, MIN_RUNTIME, Node, Queue, Rule, Size};

#[derive(Clone, Debug, Default)]
pub struct Cluster {
    pub queues: Vec<Queue>,
    pub nodes: Vec<Node>,
    pub jobs: Vec<Job>,
    /// Those that have not finished.
    pub pods: Vec<Pod>,
    /// The jobs of which a pod has been bound.
    pub started: BTreeSet<usize>,
    /// Those of which a pod has succeeded. They are winding down, and no eviction breaks them.
    pub succeeded: BTreeSet<usize>,
    /// Where another scheduler's pod of one core is nominated.
    pub nominated: Option<usize>,
    /// In seconds, as are the other times.
    pub now: u64,
}

#[derive(Clone, Debug)]
pub struct Pod {
    pub name: String,
    pub job: usize,
    pub size: Size,
    pub state: State,
    pub is_placeholder: bool,
    pub bound_at: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    Waiting,
    /// It is unbound or a placeholder, and keeps this node's room for its gang.
    Holding(usize),
    Running(usize),
    /// Past its grace period.
    Stuck(usize),
}

/// What waits as one: a gang that has not started, or a pod.
#[derive(Debug)]
pub struct Demand<'a> {
    pub job: usize,
    pub pods: Vec<&'a Pod>,
    pub least: usize,
}

/// A node for each pod of a demand that is placed.
type Assignment = Vec<(Size, usize)>;

/// First pods that others depend on, pods with a budget, pods that opt out, the highest priority, and gangs that are
/// broken. The least is best.
pub type Harm = (usize, usize, usize, Option<i32>, usize);

/// From the end of a protection until the scheduler has acted on that, with time to spare.
const REACTION: u64 = 60;
/// A grace period, and the time that the scheduler allows a kubelet.
const LEAVING: u64 = 40;

fn total(sizes: impl Iterator<Item = Size>) -> Size {
    sizes.fold([0, 0], |sum, size| [sum[0] + size[0], sum[1] + size[1]])
}

fn subsets<T: Copy>(items: &[T]) -> impl Iterator<Item = Vec<T>> {
    (0..1u32 << items.len())
        .map(|set| (0..items.len()).filter(|at| set >> at & 1 == 1).map(|at| items[at]).collect())
}

impl Pod {
    pub fn node(&self) -> Option<usize> {
        match self.state {
            State::Waiting => None,
            State::Holding(node) | State::Running(node) | State::Stuck(node) => Some(node),
        }
    }

    pub fn runs(&self) -> bool {
        matches!(self.state, State::Running(_))
    }

    pub fn is_stuck(&self) -> bool {
        matches!(self.state, State::Stuck(_))
    }

    pub fn waits(&self) -> bool {
        !self.runs() && !self.is_stuck() && !self.is_placeholder
    }
}

impl Cluster {
    pub fn demands(&self) -> Vec<Demand<'_>> {
        let mut all = Vec::new();
        for (job, spec) in self.jobs.iter().enumerate() {
            let pods = Vec::from_iter(self.pods.iter().filter(|pod| pod.job == job && pod.waits()));
            if spec.kind != Kind::Plain && !self.started.contains(&job) {
                all.extend((!pods.is_empty()).then(|| Demand { job, pods, least: spec.least() }));
            } else {
                all.extend(pods.into_iter().map(|pod| Demand { job, pods: vec![pod], least: 1 }));
            }
        }
        all
    }

    pub fn queue_of(&self, pod: &Pod) -> usize {
        self.jobs[pod.job].queue
    }

    /// What the pods that `count` use of the queue.
    pub fn usage(&self, queue: usize, counts: impl Fn(&Pod) -> bool) -> Size {
        let placed = self.pods.iter().filter(|pod| pod.node().is_some() && !pod.is_stuck());
        total(placed.filter(|pod| self.queue_of(pod) == queue && counts(pod)).map(|pod| pod.size))
    }

    pub fn free(&self, node: usize, stays: impl Fn(&Pod) -> bool) -> Size {
        let here = self
            .pods
            .iter()
            .filter(|pod| pod.node() == Some(node) && (pod.is_stuck() || stays(pod)));
        let (used, Node { size, has_daemon, .. }) =
            (total(here.map(|pod| pod.size)), self.nodes[node]);
        [size[0] - used[0] - i32::from(has_daemon), size[1] - used[1]]
    }

    /// Whether it fits beside the running pods.
    pub fn fits(&self, demand: &Demand<'_>) -> bool {
        self.assignments(demand, &Pod::runs).any(|it| self.has_room(demand, &it, &Pod::runs, true))
            && self.has_min_cores(demand.job, &Pod::runs)
    }

    /// Whether it would once they have all ended.
    pub fn could_ever_fit(&self, demand: &Demand<'_>) -> bool {
        self.assignments(demand, &|_| false).any(|it| self.has_room(demand, &it, &|_| false, false))
            && self.has_min_cores(demand.job, &|_| false)
    }

    /// Whether the `minResources` of the job are free, beside what the jobs of the pods that stay have yet to take.
    pub fn has_min_cores(&self, job: usize, stays: &dyn Fn(&Pod) -> bool) -> bool {
        let Some(cores) = self.jobs[job].traits.min_cores else { return true };
        let untaken = |counts: &dyn Fn(&Pod) -> bool| -> i32 {
            let others = self.pods.iter().filter(|it| it.runs() && stays(it) && counts(it));
            others.filter_map(|it| Some(self.jobs[it.job].traits.min_cores? - it.size[0])).sum()
        };
        let free: i32 = (0..self.nodes.len()).map(|node| self.free(node, stays)[0]).sum();
        let queue = self.jobs[job].queue;
        let used = self.usage(queue, stays)[0] + untaken(&|it| self.queue_of(it) == queue);
        cores + untaken(&|_| true) <= free
            && self.queues[queue].max[0].is_none_or(|max| used + cores <= max)
    }

    /// Whether its queue rules out evicting it, or did so until `margin` seconds ago.
    pub fn is_protected(&self, pod: &Pod, margin: u64) -> bool {
        let (options, traits) =
            (self.queues[self.queue_of(pod)].options, self.jobs[pod.job].traits);
        (options.min_runtime && self.now < pod.bound_at + MIN_RUNTIME + margin)
            || (options.strict_opt_out && traits.opts_out)
            || (options.strict_budgets && traits.has_budget)
    }

    pub fn has_long_been_unprotected(&self, pod: &Pod) -> bool {
        pod.runs() && !self.is_protected(pod, REACTION)
    }

    /// Whether it would fit without the lower priorities of its own queue.
    pub fn could_preempt_in_queue(&self, demand: &Demand<'_>) -> bool {
        let Job { queue, priority, traits, .. } = self.jobs[demand.job];
        let stays = |pod: &Pod| {
            let is_lower = self.queue_of(pod) == queue && self.jobs[pod.job].priority < priority;
            (pod.job != demand.job || pod.runs())
                && !(is_lower && self.has_long_been_unprotected(pod))
        };
        self.queues[queue].options.within_queue
            && traits.min_cores.is_none()
            && self.assignments(demand, &stays).any(|it| self.has_room(demand, &it, &stays, true))
    }

    pub fn ends_at(&self, pod: &Pod) -> Option<u64> {
        Some(pod.bound_at + self.jobs[pod.job].traits.deadline.filter(|_| pod.runs())?)
    }

    /// Whether the running pod's deadline is no earlier than when a waiting pod would have gone, if it started now.
    pub fn outlasts(&self, pod: &Pod, waiting: &Pod) -> bool {
        let gone_at = self.jobs[waiting.job].traits.deadline.map(|it| self.now + it + LEAVING);
        gone_at.is_some() && self.ends_at(pod) >= gone_at
    }

    /// Whether one pod would fit there, beside the pods that stay.
    pub fn fits_on(&self, pod: &Pod, node: usize, stays: &dyn Fn(&Pod) -> bool) -> bool {
        let demand = Demand { job: pod.job, pods: vec![pod], least: 1 };
        self.has_room(&demand, &vec![(pod.size, node)], stays, false)
    }

    /// Each set of running pods that the demand may evict, and that would make room for it.
    ///
    /// Where the rules leave a doubt, a set is left out. Room that other gangs of its own queue hold is not free.
    pub fn lawful_victims(&self, demand: &Demand<'_>) -> Vec<Vec<&Pod>> {
        let Job { queue, priority, traits, .. } = self.jobs[demand.job];
        let stays =
            |pod: &Pod| pod.runs() || (pod.job != demand.job && self.queue_of(pod) == queue);
        let may_go = |pod: &Pod| {
            self.has_long_been_unprotected(pod)
                && self.queue_of(pod) != queue
                && (self.jobs[pod.job].priority <= priority
                    || self.queues[queue].options.any_priority)
                && traits.min_cores.is_none()
        };
        let mut all = Vec::new();
        for assignment in self.assignments(demand, &|pod| stays(pod) && !may_go(pod)) {
            if !self.is_within_guarantee(queue, &assignment, &|pod: &Pod| pod.runs()) {
                continue;
            }
            let is_near = |pod: &Pod| assignment.iter().any(|(_, node)| pod.node() == Some(*node));
            let candidates =
                Vec::from_iter(self.pods.iter().filter(|pod| may_go(pod) && is_near(pod)).take(10));
            for victims in subsets(&candidates).filter(|victims| !victims.is_empty()) {
                let is_left =
                    |pod: &Pod| stays(pod) && victims.iter().all(|it| it.name != pod.name);
                let is_left_running = |pod: &Pod| pod.runs() && is_left(pod);
                if self.has_room(demand, &assignment, &is_left, true)
                    && victims.iter().all(|victim| self.keeps_guarantee(victim, &is_left_running))
                {
                    all.push(victims);
                }
            }
        }
        all
    }

    /// Whether the max of their queue is too low for both, and a third job of that queue may have overtaken the holder.
    pub fn may_keep_quota_from(&self, holder: &Demand<'_>, demand: &Demand<'_>) -> bool {
        let [theirs, ours] = [holder, demand].map(|it| &self.jobs[it.job]);
        let both = total(holder.pods.iter().chain(&demand.pods).map(|pod| pod.size));
        let (used, max) = (self.usage(ours.queue, |_| true), self.queues[ours.queue].max);
        holder.pods[0].name != demand.pods[0].name
            && theirs.queue == ours.queue
            && theirs.priority >= ours.priority
            && (0..2).any(|at| max[at].is_some_and(|max| used[at] + both[at] > max))
            && self.started.iter().any(|it| self.jobs[*it].queue == ours.queue)
    }

    /// Whether a single pod is within its guarantee, and would fit but for what other queues' gangs of no higher
    /// priority hold. It needs no victim for that.
    pub fn lacks_only_held_room(&self, demand: &Demand<'_>) -> bool {
        let Job { queue, priority, .. } = self.jobs[demand.job];
        let stays = |pod: &Pod| {
            pod.runs() || self.queue_of(pod) == queue || self.jobs[pod.job].priority > priority
        };
        demand.pods.len() == 1
            && self.jobs[demand.job].traits.min_cores.is_none()
            && self.assignments(demand, &stays).any(|it| {
                self.is_within_guarantee(queue, &it, &stays)
                    && self.has_room(demand, &it, &stays, true)
            })
    }

    pub fn harm(&self, victims: &[&Pod]) -> Harm {
        let others = |of: &Pod| {
            Vec::from_iter(self.pods.iter().filter(|pod| pod.job == of.job && !pod.is_stuck()))
        };
        let is_driver =
            |pod: &Pod| self.jobs[pod.job].is_driver(&pod.name) && others(pod).len() > 1;
        let breaks = |job: &usize| {
            let running = self.pods.iter().filter(|pod| pod.job == *job && pod.runs()).count();
            let (left, spec) =
                (running - victims.iter().filter(|it| it.job == *job).count(), &self.jobs[*job]);
            spec.least() > 1
                && !self.succeeded.contains(job)
                && running >= spec.least()
                && left < spec.least()
        };
        (
            victims.iter().filter(|it| is_driver(it)).count(),
            victims.iter().filter(|it| self.jobs[it.job].traits.has_budget).count(),
            victims.iter().filter(|it| self.jobs[it.job].traits.opts_out).count(),
            victims.iter().map(|it| self.jobs[it.job].priority).max(),
            BTreeSet::from_iter(victims.iter().map(|it| it.job)).into_iter().filter(breaks).count(),
        )
    }

    /// All that respect the job's rule, and give no pod a node that could not take it alone.
    fn assignments(
        &self,
        demand: &Demand<'_>,
        stays: &dyn Fn(&Pod) -> bool,
    ) -> impl Iterator<Item = Assignment> + use<> {
        let fellows =
            self.pods.iter().filter(|pod| pod.job == demand.job && stays(pod) && !pod.is_stuck());
        let stuck = self.pods.iter().filter(|pod| pod.job == demand.job && pod.is_stuck());
        let fellows = Vec::from_iter(fellows.chain(stuck).filter_map(Pod::node));
        let mut all = vec![Assignment::new()];
        for pod in &demand.pods {
            let nodes = (0..self.nodes.len())
                .filter(|node| (0..2).all(|at| pod.size[at] <= self.free(*node, stays)[at].max(0)));
            let nodes = Vec::from_iter(nodes);
            for earlier in all.clone().into_iter().filter(|it| it.len() < demand.least) {
                let taken = || earlier.iter().map(|(_, node)| node).chain(&fellows);
                let obeys = |node: &&usize| match self.jobs[demand.job].rule() {
                    Rule::Anywhere => true,
                    Rule::OneRack => {
                        taken().all(|other| self.nodes[*other].rack == self.nodes[**node].rack)
                    }
                    Rule::OnePerNode => taken().all(|other| other != *node),
                };
                all.extend(
                    nodes
                        .iter()
                        .filter(obeys)
                        .map(|node| [earlier.as_slice(), &[(pod.size, *node)]].concat()),
                );
            }
        }
        let least = demand.least;
        all.into_iter().filter(move |it| it.len() == least)
    }

    fn has_room(
        &self,
        demand: &Demand<'_>,
        assignment: &Assignment,
        stays: &dyn Fn(&Pod) -> bool,
        is_now: bool,
    ) -> bool {
        let queue = self.jobs[demand.job].queue;
        let (used, asked) =
            (self.usage(queue, stays), total(assignment.iter().map(|(size, _)| *size)));
        (0..2).all(|at| {
            asked[at] == 0
                || self.queues[queue].max[at].is_none_or(|max| used[at] + asked[at] <= max)
        }) && assignment
            .iter()
            .all(|(_, node)| self.lacks(assignment, *node, stays, is_now) == [false; 2])
    }

    fn lacks(
        &self,
        assignment: &Assignment,
        node: usize,
        stays: &dyn Fn(&Pod) -> bool,
        is_now: bool,
    ) -> [bool; 2] {
        let asked = total(assignment.iter().filter(|(_, on)| *on == node).map(|(size, _)| *size));
        let mut free = self.free(node, stays);
        free[0] -= i32::from(is_now && self.nominated == Some(node));
        [0, 1].map(|at| asked[at] > 0 && asked[at] > free[at])
    }

    /// Only what it lacks counts against the guarantee.
    fn is_within_guarantee(
        &self,
        queue: usize,
        assignment: &Assignment,
        stays: &dyn Fn(&Pod) -> bool,
    ) -> bool {
        let (used, asked) =
            (self.usage(queue, stays), total(assignment.iter().map(|(size, _)| *size)));
        let is_within =
            |at: usize| self.queues[queue].guarantee[at].map(|it| used[at] + asked[at] <= it);
        let lacks = |at: usize| {
            assignment.iter().any(|(_, node)| self.lacks(assignment, *node, &|_| true, true)[at])
        };
        (0..2).any(|at| {
            assignment.iter().all(|(size, _)| size[at] > 0) && is_within(at) == Some(true)
        }) && (0..2).any(lacks)
            && (0..2).all(|at| !lacks(at) || is_within(at) != Some(false))
    }

    fn keeps_guarantee(&self, victim: &Pod, is_left: &dyn Fn(&Pod) -> bool) -> bool {
        let queue = self.queue_of(victim);
        let (guarantee, left) = (self.queues[queue].guarantee, self.usage(queue, is_left));
        guarantee == [None; 2]
            || ((0..2).any(|at| guarantee[at].is_some() && victim.size[at] > 0)
                && (0..2).all(|at| guarantee[at].is_none_or(|it| left[at] >= it)))
    }
}
