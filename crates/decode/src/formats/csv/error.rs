//! Why CSV or TSV cannot be read. Each `line` and `place` is an excerpt, and is already in quotes.

use std::fmt;

use weirhouse_types::ValueError;

use super::header::HeaderError;

#[derive(Debug, thiserror::Error)]
pub(super) enum CsvError {
    #[error("a line has more than {limit} fields; check the delimiter")]
    TooManyFields { limit: usize },
    #[error("the quote at {place} is never closed; double any quote inside a field")]
    UnclosedQuote { place: String },
    #[error(
        "text follows the closing quote at {place}; {}",
        hint_or(.hint.as_ref(), "double any quote inside a field")
    )]
    TextAfterQuote {
        place: String,
        hint: Option<DialectHint>,
    },
    #[error("its header {line} {error}; {}", hint_or(.hint.as_ref(), .error.cure()))]
    Header {
        line: String,
        error: HeaderError,
        hint: Option<DialectHint>,
    },
    #[error(
        "the line {line} has {found} fields, not {expected}; {}",
        hint_or(.hint.as_ref(), "send every column, and quote a field that holds the delimiter")
    )]
    FieldCount {
        line: String,
        found: usize,
        expected: usize,
        hint: Option<DialectHint>,
    },
    #[error("it starts with a header; set header = true under [stream.csv], or send none")]
    UnexpectedHeader,
    /// A row failed, and it has quotes that the dialect takes for text.
    #[error("{error}. Besides, {}", DialectHint::Quoted)]
    LooksQuoted { error: ValueError },
}

/// A sign that a line was written in another dialect. Its text names the setting to change.
#[derive(Clone, Copy, Debug)]
pub(super) enum DialectHint {
    Delimiter(&'static str),
    Quoted,
}

impl fmt::Display for DialectHint {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Delimiter(likely) => write!(
                formatter,
                "it looks delimited by {likely:?}: set delimiter = {likely:?} under [stream.csv]"
            ),
            Self::Quoted => formatter.write_str(
                r#"its fields look quoted: if so, set `quote` to '"' under [stream.csv]"#,
            ),
        }
    }
}

/// A hint is likelier to help than an error's usual cure, and so takes its place.
fn hint_or(hint: Option<&DialectHint>, usual_cure: &str) -> String {
    match hint {
        Some(hint) => hint.to_string(),
        None => usual_cure.to_owned(),
    }
}
