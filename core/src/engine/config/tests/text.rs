//! The file as a text: how it may be saved, and how large it may be.

use std::fmt::Write;

use expect_test::expect;

use super::{Config, FULL, check_findings, findings, in_partition, in_queue};

#[test]
fn the_way_a_file_is_saved_changes_nothing() {
    let clean = Config::parse(FULL).unwrap();
    for text in [
        FULL.replace('\n', "\r\n"),
        format!("\u{feff}{FULL}"),
        format!("---\n{FULL}...\n"),
        format!("{FULL}---"),
        format!("---\n---\n{FULL}---\n# the end\n---\n"),
    ] {
        assert_eq!(Config::parse(&text).unwrap().policy(), clean.policy(), "{text:?}");
    }
    let faulty = in_queue("maxapplications: x");
    assert_eq!(findings(&format!("\u{feff}{}", faulty.replace('\n', "\r\n"))), findings(&faulty));
}

#[test]
fn a_count_may_be_written_as_any_whole_number() {
    let read = |count| Config::parse(&in_queue(&format!("maxapplications: {count}")));
    let ten = read("10").unwrap();
    for count in ["10.0", "10.", "1e1", "+10", "1_0", "0xA", "0o12", "0b1010", "010"] {
        let config = read(count).unwrap();
        assert_eq!(config.policy(), ten.policy(), "{count}");
        assert_eq!(config.document(|key| key), ten.document(|key| key), "{count}");
        assert_eq!(config.warnings().len(), usize::from(count == "010"), "{count}");
    }
    for count in ["10.5", "0.5", "-1", "-1.0", "1e30", ".inf", "nan", "_1", "0x"] {
        assert!(read(count).is_err(), "{count}");
    }
}

#[test]
fn merge_keys_are_expanded() {
    let merged = "partitions: [{queues: [&a {name: a, submitacl: ann, maxapplications: 2}, {<<: *a, name: b}]}]";
    let plain = "partitions: [{queues: [{name: a, submitacl: ann, maxapplications: 2}, {name: b, submitacl: ann, maxapplications: 2}]}]";
    assert_eq!(Config::parse(merged).unwrap().policy(), Config::parse(plain).unwrap().policy());
}

#[test]
fn its_document_means_the_same() {
    for text in ["", FULL, &in_partition("name:")] {
        let config = Config::parse(text).unwrap();
        let again = Config::parse(&config.document(|key| key).to_string()).unwrap();
        assert_eq!(again.policy(), config.policy(), "{text}");
    }
}

#[test]
fn travels_as_its_text() {
    let config = Config::parse(FULL).unwrap();
    let json = serde_json::to_value(&config).unwrap();
    assert_eq!(json, FULL);
    assert_eq!(serde_json::from_value::<Config>(json).unwrap().policy(), config.policy());
    assert!(serde_json::from_value::<Config>("partitions: 3".into()).is_err());
}

#[test]
fn amounts() {
    for (entry, expected) in [
        ("vcore: 2", 2000),
        ("vcore: 250m", 250),
        ("vcore: 1k", 1_000_000),
        ("memory: 010", 10),
        ("memory: '3 Ki'", 3072),
        ("memory: 5G", 5_000_000_000),
        ("memory: 7Ei", 7 << 60),
        ("memory: 9223372036854775807", i64::MAX),
    ] {
        let config = Config::parse(&in_queue(&format!("resources: {{max: {{{entry}}}}}"))).unwrap();
        let max = &config.policy().queues[&"root.a".into()].max.resources;
        assert_eq!(max.values().collect::<Vec<_>>(), [&expected.into()], "{entry}");
    }
    check_findings(
        |entry| in_queue(&format!("resources:\n  max:\n    {entry}")),
        &[
            "vcore: 1.5",
            "vcore: -1",
            "vcore:",
            "memory: Gi",
            "memory: 1K",
            "memory: 1e3",
            "memory: 5m",
            "memory: 8Ei",
            "vcore: 9223372036854776",
        ],
        expect![[r#"
            "vcore: 1.5"
                line 6: `vcore: 1.5` is not a whole number with an optional suffix, such as 500M or 2Gi
            "vcore: -1"
                line 6: `vcore: -1` is not a whole number with an optional suffix, such as 500M or 2Gi
            "vcore:"
                line 6: `vcore: ` is not a whole number with an optional suffix, such as 500M or 2Gi
            "memory: Gi"
                line 6: `memory: Gi` is not a whole number with an optional suffix, such as 500M or 2Gi
            "memory: 1K"
                line 6: `memory: 1K` is not a whole number with an optional suffix, such as 500M or 2Gi
            "memory: 1e3"
                line 6: `memory: 1e3` is not a whole number with an optional suffix, such as 500M or 2Gi
            "memory: 5m"
                line 6: `memory: 5m` has the suffix `m`, which only `vcore` takes
            "memory: 8Ei"
                line 6: `memory: 8Ei` is too large
            "vcore: 9223372036854776"
                line 6: `vcore: 9223372036854776` is too large
        "#]],
    );
}

#[test]
fn faults_in_a_file() {
    check_findings(
        str::to_owned,
        &[
            "partitions: []",
            "queues.yaml: |\n  partitions: []",
            "words",
            "partitions: [{name: gpu, queues: []}]",
            "partitions:\n- name: default",
            "partitions:\n- queues: []\n- queues: []",
            "partitions:\n- queues: []\n- name: gpu",
            "partitions:\n- queues:\n  - name: root\n    resources: {max: {vcore: 1}}",
            "partitions:\n- queues: [\n",
            "partitions:\n\t- queues: []",
            "partitions: *all",
            "partitions: [{queues: []}]\n---\npartitions: []",
        ],
        expect![[r#"
            "partitions: []"
                line 1: `partitions` must list the partition `default`
            "queues.yaml: |\n  partitions: []"
                line 1: `partitions` must list the partition `default`
                line 1: unknown key `queues.yaml`; the keys here are partitions, checksum
            "words"
                line 1: expected a mapping, not `words`
            "partitions: [{name: gpu, queues: []}]"
                line 1: `partitions` must list the partition `default`
            "partitions:\n- name: default"
                line 2: the partition has no `queues`
            "partitions:\n- queues: []\n- queues: []"
                line 3: partition `default` is listed twice (names ignore case)
            "partitions:\n- queues: []\n- name: gpu"
                line 3: the partition has no `queues`
            "partitions:\n- queues:\n  - name: root\n    resources: {max: {vcore: 1}}"
                line 4: root takes no `max`: it has the nodes' capacity
            "partitions:\n- queues: [\n"
                line 2: unclosed bracket '['
            "partitions:\n\t- queues: []"
                line 2: tabs disallowed within this context (block indentation)
            "partitions: *all"
                line 1: reference to unknown value
            "partitions: [{queues: []}]\n---\npartitions: []"
                line 3: only single YAML document expected but multiple found
        "#]],
    );
}

#[test]
fn ten_thousand_queues_may_share_one_anchor() {
    let mut text = in_queue("resources: &shared {max: {vcore: 1, memory: 1Gi}}");
    (0..10_000).for_each(|n| writeln!(text, "  - {{name: q{n}, resources: *shared}}").unwrap());
    assert_eq!(Config::parse(&text).unwrap().policy().queues.len(), 10_002);
}

#[test]
fn a_long_quotation_is_cut_short() {
    let refusal = findings(&in_queue(&format!("resources: {{max: {{x: {}}}}}", "9".repeat(9999))));
    assert!(refusal.len() < 400 && refusal.ends_with("999` is too large"), "{refusal}");
}

#[test]
fn input_past_a_limit_is_refused() {
    let nested = |levels: usize| {
        let (open, close) = ("{name: q, queues: [".repeat(levels), "]}".repeat(levels));
        format!("partitions: [{{queues: [{open}{close}]}}]")
    };
    assert_eq!(findings(&nested(16)), "accepted");

    let multiplied = |seed: &str| {
        let mut text = format!("checksum:\n- &a0 {seed}\n");
        for level in 0..12 {
            writeln!(text, "- &a{} [{}]", level + 1, format!("*a{level},").repeat(10)).unwrap();
        }
        text
    };
    let numbered = |count: usize, entry: &str| {
        Vec::from_iter((0..count).map(|n| entry.replace('#', &n.to_string()))).join(",")
    };
    let matching = |rules: usize, pattern: &str| {
        let rule = format!("{{name: user, filter: {{users: ['{pattern}']}}}}");
        in_partition(&format!("placementrules: [{}]", numbered(rules, &rule)))
    };
    assert_eq!(findings(&matching(1000, "^team-#-[a-z]+$")), "accepted");
    let refusals = [
        "#".repeat((16 << 20) + 1),
        nested(17),
        nested(100_000),
        multiplied("x"),
        multiplied(&"x".repeat(10_000)),
        in_queue(&format!("resources: {{max: {{{}}}}}", numbered(257, "r#: 1"))),
        in_partition(&format!("placementrules: [{}]", numbered(1001, "{name: user}"))),
        in_partition("placementrules: [{name: user, filter: {users: ['(a{999}){999}']}}]"),
        matching(200, "(a{99}){9}"),
        format!("{{{}}}", numbered(50_001, "k#: 1")),
    ];
    expect![[r#"
        line 1: the file is larger than 16 MiB
        line 1: nesting is deeper than 36 levels
        line 1: nesting is deeper than 36 levels
        line 8: its aliases stand for more than 400000 keys, values and brackets
        line 6: with its aliases expanded, the file is larger than 16 MiB
        line 4: `max` names more than 256 resources
        line 3: there are more than 1000 placement rules
        line 3: `(a{999}){999}` is not a regular expression: compiled regex exceeded size limit
        line 3: the regular expressions take more than 32 MiB together
        line 1: a mapping has more than 50000 keys
    "#]]
    .assert_eq(&refusals.map(|text| findings(&text) + "\n").concat());
}

#[test]
fn the_documented_example_is_valid() {
    let page = include_str!("../../../../../docs/configuration.md");
    let example = page.split("```").find_map(|block| block.strip_prefix("yaml")).unwrap();
    assert_eq!(findings(example), "accepted");
}
