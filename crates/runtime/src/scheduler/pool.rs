//! The worker threads. More are started while slow jobs hold those that there are.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use super::usage::Usage;
use super::{FlowId, Job, JobQueue, JobState, Turn, Workers};
use crate::Clock;
use crate::telemetry::PoolMinute;

/// The stack for a thread that decodes or runs plugins: a guest runs on it, and parsers recurse.
pub const STACK_BYTES: usize = 16 << 20;

struct State {
    queue: JobQueue<Job>,
    usage: Usage,
    threads: usize,
    /// Whether an idle thread will wake by itself when a turn has become slow.
    has_watcher: bool,
    is_stopping: bool,
}

struct Shared {
    state: Mutex<State>,
    changed: Condvar,
    clock: Clock,
}

/// The real [`Workers`]: threads that take their jobs from a [`JobQueue`].
pub struct WorkerPool {
    shared: Arc<Shared>,
    workers: usize,
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn start_thread(self: &Arc<Self>, state: &mut State) -> std::io::Result<()> {
        let shared = self.clone();
        std::thread::Builder::new()
            .name("worker".into())
            .stack_size(STACK_BYTES)
            .spawn(move || shared.work())?;
        state.threads += 1;
        Ok(())
    }

    /// Wakes or starts a thread if it could run a job, or should watch for a turn to become slow.
    fn wake_if_useful(self: &Arc<Self>, state: &mut State) {
        let now = self.clock.now();
        let needs_watcher = !state.has_watcher && state.queue.next_change(now).is_some();
        if !needs_watcher && !state.queue.can_pick(now) {
            return;
        }
        if state.threads > state.queue.running().len() {
            self.changed.notify_one();
        } else if let Err(error) = self.start_thread(state) {
            tracing::debug!(%error, "cannot start another worker, so jobs wait for those that run");
        }
    }

    /// Blocks until a job can run. Returns `None` once the pool is dropped.
    ///
    /// A turn that becomes slow frees a place, and nothing signals that. So while jobs wait, one idle
    /// thread, the *watcher*, sleeps with a timeout for that moment. The others sleep until they are
    /// notified.
    fn wait_for_job<'a>(
        self: &'a Arc<Self>,
        mut state: MutexGuard<'a, State>,
    ) -> Option<(Turn, Job)> {
        while !state.is_stopping {
            let now = self.clock.now();
            if let Some(picked) = state.queue.pick(now) {
                self.wake_if_useful(&mut state);
                return Some(picked);
            }
            match state.queue.next_change(now) {
                Some(deadline) if !state.has_watcher => {
                    state.has_watcher = true;
                    let waited = self.changed.wait_timeout(state, deadline - now);
                    (state, _) = waited.unwrap_or_else(PoisonError::into_inner);
                    state.has_watcher = false;
                }
                _ => {
                    state = self
                        .changed
                        .wait(state)
                        .unwrap_or_else(PoisonError::into_inner)
                }
            }
        }
        None
    }

    fn record(&self, usage: &mut Usage, turn: &Turn) {
        let ended = self.clock.time_of_day();
        let took = self.clock.now().saturating_sub(turn.began());
        usage.record(
            ended - took.as_secs_f64(),
            ended,
            turn.waited().as_secs_f64(),
        );
    }

    fn work(self: &Arc<Self>) {
        let mut state = self.lock();
        while let Some((turn, mut job)) = self.wait_for_job(state) {
            // A finished job is dropped in here too, since dropping what it holds could also panic.
            let call = AssertUnwindSafe(move || match job() {
                JobState::Unfinished => Some(job),
                JobState::Finished => None,
            });
            let unfinished = catch_unwind(call).unwrap_or(None);
            state = self.lock();
            self.record(&mut state.usage, &turn);
            if let Some(orphaned_job) = state.queue.finish(self.clock.now(), &turn, unfinished) {
                drop(state);
                drop(orphaned_job);
                state = self.lock();
            }
        }
    }
}

impl WorkerPool {
    /// Starts this many threads. They end when the pool is dropped.
    pub fn new(workers: usize, clock: Clock) -> std::io::Result<Self> {
        let state = State {
            queue: JobQueue::new(workers),
            threads: 0,
            usage: Usage::default(),
            has_watcher: false,
            is_stopping: false,
        };
        let pool = Self {
            shared: Arc::new(Shared {
                state: Mutex::new(state),
                changed: Condvar::new(),
                clock,
            }),
            workers,
        };
        for _ in 0..workers {
            pool.shared.start_thread(&mut pool.shared.lock())?;
        }
        Ok(pool)
    }
}

impl Workers for WorkerPool {
    fn submit(&self, flow: &FlowId, job: Job) {
        let mut state = self.shared.lock();
        state.queue.push(self.shared.clock.now(), flow, job);
        self.shared.wake_if_useful(&mut state);
    }

    fn close(&self, flow: &FlowId) {
        let jobs = self.shared.lock().queue.close(flow);
        // After the lock is released, since a job may hold much memory.
        drop(jobs);
    }

    fn minutes(&self) -> Vec<PoolMinute> {
        let state = self.shared.lock();
        let mut usage = state.usage.clone();
        for turn in state.queue.running() {
            self.shared.record(&mut usage, turn);
        }
        usage.minutes(self.shared.clock.time_of_day(), self.workers)
    }
}

impl Drop for WorkerPool {
    fn drop(&mut self) {
        self.shared.lock().is_stopping = true;
        self.shared.changed.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;
    use crate::scheduler::{Flow, JobHandle};

    fn one_worker() -> Arc<WorkerPool> {
        Arc::new(WorkerPool::new(1, Clock::system()).unwrap())
    }

    /// Starts a job that runs until the sender is dropped.
    fn block(flow: &Flow) -> (mpsc::Sender<()>, JobHandle<()>) {
        let (release, released) = mpsc::channel();
        let (start, started) = mpsc::channel();
        let handle = flow.run_once(move || {
            start.send(()).unwrap();
            released.recv().unwrap_err();
        });
        started.recv().unwrap();
        (release, handle)
    }

    #[tokio::test]
    async fn a_panic_fails_its_job_and_costs_no_worker() {
        let flow = Flow::new(one_worker(), "s".into());

        for _ in 0..5 {
            assert!(flow.run_once::<()>(|| panic!("a bug")).await.is_err());
        }

        assert_eq!(flow.run_once(|| 7).await.unwrap(), 7);
    }

    #[tokio::test]
    async fn jobs_that_do_not_return_stop_no_other_stream_and_count_as_busy() {
        let pool = one_worker();
        let stuck = ["a", "b", "c"].map(|stream| Flow::new(pool.clone(), stream.into()));
        let _running = stuck.each_ref().map(block);

        let minutes = pool.minutes();
        let healthy = Flow::new(pool, "healthy".into());
        let result = healthy.run_once(|| 7).await;

        assert!(minutes.iter().any(|minute| minute.busy_seconds > 0.0));
        assert_eq!(result.unwrap(), 7);
    }

    #[tokio::test]
    async fn a_job_whose_handle_is_dropped_never_runs() {
        let flow = Flow::new(one_worker(), "s".into());
        let (release, _handle) = block(&flow);
        let (ran, has_run) = mpsc::channel();

        drop(flow.run_once(move || ran.send(()).unwrap()));
        drop(release);
        flow.run_once(|| ()).await.unwrap();

        assert!(has_run.try_recv().is_err());
    }
}
