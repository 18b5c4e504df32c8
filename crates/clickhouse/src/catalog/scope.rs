//! Runs one SELECT on the server behind a URL, or on every server of a cluster.

use std::collections::BTreeMap;

use clickhouse::{RowOwned, RowRead};
use weirhouse_types::quote_text;

use crate::endpoint::{Endpoint, QUERY_TIMEOUT};
use crate::error::Error;
use crate::insert_settings::QuerySettings;

/// With these, a server that is down is left out of the result within seconds.
const SKIP_SILENT_SERVERS: &str = "skip_unavailable_shards = 1, \
    connections_with_failover_max_tries = 1, handshake_timeout_ms = 2000, receive_timeout = 5";

/// Tells the servers of a [`Scope`] apart. It is 0 at a URL, and counts from 1 in a cluster.
pub(crate) type ServerNumber = u32;

/// The answer of each server that answered.
pub(crate) type ByServer<T> = BTreeMap<ServerNumber, T>;

/// The servers whose system tables are read.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Scope {
    /// The one that the URL leads to.
    Url,
    /// Every replica of every shard of this cluster.
    Cluster(String),
}

/// A query that each server of a scope runs.
pub(super) struct Select<'a> {
    /// All that follows the word `SELECT`.
    pub body: &'a str,
    /// The values of a row that each server of a cluster adds to its own. That tells a server with
    /// no rows from one that did not answer.
    ///
    /// It is not asked of a URL, where the reply shows as much, and a UNION would cost half as much
    /// again.
    pub blank_row: Option<&'a str>,
}

impl Scope {
    /// The number of the server behind a URL.
    pub(crate) const URL_SERVER: ServerNumber = 0;

    /// Runs the query. `T` has the [`ServerNumber`] as `member`, and then the query's columns.
    pub(super) async fn query<T: RowOwned + RowRead>(
        &self,
        endpoint: &Endpoint,
        select: &Select<'_>,
        settings: &QuerySettings,
    ) -> Result<Vec<T>, Error> {
        let sql = self.sql(select);
        endpoint.query_with(&sql, settings, QUERY_TIMEOUT).await
    }

    fn sql(&self, select: &Select<'_>) -> String {
        let body = select.body;
        let Self::Cluster(cluster) = self else {
            // This runs before every insert, and a subquery would make it a quarter more costly.
            return format!("SELECT toUInt32(0) AS member, {body}");
        };

        let cluster = quote_text(cluster);
        let on_each_server = match select.blank_row {
            Some(blank_row) => format!("SELECT {body} UNION ALL SELECT {blank_row}"),
            None => format!("SELECT {body}"),
        };
        format!(
            "SELECT toUInt32(_shard_num) AS member, * \
             FROM clusterAllReplicas({cluster}, view({on_each_server})) \
             SETTINGS {SKIP_SILENT_SERVERS}"
        )
    }

    /// An empty answer for each server that a successful query proves to have answered.
    pub(super) fn empty_answers<T: Default>(&self) -> ByServer<T> {
        match self {
            Self::Url => ByServer::from([(Self::URL_SERVER, T::default())]),
            Self::Cluster(_) => ByServer::new(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SELECT: Select<'_> = Select {
        body: "name FROM t",
        blank_row: Some("''"),
    };

    #[test]
    fn a_url_is_asked_without_a_subquery_or_a_blank_row() {
        let sql = Scope::Url.sql(&SELECT);

        assert_eq!(sql, "SELECT toUInt32(0) AS member, name FROM t");
    }

    #[test]
    fn each_server_of_a_cluster_adds_a_blank_row() {
        let sql = Scope::Cluster("main".into()).sql(&SELECT);

        let expected = "SELECT toUInt32(_shard_num) AS member, * FROM clusterAllReplicas('main', \
            view(SELECT name FROM t UNION ALL SELECT '')) SETTINGS skip_unavailable_shards = 1, \
            connections_with_failover_max_tries = 1, handshake_timeout_ms = 2000, \
            receive_timeout = 5";
        assert_eq!(sql, expected);
    }
}
