//! Gives a column bytes that no format describes: a key, a header's value, or a raw message.

use weirhouse_types::{BigNumber, Builder, Type, Value, ValueError, excerpt};

use super::error::ShapeError;
use crate::reject::Outcome;

const UUID_BYTES: usize = 16;

/// Whether bytes could start with a schema registry's header.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum RegistryHeader {
    /// They are a key or a value of a stream that has a registry.
    Possible,
    Impossible,
}

/// The bytes are text, unless they cannot be and the column has a binary form of their length.
#[inline]
pub(crate) fn push_untyped(builder: &mut Builder, bytes: &[u8], header: RegistryHeader) -> Outcome {
    if builder.rules().big_endian {
        return push_big_endian(builder, bytes);
    }

    let has_binary_form = match builder.ty().bare() {
        Type::Int(_) | Type::UInt(_) => matches!(bytes.len(), 2 | 4 | 8),
        Type::Uuid => bytes.len() == UUID_BYTES,
        _ => false,
    };
    if !has_binary_form || is_text(bytes) {
        return builder.push(Value::Text(bytes));
    }
    if bytes.len() == UUID_BYTES {
        return builder.push(Value::Bytes(bytes));
    }

    // A zero, a schema's id and a small Avro number also make eight bytes.
    if header == RegistryHeader::Possible && bytes.len() == 8 && bytes[0] == 0 {
        let error = ShapeError::NumberOrRegistryHeader;
        return Err(ValueError::bad_shape(builder.ty(), excerpt(bytes), error));
    }
    builder.push(Value::BigNumber(signed_integer(bytes)))
}

fn is_text(bytes: &[u8]) -> bool {
    // Digits with zero bytes among them are a number in a C string, or in UTF-16.
    let is_digit_or_zero = |byte: &u8| *byte == 0 || byte.is_ascii_digit();
    if bytes.first().is_some_and(u8::is_ascii_digit) && bytes.iter().all(is_digit_or_zero) {
        return true;
    }

    let is_printable = |character: char| !character.is_control() || character.is_ascii_whitespace();
    std::str::from_utf8(bytes).is_ok_and(|text| text.chars().all(is_printable))
}

fn signed_integer(bytes: &[u8]) -> BigNumber<'_> {
    BigNumber {
        bytes,
        big_endian: true,
        signed: true,
        scale: 0,
    }
}

/// For a column whose `encoding` says that the bytes are a binary number.
fn push_big_endian(builder: &mut Builder, bytes: &[u8]) -> Outcome {
    let is_float = matches!(builder.ty().bare(), Type::Float(_) | Type::BFloat16);
    let is_unsigned = matches!(builder.ty().bare(), Type::UInt(_));
    let value = match bytes.len() {
        0 => Value::Text(bytes),
        1 | 2 | 4 | 8 | 16 | 32 if !is_float => Value::BigNumber(BigNumber {
            signed: !is_unsigned,
            ..signed_integer(bytes)
        }),
        _ if let Ok(single) = bytes.try_into() => Value::Float32(f32::from_be_bytes(single)),
        _ if let Ok(double) = bytes.try_into() => Value::Float64(f64::from_be_bytes(double)),
        length => {
            let found = format!("{length} bytes");
            let error = ShapeError::WrongNumberLength;
            return Err(ValueError::bad_shape(builder.ty(), found, error));
        }
    };
    builder.push(value)
}

#[cfg(test)]
mod tests {
    use weirhouse_types::Rules;

    use super::RegistryHeader::{Impossible, Possible};
    use super::*;

    /// The text of the value that the column stores, if it takes the bytes.
    fn stored(ty: &str, rules: &Rules, bytes: &[u8], header: RegistryHeader) -> Option<String> {
        let mut builder = Builder::new(&ty.parse().unwrap(), rules);
        push_untyped(&mut builder, bytes, header).ok()?;
        let text = builder.finish().cells().value(0).text().into_owned();
        String::from_utf8(text).ok()
    }

    #[test]
    fn bytes_are_a_binary_number_only_if_they_are_not_text() {
        let cases: [(&[u8], _, _); 7] = [
            (&70_001i64.to_be_bytes(), Impossible, Some("70001")),
            (&(-2i32).to_be_bytes(), Impossible, Some("-2")),
            (b"12345678", Impossible, Some("12345678")),
            (b"abcdefgh", Impossible, None),
            (b"123\0", Impossible, None),
            (b"1234567\n", Impossible, None),
            (b"\0\0\0\0\x01\xe2\xc5\x08", Possible, None),
        ];

        for (bytes, header, expected) in cases {
            let found = stored("Int64", &Rules::default(), bytes, header);

            assert_eq!(found.as_deref(), expected, "{bytes:?}");
        }
    }

    #[test]
    fn the_encoding_settles_what_a_guess_cannot() {
        let rules = Rules {
            big_endian: true,
            ..Rules::default()
        };
        let cases: [(_, &[u8], _, _); 4] = [
            ("Int32", b"1234", Impossible, Some("825373492")),
            ("Int64", &7i64.to_be_bytes(), Possible, Some("7")),
            ("Float64", &1.5f64.to_be_bytes(), Impossible, Some("1.5")),
            ("Int64", b"123", Impossible, None),
        ];

        for (ty, bytes, header, expected) in cases {
            let found = stored(ty, &rules, bytes, header);

            assert_eq!(found.as_deref(), expected, "{bytes:?}");
        }
    }
}
