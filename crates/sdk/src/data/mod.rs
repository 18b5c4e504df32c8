//! The traits that say how a Rust type is stored in columns. The submodules implement them.

mod nested;
mod scalars;

use crate::raw::{Column, Field};

/// Marks [`Data`] that is part of an input row.
pub struct In;

/// Marks [`Data`] that is part of an output row.
pub struct Out;

/// A type that a field of a row can have.
///
/// A plugin seldom calls or implements this trait. Its own structs get it from
/// [`#[derive(Input)]`](crate::Input) and [`#[derive(Output)]`](crate::Output), and these types
/// have it already:
///
/// | Rust | ClickHouse |
/// |---|---|
/// | `bool`, `i8` to `i128`, `u8` to `u128`, `f32`, `f64` | Any number. A value that does not fit is a reject. |
/// | [`Int256`], [`UInt256`], [`Decimal`] | Any number, likewise |
/// | `&str`, `String`, `Cow<str>` | String, Enum, JSON, UUID or IP. Input that is not UTF-8 is a reject. |
/// | `&[u8]`, `[u8; N]` | String with any bytes, FixedString |
/// | [`Timestamp`], [`Date`] | DateTime, DateTime64, Date |
/// | [`Uuid`], `Ipv4Addr`, `Ipv6Addr` | UUID, IPv4, IPv6 |
/// | `Option<T>` | Nullable. A NULL for any other input is a reject. |
/// | [`List`], `Vec<T>` | Array |
/// | [`Map`] | Map |
/// | A derived struct, `(A, B)` | Tuple. An input may leave named members out. |
///
/// An output's text also goes into a number, date, UUID, IP or Enum column. The host parses it, and
/// rejects the row if it does not fit.
///
/// Borrowed types are the cheapest: `&str` and [`List`] read the batch in place, while `String` and
/// `Vec` allocate for each row.
///
/// # Layout
///
/// A value takes one [`Column`] of its own, followed by those of its children, depth first. Each
/// method is given a slice that starts at the value's own column, and may go on past its last.
///
/// `'a` is the lifetime of the columns that a value borrows from. `Side` is [`In`] or [`Out`], so
/// that a struct which derives only `Input` cannot be used in an output.
///
/// [`Date`]: crate::Date
/// [`Decimal`]: crate::Decimal
/// [`Int256`]: crate::Int256
/// [`List`]: crate::List
/// [`Map`]: crate::Map
/// [`Timestamp`]: crate::Timestamp
/// [`UInt256`]: crate::UInt256
/// [`Uuid`]: crate::Uuid
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a column",
    label = "no column has this type",
    note = "use a number of fixed size, bool, &str, String, &[u8], Timestamp, Date, Decimal, Uuid, Option, Vec, List or Map",
    note = "a struct needs #[derive(Input)] to be read, and #[derive(Output)] to be written"
)]
pub trait Data<'a, Side>: Sized {
    /// How many columns the type takes, its children's included. This must be exactly the number of
    /// fields that [`describe`](Data::describe) appends.
    const COLUMNS: usize;

    /// Appends the type's fields to a schema: its own, called `name`, and then its children's.
    fn describe(name: &str, into: &mut Vec<Field>);

    /// Reads one row.
    ///
    /// # Panics
    ///
    /// If the columns lack that row, or hold text that is not UTF-8.
    fn read(columns: &'a [Column], row: usize) -> Self;

    /// Reads one row, without checking again the text that the host has checked.
    ///
    /// # Safety
    ///
    /// Every row must be UTF-8 in each column that [`describe`](Data::describe) calls text.
    #[doc(hidden)]
    #[inline(always)]
    unsafe fn read_from_host(columns: &'a [Column], row: usize) -> Self {
        Self::read(columns, row)
    }

    /// Appends this value as one row.
    fn write(&self, columns: &mut [Column]);

    /// Appends a row of zeros or of nothing, since a null row still takes its place in the buffers.
    fn write_blank(columns: &mut [Column]);
}

/// A struct that can be the row of an output. [`#[derive(Output)]`](crate::Output) implements it.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an output row",
    note = "add #[derive(Output)] to it"
)]
pub trait Record {
    /// The same struct with any lifetime, so that a pushed row can borrow from a local variable.
    type Row<'r>: Data<'r, Out>;

    /// The names of the input columns that the host adds to each row.
    const COPIED: &'static [&'static str];

    /// Whether a view that takes a [`Batch`](crate::Batch) is known to push these rows as summaries.
    const IS_SUMMARY: bool = false;

    /// Suggests a table for the output of this name, if the struct's attributes describe one.
    fn suggest_table(_output: &str) {}
}
