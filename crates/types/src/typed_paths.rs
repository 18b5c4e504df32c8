//! Applies the value rules to the typed paths of a JSON column.
//!
//! The server parses such a column itself. It would wrap 300 round in a UInt8, and fail the whole insert for a value
//! that it cannot read. So each typed value is checked here, and written again in a spelling that it reads exactly.

use serde_json::value::RawValue;

use crate::calendar::SHORT_DAYS;
use crate::json_object::{INVALID, Members};
use crate::time::DAY;
use crate::{Allowance, Builder, Field, Refusal, Rules, Type, Value, write_json_string};

struct Context<'a> {
    rules: Rules,
    allowance: Option<&'a Allowance>,
}

/// Appends `object`, which is strict JSON, with its typed values made plain.
pub(crate) fn write(
    object: &str,
    paths: &[Field],
    rules: &Rules,
    allowance: Option<&Allowance>,
    out: &mut Vec<u8>,
) -> Result<(), Refusal> {
    let rules = Rules {
        base64: None,
        ..rules.inherited()
    };
    write_below(object, "", paths, &Context { rules, allowance }, out)
}

fn invalid(_: serde_json::Error) -> Refusal {
    Refusal::new(INVALID)
}

/// Writes an object again. `write_value` is given each key and its value.
fn write_members(
    object: &str,
    out: &mut Vec<u8>,
    mut write_value: impl FnMut(&str, &str, &mut Vec<u8>) -> Result<(), Refusal>,
) -> Result<(), Refusal> {
    let Members(members) = serde_json::from_str(object).map_err(invalid)?;
    out.push(b'{');
    for (index, (key, value)) in members.iter().enumerate() {
        if index > 0 {
            out.push(b',');
        }
        write_json_string(key.as_bytes(), out);
        out.push(b':');
        write_value(key, value.get(), out)?;
    }
    out.push(b'}');
    Ok(())
}

/// `prefix` is the object's own path, with a dot after it.
fn write_below(
    object: &str,
    prefix: &str,
    paths: &[Field],
    context: &Context<'_>,
    out: &mut Vec<u8>,
) -> Result<(), Refusal> {
    write_members(object, out, |key, json, out| {
        let path = format!("{prefix}{key}");
        let inner_prefix = format!("{path}.");
        if json.starts_with('{')
            && paths
                .iter()
                .any(|typed| typed.name.starts_with(&inner_prefix))
        {
            return write_below(json, &inner_prefix, paths, context, out);
        }
        let Some(typed) = paths.iter().find(|typed| typed.name == path) else {
            out.extend_from_slice(json.as_bytes());
            return Ok(());
        };
        write_typed(json, &typed.ty, context, out).map_err(|refusal| refusal.within(&path))
    })
}

fn write_typed(
    json: &str,
    ty: &Type,
    context: &Context<'_>,
    out: &mut Vec<u8>,
) -> Result<(), Refusal> {
    match (ty.bare(), json.as_bytes().first()) {
        (Type::Array(_) | Type::Tuple(_), Some(b'[')) => write_items(json, ty, context, out),
        (Type::Map(entry), Some(b'{')) => write_members(json, out, |_, value, out| {
            write_typed(value, entry.children()[1], context, out)
        }),
        (Type::Tuple(members), Some(b'{')) => write_members(json, out, |key, value, out| {
            let Some(member) = members.iter().find(|member| member.name == key) else {
                let key = crate::excerpt(key.as_bytes());
                return Err(Refusal::of_value(
                    ty,
                    &format!("the key {key}"),
                    "add a member of that name",
                ));
            };
            write_typed(value, &member.ty, context, out).map_err(|refusal| refusal.within(key))
        }),
        _ => write_scalar(json, ty, context, out),
    }
}

fn write_items(
    array: &str,
    ty: &Type,
    context: &Context<'_>,
    out: &mut Vec<u8>,
) -> Result<(), Refusal> {
    let items: Vec<&RawValue> = serde_json::from_str(array).map_err(invalid)?;
    let item_types = ty.children();
    if matches!(ty.bare(), Type::Tuple(_)) && items.len() != item_types.len() {
        let value = format!("an array of {}", items.len());
        return Err(Refusal::of_value(
            ty,
            &value,
            "send one item for each member",
        ));
    }
    out.push(b'[');
    for (index, (item, item_type)) in items.iter().zip(item_types.iter().cycle()).enumerate() {
        if index > 0 {
            out.push(b',');
        }
        write_typed(item.get(), item_type, context, out)?;
    }
    out.push(b']');
    Ok(())
}

fn write_scalar(
    json: &str,
    ty: &Type,
    context: &Context<'_>,
    out: &mut Vec<u8>,
) -> Result<(), Refusal> {
    let text: String;
    let value = match json.as_bytes().first() {
        Some(b'"') => {
            text = serde_json::from_str(json).map_err(invalid)?;
            Value::Text(text.as_bytes())
        }
        Some(b'[' | b'{') => Value::Json(json.as_bytes()),
        Some(b'n') => Value::Null,
        Some(b't' | b'f') => Value::Bool(json == "true"),
        _ => Value::Number(json.as_bytes()),
    };
    let mut builder = Builder::new(ty, &context.rules);
    builder.push(value)?;
    let column = builder.finish();
    let stored = column.cells().value(0);
    let day = match stored {
        Value::Date(day) => i64::from(day),
        Value::Instant { seconds, .. } => seconds.div_euclid(DAY),
        _ => 0,
    };
    if !SHORT_DAYS.contains(&day) {
        let why = "a typed path takes the years 1900 to 2299; give the value a column of its own";
        return Err(Refusal::of_value(ty, &value.shown(), why));
    }
    // ClickHouse 25.8 takes the fraction of such a time away from its second.
    if matches!(
        stored,
        Value::Instant {
            seconds: ..0,
            nanos: 1..,
            ..
        }
    ) {
        let why = "a typed path takes no fraction of a second before 1970; give the value a column of its own";
        return Err(Refusal::of_value(ty, &value.shown(), why));
    }
    let start = out.len();
    match stored {
        // Without quotes, the server would read it as a double.
        Value::Wide(_) => write_json_string(&stored.text(), out),
        _ => column.cells().write_json(0, out),
    }
    // A null can stand for a wide value, as it can in any column.
    match context.allowance {
        Some(allowance) => allowance.take(out.len() - start),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stored(ty: &str, json: &str) -> Result<String, String> {
        let mut builder = Builder::new(&ty.parse().unwrap(), &Rules::default());
        builder
            .push(Value::Json(json.as_bytes()))
            .map_err(|refusal| refusal.to_string())?;
        let mut text = Vec::new();
        builder.finish().cells().write_json(0, &mut text);
        Ok(String::from_utf8(text).unwrap())
    }

    #[test]
    fn typed_values_are_made_plain_and_the_rest_is_kept() {
        let ty = "JSON(a.at DateTime, a.n Array(UInt8), price Decimal(9, 2))";
        let json = r#"{"a": {"at": 1700000000, "x": [1.0]}, "a.n": ["1", null], "price": 1.5}"#;
        assert_eq!(
            stored(ty, json).unwrap(),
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
                "JSON(m Map(String, Bool))",
                r#"{"m":{"k":2}}"#,
                "(Bool) cannot take 2",
            ),
            ("JSON(p Point)", r#"{"p":[1,2,3]}"#, "an array of 3"),
            ("JSON(d Date32)", r#"{"d":"0001-01-01"}"#, "1900 to 2299"),
        ] {
            let error = stored(ty, json).unwrap_err();
            assert!(error.contains(cause), "{error}");
        }
    }
}
