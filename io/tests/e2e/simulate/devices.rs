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
    expect![[r#"
        job-0 Placed n1
        job-1 Placed n1
        job-2 Waiting Unschedulable 0/1 nodes are available: 1 cannot allocate all claims. The room is used by yunikorn-default-autogen in root.default. Room is set aside for it on n1 as it frees. It does not preempt, since its queue has no guarantee.
    "#]].assert_eq(&fates(&["-"], &(cluster(json!({})) + &job(3, ""))));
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
    expect![[r#"
        job-0 Placed n1
        job-1 Placed n1
        job-0 Waiting WaitingForGang this pod has room, and is bound once 3 pods of application yunikorn-default-autogen have
        job-1 Waiting WaitingForGang this pod has room, and is bound once 3 pods of application yunikorn-default-autogen have
        job-2 Waiting Unschedulable 0/1 nodes are available: 1 cannot allocate all claims. Its gang, application yunikorn-default-autogen, lacks room for 1 of its pods. The room is used by yunikorn-default-autogen in root.default. It does not preempt, since its queue has no guarantee.
    "#]].assert_eq(&(gang(2) + &gang(3)));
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
    expect![[r#"
        job-0 Waiting WaitingForDevices resourceclaim "job-0-gpu-0" cannot be allocated: the selector `url(device.driver).getHost() == 'a'` cannot be evaluated: Alicorn does not support `url`
        job-0 Waiting WaitingForDevices resourceclaim "job-0-gpu-0" cannot be allocated: request gpu: device class absent does not exist
        job-0 Waiting WaitingForDevices resourceclaim "job-0-gpu-0" cannot be used: it asks for 33 devices, and a claim can have 32
        job-0 Waiting WaitingForDevices resourceclaim "job-0-gpu-0" cannot be used: spec: Alicorn does not support the field `fromTheFuture`
    "#]].assert_eq(&String::from_iter(inputs.map(|it| fates(&["-"], &(it + &job(1, ""))))));
    let older = cluster(json!({})).replacen("resource.k8s.io/v1", "resource.k8s.io/v1beta1", 1);
    expect![[r#"
        error: standard input, document 2: apiVersion: Alicorn reads only resource.k8s.io/v1
        error: the input cannot be simulated: 1 fault
        exit 1
    "#]]
    .assert_eq(&printed(&["-"], &older));
}
