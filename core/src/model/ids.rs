//! One type per kind of name, so that a node's name cannot be passed for a pod's.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Text;

macro_rules! names {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(Text);

        impl $name {
            pub fn as_str(&self) -> &str {
                self.0.as_str()
            }
        }

        impl<T: Into<Text>> From<T> for $name {
            fn from(text: T) -> Self {
                Self(text.into())
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(&self.0, f)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Debug::fmt(&self.0, f)
            }
        }
    )*};
}

names! {
    /// A pod's identity. Its name can pass to another pod; this cannot.
    PodUid,
    PodName,
    /// A node's identity. Pods and engines refer to a node by [`NodeName`] only.
    NodeUid,
    NodeName,
    NamespaceName,
    /// Cluster-wide, not per namespace.
    ApplicationId,
    /// A queue's full dotted name, such as `root.batch`, in lower case.
    QueuePath,
    /// Kubernetes' name for a resource, except that `cpu` is `vcore`, as in YuniKorn.
    ResourceName,
    PriorityClassName,
    /// Of a PodDisruptionBudget.
    BudgetName,
    ClaimName,
    ClaimUid,
    VolumeName,
    VolumeUid,
    StorageClassName,
    DeviceClassName,
    /// Of a ResourceSlice.
    SliceName,
    /// Within its pool.
    DeviceName,
    /// A CSI driver, any other provisioner, or a DRA driver.
    DriverName,
    /// Names one state of an object. Two versions can be told apart, but not ordered.
    ResourceVersion,
}
