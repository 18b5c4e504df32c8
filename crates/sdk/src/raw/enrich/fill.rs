//! Appends values to columns.
//!
//! Every function here appends exactly one row, even when it fails. So the columns of a batch keep
//! the same length, and nothing has to be undone. The host drops the rows of a rejected origin.

use super::{Pair, Value, ValueError, scalar};
use crate::raw::{Column, Field, Kind, columns, subtree};

/// Appends an object as one row of `into`, which has a column for each field of `schema`.
///
/// A column takes the key of its own name, or else one that differs only in letter case and `_`.
/// Other keys are skipped. A missing key or a null gives NULL, or the type's default.
///
/// # Errors
///
/// If a value does not fit, a column's key comes twice, or the object has keys and none is taken.
/// A row is appended all the same, so give it its origin, and reject that origin.
///
/// # Panics
///
/// If `into` is shorter than `schema`.
pub fn push_record(
    schema: &[Field],
    pairs: &[Pair],
    into: &mut [Column],
) -> Result<(), ValueError> {
    let taken_count = push_by_name(schema, pairs, into)?;
    match pairs.first() {
        Some((key, _)) if taken_count == 0 => Err(ValueError::no_key_taken(key)),
        _ => Ok(()),
    }
}

/// Returns the number of keys that were taken.
fn push_by_name(
    schema: &[Field],
    pairs: &[Pair],
    into: &mut [Column],
) -> Result<usize, ValueError> {
    let mut values = Vec::new();
    let mut taken_count = 0;
    for column in columns(schema) {
        let name = &column[0].name;
        match find_value(name, pairs, schema) {
            Ok(Some(value)) => {
                values.push(value);
                taken_count += 1;
            }
            Ok(None) => values.push(&Value::Null),
            Err(error) => {
                push_defaults(schema, into);
                return Err(error.inside(name));
            }
        }
    }
    push_in_order(schema, values, into)?;
    Ok(taken_count)
}

fn find_value<'a>(
    name: &str,
    pairs: &'a [Pair<'a>],
    schema: &[Field],
) -> Result<Option<&'a Value<'a>>, ValueError> {
    if let Some(value) = only_value(pairs, |key| key == name)? {
        return Ok(Some(value));
    }
    let has_own_column = |key: &str| columns(schema).any(|column| column[0].name == key);
    only_value(pairs, |key| {
        folded(key).eq(folded(name)) && !has_own_column(key)
    })
}

fn only_value<'a>(
    pairs: &'a [Pair<'a>],
    is_wanted: impl Fn(&str) -> bool,
) -> Result<Option<&'a Value<'a>>, ValueError> {
    let mut matches = pairs.iter().filter(|(key, _)| is_wanted(key));
    let first = matches.next();
    if matches.next().is_some() {
        return Err(ValueError::repeated_key());
    }
    Ok(first.map(|(_, value)| value))
}

/// What `seen_at` and `seenAt` have in common. A leading `_` counts, so `_id` is not `id`.
fn folded(name: &str) -> impl Iterator<Item = u8> {
    let bytes = name.bytes().enumerate();
    let kept = bytes.filter(|(index, byte)| *index == 0 || *byte != b'_');
    kept.map(|(_, byte)| byte.to_ascii_lowercase())
}

/// Appends one value to each top-level field of `schema`. Any that is left over gets its default.
pub(super) fn push_in_order<'a>(
    schema: &[Field],
    values: impl IntoIterator<Item = &'a Value<'a>>,
    into: &mut [Column],
) -> Result<(), ValueError> {
    let mut values = values.into_iter();
    let mut start = 0;
    for column in columns(schema) {
        let value = values.next().unwrap_or(&Value::Null);
        let pushed = push_value(column, value, &mut into[start..]);
        start += column.len();
        if let Err(error) = pushed {
            push_defaults(&schema[start..], &mut into[start..]);
            return Err(error.inside(&column[0].name));
        }
    }
    Ok(())
}

/// Appends to the first field, which `fields` holds with its descendants and nothing more.
fn push_value(fields: &[Field], value: &Value, into: &mut [Column]) -> Result<(), ValueError> {
    let field = &fields[0];
    if counts_as_null(field, value) {
        push_default(fields, into);
        return Ok(());
    }

    let children = &fields[1..];
    match (field.kind, value) {
        (Kind::Array, Value::Array(items)) => {
            let pushed = push_items(children, items, &mut into[1..]);
            let item_count = into[1].len;
            into[0].push_end(item_count);
            pushed
        }
        (Kind::Map, Value::Object(pairs)) => {
            let pushed = push_entries(children, pairs, &mut into[1..]);
            let entry_count = into[1].len;
            into[0].push_end(entry_count);
            pushed
        }
        (Kind::Struct(member_count), Value::Array(items))
            if items.len() == member_count as usize =>
        {
            into[0].push_fixed(&[]);
            push_in_order(children, items, &mut into[1..])
        }
        (Kind::Struct(_), Value::Object(pairs)) if !children[0].name.is_empty() => {
            into[0].push_fixed(&[]);
            push_members(children, pairs, &mut into[1..])
        }
        (kind, _) => {
            if scalar::push(kind, value, &mut into[0]).is_none() {
                push_default(fields, into);
                return Err(ValueError::mismatch(value, kind));
            }
            Ok(())
        }
    }
}

/// A CSV file spells a missing number or date as an empty string.
fn counts_as_null(field: &Field, value: &Value) -> bool {
    let holds_text = matches!(field.kind, Kind::Text | Kind::Bytes | Kind::Fixed(_));
    match value {
        Value::Null => true,
        Value::Text(text) => text.is_empty() && field.nullable && !holds_text,
        _ => false,
    }
}

fn push_items(fields: &[Field], items: &[Value], into: &mut [Column]) -> Result<(), ValueError> {
    for item in items {
        push_value(fields, item, into)?;
    }
    Ok(())
}

/// `fields` starts at the struct of a Map's key and value.
fn push_entries(fields: &[Field], pairs: &[Pair], into: &mut [Column]) -> Result<(), ValueError> {
    for (key, value) in pairs {
        let key = Value::Text(key.as_ref().into());
        into[0].push_fixed(&[]);
        push_in_order(&fields[1..], [&key, value], &mut into[1..])?;
    }
    Ok(())
}

/// As in the host, a Tuple whose members are all Nullable takes an object of any shape.
fn push_members(members: &[Field], pairs: &[Pair], into: &mut [Column]) -> Result<(), ValueError> {
    if columns(members).all(|member| member[0].nullable) {
        push_by_name(members, pairs, into)?;
        return Ok(());
    }
    push_record(members, pairs, into)
}

/// Appends a row in which each top-level field of `schema` is NULL, or has its type's default.
///
/// # Panics
///
/// If `into` is shorter than `schema`.
pub fn push_defaults(schema: &[Field], into: &mut [Column]) {
    let mut start = 0;
    for column in columns(schema) {
        push_default(column, &mut into[start..]);
        start += column.len();
    }
}

fn push_default(fields: &[Field], into: &mut [Column]) {
    match fields[0].kind {
        Kind::Boolean => into[0].push_boolean(false),
        Kind::Text | Kind::Bytes => into[0].push_bytes(&[]),
        Kind::Array | Kind::Map => {
            let item_count = into[1].len;
            into[0].push_end(item_count);
        }
        Kind::Struct(_) => {
            into[0].push_fixed(&[]);
            push_defaults(&subtree(fields)[1..], &mut into[1..]);
        }
        fixed => into[0].push_fixed(&vec![0; fixed.width().unwrap_or(0)]),
    }
    if fields[0].nullable {
        into[0].make_last_null();
    }
}

#[cfg(test)]
mod tests {
    use super::super::{parse_columns, parse_json};
    use super::*;

    /// Fills the columns from one JSON object, and checks that each has one row whatever happened.
    fn fill(list: &str, json: &str) -> Result<Vec<Column>, String> {
        let schema = parse_columns(list).unwrap();
        let mut into = vec![Column::default(); schema.len()];
        let values = parse_json(json).unwrap();
        let Value::Object(pairs) = &values[0] else {
            panic!("{json} is not an object");
        };

        let pushed = push_record(&schema, pairs, &mut into);

        let mut start = 0;
        for column in columns(&schema) {
            assert_eq!(into[start].len, 1, "{}", column[0].name);
            start += column.len();
        }
        pushed.map_err(|error| error.to_string())?;
        Ok(into)
    }

    #[test]
    fn nested_values_fill_their_children() {
        let list = "tags Array(String), counts Map(UInt8, UInt8), user Tuple(id UInt8, vip Bool)";
        let json = r#"{"user":{"vip":true},"counts":{"1":2,"1":3},"tags":["a",null]}"#;

        let filled = fill(list, json).unwrap();

        assert_eq!([filled[1].text(0), filled[1].text(1)], ["a", ""]);
        assert_eq!(filled[2].span(0), 0..2);
        assert_eq!(filled[4].values, [1, 1]);
        assert_eq!(filled[5].values, [2, 3]);
        assert_eq!(filled[7].values, [0]);
        assert!(filled[8].boolean(0));
    }

    #[test]
    fn a_missing_key_a_null_and_an_empty_number_give_null_or_the_default() {
        let list = "a UInt8, b Nullable(UInt8), c Nullable(UInt8), d Nullable(String)";

        let filled = fill(list, r#"{"a":null,"c":"","d":""}"#).unwrap();

        let nulls = Vec::from_iter(filled.iter().map(|column| column.is_null(0)));
        assert_eq!(nulls, [false, true, true, false]);
        assert!(fill(list, "{}").is_ok());
    }

    #[test]
    fn a_key_in_another_case_is_taken_only_if_none_is_exact() {
        let list = "seen_at UInt8, v UInt8, id UInt8";

        let filled = fill(list, r#"{"seenAt":1,"V":9,"v":2,"_id":3}"#).unwrap();

        let values = Vec::from_iter(filled.iter().map(|column| column.values[0]));
        assert_eq!(values, [1, 2, 0]);
    }

    #[test]
    fn an_object_of_another_shape_is_refused_with_its_place() {
        let list = "id UInt8, items Array(Tuple(sku String, count UInt8)), last String";
        for (json, start) in [
            (r#"{"payload":{"id":1}}"#, "no column takes any"),
            (r#"{"id":1,"id":2}"#, "column id: its key comes twice"),
            (r#"{"items":"[]"}"#, r#"column items: "[]" does not fit"#),
            (r#"{"items":[{"x":1}]}"#, "column items: no column takes"),
            (r#"{"items":[{"count":-1}]}"#, "column items.count: -1 does"),
        ] {
            let reason = fill(list, json).unwrap_err();

            assert!(reason.starts_with(start), "{reason}");
        }
        assert!(fill("t Tuple(a Nullable(UInt8))", r#"{"t":{"x":1}}"#).is_ok());
    }
}
