//! Cuts chunks into slices, has the workers run them, and gives the results in order.
//!
//! A chunk is consecutive messages of one partition, as the fetcher delivers them. A slice is as many
//! of those as are expected to fit one memory reservation once they are rows.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use weirhouse_decode::{SchemaError, SchemaKey};
use weirhouse_ledger::Time;
use weirhouse_model::{Failure, TopicPartition, ViewName};
use weirhouse_registry::Registry;
use weirhouse_sandbox::RowFailurePolicy;
use weirhouse_transform::{Batch, Pace, Program, RefusedRows, Slice, TableNeeds, TransformError};

use super::job::{SliceJob, SliceResult};
use super::{SlowViews, Throttle};
use crate::Host;
use crate::budget::{Account, Reservation};
use crate::fetcher::Chunk;
use crate::routing::meet_needs;
use crate::scheduler::{Flow, JobHandle};
use crate::sink::Rows;

/// What the messages are run through.
#[derive(Clone)]
pub(crate) struct Work {
    pub program: Arc<Program>,
    pub registry: Option<Arc<Registry>>,
}

/// The next messages of a partition, run through the views.
pub(crate) type Processed = weirhouse_ledger::Batch<Option<Rows>>;

/// A partition cannot go on, for one view or for all.
pub(crate) struct ReadFailure {
    pub view: Option<ViewName>,
    pub failure: Failure,
}

impl From<Failure> for ReadFailure {
    fn from(failure: Failure) -> Self {
        Self {
            view: None,
            failure,
        }
    }
}

impl From<TransformError> for ReadFailure {
    fn from(error: TransformError) -> Self {
        match error {
            TransformError::View { view, cause } => Self {
                view: Some(view),
                failure: Failure::needs_person(cause),
            },
            TransformError::MustRunAlone { view } => Self {
                view: Some(view),
                failure: Failure::try_again(
                    "one message gives so many rows that the view reads it on its own",
                ),
            },
            TransformError::Schema(_)
            | TransformError::Tables(_)
            | TransformError::Held(_)
            | TransformError::StreamStep(_)
            | TransformError::Selection(_) => Failure::needs_person(error).into(),
        }
    }
}

pub(crate) struct SliceOutcome {
    pub partition: TopicPartition,
    /// After a failure, nothing more of the partition is given.
    pub result: Result<Processed, ReadFailure>,
}

/// A chunk, from this message on. A failure of the fetcher waits in line in the same way.
struct Pending {
    partition: TopicPartition,
    chunk: Result<Arc<Chunk>, Failure>,
    next_message: usize,
    /// In a replay, the rows of the chunk that ClickHouse refuses.
    refused_rows: Arc<RefusedRows>,
}

impl Pending {
    fn has_same_chunk_as(&self, other: &Self) -> bool {
        match (&self.chunk, &other.chunk) {
            (Ok(chunk), Ok(other_chunk)) => Arc::ptr_eq(chunk, other_chunk),
            _ => false,
        }
    }
}

/// What came of asking for a schema or for tables, for a partition that waits.
struct RequestOutcome {
    partition: TopicPartition,
    result: Result<(), ReadFailure>,
}

struct Running {
    pending: Pending,
    /// `None` for a failure, or a chunk with no messages.
    job: Option<(Slice, JobHandle<SliceResult>)>,
}

/// Slices are started in order and run side by side, so one hot partition can use every worker.
///
/// A slice may come back short or not at all, when it overflows its memory or needs a schema or tables. Its
/// partition's later slices are then cancelled and cut again. That keeps an invariant: memory is
/// reserved in the order in which rows are given, so a slice never waits for memory that only a
/// later one could free.
pub(crate) struct SliceQueue {
    host: Arc<Host>,
    work: Work,
    row_failure_policy: RowFailurePolicy,
    account: Account,
    /// Its queue of jobs for the workers.
    flow: Flow,
    /// Learns how many messages fit in a slice.
    pace: Pace,
    slow_views: Arc<SlowViews>,
    throttle: Option<Throttle>,
    pending: VecDeque<Pending>,
    running: VecDeque<Running>,
    /// The partitions that wait for the registry or for tables, and the requests that they wait for.
    waiting: BTreeSet<TopicPartition>,
    requests: FuturesUnordered<BoxFuture<'static, RequestOutcome>>,
}

/// Why no more slices can be started now. With `Memory`, the account has no room for that slice of
/// `pending[index]`.
enum Blocked {
    /// There are no more, or the workers have enough.
    Nothing,
    Memory {
        index: usize,
        slice: Slice,
    },
    /// The throttle allows no slice before this time.
    Until(Time),
}

impl SliceQueue {
    pub(crate) fn new(
        host: Arc<Host>,
        work: Work,
        row_failure_policy: RowFailurePolicy,
        account: Account,
        slow_views: Arc<SlowViews>,
        throttle: Option<Throttle>,
    ) -> Self {
        Self {
            flow: Flow::new(host.services().workers.clone(), work.program.stream.clone()),
            pace: Pace::new(work.program.views.len(), host.config().message_limit()),
            host,
            work,
            row_failure_policy,
            account,
            slow_views,
            throttle,
            pending: VecDeque::new(),
            running: VecDeque::new(),
            waiting: BTreeSet::new(),
            requests: FuturesUnordered::new(),
        }
    }

    /// For the slices that start from now on.
    pub(crate) fn set_work(&mut self, work: Work) {
        self.work = work;
    }

    pub(crate) fn push(&mut self, partition: TopicPartition, chunk: Result<Chunk, Failure>) {
        self.push_with_refused_rows(partition, chunk, Arc::default());
    }

    /// As [`SliceQueue::push`], where these of the chunk's rows are to become dead letters.
    pub(crate) fn push_with_refused_rows(
        &mut self,
        partition: TopicPartition,
        chunk: Result<Chunk, Failure>,
        refused_rows: Arc<RefusedRows>,
    ) {
        self.pending.push_back(Pending {
            partition,
            chunk: chunk.map(Arc::new),
            next_message: 0,
            refused_rows,
        });
    }

    /// Drops all that it has of a partition, and cancels its jobs.
    pub(crate) fn remove(&mut self, partition: TopicPartition) {
        self.pending
            .retain(|pending| pending.partition != partition);
        self.running
            .retain(|running| running.pending.partition != partition);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.pending.is_empty() && self.running.is_empty()
    }

    /// Starts as many slices as it can, and returns the outcome of the oldest.
    ///
    /// It waits for memory only while no slice is running, and calls `on_shortage` first. Cancelling it
    /// loses nothing: a slice leaves `running` only after its job has been awaited.
    pub(crate) async fn next(&mut self, on_shortage: impl Fn()) -> SliceOutcome {
        loop {
            let blocked = self.start_slices();
            if let Some(oldest) = self.running.front_mut() {
                let result = match &mut oldest.job {
                    Some((_, job)) => Some(job.await),
                    None => None,
                };
                if let Some(oldest) = self.running.pop_front()
                    && let Some(outcome) = self.finish(oldest, result)
                {
                    return outcome;
                }
            } else if let Some(outcome) = self.wait_until_unblocked(blocked, &on_shortage).await {
                return outcome;
            }
            while let Some(Some(answer)) = self.requests.next().now_or_never() {
                if let Some(outcome) = self.finish_request(answer) {
                    return outcome;
                }
            }
        }
    }

    async fn wait_until_unblocked(
        &mut self,
        blocked: Blocked,
        on_shortage: &impl Fn(),
    ) -> Option<SliceOutcome> {
        match blocked {
            Blocked::Memory { index, slice } => {
                on_shortage();
                let reservation = self.account.reserve_rows(slice.limit.bytes).await;
                self.start(index, Some((slice, reservation)));
            }
            Blocked::Until(time) => self.host.clock().sleep_until(time).await,
            Blocked::Nothing => match self.requests.next().await {
                Some(answer) => return self.finish_request(answer),
                None => std::future::pending().await,
            },
        }
        None
    }

    /// Starts slices in order until something blocks it, passing over partitions that wait for a
    /// schema or for tables.
    fn start_slices(&mut self) -> Blocked {
        // Enough that no worker waits while the oldest slice is handed on.
        let most_running = 2 * self.host.config().workers + 2;
        while self.running.len() < most_running {
            let is_ready = |pending: &Pending| !self.waiting.contains(&pending.partition);
            let Some(index) = self.pending.iter().position(is_ready) else {
                break;
            };
            let Some(slice) = self.next_slice(&self.pending[index]) else {
                self.start(index, None);
                continue;
            };
            if let Some(throttle) = &self.throttle
                && throttle.next_at() > self.host.clock().now()
            {
                return Blocked::Until(throttle.next_at());
            }
            match self.account.try_reserve_rows(slice.limit.bytes) {
                Some(reservation) => self.start(index, Some((slice, reservation))),
                None => return Blocked::Memory { index, slice },
            }
        }
        Blocked::Nothing
    }

    /// `None` if there is nothing for a worker to do.
    fn next_slice(&self, pending: &Pending) -> Option<Slice> {
        let messages = &pending.chunk.as_ref().ok()?.messages;
        let most = self
            .throttle
            .as_ref()
            .map_or(messages.len(), Throttle::slice_messages);
        let indexes = pending.next_message..messages.len().min(pending.next_message + most);
        if indexes.is_empty() {
            return None;
        }
        let usual_bytes = self.host.budget().usual_slice_bytes();
        Some(self.pace.next_slice(messages, indexes, usual_bytes))
    }

    /// Moves the beginning of a pending chunk over to the running slices.
    fn start(&mut self, index: usize, reserved: Option<(Slice, Reservation)>) {
        let Some(pending) = self.pending.remove(index) else {
            return;
        };
        let Some((slice, reservation)) = reserved else {
            self.running.push_back(Running { pending, job: None });
            return;
        };
        let Ok(chunk) = &pending.chunk else {
            self.running.push_back(Running { pending, job: None });
            return;
        };

        if slice.indexes.end < chunk.messages.len() {
            let rest = Pending {
                partition: pending.partition,
                chunk: Ok(chunk.clone()),
                next_message: slice.indexes.end,
                refused_rows: pending.refused_rows.clone(),
            };
            self.pending.insert(index, rest);
        }
        let clock = self.host.clock();
        if let Some(throttle) = &mut self.throttle {
            throttle.record(clock.now(), slice.indexes.len());
        }

        let mut batch = Batch::new(
            chunk.partition,
            chunk.messages.clone(),
            self.row_failure_policy,
        );
        batch.refused_rows = pending.refused_rows.clone();
        let mut job = SliceJob::new(
            self.work.program.clone(),
            batch,
            slice.clone(),
            reservation,
            self.slow_views.clone(),
            clock,
        );
        let handle = self.flow.run(move || job.take_turn());
        self.running.push_back(Running {
            pending,
            job: Some((slice, handle)),
        });
    }

    /// Turns the oldest slice's result into an outcome. Returns `None` if it overflowed or needs a
    /// schema or tables, and has been queued to run again.
    fn finish(
        &mut self,
        running: Running,
        result: Option<Result<SliceResult, Failure>>,
    ) -> Option<SliceOutcome> {
        let partition = running.pending.partition;
        let refused_rows = running.pending.refused_rows;
        let chunk = match running.pending.chunk {
            Ok(chunk) => chunk,
            Err(failure) => return Some(self.fail(partition, failure.into())),
        };
        let Some(((slice, _), result)) = running.job.zip(result) else {
            let passed = Processed {
                end: chunk.end,
                messages: 0,
                bytes: 0,
                epoch: None,
                arrived_at: chunk.since,
                output: None,
            };
            return Some(SliceOutcome {
                partition,
                result: Ok(passed),
            });
        };

        let failure = match result {
            Ok(SliceResult::Rows(rows)) => {
                return Some(SliceOutcome {
                    partition,
                    result: Ok(self.accept(chunk, refused_rows, &slice, rows)),
                });
            }
            Ok(SliceResult::OutOfRoom) => {
                self.pace
                    .record_overflow(&chunk.messages, &slice.indexes, slice.limit.bytes);
                self.run_again_from(chunk, refused_rows, slice.indexes.start);
                return None;
            }
            Ok(SliceResult::Failed(TransformError::Schema(SchemaError::Pending(key)))) => {
                self.fetch_schema(partition, key);
                self.run_again_from(chunk, refused_rows, slice.indexes.start);
                return None;
            }
            Ok(SliceResult::Failed(TransformError::Tables(needs))) => {
                self.request_tables(partition, *needs);
                self.run_again_from(chunk, refused_rows, slice.indexes.start);
                return None;
            }
            Ok(SliceResult::Failed(error)) => error.into(),
            Err(failure) => failure.into(),
        };
        Some(self.fail(partition, failure))
    }

    /// Makes the ledger's batch of a slice's rows. If they cover only the start of the slice, the rest
    /// is queued to run again.
    fn accept(
        &mut self,
        chunk: Arc<Chunk>,
        refused_rows: Arc<RefusedRows>,
        slice: &Slice,
        rows: Rows,
    ) -> Processed {
        let messages = &chunk.messages;
        let done = slice.indexes.start..rows.output.end;
        let needed_bytes = rows.reservation.bytes().max(rows.output.peak_bytes);
        self.pace.record_success(messages, &done, needed_bytes);
        let processed = Processed {
            end: if done.end == messages.len() {
                chunk.end
            } else {
                messages.get(done.end).offset
            },
            messages: done.len(),
            epoch: chunk.epoch,
            bytes: messages
                .bytes_of(done.clone())
                .max(rows.reservation.bytes()),
            arrived_at: chunk.since,
            output: Some(rows),
        };
        if done.end < slice.indexes.end {
            self.pace
                .record_overflow(messages, &slice.indexes, slice.limit.bytes);
            self.run_again_from(chunk, refused_rows, done.end);
        } else if done.end == messages.len() && messages.borrows_any() {
            // Freeing librdkafka's messages is costly, so it is kept off the async threads.
            self.flow.drop_on_worker(chunk);
        }
        processed
    }

    /// Cancels the partition's running slices, and puts its messages from this one on back in line.
    fn run_again_from(
        &mut self,
        chunk: Arc<Chunk>,
        refused_rows: Arc<RefusedRows>,
        next_message: usize,
    ) {
        let partition = chunk.partition;
        let mut again = vec![Pending {
            partition,
            chunk: Ok(chunk),
            next_message,
            refused_rows,
        }];
        for running in std::mem::take(&mut self.running) {
            if running.pending.partition == partition {
                again.push(running.pending);
            } else {
                self.running.push_back(running);
            }
        }
        for pending in std::mem::take(&mut self.pending) {
            if pending.partition == partition {
                again.push(pending);
            } else {
                self.pending.push_back(pending);
            }
        }

        // The first entry of each chunk covers all the rest of it.
        again.dedup_by(|later, earlier| later.has_same_chunk_as(earlier));
        for pending in again.into_iter().rev() {
            self.pending.push_front(pending);
        }
    }

    fn fetch_schema(&mut self, partition: TopicPartition, key: SchemaKey) {
        self.waiting.insert(partition);
        let registry = self.work.registry.clone();
        let fetch = async move {
            let registry = registry.ok_or_else(Failure::internal_error)?;
            Ok(registry.fetch(key).await.map_err(Failure::try_again)?)
        };
        let outcome = fetch.map(move |result| RequestOutcome { partition, result });
        self.requests.push(outcome.boxed());
    }

    /// It takes many queries, so it is a task of its own, which goes on while this queue waits for something else.
    fn request_tables(&mut self, partition: TopicPartition, needs: TableNeeds) {
        self.waiting.insert(partition);
        let host = self.host.clone();
        let program = self.work.program.clone();
        let view = needs.view.clone();
        let task = tokio::spawn(async move { meet_needs(&host, &program, &needs).await });

        let outcome = task.map(move |joined| {
            let result = match joined {
                Ok(result) => result.map_err(Failure::from),
                Err(_panic) => Err(Failure::internal_error()),
            };
            let view = Some(view);
            RequestOutcome {
                partition,
                result: result.map_err(|failure| ReadFailure { view, failure }),
            }
        });
        self.requests.push(outcome.boxed());
    }

    fn finish_request(&mut self, outcome: RequestOutcome) -> Option<SliceOutcome> {
        self.waiting.remove(&outcome.partition);
        match outcome.result {
            Ok(()) => None,
            Err(failure) => Some(self.fail(outcome.partition, failure)),
        }
    }

    fn fail(&mut self, partition: TopicPartition, failure: ReadFailure) -> SliceOutcome {
        self.remove(partition);
        SliceOutcome {
            partition,
            result: Err(failure),
        }
    }
}
