//! ClickHouse types as Arrow types, and the one set of rules by which a value enters a column.
//!
//! Every format and every plugin hands its values to [`Builder::push`], which stores a value as it
//! was meant or returns a [`Refusal`].

mod allowance;
mod builder;
mod calendar;
mod clock;
mod column;
mod column_list;
mod convert;
mod convert_whole;
mod dynamic;
mod epoch;
mod grammar;
mod identifiers;
mod json_object;
mod moment;
mod number;
mod refusal;
mod render;
mod scalar;
mod shortcut;
mod take;
mod time;
mod ty;
mod typed_paths;
mod value;
mod variant;

pub use allowance::Allowance;
pub use builder::{Builder, Shape};
pub use calendar::ShortCalendar;
pub use column::{Batch, Buffers, Cells, Column};
pub use column_list::{ColumnDefault, Declared, parse_columns};
pub use convert::{Conversion, Strictness, convertible};
pub use dynamic::Dynamic;
pub use grammar::TypeError;
pub use number::is_numeral;
pub use refusal::{Refusal, Reject, excerpt};
pub use render::write_json_string;
pub use shortcut::append_first;
pub use ty::{Field, Type, quote_name, quote_text};
pub use value::{DateOrder, Epoch, Rules, Value, Wide, time_zone};
