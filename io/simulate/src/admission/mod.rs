//! The webhook's rules, as pure functions. `alicorn admission` serves them, and `simulate` and `validate` apply them.

mod mutation;
pub mod review;
mod settings;
#[cfg(test)]
mod tests;
mod validation;

pub use mutation::{Context, mutate};
pub use settings::Settings;
pub(crate) use validation::check_settings;
pub use validation::{Maps, validate};
