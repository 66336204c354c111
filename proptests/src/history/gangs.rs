//! The vocabulary of gangs, and of the sources that describe them.

use alicorn_core::Kind;
use serde::{Deserialize, Serialize};

use super::Slot;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum GangMove {
    /// The `minMember` of the namespace's one PodGroup. `None` deletes it.
    SetPodGroup(Slot, Option<u8>),
    /// The run of the namespace's one SparkApplication that has ended. `None` deletes it.
    EndSparkRun(Slot, Option<u8>),
    SetSource(Kind, Health),
    /// The number picks among the placeholders that exist.
    DeletePlaceholder(u8),
    FinishPlaceholder(u8),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Health {
    #[default]
    Listable,
    Forbidden,
    Uninstalled,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum GangTrait {
    /// The sizes of task groups 0 and 1, whose members have one core each.
    Declares {
        sizes: (u8, u8),
        seconds: u16,
        is_hard: bool,
    },
    InTaskGroup(u8),
    InPodGroup,
    OfSparkRun(u8),
}
