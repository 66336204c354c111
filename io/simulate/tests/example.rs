//! The README's first command.

#![cfg(test)]

use std::process::Command;

/// A test of the same name holds `alicorn simulate` to the same text, so the two programs agree.
#[test]
fn the_example_prints_what_the_manual_shows() {
    let mut command = Command::new(env!("CARGO_BIN_EXE_alicorn-simulate"));
    command.arg("../example.yaml").current_dir(env!("CARGO_MANIFEST_DIR"));
    let output = command.output().unwrap();
    let printed = String::from_utf8([output.stderr, output.stdout].concat()).unwrap();
    assert!(output.status.success(), "{printed}");
    let manual = include_str!("../../../docs/simulate.md");
    let shown = manual.split_once("```text\n").unwrap().1.split_once("```").unwrap().0;
    assert_eq!(printed, shown);
}
