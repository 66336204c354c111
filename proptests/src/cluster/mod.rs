//! Kubernetes, as far as the scheduler can tell: the objects, the watches on them and the calls that change them.

mod api;
mod calls;
mod controller;
mod gangs;
mod objects;
mod plans;
mod preemption;
mod storage;
mod watch;

pub(crate) use api::ApiServer;
pub(crate) use calls::{Call, Calls};
pub(crate) use gangs::SOURCES;
pub(crate) use objects::application_id;
pub(crate) use plans::{
    Cap, PLAIN_PLANS, Plan, QUEUES, QueuePlan, RECOVERY_QUEUE, Regime, Shelter, Valid, millicores,
};
