//! `.clippy.toml` keeps I/O, clocks, randomness and hash order out of this crate's own code. This keeps them from
//! coming in through a new dependency.

/// Before adding a crate, check that the same calls to it always give the same results. If it has functions for
/// which that is not so, list those in `.clippy.toml`.
const ALLOWED: &[&str] = &[
    "arcstr",
    "expect-test",
    "fixedbitset",
    "imbl",
    "jiff",
    "libm",
    "proptest",
    "regex-lite",
    "semver",
    "serde",
    "serde-saphyr",
    "serde_json",
    "smallvec",
    "thiserror",
];

/// The lock file has every kind of dependency, for every target, under its real name.
fn dependencies() -> Vec<&'static str> {
    let mut lines = include_str!("../../../Cargo.lock").lines();
    lines.find(|line| *line == r#"name = "alicorn-core""#);
    lines.find(|line| *line == "dependencies = [");
    let entries = lines.take_while(|line| *line != "]");
    entries.filter_map(|entry| entry.trim_matches([' ', '"', ',']).split(' ').next()).collect()
}

#[test]
fn every_dependency_is_on_the_allow_list() {
    assert_eq!(dependencies(), ALLOWED);
}
