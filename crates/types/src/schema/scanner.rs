//! Reads the words, numbers, strings and brackets of ClickHouse's SQL.

use std::ops::RangeInclusive;
use std::str::Chars;

use super::error::{Expected, TypeError};
use crate::excerpt::excerpt;

/// The most brackets that may be open at once. It bounds every recursion over a parsed type.
const MAX_DEPTH: usize = 32;

/// A position in some SQL. Whatever looks at the text first skips spaces and `--` comments.
///
/// To try something and go back, try it on a clone.
#[derive(Clone)]
pub(crate) struct Scanner<'a> {
    rest: &'a str,
    open_brackets: usize,
}

impl<'a> Scanner<'a> {
    pub(crate) fn new(text: &'a str) -> Self {
        Self {
            rest: text,
            open_brackets: 0,
        }
    }

    /// The text that has not been taken or skipped.
    pub(crate) fn rest(&self) -> &'a str {
        self.rest
    }

    pub(crate) fn skip_spaces_and_comments(&mut self) {
        self.rest = self.rest.trim_start();
        while self.rest.starts_with("--") {
            self.rest = match self.rest.split_once('\n') {
                Some((_comment, next_line)) => next_line.trim_start(),
                None => "",
            };
        }
    }

    pub(crate) fn peek(&mut self) -> Option<char> {
        self.skip_spaces_and_comments();
        self.rest.chars().next()
    }

    pub(crate) fn skip_char(&mut self) {
        if let Some(next) = self.peek() {
            self.rest = &self.rest[next.len_utf8()..];
        }
    }

    /// Takes the mark if it is next, and returns whether it was.
    pub(crate) fn eat(&mut self, mark: char) -> bool {
        let is_next = self.peek() == Some(mark);
        if is_next {
            self.skip_char();
        }
        is_next
    }

    pub(crate) fn expect(&mut self, mark: char) -> Result<(), TypeError> {
        if self.eat(mark) {
            Ok(())
        } else {
            Err(self.syntax_error(Expected::Mark(mark)))
        }
    }

    pub(crate) fn expect_end(&mut self) -> Result<(), TypeError> {
        match self.peek() {
            None => Ok(()),
            Some(_) => Err(self.syntax_error(Expected::CommaOrEnd)),
        }
    }

    /// The error for finding something else at this position.
    pub(crate) fn syntax_error(&mut self, expected: Expected) -> TypeError {
        match self.peek() {
            None => TypeError::UnexpectedEnd(expected),
            Some(_) => TypeError::Unexpected {
                expected,
                found: excerpt(self.rest.as_bytes()),
            },
        }
    }

    /// The next word, which is empty if something else is next. A dotted path is one word.
    pub(crate) fn peek_word(&mut self) -> &'a str {
        self.skip_spaces_and_comments();
        let is_in_word = |next: char| next.is_alphanumeric() || matches!(next, '_' | '.' | '$');
        match self.rest.find(|next| !is_in_word(next)) {
            Some(end) => &self.rest[..end],
            None => self.rest,
        }
    }

    pub(crate) fn take_word(&mut self) -> &'a str {
        let word = self.peek_word();
        self.rest = &self.rest[word.len()..];
        word
    }

    /// Takes the text between two of `mark`. A backslash escapes it, and so does doubling it.
    pub(crate) fn take_quoted(&mut self, mark: char) -> Result<String, TypeError> {
        self.expect(mark)?;

        // Bytes, since several `\x` escapes may make one character.
        let mut bytes = Vec::new();
        let mut characters = self.rest.chars();
        while let Some(character) = characters.next() {
            if character == '\\' {
                unescape(&mut characters, &mut bytes);
            } else if character != mark {
                push_character(&mut bytes, character);
            } else if characters.as_str().starts_with(mark) {
                characters.next();
                push_character(&mut bytes, mark);
            } else {
                self.rest = characters.as_str();
                return String::from_utf8(bytes).map_err(|_| TypeError::EscapesAreNotText);
            }
        }
        Err(TypeError::UnclosedQuote(mark))
    }

    /// Takes an identifier, with or without quotes.
    pub(crate) fn take_name(&mut self) -> Result<String, TypeError> {
        let name = match self.peek() {
            Some(mark @ ('`' | '"')) => self.take_quoted(mark)?,
            _ => self.take_word().to_owned(),
        };
        if name.is_empty() {
            return Err(self.syntax_error(Expected::Name));
        }
        Ok(name)
    }

    /// Takes an integer within `range`. An error calls it by its `role`.
    pub(crate) fn take_number(
        &mut self,
        role: &'static str,
        range: RangeInclusive<i64>,
    ) -> Result<i64, TypeError> {
        let sign = if self.eat('-') { -1 } else { 1 };
        if let Ok(magnitude) = self.peek_word().parse::<i64>()
            && range.contains(&(sign * magnitude))
        {
            self.take_word();
            return Ok(sign * magnitude);
        }
        let (min, max) = range.into_inner();
        Err(self.syntax_error(Expected::Number { role, min, max }))
    }

    /// Skips up to the comma or the bracket that ends an argument.
    pub(crate) fn skip_argument(&mut self) -> Result<(), TypeError> {
        let mut inner_brackets = 0usize;
        while let Some(next) = self.peek() {
            match next {
                ',' | ')' if inner_brackets == 0 => return Ok(()),
                '\'' | '`' | '"' => {
                    self.take_quoted(next)?;
                    continue;
                }
                '(' => inner_brackets += 1,
                ')' => inner_brackets -= 1,
                _ => {}
            }
            self.skip_char();
        }
        Err(self.syntax_error(Expected::Mark(')')))
    }

    /// Takes `(`, whatever `parse_inside` takes, and `)`.
    pub(crate) fn bracketed<T>(
        &mut self,
        parse_inside: impl FnOnce(&mut Self) -> Result<T, TypeError>,
    ) -> Result<T, TypeError> {
        self.expect('(')?;
        self.open_brackets += 1;
        if self.open_brackets > MAX_DEPTH {
            return Err(TypeError::TooDeep { limit: MAX_DEPTH });
        }

        let inside = parse_inside(self)?;

        self.open_brackets -= 1;
        self.expect(')')?;
        Ok(inside)
    }

    /// Takes one or more items, with commas between them and brackets around them.
    pub(crate) fn bracketed_list<T>(
        &mut self,
        mut parse_item: impl FnMut(&mut Self) -> Result<T, TypeError>,
    ) -> Result<Vec<T>, TypeError> {
        self.bracketed(|scanner| {
            let mut items = vec![parse_item(scanner)?];
            while scanner.eat(',') {
                items.push(parse_item(scanner)?);
            }
            Ok(items)
        })
    }
}

/// Takes what follows a backslash, and appends the bytes that ClickHouse reads it as.
fn unescape(characters: &mut Chars<'_>, bytes: &mut Vec<u8>) {
    let Some(escaped) = characters.next() else {
        return;
    };
    if escaped == 'x'
        && let Some((digits, rest)) = characters.as_str().split_at_checked(2)
        && let Ok(byte) = hex::decode(digits)
    {
        bytes.extend(byte);
        *characters = rest.chars();
        return;
    }

    match escaped {
        'a' => bytes.push(0x07),
        'b' => bytes.push(0x08),
        'e' => bytes.push(0x1b),
        'f' => bytes.push(0x0c),
        'n' => bytes.push(b'\n'),
        'r' => bytes.push(b'\r'),
        't' => bytes.push(b'\t'),
        'v' => bytes.push(0x0b),
        '0' => bytes.push(0),
        'N' => {}
        '\\' | '\'' | '"' | '`' | '/' | '=' | '\0'..' ' => push_character(bytes, escaped),
        // Any other keeps its backslash, as the `\d` of a regular expression needs to.
        _ => {
            bytes.push(b'\\');
            push_character(bytes, escaped);
        }
    }
}

fn push_character(bytes: &mut Vec<u8>, character: char) {
    bytes.extend(character.encode_utf8(&mut [0; 4]).bytes());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn comments_between_words_are_skipped() {
        let mut scanner = Scanner::new(" -- one\n -- two\n a.b -- three");

        let word = scanner.take_word();

        assert_eq!(word, "a.b");
        assert!(scanner.expect_end().is_ok());
    }

    #[test]
    fn a_quote_is_escaped_by_a_backslash_or_by_another_quote() {
        let mut scanner = Scanner::new(r"'a\'b''c\n' rest");

        let text = scanner.take_quoted('\'').unwrap();

        assert_eq!(text, "a'b'c\n");
        assert_eq!(scanner.rest(), " rest");
    }

    #[test]
    fn an_argument_ends_at_a_comma_outside_its_brackets_and_strings() {
        let mut scanner = Scanner::new("f(1, ')'), next");

        scanner.skip_argument().unwrap();

        assert_eq!(scanner.rest(), ", next");
    }

    #[test]
    fn escapes_mean_what_they_mean_to_clickhouse() {
        for (sql, text) in [
            (r"'\d+\%'", r"\d+\%"),
            (r"'\x41\xc3\xA9'", "Aé"),
            (r"'\a\e\v'", "\x07\x1b\x0b"),
            (r"'a\Nb\/\=\`'", "ab/=`"),
        ] {
            assert_eq!(Scanner::new(sql).take_quoted('\'').unwrap(), text, "{sql}");
        }
        assert!(Scanner::new(r"'\xff'").take_quoted('\'').is_err());
    }
}
