//! What the lifecycle's tests need of the link's private fields.

use super::{Link, Quirks};

impl Link {
    pub fn with_quirks(edit: fn(&mut Quirks)) -> Self {
        let mut link = Self::default();
        edit(&mut link.quirks);
        link
    }
}
