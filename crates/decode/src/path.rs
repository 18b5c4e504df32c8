//! The `path` of a column: `user.id`, `items[0].sku`, `items[*].sku`, `labels["app.kubernetes.io/name"]`.

use crate::Path;
use crate::spec::MAX_DEPTH;

/// The ways to group keys double with each one. A longer name is only cut in two.
const MOST_KEYS_GROUPED: usize = 7;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Step {
    Key(String),
    Index(usize),
    /// A bare number: an array's item, or an object's key.
    KeyOrIndex(usize),
    /// Every item of an array.
    Each,
}

/// Reads up to an unescaped character for which `ends` holds.
fn until(rest: &mut &str, ends: impl Fn(char) -> bool) -> String {
    let mut key = String::new();
    let mut chars = rest.chars();
    while let Some(char) = chars.clone().next().filter(|char| !ends(*char)) {
        chars.next();
        key.extend(if char == '\\' {
            chars.next()
        } else {
            Some(char)
        });
    }
    *rest = chars.as_str();
    key
}

fn quoted(rest: &mut &str) -> Option<Step> {
    let mark = rest.chars().next().filter(|mark| "\"'`".contains(*mark))?;
    let mut inside = &rest[1..];
    let key = until(&mut inside, |char| char == mark);
    *rest = inside.strip_prefix(mark)?;
    Some(Step::Key(key))
}

fn step(rest: &mut &str) -> Option<Step> {
    if let Some(inside) = rest.strip_prefix('[') {
        *rest = inside;
        let step = quoted(rest).or_else(|| match until(rest, |char| char == ']').as_str() {
            "*" | "" => Some(Step::Each),
            index => index.parse().ok().map(Step::Index),
        })?;
        *rest = rest.strip_prefix(']')?;
        return Some(step);
    }
    quoted(rest).or_else(|| {
        let key = until(rest, |char| char == '.' || char == '[');
        let index = key
            .parse()
            .ok()
            .filter(|index: &usize| index.to_string() == key);
        (!key.is_empty()).then(|| index.map_or(Step::Key(key), Step::KeyOrIndex))
    })
}

pub(crate) fn steps(path: &Path) -> Result<Vec<Step>, String> {
    let text = match path {
        Path::Keys(keys) if keys.len() <= MAX_DEPTH => {
            return Ok(keys.iter().cloned().map(Step::Key).collect());
        }
        Path::Keys(_) => return Err(format!("a path has at most {MAX_DEPTH} steps")),
        Path::Dotted(text) if text == "$" => return Ok(Vec::new()),
        Path::Dotted(text) => text,
    };
    let mut rest = text.strip_prefix("$.").unwrap_or(text);
    let mut steps = Vec::new();
    while let Some(step) = step(&mut rest).filter(|_| steps.len() < MAX_DEPTH) {
        steps.push(step);
        match rest.chars().next() {
            None => return Ok(steps),
            Some('.') => rest = &rest[1..],
            Some('[') => {}
            Some(_) => break,
        }
    }
    Err(format!(
        "{text:?} is not a path; write user.id, items[0].sku, items[*].sku or tags[\"a.b\"]"
    ))
}

/// The ways in which a document can spell these keys, by joining neighbours with `separator`: `a`, `b.c` and so on.
///
/// They include all keys joined, and none.
pub(crate) fn groupings(keys: &[&str], separator: &str) -> Vec<Vec<Step>> {
    let joined = |keys: &[&str]| Step::Key(keys.join(separator));
    let mut groupings = vec![vec![joined(keys)]];
    if keys.len() > MOST_KEYS_GROUPED {
        for cut in 1..keys.len() {
            groupings.push(vec![joined(&keys[..cut]), joined(&keys[cut..])]);
        }
        groupings.push(keys.chunks(1).map(joined).collect());
        return groupings;
    }
    for cut in 1..keys.len() {
        for rest in self::groupings(&keys[cut..], separator) {
            groupings.push([vec![joined(&keys[..cut])], rest].concat());
        }
    }
    groupings
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn three_keys_have_four_groupings_and_many_keys_have_few() {
        let spelt = |text: &str| Vec::from_iter(text.split(' ').map(|key| Step::Key(key.into())));
        assert_eq!(
            groupings(&["a", "b", "c"], "."),
            ["a.b.c", "a b.c", "a b c", "a.b c"].map(spelt)
        );
        assert_eq!(groupings(&["k"; 40], ".").len(), 41);
    }
}
