//! What a coordinator is told, and the tasks that tell it.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::JoinSet;
use tracing::Instrument;
use weirhouse_kafka::{Error, GroupEvent};
use weirhouse_ledger::{EditRequests, GroupOffsets, LaneId, LogCheck, LogQuestion};
use weirhouse_model::{BlockId, Failure, Start, TopicPartition, ViewName};

use super::goal::GoalReply;
use crate::prepare::Prepared;
use crate::reader::ReaderEvent;
use crate::replay::Replayed;
use crate::sink::{InsertError, Receipt};
use crate::telemetry::Observation;

pub(crate) enum Event {
    /// The group has something to say, or a task has ended with nothing to say.
    Wake,
    Stop,
    /// The monitor's periodic look at the stream's topics and partitions.
    Observed(Result<Observation, Error>),
    Goal(GoalReply),
    Reply(Reply),
    ForLedger(LedgerEvent),
}

/// Kafka's answer to the one request that the ledger has in flight.
pub(crate) enum Reply {
    LookedUp(Result<GroupOffsets, Error>),
    Committed(Result<(), Error>),
    /// The commit does not count, since its topics could not be shown to be those that were read.
    Unverified(Option<Error>),
}

/// The ledger may be told of these only while it has no request in flight.
pub(crate) enum LedgerEvent {
    Group(GroupEvent),
    Reader {
        views: Arc<[ViewName]>,
        event: ReaderEvent,
    },
    /// The offsets that `start` stands for, in those of `partitions` whose leader answered.
    Located {
        start: Start,
        partitions: Vec<TopicPartition>,
        offsets: BTreeMap<TopicPartition, i64>,
    },
    LogChecked {
        lane: LaneId,
        question: LogQuestion,
        result: Result<LogCheck, Failure>,
    },
    Replayed {
        block: BlockId,
        view: ViewName,
        result: Result<Box<Replayed>, Failure>,
    },
    Inserted {
        block: BlockId,
        view: ViewName,
        result: Result<Receipt, InsertError>,
    },
    /// A topic may have been deleted or recreated.
    TopicInDoubt,
    /// What operators ask for has changed.
    EditRequests(EditRequests),
    Reload {
        prepared: Arc<Prepared>,
        /// False if a change to the tables caused the reload.
        is_by_operator: bool,
    },
}

impl From<LedgerEvent> for Event {
    fn from(event: LedgerEvent) -> Self {
        Self::ForLedger(event)
    }
}

#[derive(Clone)]
pub(crate) struct EventSender(UnboundedSender<Event>);

impl EventSender {
    /// Does nothing once the coordinator has ended.
    pub(crate) fn send(&self, event: impl Into<Event>) {
        let _ = self.0.send(event.into());
    }
}

/// A coordinator's tasks, which are cancelled when it ends, and its queue of events.
pub(crate) struct Mailbox {
    sender: EventSender,
    receiver: UnboundedReceiver<Event>,
    tasks: JoinSet<Event>,
}

impl Mailbox {
    pub(crate) fn new() -> Self {
        let (sender, receiver) = unbounded_channel();
        Self {
            sender: EventSender(sender),
            receiver,
            tasks: JoinSet::new(),
        }
    }

    pub(crate) fn sender(&self) -> EventSender {
        self.sender.clone()
    }

    /// Its result arrives as an event.
    pub(super) fn spawn(&mut self, task: impl Future<Output = Event> + Send + 'static) {
        self.tasks.spawn(task.in_current_span());
    }

    /// Runs a task that has no result. Its end only wakes the coordinator.
    pub(super) fn spawn_quiet(&mut self, task: impl Future<Output = ()> + Send + 'static) {
        self.spawn(async {
            task.await;
            Event::Wake
        });
    }

    pub(super) fn try_next(&mut self) -> Option<Event> {
        match self.tasks.try_join_next() {
            Some(ended) => Some(result_of(ended)),
            None => self.receiver.try_recv().ok(),
        }
    }

    /// Cancelling it loses nothing.
    pub(super) async fn next(&mut self) -> Event {
        tokio::select! {
            biased;
            Some(ended) = self.tasks.join_next() => result_of(ended),
            Some(event) = self.receiver.recv() => event,
        }
    }
}

/// A panic in a task ends the coordinator too, which would otherwise wait for it for ever.
fn result_of(ended: Result<Event, tokio::task::JoinError>) -> Event {
    match ended {
        Ok(event) => event,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        Err(_cancelled) => Event::Wake,
    }
}
