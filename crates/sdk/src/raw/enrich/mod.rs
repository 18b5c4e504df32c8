//! Parts for a step that adds columns to the rows that it is given, as most stock plugins do.
//!
//! | To | Use |
//! |---|---|
//! | Name the new columns, and pass the others on | [`NewColumns`] |
//! | Give one row for each input row, or reject it | [`map_rows`] |
//! | Fill columns whose types the config gives | [`parse_columns`], [`parse_json`] and [`push_record`] |
//! | Fill columns from one of the step's files, by key | [`Join`] |
//!
//! # Examples
//!
//! ```
//! use weirhouse_sdk::raw::Column;
//! use weirhouse_sdk::raw::enrich::{self, Value};
//!
//! let schema = enrich::parse_columns("id UInt16, note Nullable(String)").unwrap();
//! let mut columns = vec![Column::default(); schema.len()];
//!
//! for value in enrich::parse_json(r#"{"id": 7} {"id": "8", "note": "late"}"#).unwrap() {
//!     if let Value::Object(pairs) = value {
//!         enrich::push_record(&schema, &pairs, &mut columns).unwrap();
//!     }
//! }
//!
//! assert_eq!(u16::from_le_bytes(columns[0].fixed(1)), 8);
//! assert!(columns[1].is_null(0));
//! ```

mod error;
mod fill;
mod join;
mod json;
mod number;
mod scalar;
mod step;
mod time;
mod types;
mod value;

pub use error::ValueError;
pub use fill::{push_defaults, push_record};
pub use join::{Join, JoinedColumn, Missing, set_types};
pub use json::{JsonError, MAX_DEPTH, MAX_VALUES, parse_json};
pub use step::{NewColumns, map_rows, nullable};
pub use types::{TypeError, parse_columns};
pub use value::{Pair, Value};
