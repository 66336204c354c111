//! Everything that speaks to the API server.

mod api;
mod api_health;
mod batching;
mod binds;
mod claims;
mod client;
mod credentials;
mod election;
mod evictions;
mod failure;
mod handover;
mod kinds;
mod last_good;
mod patches;
mod placeholders;
mod pod_groups;
mod protobuf;
mod reflector;
mod reviews;
mod settings;
mod status_writer;
#[cfg(test)]
mod tests;
mod urgent;
mod volumes;
mod watch;
mod window;
mod write_fence;

pub(crate) use api::{Api, Backoff};
pub(crate) use api_health::Impact;
pub(crate) use batching::let_answers_gather;
pub(crate) use binds::Binds;
pub(crate) use claims::ClaimWrites;
pub(crate) use election::{Holder, LeaderElector};
pub(crate) use evictions::Evictions;
pub(crate) use handover::YuniKornDetector;
pub(crate) use kinds::{Writers, watch_all_kinds};
pub(crate) use last_good::LastGood;
pub(crate) use placeholders::Placeholders;
pub(crate) use pod_groups::PodGroupWriter;
pub(crate) use reflector::Reflector;
pub(crate) use reviews::Verdict;
pub(crate) use settings::{QueueSettings, SettingsReport};
pub(crate) use status_writer::{KubeEvent, StatusWriter};
pub(crate) use volumes::VolumeWrites;
pub(crate) use write_fence::{LeaderState, WriteFence};
