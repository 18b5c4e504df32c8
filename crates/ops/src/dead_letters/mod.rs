//! Lists dead letters, and sends them through again.

mod claim;
mod list;
mod missed;
mod replay;
mod skipped;
mod store;

pub use list::{LetterGroup, LetterSample, list};
pub use replay::{Replayed, replay};
pub(crate) use skipped::SkippedTokens;
pub(crate) use store::{LetterStore, within};
