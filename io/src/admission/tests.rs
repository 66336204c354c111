use std::convert::Infallible;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::routing::post;
use http::StatusCode;
use tower::ServiceExt;

use super::server::{SIZE_LIMIT, limited};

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
