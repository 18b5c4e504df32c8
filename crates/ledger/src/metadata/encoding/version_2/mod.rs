//! Version 2. Views at the same place share one cursor, so each further view costs only its name.
//!
//! It has five parts, in this order: a header, the other topics, the manifests, the cursors and the
//! done blocks. Later parts refer to topics, manifests and views by their index in the earlier ones.
//! A sixth part lists the paused views, and is left out if there are none.

mod form;
mod read;
mod write;

pub(super) use form::Form;
pub(super) use read::read;
pub(super) use write::write;
