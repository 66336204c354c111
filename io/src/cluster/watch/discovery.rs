//! Finds out whether the API server has an optional kind, and in which version.
//!
//! Anyone may ask this. A list would be refused for lack of a right before the server said that the kind is not there.

use serde::Deserialize;

use crate::cluster::api::{Api, READ_LIMIT};
use crate::cluster::api_health::Right;
use crate::cluster::failure::Failure;

const DISCOVER: Right = Right::new("get", "API discovery");

#[derive(Clone, Copy)]
pub(in crate::cluster) struct OptionalKind {
    pub group: &'static str,
    /// Those that can be read, with the most wanted first.
    pub versions: &'static [&'static str],
    pub resource: &'static str,
}

#[derive(Clone, Copy)]
pub(in crate::cluster) struct Served {
    pub kind: OptionalKind,
    pub version: &'static str,
    pub has_status_subresource: bool,
}

#[derive(Deserialize)]
struct ResourceList {
    resources: Vec<Resource>,
}

#[derive(Deserialize)]
struct Resource {
    name: String,
}

impl OptionalKind {
    /// Fails with 404 if no version is served.
    pub async fn discover(self, api: &Api) -> Result<Served, Failure> {
        for version in self.versions {
            let request =
                http::Request::get(format!("/apis/{}/{version}", self.group)).body(Vec::new());
            let request = request.map_err(kube::core::request::Error::BuildRequest);
            let list: ResourceList = match api.call(&DISCOVER, request, READ_LIMIT).await {
                Err(failure) if failure.code() == Some(404) => continue,
                response => serde_json::from_slice(&response?.body)?,
            };
            let has = |name: &str| list.resources.iter().any(|it| it.name == name);
            if has(self.resource) {
                let has_status_subresource = has(&format!("{}/status", self.resource));
                return Ok(Served { kind: self, version, has_status_subresource });
            }
        }
        Err(Failure::Status { code: 404, message: format!("{} is not served", self.group) })
    }
}

impl Served {
    /// Of its objects in this namespace, or in all.
    pub fn path(&self, namespace: Option<&str>) -> String {
        let namespace = namespace.map(|it| format!("/namespaces/{it}")).unwrap_or_default();
        format!("/apis/{}/{}{namespace}/{}", self.kind.group, self.version, self.kind.resource)
    }
}
