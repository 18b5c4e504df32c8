//! The value rules: what each scalar type makes of each kind of value.
//!
//! A type takes any value that it can hold without changing its meaning, however that is spelt.

mod date_time;
mod encoded;
mod enumeration;
mod fraction;
pub(crate) mod identifiers;
pub(crate) mod integer;
mod time_of_day;

use crate::json::check::check_object;
use crate::number::IntegerType;
use crate::rule_error::RuleError;
use crate::rules::Rules;
use crate::schema::Type;
use crate::time::calendar::{ALL_DAYS, DATE_DAYS};
use crate::value::numeric::whole_number;
use crate::value::{Dynamic, Value};

/// Appends the Arrow bytes of the value in `ty`, or nothing on an error. A Bool takes a byte.
///
/// `ty` is [bare](Type::bare), and NULL is the caller's to handle.
#[inline]
pub(crate) fn write(
    ty: &Type,
    value: Value<'_>,
    rules: &Rules,
    out: &mut Vec<u8>,
) -> Result<(), RuleError> {
    if let Some(scale) = rules.base64
        && let Value::Text(text) = value
    {
        return write_base64(ty, text, scale, rules, out);
    }
    if let Value::Json(json @ [b'{', ..]) = value
        && ty.is_number()
        && let Some(number) = encoded::decimal_object_text(json)?
    {
        return write(ty, Value::Number(&number), rules, out);
    }
    write_decoded(ty, value, rules, out)
}

#[cold]
fn write_base64(
    ty: &Type,
    text: &[u8],
    scale: u8,
    rules: &Rules,
    out: &mut Vec<u8>,
) -> Result<(), RuleError> {
    let bytes = encoded::decode_base64(text).ok_or(RuleError::NotBase64)?;
    let value = encoded::value_of_bytes(ty, &bytes, scale);
    write(ty, value, rules, out)
}

#[inline]
fn write_decoded(
    ty: &Type,
    value: Value<'_>,
    rules: &Rules,
    out: &mut Vec<u8>,
) -> Result<(), RuleError> {
    match *ty {
        Type::Bool => out.push(read_bool(value)?.into()),
        Type::Int(bits) => integer::write(IntegerType::signed(bits), value, rules, out)?,
        Type::UInt(bits) => integer::write(IntegerType::unsigned(bits), value, rules, out)?,
        Type::Float(32) => out.extend(fraction::read_f32(value, rules)?.to_le_bytes()),
        Type::Float(_) => out.extend(fraction::read_f64(value, rules)?.to_le_bytes()),
        Type::BFloat16 => out.extend(fraction::read_bf16(value, rules)?.to_le_bytes()),
        Type::Decimal(precision, scale) => {
            let number = fraction::read_decimal(value, precision, scale, rules)?;
            write_narrowed(ty, &number.to_le_bytes(), out);
        }
        Type::String => out.extend_from_slice(&value.text()),
        Type::FixedString(width) => write_padded(&value.text(), width as usize, out)?,
        Type::Uuid => out.extend(identifiers::read_uuid(value)?),
        Type::Ipv4 => out.extend(identifiers::read_ipv4(value)?.to_bits().to_le_bytes()),
        Type::Ipv6 => out.extend(identifiers::read_ipv6(value)?.octets()),
        Type::Enum(_, ref members) => {
            let number = enumeration::read_member(value, members, rules)?;
            write_narrowed(ty, &number.to_le_bytes(), out);
        }
        Type::Date => out.extend(date_time::read_day(value, DATE_DAYS, rules)?.to_le_bytes()),
        Type::Date32 => out.extend(date_time::read_day(value, ALL_DAYS, rules)?.to_le_bytes()),
        Type::DateTime(_) => out.extend(date_time::read_seconds(value, rules)?.to_le_bytes()),
        Type::DateTime64(digits, _) => {
            out.extend(date_time::read_ticks(value, digits, rules)?.to_le_bytes());
        }
        Type::Time => {
            let seconds = time_of_day::read_ticks(value, 0, rules)?;
            write_narrowed(ty, &seconds.to_le_bytes(), out);
        }
        Type::Time64(digits) => {
            out.extend(time_of_day::read_ticks(value, digits, rules)?.to_le_bytes());
        }
        Type::TimeCount(digits) => write_time_count(digits, value, rules, out)?,
        Type::Dynamic(_) => Dynamic::from_value(value)?.write(out),
        Type::Json(_) => {
            let json = value.text();
            check_object(&json)?;
            out.extend_from_slice(&json);
        }
        Type::Array(_) => return Err(RuleError::NotAnArray),
        _ => return Err(RuleError::NotAnObject),
    }
    Ok(())
}

/// Appends as many of a number's little-endian bytes as the type is wide.
#[inline]
fn write_narrowed(ty: &Type, bytes: &[u8], out: &mut Vec<u8>) {
    let width = ty.width().unwrap_or(0);
    out.extend_from_slice(&bytes[..width]);
}

fn write_padded(text: &[u8], width: usize, out: &mut Vec<u8>) -> Result<(), RuleError> {
    if text.len() > width {
        return Err(RuleError::TextTooLong);
    }
    let end = out.len() + width;
    out.extend_from_slice(text);
    out.resize(end, 0);
    Ok(())
}

/// A time of day in another unit is converted. Anything else is read as the integer itself.
fn write_time_count(
    digits: u8,
    value: Value<'_>,
    rules: &Rules,
    out: &mut Vec<u8>,
) -> Result<(), RuleError> {
    let mut count = value;
    if let Value::Time {
        digits: source_digits,
        ..
    } = value
        && source_digits != digits
    {
        count = Value::Int(time_of_day::read_ticks(value, digits, rules)?);
    }
    let is_milliseconds = digits == 3;
    let bits = if is_milliseconds { 32 } else { 64 };
    integer::write(IntegerType::signed(bits), count, rules, out)
}

fn read_bool(value: Value<'_>) -> Result<bool, RuleError> {
    match value {
        Value::Bool(truth) => Ok(truth),
        Value::Text(text) if text.eq_ignore_ascii_case(b"true") => Ok(true),
        Value::Text(text) if text.eq_ignore_ascii_case(b"false") => Ok(false),
        // PostgreSQL's spelling.
        Value::Text(b"t" | b"T") => Ok(true),
        Value::Text(b"f" | b"F") => Ok(false),
        _ => match whole_number(value) {
            Some(1) => Ok(true),
            Some(0) => Ok(false),
            _ => Err(RuleError::NotABool),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::parse_type;

    fn written(ty: &str, value: Value<'_>, rules: &Rules) -> Result<Vec<u8>, RuleError> {
        let mut bytes = Vec::new();
        write(&parse_type(ty), value, rules, &mut bytes)?;
        Ok(bytes)
    }

    #[test]
    fn a_bool_takes_its_usual_spellings_and_no_others() {
        for (text, truth) in [
            ("TRUE", Ok(true)),
            ("f", Ok(false)),
            ("1.0", Ok(true)),
            ("2", Err(RuleError::NotABool)),
            ("yes", Err(RuleError::NotABool)),
        ] {
            assert_eq!(read_bool(Value::Text(text.as_bytes())), truth, "{text}");
        }
    }

    #[test]
    fn a_fixed_string_is_padded_but_never_cut() {
        let rules = Rules::default();

        let short = written("FixedString(3)", Value::Text(b"ab"), &rules);
        let long = written("FixedString(3)", Value::Text(b"abcd"), &rules);

        assert_eq!(short.unwrap(), b"ab\0");
        assert_eq!(long, Err(RuleError::TextTooLong));
    }

    #[test]
    fn a_decimal_object_is_the_number_that_it_holds() {
        for json in [r#"{"scale": 2, "value": "AfM="}"#, r#"{"value": "4.99"}"#] {
            let value = Value::Json(json.as_bytes());

            let bytes = written("Decimal(9, 3)", value, &Rules::default());

            assert_eq!(bytes.unwrap(), 4_990i128.to_le_bytes(), "{json}");
        }
    }

    #[test]
    fn base64_is_a_number_for_a_number_type_and_bytes_for_any_other() {
        let rules = Rules {
            base64: Some(0),
            ..Rules::default()
        };

        let number = written("Int16", Value::Text(b"AfM="), &rules);
        let bytes = written("String", Value::Text(b"AfM="), &rules);
        let not_base64 = written("String", Value::Text(b"?"), &rules);

        assert_eq!(number.unwrap(), 499i16.to_le_bytes());
        assert_eq!(bytes.unwrap(), [0x01, 0xf3]);
        assert_eq!(not_base64, Err(RuleError::NotBase64));
    }
}
