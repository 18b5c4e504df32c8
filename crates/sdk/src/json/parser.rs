//! Walks over the members of one JSON object.
//!
//! Everything here is inlined into the caller of `pick`. The keys are constants there, so comparing
//! one takes a few instructions.

use std::fmt;

use super::member::Member;
use super::scan::{self, ValueEnd};
use crate::bytes;

/// The text is not one JSON object.
pub(super) struct SyntaxError {
    /// The byte at which the unexpected or unfinished token starts.
    position: usize,
}

impl fmt::Display for SyntaxError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let position = self.position;
        write!(
            formatter,
            "it is not a JSON object, from byte {position} on"
        )
    }
}

pub(super) struct Parser<'a> {
    json: &'a str,
    /// The first byte that has not been consumed.
    position: usize,
}

impl<'a> Parser<'a> {
    #[inline(always)]
    pub(super) fn new(json: &'a str) -> Self {
        Self { json, position: 0 }
    }

    /// Reads the whole text as one object, and returns the member for each of `keys`.
    #[inline(always)]
    pub(super) fn read_object<const N: usize>(
        mut self,
        keys: [&str; N],
    ) -> Result<[Member<'a>; N], SyntaxError> {
        let mut members = [Member::NULL; N];

        self.require(b'{')?;
        if !self.accept(b'}') {
            loop {
                let key_index = self.read_key(&keys)?;
                self.require(b':')?;

                let end = self.find_value_end()?;
                if let Some(index) = key_index {
                    members[index] = self.member_until(end)?;
                }
                self.position = end.position;

                if !self.accept(b',') {
                    break;
                }
            }
            self.require(b'}')?;
        }

        if self.peek().is_some() {
            return Err(self.error());
        }
        Ok(members)
    }

    /// Consumes a key, and returns its index in `keys` if it is one of them.
    #[inline(always)]
    fn read_key<const N: usize>(&mut self, keys: &[&str; N]) -> Result<Option<usize>, SyntaxError> {
        if self.peek() != Some(b'"') {
            return Err(self.error());
        }
        let json = self.json.as_bytes();
        let end = scan::string_end(json, self.position).ok_or(self.error())?;

        let index = if end.is_plain_string {
            let found = &json[self.position + 1..end.position - 1];
            keys.iter()
                .position(|key| bytes::equal(key.as_bytes(), found))
        } else {
            let found = self.member_until(end)?.text().map_err(|_| self.error())?;
            keys.iter().position(|key| *key == found)
        };

        self.position = end.position;
        Ok(index)
    }

    /// Moves to the start of a value, and finds its end without consuming it.
    #[inline(always)]
    fn find_value_end(&mut self) -> Result<ValueEnd, SyntaxError> {
        let json = self.json.as_bytes();
        let end = match self.peek() {
            Some(b'"') => scan::string_end(json, self.position),
            Some(b'[' | b'{') => scan::container_end(json, self.position),
            Some(b'-' | b'0'..=b'9' | b't' | b'f' | b'n') => scan::literal_end(json, self.position),
            _ => None,
        };
        end.ok_or(self.error())
    }

    /// The value that starts at the current position.
    #[inline(always)]
    fn member_until(&self, end: ValueEnd) -> Result<Member<'a>, SyntaxError> {
        match self.json.get(self.position..end.position) {
            Some(json) => Ok(Member::new(json, end.is_plain_string)),
            None => Err(self.error()),
        }
    }

    /// Consumes `punctuation`, which must come next.
    #[inline(always)]
    fn require(&mut self, punctuation: u8) -> Result<(), SyntaxError> {
        if self.accept(punctuation) {
            Ok(())
        } else {
            Err(self.error())
        }
    }

    /// Consumes `punctuation` if it comes next, and says whether it did.
    #[inline(always)]
    fn accept(&mut self, punctuation: u8) -> bool {
        if self.peek() != Some(punctuation) {
            return false;
        }
        self.position += 1;
        true
    }

    /// Consumes any white space, and returns the byte after it.
    #[inline(always)]
    fn peek(&mut self) -> Option<u8> {
        let json = self.json.as_bytes();
        if *json.get(self.position)? <= b' ' {
            self.position = scan::white_space_end(json, self.position);
        }
        json.get(self.position).copied()
    }

    #[inline(always)]
    fn error(&self) -> SyntaxError {
        SyntaxError {
            position: self.position,
        }
    }
}
