//! Gives each lane to the reader of its set of views.
//!
//! A lane is the views that read one partition together from one offset. The ledger starts and stops
//! lanes. All lanes with the same views share one reader task.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use weirhouse_ledger::{LaneId, Time};
use weirhouse_model::{TopicPartition, ViewName};
use weirhouse_sandbox::RowFailurePolicy;

use super::StreamLedger;
use super::event::{LedgerEvent, Mailbox};
use crate::Host;
use crate::budget::Account;
use crate::fetcher::{Feed, FeedKind, NO_LIMIT};
use crate::prepare::Prepared;
use crate::reader::{Reader, ReaderCommand, SliceQueue, SlowViews, Throttle, Work};
use crate::telemetry::StreamTelemetry;

/// How long a reader that no lane uses is kept, with what it has learnt, for one that may come.
const IDLE_READER_KEPT: Duration = Duration::from_secs(30);

type Views = Arc<[ViewName]>;

struct ReaderHandle {
    commands: UnboundedSender<ReaderCommand>,
    account: Account,
    lane_count: usize,
    last_used: Time,
}

impl ReaderHandle {
    /// Does nothing once the reader has drained.
    fn send(&self, command: ReaderCommand) {
        let _ = self.commands.send(command);
    }
}

struct Lane {
    views: Views,
    /// The end of its last batch.
    read_to: i64,
    /// What its reader was last told, or `None` until it has been started.
    limit: Option<i64>,
}

pub(super) struct Readers {
    host: Arc<Host>,
    telemetry: Arc<StreamTelemetry>,
    slow_views: Arc<SlowViews>,
    /// The most messages a second, for each reader.
    rate: Option<u32>,
    readers: BTreeMap<Views, ReaderHandle>,
    lanes: BTreeMap<LaneId, Lane>,
}

fn work_for(prepared: &Prepared, views: &[ViewName]) -> Work {
    Work {
        program: Arc::new(prepared.program.only(views)),
        registry: prepared.registry.clone(),
    }
}

impl Readers {
    pub(super) fn new(host: Arc<Host>, telemetry: Arc<StreamTelemetry>, rate: Option<u32>) -> Self {
        Self {
            host,
            telemetry,
            slow_views: Arc::default(),
            rate,
            readers: BTreeMap::new(),
            lanes: BTreeMap::new(),
        }
    }

    /// Adds a lane, and spawns a reader for its views if they have none. Reading begins at the next
    /// `apply_limits`.
    pub(super) fn add_lane(
        &mut self,
        id: LaneId,
        from: i64,
        views: Views,
        prepared: &Prepared,
        mailbox: &mut Mailbox,
    ) {
        if !self.readers.contains_key(&views) {
            let reader = self.spawn_reader(&views, prepared, mailbox);
            self.readers.insert(views.clone(), reader);
        }
        if let Some(reader) = self.readers.get_mut(&views) {
            reader.lane_count += 1;
        }
        let lane = Lane {
            views,
            read_to: from,
            limit: None,
        };
        self.lanes.insert(id, lane);
    }

    fn spawn_reader(
        &self,
        views: &Views,
        prepared: &Prepared,
        mailbox: &mut Mailbox,
    ) -> ReaderHandle {
        let account = self
            .host
            .budget()
            .open_account(self.telemetry.buffered_bytes());
        let fetcher = self.host.services().fetcher.clone();
        let feed = Feed::open(fetcher, FeedKind::Bulk, account.clone());
        let slices = SliceQueue::new(
            self.host.clone(),
            work_for(prepared, views),
            RowFailurePolicy::HoldIfMostFail,
            account.clone(),
            self.slow_views.clone(),
            self.rate.map(Throttle::new),
        );
        let events = mailbox.sender();
        let views = views.clone();
        let report = move |event| {
            events.send(LedgerEvent::Reader {
                views: views.clone(),
                event,
            })
        };
        let (commands, receiver) = unbounded_channel();
        mailbox.spawn_quiet(Reader::new(feed, slices, report).run(receiver));
        ReaderHandle {
            commands,
            account,
            lane_count: 0,
            last_used: self.host.clock().now(),
        }
    }

    pub(super) fn remove_lane(&mut self, id: LaneId) {
        if let Some(lane) = self.lanes.remove(&id)
            && let Some(reader) = self.readers.get_mut(&lane.views)
        {
            reader.send(ReaderCommand::Stop(id));
            reader.lane_count -= 1;
            reader.last_used = self.host.clock().now();
        }
    }

    /// Tells the readers where each lane must now stop, and starts the new lanes.
    ///
    /// A lane's limit is the start of the lane ahead, which it joins there, or the end of a backfill.
    pub(super) fn apply_limits(&mut self, ledger: &StreamLedger, linger: Duration) {
        for (&id, lane) in &mut self.lanes {
            let limit = ledger.limit(id).unwrap_or(NO_LIMIT);
            let command = match lane.limit.replace(limit) {
                None => ReaderCommand::Start {
                    lane: id,
                    from: lane.read_to,
                    limit,
                    linger,
                },
                Some(before) if before != limit => ReaderCommand::SetLimit { lane: id, limit },
                Some(_) => continue,
            };
            if let Some(reader) = self.readers.get(&lane.views) {
                reader.send(command);
            }
        }
    }

    /// Returns whether the lane is still being read.
    pub(super) fn record_batch(&mut self, id: LaneId, end: i64) -> bool {
        let Some(lane) = self.lanes.get_mut(&id) else {
            return false;
        };
        lane.read_to = end;
        true
    }

    pub(super) fn have_read_to(&self, ends: &BTreeMap<TopicPartition, i64>) -> bool {
        self.lanes.iter().all(|(id, lane)| {
            ends.get(&id.partition)
                .is_none_or(|end| lane.read_to >= *end)
        })
    }

    pub(super) fn set_program(&self, prepared: &Prepared) {
        for (views, reader) in &self.readers {
            reader.send(ReaderCommand::SetWork(work_for(prepared, views)));
        }
    }

    /// Tells the ledger which views are slow, and which must seal what they hold to free memory.
    pub(super) fn report_pressure(
        &self,
        now: Time,
        prepared: &Prepared,
        ledger: &mut StreamLedger,
    ) {
        for view in &prepared.program.views {
            ledger.handle_slow_view(&view.name, self.slow_views.is_slow(now, &view.name));
        }
        let is_exhausted = self.host.budget().is_exhausted();
        for (views, reader) in &self.readers {
            if is_exhausted || reader.account.is_waiting() {
                ledger.handle_memory_shortage(views);
            }
        }
    }

    pub(super) fn drop_idle(&mut self, now: Time) {
        self.readers
            .retain(|_, reader| reader.lane_count > 0 || now < reader.last_used + IDLE_READER_KEPT);
    }

    pub(super) fn drain(&self) {
        for reader in self.readers.values() {
            reader.send(ReaderCommand::Drain);
        }
    }

    pub(super) fn record_drained(&mut self, views: &Views) {
        self.readers.remove(views);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.readers.is_empty()
    }
}
