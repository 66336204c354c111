//! The queues.yaml in force, and the check of another.

use alicorn_core::engine::{Config, Engine};
use alicorn_simulate::queue_file::{TEXT_LIMIT, read_text};
use axum::body::{Body, to_bytes};
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use ring::digest::{SHA256, digest};
use serde_json::{Value, json};

use super::Server;
use super::common::{Answer, Failure, RestRequest, answer};

/// The names that YuniKorn's JSON has for the keys of the file.
#[rustfmt::skip]
const GO_NAMES: [&str; 28] = [
    "AdminACL", "ChildTemplate", "Create", "Enabled", "Filter", "Groups", "Guaranteed", "Limit", "Limits", "Max",
    "MaxApplications", "MaxResources", "Name", "NodeSortPolicy", "Parent", "Partitions", "PlacementRules", "Preemption",
    "Properties", "Queues", "QuotaPreemptionEnabled", "ResourceWeights", "Resources", "SubmitACL", "Type",
    "UserGroupResolver", "Users", "Value",
];

pub(super) fn in_force(engine: &Engine, request: &RestRequest) -> Answer {
    if request.accepts_json {
        return answer(with_go_names(engine.config()));
    }
    let document = document(engine.config(), |key| key, "checksum");
    let text = serde_saphyr::to_string(&document).map_err(Failure::internal)?;
    Ok(([(CONTENT_TYPE, "application/x-yaml; charset=UTF-8")], text).into_response())
}

/// Answers 200 whatever the verdict.
pub(super) async fn validate(server: State<Server>, body: Body) -> Answer {
    let upload = async { Ok(to_bytes(body, TEXT_LIMIT).await) };
    server
        .uploads
        .compute(upload, |upload| {
            let verdict = upload
                .map_err(|_| {
                    format!("the body is cut short, or larger than {} MiB", TEXT_LIMIT >> 20)
                })
                .and_then(|bytes| read_text(&*bytes))
                .and_then(|text| Config::parse(&text).map_err(|error| error.to_string()));
            answer(match verdict {
                Ok(_) => json!({ "allowed": true }),
                Err(reason) => json!({ "allowed": false, "reason": reason }),
            })
        })
        .await
}

pub(super) fn with_go_names(config: &Config) -> Value {
    fn spell(key: &str) -> &str {
        GO_NAMES.into_iter().find(|name| name.eq_ignore_ascii_case(key)).unwrap_or(key)
    }
    document(config, spell, "Checksum")
}

fn document(config: &Config, spell: fn(&str) -> &str, checksum_key: &str) -> Value {
    let mut document = config.document(spell);
    if let Some(entries) = document.as_object_mut() {
        entries.insert(checksum_key.into(), checksum(config.text()).into());
    }
    document
}

/// Scripts compare it with their own, to learn when an edit is in force. It leaves out the one that the text states.
fn checksum(text: &str) -> String {
    let (before, after) = text.split_once("checksum: ").unwrap_or((text, ""));
    let rest = after.trim_start_matches(|c: char| c.is_ascii_hexdigit());
    let sum = digest(&SHA256, [before, rest].concat().as_bytes());
    sum.as_ref().iter().map(|byte| format!("{byte:02X}")).collect()
}
