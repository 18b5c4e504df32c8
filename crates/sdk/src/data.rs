//! How each Rust type lies in columns.

use std::borrow::Cow;
use std::net::{Ipv4Addr, Ipv6Addr};

use crate::raw::{Column, Field, Kind};
use crate::{Date, Decimal, Int256, List, Map, Timestamp, UInt256, Uuid};

/// Marks [`Data`] in an input row.
pub struct In;
/// Marks [`Data`] in an output row.
pub struct Out;

/// A type that a field of a row can have. Get it from `#[derive(Input)]` and `#[derive(Output)]`.
///
/// | Rust | ClickHouse |
/// |---|---|
/// | `bool`, `i8` to `i128`, `u8` to `u128`, `f32`, `f64`, [`Int256`], [`UInt256`], [`Decimal`] | any number; a value that does not fit is a reject |
/// | `&str`, `String`, `Cow<str>` | String, Enum, JSON, UUID or IP; input that is not UTF-8 is a reject |
/// | `&[u8]`, `[u8; N]` | String with any bytes, FixedString |
/// | [`Timestamp`], [`Date`], [`Uuid`], `Ipv4Addr`, `Ipv6Addr` | the same |
/// | `Option<T>` | Nullable; NULL into any other input is a reject |
/// | [`List<T>`](List), `Vec<T>`, [`Map`] | Array, Map |
/// | a derived struct, `(A, B)` | Tuple; an input may leave named members out |
///
/// An output's text also goes into a number, date, UUID, IP or Enum column, by the host's checked rules.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a column",
    label = "no column has this type",
    note = "use a number of fixed size, bool, &str, String, &[u8], Timestamp, Date, Decimal, Uuid, Option, Vec, List or Map",
    note = "a struct needs #[derive(Input)] to be read, and #[derive(Output)] to be written"
)]
pub trait Data<'a, Side>: Sized {
    /// How many columns it takes, its children's included: exactly as many as it describes. Each method gets a slice that starts with them.
    const COLUMNS: usize;
    /// Appends its fields, depth first.
    fn describe(name: &str, into: &mut Vec<Field>);
    /// Reads one row.
    fn read(columns: &'a [Column], row: usize) -> Self;
    /// As [`Data::read`], without a second check of the text that the host has checked.
    ///
    /// # Safety
    /// Each row is UTF-8 in each column that [`Data::describe`] calls text.
    #[doc(hidden)]
    #[inline(always)]
    unsafe fn read_from_host(columns: &'a [Column], row: usize) -> Self {
        Self::read(columns, row)
    }
    /// Appends one row.
    fn write(&self, columns: &mut [Column]);
    /// Appends the placeholder that stands under a null.
    fn write_blank(columns: &mut [Column]);
}

/// A struct that derives `Output`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an output row",
    note = "add #[derive(Output)] to it"
)]
pub trait Record {
    /// The same struct with any lifetime, so that a pushed row can borrow a local.
    type Row<'r>: Data<'r, Out>;
    /// The input columns that the host adds to each row.
    const COPIED: &'static [&'static str];
}

macro_rules! fixed {
    ($([$($generics:tt)*] $ty:ty, $kind:expr, $width:expr, $read:expr, $write:expr;)*) => {$(
        impl<'a, Side, $($generics)*> Data<'a, Side> for $ty {
            const COLUMNS: usize = 1;

            fn describe(name: &str, into: &mut Vec<Field>) {
                into.push(Field::new(name, $kind));
            }

            #[inline(always)]
            fn read(columns: &'a [Column], row: usize) -> Self {
                $read(columns[0].fixed::<$width>(row))
            }

            #[inline(always)]
            fn write(&self, columns: &mut [Column]) {
                columns[0].push_fixed(&$write(*self));
            }

            #[inline]
            fn write_blank(columns: &mut [Column]) {
                columns[0].push_fixed(&[0; $width]);
            }
        }
    )*};
}

macro_rules! numbers {
    ($($kind:ident: $($ty:ty)*;)*) => {$($(
        fixed! { [] $ty, Kind::$kind(8 * size_of::<$ty>() as u16), { size_of::<$ty>() }, <$ty>::from_le_bytes, <$ty>::to_le_bytes; }
    )*)*};
}

numbers! {
    Int: i8 i16 i32 i64 i128;
    Uint: u8 u16 u32 u64 u128;
    Float: f32 f64;
}

fixed! {
    [] Int256, Kind::Int(256), 32, Self, |value: Self| value.0;
    [] UInt256, Kind::Uint(256), 32, Self, |value: Self| value.0;
    [] Uuid, Kind::Uuid, 16, Self, |value: Self| value.0;
    [] Ipv4Addr, Kind::Ipv4, 4, |bytes| Self::from_bits(u32::from_le_bytes(bytes)), |value: Self| value.to_bits().to_le_bytes();
    [] Ipv6Addr, Kind::Ipv6, 16, Self::from, |value: Self| value.octets();
    [] Date, Kind::Date, 4, |bytes| Self(i32::from_le_bytes(bytes)), |value: Self| value.0.to_le_bytes();
    [const D: u8] Timestamp<D>, Kind::Timestamp(D), 8, |bytes| Self(i64::from_le_bytes(bytes)), |value: Self| value.0.to_le_bytes();
    [const P: u8, const S: u8] Decimal<P, S>, Kind::Decimal((P.min(38), S)), 16, |bytes| Self(i128::from_le_bytes(bytes)), |value: Self| value.0.to_le_bytes();
    [const N: usize] [u8; N], Kind::Fixed(N as u32), N, Self::from, Self::from;
}

macro_rules! texts {
    ($($ty:ty),*) => {$(
        impl<'a, Side> Data<'a, Side> for $ty {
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
                // SAFETY: the caller's promise.
                unsafe { std::str::from_utf8_unchecked(columns[0].bytes(row)) }.into()
            }

            #[inline(always)]
            fn write(&self, columns: &mut [Column]) {
                columns[0].push_bytes(self.as_bytes());
            }

            fn write_blank(columns: &mut [Column]) {
                columns[0].push_bytes(&[]);
            }
        }
    )*};
}

texts!(&'a str, String, Cow<'a, str>);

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

impl<'a, Side, T: Data<'a, Side>> Data<'a, Side> for Option<T> {
    const COLUMNS: usize = T::COLUMNS;

    fn describe(name: &str, into: &mut Vec<Field>) {
        let own = into.len();
        T::describe(name, into);
        into[own].nullable = true;
    }

    #[inline(always)]
    fn read(columns: &'a [Column], row: usize) -> Self {
        (!columns[0].is_null(row)).then(|| T::read(columns, row))
    }

    #[inline(always)]
    unsafe fn read_from_host(columns: &'a [Column], row: usize) -> Self {
        if columns[0].is_null(row) {
            return None;
        }
        // SAFETY: the caller's promise.
        Some(unsafe { T::read_from_host(columns, row) })
    }

    #[inline(always)]
    fn write(&self, columns: &mut [Column]) {
        match self {
            Some(value) => value.write(columns),
            None => Self::write_blank(columns),
        }
    }

    fn write_blank(columns: &mut [Column]) {
        T::write_blank(columns);
        columns[0].make_last_null();
    }
}

impl<'a, Side, A: Data<'a, Side>, B: Data<'a, Side>> Data<'a, Side> for (A, B) {
    const COLUMNS: usize = 1 + A::COLUMNS + B::COLUMNS;

    fn describe(name: &str, into: &mut Vec<Field>) {
        into.push(Field::new(name, Kind::Struct(2)));
        A::describe("", into);
        B::describe("", into);
    }

    fn read(columns: &'a [Column], row: usize) -> Self {
        (
            A::read(&columns[1..], row),
            B::read(&columns[1 + A::COLUMNS..], row),
        )
    }

    #[inline(always)]
    unsafe fn read_from_host(columns: &'a [Column], row: usize) -> Self {
        // SAFETY: the caller's promise, which holds for each member.
        unsafe {
            (
                A::read_from_host(&columns[1..], row),
                B::read_from_host(&columns[1 + A::COLUMNS..], row),
            )
        }
    }

    fn write(&self, columns: &mut [Column]) {
        columns[0].push_fixed(&[]);
        self.0.write(&mut columns[1..]);
        self.1.write(&mut columns[1 + A::COLUMNS..]);
    }

    fn write_blank(columns: &mut [Column]) {
        columns[0].push_fixed(&[]);
        A::write_blank(&mut columns[1..]);
        B::write_blank(&mut columns[1 + A::COLUMNS..]);
    }
}

macro_rules! sequences {
    ($([$($generics:tt)*] $ty:ty, $kind:ident, $item:ty, $from_list:expr, |$own:ident| $items:expr;)*) => {$(
        impl<'a, Side, $($generics)*> Data<'a, Side> for $ty {
            const COLUMNS: usize = 1 + <$item>::COLUMNS;

            fn describe(name: &str, into: &mut Vec<Field>) {
                into.push(Field::new(name, Kind::$kind));
                <$item>::describe("", into);
            }

            #[inline(always)]
            fn read(columns: &'a [Column], row: usize) -> Self {
                $from_list(List::<$item>::of_columns::<Side>(&columns[1..], columns[0].span(row)))
            }

            #[inline(always)]
            unsafe fn read_from_host(columns: &'a [Column], row: usize) -> Self {
                // SAFETY: the caller's promise, which holds for the items.
                $from_list(unsafe { List::<$item>::of_columns_from_host::<Side>(&columns[1..], columns[0].span(row)) })
            }

            #[inline(always)]
            fn write(&self, columns: &mut [Column]) {
                let $own = self;
                for item in $items {
                    item.write(&mut columns[1..]);
                }
                let end = columns[1].len;
                columns[0].push_end(end);
            }

            fn write_blank(columns: &mut [Column]) {
                let end = columns[1].len;
                columns[0].push_end(end);
            }
        }
    )*};
}

sequences! {
    [T: Data<'a, Side>] List<'a, T>, Array, T, Self::from, |list| list.iter();
    [T: Data<'a, Side> + 'a] Vec<T>, Array, T, Self::from_iter, |list| list.iter();
    [K: Data<'a, Side> + 'a, V: Data<'a, Side> + 'a] Map<K, V>, Map, (K, V), |list| Self(Vec::from_iter(list)), |map| map.0.iter();
}
