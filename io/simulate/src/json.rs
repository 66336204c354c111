//! Reading and completing manifests by JSON pointer. What has the wrong shape is left for the decoder to report.

use serde_json::{Map, Value};

pub(crate) trait Manifest {
    /// Null counts as missing.
    fn at(&self, path: &str) -> Option<&Value>;

    /// Empty if there is no such string.
    fn text(&self, path: &str) -> &str {
        self.at(path).and_then(Value::as_str).unwrap_or_default()
    }

    fn list(&self, path: &str) -> &[Value] {
        self.at(path).and_then(Value::as_array).map_or(&[], Vec::as_slice)
    }

    fn list_mut(&mut self, path: &str) -> &mut [Value];

    /// Makes the field, as null, and the objects on the way to it.
    fn slot(&mut self, path: &str) -> Option<&mut Value>;

    fn set(&mut self, path: &str, value: impl Into<Value>) {
        if let Some(slot) = self.slot(path) {
            *slot = value.into();
        }
    }

    /// Sets a field that is missing.
    fn fill(&mut self, path: &str, value: impl Into<Value>) {
        if self.at(path).is_none_or(|present| present == "") {
            self.set(path, value);
        }
    }

    fn push(&mut self, path: &str, value: Value) {
        self.fill(path, Value::Array(Vec::new()));
        if let Some(Value::Array(items)) = self.slot(path) {
            items.push(value);
        }
    }
}

impl Manifest for Value {
    fn at(&self, path: &str) -> Option<&Value> {
        self.pointer(path).filter(|value| !value.is_null())
    }

    fn list_mut(&mut self, path: &str) -> &mut [Value] {
        self.pointer_mut(path).and_then(Value::as_array_mut).map_or(&mut [], Vec::as_mut_slice)
    }

    fn slot(&mut self, path: &str) -> Option<&mut Value> {
        path.split('/').skip(1).try_fold(self, |parent, key| {
            if parent.is_null() {
                *parent = Map::new().into();
            }
            let key = key.replace("~1", "/").replace("~0", "~");
            Some(parent.as_object_mut()?.entry(key).or_insert(Value::Null))
        })
    }
}

/// A key as part of a pointer.
pub(crate) fn escaped(key: &str) -> String {
    key.replace('~', "~0").replace('/', "~1")
}

/// A pointer as people write it.
pub(crate) fn dotted(path: &str) -> String {
    path.trim_start_matches('/').replace('/', ".").replace("~1", "/")
}
