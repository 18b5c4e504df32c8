//! CSV and TSV: a row on each line, with fields in the order of the columns or of a header.

mod header;

use std::borrow::Cow;

use memchr::{memchr, memchr3, memmem};
use weirhouse_types::{Builder, Refusal, Shape as Takes, Type, Value, excerpt, write_json_string};

use crate::format::{Rows, strip_bom};
use crate::json::Json;
use crate::route::Shape;
use crate::source::Outcome;
use crate::{CsvOptions, Format, SpecError, fill, foreign, nested};

/// The most fields on one line.
const MAX_FIELDS: usize = 65_536;
const NEEDS_QUOTE: &str = r#"its fields look quoted: if so, set `quote` to '"' under [stream.csv]"#;

pub(crate) struct Csv {
    delimiter: Vec<u8>,
    quote: Option<u8>,
    backslash: bool,
    pub header: bool,
    nulls: Vec<Vec<u8>>,
}

pub(crate) struct Cell<'a> {
    text: Cow<'a, [u8]>,
    /// Quoted or escaped, so that it is never NULL.
    literal: bool,
    /// As it was written, if it had escapes and no quotes.
    escaped: Option<&'a [u8]>,
}

impl Csv {
    pub fn new(format: Format, options: &CsvOptions) -> Result<Self, SpecError> {
        let tsv = format == Format::Tsv;
        let delimiter = options
            .delimiter
            .as_deref()
            .unwrap_or(if tsv { "\t" } else { "," });
        let delimiter = if delimiter == "\\t" { "\t" } else { delimiter };
        let quote = match options
            .quote
            .as_deref()
            .unwrap_or(if tsv { "" } else { "\"" })
            .as_bytes()
        {
            [] => None,
            [quote] => Some(*quote),
            _ => {
                return Err(SpecError::new(
                    &["csv", "quote"],
                    "`quote` is one ASCII character, or \"\" for none",
                ));
            }
        };
        if delimiter.is_empty()
            || delimiter
                .bytes()
                .any(|byte| matches!(byte, b'\r' | b'\n') || Some(byte) == quote)
        {
            return Err(SpecError::new(
                &["csv", "delimiter"],
                "a delimiter cannot be empty, or hold a quote or a line end",
            ));
        }
        let nulls = options
            .null
            .iter()
            .map(|null| null.clone().into_bytes())
            .chain([b"\\N".to_vec()])
            .collect();
        let backslash = options.backslash.unwrap_or(tsv && quote.is_none());
        Ok(Self {
            delimiter: delimiter.into(),
            quote,
            backslash,
            header: options.header,
            nulls,
        })
    }

    /// The length of the unquoted text at the start of `rest`.
    fn bare_len(&self, rest: &[u8]) -> usize {
        let mut at = 0;
        while let Some(found) = memchr3(self.delimiter[0], b'\n', b'\r', &rest[at..]) {
            at += found;
            let escaped = || {
                rest[..at]
                    .iter()
                    .rev()
                    .take_while(|byte| **byte == b'\\')
                    .count()
                    % 2
                    == 1
            };
            let ends = rest[at] != self.delimiter[0] || rest[at..].starts_with(&self.delimiter);
            if ends && !(self.backslash && escaped()) {
                return at;
            }
            at += 1;
        }
        rest.len()
    }

    fn cell<'a>(&self, rest: &mut &'a [u8]) -> Outcome<Cell<'a>> {
        let spaces = |bytes: &[u8]| {
            bytes
                .iter()
                .take_while(|byte| **byte == b' ' && self.delimiter[0] != b' ')
                .count()
        };
        let indent = spaces(rest);
        let Some(quote) = self.quote.filter(|quote| rest.get(indent) == Some(quote)) else {
            let text = rest.split_off(..self.bare_len(rest)).unwrap_or_default();
            let escaped = self.backslash && text.contains(&b'\\') && text != b"\\N";
            return Ok(Cell {
                text: if escaped {
                    unescape(text).into()
                } else {
                    text.into()
                },
                literal: escaped,
                escaped: escaped.then_some(text),
            });
        };
        let (whole, mut text) = (*rest, Cow::from(&[][..]));
        *rest = &rest[indent + 1..];
        loop {
            let end = memchr(quote, rest).ok_or_else(|| {
                Refusal::new(format!(
                    "the quote at {} is never closed; double any quote inside a field",
                    excerpt(whole)
                ))
            })?;
            let backslashes = rest[..end]
                .iter()
                .rev()
                .take_while(|byte| self.backslash && **byte == b'\\')
                .count();
            let (escaped, doubled) = (backslashes % 2 == 1, rest.get(end + 1) == Some(&quote));
            let piece = &rest[..end + usize::from(escaped || doubled)];
            if text.is_empty() {
                text = piece.into()
            } else {
                text.to_mut().extend_from_slice(piece)
            }
            *rest = &rest[end + 1 + usize::from(doubled && !escaped)..];
            if !escaped && !doubled {
                break;
            }
        }
        *rest = &rest[spaces(rest)..];
        if self.bare_len(rest) > 0 {
            let cure = self
                .other_delimiter(whole)
                .unwrap_or_else(|| "double any quote inside a field".into());
            return Err(Refusal::new(format!(
                "text follows the closing quote at {}; {cure}",
                excerpt(whole)
            )));
        }
        Ok(Cell {
            text: if self.backslash {
                unescape(&text).into()
            } else {
                text
            },
            literal: true,
            escaped: None,
        })
    }

    /// Takes one line's fields, and its line end.
    pub fn line<'a>(&self, rest: &mut &'a [u8], cells: &mut Vec<Cell<'a>>) -> Outcome {
        cells.clear();
        while cells.len() < MAX_FIELDS {
            cells.push(self.cell(rest)?);
            let Some(after) = rest.strip_prefix(&self.delimiter[..]) else {
                *rest = &rest[if rest.starts_with(b"\r\n") {
                    2
                } else {
                    rest.len().min(1)
                }..];
                return Ok(());
            };
            *rest = after;
        }
        Err(Refusal::new(format!(
            "a line has more than {MAX_FIELDS} fields; check the delimiter"
        )))
    }

    /// Whether a line holds nothing but delimiters and spaces.
    pub fn is_blank(&self, line: &[u8]) -> bool {
        line.iter()
            .all(|byte| *byte == b' ' || self.delimiter.contains(byte))
    }

    fn other_delimiter(&self, line: &[u8]) -> Option<String> {
        let line = &line[..memchr(b'\n', line).unwrap_or(line.len())];
        let count = |delimiter: &[u8]| memmem::find_iter(line, delimiter).count();
        let likely = [",", ";", "\t", "|"]
            .into_iter()
            .max_by_key(|other| count(other.as_bytes()))?;
        (count(likely.as_bytes()) >= count(&self.delimiter).max(1) && likely.as_bytes() != self.delimiter)
            .then(|| format!("it looks delimited by {likely:?}: set delimiter = {likely:?} under [stream.csv]"))
    }

    /// A likely cause for a line that is refused, if its delimiter or its quoting looks like another.
    fn other_dialect(&self, line: &[u8], cells: &[Cell<'_>]) -> Option<String> {
        let has_quotes = cells.iter().any(|cell| cell.text.starts_with(b"\""));
        let other_delimiter = self.other_delimiter(line);
        if self.quote.is_none() && has_quotes && other_delimiter.is_none() {
            return Some(NEEDS_QUOTE.into());
        }
        other_delimiter
    }

    pub fn decode(&self, bytes: &[u8], rows: &mut Rows<'_>) -> Outcome {
        // Any bytes make a line of one String, so this would not fail by itself.
        foreign::ensure_uncompressed(bytes)?;
        let (plan, mut rest) = (rows.plan, strip_bom(bytes)?);
        let (mut cells, mut header) = (
            Vec::with_capacity(plan.fields.len()),
            None::<Vec<Vec<usize>>>,
        );
        while !rest.is_empty() {
            let before = rest;
            self.line(&mut rest, &mut cells)?;
            let line = &before[..before.len() - rest.len()];
            let wanted = header.as_ref().map_or(plan.fields.len(), Vec::len);
            if matches!(&cells[..], [only] if !only.literal && only.text.trim_ascii().is_empty() && (wanted > 1 || only.text.is_empty()))
            {
                continue;
            }
            if self.header && header.is_none() {
                let names = Vec::from_iter(cells.iter().map(|cell| cell.text.trim_ascii()));
                let columns = header::columns(&names, plan);
                header::check(&names, &columns, plan)
                    .map_err(|error| error.refusal(line, self.other_dialect(line, &cells)))?;
                header = Some(columns);
                continue;
            }
            // Spreadsheets pad lines with empty fields.
            if cells.len() < wanted || cells[wanted..].iter().any(|cell| !cell.text.is_empty()) {
                let cure = self.other_dialect(line, &cells);
                let cure = cure
                    .as_deref()
                    .unwrap_or("send every column, and quote a field that holds the delimiter");
                let (found, line) = (cells.len(), excerpt(line.trim_ascii()));
                return Err(Refusal::new(format!(
                    "the line {line} has {found} fields, not {wanted}; {cure}"
                )));
            }
            let added = rows.add(|builders, row| {
                for (at, cell) in cells[..wanted].iter().enumerate() {
                    for &column in header.as_ref().map_or(&[at][..], |header| &header[at]) {
                        let (builder, name) = (&mut builders[column], &plan.fields[column].name);
                        if builder.len() > row {
                            return Err(fill::twice(name));
                        }
                        self.push(cell, &plan.shapes[column], builder)
                            .map_err(|refusal| refusal.within(name))?;
                    }
                }
                Ok(())
            });
            if added.is_err()
                && !self.header
                && cells
                    .iter()
                    .zip(&plan.fields)
                    .all(|(cell, field)| cell.text.eq_ignore_ascii_case(field.name.as_bytes()))
            {
                return Err(Refusal::new(
                    "it starts with a header; set header = true under [stream.csv], or send none",
                ));
            }
            if let Err(refusal) = &added
                && self.quote.is_none()
                && cells.iter().any(|cell| cell.text.starts_with(b"\""))
            {
                return Err(Refusal::new(format!("{refusal}. Besides, {NEEDS_QUOTE}")));
            }
            added?;
        }
        Ok(())
    }

    #[inline]
    fn push(&self, cell: &Cell<'_>, shape: &Shape, builder: &mut Builder) -> Outcome {
        let is_text = matches!(builder.shape(), Takes::String | Takes::Textual);
        let text = if is_text || cell.literal {
            &cell.text
        } else {
            cell.text.trim_ascii()
        };
        if !cell.literal {
            if self.nulls.iter().any(|null| null == text) {
                return builder.push(Value::Null);
            }
            // Without quotes, an empty field is the only way to write an empty string.
            if text.is_empty() && !(builder.shape() == Takes::String && self.quote.is_none()) {
                return builder.push_absent();
            }
        }
        let has_own_types = matches!(builder.ty(), Type::Variant(_) | Type::Dynamic(_));
        if has_own_types
            && !cell.literal
            && let Some(value) = json_literal(text)
        {
            return builder.push(value);
        }
        match shape {
            Shape::Leaf => builder.push(Value::Text(text)),
            Shape::Variant(_) => {
                let row = builder.len();
                let is_bracketed = matches!(text.first(), Some(b'[' | b'{' | b'('));
                if is_bracketed {
                    let pushed = Self::push_nested(cell, text, shape, builder);
                    if pushed.is_ok() || builder.is_out_of_memory() {
                        return pushed;
                    }
                    builder.truncate(row);
                }
                builder.push(Value::Text(text))
            }
            _ => Self::push_nested(cell, text, shape, builder),
        }
    }

    fn push_nested(cell: &Cell<'_>, text: &[u8], shape: &Shape, builder: &mut Builder) -> Outcome {
        // In ClickHouse's own spelling the escapes are the strings', and there is no second layer.
        let own_spelling =
            |raw: &&[u8]| raw.iter().find(|byte| b"'\"\\".contains(byte)) == Some(&b'\'');
        let text = literal_to_json(cell.escaped.filter(own_spelling).unwrap_or(text));
        let mut json = Json::inside_string(&text);
        nested::fill(&mut json, shape, builder)?;
        json.end()
    }
}

/// The number or the truth value that this text would be in JSON.
fn json_literal(text: &[u8]) -> Option<Value<'_>> {
    let mut json = Json::new(text);
    let value = json.literal().ok()?;
    json.end().ok()?;
    (value != Value::Null).then_some(value)
}

/// Resolves ClickHouse's backslash escapes. An unknown one keeps its backslash.
fn unescape(text: &[u8]) -> Vec<u8> {
    let (mut out, mut bytes) = (Vec::with_capacity(text.len()), text.iter());
    while let Some(&byte) = bytes.next() {
        match (byte == b'\\').then(|| bytes.next()).flatten() {
            None => out.push(byte),
            Some(&escaped) => match b"tnr0bf".iter().position(|letter| *letter == escaped) {
                Some(at) => out.push(b"\t\n\r\0\x08\x0c"[at]),
                None if escaped.is_ascii_alphanumeric() => out.extend([byte, escaped]),
                None => out.push(escaped),
            },
        }
    }
    out
}

/// Rewrites ClickHouse's own spelling, `[('a',NULL)]`, as JSON. JSON passes through.
fn literal_to_json(mut rest: &[u8]) -> Vec<u8> {
    let mut json = Vec::with_capacity(rest.len());
    while let Some(&byte) = rest.first() {
        let mut len = 1;
        match byte {
            b'"' | b'\'' => {
                while rest.get(len).is_some_and(|next| *next != byte) {
                    len += 1 + usize::from(rest[len] == b'\\');
                }
                len = (len + 1).min(rest.len());
                match &rest[..len] {
                    [b'\'', text @ .., b'\''] => write_json_string(&unescape(text), &mut json),
                    other => json.extend_from_slice(other),
                }
            }
            b'-' | b'0'..=b'9' => {
                len = rest
                    .iter()
                    .take_while(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(byte))
                    .count();
                // A map's key is a string in JSON.
                let quote = (rest.get(len) == Some(&b':')).then_some(b'"');
                json.extend(quote.iter().chain(&rest[..len]).chain(&quote));
            }
            b'(' => json.push(b'['),
            b')' => json.push(b']'),
            b'N' if rest.starts_with(b"NULL") => {
                json.extend(b"null");
                len = 4;
            }
            _ => json.push(byte),
        }
        rest = &rest[len..];
    }
    json
}
