use alicorn_core::manifest::Decoder;
use alicorn_lab::{Lab, User};
use kube::core::params::ListParams;
use prost::encoding::{bytes, double, int64};
use serde_json::{Value, json};

use super::{Encoded, MAGIC, MEDIA_TYPE};
use crate::cluster::Api;
use crate::cluster::api::{READ_LIMIT, accepting};
use crate::cluster::api_health::Right;

const FIELDS: &str = include_str!("fields.rs");

fn field(number: u32, content: impl Into<Vec<u8>>) -> Vec<u8> {
    let mut out = Vec::new();
    bytes::encode(number, &content.into(), &mut out);
    out
}

fn number(number: u32, value: i64) -> Vec<u8> {
    let mut out = Vec::new();
    int64::encode(number, &value, &mut out);
    out
}

fn object(kind: &str, content: Vec<u8>) -> Vec<u8> {
    [MAGIC.into(), field(1, [field(1, "v1"), field(2, kind)].concat()), field(2, content)].concat()
}

fn json_of(encoded: Encoded<'_>) -> serde_json::Result<Value> {
    serde_json::from_str(&encoded.to_json()?)
}

fn odd_pod() -> Vec<u8> {
    let mut unknown = Vec::new();
    double::encode(900, &1.5, &mut unknown);
    let annotation = field(12, [field(1, "k"), field(2, *b"a\"\xff")].concat());
    let times = [field(8, ""), field(9, number(1, i64::MAX))].concat();
    let metadata = [annotation, field(1, "p"), field(3, ""), field(12, field(1, "bare")), times];
    let spec = [number(25, -7), unknown, number(37, 0)];
    object("Pod", [field(1, metadata.concat()), field(2, spec.concat())].concat())
}

#[test]
fn odd_values_and_unknown_fields_do_not_fail_an_object() {
    let pod = json_of(Encoded::object(&odd_pod())).unwrap();
    let metadata = json!({
        "name": "p", "annotations": {"k": "a\"\u{fffd}", "bare": ""},
        "creationTimestamp": null, "deletionTimestamp": i64::MAX.to_string(),
    });
    assert_eq!(pod, json!({"metadata": metadata, "spec": {"priority": -7, "hostUsers": false}}));
}

#[test]
fn an_object_that_is_cut_short_or_of_another_kind_is_an_error() {
    let (whole, head) = (odd_pod(), object("Pod", Vec::new()).len());
    assert!((head..whole.len()).all(|length| json_of(Encoded::object(&whole[..length])).is_err()));
    assert!(json_of(Encoded::object(&object("Secret", Vec::new()))).is_err());
}

#[test]
fn every_field_that_the_decoder_reads_of_a_pod_or_node_has_a_number() {
    let raw = include_str!("../../../../core/src/manifest/raw.rs");
    let volumes = include_str!("../../../../core/src/manifest/volumes.rs");
    let (known, mut names) = (FIELDS.to_lowercase(), Vec::new());
    for source in [raw, volumes] {
        let objects = source.split("\nobjects! {").nth(1).unwrap().split("\n}").next().unwrap();
        let mut rename = None;
        for line in objects.lines().map(str::trim).filter(|it| !it.starts_with("//")) {
            if line.starts_with("#[serde(rename") {
                rename = line.split('"').nth(1);
            } else if let Some((name, _)) = line.split_once(": ") {
                names.push(rename.take().unwrap_or(name).replace("r#", "").replace('_', ""));
            }
        }
    }
    assert!(names.len() > 100, "{names:?}");
    // Annotations come as a whole.
    names.retain(|it| !it.contains('/') && !known.contains(&format!("{:?}", it.to_lowercase())));
    assert_eq!(names, ["driver", "volumehandle"], "only a PersistentVolume has these");
}

/// Whether `whole` has all that `part` says. Protobuf also has each zero and `false`.
fn agrees(part: &Value, whole: &Value) -> bool {
    match part {
        Value::Object(fields) => {
            whole.is_object() && fields.iter().all(|(key, it)| agrees(it, &whole[key]))
        }
        Value::Array(items) => whole.as_array().is_some_and(|all| {
            all.len() == items.len() && items.iter().zip(all).all(|(it, all)| agrees(it, all))
        }),
        Value::Null | Value::Bool(_) | Value::Number(_) | Value::String(_) => {
            part == whole || (whole.is_null() && (*part == 0 || *part == false))
        }
    }
}

#[tokio::test]
#[ignore = "needs a control plane"]
async fn a_real_servers_protobuf_says_what_its_json_says() {
    let lab = Lab::start_with(vec!["--feature-gates=ContainerRestartRules=true".into()]).unwrap();
    let objects: Vec<Value> = serde_saphyr::from_multiple(include_str!("objects.yaml")).unwrap();
    for object in &objects {
        lab.api().create(object).unwrap();
        if object["kind"] == "Pod" {
            let name = object["metadata"]["name"].as_str().unwrap();
            let pod = format!("/api/v1/namespaces/default/pods/{name}");
            let status = json!({"status": object["status"]});
            lab.api().patch(&format!("{pod}/status"), &status).unwrap();
            if object["spec"]["nodeName"].is_string() {
                lab.api().delete(&pod).unwrap();
            }
        }
    }
    let api = Api::connect(Some(&lab.kubeconfig(User::Admin, &lab.url()).unwrap())).await.unwrap();
    let list = async |path: &str| {
        let request = kube::core::Request::new(path).list(&ListParams::default().limit(10));
        api.call(&Right::new("list", "it"), accepting(MEDIA_TYPE, request), READ_LIMIT).await
    };
    let (mut seen, mut decoder) = (String::new(), Decoder::default());
    for path in ["/api/v1/pods", "/api/v1/nodes"] {
        let body = list(path).await.unwrap().body;
        let items = Encoded::page(&body).unwrap().1.into_iter().map(|it| json_of(it).unwrap());
        let ours = json!({"items": Vec::from_iter(items)});
        let theirs: Value = lab.api().get(path).unwrap();
        assert!(agrees(&ours["items"], &theirs["items"]), "{ours:#}\n{theirs:#}");
        for at in 0..theirs["items"].as_array().unwrap().len() {
            let [one, other] = [&ours, &theirs].map(|it| it["items"][at].to_string());
            match path.ends_with("pods") {
                true => assert_eq!(decoder.pod(&one).unwrap(), decoder.pod(&other).unwrap()),
                false => assert_eq!(decoder.node(&one).unwrap(), decoder.node(&other).unwrap()),
            }
        }
        seen += &ours.to_string();
    }
    let names = FIELDS.split("const QUANTITY").nth(1).unwrap().split('"').skip(1).step_by(2);
    let unseen = Vec::from_iter(names.filter(|name| !seen.contains(&format!("{name:?}:"))));
    assert_eq!(
        unseen,
        ["declaredFeatures", "workloadRef", "schedulingGroup", "podGroupName"],
        "a later server has these"
    );

    let failure = list("/api/v1/namespaces/default/pods/none").await.err().unwrap();
    assert_eq!(failure.to_string(), r#"pods "none" not found (HTTP 404)"#);
}
