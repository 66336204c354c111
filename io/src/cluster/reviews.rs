//! Asks the API server who a caller is, and whether that user may make a request.

use k8s_openapi::api::authentication::v1::{TokenReview, TokenReviewStatus};
use k8s_openapi::api::authorization::v1::SubjectAccessReview;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::api::Api;
use super::api_health::Right;
use super::failure::Failure;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Verdict {
    Allowed,
    Unauthenticated,
    /// With the user's name.
    Forbidden(String),
}

impl Api {
    /// To RBAC, `path` is a `nonResourceURL`. An error says why there is no verdict.
    pub async fn review(&self, token: &str, verb: &str, path: &str) -> Result<Verdict, String> {
        let review: TokenReview =
            self.ask("authentication", "tokenreviews", json!({"token": token})).await?;
        let Some(TokenReviewStatus { authenticated: Some(true), user: Some(user), .. }) =
            review.status
        else {
            return Ok(Verdict::Unauthenticated);
        };
        let question = json!({
            "user": user.username, "uid": user.uid, "groups": user.groups, "extra": user.extra,
            "nonResourceAttributes": {"verb": verb, "path": path},
        });
        let review: SubjectAccessReview =
            self.ask("authorization", "subjectaccessreviews", question).await?;
        let is_allowed = review.status.is_some_and(|status| status.allowed);
        Ok(if is_allowed {
            Verdict::Allowed
        } else {
            Verdict::Forbidden(user.username.unwrap_or_default())
        })
    }

    async fn ask<T: DeserializeOwned>(
        &self,
        group: &str,
        resource: &'static str,
        spec: Value,
    ) -> Result<T, String> {
        let collection = kube::core::Request::new(format!("/apis/{group}.k8s.io/v1/{resource}"));
        let request =
            collection.create(&Default::default(), json!({"spec": spec}).to_string().into());
        let response = self.call_and_report(&Right::new("create", resource), request).await;
        let answer =
            response.and_then(|it| serde_json::from_slice(&it.body).map_err(Failure::from));
        answer.map_err(|failure| failure.to_string())
    }
}
