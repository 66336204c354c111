//! Selectors, checked as Kubernetes checks them and sorted so that equal meanings compare equal.

use super::json::{Map, Str};
use super::raw::{self, Expression, LabelSelector};
use crate::model::{NodeTerm, Operator, Requirement, Selector};

pub(super) fn sorted<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut items = Vec::from_iter(items);
    items.sort();
    items.dedup();
    items
}

pub(super) fn equals(key: &Str<'_>, value: &Str<'_>) -> Requirement {
    Requirement { key: key.text(), operator: Operator::In(vec![value.text()]) }
}

pub(super) fn all_equal(labels: &Map<'_, Str<'_>>) -> Selector {
    Selector(labels.iter().map(|(key, value)| equals(key, value)).collect())
}

/// A selector of pods or namespaces.
pub(super) fn label_selector(selector: &LabelSelector<'_>) -> Result<Selector, String> {
    let mut requirements = Vec::new();
    for (key, value) in &selector.match_labels {
        check_syntax(key, std::slice::from_ref(value))?;
        requirements.push(equals(key, value));
    }
    for expression in &selector.match_expressions {
        if matches!(&*expression.operator, "Gt" | "Lt") {
            return Err(format!("the operator `{}` is for nodes only", expression.operator));
        }
        requirements.push(requirement(expression)?);
    }
    Ok(Selector(sorted(requirements)))
}

/// `None` for a term that matches no node, because it is empty or unparsable.
pub(super) fn node_term(term: &raw::NodeTerm<'_>) -> Option<NodeTerm> {
    let labels = term.match_expressions.iter().map(|expression| requirement(expression).ok());
    let name = term.match_fields.iter().map(|field| {
        match (&*field.key, &*field.operator, field.values.as_slice()) {
            ("metadata.name", "In", [name]) => Some(Operator::In(vec![name.text()])),
            ("metadata.name", "NotIn", [name]) => Some(Operator::NotIn(vec![name.text()])),
            _ => None,
        }
    });
    let term = NodeTerm {
        labels: Selector(sorted(labels.collect::<Option<Vec<_>>>()?)),
        name: sorted(name.collect::<Option<Vec<_>>>()?),
    };
    (term != NodeTerm::default()).then_some(term)
}

fn requirement(expression: &Expression<'_>) -> Result<Requirement, String> {
    let Expression { key, operator, values } = expression;
    check_syntax(key, values)?;
    let set = || sorted(values.iter().map(Str::text));
    let parsed = match (&**operator, values.as_slice()) {
        ("In", [_, ..]) => Some(Operator::In(set())),
        ("NotIn", [_, ..]) => Some(Operator::NotIn(set())),
        ("Exists", []) => Some(Operator::Exists),
        ("DoesNotExist", []) => Some(Operator::DoesNotExist),
        ("Gt", [bound]) => bound.parse().ok().map(Operator::Gt),
        ("Lt", [bound]) => bound.parse().ok().map(Operator::Lt),
        _ => None,
    };
    parsed.map(|operator| Requirement { key: key.text(), operator }).ok_or_else(|| {
        format!("`{key}` cannot be tested with `{operator}` and {} values", values.len())
    })
}

/// The error says that it is not one.
pub fn check_label_key(key: &str) -> Result<(), String> {
    let is_key = match key.split_once('/') {
        Some((prefix, name)) => is_subdomain(prefix) && is_name(name),
        None => is_name(key),
    };
    if is_key { Ok(()) } else { Err(format!("`{key}` is not a label key")) }
}

fn check_syntax(key: &str, values: &[Str<'_>]) -> Result<(), String> {
    check_label_key(key)?;
    match values.iter().find(|value| !value.is_empty() && !is_name(value)) {
        Some(value) => Err(format!("`{value}` is not a label value")),
        None => Ok(()),
    }
}

/// A label value that is not empty, or the part of a label key after the prefix.
pub(super) fn is_name(text: &str) -> bool {
    text.len() <= 63 && is_word(text, |c| c.is_ascii_alphanumeric(), "-_.")
}

fn is_subdomain(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    text.len() <= 253 && text.split('.').all(|part| is_word(part, is_plain, "-"))
}

/// Plain characters at both ends, and those or punctuation between.
fn is_word(text: &str, is_plain: fn(char) -> bool, punctuation: &str) -> bool {
    text.starts_with(is_plain)
        && text.ends_with(is_plain)
        && text.chars().all(|c| is_plain(c) || punctuation.contains(c))
}
