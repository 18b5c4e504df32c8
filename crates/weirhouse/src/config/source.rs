//! The config file's text: `${NAME}`, and errors that point at a line.

use std::fmt::Display;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result, anyhow};
use serde::de::DeserializeOwned;
use toml::Spanned;
use toml::de::{DeTable, DeValue, Deserializer};

pub struct Source {
    pub path: PathBuf,
    text: String,
}

/// Replaces `${NAME}`, `${NAME:-default}` and `${file:PATH}`, which `variable` gives. `$${` is a literal `${`.
fn expand(mut rest: &str, variable: &dyn Fn(&str) -> Option<String>) -> Result<String, String> {
    let mut text = String::new();
    while let Some((before, after)) = rest.split_once("${") {
        text.push_str(before);
        if before.ends_with('$') {
            text.push('{');
            rest = after;
            continue;
        }
        let (inside, after) = after
            .split_once('}')
            .ok_or("a ${ is never closed; write $${ for the characters themselves")?;
        let value = match inside.split_once(":-") {
            Some((name, default)) => variable(name)
                .filter(|value| !value.is_empty())
                .unwrap_or_else(|| default.into()),
            None => variable(inside).ok_or_else(|| match inside.strip_prefix("file:") {
                Some(path) => {
                    format!("cannot read the file {path} as text; a path is relative to the config")
                }
                None => format!(
                    "the variable {inside} is not set; set it, or write ${{{inside}:-default}}"
                ),
            })?,
        };
        text.push_str(&value);
        rest = after;
    }
    Ok(text + rest)
}

/// Rewrites serde's "unknown field `x`, expected one of …" to name the key that was meant.
fn suggest(message: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    let Some(written) = quoted.next().filter(|_| message.starts_with("unknown ")) else {
        return message.replace("field", "key");
    };
    let known: Vec<&str> = quoted.collect();
    let likeness = |key: &str| {
        strsim::jaro_winkler(key, &written.to_lowercase()).max(if written.contains(key) {
            0.85
        } else {
            0.0
        })
    };
    let what = if message.starts_with("unknown field") {
        "key"
    } else {
        "value"
    };
    match known
        .iter()
        .max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
        .filter(|best| likeness(best) > 0.8)
    {
        Some(best) => format!("unknown {what} `{written}`; did you mean `{best}`?"),
        None => format!(
            "unknown {what} `{written}`; use one of: {}",
            known.join(", ")
        ),
    }
}

impl Source {
    pub fn read(path: &Path) -> Result<Self> {
        let text = std::fs::read_to_string(path).with_context(|| {
            format!(
                "cannot read the config {}; name it with -c FILE",
                path.display()
            )
        })?;
        Ok(Self {
            path: path.into(),
            text: text.trim_start_matches('\u{feff}').into(),
        })
    }

    pub fn empty(path: &Path) -> Self {
        Self {
            path: path.into(),
            text: String::new(),
        }
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        let located =
            |error: toml::de::Error| self.error_at(error.span(), suggest(error.message()));
        let mut table = DeTable::parse(&self.text).map_err(located)?;
        table
            .get_mut()
            .iter_mut()
            .try_for_each(|(_, value)| self.expand_all(value))?;
        T::deserialize(Deserializer::from(table)).map_err(located)
    }

    fn variable(&self, name: &str) -> Option<String> {
        let Some(path) = name.strip_prefix("file:") else {
            return std::env::var(name).ok();
        };
        Some(
            std::fs::read_to_string(self.path.parent()?.join(path))
                .ok()?
                .trim_end_matches(['\r', '\n'])
                .into(),
        )
    }

    fn expand_all(&self, value: &mut Spanned<DeValue<'_>>) -> Result<()> {
        let span = value.span();
        match value.get_mut() {
            DeValue::String(text) => {
                *text = expand(text, &|name| self.variable(name))
                    .map_err(|cause| self.error_at(Some(span), cause))?
                    .into();
            }
            DeValue::Array(items) => items
                .iter_mut()
                .try_for_each(|item| self.expand_all(item))?,
            DeValue::Table(table) => table
                .iter_mut()
                .try_for_each(|(_, value)| self.expand_all(value))?,
            _ => {}
        }
        Ok(())
    }

    /// An error at this key, or at the nearest one above it that the file has. Items of a list go by their place.
    pub fn error(&self, key: &[impl AsRef<str>], cause: impl Display) -> Error {
        let root = DeTable::parse(&self.text)
            .map(|table| DeValue::Table(table.into_inner()))
            .ok();
        let (mut value, mut span) = (root.as_ref(), None);
        for step in key.iter().map(AsRef::as_ref) {
            let next = match value {
                Some(DeValue::Table(table)) => table.get(step),
                Some(DeValue::Array(items)) => {
                    step.parse().ok().and_then(|at: usize| items.get(at))
                }
                _ => None,
            };
            (value, span) = (next.map(Spanned::get_ref), next.map(Spanned::span).or(span));
        }
        self.error_at(span, cause)
    }

    fn error_at(&self, span: Option<Range<usize>>, cause: impl Display) -> Error {
        let path = self.path.display();
        let Some(before) = span
            .filter(|span| span.end > 0)
            .and_then(|span| self.text.get(..span.start))
        else {
            return anyhow!("{cause}\n --> {path}");
        };
        let (number, start) = (
            before.matches('\n').count() + 1,
            before.rfind('\n').map_or(0, |end| end + 1),
        );
        let line = self.text[start..].lines().next().unwrap_or_default();
        // The line of a misspelt password still holds the password, so no value is ever shown.
        let shown = match line.split_once('=') {
            Some((key, _))
                if key
                    .chars()
                    .all(|char| char.is_alphanumeric() || " \t\"'._-".contains(char)) =>
            {
                format!("{key}= …")
            }
            None if line.trim_start().starts_with('[') => line.to_owned(),
            _ => "…".into(),
        };
        anyhow!(
            "{cause}\n --> {path}:{number}:{}\n{number:>4} | {shown}",
            before[start..].chars().count() + 1
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_are_expanded_once() {
        let variable = |name: &str| (name == "A").then(|| "${B}".to_owned());
        assert_eq!(
            expand("x${A}y${B:-b:-c}$${A}$", &variable).as_deref(),
            Ok("x${B}yb:-c${A}$")
        );
        assert!(
            expand("${B}", &variable)
                .unwrap_err()
                .contains("B is not set")
        );
        assert!(
            expand("${A", &variable)
                .unwrap_err()
                .contains("never closed")
        );
    }
}
