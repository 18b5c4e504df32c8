//! Builds a column row by row, and can take back the rows of a message that turns out bad.

mod column_builder;
mod fast_path;
mod quota;
mod rows;
mod shape;
#[cfg(test)]
mod tests;
mod typed_paths;
mod variant;

pub use column_builder::Builder;
pub use quota::MemoryQuota;
pub use shape::Shape;
pub use variant::variant_rank;
