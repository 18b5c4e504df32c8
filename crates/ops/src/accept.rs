//! Releases the partitions that hosts hold because their offset has expired, or belongs to another topic.

use weirhouse_ledger::{Cursors, OffsetHold};
use weirhouse_model::Start;
use weirhouse_runtime::{StreamConfig, StreamError};

use crate::connections::Connections;
use crate::error::OperationError;
use crate::group::Group;
use crate::moves::Move;

/// A plan that gives each held partition an offset, from which all of the stream's views go on.
pub struct Acceptance<'a> {
    connections: &'a Connections,
    stream: &'a StreamConfig,
    before: Group,
    after: Cursors,
    moves: Vec<Move>,
}

impl<'a> Acceptance<'a> {
    /// Makes the plan, and changes nothing. Without `from`, each partition goes on from the group's committed offset.
    ///
    /// It fails if there is something to do and the group has a member.
    pub fn plan(
        connections: &'a Connections,
        stream: &'a StreamConfig,
        from: Option<Start>,
    ) -> Result<Self, StreamError> {
        let before = Group::read_present_topics(connections, stream)?;
        let chosen_offsets = from.map(|start| before.offsets_of(start)).transpose()?;
        let committed = before.committed();

        let mut after = before.cursors().clone();
        let mut moves = Vec::new();
        for (&partition, hold) in before.cursors().holds() {
            let offset = match &chosen_offsets {
                Some(offsets) => offsets[&partition],
                None => committed[&partition]
                    .offset
                    .ok_or(OperationError::NoOffset(partition))?,
            };
            after.accept(partition, offset, &stream.view_names());

            let effect = match hold {
                OffsetHold::OtherTopic => "read by every view; its offset was another topic's",
                OffsetHold::Expired => "read by every view; its offset had expired",
            };
            moves.push(Move::new(partition, offset, None, effect));
        }

        if !moves.is_empty() {
            before.ensure_idle(stream)?;
        }
        Ok(Self {
            connections,
            stream,
            before,
            after,
            moves,
        })
    }

    /// One for each held partition. It is empty if there is nothing to do.
    pub fn moves(&self) -> &[Move] {
        &self.moves
    }

    /// Commits the plan. It fails if a host has joined the group, or has committed, since the plan was made.
    pub fn apply(self) -> Result<(), StreamError> {
        self.before
            .commit_edit(self.connections, self.stream, &self.after)
    }
}
