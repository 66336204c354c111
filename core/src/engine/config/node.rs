//! A node of the YAML tree. Reading one as the wrong type, such as a list as text, records a fault and gives nothing.

use super::findings::Findings;

#[derive(Default)]
pub(super) struct Node {
    /// Empty unless it is an entry of a mapping.
    pub key: String,
    /// The line of its key, if it has one.
    pub line: u64,
    pub value: Value,
}

#[derive(Default)]
pub(super) enum Value {
    /// The same as a key that is left out.
    #[default]
    Null,
    Scalar(String),
    List(Vec<Node>),
    Mapping(Vec<Node>),
}

pub(super) static ABSENT: Node = Node { key: String::new(), line: 1, value: Value::Null };

impl Node {
    pub fn is_null(&self) -> bool {
        matches!(self.value, Value::Null)
    }

    /// Whether it holds no text at any depth, as in what a template leaves of an unused section.
    pub fn is_blank(&self) -> bool {
        match &self.value {
            Value::Null => true,
            Value::Scalar(text) => text.is_empty(),
            Value::List(parts) | Value::Mapping(parts) => parts.iter().all(Self::is_blank),
        }
    }

    /// The entry with this key, or null. It records no fault.
    pub fn peek(&self, key: &str) -> &Node {
        let Value::Mapping(entries) = &self.value else { return &ABSENT };
        entries.iter().find(|entry| entry.key == key).unwrap_or(&ABSENT)
    }

    /// Null is the empty text.
    pub fn text(&self, findings: &mut Findings) -> Option<&str> {
        match &self.value {
            Value::Null => Some(""),
            Value::Scalar(text) => Some(text),
            Value::List(_) | Value::Mapping(_) => self.misshapen("a single value", findings),
        }
    }

    pub fn items(&self, findings: &mut Findings) -> &[Node] {
        match &self.value {
            Value::Null => &[],
            Value::List(items) => items,
            Value::Scalar(_) | Value::Mapping(_) => self.misshapen("a list", findings),
        }
    }

    /// The entries of a mapping whose keys the user chooses. With `None`, a fault has been recorded.
    pub fn entries(&self, findings: &mut Findings) -> Option<&[Node]> {
        match &self.value {
            Value::Null => Some(&[]),
            Value::Mapping(entries) => Some(entries),
            Value::Scalar(_) | Value::List(_) => self.misshapen("a mapping", findings),
        }
    }

    /// The entries for these keys, in their order. Any other key is a fault.
    pub fn fields<const N: usize>(
        &self,
        keys: [&str; N],
        findings: &mut Findings,
    ) -> Option<[&Node; N]> {
        for Node { key, line, .. } in self.entries(findings)? {
            let advice = match keys.iter().find(|known| known.eq_ignore_ascii_case(key)) {
                Some(known) if known == key => continue,
                Some(known) => format!("keys are lower case, as in `{known}`"),
                None => format!("the keys here are {}", keys.join(", ")),
            };
            findings.fault(*line, format!("unknown key `{key}`; {advice}"));
        }
        Some(keys.map(|key| self.peek(key)))
    }

    fn misshapen<T: Default>(&self, wanted: &str, findings: &mut Findings) -> T {
        let found = match &self.value {
            Value::Null => "nothing".into(),
            Value::Scalar(text) => format!("`{text}`"),
            Value::List(_) => "a list".into(),
            Value::Mapping(_) => "a mapping".into(),
        };
        let cause = match self.key.as_str() {
            "" => format!("expected {wanted}, not {found}"),
            key => format!("`{key}` takes {wanted}, not {found}"),
        };
        findings.fault(self.line, cause);
        T::default()
    }
}
