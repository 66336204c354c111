//! Queue configurations, as data that both writes a queues.yaml and says what it means.

mod catalogue;
mod file;

use std::collections::BTreeMap;

use alicorn_core::model::{Amount, Pod};

pub(crate) use catalogue::{PLAIN_PLANS, Valid};

/// What pods ask for.
pub(crate) const QUEUES: &[&str] =
    &["root.a", "root.p.x", "root.p.y", "root.a", "root.p.x", "root.p", "root.new"];

pub(crate) const RECOVERY_QUEUE: &str = "root.@recovery@";
/// Every user but `nobody` is in this group.
pub(crate) const TEAM: &str = "team";

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Plan {
    /// Every queue but `root`.
    pub queues: Vec<QueuePlan>,
    pub rules: Vec<Rule>,
    /// The `submitacl` of `root`.
    pub submitters: &'static str,
    pub node_order: &'static str,
    pub evictions_per_minute: Option<u8>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Rule {
    Provided { create: bool },
    Namespace { create: bool },
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct QueuePlan {
    pub path: &'static str,
    pub max: Cap,
    /// In cores.
    pub guarantee: Option<u8>,
    /// A wildcard comes last.
    pub users: Vec<(&'static str, Cap)>,
    pub groups: Vec<(&'static str, Cap)>,
    pub is_fair: bool,
    pub ignores_priority: bool,
    pub priority_offset: i8,
    pub is_priority_fence: bool,
    pub shelter: Shelter,
    /// Whether it has a delay for quota preemption.
    pub is_trimmed: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Cap {
    pub cores: Option<u8>,
    pub applications: Option<u8>,
}

/// A queue's `preemption.policy`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Shelter {
    #[default]
    None,
    Fence,
    Disabled,
}

pub(crate) fn millicores(cores: u8) -> Amount {
    Amount::from(cores) * 1000
}

impl Default for Plan {
    fn default() -> Self {
        Self {
            queues: Vec::new(),
            rules: vec![Rule::Provided { create: false }, Rule::Namespace { create: true }],
            submitters: "*",
            node_order: "fair",
            evictions_per_minute: None,
        }
    }
}

impl Plan {
    pub fn has(&self, queue: &str) -> bool {
        queue == "root" || self.queues.iter().any(|it| it.path == queue)
    }

    /// Where the rules put an application that starts with this pod, given the queues that take none.
    pub fn place(&self, pod: &Pod, draining: &[&str]) -> Option<String> {
        let submission = pod.submission.as_ref()?;
        let user = submission.user.name.as_str();
        if !self.submitters.split(',').any(|name| name == "*" || name == user) {
            return None;
        }
        let by_rule = self.rules.iter().find_map(|rule| {
            let (queue, create) = match rule {
                Rule::Provided { create } => (submission.queue.to_string(), *create),
                Rule::Namespace { create } => (format!("root.{}", pod.namespace), *create),
            };
            let is_open = !queue.is_empty() && !draining.contains(&queue.as_str());
            (is_open && self.is_leaf(&queue) && (create || self.has(&queue))).then_some(queue)
        });
        by_rule.or_else(|| self.has("root.default").then(|| "root.default".into()))
    }

    pub fn is_leaf(&self, queue: &str) -> bool {
        self.children(queue).next().is_none()
    }

    fn children(&self, parent: &str) -> impl Iterator<Item = &QueuePlan> {
        let is_child =
            move |path: &str| path.rsplit_once('.').is_some_and(|(above, _)| above == parent);
        self.queues.iter().filter(move |queue| is_child(queue.path))
    }
}

/// The plan in force, and what earlier plans said of the queues that it has dropped, which drain under that.
#[derive(Clone, Debug, Default)]
pub(crate) struct Regime {
    pub plan: Plan,
    pub last_said: BTreeMap<&'static str, QueuePlan>,
}

impl Regime {
    pub fn adopt(&mut self, plan: &Plan) {
        self.last_said.extend(plan.queues.iter().map(|queue| (queue.path, queue.clone())));
        self.plan = plan.clone();
    }
}
