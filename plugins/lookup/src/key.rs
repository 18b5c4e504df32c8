//! Spells a column's values as the text by which the host finds a table's rows.

use std::borrow::Cow;
use std::net::{Ipv4Addr, Ipv6Addr};

use weirhouse_sdk::raw::{Column, Kind};

/// The sorts of column that can be a key. Each is spelt as ClickHouse prints it.
#[derive(Clone, Copy)]
pub(crate) enum KeyType {
    Signed,
    Unsigned,
    Text,
    FixedText,
    Uuid,
    Ipv4,
    Ipv6,
}

impl KeyType {
    pub(crate) fn of(kind: Kind) -> Option<Self> {
        match kind {
            Kind::Int(_) => Some(Self::Signed),
            Kind::Uint(_) => Some(Self::Unsigned),
            Kind::Text | Kind::Bytes => Some(Self::Text),
            Kind::Fixed(_) => Some(Self::FixedText),
            Kind::Uuid => Some(Self::Uuid),
            Kind::Ipv4 => Some(Self::Ipv4),
            Kind::Ipv6 => Some(Self::Ipv6),
            _ => None,
        }
    }

    /// What to ask the host for.
    pub(crate) fn read_kind(self) -> Kind {
        match self {
            Self::Signed => Kind::Int(128),
            Self::Unsigned => Kind::Uint(128),
            Self::Text | Self::FixedText => Kind::Text,
            Self::Uuid => Kind::Uuid,
            Self::Ipv4 => Kind::Ipv4,
            Self::Ipv6 => Kind::Ipv6,
        }
    }

    /// The row's key, or `None` for a NULL.
    pub(crate) fn read(self, column: &Column, row: usize) -> Option<Cow<'_, str>> {
        if column.is_null(row) {
            return None;
        }
        let text = match self {
            Self::Text | Self::FixedText => return Some(column.text(row).into()),
            Self::Signed => i128::from_le_bytes(column.fixed(row)).to_string(),
            Self::Unsigned => u128::from_le_bytes(column.fixed(row)).to_string(),
            Self::Uuid => uuid_text(column.fixed(row)),
            Self::Ipv4 => Ipv4Addr::from(u32::from_le_bytes(column.fixed(row))).to_string(),
            Self::Ipv6 => Ipv6Addr::from(column.fixed::<16>(row)).to_string(),
        };
        Some(text.into())
    }

    /// Gives the other way in which a table may spell a key of this type.
    pub(crate) fn other_spelling(self) -> fn(&str) -> Option<String> {
        match self {
            // pandas and spreadsheets write whole numbers so.
            Self::Signed | Self::Unsigned => |key| Some(format!("{key}.0")),
            Self::FixedText => without_padding,
            Self::Ipv6 => as_ipv4,
            Self::Text | Self::Uuid | Self::Ipv4 => |_| None,
        }
    }
}

fn without_padding(key: &str) -> Option<String> {
    let shortened = key.strip_suffix('\0')?;
    Some(shortened.trim_end_matches('\0').into())
}

fn as_ipv4(key: &str) -> Option<String> {
    let address: Ipv6Addr = key.parse().ok()?;
    Some(address.to_ipv4_mapped()?.to_string())
}

fn uuid_text(bytes: [u8; 16]) -> String {
    let mut text = format!("{:032x}", u128::from_be_bytes(bytes));
    for position in [8, 13, 18, 23] {
        text.insert(position, '-');
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_key_is_spelt_as_clickhouse_prints_it() {
        let uuid = 0x0123_4567_89ab_cdef_0000_1111_2222_3333_u128.to_be_bytes();
        let mapped = Ipv4Addr::new(192, 0, 2, 1).to_ipv6_mapped().octets();
        let cases: [(KeyType, &[u8], &str); 5] = [
            (KeyType::Signed, &(-7i128).to_le_bytes(), "-7"),
            (KeyType::Unsigned, &[0xff; 16], &u128::MAX.to_string()),
            (KeyType::Uuid, &uuid, "01234567-89ab-cdef-0000-111122223333"),
            (KeyType::Ipv4, &[1, 2, 0, 192], "192.0.2.1"),
            (KeyType::Ipv6, &mapped, "::ffff:192.0.2.1"),
        ];

        for (key_type, bytes, expected) in cases {
            let mut column = Column::default();
            column.push_fixed(bytes);

            assert_eq!(key_type.read(&column, 0).as_deref(), Some(expected));
        }
    }
}
