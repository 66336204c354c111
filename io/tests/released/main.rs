//! What has been released keeps working: every public item compiles as it did, and recordings replay.
//!
//! The `api_` modules list the items of commit c134785 under the names that they had there. If one fails to compile,
//! mend the crate and not the list. The items of a later release are added to it.

#![cfg(test)]

#[macro_use]
mod macros;

mod api_core;
mod api_fuzz;
mod api_lab;
mod api_proptests;
mod recordings;
