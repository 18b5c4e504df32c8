//! What a structured format offers to the columns.

use weirhouse_types::{Builder, Refusal};

pub(crate) type Outcome<T = ()> = Result<T, Refusal>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Null,
    Text,
    OtherScalar,
    Array,
    Object,
}

/// A place to come back to.
#[derive(Clone, Copy)]
pub(crate) struct Mark {
    pub position: usize,
    pub depth: usize,
}

/// A document read from front to back.
pub(crate) trait Source {
    /// How far an array or an object has been read.
    type Frame;

    fn mark(&self) -> Mark;
    fn go_to(&mut self, mark: Mark);
    fn peek(&mut self) -> Outcome<Kind>;
    fn skip(&mut self) -> Outcome;
    /// Gives the next value to the builder whole: an array or an object as its JSON text.
    fn push(&mut self, builder: &mut Builder) -> Outcome;
    /// The next value, which is [`Kind::Text`].
    fn text(&mut self) -> Outcome<&[u8]>;
    fn enter(&mut self) -> Outcome<Self::Frame>;
    fn next_item(&mut self, frame: &mut Self::Frame) -> Outcome<bool>;
    fn next_member(&mut self, frame: &mut Self::Frame) -> Outcome<bool>;
    fn key(&mut self) -> Outcome<&[u8]>;
    /// A shortcut that takes the next key if it is this one. It may decline.
    fn eat_key(&mut self, name: &str, quoted: &[u8]) -> bool;

    /// Passes the next member, if it is one that only a column can ask for, such as the name of a oneof.
    fn skip_extra_member(&mut self) -> Outcome<bool> {
        Ok(false)
    }

    /// The next object's type, if a union has several. A path may name it as if it were a key.
    fn branch_name(&self) -> Option<&str> {
        None
    }

    /// Whether the next object leaves out some fields that its schema has, so that its keys do not show its type.
    fn is_partial(&self) -> bool {
        false
    }

    /// Why the next value cannot be read, if the reader's schema has no place for it.
    fn unresolved_reason(&self) -> Option<&str> {
        None
    }
}
