//! The operators, functions and methods that need nothing but the values of their arguments.

use std::borrow::Cow;
use std::cmp::Ordering;

use regex_lite::{Regex, RegexBuilder};

use super::value::Value::{self, Bool, Double, Int, List, Optional, Quantity, String, Version};
use crate::manifest::exact_quantity;
use crate::model;

const UNIT: i128 = model::Quantity::UNIT;
/// In bytes, once it is compiled.
const LARGEST_PATTERN: usize = 64 << 10;

/// Each with its number of arguments.
pub const FUNCTIONS: &[(&str, usize)] = &[
    ("size", 1),
    ("matches", 2),
    ("dyn", 1),
    ("int", 1),
    ("double", 1),
    ("string", 1),
    ("quantity", 1),
    ("isQuantity", 1),
    ("semver", 1),
    ("isSemver", 1),
    ("sign", 1),
];

/// The same, with the receiver counted.
pub const METHODS: &[(&str, usize)] = &[
    ("size", 1),
    ("matches", 2),
    ("contains", 2),
    ("startsWith", 2),
    ("endsWith", 2),
    ("lowerAscii", 1),
    ("upperAscii", 1),
    ("trim", 1),
    ("split", 2),
    ("replace", 3),
    ("substring", 2),
    ("substring", 3),
    ("compareTo", 2),
    ("isGreaterThan", 2),
    ("isLessThan", 2),
    ("add", 2),
    ("sub", 2),
    ("isInteger", 1),
    ("asInteger", 1),
    ("asApproximateFloat", 1),
    ("major", 1),
    ("minor", 1),
    ("patch", 1),
    ("hasValue", 1),
    ("value", 1),
    ("orValue", 2),
];

type Failure = std::string::String;

/// In steps, if the result can be much larger than the arguments.
pub fn cost(name: &str, arguments: &[Value<'_>]) -> usize {
    match (name, arguments) {
        ("replace", [String(text), _, String(new)]) => (1 + text.len()) * (1 + new.len()) / 8,
        _ => 0,
    }
}

/// `None` if it takes no arguments of these types.
pub fn call<'a>(name: &str, arguments: &[Value<'a>]) -> Option<Result<Value<'a>, Failure>> {
    let owned = |text| String(Cow::Owned(text));
    Some(Ok(match (name, arguments) {
        ("dyn", [any]) => any.clone(),
        ("!", [Bool(it)]) => Bool(!it),
        ("-", [Int(it)]) => return Some(in_range(it.checked_neg())),
        ("-", [Double(it)]) => Double(-it),
        ("<" | "<=" | ">" | ">=", [one, other]) => Bool(compare(one, other)?.is_some_and(|it| {
            name.contains(match it {
                Ordering::Less => '<',
                Ordering::Equal => '=',
                Ordering::Greater => '>',
            })
        })),
        ("+" | "-" | "*" | "/" | "%", [Int(a), Int(b)]) => {
            return Some(in_range(match name {
                "+" => a.checked_add(*b),
                "-" => a.checked_sub(*b),
                "*" => a.checked_mul(*b),
                "/" => a.checked_div(*b),
                _ => a.checked_rem(*b),
            }));
        }
        ("+", [Double(a), Double(b)]) => Double(a + b),
        ("-", [Double(a), Double(b)]) => Double(a - b),
        ("*", [Double(a), Double(b)]) => Double(a * b),
        ("/", [Double(a), Double(b)]) => Double(a / b),
        ("+", [String(a), String(b)]) => owned(format!("{a}{b}")),
        ("+", [List(a), List(b)]) => List(a.iter().chain(b.iter()).cloned().collect()),
        ("size", [List(items)]) => Int(items.len() as i64),

        ("int", [it @ Int(_)]) | ("double", [it @ Double(_)]) | ("string", [it @ String(_)]) => {
            it.clone()
        }
        ("int", [Double(it)]) => {
            return Some(in_range((it.abs() < i64::MAX as f64).then_some(*it as i64)));
        }
        ("double", [Int(it)]) => Double(*it as f64),
        ("string", [Int(it)]) => owned(it.to_string()),
        ("string", [Bool(it)]) => owned(it.to_string()),

        ("hasValue", [Optional(it)]) => Bool(it.is_some()),
        ("value", [Optional(it)]) => {
            return Some(it.as_deref().cloned().ok_or_else(|| "an optional has no value".into()));
        }
        ("compareTo" | "isGreaterThan" | "isLessThan", [one, other]) => {
            let order = match (one, other) {
                (Quantity(one), Quantity(other)) => one.cmp(other),
                (Version(one), Version(other)) => one.cmp_precedence(other),
                _ => return None,
            };
            match name {
                "compareTo" => Int(order as i64),
                "isLessThan" => Bool(order.is_lt()),
                _ => Bool(order.is_gt()),
            }
        }
        ("major", [Version(it)]) => return Some(in_range(it.major.try_into().ok())),
        ("minor", [Version(it)]) => return Some(in_range(it.minor.try_into().ok())),
        ("patch", [Version(it)]) => return Some(in_range(it.patch.try_into().ok())),
        (_, [Quantity(it), rest @ ..]) => return of_quantity(name, it.0, rest),
        (_, [String(text), rest @ ..]) => return of_string(name, text, rest),
        _ => return None,
    }))
}

fn of_string<'a>(name: &str, text: &str, rest: &[Value<'_>]) -> Option<Result<Value<'a>, Failure>> {
    let owned = |text| String(Cow::Owned(text));
    let parsed = |value: Option<_>| Some(value.ok_or_else(|| format!("`{text}` is no {name}")));
    let length = text.chars().count() as i64;
    let part = |from: i64, to: i64| {
        let chars = || text.chars().take(to as usize).skip(from as usize).collect();
        let is_within = 0 <= from && from <= to && to <= length;
        Some(is_within.then(|| owned(chars())).ok_or_else(|| "an index is out of range".into()))
    };
    Some(Ok(match (name, rest) {
        ("size", []) => Int(length),
        ("contains", [String(part)]) => Bool(text.contains(&**part)),
        ("startsWith", [String(part)]) => Bool(text.starts_with(&**part)),
        ("endsWith", [String(part)]) => Bool(text.ends_with(&**part)),
        ("lowerAscii", []) => owned(text.to_ascii_lowercase()),
        ("upperAscii", []) => owned(text.to_ascii_uppercase()),
        ("trim", []) => owned(text.trim().into()),
        ("replace", [String(old), String(new)]) => owned(text.replace(&**old, new)),
        ("split", [String(by)]) if by.is_empty() => {
            List(text.chars().map(|it| owned(it.into())).collect())
        }
        ("split", [String(by)]) => List(text.split(&**by).map(|it| owned(it.into())).collect()),
        ("substring", [Int(from)]) => return part(*from, length),
        ("substring", [Int(from), Int(to)]) => return part(*from, *to),
        ("int", []) => return parsed(text.parse().ok().map(Int)),
        ("double", []) => return parsed(text.parse().ok().map(Double)),
        ("quantity", []) => return parsed(exact_quantity(text).ok().map(Quantity)),
        ("semver", []) => {
            return parsed(semver::Version::parse(text).ok().map(|it| Version(it.into())));
        }
        ("isQuantity", []) => Bool(exact_quantity(text).is_ok()),
        ("isSemver", []) => Bool(semver::Version::parse(text).is_ok()),
        _ => return None,
    }))
}

fn of_quantity<'a>(
    name: &str,
    nanos: i128,
    rest: &[Value<'_>],
) -> Option<Result<Value<'a>, Failure>> {
    let whole = i64::try_from(nanos / UNIT).ok().filter(|_| nanos % UNIT == 0);
    let other = match rest {
        [Quantity(it)] => Some(it.0),
        [Int(it)] => Some(i128::from(*it) * UNIT),
        _ => None,
    };
    let sum = |nanos: Option<i128>| {
        nanos
            .map(|it| Quantity(model::Quantity(it)))
            .ok_or_else(|| "a quantity is too large".into())
    };
    Some(match name {
        "add" => sum(nanos.checked_add(other?)),
        "sub" => sum(nanos.checked_sub(other?)),
        "sign" => Ok(Int(nanos.signum() as i64)),
        "isInteger" => Ok(Bool(whole.is_some())),
        "asInteger" => whole.map(Int).ok_or_else(|| "a quantity is not an integer".into()),
        "asApproximateFloat" => Ok(Double(nanos as f64 / UNIT as f64)),
        _ => return None,
    })
}

/// `None` if such values have no order, and `Some(None)` for a NaN.
pub fn compare(one: &Value<'_>, other: &Value<'_>) -> Option<Option<Ordering>> {
    Some(match (one, other) {
        (Bool(a), Bool(b)) => a.partial_cmp(b),
        (Int(a), Int(b)) => a.partial_cmp(b),
        (String(a), String(b)) => a.partial_cmp(b),
        (Double(a), Double(b)) => a.partial_cmp(b),
        (Int(a), Double(b)) => (*a as f64).partial_cmp(b),
        (Double(a), Int(b)) => a.partial_cmp(&(*b as f64)),
        _ => return None,
    })
}

pub fn regex(pattern: &str) -> Result<Regex, Failure> {
    let compiled = RegexBuilder::new(pattern).size_limit(LARGEST_PATTERN).build();
    compiled.map_err(|cause| format!("the pattern `{pattern}` cannot be used: {cause}"))
}

fn in_range<'a>(result: Option<i64>) -> Result<Value<'a>, Failure> {
    result.map(Int).ok_or_else(|| "an int overflows, or is divided by zero".into())
}
