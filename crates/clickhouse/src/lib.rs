//! All that Weirhouse asks of ClickHouse: inserts whose success is proven, failing over, the checks of a
//! target table, and the tables that it creates.

mod binding;
mod check;
mod checked;
mod create;
mod defaults;
mod doubts;
mod endpoint;
mod error;
mod failover;
mod flaws;
mod mutation;
mod native;
mod pinned;
mod server;
mod settings;
pub mod sql;
mod table;

pub use binding::{Binding, RowOrder};
pub use check::{Finding, Hazard, SqlViews, TargetReport, Window};
pub use checked::CheckedTarget;
pub use create::{Layout, NewTable, Storage};
pub use endpoint::Endpoint;
pub use error::{Error, ErrorKind};
pub use flaws::Flaws;
pub use mutation::Mutation;
pub use native::Body;
pub use server::Server;
pub use settings::{Compression, Quorum, Settings, SettingsError};
pub use table::{Table, TableColumn, TableName};
