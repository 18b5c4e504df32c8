//! ClickHouse's types, their layout in Arrow, and their syntax.

mod column_type;
mod display;
mod error;
pub(crate) mod grammar;
mod quote;
pub(crate) mod scanner;

pub use column_type::{Field, Type};
pub use error::{Expected, TypeError};
pub use quote::{quote_name, quote_text};
