//! The workers that do all CPU-bound work.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, PoisonError};

use crossbeam_channel::Sender;

use crate::Problem;
use crate::status::{PoolMinute, now, remember};

/// The stack for a thread that decodes or runs plugins: a guest runs on it, and parsers recurse.
pub const STACK_BYTES: usize = 16 << 20;

const MINUTES: usize = 12 * 60;

/// When it was queued, and the work.
type Job = (f64, Box<dyn FnOnce() + Send>);

pub(crate) struct Pool {
    jobs: Sender<Job>,
    minutes: Arc<Mutex<VecDeque<PoolMinute>>>,
}

fn work((queued, job): Job, minutes: &Mutex<VecDeque<PoolMinute>>) {
    let began = now();
    job();
    let (mut minutes, minute) = (
        minutes.lock().unwrap_or_else(PoisonError::into_inner),
        (now() / 60.0) as u64,
    );
    let mut sum = minutes
        .pop_back_if(|last| last.minute == minute)
        .unwrap_or(PoolMinute {
            minute,
            ..Default::default()
        });
    sum.jobs += 1;
    sum.busy_seconds += (now() - began).max(0.0);
    sum.wait_seconds += (began - queued).max(0.0);
    remember(&mut minutes, MINUTES, sum);
}

impl Pool {
    pub fn new(workers: usize) -> std::io::Result<Self> {
        let ((jobs, queue), minutes) = (crossbeam_channel::unbounded(), Arc::<Mutex<_>>::default());
        for _ in 0..workers {
            let (queue, minutes) = (queue.clone(), minutes.clone());
            std::thread::Builder::new()
                .name("worker".into())
                .stack_size(STACK_BYTES)
                .spawn(move || queue.iter().for_each(|job| work(job, &minutes)))?;
        }
        Ok(Self { jobs, minutes })
    }

    pub fn spawn(&self, job: impl FnOnce() + Send + 'static) {
        // The workers stop only when this sender goes.
        let _ = self.jobs.send((now(), Box::new(job)));
    }

    pub fn minutes(&self) -> Vec<PoolMinute> {
        let (minutes, this) = (
            self.minutes.lock().unwrap_or_else(PoisonError::into_inner),
            (now() / 60.0) as u64,
        );
        minutes
            .iter()
            .filter(|each| each.minute + MINUTES as u64 > this)
            .copied()
            .collect()
    }
}

/// Turns a bug of ours into a held view, rather than a batch that never comes back.
pub(crate) fn guarded<T>(work: impl FnOnce() -> T) -> Result<T, Problem> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|_| {
        Problem::new(
            &[],
            "an internal error, which the log shows; please report it",
        )
    })
}
