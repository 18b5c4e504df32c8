//! Counts dead letters by view and reason.

use std::cmp::Reverse;

use clickhouse::Row;
use serde::{Deserialize, Serialize};
use weirhouse_clickhouse::TableName;
use weirhouse_runtime::StreamError;

use super::filter::LetterChoice;
use super::reader::LetterReader;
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

/// The `limit` largest groups of the chosen letters, largest first.
pub fn list(
    connections: &Connections,
    choice: &LetterChoice<'_>,
    limit: u32,
) -> Result<Vec<LetterGroup>, StreamError> {
    let reader = LetterReader::open(connections)?;
    let mut groups: Vec<LetterGroup> = reader.query(|table| groups_query(table, choice, limit))?;
    // They may be those of several servers.
    groups.sort_by_key(|group| Reverse(group.count));
    groups.truncate(limit as usize);
    Ok(groups)
}

fn groups_query(table: &TableName, choice: &LetterChoice<'_>, limit: u32) -> String {
    let is_chosen = choice.condition();
    let groups = format!(
        "SELECT stream, view, arraySort(missed_by) AS views, stage, \
         toValidUTF8(trimLeft({REASON_PATTERN})) AS shape, count() AS letters, \
         toUnixTimestamp(max(failed_at)) AS last_failed_at, groupArray(3)({SAMPLE}) AS samples \
         FROM {table} WHERE {is_chosen} \
         GROUP BY stream, view, views, stage, shape"
    );
    // The names are given in an outer query, since an alias would hide the table's column of the same name.
    format!(
        "SELECT stream, view, views AS missed_by, stage, shape AS reason, letters AS count, \
         last_failed_at, samples \
         FROM ({groups}) ORDER BY letters DESC, stream, views, shape LIMIT {limit}"
    )
}
