//! Reads IP addresses from a column of any type that holds them.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr};

use weirhouse_sdk::raw::{Column, Kind};

#[derive(Clone, Copy)]
pub(crate) enum AddressType {
    Text,
    Ipv4,
    Ipv6,
}

/// The text is not an address. It is not quoted, since it may well be somebody's.
#[derive(Debug, PartialEq)]
pub(crate) struct AddressError;

impl fmt::Display for AddressError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("it is not an IP address; give one address, with no port")
    }
}

impl AddressType {
    pub(crate) fn of(kind: Kind) -> Option<Self> {
        match kind {
            Kind::Text | Kind::Bytes => Some(Self::Text),
            Kind::Ipv4 => Some(Self::Ipv4),
            Kind::Ipv6 => Some(Self::Ipv6),
            _ => None,
        }
    }

    /// The row's address, or `None` for a NULL and for a log's `-` or empty text.
    pub(crate) fn read(self, column: &Column, row: usize) -> Result<Option<IpAddr>, AddressError> {
        if column.is_null(row) {
            return Ok(None);
        }
        let address = match self {
            Self::Text => match column.text(row) {
                "" | "-" => return Ok(None),
                text => text.parse().map_err(|_| AddressError)?,
            },
            Self::Ipv4 => Ipv4Addr::from(u32::from_le_bytes(column.fixed(row))).into(),
            Self::Ipv6 => IpAddr::from(column.fixed::<16>(row)),
        };
        // An IPv6 column holds an IPv4 address as ::ffff:a.b.c.d, which not every file has.
        Ok(Some(address.to_canonical()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ADDRESS: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 1);

    fn read_text(text: &str) -> Result<Option<IpAddr>, AddressError> {
        let mut column = Column::default();
        column.push_bytes(text.as_bytes());
        AddressType::Text.read(&column, 0)
    }

    #[test]
    fn each_type_gives_the_same_ipv4_address() {
        let mut ipv4 = Column::default();
        ipv4.push_fixed(&[1, 2, 0, 192]);
        let mut ipv6 = Column::default();
        ipv6.push_fixed(&ADDRESS.to_ipv6_mapped().octets());

        let expected = Ok(Some(ADDRESS.into()));
        assert_eq!(AddressType::Ipv4.read(&ipv4, 0), expected);
        assert_eq!(AddressType::Ipv6.read(&ipv6, 0), expected);
        assert_eq!(read_text("::ffff:192.0.2.1"), expected);
    }

    #[test]
    fn a_logs_empty_values_are_no_address_and_other_text_is_an_error() {
        assert_eq!(read_text("-"), Ok(None));
        assert_eq!(read_text(""), Ok(None));
        assert_eq!(read_text("192.0.2.1:80"), Err(AddressError));
    }
}
