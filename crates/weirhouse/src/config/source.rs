//! The config file's text. It is parsed here, and kept so that any later error can point at a line.

use std::error::Error;
use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::Context;
use serde::de::DeserializeOwned;
use toml::Spanned;
use toml::de::{DeTable, DeValue, Deserializer};

use super::spelling::reword_serde_message;
use super::variables;

const BYTE_ORDER_MARK: char = '\u{feff}';

type Cause = Box<dyn Error + Send + Sync>;

/// A config file, as it was when it was read.
pub(super) struct Source {
    path: PathBuf,
    text: String,
}

/// An error, shown with its place in the config file.
#[derive(Debug, thiserror::Error)]
pub(super) struct LocatedError {
    cause: Cause,
    path: PathBuf,
    /// `None` if the file has no line for it, as when a whole table is missing.
    position: Option<Position>,
}

/// Lines and columns count from 1.
#[derive(Debug)]
struct Position {
    line: usize,
    column: usize,
    /// The line, without any value.
    excerpt: String,
}

impl fmt::Display for LocatedError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}\n --> {}", self.cause, self.path.display())?;
        if let Some(Position {
            line,
            column,
            excerpt,
        }) = &self.position
        {
            write!(formatter, ":{line}:{column}\n{line:>4} | {excerpt}")?;
        }
        Ok(())
    }
}

impl Source {
    pub(super) fn read(path: &Path) -> anyhow::Result<Self> {
        let text = std::fs::read_to_string(path).with_context(|| {
            format!(
                "cannot read the config {}; name it with -c FILE",
                path.display()
            )
        })?;
        Ok(Self {
            path: path.into(),
            text: text.trim_start_matches(BYTE_ORDER_MARK).into(),
        })
    }

    /// Stands for a file that does not exist, so that every key has its default.
    pub(super) fn empty(path: &Path) -> Self {
        Self {
            path: path.into(),
            text: String::new(),
        }
    }

    /// The folder to which the config's paths are relative.
    pub(super) fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }

    /// Parses the TOML, and then expands the variables in its strings. So no variable's value can add a key.
    pub(super) fn parse<T: DeserializeOwned>(&self) -> Result<T, LocatedError> {
        let locate = |error: toml::de::Error| {
            self.error_at_span(error.span(), reword_serde_message(error.message()))
        };
        let mut root = DeTable::parse(&self.text).map_err(locate)?;
        for (_, value) in root.get_mut().iter_mut() {
            self.expand_variables(value)?;
        }
        T::deserialize(Deserializer::from(root)).map_err(locate)
    }

    fn expand_variables(&self, value: &mut Spanned<DeValue<'_>>) -> Result<(), LocatedError> {
        let span = value.span();
        match value.get_mut() {
            DeValue::String(text) => {
                let look_up = |name: &str| variables::look_up(name, self.folder());
                let expanded = variables::expand(text, &look_up)
                    .map_err(|error| self.error_at_span(Some(span), error))?;
                *text = expanded.into();
            }
            DeValue::Array(items) => {
                for item in items.iter_mut() {
                    self.expand_variables(item)?;
                }
            }
            DeValue::Table(table) => {
                for (_, member) in table.iter_mut() {
                    self.expand_variables(member)?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// An error at this key, or at the nearest one above it that the file has. An item of a list goes by its index.
    pub(super) fn error_at_key(
        &self,
        key: &[impl AsRef<str>],
        cause: impl Into<Cause>,
    ) -> LocatedError {
        self.error_at_span(self.find_span(key), cause)
    }

    /// An error at some bytes of `value`, which is the string at this key.
    ///
    /// If the file spells the string in another way up to there, as with an escape or a variable, it is at the key.
    /// So what is shown of the value stands in the file, and is never a variable's.
    pub(super) fn error_in_value(
        &self,
        key: &[impl AsRef<str>],
        value: &str,
        place: Range<usize>,
        cause: impl Into<Cause>,
    ) -> LocatedError {
        let mut error = self.error_at_key(key, cause);
        if let Some(position) = self.position_in_value(key, value, place) {
            error.position = Some(position);
        }
        error
    }

    fn position_in_value(
        &self,
        key: &[impl AsRef<str>],
        value: &str,
        place: Range<usize>,
    ) -> Option<Position> {
        let span = self.find_span(key)?;
        let up_to_end = value.get(..place.end)?;
        let value_start = span.start + self.text.get(span)?.find(up_to_end)?;

        let mut position = self.position_of(value_start + place.start)?;
        if !place.is_empty() {
            position.excerpt = format!("… {} …", value.get(place)?);
        }
        Some(position)
    }

    fn find_span(&self, key: &[impl AsRef<str>]) -> Option<Range<usize>> {
        let root = DeValue::Table(DeTable::parse(&self.text).ok()?.into_inner());
        let mut value = &root;
        let mut span = None;
        for step in key {
            let Some(inner) = member(value, step.as_ref()) else {
                break;
            };
            value = inner.get_ref();
            span = Some(inner.span());
        }
        span
    }

    fn error_at_span(&self, span: Option<Range<usize>>, cause: impl Into<Cause>) -> LocatedError {
        // The parser gives an empty span at the start for an error of the whole file.
        let position = match span {
            Some(span) if span.end > 0 => self.position_of(span.start),
            _ => None,
        };
        LocatedError {
            cause: cause.into(),
            path: self.path.clone(),
            position,
        }
    }

    fn position_of(&self, byte_offset: usize) -> Option<Position> {
        let before = self.text.get(..byte_offset)?;
        let line_start = before.rfind('\n').map_or(0, |line_end| line_end + 1);
        let line = self.text[line_start..].lines().next().unwrap_or_default();
        // A line inside a long string or an array may look like a key, and still be a secret.
        let is_inside_value = DeTable::parse(&before[..line_start]).is_err();
        let excerpt = if is_inside_value {
            "…".to_owned()
        } else {
            without_value(line)
        };
        Some(Position {
            line: before.matches('\n').count() + 1,
            column: before[line_start..].chars().count() + 1,
            excerpt,
        })
    }
}

fn member<'a, 'text>(value: &'a DeValue<'text>, step: &str) -> Option<&'a Spanned<DeValue<'text>>> {
    match value {
        DeValue::Table(table) => table.get(step),
        DeValue::Array(items) => items.get(step.parse::<usize>().ok()?),
        _ => None,
    }
}

/// The line of a misspelt `password` still holds the password. So only a key, or a table's heading, is ever shown.
fn without_value(line: &str) -> String {
    let is_key_character =
        |character: char| character.is_alphanumeric() || " \t\"'._-".contains(character);
    match line.split_once('=') {
        Some((key, _)) if key.chars().all(is_key_character) => format!("{key}= …"),
        None if line.trim_start().starts_with('[') => line.to_owned(),
        _ => "…".to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn two_streams() -> Source {
        Source {
            path: "weirhouse.toml".into(),
            text: "[[stream]]\nname = 'a'\n[[stream]]\nname = 'secret'\n".into(),
        }
    }

    #[test]
    fn an_error_shows_its_line_without_the_value() {
        let error = two_streams().error_at_key(&["stream", "1", "name"], "wrong");

        assert_eq!(
            error.to_string(),
            "wrong\n --> weirhouse.toml:4:8\n   4 | name = …"
        );
    }

    #[test]
    fn an_error_in_a_value_shows_its_word_unless_a_variable_may_have_given_that() {
        let source = Source {
            path: "weirhouse.toml".into(),
            text: "sql = '''\nSELECT a,\n  b, ${C}'''".into(),
        };
        let error_at = |place| {
            source
                .error_in_value(&["sql"], "SELECT a,\n  b, c", place, "wrong")
                .to_string()
        };

        assert_eq!(
            error_at(12..13),
            "wrong\n --> weirhouse.toml:3:3\n   3 | … b …"
        );
        assert_eq!(
            error_at(15..16),
            "wrong\n --> weirhouse.toml:1:7\n   1 | sql = …"
        );
    }

    #[test]
    fn an_error_at_a_missing_key_shows_its_table() {
        let error = two_streams().error_at_key(&["stream", "1", "group"], "wrong");

        assert_eq!(
            error.to_string(),
            "wrong\n --> weirhouse.toml:3:1\n   3 | [[stream]]"
        );
    }

    #[test]
    fn a_line_inside_a_value_is_not_taken_for_a_key_or_a_heading() {
        for text in [
            "command = [\n  'c2VjcmV0==',\n]",
            "password = \'\'\'\nc2VjcmV0==\n\'\'\'",
            "password = \'\'\'\n[c2VjcmV0\n\'\'\'",
        ] {
            let source = Source {
                path: "weirhouse.toml".into(),
                text: text.into(),
            };

            let position = source.position_of(text.find("c2Vj").unwrap()).unwrap();

            assert_eq!(position.excerpt, "…", "{text}");
        }
    }
}
