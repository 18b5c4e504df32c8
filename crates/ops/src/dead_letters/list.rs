//! Counts dead letters by view and reason.

use std::cmp::Reverse;

use clickhouse::Row;
use serde::{Deserialize, Serialize};
use weirhouse_clickhouse::TableName;
use weirhouse_clickhouse::sql::text_list;
use weirhouse_runtime::StreamError;
use weirhouse_types::quote_text;

use crate::connections::Connections;

/// SQL for the first line of a reason, with `…` for its quoted values and its numbers, which differ between letters
/// that have one cause. A column's name and type stay.
const REASON_PATTERN: &str = r#"replaceRegexpAll(replaceRegexpAll(splitByChar('\n', reason)[1],
    '(take|found|at|line|header) "(\\\\.|[^"\\\\])*"…?( \\(\\d+ bytes\\))?', '\\1 …'),
    '( -?|^)\\d[\\d.e+-]*\\b', ' …')"#;

/// SQL for a [`SampleTuple`].
const SAMPLE: &str = "(topic, partition, offset, row, toValidUTF8(reason), toValidUTF8(left(value, 200)))\
    ::Tuple(String, UInt64, UInt64, UInt32, String, String)";

/// Dead letters that have the same cause. Its JSON is public.
#[derive(Row, Serialize, Deserialize)]
pub struct LetterGroup {
    /// The stream that read the messages.
    pub stream: String,
    /// The view that rejected them. Empty if they failed to decode for the stream as a whole.
    pub view: String,
    /// The views that still lack their rows.
    pub missed_by: Vec<String>,
    /// The step at which they failed, such as `decode` or `plugin`.
    pub stage: String,
    /// What their reasons have in common.
    pub reason: String,
    /// How many letters there are.
    pub count: u64,
    /// When the last of them failed, in seconds from the Unix epoch.
    pub last_failed_at: u32,
    /// Up to three of them.
    pub samples: Vec<LetterSample>,
}

/// One dead letter, as an example of its group.
#[derive(Serialize, Deserialize)]
#[serde(from = "SampleTuple")]
pub struct LetterSample {
    /// The message's topic.
    pub topic: String,
    /// The message's partition.
    pub partition: u64,
    /// The message's offset.
    pub offset: u64,
    /// The index of the rejected row among the message's rows.
    pub row: u32,
    /// The whole reason, with its values.
    pub reason: String,
    /// The first 200 bytes of the message's value, made valid UTF-8.
    pub value: String,
}

/// The fields of a [`LetterSample`]. The ClickHouse client cannot read a Tuple into a struct.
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

/// The `limit` largest groups of these streams' letters, largest first. With a `view`, only what that view missed.
pub fn list(
    connections: &Connections,
    streams: &[&str],
    view: Option<&str>,
    limit: u32,
) -> Result<Vec<LetterGroup>, StreamError> {
    let Some(table) = connections.block_on(connections.host().find_dead_letters())? else {
        return Ok(Vec::new());
    };
    let query = groups_query(table.target().binding.table(), streams, view, limit);
    let Some(warning) = &table.scattering() else {
        return Ok(connections.block_on(connections.clickhouse().query_rows(&query))?);
    };

    // Each server has letters of its own, so each is asked.
    tracing::warn!(warning);
    let mut groups: Vec<LetterGroup> = Vec::new();
    for endpoint in connections.clickhouse().endpoints() {
        match connections.block_on(endpoint.query(&query)) {
            Ok(of_server) => groups.extend(of_server),
            Err(error) if error.is_missing_table() => {}
            Err(error) => return Err(error.into()),
        }
    }
    groups.sort_by_key(|group| Reverse(group.count));
    groups.truncate(limit as usize);
    Ok(groups)
}

fn groups_query(table: &TableName, streams: &[&str], view: Option<&str>, limit: u32) -> String {
    let streams = text_list(streams);
    let is_missed = match view {
        Some(view) => format!("has(missed_by, {})", quote_text(view)),
        None => "notEmpty(missed_by)".to_owned(),
    };
    let groups = format!(
        "SELECT stream, view, arraySort(missed_by) AS views, stage, \
         toValidUTF8(trimLeft({REASON_PATTERN})) AS shape, count() AS letters, \
         toUnixTimestamp(max(failed_at)) AS last_failed_at, groupArray(3)({SAMPLE}) AS samples \
         FROM {table} WHERE stream IN ({streams}) AND {is_missed} \
         GROUP BY stream, view, views, stage, shape"
    );
    // The names are given in an outer query, since an alias would hide the table's column of the same name.
    format!(
        "SELECT stream, view, views AS missed_by, stage, shape AS reason, letters AS count, \
         last_failed_at, samples \
         FROM ({groups}) ORDER BY letters DESC, stream, views, shape LIMIT {limit}"
    )
}
