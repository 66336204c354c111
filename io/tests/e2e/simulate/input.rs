//! What it reads, and what it says of the rest.

use std::process::Command;

use alicorn_lab::{find_program, output_of};
use expect_test::expect;
use serde_json::json;

use super::{fates, node, object, printed, report, spec};

#[test]
fn every_form_of_a_file_means_the_same() {
    let yaml = include_str!("../../../example.yaml");
    let objects = alicorn_lab::objects::from_yaml(yaml).unwrap();
    let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
    let expected = report(&["example.yaml"], "");
    for form in [
        format!("\u{feff}---\n---\n{yaml}---\n# nothing\n").replace('\n', "\r\n"),
        serde_saphyr::to_string(&list).unwrap(),
        format!("{list:#}").replace("\n  ", "\n\t"),
        objects.iter().map(|object| format!("{object}\n")).collect(),
        json!(objects).to_string(),
    ] {
        assert_eq!(report(&["-"], &form), expected, "{form}");
    }
}

#[test]
#[ignore = "needs kubectl: run `cargo lab test`"]
fn a_string_stays_the_same_however_kubectl_prints_it() {
    let strings = "12e4567 13e4567 -1e999 oN yEs nO tRUE nULL on y N true null ~ inf NaN Infinity .inf .nAn +.NAN 1e3 1_000 \
        1__0 007 089 0o7 0x1F 0x123456789abcdef012 0b2 123456789012345678901234567890 1. .5 1:30 2026-01-01 = << - é";
    let strings = Vec::from_iter(strings.split_whitespace());
    let labelled = |text: &&str| json!({"value": text, *text: "key"});
    let nodes = strings.iter().enumerate().map(|(number, text)| {
        let metadata = json!({"name": format!("n{number}"), "labels": labelled(text)});
        json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": {"capacity": {"cpu": "1"}}})
    });
    let home = tempfile::tempdir().unwrap();
    let [given, dump] = ["nodes.json", "nodes.yaml"].map(|name| home.path().join(name));
    std::fs::write(
        &given,
        String::from_iter(nodes.map(|it| it.to_string().replace(r#""<<":"key","#, ""))),
    )
    .unwrap();
    let mut kubectl = Command::new(find_program("kubectl").unwrap());
    kubectl.env_clear().env("HOME", home.path());
    kubectl.args(["annotate", "--local", "seen=yes", "-o", "yaml", "-f"]).arg(given);
    std::fs::write(&dump, output_of(&mut kubectl).unwrap()).unwrap();

    let pods = strings.iter().enumerate().map(|(number, text)| {
        let selector = format!("nodeSelector: {}", labelled(text)).replace(r#""<<":"key","#, "");
        object("Pod", &format!("p{number}"), &spec(&selector))
    });
    let expected = (0..strings.len()).map(|number| format!("p{number} Placed n{number}\n"));
    let fates = fates(&[dump.to_str().unwrap(), "-"], &String::from_iter(pods));
    assert_eq!(fates, String::from_iter(expected));
}

#[test]
fn yes_is_true_as_it_is_to_kubectl() {
    let cordoned = object("Node", "n1", "spec: {unschedulable: Yes}, status: {capacity: {cpu: 1}}");
    let fates = fates(&["-"], &(cordoned + &object("Pod", "p", &spec(""))));
    assert!(fates.contains("were unschedulable"), "{fates}");
}

#[test]
fn each_fault_is_named_with_its_file_document_and_field() {
    let job = |name, rest: &str| object("batch/v1 Job", name, &format!("spec: {{{rest}}}"));
    let faulty = [
        object("Pod", "a", &spec("initContainers: [{resources: {requests: {cpu: lots}}}]")),
        object("Pod", "b", &spec("tolerations: all")),
        job("c", &format!("parallelism: 3, template: {{{}}}", spec("priorityClassName: none"))),
        job("d", "parallelism: -1"),
        job("e", "parallelism: 2000000000"),
        object(
            "NodeList",
            "f",
            "items: [{metadata: {}}, {metadata: {name: n1}, status: {capacity: {cpu: 1K}}}]",
        ),
        object(
            "ConfigMap",
            "yunikorn-configs",
            "data: {queues.yaml: 'partitions: [{queues: [{name: a.b}]}]'}",
        ),
        "---\npartitions: []\n---\njust text\n".into(),
        ["pod", "Pod.", "Job"].map(|kind| object(kind, "g", "")).concat(),
    ];
    let doubling = (1..40).map(|level| format!("k{level}: &a{level} [*a{0}, *a{0}]\n", level - 1));
    let bomb = String::from("k0: &a0 x\n") + &String::from_iter(doubling);
    let runs = [
        printed(&["-"], &faulty.concat()),
        printed(&["-"], "kind: Pod\n---\nkind: [Pod\n"),
        printed(&["-"], &bomb),
        printed(&["-"], "# nothing"),
        printed(&["missing.yaml"], ""),
        printed(&["--queues=-", "-"], ""),
    ];
    expect![[r#"
        error: standard input, document 6, item 1: metadata.name: it is missing, or not a string
        error: standard input, document 8: this is a queues.yaml: give it with --queues
        error: standard input, document 9: kind: it is missing, so this is no Kubernetes object
        error: standard input, document 10: kind: it is not spelt as Kubernetes spells it, or apiVersion lacks its group
        error: standard input, document 11: kind: it is not the name of a kind
        error: standard input, document 12: kind: it is not spelt as Kubernetes spells it, or apiVersion lacks its group
        error: standard input, document 4 (Job d): spec.parallelism: -1 is not a whole number from 0 to 2147483647
        error: standard input, document 5 (Job e): with its 2000000000 pods, workloads would make more than 200000
        error: queues.yaml in ConfigMap yunikorn-configs: line 1: a queue's name is 1 to 64 letters, digits or `_:#/@-`, which `a.b` is not
        error: standard input, document 1 (Pod a): spec.initContainers[0].resources.requests.cpu: `lots` is not a quantity
        error: standard input, document 2 (Pod b): spec.tolerations: invalid type: string "all", expected a sequence
        error: standard input, document 3 (Job c), in its template: spec.priorityClassName: the input has no PriorityClass `none`
        error: standard input, document 6, item 2 (Node n1): status.allocatable.cpu: `1K` is not a quantity
        error: the input cannot be simulated: 13 faults
        exit 1
        error: standard input, line 3: unclosed bracket '['
        error: the input cannot be simulated: 1 fault
        exit 1
        error: standard input, line 19: it nests too deeply, or its aliases expand too far
        error: the input cannot be simulated: 1 fault
        exit 1
        error: the input holds no object
        exit 1
        error: missing.yaml: No such file or directory (os error 2)
        exit 1
        error: standard input can be read only once
        exit 1
    "#]].assert_eq(&runs.concat());
}

#[test]
fn what_is_not_used_is_counted_and_names_stay_text() {
    let input = [
        node("n1", 1),
        node("n1", 2),
        object("Pod", r#""red\e[31m""#, &spec("")),
        object("Pod", "plain", "spec: {containers: []}"),
        object("Pod", "odd, uid: u1", &spec("overhead: {cpu: 9e99}")),
        object("Service", "a", ""),
        object("Service", "b", ""),
        object("ConfigMap", "c", "data: {queues.yaml: nonsense}"),
        object("batch.volcano.sh/v1alpha1 Job", "d", ""),
    ];
    expect![[r#"
        warning: standard input, document 2 (Node n1) replaces standard input, document 1 (Node n1)
        warning: standard input, document 8: its queues.yaml is skipped: only that of yunikorn-configs or yunikorn-defaults counts
        warning: standard input, document 5 (Pod odd): cpu `9e+99` is too large
        warning: pod default/odd: cpu `9e+99` is too large
        PLACED                  QUEUE          NODE
        default/red\u{1b}[31m   root.default   n1

        WAITING       WHY
        default/odd   InvalidPod: cpu `9e+99` is too large

        QUEUE       CPU              MEMORY
        root        █████░░░░░ 1/2   ░░░░░░░░░░ 0/0
          default   █████░░░░░ 1/2   ░░░░░░░░░░ 0/0

        1 pod placed, 1 waiting, 0 already running and 0 removed, on 1 node.
        Ignored 1 pod without `schedulerName: yunikorn`.
        Skipped 1 ConfigMap, 1 Job.batch.volcano.sh, 2 Service.
    "#]]
    .assert_eq(&printed(&["-"], &input.concat()));
}

#[test]
fn small_inputs_that_stand_for_too_much_are_refused() {
    let workload = |kind, rest: &str, pod: &str| {
        object(kind, "w", &format!("spec: {{{rest}, template: {{{}}}}}", spec(pod)))
    };
    let groups =
        json!([{"name": "g", "minMember": 25_000, "minResource": {"cpu": "1"}}]).to_string();
    let member = |number| {
        let annotations = json!({"yunikorn.apache.org/task-groups": groups});
        object(
            "Pod",
            &format!("p{number}, labels: {{applicationId: a{number}}}, annotations: {annotations}"),
            &spec(""),
        )
    };
    let inputs = [
        workload(
            "batch/v1 Job",
            "parallelism: 190000",
            &format!("schedulingGates: [{{name: {}}}]", "x".repeat(20_000)),
        ),
        workload(
            "batch/v1 Job",
            "parallelism: 190000",
            &format!("tolerations: [{}]", "{},".repeat(250)),
        ),
        workload(
            "apps/v1 StatefulSet",
            &format!("replicas: 5000, volumeClaimTemplates: [{}]", "{},".repeat(500)),
            "",
        ),
        (0..9).map(member).collect(),
    ];
    expect![[r#"
        error: standard input, document 1 (Job w): with its 190000 pods of 20119 bytes each, workloads would make more than 268435456 bytes
        error: the input cannot be simulated: 1 fault
        exit 1
        error: standard input, document 1 (Job w): with its 190000 pods of 259 JSON values each, workloads would make more than 20000000 JSON values
        error: the input cannot be simulated: 1 fault
        exit 1
        error: standard input, document 1 (StatefulSet w): with its 5000 pods of 500 claims each, workloads would make more than 400000 claims
        error: the input cannot be simulated: 1 fault
        exit 1
        error: the task groups would make 225000 placeholders, which is more than 200000
        error: the input cannot be simulated: 1 fault
        exit 1
    "#]].assert_eq(&inputs.map(|input| printed(&["-"], &input)).concat());
}
