//! Lists, replays and discards dead letters.
//!
//! A dead letter is a row of the dead-letter table. It holds a message, the reason why the message or one of its rows
//! was rejected, and in `missed_by` the views that lack it. To *settle* a letter for a view is to take the view out of
//! `missed_by`. A letter that no view misses is deleted.

mod claim;
mod discard;
mod filter;
mod index;
mod list;
mod missed;
mod reader;
mod rebuild;
mod replay;
mod skipped;
mod store;

pub use discard::Discard;
pub use filter::{LetterChoice, LetterFilter};
pub use index::LetterSummary;
pub(crate) use index::{LetterIndex, MissedRows};
pub use list::{LetterGroup, LetterSample, list};
pub use replay::{ReplayTotals, replay};
pub(crate) use skipped::SkippedTokens;
pub(crate) use store::LetterStore;
