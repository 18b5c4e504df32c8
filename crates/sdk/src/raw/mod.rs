//! The contract with the host as it is, for a plugin whose columns depend on its config.
//!
//! Implement [`View`], and export the type with [`export!`](crate::export). The stock plugins are
//! written this way, and `weirhouse plugin new NAME --from regex` gives the source of the simplest.
//!
//! # Schemas and batches
//!
//! A schema is a flat list of [`Field`]s, depth first: each field is followed by its children. A
//! [`Batch`] has one [`Column`] for each field, at the same index. So the columns
//! `id UInt64, items Array(Tuple(sku String, cents UInt32))` are:
//!
//! | Index | Name | Kind | Its column has a row for |
//! |---|---|---|---|
//! | 0 | `id` | `Uint(64)` | Each row of the batch |
//! | 1 | `items` | `Array` | Each row of the batch |
//! | 2 | None | `Struct(2)` | Each item |
//! | 3 | `sku` | `Text` | Each item |
//! | 4 | `cents` | `Uint(32)` | Each item |
//!
//! Functions here name a field by a slice that starts at it, such as `&schema[1..]` for `items`.
//!
//! # Examples
//!
//! A plugin that gives the length of whichever column its config names:
//!
//! ```
//! use weirhouse_sdk::Error;
//! use weirhouse_sdk::raw::{self, Batch, Column, Field, Kind, Outcome, Output, Plan, Rows, View};
//!
//! #[derive(serde::Deserialize)]
//! struct Length {
//!     column: String,
//! }
//!
//! impl View for Length {
//!     fn configure(config: &str, _source: &[Field]) -> Result<(Self, Plan), Error> {
//!         let view: Self = raw::config(config)?;
//!         let output = Output {
//!             name: "lengths".into(),
//!             computed: vec![Field::new("length", Kind::Uint(32))],
//!             copied: Vec::new(),
//!         };
//!         let plan = Plan {
//!             reads: vec![Field::new(&view.column, Kind::Bytes)],
//!             outputs: vec![output],
//!         };
//!         Ok((view, plan))
//!     }
//!
//!     fn transform(&self, input: Batch) -> Result<Outcome, Error> {
//!         let mut lengths = Column::default();
//!         let mut origins = Vec::new();
//!         for row in 0..input.len {
//!             let length = input.columns[0].bytes(row as usize).len() as u32;
//!             lengths.push_fixed(&length.to_le_bytes());
//!             origins.push(row);
//!         }
//!
//!         let rows = Rows::new(origins.len(), vec![lengths], Some(origins));
//!         Ok(Outcome { outputs: vec![rows], rejects: Vec::new() })
//!     }
//! }
//!
//! weirhouse_sdk::export!(Length);
//!
//! # fn main() {
//! let (_view, plan) = Length::configure(r#"{"column":"url"}"#, &[]).unwrap();
//! assert_eq!(plan.reads[0].name, "url");
//! # }
//! ```

mod column;
pub mod enrich;
mod keep;
mod macro_support;
mod schema;
mod table;
mod view;

/// What `wit-bindgen` makes of `wit/plugin.wit`. It is public for [`export!`](crate::export).
#[doc(hidden)]
#[allow(missing_docs)]
pub mod bindings {
    wit_bindgen::generate!({
        path: "../../wit",
        world: "plugin",
        pub_export_macro: true,
        default_bindings_module: "::weirhouse_sdk::raw::bindings",
        additional_derives: [PartialEq],
    });
}

#[doc(inline)]
pub use bindings::exports::weirhouse::plugin::view::{
    Batch, Column, Field, Kind, Outcome, Output, Plan, Reject, Rows,
};
#[doc(inline)]
pub use bindings::weirhouse::plugin::host::{
    Level, MergeFunction, MergedColumn, TableEngine, Versioning,
};
pub use column::copy_row;
pub use keep::{Keep, passed_on};
#[doc(hidden)]
pub use macro_support::{NoConfig, members, report_panics};
pub use schema::{as_bytes, children, columns, declared, find, subtree};
pub use table::suggest_table;
pub use view::{View, config, log};
