//! `alicorn simulate` and `alicorn validate`, and what they share with the daemon. Nothing here needs a network.
//!
//! This library has no public API. Its items are for Alicorn's own programs, and any release may change them.

#![doc(hidden)]
// The core's enums will grow. A variant that is not handled here must fail the lints, not vanish into a `_`.
#![deny(clippy::wildcard_enum_match_arm)]

pub mod admission;
mod config_map;
mod decode;
mod documents;
mod findings;
mod helm_values;
mod json;
mod keys;
pub mod queue_file;
mod scheduler_maps;
mod simulate;
pub mod table;
mod terminal;
mod validate;

pub use config_map::ConfigMap;
pub use decode::decode;
pub use keys::{Fault, Keys, SchedulerNames, boolean};
pub use simulate::{SimulateOptions, simulate};
pub use terminal::{exit_code, printable};
pub use validate::{ValidateOptions, validate};
