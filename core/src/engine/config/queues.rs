//! The queue tree.

use std::collections::BTreeMap;

use serde_saphyr::Spanned;

use super::document::{ChildTemplate, Queue};
use super::policy::{Acl, Ceiling, QueuePolicy, is_queue_name};
use super::yaml::{Entries, Setting, refuse_unless, value};
use super::{ConfigError, values};
use crate::model::{Amount, QueuePath, ResourceName};

pub(super) const ROOT: &str = "root";
const MAX_QUEUES: usize = 100_000;

/// The properties that may be set, since these values ask for what the engine does anyway.
const NEUTRAL_PROPERTIES: [(&str, &str); 7] = [
    ("application.sort.policy", "fifo"),
    ("application.sort.policy", "stateaware"),
    ("application.sort.priority", "enabled"),
    ("application.unschedasks.backoff", "0"),
    ("preemption.policy", "disabled"),
    ("priority.offset", "0"),
    ("priority.policy", "default"),
];

pub(super) fn tree(
    top: &[Spanned<Queue>],
) -> Result<BTreeMap<QueuePath, QueuePolicy>, ConfigError> {
    let mut tree = Tree::default();
    match top {
        [only] if value(&only.value.name).is_some_and(|name| name.eq_ignore_ascii_case(ROOT)) => {
            tree.add(only)?;
        }
        _ => {
            let root = QueuePolicy { is_parent: true, ..QueuePolicy::default() };
            tree.add_subtree(ROOT.into(), root, top)?;
        }
    }
    Ok(tree.queues)
}

#[derive(Default)]
struct Tree {
    /// The finished queues.
    queues: BTreeMap<QueuePath, QueuePolicy>,
    /// The queues whose children are being read, from the root down.
    ancestors: Vec<(QueuePath, QueuePolicy)>,
}

impl Tree {
    fn add(&mut self, listed: &Spanned<Queue>) -> Result<(), ConfigError> {
        let queue = &listed.value;
        let path = self.new_path(listed)?;
        refuse_unsupported(queue)?;
        let children = value(&queue.queues).map_or(&[][..], Vec::as_slice);
        let mut submitters = Acl::default();
        for acl in [&queue.submitacl, &queue.adminacl].into_iter().flatten() {
            values::extend_acl(&mut submitters, acl)?;
        }
        let max = value(&queue.resources).and_then(|resources| resources.max.as_ref());
        let resources = max.map(|max| self.max(&path, max)).transpose()?.unwrap_or_default();
        let policy = QueuePolicy {
            is_parent: self.ancestors.is_empty()
                || !children.is_empty()
                || value(&queue.parent) == Some(&true),
            ceiling: Ceiling { resources, applications: None }.into(),
            submitters,
            ..QueuePolicy::default()
        };
        self.add_subtree(path, policy, children)
    }

    fn add_subtree(
        &mut self,
        path: QueuePath,
        policy: QueuePolicy,
        children: &[Spanned<Queue>],
    ) -> Result<(), ConfigError> {
        self.ancestors.push((path, policy));
        children.iter().try_for_each(|child| self.add(child))?;
        self.queues.extend(self.ancestors.pop());
        Ok(())
    }

    fn new_path(&self, listed: &Spanned<Queue>) -> Result<QueuePath, ConfigError> {
        let Some(name) = &listed.value.name else {
            return Err(ConfigError::new(listed.referenced.line(), "a queue needs a `name`"));
        };
        if !is_queue_name(&name.value) {
            return Err(name.error(format!(
                "a queue's name is 1 to 64 letters, digits or `_:#/@-`, which `{}` is not",
                name.value
            )));
        }
        let lower = name.value.to_ascii_lowercase();
        let path = QueuePath::from(match self.ancestors.last() {
            Some((parent, _)) => format!("{parent}.{lower}"),
            None => lower,
        });
        if self.queues.contains_key(&path) {
            return Err(name.error(format!("queue {path} is listed twice (names ignore case)")));
        }
        if self.queues.len() + self.ancestors.len() >= MAX_QUEUES {
            return Err(name.error(format!("there are more than {MAX_QUEUES} queues")));
        }
        Ok(path)
    }

    fn max(
        &self,
        path: &QueuePath,
        listed: &Setting<Entries>,
    ) -> Result<BTreeMap<ResourceName, Amount>, ConfigError> {
        if self.ancestors.is_empty() && !listed.value.0.is_empty() {
            return Err(listed.error("root takes no `max`: its limit is the nodes' capacity"));
        }
        let mut max = BTreeMap::new();
        for entry in &listed.value.0 {
            let (name, amount) = (ResourceName::from(entry.key.as_str()), values::amount(entry)?);
            let is_exceeded = |above: &QueuePolicy| {
                above.ceiling.resources.get(&name).is_some_and(|max| amount > *max)
            };
            if let Some((ancestor, _)) =
                self.ancestors.iter().rfind(|(_, above)| is_exceeded(above))
            {
                return Err(
                    entry.error(format!("{path} has a larger `max` of {name} than {ancestor}"))
                );
            }
            max.insert(name, amount);
        }
        // To YuniKorn, a map of nothing but zeros is not set.
        if max.values().all(|amount| *amount == 0) {
            max.clear();
        }
        Ok(max)
    }
}

fn refuse_unsupported(queue: &Queue) -> Result<(), ConfigError> {
    if let Some(resources) = value(&queue.resources) {
        refuse_unless(&resources.guaranteed, is_all_zero)?;
    }
    refuse_unless(&queue.maxapplications, |limit| *limit == 0)?;
    refuse_unless(&queue.limits, Vec::is_empty)?;
    refuse_unless(&queue.childtemplate, is_neutral_template)?;
    match value(&queue.properties).and_then(first_active_property) {
        Some(Setting { key, line, value }) => {
            Err(ConfigError::unsupported(*line, format!("`{key}: {value}` in `properties`")))
        }
        None => Ok(()),
    }
}

fn is_all_zero(amounts: &Entries) -> bool {
    amounts.0.iter().all(|entry| values::amount(entry) == Ok(0))
}

fn first_active_property(properties: &Entries) -> Option<&Setting<String>> {
    properties.0.iter().find(|Setting { key, value, .. }| {
        !value.is_empty() && !NEUTRAL_PROPERTIES.contains(&(key, value))
    })
}

fn is_neutral_template(template: &ChildTemplate) -> bool {
    value(&template.maxapplications).is_none_or(|limit| *limit == 0)
        && value(&template.properties).and_then(first_active_property).is_none()
        && value(&template.resources).is_none_or(|resources| {
            [&resources.max, &resources.guaranteed].into_iter().filter_map(value).all(is_all_zero)
        })
}
