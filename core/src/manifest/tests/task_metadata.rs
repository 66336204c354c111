use expect_test::expect;
use serde_json::{Value, json};

use super::{manifest, pod};
use crate::manifest::Decoder;
use crate::model::TaskMetadata;

const ID: &str = "yunikorn.apache.org/app-id";
const QUEUE: &str = "yunikorn.apache.org/queue";
const GROUPS: &str = "yunikorn.apache.org/task-groups";
const PARAMETERS: &str = "yunikorn.apache.org/schedulingPolicyParameters";

fn task_metadata(metadata: Value) -> TaskMetadata {
    TaskMetadata::clone(&pod(json!({"metadata": metadata})).submission.unwrap())
}

/// Empties the places one by one, and expects the next in line to win over those that remain.
fn check_precedence(places: &[(&str, &str)], read: fn(&TaskMetadata) -> &str, fallback: &str) {
    for winner in 0..=places.len() {
        let mut metadata = json!({});
        for (rank, (section, key)) in places.iter().enumerate() {
            metadata[section][key] =
                if rank < winner { "".into() } else { rank.to_string().into() };
        }
        let task = task_metadata(metadata);
        let expected = if winner < places.len() { &winner.to_string() } else { fallback };
        assert_eq!(read(&task), expected);
        assert_eq!(task.warnings.len(), places.len().saturating_sub(winner + 1));
    }
}

#[test]
fn application_and_queue_follow_yunikorns_precedence() {
    check_precedence(
        &[
            ("labels", ID),
            ("annotations", ID),
            ("labels", "applicationId"),
            ("labels", "spark-app-selector"),
        ],
        |task| task.application.as_str(),
        "yunikorn-ns-autogen",
    );
    check_precedence(
        &[("labels", QUEUE), ("annotations", QUEUE), ("labels", "queue")],
        |task| task.queue.as_str(),
        "",
    );
    let conflict =
        task_metadata(json!({"labels": {"queue": "root.b"}, "annotations": {QUEUE: "root.a"}}));
    expect!["the queue is `root.a`, from annotation yunikorn.apache.org/queue; `root.b`, from label queue, is ignored"].assert_eq(conflict.warnings[0].as_str());
}

#[test]
fn generated_application_ids() {
    let unique = task_metadata(
        json!({"labels": {ID: "ns-uniqueautogen", "applicationId": "ns-uniqueautogen"}}),
    );
    assert_eq!((unique.application.as_str(), unique.warnings.len()), ("ns-u1", 0));

    let long = json!({"namespace": "n".repeat(63)});
    assert_eq!(
        task_metadata(long.clone()).application.as_str(),
        format!("yunikorn-{}", "n".repeat(54))
    );

    let mut decoder = Decoder::default().with_unique_application_ids(true);
    let own = decoder.pod(&manifest(json!({"metadata": long}))).unwrap().submission.unwrap();
    assert_eq!(own.application.as_str(), format!("{}-u1", "n".repeat(26)));
}

#[test]
fn the_older_user_label_counts_only_without_the_annotation() {
    for (info, expected) in [("", "bob"), (r#"{"user": "ann"}"#, "ann"), ("broken", "nobody")] {
        let TaskMetadata { user, .. } = task_metadata(json!({
            "labels": {"yunikorn.apache.org/username": "bob"},
            "annotations": {"yunikorn.apache.org/user.info": info},
        }));
        assert_eq!(user.name.as_str(), expected);
    }
}

#[test]
fn users() {
    let infos = [
        "",
        r#"{"user": "ann", "groups": ["dev", "ops"]}"#,
        r#"{"User": "ann", "GROUPS": null, "uid": 7}"#,
        r#"{"groups": ["dev"]}"#,
        r#"{"user": "ann", "groups": "dev"}"#,
        "ann",
    ];
    let lines = infos.map(|info| {
        let TaskMetadata { user, warnings, .. } =
            task_metadata(json!({"annotations": {"yunikorn.apache.org/user.info": info}}));
        format!("{} {:?} {warnings:?}\n", user.name, user.groups)
    });
    expect![[r#"
        nobody [] []
        ann ["dev", "ops"] []
        ann [] []
        nobody ["dev"] ["yunikorn.apache.org/user.info names no user, so the user is `nobody`"]
        nobody [] ["yunikorn.apache.org/user.info is malformed, so the user is `nobody`: groups: invalid type: string \"dev\", expected a sequence"]
        nobody [] ["yunikorn.apache.org/user.info is malformed, so the user is `nobody`: not valid JSON (expected value)"]
    "#]].assert_eq(&lines.concat());
}

#[test]
fn tags_and_gates() {
    let names = json!([{"name": "b"}, {"name": "a"}]);
    let pod = pod(json!({
        "metadata": {"annotations": {GROUPS: "[]", PARAMETERS: "x=y"}},
        "spec": {"imagePullSecrets": names, "schedulingGates": names},
    }));
    let task = pod.submission.unwrap();
    let tags = [("imagePullSecrets", "b,a"), (GROUPS, "[]"), (PARAMETERS, "x=y")];
    assert_eq!(task.application_tags, tags.into_iter().collect());
    assert_eq!(task.gates, ["b".into(), "a".into()]);
}
