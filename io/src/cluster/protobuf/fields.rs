//! The fields that are read, each with its number in Kubernetes' protobuf and its name in JSON.
//!
//! A field of a pod or node that is missing here never reaches the decoder. A test holds the two together.

use Field::{Inline, List, Map, One};
use Type::{Bool, Message, Number, Object, Text, Time, Wrapped};

pub(super) enum Type {
    Text,
    Number,
    Bool,
    Time,
    /// A message that JSON shows as its first field.
    Wrapped(&'static Type),
    /// An envelope, which names the kind of the object in it.
    Object,
    Message(&'static [(u32, Field)]),
}

pub(super) enum Field {
    One(&'static str, Type),
    List(&'static str, Type),
    /// From strings.
    Map(&'static str, Type),
    /// A message whose fields JSON shows as those of its parent.
    Inline(&'static [(u32, Field)]),
}

pub(super) fn of_kind(kind: &[u8]) -> Option<&'static Type> {
    Some(match kind {
        b"Pod" => &POD,
        b"Node" => &NODE,
        b"Status" => &STATUS,
        _ => return None,
    })
}

pub(super) const NOTIFICATION: Type =
    Message(&[(1, One("type", Text)), (2, One("object", Wrapped(&Object)))]);

const STATUS: Type = Message(&[(3, One("message", Text)), (6, One("code", Number))]);

pub(super) const LIST_METADATA: Type =
    Message(&[(2, One("resourceVersion", Text)), (3, One("continue", Text))]);

const QUANTITY: Type = Wrapped(&Text);
const NAMED: Type = Message(&[(1, One("name", Text))]);
const PRESENT: Type = Message(&[]);

const METADATA: Type = Message(&[
    (1, One("name", Text)),
    (3, One("namespace", Text)),
    (5, One("uid", Text)),
    (6, One("resourceVersion", Text)),
    (8, One("creationTimestamp", Time)),
    (9, One("deletionTimestamp", Time)),
    (11, Map("labels", Text)),
    (12, Map("annotations", Text)),
    (13, List("ownerReferences", Message(&[(1, One("kind", Text)), (4, One("uid", Text))]))),
]);

const NODE: Type = Message(&[
    (1, One("metadata", METADATA)),
    (2, One("spec", Message(&[(4, One("unschedulable", Bool)), (5, List("taints", TAINT))]))),
    (3, One("status", NODE_STATUS)),
]);

const TAINT: Type =
    Message(&[(1, One("key", Text)), (2, One("value", Text)), (3, One("effect", Text))]);

const NODE_STATUS: Type =
    Message(&[(2, Map("allocatable", QUANTITY)), (14, List("declaredFeatures", Text))]);

const POD: Type = Message(&[
    (1, One("metadata", METADATA)),
    (2, One("spec", POD_SPEC)),
    (3, One("status", POD_STATUS)),
]);

const POD_SPEC: Type = Message(&[
    (1, List("volumes", Message(&[(1, One("name", Text)), (2, VOLUME_SOURCE)]))),
    (2, List("containers", CONTAINER)),
    (4, One("terminationGracePeriodSeconds", Number)),
    (5, One("activeDeadlineSeconds", Number)),
    (7, Map("nodeSelector", Text)),
    (10, One("nodeName", Text)),
    (11, One("hostNetwork", Bool)),
    (15, List("imagePullSecrets", NAMED)),
    (18, One("affinity", AFFINITY)),
    (19, One("schedulerName", Text)),
    (20, List("initContainers", CONTAINER)),
    (22, List("tolerations", TOLERATION)),
    (24, One("priorityClassName", Text)),
    (25, One("priority", Number)),
    (31, One("preemptionPolicy", Text)),
    (32, Map("overhead", QUANTITY)),
    (33, List("topologySpreadConstraints", SPREAD)),
    (37, One("hostUsers", Bool)),
    (38, List("schedulingGates", NAMED)),
    (39, List("resourceClaims", POD_CLAIM)),
    (40, One("resources", REQUIREMENTS)),
    (42, One("workloadRef", PRESENT)),
    (43, One("schedulingGroup", Message(&[(1, One("podGroupName", Text))]))),
]);

const POD_CLAIM: Type = Message(&[(1, One("name", Text)), (3, One("resourceClaimName", Text))]);

const CONTAINER: Type = Message(&[
    (1, One("name", Text)),
    (6, List("ports", PORT)),
    (8, One("resources", REQUIREMENTS)),
    (24, One("restartPolicy", Text)),
    (25, List("restartPolicyRules", Message(&[(1, One("action", Text))]))),
]);

const REQUIREMENTS: Type = Message(&[(2, Map("requests", QUANTITY))]);

const PORT: Type =
    Message(&[(2, One("hostPort", Number)), (4, One("protocol", Text)), (5, One("hostIP", Text))]);

const TOLERATION: Type = Message(&[
    (1, One("key", Text)),
    (2, One("operator", Text)),
    (3, One("value", Text)),
    (4, One("effect", Text)),
]);

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";
const WEIGHT: Field = One("weight", Number);

const AFFINITY: Type = Message(&[
    (1, One("nodeAffinity", NODE_AFFINITY)),
    (2, One("podAffinity", POD_AFFINITY)),
    (3, One("podAntiAffinity", POD_AFFINITY)),
]);

const NODE_AFFINITY: Type = Message(&[
    (1, One(REQUIRED, Message(&[(1, List("nodeSelectorTerms", NODE_TERM))]))),
    (2, List(PREFERRED, Message(&[(1, WEIGHT), (2, One("preference", NODE_TERM))]))),
]);

const NODE_TERM: Type =
    Message(&[(1, List("matchExpressions", EXPRESSION)), (2, List("matchFields", EXPRESSION))]);

const EXPRESSION: Type =
    Message(&[(1, One("key", Text)), (2, One("operator", Text)), (3, List("values", Text))]);

const POD_AFFINITY: Type = Message(&[
    (1, List(REQUIRED, POD_TERM)),
    (2, List(PREFERRED, Message(&[(1, WEIGHT), (2, One("podAffinityTerm", POD_TERM))]))),
]);

const POD_TERM: Type = Message(&[
    (1, One("labelSelector", SELECTOR)),
    (2, List("namespaces", Text)),
    (3, One("topologyKey", Text)),
    (4, One("namespaceSelector", SELECTOR)),
]);

const SELECTOR: Type =
    Message(&[(1, Map("matchLabels", Text)), (2, List("matchExpressions", EXPRESSION))]);

const SPREAD: Type = Message(&[
    (1, One("maxSkew", Number)),
    (2, One("topologyKey", Text)),
    (3, One("whenUnsatisfiable", Text)),
    (4, One("labelSelector", SELECTOR)),
    (5, One("minDomains", Number)),
    (6, One("nodeAffinityPolicy", Text)),
    (7, One("nodeTaintsPolicy", Text)),
    (8, List("matchLabelKeys", Text)),
]);

const READ_ONLY: Field = One("readOnly", Bool);
const BY_VOLUME_ID: Type = Message(&[(1, One("volumeID", Text))]);

const VOLUME_SOURCE: Field = Inline(&[
    (3, One("gcePersistentDisk", Message(&[(1, One("pdName", Text)), (4, READ_ONLY)]))),
    (4, One("awsElasticBlockStore", BY_VOLUME_ID)),
    (8, One("iscsi", Message(&[(2, One("iqn", Text)), (6, READ_ONLY)]))),
    (10, One("persistentVolumeClaim", Message(&[(1, One("claimName", Text))]))),
    (11, One("rbd", RBD)),
    (13, One("cinder", BY_VOLUME_ID)),
    (22, One("azureDisk", Message(&[(2, One("diskURI", Text))]))),
    (24, One("portworxVolume", BY_VOLUME_ID)),
    (29, One("ephemeral", PRESENT)),
]);

const RBD: Type = Message(&[
    (1, List("monitors", Text)),
    (2, One("image", Text)),
    (4, One("pool", Text)),
    (8, READ_ONLY),
]);

const POD_STATUS: Type = Message(&[
    (1, One("phase", Text)),
    (2, List("conditions", CONDITION)),
    (8, List("containerStatuses", CONTAINER_STATUS)),
    (10, List("initContainerStatuses", CONTAINER_STATUS)),
    (11, One("nominatedNodeName", Text)),
    (14, One("resize", Text)),
    (15, List("resourceClaimStatuses", CLAIM_STATUS)),
    (19, Map("allocatedResources", QUANTITY)),
    (20, One("resources", REQUIREMENTS)),
]);

const CLAIM_STATUS: Type = Message(&[(1, One("name", Text)), (2, One("resourceClaimName", Text))]);

const CONDITION: Type = Message(&[
    (1, One("type", Text)),
    (2, One("status", Text)),
    (4, One("lastTransitionTime", Time)),
    (5, One("reason", Text)),
    (6, One("message", Text)),
]);

const CONTAINER_STATUS: Type = Message(&[
    (1, One("name", Text)),
    (10, Map("allocatedResources", QUANTITY)),
    (11, One("resources", REQUIREMENTS)),
]);
