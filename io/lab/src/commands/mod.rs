//! One module for each subcommand.

pub(crate) mod bench;
pub(crate) mod campaign;
pub(crate) mod clients;
pub(crate) mod conformance;
pub(crate) mod demo;
pub(crate) mod dist;
pub(crate) mod engines;
pub(crate) mod fuzz;
pub(crate) mod image;
pub(crate) mod install;
pub(crate) mod mutants;
pub(crate) mod packing;
pub(crate) mod test;
