//! Workers on the virtual clock. The real queue picks the jobs, and each turn takes the time that
//! its stream is given.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use weirhouse_runtime::Clock;
use weirhouse_runtime::scheduler::{FlowId, Job, JobQueue, JobState, Workers};
use weirhouse_runtime::telemetry::PoolMinute;

const USUAL_TURN: Duration = Duration::from_millis(1);

#[derive(Clone)]
pub(crate) struct ModelWorkers {
    queue: Arc<Mutex<JobQueue<Job>>>,
    /// By the stream's name.
    turn_times: Arc<BTreeMap<String, Duration>>,
    clock: Clock,
}

impl ModelWorkers {
    pub(crate) fn new(
        workers: usize,
        turn_times: BTreeMap<String, Duration>,
        clock: Clock,
    ) -> Self {
        Self {
            queue: Arc::new(Mutex::new(JobQueue::new(workers))),
            turn_times: Arc::new(turn_times),
            clock,
        }
    }

    fn start_turns(&self) {
        let mut queue = self.queue.lock().unwrap();
        while let Some((turn, mut job)) = queue.pick(self.clock.now()) {
            let workers = self.clone();
            tokio::spawn(async move {
                let turn_time = workers.turn_times.get(&*turn.flow().stream).copied();
                workers.clock.sleep(turn_time.unwrap_or(USUAL_TURN)).await;
                let unfinished = match job() {
                    JobState::Unfinished => Some(job),
                    JobState::Finished => None,
                };
                let now = workers.clock.now();
                let of_closed_flow = workers.queue.lock().unwrap().finish(now, &turn, unfinished);
                drop(of_closed_flow);
                workers.start_turns();
            });
        }
        if let Some(change_at) = queue.next_change(self.clock.now()) {
            let workers = self.clone();
            tokio::spawn(async move {
                workers.clock.sleep_until(change_at).await;
                if workers.queue.lock().unwrap().can_pick(workers.clock.now()) {
                    workers.start_turns();
                }
            });
        }
    }
}

impl Workers for ModelWorkers {
    fn submit(&self, flow: &FlowId, job: Job) {
        self.queue.lock().unwrap().push(self.clock.now(), flow, job);
        self.start_turns();
    }

    fn close(&self, flow: &FlowId) {
        let jobs = self.queue.lock().unwrap().close(flow);
        drop(jobs);
    }

    fn minutes(&self) -> Vec<PoolMinute> {
        Vec::new()
    }
}
