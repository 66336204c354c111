//! The commands that need no cluster.

use std::io::Write;
use std::process::{Command, Stdio};

use super::PROGRAM;

/// Runs `alicorn` in `io` with this standard input, and returns its stderr, stdout and exit code.
pub fn run(arguments: &[&str], input: &[u8]) -> (String, String, i32) {
    let mut command = Command::new(PROGRAM);
    command.args(arguments).current_dir(env!("CARGO_MANIFEST_DIR"));
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(input).unwrap();
    let output = child.wait_with_output().unwrap();
    let [stderr, stdout] =
        [output.stderr, output.stdout].map(|bytes| String::from_utf8(bytes).unwrap());
    (stderr, stdout, output.status.code().unwrap())
}
