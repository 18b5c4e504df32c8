//! Says why a view is not advancing on a partition, for status, metrics and logs.

use weirhouse_model::{TopicPartition, ViewName};

use crate::blocks::{Blocks, PendingInsert};
use crate::context::Context;
use crate::lanes::Lanes;
use crate::partitions::{OwnedPartition, PendingReason};
use crate::time::Time;

const NO_START: &str = "Kafka does not say where to start; check that the partition has a leader";

const DIVERGED: &str = "Kafka has lost messages that the view had passed, or the topic was recreated, and \
    nothing shows where the new messages begin. Run `weirhouse view rewind` to read from a place \
    that you choose, or `weirhouse view skip` to go on without them";

const CROWDED_OUT: &str = "the commit metadata has no room for its next block; let the held views go on, \
    forget those that were removed, or raise `kafka.commit_metadata_bytes` and the brokers' limit";

const SLOW_INSERT: &str =
    "its insert is slow, so the other views go on without it; check its table's load";

/// A view that is not advancing on a partition, and why.
#[derive(Clone, Debug)]
pub struct Stall {
    /// It is configured and not paused.
    pub view: ViewName,
    /// It is assigned to this host.
    pub partition: TopicPartition,
    /// The view's cursor, if it has one.
    pub offset: Option<i64>,
    /// Whether it lasts until a person fixes the cause.
    pub is_held: bool,
    /// When the view last failed, if a failure is the cause.
    pub failed_at: Option<Time>,
    /// The cause and the cure, for an operator.
    pub reason: String,
}

impl Stall {
    fn passing(view: &ViewName, partition: TopicPartition, reason: impl ToString) -> Self {
        Self {
            view: view.clone(),
            partition,
            offset: None,
            is_held: false,
            failed_at: None,
            reason: reason.to_string(),
        }
    }

    fn held(view: &ViewName, partition: TopicPartition, reason: impl ToString) -> Self {
        Self {
            is_held: true,
            ..Self::passing(view, partition, reason)
        }
    }
}

pub(crate) fn stalls<B>(lanes: &Lanes<B>, blocks: &Blocks, context: &Context<B>) -> Vec<Stall> {
    let mut stalls = Vec::new();
    for view in context.settings.active_views() {
        for (&partition, pending) in context.partitions.pending() {
            if let Some(stall) = of_pending(&view.name, partition, pending) {
                stalls.push(stall);
            }
        }
        for partition in context.partitions.owned() {
            if let Some(stall) = of_owned(&view.name, partition, lanes, blocks) {
                stalls.push(stall);
            }
        }
    }
    stalls
}

fn of_pending(
    view: &ViewName,
    partition: TopicPartition,
    pending: &PendingReason,
) -> Option<Stall> {
    match pending {
        PendingReason::NotLookedUp => None,
        PendingReason::Held(hold) => Some(Stall::held(view, partition, hold)),
        PendingReason::Unreadable(error) => Some(Stall::held(view, partition, error)),
    }
}

/// Of several causes it gives the gravest.
fn of_owned<B>(
    view: &ViewName,
    partition: &OwnedPartition,
    lanes: &Lanes<B>,
    blocks: &Blocks,
) -> Option<Stall> {
    let id = partition.id();
    let Some(cursor) = partition.cursor(view) else {
        if partition.has_failed_to_locate() {
            return Some(Stall::passing(view, id, NO_START));
        }
        return None;
    };
    if cursor.is_paused {
        return None;
    }
    let insert = blocks.insert_of(partition, view);
    let insert_retry = insert.and_then(PendingInsert::retry);
    let read_retry = lanes.retry_of(id, view);

    let mut stall = if cursor.has_diverged {
        Stall::held(view, id, DIVERGED)
    } else if let Some(retry) = insert_retry.or(read_retry) {
        Stall {
            is_held: retry.failure().holds(),
            failed_at: Some(retry.failed_at()),
            ..Stall::passing(view, id, retry.failure())
        }
    } else if partition.is_crowded_out(view) {
        Stall::passing(view, id, CROWDED_OUT)
    } else if insert.is_some_and(PendingInsert::is_detached) {
        Stall::passing(view, id, SLOW_INSERT)
    } else {
        return None;
    };
    stall.offset = Some(cursor.offset);
    Some(stall)
}
