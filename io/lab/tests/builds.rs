//! The README's commands share one build of the dependencies, and the first of them needs few.

#![cfg(test)]

use std::collections::BTreeSet;
use std::process::Command;

/// Each third-party crate that ends up in a program, with its features.
fn dependencies(edges: &str, selection: &[&str]) -> BTreeSet<String> {
    let mut tree = Command::new(env!("CARGO"));
    tree.args(["tree", "--frozen", "--prefix=none", "--format={p} {f}"]);
    let output = tree.args(["--edges", edges]).args(selection).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let tree = String::from_utf8(output.stdout).unwrap();
    let crates = tree.lines().filter(|line| !line.starts_with("alicorn"));
    crates.map(|line| line.trim_end_matches(" (*)").to_owned()).collect()
}

#[test]
fn tests_change_no_feature_of_what_the_programs_depend_on() {
    let of_programs = dependencies("normal", &["--workspace"]);
    // The selections of `cargo lab test`.
    for selection in [
        &[][..],
        &["--exclude=alicorn-core"],
        &["--exclude=alicorn-fuzz", "--exclude=alicorn-proptests"],
    ] {
        let of_tests = dependencies("normal,dev", &[&["--workspace"], selection].concat());
        let built_twice = Vec::from_iter(of_programs.difference(&of_tests));
        assert!(built_twice.is_empty(), "{selection:?} changes the features of {built_twice:?}");
    }
}

#[test]
fn the_simulator_needs_nothing_that_is_slow_to_build() {
    let slow = ["axum", "k8s-openapi", "kube", "mimalloc", "prost", "rustls", "tokio", "tonic"];
    let crates = dependencies("normal,build", &["--package=alicorn-simulate"]);
    assert!(crates.iter().any(|line| line.starts_with("clap ")), "{crates:?}");
    let is_slow = |line: &&String| slow.iter().any(|name| line.starts_with(name));
    let found = Vec::from_iter(crates.iter().filter(is_slow));
    assert!(found.is_empty(), "alicorn-simulate depends on {found:?}");
}

#[test]
fn the_lab_is_chosen_by_program_and_not_by_package() {
    let config = include_str!("../../../.cargo/config.toml");
    assert!(config.contains(r#"lab = "run --quiet --bin alicorn-lab --""#), "{config}");
}
