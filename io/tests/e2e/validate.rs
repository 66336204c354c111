//! `alicorn validate`, which needs no cluster.

use std::io::Write;
use std::process::{Command, Stdio};

use expect_test::expect;

fn validate(argument: &str, input: &[u8]) -> String {
    let mut command = Command::new(env!("CARGO_BIN_EXE_alicorn"));
    command.args(["validate", argument]).current_dir(env!("CARGO_MANIFEST_DIR"));
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(input).unwrap();
    let output = child.wait_with_output().unwrap();
    let [stderr, stdout] =
        [output.stderr, output.stdout].map(|bytes| String::from_utf8(bytes).unwrap());
    format!("{stderr}{stdout}exit {}\n\n", output.status.code().unwrap())
}

#[test]
fn the_exit_code_is_the_verdict() {
    let doubtful = "\u{feff}partitions:\n- queues: [{name: a, resources: {max: {cpu: 1}}}]";
    let in_utf16 = Vec::from_iter(doubtful.encode_utf16().flat_map(u16::to_le_bytes));
    let runs = [
        validate("lab/demo/queues.yaml", b""),
        validate("-", &in_utf16),
        validate("-", b"partitions:\n- queues:\n  - {name: a, parent: 2}\n  - name: A"),
        validate("-", b"\n# caf\xe9"),
        validate("missing.yaml", b""),
    ];
    expect![[r#"
        valid
        exit 0

        warning: standard input: line 2: `cpu` has no effect: this file calls it `vcore`
        valid, with 1 warning
        exit 0

        error: standard input: line 3: `parent: 2` must be `true` or `false`
        error: standard input: line 4: queue root.a is listed twice (names ignore case)
        error: standard input is not valid: 2 faults
        exit 1

        error: standard input: line 2 is not UTF-8
        exit 1

        error: missing.yaml: No such file or directory (os error 2)
        exit 1

    "#]]
    .assert_eq(&runs.concat());
}
