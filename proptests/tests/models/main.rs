//! Small state machines of the core, each driven with generated sequences beside a naive model.

#![cfg(test)]

mod fit_cache;
mod pod_conditions;
