//! The tables and ranges that a repair refuses, since it could not replace exactly their rows.

use weirhouse_clickhouse::MergeRule;
use weirhouse_model::{Range, Start};
use weirhouse_runtime::StreamError;

use crate::group::Group;
use crate::verify::{Doubt, Method, Report, TableCheck, Verifier};

const BY_HAND: &str =
    "`weirhouse view pause`, delete the rows yourself, `view rewind` and `view resume`";

/// A range may not begin in the oldest part of a topic, which is one of so many equal parts.
const RETENTION_PARTS: i64 = 10;

/// A reason to refuse a repair, that an operator may know better about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Risk {
    /// The table's materialized views get the new rows, and keep the old ones.
    MaterializedViews,
    /// Retention may remove messages after their rows have been deleted.
    Retention,
    /// Rows are deleted that may be another writer's, or an earlier topic's.
    ExtraRows,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum RepairError {
    #[error(
        "cannot tell which rows of {table} came from the range: {why}\n  To store it again all the same: {BY_HAND}"
    )]
    CannotTellRows { table: String, why: String },

    #[error(
        "cannot tell which tables a view with a template has written to\n  To store a range again: {BY_HAND}"
    )]
    Template,

    #[error(
        "{0} is a ReplacingMergeTree with no version that comes from the message, so the repaired rows would replace \
         newer ones\n  Store everything since the range's start again: {BY_HAND}"
    )]
    NoVersion(String),

    #[error(
        "{0} has materialized views, which would get the rows a second time, and keep the old ones. If you will mend \
         their tables yourself, add --accept materialized-views"
    )]
    MaterializedViews(String),

    #[error("{0}, and those could not be stored again; choose a range without them")]
    MessagesGone(Doubt),

    #[error(
        "{0}, and would be deleted or stored twice; first give them another _partition with ALTER TABLE … UPDATE"
    )]
    RowsWithoutOffsets(Doubt),

    #[error(
        "{0}. A repair would delete them for good; if they are the view's own, add --accept extra-rows"
    )]
    ExtraRows(Doubt),

    #[error(
        "{range} begins in the oldest tenth of what Kafka keeps, and what retention removes during the repair would be \
         lost. Begin at offset {safe_start} or later, or raise the retention and add --accept retention"
    )]
    NearRetention { range: Range, safe_start: i64 },

    #[error(
        "a repair was interrupted, and has yet to store {0}; first finish it with `weirhouse view repair`"
    )]
    Unfinished(Range),

    #[error(
        "cannot tell whether a repair is unfinished, since the group {group:?} cannot be read: {cause}"
    )]
    UnreadableGroup { group: String, cause: String },

    #[error(
        "retention has removed the start of {0}; run this again with --again and --accept retention, for what is left of it"
    )]
    Removed(Range),

    #[error(
        "the repair that was interrupted has yet to store {0}; with --again, give a range that holds that"
    )]
    NotCovered(Range),
}

impl From<RepairError> for StreamError {
    fn from(error: RepairError) -> Self {
        Self::config(&[], error)
    }
}

/// The view's tables. It fails unless each has every row's place in Kafka, and takes an old row without harm.
pub(super) fn repairable_tables(
    verifier: &Verifier<'_>,
    accepted_risks: &[Risk],
) -> Result<Vec<TableCheck>, StreamError> {
    if verifier.has_template() {
        return Err(RepairError::Template.into());
    }

    let tables = verifier.table_checks()?;
    for table in &tables {
        if let Method::ByHash(obstacle) | Method::None(obstacle) = table.method() {
            let why = obstacle.to_string();
            let table = table.label();
            return Err(RepairError::CannotTellRows { table, why }.into());
        }
        if let MergeRule::Replaces { version: None, .. } = table.comparison().merge_rule() {
            return Err(RepairError::NoVersion(table.label()).into());
        }
        if table.feeds_materialized_views() && !accepted_risks.contains(&Risk::MaterializedViews) {
            return Err(RepairError::MaterializedViews(table.label()).into());
        }
    }
    Ok(tables)
}

/// Fails if the tables have rows in the range that the messages in Kafka do not stand for.
pub(super) fn check_rehearsal(report: &Report, accepted_risks: &[Risk]) -> Result<(), RepairError> {
    for doubt in &report.unproven {
        match doubt {
            Doubt::MessagesGone { .. } => return Err(RepairError::MessagesGone(doubt.clone())),
            Doubt::RowsWithoutOffsets { .. } => {
                return Err(RepairError::RowsWithoutOffsets(doubt.clone()));
            }
            Doubt::ExtraRows { .. } if !accepted_risks.contains(&Risk::ExtraRows) => {
                return Err(RepairError::ExtraRows(doubt.clone()));
            }
            _ => {}
        }
    }
    Ok(())
}

/// Fails if a range begins where retention may soon come: by its age, if the topic's retention can be read, or by its
/// offset, in a partition that has been losing messages already.
///
/// `now` is in seconds from the Unix epoch.
pub(super) fn check_retention(
    group: &Group,
    ranges: &[Range],
    now: f64,
) -> Result<(), StreamError> {
    let earliest = group.offsets_of(Start::Earliest)?;
    let latest = group.offsets_of(Start::Latest)?;
    for &range in ranges {
        let partition = range.partition;
        let mut safe_start = earliest[&partition];
        if safe_start > 0 {
            safe_start += (latest[&partition] - safe_start) / RETENTION_PARTS;
        }

        let retention = group
            .cluster()
            .retention(partition.topic)
            .unwrap_or_default();
        if let Some(millis) = retention.millis {
            let safe_age = millis - millis / RETENTION_PARTS;
            let safe_time = Start::Time((now * 1000.0) as i64 - safe_age);
            safe_start =
                safe_start.max(group.cluster().offsets(&[partition], safe_time)?[&partition]);
        }
        if range.start < safe_start {
            return Err(RepairError::NearRetention { range, safe_start }.into());
        }
    }
    Ok(())
}
