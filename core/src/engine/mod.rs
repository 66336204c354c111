//! The built-in engine.

mod config;
mod report;

pub use report::{NodeReport, QueueReport, Resident};
