//! Reads MessagePack into values.

use std::borrow::Cow;

use rmp::Marker;
use rmp::decode::{self, NumValueReadError, ValueReadError};
use weirhouse_sdk::raw::enrich::{MAX_DEPTH, MAX_VALUES, Value};

/// The one extension type that the format itself defines.
const TIMESTAMP_EXTENSION: i8 = -1;
const NANOSECONDS_IN_A_SECOND: u32 = 1_000_000_000;

#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum MsgpackError {
    #[error("it is not MessagePack, or is cut short")]
    Malformed,
    #[error("it nests deeper than {MAX_DEPTH} levels")]
    TooDeep,
    #[error("it has over {MAX_VALUES} values; send smaller messages")]
    TooManyValues,
    #[error("a key of a MessagePack map is neither text nor an integer")]
    Key,
    #[error("it has the MessagePack extension type {0}, and only timestamps can be read")]
    Extension(i8),
}

impl From<ValueReadError> for MsgpackError {
    fn from(_: ValueReadError) -> Self {
        Self::Malformed
    }
}

impl From<NumValueReadError> for MsgpackError {
    fn from(_: NumValueReadError) -> Self {
        Self::Malformed
    }
}

/// Reads each of the values that follow one another.
pub(crate) fn parse(mut input: &[u8]) -> Result<Vec<Value<'_>>, MsgpackError> {
    let mut values = Vec::new();
    let mut value_count = 0;
    while !input.is_empty() {
        values.push(read_value(&mut input, 0, &mut value_count)?);
    }
    Ok(values)
}

/// No room is set aside for a length that the input claims, so memory follows its real size.
fn read_value<'a>(
    input: &mut &'a [u8],
    depth: usize,
    value_count: &mut usize,
) -> Result<Value<'a>, MsgpackError> {
    if depth > MAX_DEPTH {
        return Err(MsgpackError::TooDeep);
    }
    *value_count += 1;
    if *value_count > MAX_VALUES {
        return Err(MsgpackError::TooManyValues);
    }

    let first_byte = *input.first().ok_or(MsgpackError::Malformed)?;
    let value = match Marker::from_u8(first_byte) {
        Marker::Null => {
            decode::read_nil(input)?;
            Value::Null
        }
        Marker::True | Marker::False => Value::Bool(decode::read_bool(input)?),
        Marker::F32 => Value::Float(decode::read_f32(input)?.into()),
        Marker::F64 => Value::Float(decode::read_f64(input)?),
        Marker::FixStr(_) | Marker::Str8 | Marker::Str16 | Marker::Str32 => {
            let length = decode::read_str_len(input)?;
            let bytes = take(input, length)?;
            match str::from_utf8(bytes) {
                Ok(text) => Value::Text(text.into()),
                Err(_) => Value::Bytes(bytes),
            }
        }
        Marker::Bin8 | Marker::Bin16 | Marker::Bin32 => {
            let length = decode::read_bin_len(input)?;
            Value::Bytes(take(input, length)?)
        }
        Marker::FixArray(_) | Marker::Array16 | Marker::Array32 => {
            let mut items = Vec::new();
            for _ in 0..decode::read_array_len(input)? {
                items.push(read_value(input, depth + 1, value_count)?);
            }
            Value::Array(items)
        }
        Marker::FixMap(_) | Marker::Map16 | Marker::Map32 => {
            let mut pairs = Vec::new();
            for _ in 0..decode::read_map_len(input)? {
                let key = key_text(read_value(input, depth + 1, value_count)?)?;
                pairs.push((key, read_value(input, depth + 1, value_count)?));
            }
            Value::Object(pairs)
        }
        Marker::FixExt1
        | Marker::FixExt2
        | Marker::FixExt4
        | Marker::FixExt8
        | Marker::FixExt16
        | Marker::Ext8
        | Marker::Ext16
        | Marker::Ext32 => read_timestamp(input)?,
        // The one reserved marker is left too, and fails here.
        _ => Value::Integer(decode::read_int(input)?),
    };
    Ok(value)
}

fn take<'a>(input: &mut &'a [u8], length: u32) -> Result<&'a [u8], MsgpackError> {
    let taken = input.split_off(..length as usize);
    taken.ok_or(MsgpackError::Malformed)
}

fn key_text(key: Value<'_>) -> Result<Cow<'_, str>, MsgpackError> {
    match key {
        Value::Text(text) => Ok(text),
        Value::Integer(number) => Ok(number.to_string().into()),
        Value::Bytes(bytes) => Ok(str::from_utf8(bytes).map_err(|_| MsgpackError::Key)?.into()),
        _ => Err(MsgpackError::Key),
    }
}

/// A timestamp has 32 bits of seconds; or 30 of nanoseconds and 34 of seconds; or 32 and a signed 64.
fn read_timestamp(input: &mut &[u8]) -> Result<Value<'static>, MsgpackError> {
    let extension = decode::read_ext_meta(input)?;
    if extension.typeid != TIMESTAMP_EXTENSION {
        return Err(MsgpackError::Extension(extension.typeid));
    }
    let seconds_bits = match extension.size {
        4 => 32,
        8 => 34,
        12 => 64,
        _ => return Err(MsgpackError::Malformed),
    };

    let mut bits = 0u128;
    for byte in take(input, extension.size)? {
        bits = (bits << 8) | u128::from(*byte);
    }
    let nanoseconds = (bits >> seconds_bits) as u32;
    let seconds = (bits & ((1 << seconds_bits) - 1)) as i64;
    if nanoseconds >= NANOSECONDS_IN_A_SECOND {
        return Err(MsgpackError::Malformed);
    }
    let whole_seconds = i128::from(seconds) * i128::from(NANOSECONDS_IN_A_SECOND);
    Ok(Value::Time(whole_seconds + i128::from(nanoseconds)))
}

#[cfg(test)]
mod tests {
    use super::*;

    const MAP: &[u8] =
        b"\x82\xa1a\x96\xc0\xc3\xff\xcf\xff\xff\xff\xff\xff\xff\xff\xff\xca\x3f\xc0\0\0\xc4\x01\xff\x07\xa2\xc3\xa9";

    #[test]
    fn each_type_keeps_its_value() {
        let values = parse(MAP).unwrap();

        let json = r#"{"a":[null,true,-1,18446744073709551615,1.5,[255]],"7":"é"}"#;
        assert_eq!(values[0].to_string(), json);
    }

    #[test]
    fn each_size_of_timestamp_is_read() {
        let cases: [(&[u8], i128); 3] = [
            (b"\xd6\xff\0\0\0\x02", 2_000_000_000),
            (b"\xd7\xff\0\0\0\x14\0\0\0\x02", 2_000_000_005),
            (
                b"\xc7\x0c\xff\0\0\0\x05\xff\xff\xff\xff\xff\xff\xff\xff",
                -999_999_995,
            ),
        ];

        for (input, nanoseconds) in cases {
            assert_eq!(parse(input).unwrap(), [Value::Time(nanoseconds)]);
        }
    }

    #[test]
    fn bad_input_is_an_error_whatever_lengths_it_claims() {
        for end in 1..MAP.len() {
            assert_eq!(parse(&MAP[..end]), Err(MsgpackError::Malformed), "{end}");
        }
        assert_eq!(parse(b"\xdd\xff\xff\xff\xff"), Err(MsgpackError::Malformed));
        assert_eq!(parse(b"\xc1"), Err(MsgpackError::Malformed));
        assert_eq!(parse(b"\x81\xc0\x01"), Err(MsgpackError::Key));
        assert_eq!(parse(b"\xd4\x05\x01"), Err(MsgpackError::Extension(5)));
        assert_eq!(parse(&[0x91; 1000]), Err(MsgpackError::TooDeep));
        assert_eq!(
            parse(&vec![0; MAX_VALUES + 1]),
            Err(MsgpackError::TooManyValues)
        );
    }
}
