//! The scalars that have a syntax of their own.

use std::time::Duration;

use super::findings::Findings;
use super::node::Node;
use super::policy::Bounds;
use crate::model::{Amount, ResourceName, narrow};

const DECIMAL_SUFFIXES: [&str; 7] = ["", "k", "M", "G", "T", "P", "E"];
const BINARY_SUFFIXES: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
/// In one mapping. It bounds the cost of comparing two.
const MAX_RESOURCES: usize = 256;

/// `None` if it is not set, or is at fault.
fn scalar<T>(
    node: &Node,
    findings: &mut Findings,
    parse: impl FnOnce(&str) -> Result<T, &'static str>,
) -> Option<T> {
    let text = node.text(findings)?;
    let refuse = |why| findings.fault(node.line, format!("`{}: {text}` {why}", node.key));
    parse(text.trim()).map_err(refuse).ok()
}

pub(super) fn switch(node: &Node, findings: &mut Findings) -> Option<bool> {
    scalar(node, findings, |text| match text.to_ascii_lowercase().as_str() {
        "" => Ok(None),
        "true" | "yes" | "on" | "y" => Ok(Some(true)),
        "false" | "no" | "off" | "n" => Ok(Some(false)),
        _ => Err("must be `true` or `false`"),
    })?
}

/// Zero if it is not set, and `None` if it is at fault.
pub(super) fn count(node: &Node, findings: &mut Findings) -> Option<u64> {
    let mut looks_octal = false;
    let count = scalar(node, findings, |text| {
        looks_octal = text.starts_with('0') && text.parse::<u64>().is_ok_and(|count| count > 9);
        // Above 2^53, a float no longer says which whole number was meant.
        let is_whole = |it: &f64| it.fract() == 0.0 && (0.0..=2_f64.powi(53)).contains(it);
        let count = integer(text).or_else(|| number(text).filter(is_whole).map(|it| it as u64));
        count.or(text.is_empty().then_some(0)).ok_or("must be a whole number, 0 or more")
    });
    if looks_octal {
        let cause =
            format!("`{}` is read as decimal; to YuniKorn a leading 0 means octal", node.key);
        findings.warn(node.line, cause);
    }
    count
}

/// As YuniKorn's YAML reader spells one, such as `1_000` or `0x10`.
fn integer(text: &str) -> Option<u64> {
    let digits = without_separators(text).to_ascii_lowercase();
    let digits = digits.strip_prefix('+').unwrap_or(&digits);
    let prefixed = |(prefix, radix)| Some((digits.strip_prefix(prefix)?, radix));
    let found = [("0x", 16), ("0o", 8), ("0b", 2)].into_iter().find_map(prefixed);
    let (digits, radix) = found.unwrap_or((digits, 10));
    u64::from_str_radix(digits, radix).ok()
}

fn number(text: &str) -> Option<f64> {
    integer(text).map(|whole| whole as f64).or_else(|| without_separators(text).parse().ok())
}

fn without_separators(text: &str) -> String {
    if text.starts_with('_') { text.into() } else { text.replace('_', "") }
}

pub(super) fn weight(node: &Node, findings: &mut Findings) -> Option<f64> {
    warn_of_cpu(node, findings);
    scalar(node, findings, |text| {
        let weight = number(text).filter(|weight| weight.is_finite() && *weight >= 0.0);
        weight.ok_or("must be a number, 0 or more")
    })
}

/// Reads a mapping of `resource: quantity`, less the entries that are at fault.
pub(super) fn amounts(node: &Node, findings: &mut Findings) -> Bounds {
    let entries = node.entries(findings).unwrap_or_default();
    if entries.len() > MAX_RESOURCES {
        let cause = format!("`{}` names more than {MAX_RESOURCES} resources", node.key);
        findings.fault(node.line, cause);
        return Bounds::new();
    }
    let read = |entry: &Node| {
        warn_of_cpu(entry, findings);
        Some((entry.key.as_str().into(), scalar(entry, findings, |text| amount(&entry.key, text))?))
    };
    entries.iter().filter_map(read).collect()
}

fn warn_of_cpu(entry: &Node, findings: &mut Findings) {
    if entry.key == "cpu" {
        findings.warn(entry.line, "`cpu` has no effect: this file calls it `vcore`");
    }
}

/// YuniKorn's quantities are narrower than Kubernetes': no sign, fraction or exponent.
fn amount(resource: &str, text: &str) -> Result<Amount, &'static str> {
    let (digits, suffix) = split_while(text, |c| c.is_ascii_digit());
    let suffix = suffix.trim_start();
    let scale = |suffixes: [&str; 7], base: Amount| {
        (0..).zip(suffixes).find(|(_, known)| *known == suffix).map(|(power, _)| base.pow(power))
    };
    let plain = scale(DECIMAL_SUFFIXES, 1000).or_else(|| scale(BINARY_SUFFIXES, 1024));
    let unit = match (resource, suffix) {
        ("vcore", "m") => Some(1),
        ("vcore", _) => plain.map(|cores| cores * 1000),
        (_, "m") => return Err("has the suffix `m`, which only `vcore` takes"),
        _ => plain,
    };
    let unit = unit
        .filter(|_| !digits.is_empty())
        .ok_or("is not a whole number with an optional suffix, such as 500M or 2Gi")?;
    let amount = digits.parse::<Amount>().ok().and_then(|number| number.checked_mul(unit));
    amount.filter(|amount| *amount <= i64::MAX.into()).ok_or("is too large")
}

/// A resource of which one setting has more than another allows.
pub(super) struct Excess<'a> {
    pub resource: &'a ResourceName,
    pub amount: String,
    pub bound: String,
}

/// Only resources that both name are compared.
pub(super) fn excesses<'a>(
    amounts: &'a Bounds,
    bounds: &'a Bounds,
) -> impl Iterator<Item = Excess<'a>> {
    amounts.iter().filter_map(|(resource, amount)| {
        let bound = bounds.get(resource).filter(|bound| amount > *bound)?;
        let spell = |amount: &Amount| resource.quantity(narrow(*amount));
        Some(Excess { resource, amount: spell(amount), bound: spell(bound) })
    })
}

/// A positive duration in Go's syntax, such as `90s` or `1h0.5m`.
pub(super) fn duration(text: &str) -> Option<Duration> {
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut rest = text.strip_prefix('+').unwrap_or(text);
    let mut nanoseconds = 0.0;
    while !rest.is_empty() {
        let (number, tail) = split_while(rest, is_numeric);
        let (unit, tail) = split_while(tail, |c| !is_numeric(c));
        let unit = match unit {
            "ns" => 1.0,
            "us" | "µs" | "μs" => 1e3,
            "ms" => 1e6,
            "s" => 1e9,
            "m" => 60e9,
            "h" => 3600e9,
            _ => return None,
        };
        nanoseconds += number.parse::<f64>().ok()? * unit;
        rest = tail;
    }
    let is_in_range = (1.0..i64::MAX as f64).contains(&nanoseconds);
    is_in_range.then(|| Duration::from_nanos(nanoseconds.round() as u64))
}

fn split_while(text: &str, belongs: impl Fn(char) -> bool) -> (&str, &str) {
    text.split_at(text.len() - text.trim_start_matches(belongs).len())
}
