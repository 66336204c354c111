//! Placement rules: which queue an application goes to.

use crate::engine::config::policy::{self, DEEPEST_PATH, RECOVERY, prefixes};
use crate::engine::config::policy::{QueueState, Rule, RuleSource};
use crate::engine::ledger::{Ledger, Origin, Queues, ROOT};
use crate::model::{ApplicationId, QueuePath, Text};
use crate::si::Application;
use Miss::{Fatal, Silent, Skip};

const LAST_RESORT: &str = "root.default";

enum Miss {
    /// The application has nothing for this rule to read.
    Silent,
    /// The next rule may do better.
    Skip(String),
    Fatal(String),
}

struct Placement<'a> {
    application: &'a Application,
    queues: &'a Queues,
    /// Whether a queue that the file marks as draining takes it all the same.
    was_admitted: bool,
}

pub fn place(application: &Application, ledger: &Ledger) -> Result<QueuePath, Text> {
    if let Some(path) = restored_queue(application, ledger) {
        return Ok(path);
    }
    let (rules, queues) = (&ledger.policy().rules, ledger.queues());
    let placement = Placement { application, queues, was_admitted: false };
    match placement.by(rules) {
        // After the last resort, or a restart would move a running application out from under its quota.
        Err(_) if application.forced => {
            let placement = Placement { was_admitted: true, ..placement };
            Ok(placement.by(rules).unwrap_or_else(|_| RECOVERY.into()))
        }
        outcome => outcome,
    }
}

/// Whether the rules in force would put the application anywhere but in this queue. One that no rule has taken may
/// find a queue at the next start.
pub fn would_move(id: &ApplicationId, path: &QueuePath, ledger: &Ledger) -> bool {
    let Some(record) = ledger.applications().get(id) else { return false };
    let (application, queues) = (&record.application, ledger.queues());
    let placement = Placement { application, queues, was_admitted: false };
    path.as_str() != RECOVERY && placement.by(&ledger.policy().rules).ok().as_ref() != Some(path)
}

/// The queue that the application had before a restart.
fn restored_queue(application: &Application, ledger: &Ledger) -> Option<QueuePath> {
    let restored = ledger.restored()?;
    restored.queue_of(&application.id).or_else(|| {
        let (file, queues) = restored.previous()?;
        let placement = Placement { application, queues, was_admitted: false };
        // One that only waits may have come after the edit.
        let stays = |path: &QueuePath| application.forced || ledger.queues().is_draining(path);
        placement.by(&file.policy().rules).ok().filter(stays)
    })
}

impl Placement<'_> {
    fn by(&self, rules: &[Rule]) -> Result<QueuePath, Text> {
        let mut misses = Vec::new();
        let mut is_hopeless = false;
        for rule in rules {
            match self.resolve(rule).and_then(|path| self.admit(path, rule.create)) {
                Ok(path) => return Ok(path),
                Err(Silent) => {}
                Err(Skip(why)) => misses.push(why),
                Err(Fatal(why)) => {
                    misses.push(why);
                    is_hopeless = true;
                    break;
                }
            }
        }
        if !is_hopeless && let Ok(path) = self.admit(LAST_RESORT.into(), false) {
            return Ok(path);
        }
        misses.dedup();
        let why = if misses.is_empty() { "it names no queue".into() } else { misses.join("; ") };
        Err(Text::message(format_args!("no placement rule matched: {why}")))
    }

    /// The path that a rule and its parent rules give, whether or not there is such a queue.
    fn resolve(&self, rule: &Rule) -> Result<QueuePath, Miss> {
        use RuleSource::{Fixed, Provided, Tag, User};
        let name = name_by(&rule.source, self.application).ok_or(Silent)?;
        let user = &self.application.user;
        if !rule.filter.passes(user) {
            return Err(Skip(format!("a rule's filter excludes user {}", user.name)));
        }
        let lower = name.to_ascii_lowercase();
        let (is_full, tail) = match rule.source {
            Fixed(_) => (policy::is_qualified(&lower), lower),
            Provided | Tag(_) if lower.starts_with("root.") => (true, lower),
            Provided | Tag(_) | User => (false, lower.replace('.', "_dot_")),
        };
        let invalid = || Fatal(format!("\"{name}\" is not a valid queue name"));
        if !tail.split('.').all(policy::is_queue_name) {
            return Err(invalid());
        }
        let path = match &rule.parent {
            _ if is_full => tail,
            Some(parent) => format!("{}.{tail}", self.resolve_parent(parent)?),
            None => format!("{ROOT}.{tail}"),
        };
        if path.split('.').count() <= DEEPEST_PATH { Ok(path.into()) } else { Err(invalid()) }
    }

    fn resolve_parent(&self, rule: &Rule) -> Result<QueuePath, Miss> {
        let path = self.resolve(rule)?;
        match self.queues.get(&path).map(|queue| queue.policy.is_parent) {
            None if !rule.create => Err(Skip(format!("queue {path} does not exist"))),
            Some(false) => Err(Fatal(format!("a parent rule gives the leaf {path}"))),
            None | Some(true) => Ok(path),
        }
    }

    fn admit(&self, path: QueuePath, create: bool) -> Result<QueuePath, Miss> {
        if prefixes(&path).any(|prefix| prefix == RECOVERY) {
            return Err(Skip(format!("queue {RECOVERY} takes only applications that already run")));
        }
        let nearest = self.queues.nearest(&path);
        let Some((nearest, queue)) = nearest.filter(|(it, _)| create || **it == path) else {
            return Err(Skip(format!("queue {path} does not exist")));
        };
        let (exists, user) = (*nearest == path, &self.application.user);
        let lineage = || self.queues.lineage(nearest).map(|(_, queue)| queue);
        if exists && queue.policy.is_parent {
            Err(Skip(format!("queue {path} is a parent, and only leaves take applications")))
        } else if lineage().any(|queue| queue.origin == Origin::Draining)
            || (!self.was_admitted && self.queues.has_state(nearest, QueueState::Draining))
        {
            Err(Skip(format!("queue {path} is draining")))
        } else if !lineage().any(|queue| queue.policy.submitters.admits(user)) {
            Err(Skip(format!("user {} may not submit to queue {path}", user.name)))
        } else if !exists && !queue.policy.is_parent {
            Err(Fatal(format!("queue {path} cannot be created under the leaf {nearest}")))
        } else {
            Ok(path)
        }
    }
}

fn name_by<'a>(source: &'a RuleSource, application: &'a Application) -> Option<&'a str> {
    let name = match source {
        RuleSource::Provided => &application.queue,
        RuleSource::User => &application.user.name,
        RuleSource::Fixed(name) => name,
        RuleSource::Tag(tag) => {
            let mut tags = application.tags.iter();
            tags.find(|(key, _)| key.as_str().eq_ignore_ascii_case(tag.as_str()))?.1
        }
    };
    Some(name.as_str()).filter(|name| !name.is_empty())
}

#[cfg(test)]
mod tests {
    use expect_test::{Expect, expect};

    use super::place;
    use crate::engine::Config;
    use crate::engine::ledger::Ledger;
    use crate::model::User;
    use crate::si::Application;

    /// Each application is `USER[:GROUP] [QUEUE]`, in the namespace `team.a`.
    fn check(rules: &str, applications: &[&str], expected: Expect) {
        let queues =
            "[{name: leaf}, {name: users, parent: true}, {name: p, queues: [{name: ann}]}]";
        let file = format!(
            "partitions: [{{placementrules: [{rules}], queues: [{{name: root, submitacl: '*', queues: {queues}}}]}}]"
        );
        let ledger = Ledger::new(Config::parse(&file).unwrap());
        let outcome = |words: &&str| {
            let (user, queue) = words.split_once(' ').unwrap_or((words, ""));
            let mut names = user.split(':').map(Into::into);
            let application = Application {
                user: User { name: names.next().unwrap(), groups: names.collect() },
                queue: queue.into(),
                tags: [("namespace", "team.a")].into_iter().collect(),
                ..Application::default()
            };
            match place(&application, &ledger) {
                Ok(path) => format!("{words}: {path}\n"),
                Err(why) => format!("{words}: {why}\n"),
            }
        };
        expected.assert_eq(&String::from_iter(applications.iter().map(outcome)));
    }

    #[test]
    fn the_user_rule_never_gives_a_full_path() {
        let rule = "{name: user, create: true, parent: {name: fixed, value: root.users}}";
        check(
            rule,
            &["Ann.Lee", "root.leaf", "host$"],
            expect![[r#"
            Ann.Lee: root.users.ann_dot_lee
            root.leaf: root.users.root_dot_leaf
            host$: no placement rule matched: "host$" is not a valid queue name
        "#]],
        );
    }

    #[test]
    fn a_parent_rule_gives_a_parent_and_creates_it_only_if_told() {
        check(
            "{name: user, create: true, parent: {name: provided}}, {name: fixed, value: p.ann}",
            &["bob users", "bob leaf", "bob missing", "bob"],
            expect![[r#"
                bob users: root.users.bob
                bob leaf: no placement rule matched: a parent rule gives the leaf root.leaf
                bob missing: root.p.ann
                bob: root.p.ann
            "#]],
        );
        check(
            "{name: provided, create: true, parent: {name: fixed, value: x.y, create: true, \
                parent: {name: tag, value: namespace, create: true}}}",
            &["bob jobs", "bob root.leaf"],
            expect![[r#"
                bob jobs: root.team_dot_a.x.y.jobs
                bob root.leaf: root.leaf
            "#]],
        );
        check(
            "{name: user, parent: {name: fixed, value: p}}",
            &["ann", "bob"],
            expect![[r#"
            ann: root.p.ann
            bob: no placement rule matched: queue root.p.bob does not exist
        "#]],
        );
    }

    #[test]
    fn a_filter_matches_the_user_or_any_group() {
        let passing = |filter: &str| format!("{{name: fixed, value: leaf, filter: {filter}}}");
        let users = ["ann", "anna", "bob:x:dev", "dev", "dev:x"];
        check(
            &passing("{users: [ann], groups: [dev, ops]}"),
            &users,
            expect![[r#"
            ann: root.leaf
            anna: no placement rule matched: a rule's filter excludes user anna
            bob:x:dev: root.leaf
            dev: root.leaf
            dev:x: no placement rule matched: a rule's filter excludes user dev
        "#]],
        );
        check(
            &passing("{type: DENY, users: ['n+a'], groups: ['^x$']}"),
            &users,
            expect![[r#"
            ann: root.leaf
            anna: no placement rule matched: a rule's filter excludes user anna
            bob:x:dev: no placement rule matched: a rule's filter excludes user bob
            dev: root.leaf
            dev:x: no placement rule matched: a rule's filter excludes user dev
        "#]],
        );
        check(
            &passing("{type: deny}"),
            &["ann"],
            expect![[r#"
            ann: no placement rule matched: a rule's filter excludes user ann
        "#]],
        );
    }
}
