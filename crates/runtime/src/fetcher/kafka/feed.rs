//! The fetcher's side of one feed: its partitions, and its queue on each client that reads some of
//! them.
//!
//! Messages go from a client's `FetchQueue`, which is in librdkafka, to their partition's
//! `PartitionQueue`, which collects them into chunks. The feed's memory account limits how many are
//! taken. A *turn* here is permission to read a backlog, as the `turn` module explains.

use std::collections::BTreeMap;

use tokio::sync::mpsc::UnboundedSender;
use weirhouse_kafka::{
    FetchQueue, Fetched, LARGEST_FETCH, MESSAGE_OVERHEAD, Record, RecordStorage, Waker,
};
use weirhouse_ledger::Time;
use weirhouse_model::TopicPartition;

use super::clients::{ClientId, Clients};
use super::partition::PartitionQueue;
use super::probe::ProbeStart;
use super::sizes::{FetchPlan, FetchSizes};
use super::turn::BacklogTurn;
use crate::budget::Account;
use crate::fetcher::{Delivery, FeedKind, Subscription};

/// The assumed size of a message, until some have come.
const FIRST_MESSAGE_BYTES: usize = 16 << 10;
/// What a copied message takes besides its key and its value.
const COPY_OVERHEAD: usize = 80;

/// One partition of the feed.
struct Entry {
    queue: PartitionQueue,
    placement: Option<Placement>,
    /// Since when it has had its client, or has been without one.
    since: Time,
}

/// A partition of a feed, as placement sees it.
pub(super) struct PartitionProgress {
    pub partition: TopicPartition,
    pub since: Time,
    pub next_offset: i64,
    pub is_at_end: bool,
}

/// Where a partition is to be fetched.
#[derive(Clone, Copy)]
pub(super) struct Placement {
    pub client: ClientId,
    /// What the client was chosen by.
    pub plan: FetchPlan,
}

/// A chunk that was delivered. It counts towards the next measurement of its topic's compression.
pub(super) struct Delivered {
    pub sample: ProbeStart,
    pub bytes: usize,
}

/// What one call took from a librdkafka queue.
#[derive(Default)]
struct Taken {
    /// The partitions that may have received something.
    partitions: Vec<TopicPartition>,
    bytes: usize,
}

pub(super) struct FeedState {
    kind: FeedKind,
    account: Account,
    deliveries: UnboundedSender<Delivery>,
    /// Wakes the fetcher's thread.
    waker: Waker,
    partitions: BTreeMap<TopicPartition, Entry>,
    queues: BTreeMap<ClientId, FetchQueue>,
    /// The partition of the last message.
    last_partition: Option<TopicPartition>,
    average_message_bytes: usize,
    /// No chunk is due before this.
    flush_at: Option<Time>,
    /// Since when it has had messages in its queues and no room to take them.
    blocked_since: Option<Time>,
    turn: BacklogTurn,
    /// It was made to give up its clients, and gets no turn until the messages that it has taken are
    /// processed.
    is_suspended: bool,
    /// Some partition may be without a client.
    needs_clients: bool,
    delivered: Vec<Delivered>,
}

impl FeedState {
    pub(super) fn new(
        kind: FeedKind,
        account: Account,
        deliveries: UnboundedSender<Delivery>,
        waker: Waker,
    ) -> Self {
        Self {
            kind,
            account,
            deliveries,
            waker,
            partitions: BTreeMap::new(),
            queues: BTreeMap::new(),
            last_partition: None,
            average_message_bytes: FIRST_MESSAGE_BYTES,
            flush_at: None,
            blocked_since: None,
            turn: BacklogTurn::NotNeeded,
            is_suspended: false,
            needs_clients: false,
            delivered: Vec::new(),
        }
    }

    pub(super) fn subscribe(
        &mut self,
        now: Time,
        subscription: Subscription,
        message_limit: usize,
        clients: &mut Clients,
    ) {
        self.unsubscribe(now, subscription.partition, clients);
        let queue = PartitionQueue::new(subscription, self.account.clone(), message_limit);
        let entry = Entry {
            queue,
            placement: None,
            since: now,
        };
        self.partitions.insert(subscription.partition, entry);
        if self.turn == BacklogTurn::NotNeeded {
            self.turn = BacklogTurn::Waiting { since: now };
        }
        self.needs_clients = true;
    }

    pub(super) fn unsubscribe(
        &mut self,
        now: Time,
        partition: TopicPartition,
        clients: &mut Clients,
    ) {
        self.release_client(now, partition, clients);
        self.partitions.remove(&partition);
    }

    pub(super) fn set_limit(
        &mut self,
        now: Time,
        partition: TopicPartition,
        limit: i64,
        clients: &mut Clients,
    ) {
        let Some(entry) = self.partitions.get_mut(&partition) else {
            return;
        };
        entry.queue.set_limit(limit);
        self.needs_clients |= entry.placement.is_none();
        if !entry.queue.wants_messages() {
            entry.queue.flush();
            self.after_receiving(now, partition, clients);
        }
    }

    pub(super) fn kind(&self) -> FeedKind {
        self.kind
    }

    pub(super) fn partition_count(&self) -> usize {
        self.partitions.len()
    }

    /// Whether Kafka may have more for it than it has taken.
    pub(super) fn is_behind(&self) -> bool {
        let is_behind = |entry: &Entry| entry.queue.wants_messages() && !entry.queue.is_at_end();
        self.blocked_since.is_some() || self.partitions.values().any(is_behind)
    }

    /// About what librdkafka holds for it.
    pub(super) fn queued_bytes(&self) -> usize {
        let messages: usize = self.queues.values().map(FetchQueue::len).sum();
        messages * (self.average_message_bytes + MESSAGE_OVERHEAD)
    }

    pub(super) fn uses_client(&self, client: ClientId) -> bool {
        self.queues.contains_key(&client)
    }

    pub(super) fn blocked_since(&self) -> Option<Time> {
        self.blocked_since
    }

    pub(super) fn flush_at(&self) -> Option<Time> {
        self.flush_at
    }

    pub(super) fn take_delivered(&mut self) -> Vec<Delivered> {
        std::mem::take(&mut self.delivered)
    }

    pub(super) fn needs_clients(&self) -> bool {
        self.needs_clients
    }

    pub(super) fn is_waiting_for_turn(&self) -> bool {
        matches!(self.turn, BacklogTurn::Waiting { .. })
    }

    /// Gives up its turn if it has caught up. Returns `None` if it waits for one and could not use
    /// it yet.
    pub(super) fn review_turn(&mut self) -> Option<BacklogTurn> {
        match self.turn {
            BacklogTurn::Reading { .. } if !self.is_behind() => self.turn = BacklogTurn::NotNeeded,
            BacklogTurn::Waiting { .. } if self.is_suspended && self.account.holds_messages() => {
                return None;
            }
            _ => {}
        }
        Some(self.turn)
    }

    pub(super) fn begin_turn(&mut self, now: Time) {
        self.turn = BacklogTurn::Reading { since: now };
        self.is_suspended = false;
    }

    /// The partitions that are to be read now and have no client. It also updates `needs_clients`.
    pub(super) fn partitions_without_client(&mut self) -> Vec<PartitionProgress> {
        if self.is_waiting_for_turn() {
            return Vec::new();
        }
        let waiting = self
            .partitions
            .iter()
            .filter(|(_, entry)| entry.placement.is_none() && entry.queue.wants_messages());
        let waiting: Vec<_> = waiting
            .map(|(partition, entry)| entry.progress(*partition))
            .collect();
        self.needs_clients = !waiting.is_empty();
        waiting
    }

    /// The partition, if a client of this size is reading it for this feed.
    pub(super) fn partition_on(
        &self,
        partition: TopicPartition,
        fetch_bytes: usize,
    ) -> Option<PartitionProgress> {
        let entry = self.partitions.get(&partition)?;
        if entry.client()?.fetch_bytes != fetch_bytes {
            return None;
        }
        Some(entry.progress(partition))
    }

    /// Starts fetching a partition on the chosen client, or fails its subscription. `partition_count`
    /// is about how many partitions the client will read, if it is new.
    pub(super) fn start_on(
        &mut self,
        now: Time,
        partition: TopicPartition,
        placement: Placement,
        partition_count: usize,
        clients: &mut Clients,
    ) {
        let id = placement.client;
        let Some(entry) = self.partitions.get_mut(&partition) else {
            return;
        };
        let started = match clients.open(now, id, partition_count) {
            Ok(client) => {
                let new_queue = || client.new_queue(self.waker.clone());
                let queue = self.queues.entry(id).or_insert_with(new_queue);
                client.start(partition, entry.queue.fetch_offset(), queue)
            }
            Err(error) => Err(error),
        };
        match started {
            Ok(()) => {
                entry.queue.note_started();
                entry.placement = Some(placement);
                entry.since = now;
            }
            Err(error) => {
                entry.queue.fail(&error);
                self.after_receiving(now, partition, clients);
            }
        }
    }

    /// Stops fetching a partition. It keeps its offset, and goes on from there when it next has a
    /// client.
    pub(super) fn release_client(
        &mut self,
        now: Time,
        partition: TopicPartition,
        clients: &mut Clients,
    ) {
        if let Some(entry) = self.partitions.get_mut(&partition)
            && let Some(placement) = entry.placement.take()
        {
            clients.stop(placement.client, partition);
            entry.since = now;
            self.needs_clients = true;
        }
    }

    pub(super) fn release_clients(&mut self, now: Time, clients: &mut Clients) {
        let partitions: Vec<TopicPartition> = self.partitions.keys().copied().collect();
        for partition in partitions {
            self.release_client(now, partition, clients);
        }
        self.drop_unused_queues();
    }

    /// Releases the clients that were chosen for another fetch size, or another split, than their
    /// topic now has.
    pub(super) fn follow_sizes(&mut self, now: Time, sizes: &FetchSizes, clients: &mut Clients) {
        let mut misplaced = Vec::new();
        for (partition, entry) in &self.partitions {
            if let Some(placement) = entry.placement
                && placement.plan != sizes.plan(self.kind, partition.topic)
            {
                misplaced.push(*partition);
            }
        }
        for partition in misplaced {
            self.release_client(now, partition, clients);
        }
        self.drop_unused_queues();
    }

    /// Frees what librdkafka has fetched ahead for it, and has it wait for its next turn.
    pub(super) fn suspend(&mut self, now: Time, clients: &mut Clients) {
        self.release_clients(now, clients);
        self.turn = BacklogTurn::Waiting { since: now };
        self.is_suspended = true;
        self.needs_clients = true;
    }

    pub(super) fn drop_unused_queues(&mut self) {
        self.queues.retain(|id, _| {
            self.partitions
                .values()
                .any(|entry| entry.client() == Some(*id))
        });
        if self.queues.is_empty() {
            self.blocked_since = None;
        }
    }

    /// Takes at most one batch of messages from each of its queues, if the account has room.
    /// Returns whether any came.
    pub(super) fn take_messages(&mut self, now: Time, clients: &mut Clients) -> bool {
        let filled = self.queues.iter().filter(|(_, queue)| !queue.is_empty());
        let filled: Vec<ClientId> = filled.map(|(id, _)| *id).collect();
        let mut took_any = false;
        for id in filled {
            // This reservation only says how much to take, and is dropped afterwards. Each partition
            // counts what it really keeps.
            let Some(room) = self.account.try_reserve_messages(&self.waker) else {
                if self.blocked_since.is_none() {
                    self.blocked_since = Some(now);
                    // Chunks that linger may be what fills the account.
                    self.flush(now, Time::MAX, clients);
                }
                return took_any;
            };
            self.blocked_since = None;
            took_any = true;
            self.fill_room(now, id, room.bytes(), clients);
        }
        took_any
    }

    /// Takes messages from one queue until they fill half of `room_bytes`, or none are left. Their size
    /// is known only once they are taken, so one take may fall far short.
    fn fill_room(&mut self, now: Time, id: ClientId, room_bytes: usize, clients: &mut Clients) {
        let mut taken_bytes = 0;
        while taken_bytes < room_bytes / 2 {
            let taken = self.take_from(now, id, room_bytes - taken_bytes);
            for partition in taken.partitions {
                self.after_receiving(now, partition, clients);
            }
            if taken.bytes == 0 {
                return;
            }
            taken_bytes += taken.bytes;
        }
    }

    /// Takes about as many messages from one queue as fit in this many bytes, and at least one.
    ///
    /// While it runs, the entry of `last_partition` is out of the map, in `current`, which saves a
    /// lookup for each message. What comes for a partition that is no longer on this client is dropped.
    fn take_from(&mut self, now: Time, id: ClientId, room_bytes: usize) -> Taken {
        let Some(queue) = self.queues.get(&id) else {
            return Taken::default();
        };
        let most = (room_bytes / self.average_message_bytes).max(1);

        let mut touched = Vec::from_iter(self.last_partition);
        // Messages come in long runs of one partition, so its entry is kept at hand.
        let mut current = self
            .last_partition
            .and_then(|partition| self.partitions.remove(&partition));
        let mut count = 0;
        let mut bytes = 0;
        // Borrowed messages keep some of their neighbours alive, which are not counted. Only a feed
        // with room for the largest fetches can afford that.
        let storage = if id.fetch_bytes == LARGEST_FETCH {
            RecordStorage::BorrowLongRuns
        } else {
            RecordStorage::Copy
        };

        queue.take(most, storage, |partition, fetched| {
            if self.last_partition != Some(partition) {
                if let Some((last_partition, mut entry)) = self.last_partition.zip(current.take()) {
                    entry.queue.end_run();
                    self.partitions.insert(last_partition, entry);
                }
                current = self.partitions.remove(&partition);
                self.last_partition = Some(partition);
                touched.push(partition);
            }
            if let Fetched::Record(record) = &fetched {
                count += 1;
                bytes += bytes_in_memory(record);
            }
            if let Some(entry) = &mut current
                && entry.client() == Some(id)
            {
                entry.queue.receive(now, fetched);
            }
        });

        self.partitions.extend(self.last_partition.zip(current));
        if let Some(average) = bytes.checked_div(count) {
            self.average_message_bytes = average;
        }
        Taken {
            partitions: touched,
            bytes,
        }
    }

    /// Sends on what a partition has finished, and stops its client if it wants no more from there.
    fn after_receiving(&mut self, now: Time, partition: TopicPartition, clients: &mut Clients) {
        let Some(entry) = self.partitions.get_mut(&partition) else {
            return;
        };
        entry.queue.record_memory();
        self.flush_at = earlier_of(self.flush_at, entry.queue.deadline());
        for delivery in entry.queue.take_deliveries() {
            if let Ok(chunk) = &delivery.chunk
                && !chunk.messages.is_empty()
            {
                let sample = ProbeStart {
                    partition,
                    offset: chunk.messages.get(0).offset,
                };
                self.delivered.push(Delivered {
                    sample,
                    bytes: chunk.messages.bytes().max(chunk.messages.len()),
                });
            }
            // If the feed has been dropped, its Close command is on its way.
            let _ = self.deliveries.send(delivery);
        }
        if entry.queue.must_stop() {
            self.release_client(now, partition, clients);
        }
    }

    /// Delivers the chunks that are due by this time.
    pub(super) fn flush(&mut self, now: Time, due_by: Time, clients: &mut Clients) {
        if self.flush_at.is_none_or(|flush_at| flush_at > due_by) {
            return;
        }
        self.flush_at = None;
        let mut flushed = Vec::new();
        for (partition, entry) in &mut self.partitions {
            match entry.queue.deadline() {
                Some(deadline) if deadline <= due_by => {
                    entry.queue.flush();
                    flushed.push(*partition);
                }
                deadline => self.flush_at = earlier_of(self.flush_at, deadline),
            }
        }
        for partition in flushed {
            self.after_receiving(now, partition, clients);
        }
    }
}

#[inline(always)]
fn bytes_in_memory(record: &Record<'_>) -> usize {
    let overhead = if record.is_to_be_borrowed() {
        MESSAGE_OVERHEAD
    } else {
        COPY_OVERHEAD
    };
    record.size() + overhead
}

fn earlier_of(first: Option<Time>, second: Option<Time>) -> Option<Time> {
    [first, second].into_iter().flatten().min()
}

impl Entry {
    fn client(&self) -> Option<ClientId> {
        Some(self.placement?.client)
    }

    fn progress(&self, partition: TopicPartition) -> PartitionProgress {
        PartitionProgress {
            partition,
            since: self.since,
            next_offset: self.queue.next_offset(),
            is_at_end: self.queue.is_at_end(),
        }
    }
}
