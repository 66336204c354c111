//! How many requests of one kind may be under way. It narrows when the server answers 429, and slowly widens again.

use std::sync::Mutex;

use tokio::sync::{Semaphore, SemaphorePermit};

/// Each takes a connection. More would let etcd commit more at a time, but each costs the API server a handshake.
const WIDEST: usize = 128;

pub(super) struct Window {
    /// First come, first served.
    places: Semaphore,
    size: Mutex<Size>,
}

struct Size {
    places: usize,
    /// Since it last changed.
    successes: usize,
}

impl Default for Window {
    fn default() -> Self {
        Self { places: Semaphore::new(WIDEST), size: Size { places: WIDEST, successes: 0 }.into() }
    }
}

impl Window {
    pub async fn enter(&self) -> Option<SemaphorePermit<'_>> {
        self.places.acquire().await.ok()
    }

    /// Takes away the places that are not in use, and this one unless it is the last, which is given back.
    pub fn narrow<'a>(&self, place: SemaphorePermit<'a>) -> Option<SemaphorePermit<'a>> {
        let mut size = crate::lock(&self.size);
        size.places -= self.places.forget_permits(WIDEST);
        size.successes = 0;
        if size.places == 1 {
            return Some(place);
        }
        size.places -= 1;
        place.forget();
        None
    }

    /// Adds a place for each whole window of requests that the server takes.
    pub fn succeeded(&self) {
        let mut size = crate::lock(&self.size);
        size.successes += 1;
        if size.successes >= size.places && size.places < WIDEST {
            *size = Size { places: size.places + 1, successes: 0 };
            self.places.add_permits(1);
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    fn fill(window: &Window) -> Vec<SemaphorePermit<'_>> {
        std::iter::from_fn(|| window.places.try_acquire().ok()).collect()
    }

    #[test]
    fn it_narrows_to_what_the_server_took_and_never_closes_and_widens_again() {
        let window = Window::default();
        let mut places =
            Vec::from_iter((0..10).map(|_| window.enter().now_or_never().unwrap().unwrap()));
        assert!(places.drain(..7).all(|place| window.narrow(place).is_none()));
        drop(places);
        assert_eq!(fill(&window).len(), 3);

        assert_eq!(fill(&window).into_iter().filter_map(|place| window.narrow(place)).count(), 1);
        assert_eq!(fill(&window).len(), 1);

        (0..1 + 2 + 3).for_each(|_| window.succeeded());
        assert_eq!(fill(&window).len(), 4);
        (0..WIDEST * WIDEST).for_each(|_| window.succeeded());
        assert_eq!(fill(&window).len(), WIDEST);
    }
}
