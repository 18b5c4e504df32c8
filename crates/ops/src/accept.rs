//! Gives an offset to the partitions that hosts hold because theirs has expired, or was another topic's.

use weirhouse_ledger::{Cursors, OffsetHold};
use weirhouse_model::Start;
use weirhouse_runtime::{StreamConfig, StreamError};

use crate::Connections;
use crate::cursors::Move;
use crate::group::Group;

pub struct Acceptance<'a> {
    connections: &'a Connections,
    stream: &'a StreamConfig,
    before: Group,
    after: Cursors,
    pub moves: Vec<Move>,
}

impl<'a> Acceptance<'a> {
    /// Without `from`, each partition goes on from the offset that the group has.
    pub fn plan(
        connections: &'a Connections,
        stream: &'a StreamConfig,
        from: Option<Start>,
    ) -> Result<Self, StreamError> {
        let before = Group::read_present_topics(connections, stream)?;
        let mut after = before.cursors.clone();
        let mut moves = Vec::new();
        let chosen = from.map(|start| before.offsets_of(start)).transpose()?;
        let committed = before.committed();
        for (&partition, hold) in before.cursors.holds() {
            let offset = chosen.as_ref().map(|offsets| offsets[&partition]);
            let Some(offset) = offset.or(committed[&partition].offset) else {
                let cause = format!(
                    "partition {} of {} has no offset; say where to go on with --from",
                    partition.index, partition.topic
                );
                return Err(StreamError::config(&[], cause));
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

    pub fn apply(self) -> Result<(), StreamError> {
        self.before
            .commit_edit(self.connections, self.stream, &self.after)
    }
}
