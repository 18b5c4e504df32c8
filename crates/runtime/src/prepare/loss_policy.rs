//! What to do about a table that has lost something since its view last ran.

/// What to do when a table has lost a column that its view was filling, or a materialized view that it was
/// feeding.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LossPolicy {
    /// Hold the view. It may have been renamed or detached, and values would then be lost silently.
    Hold,
    /// Go on without it, since an operator has asked for a reload.
    Accept,
}
