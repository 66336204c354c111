//! The annotation in which Alicorn saves state on a pod. docs/operating.md gives its format.

use serde::{Deserialize, Serialize};

use crate::model::{PodUid, SavedState};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Annotation {
    version: u32,
    /// A pod that is made from a copy of another's manifest must not inherit its deadline.
    uid: PodUid,
    #[serde(flatten)]
    state: SavedState,
}

impl SavedState {
    pub const ANNOTATION: &str = "alicorn/saved-state";

    /// The annotation's value for this pod.
    pub fn annotation(&self, pod: &PodUid) -> String {
        let annotation = Annotation { version: VERSION, uid: pod.clone(), state: self.clone() };
        serde_json::to_string(&annotation).unwrap_or_default()
    }

    /// Without it the pod is scheduled by what it says itself, so one that cannot be read is no fault of the pod.
    pub(super) fn from_annotation(value: &str, pod: &str) -> Option<Self> {
        let Annotation { version, uid, state } = serde_json::from_str(value).ok()?;
        (version == VERSION && uid.as_str() == pod).then_some(state)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const VERSION_1: &str = r#"{"version":1,"uid":"u","application":"job","firstPod":{"namespace":"ns","queue":"root.a","user":{"name":"ann","groups":["dev"]}},"deadline":{"reserving":1798761600000}}"#;

    #[test]
    fn version_1_is_read_whole() {
        let state = SavedState::from_annotation(VERSION_1, "u").unwrap();
        assert_eq!(state.annotation(&"u".into()), VERSION_1);
    }

    #[test]
    fn a_copy_or_an_unknown_form_says_nothing() {
        assert_eq!(SavedState::from_annotation(VERSION_1, "copy"), None);
        assert_eq!(SavedState::from_annotation(&VERSION_1.replace(":1,", ":2,"), "u"), None);
        assert_eq!(SavedState::from_annotation("{", "u"), None);
    }
}
