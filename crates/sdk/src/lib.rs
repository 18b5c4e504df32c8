//! Write Weirhouse plugins in Rust.
//!
//! A plugin is one function. Its signature is the whole declaration: the parameter taken by value
//! is the input, and its fields are the columns that enter the sandbox. Each `&mut Rows<T>` is an
//! output, named after the parameter. An optional `&T` is the config.
//!
//! ```
//! use weirhouse_sdk::prelude::*;
//!
//! #[derive(Input)]
//! struct Hit<'a> { url: &'a str }
//!
//! #[derive(Output)]
//! #[output(copy(ts, user_id))] // gathered by the host; these never enter the sandbox
//! struct Visit<'a> { host: &'a str }
//!
//! #[view]
//! fn view(hit: Hit, visits: &mut Rows<Visit>) -> Result<(), Reject> {
//!     let host = hit.url.split('/').nth(2).ok_or("url has no host")?;
//!     visits.push(Visit { host });
//!     Ok(())
//! }
//!
//! // A unit test is a plain call.
//! # fn main() {
//! let mut visits = Rows::new();
//! view(Hit { url: "https://shop.example/p/1" }, &mut visits).unwrap();
//! assert_eq!(visits.iter().next().unwrap().host, "shop.example");
//! assert!(view(Hit { url: "nonsense" }, &mut visits).is_err());
//! # }
//! ```
//!
//! - [`Data`] lists the types that a field can have.
//! - Take a [`Batch`] in place of a row to aggregate, or to use Arrow's kernels.
//! - [`json::pick`] reads JSON that a column holds as text.
//! - Implement [`raw::View`] where the columns depend on the config.
//!
//! Output must depend only on the config and the input. After a crash the same rows come again, in
//! other batches and on another instance, and must give the same result.

#![deny(missing_docs)]

#[cfg(feature = "arrow")]
mod arrow;
mod batch;
mod bytes;
mod data;
mod error;
pub mod json;
mod list;
pub mod raw;
mod rows;
mod values;

pub use batch::Batch;
pub use data::{Data, In, Out, Record};
pub use error::{Error, Reject};
pub use list::{List, ListIter};
pub use rows::Rows;
pub use values::{Date, Decimal, Int256, Map, Timestamp, UInt256, Uuid};
/// Makes a struct an input row, or a tuple inside one. `#[input(rename = "_headers.name")]` on a
/// field reads a column whose name is no Rust name.
pub use weirhouse_sdk_macros::Input;
/// Makes a struct an output row, or a tuple inside one. `#[output(copy(a, "b.c"))]` on the struct
/// has the host add these columns of the input row, and `#[output(rename = "…")]` renames a field.
///
/// Where each row comes from one item of an array of tuples, the host can add that item's members too. Give the
/// struct a `u32` with the array's name, which holds the item's index, and name the members in `copy_item`. The index is
/// not stored, and the members never enter the sandbox.
///
/// ```
/// use weirhouse_sdk::prelude::*;
///
/// #[derive(Input)]
/// struct Order<'a> { items: List<'a, Item> }
/// #[derive(Clone, Input)]
/// struct Item { cents: u64 }
///
/// #[derive(Output)]
/// #[output(copy(order_id))]
/// struct PaidLine {
///     #[output(copy_item(sku, cents))]
///     items: u32,
/// }
///
/// #[view]
/// fn view(order: Order, lines: &mut Rows<PaidLine>) -> Result<(), Reject> {
///     for (item, index) in order.items.iter().zip(0..) {
///         if item.cents > 0 {
///             lines.push(PaidLine { items: index });
///         }
///     }
///     Ok(())
/// }
///
/// # fn main() {
/// let mut lines = Rows::new();
/// view(Order { items: List::from(&[Item { cents: 0 }, Item { cents: 5 }]) }, &mut lines).unwrap();
/// assert_eq!(lines.iter().map(|line| line.items).collect::<Vec<_>>(), [1]);
/// # }
/// ```
pub use weirhouse_sdk_macros::Output;
/// Exports a function as the plugin. The [crate's docs](crate) explain its signature.
///
/// ```
/// use weirhouse_sdk::prelude::*;
///
/// #[derive(serde::Deserialize)]
/// #[serde(deny_unknown_fields)]
/// struct Config { large_cents: u64 }
///
/// #[derive(Input)]
/// struct Order<'a> { coupon: Option<&'a str>, items: List<'a, Item<'a>> }
/// #[derive(Clone, Input)]
/// struct Item<'a> { sku: &'a str, cents: u64 }
///
/// #[derive(Output)]
/// #[output(copy(order_id))]
/// struct Line<'a> { sku: &'a str, cents: u64, discounted: bool }
/// #[derive(Output)]
/// #[output(copy(order_id, customer))]
/// struct Large; // a pure filter: only row numbers come back
///
/// #[view]
/// fn view(config: &Config, order: Order, lines: &mut Rows<Line>, large: &mut Rows<Large>) -> Result<(), Reject> {
///     let mut total = 0u64;
///     for item in order.items {
///         total = total.checked_add(item.cents).ok_or("total overflows")?;
///         let sku = item.sku.to_uppercase();
///         lines.push(Line { sku: &sku, cents: item.cents, discounted: order.coupon.is_some() });
///     }
///     if total >= config.large_cents {
///         large.push(Large);
///     }
///     Ok(())
/// }
///
/// # fn main() {
/// let items = [Item { sku: "a", cents: 60 }, Item { sku: "b", cents: 50 }];
/// let (mut lines, mut large) = (Rows::new(), Rows::new());
/// view(&Config { large_cents: 100 }, Order { coupon: None, items: List::from(&items) }, &mut lines, &mut large).unwrap();
/// assert_eq!(lines.iter().map(|line| line.sku).collect::<Vec<_>>(), ["A", "B"]);
/// assert_eq!(large.len(), 1);
/// # }
/// ```
///
/// Prepared state, such as a compiled regex, comes from `#[serde(try_from)]` on the config. The
/// config cannot be `&mut`, since output that depends on earlier rows would change on a replay.
pub use weirhouse_sdk_macros::view;

/// All that most plugins need.
pub mod prelude {
    pub use serde::Deserialize;

    pub use crate::{
        Batch, Date, Decimal, Error, Input, List, Map, Output, Reject, Rows, Timestamp, Uuid, json,
        log, view,
    };
}

/// Writes a line to the host's log, at `debug`, `info`, `warn` or `error`. In a native test it goes to stderr.
///
/// ```
/// let bots = 3;
/// weirhouse_sdk::log!(info, "skipped {bots} bots");
/// ```
#[macro_export]
macro_rules! log {
    (debug, $($text:tt)+) => { $crate::raw::log($crate::raw::Level::Debug, &::std::format!($($text)+)) };
    (info, $($text:tt)+) => { $crate::raw::log($crate::raw::Level::Info, &::std::format!($($text)+)) };
    (warn, $($text:tt)+) => { $crate::raw::log($crate::raw::Level::Warn, &::std::format!($($text)+)) };
    (error, $($text:tt)+) => { $crate::raw::log($crate::raw::Level::Error, &::std::format!($($text)+)) };
}
