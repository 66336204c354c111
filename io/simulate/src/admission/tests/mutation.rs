use expect_test::expect;
use serde_json::{Value, json};

use super::{config_map, request};
use crate::admission::mutation::{Context, mutate};
use crate::admission::review::{Strings, Verdict};
use crate::admission::settings::Settings;

const CONTROLLER: &str = "system:serviceaccount:kube-system:job-controller";
const SCHEDULER: &str = "system:serviceaccount:yunikorn:alicorn";
const ANN: &str = r#"{"user":"ann","groups":["anns"]}"#;
const BOB: &str = r#"{"user":"bob"}"#;

/// A request by `ann` in the namespace `dev`, unless its words say otherwise. `Y/` is `yunikorn.apache.org/`.
///
/// | Word | Sets |
/// |---|---|
/// | `by:USER`, `in:NAMESPACE` | who asks, and where |
/// | `label:K=V`, `note:K=V` | a label or annotation of the pod or template |
/// | `user:JSON`, `was:JSON` | its `user.info`, and that before an update (`was:` for none) |
/// | `spec:JSON` | the `spec` of the pod or template |
/// | `had:K=V` | a pod's annotation before an update |
/// | `ns:K=V`, `class:K=V` | an annotation of the namespace or PriorityClass |
/// | `set:K=V` | a setting, without `admissionController.` |
fn verdict(line: &str) -> String {
    let line = line.replace("Y/", "yunikorn.apache.org/");
    let (kind, words) = line.split_once(' ').unwrap_or((&line, ""));
    let all = |prefix: &'static str| words.split(' ').filter_map(move |it| it.strip_prefix(prefix));
    let pairs = |prefix, stem: &str| -> Strings {
        let pairs = all(prefix).map(|pair| pair.split_once('=').unwrap());
        pairs.map(|(key, value)| (format!("{stem}{key}"), value.into())).collect()
    };
    let object = |user: Option<&str>| {
        let mut annotations = pairs("note:", "");
        annotations.extend(user.map(|it| ("yunikorn.apache.org/user.info".into(), it.into())));
        let spec: Value = serde_json::from_str(all("spec:").next().unwrap_or("{}")).unwrap();
        let metadata = json!({"labels": pairs("label:", ""), "annotations": annotations});
        let pod = json!({"metadata": metadata, "spec": spec});
        match kind {
            "Pod" => pod,
            "CronJob" => json!({"spec": {"jobTemplate": {"spec": {"template": pod}}}}),
            "Job" if words == "bare" => json!({"spec": {"template": {}}}),
            _ => json!({"spec": {"template": pod}}),
        }
    };
    let mut old = all("was:").next().map(|user| object(Some(user).filter(|it| !it.is_empty())));
    for (old, (key, value)) in old.iter_mut().zip(pairs("had:", "")) {
        old["metadata"]["annotations"][key] = value.into();
    }
    let (namespace, user) =
        (all("in:").next().unwrap_or("dev"), all("by:").next().unwrap_or("ann"));
    let context = Context {
        settings: &Settings::read(&[&config_map(json!(pairs("set:", "admissionController.")))]),
        own_namespace: "yunikorn",
        namespace: &pairs("ns:", ""),
        priority_class: &pairs("class:", ""),
    };
    let request = request(kind, namespace, user, object(all("user:").next()), Value::from(old));
    let said = match mutate(&request, &context) {
        Verdict::Allow { warnings } => format!("unchanged{}", warnings.concat()),
        Verdict::Deny(cause) => format!("denied: {}", cause.split(';').next().unwrap()),
        Verdict::Change { additions, warnings } => {
            Vec::from_iter(additions.iter().map(|(path, value)| format!("{path}={value}")))
                .join(" ")
                + &warnings.concat()
        }
    };
    said.replace("yunikorn.apache.org/", "Y/").replace(['"', '\\'], "")
}

/// Each verdict must hold the text beside its request, or with `!` before that, must not.
#[track_caller]
fn check(table: &[(&str, &str)]) {
    for (line, expected) in table {
        let line = line.replace("ANN", ANN).replace("BOB", BOB);
        let said = verdict(&line.replace("CONTROLLER", CONTROLLER).replace("SCHEDULER", SCHEDULER));
        let holds = match expected.strip_prefix('!') {
            Some(absent) => !said.contains(absent) && !said.starts_with("denied"),
            None => said.contains(expected),
        };
        assert!(holds, "{line}: expected `{expected}`, found `{said}`");
    }
}

#[test]
fn a_plain_pod_or_workload_is_completed() {
    let verdicts =
        ["Pod label:a=b note:c=d", "Deployment", "CronJob", "Job bare", "Service"].map(verdict);
    expect![[r#"
        /spec/schedulerName=yunikorn /metadata/labels={a:b,applicationId:yunikorn-dev-autogen,Y/app-id:yunikorn-dev-autogen} /metadata/annotations={c:d,Y/allow-preemption:true,Y/user.info:{user:ann,groups:[anns]}}
        /spec/template/metadata/annotations={Y/user.info:{user:ann,groups:[anns]}}
        /spec/jobTemplate/spec/template/metadata/annotations={Y/user.info:{user:ann,groups:[anns]}}
        /spec/template/metadata={annotations:{Y/user.info:{user:ann,groups:[anns]}},labels:{}}
        unchanged"#]]
    .assert_eq(&verdicts.join("\n"));
}

#[test]
fn settings_and_annotations_choose_the_namespaces() {
    check(&[
        ("Pod in:kube-system", "unchanged"),
        ("Pod in:kube-system set:filtering.bypassNamespaces=", "schedulerName"),
        ("Pod in:kube-system set:filtering.bypassNamespaces=(", "unchanged"),
        ("Pod in:kube-system ns:Y/namespace.enableYuniKorn=true", "schedulerName"),
        ("Pod ns:Y/namespace.enableYuniKorn=yes", "unchanged"),
        ("Pod set:filtering.processNamespaces=^a,^b", "unchanged"),
        ("Pod set:filtering.processNamespaces=^a,ev", "schedulerName"),
        ("Pod set:filtering.processNamespaces=dev set:filtering.bypassNamespaces=dev", "unchanged"),
        ("Pod label:app=yunikorn", "unchanged"),
        ("Pod set:filtering.labelNamespaces=^a", "!labels"),
        ("Pod set:filtering.noLabelNamespaces=dev", "!allow-preemption"),
        ("Pod set:filtering.noLabelNamespaces=dev", "user:ann"),
        ("Pod set:filtering.noLabelNamespaces=dev ns:Y/namespace.generateAppId=true", "autogen"),
        ("Pod ns:Y/namespace.generateAppId=false", "!labels"),
        ("Job in:kube-system", "unchanged"),
        ("Job set:filtering.noLabelNamespaces=dev", "unchanged"),
        ("Job set:filtering.noLabelNamespaces=dev label:applicationId=a", "user:ann"),
    ]);
}

#[test]
fn a_pod_that_alicorn_could_never_place_stays_with_its_scheduler() {
    check(&[
        (r#"Pod spec:{"resourceClaims":[{}]}"#, "schedulerName=yunikorn"),
        (r#"Pod spec:{"workloadRef":{},"schedulerName":"mine"}"#, "unchangedleft to mine"),
        (r#"Pod spec:{"volumes":[{"cinder":{}}]}"#, "does not support inline cinder volumes"),
        (r#"Pod spec:{"workloadRef":{}} user:BOB"#, "is not allowed to set"),
        (r#"Pod spec:{"workloadRef":{}} in:kube-system"#, "!left to"),
        (r#"Pod spec:{"workloadRef":{},"schedulerName":"yunikorn"}"#, "autogen"),
        (r#"Pod spec:{"workloadRef":{},"nodeName":"n1"}"#, "schedulerName=yunikorn"),
        (r#"Pod spec:{"resourceClaims":[],"volumes":[{"emptyDir":{}}]}"#, "schedulerName=yunikorn"),
        (r#"CronJob spec:{"workloadRef":{}}"#, "groups:[anns]}}left to default-scheduler"),
    ]);
}

#[test]
fn labels_are_filled_in() {
    let in_long = |length| format!("Pod in:{}", "n".repeat(length));
    check(&[
        ("Pod set:filtering.generateUniqueAppId=True", "applicationId:dev-uniqueautogen"),
        (&in_long(52), "nn-a}"),
        (&in_long(53), "!labels"),
        ("Pod label:Y/app-id=a label:applicationId=b", "applicationId:a"),
        ("Pod label:applicationId=a", "!labels"),
        ("Pod label:spark-app-selector=a", "!labels"),
        ("Pod note:Y/app-id=a", "!labels"),
        ("Pod label:Y/queue=root.a", ",queue:root.a"),
        ("Pod", "!queue"),
        ("Pod set:filtering.defaultQueue=root.d", ",queue:root.d"),
        ("Pod set:filtering.defaultQueue=root.d label:queue=root.a", "!root.d"),
        ("Pod set:filtering.defaultQueue=root.d note:Y/queue=root.a", "!root.d"),
        ("Pod class:Y/allow-preemption=false", "allow-preemption:false"),
        (
            "Pod class:Y/allow-preemption=false note:Y/allow-preemption=true",
            "allow-preemption:true",
        ),
        ("Pod note:Y/allow-preemption=no", "allow-preemption:true"),
    ]);
}

#[test]
fn only_the_trusted_may_name_another_user() {
    const DENIED: &str = "is not allowed to set the annotation Y/user.info";
    check(&[
        ("Pod user:BOB", DENIED),
        ("Pod user:", DENIED),
        ("Pod user:BOB in:kube-system", DENIED),
        ("Pod user:BOB label:app=yunikorn", DENIED),
        ("Deployment user:BOB in:kube-system", DENIED),
        ("CronJob user:BOB set:filtering.noLabelNamespaces=dev", DENIED),
        ("ReplicaSet user:BOB", DENIED),
        ("Pod user:ANN", "user:ann"),
        ("Pod user:BOB by:CONTROLLER", "user:bob"),
        ("Pod user:BOB by:CONTROLLER set:accessControl.trustControllers=false", DENIED),
        ("Pod user:BOB set:accessControl.systemUsers=^ann$", "user:bob"),
        ("Pod user:BOB set:accessControl.externalUsers=^ann$", "user:bob"),
        ("Pod user:BOB set:accessControl.externalUsers=^anns$", DENIED),
        ("Pod user:BOB set:accessControl.externalGroups=^anns$", "user:bob"),
        ("Pod user:BOB set:accessControl.bypassAuth=true", "user:bob"),
        ("Pod set:accessControl.bypassAuth=true", "!user.info"),
        ("Pod user:BOB by:SCHEDULER", "user:bob"),
        ("Pod user:BOB by:system:serviceaccount:dev:alicorn", DENIED),
        ("Pod by:SCHEDULER", "!user.info"),
        ("Pod user:bob by:CONTROLLER", "malformed"),
        (r#"Pod user:{"Groups":"g"} by:CONTROLLER"#, "malformed"),
        ("ReplicaSet by:CONTROLLER", "unchanged"),
    ]);
}

#[test]
fn an_update_cannot_change_the_user() {
    check(&[
        ("Pod was:BOB user:BOB", "unchanged"),
        ("Pod was:", "unchanged"),
        ("Pod was: note:alicorn/saved-state=1", "unchanged"),
        ("Pod was: had:alicorn/saved-state=1", "unchanged"),
        ("Pod was: had:alicorn/saved-state=1 note:alicorn/saved-state=2", "Alicorn's own"),
        ("Pod was:BOB user:ANN", "cannot be changed"),
        ("Pod was:BOB", "cannot be changed"),
        ("Pod was: user:BOB label:app=yunikorn in:kube-system", "cannot be changed"),
        ("Deployment was:BOB user:BOB", "unchanged"),
        ("Deployment was:", "unchanged"),
        ("Deployment was:ANN user:BOB", "is not allowed"),
        ("CronJob was: user:BOB", "is not allowed"),
        ("Deployment was:BOB user:ANN", "unchanged"),
        ("Deployment was:ANN user:BOB set:accessControl.externalUsers=ann", "unchanged"),
        ("Deployment was:BOB", "annotations={Y/user.info:{user:bob}}"),
        ("Deployment was:BOB set:accessControl.bypassAuth=true", "unchanged"),
        ("ReplicaSet was:BOB by:CONTROLLER", "unchanged"),
    ]);
}
