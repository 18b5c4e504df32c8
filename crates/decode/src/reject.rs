//! The reasons for a reject that several formats share.

use weirhouse_types::ValueError;

use crate::spec::MAX_DEPTH;

/// A reason names the fields that lead to the damage, but only this many levels of them.
const MAX_NAMED_DEPTH: usize = 8;

/// The result of a step in decoding one message. An error is the reason to reject the message.
pub(crate) type Outcome<T = ()> = Result<T, ValueError>;

/// A fault in a message's structure that any format can have.
#[derive(Debug, thiserror::Error)]
enum StructureError {
    #[error(
        "it is nested more than {MAX_DEPTH} deep; flatten it at the producer, or use format = \"raw\""
    )]
    TooDeep,
    #[error("its key is in the message twice; send it once")]
    DuplicateKey,
}

#[cold]
fn too_deep() -> ValueError {
    ValueError::bad_message(StructureError::TooDeep)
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
pub(crate) fn duplicate_key() -> ValueError {
    ValueError::bad_message(StructureError::DuplicateKey)
}

/// Names the field in which a message is damaged. The path stays short, however deep that is.
#[cold]
pub(crate) fn within_unless_deep(error: ValueError, field: &str, depth: usize) -> ValueError {
    if depth < MAX_NAMED_DEPTH {
        error.within(field)
    } else {
        error
    }
}
