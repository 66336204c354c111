//! The `alicorn` program against a real API server. Every test has a control plane of its own.
//!
//! `cargo lab test` runs them all, and `cargo lab test quota` those with `quota` in their name.
#![cfg(test)]

mod harness;

mod access;
mod admission;
mod answers;
mod api_server;
mod bad_input;
mod binding;
mod chart;
mod clients;
mod conformance;
mod contention;
mod devices;
mod engines;
mod failover;
mod faults;
mod filters;
mod gangs;
mod handover;
mod image;
mod last_good;
mod monitoring;
mod operation;
mod ordering;
mod page;
mod policy;
mod queues;
mod recipes;
mod recording;
mod reporting;
mod scale;
mod shadow;
mod simulate;
mod sources;
mod stalls;
mod switch;
mod topology;
mod validate;
mod volumes;
