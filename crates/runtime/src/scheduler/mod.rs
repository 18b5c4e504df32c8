//! Runs all CPU-bound work on the workers, fairly between streams and between a stream's readers.
//!
//! - A *job* is a closure that a worker calls until it is finished.
//! - A *turn* is one such call. It cannot be interrupted, so a long job returns often.
//! - A *flow* is one queue of jobs, as in fair queueing. Each reader has one, and so do each replay and
//!   the encoding of each stream's blocks.

mod pool;
mod queue;
mod usage;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Context, Poll};

pub use pool::{STACK_BYTES, WorkerPool};
pub use queue::{JobQueue, Turn};
use tokio::sync::oneshot;
use weirhouse_model::Failure;

use crate::telemetry::PoolMinute;

/// What a [`Job`] says after each call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum JobState {
    /// It is to be called again, before its flow's later jobs.
    Unfinished,
    /// It is dropped.
    Finished,
}

/// Each call does a little of the work, so that other jobs can have a turn in between.
pub type Job = Box<dyn FnMut() -> JobState + Send>;

/// Names a [`Flow`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FlowId {
    /// The stream whose share of the workers it uses.
    pub stream: Arc<str>,
    /// No two flows of a process have the same.
    pub serial: u64,
}

/// Runs jobs. A real host has a [`WorkerPool`].
pub trait Workers: Send + Sync {
    /// Queues a job behind the flow's others. It never waits.
    fn submit(&self, flow: &FlowId, job: Job);
    /// Drops the flow's waiting jobs. It gets no more.
    fn close(&self, flow: &FlowId);
    /// How busy the workers were in the last 12 hours.
    fn minutes(&self) -> Vec<PoolMinute>;
}

/// Jobs that start in order, and take one share of the workers together. Dropping it drops those
/// that wait.
pub struct Flow {
    id: FlowId,
    workers: Arc<dyn Workers>,
}

impl Flow {
    /// A new flow, which shares this stream's part of the workers with its other flows.
    pub fn new(workers: Arc<dyn Workers>, stream: Arc<str>) -> Self {
        static NEXT_SERIAL: AtomicU64 = AtomicU64::new(0);
        Self {
            id: FlowId {
                stream,
                serial: NEXT_SERIAL.fetch_add(1, Ordering::Relaxed),
            },
            workers,
        }
    }

    /// Has a worker call `step` until it gives a result. Dropping the handle cancels the steps that
    /// are left.
    ///
    /// A panic in a step fails this job, and the worker goes on.
    pub fn run<T: Send + 'static>(
        &self,
        mut step: impl FnMut() -> Option<T> + Send + 'static,
    ) -> JobHandle<T> {
        let (sender, receiver) = oneshot::channel();
        let mut sender = Some(sender);
        let job = move || {
            let Some(waiting) = sender.take() else {
                return JobState::Finished;
            };
            if waiting.is_closed() {
                return JobState::Finished;
            }
            match catch_unwind(AssertUnwindSafe(&mut step)) {
                Ok(None) => {
                    sender = Some(waiting);
                    return JobState::Unfinished;
                }
                Ok(Some(result)) => _ = waiting.send(result),
                // The handle sees its sender go.
                Err(_) => {}
            }
            JobState::Finished
        };
        self.workers.submit(&self.id, Box::new(job));
        JobHandle(receiver)
    }

    /// As [`Flow::run`], for work that is done in one step.
    pub fn run_once<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> JobHandle<T> {
        let mut work = Some(work);
        self.run(move || work.take().map(|work| work()))
    }

    /// Has a worker drop a value that is costly to free.
    pub fn drop_on_worker(&self, value: impl Send + 'static) {
        let mut value = Some(value);
        let job = move || {
            drop(value.take());
            JobState::Finished
        };
        self.workers.submit(&self.id, Box::new(job));
    }
}

impl Drop for Flow {
    fn drop(&mut self) {
        self.workers.close(&self.id);
    }
}

/// Awaits a job's result. It gives a failure if the job panicked, or its flow was dropped.
pub struct JobHandle<T>(oneshot::Receiver<T>);

impl<T> Future for JobHandle<T> {
    type Output = Result<T, Failure>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        Pin::new(&mut self.0)
            .poll(context)
            .map_err(|_| Failure::internal_error())
    }
}
