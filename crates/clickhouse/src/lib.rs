//! All that Weirhouse asks of ClickHouse.
//!
//! A [`Server`] stands for all of the config's URLs, and fails over between them. Rows reach a
//! table in four steps:
//!
//! 1. [`Server::table`] reads the table's columns, and a [`Binding`] matches a view's output to them.
//! 2. [`Server::check_target`] follows an insert through materialized views and Distributed tables, and
//!    reports whatever would lose rows or store them twice. It gives a [`CheckedTarget`].
//! 3. [`Binding::convert`] gives rows the table's types, and [`Binding::encode`] makes one [`Body`]
//!    of them, so that every retry sends the same bytes.
//! 4. [`Server::insert`] sends the body with a deduplication token. It succeeds only if ClickHouse
//!    itself says so, and the target is still as it was checked.
//!
//! For a view with `sql`, [`Server::describe_query`] comes first, and its [`ViewQuery`] goes into the binding.
//! [`Binding::check`] makes a [`Select`] that finds out, without storing any, whether rows would be refused. A
//! [`Comparison`] finds out whether they are stored.
//!
//! A *materialized view* is one of ClickHouse's own. A plain *view* is one of Weirhouse's.

mod binding;
mod catalog;
mod check;
mod checked;
mod comparison;
mod create;
mod defaults;
mod endpoint;
mod endpoints;
mod engine;
mod error;
mod failover;
mod http;
mod insert;
mod insert_settings;
mod long_query;
mod mutation;
mod native;
mod new_columns;
mod partial_insert;
mod query;
mod rules;
mod select;
mod server;
mod server_bugs;
mod settings;
mod snapshot;
pub mod sql;
mod storage;
mod table;
mod table_name;
mod unconfirmed;
mod version;

pub use binding::{
    Binding, BindingError, RowOrder, UndecodedColumnError, UnreadableCheckError, Violation,
};
pub use catalog::{ListedTable, NameFilter};
pub use check::{Finding, Hazard, MaterializedViews, TargetReport, Window};
pub use checked::CheckedTarget;
pub use comparison::{Comparison, HashTotals, HashedRow, MergeRule, Survivor};
pub use create::{Layout, Merging, NewTable, PLACE_COLUMNS, TableDesign};
pub use endpoint::Endpoint;
pub use error::{Error, ErrorKind};
pub use mutation::Mutation;
pub use native::Body;
pub use query::{QueryError, SourceColumn, ViewQuery};
pub use rules::TableRules;
pub use select::{Select, parse_rows};
pub use server::Server;
pub use server_bugs::ServerBugs;
pub use settings::{Compression, Quorum, Settings, SettingsError};
pub use storage::Storage;
pub use table::{Table, TableColumn};
pub use table_name::TableName;
