//! Our own mistakes. They are values, so that a unit of work can stop at one and the scheduler can go on.

use std::panic::Location;

use crate::model::Text;

/// An index disagrees with its table. No input can cause this.
#[derive(Debug)]
pub struct Bug(&'static Location<'static>);

pub type Checked<T = ()> = Result<T, Bug>;

pub trait OrBug<T> {
    /// For a value that is there unless we have made a mistake.
    fn or_bug(self) -> Checked<T>;
}

impl<T> OrBug<T> for Option<T> {
    #[track_caller]
    fn or_bug(self) -> Checked<T> {
        self.ok_or(Bug(Location::caller()))
    }
}

impl Bug {
    /// Warns. With debug assertions, as in tests, it then panics.
    pub fn report(self, warn: impl FnOnce(Text)) {
        let message = format!("a bug in Alicorn: an index disagrees with its table at {}", self.0);
        warn(message.as_str().into());
        debug_assert!(false, "{message}");
    }
}
