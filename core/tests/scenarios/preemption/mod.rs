//! Who is preempted, for whom, and what becomes of the room.

mod claims;
mod daemons;
mod gangs;
mod quotas;
mod rights;
mod victims;
