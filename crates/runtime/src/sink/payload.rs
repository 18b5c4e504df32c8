//! A view's inserts for one block: encoded once, and sent until they are acknowledged.

use std::sync::Arc;

use tokio::sync::Mutex;
use weirhouse_clickhouse::{Body, CheckedTarget, Error, ErrorKind};
use weirhouse_ledger::Generations;
use weirhouse_model::{Failure, FailureKind};
use weirhouse_transform::{Counts, Target};

use super::Sink;
use crate::budget::Reservation;
use crate::telemetry::{Notice, StepCounters};

/// One INSERT.
pub(super) struct Insert {
    body: Body,
    /// Without the generation.
    token: String,
    /// Whether a storage error may leave the token recorded in the table, and the rows not stored.
    spends_tokens: bool,
    target: Arc<CheckedTarget>,
    /// Set if it inserts dead letters.
    first_dead_letter: Option<Notice>,
    /// The generation under which the server took it. Locked while it is being sent.
    acknowledged: Mutex<Option<u8>>,
}

/// What a view's stored block held.
#[derive(Clone, Default)]
pub struct Receipt {
    /// What became of its messages and rows.
    pub counts: Counts,
    /// What the steps counted in making its rows.
    pub counters: StepCounters,
    /// The Kafka timestamp of its oldest message, in seconds.
    pub oldest_at: Option<f64>,
    /// The first of each insert of dead letters.
    pub letters: Vec<Notice>,
}

/// Why a view's block was not stored. Some of its inserts may have been.
#[derive(Debug, thiserror::Error)]
#[error("{failure}")]
pub struct InsertError {
    /// Tells the ledger whether and how to try again.
    pub failure: Failure,
    /// Whether the server ran out of memory, so that later blocks should be smaller.
    pub out_of_memory: bool,
    /// The connection broke under an insert whose table may then have recorded its token without
    /// its rows.
    pub cut_short: bool,
}

impl From<Failure> for InsertError {
    fn from(failure: Failure) -> Self {
        Self {
            failure,
            out_of_memory: false,
            cut_short: false,
        }
    }
}

/// All of one view's inserts for one block, with the memory that they hold.
pub struct Payload {
    /// [`Generations`] counts them by index: the shared dead letters, the view's own dead
    /// letters, and then its tables. One with no rows is `None`.
    inserts: Vec<Option<Arc<Insert>>>,
    receipt: Receipt,
    _reservation: Option<Reservation>,
}

impl Insert {
    pub(super) fn new(
        body: Body,
        token: String,
        target: &Target,
        first_dead_letter: Option<Notice>,
    ) -> Arc<Self> {
        Arc::new(Self {
            body,
            token,
            spends_tokens: target.spends_tokens,
            target: target.checked.clone(),
            first_dead_letter,
            acknowledged: Mutex::default(),
        })
    }

    /// Does nothing if it was acknowledged under this generation.
    async fn send(&self, sink: &dyn Sink, generation: u8) -> Result<(), Error> {
        let mut acknowledged = self.acknowledged.lock().await;
        if *acknowledged >= Some(generation) {
            return Ok(());
        }
        let token = format!("{}:{generation}", self.token);
        match sink.insert(&self.body, &token, &self.target).await {
            Err(error) if error.is_missing_table() && self.first_dead_letter.is_some() => {
                sink.create_dead_letter_table().await?;
                sink.insert(&self.body, &token, &self.target).await?;
            }
            result => result?,
        }
        *acknowledged = Some(generation);
        Ok(())
    }

    /// Says how the ledger is to retry. `index` is this insert's position in its payload.
    fn classify(&self, error: &Error, index: usize) -> InsertError {
        let kind = match error.kind() {
            ErrorKind::Storage if self.spends_tokens => FailureKind::TokenSpent { insert: index },
            ErrorKind::NeedsPerson => FailureKind::NeedsPerson,
            ErrorKind::TargetChanged => FailureKind::TablesChanged,
            _ => FailureKind::TryAgain,
        };
        let may_have_arrived = error.kind() == ErrorKind::Unreachable && !error.is_unsent();
        InsertError {
            failure: Failure {
                kind,
                reason: error.to_string(),
            },
            out_of_memory: error.kind() == ErrorKind::OutOfMemory,
            cut_short: self.spends_tokens && may_have_arrived,
        }
    }
}

impl Payload {
    /// `reservations` are those of the columns that the bodies have replaced.
    pub(super) fn new(
        inserts: Vec<Option<Arc<Insert>>>,
        mut receipt: Receipt,
        mut reservations: Vec<Reservation>,
    ) -> Self {
        receipt.letters = inserts
            .iter()
            .flatten()
            .filter_map(|insert| insert.first_dead_letter.clone())
            .collect();

        let mut reservation = reservations.pop();
        if let Some(kept) = &mut reservation {
            for other in reservations {
                kept.merge(other);
            }
            let body_bytes = inserts.iter().flatten().map(|insert| insert.body.bytes());
            kept.resize(body_bytes.sum());
        }
        Self {
            inserts,
            receipt,
            _reservation: reservation,
        }
    }

    /// Sends the dead letters and then the rows, skipping what an earlier attempt stored.
    pub async fn send(
        &self,
        sink: &dyn Sink,
        generations: &Generations,
    ) -> Result<Receipt, InsertError> {
        for (index, insert) in self.inserts.iter().enumerate() {
            if let Some(insert) = insert {
                let sent = insert.send(sink, generations.of(index)).await;
                sent.map_err(|error| insert.classify(&error, index))?;
            }
        }
        Ok(self.receipt.clone())
    }
}
