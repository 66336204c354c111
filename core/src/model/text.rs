//! The string type of every name and message in the state.

use std::cmp::Ordering;
use std::fmt;

use arcstr::ArcStr;
use serde::{Deserialize, Serialize, Serializer};

/// An immutable shared string, ordered like `str`.
///
/// Its first bytes are also held inline, so that most comparisons on the way down a map follow no pointer.
#[derive(Clone, Default, Deserialize)]
#[serde(from = "String")]
pub struct Text {
    /// [`INLINE`] bytes, padded with zeros, and then the length, counted up to one more than that.
    head: (u64, u64),
    full: ArcStr,
}

const INLINE: u8 = 15;

impl Text {
    pub fn as_str(&self) -> &str {
        &self.full
    }

    pub fn is_empty(&self) -> bool {
        self.head == (0, 0)
    }

    /// Whether a clone of this exists.
    pub(crate) fn is_shared(&self) -> bool {
        ArcStr::strong_count(&self.full).is_none_or(|count| count > 1)
    }

    /// For a text whose head is the same as the other's: whether the rest may differ.
    #[inline]
    fn may_differ_later(&self, other: &Self) -> bool {
        self.head.1 as u8 > INLINE && !ArcStr::ptr_eq(&self.full, &other.full)
    }

    /// A message that quotes outside text, made safe to print: one line, with the middle cut out if it is long.
    pub(crate) fn message(message: impl fmt::Display) -> Self {
        const KEPT_AT_EACH_END: usize = 160;
        let message = message.to_string();
        let is_plain = |byte| (b' '..=b'~').contains(&byte);
        if message.len() <= 2 * KEPT_AT_EACH_END && message.bytes().all(is_plain) {
            return message.into();
        }
        let length = message.chars().count();
        let cut = KEPT_AT_EACH_END..length.saturating_sub(KEPT_AT_EACH_END);
        let mut line = String::new();
        for (position, character) in message.chars().enumerate() {
            match character {
                _ if cut.contains(&position) => line.extend((position == cut.start).then_some('…')),
                '"' | '\'' | '\\' => line.push(character),
                _ => line.extend(character.escape_debug()),
            }
        }
        line.into()
    }
}

/// The 64-bit FNV-1a hash. Recordings and the names of placeholders depend on it, so it is spelt out here, where no
/// upgrade can change it.
pub(crate) fn fnv(bytes: &[u8]) -> u64 {
    let mix = |hash: u64, byte: &u8| (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3);
    bytes.iter().fold(0xcbf2_9ce4_8422_2325, mix)
}

impl From<&str> for Text {
    fn from(text: &str) -> Self {
        let mut head = [0; INLINE as usize + 1];
        let [bytes @ .., length] = &mut head;
        bytes.iter_mut().zip(text.bytes()).for_each(|(slot, byte)| *slot = byte);
        *length = text.len().min(usize::from(INLINE) + 1) as u8;
        // As one `u128` it would be aligned to 16 bytes, and make every text a third larger.
        let head = u128::from_be_bytes(head);
        Self { head: ((head >> 64) as u64, head as u64), full: text.into() }
    }
}

impl From<String> for Text {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

impl Ord for Text {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        match self.head.cmp(&other.head) {
            Ordering::Equal if self.may_differ_later(other) => self.full.cmp(&other.full),
            order => order,
        }
    }
}

impl PartialOrd for Text {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Text {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.head == other.head && (!self.may_differ_later(other) || self.full == other.full)
    }
}

impl Eq for Text {}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self.as_str(), f)
    }
}

impl fmt::Debug for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self.as_str(), f)
    }
}

impl Serialize for Text {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

#[cfg(test)]
mod tests {
    use super::Text;

    #[test]
    fn orders_like_str() {
        let words = [
            "",
            "\0",
            "a",
            "a\0",
            "ab",
            "node-0001",
            "node-0002",
            "node-000",
            "node-0010",
            "fourteen-bytes",
            "fourteen-bytes\0",
            "fourteen-bytes\0\0",
            "fourteen-bytes-",
            "fourteen-bytes-\0",
            "fourteen-bytes-a",
            "fourteen-bytes-ab",
            "fourteen-bytes-b",
            "fourteen-bytesé",
            "é",
            "z",
        ];
        for left in words {
            for right in words {
                let (one, other) = (Text::from(left), Text::from(right));
                assert_eq!(
                    (one.cmp(&other), one == other, one.is_empty()),
                    (left.cmp(right), left == right, left.is_empty()),
                    "{left:?} {right:?}"
                );
            }
        }
    }
}
