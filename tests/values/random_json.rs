//! Random values of ClickHouse's types, as JSON.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::ops::Range;

use fastrand::Rng;
use serde_json::Value;
use weirhouse_types::{BigNumber, Field, Type};

/// Mostly characters that some format must escape, or that take several bytes.
const ALPHABET: &str = "ab ,;\t\n\r\"'\\N[é😀";

/// The bits of positive floats that are neither subnormal nor in the highest binade.
const NORMAL_F32_BITS: Range<u32> = 0x80_0000..0x7f00_0000;
const NORMAL_F64_BITS: Range<u64> = 1 << 52..0x7fe << 52;

/// A random value that a column of this type holds exactly.
pub(super) fn random_json(column_type: &Type, rng: &mut Rng) -> String {
    match column_type {
        Type::Nullable(_) if rng.u8(..4) == 0 => "null".into(),
        Type::Nullable(inner) | Type::LowCardinality(inner) => random_json(inner, rng),
        Type::Int(bits) | Type::UInt(bits) => {
            let bytes = integer_bytes(*bits, rng);
            let integer = BigNumber {
                bytes: &bytes,
                big_endian: true,
                signed: matches!(column_type, Type::Int(_)),
                scale: 0,
            };
            integer.text().unwrap()
        }
        Type::Float(32) => format!("{:?}", f32::from_bits(rng.u32(NORMAL_F32_BITS))),
        Type::Float(_) => format!("{:?}", -f64::from_bits(rng.u64(NORMAL_F64_BITS))),
        Type::Decimal(precision, scale) => decimal(*precision, *scale, rng),
        Type::Bool => rng.bool().to_string(),
        Type::Array(item_type) => array(item_type, rng),
        Type::Map(entry_type) => map(entry_type.children()[1], rng),
        Type::Tuple(members) => tuple(members, rng),
        Type::Json(_) => {
            let flag = rng.bool();
            let string = Value::from(text(3, rng));
            format!(r#"{{"a":{{"b":{flag}}},"s":{string}}}"#)
        }
        _ => Value::from(random_string(column_type, rng)).to_string(),
    }
}

/// A value of a type that JSON writes as a string, not yet quoted.
fn random_string(column_type: &Type, rng: &mut Rng) -> String {
    match column_type {
        Type::String => {
            let length = rng.usize(..12);
            text(length, rng)
        }
        Type::FixedString(length) => (0..*length).map(|_| rng.alphanumeric()).collect(),
        Type::Uuid => {
            let groups = [8, 4, 4, 4, 12].map(|length| hex_digits(length, rng));
            groups.join("-")
        }
        Type::Ipv4 => Ipv4Addr::from_bits(rng.u32(..)).to_string(),
        Type::Ipv6 => {
            let bits = rng.u128(..);
            let leading_zeros = rng.u8(..100);
            Ipv6Addr::from_bits(bits >> leading_zeros).to_string()
        }
        Type::Enum(_, members) => {
            let (name, _) = &members[rng.usize(..2)];
            name.clone()
        }
        Type::Date => date(1970..2149, rng),
        Type::Date32 => date(1900..2300, rng),
        Type::DateTime(_) => {
            let day = date(1990..2100, rng);
            let hour = rng.u8(..24);
            let minute = rng.u8(..60);
            format!("{day} {hour:02}:{minute:02}:59")
        }
        Type::DateTime64(places, _) => {
            let day = date(1960..2260, rng);
            let minute = rng.u8(..60);
            let fraction = digits(*places, rng);
            format!("{day} 23:{minute:02}:00.{fraction}")
        }
        other => panic!("{other} is tested in column_types.rs"),
    }
}

/// A big-endian integer. Half of them are all zeros or all ones below the top bit, which gives the
/// ends of both the signed and the unsigned range.
fn integer_bytes(bits: u16, rng: &mut Rng) -> Vec<u8> {
    let length = usize::from(bits / 8);
    let fill = rng.choice([None, None, Some(0), Some(0xff)]).unwrap();
    let mut bytes = match fill {
        Some(byte) => vec![byte; length],
        None => (0..length).map(|_| rng.u8(..)).collect(),
    };
    bytes[0] ^= rng.u8(..2) << 7;
    bytes
}

/// It has every digit that the type allows.
fn decimal(precision: u8, scale: u8, rng: &mut Rng) -> String {
    let sign = ["", "-"][rng.usize(..2)];
    let first_digit = rng.u8(1..10);
    let other_digits = digits(precision - scale - 1, rng);
    let fraction = digits(scale, rng);
    format!("{sign}{first_digit}{other_digits}.{fraction}")
}

fn array(item_type: &Type, rng: &mut Rng) -> String {
    let length = rng.usize(..4);
    let items: Vec<String> = (0..length).map(|_| random_json(item_type, rng)).collect();
    format!("[{}]", items.join(","))
}

/// Its keys count from `"0"`, which suits both a string key and a numeric one.
fn map(value_type: &Type, rng: &mut Rng) -> String {
    let length = rng.usize(..4);
    let entries: Vec<String> = (0..length)
        .map(|key| format!("\"{key}\":{}", random_json(value_type, rng)))
        .collect();
    format!("{{{}}}", entries.join(","))
}

/// An object if the members have names, and otherwise an array.
fn tuple(members: &[Field], rng: &mut Rng) -> String {
    let values: Vec<String> = members
        .iter()
        .map(|member| random_json(&member.ty, rng))
        .collect();
    if members[0].name.is_empty() {
        return format!("[{}]", values.join(","));
    }
    let entries: Vec<String> = members
        .iter()
        .zip(values)
        .map(|(member, value)| format!("\"{}\":{value}", member.name))
        .collect();
    format!("{{{}}}", entries.join(","))
}

fn date(years: Range<u32>, rng: &mut Rng) -> String {
    let year = rng.u32(years);
    let month = rng.u8(1..=12);
    let day = rng.u8(1..=28);
    format!("{year}-{month:02}-{day:02}")
}

fn text(length: usize, rng: &mut Rng) -> String {
    let alphabet: Vec<char> = ALPHABET.chars().collect();
    (0..length)
        .map(|_| rng.choice(&alphabet).unwrap())
        .collect()
}

fn digits(count: u8, rng: &mut Rng) -> String {
    (0..count).map(|_| rng.digit(10)).collect()
}

fn hex_digits(count: u8, rng: &mut Rng) -> String {
    (0..count).map(|_| rng.digit(16)).collect()
}
