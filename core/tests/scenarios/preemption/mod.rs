//! Who is preempted, for whom, and what becomes of the room.

mod daemons;
mod gangs;
mod index;
mod nominations;
mod options;
mod quotas;
mod rights;
mod victims;
