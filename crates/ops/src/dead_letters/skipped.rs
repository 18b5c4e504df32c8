//! The letters of a block that an operator skipped.
//!
//! Some of the tables behind the view may have stored the block before another refused it. So its letters are replayed
//! together and under the block's own tokens, which those tables know. Their reason holds what that takes.

use std::collections::BTreeMap;

use clickhouse::Row;
use serde::Deserialize;
use weirhouse_ledger::Generations;
use weirhouse_model::{BlockId, Range, TopicName, TopicPartition, ViewName};
use weirhouse_runtime::StreamError;
use weirhouse_transform::WantedRows;
use weirhouse_types::quote_text;

use super::missed::{IS_WHOLE_MESSAGE, Missed};
use super::store::{LetterStore, within};

const BEFORE_ID: &str = "an operator skipped block ";
const BEFORE_GENERATIONS: &str = ", whose tokens had the generations ";
/// Selects such letters. Those of the first release lack the generations, and are replayed as any others are.
pub(super) const IS_OF_SKIPPED_BLOCK: &str =
    "(stage = 'skip' AND reason LIKE '%, whose tokens had the generations %')";

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct SkippedTokens {
    pub block: BlockId,
    pub generations: Generations,
}

#[derive(Row, Deserialize)]
struct RejectRow {
    is_whole_message: bool,
    topic: String,
    partition: u64,
    offset: u64,
    row: u32,
}

impl SkippedTokens {
    /// Users' tables keep it, so its form never changes.
    pub fn reason(&self) -> String {
        format!(
            "{BEFORE_ID}{}{BEFORE_GENERATIONS}{:?}",
            self.block,
            self.generations.to_list()
        )
    }

    pub(super) fn of_reason(reason: &str) -> Option<Self> {
        let (id, generations) = reason
            .strip_prefix(BEFORE_ID)?
            .split_once(BEFORE_GENERATIONS)?;
        let generations: Vec<u8> = serde_json::from_str(generations).ok()?;
        Some(Self {
            block: BlockId(u128::from_str_radix(id, 16).ok()?),
            generations: Generations::of_list(&generations),
        })
    }
}

/// Leaves out the rows that were dead letters before the block was skipped.
///
/// They were no part of its insert, so a table that knows its token would drop them. Their own letters replay them.
pub(super) fn leave_out_rejects(
    store: &LetterStore<'_>,
    of_stream: &str,
    view: &ViewName,
    missed: &mut [Missed],
) -> Result<(), StreamError> {
    let mut ranges = Vec::new();
    for of_partition in missed.chunk_by(|first, second| first.partition == second.partition) {
        ranges.push(Range {
            partition: of_partition[0].partition,
            start: of_partition[0].offset(),
            end: of_partition[of_partition.len() - 1].offset() + 1,
        });
    }
    let rejects: Vec<RejectRow> = store.select(
        &format!("{IS_WHOLE_MESSAGE}, topic, partition, offset, row"),
        &format!(
            "{of_stream} AND stage NOT IN ('skip', 'lost') AND has(missed_by, {}) AND {}",
            quote_text(view),
            within(&ranges)
        ),
    )?;
    let mut by_message = BTreeMap::<(TopicPartition, i64), Vec<RejectRow>>::new();
    for reject in rejects {
        let partition = TopicName::new(&reject.topic).partition(reject.partition as i32);
        by_message
            .entry((partition, reject.offset as i64))
            .or_default()
            .push(reject);
    }
    for message in missed {
        let Some(rejects) = by_message.get(&(message.partition, message.offset())) else {
            continue;
        };
        if rejects.iter().any(|reject| reject.is_whole_message) {
            message.rows.remove(view);
        } else {
            let rows = rejects.iter().map(|reject| reject.row).collect();
            message.rows.insert(view.clone(), WantedRows::Except(rows));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_reason_keeps_its_form_and_the_first_releases_gives_no_tokens() {
        let first = "an operator skipped block 000000000000000000000000000000ff";
        let reason = format!("{first}, whose tokens had the generations [0, 0, 1]");
        let tokens = SkippedTokens::of_reason(&reason).unwrap();
        assert_eq!(tokens.block, BlockId(255));
        assert_eq!(tokens.generations.of(2), 1);
        assert_eq!(tokens.reason(), reason);
        assert_eq!(SkippedTokens::of_reason(first), None);
    }
}
