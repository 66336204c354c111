//! The fields that are read, as Kubernetes spells them. All others are skipped without being copied.

use serde::de::IgnoredAny;

use super::json::{Map, Str, Timestamp};
use super::quantity::Quantity;
use super::volumes::PodVolume;

/// Declares objects that borrow from the JSON, and whose every field may be missing or null.
macro_rules! objects {
    ($($name:ident { $($(#[$attribute:meta])* $field:ident: $type:ty,)* })*) => {$(
        #[derive(Default, serde::Deserialize)]
        #[serde(default, rename_all = "camelCase", expecting = "an object")]
        #[serde(bound(deserialize = "'de: 'a"))]
        pub(super) struct $name<'a> {
            $(#[serde(deserialize_with = "super::json::nullable")]
            $(#[$attribute])* pub $field: $type,)*
        }

        impl super::json::Kind for $name<'_> {
            type Raw<'a> = $name<'a>;
        }
    )*};
}
pub(super) use objects;

pub(super) type ResourceList<'a> = Map<'a, Quantity<'a>>;

/// A field that matters only by being there.
pub(super) type Presence = Option<IgnoredAny>;

objects! {
    Pod {
        metadata: PodMetadata<'a>,
        spec: PodSpec<'a>,
        status: PodStatus<'a>,
    }

    PodMetadata {
        uid: Str<'a>,
        namespace: Str<'a>,
        name: Str<'a>,
        creation_timestamp: Timestamp,
        deletion_timestamp: Option<Timestamp>,
        labels: Map<'a, Str<'a>>,
        annotations: PodAnnotations<'a>,
        owner_references: Vec<Owner<'a>>,
    }

    PodAnnotations {
        #[serde(rename = "yunikorn.apache.org/app-id")]
        application: Str<'a>,
        #[serde(rename = "yunikorn.apache.org/queue")]
        queue: Str<'a>,
        #[serde(rename = "yunikorn.apache.org/user.info")]
        user_info: Str<'a>,
        #[serde(rename = "yunikorn.apache.org/task-groups")]
        task_groups: Str<'a>,
        #[serde(rename = "yunikorn.apache.org/task-group-name")]
        task_group_name: Str<'a>,
        #[serde(rename = "internal.yunikorn.apache.org/placeholder")]
        placeholder: Str<'a>,
        #[serde(rename = "yunikorn.apache.org/placeholder")]
        older_placeholder: Str<'a>,
        #[serde(rename = "yunikorn.apache.org/schedulingPolicyParameters")]
        policy_parameters: Str<'a>,
        #[serde(rename = "yunikorn.apache.org/allow-preemption")]
        allow_preemption: Str<'a>,
        #[serde(rename = "kueue.x-k8s.io/podset-required-topology")]
        required_topology: Option<Str<'a>>,
        #[serde(rename = "kueue.x-k8s.io/podset-preferred-topology")]
        preferred_topology: Option<Str<'a>>,
        #[serde(rename = "kueue.x-k8s.io/podset-slice-required-topology")]
        slice_topology: Presence,
        #[serde(rename = "kueue.x-k8s.io/podset-slice-required-topology-constraints")]
        slice_constraints: Presence,
        #[serde(rename = "scheduling.k8s.io/group-name")]
        volcano_group: Str<'a>,
        #[serde(rename = "volcano.sh/queue-name")]
        volcano_queue: Str<'a>,
        #[serde(rename = "volcano.sh/task-spec")]
        volcano_task: Str<'a>,
        #[serde(rename = "alicorn/saved-state")]
        saved_state: Str<'a>,
        #[serde(rename = "alicorn/devices")]
        devices: Str<'a>,
        #[serde(rename = "kubernetes.io/config.mirror")]
        mirror: Presence,
    }

    Owner {
        kind: Str<'a>,
        uid: Str<'a>,
    }

    Named {
        name: Str<'a>,
    }

    PodSpec {
        scheduler_name: Str<'a>,
        node_name: Str<'a>,
        priority: i32,
        priority_class_name: Str<'a>,
        preemption_policy: Str<'a>,
        active_deadline_seconds: Option<i64>,
        termination_grace_period_seconds: Option<i64>,
        containers: Vec<Container<'a>>,
        init_containers: Vec<Container<'a>>,
        resources: Requirements<'a>,
        overhead: ResourceList<'a>,
        node_selector: Map<'a, Str<'a>>,
        affinity: Affinity<'a>,
        tolerations: Vec<Toleration<'a>>,
        topology_spread_constraints: Vec<Spread<'a>>,
        host_network: bool,
        host_users: Option<bool>,
        scheduling_gates: Vec<Named<'a>>,
        image_pull_secrets: Vec<Named<'a>>,
        volumes: Vec<PodVolume<'a>>,
        resource_claims: Vec<PodClaim<'a>>,
        scheduling_group: Option<SchedulingGroup<'a>>,
        workload_ref: Presence,
    }

    PodClaim {
        name: Str<'a>,
        resource_claim_name: Str<'a>,
    }

    SchedulingGroup {
        pod_group_name: Str<'a>,
    }
    Container {
        name: Str<'a>,
        resources: Requirements<'a>,
        ports: Vec<Port<'a>>,
        restart_policy: Str<'a>,
        restart_policy_rules: Vec<RestartRule<'a>>,
    }

    Requirements {
        requests: ResourceList<'a>,
    }

    Port {
        host_port: u16,
        protocol: Str<'a>,
        #[serde(rename = "hostIP")]
        host_ip: Str<'a>,
    }

    RestartRule {
        action: Str<'a>,
    }

    Toleration {
        key: Str<'a>,
        operator: Str<'a>,
        value: Str<'a>,
        effect: Str<'a>,
    }

    Affinity {
        node_affinity: NodeAffinity<'a>,
        pod_affinity: PodAffinity<'a>,
        pod_anti_affinity: PodAffinity<'a>,
    }

    NodeAffinity {
        #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
        required: Option<NodeSelector<'a>>,
        #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
        preferred: Vec<WeightedNodeTerm<'a>>,
    }
    WeightedNodeTerm {
        weight: i32,
        preference: NodeTerm<'a>,
    }

    NodeSelector {
        node_selector_terms: Vec<NodeTerm<'a>>,
    }

    NodeTerm {
        match_expressions: Vec<Expression<'a>>,
        match_fields: Vec<Expression<'a>>,
    }

    Expression {
        key: Str<'a>,
        operator: Str<'a>,
        values: Vec<Str<'a>>,
    }

    PodAffinity {
        #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
        required: Vec<PodTerm<'a>>,
        #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
        preferred: Vec<WeightedPodTerm<'a>>,
    }
    WeightedPodTerm {
        weight: i32,
        pod_affinity_term: PodTerm<'a>,
    }

    // The API server has already folded `matchLabelKeys` and `mismatchLabelKeys` into the selector.
    PodTerm {
        label_selector: Option<LabelSelector<'a>>,
        namespaces: Vec<Str<'a>>,
        namespace_selector: Option<LabelSelector<'a>>,
        topology_key: Str<'a>,
    }

    LabelSelector {
        match_labels: Map<'a, Str<'a>>,
        match_expressions: Vec<Expression<'a>>,
    }

    Spread {
        when_unsatisfiable: Str<'a>,
        topology_key: Str<'a>,
        max_skew: u32,
        min_domains: Option<u32>,
        label_selector: Option<LabelSelector<'a>>,
        match_label_keys: Vec<Str<'a>>,
        node_affinity_policy: Str<'a>,
        node_taints_policy: Str<'a>,
    }

    PodStatus {
        phase: Str<'a>,
        nominated_node_name: Str<'a>,
        resource_claim_statuses: Vec<PodClaim<'a>>,
        conditions: Vec<Condition<'a>>,
        // Kubernetes 1.32 says here what later versions say in the `PodResizePending` condition.
        resize: Str<'a>,
        container_statuses: Vec<ContainerStatus<'a>>,
        init_container_statuses: Vec<ContainerStatus<'a>>,
        resources: Option<Requirements<'a>>,
        allocated_resources: ResourceList<'a>,
    }

    Condition {
        r#type: Str<'a>,
        reason: Str<'a>,
        last_transition_time: Option<Timestamp>,
    }

    ContainerStatus {
        name: Str<'a>,
        resources: Option<Requirements<'a>>,
        allocated_resources: ResourceList<'a>,
    }

    Node {
        metadata: NodeMetadata<'a>,
        spec: NodeSpec<'a>,
        status: NodeStatus<'a>,
    }

    NodeMetadata {
        uid: Str<'a>,
        name: Str<'a>,
        labels: Map<'a, Str<'a>>,
    }

    NodeSpec {
        unschedulable: bool,
        taints: Vec<Taint<'a>>,
    }

    Taint {
        key: Str<'a>,
        value: Str<'a>,
        effect: Str<'a>,
    }

    NodeStatus {
        allocatable: ResourceList<'a>,
        declared_features: Vec<Str<'a>>,
    }

    Namespace {
        metadata: NamespaceMetadata<'a>,
    }

    NamespaceMetadata {
        name: Str<'a>,
        labels: Map<'a, Str<'a>>,
        annotations: Map<'a, Str<'a>>,
    }
}

impl Container<'_> {
    /// Whether this init container keeps running beside the pod's other containers.
    pub fn is_sidecar(&self) -> bool {
        self.restart_policy == "Always"
    }
}
