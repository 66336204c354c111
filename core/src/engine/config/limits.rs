//! Limits for users and groups.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::findings::Findings;
use super::node::Node;
use super::people::Kind;
use super::policy::{ANYONE, Max};
use super::values::{self, Excess, excesses};
use crate::model::{QueuePath, Text};

/// The limits of one queue.
#[derive(Default, PartialEq)]
pub(super) struct Limits {
    pub users: BTreeMap<Text, Arc<Max>>,
    groups: BTreeMap<Text, Arc<Max>>,
    group_order: Vec<Text>,
}

/// What a queue's limits must stay within.
pub(super) struct Surroundings<'a> {
    pub path: &'a QueuePath,
    pub max: &'a Max,
    /// Nearest first.
    pub ancestors: Vec<(&'a QueuePath, &'a Limits)>,
}

impl Limits {
    pub fn read(listed: &Node, around: &Surroundings, findings: &mut Findings) -> Self {
        let mut limits = Self::default();
        for entry in listed.items(findings) {
            limits.add_entry(entry, around, findings);
        }
        limits
    }

    pub fn is_empty(&self) -> bool {
        self.users.is_empty() && self.groups.is_empty()
    }

    pub fn groups_in_order(&self) -> Vec<(Text, Arc<Max>)> {
        let with_max = |name: &Text| Some((name.clone(), self.groups.get(name)?.clone()));
        self.group_order.iter().filter_map(with_max).collect()
    }

    fn of(&self, kind: Kind) -> &BTreeMap<Text, Arc<Max>> {
        if kind == Kind::User { &self.users } else { &self.groups }
    }

    fn add_entry(&mut self, entry: &Node, around: &Surroundings, findings: &mut Findings) {
        let keys = ["limit", "users", "groups", "maxresources", "maxapplications"];
        let Some([label, users, groups, resources, applications]) = entry.fields(keys, findings)
        else {
            return;
        };
        label.text(findings);
        if users.is_blank() && groups.is_blank() {
            findings.fault(entry.line, "a limit needs `users` or `groups`");
        }
        let count = values::count(applications, findings);
        let amounts = values::amounts(resources, findings);
        if !amounts.is_empty() && amounts.values().all(|amount| *amount == 0) {
            findings.fault(resources.line, "`maxresources` must allow some of a resource");
        } else if resources.is_blank() && count == Some(0) {
            let cause = "a limit needs `maxresources`, or `maxapplications` above 0";
            findings.fault(entry.line, cause);
        }
        let max = Max { resources: amounts, applications: count.filter(|count| *count > 0) };
        let limit = Limit { max: max.into(), resources, applications };
        limit.check_within(around.max, "the limit", &format!("queue {}", around.path), findings);

        // One fault for each limit above is enough, however many names share both.
        let mut compared = BTreeSet::new();
        for (kind, names) in [(Kind::User, users), (Kind::Group, groups)] {
            for item in names.items(findings) {
                let Some(name) = item.text(findings).map(Text::from) else { continue };
                for (path, owner, above) in around.limits_above(kind, &name) {
                    if !compared.insert(Arc::as_ptr(above)) {
                        continue;
                    }
                    let subject = format!("{} `{name}`", kind.noun());
                    let other = format!("the limit for `{owner}` in {path}");
                    limit.check_within(above, &subject, &other, findings);
                    if count == Some(0) && above.applications.is_some() {
                        let cause =
                            format!("{subject} needs `maxapplications`, since {other} has it");
                        findings.fault(entry.line, cause);
                    }
                }
                if let Err(cause) = self.add_name(kind, name, &limit.max) {
                    findings.fault(item.line, cause);
                }
            }
        }
    }

    fn add_name(&mut self, kind: Kind, name: Text, max: &Arc<Max>) -> Result<(), String> {
        let is_anyone = name.as_str() == ANYONE;
        if !is_anyone && !kind.is_valid(name.as_str()) {
            return Err(kind.refusal(name.as_str()));
        }
        let (noun, earlier) = (kind.noun(), self.of(kind));
        let outcome = if earlier.contains_key(&name) {
            return Err(format!("{noun} `{name}` has two limits in this queue"));
        } else if earlier.contains_key(&ANYONE.into()) {
            Err(format!("{noun} `{name}` comes after `*`, which must be last"))
        } else if is_anyone && kind == Kind::Group && earlier.is_empty() {
            Err("group `*` needs a limit for a named group before it".into())
        } else {
            Ok(())
        };
        match kind {
            Kind::User => self.users.insert(name, max.clone()),
            Kind::Group => {
                self.group_order.push(name.clone());
                self.groups.insert(name, max.clone())
            }
        };
        outcome
    }
}

impl Surroundings<'_> {
    /// The ancestors' limits for this name, or if none has one, theirs for `*`.
    fn limits_above(&self, kind: Kind, name: &Text) -> Vec<(&QueuePath, &Text, &Arc<Max>)> {
        let all_for = |name: &Text| {
            Vec::from_iter(self.ancestors.iter().filter_map(|(path, limits)| {
                let (owner, max) = limits.of(kind).get_key_value(name)?;
                Some((*path, owner, max))
            }))
        };
        let named = all_for(name);
        if named.is_empty() { all_for(&ANYONE.into()) } else { named }
    }
}

struct Limit<'a> {
    max: Arc<Max>,
    resources: &'a Node,
    applications: &'a Node,
}

impl Limit<'_> {
    fn check_within(&self, bound: &Max, subject: &str, other: &str, findings: &mut Findings) {
        let first = excesses(&self.max.resources, &bound.resources).next();
        if let Some(Excess { resource, amount, bound }) = first {
            let cause =
                format!("{subject} has {amount} of {resource}, but {other} has only {bound}");
            findings.fault(self.resources.peek(resource.as_str()).line, cause);
        }
        if let (Some(count), Some(bound)) = (self.max.applications, bound.applications)
            && count > bound
        {
            let cause = format!("{subject} has {count} applications, but {other} has only {bound}");
            findings.fault(self.applications.line, cause);
        }
    }
}
