//! Cuts CSV and TSV into lines and cells.

use std::borrow::Cow;

use memchr::{memchr, memchr3, memmem};
use weirhouse_types::{ValueError, excerpt};

use super::error::{CsvError, DialectHint};
use super::escapes::{NULL, ends_in_escape, unescape};
use crate::reject::Outcome;
use crate::spec::error::{SpecError, SpecErrorKind};
use crate::spec::{Format, Layout};

/// The most fields on one line.
const MAX_FIELDS: usize = 65_536;
const COMMON_DELIMITERS: [&str; 4] = [",", ";", "\t", "|"];

/// How fields are separated, quoted and escaped.
pub(crate) struct Dialect {
    /// Never empty, and with no quote or line end in it.
    delimiter: Vec<u8>,
    quote: Option<u8>,
    has_backslash_escapes: bool,
}

/// One field of a line.
pub(crate) struct Cell<'a> {
    text: Cow<'a, [u8]>,
    spelling: Spelling<'a>,
}

enum Spelling<'a> {
    Plain,
    /// It had escapes and no quotes. This is how it was written.
    Escaped(&'a [u8]),
    Quoted,
}

impl Cell<'_> {
    /// Its text, with quotes and escapes resolved.
    #[inline]
    pub(super) fn text(&self) -> &[u8] {
        &self.text
    }

    /// Whether it had neither quotes nor escapes. Only such a cell can be NULL or missing.
    #[inline]
    pub(super) fn is_plain(&self) -> bool {
        matches!(self.spelling, Spelling::Plain)
    }

    /// Its text as it was written, if it had escapes and no quotes.
    pub(super) fn with_escapes(&self) -> Option<&[u8]> {
        match self.spelling {
            Spelling::Escaped(written) => Some(written),
            Spelling::Plain | Spelling::Quoted => None,
        }
    }
}

impl Dialect {
    pub(crate) fn new(layout: &Layout) -> Result<Self, SpecError> {
        let options = &layout.csv;
        let is_tsv = layout.format == Format::Tsv;

        let quote = match options.quote.as_deref().map(str::as_bytes) {
            None if is_tsv => None,
            None => Some(b'"'),
            Some([]) => None,
            Some([quote]) => Some(*quote),
            Some(_) => {
                let kind = SpecErrorKind::InvalidQuote;
                return Err(SpecError::new(&["csv", "quote"], kind));
            }
        };

        let delimiter = match options.delimiter.as_deref() {
            None if is_tsv => "\t",
            None => ",",
            // TOML resolves no escapes between single quotes.
            Some("\\t") => "\t",
            Some(delimiter) => delimiter,
        };
        let is_reserved = |byte: u8| matches!(byte, b'\r' | b'\n') || Some(byte) == quote;
        if delimiter.is_empty() || delimiter.bytes().any(is_reserved) {
            let kind = SpecErrorKind::InvalidDelimiter;
            return Err(SpecError::new(&["csv", "delimiter"], kind));
        }

        Ok(Self {
            delimiter: delimiter.into(),
            quote,
            has_backslash_escapes: options.backslash.unwrap_or(is_tsv && quote.is_none()),
        })
    }

    pub(super) fn has_quotes(&self) -> bool {
        self.quote.is_some()
    }

    /// Takes one line with its line end, and replaces `cells` with its fields.
    pub(crate) fn take_line<'a>(&self, rest: &mut &'a [u8], cells: &mut Vec<Cell<'a>>) -> Outcome {
        cells.clear();
        while cells.len() < MAX_FIELDS {
            cells.push(self.take_cell(rest)?);
            if let Some(after_delimiter) = rest.strip_prefix(&self.delimiter[..]) {
                *rest = after_delimiter;
                continue;
            }
            if let [b'\r', b'\n', next_line @ ..] | [b'\r' | b'\n', next_line @ ..] = *rest {
                *rest = next_line;
            }
            return Ok(());
        }
        Err(ValueError::bad_message(CsvError::TooManyFields {
            limit: MAX_FIELDS,
        }))
    }

    /// Takes a field, and stops at a delimiter, a line end, or the end of the text.
    fn take_cell<'a>(&self, rest: &mut &'a [u8]) -> Outcome<Cell<'a>> {
        let from_cell = *rest;
        let Some((quote, after_quote)) = self.opening_quote(from_cell) else {
            return Ok(self.take_unquoted_cell(rest));
        };

        *rest = after_quote;
        let Some(mut text) = self.take_to_closing_quote(rest, quote) else {
            return Err(unclosed_quote(from_cell));
        };
        *rest = self.without_leading_spaces(rest);
        if self.unquoted_length(rest) > 0 {
            return Err(self.text_after_quote(from_cell));
        }

        if self.has_backslash_escapes {
            text = Cow::Owned(unescape(&text));
        }
        Ok(Cell {
            text,
            spelling: Spelling::Quoted,
        })
    }

    /// The quote and what follows it, if a field starts with one. Spaces may come before it.
    fn opening_quote<'a>(&self, from_cell: &'a [u8]) -> Option<(u8, &'a [u8])> {
        let quote = self.quote?;
        let unindented = self.without_leading_spaces(from_cell);
        let after_quote = unindented.strip_prefix(&[quote])?;
        Some((quote, after_quote))
    }

    fn without_leading_spaces<'a>(&self, mut text: &'a [u8]) -> &'a [u8] {
        if self.delimiter[0] == b' ' {
            return text;
        }
        while let [b' ', rest @ ..] = text {
            text = rest;
        }
        text
    }

    /// Takes a quoted field's text and its closing quote. `None` if there is no such quote.
    ///
    /// A doubled quote becomes one. A quote after a backslash keeps it, to be unescaped with the
    /// rest. The text is copied only if it has either.
    fn take_to_closing_quote<'a>(&self, rest: &mut &'a [u8], quote: u8) -> Option<Cow<'a, [u8]>> {
        let mut text = Cow::Borrowed(&[][..]);
        loop {
            let found = memchr(quote, rest)?;
            let before_quote = &rest[..found];
            let with_quote = &rest[..=found];
            *rest = &rest[found + 1..];

            if self.is_escaped_after(before_quote) {
                append(&mut text, with_quote);
            } else if let Some(after_second) = rest.strip_prefix(&[quote]) {
                append(&mut text, with_quote);
                *rest = after_second;
            } else {
                append(&mut text, before_quote);
                return Some(text);
            }
        }
    }

    fn take_unquoted_cell<'a>(&self, rest: &mut &'a [u8]) -> Cell<'a> {
        let (written, after) = rest.split_at(self.unquoted_length(rest));
        *rest = after;

        if self.has_backslash_escapes && written.contains(&b'\\') && written != NULL {
            return Cell {
                text: Cow::Owned(unescape(written)),
                spelling: Spelling::Escaped(written),
            };
        }
        Cell {
            text: Cow::Borrowed(written),
            spelling: Spelling::Plain,
        }
    }

    /// The length of the text before the first delimiter or line end that is not escaped.
    fn unquoted_length(&self, text: &[u8]) -> usize {
        let delimiter_start = self.delimiter[0];
        let mut position = 0;
        while let Some(offset) = memchr3(delimiter_start, b'\n', b'\r', &text[position..]) {
            position += offset;
            let is_line_end = text[position] != delimiter_start;
            let ends_field = is_line_end || text[position..].starts_with(&self.delimiter);
            if ends_field && !self.is_escaped_after(&text[..position]) {
                return position;
            }
            position += 1;
        }
        text.len()
    }

    /// Whether the byte that follows this text is escaped.
    #[inline]
    fn is_escaped_after(&self, text: &[u8]) -> bool {
        self.has_backslash_escapes && ends_in_escape(text)
    }

    /// Whether a line holds nothing but delimiters and spaces.
    pub(crate) fn has_only_delimiters(&self, line: &[u8]) -> bool {
        line.iter()
            .all(|byte| *byte == b' ' || self.delimiter.contains(byte))
    }

    /// Whether a cell starts with a quote, though this dialect has none.
    pub(super) fn has_unexpected_quotes(&self, cells: &[Cell<'_>]) -> bool {
        self.quote.is_none() && cells.iter().any(|cell| cell.text.starts_with(b"\""))
    }

    /// Whether a rejected line looks as if it were written in another dialect, and how.
    pub(super) fn hint(&self, line: &[u8], cells: &[Cell<'_>]) -> Option<DialectHint> {
        if let Some(hint) = self.delimiter_hint(line) {
            return Some(hint);
        }
        if self.has_unexpected_quotes(cells) {
            return Some(DialectHint::Quoted);
        }
        None
    }

    /// A hint, if the first line of this text has another delimiter at least as often as ours.
    fn delimiter_hint(&self, text: &[u8]) -> Option<DialectHint> {
        let line = &text[..memchr(b'\n', text).unwrap_or(text.len())];
        let count = |delimiter: &[u8]| memmem::find_iter(line, delimiter).count();
        let likely = COMMON_DELIMITERS
            .into_iter()
            .max_by_key(|delimiter| count(delimiter.as_bytes()))?;

        let occurrences = count(likely.as_bytes());
        let is_ours = likely.as_bytes() == self.delimiter;
        if is_ours || occurrences == 0 || occurrences < count(&self.delimiter) {
            return None;
        }
        Some(DialectHint::Delimiter(likely))
    }

    #[cold]
    fn text_after_quote(&self, from_cell: &[u8]) -> ValueError {
        let hint = self.delimiter_hint(from_cell);
        let place = excerpt(from_cell);
        ValueError::bad_message(CsvError::TextAfterQuote { place, hint })
    }
}

#[cold]
fn unclosed_quote(from_cell: &[u8]) -> ValueError {
    let place = excerpt(from_cell);
    ValueError::bad_message(CsvError::UnclosedQuote { place })
}

/// Appends a piece, with no copy if it is the first.
fn append<'a>(text: &mut Cow<'a, [u8]>, piece: &'a [u8]) {
    if text.is_empty() {
        *text = Cow::Borrowed(piece);
    } else {
        text.to_mut().extend_from_slice(piece);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn first_line(format: Format, mut text: &[u8]) -> Outcome<Vec<String>> {
        let layout = Layout {
            format,
            ..Layout::default()
        };
        let dialect = Dialect::new(&layout).unwrap();
        let mut cells = Vec::new();
        dialect.take_line(&mut text, &mut cells)?;
        let texts = cells.iter().map(|cell| str::from_utf8(cell.text()));
        Ok(texts.map(|text| text.unwrap().to_owned()).collect())
    }

    #[test]
    fn a_quoted_field_may_have_spaces_around_it_but_no_other_text() {
        let spaced = first_line(Format::Csv, b"1, \"a,b\" ,2");
        let followed = first_line(Format::Csv, b"\"a\"b");

        assert_eq!(spaced.unwrap(), ["1", "a,b", "2"]);
        let reason = followed.unwrap_err().to_string();
        assert!(
            reason.contains("text follows the closing quote"),
            "{reason}"
        );
    }

    #[test]
    fn a_delimiter_after_an_odd_number_of_backslashes_is_text() {
        let cells = first_line(Format::Tsv, b"a\\\tb\\\\\tc");

        assert_eq!(cells.unwrap(), ["a\tb\\", "c"]);
    }
}
