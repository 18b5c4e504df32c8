//! Reads what the system tables say: on the server behind a URL, or through it on every server of a cluster.

use std::collections::{BTreeMap, BTreeSet};

use clickhouse::{Row, RowOwned, RowRead};
use serde::Deserialize;
use weirhouse_types::quote_text;

use crate::endpoint::QUERY_TIMEOUT;
use crate::pinned::Pinned;
use crate::sql::{column_names, engine_arguments, text_list, view_target};
use crate::table::{COLUMN_FIELDS, ColumnRow};
use crate::{Endpoint, Error, TableColumn, TableName};

/// A server that is away is left out, within seconds.
const SKIP_SILENT_SERVERS: &str = "skip_unavailable_shards = 1, connections_with_failover_max_tries = 1, \
    handshake_timeout_ms = 2000, receive_timeout = 5";

/// Whose system tables are read.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Place {
    Url,
    Cluster(String),
}

/// Something of each server that answered, by its number. That is 0 at a URL, and counts from 1 in a cluster.
pub(crate) type Members<T> = BTreeMap<u32, T>;

/// Settings, or other values, by name.
pub(crate) type Values = BTreeMap<String, String>;

#[derive(Clone, Debug, Default)]
pub(crate) struct TableFacts {
    pub engine: String,
    pub engine_full: String,
    pub create: String,
    /// A view's query.
    pub select: String,
    pub uuid: String,
    pub has_rows: bool,
    /// The expressions of its ORDER BY, with commas between them.
    pub sorting_key: String,
    /// The materialized views that read it.
    pub views: BTreeSet<TableName>,
}

#[derive(Row, Deserialize)]
struct TableRow {
    member: u32,
    database: String,
    name: String,
    engine: String,
    engine_full: String,
    create_table_query: String,
    as_select: String,
    uuid_text: String,
    has_rows: bool,
    sorting_key: String,
    dependencies_database: Vec<String>,
    dependencies_table: Vec<String>,
}

/// A setting, or another value with a name.
#[derive(Row, Deserialize)]
pub(crate) struct NamedValue {
    pub member: u32,
    pub name: String,
    pub value: String,
}

#[derive(Clone, Default)]
pub(crate) struct Cluster {
    /// With its macros replaced.
    pub name: String,
    /// By number. It is empty if there is no such cluster.
    pub shards: BTreeMap<u32, Shard>,
}

#[derive(Clone, Default)]
pub(crate) struct Shard {
    /// Whether a Distributed table writes to one replica, and not to each.
    pub internal_replication: bool,
    pub replicas: Vec<Replica>,
}

#[derive(Clone)]
pub(crate) struct Replica {
    pub member: u32,
    pub address: String,
    /// Whether it is the server that was asked.
    pub is_local: bool,
}

#[derive(Row, Deserialize)]
struct ClusterRow {
    shard_num: u32,
    host_name: String,
    port: u16,
    is_local: u8,
    internal_replication: u8,
}

impl Cluster {
    /// How many servers it has. One that serves several shards counts once.
    pub fn member_count(&self) -> usize {
        let replicas = self.shards.values().flat_map(|shard| &shard.replicas);
        let members: BTreeSet<u32> = replicas.map(|replica| replica.member).collect();
        members.len()
    }
}

impl TableFacts {
    pub fn is_merge_tree(&self) -> bool {
        self.engine.ends_with("MergeTree")
    }

    /// Whether ZooKeeper holds its tokens.
    pub fn is_replicated(&self) -> bool {
        self.engine.starts_with("Replicated") || self.engine.starts_with("Shared")
    }

    /// The columns that its rows are sorted by, if nothing but that sort sees the order of an insert.
    ///
    /// It is empty for a table with SQL views or projections, which are given the rows as they came, and for a key with anything but columns.
    pub fn plain_sorting_key(&self) -> Vec<String> {
        if !self.is_merge_tree() || !self.views.is_empty() || self.create.contains("PROJECTION ") {
            return Vec::new();
        }
        column_names(&self.sorting_key).unwrap_or_default()
    }

    /// It changes when another table takes this one's name, and is the same on all of its replicas.
    pub fn identity(&self) -> String {
        let arguments = engine_arguments(&self.engine_full);
        let detail = match arguments.first() {
            Some(path) if self.is_replicated() && !path.contains("{uuid}") => (*path).to_owned(),
            _ if self.is_merge_tree() => self.uuid.clone(),
            _ => {
                view_target(&self.create).map_or(arguments.join(", "), |target| target.to_string())
            }
        };
        format!("{} {detail}", self.engine)
    }
}

impl Place {
    /// Has each server of a cluster give `blank_row` too, which shows that it has answered even if it has no others.
    ///
    /// A URL's reply shows that by itself, and a UNION would make the query half as costly again.
    fn with_roll_call(&self, select: &str, blank_row: &str) -> String {
        match self {
            Self::Url => select.to_owned(),
            Self::Cluster(_) => format!("{select} UNION ALL SELECT {blank_row}"),
        }
    }

    /// The servers that have answered if a query has succeeded at all.
    fn certain_members<T: Default>(&self) -> Members<T> {
        match self {
            Self::Url => Members::from([(0, T::default())]),
            Self::Cluster(_) => Members::new(),
        }
    }
}

/// Runs `select` on each server of the place, and puts the server's number before its columns. At a URL it has no UNION.
async fn ask<T: RowOwned + RowRead>(
    endpoint: &Endpoint,
    place: &Place,
    select: &str,
    settings: &Pinned,
) -> Result<Vec<T>, Error> {
    let sql = match place {
        // This is asked before every insert, and a subquery would make it a quarter more costly.
        Place::Url => select.replacen("SELECT", "SELECT toUInt32(0) AS member,", 1),
        Place::Cluster(name) => format!(
            "SELECT toUInt32(_shard_num) AS member, * FROM clusterAllReplicas({}, view({select})) SETTINGS {SKIP_SILENT_SERVERS}",
            quote_text(name)
        ),
    };
    endpoint.query_with(&sql, settings, QUERY_TIMEOUT).await
}

/// Those of these tables that each server has. It may give others too.
pub(crate) async fn read_tables(
    endpoint: &Endpoint,
    place: &Place,
    names: &BTreeSet<TableName>,
) -> Result<Members<BTreeMap<TableName, TableFacts>>, Error> {
    let select = format!(
        "SELECT database, name, engine, engine_full, create_table_query, as_select, toString(uuid) AS uuid_text, \
         toBool(ifNull(total_rows, 1) > 0) AS has_rows, sorting_key, dependencies_database, dependencies_table \
         FROM system.tables WHERE database IN ({}) AND name IN ({})",
        text_list(names.iter().map(|name| &name.database)),
        text_list(names.iter().map(|name| &name.table)),
    );
    let blank_row = "'', '', '', '', '', '', '', false, '', emptyArrayString(), emptyArrayString()";
    let select = place.with_roll_call(&select, blank_row);
    let mut members = place.certain_members::<BTreeMap<_, _>>();
    for row in ask::<TableRow>(endpoint, place, &select, &Pinned::new()).await? {
        let tables = members.entry(row.member).or_default();
        if row.name.is_empty() {
            continue;
        }
        let views = row
            .dependencies_database
            .into_iter()
            .zip(row.dependencies_table);
        let facts = TableFacts {
            engine: row.engine,
            engine_full: row.engine_full,
            create: row.create_table_query,
            select: row.as_select,
            uuid: row.uuid_text,
            has_rows: row.has_rows,
            sorting_key: row.sorting_key,
            views: views
                .map(|(database, table)| TableName { database, table })
                .collect(),
        };
        let name = TableName {
            database: row.database,
            table: row.name,
        };
        tables.insert(name, facts);
    }
    Ok(members)
}

pub(crate) async fn read_table(endpoint: &Endpoint, name: &TableName) -> Result<TableFacts, Error> {
    let members = read_tables(endpoint, &Place::Url, &[name.clone()].into()).await?;
    let facts = members
        .into_values()
        .find_map(|mut tables| tables.remove(name));
    facts.ok_or_else(|| Error::no_table(format!("{} has no table {name}", endpoint.name())))
}

/// Each server that answers, with the columns that it shows.
pub(crate) async fn read_columns(
    endpoint: &Endpoint,
    place: &Place,
    table: &TableName,
) -> Result<Members<Vec<TableColumn>>, Error> {
    let select = format!(
        "SELECT {COLUMN_FIELDS} FROM system.columns WHERE {}",
        table.condition("table")
    );
    // Real positions count from 1.
    let select = place.with_roll_call(&select, "0, '', '', '', '', 0");
    let mut rows: Vec<ColumnRow> = ask(endpoint, place, &select, &Pinned::new()).await?;
    rows.sort_by_key(|row| row.position);
    let mut members = place.certain_members::<Vec<_>>();
    for row in rows {
        let columns = members.entry(row.member).or_default();
        if row.position > 0 {
            columns.push(row.into());
        }
    }
    Ok(members)
}

/// `select` gives the Strings `name` and `value`.
pub(crate) async fn read_values(
    endpoint: &Endpoint,
    place: &Place,
    select: &str,
    settings: &Pinned,
) -> Result<Vec<NamedValue>, Error> {
    ask(endpoint, place, select, settings).await
}

/// As [`read_values`], with each server that answers, even if it has no such rows.
pub(crate) async fn read_values_by_member(
    endpoint: &Endpoint,
    place: &Place,
    select: &str,
) -> Result<Members<Values>, Error> {
    let select = place.with_roll_call(select, "'', ''");
    let mut members = place.certain_members::<Values>();
    for row in read_values(endpoint, place, &select, &Pinned::new()).await? {
        let values = members.entry(row.member).or_default();
        if !row.name.is_empty() {
            values.insert(row.name, row.value);
        }
    }
    Ok(members)
}

async fn replace_macros(endpoint: &Endpoint, text: &str) -> Result<String, Error> {
    let mut text = text.to_owned();
    if text.contains('{') {
        let select = "SELECT macro AS name, substitution AS value FROM system.macros";
        for row in read_values(endpoint, &Place::Url, select, &Pinned::new()).await? {
            text = text.replace(&format!("{{{}}}", row.name), &row.value);
        }
    }
    Ok(text)
}

pub(crate) async fn read_cluster(endpoint: &Endpoint, name: &str) -> Result<Cluster, Error> {
    let mut cluster = Cluster {
        name: replace_macros(endpoint, name).await?,
        shards: BTreeMap::new(),
    };
    let sql = format!(
        "SELECT shard_num, host_name, port, is_local, internal_replication FROM system.clusters \
         WHERE cluster = {} ORDER BY shard_num, replica_num",
        quote_text(&cluster.name)
    );
    // `clusterAllReplicas` numbers the addresses in this order, and takes each once.
    let mut members = BTreeMap::new();
    for row in endpoint.query::<ClusterRow>(&sql).await? {
        let address = format!("{}:{}", row.host_name, row.port);
        let next_member = members.len() as u32 + 1;
        let shard = cluster.shards.entry(row.shard_num).or_default();
        shard.internal_replication = row.internal_replication != 0;
        shard.replicas.push(Replica {
            member: *members.entry(address.clone()).or_insert(next_member),
            address,
            is_local: row.is_local != 0,
        });
    }
    Ok(cluster)
}
