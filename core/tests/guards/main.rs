//! Guards on what this crate is built from. They share a binary to save link time.

mod ordered_collections;
mod purity;
