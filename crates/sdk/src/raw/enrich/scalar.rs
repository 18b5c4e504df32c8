//! Converts a value to a kind that has no children. Any spelling that loses nothing is taken.

use std::borrow::Cow;
use std::net::{IpAddr, Ipv4Addr};

use super::number::Scaled;
use super::{Value, time};
use crate::raw::{Column, Kind};

/// Appends the value as a row. If it does not fit the kind, it appends nothing and gives `None`.
pub(super) fn push(kind: Kind, value: &Value, column: &mut Column) -> Option<()> {
    match kind {
        Kind::Boolean => column.push_boolean(to_boolean(value)?),
        Kind::Int(_) | Kind::Uint(_) | Kind::Decimal(_) => {
            let width = kind.width()?;
            column.push_fixed(&to_exact_number(value, kind)?[..width]);
        }
        Kind::Float(32) => column.push_fixed(&to_float32(value)?.to_le_bytes()),
        Kind::Float(_) => column.push_fixed(&to_float64(value)?.to_le_bytes()),
        Kind::Date => column.push_fixed(&to_days(value)?.to_le_bytes()),
        Kind::Timestamp(digits) => column.push_fixed(&to_ticks(value, digits)?.to_le_bytes()),
        Kind::Bytes => column.push_bytes(&to_bytes(value)),
        Kind::Text => column.push_bytes(str::from_utf8(&to_bytes(value)).ok()?.as_bytes()),
        Kind::Fixed(size) => column.push_fixed(&to_padded_bytes(value, size as usize)?),
        Kind::Uuid => column.push_fixed(&to_uuid(value)?),
        Kind::Ipv4 => column.push_fixed(&to_ipv4(value)?.to_bits().to_le_bytes()),
        Kind::Ipv6 => column.push_fixed(&to_ipv6(value)?),
        Kind::Array | Kind::Map | Kind::Struct(_) => return None,
    }
    Some(())
}

fn text_of<'a>(value: &'a Value) -> Option<&'a str> {
    match value {
        Value::Text(text) => Some(text),
        // MessagePack's first version had one type for strings and bytes.
        Value::Bytes(bytes) => str::from_utf8(bytes).ok(),
        _ => None,
    }
}

/// The text of a value that may be a number.
fn digits_of<'a>(value: &'a Value) -> Option<Cow<'a, str>> {
    let digits = match value {
        Value::Bool(true) => "1".into(),
        Value::Bool(false) => "0".into(),
        Value::Integer(number) => number.to_string().into(),
        // The shortest spelling of a large whole number would end in zeros that it does not have.
        Value::Float(number) if number.fract() == 0.0 => format!("{number:.0}").into(),
        Value::Float(number) => number.to_string().into(),
        Value::Number(digits) => (*digits).into(),
        other => text_of(other)?.into(),
    };
    Some(digits)
}

fn to_boolean(value: &Value) -> Option<bool> {
    if let Value::Bool(truth) = value {
        return Some(*truth);
    }
    match digits_of(value)?.to_ascii_lowercase().as_str() {
        "1" | "true" | "t" => Some(true),
        "0" | "false" | "f" => Some(false),
        _ => None,
    }
}

/// An integer or a decimal, in as many of the bytes as its kind is wide.
fn to_exact_number(value: &Value, kind: Kind) -> Option<[u8; 32]> {
    let (precision, scale) = match kind {
        Kind::Decimal(digits) => digits,
        _ => (u8::MAX, 0),
    };
    let digits = digits_of(value)?;
    let mut number = Scaled::parse(&digits, scale).ok()?;
    if !number.is_exact() && scale > 0 {
        number = nearest_decimal(&digits, scale)?;
    }
    if !number.is_exact() || number.digit_count() > usize::from(precision) {
        return None;
    }
    let is_signed = !matches!(kind, Kind::Uint(_));
    number.to_bytes(kind.width()?, is_signed)
}

/// The decimal that a double such as 19.989999999999998 stands for, when printed with all 17 digits.
fn nearest_decimal(digits: &str, scale: u8) -> Option<Scaled> {
    let double: f64 = digits.parse().ok()?;
    let printed = format!("{double:.16e}");
    let printed = Scaled::parse(&printed, scale + 20).ok()?.to_i128()?;
    let given = Scaled::parse(digits, scale + 20).ok()?;
    if !given.is_exact() || given.to_i128()? != printed {
        return None;
    }
    Scaled::parse(&double.to_string(), scale).ok()
}

fn to_float64(value: &Value) -> Option<f64> {
    if let Value::Float(number) = value {
        return Some(*number);
    }
    let digits = digits_of(value)?;
    let number: f64 = digits.parse().ok()?;
    let has_overflowed = number.is_infinite() && digits.bytes().any(|byte| byte.is_ascii_digit());
    if has_overflowed {
        return None;
    }
    Some(number)
}

fn to_float32(value: &Value) -> Option<f32> {
    let wide = to_float64(value)?;
    let narrow = wide as f32;
    if narrow.is_infinite() && wide.is_finite() {
        return None;
    }
    Some(narrow)
}

fn to_days(value: &Value) -> Option<i32> {
    let nanoseconds = match value {
        Value::Time(nanoseconds) => *nanoseconds,
        other => time::from_iso(text_of(other)?)?,
    };
    if nanoseconds % time::DAY != 0 {
        return None;
    }
    i32::try_from(nanoseconds / time::DAY).ok()
}

/// Finer digits are cut, as they are by the host.
fn to_ticks(value: &Value, digits: u8) -> Option<i64> {
    let nanoseconds = match value {
        Value::Time(nanoseconds) => *nanoseconds,
        Value::Bool(_) => return None,
        other => {
            let text = digits_of(other)?;
            time::from_iso(&text).or_else(|| time::from_epoch_number(&text))?
        }
    };
    let tick = 10i128.pow(9u32.checked_sub(digits.into())?);
    i64::try_from(nanoseconds.div_euclid(tick)).ok()
}

/// A string's own bytes, or any other value's JSON.
fn to_bytes<'a>(value: &'a Value) -> Cow<'a, [u8]> {
    match value {
        Value::Text(text) => text.as_bytes().into(),
        Value::Bytes(bytes) => (*bytes).into(),
        Value::Time(nanoseconds) => time::to_iso(*nanoseconds).into_bytes().into(),
        Value::Float(number) => format!("{number:?}").into_bytes().into(),
        other => other.to_string().into_bytes().into(),
    }
}

fn to_padded_bytes(value: &Value, size: usize) -> Option<Vec<u8>> {
    let mut bytes = to_bytes(value).into_owned();
    if bytes.len() > size {
        return None;
    }
    bytes.resize(size, 0);
    Some(bytes)
}

fn to_uuid(value: &Value) -> Option<[u8; 16]> {
    if let Value::Bytes(bytes) = value
        && let Ok(uuid) = (*bytes).try_into()
    {
        return Some(uuid);
    }
    let hex = text_of(value)?.replace('-', "");
    if hex.len() != 32 || !hex.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return None;
    }
    Some(u128::from_str_radix(&hex, 16).ok()?.to_be_bytes())
}

fn to_ipv4(value: &Value) -> Option<Ipv4Addr> {
    text_of(value)?.parse().ok()
}

fn to_ipv6(value: &Value) -> Option<[u8; 16]> {
    match text_of(value)?.parse().ok()? {
        IpAddr::V4(address) => Some(address.to_ipv6_mapped().octets()),
        IpAddr::V6(address) => Some(address.octets()),
    }
}

#[cfg(test)]
mod tests {
    use super::super::parse_json;
    use super::*;

    const PRICE: Kind = Kind::Decimal((9, 2));

    fn convert(kind: Kind, json: &str) -> Option<Vec<u8>> {
        let mut column = Column::default();
        push(kind, &parse_json(json).unwrap()[0], &mut column)?;
        Some(column.values)
    }

    #[test]
    fn any_spelling_that_loses_nothing_is_taken() {
        let uuid = r#""00000000-0000-0000-0000-0000000000FF""#;
        let cases: [(Kind, &str, &[u8]); 13] = [
            (Kind::Uint(8), r#""42""#, &[42]),
            (Kind::Int(16), "-1e0", &[0xff, 0xff]),
            (Kind::Uint(8), "true", &[1]),
            (Kind::Boolean, r#""T""#, &[1]),
            (
                Kind::Float(32),
                r#""-inf""#,
                &f32::NEG_INFINITY.to_le_bytes(),
            ),
            (PRICE, r#""19.99""#, &1999i128.to_le_bytes()),
            (PRICE, "19.989999999999998", &1999i128.to_le_bytes()),
            (Kind::Date, r#""1969-12-31""#, &(-1i32).to_le_bytes()),
            (Kind::Timestamp(1), "1.29", &12i64.to_le_bytes()),
            (Kind::Bytes, r#"{"a": [1.50]}"#, br#"{"a":[1.50]}"#),
            (Kind::Fixed(3), r#""ab""#, b"ab\0"),
            (Kind::Uuid, uuid, &255u128.to_be_bytes()),
            (Kind::Ipv4, r#""127.0.0.1""#, &[1, 0, 0, 127]),
        ];

        for (kind, json, expected) in cases {
            assert_eq!(convert(kind, json).as_deref(), Some(expected), "{json}");
        }
    }

    #[test]
    fn a_value_that_would_change_is_refused() {
        for (kind, json) in [
            (Kind::Int(8), "128"),
            (Kind::Int(32), "1.5"),
            (Kind::Int(32), r#""""#),
            (Kind::Boolean, "2"),
            (Kind::Float(32), "1e39"),
            (Kind::Float(64), "1e999"),
            (PRICE, "0.999"),
            (PRICE, "19.990000000000000001"),
            (PRICE, "10000000"),
            (Kind::Date, r#""2025-07-04 09:30:00""#),
            (Kind::Timestamp(9), r#""9999-01-01""#),
            (Kind::Timestamp(0), "true"),
            (Kind::Fixed(1), r#""ab""#),
            (Kind::Ipv4, r#""::1""#),
        ] {
            assert_eq!(convert(kind, json), None, "{json}");
        }
    }

    #[test]
    fn a_large_float_keeps_its_exact_value_as_an_integer() {
        let mut column = Column::default();

        push(Kind::Uint(64), &Value::Float(2f64.powi(63)), &mut column).unwrap();

        assert_eq!(u64::from_le_bytes(column.fixed(0)), 1 << 63);
    }
}
