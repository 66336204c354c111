//! `alicorn validate`, which needs no cluster.

use expect_test::expect;

use crate::harness::run;

fn validate(argument: &str, input: &[u8]) -> String {
    let (stderr, stdout, code) = run(&["validate", argument], input);
    format!("{stderr}{stdout}exit {code}\n\n")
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
