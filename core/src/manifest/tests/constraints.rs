use expect_test::{Expect, expect};
use serde_json::{Value, json};

use super::pod;
use crate::model::{Constraints, IneligibleReason};

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

fn constraints(spec: Value) -> Constraints {
    let pod = pod(json!({"metadata": {"labels": {"app": "web", "rev": "2"}}, "spec": spec}));
    Constraints::clone(&pod.constraints)
}

fn ineligible_reason(spec: Value) -> Option<IneligibleReason> {
    pod(json!({"spec": spec})).submission.unwrap().obstacle.clone()
}

fn check<T: serde::Serialize>(items: &[T], expected: Expect) {
    let lines = items.iter().map(|item| serde_json::to_string(item).unwrap() + "\n");
    expected.assert_eq(&lines.collect::<String>());
}

fn test(key: &str, operator: &str, values: &[&str]) -> Value {
    json!({"key": key, "operator": operator, "values": values})
}

fn node_affinity(terms: Value) -> Value {
    json!({"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}})
}

#[test]
fn node_selector_and_affinity() {
    let selector = constraints(json!({"nodeSelector": {"disk": "ssd", "arch": ""}}));
    check(
        &[&selector.node],
        expect![[r#"
        {"selector":[{"key":"arch","operator":{"In":[""]}},{"key":"disk","operator":{"In":["ssd"]}}]}
    "#]],
    );
    let terms = json!([
        {"matchExpressions": [test("zone", "In", &["b", "a", "b"]), test("a.io/gen", "Gt", &["3"])]},
        {"matchExpressions": [test("x", "Lt", &["9"]), test("y", "NotIn", &[""])]},
        {"matchExpressions": [test("x", "Exists", &[]), test("y", "DoesNotExist", &[])]},
        {"matchFields": [test("metadata.name", "In", &["n1"]), test("metadata.name", "NotIn", &["n2"])]},
    ]);
    check(
        constraints(node_affinity(terms)).node.affinity.as_ref().unwrap(),
        expect![[r#"
        {"labels":[],"name":[{"In":["n1"]},{"NotIn":["n2"]}]}
        {"labels":[{"key":"a.io/gen","operator":{"Gt":3}},{"key":"zone","operator":{"In":["a","b"]}}],"name":[]}
        {"labels":[{"key":"x","operator":"Exists"},{"key":"y","operator":"DoesNotExist"}],"name":[]}
        {"labels":[{"key":"x","operator":{"Lt":9}},{"key":"y","operator":{"NotIn":[""]}}],"name":[]}
    "#]],
    );
}

#[test]
fn empty_and_unparsable_node_terms_match_nothing() {
    let good = test("zone", "Exists", &[]);
    let labels = [
        test("x", "In", &[]),
        test("x", "Exists", &["a"]),
        test("x", "Gt", &["a"]),
        test("x", "Gt", &["1", "2"]),
        test("x", "Gt", &["-1"]),
        test("x", "Near", &["a"]),
        test("x", "NotIn", &["a b"]),
        test("x", "NotIn", &[&"v".repeat(64)]),
        test("A.io/x", "DoesNotExist", &[]),
        test("", "DoesNotExist", &[]),
    ];
    let fields = [test("metadata.name", "In", &["a", "b"]), test("metadata.uid", "In", &["a"])];
    let terms = (labels.iter().map(|bad| json!([{"matchExpressions": [good, bad]}])))
        .chain(fields.iter().map(|bad| json!([{"matchExpressions": [good], "matchFields": [bad]}])))
        .chain([json!([{}]), json!([])]);
    for terms in terms {
        assert_eq!(
            constraints(node_affinity(terms.clone())).node.affinity,
            Some(vec![]),
            "{terms}"
        );
    }
}

#[test]
fn tolerations() {
    let listed = json!([
        {"operator": "Exists"},
        {"key": "a", "value": "1", "effect": "NoSchedule"},
        {"key": "b", "operator": "Equal"},
        {"key": "c", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300},
        {"key": "soft", "operator": "Exists", "effect": "PreferNoSchedule"},
        {"key": "number", "operator": "Gt", "value": "1"},
    ]);
    check(
        &constraints(json!({"tolerations": listed})).node.tolerations,
        expect![[r#"
        {"key":null,"value":null,"effect":null}
        {"key":"a","value":"1","effect":"NoSchedule"}
        {"key":"b","value":"","effect":null}
        {"key":"c","value":null,"effect":"NoExecute"}
    "#]],
    );
}

#[test]
fn host_ports_of_containers_and_sidecars() {
    let spec = json!({
        "containers": [{"ports": [
            {"containerPort": 1},
            {"hostPort": 80, "hostIP": "0.0.0.0"},
            {"hostPort": 53, "protocol": "UDP", "hostIP": "::"},
        ]}],
        "initContainers": [
            {"ports": [{"hostPort": 2}]},
            {"ports": [{"hostPort": 9090}], "restartPolicy": "Always"},
        ],
    });
    check(
        &constraints(spec).host_ports,
        expect![[r#"
        {"port":53,"protocol":"UDP","address":"::"}
        {"port":80,"protocol":"TCP","address":null}
        {"port":9090,"protocol":"TCP","address":null}
    "#]],
    );
}

#[test]
fn declared_features() {
    let rules = json!([{"restartPolicyRules": [{"action": "RestartAllContainers"}]}]);
    for (spec, expected) in [
        (json!({"hostNetwork": true}), None),
        (json!({"hostUsers": false}), None),
        (
            json!({"hostNetwork": true, "hostUsers": false}),
            Some("UserNamespacesHostNetworkSupport"),
        ),
        (json!({"containers": [{"restartPolicyRules": [{"action": "Restart"}]}]}), None),
        (json!({"containers": rules}), Some("RestartAllContainersOnContainerExits")),
        (json!({"initContainers": rules}), Some("RestartAllContainersOnContainerExits")),
    ] {
        assert_eq!(constraints(spec).node.features, Vec::from_iter(expected.map(Into::into)));
    }
}

#[test]
fn pod_terms() {
    let terms = json!([
        {"topologyKey": "1", "labelSelector": {"matchLabels": {"app": "db"}}},
        {"topologyKey": "2", "labelSelector": {}, "namespaces": ["b", "a"]},
        {"topologyKey": "3", "namespaceSelector": {}},
    ]);
    let with = constraints(json!({"affinity": {"podAffinity": {REQUIRED: terms}}}));
    let against = constraints(json!({"affinity": {"podAntiAffinity": {REQUIRED: terms}}}));
    check(
        &with.affinity,
        expect![[r#"
        {"pods":{"labels":null,"namespaces":[],"namespace_selector":[]},"topology_key":"3"}
        {"pods":{"labels":[],"namespaces":["a","b"],"namespace_selector":null},"topology_key":"2"}
        {"pods":{"labels":[{"key":"app","operator":{"In":["db"]}}],"namespaces":["ns"],"namespace_selector":null},"topology_key":"1"}
    "#]],
    );
    assert_eq!((with.affinity, with.anti_affinity), (against.anti_affinity, against.affinity));
}

#[test]
fn hard_spread() {
    let spread = |key: &str, changes: Value| {
        let mut spread =
            json!({"topologyKey": key, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"});
        super::merge(&mut spread, changes);
        spread
    };
    let listed = [
        spread("soft", json!({"whenUnsatisfiable": "ScheduleAnyway"})),
        spread("null", json!({"matchLabelKeys": ["rev"]})),
        spread("empty", json!({"labelSelector": {}, "maxSkew": 2, "minDomains": 3})),
        spread("keys", json!({"labelSelector": {}, "matchLabelKeys": ["rev", "absent"]})),
        spread(
            "merged",
            json!({
                "labelSelector": {"matchExpressions": [test("app", "In", &["web"])]},
                "matchLabelKeys": ["app"],
                "nodeAffinityPolicy": "Ignore",
                "nodeTaintsPolicy": "Honor",
            }),
        ),
    ];
    check(
        &constraints(json!({"topologySpreadConstraints": listed})).spread,
        expect![[r#"
        {"labels":null,"topology_key":"empty","max_skew":2,"min_domains":3,"honours_affinity":true,"honours_taints":false}
        {"labels":null,"topology_key":"null","max_skew":1,"min_domains":1,"honours_affinity":true,"honours_taints":false}
        {"labels":[{"key":"app","operator":{"In":["web"]}}],"topology_key":"merged","max_skew":1,"min_domains":1,"honours_affinity":false,"honours_taints":true}
        {"labels":[{"key":"rev","operator":{"In":["2"]}}],"topology_key":"keys","max_skew":1,"min_domains":1,"honours_affinity":true,"honours_taints":false}
    "#]],
    );
}

#[test]
fn a_bound_or_foreign_pod_keeps_only_what_it_imposes_on_others() {
    let good = json!({"topologyKey": "zone", "labelSelector": {}});
    let imposed = json!({
        "containers": [{"ports": [{"hostPort": 80}]}],
        "affinity": {"podAffinity": {REQUIRED: [good]}, "podAntiAffinity": {REQUIRED: [good]}},
    });
    for mut spec in [json!({"nodeName": "n1"}), json!({"schedulerName": "other"})] {
        super::merge(&mut spec, imposed.clone());
        let own_needs = json!({
            "nodeSelector": {"a": "b"},
            "tolerations": [{"operator": "Exists"}],
            "affinity": {"podAffinity": {REQUIRED: [good]}, "podAntiAffinity": {REQUIRED: [good, {}]}},
            "topologySpreadConstraints": [{"topologyKey": "zone", "maxSkew": 1}],
        });
        super::merge(&mut spec, own_needs);
        // Its required pod affinity only draws other pods from now on.
        let mut expected = constraints(imposed.clone());
        expected.affinity.clear();
        assert_eq!(constraints(spec), expected);
    }
}

#[test]
fn an_unparsable_pod_selector_makes_the_pod_ineligible() {
    let selector = |test| json!({"matchExpressions": [test]});
    let term = |kind: &str, term: Value| json!({"affinity": {kind: {REQUIRED: [term]}}});
    let spread = |spread: Value| json!({"topologySpreadConstraints": [spread]});
    let specs = [
        term(
            "podAffinity",
            json!({"topologyKey": "z", "labelSelector": selector(test("a", "In", &[]))}),
        ),
        term("podAffinity", json!({"labelSelector": {}})),
        term(
            "podAntiAffinity",
            json!({"topologyKey": "z", "namespaceSelector": selector(test("a", "Gt", &["1"]))}),
        ),
        spread(
            json!({"topologyKey": "z", "maxSkew": 1, "labelSelector": {"matchLabels": {"a": "b c"}}}),
        ),
        spread(json!({"topologyKey": "z"})),
    ];
    check(
        &specs.map(ineligible_reason),
        expect![[r#"
        {"Invalid":{"cause":"podAffinity: `a` cannot be tested with `In` and 0 values"}}
        {"Invalid":{"cause":"podAffinity: no topologyKey"}}
        {"Invalid":{"cause":"podAntiAffinity: the operator `Gt` is for nodes only"}}
        {"Invalid":{"cause":"topologySpreadConstraints: `b c` is not a label value"}}
        {"Invalid":{"cause":"topologySpreadConstraints: maxSkew and minDomains must be at least 1"}}
    "#]],
    );
}

#[test]
fn what_no_filter_checks_makes_a_pod_ineligible_until_it_is_bound() {
    let volume =
        |kind: &str| json!({"volumes": [{"name": "a", "emptyDir": {}}, {"name": "b", kind: {}}]});
    let mut specs = vec![json!({"schedulingGroup": {}})];
    specs.extend(["azureDisk", "cinder"].map(volume));
    check(
        &Vec::from_iter(specs.iter().cloned().map(ineligible_reason)),
        expect![[r#"
            {"Unsupported":{"feature":"a schedulingGroup without a podGroupName"}}
            {"Unsupported":{"feature":"inline azureDisk volumes"}}
            {"Unsupported":{"feature":"inline cinder volumes"}}
        "#]],
    );
    for mut spec in specs {
        spec["nodeName"] = "n1".into();
        assert_eq!(ineligible_reason(spec), None);
    }
    for kind in ["configMap", "projected", "hostPath", "nfs", "csi", "image", "ephemeral", "rbd"] {
        assert_eq!(ineligible_reason(volume(kind)), None, "{kind}");
    }
    assert_eq!(
        ineligible_reason(json!({"volumes": [{"cinder": null}], "resourceClaims": []})),
        None
    );
}
