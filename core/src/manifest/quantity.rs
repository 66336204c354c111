//! Kubernetes' quantities, such as `250m`, `1.5Gi` and `12e6`, read exactly.

use serde::Deserialize;
use serde_json::value::RawValue;

/// No amount that fits 64 bits needs a larger one, in either direction.
const MAX_EXPONENT: i64 = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum QuantityError {
    #[error("is not a quantity")]
    Malformed,
    #[error("is negative")]
    Negative,
    #[error("is too large")]
    TooLarge,
    #[error("has an exponent beyond {MAX_EXPONENT}")]
    ExtremeExponent,
}

/// The amount that a quantity of a Kubernetes resource stands for, rounded up: millicores for `cpu`, else units.
///
/// ```
/// use alicorn_core::manifest::parse_quantity;
///
/// assert_eq!(parse_quantity("cpu", "0.25"), Ok(250));
/// assert_eq!(parse_quantity("memory", "1.1Ki"), Ok(1127));
/// ```
pub fn parse_quantity(resource: &str, quantity: &str) -> Result<i64, QuantityError> {
    Nanos::parse(quantity)?.round_up(resource)
}

/// Not rounded, and with its sign. Any two such quantities can be added.
pub(crate) fn exact(quantity: &str) -> Result<crate::model::Quantity, QuantityError> {
    const LARGEST: u128 = 1 << 96;
    let unsigned = quantity.strip_prefix('-').filter(|rest| !rest.starts_with(['+', '-']));
    let Nanos(nanos) = Nanos::parse(unsigned.unwrap_or(quantity))?;
    let nanos = (nanos <= LARGEST).then_some(nanos as i128).ok_or(QuantityError::TooLarge)?;
    Ok(crate::model::Quantity(if unsigned.is_some() { -nanos } else { nanos }))
}

/// Kubernetes' name for a resource, as the model spells it.
pub(super) fn model_name(resource: &str) -> &str {
    if resource == "cpu" { "vcore" } else { resource }
}

/// A quantity as the JSON has it, quoted or bare.
#[derive(Deserialize)]
#[serde(transparent)]
pub(super) struct Quantity<'a>(#[serde(borrow)] &'a RawValue);

impl Quantity<'_> {
    pub fn as_str(&self) -> &str {
        match self.0.get() {
            "null" => "0",
            json => json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(json),
        }
    }
}

/// Reads one entry of a resource list. The error names it.
pub(super) fn read(resource: &str, quantity: &str) -> Result<(Nanos, i64), String> {
    if resource == "vcore" {
        return Err("the resource `vcore` must be spelled `cpu`".into());
    }
    Nanos::parse(quantity)
        .and_then(|exact| Ok((exact, exact.round_up(resource)?)))
        .map_err(|error| format!("{resource} `{quantity}` {error}"))
}

/// Billionths, the finest that Kubernetes keeps.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Nanos(u128);

impl Nanos {
    /// A sum that saturates is far too large for [`Self::round_up`].
    pub fn plus(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }

    pub fn round_up(self, resource: &str) -> Result<i64, QuantityError> {
        let unit = if resource == "cpu" { 1_000_000 } else { 1_000_000_000 };
        self.0.div_ceil(unit).try_into().map_err(|_| QuantityError::TooLarge)
    }

    fn parse(quantity: &str) -> Result<Self, QuantityError> {
        let quantity = quantity.trim();
        let (integer, rest) = split_digits(quantity.strip_prefix(['+', '-']).unwrap_or(quantity));
        let (fraction, suffix) = rest.strip_prefix('.').map_or(("", rest), split_digits);
        if integer.is_empty() && fraction.is_empty() {
            return Err(QuantityError::Malformed);
        }
        let (factor, exponent) = scale(suffix)?;
        let digits = integer.bytes().chain(fraction.bytes()).rev().map(|digit| digit - b'0');
        match multiply(digits, factor, exponent + 9 - fraction.len() as i64) {
            nanos if quantity.starts_with('-') && nanos != Some(0) => Err(QuantityError::Negative),
            nanos => nanos.map(Self).ok_or(QuantityError::TooLarge),
        }
    }
}

fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

/// What a suffix multiplies by: a factor, and a power of ten.
fn scale(suffix: &str) -> Result<(u64, i64), QuantityError> {
    let decimal = (-3..).zip(["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]);
    let binary = (1..).zip(["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]);
    let mut named = (decimal.map(|(step, name)| (name, (1, 3 * step))))
        .chain(binary.map(|(step, name)| (name, (1 << (10 * step), 0))));
    if let Some((_, scale)) = named.find(|(name, _)| *name == suffix) {
        return Ok(scale);
    }
    let exponent = suffix.strip_prefix(['e', 'E']).ok_or(QuantityError::Malformed)?;
    match split_digits(exponent.strip_prefix(['+', '-']).unwrap_or(exponent)) {
        (digits, "") if !digits.is_empty() => (exponent.parse().ok())
            .filter(|exponent| (-MAX_EXPONENT..=MAX_EXPONENT).contains(exponent))
            .map(|exponent| (1, exponent))
            .ok_or(QuantityError::ExtremeExponent),
        _ => Err(QuantityError::Malformed),
    }
}

/// `digits × factor × 10^power`, rounded up, or `None` on overflow. The digits come least significant first.
///
/// This is long multiplication, so it is exact for any number of digits, and linear in it.
fn multiply(mut digits: impl Iterator<Item = u8>, factor: u64, mut power: i64) -> Option<u128> {
    let (mut product, mut has_remainder) = (0_u128, false);
    // Stays below ten times the factor, which is at most 2^60.
    let mut carry = 0_u64;
    while let Some(digit) = digits.next().or((carry > 0).then_some(0)) {
        carry += u64::from(digit) * factor;
        match u128::from(carry % 10) {
            0 => {}
            _ if power < 0 => has_remainder = true,
            digit => {
                let place = 10_u128.checked_pow(power.try_into().ok()?)?;
                product = product.checked_add(place.checked_mul(digit)?)?;
            }
        }
        carry /= 10;
        power += 1;
    }
    product.checked_add(has_remainder.into())
}
