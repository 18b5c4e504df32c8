//! Reads given ranges to their ends, outside any lane.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use weirhouse_model::{Failure, Position, Range, TopicPartition};

use super::{Chunk, Delivery, Feed, FeedKind};
use crate::budget::Account;
use crate::{Clock, Host};

/// How long the ranges may give nothing before the attempt is given up.
const STALL: Duration = Duration::from_secs(15);
const LINGER: Duration = Duration::from_millis(10);

/// Reads some ranges of offsets to their ends, on a feed of its own.
pub struct RangeReader {
    feed: Feed,
    clock: Clock,
    /// The end of each range that is not yet read.
    ends: BTreeMap<TopicPartition, i64>,
}

impl RangeReader {
    /// There may be one range of each partition.
    pub fn new(host: &Host, account: Account, ranges: &[Range]) -> Self {
        Self::of_kind(host, FeedKind::Bulk, account, ranges)
    }

    fn of_kind(host: &Host, kind: FeedKind, account: Account, ranges: &[Range]) -> Self {
        let mut feed = Feed::open(host.services().fetcher.clone(), kind, account);
        let mut ends = BTreeMap::new();
        for range in ranges.iter().filter(|range| !range.is_empty()) {
            feed.start(range.partition, range.start, range.end, LINGER);
            ends.insert(range.partition, range.end);
        }
        Self {
            feed,
            clock: host.clock(),
            ends,
        }
    }

    /// Reads no more of a partition.
    pub fn stop(&mut self, partition: TopicPartition) {
        self.ends.remove(&partition);
        self.feed.stop(partition);
    }

    /// The next chunk, in each partition's order, or `None` after the last. Cancelling it loses
    /// nothing.
    pub async fn next(&mut self) -> Result<Option<Chunk>, Failure> {
        if self.ends.is_empty() {
            return Ok(None);
        }
        let delivery = tokio::select! {
            biased;
            delivery = self.feed.next() => delivery,
            () = self.clock.sleep(STALL) => {
                return Err(Failure::try_again("Kafka gives no more of a range that must be read"));
            }
        };
        self.accept(delivery).map(Some)
    }

    /// The next chunk, if it has arrived.
    pub fn try_next(&mut self) -> Result<Option<Chunk>, Failure> {
        let delivery = self.feed.next().now_or_never();
        delivery.map(|delivery| self.accept(delivery)).transpose()
    }

    fn accept(&mut self, delivery: Delivery) -> Result<Chunk, Failure> {
        let chunk = match delivery.chunk {
            Ok(chunk) => chunk,
            Err(failure) => {
                self.stop(delivery.partition);
                return Err(failure);
            }
        };
        if let Some(&end) = self.ends.get(&chunk.partition)
            && chunk.end >= end
        {
            self.stop(chunk.partition);
        }
        Ok(chunk)
    }
}

/// Where the first message of a range is, if it has one.
pub(crate) async fn first_message(host: &Host, range: Range) -> Result<Option<Position>, Failure> {
    let account = host.budget().open_account(Arc::default());
    let mut reader = RangeReader::of_kind(host, FeedKind::Peek, account, &[range]);
    while let Some(chunk) = reader.next().await? {
        if !chunk.messages.is_empty() {
            return Ok(Some(Position {
                offset: chunk.messages.get(0).offset,
                epoch: chunk.epoch,
            }));
        }
    }
    Ok(None)
}
