//! One subscription: where it has got to, and the chunk that is being filled.
//!
//! A chunk is delivered when it is full, reaches the subscription's limit, meets a new leader epoch, or
//! has waited for its linger time. A *run* is messages of this partition that librdkafka gives in a
//! row, with no other partition's between them. The end of a long run also ends the chunk.

use std::sync::Arc;

use weirhouse_kafka::{Collector, Error, Fetched, Record};
use weirhouse_ledger::Time;
use weirhouse_model::{Failure, FailureKind, LeaderEpoch, TopicPartition};
use weirhouse_transform::Batch;

use super::bad_batch::EndSearch;
use crate::budget::{Account, Reservation};
use crate::fetcher::{Chunk, Delivery, Subscription};

/// After this many bytes in a row, a partition is likely to go on for a whole batch, and is given
/// the room for one.
const LONG_RUN_BYTES: usize = 128 << 10;
/// The message that fills a batch usually ends within this much after its limit.
const LAST_MESSAGE_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Reading,
    /// What its client has fetched ahead must be dropped, and fetched again.
    MustRefetch,
    Failed,
}

/// Collects one subscription's messages into chunks. Invariant: each offset from the subscription's
/// start up to `next` is in a chunk or holds no message, so any client can resume at `next`.
pub(super) struct PartitionQueue {
    subscription: Subscription,
    account: Account,
    message_limit: usize,
    state: State,
    /// The offset after the last one that was taken.
    next: i64,
    is_at_end: bool,
    messages: Collector,
    /// The leader epoch of all of `messages`.
    epoch: Option<LeaderEpoch>,
    reservation: Reservation,
    /// When the oldest of what is not yet delivered arrived.
    since: Option<Time>,
    has_delivered: bool,
    /// The bytes of the present run.
    run_bytes: usize,
    /// The last record batch that did not decompress, and was fetched again.
    refetched_batch: Option<i64>,
    /// While the offsets from `next` on belong to a record batch that failed twice.
    end_search: Option<EndSearch>,
    deliveries: Vec<Delivery>,
}

fn read_failure(error: &Error, partition: TopicPartition, offset: i64) -> Failure {
    if error.is_out_of_range() {
        let reason = format!(
            "offset {offset} is not in partition {}: retention has removed it, or the log was cut. \
             To go on without those messages, run `weirhouse view skip`",
            partition.index
        );
        return Failure {
            kind: FailureKind::OutOfRange,
            reason,
        };
    }
    if error.needs_person() {
        Failure::needs_person(error)
    } else {
        Failure::try_again(error)
    }
}

impl PartitionQueue {
    pub(super) fn new(subscription: Subscription, account: Account, message_limit: usize) -> Self {
        Self {
            subscription,
            reservation: account.empty_messages_reservation(),
            account,
            message_limit,
            state: State::Reading,
            next: subscription.from,
            is_at_end: false,
            messages: Collector::default(),
            epoch: None,
            since: None,
            has_delivered: false,
            run_bytes: 0,
            refetched_batch: None,
            end_search: None,
            deliveries: Vec::new(),
        }
    }

    pub(super) fn next_offset(&self) -> i64 {
        self.next
    }

    /// Where a client must start.
    pub(super) fn fetch_offset(&self) -> i64 {
        self.end_search.as_ref().map_or(self.next, EndSearch::trial)
    }

    /// Whether the last that came from Kafka was the partition's end.
    pub(super) fn is_at_end(&self) -> bool {
        self.is_at_end
    }

    pub(super) fn wants_messages(&self) -> bool {
        self.state != State::Failed && self.next < self.subscription.limit
    }

    /// Whether its client must stop, for good or to start again from [`PartitionQueue::fetch_offset`].
    pub(super) fn must_stop(&self) -> bool {
        self.state != State::Reading || !self.wants_messages()
    }

    /// A client has started at [`PartitionQueue::fetch_offset`].
    pub(super) fn note_started(&mut self) {
        self.state = State::Reading;
        self.is_at_end = false;
    }

    /// Its client must have been stopped if it had reached the old limit.
    pub(super) fn set_limit(&mut self, limit: i64) {
        self.subscription.limit = limit;
    }

    /// When the chunk that is being filled must be delivered. The first is not kept waiting.
    pub(super) fn deadline(&self) -> Option<Time> {
        let since = self.since?;
        Some(if self.has_delivered {
            since + self.subscription.linger
        } else {
            since
        })
    }

    pub(super) fn take_deliveries(&mut self) -> Vec<Delivery> {
        std::mem::take(&mut self.deliveries)
    }

    /// Takes one message, end of partition or error from the client, and delivers the chunk if it is
    /// complete.
    #[inline(always)]
    pub(super) fn receive(&mut self, now: Time, fetched: Fetched<'_>) {
        if self.must_stop() {
            return;
        }
        match fetched {
            _ if self.end_search.is_some() => self.search_for_end(now, fetched),
            Fetched::Record(record) => self.receive_record(now, record),
            Fetched::End(offset) => {
                self.is_at_end = true;
                self.pass_to(now, offset);
            }
            Fetched::NotDecompressed(offset) => self.receive_bad_batch(now, offset),
            Fetched::Failed(error) => self.fail(&error),
        }
        if !self.wants_messages()
            || self.messages.so_far().len() >= Batch::MAX_MESSAGES
            || self.messages.so_far().bytes() >= Batch::MAX_BYTES
        {
            self.deliver();
        }
    }

    #[inline(always)]
    fn receive_record(&mut self, now: Time, record: Record<'_>) {
        let offset = record.offset();
        if offset < self.next {
            return;
        }
        self.is_at_end = false;
        self.pass_to(now, offset);
        if offset >= self.subscription.limit {
            return;
        }
        let epoch = record.leader_epoch();
        if epoch != self.epoch && !self.messages.so_far().is_empty() {
            self.deliver();
        }
        self.epoch = epoch;
        if record.size() > self.message_limit {
            let reason = format!(
                "it does not fit the memory budget: it has {} bytes, and the most for one message is {}; \
                 split it at the producer, or raise `host.memory`",
                record.size(),
                self.message_limit
            );
            self.messages
                .push_unread(offset, record.timestamp(), reason);
        } else {
            let is_copying = !record.is_to_be_borrowed() && !self.messages.so_far().borrows_any();
            if is_copying
                && self.run_bytes >= LONG_RUN_BYTES
                && self.messages.so_far().footprint() < Batch::MAX_BYTES
            {
                self.messages
                    .reserve(Batch::MAX_MESSAGES, Batch::MAX_BYTES + LAST_MESSAGE_BYTES);
            }
            self.run_bytes += record.size();
            self.messages.push(record);
        }
        self.next = offset + 1;
        self.since.get_or_insert(now);
    }

    /// Moves `next` up to this offset, or to the limit. The offsets in between have nothing to deliver,
    /// as after compaction or a transaction marker.
    #[inline]
    fn pass_to(&mut self, now: Time, offset: i64) {
        let offset = offset.min(self.subscription.limit);
        // Even an empty first chunk tells the ledger that the partition can be read.
        if offset > self.next || !self.has_delivered {
            self.next = self.next.max(offset);
            self.since.get_or_insert(now);
        }
    }

    /// Handles a record batch that did not decompress. It may have been damaged on the way, so it is
    /// fetched again. Only after a second failure does the search for its end begin.
    fn receive_bad_batch(&mut self, now: Time, offset: i64) {
        if offset > self.next {
            self.pass_to(now, offset);
        }
        if self.refetched_batch == Some(offset) {
            self.end_search = Some(EndSearch::new(offset, self.next));
        }
        self.refetched_batch = Some(offset);
        self.state = State::MustRefetch;
    }

    /// Takes the first result of a fetch as the outcome of one trial of the `EndSearch`, and has the
    /// client restart. Once the record batch's end is known, one unread message stands for all of it,
    /// and becomes a dead letter.
    fn search_for_end(&mut self, now: Time, fetched: Fetched<'_>) {
        let failed_batch = match fetched {
            Fetched::NotDecompressed(base_offset) => Some(base_offset),
            Fetched::Failed(error) if !error.is_out_of_range() => return self.fail(&error),
            Fetched::Record(_) | Fetched::End(_) | Fetched::Failed(_) => None,
        };
        self.state = State::MustRefetch;
        let Some(search) = &mut self.end_search else {
            return;
        };
        let Some(end) = search.record(failed_batch) else {
            return;
        };
        self.end_search = None;
        let reason = format!(
            "the record batch at offsets {} to {} cannot be read: it is damaged, or it \
             decompresses to more than fits the memory budget; split its messages at the \
             producer, or raise `host.memory`",
            self.next,
            end - 1
        );
        self.messages.push_unread(self.next, None, reason);
        self.pass_to(now, end);
    }

    /// What came before the failure is delivered first.
    pub(super) fn fail(&mut self, error: &Error) {
        self.deliver();
        self.state = State::Failed;
        let failure = read_failure(error, self.subscription.partition, self.next);
        self.push_delivery(Err(failure));
    }

    /// Counts what the chunk has grown to against the account.
    pub(super) fn record_memory(&mut self) {
        self.reservation.resize(self.messages.so_far().footprint());
    }

    /// Called when another partition's messages come. Delivers the chunk early if it holds room for a
    /// whole batch or borrows librdkafka's memory, since this partition's next run may be far off.
    pub(super) fn end_run(&mut self) {
        if self.run_bytes >= LONG_RUN_BYTES || self.messages.so_far().borrows_any() {
            self.deliver();
        }
        self.run_bytes = 0;
    }

    /// Delivers a chunk that has waited long enough for more.
    pub(super) fn flush(&mut self) {
        self.deliver();
        self.run_bytes = 0;
    }

    fn deliver(&mut self) {
        let Some(since) = self.since.take() else {
            return;
        };
        self.has_delivered = true;
        self.record_memory();
        let chunk = Chunk {
            partition: self.subscription.partition,
            messages: Arc::new(std::mem::take(&mut self.messages).finish()),
            epoch: self.epoch.take(),
            end: self.next,
            since,
            reservation: std::mem::replace(
                &mut self.reservation,
                self.account.empty_messages_reservation(),
            ),
        };
        self.push_delivery(Ok(chunk));
    }

    fn push_delivery(&mut self, chunk: Result<Chunk, Failure>) {
        self.deliveries.push(Delivery {
            partition: self.subscription.partition,
            serial: self.subscription.serial,
            chunk,
        });
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use weirhouse_model::TopicName;

    use super::*;
    use crate::budget::Budget;

    fn queue(from: i64, limit: i64) -> PartitionQueue {
        let partition = TopicName::new("t").partition(0);
        let subscription = Subscription {
            partition,
            serial: 1,
            from,
            limit,
            linger: Duration::from_secs(1),
        };
        PartitionQueue::new(
            subscription,
            Budget::new(1 << 30).open_account(Arc::default()),
            1 << 20,
        )
    }

    fn only_chunk(queue: &mut PartitionQueue) -> Chunk {
        let mut deliveries = queue.take_deliveries();
        assert_eq!(deliveries.len(), 1);
        deliveries.remove(0).chunk.unwrap()
    }

    #[test]
    fn a_range_that_ends_in_a_gap_is_delivered_up_to_its_limit() {
        let mut queue = queue(5, 10);

        queue.receive(Time::ZERO, Fetched::End(20));

        assert_eq!(only_chunk(&mut queue).end, 10);
        assert!(queue.must_stop());
    }

    #[test]
    fn a_batch_that_does_not_decompress_is_fetched_again_and_then_recorded_with_its_offsets() {
        let mut queue = queue(5, 100);
        queue.receive(Time::ZERO, Fetched::NotDecompressed(5));
        assert!(queue.must_stop() && queue.wants_messages());
        assert_eq!(queue.fetch_offset(), 5);

        while queue.next_offset() == 5 {
            queue.note_started();
            if queue.fetch_offset() < 8 {
                queue.receive(Time::ZERO, Fetched::NotDecompressed(5));
            }
            // After a failure it must not move the partition on.
            queue.receive(Time::ZERO, Fetched::End(20));
        }
        queue.flush();

        let chunk = only_chunk(&mut queue);
        assert_eq!((chunk.end, chunk.messages.get(0).offset), (8, 5));
        assert!(
            chunk
                .messages
                .unread_reason(0)
                .unwrap()
                .contains("offsets 5 to 7")
        );
    }
}
