//! A single value on its way into or out of a column.

mod dynamic;
pub(crate) mod numeric;
mod source_value;

pub use dynamic::Dynamic;
pub use source_value::Value;
