//! What a history can break.

use std::fmt;

use alicorn_core::invariants::{Invariant, Violation};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Property {
    Invariant(Invariant),
    /// No request would hang or panic Apache's core.
    EngineSurvives,
    NothingPanics,
    /// The simulation is at fault, not the scheduler.
    WorldIsSound,
}

impl From<Invariant> for Property {
    fn from(invariant: Invariant) -> Self {
        Self::Invariant(invariant)
    }
}

impl fmt::Display for Property {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Invariant(invariant) => write!(f, "{invariant:?}"),
            other => write!(f, "{other:?}"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{property} is broken: {detail}")]
#[non_exhaustive]
pub struct Failure {
    pub property: Property,
    pub detail: String,
}

impl Failure {
    pub(crate) fn new(property: impl Into<Property>, detail: String) -> Self {
        Self { property: property.into(), detail }
    }
}

impl From<Violation> for Failure {
    fn from(violation: Violation) -> Self {
        Self::new(violation.invariant, violation.detail)
    }
}

pub(crate) type Verdict<T = ()> = Result<T, Failure>;

/// Returns a [`Failure`] of the property unless the condition holds.
macro_rules! demand {
    ($condition:expr, $property:expr, $($detail:tt)+) => {
        if !$condition {
            return Err($crate::failure::Failure::new($property, format!($($detail)+)));
        }
    };
}
pub(crate) use demand;
