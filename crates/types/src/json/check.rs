//! Checks JSON text that the server will parse, where one bad value would fail the whole insert.

use std::collections::HashSet;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::members::Members;
use crate::rule_error::RuleError;

// The text of `RuleError::JsonTooDeep` gives both limits.
const MAX_DEPTH: usize = 64;
const MAX_PATH_BYTES: usize = 4096;

/// Checks the value of a JSON column, which must be an object.
pub(crate) fn check_object(json: &[u8]) -> Result<(), RuleError> {
    let json = trimmed_text(json)?;
    if !json.starts_with('{') {
        return Err(RuleError::JsonNotAnObject);
    }
    check_root(json, 0)
}

/// As [`check_object`], for a Dynamic, which takes arrays too.
pub(crate) fn check_any(json: &[u8]) -> Result<(), RuleError> {
    check_root(trimmed_text(json)?, 0)
}

fn trimmed_text(json: &[u8]) -> Result<&str, RuleError> {
    match std::str::from_utf8(json) {
        Ok(text) => Ok(text.trim_ascii()),
        Err(_) => Err(RuleError::InvalidJson),
    }
}

/// Checks a value whose paths start afresh: the whole text, or an item of an array.
fn check_root(json: &str, depth: usize) -> Result<(), RuleError> {
    check_value(json, String::new(), &mut HashSet::new(), depth)
}

/// Walks down the objects, and adds the dotted path of every other value to `seen_paths`.
///
/// ClickHouse flattens objects in the same way, so `{"a.b":1,"a":{"b":2}}` repeats a path.
fn check_value(
    json: &str,
    path: String,
    seen_paths: &mut HashSet<String>,
    depth: usize,
) -> Result<(), RuleError> {
    if depth > MAX_DEPTH || path.len() > MAX_PATH_BYTES {
        return Err(RuleError::JsonTooDeep);
    }

    if json.starts_with('{') {
        let Members(members) = parse(json)?;
        for (key, value) in members {
            check_value(value.get(), format!("{path}.{key}"), seen_paths, depth + 1)?;
        }
        return Ok(());
    }

    if json.starts_with('[') {
        let items: Vec<&RawValue> = parse(json)?;
        for item in items {
            check_root(item.get(), depth + 1)?;
        }
    } else {
        check_scalar(json)?;
    }

    let is_new_path = seen_paths.insert(path);
    if !is_new_path {
        return Err(RuleError::JsonPathRepeated);
    }
    Ok(())
}

fn check_scalar(json: &str) -> Result<(), RuleError> {
    let is_number = matches!(json.as_bytes(), [b'-' | b'0'..=b'9', ..]);
    let is_integer = is_number && !json.contains(['.', 'e', 'E']);
    if !is_integer {
        // Only a full parse finds half a surrogate pair, or a float out of range.
        parse::<serde_json::Value>(json)?;
    } else if json.parse::<i64>().is_err() && json.parse::<u64>().is_err() {
        return Err(RuleError::JsonIntegerTooLarge);
    }
    Ok(())
}

fn parse<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, RuleError> {
    serde_json::from_str(json).map_err(|_| RuleError::InvalidJson)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_item_of_an_array_has_paths_of_its_own() {
        let json = br#" {"a": [{"a": 1}, {"a": 18446744073709551615}]} "#;

        assert_eq!(check_object(json), Ok(()));
    }

    #[test]
    fn what_would_fail_an_insert_is_refused() {
        for (json, error) in [
            ("[1]", RuleError::JsonNotAnObject),
            (r#"{"a":1,}"#, RuleError::InvalidJson),
            (r#"{"a":"\ud800"}"#, RuleError::InvalidJson),
            (r#"{"a":1e999}"#, RuleError::InvalidJson),
            (
                r#"{"a":18446744073709551616}"#,
                RuleError::JsonIntegerTooLarge,
            ),
            (r#"{"a.b":1,"a":{"b":2}}"#, RuleError::JsonPathRepeated),
        ] {
            assert_eq!(check_object(json.as_bytes()), Err(error), "{json}");
        }
    }

    #[test]
    fn a_value_may_be_64_deep_and_no_deeper() {
        let arrays = |depth: usize| format!("{}1{}", "[".repeat(depth), "]".repeat(depth));

        assert_eq!(check_any(arrays(64).as_bytes()), Ok(()));
        assert_eq!(
            check_any(arrays(65).as_bytes()),
            Err(RuleError::JsonTooDeep)
        );
    }
}
