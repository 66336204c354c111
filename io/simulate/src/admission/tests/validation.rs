use serde_json::{Value, json};

use super::{config_map, request};
use crate::admission::review::Verdict;
use crate::admission::validation::validate;

const CONFIGS: &str = "yunikorn/yunikorn-configs";
const DEFAULTS: &str = "yunikorn/yunikorn-defaults";

/// `old` is the map's data before the edit, and `other` that of the other map. Null means that there is none.
fn verdict(path: &str, data: &Value, old: &Value, other: &Value) -> String {
    let (namespace, name) = path.split_once('/').unwrap();
    let map =
        |data: &Value| data.as_object().map(|it| json!({"metadata": {"name": name}, "data": it}));
    let request = request("ConfigMap", namespace, "ann", map(data).into(), map(old).into());
    let other = other.is_object().then(|| config_map(other.clone()));
    match validate(&request, "yunikorn", [other.clone(), other]) {
        Verdict::Allow { warnings } => format!("allowed {warnings:?}"),
        Verdict::Deny(cause) => format!("denied: {cause}"),
        change @ Verdict::Change { .. } => panic!("{change:?}"),
    }
}

#[test]
fn an_edit_is_judged_with_the_other_map_and_by_the_faults_that_it_brings() {
    let none = &Value::Null;
    let good = &json!({"queues.yaml": "partitions:\n- queues: [{name: a}]"});
    let broken = &json!({"queues.yaml": "partitions:\n- queues: [{name: a.b}]"});
    let doubtful =
        &json!({"queues.yaml": "partitions:\n- queues: [{name: a, resources: {max: {cpu: 1}}}]"});
    let set = |key: &str, value: &str| json!({format!("admissionController.{key}"): value});
    let bad_pattern = &set("filtering.bypassNamespaces", "a,(");
    for (path, data, old, other, expected) in [
        (CONFIGS, good, none, none, "allowed []"),
        (CONFIGS, broken, good, none, "denied: invalid queues.yaml in yunikorn-configs: line 2"),
        (DEFAULTS, broken, none, none, "denied: invalid queues.yaml in yunikorn-defaults: line 2"),
        ("yunikorn/mine", broken, none, none, "allowed []"),
        ("dev/yunikorn-configs", broken, none, none, "allowed []"),
        (DEFAULTS, broken, none, good, "allowed []"),
        (CONFIGS, &json!({}), good, broken, "denied: invalid queues.yaml in other"),
        (CONFIGS, broken, broken, none, "allowed [\"invalid queues.yaml"),
        (CONFIGS, good, broken, bad_pattern, "allowed [\"invalid admissionController"),
        (
            CONFIGS,
            &json!({"service.enableConfigHotRefresh": "no"}),
            none,
            none,
            "denied: invalid service.",
        ),
        (
            CONFIGS,
            &json!({"kubernetes.qps": "9"}),
            none,
            none,
            "allowed [\"the setting kubernetes.qps has no",
        ),
        (CONFIGS, &set("accessControl.bypassAuth", ""), none, none, "allowed []"),
        (CONFIGS, doubtful, none, none, "allowed [\"queues.yaml: line 2: `cpu` has no effect"),
        (CONFIGS, &json!({"service.policyGroup": "typo"}), none, good, "denied: invalid typo.yaml"),
        (
            CONFIGS,
            bad_pattern,
            none,
            none,
            "denied: invalid admissionController.filtering.bypassNamespaces: `(`",
        ),
        (
            CONFIGS,
            &set("accessControl.bypassAuth", "yes"),
            none,
            none,
            "`yes` is not true or false",
        ),
        (
            CONFIGS,
            &set("filtering.defaultQueue", "a b"),
            none,
            none,
            "cannot be the value of a label",
        ),
        (
            CONFIGS,
            &set("webHook.amServiceName", "A"),
            none,
            none,
            "cannot be the name of a Service",
        ),
        (
            CONFIGS,
            &set("webHook.schedulerServiceAddress", "a:1"),
            none,
            none,
            "Address has no effect\"]",
        ),
    ] {
        let said = verdict(path, data, old, other);
        assert!(said.contains(expected), "{path} {data}: expected `{expected}`, found `{said}`");
    }
}
