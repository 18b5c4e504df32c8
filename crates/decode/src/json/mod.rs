//! JSON, read in one pass straight into the columns. It is our own because a general parser, which
//! builds values that no column wants, costs five times as much.

mod scan;
mod string;

use weirhouse_types::{Builder, Refusal, Shape, Type, Value, excerpt};

use crate::direct::is_plain_decoding;
use crate::format::{Rows, strip_bom};
use crate::source::{Kind, Mark, Outcome, Source};
use crate::spec::MAX_DEPTH;

/// Reads one object, objects in a row, or one array of objects. A key may also be one number or string.
pub(crate) fn decode(bytes: &[u8], rows: &mut Rows<'_>) -> Outcome {
    let mut json = Json::new(strip_bom(bytes)?);
    if rows.envelope.is_key && json.byte().is_some_and(|byte| !matches!(byte, b'{' | b'[')) {
        rows.fill(&mut json)?;
        return json.end();
    }
    let mut object = |json: &mut Json<'_>| match json.byte() {
        Some(b'{') => rows.fill(json),
        Some(0) if json.at == 0 && bytes.len() > 5 => Err(Refusal::new(
            "it is not JSON, and starts like a schema registry's header; set `registry` and `format`",
        )),
        _ => Err(json.expected("an object")),
    };
    if json.byte() == Some(b'[') {
        let mut frame = json.enter()?;
        while json.next_item(&mut frame)? {
            object(&mut json)?;
        }
        return json.end();
    }
    while json.byte().is_some() {
        object(&mut json)?;
        json.eat_comma();
    }
    Ok(())
}

pub(crate) struct Json<'a> {
    bytes: &'a [u8],
    at: usize,
    depth: usize,
    /// Only tests turn off SIMD and the other shortcuts.
    is_quick: bool,
    /// What an error calls this text.
    what: &'static str,
    unescaped: Vec<u8>,
}

impl<'a> Json<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self {
            bytes,
            at: 0,
            depth: 0,
            is_quick: !is_plain_decoding(),
            what: "JSON",
            unescaped: Vec::new(),
        }
    }

    pub fn inside_string(bytes: &'a [u8]) -> Self {
        Self {
            what: "JSON inside a string",
            ..Self::new(bytes)
        }
    }

    /// The bytes that have been read.
    pub fn position(&self) -> usize {
        self.at
    }

    /// Takes a comma, if one is next.
    pub fn eat_comma(&mut self) {
        if self.byte() == Some(b',') {
            self.at += 1;
        }
    }

    #[cold]
    fn expected_at(&self, at: usize, what: &str) -> Refusal {
        let found = match self.bytes.get(at..) {
            Some(rest @ [_, ..]) => excerpt(&rest[..rest.len().min(24)]),
            _ => "the end".into(),
        };
        Refusal::new(format!(
            "invalid {} at byte {at}: expected {what}, found {found}; mend it at the producer",
            self.what
        ))
    }

    #[cold]
    fn expected(&self, what: &str) -> Refusal {
        self.expected_at(self.at, what)
    }

    /// The next byte that is not white space.
    #[inline(always)]
    pub fn byte(&mut self) -> Option<u8> {
        loop {
            let byte = *self.bytes.get(self.at)?;
            if byte > b' ' || !matches!(byte, b' ' | b'\n' | b'\r' | b'\t') {
                return Some(byte);
            }
            self.at += 1;
        }
    }

    pub fn end(&mut self) -> Outcome {
        self.byte()
            .map_or(Ok(()), |_| Err(self.expected("the end")))
    }

    #[inline(always)]
    fn eat(&mut self, text: &[u8]) -> bool {
        let found = scan::starts_with(&self.bytes[self.at..], text);
        self.at += if found { text.len() } else { 0 };
        found
    }

    #[inline(always)]
    fn digits(&self, start: usize) -> Outcome<usize> {
        match self.bytes[start..]
            .iter()
            .take_while(|byte| byte.is_ascii_digit())
            .count()
        {
            0 => Err(self.expected_at(
                start,
                if start == self.at {
                    "a value"
                } else {
                    "a digit"
                },
            )),
            count => Ok(start + count),
        }
    }

    /// A number, `true`, `false` or `null`; and NaN and the infinities.
    #[inline(always)]
    pub fn literal(&mut self) -> Outcome<Value<'a>> {
        let (bytes, start) = (self.bytes, self.at);
        let first = start + usize::from(bytes.get(start) == Some(&b'-'));
        if !bytes.get(first).is_some_and(u8::is_ascii_digit) {
            return match () {
                () if self.eat(b"null") => Ok(Value::Null),
                () if self.eat(b"true") => Ok(Value::Bool(true)),
                () if self.eat(b"false") => Ok(Value::Bool(false)),
                () => self.not_finite(),
            };
        }
        Ok(Value::Number(self.number(first)?))
    }

    /// Takes the number that starts here, whose first digit is at `first`.
    #[inline(always)]
    fn number(&mut self, first: usize) -> Outcome<&'a [u8]> {
        let bytes = self.bytes;
        let start = self.at;
        let mut end = if bytes[first] == b'0' {
            first + 1
        } else {
            self.digits(first)?
        };
        if bytes.get(end) == Some(&b'.') {
            end = self.digits(end + 1)?;
        }
        if matches!(bytes.get(end), Some(b'e' | b'E')) {
            end = self
                .digits(end + 1 + usize::from(matches!(bytes.get(end + 1), Some(b'+' | b'-'))))?;
        }
        self.at = end;
        Ok(&bytes[start..end])
    }

    /// Takes a whole number of up to 18 digits, the first of which is next. It reads them once, and not a second time
    /// for the column.
    #[inline(always)]
    fn small_positive_integer(&mut self) -> Option<i64> {
        let mut number = 0;
        for (len, byte) in self.bytes[self.at..]
            .first_chunk::<19>()?
            .iter()
            .enumerate()
        {
            match byte {
                b'0'..=b'9' if len < 18 => number = number * 10 + i64::from(byte - b'0'),
                b'0'..=b'9' | b'.' | b'e' | b'E' => return None,
                _ => {
                    self.at += len;
                    return Some(number);
                }
            }
        }
        None
    }

    /// JSON has no such numbers, and Python, Go and ClickHouse each spell them in their own way.
    #[cold]
    fn not_finite(&mut self) -> Outcome<Value<'a>> {
        let rest = &self.bytes[self.at..];
        let sign_length = usize::from(matches!(rest.first(), Some(b'+' | b'-')));
        for word in ["infinity", "inf", "nan"] {
            let length = sign_length + word.len();
            let found = rest.get(sign_length..length);
            if found.is_some_and(|found| found.eq_ignore_ascii_case(word.as_bytes())) {
                self.at += length;
                return Ok(Value::Number(&rest[..length]));
            }
        }
        Err(self.expected("a value"))
    }

    #[inline(always)]
    fn next(&mut self, first: &mut bool, close: u8) -> Outcome<bool> {
        match (self.byte(), std::mem::take(first)) {
            (Some(b','), false) => self.at += 1,
            (Some(byte), _) if byte == close => {
                self.at += 1;
                self.depth -= 1;
                return Ok(false);
            }
            (_, true) => {}
            _ => {
                return Err(self.expected(if close == b']' {
                    "',' or ']'"
                } else {
                    "',' or '}'"
                }));
            }
        }
        Ok(true)
    }

    #[inline(always)]
    fn expect_key(&mut self) -> Outcome {
        if self.byte() == Some(b'"') {
            Ok(())
        } else {
            Err(self.expected("a key in double quotes"))
        }
    }

    #[inline(always)]
    fn colon(&mut self) -> Outcome {
        if self.byte() != Some(b':') {
            return Err(self.expected("':'"));
        }
        self.at += 1;
        Ok(())
    }

    /// The string that starts here, or `None` if it had escapes and is in `unescaped`.
    #[inline(always)]
    fn string(&mut self) -> Outcome<Option<&'a [u8]>> {
        if let Some(plain) = self.plain_string() {
            return Ok(Some(plain));
        }
        let mut text = std::mem::take(&mut self.unescaped);
        text.clear();
        text.reserve((self.bytes.len() - self.at).min(4096));
        self.copy_string(&mut text)?;
        self.unescaped = text;
        Ok(None)
    }

    fn skip_nested(&mut self, open: u8) -> Outcome {
        let mut first = self.enter()?;
        while self.next(&mut first, if open == b'[' { b']' } else { b'}' })? {
            if open == b'{' {
                self.expect_key()?;
                self.skip_string()?;
                self.colon()?;
            }
            self.skip()?;
        }
        Ok(())
    }
}

impl Source for Json<'_> {
    /// Whether nothing has been read of it yet.
    type Frame = bool;

    #[inline]
    fn mark(&self) -> Mark {
        Mark {
            position: self.at,
            depth: self.depth,
        }
    }

    #[inline]
    fn go_to(&mut self, mark: Mark) {
        self.at = mark.position;
        self.depth = mark.depth;
    }

    #[inline(always)]
    fn peek(&mut self) -> Outcome<Kind> {
        Ok(match self.byte() {
            Some(b'"') => Kind::Text,
            Some(b'[') => Kind::Array,
            Some(b'{') => Kind::Object,
            Some(b'n') if self.bytes.get(self.at + 1) == Some(&b'u') => Kind::Null,
            _ => Kind::OtherScalar,
        })
    }

    #[inline]
    fn skip(&mut self) -> Outcome {
        match self.byte() {
            Some(b'"') => self.skip_string(),
            Some(open @ (b'[' | b'{')) => self.skip_nested(open),
            _ => self.literal().map(drop),
        }
    }

    #[inline(always)]
    fn push(&mut self, builder: &mut Builder) -> Outcome {
        match (self.byte(), builder.shape()) {
            (Some(b'"'), Shape::String) => match self.short_plain_string() {
                Some((len, from_text)) => builder.push_text_at_start(len, from_text),
                None => builder.push_with(|out| self.copy_string(out)),
            },
            (Some(b'1'..=b'9'), _)
                if self.is_quick
                    && builder.takes_integers()
                    && let Some(number) = self.small_positive_integer() =>
            {
                builder.push(Value::Int(number))
            }
            (Some(b'"'), Shape::Textual) if matches!(builder.ty().bare(), Type::Json(_)) => {
                Err(builder.refuse(
                    &excerpt(self.text()?),
                    "it is a string, not an object; declare a String",
                ))
            }
            (Some(b'"'), _) => builder.push(Value::Text(self.text()?)),
            (Some(open @ (b'[' | b'{')), _) => {
                let start = self.at;
                self.skip_nested(open)?;
                builder.push(Value::Json(&self.bytes[start..self.at]))
            }
            (Some(b'0'..=b'9'), _) => builder.push(Value::Number(self.number(self.at)?)),
            _ => builder.push(self.literal()?),
        }
    }

    #[inline(always)]
    fn text(&mut self) -> Outcome<&[u8]> {
        Ok(self.string()?.unwrap_or(&self.unescaped))
    }

    #[inline(always)]
    fn enter(&mut self) -> Outcome<bool> {
        if self.depth == MAX_DEPTH {
            return Err(crate::format::too_deep());
        }
        self.depth += 1;
        self.at += 1;
        Ok(true)
    }

    #[inline(always)]
    fn next_item(&mut self, first: &mut bool) -> Outcome<bool> {
        self.next(first, b']')
    }

    #[inline(always)]
    fn next_member(&mut self, first: &mut bool) -> Outcome<bool> {
        self.next(first, b'}')
    }

    #[inline]
    fn key(&mut self) -> Outcome<&[u8]> {
        self.expect_key()?;
        let key = self.string()?;
        self.colon()?;
        Ok(key.unwrap_or(&self.unescaped))
    }

    #[inline(always)]
    fn eat_key(&mut self, _: &str, quoted: &[u8]) -> bool {
        self.is_quick && self.byte().is_some() && !quoted.is_empty() && self.eat(quoted)
    }
}
