//! Alicorn's scheduling rules, as pure functions over persistent maps.

pub mod engine;
pub mod manifest;
pub mod model;
pub mod si;
