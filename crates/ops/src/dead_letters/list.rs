//! Counts dead letters by view and reason.

use serde::{Deserialize, Serialize};
use weirhouse_clickhouse::Error;
use weirhouse_types::quote_text;

use crate::Connections;

/// The reason without its quoted values and numbers, which differ between letters with one cause.
/// A column's name and type stay.
const SHAPE: &str = r#"replaceRegexpAll(replaceRegexpAll(splitByChar('\n', reason)[1],
    '(take|found|at|line|header) "(\\\\.|[^"\\\\])*"…?( \\(\\d+ bytes\\))?', '\\1 …'), '( -?|^)\\d[\\d.e+-]*\\b', ' …')"#;
const SAMPLE: &str = "(topic, partition, offset, row, reason, left(value, 200))\
    ::Tuple(topic String, partition UInt64, offset UInt64, row UInt32, reason String, value String)";

/// Its fields are in the order of the query's columns, and its JSON is public.
#[derive(Serialize, Deserialize)]
pub struct LetterGroup {
    pub stream: String,
    pub view: String,
    pub missed_by: Vec<String>,
    pub stage: String,
    pub reason: String,
    pub count: u64,
    pub last_failed_at: u64,
    pub samples: Vec<LetterSample>,
}

#[derive(Serialize, Deserialize)]
pub struct LetterSample {
    pub topic: String,
    pub partition: u64,
    pub offset: u64,
    pub row: u32,
    pub reason: String,
    /// Its first 200 bytes.
    pub value: String,
}

/// The largest groups of the letters that this view missed, or that any did.
pub fn list(
    connections: &Connections,
    streams: &[&str],
    view: Option<&str>,
    limit: u32,
) -> Result<Vec<LetterGroup>, Error> {
    let Some(table) = connections.find_dead_letter_table()? else {
        return Ok(Vec::new());
    };
    let streams = Vec::from_iter(streams.iter().map(|name| quote_text(name))).join(", ");
    let is_missed = match view {
        Some(view) => format!("has(missed_by, {})", quote_text(view)),
        None => "notEmpty(missed_by)".to_owned(),
    };
    let sql = format!(
        "SELECT stream, view, arraySort(missed_by) AS views, stage, trimLeft({SHAPE}) AS shape, count() AS letters, \
         toUnixTimestamp(max(failed_at)), groupArray(3)({SAMPLE}) \
         FROM {table} WHERE stream IN ({streams}) AND {is_missed} \
         GROUP BY stream, view, views, stage, shape ORDER BY letters DESC, stream, views, shape LIMIT {limit}"
    );
    connections.wait(connections.server.query_slowly(&sql))
}
