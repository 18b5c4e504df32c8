//! Write Weirhouse plugins in Rust.
//!
//! Weirhouse decodes Kafka messages into rows, and inserts rows into ClickHouse. A plugin sits
//! between the two: it runs in a WebAssembly sandbox, and turns each input row into any number of
//! output rows. The process that runs it is called the *host*.
//!
//! # A first plugin
//!
//! A plugin is one function, marked [`#[view]`](view). Its signature is the whole declaration.
//!
//! ```
//! use weirhouse_sdk::prelude::*;
//!
//! /// The columns that the plugin reads. No other column enters the sandbox.
//! #[derive(Input)]
//! struct Hit<'a> {
//!     url: &'a str,
//! }
//!
//! /// The columns that it computes. The host adds `ts` and `user_id` from the input row.
//! #[derive(Output)]
//! #[output(copy(ts, user_id))]
//! struct Visit<'a> {
//!     host: &'a str,
//! }
//!
//! #[view]
//! fn view(hit: Hit, visits: &mut Rows<Visit>) -> Result<(), Reject> {
//!     let host = hit.url.split('/').nth(2).ok_or("url has no host")?;
//!     visits.push(Visit { host });
//!     Ok(())
//! }
//!
//! // The function stays an ordinary one, so a unit test just calls it.
//! # fn main() {
//! let mut visits = Rows::new();
//! view(Hit { url: "https://shop.example/p/1" }, &mut visits).unwrap();
//! assert_eq!(visits.iter().next().unwrap().host, "shop.example");
//! assert!(view(Hit { url: "nonsense" }, &mut visits).is_err());
//! # }
//! ```
//!
//! `weirhouse plugin new NAME` makes a project with this plugin in it, and `weirhouse plugin build`
//! compiles it.
//!
//! # Where to go next
//!
//! | To | See |
//! |---|---|
//! | Choose the type of a field | [`Data`] |
//! | Take a config, or fill several tables | [`#[view]`](view) |
//! | Send a bad row to the dead-letter table | [`Reject`] |
//! | Aggregate many rows into one | [`Batch`] |
//! | Read JSON that a column holds as text | [`json::pick`] |
//! | Let the config decide the columns | [`raw::View`] |
//! | Read a file, or look a row up by key | [`files`] |
//! | Draw random numbers | [`random`] |
//! | Choose the table that `weirhouse ddl` makes | [`#[derive(Output)]`](Output) |
//! | Write to the host's log, or add to its metrics | [`log!`], [`count`] |
//! | Supply files and read counters in a unit test | [`testing`] |
//!
//! # Output must be repeatable
//!
//! Output must depend only on the config, the files and the input. After a crash the same rows come
//! again, in other batches and on another instance, and must give the same result. So keep nothing
//! from one call to the next that could change the output. A cache is fine, and a row number is not.
//!
//! # Cargo features
//!
//! `arrow`, which is off by default, adds `Batch::to_arrow` and `Rows::push_where`, for plugins that
//! use Arrow's kernels.

// The macros write paths that start with this crate's name, and its own tests use them.
#[cfg(test)]
extern crate self as weirhouse_sdk;

#[cfg(feature = "arrow")]
mod arrow;
mod batch;
mod bytes;
mod counter;
mod data;
mod error;
pub mod files;
mod imports;
pub mod json;
mod list;
pub mod random;
pub mod raw;
mod rows;
#[cfg(not(target_arch = "wasm32"))]
pub mod testing;
mod values;

pub use batch::Batch;
pub use counter::count;
pub use data::{Data, In, Out, Record};
pub use error::{Error, Reject};
pub use list::{List, ListIter};
pub use rows::Rows;
pub use values::{Date, Decimal, Int256, Map, Timestamp, UInt256, Uuid};

/// Makes a struct an input row, or a tuple inside one.
///
/// Each field reads the stream's column of the same name, and [`Data`] lists the types that it can
/// have. The struct may have one lifetime, to borrow text from the batch, and no type parameters.
///
/// # Attributes
///
/// `#[input(rename = "…")]` on a field reads a column whose name is not a Rust identifier.
///
/// # Examples
///
/// ```
/// use weirhouse_sdk::prelude::*;
///
/// #[derive(Input)]
/// struct Request<'a> {
///     status: u16,
///     #[input(rename = "_headers.trace")]
///     trace: Option<&'a str>,
/// }
/// ```
///
pub use weirhouse_sdk_macros::Input;

/// Makes a struct an output row, or a tuple inside one.
///
/// Each field fills the table's column of the same name, and [`Data`] lists the types that it can
/// have. The struct may have one lifetime and no type parameters. It may have no fields at all, if
/// every column is copied.
///
/// # Attributes
///
/// | Attribute | On | Effect |
/// |---|---|---|
/// | `#[output(copy(a, "b.c"))]` | The struct | The host adds these columns of the input row. |
/// | `#[output(rename = "…")]` | A field | The field fills the column of this name. |
/// | `#[output(copy_item(a, b))]` | A `u32` field | The host adds these members of an array's item. |
/// | `#[output(summary)]` | The struct | Its rows come from [`Rows::push_summary`]. |
///
/// What the host copies need not enter the sandbox, so copying is cheaper than passing a value through.
///
/// An aggregate must be the last step of a chain. With `summary` the host can tell at start-up, when
/// there are no rows to tell by. In a view that takes a [`Batch`], `aggregating` says the same of an
/// output that copies nothing.
///
/// # Suggesting a table
///
/// These options, on the struct, tell `weirhouse ddl` what table to make. They name the table's
/// columns, copied ones included, and a name that it lacks is a compile error.
///
/// | Option | Table |
/// |---|---|
/// | `key(a, b)` | `ORDER BY (a, b)`. On its own, it gives a MergeTree. |
/// | `replacing` | A ReplacingMergeTree, which keeps the last row of each key. It needs `key`. |
/// | `replacing(version = v)` | The same, but it keeps the row with the highest `v`. |
/// | `replacing(version = v, is_deleted = d)` | The same, and a 1 in `d` deletes the key. |
/// | `aggregating(sum(a, b), min(c), max(d))` | An AggregatingMergeTree. Each column must be here or in `key`. |
///
/// ```
/// use weirhouse_sdk::prelude::*;
///
/// #[derive(Output)]
/// #[output(copy(user_id, updated_at))]
/// #[output(key(user_id), replacing(version = updated_at))]
/// struct Profile<'a> {
///     email: &'a str,
/// }
///
/// #[derive(Output)]
/// #[output(key(minute), aggregating(sum(orders, cents), max(largest)))]
/// struct Sales {
///     minute: Timestamp<0>,
///     orders: u64,
///     cents: u64,
///     largest: u64,
/// }
/// ```
///
/// # Examples
///
/// `copy_item` is for rows that each come from one item of an array of tuples. The field has the
/// array's name, and holds the item's index. The index itself is not stored.
///
/// ```
/// use weirhouse_sdk::prelude::*;
///
/// #[derive(Input)]
/// struct Order<'a> {
///     items: List<'a, Item>,
/// }
///
/// #[derive(Clone, Input)]
/// struct Item {
///     cents: u64,
/// }
///
/// /// Fills the columns `order_id`, `sku` and `cents`.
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
/// let items = [Item { cents: 0 }, Item { cents: 5 }];
/// let mut lines = Rows::new();
///
/// view(Order { items: List::from(&items) }, &mut lines).unwrap();
///
/// let indexes: Vec<u32> = lines.iter().map(|line| line.items).collect();
/// assert_eq!(indexes, [1]);
/// # }
/// ```
///
pub use weirhouse_sdk_macros::Output;

/// Exports a function as the plugin. A crate can have only one.
///
/// # The signature
///
/// The parameters may come in any order.
///
/// | Parameter | How many | Meaning |
/// |---|---|---|
/// | `T`, which derives [`Input`], or a [`Batch<T>`](Batch) | One | The input. |
/// | `&mut Rows<T>`, where `T` derives [`Output`] | One or more | An output, named after the parameter. |
/// | `&T`, where `T: Deserialize` | At most one | The view's `config`, parsed once for each instance. |
///
/// A function that takes a row is called for each row, and returns `Result<(), Reject>`. One that
/// takes a [`Batch`] is called for each batch, and returns `Result<(), Error>`.
///
/// Prepared state, such as a compiled regex or an [open file](files), comes from `#[serde(try_from)]`
/// on the config. The config cannot be `&mut`, since output that depends on earlier rows would change
/// on a replay.
///
/// # Examples
///
/// A view with a config and two outputs:
///
/// ```
/// use weirhouse_sdk::prelude::*;
///
/// #[derive(serde::Deserialize)]
/// #[serde(deny_unknown_fields)]
/// struct Config {
///     large_cents: u64,
/// }
///
/// #[derive(Input)]
/// struct Order<'a> {
///     coupon: Option<&'a str>,
///     items: List<'a, Item<'a>>,
/// }
///
/// #[derive(Clone, Input)]
/// struct Item<'a> {
///     sku: &'a str,
///     cents: u64,
/// }
///
/// #[derive(Output)]
/// #[output(copy(order_id))]
/// struct Line<'a> {
///     sku: &'a str,
///     cents: u64,
///     discounted: bool,
/// }
///
/// /// A pure filter: only row numbers leave the sandbox.
/// #[derive(Output)]
/// #[output(copy(order_id, customer))]
/// struct Large;
///
/// #[view]
/// fn view(
///     config: &Config,
///     order: Order,
///     lines: &mut Rows<Line>,
///     large: &mut Rows<Large>,
/// ) -> Result<(), Reject> {
///     let mut total = 0u64;
///     for item in order.items {
///         total = total.checked_add(item.cents).ok_or("total overflows")?;
///         lines.push(Line {
///             sku: &item.sku.to_uppercase(),
///             cents: item.cents,
///             discounted: order.coupon.is_some(),
///         });
///     }
///
///     if total >= config.large_cents {
///         large.push(Large);
///     }
///     Ok(())
/// }
///
/// # fn main() {
/// let items = [Item { sku: "a", cents: 60 }, Item { sku: "b", cents: 50 }];
/// let order = Order { coupon: None, items: List::from(&items) };
/// let mut lines = Rows::new();
/// let mut large = Rows::new();
///
/// view(&Config { large_cents: 100 }, order, &mut lines, &mut large).unwrap();
///
/// let skus: Vec<&str> = lines.iter().map(|line| line.sku).collect();
/// assert_eq!(skus, ["A", "B"]);
/// assert_eq!(large.len(), 1);
/// # }
/// ```
///
pub use weirhouse_sdk_macros::view;

/// All that most plugins need, for `use weirhouse_sdk::prelude::*`.
pub mod prelude {
    pub use serde::Deserialize;

    pub use crate::{
        Batch, Date, Decimal, Error, Input, List, Map, Output, Reject, Rows, Timestamp, Uuid,
        count, files, json, log, random, view,
    };
}

/// Writes a line to the host's log, at `debug`, `info`, `warn` or `error`.
///
/// The arguments after the level are those of [`format!`]. The host cuts long lines, and drops
/// those past the view's `max_log_lines` in one second. In a native test the line goes to stderr.
///
/// # Examples
///
/// ```
/// let bots = 3;
/// weirhouse_sdk::log!(info, "skipped {bots} bots");
/// ```
#[macro_export]
macro_rules! log {
    (debug, $($text:tt)+) => {
        $crate::raw::log($crate::raw::Level::Debug, &::std::format!($($text)+))
    };
    (info, $($text:tt)+) => {
        $crate::raw::log($crate::raw::Level::Info, &::std::format!($($text)+))
    };
    (warn, $($text:tt)+) => {
        $crate::raw::log($crate::raw::Level::Warn, &::std::format!($($text)+))
    };
    (error, $($text:tt)+) => {
        $crate::raw::log($crate::raw::Level::Error, &::std::format!($($text)+))
    };
}
