//! Bytes that no format describes: a key, a header's value, or a raw message.

use weirhouse_types::{Builder, Type, Value, Wide, excerpt};

use crate::source::Outcome;

/// They are text, unless they cannot be and the column has a binary form of their length.
///
/// `may_be_framed` says that the stream has a schema registry, whose header also makes eight bytes of a small key.
#[inline]
pub(crate) fn push(builder: &mut Builder, bytes: &[u8], may_be_framed: bool) -> Outcome {
    if builder.rules().big_endian {
        return push_big_endian(builder, bytes);
    }
    let has_binary_form = match builder.ty().bare() {
        Type::Int(_) | Type::UInt(_) => matches!(bytes.len(), 2 | 4 | 8),
        Type::Uuid => bytes.len() == 16,
        _ => false,
    };
    if !has_binary_form || is_text(bytes) {
        return builder.push(Value::Text(bytes));
    }
    if bytes.len() == 16 {
        return builder.push(Value::Bytes(bytes));
    }
    if may_be_framed && bytes.len() == 8 && bytes[0] == 0 {
        let why = "it could be a binary number, or have the schema registry's header; \
            set encoding = \"big-endian\" for the column, or decode it under [stream.key]";
        return Err(builder.refuse(&excerpt(bytes), why));
    }
    builder.push(integer(bytes, true))
}

fn is_text(bytes: &[u8]) -> bool {
    let is_printable = |char: char| !char.is_control() || char.is_ascii_whitespace();
    // As a number is in a C string, or in UTF-16.
    let is_digits_with_zeros =
        bytes[0].is_ascii_digit() && bytes.iter().all(|byte| *byte == 0 || byte.is_ascii_digit());
    is_digits_with_zeros
        || std::str::from_utf8(bytes).is_ok_and(|text| text.chars().all(is_printable))
}

fn integer(bytes: &[u8], signed: bool) -> Value<'_> {
    Value::Wide(Wide {
        bytes,
        big_endian: true,
        signed,
        scale: 0,
    })
}

fn push_big_endian(builder: &mut Builder, bytes: &[u8]) -> Outcome {
    let is_float = matches!(builder.ty().bare(), Type::Float(_) | Type::BFloat16);
    let is_unsigned = matches!(builder.ty().bare(), Type::UInt(_));
    let value = match bytes.len() {
        0 => Value::Text(bytes),
        1 | 2 | 4 | 8 | 16 | 32 if !is_float => integer(bytes, !is_unsigned),
        _ if let Ok(single) = bytes.try_into() => Value::Float32(f32::from_be_bytes(single)),
        _ if let Ok(double) = bytes.try_into() => Value::Float64(f64::from_be_bytes(double)),
        length => {
            let why = "no binary number has that length; remove the column's `encoding`";
            return Err(builder.refuse(&format!("{length} bytes"), why));
        }
    };
    builder.push(value)
}

#[cfg(test)]
mod tests {
    use weirhouse_types::Rules;

    use super::*;

    fn stored(ty: &str, bytes: &[u8], big_endian: bool, may_be_framed: bool) -> Option<String> {
        let rules = Rules {
            big_endian,
            ..Rules::default()
        };
        let mut builder = Builder::new(&ty.parse().unwrap(), &rules);
        push(&mut builder, bytes, may_be_framed).ok()?;
        let text = builder.finish().cells().value(0).text().into_owned();
        String::from_utf8(text).ok()
    }

    #[test]
    fn bytes_are_a_binary_number_only_if_they_are_not_text() {
        let guessed = |bytes: &[u8]| stored("Int64", bytes, false, false);
        assert_eq!(guessed(&70_001i64.to_be_bytes()).unwrap(), "70001");
        assert_eq!(guessed(&(-2i32).to_be_bytes()).unwrap(), "-2");
        assert_eq!(guessed(b"12345678").unwrap(), "12345678");
        assert_eq!(guessed(b"abcdefgh"), None);
        assert_eq!(guessed(b"123\0"), None);
        assert_eq!(guessed(b"1234567\n"), None);
        assert_eq!(
            stored("Int64", b"\0\0\0\0\x01\xe2\xc5\x08", false, true),
            None
        );
    }

    #[test]
    fn the_encoding_settles_what_a_guess_cannot() {
        assert_eq!(stored("Int32", b"1234", true, false).unwrap(), "825373492");
        assert_eq!(
            stored("Int64", &7i64.to_be_bytes(), true, true).unwrap(),
            "7"
        );
        assert_eq!(
            stored("Float64", &1.5f64.to_be_bytes(), true, false).unwrap(),
            "1.5"
        );
        assert_eq!(stored("Int64", b"123", true, false), None);
    }
}
