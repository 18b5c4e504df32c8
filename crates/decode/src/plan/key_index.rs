//! Finds a document's key among those that the columns want, in any letter case.

use foldhash::HashMap;

/// A key of up to this many bytes is put in lower case without an allocation.
const SHORT_KEY_BYTES: usize = 64;

/// Which of the wanted keys a document's key is, by its index.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum KeyMatch {
    Exact(usize),
    OtherCase(usize),
    Unknown,
}

impl KeyMatch {
    pub(crate) fn exact(self) -> Option<usize> {
        match self {
            Self::Exact(index) => Some(index),
            Self::OtherCase(_) | Self::Unknown => None,
        }
    }

    pub(crate) fn in_any_case(self) -> Option<usize> {
        match self {
            Self::Exact(index) | Self::OtherCase(index) => Some(index),
            Self::Unknown => None,
        }
    }
}

/// Numbers keys from 0, in the order in which they are first inserted.
#[derive(Default)]
pub(super) struct KeyIndex {
    exact: HashMap<Vec<u8>, usize>,
    /// Of keys that differ only in case, this has the first.
    lower_case: HashMap<Vec<u8>, usize>,
    /// Bit `n % 64` is set if some key has `n` bytes. Most unwanted keys are known by that alone.
    lengths: u64,
    /// Whether some key is not ASCII. Its other cases may then have other lengths.
    has_unicode: bool,
}

impl KeyIndex {
    /// The key's index, which is the next free one if the key is new.
    pub(super) fn insert(&mut self, key: &str) -> usize {
        if let Some(index) = self.exact.get(key.as_bytes()) {
            return *index;
        }

        let index = self.exact.len();
        self.exact.insert(key.into(), index);
        let lower_case = to_lower_case(key.as_bytes());
        self.lower_case.entry(lower_case).or_insert(index);
        self.lengths |= length_bit(key.as_bytes());
        self.has_unicode |= !key.is_ascii();
        index
    }

    #[inline]
    pub(super) fn find(&self, key: &[u8]) -> KeyMatch {
        if self.lengths & length_bit(key) == 0 && !self.has_unicode {
            return KeyMatch::Unknown;
        }
        if let Some(index) = self.exact.get(key) {
            return KeyMatch::Exact(*index);
        }

        let mut buffer = [0; SHORT_KEY_BYTES];
        let found = match buffer.get_mut(..key.len()) {
            Some(lower_case) if !self.has_unicode => {
                for (slot, byte) in lower_case.iter_mut().zip(key) {
                    *slot = byte.to_ascii_lowercase();
                }
                self.lower_case.get(&*lower_case)
            }
            _ => self.lower_case.get(&to_lower_case(key)),
        };
        match found {
            Some(index) => KeyMatch::OtherCase(*index),
            None => KeyMatch::Unknown,
        }
    }
}

#[inline]
fn length_bit(key: &[u8]) -> u64 {
    1 << (key.len() % u64::BITS as usize)
}

fn to_lower_case(key: &[u8]) -> Vec<u8> {
    match std::str::from_utf8(key) {
        Ok(text) => text.to_lowercase().into_bytes(),
        Err(_) => key.to_vec(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_in_another_case_finds_the_first_that_differs_only_so() {
        let mut index = KeyIndex::default();

        let numbers = ["id", "ID", "id", "größe"].map(|key| index.insert(key));

        assert_eq!(numbers, [0, 1, 0, 2]);
        assert_eq!(index.find(b"ID"), KeyMatch::Exact(1));
        assert_eq!(index.find(b"Id"), KeyMatch::OtherCase(0));
        assert_eq!(index.find("GRÖßE".as_bytes()), KeyMatch::OtherCase(2));
        assert_eq!(index.find(b"no"), KeyMatch::Unknown);
    }
}
