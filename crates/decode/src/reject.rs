//! The reasons for a reject that several formats share.

use weirhouse_types::Refusal;

use crate::spec::MAX_DEPTH;

/// A reason names the fields that lead to the damage, but only this many levels of them.
const MAX_NAMED_DEPTH: usize = 8;

/// The result of a step in decoding one message. An error is the reason to reject the message.
pub(crate) type Outcome<T = ()> = Result<T, Refusal>;

#[cold]
pub(crate) fn too_deep() -> Refusal {
    Refusal::new(format!(
        "it is nested more than {MAX_DEPTH} deep; flatten it at the producer, or use format = \"raw\""
    ))
}

/// The depth of the values inside an array or an object that is itself at `depth`.
#[inline(always)]
pub(crate) fn one_deeper(depth: usize) -> Outcome<usize> {
    if depth >= MAX_DEPTH {
        return Err(too_deep());
    }
    Ok(depth + 1)
}

/// A column got two values for one row. The caller names the column.
#[cold]
pub(crate) fn duplicate_key() -> Refusal {
    Refusal::new("its key is in the message twice; send it once")
}

/// Names the field in which a message is damaged. The path stays short, however deep that is.
#[cold]
pub(crate) fn within_unless_deep(refusal: Refusal, field: &str, depth: usize) -> Refusal {
    if depth < MAX_NAMED_DEPTH {
        refusal.within(field)
    } else {
        refusal
    }
}
