//! The changes that Alicorn makes to a ResourceClaim, as JSON merge patches.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::model::{
    AllocationResult, Consumer, DeviceAllocation, DeviceClass, DeviceClassName, DeviceRequest,
    NodeTerm, Operator, Quantity, ResourceClaim, Text, fnv,
};

/// Writing it does nothing but give the claim a new `resourceVersion`.
const FENCE: &str = "alicorn/fence";

#[derive(Clone)]
pub(crate) struct ClaimPatch {
    pub is_status: bool,
    pub json: Text,
}

/// A driver's parameters pass through as text, so that no number in them is rounded.
#[derive(Serialize)]
struct Config<'a> {
    source: &'static str,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    requests: Vec<&'a Text>,
    opaque: Option<&'a RawValue>,
}

impl ClaimPatch {
    pub fn finalizer(claim: &ResourceClaim, is_wanted: bool) -> Self {
        let all = claim.finalizers.iter().map(Text::as_str);
        let others = all.filter(|it| *it != ResourceClaim::FINALIZER);
        let all = Vec::from_iter(others.chain(is_wanted.then_some(ResourceClaim::FINALIZER)));
        Self::of_metadata(claim, "finalizers", json!(all))
    }

    /// Once this has landed, no write can that was decided on the present version.
    pub fn fence(claim: &ResourceClaim) -> Self {
        Self::of_metadata(claim, "annotations", json!({ FENCE: claim.version }))
    }

    pub fn reserve(claim: &ResourceClaim, consumers: &[Consumer]) -> Self {
        Self::of_status(claim, &json!({ "reservedFor": consumers }).to_string())
    }

    pub fn deallocate(claim: &ResourceClaim) -> Self {
        Self::of_status(claim, r#"{"allocation":null,"reservedFor":null,"devices":null}"#)
    }

    pub fn allocate<'a>(
        claim: &'a ResourceClaim,
        allocation: &DeviceAllocation,
        consumers: &[Consumer],
        class: impl Fn(&DeviceClassName) -> Option<&'a DeviceClass>,
    ) -> Self {
        let results = allocation.results.iter().enumerate().map(|it| result(claim, it));
        let is_chosen =
            |it: &&DeviceRequest| allocation.results.iter().any(|of| of.request == it.name);
        let chosen = Vec::from_iter(claim.spec.requests.iter().flatten().filter(is_chosen));
        let entry = |source, requests, json: &'a Text| Config {
            source,
            requests,
            opaque: serde_json::from_str(json.as_str()).ok(),
        };
        let (mut config, mut classes) = (Vec::new(), BTreeSet::new());
        for class in
            chosen.iter().filter(|it| classes.insert(&it.class)).filter_map(|it| class(&it.class))
        {
            let users = || chosen.iter().filter(|it| it.class == class.name).map(|it| &it.name);
            config.extend(class.config.iter().map(|it| entry("FromClass", users().collect(), it)));
        }
        let own = claim.spec.config.iter();
        let own =
            own.filter(|(names, _)| names.is_empty() || chosen.iter().any(|it| it.is_among(names)));
        config.extend(own.map(|(names, it)| entry("FromClaim", names.iter().collect(), it)));
        let nodes = allocation.nodes.as_ref().map(
            |terms| json!({ "nodeSelectorTerms": Vec::from_iter(terms.iter().map(node_term)) }),
        );
        let status = format!(
            r#"{{"allocation":{{"devices":{{"results":{},"config":{}}},"nodeSelector":{}}},"reservedFor":{}}}"#,
            Value::from_iter(results),
            serde_json::to_string(&config).unwrap_or_default(),
            json!(nodes),
            json!(consumers),
        );
        Self::of_status(claim, &status)
    }

    fn of_metadata(claim: &ResourceClaim, field: &str, value: Value) -> Self {
        let metadata = json!({ "uid": claim.uid, "resourceVersion": claim.version, field: value });
        Self { is_status: false, json: json!({ "metadata": metadata }).to_string().into() }
    }

    fn of_status(claim: &ResourceClaim, status: &str) -> Self {
        let metadata = json!({ "uid": claim.uid, "resourceVersion": claim.version });
        Self {
            is_status: true,
            json: format!(r#"{{"metadata":{metadata},"status":{status}}}"#).into(),
        }
    }
}

fn result(claim: &ResourceClaim, (index, result): (usize, &AllocationResult)) -> Value {
    let AllocationResult { request, pool, device, has_admin_access, share } = result;
    let tolerations = claim.spec.request(request).map(|it| it.tolerations_json.as_str());
    let consumed = share.as_ref().map(|all| {
        Value::from_iter(all.iter().map(|(name, amount)| (name.as_str(), quantity(*amount))))
    });
    let fields = [
        ("request", json!(request)),
        ("driver", json!(pool.driver)),
        ("pool", json!(pool.name)),
        ("device", json!(device)),
        ("adminAccess", json!(has_admin_access.then_some(true))),
        (
            "tolerations",
            tolerations.and_then(|it| serde_json::from_str(it).ok()).unwrap_or_default(),
        ),
        ("shareID", json!(share.as_ref().map(|_| share_id(claim, index)))),
        ("consumedCapacity", json!(consumed)),
    ];
    fields.into_iter().filter(|(_, value)| !value.is_null()).collect()
}

/// A UUID that differs for each result of each allocation. The core draws no random numbers.
fn share_id(claim: &ResourceClaim, index: usize) -> String {
    let high = fnv(format!("{index} {} {}", claim.version, claim.uid).as_bytes());
    let low = fnv(format!("{high} {} {index}", claim.uid).as_bytes());
    let (a, b, c) = (high >> 32, high >> 16 & 0xffff, high & 0xfff);
    format!("{a:08x}-{b:04x}-8{c:03x}-8{:03x}-{:012x}", low >> 52, low & 0xffff_ffff_ffff)
}

fn quantity(Quantity(nanos): Quantity) -> String {
    let units = [(Quantity::UNIT << 30, "Gi"), (Quantity::UNIT << 20, "Mi"), (Quantity::UNIT, "")];
    let (unit, suffix) = units.into_iter().find(|(unit, _)| nanos % unit == 0).unwrap_or((1, "n"));
    format!("{}{suffix}", nanos / unit)
}

fn node_term(term: &NodeTerm) -> Value {
    let requirement = |key: &str, operator: &Operator| {
        let (operator, values) = match operator {
            Operator::In(values) => ("In", json!(values)),
            Operator::NotIn(values) => ("NotIn", json!(values)),
            Operator::Exists => ("Exists", json!([])),
            Operator::DoesNotExist => ("DoesNotExist", json!([])),
            Operator::Gt(bound) => ("Gt", json!([bound.to_string()])),
            Operator::Lt(bound) => ("Lt", json!([bound.to_string()])),
        };
        json!({ "key": key, "operator": operator, "values": values })
    };
    let labels = term.labels.0.iter().map(|it| requirement(it.key.as_str(), &it.operator));
    let name = term.name.iter().map(|it| requirement("metadata.name", it));
    json!({ "matchExpressions": Value::from_iter(labels), "matchFields": Value::from_iter(name) })
}
