//! Rewind, skip and forget: changes to one view's cursors, with the hosts stopped or running.

use std::collections::BTreeMap;
use std::slice;

use weirhouse_ledger::{Cursor, Cursors, EditKind, OpenBlock};
use weirhouse_model::{Range, Start, TopicName, TopicPartition, ViewName};
use weirhouse_runtime::sink::{DeadLetterOwner, is_within};
use weirhouse_runtime::{StreamConfig, StreamError, surviving_ranges};
use weirhouse_transform::{DeadLetter, Reject, Stage};
use weirhouse_types::quote_text;

use crate::batches::read_ranges;
use crate::connections::Connections;
use crate::dead_letters::{LetterStore, SkippedTokens};
use crate::error::OperationError;
use crate::group::Group;
use crate::moves::Move;
use crate::repair::ensure_no_repair_is_unfinished;
use crate::requests::Requester;
use crate::selection::{PartitionChoice, Position};

/// Which cursors of a view to move back, and how far.
#[derive(Clone)]
pub struct Rewind {
    /// A cursor that is not past this place stays where it is.
    pub to: Position,
    /// The partitions to rewind.
    pub partitions: PartitionChoice,
}

/// An open block whose messages become dead letters.
struct SkippedBlock {
    tokens: SkippedTokens,
    /// What Kafka still has of it.
    ranges: Vec<Range>,
}

#[derive(Clone)]
enum Operation {
    Rewind(Rewind),
    Skip,
    Forget,
}

/// A planned change to one view's cursors. Nothing is written until it is applied.
///
/// Planning fails if the group has no cursor for the view.
pub struct CursorEdit<'a> {
    connections: &'a Connections,
    stream: &'a StreamConfig,
    view: ViewName,
    operation: Operation,
    /// Whether hosts were running when it was planned. Their cursors move on, so the plan is then only a forecast.
    has_hosts: bool,
    group: Group,
    before: Cursors,
    after: Cursors,
    skipped: Vec<SkippedBlock>,
    /// What retention removed before the view had stored it.
    lost: Vec<Range>,
    /// What the view will read a second time.
    rewound: Vec<Range>,
    /// What it has yet to read where it is paused just at a rewind's target, as after one that was interrupted.
    already_back: Vec<Range>,
}

impl<'a> CursorEdit<'a> {
    /// Plans to move a view back, so that it stores those messages again.
    ///
    /// It fails if the view has an open block, or with hosts running, is not applied if they cannot store that.
    pub fn rewind(
        connections: &'a Connections,
        stream: &'a StreamConfig,
        view: &str,
        rewind: Rewind,
    ) -> Result<Self, StreamError> {
        ensure_no_repair_is_unfinished(connections, stream, view)?;
        Self::read_and_plan(connections, stream, view, Operation::Rewind(rewind))
    }

    /// Plans to move a view past whatever holds it: its open blocks, which become dead letters, what retention has
    /// removed, and a log that has diverged from what it read.
    pub fn skip(
        connections: &'a Connections,
        stream: &'a StreamConfig,
        view: &str,
    ) -> Result<Self, StreamError> {
        Self::read_and_plan(connections, stream, view, Operation::Skip)
    }

    /// Plans to drop the cursors of a view. It fails if the view is still in the config.
    pub fn forget(
        connections: &'a Connections,
        stream: &'a StreamConfig,
        view: &str,
    ) -> Result<Self, StreamError> {
        if stream.view(view).is_some() {
            let view = view.to_owned();
            return Err(OperationError::ViewIsConfigured { view }.into());
        }
        Self::read_and_plan(connections, stream, view, Operation::Forget)
    }

    fn read_and_plan(
        connections: &'a Connections,
        stream: &'a StreamConfig,
        view: &str,
        operation: Operation,
    ) -> Result<Self, StreamError> {
        let view = ViewName::from(view);
        let group = Group::read_for_view(connections, stream, &view)?;
        group.ensure_has_cursor(stream, &view)?;

        let mut edit = Self::unchanged(connections, stream, view, operation, group);
        edit.has_hosts = edit.group.has_members()?;
        if edit.has_hosts && matches!(edit.operation, Operation::Rewind(_)) {
            // The hosts will store the open blocks before they pause, so the forecast begins after those.
            edit.before.skip_blocks(&edit.view);
            edit.after = edit.before.clone();
        }
        edit.plan()?;
        Ok(edit)
    }

    /// An edit that changes nothing yet.
    fn unchanged(
        connections: &'a Connections,
        stream: &'a StreamConfig,
        view: ViewName,
        operation: Operation,
        group: Group,
    ) -> Self {
        Self {
            connections,
            stream,
            view,
            operation,
            has_hosts: false,
            before: group.cursors().clone(),
            after: group.cursors().clone(),
            group,
            skipped: Vec::new(),
            lost: Vec::new(),
            rewound: Vec::new(),
            already_back: Vec::new(),
        }
    }

    fn plan(&mut self) -> Result<(), StreamError> {
        match &self.operation {
            Operation::Rewind(rewind) => self.plan_rewind(&rewind.clone())?,
            Operation::Skip => self.plan_skip()?,
            Operation::Forget => self.after.forget(&self.view),
        }
        Ok(())
    }

    fn plan_rewind(&mut self, rewind: &Rewind) -> Result<(), StreamError> {
        let offsets = rewind.partitions.offsets_of(rewind.to, &self.group)?;
        let rewound = self.after.rewind(&self.view, &offsets);
        self.rewound = rewound.map_err(|error| StreamError::config(&[], error))?;
        if !self.is_paused() {
            return Ok(());
        }

        let latest = self.group.offsets_of(Start::Latest)?;
        for (partition, start) in offsets {
            let end = latest[&partition];
            let cursor = self.group.cursor(partition, &self.view);
            if start < end && cursor.is_some_and(|cursor| cursor.offset == start) {
                self.already_back.push(Range {
                    partition,
                    start,
                    end,
                });
            }
        }
        Ok(())
    }

    /// Whether an operator had paused the view when this was planned. It then stays so.
    pub fn is_paused(&self) -> bool {
        self.before.paused_views().contains(&self.view)
    }

    fn plan_skip(&mut self) -> Result<(), StreamError> {
        for open in self.after.skip_blocks(&self.view) {
            self.skip_block(open)?;
        }

        let earliest = self.group.offsets_of(Start::Earliest)?;
        let removed = self.after.skip_removed(&self.view, &earliest);
        self.lost.extend(removed);

        let latest = self.group.offsets_of(Start::Latest)?;
        self.after.skip_divergence(&self.view, &latest);
        Ok(())
    }

    /// Whether hosts are running. They first store what they can, so cursors may then be further than the plan shows.
    pub fn has_hosts(&self) -> bool {
        self.has_hosts
    }

    /// Divides a block's ranges into what Kafka still has, and what retention has removed.
    fn skip_block(&mut self, open: OpenBlock) -> Result<(), StreamError> {
        let manifest = &open.manifest;
        let host = self.connections.host();
        let cluster = self.group.cluster();
        let surviving = surviving_ranges(host, cluster, manifest, &manifest.topic_ids);
        let mut ranges = self.connections.block_on(surviving)?.ranges;

        let partitions: Vec<TopicPartition> = ranges.iter().map(|range| range.partition).collect();
        let earliest = cluster.offsets(&partitions, Start::Earliest)?;
        for range in &mut ranges {
            let removed = Range {
                end: range.end.min(earliest[&range.partition]),
                ..*range
            };
            if !removed.is_empty() {
                self.lost.push(removed);
                range.start = removed.end;
            }
        }

        let tokens = SkippedTokens {
            block: manifest.id,
            generations: open.generations,
        };
        self.skipped.push(SkippedBlock { tokens, ranges });
        Ok(())
    }

    /// One for each cursor that would change. It is empty if there is nothing to do.
    pub fn moves(&self) -> Vec<Move> {
        let mut moves = Vec::new();
        for (&partition, metadata) in self.before.partitions() {
            let Some(before) = metadata.cursors.get(&self.view) else {
                continue;
            };
            let after = self.after.partitions()[&partition].cursors.get(&self.view);
            if after == Some(before) {
                continue;
            }

            let effect = match after {
                Some(_) => self.effect_on(partition, before),
                None => "the cursor is dropped",
            };
            let new_offset = after.map(|cursor| cursor.offset);
            moves.push(Move::new(partition, before.offset, new_offset, effect));
        }
        for &Range {
            partition, start, ..
        } in &self.already_back
        {
            let effect = "none; its dead letters from there on are deleted";
            moves.push(Move::new(partition, start, Some(start), effect));
        }
        moves
    }

    /// What becomes of the messages that a cursor passes over.
    fn effect_on(&self, partition: TopicPartition, before: &Cursor) -> &'static str {
        let is_in = |ranges: &[Range]| ranges.iter().any(|range| range.partition == partition);
        let is_skipped = self.skipped.iter().any(|block| is_in(&block.ranges));
        let is_lost = is_in(&self.lost);

        if is_in(&self.rewound) {
            "read and stored again"
        } else if is_skipped && is_lost {
            "dead letters, but for what retention removed, which is lost"
        } else if is_skipped {
            "dead letters"
        } else if is_lost {
            "lost: retention removed them"
        } else if before.has_diverged {
            "lost: new messages that took offsets which the view had passed"
        } else {
            "an open block that needs no insert is closed"
        }
    }

    /// Carries the plan out. One that was made for stopped hosts fails if a host has joined or committed since.
    ///
    /// Dead letters are stored before the commit, and with deduplication tokens, so it can be stopped and run again.
    pub fn apply(self) -> Result<(), StreamError> {
        if self.has_hosts {
            return self.apply_beside_hosts();
        }
        self.apply_with(|| {
            self.group
                .commit_edit(self.connections, self.stream, &self.after)
        })
    }

    /// Pauses the view, plans again from where it has stopped, has the hosts commit that, and resumes the view.
    ///
    /// A view that was paused stays so. So does one whose change may have reached only some partitions.
    fn apply_beside_hosts(self) -> Result<(), StreamError> {
        let view = self.view.clone();
        let requester = Requester::new(self.connections, self.stream, &view);
        let was_paused = self.is_paused();
        let paused = requester.switch(EditKind::Pause)?;

        let mut edit = Self::unchanged(
            self.connections,
            self.stream,
            self.view,
            self.operation,
            paused,
        );
        let planned = edit.plan();
        if planned.is_ok() {
            edit.apply_with(|| requester.replace(&edit.group, &edit.after.replacements(&view)))?;
        }

        if !was_paused {
            requester.switch(EditKind::Resume)?;
        }
        planned
    }

    fn apply_with(
        &self,
        commit: impl FnOnce() -> Result<(), StreamError>,
    ) -> Result<(), StreamError> {
        let began_at = self.connections.now();
        self.store_letters()?;
        commit()?;

        let to_read_again = [&self.rewound[..], &self.already_back].concat();
        if !to_read_again.is_empty() {
            self.settle_letters(&to_read_again, began_at)?;
        }
        Ok(())
    }

    fn store_letters(&self) -> Result<(), StreamError> {
        let owner = DeadLetterOwner {
            stream: &self.stream.name,
            view: &self.view,
            missed_by: slice::from_ref(&self.view),
        };
        for block in &self.skipped {
            let letters = self.read_letters(block)?;
            let token = format!("{}:{}:skip", block.tokens.block, self.view);
            LetterStore::open(self.connections)?.insert(&letters, &owner, &token)?;
        }
        for (topic, ranges) in group_by_topic(&self.lost) {
            let letters: Vec<DeadLetter> = ranges.iter().map(DeadLetter::lost).collect();
            let token = format!("{}:{topic}:{}:lost", self.stream.group, self.view);
            LetterStore::open(self.connections)?.insert(&letters, &owner, &token)?;
        }
        Ok(())
    }

    /// A dead letter for each message of the block, in the same order on every attempt.
    fn read_letters(&self, block: &SkippedBlock) -> Result<Vec<DeadLetter>, StreamError> {
        let reason = block.tokens.reason();
        let mut letters = Vec::new();
        read_ranges(self.connections, &block.ranges, |chunk| {
            let rejects = (0..chunk.messages.len())
                .map(|index| Reject::of_message(index, Stage::Skip, reason.clone()))
                .collect();
            letters.extend(DeadLetter::for_rejects(
                &chunk.messages,
                chunk.partition,
                rejects,
            ));
            Ok(())
        })?;
        letters.sort_by_key(|letter| (letter.partition, letter.offset));
        Ok(letters)
    }

    /// The view will read the rewound messages again, so replaying their old dead letters too would repeat rows.
    fn settle_letters(&self, rewound: &[Range], failed_before: f64) -> Result<(), StreamError> {
        let condition = format!(
            "stream = {} AND {} AND toFloat64(failed_at) <= {failed_before}",
            quote_text(&self.stream.name),
            is_within(rewound)
        );
        LetterStore::open(self.connections)?.settle(&condition, slice::from_ref(&self.view))
    }
}

fn group_by_topic(ranges: &[Range]) -> BTreeMap<TopicName, Vec<Range>> {
    let mut topics = BTreeMap::<_, Vec<Range>>::new();
    for range in ranges {
        let of_topic = topics.entry(range.partition.topic).or_default();
        of_topic.push(*range);
    }
    topics
}
