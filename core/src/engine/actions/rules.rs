//! Placement rules: which queue an application goes to.

use crate::engine::config::policy::{
    DEEPEST_PATH, RECOVERY, Rule, RuleSource, is_qualified, is_queue_name, prefixes,
};
use crate::engine::ledger::{Origin, Queues, ROOT};
use crate::model::{QueuePath, Text};
use crate::si::Application;

const LAST_RESORT: &str = "root.default";

enum Miss {
    /// The application has nothing for this rule to read.
    Silent,
    /// The next rule may do better.
    Skip(String),
    Fatal(String),
}

pub fn place(
    application: &Application,
    rules: &[Rule],
    queues: &Queues,
) -> Result<QueuePath, Text> {
    let mut misses = Vec::new();
    let mut is_hopeless = false;
    for rule in rules {
        let path = resolve(rule, application, queues);
        match path.and_then(|path| admit(path, rule.create, application, queues)) {
            Ok(path) => return Ok(path),
            Err(Miss::Silent) => {}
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
    misses.dedup();
    let why = if misses.is_empty() { "it names no queue".into() } else { misses.join("; ") };
    Err(Text::message(format_args!("no placement rule matched: {why}")))
}

/// The path that a rule and its parent rules give, whether or not there is such a queue.
fn resolve(rule: &Rule, application: &Application, queues: &Queues) -> Result<QueuePath, Miss> {
    let name = name_by(&rule.source, application).ok_or(Miss::Silent)?;
    if !rule.filter.passes(&application.user) {
        return Err(Miss::Skip(format!("a rule's filter excludes user {}", application.user.name)));
    }
    let lower = name.to_ascii_lowercase();
    let (is_full, tail) = match rule.source {
        RuleSource::Fixed(_) => (is_qualified(&lower), lower),
        RuleSource::Provided | RuleSource::Tag(_) if lower.starts_with("root.") => (true, lower),
        RuleSource::Provided | RuleSource::Tag(_) | RuleSource::User => {
            (false, lower.replace('.', "_dot_"))
        }
    };
    let invalid = || Miss::Fatal(format!("\"{name}\" is not a valid queue name"));
    if !tail.split('.').all(is_queue_name) {
        return Err(invalid());
    }
    let path = match &rule.parent {
        _ if is_full => tail,
        Some(parent) => format!("{}.{tail}", resolve_parent(parent, application, queues)?),
        None => format!("{ROOT}.{tail}"),
    };
    if path.split('.').count() <= DEEPEST_PATH { Ok(path.into()) } else { Err(invalid()) }
}

fn resolve_parent(
    rule: &Rule,
    application: &Application,
    queues: &Queues,
) -> Result<QueuePath, Miss> {
    let path = resolve(rule, application, queues)?;
    match queues.get(&path) {
        None if !rule.create => Err(Miss::Skip(format!("queue {path} does not exist"))),
        Some(queue) if !queue.policy.is_parent => {
            Err(Miss::Fatal(format!("a parent rule gives the leaf {path}")))
        }
        None | Some(_) => Ok(path),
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

fn admit(
    path: QueuePath,
    create: bool,
    application: &Application,
    queues: &Queues,
) -> Result<QueuePath, Miss> {
    if prefixes(&path).any(|prefix| prefix == RECOVERY) {
        return Err(Miss::Skip(format!(
            "queue {RECOVERY} takes only applications that already run"
        )));
    }
    let nearest = prefixes(&path).find_map(|prefix| queues.lineage(&prefix.into()).next());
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
            match place(&application, &ledger.config().policy().rules, ledger.queues()) {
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
