use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use expect_test::expect;

fn judge(file: &str) -> Result<Vec<String>, Vec<String>> {
    let (_, findings) = super::judge(file, None);
    if findings.faults.is_empty() { Ok(findings.warnings) } else { Err(findings.faults) }
}

/// Its warnings and faults, and a line that says whether it has queues.
fn findings(file: &str, namespace: Option<&str>) -> String {
    let (contents, findings) = super::judge(file, namespace);
    let lines = [("warning", findings.warnings), ("error", findings.faults)]
        .map(|(label, all)| String::from_iter(all.iter().map(|it| format!("{label}: {it}\n"))));
    lines.concat() + if contents.queues.is_some() { "queues\n\n" } else { "no queues\n\n" }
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
        (
            format!("replicaCount: 1\nyunikornDefaults:\n  {}", block("queues.yaml", FAULTY)),
            "line 7",
        ),
        (format!("{{}}\n{in_json:#}"), "queues.yaml, line 4"),
        (
            "yunikornDefaults: {queues.yaml: {partitions: [{queues: [{name: a.b}]}]}}".into(),
            "queues.yaml",
        ),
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
        "data: {queues.yaml: ''}\ndata: {log.level: INFO}",
        "data:\n  queues.yaml:\n    partitions: []",
        "data: {service.policyGroup: own, queues.yaml: ''}",
        "binaryData: {queues.yaml.gz: '?'}",
        "binaryData: {queues.yaml.gz: bm90IHBhY2tlZCBhdCBhbGw=}",
        "data: [",
    ]
    .map(|rest| judge(&config_map("yunikorn-configs", rest)).unwrap_err().concat() + "\n");
    expect![[r#"
        line 5: duplicate mapping key `data` is not allowed here
        ConfigMap yunikorn-configs: data.queues.yaml: it is not a string
        own.yaml: service.policyGroup names it, and there is no such key
        ConfigMap yunikorn-configs: binaryData.queues.yaml.gz: it is not base64: Invalid symbol 63, offset 0.
        queues.yaml: its .gz form cannot be unpacked: invalid gzip header
        line 4: unclosed bracket '['
    "#]]
    .assert_eq(&causes.concat());
}

#[test]
fn settings_are_checked_in_every_form_and_each_fault_is_named() {
    let faulty = "data:
  service.disableGangScheduling: maybe
  service.placeholderRunAsUser: root
  kubernetes.qps: '5'
  admissionController.filtering.defaultQueue: root.sandbox
  admissionController.filtering.bypassNamespaces: (
  queues.yaml: 'partitions: [{queues: [{name: a.b}]}]'";
    let overridden = [
        config_map("yunikorn-defaults", "data: {service.disableGangScheduling: maybe}\n"),
        config_map("yunikorn-configs", "data: {service.disableGangScheduling: 'true'}\n"),
    ];
    let runs = [
        &config_map("yunikorn-configs", faulty),
        &overridden.join("---\n"),
        &config_map("yunikorn-configs", "data: {log.level: INFO}"),
        &config_map(
            "yunikorn-configs",
            "data: {queue.yaml: '', service.disableGangScheduling: true}",
        ),
        "service.enableConfigHotRefresh: sometimes",
        "USER-SUPPLIED VALUES:\nyunikornDefaults: {service.placeholderFsGroup: 1e6, log.level: null}",
        "yunikorn: {yunikornDefaults: {service.disableGangScheduling: 2}}",
        "image: {tag: mine}\nreplicaCount: 1",
        "configuration: 'partitions: []'",
        "name: root\nresources: {}",
        "",
        "enableSchedulerPlugin: false\nserviceAccount: admin\nreplicaCont: 2",
        "kind: Application\nspec: {sources: [{helm: {values: 'yunikornDefaults: {log.level: [1]}'}}]}",
        &config_map("yunikorn-configs", "data:\nqueues.yaml: ''"),
    ];
    expect![[r#"
        warning: the setting kubernetes.qps has no effect: Alicorn limits its requests in flight; to limit their rate, use API Priority and Fairness
        warning: admissionController.filtering.defaultQueue sends pods that name no queue to root.sandbox; YuniKorn ignores it
        error: invalid service.disableGangScheduling in ConfigMap yunikorn-configs: `maybe` is not true or false
        error: invalid service.placeholderRunAsUser in ConfigMap yunikorn-configs: `root` is not an id
        error: invalid admissionController.filtering.bypassNamespaces: `(`: found open group without closing ')'
        error: queues.yaml: a queue's name is 1 to 64 letters, digits or `_:#/@-`, which `a.b` is not
        no queues

        no queues

        no queues

        warning: ConfigMap yunikorn-configs: data.service.disableGangScheduling: the API server takes true only in quotes
        warning: the setting queue.yaml has no effect: service.policyGroup does not name this file
        no queues

        error: invalid service.enableConfigHotRefresh in ConfigMap yunikorn-configs: `sometimes` is not true or false
        no queues

        no queues

        error: invalid service.disableGangScheduling in ConfigMap yunikorn-defaults: `2` is not true or false
        no queues

        warning: these Helm values have no yunikornDefaults, and so no queues or settings
        no queues

        warning: these Helm values have no yunikornDefaults, and so no queues or settings
        error: the value `configuration` is no longer read: move it into yunikornDefaults
        no queues

        error: line 1: `partitions` must list the partition `default`
        error: line 1: unknown key `name`; the keys here are partitions, checksum
        error: line 2: unknown key `resources`; the keys here are partitions, checksum
        no queues

        warning: it is empty, so each namespace would get a queue
        queues

        warning: Alicorn's chart has no value `replicaCont`, and refuses it
        warning: these Helm values have no yunikornDefaults, and so no queues or settings
        no queues

        warning: ignoring an invalid log.level in ConfigMap yunikorn-defaults: `[1]` is not DEBUG, INFO, WARN, ERROR or a number
        no queues

        error: `queues.yaml` is beside `data`: indent it to be within
        no queues

    "#]].assert_eq(&runs.map(|file| findings(file, None)).concat());
}

#[test]
fn only_the_schedulers_config_maps_count() {
    let map = |name: &str, namespace: &str, queues: &str| {
        let data = format!("data: {{queues.yaml: '{queues}'}}\n---\n");
        config_map(&format!("{name}, namespace: {namespace}"), &data)
    };
    let tenants = map("yunikorn-configs", "tenant", "nonsense");
    let runs = [
        (map("yunikorn-defaults", "yunikorn", "") + &tenants, None),
        (map("yunikorn-defaults", "batch", "") + &tenants, None),
        (map("yunikorn-defaults", "batch", "") + &tenants, Some("batch")),
        (map("yunikorn-defaults", "batch", "") + &map("copy", "batch", "nonsense"), None),
        (tenants.clone(), Some("batch")),
        (config_map("kube-root-ca.crt", "data: {ca.crt: ''}"), None),
        ("{kind: SecretList, items: [{data: {queues.yaml: ''}}]}".into(), None),
    ];
    expect![[r#"
        warning: ConfigMap yunikorn-configs is skipped: it is in namespace tenant, and the scheduler in yunikorn (see --namespace)
        queues

        error: the scheduler's ConfigMaps may be those in batch or tenant: name its namespace with --namespace
        no queues

        warning: ConfigMap yunikorn-configs is skipped: it is in namespace tenant, and the scheduler in batch (see --namespace)
        queues

        queues

        warning: ConfigMap yunikorn-configs is skipped: it is in namespace tenant, and the scheduler in batch (see --namespace)
        error: it has no ConfigMap yunikorn-configs or yunikorn-defaults for the scheduler
        no queues

        error: it has no ConfigMap yunikorn-configs or yunikorn-defaults for the scheduler
        no queues

        error: it has no ConfigMap yunikorn-configs or yunikorn-defaults for the scheduler
        no queues

    "#]].assert_eq(&runs.map(|(file, namespace)| findings(&file, namespace)).concat());
}
