//! The queries of a comparison, and their answers.

use std::collections::HashMap;
use std::str::FromStr;

use weirhouse_model::{Range, TopicName};
use weirhouse_types::{Column, quote_text};

use super::Comparison;
use crate::binding::Binding;
use crate::error::Error;
use crate::select::{EXTERNAL_TABLE, Select};
use crate::server::Server;

/// A [`Select`] runs on one thread and in one block, as a view's `sql` must. A scan of a table must not.
const FOR_A_SCAN: &str = "SETTINGS max_threads = 0, max_block_size = 65409";

/// One row that a view gives, or that its table has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct HashedRow {
    /// Its `_partition`, or -1.
    pub partition: i32,
    /// Its `_offset`, or -1.
    pub offset: i64,
    /// Of all its columns that are compared.
    pub hash: u64,
    /// A hash of its sorting key, where it can be replaced.
    pub key: u64,
    /// Its version, where it can be replaced.
    pub version: u128,
}

/// The latest row of one key that a ReplacingMergeTree has from one partition.
#[derive(Clone, Debug)]
pub struct Survivor {
    /// Its `_topic`, if the table has that.
    pub topic: Option<String>,
    /// As in [`HashedRow`].
    pub partition: i32,
    /// As in [`HashedRow`].
    pub offset: i64,
    /// As in [`HashedRow`].
    pub version: u128,
}

/// What tells two sets of rows apart, whatever their order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct HashTotals {
    /// How many there are.
    pub rows: u64,
    /// The sum of their hashes, which wraps.
    pub sum: u64,
}

impl Comparison {
    /// The rows that an insert of these pieces would store, in their order.
    pub async fn hash_given(
        &self,
        server: &Server,
        binding: &Binding,
        pieces: &[Vec<Column>],
    ) -> Result<Vec<HashedRow>, Error> {
        let (key, version) = self.key_and_version();
        let values = format!("{}, {}, {key}, {version}", self.place(), self.row_hash());
        let Some(select) =
            binding.select_from_stored(&values, &self.table, &self.read_columns(), pieces)
        else {
            return Ok(Vec::new());
        };

        let mut rows = Vec::new();
        for values in server.select(&select).await? {
            rows.push(HashedRow {
                partition: number_at(&values, 0)?,
                offset: number_at(&values, 1)?,
                hash: number_at(&values, 2)?,
                key: number_at(&values, 3)?,
                version: number_at(&values, 4)?,
            });
        }
        Ok(rows)
    }

    /// The table's rows from these ranges, each with its topic. They have no keys and no versions.
    ///
    /// The table must [have offsets](Self::has_offsets), and topics too if the ranges have several.
    pub async fn hash_stored(
        &self,
        server: &Server,
        ranges: &[Range],
    ) -> Result<Vec<(TopicName, HashedRow)>, Error> {
        let mut topics: Vec<TopicName> = ranges.iter().map(|range| range.partition.topic).collect();
        topics.sort_unstable();
        topics.dedup();
        let mut topic_index = "0".to_owned();
        if self.has_topics() {
            let names: Vec<String> = topics
                .iter()
                .map(|topic| quote_text(topic.as_str()))
                .collect();
            topic_index = format!("indexOf([{}], {}) - 1", names.join(", "), self.topic());
        }

        let values = format!("{}, {}, {topic_index}", self.place(), self.row_hash());
        let clauses = format!("WHERE {}", self.is_within(ranges));
        let mut rows = Vec::new();
        for values in self.scan(server, &values, &clauses, &[]).await? {
            let row = HashedRow {
                partition: number_at(&values, 0)?,
                offset: number_at(&values, 1)?,
                hash: number_at(&values, 2)?,
                ..HashedRow::default()
            };
            let topic = topics.get(number_at::<usize>(&values, 3)?);
            rows.push((*topic.ok_or_else(Error::unexpected_result)?, row));
        }
        Ok(rows)
    }

    /// How many of all the table's rows have each of these hashes. One that none has is left out.
    pub async fn count_copies(
        &self,
        server: &Server,
        hashes: &[u64],
    ) -> Result<HashMap<u64, u64>, Error> {
        let hash = self.row_hash();
        let values = format!("{hash}, count()");
        let clauses = format!("WHERE {hash} IN {EXTERNAL_TABLE} GROUP BY {hash}");

        let mut copies = HashMap::new();
        for values in self.scan(server, &values, &clauses, hashes).await? {
            copies.insert(number_at(&values, 0)?, number_at(&values, 1)?);
        }
        Ok(copies)
    }

    /// What a ReplacingMergeTree has of each of these keys. One of which it has nothing is left out.
    pub async fn survivors(
        &self,
        server: &Server,
        keys: &[u64],
    ) -> Result<HashMap<u64, Vec<Survivor>>, Error> {
        let (key, version) = self.key_and_version();
        let place = format!("tuple({})", self.place());
        let latest = format!("max(tuple({version}, {place}.2))");
        let topic = self.topic();
        let values = format!("{key}, any({place}.1), {latest}.2, {latest}.1, any({topic})");
        let clauses =
            format!("WHERE {key} IN {EXTERNAL_TABLE} GROUP BY {key}, toInt64({place}.1), {topic}");

        let mut survivors = HashMap::<u64, Vec<Survivor>>::new();
        for values in self.scan(server, &values, &clauses, keys).await? {
            let of_key = survivors.entry(number_at(&values, 0)?).or_default();
            let mut topic = None;
            if self.has_topics() {
                topic = Some(text_at(&values, 4)?);
            }
            of_key.push(Survivor {
                topic,
                partition: number_at(&values, 1)?,
                offset: number_at(&values, 2)?,
                version: number_at(&values, 3)?,
            });
        }
        Ok(survivors)
    }

    /// Of all the table's rows.
    pub async fn totals(&self, server: &Server) -> Result<HashTotals, Error> {
        let values = format!("count(), sum({})", self.row_hash());
        let values = self.scan(server, &values, "", &[]).await?.concat();
        Ok(HashTotals {
            rows: number_at(&values, 0)?,
            sum: number_at(&values, 1)?,
        })
    }

    /// How many rows of one topic have 0 for both `_partition` and `_offset`, as all have that are older than those
    /// columns. It is the topic that has the most.
    pub async fn count_at_zero(&self, server: &Server) -> Result<u64, Error> {
        let clauses = format!(
            "WHERE ifNull(_partition, 0) = 0 AND ifNull(_offset, 0) = 0 GROUP BY {} ORDER BY count() DESC LIMIT 1",
            self.topic()
        );
        match self.scan(server, "count()", &clauses, &[]).await?.first() {
            Some(values) => number_at(values, 0),
            None => Ok(0),
        }
    }

    /// Whether a view's `sql` makes its rows of several messages, so that they depend on what else their block held.
    pub async fn combines_rows(&self, server: &Server, binding: &Binding) -> Result<bool, Error> {
        if binding.has_any_keyword(&["LIMIT", "OVER"]) {
            return Ok(true);
        }
        // Rows that are grouped by their offset, among other things, are each of one message.
        if self.has_offsets() {
            return Ok(false);
        }
        if binding.has_any_keyword(&["GROUP", "DISTINCT"]) {
            return Ok(true);
        }

        // An aggregate with no GROUP BY gives a row even for no input.
        let Some(rows) = binding.rows_of_no_input() else {
            return Ok(false);
        };
        let query = format!("SELECT count() FROM {rows}");
        let values = server
            .select(&Select::with_numbers(&query, &[]))
            .await?
            .concat();
        Ok(number_at::<u64>(&values, 0)? > 0)
    }

    /// A SELECT from the table. Its `clauses` may look values up in `numbers`, as the external table.
    async fn scan(
        &self,
        server: &Server,
        values: &str,
        clauses: &str,
        numbers: &[u64],
    ) -> Result<Vec<Vec<String>>, Error> {
        let query = format!(
            "SELECT {values} FROM {} {clauses} {FOR_A_SCAN}",
            self.table.name
        );
        server.select(&Select::with_numbers(&query, numbers)).await
    }
}

fn text_at(values: &[String], index: usize) -> Result<String, Error> {
    let value = values.get(index).ok_or_else(Error::unexpected_result)?;
    serde_json::from_str(value).map_err(|_| Error::unexpected_result())
}

/// Some servers put large numbers in quotes.
fn number_at<Number: FromStr>(values: &[String], index: usize) -> Result<Number, Error> {
    let value = values.get(index).ok_or_else(Error::unexpected_result)?;
    let digits = value.trim_matches('"');
    digits.parse().map_err(|_| Error::unexpected_result())
}
