//! Faults that real schedulers have had, one file for each kind. Each test names the report that it comes from.

mod binds;
mod endings;
mod evictions;
mod gangs;
mod identity;
mod preemption;
mod restarts;
mod sizes;
mod volumes;
