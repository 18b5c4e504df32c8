//! ClickHouse types as Arrow types, and the one set of rules by which a value enters a column.
//!
//! Every format and every plugin hands its values to [`Builder::push`], which stores a value as it
//! was meant or returns a [`Refusal`].

mod allowance;
mod builder;
mod calendar;
mod column;
mod convert;
mod grammar;
mod identifiers;
mod json_object;
mod number;
mod refusal;
mod render;
mod scalar;
mod time;
mod ty;
mod value;

pub use allowance::Allowance;
pub use builder::{Builder, Shape};
pub use calendar::ShortCalendar;
pub use column::{Batch, Buffers, Cells, Column};
pub use convert::{Conversion, Strictness, convertible};
pub use grammar::{Declared, TypeError, parse_columns};
pub use refusal::{Refusal, Reject, excerpt};
pub use render::write_json_string;
pub use ty::{Field, Type, quote_name, quote_text};
pub use value::{DateOrder, Epoch, Rules, Value, Wide, time_zone};
