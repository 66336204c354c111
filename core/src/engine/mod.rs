//! The built-in engine.

mod config;
mod report;

pub use config::{Config, ConfigError};
pub use report::{NodeReport, QueueReport, Resident};
