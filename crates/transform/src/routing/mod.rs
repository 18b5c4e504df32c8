//! Views whose tables, or whose tables' columns, are found out while they run.
//!
//! A view is *routed* if its `table` is a template, or it has `create` or `evolve`. It has a [`Router`] in place of
//! targets. The router groups each slice's rows by their table's name, and converts each group by that
//! table's [`Route`]. A table takes the stream's columns by name. Its other columns are decoded from the *rest* of
//! each row, which is the keys that no column of the stream takes.
//!
//! Nothing here does I/O. A slice that meets a table with no route, or a key with no column, fails with
//! [`TableNeeds`]. The caller reads, creates or alters those tables, gives the router their routes, and runs the
//! slice again. So a column exists before the first row that has it is sealed into a block.
//!
//! # Exactly once
//!
//! Each table's insert has a token of its own, so a replay must send each row where it went before. With `create`
//! it does, since every table that a row names is made. Otherwise it depends on which tables exist. The list of
//! those is therefore part of the view's [recipe](crate::Recipe), and a replay uses the list that its block began with.

mod config;
mod destinations;
mod error;
mod inference;
mod leftovers;
mod merge;
mod misfit;
mod names;
mod needs;
mod new_table;
mod route;
mod router;
mod run;
mod slice;
mod template;

pub use config::RoutingConfig;
pub(crate) use error::RoutingError;
pub use merge::{ChangedTableError, RoutedRows, merge_by_table};
pub(crate) use misfit::add_cures_for_declared_columns;
pub use needs::{TableNeed, TableNeeds};
pub use new_table::mirror_table;
pub use route::{Route, RouteError, RoutePlan, TableFacts};
pub use router::{Router, ServerPlace, TableAccess};
pub(crate) use run::{Routed, route_rows};
pub(crate) use slice::RoutedSlice;
pub use template::{TableTemplate, TemplateError};
