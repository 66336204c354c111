//! What the scheduler does, written as scenarios. [`fixture`] explains how to read and write one.
#![cfg(test)]

mod application_states;
mod applications;
mod binds;
mod conditions;
mod cost;
mod engine_alone;
mod evictions;
mod explanations;
mod faults;
mod filters;
mod fixture;
mod gangs;
mod limits;
mod mismatches;
mod nodes;
mod ordering;
mod placeholders;
mod pod_groups;
mod pods;
mod preemption;
mod protocol;
mod queue_states;
mod queues;
mod recovery;
mod reservations;
mod saved_state;
mod shares;
mod sources;
mod task_events;
mod topology;
mod victims;
mod volume_binding;
mod volume_filters;
mod yunikorn_suite;
