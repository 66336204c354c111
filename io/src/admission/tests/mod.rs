mod mutation;
mod validation;

use std::convert::Infallible;
use std::time::Duration;

use alicorn_simulate::ConfigMap;
use axum::Router;
use axum::body::{Body, Bytes};
use axum::routing::post;
use http::StatusCode;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tower::ServiceExt;

use super::review::{Object, Request, Verdict, answer};
use super::server::{SIZE_LIMIT, limited};

fn request<T: DeserializeOwned>(
    kind: &str,
    namespace: &str,
    user: &str,
    object: Value,
    old: Value,
) -> Request<T> {
    let request = json!({
        "uid": "1",
        "kind": {"kind": kind},
        "namespace": namespace,
        "userInfo": {"username": user, "groups": [format!("{user}s")]},
        "object": object,
        "oldObject": old,
    });
    serde_json::from_value(request).unwrap()
}

fn config_map(data: Value) -> ConfigMap {
    serde_json::from_value(json!({"metadata": {"name": "other"}, "data": data})).unwrap()
}

#[test]
fn an_unreadable_object_is_denied_and_depth_does_not_make_one() {
    let review = |metadata: &str| {
        let body = format!(
            r#"{{"request":{{"uid":"7","kind":{{"kind":"Pod"}},"object":{{"metadata":{metadata}}}}}}}"#
        );
        answer::<Object>(body.as_bytes(), |_| Verdict::ALLOW).unwrap()["response"].take()
    };
    let denial = review(r#"{"labels": 3}"#);
    assert_eq!((&denial["uid"], &denial["allowed"]), (&json!("7"), &json!(false)));
    let deep = format!(r#"{{"managedFields":{}{}}}"#, "[".repeat(5000), "]".repeat(5000));
    assert_eq!(review(&deep)["allowed"], true);
    assert!(answer::<Object>(b"{}", |_| Verdict::ALLOW).is_err());
}

#[tokio::test]
async fn a_body_has_limits_of_size_and_time() {
    let routes =
        limited(Router::new().route("/", post(|_: Bytes| async {})), Duration::from_millis(50));
    let endless = Body::from_stream(futures::stream::pending::<Result<Bytes, Infallible>>());
    for (body, expected) in [
        (vec![0; SIZE_LIMIT].into(), StatusCode::OK),
        (vec![0; SIZE_LIMIT + 1].into(), StatusCode::PAYLOAD_TOO_LARGE),
        (endless, StatusCode::REQUEST_TIMEOUT),
    ] {
        let request = http::Request::post("/").body(body).unwrap();
        assert_eq!(routes.clone().oneshot(request).await.unwrap().status(), expected);
    }
}
