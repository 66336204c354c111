//! A partition's placement rules.

use super::findings::Findings;
use super::node::Node;
use super::policy::{DEEPEST_PATH, Rule, RuleSource, is_qualified, is_queue_name, prefixes};
use super::queues::{ROOT, Tree};
use super::{people, values};
use crate::model::QueuePath;

/// Each application may be tried against all of them.
const MAX_RULES: usize = 1000;

/// `count` is the number of rules in the file so far, parent rules included.
pub(super) fn read(
    listed: &Node,
    tree: &Tree,
    count: &mut usize,
    findings: &mut Findings,
) -> Vec<Rule> {
    let mut rules = Vec::new();
    for item in listed.items(findings) {
        if let Some(rule) = rule(item, count, findings) {
            check_target(&rule, item.line, tree, findings);
            rules.push(rule);
        }
    }
    if rules.is_empty() { vec![Rule::new(RuleSource::Provided, false)] } else { rules }
}

fn rule(listed: &Node, count: &mut usize, findings: &mut Findings) -> Option<Rule> {
    *count += 1;
    if *count == MAX_RULES + 1 {
        findings.fault(listed.line, format!("there are more than {MAX_RULES} placement rules"));
    }
    if *count > MAX_RULES {
        return None;
    }
    let [_, create, _, parent, filter] =
        listed.fields(["name", "create", "value", "parent", "filter"], findings)?;
    let source = source(listed, findings);
    let create = values::switch(create, findings) == Some(true);
    let filter = people::filter(filter, findings);
    let parent = if parent.is_blank() { None } else { Some(rule(parent, count, findings)?.into()) };
    Some(Rule { source: source?, create, parent, filter })
}

fn source(rule: &Node, findings: &mut Findings) -> Option<RuleSource> {
    let [name, value, parent] = ["name", "value", "parent"].map(|key| rule.peek(key));
    let (kind, text) = (name.text(findings), value.text(findings));
    let (kind, text) = (kind?, text?.trim().to_ascii_lowercase());
    let (line, fault) = match kind.to_ascii_lowercase().as_str() {
        "provided" => return Some(RuleSource::Provided),
        "user" => return Some(RuleSource::User),
        known @ ("tag" | "fixed") if text.is_empty() => {
            (name.line, format!("the `{known}` rule needs a `value`"))
        }
        "tag" => return Some(RuleSource::Tag(text.into())),
        "fixed" if !text.split('.').all(is_queue_name) => {
            (value.line, format!("`{text}` is not a queue's name or path"))
        }
        "fixed" if is_qualified(&text) && !parent.is_blank() => {
            (parent.line, format!("`{text}` is a full path, so its rule takes no `parent`"))
        }
        "fixed" => {
            if text.starts_with(ROOT) && !is_qualified(&text) {
                let cause =
                    format!("`{text}` is a queue's name; YuniKorn takes it for a full path");
                findings.warn(value.line, cause);
            } else if text == ROOT {
                let cause = "`root` is the root; as a parent, YuniKorn takes it for root.root";
                findings.warn(value.line, cause);
            }
            return Some(RuleSource::Fixed(text.into()));
        }
        "" => (rule.line, "a placement rule needs a `name`".into()),
        _ => (
            name.line,
            format!("unknown placement rule `{kind}`; use `provided`, `user`, `tag` or `fixed`"),
        ),
    };
    findings.fault(line, fault);
    None
}

/// A chain that begins with `fixed` rules names a queue that can be looked up now.
fn check_target(rule: &Rule, line: u64, tree: &Tree, findings: &mut Findings) {
    let chain = Vec::from_iter(std::iter::successors(Some(rule), |rule| rule.parent.as_deref()));
    let mut path = ROOT.to_owned();
    let mut fixed = Vec::new();
    for link in chain.iter().rev() {
        let RuleSource::Fixed(name) = &link.source else { break };
        path =
            if is_qualified(name.as_str()) { name.to_string() } else { format!("{path}.{name}") };
        if path.split('.').count() > DEEPEST_PATH {
            let cause = format!("the rule names a queue more than {DEEPEST_PATH} levels deep");
            return findings.fault(line, cause);
        }
        fixed.push((QueuePath::from(path.as_str()), link.create));
    }
    let Some((path, _)) = fixed.last() else { return };
    let needs_parent = fixed.len() < chain.len();
    let nearest = prefixes(path).find_map(|path| tree.queues.get_key_value(&path.into()));
    let Some((nearest, queue)) = nearest else { return };
    // To YuniKorn's check, only `parent: true` makes a parent. What it accepts must load here too.
    let is_implied = tree.implied_parents.contains(path);
    let is_missing =
        |(path, create): &&(QueuePath, bool)| !create && !tree.queues.contains_key(path);
    // `Ok` is a warning, and `Err` a fault.
    let finding = match (nearest == path, queue.is_parent, needs_parent) {
        (true, true, true) if is_implied => {
            Ok(format!("works, but YuniKorn refuses it unless {path} has `parent: true`"))
        }
        (true, true, false) if is_implied => Ok(format!("never matches: {path} is a parent")),
        (true, true, false) => Err(format!("names {path}, which is not a leaf")),
        (true, false, true) => {
            Err(format!("puts queues under {path}, which is a leaf; give that `parent: true`"))
        }
        (true, ..) => return,
        (false, false, _) => {
            Err(format!("names {path}, which cannot be created under the leaf {nearest}"))
        }
        (false, true, _) if !rule.create => {
            Err(format!("names {path}, which does not exist, and has no `create: true`"))
        }
        (false, true, _) => {
            let Some((path, _)) = fixed.iter().find(is_missing) else { return };
            Ok(format!("matches only while {path} exists: its parent rule has no `create: true`"))
        }
    };
    match finding {
        Ok(warning) => findings.warn(line, format!("the rule {warning}")),
        Err(fault) => findings.fault(line, format!("the rule {fault}")),
    }
}
