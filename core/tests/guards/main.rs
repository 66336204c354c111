//! Guards on what this crate is built from, and how. They share a binary to save link time.

mod ordered_collections;
mod ownership;
mod purity;
