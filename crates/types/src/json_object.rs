//! Checks text for a JSON column, where one bad value would fail the whole insert.

use std::collections::HashSet;
use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

const MAX_DEPTH: usize = 64;
pub(crate) const INVALID: &str = "it is not strict JSON in UTF-8; keep it in a String column";

/// An object's members with repeats kept.
pub(crate) struct Members<'a>(pub Vec<(String, &'a RawValue)>);

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Members(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Members<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}

pub(crate) fn check(text: &[u8]) -> Result<(), &'static str> {
    let text = std::str::from_utf8(text).map_err(|_| INVALID)?.trim_ascii();
    if !text.starts_with('{') {
        return Err("a JSON column takes only objects; use a String column for other values");
    }
    check_value(text, String::new(), &mut HashSet::new(), 0)
}

/// As [`check`], for an array or an object.
pub(crate) fn check_any(text: &[u8]) -> Result<(), &'static str> {
    let text = std::str::from_utf8(text).map_err(|_| INVALID)?.trim_ascii();
    check_value(text, String::new(), &mut HashSet::new(), 0)
}

/// ClickHouse flattens objects to dotted paths, so `{"a.b":1,"a":{"b":2}}` repeats one.
fn check_value(
    text: &str,
    path: String,
    paths: &mut HashSet<String>,
    depth: usize,
) -> Result<(), &'static str> {
    if depth > MAX_DEPTH || path.len() > 4096 {
        return Err(
            "it is nested more than 64 deep, or a path in it is over 4,096 bytes; keep it in a String column",
        );
    }
    match text.as_bytes().first() {
        Some(b'{') => {
            let Members(members) = serde_json::from_str(text).map_err(|_| INVALID)?;
            let mut members = members.into_iter();
            return members.try_for_each(|(key, value)| {
                check_value(value.get(), format!("{path}.{key}"), paths, depth + 1)
            });
        }
        Some(b'[') => {
            for item in serde_json::from_str::<Vec<&RawValue>>(text).map_err(|_| INVALID)? {
                check_value(item.get(), String::new(), &mut HashSet::new(), depth + 1)?;
            }
        }
        Some(b'-' | b'0'..=b'9') if !text.contains(['.', 'e', 'E']) => {
            if text.parse::<i64>().is_err() && text.parse::<u64>().is_err() {
                return Err("it holds an integer beyond 64 bits; send that as a string");
            }
        }
        _ => drop(serde_json::from_str::<serde_json::Value>(text).map_err(|_| INVALID)?),
    }
    if paths.insert(path) {
        Ok(())
    } else {
        Err("it has the same path twice; send each key once")
    }
}
