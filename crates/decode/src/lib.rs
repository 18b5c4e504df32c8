//! Kafka messages to Arrow, a module per format. No I/O.
//!
//! A [`Decoder`] is made from a [`Spec`]. Each format offers its values through `Source`, and `fill`
//! leads them along the columns' routes into builders, which apply the value rules. Avro and Protobuf
//! also have a quicker way for usual messages, which `direct` explains.

mod avro;
mod bare;
mod budget;
mod columns;
mod csv;
mod decoder;
mod direct;
mod fill;
mod foreign;
mod format;
mod json;
mod nested;
mod options;
mod outline;
mod path;
mod plan;
mod protobuf;
mod raw;
mod registry;
mod route;
mod source;
mod spec;
mod split;
mod tape;
mod virtuals;

pub use budget::MemoryLimit;
pub use decoder::{Decoded, Decoder, Failure, Origin};
pub use direct::plain_decoding;
pub use protobuf::proto_imports;
pub use registry::{
    CompileError, LookupError, RegisteredSchema, SchemaError, SchemaId, SchemaKey, SchemaLookup,
};
pub use spec::{
    ColumnOptions, CsvOptions, Encoding, Format, Framing, Layout, Limits, Path, SchemaFile, Spec,
    SpecError,
};
pub use split::split_text;
pub use virtuals::is_virtual;
