//! The released items of `alicorn-fuzz`.

use alicorn_fuzz::{history, manifest, text};

functions! {
    history(&[u8]) -> ();
    manifest(&[u8]) -> ();
    text(&[u8]) -> ();
}
