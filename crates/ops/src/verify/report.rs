//! What a comparison has found. The JSON of these types is public: a field may be added, and none may change.

use std::collections::BTreeMap;

use serde::{Serialize, Serializer};
use weirhouse_model::{Range, TopicName, TopicPartition};

use crate::selection::ChosenRanges;

/// How many offsets a difference lists.
const MAX_LISTED_OFFSETS: usize = 20;

/// The result of a comparison.
#[derive(Default, Serialize)]
pub struct Report {
    /// The view's stream.
    pub stream: String,
    /// The view that was compared.
    pub view: String,
    /// The ranges that were read.
    pub partitions: Vec<PartitionReport>,
    /// The view's tables.
    pub tables: Vec<TableReport>,
    /// One for each table, partition and kind in which anything differs.
    pub differences: Vec<Difference>,
    /// What has not been proven, although it is not known to differ.
    pub unproven: Vec<Doubt>,
}

/// What one partition's range holds.
#[derive(Clone, Default, Serialize)]
pub struct PartitionReport {
    /// Its topic's name.
    pub topic: String,
    /// Its index.
    pub partition: i32,
    /// The first offset that was read.
    pub from: i64,
    /// The offset after the last.
    pub to: i64,
    /// How many messages there are.
    pub messages: u64,
    /// Those that give no row and no error: the view leaves them out on purpose. `None` if it does not show which.
    pub filtered: Option<u64>,
    /// Those that have a dead letter which the view missed.
    pub dead_letters: u64,
}

/// How one table was compared.
#[derive(Clone, Default, Serialize)]
pub struct TableReport {
    /// With its database.
    pub table: String,
    /// `offsets`, `hashes`, or `none` if it could not be compared.
    pub method: &'static str,
    /// The rows that the messages give.
    pub rows_given: u64,
    /// The rows that the table has from them. Without offsets, those that were found.
    pub rows_stored: u64,
    /// Of the rows given, those that a ReplacingMergeTree has replaced by a later one.
    pub rows_replaced: u64,
}

impl TableReport {
    /// The values of `method`.
    pub(super) const BY_OFFSETS: &str = "offsets";
    pub(super) const BY_HASHES: &str = "hashes";
    pub(super) const NO_METHOD: &str = "none";

    /// Whether its counts mean anything.
    pub fn is_compared(&self) -> bool {
        self.method != Self::NO_METHOD
    }
}

/// In what way a table differs from what the view gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum DifferenceKind {
    /// The table lacks the row.
    Missing,
    /// It has the row more often than the view gives it.
    Repeated,
    /// It has a row from the message, with other values.
    Changed,
    /// It has a row that the view does not give, or that is also a dead letter.
    Unexpected,
    /// The view rejects the row, and it has no dead letter.
    Unrecorded,
}

impl DifferenceKind {
    /// As the JSON spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Missing => "missing",
            Self::Repeated => "repeated",
            Self::Changed => "changed",
            Self::Unexpected => "unexpected",
            Self::Unrecorded => "unrecorded",
        }
    }

    /// What it means, for an operator.
    pub fn meaning(self) -> &'static str {
        match self {
            Self::Missing => "the table lacks a row that the view gives",
            Self::Repeated => "the table has a row more often than the view gives it",
            Self::Changed => "the table has other values than the view gives now",
            Self::Unexpected => {
                "the table has a row that the view does not give now, or that is also a dead letter"
            }
            Self::Unrecorded => {
                "the view rejects a row that has no dead letter, as after `dead-letters drop`"
            }
        }
    }
}

/// All rows of one table and one partition that differ in one way.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Difference {
    /// `None` for rows that should be dead letters.
    pub table: Option<String>,
    /// How they differ.
    pub kind: DifferenceKind,
    /// `None`, as are the next three, if nothing shows where the rows are from.
    pub topic: Option<String>,
    /// The partition's index.
    pub partition: Option<i32>,
    /// The first offset that differs.
    pub from: Option<i64>,
    /// The offset after the last one that does.
    pub to: Option<i64>,
    /// How many rows differ.
    pub rows: u64,
    /// The first few offsets that differ, where each row's is known.
    pub offsets: Vec<i64>,
}

/// Something that a comparison could not prove. Its JSON is its text.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each variant's text says what it is")]
pub enum Doubt {
    #[error("{table} was not compared: {why}")]
    NotCompared { table: String, why: String },

    #[error(
        "a row of {table} may be there twice, or beside a changed one, and it would not show: {why}"
    )]
    RepeatsUnknown { table: String, why: String },

    #[error(
        "{rows} rows are not in {table}, which has others of their keys; without offsets or a higher version, nothing \
         shows that those came later"
    )]
    ReplacementUnproven { table: String, rows: u64 },

    #[error(
        "{table} has {rows} rows from offsets at which Kafka has no message, as after compaction"
    )]
    MessagesGone { table: String, rows: u64 },

    #[error(
        "{table} has {rows} rows whose _partition and _offset are 0, as if they were older than those columns; such \
         rows count as missing"
    )]
    RowsWithoutOffsets { table: String, rows: u64 },

    #[error("these columns of {table} come from the clock or from chance, and were not compared: {}", .columns.join(", "))]
    UnstableColumns { table: String, columns: Vec<String> },

    #[error(
        "{table} has {rows} rows beside all the right ones of their offsets, as it would if the topic had been \
         recreated, or something else wrote to it"
    )]
    ExtraRows { table: String, rows: u64 },

    #[error("{table} has a TTL, so rows that differ may only have expired")]
    Ttl { table: String },

    #[error(
        "{table} is replicated, so rows that are missing may only have yet to reach the replica that answered"
    )]
    ReplicaMayLag { table: String },

    #[error("the materialized views of {table} were not compared")]
    MaterializedViews { table: String },

    #[error(
        "the view reads reference data, so rows may differ only since that has changed; see --ignore-column"
    )]
    ReferenceData,

    #[error("only the tables that the messages name now were compared")]
    OtherRoutedTables,

    #[error("the view has yet to store {0} offsets of the range")]
    Unreached(u64),

    #[error("retention has removed {0} offsets of the range")]
    Removed(u64),

    #[error(
        "the range begins before the view did, so those rows are missing unless they were backfilled"
    )]
    BeforeView,
}

impl Serialize for Doubt {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl Report {
    /// Whether nothing differs, and at least one of the view's tables could be compared.
    pub fn agrees(&self) -> bool {
        self.differences.is_empty() && !self.has_compared_nothing()
    }

    /// Whether the view has tables, and none of them could be compared.
    pub fn has_compared_nothing(&self) -> bool {
        !self.tables.is_empty() && !self.tables.iter().any(TableReport::is_compared)
    }

    /// Whether all of the view's tables are known, and were compared by their rows' offsets.
    pub fn has_offsets_everywhere(&self) -> bool {
        if self.unproven.contains(&Doubt::OtherRoutedTables) {
            return false;
        }
        self.tables
            .iter()
            .all(|table| table.method == TableReport::BY_OFFSETS)
    }

    /// For each partition in which anything differs, the range from the first such offset to the last.
    pub fn differing_ranges(&self) -> Vec<Range> {
        let mut ranges = BTreeMap::<TopicPartition, Range>::new();
        for range in self.differences.iter().filter_map(Difference::range) {
            let whole = ranges.entry(range.partition).or_insert(range);
            whole.start = whole.start.min(range.start);
            whole.end = whole.end.max(range.end);
        }
        ranges.into_values().collect()
    }

    pub(super) fn add_doubts_of(&mut self, chosen: &ChosenRanges) {
        if chosen.unreached_offsets > 0 {
            self.unproven
                .push(Doubt::Unreached(chosen.unreached_offsets));
        }
        if chosen.removed_offsets > 0 {
            self.unproven.push(Doubt::Removed(chosen.removed_offsets));
        }
        if !chosen.before_view.is_empty() && !self.differences.is_empty() {
            self.unproven.push(Doubt::BeforeView);
        }
    }
}

impl Difference {
    fn range(&self) -> Option<Range> {
        Some(Range {
            partition: TopicName::new(self.topic.as_ref()?).partition(self.partition?),
            start: self.from?,
            end: self.to?,
        })
    }
}

/// Some rows that differ in one way, and the messages that they may be from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Mismatch {
    pub kind: DifferenceKind,
    /// `None` if nothing shows that.
    pub origin: Option<Range>,
    pub rows: u64,
}

/// Adds mismatches up by partition and kind, in bounded memory.
#[derive(Default)]
pub(super) struct Differences(BTreeMap<(Option<TopicPartition>, DifferenceKind), Difference>);

impl Differences {
    pub(super) fn add(&mut self, Mismatch { kind, origin, rows }: Mismatch) {
        let partition = origin.map(|range| range.partition);
        let difference = self
            .0
            .entry((partition, kind))
            .or_insert_with(|| Difference {
                table: None,
                kind,
                topic: partition.map(|partition| partition.topic.to_string()),
                partition: partition.map(|partition| partition.index),
                from: origin.map(|range| range.start),
                to: origin.map(|range| range.end),
                rows: 0,
                offsets: Vec::new(),
            });
        difference.rows += rows;

        let Some(range) = origin else {
            return;
        };
        difference.from = difference.from.min(Some(range.start));
        difference.to = difference.to.max(Some(range.end));
        let is_one_message = range.end == range.start + 1;
        let offsets = &mut difference.offsets;
        if is_one_message && offsets.len() < MAX_LISTED_OFFSETS && !offsets.contains(&range.start) {
            offsets.push(range.start);
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn has(&self, kind: DifferenceKind) -> bool {
        self.0.values().any(|difference| difference.kind == kind)
    }

    pub(super) fn into_list(self, table: Option<&str>) -> Vec<Difference> {
        let mut differences: Vec<Difference> = self.0.into_values().collect();
        for difference in &mut differences {
            difference.table = table.map(String::from);
            difference.offsets.sort_unstable();
        }
        differences
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn partition() -> TopicPartition {
        TopicName::new("clicks").partition(0)
    }

    fn mismatch(kind: DifferenceKind, offset: i64) -> Mismatch {
        Mismatch {
            kind,
            origin: Some(Range::single(partition(), offset)),
            rows: 2,
        }
    }

    #[test]
    fn a_difference_spans_all_its_offsets_and_lists_only_the_first() {
        let mut differences = Differences::default();

        for offset in 100..200 {
            differences.add(mismatch(DifferenceKind::Missing, offset));
        }

        let [difference] = &differences.into_list(Some("t"))[..] else {
            panic!("there is one partition and one kind");
        };
        assert_eq!((difference.from, difference.to), (Some(100), Some(200)));
        assert_eq!(difference.rows, 200);
        assert_eq!(difference.offsets, Vec::from_iter(100..120));
    }

    #[test]
    fn the_range_to_repair_spans_every_kind_of_difference() {
        let mut differences = Differences::default();
        differences.add(mismatch(DifferenceKind::Missing, 30));
        differences.add(mismatch(DifferenceKind::Changed, 10));

        let report = Report {
            differences: differences.into_list(Some("t")),
            ..Report::default()
        };

        assert_eq!(report.differing_ranges()[0].to_string(), "clicks/0:10..31");
        assert!(!report.agrees());
    }
}
