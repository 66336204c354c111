//! Placement rules: which queue an application goes to.

use super::config::policy::{Rule, RuleSource, is_queue_name};
use super::queues::{Origin, Queues, ROOT};
use crate::model::{QueuePath, Text};
use crate::si::Application;

/// Takes running applications that no rule places. It has no access list and no quota.
const RECOVERY: &str = "root.@recovery@";
const LAST_RESORT: &str = "root.default";
/// Bounds the queues that one application can create.
const DEEPEST_PATH: usize = 16;

enum Miss {
    /// The next rule may do better.
    Skip(String),
    Fatal(String),
}

pub(super) fn place(
    application: &Application,
    rules: &[Rule],
    queues: &Queues,
) -> Result<QueuePath, Text> {
    let mut misses = Vec::new();
    let mut is_hopeless = false;
    for rule in rules {
        let Some(name) = name_by(rule, application) else { continue };
        match qualify(name).and_then(|path| admit(path, rule.create, application, queues)) {
            Ok(path) => return Ok(path),
            Err(Miss::Skip(why)) => misses.push(why),
            Err(Miss::Fatal(why)) => {
                misses.push(why);
                is_hopeless = true;
                break;
            }
        }
    }
    if !is_hopeless && let Ok(path) = admit(LAST_RESORT.into(), false, application, queues) {
        return Ok(path);
    }
    // After the last resort, or a restart would move a running application out from under its quota.
    if application.forced {
        return Ok(RECOVERY.into());
    }
    let why = if misses.is_empty() { "it names no queue".into() } else { misses.join("; ") };
    Err(Text::message(format_args!("no placement rule matched: {why}")))
}

fn name_by<'a>(rule: &Rule, application: &'a Application) -> Option<&'a str> {
    let name = match &rule.source {
        RuleSource::Provided => &application.queue,
        RuleSource::Tag(tag) => {
            application
                .tags
                .iter()
                .find(|(key, _)| key.as_str().eq_ignore_ascii_case(tag.as_str()))?
                .1
        }
    };
    Some(name.as_str()).filter(|name| !name.is_empty())
}

fn qualify(name: &str) -> Result<QueuePath, Miss> {
    let lower = name.to_ascii_lowercase();
    let path = if lower.starts_with("root.") {
        lower
    } else {
        format!("{ROOT}.{}", lower.replace('.', "_dot_"))
    };
    if path.split('.').all(is_queue_name) && path.split('.').count() <= DEEPEST_PATH {
        Ok(path.into())
    } else {
        Err(Miss::Fatal(format!("\"{name}\" is not a valid queue name")))
    }
}

fn admit(
    path: QueuePath,
    create: bool,
    application: &Application,
    queues: &Queues,
) -> Result<QueuePath, Miss> {
    let mut prefixes =
        std::iter::successors(Some(path.as_str()), |path| Some(path.rsplit_once('.')?.0));
    if prefixes.clone().any(|prefix| prefix == RECOVERY) {
        return Err(Miss::Skip(format!(
            "queue {RECOVERY} takes only applications that already run"
        )));
    }
    let nearest = prefixes.find_map(|prefix| queues.lineage(&prefix.into()).next());
    let Some((nearest, queue)) = nearest.filter(|(nearest, _)| create || **nearest == path) else {
        return Err(Miss::Skip(format!("queue {path} does not exist")));
    };
    let exists = *nearest == path;
    if exists && queue.policy.is_parent {
        Err(Miss::Skip(format!("queue {path} is a parent, and only leaves take applications")))
    } else if queues.lineage(nearest).any(|(_, queue)| queue.origin == Origin::Draining) {
        Err(Miss::Skip(format!("queue {path} is draining")))
    } else if !queues
        .lineage(nearest)
        .any(|(_, queue)| queue.policy.submitters.admits(&application.user))
    {
        Err(Miss::Skip(format!("user {} may not submit to queue {path}", application.user.name)))
    } else if !exists && !queue.policy.is_parent {
        Err(Miss::Fatal(format!("queue {path} cannot be created under the leaf {nearest}")))
    } else {
        Ok(path)
    }
}
