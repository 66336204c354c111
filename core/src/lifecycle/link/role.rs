//! Roles. Start-up, failover and a new engine all pass through `Syncing`.

use std::fmt;

use crate::event::Kind;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Role {
    /// Observes, and neither writes nor talks to an engine.
    #[default]
    Following,
    /// Waits for fresh lists, and tells the engine what runs.
    Syncing,
    Leading,
}

/// Whether pods are being bound, or why not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Readiness {
    Ready,
    Following,
    Listing(Kind),
    NoEngine,
    Recovering,
}

impl fmt::Display for Readiness {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ready => f.write_str("ready"),
            Self::Following => f.write_str("not leading"),
            Self::Listing(kind) => {
                write!(f, "waiting for the list of {}", format!("{kind:?}").to_lowercase())
            }
            Self::NoEngine => f.write_str("not connected to the engine"),
            Self::Recovering => f.write_str("charging the pods that already run"),
        }
    }
}
