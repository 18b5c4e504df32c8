//! Positions in a partition, and what a consumer group keeps of them.

use std::fmt;

use crate::TopicPartition;

/// Where reading begins when there is no cursor.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Start {
    /// The oldest message that the partition still has.
    #[default]
    Earliest,
    /// After the last message that is not in an open transaction.
    Latest,
    /// The first message at or after these milliseconds from the Unix epoch, or else `Latest`.
    Time(i64),
}

/// Kafka's count of a partition's leaders.
///
/// It rises at every election, and each message carries the epoch under which it was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LeaderEpoch(pub u32);

impl LeaderEpoch {
    /// Reads Kafka's signed number, which is -1 where there is no epoch.
    pub fn from_kafka(number: i32) -> Option<Self> {
        u32::try_from(number).ok().map(Self)
    }
}

/// Names one message. An offset alone does not, since Kafka reuses offsets after a truncation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    /// The offset in the partition.
    pub offset: i64,
    /// `None` if the broker or the message format has no leader epochs.
    pub epoch: Option<LeaderEpoch>,
}

/// Consecutive offsets of one partition. It prints as `topic/0:10..20`.
///
/// It says nothing of how many messages there are, since compaction and transactions leave gaps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Range {
    /// The partition that the offsets belong to.
    pub partition: TopicPartition,
    /// The first offset in the range.
    pub start: i64,
    /// The first offset after the range.
    pub end: i64,
}

impl Range {
    /// The range of just one message.
    pub fn single(partition: TopicPartition, offset: i64) -> Self {
        Self {
            partition,
            start: offset,
            end: offset.saturating_add(1),
        }
    }

    /// Whether `inner` is of the same partition, and lies between its ends.
    pub fn contains(&self, inner: Self) -> bool {
        self.partition == inner.partition && self.start <= inner.start && inner.end <= self.end
    }

    /// Whether it covers no offset. A range that is not empty may still hold no message.
    pub fn is_empty(&self) -> bool {
        self.start >= self.end
    }
}

impl fmt::Display for Range {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}..{}", self.partition, self.start, self.end)
    }
}

/// What a group holds for one partition.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Committed {
    /// The next offset to read, or `None` if the group has committed none.
    pub offset: Option<i64>,
    /// The commit's metadata. Another consumer may have written it, so it need not be UTF-8.
    pub metadata: Vec<u8>,
}

/// What a group is to hold for one partition.
#[derive(Clone, Debug)]
pub struct Commit {
    /// The partition whose offset and metadata are replaced.
    pub partition: TopicPartition,
    /// The next offset to read.
    pub offset: i64,
    /// Text that Kafka keeps beside the offset. It holds the views' cursors.
    pub metadata: String,
}
