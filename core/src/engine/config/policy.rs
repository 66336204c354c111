//! What a valid queues.yaml says, in the form that the engine uses.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use crate::model::{Amount, QueuePath, ResourceName, Text, User};

/// The `default` partition, which is the only one that pods can reach.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Policy {
    /// Every configured queue, `root` included. A parent sorts before its children.
    pub queues: BTreeMap<QueuePath, QueuePolicy>,
    /// Never empty: a file with no rules means `provided` without `create`.
    pub rules: Vec<Rule>,
    pub node_order: NodeOrder,
    pub preemption: Preemption,
    /// Whether any queue or template [protects its pods for a while](Options::protects_for_a_while).
    pub protection_may_end: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Preemption {
    pub between_queues: bool,
    pub over_quota: bool,
    /// For all kinds together. Zero only reports what would be evicted.
    pub evictions_per_minute: Option<usize>,
}

impl Default for Preemption {
    fn default() -> Self {
        Self { between_queues: true, over_quota: false, evictions_per_minute: None }
    }
}

/// Unlike in [`Resources`](crate::model::Resources), a resource that is not named has no bound, and zero is a bound.
pub(crate) type Bounds = BTreeMap<ResourceName, Amount>;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct QueuePolicy {
    pub is_parent: bool,
    pub max: Arc<Max>,
    pub guaranteed: Bounds,
    /// Who may submit here and below: `submitacl` and `adminacl` together.
    pub submitters: Acl,
    /// As REST shows them: inherited and unknown ones included.
    pub property_map: BTreeMap<Text, Text>,
    pub properties: Properties,
    /// What a leaf that a rule creates starts with, if no queue nearer to it has a template.
    pub template: Option<Arc<QueuePolicy>>,
    /// The limit for [`ANYONE`] applies separately to each user who is not named.
    pub user_limits: BTreeMap<Text, Arc<Max>>,
    /// In the file's order. [`ANYONE`] comes last, and all groups that it covers share its limit.
    pub group_limits: Vec<(Text, Arc<Max>)>,
}

impl QueuePolicy {
    pub fn limit_of_user(&self, user: &Text) -> Option<&Arc<Max>> {
        self.user_limits.get(user).or_else(|| self.user_limits.get(&ANYONE.into()))
    }
}

/// The wildcard of limits.
pub(crate) const ANYONE: &str = "*";

/// The most that a queue, or a user or group within it, may have at once.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Max {
    pub resources: Bounds,
    pub applications: Option<u64>,
}

/// What a queue's properties say, after inheritance.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Properties {
    pub application_order: ApplicationOrder,
    /// Whether priority is the first key among its applications or children, or the second.
    pub priority_first: bool,
    /// Its parent sees its offset alone, and none of the priorities within.
    pub is_priority_fence: bool,
    pub priority_offset: i32,
    pub preemption: PreemptionPolicy,
    pub preemption_delay: Duration,
    /// Without one, a queue that is over its max is left alone.
    pub quota_preemption_delay: Option<Duration>,
    /// It holds for all the queues below too.
    pub state: QueueState,
    pub options: Options,
}

/// Alicorn's own properties that a queue takes from the nearest one above that sets them, also if a rule made it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Options {
    pub preempts_within_queue: Option<bool>,
    pub preempts_any_priority: Option<bool>,
    pub min_runtime: Option<Duration>,
    pub has_strict_budgets: Option<bool>,
    pub has_strict_opt_out: Option<bool>,
    pub evicts_whole_gangs: Option<bool>,
    pub placeholders_when_needed: Option<bool>,
    /// Of its children's past usage. Zero turns that off.
    pub half_life: Option<Duration>,
}

impl Options {
    /// Of each queue and template.
    pub fn in_queues(queues: &BTreeMap<QueuePath, QueuePolicy>) -> impl Iterator<Item = Self> {
        let all = queues.values().flat_map(|it| [Some(it), it.template.as_deref()]);
        all.flatten().map(|it| it.properties.options)
    }

    pub fn protects_pods(&self) -> bool {
        self.has_strict_opt_out == Some(true) || self.protects_for_a_while()
    }

    /// By a pod's age or by its budget. The engine does not hear when such a protection ends.
    pub fn protects_for_a_while(&self) -> bool {
        self.has_strict_budgets == Some(true) || self.min_runtime.is_some_and(|it| !it.is_zero())
    }

    pub fn or(self, above: Self) -> Self {
        Self {
            preempts_within_queue: self.preempts_within_queue.or(above.preempts_within_queue),
            preempts_any_priority: self.preempts_any_priority.or(above.preempts_any_priority),
            min_runtime: self.min_runtime.or(above.min_runtime),
            has_strict_budgets: self.has_strict_budgets.or(above.has_strict_budgets),
            has_strict_opt_out: self.has_strict_opt_out.or(above.has_strict_opt_out),
            evicts_whole_gangs: self.evicts_whole_gangs.or(above.evicts_whole_gangs),
            placeholders_when_needed: self
                .placeholders_when_needed
                .or(above.placeholders_when_needed),
            half_life: self.half_life.or(above.half_life),
        }
    }
}

impl Default for Properties {
    fn default() -> Self {
        Self {
            application_order: ApplicationOrder::Fifo,
            priority_first: true,
            is_priority_fence: false,
            priority_offset: 0,
            preemption: PreemptionPolicy::Default,
            preemption_delay: Duration::from_secs(30),
            quota_preemption_delay: None,
            state: QueueState::Active,
            options: Options::default(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum QueueState {
    Active,
    /// It takes no new applications.
    Draining,
    /// None of its pods start.
    Stopped,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ApplicationOrder {
    Fifo,
    Fair,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum PreemptionPolicy {
    Default,
    /// Its asks take no victims outside it.
    Fence,
    /// Other queues take no victims in it.
    Disabled,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Acl {
    pub everyone: bool,
    pub users: BTreeSet<Text>,
    pub groups: BTreeSet<Text>,
}

impl Acl {
    pub fn admits(&self, user: &User) -> bool {
        self.everyone
            || self.users.contains(&user.name)
            || groups_of(user).iter().any(|group| self.groups.contains(group))
    }
}

/// A user who brings no groups is in one group of their own name.
pub(crate) fn groups_of(user: &User) -> &[Text] {
    if user.groups.is_empty() { std::slice::from_ref(&user.name) } else { &user.groups }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Rule {
    pub source: RuleSource,
    pub create: bool,
    /// Gives the queue that a name goes under, unless the name is a full path. Without one, that is `root`.
    pub parent: Option<Box<Rule>>,
    pub filter: Filter,
}

impl Rule {
    pub fn new(source: RuleSource, create: bool) -> Self {
        Self { source, create, parent: None, filter: Filter::default() }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum RuleSource {
    /// The queue that the application asks for.
    Provided,
    /// The name of the application's user.
    User,
    /// The value of this application tag, whose name ignores case.
    Tag(Text),
    /// A valid name or path, in lower case.
    Fixed(Text),
}

/// Whom a rule is for. One that names nobody matches everyone.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Filter {
    pub denies: bool,
    pub users: Names,
    pub groups: Names,
}

impl Filter {
    pub fn names_nobody(&self) -> bool {
        self.users == Names::default() && self.groups == Names::default()
    }

    pub fn passes(&self, user: &User) -> bool {
        let matches = self.names_nobody()
            || self.users.contains(&user.name)
            || groups_of(user).iter().any(|group| self.groups.contains(group));
        matches != self.denies
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Names {
    Listed(BTreeSet<Text>),
    Matching(Pattern),
}

impl Names {
    fn contains(&self, name: &Text) -> bool {
        match self {
            Self::Listed(names) => names.contains(name),
            Self::Matching(Pattern(regex)) => regex.is_match(name.as_str()),
        }
    }
}

impl Default for Names {
    fn default() -> Self {
        Self::Listed(BTreeSet::new())
    }
}

/// It may match anywhere in a name.
#[derive(Clone, Debug)]
pub(crate) struct Pattern(pub Arc<regex_lite::Regex>);

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.0.as_str() == other.0.as_str()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct NodeOrder {
    /// Fullest first (`binpacking`), instead of emptiest first (`fair`).
    pub packs: bool,
    /// No policy is named. Nodes without extended resources come first, and then those with the fewest free.
    pub packs_extended: bool,
    /// Finite and not negative.
    pub weights: BTreeMap<ResourceName, f64>,
}

/// Whether this can be one part of a queue's path.
pub(crate) fn is_queue_name(name: &str) -> bool {
    (1..=64).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_:#/@-".contains(&byte))
}

/// Takes running applications that no rule places. It has no access list and no quota.
pub(crate) const RECOVERY: &str = "root.@recovery@";
/// Bounds the queues that one application can create.
pub(crate) const DEEPEST_PATH: usize = 16;

impl QueuePath {
    /// A path as people write it, in any case. `None` if no queue can have it.
    pub fn parse(path: &str) -> Option<Self> {
        path.split('.').all(is_queue_name).then(|| path.to_ascii_lowercase().into())
    }
}

/// Whether the value of a `fixed` rule is a full path.
pub(crate) fn is_qualified(name: &str) -> bool {
    name.split('.').next() == Some("root")
}

/// The path, and then those of its ancestors.
pub(crate) fn prefixes(path: &QueuePath) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(path.as_str()), |path| Some(path.rsplit_once('.')?.0))
}
