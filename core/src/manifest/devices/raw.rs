//! The fields of DRA objects, as Kubernetes spells them.
//!
//! A field that is not listed here may change what a device is or what a claim asks for. So specs refuse it.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use crate::manifest::json::{Map, Str, nullable};
use crate::manifest::quantity::Quantity;
use crate::manifest::raw::NodeSelector;
use crate::model::{Attribute, Consumer, Text};

/// Declares objects whose every field may be missing or null, with these further attributes for serde.
macro_rules! objects {
    ($serde:tt $($name:ident { $($(#[$attribute:meta])* $field:ident: $type:ty,)* })*) => {$(
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
        #[serde $serde]
        pub(in crate::manifest) struct $name<'a> {
            $(#[serde(deserialize_with = "nullable")] $(#[$attribute])* pub $field: $type,)*
        }
    )*};
}

/// To be parsed by itself, so that a flaw in it spoils nothing else.
pub(super) type Later<'a> = Option<&'a RawValue>;

objects! {
    (expecting = "an object")

    Object {
        metadata: Metadata<'a>,
        spec: Later<'a>,
        status: Later<'a>,
    }

    Metadata {
        uid: Str<'a>,
        namespace: Str<'a>,
        name: Str<'a>,
        resource_version: Str<'a>,
        deletion_timestamp: Option<IgnoredAny>,
        finalizers: Vec<Text>,
        owner_references: Vec<Owner<'a>>,
    }

    Owner {
        uid: Str<'a>,
        controller: bool,
    }

    // What must be known even of a slice that cannot be used.
    SliceOutline {
        driver: Str<'a>,
        pool: Pool<'a>,
        node_name: Str<'a>,
    }

    Pool {
        name: Str<'a>,
        generation: i64,
        resource_slice_count: Option<usize>,
    }

    // The same for a device. Another scheduler may allocate it.
    DeviceOutline {
        name: Str<'a>,
        consumes_counters: Vec<ConsumptionOutline<'a>>,
    }

    ConsumptionOutline {
        counter_set: Str<'a>,
        counters: Map<'a, Counter<'a>>,
    }

    ClaimStatus {
        allocation: Option<Allocation<'a>>,
        reserved_for: Vec<Consumer>,
    }

    Allocation {
        devices: AllocatedDevices<'a>,
        node_selector: Option<NodeSelector<'a>>,
    }

    AllocatedDevices {
        results: Vec<AllocationResult<'a>>,
    }

    AllocationResult {
        request: Str<'a>,
        driver: Str<'a>,
        pool: Str<'a>,
        device: Str<'a>,
        admin_access: bool,
        #[serde(rename = "shareID")]
        share_id: Option<IgnoredAny>,
        consumed_capacity: Map<'a, Quantity<'a>>,
        binding_conditions: Vec<IgnoredAny>,
    }
}

objects! {
    (deny_unknown_fields, expecting = "an object")

    ClassSpec {
        selectors: Vec<Selector<'a>>,
        config: Vec<Config<'a>>,
        // It has no bearing on claims.
        #[serde(rename = "extendedResourceName")]
        _extended_resource_name: Option<IgnoredAny>,
    }

    Selector {
        cel: Cel<'a>,
    }

    Cel {
        expression: Str<'a>,
    }

    Config {
        requests: Vec<Text>,
        opaque: Later<'a>,
    }

    SliceSpec {
        #[serde(rename = "driver")]
        _driver: Option<IgnoredAny>,
        #[serde(rename = "pool")]
        _pool: Option<IgnoredAny>,
        node_name: Str<'a>,
        node_selector: Option<NodeSelector<'a>>,
        all_nodes: bool,
        per_device_node_selection: bool,
        shared_counters: Vec<CounterSet<'a>>,
        devices: Vec<&'a RawValue>,
    }

    CounterSet {
        name: Str<'a>,
        counters: Map<'a, Counter<'a>>,
    }

    Counter {
        value: Option<Quantity<'a>>,
    }

    Device {
        #[serde(rename = "name")]
        _name: Option<IgnoredAny>,
        attributes: BTreeMap<Str<'a>, Attribute>,
        capacity: Map<'a, Capacity<'a>>,
        #[serde(rename = "consumesCounters")]
        _consumes_counters: Vec<Consumption<'a>>,
        node_name: Str<'a>,
        node_selector: Option<NodeSelector<'a>>,
        all_nodes: bool,
        taints: Vec<Taint<'a>>,
        binds_to_node: bool,
        binding_conditions: Vec<IgnoredAny>,
        binding_failure_conditions: Vec<IgnoredAny>,
        allow_multiple_allocations: bool,
    }

    Consumption {
        #[serde(rename = "counterSet")]
        _counter_set: Str<'a>,
        #[serde(rename = "counters")]
        _counters: Option<IgnoredAny>,
    }

    Capacity {
        value: Option<Quantity<'a>>,
        request_policy: RequestPolicy<'a>,
    }

    RequestPolicy {
        default: Option<Quantity<'a>>,
        valid_values: Vec<Quantity<'a>>,
        valid_range: Option<Range<'a>>,
    }

    Range {
        min: Option<Quantity<'a>>,
        max: Option<Quantity<'a>>,
        step: Option<Quantity<'a>>,
    }

    Taint {
        key: Str<'a>,
        value: Str<'a>,
        effect: Str<'a>,
        #[serde(rename = "timeAdded")]
        _time_added: Option<IgnoredAny>,
    }

    ClaimSpec {
        devices: DeviceClaim<'a>,
    }

    DeviceClaim {
        requests: Vec<Request<'a>>,
        constraints: Vec<Constraint<'a>>,
        config: Vec<Config<'a>>,
    }

    Request {
        name: Str<'a>,
        exactly: Option<SubRequest<'a>>,
        first_available: Vec<SubRequest<'a>>,
    }

    SubRequest {
        name: Str<'a>,
        device_class_name: Str<'a>,
        selectors: Vec<Selector<'a>>,
        allocation_mode: Str<'a>,
        count: usize,
        admin_access: bool,
        tolerations: Later<'a>,
        capacity: CapacityRequests<'a>,
    }

    CapacityRequests {
        requests: Map<'a, Quantity<'a>>,
    }

    Constraint {
        requests: Vec<Text>,
        match_attribute: Str<'a>,
        distinct_attribute: Str<'a>,
    }
}

impl crate::manifest::json::Kind for Object<'_> {
    type Raw<'a> = Object<'a>;
}
