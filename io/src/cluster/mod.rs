//! Everything that speaks to the API server.

mod api;
mod binds;
mod evictions;
mod failure;
mod kinds;
mod lane;
mod settings;
#[cfg(test)]
mod tests;
mod troubles;
mod volumes;
mod watch;

pub(crate) use api::{Api, Backoff};
pub(crate) use binds::Binds;
pub(crate) use evictions::Evictions;
pub(crate) use kinds::watch_all_kinds;
pub(crate) use lane::{Lane, Notice};
pub(crate) use settings::QueueSettings;
pub(crate) use troubles::Impact;
pub(crate) use volumes::VolumeWrites;
