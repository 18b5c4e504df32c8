//! The tables and ranges that a repair refuses, since it could not replace exactly their rows.

use weirhouse_clickhouse::MergeRule;
use weirhouse_model::Range;
use weirhouse_runtime::StreamError;

use crate::verify::{Doubt, Method, Report, TableCheck, Verifier};

const BY_HAND: &str =
    "`weirhouse view pause`, delete the rows yourself, `view rewind` and `view resume`";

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
         their tables yourself, give --feed-materialized-views"
    )]
    MaterializedViews(String),

    #[error("{0}, and those could not be stored again; choose a range without them")]
    MessagesGone(Doubt),

    #[error(
        "{0}, and would be deleted or stored twice; first give them another _partition with ALTER TABLE … UPDATE"
    )]
    RowsWithoutOffsets(Doubt),

    #[error(
        "retention has removed the start of {0}; run this again with --again, for what is left of it"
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
    feeds_materialized_views: bool,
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
        if table.feeds_materialized_views() && !feeds_materialized_views {
            return Err(RepairError::MaterializedViews(table.label()).into());
        }
    }
    Ok(tables)
}

/// Fails if the tables have rows in the range that the messages in Kafka do not stand for.
pub(super) fn check_rehearsal(report: &Report) -> Result<(), RepairError> {
    for doubt in &report.unproven {
        match doubt {
            Doubt::MessagesGone { .. } => return Err(RepairError::MessagesGone(doubt.clone())),
            Doubt::RowsWithoutOffsets { .. } => {
                return Err(RepairError::RowsWithoutOffsets(doubt.clone()));
            }
            _ => {}
        }
    }
    Ok(())
}
