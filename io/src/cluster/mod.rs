//! Everything that speaks to the API server.

mod api;
mod authority;
mod binds;
mod election;
mod evictions;
mod failure;
mod handover;
mod keys;
mod kinds;
mod lane;
mod mirror;
mod patches;
mod placeholders;
mod settings;
#[cfg(test)]
mod tests;
mod troubles;
mod volumes;
mod watch;

pub(crate) use api::{Api, Backoff};
pub(crate) use authority::{Authority, Post};
pub(crate) use binds::Binds;
pub(crate) use election::{Candidate, Holder};
pub(crate) use evictions::Evictions;
pub(crate) use handover::Lookout;
pub(crate) use keys::{DEFAULT_CLUSTER_ID, Keys, boolean};
pub(crate) use kinds::{decode, watch_all_kinds};
pub(crate) use lane::{Lane, Notice};
pub(crate) use mirror::Mirror;
pub(crate) use placeholders::Placeholders;
pub(crate) use settings::{QueueSettings, SettingsReport};
pub(crate) use troubles::Impact;
pub(crate) use volumes::VolumeWrites;
