//! Amounts of several resources at once.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::{AddAssign, SubAssign};
use std::sync::{Arc, LazyLock};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{DeviceClass, ResourceName};

/// Millicores for `vcore`, whole units for the rest.
///
/// One pod or node has at most `i64::MAX` of anything, so no sum of them overflows this.
pub type Amount = i128;

static COMMON: LazyLock<[ResourceName; 3]> =
    LazyLock::new(|| ["vcore".into(), "memory".into(), "pods".into()]);

impl ResourceName {
    /// As Kubernetes defines it: the name has a domain, which is not Kubernetes' own. Or it stands for a device class.
    pub(crate) fn is_extended(&self) -> bool {
        self.as_str().starts_with(DeviceClass::RESOURCE_PREFIX)
            || self
                .as_str()
                .split_once('/')
                .is_some_and(|(domain, _)| !domain.ends_with("kubernetes.io"))
    }

    /// An amount of this resource, as queues.yaml would spell it.
    pub(crate) fn quantity(&self, amount: i64) -> String {
        const BINARY: [(i64, &str); 4] =
            [(1 << 40, "Ti"), (1 << 30, "Gi"), (1 << 20, "Mi"), (1 << 10, "Ki")];
        const DECIMAL: [(i64, &str); 3] =
            [(1_000_000_000_000, "T"), (1_000_000_000, "G"), (1_000_000, "M")];
        let divides = |(unit, _): &(i64, &str)| amount != 0 && amount % unit == 0;
        let (unit, suffix) = match self.as_str() {
            "vcore" if amount % 1000 == 0 => (1000, ""),
            "vcore" => (1, "m"),
            _ if amount < 1 << 20 => (1, ""),
            _ => BINARY.into_iter().chain(DECIMAL).filter(divides).max().unwrap_or((1, "")),
        };
        format!("{}{suffix}", amount / unit)
    }
}

/// The nearest amount that YuniKorn's interfaces can carry.
pub(crate) fn narrow(amount: Amount) -> i64 {
    amount.clamp(i64::MIN.into(), i64::MAX.into()) as i64
}

/// An amount per resource. A resource that is not named is zero.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Resources {
    /// In the order of `COMMON`; nearly every pod has these and no others.
    common: [Amount; 3],
    /// Holds no zero and is never empty, so that equal amounts compare equal.
    others: Option<Arc<BTreeMap<ResourceName, Amount>>>,
}

impl Resources {
    pub fn get(&self, name: &ResourceName) -> Amount {
        match COMMON.iter().zip(self.common).find(|(common, _)| *common == name) {
            Some((_, amount)) => amount,
            None => self.others.as_ref().and_then(|others| others.get(name).copied()).unwrap_or(0),
        }
    }

    /// The resources whose amount is not zero.
    pub fn iter(&self) -> impl Iterator<Item = (&ResourceName, Amount)> {
        COMMON.iter().zip(self.common).filter(|(_, amount)| *amount != 0).chain(self.others())
    }

    pub fn is_zero(&self) -> bool {
        self.common == [0; 3] && self.others.is_none()
    }

    /// Whether `room` has enough of everything asked for. Asking for none of an overdrawn resource is fine.
    #[inline]
    pub(crate) fn fits_in(&self, room: &Self) -> bool {
        self.common.iter().zip(&room.common).all(|(asked, room)| *asked == 0 || asked <= room)
            && (self.others.is_none() || self.others().all(|(name, asked)| asked <= room.get(name)))
    }

    /// How many times it fits in `room`. None, if it asks for nothing.
    pub(crate) fn slots_in(&self, room: &Self) -> Amount {
        self.iter().map(|(resource, asked)| room.get(resource) / asked).min().unwrap_or(0).max(0)
    }

    /// Of the first resource that does not fit in `room`: how much is asked for, and how much there is.
    pub(crate) fn describe_excess(&self, room: &Self) -> Option<(String, String)> {
        let (name, asked) = self.iter().find(|(name, asked)| *asked > room.get(name))?;
        let describe = |amount| format!("{} {name}", name.quantity(narrow(amount)));
        Some((describe(asked), describe(room.get(name))))
    }

    pub(crate) fn plus(&self, other: &Self) -> Self {
        let mut sum = self.clone();
        sum += other;
        sum
    }

    pub(crate) fn minus(&self, other: &Self) -> Self {
        let mut rest = self.clone();
        rest -= other;
        rest
    }

    /// The lesser amount of each resource.
    pub(crate) fn lower(&self, other: &Self) -> Self {
        self.combine(other, Amount::min)
    }

    /// The greater amount of each resource.
    pub(crate) fn upper(&self, other: &Self) -> Self {
        self.combine(other, Amount::max)
    }

    /// How much `room` lacks of what is asked for.
    pub(crate) fn beyond(&self, room: &Self) -> Self {
        self.combine(room, |asked, room| if asked > 0 { (asked - room).max(0) } else { 0 })
    }

    fn combine(&self, other: &Self, of_both: fn(Amount, Amount) -> Amount) -> Self {
        let mut new = Self { common: self.common, others: None };
        new.common
            .iter_mut()
            .zip(other.common)
            .for_each(|(one, other)| *one = of_both(*one, other));
        let only_theirs = other.others().filter(|(name, _)| self.get(name) == 0);
        for (name, _) in self.others().chain(only_theirs) {
            new.add_other(name, of_both(self.get(name), other.get(name)));
        }
        new
    }

    fn others(&self) -> impl Iterator<Item = (&ResourceName, Amount)> {
        self.others.iter().flat_map(|others| others.iter()).map(|(name, amount)| (name, *amount))
    }

    fn add_other(&mut self, name: &ResourceName, amount: Amount) {
        let others = Arc::make_mut(self.others.get_or_insert_default());
        let total = others.entry(name.clone()).or_default();
        *total = total.saturating_add(amount);
        if *total == 0 {
            others.remove(name);
        }
        self.others.take_if(|others| others.is_empty());
    }
}

impl AddAssign<&Self> for Resources {
    fn add_assign(&mut self, other: &Self) {
        for (total, amount) in self.common.iter_mut().zip(other.common) {
            *total = total.saturating_add(amount);
        }
        other.others().for_each(|(name, amount)| self.add_other(name, amount));
    }
}

impl SubAssign<&Self> for Resources {
    fn sub_assign(&mut self, other: &Self) {
        for (total, amount) in self.common.iter_mut().zip(other.common) {
            *total = total.saturating_sub(amount);
        }
        other.others().for_each(|(name, amount)| self.add_other(name, amount.saturating_neg()));
    }
}

/// Amounts given twice for one resource add up.
impl<N: Into<ResourceName>> FromIterator<(N, i64)> for Resources {
    fn from_iter<I: IntoIterator<Item = (N, i64)>>(amounts: I) -> Self {
        let mut all = Self::default();
        for (name, amount) in amounts {
            let name = name.into();
            match COMMON.iter().zip(&mut all.common).find(|(common, _)| **common == name) {
                Some((_, total)) => *total += Amount::from(amount),
                None => all.add_other(&name, amount.into()),
            }
        }
        all
    }
}

impl fmt::Debug for Resources {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

/// A map of 64-bit amounts, as YuniKorn's interfaces have it. A larger total is written as the largest such number.
impl Serialize for Resources {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter().map(|(name, amount)| (name, narrow(amount))))
    }
}

impl<'de> Deserialize<'de> for Resources {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        BTreeMap::<ResourceName, i64>::deserialize(deserializer).map(Self::from_iter)
    }
}

#[cfg(test)]
mod tests {
    use super::Resources;

    #[test]
    fn huge_amounts_add_and_subtract_exactly() {
        let huge = Resources::from_iter([("memory", i64::MAX), ("gpu", i64::MAX)]);
        let small = Resources::from_iter([("memory", 1)]);
        let mut total = small.clone();
        total += &huge;
        total += &huge;
        assert_eq!(total.minus(&huge).minus(&huge), small);
    }

    #[test]
    fn only_what_is_asked_for_has_to_fit() {
        let room = Resources::from_iter([("vcore", -5), ("memory", 2), ("gpu", 1)]);
        assert!(Resources::from_iter([("memory", 2), ("gpu", 1)]).fits_in(&room));
        for too_much in [("vcore", 1), ("memory", 3), ("gpu", 2), ("fpga", 1)] {
            assert!(!Resources::from_iter([too_much]).fits_in(&room), "{too_much:?}");
        }
    }
}
