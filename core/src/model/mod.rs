//! Small parsed forms of Kubernetes objects: only what scheduling reads.

mod constraints;
mod ids;
mod labels;
mod node;
mod pod;
mod resources;
mod text;
mod time;

pub use constraints::{
    Constraints, HostPort, NodeConstraints, NodeTerm, PodMatcher, PodTerm, Spread, Taint,
    TaintEffect, Toleration,
};
pub use ids::{
    ApplicationId, NamespaceName, NodeName, NodeUid, PodName, PodUid, QueuePath, ResourceName,
};
pub use labels::{Labels, Operator, Requirement, Selector};
pub use node::{Namespace, Node};
pub use pod::{Obstacle, Pod, PodRef, Request, Submission, User};
pub use resources::{Amount, Resources};
pub use text::Text;
pub use time::{Instant, UnixSeconds};
