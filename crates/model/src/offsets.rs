//! Positions in a partition, and what a consumer group keeps of them.

use std::fmt;

use crate::TopicPartition;

/// Where reading begins when there is no cursor.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Start {
    #[default]
    Earliest,
    /// After the last message that is not in an open transaction.
    Latest,
    /// The first message at or after these milliseconds from the Unix epoch, or else `Latest`.
    Time(i64),
}

/// It rises each time that a partition gets a leader, and each message carries the one under which it was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LeaderEpoch(pub u32);

impl LeaderEpoch {
    /// Kafka gives -1 where there is none.
    pub fn of_kafka(number: i32) -> Option<Self> {
        u32::try_from(number).ok().map(Self)
    }
}

/// An offset means the same message only together with a leader epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    pub offset: i64,
    pub epoch: Option<LeaderEpoch>,
}

/// Offsets from `start` up to, and without, `end`. It says nothing of how many messages there are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Range {
    pub partition: TopicPartition,
    pub start: i64,
    pub end: i64,
}

impl Range {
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
    pub offset: Option<i64>,
    /// Another consumer may have written it, so it need not be UTF-8.
    pub metadata: Vec<u8>,
}

/// What a group is to hold for one partition.
#[derive(Clone, Debug)]
pub struct Commit {
    pub partition: TopicPartition,
    pub offset: i64,
    pub metadata: String,
}
