//! A binary message as a flat list of tokens, from which the columns take what they want.

use weirhouse_types::{BigNumber, Builder, MemoryQuota, Value, ValueError, write_json_string};

use super::error::{DocumentError, UnresolvedError};
use super::source::{Mark, Source, ValueKind};
use crate::reject::Outcome;

/// The most tokens in one message, however large it is.
const MAX_TOKENS: usize = 1 << 23;
/// A message may have this many tokens, and [`TOKENS_PER_BYTE`] more for each of its bytes.
const BASE_TOKENS: usize = 65_536;
const TOKENS_PER_BYTE: usize = 256;
/// Room for this many saves a usual message from growing the tape step by step.
const USUAL_TOKENS: usize = 32;

/// An array is followed by its items, and an object by a key and a value for each member.
#[derive(Clone, Copy)]
pub(crate) enum Token<'a> {
    /// A single value, or an object's key.
    Value(Value<'a>),
    /// A number of nanoseconds, as a little-endian `i128`. Columns get it in seconds.
    Duration([u8; 16]),
    /// A key that only a column can ask for. An object's JSON text, and a Map, leave its member out.
    HiddenKey(&'a str),
    /// The key of a field that only the reader's schema has, and that so is no key of the message.
    ReaderKey(&'a str),
    /// The value of a field that is not set.
    Absent,
    /// A value that the reader's schema has no place for, with the reason. It fails only if a column takes it.
    Unresolved(&'a UnresolvedError),
    /// As `Unresolved`, for a null, which a Nullable column can still take.
    UnresolvedNull(&'a UnresolvedError),
    Array {
        /// The position after the last token inside.
        end: usize,
    },
    Object {
        /// As for an array, but narrow, so that a token is no larger than a value.
        end: u32,
        /// Whether fields that are not set are left out.
        is_partial: bool,
        /// The record's full name, where a union has several.
        branch: Option<&'a str>,
    },
}

const _: () = assert!(size_of::<Token<'_>>() == size_of::<Value<'_>>());

/// What a value's JSON text is for.
#[derive(Clone, Copy)]
enum JsonUse {
    Column,
    /// The rest of a row, which has only the writer's fields, and may make its buffer this large.
    Rest {
        max_bytes: usize,
    },
}

/// A format writes one value onto it, which is then read back as a [`Source`].
///
/// One tape serves all the values of a message, and limits their tokens in total. Some values take
/// no bytes, such as the items of an Avro array of nulls, so a few bytes could otherwise ask for
/// endless time and memory.
pub(crate) struct Tape<'a> {
    tokens: Vec<Token<'a>>,
    /// How many tokens the rest of the message may have, counting those in `tokens`.
    limit: usize,
    /// How many tokens fit in memory at once.
    capacity: usize,
    quota: MemoryQuota,
    /// The next token to be read.
    position: usize,
    /// The text of the last key that was not a string, such as a Protobuf map's number.
    key_text: Vec<u8>,
}

impl<'a> Tape<'a> {
    pub(crate) fn for_message(message_bytes: usize, quota: &MemoryQuota) -> Self {
        Self {
            tokens: Vec::new(),
            limit: raised_limit(BASE_TOKENS, message_bytes),
            capacity: quota.left() / size_of::<Token<'_>>(),
            quota: quota.clone(),
            position: 0,
            key_text: Vec::new(),
        }
    }

    /// A tape that can borrow from another part of the same message, and has what is left of the limit.
    pub(crate) fn for_next_part<'b>(self) -> Tape<'b> {
        Tape {
            tokens: Vec::new(),
            limit: self.tokens_left(),
            capacity: self.capacity,
            quota: self.quota,
            position: 0,
            key_text: self.key_text,
        }
    }

    /// Raises the limit for more bytes of the same message, such as an inflated block's.
    pub(crate) fn raise_limit(&mut self, more_bytes: usize) {
        self.limit = raised_limit(self.limit, more_bytes);
    }

    /// How many more tokens the message may have.
    #[inline]
    pub(crate) fn tokens_left(&self) -> usize {
        self.limit.saturating_sub(self.tokens.len())
    }

    /// Drops its tokens, and sets the limit back to an earlier result of [`Tape::tokens_left`].
    pub(crate) fn restore(&mut self, tokens_left: usize) {
        self.start_value();
        self.limit = tokens_left;
    }

    /// Drops the last value's tokens, which still count against the limit. Call it before each value.
    pub(crate) fn start_value(&mut self) {
        self.limit = self.tokens_left();
        self.tokens.clear();
        self.tokens.reserve(USUAL_TOKENS);
        self.position = 0;
    }

    #[inline]
    pub(crate) fn add(&mut self, token: Token<'a>) -> Outcome {
        if self.tokens.len() >= self.limit {
            return Err(too_many_values());
        }
        if self.tokens.len() == self.capacity {
            return Err(self.quota.exceed());
        }
        self.tokens.push(token);
        Ok(())
    }

    #[inline]
    pub(crate) fn add_value(&mut self, value: Value<'a>) -> Outcome {
        self.add(Token::Value(value))
    }

    #[inline]
    pub(crate) fn add_key(&mut self, name: &'a str) -> Outcome {
        self.add_value(Value::Text(name.as_bytes()))
    }

    /// Holds a place for an array or an object, and returns it. Add the content, and then close it.
    #[inline]
    pub(crate) fn open(&mut self) -> Outcome<usize> {
        let start = self.end();
        self.add(Token::Array { end: 0 })?;
        Ok(start)
    }

    #[inline]
    pub(crate) fn close_array(&mut self, start: usize) {
        self.tokens[start] = Token::Array { end: self.end() };
    }

    #[inline]
    pub(crate) fn close_object(&mut self, start: usize) {
        self.tokens[start] = Token::Object {
            end: self.end() as u32,
            is_partial: false,
            branch: None,
        };
    }

    /// The position of the next token that is added.
    #[inline]
    pub(crate) fn end(&self) -> usize {
        self.tokens.len()
    }

    /// Says which record of a union the object at `start` is.
    pub(crate) fn name_branch(&mut self, start: usize, name: &'a str) {
        if let Some(Token::Object { branch, .. }) = self.tokens.get_mut(start) {
            *branch = Some(name);
        }
    }

    /// Says that the object at `start` leaves out the fields that are not set.
    pub(crate) fn mark_partial(&mut self, start: usize) {
        if let Some(Token::Object { is_partial, .. }) = self.tokens.get_mut(start) {
            *is_partial = true;
        }
    }

    /// Drops the tokens from `start` on. They still count against the limit, since they took time.
    pub(crate) fn discard_from(&mut self, start: usize) {
        let discarded = self.tokens.len() - start;
        self.limit = self.limit.saturating_sub(discarded);
        self.tokens.truncate(start);
    }

    #[inline]
    fn take(&mut self) -> Token<'a> {
        let token = self.tokens[self.position];
        self.position += 1;
        token
    }

    /// Takes the next value, and appends it as JSON.
    fn write_json(&mut self, purpose: JsonUse, out: &mut Vec<u8>) -> Outcome {
        if let JsonUse::Rest { max_bytes } = purpose
            && out.len() > max_bytes
        {
            return Err(self.quota.exceed());
        }
        match self.take() {
            Token::Value(value) => value.write_json(out),
            Token::Duration(nanos) => as_seconds(&nanos).write_json(out),
            Token::HiddenKey(_)
            | Token::ReaderKey(_)
            | Token::Absent
            | Token::UnresolvedNull(_) => {
                Value::Null.write_json(out);
            }
            Token::Unresolved(error) => return Err(unresolved(error)),
            Token::Array { end } => self.write_items(end, purpose, out)?,
            Token::Object { end, branch, .. } => match branch {
                Some(name) => self.write_branch(name, end as usize, purpose, out)?,
                None => self.write_members(end as usize, purpose, out)?,
            },
        }
        Ok(())
    }

    fn write_items(&mut self, end: usize, purpose: JsonUse, out: &mut Vec<u8>) -> Outcome {
        out.push(b'[');
        while self.position < end {
            self.write_json(purpose, out)?;
            if self.position < end {
                out.push(b',');
            }
        }
        out.push(b']');
        Ok(())
    }

    /// As in Avro's own JSON, a union's record goes inside an object whose one key is its name.
    fn write_branch(
        &mut self,
        name: &str,
        end: usize,
        purpose: JsonUse,
        out: &mut Vec<u8>,
    ) -> Outcome {
        out.push(b'{');
        write_json_string(name.as_bytes(), out);
        out.push(b':');
        self.write_members(end, purpose, out)?;
        out.push(b'}');
        Ok(())
    }

    fn write_members(&mut self, end: usize, purpose: JsonUse, out: &mut Vec<u8>) -> Outcome {
        out.push(b'{');
        let start = out.len();
        while self.position < end {
            let is_left_out = match purpose {
                JsonUse::Column => self.skip_hidden_member()?,
                JsonUse::Rest { .. } => self.skip_unsent_member()?,
            };
            if is_left_out {
                continue;
            }
            if out.len() > start {
                out.push(b',');
            }
            write_json_string(self.key()?, out);
            out.push(b':');
            self.write_json(purpose, out)?;
        }
        out.push(b'}');
        Ok(())
    }
}

fn raised_limit(limit: usize, bytes: usize) -> usize {
    let earned = bytes.saturating_mul(TOKENS_PER_BYTE);
    limit.saturating_add(earned).min(MAX_TOKENS)
}

#[cold]
fn too_many_values() -> ValueError {
    ValueError::bad_message(DocumentError::TooManyValues { limit: MAX_TOKENS })
}

#[cold]
fn unresolved(error: &UnresolvedError) -> ValueError {
    ValueError::bad_message(error.clone())
}

fn as_seconds(nanos: &[u8; 16]) -> Value<'_> {
    Value::BigNumber(BigNumber {
        bytes: nanos,
        big_endian: false,
        signed: true,
        scale: 9,
    })
}

impl Source for Tape<'_> {
    /// The position after the last token of the array or object.
    type Frame = usize;

    #[inline]
    fn mark(&self) -> Mark {
        Mark {
            position: self.position,
            depth: 0,
        }
    }

    #[inline]
    fn go_to(&mut self, mark: Mark) {
        self.position = mark.position;
    }

    #[inline]
    fn peek(&mut self) -> Outcome<ValueKind> {
        Ok(match self.tokens[self.position] {
            Token::Value(Value::Text(_)) => ValueKind::Text,
            Token::Array { .. } => ValueKind::Array,
            Token::Object { .. } => ValueKind::Object,
            Token::Value(Value::Null) | Token::Absent => ValueKind::Null,
            _ => ValueKind::OtherScalar,
        })
    }

    #[inline]
    fn skip(&mut self) -> Outcome {
        self.position = self.enter()?;
        Ok(())
    }

    #[inline]
    fn push(&mut self, builder: &mut Builder) -> Outcome {
        match self.take() {
            Token::Value(value) => builder.push(value),
            Token::Duration(nanos) => builder.push(as_seconds(&nanos)),
            Token::Absent => builder.push_absent(),
            Token::UnresolvedNull(_) if builder.ty().is_nullable() => builder.push(Value::Null),
            Token::Unresolved(error) | Token::UnresolvedNull(error) => Err(unresolved(error)),
            Token::Array { .. }
            | Token::Object { .. }
            | Token::HiddenKey(_)
            | Token::ReaderKey(_) => {
                // `write_json` takes this token itself.
                self.position -= 1;
                let mut json = Vec::new();
                self.write_json(JsonUse::Column, &mut json)?;
                builder.push(Value::Json(&json))
            }
        }
    }

    fn copy_as_json(&mut self, out: &mut Vec<u8>, max_bytes: usize) -> Outcome {
        self.write_json(JsonUse::Rest { max_bytes }, out)
    }

    #[inline]
    fn text(&mut self) -> Outcome<&[u8]> {
        match self.take() {
            Token::Value(Value::Text(text)) => Ok(text),
            Token::HiddenKey(name) | Token::ReaderKey(name) => Ok(name.as_bytes()),
            Token::Value(other) => {
                self.key_text = other.text().into_owned();
                Ok(&self.key_text)
            }
            _ => Ok(&[]),
        }
    }

    /// It also takes a single value, which ends right after its token. `skip` relies on that.
    #[inline]
    fn enter(&mut self) -> Outcome<usize> {
        Ok(match self.take() {
            Token::Array { end } => end,
            Token::Object { end, .. } => end as usize,
            _ => self.position,
        })
    }

    #[inline]
    fn next_item(&mut self, end: &mut usize) -> Outcome<bool> {
        Ok(self.position < *end)
    }

    #[inline]
    fn next_member(&mut self, end: &mut usize) -> Outcome<bool> {
        self.next_item(end)
    }

    #[inline]
    fn key(&mut self) -> Outcome<&[u8]> {
        self.text()
    }

    #[inline]
    fn take_key_if(&mut self, name: &str, _json_prefix: &[u8]) -> bool {
        match self.tokens[self.position] {
            Token::Value(Value::Text(key)) if key == name.as_bytes() => {
                self.position += 1;
                true
            }
            _ => false,
        }
    }

    #[inline]
    fn skip_hidden_member(&mut self) -> Outcome<bool> {
        if !matches!(self.tokens[self.position], Token::HiddenKey(_)) {
            return Ok(false);
        }
        self.position += 1;
        self.skip()?;
        Ok(true)
    }

    fn skip_unsent_member(&mut self) -> Outcome<bool> {
        if !matches!(
            self.tokens[self.position],
            Token::HiddenKey(_) | Token::ReaderKey(_)
        ) {
            return Ok(false);
        }
        self.position += 1;
        self.skip()?;
        Ok(true)
    }

    #[inline]
    fn branch_name(&self) -> Option<&str> {
        match self.tokens[self.position] {
            Token::Object { branch, .. } => branch?.rsplit('.').next(),
            _ => None,
        }
    }

    fn is_partial(&self) -> bool {
        match self.tokens[self.position] {
            Token::Object { is_partial, .. } => is_partial,
            _ => false,
        }
    }

    fn unresolved_error(&self) -> Option<&UnresolvedError> {
        match self.tokens[self.position] {
            Token::Unresolved(error) | Token::UnresolvedNull(error) => Some(error),
            _ => None,
        }
    }
}
