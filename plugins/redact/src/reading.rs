//! Reads a value as the text that is masked or hashed.
//!
//! So the number 42 and the string "42" have the same hash, as do an IP address and its text.

use std::borrow::Cow;

use weirhouse_sdk::Error;
use weirhouse_sdk::raw::{Column, Field, Kind};

/// How a column is read. The host rejects a row whose integer needs more than 128 bits.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Reading {
    /// The host gives the text, also of an address or a UUID.
    Bytes,
    /// An `i128`, as its digits.
    Signed,
    /// A `u128`, as its digits. It is for the types whose values an `i128` cannot all hold.
    Unsigned,
}

impl Reading {
    pub(crate) fn of(declared: &Field) -> Result<Self, Error> {
        match declared.kind {
            Kind::Text | Kind::Bytes | Kind::Fixed(_) => Ok(Self::Bytes),
            Kind::Uuid | Kind::Ipv4 | Kind::Ipv6 => Ok(Self::Bytes),
            Kind::Int(_) | Kind::Uint(..=64) => Ok(Self::Signed),
            Kind::Uint(_) => Ok(Self::Unsigned),
            _ => Err(Error(format!(
                "{:?} cannot be masked or hashed, since it is not text, an integer, an IP address or a \
                 UUID; declare it as a String, or drop it",
                declared.name
            ))),
        }
    }

    /// The kind to ask the host for.
    pub(crate) fn kind(self) -> Kind {
        match self {
            Self::Bytes => Kind::Bytes,
            Self::Signed => Kind::Int(128),
            Self::Unsigned => Kind::Uint(128),
        }
    }

    pub(crate) fn read(self, column: &Column, row: usize) -> Cow<'_, [u8]> {
        let digits = match self {
            Self::Bytes => return Cow::Borrowed(column.bytes(row)),
            Self::Signed => i128::from_le_bytes(column.fixed(row)).to_string(),
            Self::Unsigned => u128::from_le_bytes(column.fixed(row)).to_string(),
        };
        Cow::Owned(digits.into_bytes())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reading_of(kind: Kind) -> Result<Reading, Error> {
        Reading::of(&Field::new("secret", kind))
    }

    #[test]
    fn the_greatest_uint128_is_read_as_its_digits() {
        let reading = reading_of(Kind::Uint(128)).unwrap();
        let mut column = Column::default();
        column.push_fixed(&u128::MAX.to_le_bytes());

        assert_eq!(reading.kind(), Kind::Uint(128));
        assert_eq!(reading.read(&column, 0), u128::MAX.to_string().as_bytes());
    }

    #[test]
    fn an_address_or_a_uuid_is_asked_for_as_text() {
        for kind in [Kind::Ipv4, Kind::Ipv6, Kind::Uuid] {
            assert_eq!(reading_of(kind).unwrap().kind(), Kind::Bytes);
        }
    }

    #[test]
    fn a_type_with_no_one_text_is_refused_by_name() {
        for kind in [Kind::Float(64), Kind::Date, Kind::Boolean, Kind::Array] {
            let Error(reason) = reading_of(kind).unwrap_err();

            assert!(reason.contains("\"secret\" cannot be masked"), "{reason}");
        }
    }
}
