//! The value rules: what each scalar type makes of each kind of value.

use std::borrow::Cow;
use std::net::{Ipv4Addr, Ipv6Addr};

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;

use crate::number::{Scaled, Written, small_integer};
use crate::time::{DAYS, OUT_OF_RANGE};
use crate::{Dynamic, Rules, Type, Value, Wide, clock, identifiers, json_object, moment};

/// The cause and the cure.
pub(crate) type Why = &'static str;

const NOT_A_NUMBER: Why =
    "it is not a number; mend it where it is made, or make the column a String";
const TOO_LARGE: Why = "it is out of range; use a wider type";
pub(crate) const WRONG_KIND: Why =
    "it is another kind of value; change the column's type, or read it as a String";

/// Appends the value's Arrow bytes, or nothing on an error. A Bool takes a byte.
#[inline]
pub(crate) fn write(
    ty: &Type,
    value: Value<'_>,
    rules: &Rules,
    out: &mut Vec<u8>,
) -> Result<(), Why> {
    if let (Some(scale), Value::Text(text)) = (rules.base64, value) {
        return write_base64(ty, text, scale, rules, out);
    }
    if let Value::Json(json @ [b'{', ..]) = value
        && ty.is_number()
        && let Ok(decimal) = serde_json::from_slice::<DecimalObject<'_>>(json)
    {
        return write(ty, Value::Number(&decimal.numeral()?), rules, out);
    }
    match *ty {
        Type::String => out.extend_from_slice(&value.text()),
        Type::Int(bits) => return integer(value, bits, true, rules, out),
        Type::UInt(bits) => return integer(value, bits, false, rules, out),
        Type::Float(32) => out.extend(float(value, rules, f32::is_infinite)?.to_le_bytes()),
        Type::Float(_) => out.extend(float64(value, rules)?.to_le_bytes()),
        Type::BFloat16 => {
            let number = float64(value, rules)?;
            let nearest = half::bf16::from_f64(number);
            if nearest.is_infinite() && number.is_finite() {
                return Err(TOO_LARGE);
            }
            out.extend(nearest.to_le_bytes());
        }
        Type::Decimal(precision, scale) => {
            let bytes = decimal(value, precision, scale, rules)?.to_le_bytes();
            out.extend_from_slice(&bytes[..if precision > 38 { 32 } else { 16 }]);
        }
        Type::Bool => out.push(boolean(value)?.into()),
        Type::FixedString(width) => {
            let text = value.text();
            let padding = (width as usize)
                .checked_sub(text.len())
                .ok_or("it is too long; use a String")?;
            out.extend_from_slice(&text);
            out.resize(out.len() + padding, 0);
        }
        Type::Uuid => out.extend(
            uuid(value).ok_or("it is not a UUID; send 32 hex digits, or read it as a String")?,
        ),
        Type::Ipv4 => {
            let address = ip(value).and_then(|address| address.to_ipv4_mapped());
            out.extend(
                address
                    .ok_or("it is not an IPv4 address; use IPv6 or a String")?
                    .to_bits()
                    .to_le_bytes(),
            );
        }
        Type::Ipv6 => out.extend(
            ip(value)
                .ok_or("it is not an IP address; read it as a String")?
                .octets(),
        ),
        Type::Enum(bits, ref members) => {
            out.extend_from_slice(
                &member(value, members, rules)?.to_le_bytes()[..usize::from(bits / 8)],
            );
        }
        Type::Date => out.extend(moment::date(value, 0..=u16::MAX.into(), rules)?.to_le_bytes()),
        Type::Date32 => out.extend(moment::date(value, DAYS, rules)?.to_le_bytes()),
        Type::DateTime(_) => {
            let seconds = moment::ticks(value, 0, rules)?;
            u32::try_from(seconds).map_err(|_| OUT_OF_RANGE)?;
            out.extend(seconds.to_le_bytes());
        }
        Type::DateTime64(digits, _) => {
            out.extend(moment::ticks(value, digits, rules)?.to_le_bytes())
        }
        Type::Time | Type::Time64(_) => {
            let ticks = clock::ticks(value, ty.clock_digits().unwrap_or(0), rules)?;
            out.extend_from_slice(&ticks.to_le_bytes()[..ty.width().unwrap_or(0)]);
        }
        Type::TimeCount(digits) => {
            let count = match value {
                Value::Time { digits: own, .. } if own != digits => {
                    Value::Int(clock::ticks(value, digits, rules)?)
                }
                _ => value,
            };
            return integer(count, if digits == 3 { 32 } else { 64 }, true, rules, out);
        }
        Type::Dynamic(_) => Dynamic::of(value)?.write(out),
        Type::Json(_) => {
            let text = value.text();
            json_object::check(&text)?;
            out.extend_from_slice(&text);
        }
        Type::Array(_) => {
            return Err("it is not an array; change the column's type, or read it as a String");
        }
        _ => return Err("it is not an object; change the column's type, or read it as a String"),
    }
    Ok(())
}

/// Debezium's number with no fixed scale, whose value is base64; or `google.type.Decimal`, which has only its text.
#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct DecimalObject<'a> {
    scale: Option<i32>,
    #[serde(borrow)]
    value: Cow<'a, str>,
}

impl DecimalObject<'_> {
    fn numeral(&self) -> Result<Vec<u8>, Why> {
        let Some(scale) = self.scale else {
            return Ok(self.value.as_bytes().into());
        };
        let bytes = BASE64.decode(&*self.value).map_err(|_| NOT_A_NUMBER)?;
        let digits = Wide {
            bytes: &bytes,
            big_endian: true,
            signed: true,
            scale: 0,
        };
        Ok(format!("{}e{}", digits.text().ok_or(TOO_LARGE)?, -i64::from(scale)).into())
    }
}

#[cold]
fn write_base64(
    ty: &Type,
    text: &[u8],
    scale: u8,
    rules: &Rules,
    out: &mut Vec<u8>,
) -> Result<(), Why> {
    let bytes = BASE64
        .decode(text)
        .map_err(|_| "it is not base64; remove the column's `encoding`")?;
    let value = match ty {
        _ if ty.is_number() && !bytes.is_empty() => Value::Wide(Wide {
            bytes: &bytes,
            big_endian: true,
            signed: true,
            scale,
        }),
        _ => Value::Bytes(&bytes),
    };
    write(ty, value, rules, out)
}

/// The decimal spelling of a value that is, or may spell, a number.
pub(crate) fn numeral<'a>(value: Value<'a>, rules: &Rules) -> Result<Cow<'a, [u8]>, Why> {
    match value {
        Value::Text(text) if rules.decimal_comma => {
            if text.contains(&b'.') {
                return Err(
                    "with decimal_comma a point is ambiguous; send numbers without thousands separators",
                );
            }
            Ok(text
                .iter()
                .map(|byte| if *byte == b',' { b'.' } else { *byte })
                .collect())
        }
        Value::Text(text) if text.contains(&b',') => Err(
            "it has a comma; set decimal_comma = true if that is its point, and send no thousands separators",
        ),
        Value::Text(text) | Value::Number(text) => Ok(text.into()),
        Value::Bool(truth) => Ok(if truth { b"1" } else { b"0" }.into()),
        // A typed time in a number column is the count that its source sent.
        Value::Date(days) => Ok(days.to_string().into_bytes().into()),
        Value::Instant {
            seconds,
            nanos,
            digits,
        }
        | Value::Local {
            seconds,
            nanos,
            digits,
        } => {
            let nanos = i128::from(seconds) * 1_000_000_000 + i128::from(nanos);
            Ok((nanos / 10i128.pow(9 - u32::from(digits)))
                .to_string()
                .into_bytes()
                .into())
        }
        Value::Time { ticks, .. } => Ok(ticks.to_string().into_bytes().into()),
        Value::Symbol(_, number) | Value::UnknownSymbol(number, _) => {
            Ok(number.to_string().into_bytes().into())
        }
        Value::Bits(bytes) => {
            let number = Wide {
                bytes,
                big_endian: false,
                signed: false,
                scale: 0,
            };
            Ok(number.text().ok_or(TOO_LARGE)?.into_bytes().into())
        }
        Value::Wide(wide) => wide
            .text()
            .map(|text| text.into_bytes().into())
            .ok_or(TOO_LARGE),
        Value::Int(_) | Value::UInt(_) | Value::Float32(_) | Value::Float64(_) => Ok(value.text()),
        _ => Err(NOT_A_NUMBER),
    }
}

#[inline(always)]
pub(crate) fn small(value: Value<'_>) -> Option<i64> {
    match value {
        Value::Int(number) => Some(number),
        Value::UInt(number) => number.try_into().ok(),
        Value::Number(text) | Value::Text(text) => small_integer(text),
        _ => None,
    }
}

#[inline]
fn integer(
    value: Value<'_>,
    bits: u16,
    signed: bool,
    rules: &Rules,
    out: &mut Vec<u8>,
) -> Result<(), Why> {
    let Some(number) = small(value).filter(|_| bits <= 64) else {
        return wide_integer(value, bits, signed, rules, out);
    };
    if narrow(number, bits, signed, out) {
        Ok(())
    } else {
        Err(out_of_range(number < 0, signed))
    }
}

fn out_of_range(negative: bool, signed: bool) -> Why {
    if negative && !signed {
        "it is out of range; use a signed type"
    } else {
        TOO_LARGE
    }
}

/// Appends the number if it fits.
#[inline(always)]
fn narrow(number: i64, bits: u16, signed: bool, out: &mut Vec<u8>) -> bool {
    let above = number >> (bits - 1);
    let fits = if signed {
        above == 0 || above == -1
    } else {
        number >= 0 && above <= 1
    };
    if fits {
        out.extend_from_slice(&number.to_le_bytes());
        out.truncate(out.len() - usize::from(8 - bits / 8));
    }
    fits
}

fn wide_integer(
    value: Value<'_>,
    bits: u16,
    signed: bool,
    rules: &Rules,
    out: &mut Vec<u8>,
) -> Result<(), Why> {
    let text = match value {
        // The shortest spelling of a large float is not its value.
        Value::Float32(number) if number.fract() == 0.0 => {
            format!("{number:.0}").into_bytes().into()
        }
        Value::Float64(number) if number.fract() == 0.0 => {
            format!("{number:.0}").into_bytes().into()
        }
        Value::Text(text) if text.eq_ignore_ascii_case(b"true") => Cow::from(b"1"),
        Value::Text(text) if text.eq_ignore_ascii_case(b"false") => Cow::from(b"0"),
        _ => numeral(value, rules)?,
    };
    let mut number = Written::parse(&text)
        .ok_or(NOT_A_NUMBER)?
        .scaled(0)
        .ok_or(TOO_LARGE)?;
    if number.cut {
        if !rules.round {
            return Err(
                "it is not a whole number; use a Decimal or a Float, or set round = true for the column",
            );
        }
        number = number.rounded().ok_or(TOO_LARGE)?;
    }
    if !number.fits(bits.into(), signed) {
        return Err(out_of_range(number.negative, signed));
    }
    out.extend_from_slice(&number.to_le_bytes()[..usize::from(bits / 8)]);
    Ok(())
}

#[inline]
fn float64(value: Value<'_>, rules: &Rules) -> Result<f64, Why> {
    match value {
        Value::Float64(number) => Ok(number),
        Value::Float32(number) => Ok(number.into()),
        _ => float(value, rules, f64::is_infinite),
    }
}

#[inline]
fn float<F: fast_float2::FastFloat>(
    value: Value<'_>,
    rules: &Rules,
    is_infinite: fn(F) -> bool,
) -> Result<F, Why> {
    let text = numeral(value, rules)?;
    let number = fast_float2::parse(&*text).map_err(|_| NOT_A_NUMBER)?;
    if is_infinite(number) && text.iter().any(u8::is_ascii_digit) {
        Err(TOO_LARGE)
    } else {
        Ok(number)
    }
}

fn decimal(value: Value<'_>, precision: u8, scale: u8, rules: &Rules) -> Result<Scaled, Why> {
    let text = numeral(value, rules)?;
    let Some(written) = Written::parse(&text) else {
        if BASE64.decode(&text).is_ok_and(|bytes| !bytes.is_empty()) {
            return Err(
                "it is not a number; if it is Debezium's decimal, set encoding = \"base64\" for the column",
            );
        }
        return Err(NOT_A_NUMBER);
    };
    let mut number = written.scaled(scale).ok_or(TOO_LARGE)?;
    if number.cut {
        let from_float = || {
            (!matches!(value, Value::Wide(_))).then(|| meant_by_double(&text, written, scale))?
        };
        number = match rules.round {
            true => number.rounded().ok_or(TOO_LARGE)?,
            false => from_float().ok_or(
                "it has more decimal places; raise the scale, or set round = true for the column",
            )?,
        };
    }
    if number.digits > precision.into() {
        Err(TOO_LARGE)
    } else {
        Ok(number)
    }
}

/// `19.989999999999998` is how some producers print the double nearest to 19.99, and means 19.99.
fn meant_by_double(text: &[u8], written: Written<'_>, scale: u8) -> Option<Scaled> {
    let double: f64 = fast_float2::parse(text).ok()?;
    let digits = written.significant();
    let places = digits.len().checked_sub(1).filter(|places| *places < 800)?;
    let reprinted = format!("{double:.places$e}");
    if Written::parse(reprinted.as_bytes())?.significant() != digits {
        return None;
    }
    Written::parse(format!("{double:e}").as_bytes())?
        .scaled(scale)
        .filter(|shortest| !shortest.cut)
}

/// A number of any spelling that is whole and fits 64 bits.
pub(crate) fn whole(value: Value<'_>) -> Option<i64> {
    small(value).or_else(|| {
        let text = numeral(value, &Rules::default()).ok()?;
        Written::parse(&text)?
            .scaled(0)
            .filter(|number| !number.cut)?
            .to_i128()?
            .try_into()
            .ok()
    })
}

fn boolean(value: Value<'_>) -> Result<bool, Why> {
    match value {
        Value::Bool(truth) => Ok(truth),
        Value::Text(text) if text.eq_ignore_ascii_case(b"true") => Ok(true),
        Value::Text(text) if text.eq_ignore_ascii_case(b"false") => Ok(false),
        // PostgreSQL's spelling.
        Value::Text(b"t" | b"T") => Ok(true),
        Value::Text(b"f" | b"F") => Ok(false),
        _ => match whole(value) {
            Some(number @ (0 | 1)) => Ok(number == 1),
            _ => Err("a Bool is true, false, 1 or 0; read other spellings as a String or an Enum"),
        },
    }
}

#[inline]
fn uuid(value: Value<'_>) -> Option<[u8; 16]> {
    match value {
        Value::Text(text) => identifiers::uuid(text),
        Value::Uuid(bytes) => Some(*bytes),
        Value::Bytes(bytes) => bytes.try_into().ok().or_else(|| identifiers::uuid(bytes)),
        _ => None,
    }
}

fn ip(value: Value<'_>) -> Option<Ipv6Addr> {
    let mapped = |bits: u32| Ipv4Addr::from_bits(bits).to_ipv6_mapped();
    match value {
        Value::Ipv4(bits) => Some(mapped(bits)),
        Value::Ipv6(octets) => Some((*octets).into()),
        Value::Bytes(&[a, b, c, d]) => Some(mapped(u32::from_be_bytes([a, b, c, d]))),
        Value::Bytes(bytes) => <[u8; 16]>::try_from(bytes).ok().map(Into::into),
        Value::Text(text) if !text.iter().all(u8::is_ascii_digit) => identifiers::ip(text),
        Value::Bool(_) | Value::Symbol(..) => None,
        _ => whole(value)?.try_into().ok().map(mapped),
    }
}

fn member(value: Value<'_>, members: &[(String, i16)], rules: &Rules) -> Result<i16, Why> {
    let by_name = |name: &[u8]| members.iter().find(|member| member.0.as_bytes() == name);
    let by_number = || {
        whole(value).and_then(|number| members.iter().find(|member| i64::from(member.1) == number))
    };
    let found = match value {
        // The source's numbering need not be the column's, so its name alone counts.
        Value::Symbol(name, _) => by_name(name.as_bytes()),
        Value::UnknownSymbol(_, known) => {
            by_number().filter(|member| extends_numbering(member, members, known))
        }
        Value::Text(text) if rules.enums_by_name => by_name(text),
        Value::Bool(_) => by_name(&value.text()),
        Value::Text(text) | Value::Number(text) => by_name(text).or_else(by_number),
        _ => by_name(&value.text()).or_else(by_number),
    };
    found
        .map(|member| member.1)
        .ok_or("it is not a member; add it to the Enum, or use LowCardinality(String)")
}

/// Whether an Enum numbers its members as the source's enumeration does, and `added` is one that the source lacks.
fn extends_numbering(
    added: &(String, i16),
    members: &[(String, i16)],
    known: &[(i32, String)],
) -> bool {
    let mut shared_members = 0;
    for (known_number, known_name) in known {
        if let Some((name, number)) = members.iter().find(|member| member.0 == *known_name) {
            if *name == added.0 || i32::from(*number) != *known_number {
                return false;
            }
            shared_members += 1;
        }
    }
    shared_members > 0
}
