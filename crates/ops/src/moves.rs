//! What an operation would do to one partition, for the operator to review.

use serde::Serialize;
use weirhouse_model::{Range, TopicPartition};

/// One line of a plan. Its JSON is public.
#[derive(Clone, Debug, Serialize)]
pub struct Move {
    /// The name of the partition's topic.
    pub topic: String,
    /// The partition's index in its topic.
    pub partition: i32,
    /// The offset at which the cursor is now, or at which reading begins.
    pub from: i64,
    /// The offset at which the cursor ends up. `None` if it is dropped, or if reading has no end.
    pub to: Option<i64>,
    /// What becomes of the messages in between, in words.
    pub effect: &'static str,
}

impl Move {
    /// From a range's start to its end.
    pub(crate) fn over(range: Range, effect: &'static str) -> Self {
        Self::new(range.partition, range.start, Some(range.end), effect)
    }

    pub(crate) fn new(
        partition: TopicPartition,
        from: i64,
        to: Option<i64>,
        effect: &'static str,
    ) -> Self {
        Self {
            topic: partition.topic.to_string(),
            partition: partition.index,
            from,
            to,
            effect,
        }
    }
}
