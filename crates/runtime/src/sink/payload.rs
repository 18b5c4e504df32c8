//! A view's inserts for one block: encoded once, and sent until they are acknowledged.

use std::sync::Arc;

use tokio::sync::{Mutex, OnceCell};
use weirhouse_clickhouse::{Body, CheckedTarget, Error, ErrorKind};
use weirhouse_ledger::Generations;
use weirhouse_model::{Failure, FailureKind};
use weirhouse_transform::{Counts, Route, Target};

use super::Sink;
use super::precondition::Precondition;
use super::table_rows::{OWN_LETTERS_KEY, SHARED_LETTERS_KEY, key_of_output};
use crate::budget::Reservation;
use crate::telemetry::{Notice, StepCounters};

/// How often a routed view sends one table's rows again at once, before its block has failed.
///
/// A block that has failed a few times is read again, and then sends every table again. With a hundred tables and
/// a poor connection, it would never get through them all.
const RETRIES_AT_ONCE: usize = 3;

/// All of one view's inserts for one block. One with no dead letters is `None`.
pub(super) struct Inserts {
    /// The dead letters that all views share.
    pub shared_letters: Option<Arc<Insert>>,
    /// The view's own dead letters, but for those of rows that ClickHouse has refused.
    pub own_letters: Option<Arc<Insert>>,
    /// Those are found after the others have been sent, and so have a token of their own.
    pub refused_letters: Option<Arc<Insert>>,
    /// One for each table that has rows, with the key by which [`Generations`] counts it.
    pub tables: Vec<(usize, Arc<Insert>)>,
    /// How many outputs the view has.
    pub output_count: usize,
    pub preconditions: Vec<Precondition>,
    /// Whether they are what is left of a refused block. If ClickHouse refuses that too, the view is held.
    pub was_refused: bool,
}

impl Inserts {
    /// Each with its key.
    fn letters(&self) -> impl Iterator<Item = (usize, &Arc<Insert>)> {
        let refused_key = key_of_output(self.output_count);
        let letters = [
            (SHARED_LETTERS_KEY, &self.shared_letters),
            (OWN_LETTERS_KEY, &self.own_letters),
            (refused_key, &self.refused_letters),
        ];
        letters
            .into_iter()
            .filter_map(|(key, insert)| Some((key, insert.as_ref()?)))
    }

    /// Each with its key.
    fn rows(&self) -> impl Iterator<Item = (usize, &Arc<Insert>)> {
        self.tables.iter().map(|(key, insert)| (*key, insert))
    }

    fn bytes(&self) -> usize {
        let bodies = self
            .letters()
            .chain(self.rows())
            .map(|(_, insert)| insert.body.bytes());
        bodies
            .chain(self.preconditions.iter().map(Precondition::bytes))
            .sum()
    }
}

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
    /// Set if it inserts the rows of a routed view.
    route: Option<Arc<Route>>,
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
    /// How many of its rows ClickHouse refused.
    pub rows_refused: u64,
    /// The first of each insert of dead letters.
    pub letters: Vec<Notice>,
    /// As [`InsertError::cut_short`], for an insert that then succeeded at once.
    pub cut_short: bool,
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
    inserts: Inserts,
    /// Set once the preconditions have held, after which some table may have its rows.
    preconditions_held: OnceCell<()>,
    receipt: Receipt,
    _reservation: Option<Reservation>,
}

impl Insert {
    pub(super) fn new(body: Body, token: String, target: &Target) -> Self {
        Self {
            body,
            token,
            spends_tokens: target.spends_tokens,
            target: target.checked.clone(),
            first_dead_letter: None,
            route: None,
            acknowledged: Mutex::default(),
        }
    }

    /// The same, as an insert of dead letters.
    pub(super) fn of_dead_letters(self, first: Notice) -> Self {
        Self {
            first_dead_letter: Some(first),
            ..self
        }
    }

    pub(super) fn by_route(self, route: Option<Arc<Route>>) -> Self {
        Self { route, ..self }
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

    /// As [`Insert::send`], up to `retries` more times while the failure may pass by itself. Returns whether an
    /// attempt was [cut short](InsertError::cut_short).
    async fn send_with_retries(
        &self,
        sink: &dyn Sink,
        key: usize,
        generation: u8,
        mut retries: usize,
    ) -> Result<bool, InsertError> {
        let mut cut_short = false;
        while let Err(error) = self.send(sink, generation).await {
            let error = self.classify(&error, key);
            cut_short |= error.cut_short;
            if retries == 0 || error.failure.kind != FailureKind::TryAgain || error.out_of_memory {
                return Err(InsertError { cut_short, ..error });
            }
            retries -= 1;
        }
        Ok(cut_short)
    }

    /// Says how the ledger is to retry. `key` is this insert's in its payload.
    fn classify(&self, error: &Error, key: usize) -> InsertError {
        let is_of_rows = self.first_dead_letter.is_none();
        let kind = match error.kind() {
            _ if is_of_rows && error.refusal().is_some() => FailureKind::RowsRefused,
            ErrorKind::Storage if self.spends_tokens => FailureKind::TokenSpent { insert: key },
            ErrorKind::NeedsPerson => FailureKind::NeedsPerson,
            ErrorKind::TargetChanged => FailureKind::TablesChanged,
            _ => FailureKind::TryAgain,
        };
        if let Some(route) = &self.route
            && kind != FailureKind::TryAgain
        {
            route.mark_stale();
        }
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
        inserts: Inserts,
        mut receipt: Receipt,
        mut reservations: Vec<Reservation>,
    ) -> Self {
        receipt.letters = inserts
            .letters()
            .filter_map(|(_, insert)| insert.first_dead_letter.clone())
            .collect();

        let mut reservation = reservations.pop();
        if let Some(kept) = &mut reservation {
            for other in reservations {
                kept.merge(other);
            }
            kept.resize(inserts.bytes());
        }
        Self {
            inserts,
            preconditions_held: OnceCell::new(),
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
        let mut error = match self.send_all(sink, generations).await {
            Ok(cut_short) => {
                return Ok(Receipt {
                    cut_short,
                    ..self.receipt.clone()
                });
            }
            Err(error) => error,
        };
        if error.failure.kind == FailureKind::RowsRefused {
            error.failure = self.explain_refusal(error.failure);
        }
        Err(error)
    }

    /// Returns whether an insert was cut short on the way.
    async fn send_all(
        &self,
        sink: &dyn Sink,
        generations: &Generations,
    ) -> Result<bool, InsertError> {
        self.preconditions_held
            .get_or_try_init(|| self.ensure_preconditions(sink))
            .await?;

        let mut cut_short = false;
        for (key, insert) in self.inserts.letters().chain(self.inserts.rows()) {
            let is_one_of_many = insert.route.is_some() && self.inserts.tables.len() > 1;
            let retries = if is_one_of_many { RETRIES_AT_ONCE } else { 0 };
            match insert
                .send_with_retries(sink, key, generations.of(key), retries)
                .await
            {
                Ok(was_cut_short) => cut_short |= was_cut_short,
                Err(mut error) => {
                    error.cut_short |= cut_short;
                    return Err(error);
                }
            }
        }
        Ok(cut_short)
    }

    async fn ensure_preconditions(&self, sink: &dyn Sink) -> Result<(), Failure> {
        for precondition in &self.inserts.preconditions {
            if let Err(failure) = precondition.ensure(sink).await {
                if failure.kind != FailureKind::TryAgain {
                    self.mark_routes_stale();
                }
                return Err(failure);
            }
        }
        Ok(())
    }

    /// Has a routed view's tables read again, since they may have changed.
    fn mark_routes_stale(&self) {
        for (_, insert) in self.inserts.rows() {
            if let Some(route) = &insert.route {
                route.mark_stale();
            }
        }
    }

    fn explain_refusal(&self, refusal: Failure) -> Failure {
        if self.inserts.was_refused {
            return Failure::needs_person(format!(
                "{refusal}; no single row can be shown to cause that, so fix the view or its table, or run \
                 `weirhouse view skip`"
            ));
        }
        Failure {
            reason: format!("{refusal}; looking for the rows to set aside"),
            ..refusal
        }
    }
}
