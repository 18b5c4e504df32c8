//! Splits one record of CSV or TSV into its values.
//!
//! The `csv` crate is not used here, because it never refuses: one missing quote makes it join rows
//! silently. It also needs a mutable reader that is slow to build, while a look-up reads one record
//! on any thread. The tests compare the two on well-formed text.

use std::borrow::Cow;

use super::lines::{line_break_length, line_number};
use crate::DataError;

/// How a file separates its values.
#[derive(Clone, Copy)]
pub(super) struct Dialect {
    /// An ASCII character.
    pub(super) separator: u8,
    /// Whether spaces after a separator belong to it, as in `1, Ada`.
    pub(super) is_padded: bool,
}

/// Reads the values of one record, from the first to the last.
pub(super) struct RecordReader<'a> {
    text: &'a str,
    dialect: Dialect,
    offset: usize,
    is_finished: bool,
}

impl<'a> RecordReader<'a> {
    pub(super) fn new(text: &'a str, start: usize, dialect: Dialect) -> Self {
        Self {
            text,
            dialect,
            offset: start,
            is_finished: false,
        }
    }

    /// The offset of the next value. After the last, it is that of the next record.
    pub(super) fn offset(&self) -> usize {
        self.offset
    }

    /// The next value without its quotes, or `None` after the last. Every record has at least one.
    pub(super) fn next_value(&mut self) -> Result<Option<Cow<'a, str>>, DataError> {
        if self.is_finished {
            return Ok(None);
        }
        let value = if self.rest().starts_with('"') {
            self.read_quoted()?
        } else {
            Cow::Borrowed(self.read_unquoted())
        };
        if self.rest().as_bytes().first() == Some(&self.dialect.separator) {
            self.offset += 1;
            if self.dialect.is_padded {
                self.skip_spaces();
            }
        } else {
            self.offset += line_break_length(self.rest());
            self.is_finished = true;
        }
        Ok(Some(value))
    }

    fn read_unquoted(&mut self) -> &'a str {
        let rest = self.rest();
        let end = memchr::memchr3(self.dialect.separator, b'\n', b'\r', rest.as_bytes());
        let value = &rest[..end.unwrap_or(rest.len())];
        self.offset += value.len();
        value
    }

    /// Reads up to the first quote that is not doubled. Only spaces may follow that in the value.
    fn read_quoted(&mut self) -> Result<Cow<'a, str>, DataError> {
        let opening = self.offset;
        self.offset += 1;
        let mut has_doubled_quote = false;
        loop {
            let Some(distance) = memchr::memchr(b'"', self.rest().as_bytes()) else {
                let line = line_number(self.text, opening);
                return Err(DataError::UnclosedQuote { line });
            };
            self.offset += distance + 1;
            if !self.rest().starts_with('"') {
                break;
            }
            has_doubled_quote = true;
            self.offset += 1;
        }
        let value = &self.text[opening + 1..self.offset - 1];

        self.skip_spaces();
        if !self.is_at_end_of_value() {
            return Err(DataError::TextAfterQuote {
                line: line_number(self.text, opening),
                closing_line: line_number(self.text, self.offset),
            });
        }
        if has_doubled_quote {
            return Ok(Cow::Owned(value.replace("\"\"", "\"")));
        }
        Ok(Cow::Borrowed(value))
    }

    fn is_at_end_of_value(&self) -> bool {
        match self.rest().as_bytes().first() {
            None | Some(b'\n' | b'\r') => true,
            Some(&byte) => byte == self.dialect.separator,
        }
    }

    fn skip_spaces(&mut self) {
        self.offset = self.text.len() - self.rest().trim_start_matches(' ').len();
    }

    fn rest(&self) -> &'a str {
        &self.text[self.offset..]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn random_record(random: &mut fastrand::Rng) -> Vec<String> {
        let characters = ['a', 'é', ' ', '"', ',', ';', '\t', '\n', '\r', '\\'];
        let mut record = vec![String::new(); random.usize(1..5)];
        for value in &mut record {
            for _ in 0..random.usize(0..5) {
                value.push(random.choice(characters).unwrap());
            }
        }
        record
    }

    #[test]
    fn whatever_the_csv_crate_writes_is_read_back() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let dialect = Dialect {
                separator: random.choice(*b",;\t|").unwrap(),
                is_padded: false,
            };
            let terminators = [csv::Terminator::CRLF, csv::Terminator::Any(b'\n')];
            let styles = [csv::QuoteStyle::Always, csv::QuoteStyle::Necessary];
            let mut writer = csv::WriterBuilder::new()
                .delimiter(dialect.separator)
                .terminator(random.choice(terminators).unwrap())
                .quote_style(random.choice(styles).unwrap())
                .flexible(true)
                .from_writer(Vec::new());
            let records: Vec<_> = (0..10).map(|_| random_record(&mut random)).collect();
            for record in &records {
                writer.write_record(record).unwrap();
            }
            let text = String::from_utf8(writer.into_inner().unwrap()).unwrap();

            let mut offset = 0;
            for record in records {
                let mut reader = RecordReader::new(&text, offset, dialect);
                for value in record {
                    assert_eq!(reader.next_value(), Ok(Some(value.into())), "{text:?}");
                }
                assert_eq!(reader.next_value(), Ok(None), "{text:?}");
                offset = reader.offset();
            }
            assert_eq!(offset, text.len());
        }
    }
}
