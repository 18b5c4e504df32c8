//! Finished Arrow columns, with the ClickHouse type that gives them their meaning.

mod buffers;
mod cells;
mod owned;
mod take;

pub use buffers::{BufferError, BufferPart, Buffers};
pub use cells::Cells;
pub use owned::{Batch, Column};
pub use take::TakeError;
