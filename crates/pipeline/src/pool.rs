//! The workers that do all CPU-bound work.

use std::panic::{AssertUnwindSafe, catch_unwind};

use crossbeam_channel::Sender;

use crate::Problem;

/// The stack for a thread that decodes or runs plugins: a guest runs on it, and parsers recurse.
pub const STACK_BYTES: usize = 16 << 20;

pub(crate) struct Pool(Sender<Box<dyn FnOnce() + Send>>);

impl Pool {
    pub fn new(workers: usize) -> std::io::Result<Self> {
        let (jobs, queue) = crossbeam_channel::unbounded::<Box<dyn FnOnce() + Send>>();
        for _ in 0..workers {
            let queue = queue.clone();
            std::thread::Builder::new()
                .name("worker".into())
                .stack_size(STACK_BYTES)
                .spawn(move || queue.iter().for_each(|job| job()))?;
        }
        Ok(Self(jobs))
    }

    pub fn spawn(&self, job: impl FnOnce() + Send + 'static) {
        // The workers stop only when this sender goes.
        let _ = self.0.send(Box::new(job));
    }
}

/// Turns a bug of ours into a held view, rather than a batch that never comes back.
pub(crate) fn guarded<T>(work: impl FnOnce() -> T) -> Result<T, Problem> {
    catch_unwind(AssertUnwindSafe(work))
        .map_err(|_| Problem::new(&[], "an internal error, which the log shows; please report it"))
}
