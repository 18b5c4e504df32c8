//! What views and blocks are known by.

use std::fmt;
use std::sync::Arc;

/// A view's name, as in the config. It is cheap to clone.
pub type ViewName = Arc<str>;

/// Identifies a block in its manifest and its deduplication tokens. It prints as 32 hex digits.
///
/// It is random, so that the same ranges of a recreated topic never repeat a token.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BlockId(pub u128);

impl fmt::Display for BlockId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:032x}", self.0)
    }
}
