//! queues.yaml.

pub(crate) mod policy;
