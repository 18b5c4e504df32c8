//! One view's part in an open block, as a state machine.
//!
//! The usual way is `AwaitingCommit`, `Ready`, `Inserting`, `Stored`. In full:
//!
//! | From | On | To |
//! |---|---|---|
//! | | Being sealed here | `AwaitingCommit` |
//! | | Being adopted from another host | `AwaitingLookup` |
//! | `AwaitingLookup` | A lookup | `Stored` if a sibling says so, and else `AwaitingCommit` |
//! | `AwaitingCommit` | A clean commit | `Ready` |
//! | `Ready` | The next step | `Inserting` if the driver has the rows, and else `Replaying` |
//! | `Replaying` | Success | A new attempt |
//! | `Inserting` | Success | `Stored`, or a new attempt if its token was replaced meanwhile |
//! | `Replaying`, `Inserting` | A failure | `BackingOff` |
//! | `BackingOff` | Its retry being due | A new attempt |
//!
//! A new attempt starts at `AwaitingLookup` if other hosts may work on the block, and else at
//! `AwaitingCommit`.

use weirhouse_model::{Failure, FailureKind};

use crate::metadata::{Generations, OpenBlock};
use crate::retry::{Retry, RetryWhen};
use crate::time::Time;

/// Failures in a row after which a view's rows are freed, to be read again from Kafka.
const FAILURES_IN_MEMORY: u32 = 5;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    /// It waits for a lookup to show whether another host has stored the block.
    AwaitingLookup,
    /// It waits for a clean commit, which also shows that this host is still in the group.
    AwaitingCommit,
    /// It may be inserted, or replayed if the driver lacks its rows.
    Ready,
    Replaying,
    /// It has been sent with these generations.
    Inserting(Generations),
    /// It has failed, and waits for its retry.
    BackingOff,
    Stored,
}

/// Whether the driver has the view's rows, and from where.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Rows {
    Absent,
    Sealed,
    Replayed,
}

pub(crate) struct PendingInsert {
    fingerprint: u64,
    /// The highest that this host has heard of.
    generations: Generations,
    stage: Stage,
    rows: Rows,
    /// Set from its first failure on.
    retry: Option<Retry>,
    /// Its view reads no further until it is stored, so that the other views can go on without it.
    is_detached: bool,
}

impl PendingInsert {
    /// For a block that this host has just sealed.
    pub(super) fn sealed(open: &OpenBlock) -> Self {
        Self::new(open, Stage::AwaitingCommit, Rows::Sealed)
    }

    /// For a block that was found open in a partition's metadata.
    pub(super) fn adopted(open: &OpenBlock) -> Self {
        Self::new(open, Stage::AwaitingLookup, Rows::Absent)
    }

    fn new(open: &OpenBlock, stage: Stage, rows: Rows) -> Self {
        Self {
            fingerprint: open.fingerprint,
            generations: open.generations.clone(),
            stage,
            rows,
            retry: None,
            is_detached: false,
        }
    }

    pub(super) fn fingerprint(&self) -> u64 {
        self.fingerprint
    }

    pub(super) fn generations(&self) -> &Generations {
        &self.generations
    }

    pub(crate) fn merge_generations(&mut self, generations: &Generations) {
        self.generations.merge(generations);
    }

    pub(super) fn stage(&self) -> &Stage {
        &self.stage
    }

    pub(super) fn enter(&mut self, stage: Stage) {
        self.stage = stage;
    }

    pub(super) fn is_inserting(&self) -> bool {
        matches!(self.stage, Stage::Inserting(_))
    }

    /// Whether the driver owes an answer for it.
    pub(crate) fn is_under_way(&self) -> bool {
        self.is_inserting() || self.stage == Stage::Replaying
    }

    pub(super) fn has_rows(&self) -> bool {
        self.rows != Rows::Absent
    }

    /// Whether a replay's rows take memory for it, or are about to.
    pub(super) fn has_replay(&self) -> bool {
        self.stage == Stage::Replaying || self.rows == Rows::Replayed
    }

    pub(super) fn mark_replayed(&mut self) {
        self.rows = Rows::Replayed;
    }

    pub(crate) fn is_detached(&self) -> bool {
        self.is_detached
    }

    pub(crate) fn detach(&mut self) {
        self.is_detached = true;
    }

    pub(crate) fn retry(&self) -> Option<&Retry> {
        self.retry.as_ref()
    }

    /// Whether its last failure needs a person.
    pub(crate) fn is_held(&self) -> bool {
        self.retry().is_some_and(|retry| retry.failure().holds())
    }

    pub(super) fn reschedule_retry(&mut self, when: RetryWhen) {
        if let Some(retry) = &mut self.retry {
            retry.reschedule(when);
        }
    }

    /// Backs off after a failed insert or replay.
    ///
    /// Sealed rows are kept through a short outage. Otherwise they are given up, so that a view
    /// which is stuck takes no memory and keeps no other view waiting.
    pub(super) fn fail(&mut self, now: Time, failure: Failure) {
        let needs_other_rows = matches!(
            failure.kind,
            FailureKind::TablesChanged | FailureKind::RowsRefused
        );
        let may_send_same_rows = !failure.holds() && !needs_other_rows;
        let retry = Retry::after(self.retry(), failure, now);
        let keeps_rows = self.rows == Rows::Sealed
            && may_send_same_rows
            && retry.failures_in_a_row() < FAILURES_IN_MEMORY;

        self.stage = Stage::BackingOff;
        self.retry = Some(retry);
        if !keeps_rows {
            self.rows = Rows::Absent;
            self.is_detached = true;
        }
    }

    /// Gives up a token that ClickHouse may have recorded without storing the rows.
    pub(super) fn rotate_token(&mut self, insert: usize, spent_generation: u8) {
        let next_generation = spent_generation.saturating_add(1);
        self.generations.raise(insert, next_generation);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::sync::Arc;

    use weirhouse_model::BlockId;

    use super::*;
    use crate::metadata::Manifest;

    fn sealed_insert() -> PendingInsert {
        let manifest = Manifest {
            id: BlockId(1),
            sealed_at: 0,
            ranges: Vec::new(),
            epochs: BTreeMap::new(),
            topic_ids: BTreeMap::new(),
        };
        PendingInsert::sealed(&OpenBlock {
            manifest: Arc::new(manifest),
            fingerprint: 1,
            generations: Generations::default(),
        })
    }

    #[test]
    fn rows_are_kept_through_a_short_outage_and_given_up_in_a_long_one() {
        let mut insert = sealed_insert();

        for _ in 1..FAILURES_IN_MEMORY {
            insert.fail(Time::ZERO, Failure::try_again("outage"));
        }
        assert!(insert.has_rows());
        assert!(!insert.is_detached());

        insert.fail(Time::ZERO, Failure::try_again("outage"));
        assert!(!insert.has_rows());
        assert!(insert.is_detached());
    }

    #[test]
    fn a_refused_insert_lets_the_other_views_go_on_and_is_not_held() {
        let mut insert = sealed_insert();
        let refusal = Failure {
            kind: FailureKind::RowsRefused,
            reason: "a constraint".into(),
        };

        insert.fail(Time::ZERO, refusal);

        assert!(insert.is_detached() && !insert.has_rows());
        assert!(!insert.is_held());
    }

    #[test]
    fn a_held_insert_gives_its_rows_up_at_once() {
        let mut insert = sealed_insert();

        insert.fail(Time::ZERO, Failure::needs_person("no such table"));

        assert!(insert.is_held());
        assert!(!insert.has_rows());
    }
}
