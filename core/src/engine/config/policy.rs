//! What a valid queues.yaml says, in the form that the engine uses.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::{Amount, QueuePath, ResourceName, Text, User};

/// The `default` partition, which is the only one that pods can reach.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Policy {
    /// Every configured queue, `root` included. A parent sorts before its children.
    pub queues: BTreeMap<QueuePath, QueuePolicy>,
    /// Never empty: a file with no rules means `provided` without `create`.
    pub rules: Vec<Rule>,
    pub node_order: NodeOrder,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct QueuePolicy {
    pub is_parent: bool,
    /// A resource that is not named is unlimited, and zero forbids it.
    pub max: BTreeMap<ResourceName, Amount>,
    /// Who may submit here and below: `submitacl` and `adminacl` together.
    pub submitters: Acl,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Acl {
    pub everyone: bool,
    pub users: BTreeSet<Text>,
    pub groups: BTreeSet<Text>,
}

impl Acl {
    pub fn admits(&self, user: &User) -> bool {
        // A user who brings no groups is in one group of their own name.
        let groups =
            if user.groups.is_empty() { std::slice::from_ref(&user.name) } else { &user.groups };
        self.everyone
            || self.users.contains(&user.name)
            || groups.iter().any(|group| self.groups.contains(group))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Rule {
    pub source: RuleSource,
    pub create: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum RuleSource {
    /// The queue that the application asks for.
    Provided,
    /// The value of this application tag, whose name ignores case.
    Tag(Text),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct NodeOrder {
    /// Fullest first (`binpacking`), instead of emptiest first (`fair`).
    pub packs: bool,
    /// Finite and not negative.
    pub weights: BTreeMap<ResourceName, f64>,
}

/// Whether this can be one part of a queue's path.
pub(crate) fn is_queue_name(name: &str) -> bool {
    (1..=64).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_:#/@-".contains(&byte))
}
