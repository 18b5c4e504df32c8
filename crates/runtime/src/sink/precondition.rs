//! What must hold of a table before any of a view's tables gets its rows.
//!
//! ClickHouse must refuse a block before it stores any of it. Otherwise some rows of a dead letter would be stored.
//! One insert is usually refused as a whole. So a table is checked in advance only if another table gets its rows
//! first, or if one of its shards or partitions could store its rows while another refuses.

use std::sync::Arc;

use weirhouse_clickhouse::{CheckedTarget, Error, ErrorKind, Select};
use weirhouse_model::{Failure, FailureKind};
use weirhouse_transform::Target;
use weirhouse_types::Column;

use super::Sink;

/// The checks that show in advance whether one table would take its rows of a block.
pub(super) struct Precondition {
    /// It must have no new CONSTRAINT. `None` for the first table, whose own insert verifies that in time.
    target: Option<Arc<CheckedTarget>>,
    /// Lists the rows that it would refuse.
    check: Option<Select>,
}

impl Precondition {
    /// `pieces` are the table's rows.
    pub(super) fn new(target: &Target, pieces: &[Vec<Column>], follows_other_table: bool) -> Self {
        let mut precondition = Self {
            target: None,
            check: None,
        };
        if follows_other_table {
            precondition.target = Some(target.checked.clone());
        }
        if target.can_refuse && (follows_other_table || target.may_store_in_part) {
            precondition.check = target.binding.check(pieces);
        }
        precondition
    }

    /// The memory that it holds.
    pub(super) fn bytes(&self) -> usize {
        self.check.as_ref().map_or(0, Select::bytes)
    }

    pub(super) async fn ensure(&self, sink: &dyn Sink) -> Result<(), Failure> {
        if let Some(target) = &self.target
            && let Err(error) = sink.verify_target(target).await
        {
            return outcome_of(&error);
        }

        let Some(check) = &self.check else {
            return Ok(());
        };
        match sink.select(check).await {
            Ok(violations) if violations.is_empty() => Ok(()),
            Ok(_) => Err(Failure {
                kind: FailureKind::RowsRefused,
                reason: "a row breaks a CONSTRAINT".to_owned(),
            }),
            Err(error) => outcome_of(&error),
        }
    }
}

/// Whatever needs a person is left to the insert, which either meets it too or shows that it does not matter.
fn outcome_of(error: &Error) -> Result<(), Failure> {
    let kind = match error.kind() {
        _ if error.refusal().is_some() => FailureKind::RowsRefused,
        ErrorKind::NeedsPerson => return Ok(()),
        ErrorKind::TargetChanged => FailureKind::TablesChanged,
        _ => FailureKind::TryAgain,
    };
    let reason = error.to_string();
    Err(Failure { kind, reason })
}
