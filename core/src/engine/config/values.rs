//! The scalars that have a syntax of their own: amounts, weights and access lists.

use super::ConfigError;
use super::policy::Acl;
use super::yaml::Setting;
use crate::model::Amount;

const DECIMAL_SUFFIXES: [&str; 7] = ["", "k", "M", "G", "T", "P", "E"];
const BINARY_SUFFIXES: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

/// Reads `resource: quantity`. YuniKorn's quantities are narrower than Kubernetes': no sign, fraction or exponent.
pub(super) fn amount(entry: &Setting<String>) -> Result<Amount, ConfigError> {
    let Setting { key: resource, value: text, .. } = entry;
    let refuse = |why: &str| entry.error(format!("`{resource}: {text}` {why}"));
    let trimmed = text.trim();
    let after_digits = trimmed.trim_start_matches(|c: char| c.is_ascii_digit());
    let digits = trimmed.strip_suffix(after_digits).unwrap_or_default();
    let suffix = after_digits.trim_start();
    let scale = |suffixes: [&str; 7], base: Amount| {
        (0..).zip(suffixes).find(|(_, known)| *known == suffix).map(|(power, _)| base.pow(power))
    };
    let whole = scale(DECIMAL_SUFFIXES, 1000).or_else(|| scale(BINARY_SUFFIXES, 1024));
    let unit = match (resource.as_str(), suffix) {
        ("vcore", "m") => Some(1),
        ("vcore", _) => whole.map(|cores| cores * 1000),
        (_, "m") => return Err(refuse("has the suffix `m`, which only `vcore` takes")),
        _ => whole,
    };
    let Some(unit) = unit.filter(|_| !digits.is_empty()) else {
        return Err(refuse("is not a whole number with an optional suffix, such as 500M or 2Gi"));
    };
    let amount = digits.parse::<Amount>().ok().and_then(|number| number.checked_mul(unit));
    amount.filter(|amount| *amount <= i64::MAX.into()).ok_or_else(|| refuse("is too large"))
}

pub(super) fn weight(entry: &Setting<String>) -> Result<f64, ConfigError> {
    let Setting { key, value, .. } = entry;
    let weight = value.trim().parse::<f64>().ok();
    weight
        .filter(|weight| weight.is_finite() && *weight >= 0.0)
        .ok_or_else(|| entry.error(format!("weight `{key}: {value}` must be a number, 0 or more")))
}

/// Adds those whom `user1,user2 group1,group2` admits.
pub(super) fn extend_acl(acl: &mut Acl, listed: &Setting<String>) -> Result<(), ConfigError> {
    let refuse = |why: &str| listed.error(format!("`{}` {why}", listed.key));
    // A block scalar ends in a line break.
    let text = listed.value.trim_end_matches(['\r', '\n']);
    let (users, groups) = text.split_once(' ').unwrap_or((text, ""));
    if users.contains(char::is_whitespace) || groups.contains(char::is_whitespace) {
        return Err(refuse("takes one space, between its users and its groups: `u1,u2 g1,g2`"));
    }
    for (list, names) in [(users, &mut acl.users), (groups, &mut acl.groups)] {
        if list == "*" {
            acl.everyone = true;
        } else if list.contains('*') {
            return Err(refuse("takes `*` only in place of a whole list"));
        } else {
            names.extend(list.split(',').filter(|name| !name.is_empty()).map(Into::into));
        }
    }
    Ok(())
}
