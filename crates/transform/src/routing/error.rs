//! Why a slice's rows cannot be routed now.

use weirhouse_clickhouse::TableName;
use weirhouse_decode::DecodeError;
use weirhouse_types::{TakeError, ValueError};

use super::needs::TableNeed;
use super::route::RouteError;
use crate::convert::ConvertError;

/// Each of these holds the view, except `Needs` and `Convert(OutOfRoom)`.
#[derive(Debug, thiserror::Error)]
pub(crate) enum RoutingError {
    #[error("some of its tables must first be read, created or altered")]
    Needs(Vec<TableNeed>),
    #[error(transparent)]
    Convert(#[from] ConvertError),
    #[error(transparent)]
    Copy(#[from] TakeError),
    #[error(transparent)]
    Decode(#[from] DecodeError),
    #[error(transparent)]
    Route(#[from] RouteError),
    #[error(transparent)]
    Value(#[from] ValueError),
    #[error("a column that it needs was not decoded")]
    Undecoded,
    #[error(
        "the source's primary key is ({}), and {table} replaces rows by another; make a table with that ORDER BY in its \
         place, and have Debezium take a new snapshot, or set `debezium.key`",
        .key.join(", ")
    )]
    OtherKey { table: TableName, key: Vec<String> },
}
