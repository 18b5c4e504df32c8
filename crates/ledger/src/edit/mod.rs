//! An operator's changes to one view's cursors.
//!
//! The operator's command works a change out on [`Cursors`]. While the group has no member, it commits the result
//! itself. Otherwise Kafka takes commits only from the hosts, so it sends each partition's owner an [`EditRequest`]:
//!
//! 1. **Pause.** The owner stops reading for the view, lets its insert end, and commits the cursor as paused.
//! 2. **Replace.** Once every partition is paused, no host works on the view, just as in an empty group. The command
//!    works the change out, and each owner commits its part.
//! 3. **Resume.** Once every partition has its part, the owners go on.
//!
//! A request names the [count of edits](crate::Metadata::edits) that it makes. An owner carries it out only if that is
//! one more than the partition has, and commits both together. So it happens once, whichever hosts see it, and never
//! after another edit has come between.

mod cursors;
mod pending;
mod request;

pub use cursors::{BlockIsOpenError, Cursors, UnreadableCursorsError};
pub(crate) use pending::PendingEdits;
pub use request::{EditKind, EditRequest, EditRequests};
