//! The moves that concern storage. They count only in a history whose set-up has `storage`.

use serde::{Deserialize, Serialize};

use super::Slot;

/// Each replaces any object of its name. Class 0 provisions nothing, class 1 does, and class 2 binds at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum StorageMove {
    /// Even slots are in one namespace, odd slots in another, as with pods.
    CreateClaim {
        slot: Slot,
        class: u8,
        size: u8,
        for_one_pod: bool,
    },
    TerminateClaim(Slot),
    /// It gets a new version, and is otherwise as it was.
    TouchClaim(Slot),
    DeleteClaim(Slot),
    CreateVolume {
        slot: Slot,
        class: u8,
        size: u8,
        on: Option<Slot>,
        meant_for: Option<Slot>,
    },
    TouchVolume(Slot),
    DeleteVolume(Slot),
    CreateClass {
        class: u8,
        zone: Option<u8>,
    },
    DeleteClass(u8),
    /// The most volumes that a node takes.
    Limit(Slot, Option<u8>),
    /// Whether the provisioner reports its capacity.
    ReportCapacity(bool),
    /// The largest volume that it can make on a node.
    Capacity(Slot, Option<u8>),
    /// A volume is attached to this node, or to none.
    Attach(Slot, Option<Slot>),
    /// Decides how one more attempt to provision goes wrong.
    NextProvision(Mishap),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Mishap {
    /// The provisioner takes the selected node off the claim.
    Reschedule,
    /// It makes the volume on this node, whichever was selected.
    Elsewhere(Slot),
}
