//! Takes digits, marks and words from the text of a date or a time.

use std::ops::RangeInclusive;

use super::units::{NANO_DIGITS, nanos_per_tick};
use crate::number::digits::{parse_digits, split_digits};

/// The text that is still to be read. A method that does not find what it wants takes nothing.
#[derive(Clone, Copy)]
pub(super) struct Cursor<'a> {
    rest: &'a [u8],
}

impl<'a> Cursor<'a> {
    #[inline]
    pub(super) fn new(text: &'a [u8]) -> Self {
        Self { rest: text }
    }

    #[inline]
    pub(super) fn rest(self) -> &'a [u8] {
        self.rest
    }

    #[inline]
    pub(super) fn is_at_end(self) -> bool {
        self.rest.is_empty()
    }

    #[inline]
    pub(super) fn peek(self) -> Option<u8> {
        self.rest.first().copied()
    }

    #[inline]
    pub(super) fn skip_spaces(&mut self) {
        self.rest = self.rest.trim_ascii_start();
    }

    #[inline]
    pub(super) fn skip_to_end(&mut self) {
        self.rest = &[];
    }

    /// Takes the next byte if it is one of `marks`, and returns whether it was.
    #[inline]
    pub(super) fn eat_any(&mut self, marks: &[u8]) -> bool {
        match self.rest {
            [next, rest @ ..] if marks.contains(next) => {
                self.rest = rest;
                true
            }
            _ => false,
        }
    }

    /// Takes `word` if it is next, in any letter case, and returns whether it was.
    pub(super) fn eat_word(&mut self, word: &[u8]) -> bool {
        match self.rest.split_at_checked(word.len()) {
            Some((start, rest)) if start.eq_ignore_ascii_case(word) => {
                self.rest = rest;
                true
            }
            _ => false,
        }
    }

    /// Takes as many letters as there are.
    pub(super) fn take_letters(&mut self) -> &'a [u8] {
        let letters = self
            .rest
            .iter()
            .take_while(|byte| byte.is_ascii_alphabetic());
        let (word, rest) = self.rest.split_at(letters.count());
        self.rest = rest;
        word
    }

    /// Takes as many digits as there are.
    pub(super) fn take_digits(&mut self) -> &'a [u8] {
        let (digits, rest) = split_digits(self.rest);
        self.rest = rest;
        digits
    }

    /// Takes as many digits as `lengths` allows, and leaves any that follow.
    #[inline]
    pub(super) fn take_number(&mut self, lengths: RangeInclusive<usize>) -> Option<i64> {
        let candidates = self.rest.iter().take(*lengths.end());
        let length = candidates.take_while(|byte| byte.is_ascii_digit()).count();
        if length < *lengths.start() {
            return None;
        }
        let (digits, rest) = self.rest.split_at(length);
        self.rest = rest;
        parse_digits(digits)
    }

    /// Takes the digits after a second's point, as nanoseconds. Any after the ninth are dropped.
    #[inline]
    pub(super) fn take_nanos(&mut self) -> Option<u32> {
        let digits = self.take_digits();
        if digits.is_empty() {
            return None;
        }
        let kept = &digits[..digits.len().min(NANO_DIGITS.into())];
        let ticks = parse_digits(kept)? as u32;
        Some(ticks * nanos_per_tick(kept.len() as u8))
    }
}
