//! [`Data`] for the types that take a single column.

use std::borrow::Cow;
use std::net::{Ipv4Addr, Ipv6Addr};

use super::Data;
use crate::raw::{Column, Field, Kind};
use crate::values::{Date, Decimal, Int256, Timestamp, UInt256, Uuid};

/// The most digits that a [`Decimal`]'s `i128` holds. Above this, the contract takes 32 bytes a row.
const MAX_DECIMAL_PRECISION: u8 = 38;

/// Implements [`Data`] for a `Copy` type that is stored as `width` bytes a row.
macro_rules! impl_fixed_width {
    (
        type: $type:ty,
        $(generics: [$($generics:tt)+],)?
        kind: $kind:expr,
        width: $width:expr,
        from_bytes: $from_bytes:expr,
        to_bytes: $to_bytes:expr,
    ) => {
        impl<'a, Side, $($($generics)+)?> Data<'a, Side> for $type {
            const COLUMNS: usize = 1;

            fn describe(name: &str, into: &mut Vec<Field>) {
                into.push(Field::new(name, $kind));
            }

            #[inline(always)]
            fn read(columns: &'a [Column], row: usize) -> Self {
                $from_bytes(columns[0].fixed::<$width>(row))
            }

            #[inline(always)]
            fn write(&self, columns: &mut [Column]) {
                columns[0].push_fixed(&$to_bytes(*self));
            }

            #[inline]
            fn write_blank(columns: &mut [Column]) {
                columns[0].push_fixed(&[0; $width]);
            }
        }
    };
}

/// Implements [`Data`] for primitive numbers. `$kind` makes their [`Kind`] from their size in bits.
macro_rules! impl_numbers {
    ($kind:path: $($type:ty),+) => {$(
        impl_fixed_width! {
            type: $type,
            kind: $kind(8 * size_of::<$type>() as u16),
            width: { size_of::<$type>() },
            from_bytes: <$type>::from_le_bytes,
            to_bytes: <$type>::to_le_bytes,
        }
    )+};
}

impl_numbers!(Kind::Int: i8, i16, i32, i64, i128);
impl_numbers!(Kind::Uint: u8, u16, u32, u64, u128);
impl_numbers!(Kind::Float: f32, f64);

impl_fixed_width! {
    type: Int256,
    kind: Kind::Int(256),
    width: 32,
    from_bytes: Self,
    to_bytes: |number: Self| number.0,
}

impl_fixed_width! {
    type: UInt256,
    kind: Kind::Uint(256),
    width: 32,
    from_bytes: Self,
    to_bytes: |number: Self| number.0,
}

impl_fixed_width! {
    type: Decimal<PRECISION, SCALE>,
    generics: [const PRECISION: u8, const SCALE: u8],
    kind: Kind::Decimal((PRECISION.min(MAX_DECIMAL_PRECISION), SCALE)),
    width: 16,
    from_bytes: |bytes| Self(i128::from_le_bytes(bytes)),
    to_bytes: |number: Self| number.0.to_le_bytes(),
}

impl_fixed_width! {
    type: Date,
    kind: Kind::Date,
    width: 4,
    from_bytes: |bytes| Self(i32::from_le_bytes(bytes)),
    to_bytes: |date: Self| date.0.to_le_bytes(),
}

impl_fixed_width! {
    type: Timestamp<DIGITS>,
    generics: [const DIGITS: u8],
    kind: Kind::Timestamp(DIGITS),
    width: 8,
    from_bytes: |bytes| Self(i64::from_le_bytes(bytes)),
    to_bytes: |timestamp: Self| timestamp.0.to_le_bytes(),
}

impl_fixed_width! {
    type: Uuid,
    kind: Kind::Uuid,
    width: 16,
    from_bytes: Self,
    to_bytes: |uuid: Self| uuid.0,
}

impl_fixed_width! {
    type: Ipv4Addr,
    kind: Kind::Ipv4,
    width: 4,
    from_bytes: |bytes| Self::from_bits(u32::from_le_bytes(bytes)),
    to_bytes: |address: Self| address.to_bits().to_le_bytes(),
}

impl_fixed_width! {
    type: Ipv6Addr,
    kind: Kind::Ipv6,
    width: 16,
    from_bytes: Self::from,
    to_bytes: |address: Self| address.octets(),
}

impl_fixed_width! {
    type: [u8; N],
    generics: [const N: usize],
    kind: Kind::Fixed(N as u32),
    width: N,
    from_bytes: Self::from,
    to_bytes: Self::from,
}

/// Implements [`Data`] for types that convert from a `&'a str`.
macro_rules! impl_text {
    ($($type:ty),+) => {$(
        impl<'a, Side> Data<'a, Side> for $type {
            const COLUMNS: usize = 1;

            fn describe(name: &str, into: &mut Vec<Field>) {
                into.push(Field::new(name, Kind::Text));
            }

            #[inline]
            fn read(columns: &'a [Column], row: usize) -> Self {
                columns[0].text(row).into()
            }

            #[inline(always)]
            unsafe fn read_from_host(columns: &'a [Column], row: usize) -> Self {
                let bytes = columns[0].bytes(row);
                // SAFETY: the caller promises that every row of this column is UTF-8.
                let text = unsafe { std::str::from_utf8_unchecked(bytes) };
                text.into()
            }

            #[inline(always)]
            fn write(&self, columns: &mut [Column]) {
                columns[0].push_bytes(self.as_bytes());
            }

            fn write_blank(columns: &mut [Column]) {
                columns[0].push_bytes(&[]);
            }
        }
    )+};
}

impl_text!(&'a str, String, Cow<'a, str>);

impl<'a, Side> Data<'a, Side> for &'a [u8] {
    const COLUMNS: usize = 1;

    fn describe(name: &str, into: &mut Vec<Field>) {
        into.push(Field::new(name, Kind::Bytes));
    }

    #[inline(always)]
    fn read(columns: &'a [Column], row: usize) -> Self {
        columns[0].bytes(row)
    }

    #[inline(always)]
    fn write(&self, columns: &mut [Column]) {
        columns[0].push_bytes(self);
    }

    fn write_blank(columns: &mut [Column]) {
        columns[0].push_bytes(&[]);
    }
}

impl<'a, Side> Data<'a, Side> for bool {
    const COLUMNS: usize = 1;

    fn describe(name: &str, into: &mut Vec<Field>) {
        into.push(Field::new(name, Kind::Boolean));
    }

    #[inline(always)]
    fn read(columns: &'a [Column], row: usize) -> Self {
        columns[0].boolean(row)
    }

    #[inline(always)]
    fn write(&self, columns: &mut [Column]) {
        columns[0].push_boolean(*self);
    }

    fn write_blank(columns: &mut [Column]) {
        columns[0].push_boolean(false);
    }
}

#[cfg(test)]
mod tests {
    use std::fmt::Debug;

    use super::*;
    use crate::data::Out;

    /// Checks the kind that a value declares, the bytes that it is stored as, and that it is read back.
    #[track_caller]
    fn assert_stored_as<T>(value: T, kind: Kind, bytes: &[u8])
    where
        T: for<'a> Data<'a, Out> + Debug + PartialEq,
    {
        let mut fields = Vec::new();
        let mut columns = [Column::default()];

        T::describe("value", &mut fields);
        value.write(&mut columns);

        assert_eq!(fields, [Field::new("value", kind)]);
        assert_eq!(columns[0].values, bytes);
        assert_eq!(T::read(&columns, 0), value);
    }

    #[test]
    fn numbers_and_times_are_little_endian() {
        assert_stored_as(-2i16, Kind::Int(16), &[0xfe, 0xff]);
        assert_stored_as(258u32, Kind::Uint(32), &[2, 1, 0, 0]);
        assert_stored_as(1f32, Kind::Float(32), &[0, 0, 0x80, 0x3f]);
        assert_stored_as(Int256([7; 32]), Kind::Int(256), &[7; 32]);
        assert_stored_as(UInt256([7; 32]), Kind::Uint(256), &[7; 32]);
        assert_stored_as(Date(258), Kind::Date, &[2, 1, 0, 0]);
        assert_stored_as(Timestamp::<6>(9), Kind::Timestamp(6), &9i64.to_le_bytes());
    }

    #[test]
    fn a_decimal_declares_no_more_digits_than_it_holds() {
        let bytes = 1999i128.to_le_bytes();

        assert_stored_as(Decimal::<9, 2>(1999), Kind::Decimal((9, 2)), &bytes);
        assert_stored_as(Decimal::<76, 2>(1999), Kind::Decimal((38, 2)), &bytes);
    }

    #[test]
    fn an_ipv4_address_is_a_number_and_an_ipv6_address_is_in_network_order() {
        assert_stored_as(Ipv4Addr::LOCALHOST, Kind::Ipv4, &[1, 0, 0, 127]);
        assert_stored_as(Ipv6Addr::LOCALHOST, Kind::Ipv6, &1u128.to_be_bytes());
    }

    #[test]
    fn text_and_bytes_are_stored_as_they_are() {
        assert_stored_as(String::from("né"), Kind::Text, "né".as_bytes());
        assert_stored_as(*b"abc", Kind::Fixed(3), b"abc");
        assert_stored_as(Uuid(*b"0123456789abcdef"), Kind::Uuid, b"0123456789abcdef");
    }
}
