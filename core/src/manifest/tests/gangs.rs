use std::sync::Arc;

use expect_test::expect;
use serde_json::{Value, json};

use super::{manifest, pod};
use crate::manifest::gang::{POLICY_PARAMETERS, TASK_GROUPS};
use crate::manifest::{Decoder, PlaceholderSettings};
use crate::model::{Placeholder, Request, TaskMetadata};

const GROUP_NAME: &str = "yunikorn.apache.org/task-group-name";
const VALID: &str = r#"[{"name": "w", "MinMember": 2, "minResource": {"vcore": 1}}]"#;

fn declaring(groups: &str, parameters: &str) -> Arc<TaskMetadata> {
    let annotations = json!({TASK_GROUPS: groups, POLICY_PARAMETERS: parameters});
    pod(json!({"metadata": {"annotations": annotations}})).submission.unwrap()
}

#[test]
fn policy_parameters() {
    let read = |parameters| {
        let task = declaring(VALID, parameters);
        let gang = task.task_groups.as_ref().unwrap();
        (gang.timeout.as_secs(), gang.is_hard, task.warnings.len())
    };
    assert_eq!(read(""), (900, false, 0));
    assert_eq!(read(" placeholderTimeoutInSeconds=9\r\ngangSchedulingStyle=Hard\n"), (9, true, 0));
    assert_eq!(read("placeholderTimeoutInSeconds=-1 gangSchedulingStyle=Soft"), (900, false, 0));
    assert_eq!(read("placeholderTimeoutInSeconds=9s gangSchedulingStyle=hard x"), (900, false, 3));
}

#[test]
fn fields_of_a_task_group_ignore_case_at_every_depth_and_labels_do_not() {
    let read = |rest: &str| {
        let task = declaring(&VALID.replace("}}", &format!("}}, {rest}}}")), "");
        task.task_groups.as_ref().unwrap().groups[0].clone()
    };
    let exact = r#""nodeSelector": {"Key": ""}, "tolerations": [{"key": "A", "operator": "Exists"}],
        "topologySpreadConstraints": [{"maxSkew": 1, "labelSelector": {"matchLabels": {"Key": "B"}}}],
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution":
            {"nodeSelectorTerms": [{"matchExpressions": [{"key": "C", "values": ["Value"]}]}]}}}"#;
    let loose = r#""NodeSelector": {"Key": null}, "Tolerations": [{"Key": "A", "OPERATOR": "Exists"}],
        "topologyspreadconstraints": [{"MaxSkew": 1, "LabelSelector": {"MatchLabels": {"Key": "B"}}}],
        "Affinity": {"NodeAffinity": {"RequiredDuringSchedulingIgnoredDuringExecution":
            {"nodeselectorterms": [{"MatchExpressions": [{"Key": "C", "Values": ["Value"]}]}]}}}"#;
    assert_eq!(read(loose), read(exact));
    assert!(read(loose).template.as_str().contains(r#""matchLabels":{"Key":"B"}"#));
    assert_eq!(read(r#""minmember": 3"#).size, 3);
}

#[test]
fn invalid_task_groups_hold_a_hard_gang_and_only_warn_of_a_soft_one() {
    let group = VALID.trim_matches(['[', ']']);
    let invalid = [
        "[{".into(),
        VALID.replace('2', "-1"),
        VALID.replace('2', "25001"),
        VALID.replace("vcore", "pods"),
        VALID.replace('1', "-1"),
        VALID.replace("}}", r#"}, "tolerations": "all"}"#),
        format!("[{group}, {group}]"),
        format!("[{}]", [group; 257].join(",")),
    ];
    let causes = invalid.map(|groups| {
        let (soft, hard) = (declaring(&groups, ""), declaring(&groups, "gangSchedulingStyle=Hard"));
        let (_, cause) = soft.warnings[0].as_str().split_once("no gang: ").unwrap();
        assert!(soft.task_groups.is_none() && soft.obstacle.is_none());
        assert!(format!("{:?}", hard.obstacle).contains(&cause.replace('"', "\\\"")), "{hard:?}");
        format!("{cause}\n")
    });
    expect![[r#"
        not valid JSON (EOF while parsing an object)
        each group needs a name, a minMember of 0 or more, and a minResource
        minMember comes to 25001, and the limit is 25000
        group `w` lists `pods`, or both `cpu` and `vcore`
        group `w`: cpu `-1` is negative
        group `w`: tolerations: invalid type: string "all", expected a sequence
        two groups are named `w`
        it has more than 256 groups
    "#]]
    .assert_eq(&causes.concat());
    for harmless in ["", "[]", "null", &VALID.replace('2', "25000")] {
        assert_eq!(declaring(harmless, "gangSchedulingStyle=Hard").obstacle, None);
    }
}

#[test]
fn each_of_yunikorns_flags_makes_a_placeholder_of_a_pod_with_a_task_group() {
    for (section, key) in [
        ("annotations", "internal.yunikorn.apache.org/placeholder"),
        ("annotations", "yunikorn.apache.org/placeholder"),
        ("labels", "placeholder"),
    ] {
        let mut metadata = json!({section: {key: "true"}});
        assert!(!pod(json!({"metadata": metadata})).is_placeholder());
        metadata["annotations"][GROUP_NAME] = "w".into();
        assert!(pod(json!({"metadata": metadata})).is_placeholder());
    }
}

#[test]
fn with_gangs_disabled_no_pod_has_a_task_group_or_a_pod_group() {
    let member = json!({"annotations": {TASK_GROUPS: VALID, GROUP_NAME: "w"}});
    for metadata in [member, json!({"labels": {"scheduling.x-k8s.io/pod-group": "g"}})] {
        for ignores in [false, true] {
            let mut decoder = Decoder::default().ignoring_gangs(ignores);
            let pod = decoder.pod(&manifest(json!({"metadata": metadata}))).unwrap();
            let task = pod.submission.unwrap();
            assert_eq!(task.is_in_task_group() || task.workload.is_some(), !ignores);
        }
    }
}

#[test]
fn a_placeholder_stands_for_its_group_and_its_originator() {
    let groups = json!([{
        "name": "w",
        "minMember": 1,
        "minResource": {"cpu": "0.5", "memory": "1Gi", "example.com/gpu": 2},
        "labels": {"tier": "a", "yunikorn.apache.org/app-id": "another"},
        "annotations": {"yunikorn.apache.org/user.info": r#"{"user": "root"}"#},
        "nodeSelector": {"zone": "a"},
        "tolerations": [{"key": "gpu", "operator": "Exists"}],
    }]);
    let originator = pod(json!({
        "metadata": {"annotations": {
            TASK_GROUPS: groups.to_string(),
            "yunikorn.apache.org/app-id": "No label could say this",
            "yunikorn.apache.org/queue": "root.a",
            "yunikorn.apache.org/user.info": r#"{"user": "ann", "groups": ["dev"]}"#,
            "yunikorn.apache.org/allow-preemption": "false",
        }},
        "spec": {
            "priorityClassName": "high",
            "imagePullSecrets": [{"name": "b"}, {"name": "a"}],
            "nodeSelector": {"zone": "a"},
            "tolerations": [{"key": "gpu", "operator": "Exists"}],
        },
    }));
    let theirs = originator.submission.clone().unwrap();
    let group = theirs.task_groups.as_ref().unwrap().groups[0].clone();
    let placeholder = Placeholder { name: "tg".into(), originator: originator.into(), group };
    let settings = PlaceholderSettings { run_as_user: Some(7), ..Default::default() };
    let json: Value = serde_json::from_str(&settings.manifest(&placeholder)).unwrap();
    assert_eq!(json["spec"]["securityContext"]["runAsUser"], 7);
    assert_eq!(json["metadata"]["ownerReferences"][0]["uid"], "u1");
    assert_eq!(
        json["metadata"]["labels"],
        json!({"tier": "a", "yunikorn.apache.org/queue": "root.a"})
    );

    let made = pod(json);
    assert_eq!(made.request, Request::Exact(placeholder.group.resources));
    assert_eq!(made.constraints, placeholder.originator.constraints);
    let expected = TaskMetadata {
        task_groups: None,
        task_group: "w".into(),
        is_placeholder: true,
        ..TaskMetadata::clone(&theirs)
    };
    assert_eq!(*made.submission.unwrap(), expected);
}

#[test]
fn placeholders_are_limited_by_their_bytes_and_copy_no_long_list_of_groups() {
    let padding = "x".repeat(120_000);
    let declaring = |size: u32, own: &str, user: &str| {
        let groups =
            json!([{"name": "w", "minMember": size, "minResource": {}, "annotations": {"a": own}}]);
        let user = json!({"user": "ann", "groups": [user]}).to_string();
        pod(
            json!({"metadata": {"annotations": {TASK_GROUPS: groups.to_string(), "yunikorn.apache.org/user.info": user}}}),
        )
    };
    for flood in [declaring(25_000, &padding, "dev"), declaring(25_000, "", &padding)] {
        let task = flood.submission.unwrap();
        assert!(task.task_groups.is_none());
        assert!(
            task.warnings.iter().any(|it| it.as_str().ends_with("MiB, and the limit is 256")),
            "{:?}",
            task.warnings
        );
    }

    let originator = declaring(1000, &padding, "dev");
    let group =
        originator.submission.as_ref().unwrap().task_groups.as_ref().unwrap().groups[0].clone();
    let placeholder = Placeholder { name: "tg".into(), originator: originator.into(), group };
    assert_eq!(PlaceholderSettings::default().manifest(&placeholder).matches(&padding).count(), 1);
}

#[test]
fn what_workloads_state() {
    let object = |section: &str, fields: Value| {
        json!({"metadata": {"namespace": "ns", "name": "w"}, section: fields}).to_string()
    };
    let mut decoder = Decoder::default();
    let mut lines = String::new();
    for spec in [
        json!({"minMember": 3, "scheduleTimeoutSeconds": 9}),
        json!({"minMember": 25_000}),
        json!({}),
        json!({"minMember": 25_001}),
        json!({"minMember": "many"}),
    ] {
        lines += &format!("{:?}\n", decoder.pod_group(&object("spec", spec)).unwrap().1);
    }
    for state in ["COMPLETED", "FAILED", "FAILING", "SUBMISSION_FAILED"] {
        let status = json!({"submissionID": "r1", "applicationState": {"state": state}});
        lines +=
            &format!("{:?}\n", decoder.spark_application(&object("status", status)).unwrap().1);
    }
    expect![[r#"
        Gang { size: 3, timeout: 9s }
        Gang { size: 25000, timeout: 900s }
        Nothing
        Invalid { cause: "minMember is 25001, and the limit is 25000" }
        Invalid { cause: "spec.minMember: invalid type: string \"many\", expected u32" }
        Ended { run: "r1" }
        Ended { run: "r1" }
        Nothing
        Nothing
    "#]]
    .assert_eq(&lines);
}
