//! Reads JSON text in one pass, straight into the columns.
//!
//! It is our own because a general parser, which builds values that no column wants, costs five
//! times as much.

pub(crate) mod error;
pub(crate) mod members;
mod scan;
mod string;

use weirhouse_types::{Builder, Shape, Type, Value, ValueError, excerpt};

use self::error::{Expected, JsonError, JsonText};
use self::scan::Speed;
use self::string::StringError;
use super::source::{Mark, Source, ValueKind};
use crate::plain::is_plain_decoding;
use crate::reject::{Outcome, one_deeper};

/// How much of the text after a syntax error is shown.
const EXCERPT_BYTES: usize = 24;
/// Every number of this many digits fits an `i64`.
const SMALL_INTEGER_DIGITS: usize = 18;
/// The most room that is reserved ahead for a string with escapes.
const UNESCAPED_RESERVE: usize = 4096;

pub(crate) struct JsonReader<'a> {
    bytes: &'a [u8],
    /// The next byte to be read.
    position: usize,
    /// How many arrays and objects are open.
    depth: usize,
    speed: Speed,
    /// What an error calls this text.
    description: JsonText,
    /// The last string that had escapes.
    unescaped: Vec<u8>,
}

/// Where the text of a string is, once it has been read.
enum StringText<'a> {
    InMessage(&'a [u8]),
    /// It had escapes, and is in [`JsonReader::unescaped`].
    Unescaped,
}

impl<'a> JsonReader<'a> {
    #[inline]
    pub(crate) fn new(bytes: &'a [u8]) -> Self {
        let speed = if is_plain_decoding() {
            Speed::Plain
        } else {
            Speed::Quick
        };
        Self {
            bytes,
            position: 0,
            depth: 0,
            speed,
            description: JsonText::Message,
            unescaped: Vec::new(),
        }
    }

    /// For JSON that a string holds. Its errors say so, since their positions count from that string.
    pub(crate) fn inside_string(bytes: &'a [u8]) -> Self {
        Self {
            description: JsonText::InsideString,
            ..Self::new(bytes)
        }
    }

    /// How many bytes have been read.
    pub(crate) fn position(&self) -> usize {
        self.position
    }

    /// Passes white space, and shows the byte after it.
    #[inline(always)]
    pub(crate) fn peek_byte(&mut self) -> Option<u8> {
        loop {
            let byte = *self.bytes.get(self.position)?;
            // The first test alone settles nearly every byte.
            if byte > b' ' || !matches!(byte, b' ' | b'\n' | b'\r' | b'\t') {
                return Some(byte);
            }
            self.position += 1;
        }
    }

    /// Refuses anything but white space after what has been read.
    pub(crate) fn expect_end(&mut self) -> Outcome {
        match self.peek_byte() {
            Some(_) => Err(self.expected(Expected::End)),
            None => Ok(()),
        }
    }

    /// Has `take_value` take each value of a text that holds several.
    ///
    /// They are the items of one array, or else values in a row, with or without commas between them.
    #[inline]
    pub(crate) fn read_sequence(
        &mut self,
        mut take_value: impl FnMut(&mut Self) -> Outcome,
    ) -> Outcome {
        if self.peek_byte() == Some(b'[') {
            let mut frame = self.enter()?;
            while self.next_item(&mut frame)? {
                take_value(self)?;
            }
            return self.expect_end();
        }

        while self.peek_byte().is_some() {
            take_value(self)?;
            if self.peek_byte() == Some(b',') {
                self.position += 1;
            }
        }
        Ok(())
    }

    /// Takes the next value, and gives it as it is written.
    pub(crate) fn take_verbatim(&mut self) -> Outcome<&'a [u8]> {
        // The white space before it is no part of it.
        self.peek_byte();
        let start = self.position;
        self.skip()?;
        Ok(&self.bytes[start..self.position])
    }

    /// A syntax error at the next byte.
    #[cold]
    pub(crate) fn expected(&self, wanted: Expected) -> ValueError {
        self.expected_at(self.position, wanted)
    }

    #[cold]
    fn expected_at(&self, position: usize, wanted: Expected) -> ValueError {
        let rest = self.bytes.get(position..).unwrap_or_default();
        let found = if rest.is_empty() {
            None
        } else {
            Some(excerpt(&rest[..rest.len().min(EXCERPT_BYTES)]))
        };
        ValueError::bad_message(JsonError::Syntax {
            text: self.description,
            position,
            expected: wanted,
            found,
        })
    }

    #[cold]
    fn invalid_string(&self, error: StringError) -> ValueError {
        match error {
            StringError::Unclosed => self.expected_at(self.bytes.len(), Expected::ClosingQuote),
            StringError::UnknownEscape { position } => self.expected_at(position, Expected::Escape),
        }
    }

    /// Takes these bytes if they are next, and returns whether they were.
    #[inline(always)]
    fn take_if(&mut self, wanted: &[u8]) -> bool {
        let is_next = scan::starts_with(&self.bytes[self.position..], wanted);
        if is_next {
            self.position += wanted.len();
        }
        is_next
    }

    /// Takes a number, `true`, `false`, `null`, NaN or an infinity. It passes no white space first.
    #[inline(always)]
    pub(crate) fn take_literal(&mut self) -> Outcome<Value<'a>> {
        let is_negative = self.bytes.get(self.position) == Some(&b'-');
        let first_digit = self.position + usize::from(is_negative);
        if self.bytes.get(first_digit).is_some_and(u8::is_ascii_digit) {
            self.take_number(first_digit)
        } else if self.take_if(b"null") {
            Ok(Value::Null)
        } else if self.take_if(b"true") {
            Ok(Value::Bool(true))
        } else if self.take_if(b"false") {
            Ok(Value::Bool(false))
        } else {
            self.take_non_finite_number()
        }
    }

    /// Takes the number that is next, whose first digit is at `first_digit`. The column parses its text.
    #[inline(always)]
    fn take_number(&mut self, first_digit: usize) -> Outcome<Value<'a>> {
        let bytes = self.bytes;
        let mut end = if bytes[first_digit] == b'0' {
            first_digit + 1
        } else {
            self.end_of_digits(first_digit)?
        };
        if bytes.get(end) == Some(&b'.') {
            end = self.end_of_digits(end + 1)?;
        }
        if matches!(bytes.get(end), Some(b'e' | b'E')) {
            let has_sign = matches!(bytes.get(end + 1), Some(b'+' | b'-'));
            end = self.end_of_digits(end + 1 + usize::from(has_sign))?;
        }

        let text = &bytes[self.position..end];
        self.position = end;
        Ok(Value::Number(text))
    }

    /// The position after the digits at `start`, of which there must be one.
    #[inline(always)]
    fn end_of_digits(&self, start: usize) -> Outcome<usize> {
        let rest = self.bytes[start..].iter();
        let count = rest.take_while(|byte| byte.is_ascii_digit()).count();
        if count == 0 {
            return Err(self.expected_at(start, Expected::Digit));
        }
        Ok(start + count)
    }

    /// A shortcut that takes a short whole number, whose first digit is next. It reads the digits
    /// once, and not a second time for the column. It declines near the end of the text.
    #[inline(always)]
    fn take_small_integer(&mut self) -> Option<i64> {
        let rest = &self.bytes[self.position..];
        let window = rest.first_chunk::<{ SMALL_INTEGER_DIGITS + 1 }>()?;
        let mut number = 0;
        for (digits, byte) in window.iter().enumerate() {
            match byte {
                b'0'..=b'9' if digits < SMALL_INTEGER_DIGITS => {
                    number = number * 10 + i64::from(byte - b'0');
                }
                b'0'..=b'9' | b'.' | b'e' | b'E' => return None,
                _ => {
                    self.position += digits;
                    return Some(number);
                }
            }
        }
        None
    }

    /// JSON has no such numbers, and Python, Go and ClickHouse each spell them in their own way.
    #[cold]
    fn take_non_finite_number(&mut self) -> Outcome<Value<'a>> {
        let rest = &self.bytes[self.position..];
        let sign_length = usize::from(matches!(rest.first(), Some(b'+' | b'-')));
        for word in ["infinity", "inf", "nan"] {
            let length = sign_length + word.len();
            let found = rest.get(sign_length..length);
            if found.is_some_and(|found| found.eq_ignore_ascii_case(word.as_bytes())) {
                self.position += length;
                return Ok(Value::Number(&rest[..length]));
            }
        }
        Err(self.expected(Expected::Value))
    }

    /// Takes the comma before the next item or member, or else the bracket `close`. Returns whether
    /// there is another.
    #[inline(always)]
    fn next_element(&mut self, is_at_start: &mut bool, close: u8) -> Outcome<bool> {
        let is_first = std::mem::replace(is_at_start, false);
        match self.peek_byte() {
            Some(b',') if !is_first => {
                self.position += 1;
                Ok(true)
            }
            Some(byte) if byte == close => {
                self.position += 1;
                self.depth -= 1;
                Ok(false)
            }
            _ if is_first => Ok(true),
            _ if close == b']' => Err(self.expected(Expected::CommaOrArrayEnd)),
            _ => Err(self.expected(Expected::CommaOrObjectEnd)),
        }
    }

    #[inline(always)]
    fn expect_key(&mut self) -> Outcome {
        if self.peek_byte() != Some(b'"') {
            return Err(self.expected(Expected::Key));
        }
        Ok(())
    }

    #[inline(always)]
    fn take_colon(&mut self) -> Outcome {
        if self.peek_byte() != Some(b':') {
            return Err(self.expected(Expected::Colon));
        }
        self.position += 1;
        Ok(())
    }

    /// Takes the string whose opening quote is next, as do `copy_string`, `skip_string` and `push_string`.
    #[inline(always)]
    fn take_string(&mut self) -> Outcome<StringText<'a>> {
        let start = self.position + 1;
        if let Some(end) = string::end_without_escapes(self.bytes, start, self.speed) {
            self.position = end + 1;
            return Ok(StringText::InMessage(&self.bytes[start..end]));
        }

        let mut text = std::mem::take(&mut self.unescaped);
        text.clear();
        text.reserve(UNESCAPED_RESERVE.min(self.bytes.len() - self.position));
        self.copy_string(&mut text)?;
        self.unescaped = text;
        Ok(StringText::Unescaped)
    }

    #[inline]
    fn copy_string(&mut self, out: &mut Vec<u8>) -> Outcome {
        let closing_quote = string::copy(self.bytes, self.position + 1, out, self.speed)
            .map_err(|error| self.invalid_string(error))?;
        self.position = closing_quote + 1;
        Ok(())
    }

    #[inline]
    fn skip_string(&mut self) -> Outcome {
        let closing_quote = string::skip(self.bytes, self.position + 1, self.speed)
            .map_err(|error| self.invalid_string(error))?;
        self.position = closing_quote + 1;
        Ok(())
    }

    /// Copies the string from the message into a String column, with no buffer between them.
    #[inline(always)]
    fn push_string(&mut self, builder: &mut Builder) -> Outcome {
        let start = self.position + 1;
        match string::short_without_escapes(self.bytes, start, self.speed) {
            Some((length, chunk)) => {
                self.position = start + length + 1;
                builder.push_text_at_start(length, chunk)
            }
            None => builder.push_with(|out| self.copy_string(out)),
        }
    }

    #[inline(always)]
    fn text_of(&self, string: StringText<'a>) -> &[u8] {
        match string {
            StringText::InMessage(text) => text,
            StringText::Unescaped => &self.unescaped,
        }
    }

    /// Passes the array or object whose bracket `open` is next.
    fn skip_nested(&mut self, open: u8) -> Outcome {
        let is_object = open == b'{';
        let close = if is_object { b'}' } else { b']' };
        let mut frame = self.enter()?;
        while self.next_element(&mut frame, close)? {
            if is_object {
                self.expect_key()?;
                self.skip_string()?;
                self.take_colon()?;
            }
            self.skip()?;
        }
        Ok(())
    }
}

impl Source for JsonReader<'_> {
    /// Whether nothing has been read of the array or object yet.
    type Frame = bool;

    #[inline]
    fn mark(&self) -> Mark {
        Mark {
            position: self.position,
            depth: self.depth,
        }
    }

    #[inline]
    fn go_to(&mut self, mark: Mark) {
        self.position = mark.position;
        self.depth = mark.depth;
    }

    #[inline(always)]
    fn peek(&mut self) -> Outcome<ValueKind> {
        Ok(match self.peek_byte() {
            Some(b'"') => ValueKind::Text,
            Some(b'[') => ValueKind::Array,
            Some(b'{') => ValueKind::Object,
            // The second letter tells `null` from `nan`.
            Some(b'n') if self.bytes.get(self.position + 1) == Some(&b'u') => ValueKind::Null,
            _ => ValueKind::OtherScalar,
        })
    }

    #[inline]
    fn skip(&mut self) -> Outcome {
        match self.peek_byte() {
            Some(b'"') => self.skip_string(),
            Some(open @ (b'[' | b'{')) => self.skip_nested(open),
            _ => {
                self.take_literal()?;
                Ok(())
            }
        }
    }

    #[inline(always)]
    fn push(&mut self, builder: &mut Builder) -> Outcome {
        match (self.peek_byte(), builder.shape()) {
            (Some(b'"'), Shape::String) => self.push_string(builder),
            (Some(b'1'..=b'9'), _)
                if self.speed == Speed::Quick
                    && builder.takes_integers()
                    && let Some(number) = self.take_small_integer() =>
            {
                builder.push(Value::Int(number))
            }
            (Some(b'"'), Shape::Textual) if matches!(builder.ty().bare(), Type::Json(_)) => {
                let found = excerpt(self.text()?);
                Err(ValueError::bad_shape(
                    builder.ty(),
                    found,
                    JsonError::StringForObject,
                ))
            }
            (Some(b'"'), _) => builder.push(Value::Text(self.text()?)),
            (Some(open @ (b'[' | b'{')), _) => {
                let start = self.position;
                self.skip_nested(open)?;
                builder.push(Value::Json(&self.bytes[start..self.position]))
            }
            (Some(b'0'..=b'9'), _) => builder.push(self.take_number(self.position)?),
            _ => builder.push(self.take_literal()?),
        }
    }

    fn copy_as_json(&mut self, out: &mut Vec<u8>, _max_bytes: usize) -> Outcome {
        out.extend_from_slice(self.take_verbatim()?);
        Ok(())
    }

    #[inline(always)]
    fn text(&mut self) -> Outcome<&[u8]> {
        let string = self.take_string()?;
        Ok(self.text_of(string))
    }

    #[inline(always)]
    fn enter(&mut self) -> Outcome<bool> {
        self.depth = one_deeper(self.depth)?;
        self.position += 1;
        Ok(true)
    }

    #[inline(always)]
    fn next_item(&mut self, is_at_start: &mut bool) -> Outcome<bool> {
        self.next_element(is_at_start, b']')
    }

    #[inline(always)]
    fn next_member(&mut self, is_at_start: &mut bool) -> Outcome<bool> {
        self.next_element(is_at_start, b'}')
    }

    #[inline]
    fn key(&mut self) -> Outcome<&[u8]> {
        self.expect_key()?;
        let key = self.take_string()?;
        self.take_colon()?;
        Ok(self.text_of(key))
    }

    #[inline(always)]
    fn take_key_if(&mut self, _name: &str, json_prefix: &[u8]) -> bool {
        self.speed == Speed::Quick
            && self.peek_byte().is_some()
            && !json_prefix.is_empty()
            && self.take_if(json_prefix)
    }
}
