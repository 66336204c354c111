use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use expect_test::expect;

fn judge(file: &str) -> Result<Vec<String>, Vec<String>> {
    super::judge(file).map(|(_, warnings)| warnings)
}

/// Its fault is on its fourth line.
const FAULTY: &str = "\npartitions:\n- queues:\n  - name: a.b\n";
const CAUSE: &str = "a queue's name is 1 to 64 letters, digits or `_:#/@-`, which `a.b` is not";

fn block(key: &str, text: &str) -> String {
    format!("{key}: |\n") + &String::from_iter(text.lines().map(|line| format!("    {line}\n")))
}

fn config_map(name: &str, rest: &str) -> String {
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}}}\n{rest}")
}

fn packed(text: &str) -> String {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    BASE64_STANDARD.encode(encoder.finish().unwrap())
}

#[test]
fn a_fault_has_the_line_of_the_users_file_where_it_has_one() {
    let data = |text| format!("data:\n  {}", block("queues.yaml", text));
    let digits = packed(FAULTY);
    let (head, tail) = digits.split_at(8);
    let in_json = serde_json::json!({"kind": "ConfigMap", "data": {"queues.yaml": FAULTY}});
    let both = [
        config_map("yunikorn-defaults", &data("")),
        "kind: Secret\n".to_owned() + &data(""),
        config_map("yunikorn-configs", &data(FAULTY)),
    ];
    for (file, place) in [
        (FAULTY.into(), "line 4"),
        (block("queues.yaml", FAULTY), "line 5"),
        (block("queues.yaml", FAULTY.trim_start()), "line 4"),
        (data(FAULTY), "line 6"),
        (config_map("mine", &data(FAULTY)), "line 9"),
        (format!("\u{feff}{}", config_map("mine", &data(FAULTY)).replace('\n', "\r\n")), "line 9"),
        (both.join("---\n"), "line 19"),
        (format!("service.policyGroup: own\n{}", block("own.yaml", FAULTY)), "line 6"),
        (in_json.to_string(), "queues.yaml, line 4"),
        (format!("kind: List\nitems: [{in_json}]"), "queues.yaml, line 4"),
        (format!("binaryData: {{queues.yaml.gz: {digits}}}"), "queues.yaml, line 4"),
        (block("queues.yaml.gz", &format!("{head}\n{tail}")), "queues.yaml, line 4"),
    ] {
        assert_eq!(judge(&file), Err(vec![format!("{place}: {CAUSE}")]), "{file}");
    }
}

#[test]
fn a_manifest_without_a_readable_queue_file_is_refused() {
    let causes = [
        "data: {queue.yaml: ''}",
        "data:\n  queues.yaml:\n    partitions: []",
        "data: {service.policyGroup: own, queues.yaml: ''}",
        "binaryData: {queues.yaml.gz: '?'}",
        "binaryData: {queues.yaml.gz: bm90IHBhY2tlZCBhdCBhbGw=}",
        "data: [",
    ]
    .map(|rest| judge(&config_map("yunikorn-configs", rest)).unwrap_err().concat() + "\n");
    expect![[r#"
        no ConfigMap in it has the key `queues.yaml` or `queues.yaml.gz`
        line 6: expected string scalar
        own.yaml: service.policyGroup names it, and there is no such key
        line 4: `queues.yaml.gz` is not base64: Invalid symbol 63, offset 0.
        queues.yaml: its .gz form cannot be unpacked: invalid gzip header
        line 4: unclosed bracket '['
    "#]]
    .assert_eq(&causes.concat());
}
