//! A partition's queue tree, and the checks of each queue against its ancestors.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::findings::Findings;
use super::limits::{Limits, Surroundings};
use super::node::{ABSENT, Node, Value};
use super::policy::{Acl, Bounds, Max, QueuePolicy, RECOVERY, is_queue_name};
use super::quotas::{self, Quota};
use super::values::{self, Excess, excesses};
use super::{people, properties};
use crate::model::QueuePath;

pub(super) const ROOT: &str = "root";
const MAX_QUEUES: usize = 100_000;
/// Of all queues together. Each has its own copy of those that it inherits.
const MAX_PROPERTIES: usize = 2_000_000;

#[derive(Default)]
pub(super) struct Tree {
    pub queues: BTreeMap<QueuePath, QueuePolicy>,
    /// Those that have children, but not `parent: true`.
    pub implied_parents: BTreeSet<QueuePath>,
}

/// Counts across the partitions of a file.
#[derive(Default)]
pub(super) struct Totals {
    /// Parent rules included.
    pub rules: usize,
    queues: usize,
    properties: usize,
}

impl Totals {
    fn is_over(&self) -> bool {
        self.queues > MAX_QUEUES || self.properties > MAX_PROPERTIES
    }
}

pub(super) struct Reader<'a> {
    pub is_default_partition: bool,
    pub partition_limits: &'a Node,
    pub totals: &'a mut Totals,
    pub findings: &'a mut Findings,
    pub tree: Tree,
}

/// A queue whose children are being read.
struct Ancestor<'a> {
    path: QueuePath,
    policy: QueuePolicy,
    limits: Limits,
    /// In its name or an ancestor's.
    has_capitals: bool,
    /// Of the nearest template, its own included.
    template_line: Option<u64>,
    parent: Option<&'a Ancestor<'a>>,
}

fn lineage<'a>(first: Option<&'a Ancestor<'a>>) -> impl Iterator<Item = &'a Ancestor<'a>> {
    std::iter::successors(first, |queue| queue.parent)
}

pub(super) fn lone_root(top: &[Node]) -> Option<&Node> {
    let [only] = top else { return None };
    let Value::Scalar(name) = &only.peek("name").value else { return None };
    name.eq_ignore_ascii_case(ROOT).then_some(only)
}

impl Reader<'_> {
    pub fn read(mut self, top: &Node) -> Tree {
        let listed = top.items(self.findings);
        match lone_root(listed) {
            Some(root) => self.add(root, &[], None),
            None => self.add(&ABSENT, listed, None),
        };
        self.tree
    }

    /// Returns the guarantee that the queue counts for in its parent's sum. `adopted` are the children of a root that
    /// the file leaves out.
    fn add(
        &mut self,
        listed: &Node,
        adopted: &[Node],
        parent: Option<&Ancestor>,
    ) -> Option<Bounds> {
        #[rustfmt::skip]
        let [name, flag, children, resources, applications, own, submit, admin, template, limits] = listed.fields(
            ["name", "parent", "queues", "resources", "maxapplications", "properties", "submitacl", "adminacl", "childtemplate", "limits"],
            self.findings,
        )?;
        let written = name.text(self.findings).unwrap_or("?");
        let path = self.path(written, if name.is_null() { listed } else { name }.line, parent);
        let children = if adopted.is_empty() { children.items(self.findings) } else { adopted };
        let is_flagged = values::switch(flag, self.findings) == Some(true) || parent.is_none();
        let is_parent = is_flagged || !children.is_empty();
        if is_parent && !is_flagged {
            self.tree.implied_parents.insert(path.clone());
        }

        let quota = Quota::read(resources, applications, self.findings);
        match parent {
            Some(parent) => self.check_quota(&path, &quota, listed, parent),
            None => self.check_root(&quota, applications),
        }
        let mut submitters = Acl::default();
        people::extend_acl(&mut submitters, submit, self.findings);
        people::extend_acl(&mut submitters, admin, self.findings);
        let inherited = parent.map(|parent| properties::inherited(&parent.policy.property_map));
        let mut properties = inherited.unwrap_or_default();
        let is_top = parent.is_none() && self.is_default_partition;
        properties.extend(properties::read(own, is_top, self.findings));
        self.count(listed.line, properties.len())?;

        let has_capitals = written.contains(|c: char| c.is_ascii_uppercase())
            || parent.is_some_and(|parent| parent.has_capitals);
        let own_limits = self.limits(limits, &path, &quota.max, parent);
        if has_capitals && !own_limits.is_empty() {
            let cause = "these limits apply; YuniKorn never matches those of a queue with capitals in its path";
            self.findings.warn(limits.line, cause);
        }
        let template_above = parent.and_then(|parent| parent.template_line);
        let own_template = self.template(template, is_parent, template_above);
        let template_line = own_template.as_ref().map(|_| template.line).or(template_above);
        let policy = QueuePolicy {
            is_parent,
            max: quota.max.clone().into(),
            guaranteed: quota.guaranteed.clone(),
            submitters,
            properties: properties::parse(&properties),
            property_map: properties,
            template: own_template.map(Arc::new),
            user_limits: own_limits.users.clone(),
            group_limits: own_limits.groups_in_order(),
        };

        let queue =
            Ancestor { path, policy, limits: own_limits, has_capitals, template_line, parent };
        let guaranteed_below = self.add_children(children, &queue, listed.line);
        self.tree.queues.insert(queue.path, queue.policy);
        Some(if quota.guaranteed.is_empty() { guaranteed_below } else { quota.guaranteed })
    }

    /// Gives the sum of their guarantees.
    fn add_children(&mut self, children: &[Node], queue: &Ancestor, line: u64) -> Bounds {
        let mut guaranteed_below = Bounds::new();
        for child in children {
            if self.totals.is_over() {
                break;
            }
            for (resource, amount) in self.add(child, &[], Some(queue)).unwrap_or_default() {
                *guaranteed_below.entry(resource).or_default() += amount;
            }
        }
        let maxes = lineage(Some(queue)).map(|above| ("max", above, &above.policy.max.resources));
        let mut reported = BTreeSet::new();
        let own = ("guaranteed", queue, &queue.policy.guaranteed);
        for (key, owner, bounds) in [own].into_iter().chain(maxes) {
            for Excess { resource, amount, bound } in excesses(&guaranteed_below, bounds) {
                if reported.insert(resource) {
                    let (path, owner) = (&queue.path, &owner.path);
                    self.findings.fault(line, format!(
                        "the queues under {path} are guaranteed {amount} of {resource} in all, but the `{key}` of {owner} is only {bound}"
                    ));
                }
            }
        }
        guaranteed_below
    }

    /// A queue whose name is at fault still gets a path, so that the rest of it can be checked.
    fn path(&mut self, name: &str, line: u64, parent: Option<&Ancestor>) -> QueuePath {
        let Some(parent) = parent else {
            if !matches!(name, "" | ROOT) {
                let why = "YuniKorn fails to load it unless it is `root`";
                self.findings.warn(line, format!("`{name}` is the root; {why}"));
            }
            return ROOT.into();
        };
        let shown = if is_queue_name(name) { name.to_ascii_lowercase() } else { "?".into() };
        let path = QueuePath::from(format!("{}.{shown}", parent.path));
        let fault = if name.is_empty() {
            "a queue needs a `name`".into()
        } else if !is_queue_name(name) {
            format!("a queue's name is 1 to 64 letters, digits or `_:#/@-`, which `{name}` is not")
        } else if path.as_str() == RECOVERY {
            format!("{RECOVERY} is reserved for running applications that have no queue")
        } else if self.tree.queues.contains_key(&path) && !path.as_str().contains('?') {
            format!("queue {path} is listed twice (names ignore case)")
        } else {
            return path;
        };
        self.findings.fault(line, fault);
        path
    }

    fn count(&mut self, line: u64, properties: usize) -> Option<()> {
        self.totals.queues += 1;
        self.totals.properties += properties;
        if self.totals.queues > MAX_QUEUES {
            self.findings.fault(line, format!("there are more than {MAX_QUEUES} queues"));
        } else if self.totals.properties > MAX_PROPERTIES {
            let cause = format!(
                "with those they inherit, the queues have more than {MAX_PROPERTIES} properties"
            );
            self.findings.fault(line, cause);
        }
        (!self.totals.is_over()).then_some(())
    }

    fn check_root(&mut self, quota: &Quota, applications: &Node) {
        for node in [quota.max_node, quota.guaranteed_node].iter().filter(|it| !it.is_blank()) {
            let cause = format!("root takes no `{}`: it has the nodes' capacity", node.key);
            self.findings.fault(node.line, cause);
        }
        if quota.max.applications.is_some() {
            let cause = "a change to root's `maxapplications` applies at once; YuniKorn needs a restart for it";
            self.findings.warn(applications.line, cause);
        }
    }

    fn check_quota(&mut self, path: &QueuePath, quota: &Quota, listed: &Node, parent: &Ancestor) {
        quota.contradictions().for_each(|(line, cause)| self.findings.fault(line, cause));
        let mut reported = BTreeSet::new();
        for Ancestor { path: above, policy, .. } in lineage(Some(parent)) {
            let found = excesses(&quota.max.resources, &policy.max.resources);
            for Excess { resource, amount, bound } in found {
                if reported.insert(resource) {
                    self.findings.fault(
                        quota.max_node.peek(resource.as_str()).line,
                        format!("{path} has a `max` of {amount} of {resource}, but {above} has only {bound}"),
                    );
                }
            }
        }
        let (Some(bound), above) = (parent.policy.max.applications, &parent.path) else { return };
        if quota.has_no_count {
            let cause = format!("{path} needs `maxapplications`, since {above} has it");
            self.findings.fault(listed.line, cause);
        } else if let Some(count) = quota.max.applications.filter(|count| *count > bound) {
            let cause =
                format!("{path} has a `maxapplications` of {count}, but {above} has only {bound}");
            self.findings.fault(listed.peek("maxapplications").line, cause);
        }
    }

    /// The partition's limits are the root's.
    fn limits(
        &mut self,
        listed: &Node,
        path: &QueuePath,
        max: &Max,
        parent: Option<&Ancestor>,
    ) -> Limits {
        let ancestors = lineage(parent).map(|above| (&above.path, &above.limits)).collect();
        let around = Surroundings { path, max, ancestors };
        let own = Limits::read(listed, &around, self.findings);
        if parent.is_some() {
            return own;
        }
        let shared = Limits::read(self.partition_limits, &around, self.findings);
        if !own.is_empty() && !shared.is_empty() && own != shared {
            let cause = "root's `limits` differ from the partition's; keep one of the two";
            self.findings.fault(listed.line, cause);
        }
        if own.is_empty() { shared } else { own }
    }

    /// `above` is the line of the nearest ancestor's template.
    fn template(
        &mut self,
        listed: &Node,
        is_parent: bool,
        above: Option<u64>,
    ) -> Option<QueuePolicy> {
        let template = quotas::template(listed, self.findings);
        match (&template, is_parent, above) {
            (Some(_), false, _) => self.findings.warn(listed.line, "`childtemplate` has no effect on a leaf; set `parent: true`"),
            (None, true, Some(line)) => self.findings.warn(
                line,
                "this template also applies under the parent queues below; YuniKorn forgets that at a reload",
            ),
            _ => {}
        }
        template.filter(|_| is_parent)
    }
}
