//! A binary message as a flat list of tokens, from which the columns take what they want.

use weirhouse_types::{Allowance, Builder, Refusal, Value, Wide, write_json_string};

use crate::source::{Kind, Mark, Outcome, Source};

/// The most values in one message. It bounds the memory that a small message can ask for.
const MAX_TOKENS: usize = 1 << 23;
/// Room for this many saves a usual message from growing the tape step by step.
const USUAL_TOKENS: usize = 32;

#[derive(Clone, Copy)]
pub(crate) enum Token<'a> {
    /// A value, or an object's key.
    Value(Value<'a>),
    /// Seconds, in nanoseconds.
    Duration([u8; 16]),
    /// A key that only a column can ask for. An object's JSON text, and a Map, leave it and its value out.
    ExtraKey(&'a str),
    /// The value of a field that is not set.
    Absent,
    /// A value that the reader's schema has no place for, with the reason. It fails only if a column takes it.
    Unresolved(&'a str),
    /// As `Unresolved`, for a null, which a Nullable column can still take.
    UnresolvedNull(&'a str),
    /// `end` is the position after the last token inside.
    Array { end: usize },
    Object {
        /// It is narrow so that a token takes no more than a value.
        end: u32,
        /// Whether fields that are not set are left out.
        is_partial: bool,
        /// The record's full name, where a union has several.
        branch: Option<&'a str>,
    },
}

const _: () = assert!(size_of::<Token<'_>>() == size_of::<Value<'_>>());

pub(crate) struct Tape<'a> {
    tokens: Vec<Token<'a>>,
    /// The tokens that the rest of the message may have.
    limit: usize,
    /// The tokens that fit in memory at once.
    capacity: usize,
    allowance: Allowance,
    at: usize,
    key: Vec<u8>,
}

impl<'a> Tape<'a> {
    /// A tape for a message of this size. Values that take no bytes cannot make it grow without bound.
    pub fn for_message(bytes: usize, allowance: &Allowance) -> Self {
        Self {
            tokens: Vec::new(),
            limit: (65_536 + bytes.saturating_mul(256)).min(MAX_TOKENS),
            capacity: allowance.left() / size_of::<Token<'_>>(),
            allowance: allowance.clone(),
            at: 0,
            key: Vec::new(),
        }
    }

    /// A tape for the next part of the same message, which has only the tokens that this one left.
    pub fn for_next_part<'b>(mut self) -> Tape<'b> {
        self.clear();
        Tape {
            tokens: Vec::new(),
            limit: self.limit,
            capacity: self.capacity,
            allowance: self.allowance,
            at: 0,
            key: self.key,
        }
    }

    /// Raises the limit for more bytes of the same message, such as an inflated block's.
    pub fn extend(&mut self, bytes: usize) {
        self.limit = self
            .limit
            .saturating_add(bytes.saturating_mul(256))
            .min(MAX_TOKENS);
    }

    /// How many more tokens the message may have.
    #[inline]
    pub fn tokens_left(&self) -> usize {
        self.limit.saturating_sub(self.tokens.len())
    }

    /// Drops its tokens, and forgets that those since [`Tape::tokens_left`] were ever added.
    pub fn restore(&mut self, tokens_left: usize) {
        self.clear();
        self.limit = tokens_left;
    }

    /// Starts the next value of the same message. Call it before the first, too.
    pub fn clear(&mut self) {
        self.limit = self.tokens_left();
        self.tokens.clear();
        self.tokens.reserve(USUAL_TOKENS);
        self.at = 0;
    }

    #[inline]
    pub fn add(&mut self, token: Token<'a>) -> Outcome<usize> {
        if self.tokens.len() >= self.limit {
            let cause = format!(
                "it holds more values than its size allows, or over {MAX_TOKENS}; split it at the producer"
            );
            return Err(Refusal::new(cause));
        }
        if self.tokens.len() == self.capacity {
            return Err(self.allowance.exceed());
        }
        self.tokens.push(token);
        Ok(self.tokens.len() - 1)
    }

    #[inline]
    pub fn value(&mut self, value: Value<'a>) -> Outcome {
        self.add(Token::Value(value)).map(drop)
    }

    /// Adds an array or an object, whose content `inside` adds.
    #[inline]
    pub fn nest(&mut self, kind: Kind, inside: impl FnOnce(&mut Self) -> Outcome) -> Outcome {
        let start = self.add(Token::Array { end: 0 })?;
        inside(self)?;
        let end = self.tokens.len();
        self.tokens[start] = if kind == Kind::Array {
            Token::Array { end }
        } else {
            Token::Object {
                end: end as u32,
                is_partial: false,
                branch: None,
            }
        };
        Ok(())
    }

    /// The position of the next token that is added.
    pub fn end(&self) -> usize {
        self.tokens.len()
    }

    pub fn name_branch(&mut self, position: usize, name: &'a str) {
        if let Some(Token::Object { branch, .. }) = self.tokens.get_mut(position) {
            *branch = Some(name);
        }
    }

    pub fn mark_partial(&mut self, position: usize) {
        if let Some(Token::Object { is_partial, .. }) = self.tokens.get_mut(position) {
            *is_partial = true;
        }
    }

    /// Drops the tokens from this position on. They still count against the limit, since they took time.
    pub fn discard_from(&mut self, position: usize) {
        self.limit = self.limit.saturating_sub(self.tokens.len() - position);
        self.tokens.truncate(position);
    }

    #[inline]
    fn take(&mut self) -> Token<'a> {
        self.at += 1;
        self.tokens[self.at - 1]
    }

    fn write_json(&mut self, out: &mut Vec<u8>) -> Outcome {
        match self.take() {
            Token::Value(value) => value.write_json(out),
            Token::Duration(bytes) => duration(&bytes).write_json(out),
            Token::ExtraKey(_) | Token::Absent | Token::UnresolvedNull(_) => {
                Value::Null.write_json(out)
            }
            Token::Unresolved(reason) => return Err(Refusal::new(reason)),
            Token::Array { end } => self.write_items(end, out)?,
            Token::Object {
                end, branch: None, ..
            } => self.write_members(end as usize, out)?,
            // As in Avro's own JSON.
            Token::Object {
                end,
                branch: Some(name),
                ..
            } => {
                out.push(b'{');
                write_json_string(name.as_bytes(), out);
                out.push(b':');
                self.write_members(end as usize, out)?;
                out.push(b'}');
            }
        }
        Ok(())
    }

    fn write_items(&mut self, end: usize, out: &mut Vec<u8>) -> Outcome {
        out.push(b'[');
        while self.at < end {
            self.write_json(out)?;
            if self.at < end {
                out.push(b',');
            }
        }
        out.push(b']');
        Ok(())
    }

    fn write_members(&mut self, end: usize, out: &mut Vec<u8>) -> Outcome {
        out.push(b'{');
        let start = out.len();
        while self.at < end {
            if self.skip_extra_member()? {
                continue;
            }
            if out.len() > start {
                out.push(b',');
            }
            write_json_string(self.key()?, out);
            out.push(b':');
            self.write_json(out)?;
        }
        out.push(b'}');
        Ok(())
    }
}

fn duration(bytes: &[u8; 16]) -> Value<'_> {
    Value::Wide(Wide {
        bytes,
        big_endian: false,
        signed: true,
        scale: 9,
    })
}

impl Source for Tape<'_> {
    /// Where it ends.
    type Frame = usize;

    #[inline]
    fn mark(&self) -> Mark {
        Mark {
            position: self.at,
            depth: 0,
        }
    }

    #[inline]
    fn go_to(&mut self, mark: Mark) {
        self.at = mark.position;
    }

    #[inline]
    fn peek(&mut self) -> Outcome<Kind> {
        Ok(match self.tokens[self.at] {
            Token::Value(Value::Text(_)) => Kind::Text,
            Token::Array { .. } => Kind::Array,
            Token::Object { .. } => Kind::Object,
            Token::Value(Value::Null) | Token::Absent => Kind::Null,
            _ => Kind::OtherScalar,
        })
    }

    #[inline]
    fn skip(&mut self) -> Outcome {
        self.at = self.enter()?;
        Ok(())
    }

    #[inline]
    fn push(&mut self, builder: &mut Builder) -> Outcome {
        match self.take() {
            Token::Value(value) => builder.push(value),
            Token::Duration(bytes) => builder.push(duration(&bytes)),
            Token::Absent => builder.push_absent(),
            Token::UnresolvedNull(_) if builder.ty().is_nullable() => builder.push(Value::Null),
            Token::Unresolved(reason) | Token::UnresolvedNull(reason) => Err(Refusal::new(reason)),
            _ => {
                let mut json = Vec::new();
                self.at -= 1;
                self.write_json(&mut json)?;
                builder.push(Value::Json(&json))
            }
        }
    }

    #[inline]
    fn text(&mut self) -> Outcome<&[u8]> {
        match self.take() {
            Token::Value(Value::Text(text)) => return Ok(text),
            Token::ExtraKey(name) => return Ok(name.as_bytes()),
            Token::Value(other) => self.key = other.text().into_owned(),
            _ => self.key.clear(),
        }
        Ok(&self.key)
    }

    #[inline]
    fn enter(&mut self) -> Outcome<usize> {
        Ok(match self.take() {
            Token::Array { end } => end,
            Token::Object { end, .. } => end as usize,
            _ => self.at,
        })
    }

    #[inline]
    fn next_item(&mut self, end: &mut usize) -> Outcome<bool> {
        Ok(self.at < *end)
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
    fn eat_key(&mut self, name: &str, _: &[u8]) -> bool {
        let found = matches!(self.tokens[self.at], Token::Value(Value::Text(key)) if key == name.as_bytes());
        self.at += usize::from(found);
        found
    }

    #[inline]
    fn skip_extra_member(&mut self) -> Outcome<bool> {
        if !matches!(self.tokens[self.at], Token::ExtraKey(_)) {
            return Ok(false);
        }
        self.at += 1;
        self.skip()?;
        Ok(true)
    }

    #[inline]
    fn branch_name(&self) -> Option<&str> {
        match self.tokens[self.at] {
            Token::Object { branch, .. } => branch?.rsplit('.').next(),
            _ => None,
        }
    }

    fn is_partial(&self) -> bool {
        matches!(
            self.tokens[self.at],
            Token::Object {
                is_partial: true,
                ..
            }
        )
    }

    fn unresolved_reason(&self) -> Option<&str> {
        match self.tokens[self.at] {
            Token::Unresolved(reason) | Token::UnresolvedNull(reason) => Some(reason),
            _ => None,
        }
    }
}
