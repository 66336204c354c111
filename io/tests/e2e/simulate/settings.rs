//! Where the queues and settings come from.

use expect_test::expect;
use serde_json::json;

use super::{node, object, report, spec};
use crate::harness::run;

/// A queue file that puts every pod in this queue.
fn only_queue(name: &str) -> String {
    let rule = format!("{{name: fixed, value: root.{name}}}");
    format!(
        "partitions: [{{placementrules: [{rule}], queues: [{{name: {name}, submitacl: '*'}}]}}]"
    )
}

fn config_map(metadata: &str, queue: &str) -> String {
    object("ConfigMap", metadata, &format!("data: {}", json!({"queues.yaml": only_queue(queue)})))
}

fn cluster() -> String {
    node("n1", 1) + &object("Pod", "p", &spec(""))
}

#[test]
fn only_the_schedulers_namespace_has_its_config_maps() {
    let outcome = |flags: &[&str], maps: &[&String]| {
        let input = String::from_iter(maps.iter().map(|it| it.as_str())) + &cluster();
        let (stderr, stdout, _) = run(&[&["simulate", "-"], flags].concat(), input.as_bytes());
        let queue = stdout.split_whitespace().find(|word| word.starts_with("root."));
        format!("{}{}\n\n", stderr.replace("standard input, ", ""), queue.unwrap_or("nothing"))
    };
    let usual = &config_map("yunikorn-defaults, namespace: yunikorn", "usual");
    let tenants = &config_map("yunikorn-configs, namespace: tenant", "tenants");
    let moved = &config_map("yunikorn-defaults, namespace: batch", "moved");
    let edited = &config_map("yunikorn-defaults", "edited");
    let runs = [
        outcome(&[], &[usual, tenants]),
        outcome(&[], &[moved, tenants]),
        outcome(&["--namespace=batch"], &[moved, tenants]),
        outcome(&[], &[moved]),
        outcome(&[], &[usual, edited]),
    ];
    expect![[r#"
        warning: document 2 (ConfigMap yunikorn-configs) is skipped: it is in namespace tenant, and the scheduler in yunikorn (see --namespace)
        root.usual

        error: the scheduler's ConfigMaps may be those in batch or tenant: name its namespace with --namespace
        nothing

        warning: document 2 (ConfigMap yunikorn-configs) is skipped: it is in namespace tenant, and the scheduler in batch (see --namespace)
        root.moved

        warning: the ConfigMaps in namespace batch are taken for the scheduler's (see --namespace)
        root.moved

        warning: document 2 (ConfigMap yunikorn-defaults) replaces document 1 (ConfigMap yunikorn-defaults)
        root.edited

    "#]].assert_eq(&runs.concat());
}

#[test]
fn helm_values_give_queues_and_settings_as_a_file_or_by_the_flag() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("values.yaml");
    let dump = config_map("yunikorn-defaults, namespace: yunikorn", "old") + &cluster();
    let outcome = |flag: &str, defaults: &serde_json::Value| {
        std::fs::write(&path, json!({"yunikornDefaults": defaults}).to_string()).unwrap();
        let pod = &report(&["-", &format!("{flag}{}", path.display())], &dump)["pods"][0];
        let is_unique = pod["application"] != "yunikorn-default-autogen";
        (pod["queue"].as_str().unwrap().to_owned(), is_unique)
    };
    let unique = "admissionController.filtering.generateUniqueAppId";
    let both = json!({"queues.yaml": only_queue("new"), unique: true});
    assert_eq!(outcome("", &both), ("root.new".into(), true));
    assert_eq!(outcome("--queues=", &both), ("root.new".into(), true));
    assert_eq!(outcome("--queues=", &json!({unique: true})), ("root.old".into(), true));
}

#[test]
fn helm_values_are_merged_as_helm_merges_them() {
    let values = json!({"yunikornDefaults": {"queues.yaml": only_queue("first")}});
    let release = json!({"apiVersion": "helm.toolkit.fluxcd.io/v2", "kind": "HelmRelease", "spec": {"values": values}});
    let input =
        format!("{release}\n---\nyunikornDefaults: {{log.level: WARN}}\n---\n{}", cluster());
    let (stderr, stdout, _) = run(&["simulate", "-"], input.as_bytes());
    assert!(stdout.contains("root.first") && stderr.is_empty(), "{stderr}{stdout}");
}

#[test]
fn it_answers_to_other_scheduler_names_on_request() {
    let input = cluster().replace("yunikorn", "volcano");
    let outcome = |flags: &[&str]| report(flags, &input)["pods"][0]["node"].take();
    assert_eq!(outcome(&["-", "--scheduler-name=other", "--scheduler-name=volcano"]), "n1");
    assert_eq!(outcome(&["-"]), json!(null));
}
