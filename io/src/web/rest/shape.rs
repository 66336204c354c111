//! The conventions of YuniKorn's bodies.

use std::collections::BTreeMap;

use alicorn_core::model::{Amount, Instant, ResourceName, Resources};

pub(super) const PARTITION: &str = "default";

pub(super) type Amounts = BTreeMap<ResourceName, i64>;

/// Declares bodies. A field that is not under `always` is left out when it is empty, zero or false.
macro_rules! bodies {
    ($($name:ident {
        always { $($(#[$always_rule:meta])* $always:ident: $always_type:ty,)* }
        $($(#[$rule:meta])* $field:ident: $type:ty,)*
    })*) => {$(
        #[derive(Default, PartialEq, serde::Serialize)]
        #[serde(rename_all = "camelCase")]
        pub(super) struct $name {
            $($(#[$always_rule])* $always: $always_type,)*
            $(#[serde(skip_serializing_if = "super::shape::is_default")] $(#[$rule])* $field: $type,)*
        }
    )*};
}

pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

pub(super) fn amounts(wide: &BTreeMap<ResourceName, Amount>) -> Amounts {
    wide.iter().map(|(name, amount)| (name.clone(), clamp(*amount))).collect()
}

/// For each limited resource that is in use. Any use of a limit of zero counts as 100.
pub(super) fn percentages<'a>(
    used: &Resources,
    limits: impl Iterator<Item = (&'a ResourceName, Amount)>,
) -> Amounts {
    let share = |name, limit| used.get(name).saturating_mul(100).checked_div(limit).unwrap_or(100);
    let in_use = limits.filter(|(name, _)| used.get(name) != 0);
    in_use.map(|(name, limit)| (name.clone(), clamp(share(name, limit)))).collect()
}

pub(super) fn nanoseconds(instant: Instant) -> i64 {
    clamp(Amount::from(instant.0) * 1_000_000)
}

fn clamp(amount: Amount) -> i64 {
    amount.clamp(i64::MIN.into(), i64::MAX.into()) as i64
}
