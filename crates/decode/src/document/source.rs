//! What a structured format offers to the columns.

use weirhouse_types::Builder;

use super::error::UnresolvedError;
use crate::reject::Outcome;

/// As much of a value's type as is needed to find the way through a document.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ValueKind {
    Null,
    /// A string. It is apart from other scalars because it may hold JSON, which a path can enter.
    Text,
    OtherScalar,
    Array,
    Object,
}

/// A place in a document to come back to.
#[derive(Clone, Copy)]
pub(crate) struct Mark {
    pub position: usize,
    /// How many arrays and objects are open there, for a source that counts them.
    pub depth: usize,
}

/// A document that is read from front to back.
///
/// It stands before a value, which [`peek`](Source::peek) shows. Exactly one of `skip`, `push`,
/// `copy_as_json`, `text` and `enter` then takes that value. After `enter`, each `next_item` that gives
/// `true` is followed by one value, and each `next_member` by a key and then a value.
pub(crate) trait Source {
    /// How far an array or an object has been read.
    type Frame;

    fn mark(&self) -> Mark;

    fn go_to(&mut self, mark: Mark);

    /// The kind of the next value, which is not taken, and is not yet known to be well formed.
    fn peek(&mut self) -> Outcome<ValueKind>;

    /// Passes the next value, and checks its grammar.
    fn skip(&mut self) -> Outcome;

    /// Gives the next value to the builder whole: an array or an object as its JSON text.
    fn push(&mut self, builder: &mut Builder) -> Outcome;

    /// Takes the next value, and appends it as JSON that gives the same values when it is read.
    ///
    /// A format whose JSON can be far larger than its bytes runs out of memory once `out` is over `max_bytes`.
    fn copy_as_json(&mut self, out: &mut Vec<u8>, max_bytes: usize) -> Outcome;

    /// Takes the next value, which must be [`ValueKind::Text`].
    fn text(&mut self) -> Outcome<&[u8]>;

    /// Steps into the next value, which must be an array or an object.
    fn enter(&mut self) -> Outcome<Self::Frame>;

    /// Whether the array has another item. If not, it steps out of the array.
    fn next_item(&mut self, frame: &mut Self::Frame) -> Outcome<bool>;

    /// Whether the object has another member. If not, it steps out of the object.
    fn next_member(&mut self, frame: &mut Self::Frame) -> Outcome<bool>;

    /// Takes the key of the next member.
    fn key(&mut self) -> Outcome<&[u8]>;

    /// A shortcut that takes the next key if it is `name`, which JSON spells as `json_prefix`.
    ///
    /// It may give `false` even for that key, so [`Source::key`] must be tried next.
    fn take_key_if(&mut self, name: &str, json_prefix: &[u8]) -> bool;

    /// Passes the next member if only a column can ask for it, as with the name of a Protobuf oneof.
    /// Returns whether it did.
    fn skip_hidden_member(&mut self) -> Outcome<bool> {
        Ok(false)
    }

    /// Passes the next member if it is hidden, or if only the reader's schema has it. Returns whether it did.
    fn skip_unsent_member(&mut self) -> Outcome<bool> {
        Ok(false)
    }

    /// The next object's type, if a union has several. A path may name it as if it were a key.
    fn branch_name(&self) -> Option<&str> {
        None
    }

    /// Whether the next object leaves out some fields of its schema, so that its keys do not show its type.
    fn is_partial(&self) -> bool {
        false
    }

    /// Why the next value cannot be read, if the reader's schema has no place for it.
    fn unresolved_error(&self) -> Option<&UnresolvedError> {
        None
    }
}
