//! ClickHouse's types in Arrow, and the one set of rules by which a value enters a column.
//!
//! Every format and every plugin hands its values to [`Builder::push`]. That stores a value as its
//! producer meant it, or returns a [`ValueError`] that names the column, the value, the cause and
//! the cure. So it does not wrap 300 round in a UInt8, or guess the month of `02/03/2024`.
//!
//! ```
//! use weirhouse_types::{Builder, Rules, Type, Value};
//!
//! let ty: Type = "UInt8".parse().unwrap();
//! let mut builder = Builder::new(&ty, &Rules::default());
//!
//! builder.push(Value::Text(b"42")).unwrap();
//! let error = builder.push(Value::Int(300)).unwrap_err();
//! assert_eq!(error.to_string(), "UInt8 cannot take 300: it is out of range; use a wider type");
//!
//! let column = builder.finish();
//! assert_eq!(column.cells().value(0), Value::UInt(42));
//! ```
//!
//! # Where things are
//!
//! | Module | Job |
//! |---|---|
//! | `number`, `time`, `json` | Read and print numbers, times and JSON. They know nothing of columns. |
//! | `schema`, `column_list` | [`Type`], its layout in Arrow, and ClickHouse's syntax for it. |
//! | `value`, `rules` | A [`Value`] as its source gave it, and the [`Rules`] that a column reads it by. |
//! | `scalar` | The value rules: what each scalar type makes of each kind of value. |
//! | `builder` | Builds a column, row by row, with fast paths for the commonest values. |
//! | `column` | A finished [`Column`], and [`Cells`] to read it through. |
//! | `convert` | Converts a finished column to another type, by the same value rules. |
//! | `rule_error`, `value_error` | Why a value is refused, in the words that a dead letter shows. |
//!
//! # Adding a ClickHouse type
//!
//! Many matches on [`Type`] end in a wildcard, so the compiler will not find every step for you.
//!
//! 1. In `schema/column_type.rs`, add a variant to [`Type`], and give it a [`Type::width`] and an
//!    Arrow type.
//! 2. Parse its name in `schema/grammar.rs`, and print it in `schema/display.rs`. What is printed
//!    must parse as the same type.
//! 3. In `scalar/mod.rs`, say which values it takes and which bytes they become. Each new reason
//!    to refuse a value is a variant of [`RuleError`].
//! 4. Read those bytes back in [`Cells::value`]. The text of that value must give the same bytes.
//! 5. In `convert/compatibility.rs`, list the types that it converts to and from. If some bit
//!    patterns are not values of the type, check for them in `convert/unchanged.rs`.
//! 6. Give it a family in `builder/variant.rs`, or no Variant will choose it.
//! 7. Outside this crate, encode it in the `clickhouse` crate's `native` module, say what a plugin
//!    sees in the `sandbox` crate, add a case to `tests/column_types.rs`, and list it in
//!    `docs/formats.md`. If column options apply to it, say so in `decode`'s `plan/options.rs`.
//!    The SDKs change only if the plugin contract, in `wit/`, needs a new kind of column for it.

mod append;
mod builder;
mod column;
mod column_list;
mod convert;
mod excerpt;
mod json;
mod number;
mod rule_error;
mod rules;
mod scalar;
mod schema;
#[cfg(test)]
mod testing;
mod time;
mod value;
mod value_error;

pub use append::append_first;
pub use builder::{Builder, MemoryQuota, Shape, variant_rank};
pub use column::{Batch, BufferError, BufferPart, Buffers, Cells, Column, TakeError};
pub use column_list::{ColumnDefault, DeclaredColumn, parse_columns};
pub use convert::{
    Conversion, IncompatibleTypesError, ShortCalendar, Strictness, check_convertible,
};
pub use excerpt::excerpt;
pub use json::write_json_string;
pub use number::{BigNumber, is_numeral};
pub use rule_error::RuleError;
pub use rules::{DateOrder, Epoch, Rules};
pub use schema::{Expected, Field, Type, TypeError, quote_name, quote_text};
pub use time::{TimeZoneError, time_zone};
pub use value::{Dynamic, Value};
pub use value_error::{Reject, ValueError, ValueErrorKind};
