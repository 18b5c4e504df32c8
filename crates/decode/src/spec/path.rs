//! Parses the `path` of a column: `user.id`, `items[0].sku`, `items[*].sku`, `labels["app.kubernetes.io/name"]`.

use super::{MAX_DEPTH, Path};

/// One step from a value to a value inside it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Step {
    Key(String),
    Index(usize),
    /// A bare number: an array's item, or an object's key.
    KeyOrIndex(usize),
    /// `[*]`.
    EveryItem,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum PathError {
    #[error("a path has at most {MAX_DEPTH} steps")]
    TooManyKeys,
    #[error("{text:?} is not a path; write user.id, items[0].sku, items[*].sku or tags[\"a.b\"]")]
    Malformed { text: String },
}

/// The steps of a path. The path `$` has none, and stands for the whole message.
pub(crate) fn parse(path: &Path) -> Result<Vec<Step>, PathError> {
    match path {
        Path::Keys(keys) if keys.len() > MAX_DEPTH => Err(PathError::TooManyKeys),
        Path::Keys(keys) => Ok(keys.iter().cloned().map(Step::Key).collect()),
        Path::Dotted(text) => {
            parse_dotted(text).ok_or_else(|| PathError::Malformed { text: text.clone() })
        }
    }
}

fn parse_dotted(text: &str) -> Option<Vec<Step>> {
    if text == "$" {
        return Some(Vec::new());
    }

    let mut rest = text.strip_prefix("$.").unwrap_or(text);
    let mut steps = Vec::new();
    while steps.len() < MAX_DEPTH {
        steps.push(take_step(&mut rest)?);
        if rest.is_empty() {
            return Some(steps);
        }
        if !rest.starts_with('[') {
            rest = rest.strip_prefix('.')?;
        }
    }
    None
}

fn take_step(rest: &mut &str) -> Option<Step> {
    if let Some(inside) = rest.strip_prefix('[') {
        *rest = inside;
        let step = take_subscript(rest)?;
        *rest = rest.strip_prefix(']')?;
        return Some(step);
    }
    if let Some(key) = take_quoted(rest) {
        return Some(Step::Key(key));
    }

    let key = take_until(rest, &['.', '[']);
    if key.is_empty() {
        return None;
    }
    match key.parse::<usize>() {
        // `007` and `+7` are only keys.
        Ok(index) if index.to_string() == key => Some(Step::KeyOrIndex(index)),
        _ => Some(Step::Key(key)),
    }
}

/// Takes what stands between square brackets.
fn take_subscript(rest: &mut &str) -> Option<Step> {
    if let Some(key) = take_quoted(rest) {
        return Some(Step::Key(key));
    }
    match take_until(rest, &[']']).as_str() {
        "*" | "" => Some(Step::EveryItem),
        index => index.parse().ok().map(Step::Index),
    }
}

/// Takes a key in quotes of any kind. It takes nothing unless they are opened and closed.
fn take_quoted(rest: &mut &str) -> Option<String> {
    let quote = rest.chars().next()?;
    if !matches!(quote, '"' | '\'' | '`') {
        return None;
    }

    let mut inside = &rest[1..];
    let key = take_until(&mut inside, &[quote]);
    *rest = inside.strip_prefix(quote)?;
    Some(key)
}

/// Takes the text before the first of `ends`. A backslash makes the next character part of the text.
fn take_until(rest: &mut &str, ends: &[char]) -> String {
    let mut text = String::new();
    let mut characters = rest.chars();
    while !characters.as_str().starts_with(ends) {
        match characters.next() {
            Some('\\') => match characters.next() {
                Some(escaped) => text.push(escaped),
                None => break,
            },
            Some(character) => text.push(character),
            None => break,
        }
    }
    *rest = characters.as_str();
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dotted_path_has_keys_indexes_and_quoted_keys() {
        let path = Path::Dotted(r#"$.a\.b[0].1[*]["c.d"].007"#.into());

        let steps = parse(&path).unwrap();

        let expected = [
            Step::Key("a.b".into()),
            Step::Index(0),
            Step::KeyOrIndex(1),
            Step::EveryItem,
            Step::Key("c.d".into()),
            Step::Key("007".into()),
        ];
        assert_eq!(steps, expected);
    }

    #[test]
    fn a_path_with_an_empty_key_or_a_bad_subscript_is_malformed() {
        for text in ["", "a.", "a..b", "a[", "a[x]", "a[0]b"] {
            let parsed = parse(&Path::Dotted(text.into()));

            assert_eq!(parsed, Err(PathError::Malformed { text: text.into() }));
        }
    }
}
