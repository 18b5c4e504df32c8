//! The two forms of version 2.

/// How views are written. The number is stored in the header.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Form {
    /// Views have their names and their whole fingerprints.
    Named = 0,
    /// Views have their ids and the first bytes of their fingerprints.
    Short = 1,
}

impl Form {
    pub(super) fn of_number(number: u64) -> Option<Self> {
        match number {
            0 => Some(Self::Named),
            1 => Some(Self::Short),
            _ => None,
        }
    }
}
