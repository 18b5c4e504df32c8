//! Reads the lanes of one set of views, and has their batches run.
//!
//! Each reader has its own queues of fetched messages, its own account in the memory budget, and its
//! own share of the workers. So a set of views that is slow or stuck holds back no other.
//!
//! A lane is the views that read one partition together from one offset. The reader gets each lane's
//! messages in *chunks* from its `Feed`, which is its connection to the fetcher. Its `SliceQueue` has
//! the workers turn them into rows, which it reports to the coordinator in offset order.

mod job;
mod slices;
mod slow_views;
mod throttle;

use std::collections::BTreeMap;
use std::time::Duration;

pub(crate) use slices::{Processed, ReadFailure, SliceOutcome, SliceQueue, Work};
pub(crate) use slow_views::SlowViews;
pub use throttle::Throttle;
use tokio::sync::mpsc::UnboundedReceiver;
use weirhouse_ledger::LaneId;
use weirhouse_model::TopicPartition;

use crate::fetcher::Feed;

pub(crate) enum ReaderCommand {
    Start {
        lane: LaneId,
        from: i64,
        /// The offset that it must not read past, or `fetcher::NO_LIMIT`.
        limit: i64,
        /// How long a few fetched messages may wait for more, to make a larger batch.
        linger: Duration,
    },
    SetLimit {
        lane: LaneId,
        limit: i64,
    },
    Stop(LaneId),
    SetWork(Work),
    /// Fetch no more, finish the batches that are queued here, and report [`ReaderEvent::Drained`].
    Drain,
}

pub(crate) enum ReaderEvent {
    Batch {
        lane: LaneId,
        batch: Processed,
    },
    Failed {
        lane: LaneId,
        failure: ReadFailure,
    },
    /// It is about to wait for memory.
    MemoryShortage,
    Drained,
}

pub(crate) struct Reader<Report> {
    feed: Feed,
    slices: SliceQueue,
    lanes: BTreeMap<TopicPartition, LaneId>,
    is_draining: bool,
    report: Report,
}

impl<Report: Fn(ReaderEvent)> Reader<Report> {
    pub(crate) fn new(feed: Feed, slices: SliceQueue, report: Report) -> Self {
        Self {
            feed,
            slices,
            lanes: BTreeMap::new(),
            is_draining: false,
            report,
        }
    }

    /// Runs until it is drained, or its commands end.
    pub(crate) async fn run(mut self, mut commands: UnboundedReceiver<ReaderCommand>) {
        while !(self.is_draining && self.slices.is_empty()) {
            let report_shortage = || (self.report)(ReaderEvent::MemoryShortage);
            tokio::select! {
                // Commands go first, so that a stopped lane does no more work. Finished slices go
                // before new messages, so that memory is freed before more is taken.
                biased;
                command = commands.recv() => match command {
                    Some(command) => self.carry_out(command),
                    None => return,
                },
                outcome = self.slices.next(report_shortage) => self.hand_on(outcome),
                delivery = self.feed.next() => self.slices.push(delivery.partition, delivery.chunk),
            }
        }
        (self.report)(ReaderEvent::Drained);
    }

    fn carry_out(&mut self, command: ReaderCommand) {
        match command {
            ReaderCommand::Start {
                lane,
                from,
                limit,
                linger,
            } => {
                self.slices.remove(lane.partition);
                self.lanes.insert(lane.partition, lane);
                self.feed.start(lane.partition, from, limit, linger);
            }
            ReaderCommand::SetLimit { lane, limit } => self.feed.set_limit(lane.partition, limit),
            ReaderCommand::Stop(lane) => {
                // A lane that has failed is gone already, and its partition may have a new one.
                if self.lanes.get(&lane.partition) == Some(&lane) {
                    self.stop(lane.partition);
                }
            }
            ReaderCommand::SetWork(work) => self.slices.set_work(work),
            ReaderCommand::Drain => {
                self.is_draining = true;
                for partition in self.lanes.keys() {
                    self.feed.stop(*partition);
                }
            }
        }
    }

    fn stop(&mut self, partition: TopicPartition) {
        self.lanes.remove(&partition);
        self.feed.stop(partition);
        self.slices.remove(partition);
    }

    fn hand_on(&mut self, outcome: SliceOutcome) {
        let Some(&lane) = self.lanes.get(&outcome.partition) else {
            return;
        };
        match outcome.result {
            Ok(batch) => (self.report)(ReaderEvent::Batch { lane, batch }),
            Err(failure) => {
                self.stop(lane.partition);
                (self.report)(ReaderEvent::Failed { lane, failure });
            }
        }
    }
}
