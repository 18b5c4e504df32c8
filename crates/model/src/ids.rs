//! What views and blocks are known by.

use std::fmt;
use std::sync::Arc;

pub type ViewName = Arc<str>;

/// Random, so that the same ranges of a recreated topic never repeat a deduplication token.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BlockId(pub u128);

impl fmt::Display for BlockId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:032x}", self.0)
    }
}
