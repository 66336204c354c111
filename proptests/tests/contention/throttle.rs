//! An API server that answers binds with 429. The daemon sends those again, so the scheduler just hears nothing.

use std::time::Duration;

use alicorn_core::Attempt;
use alicorn_core::model::{Instant, NodeName, PodRef};

pub type Bind = (Attempt, PodRef, NodeName);

#[derive(Default)]
pub enum Throttle {
    #[default]
    Off,
    /// It begins with the next bind, and lasts this long.
    Armed(Duration),
    On {
        until: Instant,
        binds: usize,
        held: Vec<Bind>,
    },
}

impl Throttle {
    /// Gives the bind back if the server takes it, as it does with one in three.
    pub fn pass(&mut self, bind: Bind, now: Instant) -> Option<Bind> {
        if let Self::Armed(length) = *self {
            *self = Self::On { until: now + length, binds: 0, held: Vec::new() };
        }
        let Self::On { binds, held, .. } = self else { return Some(bind) };
        *binds += 1;
        if *binds % 3 == 0 {
            return Some(bind);
        }
        held.push(bind);
        None
    }

    pub fn ends_at(&self) -> Option<Instant> {
        if let Self::On { until, .. } = self { Some(*until) } else { None }
    }

    pub fn held(&self) -> &[Bind] {
        if let Self::On { held, .. } = self { held } else { &[] }
    }

    /// The binds that the server takes at last.
    pub fn end(&mut self) -> Vec<Bind> {
        if let Self::On { held, .. } = std::mem::take(self) { held } else { Vec::new() }
    }
}
