//! Finds out whether a retried insert into a table, and into all that it feeds, is stored only once.

use std::collections::HashSet;

use weirhouse_types::{quote_name, quote_text};

use crate::sql::{arguments, name, view_target, words};
use crate::{Error, Server, Table, TableName};

/// Functions that may give another value on a retry.
const UNSTABLE: [&str; 12] = [
    "now",
    "now64",
    "nowinblock",
    "today",
    "yesterday",
    "utctimestamp",
    "current_timestamp",
    "current_date",
    "rownumberinblock",
    "rownumberinallblocks",
    "blocknumber",
    "hostname",
];

#[derive(Clone, Debug, Default)]
pub struct Deduplication {
    /// Why a retry could repeat rows, each with its cure.
    pub problems: Vec<String>,
    /// More such reasons, which the statements of a move from the Kafka engine remove.
    pub until_switch: Vec<String>,
    /// What could not be checked from here.
    pub unchecked: Vec<String>,
    /// The tables that keep their tokens on one server, and log them before the rows are in place.
    pub not_replicated: Vec<TableName>,
    /// Each MergeTree that the rows reach, with the setting that holds its window, and that window.
    pub windows: Vec<(TableName, &'static str, u64)>,
    /// Whether the insert is passed on to a cluster's shards, whichever server takes it.
    pub distributed: bool,
}

/// A table still to look at.
struct Pending {
    name: TableName,
    /// How it is reached, for messages.
    via: String,
    /// The columns that get values, if known.
    sent: Option<Vec<String>>,
    /// The query of the materialized view that feeds it.
    select: String,
}

fn calls_unstable(sql: &str) -> bool {
    words(sql).iter().any(|(word, called)| {
        let word = word.to_lowercase();
        *called
            && (UNSTABLE.contains(&word.as_str())
                || word.starts_with("rand")
                || word.starts_with("generate"))
    })
}

impl Pending {
    /// The expression that makes this column differ between attempts, if one does.
    fn unstable(&self, table: &Table, column: &str, depth: usize) -> Option<String> {
        let alias = |item: &&str| {
            words(item.split(" FROM ").next().unwrap_or(item))
                .last()
                .is_some_and(|last| last.0 == column)
        };
        if let Some(item) = arguments(&self.select).into_iter().find(alias) {
            return calls_unstable(item.split(" FROM ").next()?).then(|| item.to_owned());
        }
        let expression = &table
            .columns
            .iter()
            .find(|each| each.name == column)?
            .expression;
        if depth > 8
            || self
                .sent
                .as_ref()
                .is_some_and(|sent| sent.iter().any(|name| name == column))
        {
            return None;
        }
        let through_others = || {
            words(expression)
                .iter()
                .find_map(|(word, _)| self.unstable(table, word, depth + 1))
        };
        calls_unstable(expression)
            .then(|| expression.clone())
            .or_else(through_others)
    }

    fn next(&self, name: TableName, how: &str) -> Self {
        Self {
            name,
            via: format!(" ({how} {})", self.name),
            sent: self.sent.clone(),
            select: self.select.clone(),
        }
    }
}

impl Server {
    /// `sent` are the columns that always get a value, and so never their DEFAULT.
    pub async fn deduplication(
        &self,
        target: &TableName,
        sent: Vec<String>,
    ) -> Result<Deduplication, Error> {
        let (mut found, mut seen) = (Deduplication::default(), HashSet::new());
        let mut pending = vec![Pending {
            name: target.clone(),
            via: String::new(),
            sent: Some(sent),
            select: String::new(),
        }];
        while let Some(each) = pending.pop() {
            if seen.insert(each.name.clone()) {
                pending.extend(self.examine(&each, &mut found).await?);
            }
        }
        Ok(found)
    }

    /// Returns the tables that this one feeds.
    async fn examine(
        &self,
        each: &Pending,
        found: &mut Deduplication,
    ) -> Result<Vec<Pending>, Error> {
        let Pending { name: own, via, .. } = each;
        let sql = format!(
            "SELECT engine, engine_full, create_table_query, as_select, toString(uuid), dependencies_database, dependencies_table \
             FROM system.tables WHERE {}",
            own.condition("name")
        );
        type Row = (
            String,
            String,
            String,
            String,
            String,
            Vec<String>,
            Vec<String>,
        );
        let row = self
            .query::<Row>(&sql)
            .await?
            .pop()
            .zip(self.describe(own.clone()).await?);
        let Some(((engine, full, create, select, uuid, databases, views), table)) = row else {
            found.unchecked.push(format!(
                "{own}{via} cannot be seen from this server; make sure that it has a deduplication window"
            ));
            return Ok(Vec::new());
        };
        let views = databases
            .into_iter()
            .zip(views)
            .map(|(database, table)| TableName { database, table });
        let mut next: Vec<Pending> = views.map(|view| each.next(view, "a view of")).collect();
        let unstable = |column: &str| Some((quote_name(column), each.unstable(&table, column, 0)?));
        match engine.as_str() {
            "Null" | "View" => {}
            "MaterializedView" => {
                let target = view_target(&create).unwrap_or_else(|| {
                    let inner = if uuid.trim_matches(['0', '-']).is_empty() {
                        format!(".inner.{}", own.table)
                    } else {
                        format!(".inner_id.{uuid}")
                    };
                    TableName { database: own.database.clone(), table: inner }
                });
                next.push(Pending { sent: None, select, ..each.next(target, "the target of the view") });
            }
            "Distributed" => {
                found.distributed |= via.is_empty();
                let arguments = arguments(full.split_once('(').unwrap_or_default().1);
                let key = arguments.get(3).copied().unwrap_or_default();
                if calls_unstable(key) || words(key).iter().any(|(word, _)| unstable(word).is_some()) {
                    found.problems.push(format!(
                        "{own}{via} shards by {key}, so a retry sends rows to other shards; shard by a hash of columns that the view sends"
                    ));
                }
                if let [_, database, table, ..] = arguments[..] {
                    let database =
                        Some(name(database).0).filter(|name| !name.is_empty()).unwrap_or_else(|| own.database.clone());
                    next.push(each.next(TableName { database, table: name(table).0 }, "behind"));
                }
            }
            _ if engine.ends_with("MergeTree") => {
                let replicated = engine.starts_with("Replicated") || engine.starts_with("Shared");
                let setting =
                    if replicated { "replicated_deduplication_window" } else { "non_replicated_deduplication_window" };
                found.not_replicated.extend((!replicated).then(|| own.clone()));
                let window = self.setting(&full, setting).await?;
                found.windows.push((own.clone(), setting, window));
                if window == 0 {
                    found.until_switch.push(format!(
                        "{own}{via} has no deduplication window, so a retry repeats rows; run: ALTER TABLE {own} MODIFY SETTING {setting} = 10000"
                    ));
                }
                for (column, expression) in table
                    .columns
                    .iter()
                    .filter(|column| column.in_partition_key)
                    .filter_map(|column| unstable(&column.name))
                {
                    found.problems.push(format!(
                        "{own}{via} is partitioned by {column}, which comes from {expression}, so a retry can land in another partition; \
                         partition by a value from the message, such as _timestamp"
                    ));
                }
            }
            "Kafka" => found.until_switch.push(format!("{own}{via} has the engine Kafka; run the switch.sql that `weirhouse import` wrote, or name another table")),
            "Buffer" => found.problems.push(format!(
                "{own}{via} is a Buffer, which repeats rows and can lose them; write to the table behind it"
            )),
            _ => found
                .problems
                .push(format!("{own}{via} has the engine {engine}, which cannot deduplicate; use a MergeTree")),
        }
        Ok(next)
    }

    /// A MergeTree setting: the one in a table's `engine_full`, or else the server's.
    pub async fn setting(&self, engine: &str, setting: &str) -> Result<u64, Error> {
        let own = engine.rsplit_once(" SETTINGS ").and_then(|(_, settings)| {
            arguments(settings)
                .into_iter()
                .find_map(|each| each.strip_prefix(setting)?.strip_prefix(" = "))
                .map(|value| name(value).0)
        });
        let value = match own {
            Some(value) => value,
            None => {
                let table = if setting.starts_with("replicated") {
                    "replicated_merge_tree_settings"
                } else {
                    "merge_tree_settings"
                };
                let sql = format!(
                    "SELECT value FROM system.{table} WHERE name = {}",
                    quote_text(setting)
                );
                self.query::<(String,)>(&sql)
                    .await?
                    .pop()
                    .unwrap_or_default()
                    .0
            }
        };
        Ok(value.parse().unwrap_or(0))
    }
}
