//! Compares `parse_quantity` with a fraction of unbounded integers.

use alicorn_core::manifest::{QuantityError, parse_quantity};
use num_bigint::BigUint;

/// Each with the base and the power that it multiplies by.
const SUFFIXES: [(&str, u32, i32); 15] = [
    ("n", 10, -9),
    ("u", 10, -6),
    ("m", 10, -3),
    ("k", 10, 3),
    ("M", 10, 6),
    ("G", 10, 9),
    ("T", 10, 12),
    ("P", 10, 15),
    ("E", 10, 18),
    ("Ki", 2, 10),
    ("Mi", 2, 20),
    ("Gi", 2, 30),
    ("Ti", 2, 40),
    ("Pi", 2, 50),
    ("Ei", 2, 60),
];

pub(crate) fn check(text: &str) {
    for (resource, parts_per_unit) in [("cpu", 1000), ("memory", 1)] {
        let expected = amount(text.trim(), parts_per_unit);
        assert_eq!(parse_quantity(resource, text), expected, "{resource} {text:?}");
    }
}

fn amount(text: &str, parts_per_unit: u32) -> Result<i64, QuantityError> {
    let unsigned = without_sign(text);
    let end = unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len());
    let (number, suffix) = unsigned.split_at(end);
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let mut numerator = natural(&format!("{whole}{fraction}"))? * parts_per_unit;
    let mut denominator = BigUint::from(10_u32).pow(fraction.len() as u32);
    let (base, power) = scale(suffix)?;
    *(if power < 0 { &mut denominator } else { &mut numerator }) *=
        BigUint::from(base).pow(power.unsigned_abs());
    if text.starts_with('-') && numerator != BigUint::ZERO {
        return Err(QuantityError::Negative);
    }
    let rounded_up = (numerator + &denominator - 1_u32) / denominator;
    rounded_up.try_into().map_err(|_| QuantityError::TooLarge)
}

fn scale(suffix: &str) -> Result<(u32, i32), QuantityError> {
    if suffix.is_empty() {
        return Ok((10, 0));
    }
    if let Some((_, base, power)) = SUFFIXES.into_iter().find(|(name, ..)| *name == suffix) {
        return Ok((base, power));
    }
    let exponent = suffix.strip_prefix(['e', 'E']).ok_or(QuantityError::Malformed)?;
    match i32::try_from(natural(without_sign(exponent))?) {
        Ok(size @ ..=100) => Ok((10, if exponent.starts_with('-') { -size } else { size })),
        _ => Err(QuantityError::ExtremeExponent),
    }
}

fn without_sign(text: &str) -> &str {
    text.strip_prefix(['+', '-']).unwrap_or(text)
}

fn natural(digits: &str) -> Result<BigUint, QuantityError> {
    let is_plain = digits.bytes().all(|byte| byte.is_ascii_digit());
    digits.parse().ok().filter(|_| is_plain).ok_or(QuantityError::Malformed)
}
