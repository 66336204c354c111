//! `--webhook`.

use expect_test::expect;
use serde_json::json;

use super::{node, object, printed, report};

const PLAIN: &str = "spec: {containers: [{name: c}]}";

#[test]
fn new_pods_are_routed_labelled_and_signed_on_request() {
    let queues = "partitions: [{placementrules: [{name: provided}, {name: user, create: true, filter: {groups: [dev]}}], \
        queues: [{name: root, submitacl: '*', queues: [{name: named}]}]}]";
    let data = json!({"queues.yaml": queues, "admissionController.filtering.bypassNamespaces": "^system$"});
    let input = [
        object("ConfigMap", "yunikorn-configs", &format!("data: {data}")),
        object(
            "Namespace",
            "closed, annotations: {yunikorn.apache.org/namespace.enableYuniKorn: 'false'}",
            "",
        ),
        node("n1", 8),
        object("Pod", "plain, labels: null", PLAIN),
        object("Pod", "labelled, labels: {queue: root.named, applicationId: a}", PLAIN),
        object(
            "batch/v1 Job",
            "job, namespace: other",
            &format!("spec: {{template: {{{PLAIN}}}}}"),
        ),
        object("Pod", "bypassed, namespace: system", PLAIN),
        object("Pod", "annotated, namespace: closed", PLAIN),
        object("Pod", "stored, uid: u1", PLAIN),
        object("Pod", "device", "spec: {containers: [], workloadRef: {name: w}}"),
    ]
    .concat();
    let outcomes = |flags: &[&str]| {
        let report = report(&[&["-"], flags].concat(), &input);
        let pods = report["pods"].as_array().unwrap().iter();
        String::from_iter(
            pods.map(|it| format!("{} {} {}\n", it["name"], it["outcome"], it["queue"])),
        )
    };
    assert_eq!(outcomes(&[]).matches("Ignored").count(), 7);
    expect![[r#"
        stored Ignored null
        plain Placed root.ann
        labelled Placed root.named
        job-0 Placed root.ann
        bypassed Ignored null
        annotated Ignored null
        device Ignored null
    "#]]
    .assert_eq(&outcomes(&["--webhook", "--as=ann", "--as-group=dev"]).replace('"', ""));
}

#[test]
fn what_the_webhook_would_tell_the_submitter_is_printed() {
    let template = "template: {spec: {containers: [], workloadRef: {name: w}}}";
    let input = [
        object("batch/v1 Job", "device", &format!("spec: {{parallelism: 3, {template}}}")),
        object(
            "Pod",
            r#"forged, annotations: {yunikorn.apache.org/user.info: '{"user":"boss"}'}"#,
            PLAIN,
        ),
    ];
    expect![[r#"
        warning: standard input, document 1 (Job device): left to default-scheduler, outside all queues: Alicorn does not support workloadRef; name a PodGroup in schedulingGroup
        error: standard input, document 2 (Pod forged): the webhook denies it: user ann is not allowed to set the annotation yunikorn.apache.org/user.info; remove it, or add the user to admissionController.accessControl.externalUsers
        error: the input cannot be simulated: 1 fault
        exit 1
    "#]].assert_eq(&printed(&["-", "--webhook", "--as=ann"], &input.concat()));
}
