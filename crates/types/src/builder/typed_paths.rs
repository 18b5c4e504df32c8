//! Applies the value rules to the typed paths of a JSON column.
//!
//! The server parses such a column itself. It would wrap 300 round in a UInt8, and fail the whole
//! insert for a value that it cannot read. So each typed value is checked here, and written again in
//! a spelling that the server reads exactly.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::quota::MemoryQuota;
use crate::column::Column;
use crate::excerpt::excerpt;
use crate::json::members::Members;
use crate::json::{write_json_string, write_key, write_separator};
use crate::rule_error::RuleError;
use crate::rules::Rules;
use crate::schema::{Field, Type};
use crate::time::calendar::SHORT_CALENDAR_DAYS;
use crate::time::units::SECONDS_PER_DAY;
use crate::value::Value;
use crate::value_error::{ValueError, ValueErrorKind};

/// Makes a column of one row by the value rules. The builder, which calls this module, supplies it.
pub(super) type StoreValue = fn(&Type, &Rules, Value<'_>) -> Result<Column, ValueError>;

/// The typed paths of one column, and what is needed to check their values.
pub(super) struct TypedPaths<'a> {
    paths: &'a [Field],
    rules: Rules,
    quota: Option<&'a MemoryQuota>,
    store_value: StoreValue,
}

impl<'a> TypedPaths<'a> {
    pub(super) fn new(
        paths: &'a [Field],
        column_rules: &Rules,
        quota: Option<&'a MemoryQuota>,
        store_value: StoreValue,
    ) -> Self {
        let rules = Rules {
            base64: None,
            ..column_rules.inherited()
        };
        Self {
            paths,
            rules,
            quota,
            store_value,
        }
    }

    /// Appends `object`, which is strict JSON, with each typed value in its exact spelling.
    pub(super) fn rewrite(&self, object: &str, out: &mut Vec<u8>) -> Result<(), ValueError> {
        self.write_object(object, "", out)
    }

    /// `prefix` is the object's own path, with a dot after it.
    fn write_object(
        &self,
        object: &str,
        prefix: &str,
        out: &mut Vec<u8>,
    ) -> Result<(), ValueError> {
        write_members(object, out, |key, json, out| {
            self.write_at_path(json, &format!("{prefix}{key}"), out)
        })
    }

    fn write_at_path(&self, json: &str, path: &str, out: &mut Vec<u8>) -> Result<(), ValueError> {
        let prefix = format!("{path}.");
        let is_below = |typed: &Field| typed.name.starts_with(&prefix);
        if json.starts_with('{') && self.paths.iter().any(is_below) {
            return self.write_object(json, &prefix, out);
        }

        let Some(typed) = self.paths.iter().find(|typed| typed.name == path) else {
            out.extend_from_slice(json.as_bytes());
            return Ok(());
        };
        self.write_typed(json, &typed.ty, out)
            .map_err(|error| error.within(path))
    }

    fn write_typed(&self, json: &str, ty: &Type, out: &mut Vec<u8>) -> Result<(), ValueError> {
        match (ty.bare(), json.as_bytes().first()) {
            (Type::Array(_) | Type::Tuple(_), Some(b'[')) => self.write_items(json, ty, out),
            (Type::Map(entry), Some(b'{')) => {
                let value_type = entry.children()[1];
                write_members(json, out, |_key, value, out| {
                    self.write_typed(value, value_type, out)
                })
            }
            (Type::Tuple(members), Some(b'{')) => self.write_named_tuple(json, ty, members, out),
            _ => self.write_scalar(json, ty, out),
        }
    }

    fn write_named_tuple(
        &self,
        object: &str,
        ty: &Type,
        members: &[Field],
        out: &mut Vec<u8>,
    ) -> Result<(), ValueError> {
        write_members(object, out, |key, value, out| {
            let member = members.iter().find(|member| member.name == key);
            let member = member.ok_or_else(|| unknown_key(ty, key))?;
            self.write_typed(value, &member.ty, out)
                .map_err(|error| error.within(key))
        })
    }

    /// Writes an Array's items, or a Tuple's members by position.
    fn write_items(&self, array: &str, ty: &Type, out: &mut Vec<u8>) -> Result<(), ValueError> {
        let items: Vec<&RawValue> = parse(array)?;
        let child_types = ty.children();
        if matches!(ty.bare(), Type::Tuple(_)) && items.len() != child_types.len() {
            let value = format!("an array of {}", items.len());
            return Err(ValueError::bad_value(
                ty,
                value,
                RuleError::TypedPathWrongLength,
            ));
        }

        // An Array has one child, which is the type of every item.
        let item_types = child_types.iter().cycle();
        out.push(b'[');
        for (index, (item, item_type)) in items.iter().zip(item_types).enumerate() {
            write_separator(index, out);
            self.write_typed(item.get(), item_type, out)?;
        }
        out.push(b']');
        Ok(())
    }

    /// Stores the value as a column of its type would, and writes what that column holds.
    fn write_scalar(&self, json: &str, ty: &Type, out: &mut Vec<u8>) -> Result<(), ValueError> {
        let unescaped: String;
        let value = match json.as_bytes().first() {
            Some(b'"') => {
                unescaped = parse(json)?;
                Value::Text(unescaped.as_bytes())
            }
            Some(b'[' | b'{') => Value::Json(json.as_bytes()),
            Some(b'n') => Value::Null,
            Some(b't') => Value::Bool(true),
            Some(b'f') => Value::Bool(false),
            _ => Value::Number(json.as_bytes()),
        };

        let column = (self.store_value)(ty, &self.rules, value)?;
        let stored = column.cells().value(0);
        if let Err(rule) = check_server_reads_time(stored) {
            return Err(ValueError::bad_value(ty, value.excerpt(), rule));
        }

        let start = out.len();
        match stored {
            // Without quotes, the server would read it as a double.
            Value::BigNumber(_) => write_json_string(&stored.text(), out),
            _ => column.cells().write_json(0, out),
        }

        // What is written can be far longer than what was sent, as for a null in a FixedString.
        match self.quota {
            Some(quota) => quota.take(out.len() - start),
            None => Ok(()),
        }
    }
}

/// Refuses the dates and times that some supported server would misread in JSON.
fn check_server_reads_time(stored: Value<'_>) -> Result<(), RuleError> {
    let day = match stored {
        Value::Date(day) => i64::from(day),
        Value::Instant { seconds, .. } => seconds.div_euclid(SECONDS_PER_DAY),
        _ => return Ok(()),
    };
    if !SHORT_CALENDAR_DAYS.contains(&day) {
        return Err(RuleError::TypedPathYearOutOfRange);
    }
    // ClickHouse 25.8 subtracts the fraction of such a time from its second.
    if let Value::Instant { seconds, nanos, .. } = stored
        && seconds < 0
        && nanos > 0
    {
        return Err(RuleError::TypedPathFractionBefore1970);
    }
    Ok(())
}

/// Writes an object again. `write_value` is given each key, and the text of its value.
fn write_members(
    object: &str,
    out: &mut Vec<u8>,
    mut write_value: impl FnMut(&str, &str, &mut Vec<u8>) -> Result<(), ValueError>,
) -> Result<(), ValueError> {
    let Members(members) = parse(object)?;
    out.push(b'{');
    for (index, (key, value)) in members.iter().enumerate() {
        write_separator(index, out);
        write_key(key.as_bytes(), out);
        write_value(key, value.get(), out)?;
    }
    out.push(b'}');
    Ok(())
}

fn parse<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, ValueError> {
    serde_json::from_str(json).map_err(|_| ValueErrorKind::BadJson.into())
}

fn unknown_key(tuple: &Type, key: &str) -> ValueError {
    let value = format!("the key {}", excerpt(key.as_bytes()));
    ValueError::bad_value(tuple, value, RuleError::TypedPathUnknownKey)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{builder_of, rows_as_json};

    fn stored(ty: &str, json: &str) -> Result<String, ValueError> {
        let mut builder = builder_of(ty);
        builder.push(Value::Json(json.as_bytes()))?;
        Ok(rows_as_json(&builder.finish()).remove(0))
    }

    #[test]
    fn typed_values_are_made_plain_and_the_rest_is_kept() {
        let ty = "JSON(a.at DateTime, a.n Array(UInt8), price Decimal(9, 2))";
        let json = r#"{"a": {"at": 1700000000, "x": [1.0]}, "a.n": ["1", null], "price": 1.5}"#;

        let stored = stored(ty, json).unwrap();

        assert_eq!(
            stored,
            r#"{"a":{"at":"2023-11-14T22:13:20Z","x":[1.0]},"a.n":[1,0],"price":"1.50"}"#
        );
    }

    #[test]
    fn a_typed_value_that_does_not_fit_is_refused_by_its_path() {
        for (ty, json, cause) in [
            (
                "JSON(a.b UInt8)",
                r#"{"a":{"b":300}}"#,
                r#""a.b" (UInt8) cannot take 300"#,
            ),
            (
                "JSON(t Tuple(x Date))",
                r#"{"t":{"x":"2025-02-30"}}"#,
                r#""t.x" (Date)"#,
            ),
            (
                "JSON(t Tuple(x Date))",
                r#"{"t":{"y":1}}"#,
                r#"cannot take the key "y""#,
            ),
            (
                "JSON(m Map(String, Bool))",
                r#"{"m":{"k":2}}"#,
                "(Bool) cannot take 2",
            ),
            ("JSON(p Point)", r#"{"p":[1,2,3]}"#, "an array of 3"),
            ("JSON(d Date32)", r#"{"d":"0001-01-01"}"#, "1900 to 2299"),
            (
                "JSON(t DateTime64(3))",
                r#"{"t":"1969-12-31 23:59:59.5"}"#,
                "no fraction of a second before 1970",
            ),
        ] {
            let error = stored(ty, json).unwrap_err().to_string();

            assert!(error.contains(cause), "{error}");
        }
    }
}
