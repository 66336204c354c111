//! ResourceClaims.

use alicorn_lab::devices::{self, gpus};
use expect_test::expect;
use serde_json::{Value, json};

use super::{fates, node, object, printed, spec};

const CLAIM: &str = "resourceClaims: [{name: gpu, resourceClaimTemplateName: one}]";

/// One node with two GPUs, and a template whose request has these fields.
fn cluster(request: Value) -> String {
    let slice = devices::slice("n1", &gpus(2, &json!({})));
    let objects = [devices::class(), slice, devices::template("one", &request)];
    node("n1", 8) + &String::from_iter(objects.map(|it| format!("---\n{it}\n")))
}

fn job(pods: usize, metadata: &str) -> String {
    let template = format!("template: {{metadata: {{{metadata}}}, {}}}", spec(CLAIM));
    object("batch/v1 Job", "job", &format!("spec: {{parallelism: {pods}, {template}}}"))
}

#[test]
fn each_pod_gets_a_claim_from_its_template() {
    expect![""].assert_eq(&fates(&["-"], &(cluster(json!({})) + &job(3, ""))));
}

#[test]
fn a_task_group_gets_its_devices_all_or_nothing() {
    let gang = |size: usize| {
        let groups = json!([{"name": "all", "minMember": size, "minResource": {"cpu": "1"}}]);
        let annotations = format!(
            "annotations: {{yunikorn.apache.org/task-group-name: all, yunikorn.apache.org/task-groups: '{groups}'}}"
        );
        fates(&["-"], &(cluster(json!({})) + &job(size, &annotations)))
    };
    expect![""].assert_eq(&(gang(2) + &gang(3)));
}

#[test]
fn what_cannot_be_served_is_named() {
    let selectors = devices::selectors("url(device.driver).getHost() == 'a'");
    let inputs = [
        cluster(json!({"selectors": selectors})),
        cluster(json!({"deviceClassName": "absent"})),
        cluster(json!({"count": 33})),
        cluster(json!({"fromTheFuture": true})),
    ];
    expect![""].assert_eq(&String::from_iter(inputs.map(|it| fates(&["-"], &(it + &job(1, ""))))));
    let older = cluster(json!({})).replacen("resource.k8s.io/v1", "resource.k8s.io/v1beta1", 1);
    expect![""].assert_eq(&printed(&["-"], &older));
}
