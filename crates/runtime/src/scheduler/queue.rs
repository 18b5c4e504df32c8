//! Decides which job runs next. It has no threads and reads no clock.
//!
//! A *place* is the right to run one turn. Places limit how many turns run at once, and the pool has
//! a thread for each that is in use.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use weirhouse_ledger::Time;

use super::FlowId;

/// A turn that takes longer makes its flow slow, until the flow has had a quick one.
const SLOW_TURN: Duration = Duration::from_millis(250);
/// The hard limit on running turns, for each worker. A turn that becomes slow frees its quick place
/// even if the slow places are full, so without it the threads could grow without bound.
const MOST_TURNS_FOR_EACH_WORKER: usize = 8;

struct Waiting<J> {
    job: J,
    since: Time,
}

struct FlowState<J> {
    waiting: VecDeque<Waiting<J>>,
    /// The worker time that it has had, on a scale that all flows share.
    served: Duration,
    last_turn_was_slow: bool,
}

/// One call of a job.
#[derive(Clone, Debug)]
pub struct Turn {
    id: u64,
    flow: FlowId,
    began: Time,
    waited: Duration,
}

impl Turn {
    /// The flow that the job belongs to.
    pub fn flow(&self) -> &FlowId {
        &self.flow
    }

    /// When the job was picked.
    pub fn began(&self) -> Time {
        self.began
    }

    /// How long the job had waited by then.
    pub fn waited(&self) -> Duration {
        self.waited
    }
}

/// Fair queueing, for jobs that cannot be interrupted.
///
/// The flow that has been served least goes next. A turn is charged once for each busy flow of its
/// stream, so a stream gets one share however many readers it has. A flow that was idle saves up
/// nothing.
///
/// One call of a plugin can take seconds. So quick flows and slow flows each have `workers` places,
/// and a flow whose turn goes on too long moves over to the slow ones, with all its turns. No flow
/// ever has more than `workers` turns, and slow flows keep no quick one waiting: the operating
/// system shares the cores.
pub struct JobQueue<J> {
    workers: usize,
    flows: BTreeMap<FlowId, FlowState<J>>,
    /// The flows that have a job waiting.
    ready: BTreeSet<FlowId>,
    running: Vec<Turn>,
    /// The highest `served` that a flow had when it was picked. A flow that gets a job is raised to it,
    /// so that idle time earns no credit.
    virtual_time: Duration,
    turns: u64,
}

impl<J> JobQueue<J> {
    /// An empty queue, with this many places for quick turns and as many for slow ones.
    pub fn new(workers: usize) -> Self {
        Self {
            workers,
            flows: BTreeMap::new(),
            ready: BTreeSet::new(),
            running: Vec::new(),
            virtual_time: Duration::ZERO,
            turns: 0,
        }
    }

    /// How many turns can run at once.
    fn most_turns(&self) -> usize {
        MOST_TURNS_FOR_EACH_WORKER * self.workers
    }

    /// The turns that have been picked and not finished.
    pub fn running(&self) -> &[Turn] {
        &self.running
    }

    /// Adds a job behind the flow's others.
    pub fn push(&mut self, now: Time, flow: &FlowId, job: J) {
        let new = || FlowState {
            waiting: VecDeque::new(),
            served: Duration::ZERO,
            last_turn_was_slow: false,
        };
        let state = self.flows.entry(flow.clone()).or_insert_with(new);
        state.served = state.served.max(self.virtual_time);
        state.waiting.push_back(Waiting { job, since: now });
        self.ready.insert(flow.clone());
    }

    /// Forgets a flow, and returns its waiting jobs.
    pub fn close(&mut self, flow: &FlowId) -> Vec<J> {
        self.ready.remove(flow);
        let Some(state) = self.flows.remove(flow) else {
            return Vec::new();
        };
        state
            .waiting
            .into_iter()
            .map(|waiting| waiting.job)
            .collect()
    }

    /// The job to run now, if there is one and a place for it.
    pub fn pick(&mut self, now: Time) -> Option<(Turn, J)> {
        let flow = self.next_flow(now)?.clone();
        let state = self.flows.get_mut(&flow)?;
        let Waiting { job, since } = state.waiting.pop_front()?;
        if state.waiting.is_empty() {
            self.ready.remove(&flow);
        }
        self.virtual_time = self.virtual_time.max(state.served);
        self.turns += 1;
        let turn = Turn {
            id: self.turns,
            flow,
            began: now,
            waited: now.saturating_sub(since),
        };
        self.running.push(turn.clone());
        Some((turn, job))
    }

    /// Whether [`JobQueue::pick`] would give a job.
    pub fn can_pick(&self, now: Time) -> bool {
        self.next_flow(now).is_some()
    }

    fn is_slow(&self, now: Time, flow: &FlowId) -> bool {
        let was_slow = self
            .flows
            .get(flow)
            .is_some_and(|state| state.last_turn_was_slow);
        let is_overdue = |turn: &Turn| turn.flow == *flow && now >= turn.began + SLOW_TURN;
        was_slow || self.running.iter().any(is_overdue)
    }

    /// The least served of the flows that have a job waiting and a free place of their kind, quick or
    /// slow.
    fn next_flow(&self, now: Time) -> Option<&FlowId> {
        if self.running.len() >= self.most_turns() {
            return None;
        }
        let slow_turns = self
            .running
            .iter()
            .filter(|turn| self.is_slow(now, &turn.flow))
            .count();
        let quick_turns = self.running.len() - slow_turns;
        let has_place = |flow: &&FlowId| {
            if self.is_slow(now, flow) {
                slow_turns < self.workers
            } else {
                quick_turns < self.workers
            }
        };
        self.ready
            .iter()
            .filter(has_place)
            .min_by_key(|flow| self.flows[*flow].served)
    }

    /// When a job that waits may get a place without any turn having ended.
    pub fn next_change(&self, now: Time) -> Option<Time> {
        if self.ready.is_empty() {
            return None;
        }
        let quick_turns = self
            .running
            .iter()
            .filter(|turn| !self.is_slow(now, &turn.flow));
        quick_turns.map(|turn| turn.began + SLOW_TURN).min()
    }

    /// Ends a turn. An `unfinished` job goes first in its flow, or is returned if the flow is closed.
    pub fn finish(&mut self, now: Time, turn: &Turn, unfinished: Option<J>) -> Option<J> {
        let running = self.running.iter().map(|other| &other.flow);
        let stream_flows = running
            .chain(&self.ready)
            .filter(|flow| flow.stream == turn.flow.stream);
        let busy_flows = stream_flows.collect::<BTreeSet<_>>().len() as u32;
        self.running.retain(|other| other.id != turn.id);
        let Some(state) = self.flows.get_mut(&turn.flow) else {
            return unfinished;
        };
        let took = now.saturating_sub(turn.began);
        state.served += took * busy_flows;
        state.last_turn_was_slow = took >= SLOW_TURN;
        if let Some(job) = unfinished {
            state.waiting.push_front(Waiting { job, since: now });
            self.ready.insert(turn.flow.clone());
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn flow(stream: &str, serial: u64) -> FlowId {
        FlowId {
            stream: stream.into(),
            serial,
        }
    }

    fn fill(queue: &mut JobQueue<()>, flow: &FlowId) {
        for _ in 0..1000 {
            queue.push(Time::ZERO, flow, ());
        }
    }

    #[test]
    fn streams_get_equal_time_whatever_their_jobs_cost_and_however_many_flows_they_have() {
        let mut queue = JobQueue::new(1);
        for flow in [
            flow("one", 0),
            flow("many", 1),
            flow("many", 2),
            flow("many", 3),
        ] {
            fill(&mut queue, &flow);
        }

        let mut now = Time::ZERO;
        let mut served_to_one = Duration::ZERO;
        while now < Duration::from_secs(2) {
            let (turn, ()) = queue.pick(now).unwrap();
            let is_one = &*turn.flow.stream == "one";
            let cost = Duration::from_millis(if is_one { 2 } else { 10 });
            if is_one {
                served_to_one += cost;
            }
            now += cost;
            queue.finish(now, &turn, None);
        }

        assert!(
            (950..=1050).contains(&served_to_one.as_millis()),
            "{served_to_one:?}"
        );
    }

    #[test]
    fn a_flow_alone_uses_every_worker_and_no_more() {
        let mut queue = JobQueue::new(2);
        fill(&mut queue, &flow("hot", 0));

        assert_eq!(std::iter::from_fn(|| queue.pick(Time::ZERO)).count(), 2);
        assert!(queue.pick(Duration::from_secs(60)).is_none());
    }

    #[test]
    fn a_flow_gets_no_third_place_while_only_one_of_its_turns_is_overdue() {
        let mut queue = JobQueue::new(2);
        fill(&mut queue, &flow("looping", 0));

        queue.pick(Time::ZERO).unwrap();
        queue.pick(SLOW_TURN / 2).unwrap();

        assert!(queue.pick(SLOW_TURN).is_none());
    }

    #[test]
    fn a_quick_job_gets_a_place_while_slow_ones_hold_every_worker() {
        let mut queue = JobQueue::new(2);
        fill(&mut queue, &flow("looping", 0));
        while queue.pick(Time::ZERO).is_some() {}

        queue.push(Time::ZERO, &flow("healthy", 1), ());

        assert!(queue.pick(Time::ZERO).is_none());
        assert_eq!(queue.next_change(Time::ZERO), Some(SLOW_TURN));
        assert_eq!(queue.pick(SLOW_TURN).unwrap().0.flow, flow("healthy", 1));
    }

    #[test]
    fn flows_that_are_known_to_be_slow_never_take_the_quick_places() {
        let mut queue = JobQueue::new(1);
        let mut now = Time::ZERO;
        for serial in 0..5 {
            queue.push(now, &flow("looping", serial), ());
            let (turn, ()) = queue.pick(now).unwrap();
            now += Duration::from_secs(2);
            queue.finish(now, &turn, None);
        }
        for serial in 0..5 {
            queue.push(now, &flow("looping", serial), ());
        }

        assert_eq!(std::iter::from_fn(|| queue.pick(now)).count(), 1);

        queue.push(now, &flow("healthy", 9), ());
        assert!(queue.pick(now).is_some());
    }
}
