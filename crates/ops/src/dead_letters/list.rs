//! Counts dead letters by view and reason.

use std::cmp::Reverse;

use clickhouse::Row;
use serde::{Deserialize, Serialize};
use weirhouse_clickhouse::sql::text_list;
use weirhouse_runtime::StreamError;
use weirhouse_types::quote_text;

use crate::Connections;

/// The reason without its quoted values and numbers, which differ between letters with one cause.
/// A column's name and type stay.
const SHAPE: &str = r#"replaceRegexpAll(replaceRegexpAll(splitByChar('\n', reason)[1],
    '(take|found|at|line|header) "(\\\\.|[^"\\\\])*"…?( \\(\\d+ bytes\\))?', '\\1 …'), '( -?|^)\\d[\\d.e+-]*\\b', ' …')"#;
const SAMPLE: &str = "(topic, partition, offset, row, toValidUTF8(reason), toValidUTF8(left(value, 200)))\
    ::Tuple(String, UInt64, UInt64, UInt32, String, String)";

/// Its JSON is public.
#[derive(Row, Serialize, Deserialize)]
pub struct LetterGroup {
    pub stream: String,
    pub view: String,
    pub missed_by: Vec<String>,
    pub stage: String,
    pub reason: String,
    pub count: u64,
    pub last_failed_at: u32,
    pub samples: Vec<LetterSample>,
}

#[derive(Serialize, Deserialize)]
#[serde(from = "SampleTuple")]
pub struct LetterSample {
    pub topic: String,
    pub partition: u64,
    pub offset: u64,
    pub row: u32,
    pub reason: String,
    /// Its first 200 bytes.
    pub value: String,
}

/// The client reads a Tuple only as a tuple.
type SampleTuple = (String, u64, u64, u32, String, String);

impl From<SampleTuple> for LetterSample {
    fn from((topic, partition, offset, row, reason, value): SampleTuple) -> Self {
        Self {
            topic,
            partition,
            offset,
            row,
            reason,
            value,
        }
    }
}

/// The largest groups of the letters that this view missed, or that any did.
pub fn list(
    connections: &Connections,
    streams: &[&str],
    view: Option<&str>,
    limit: u32,
) -> Result<Vec<LetterGroup>, StreamError> {
    let Some(letters) = connections.wait(connections.host.find_dead_letters())? else {
        return Ok(Vec::new());
    };
    let is_missed = match view {
        Some(view) => format!("has(missed_by, {})", quote_text(view)),
        None => "notEmpty(missed_by)".to_owned(),
    };
    let groups = format!(
        "SELECT stream, view, arraySort(missed_by) AS views, stage, toValidUTF8(trimLeft({SHAPE})) AS shape, count() AS letters, \
         toUnixTimestamp(max(failed_at)) AS last_failed_at, groupArray(3)({SAMPLE}) AS samples \
         FROM {} WHERE stream IN ({}) AND {is_missed} GROUP BY stream, view, views, stage, shape",
        letters.target.binding.table,
        text_list(streams)
    );
    let sql = format!(
        "SELECT stream, view, views AS missed_by, stage, shape AS reason, letters AS count, last_failed_at, samples \
         FROM ({groups}) ORDER BY letters DESC, stream, views, shape LIMIT {limit}"
    );
    let Some(warning) = &letters.scattering else {
        return Ok(connections.wait(connections.server.query_rows(&sql))?);
    };
    tracing::warn!(warning);
    let mut groups: Vec<LetterGroup> = Vec::new();
    for endpoint in connections.server.endpoints() {
        match connections.wait(endpoint.query(&sql)) {
            Err(error) if error.is_missing_table() => {}
            of_server => groups.extend(of_server?),
        }
    }
    groups.sort_by_key(|group| Reverse(group.count));
    groups.truncate(limit as usize);
    Ok(groups)
}
