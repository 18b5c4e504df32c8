//! The facts of each failure, and the words in which an operator reads them.

use hyper::StatusCode;

use super::code;
use crate::table_name::TableName;

/// What went wrong. A `url` never has credentials, and a `reason` is a library's own message.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Cause {
    #[error(
        "no answer from ClickHouse at {url}: {reason}; check that it runs, and `clickhouse.url`"
    )]
    NoAnswer { url: String, reason: String },

    #[error("no answer from ClickHouse at {url}: {reason}; check the URL's scheme, and `ca_file`")]
    Tls { url: String, reason: String },

    #[error("cannot make a request to {url}: {reason}")]
    InvalidRequest { url: String, reason: String },

    #[error("{url} gave a reply that cannot be read: {reason}")]
    UnreadableReply { url: String, reason: String },

    #[error("ClickHouse at {url}: {message}{}", advice_on_exception(*.code))]
    Exception {
        url: String,
        code: u32,
        message: String,
        /// The materialized view in which it arose.
        view: Option<TableName>,
    },

    #[error(
        "the materialized view {view} has failed: {cause}. {tables}. Fix that view or its table; the next \
         attempt then gives each table only what it lacks"
    )]
    PartlyStored {
        cause: Box<Cause>,
        view: TableName,
        /// What each table has of the insert, in words.
        tables: String,
    },

    #[error("the query gives over {} MiB of rows; use fewer messages", .max_bytes >> 20)]
    ResultTooLarge { max_bytes: usize },

    #[error("ClickHouse's answer lacks the numbers that were asked for")]
    UnexpectedResult,

    #[error(
        "{url} answered {status} with {excerpt}, which is not ClickHouse's reply; \
         if a proxy is there, {}",
        advice_on_proxy(*.status)
    )]
    ProxyReply {
        url: String,
        status: StatusCode,
        excerpt: String,
    },

    /// None of the tables that a name in the config can stand for exists.
    #[error(
        "there is no table {name:?} in the database {database:?} on {url}, \
         or this user cannot see it; `weirhouse ddl` prints one"
    )]
    NoTableNamed {
        url: String,
        database: String,
        name: String,
    },

    #[error("{url} has no table {table}")]
    NoTable { url: String, table: TableName },

    #[error(
        "ClickHouse has no cluster {name:?}; check `clickhouse.cluster` against system.clusters"
    )]
    NoCluster { name: String },

    /// A server answered a check's first question and not a later one. That must not pass for a
    /// server on which nothing is wrong.
    #[error("{server} stopped answering while it was checked")]
    StoppedAnswering { server: String },

    #[error("{table}, or what it feeds, has changed on {url}, and is checked again")]
    TargetChanged { url: String, table: TableName },

    #[error(
        "{table} on {url} is another table than the one that an earlier attempt at this block \
         went to, and does not know its token. Check whether it has the block's rows. If not, \
         reload the host to insert them; if so, run `weirhouse view skip`"
    )]
    TableReplaced { url: String, table: TableName },

    #[error(
        "{server} has not finished a mutation of {table}; see system.mutations there, \
         and then run this again"
    )]
    MutationUnfinished { server: String, table: TableName },

    /// Two servers failed, in this order.
    #[error("{0}; and {1}")]
    Both(Box<Cause>, Box<Cause>),
}

impl Cause {
    /// That of the last server that was tried.
    pub(super) fn last(&self) -> &Self {
        match self {
            Self::Both(_, later) => later.last(),
            only => only,
        }
    }
}

fn advice_on_exception(code: u32) -> &'static str {
    if code::WRONG_CREDENTIALS.contains(&code) {
        "; check `clickhouse.user` and `clickhouse.password`"
    } else if code == code::UNKNOWN_DATABASE {
        "; create the database, or check `clickhouse.database`"
    } else {
        ""
    }
}

fn advice_on_proxy(status: StatusCode) -> &'static str {
    if status == StatusCode::PAYLOAD_TOO_LARGE {
        "raise its limit on a request's size, or lower `block_bytes`"
    } else if status.is_success() {
        "it must pass requests on, and pass the X-ClickHouse headers back"
    } else {
        "check it, and `clickhouse.url`"
    }
}
