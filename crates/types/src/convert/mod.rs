//! Converts a finished column to another type, by the same value rules as decoding.
//!
//! [`check_convertible`] is asked once, when a stream starts, whether two types can meet at all.
//! [`Conversion::apply`] then converts each batch in the cheapest way that works:
//!
//! 1. `unchanged`: the buffers already are of the new type, and are shared.
//! 2. `by_buffer`: every row converts, so only the buffers that differ are made again.
//! 3. `by_row`: each row is pushed to a builder, which finds those that do not convert.

mod by_buffer;
mod by_row;
mod compatibility;
mod conversion;
mod ranges;
mod short_calendar;
mod unchanged;

pub use compatibility::{IncompatibleTypesError, Strictness, check_convertible};
pub use conversion::Conversion;
pub use short_calendar::ShortCalendar;
