use serde_json::{Value, json};

use super::pod;
use crate::model::{Request, Resources};

fn container(name: &str, requests: Value) -> Value {
    json!({"name": name, "resources": {"requests": requests}})
}

fn cpu(name: &str, quantity: &str) -> Value {
    container(name, json!({"cpu": quantity}))
}

fn sidecar(name: &str, quantity: &str) -> Value {
    let mut container = cpu(name, quantity);
    container["restartPolicy"] = "Always".into();
    container
}

fn granted(name: &str, allocated: &str, applied: &str) -> Value {
    let mut status = cpu(name, applied);
    status["allocatedResources"] = json!({"cpu": allocated});
    status
}

#[track_caller]
fn check(spec: Value, status: Value, expected: &[(&str, i64)]) {
    let expected = Resources::from_iter(expected.iter().copied().chain([("pods", 1)]));
    assert_eq!(pod(json!({"spec": spec, "status": status})).request, Request::Exact(expected));
}

#[test]
fn containers_add_up_and_round_once() {
    check(json!({"containers": [{"name": "a"}]}), json!({}), &[]);
    let half =
        json!({"cpu": "500u", "memory": "1500m", "nvidia.com/gpu": 1, "pods": "4", "x": null});
    check(
        json!({"containers": [container("a", half.clone()), container("b", half)]}),
        json!({}),
        &[("vcore", 1), ("memory", 3), ("nvidia.com/gpu", 2)],
    );
}

#[test]
fn an_init_container_runs_beside_the_sidecars_before_it() {
    for (init, expected) in [
        (vec![cpu("i", "1")], 2000),
        (vec![cpu("i", "3"), cpu("j", "5")], 5000),
        (vec![sidecar("s", "1")], 3000),
        (vec![sidecar("s", "1"), cpu("i", "5")], 6000),
        (vec![cpu("i", "5"), sidecar("s", "1")], 5000),
        (vec![sidecar("s", "1"), cpu("i", "5"), sidecar("t", "4")], 7000),
    ] {
        let spec = json!({"containers": [cpu("a", "2")], "initContainers": init});
        check(spec, json!({}), &[("vcore", expected)]);
    }
}

#[test]
fn each_resource_has_its_own_peak() {
    let spec = json!({
        "containers": [container("a", json!({"cpu": "2", "memory": "1"}))],
        "initContainers": [container("i", json!({"cpu": "1", "memory": "9"}))],
    });
    check(spec, json!({}), &[("vcore", 2000), ("memory", 9)]);
}

#[test]
fn pod_level_requests_replace_the_sum_and_overhead_adds_to_it() {
    let spec = json!({
        "containers": [container("a", json!({"cpu": "1", "memory": "5", "a.b/gpu": "1"}))],
        "resources": {"requests": {"cpu": "4", "hugepages-2Mi": "8", "a.b/gpu": "9"}},
        "overhead": {"cpu": "250m", "memory": "1"},
    });
    check(spec, json!({}), &[("vcore", 4250), ("memory", 6), ("hugepages-2Mi", 8), ("a.b/gpu", 1)]);
}

#[test]
fn a_resize_is_charged_its_largest_size_unless_it_was_refused() {
    let pending = |reason| json!({"conditions": [{"type": "PodResizePending", "reason": reason}]});
    for (asked, allocated, applied, resize, expected) in [
        ("1", "4", "4", json!({}), 4000),
        ("1", "1", "4", json!({}), 4000),
        ("1", "4", "2", json!({}), 4000),
        ("1", "1", "1", json!({}), 1000),
        ("8", "2", "2", pending("Deferred"), 8000),
        ("8", "2", "2", pending("Infeasible"), 2000),
        ("8", "3", "2", pending("Infeasible"), 3000),
        ("1e30", "2", "2", pending("Infeasible"), 2000),
        ("8", "2", "2", json!({"resize": "Infeasible"}), 2000),
    ] {
        let has = granted("a", allocated, applied);
        for (spec, mut status) in [
            (json!({"containers": [cpu("a", asked)]}), json!({"containerStatuses": [has]})),
            (
                json!({"initContainers": [sidecar("a", asked)]}),
                json!({"initContainerStatuses": [has]}),
            ),
            (cpu("a", asked), has.clone()),
        ] {
            super::merge(&mut status, resize.clone());
            check(spec, status, &[("vcore", expected)]);
        }
    }
}

#[test]
fn a_status_counts_only_for_what_runs_and_can_be_resized() {
    let not_started = json!({"name": "a", "allocatedResources": {"cpu": "9"}});
    let spec = json!({"containers": [cpu("a", "1")], "initContainers": [cpu("i", "2")]});
    let status = json!({
        "containerStatuses": [not_started, granted("other", "9", "9")],
        "initContainerStatuses": [granted("i", "9", "9")],
        "resources": {"requests": {"cpu": "9"}},
    });
    check(spec, status, &[("vcore", 2000)]);
}

#[test]
fn a_bad_quantity_makes_the_request_unreadable() {
    for (requests, cause) in [
        (json!({"cpu": "1e18"}), "cpu `1e18` is too large"),
        (json!({"memory": "7Ei"}), "the total of memory is too large"),
        (json!({"memory": "-1"}), "memory `-1` is negative"),
        (json!({"memory": true}), "memory `true` is not a quantity"),
        (json!({"vcore": "1"}), "the resource `vcore` must be spelled `cpu`"),
    ] {
        let containers = [container("a", requests.clone()), container("b", requests)];
        let pod = pod(json!({"spec": {"containers": containers}}));
        assert_eq!(pod.request, Request::Unreadable { cause: cause.into() });
    }
}
