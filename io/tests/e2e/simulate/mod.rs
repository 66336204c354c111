//! `alicorn simulate`.

mod agreement;
mod daemon_sets;
mod devices;
mod input;
mod outcomes;
mod settings;
mod time;
mod webhook;

use serde_json::Value;

use crate::harness::run;

/// All that it prints for this standard input, and its exit code unless that is 0.
fn printed(flags: &[&str], input: &str) -> String {
    let (stderr, stdout, code) = run(&[&["simulate"], flags].concat(), input.as_bytes());
    stderr + &stdout + &if code == 0 { String::new() } else { format!("exit {code}\n") }
}

fn report(flags: &[&str], input: &str) -> Value {
    let (stderr, stdout, code) =
        run(&[&["simulate", "-o", "json"], flags].concat(), input.as_bytes());
    assert_eq!(code, 0, "{stderr}");
    serde_json::from_str(&stdout).unwrap()
}

/// A line for each pod.
fn fates(flags: &[&str], input: &str) -> String {
    let line = |pod: &Value| {
        let words =
            ["name", "outcome", "node", "reason", "message"].map(|field| pod[field].as_str());
        Vec::from_iter(words.into_iter().flatten()).join(" ") + "\n"
    };
    report(flags, input)["pods"].as_array().unwrap().iter().map(line).collect()
}

/// A document. `rest` has its other fields, in flow style.
fn object(kind: &str, metadata: &str, rest: &str) -> String {
    let (version, kind) = kind.rsplit_once(' ').unwrap_or(("v1", kind));
    format!(
        "---\n{{apiVersion: {version}, kind: {kind}, metadata: {{name: {metadata}}}, {rest}}}\n"
    )
}

fn node(metadata: &str, cpu: u32) -> String {
    object("Node", metadata, &format!("status: {{capacity: {{cpu: {cpu}}}}}"))
}

/// The `spec` of a pod whose limit is one CPU.
fn spec(rest: &str) -> String {
    format!(
        "spec: {{schedulerName: yunikorn, containers: [{{resources: {{limits: {{cpu: 1}}}}}}], {rest}}}"
    )
}

#[test]
fn the_example_prints_what_the_manual_shows() {
    let output = printed(&["example.yaml"], "");
    let manual = include_str!("../../../../docs/simulate.md");
    assert!(manual.contains(&format!("```text\n{output}```")), "{output}");
}
