//! Rewind, skip and forget: a change to one view's cursors, planned and then applied to a group with no member.

use std::collections::BTreeMap;

use serde::Serialize;
use weirhouse_ledger::{Cursors, Open};
use weirhouse_model::{Range, Start, TopicName, TopicPartition, ViewName};
use weirhouse_runtime::sink::LetterOwner;
use weirhouse_runtime::{StreamConfig, StreamError, surviving_ranges};
use weirhouse_transform::{Letter, Reject, Stage};
use weirhouse_types::quote_text;

use crate::Connections;
use crate::batches::read_ranges;
use crate::dead_letters::{LetterStore, SkippedTokens, within};
use crate::group::Group;

/// One line of a plan.
#[derive(Clone, Debug, Serialize)]
pub struct Move {
    pub topic: String,
    pub partition: i32,
    pub from: i64,
    pub to: Option<i64>,
    /// What becomes of the messages in between.
    pub effect: &'static str,
}

impl Move {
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

#[derive(Clone, Copy)]
pub enum RewindTarget {
    Position(Start),
    Offset(i64),
}

pub struct Rewind {
    pub to: RewindTarget,
    /// The default is all.
    pub topic: Option<TopicName>,
    /// The default is all.
    pub partitions: Vec<i32>,
}

/// An open block that becomes dead letters.
struct SkippedBlock {
    tokens: SkippedTokens,
    /// What Kafka still has of it.
    ranges: Vec<Range>,
}

pub struct CursorEdit<'a> {
    connections: &'a Connections,
    stream: &'a StreamConfig,
    view: ViewName,
    before: Group,
    after: Cursors,
    skipped: Vec<SkippedBlock>,
    /// What retention has removed.
    lost: Vec<Range>,
    rewound: Vec<Range>,
}

fn refusal(cause: impl ToString) -> StreamError {
    StreamError::config(&[], cause)
}

fn by_topic(ranges: &[Range]) -> BTreeMap<TopicName, Vec<Range>> {
    let mut topics = BTreeMap::<_, Vec<Range>>::new();
    for range in ranges {
        topics
            .entry(range.partition.topic)
            .or_default()
            .push(*range);
    }
    topics
}

impl<'a> CursorEdit<'a> {
    /// An edit that changes nothing yet.
    fn begin(
        connections: &'a Connections,
        stream: &'a StreamConfig,
        view: &str,
    ) -> Result<Self, StreamError> {
        let mut names = stream.view_names();
        names.push(view.into());
        let before = Group::read_for_views(connections, stream, &names)?;
        if !before
            .cursors
            .partitions
            .values()
            .any(|metadata| metadata.cursors.contains_key(view))
        {
            return Err(refusal(format!(
                "the group {:?} has no cursor for a view {view:?}",
                stream.group
            )));
        }
        before.ensure_idle(stream)?;
        let after = before.cursors.clone();
        Ok(Self {
            connections,
            stream,
            view: view.into(),
            before,
            after,
            skipped: Vec::new(),
            lost: Vec::new(),
            rewound: Vec::new(),
        })
    }

    pub fn rewind(
        connections: &'a Connections,
        stream: &'a StreamConfig,
        view: &str,
        rewind: &Rewind,
    ) -> Result<Self, StreamError> {
        let mut edit = Self::begin(connections, stream, view)?;
        let mut targets = match rewind.to {
            RewindTarget::Position(start) => edit.before.offsets_of(start)?,
            RewindTarget::Offset(offset) => {
                let earliest = edit.before.offsets_of(Start::Earliest)?.into_iter();
                earliest
                    .map(|(partition, earliest)| (partition, offset.max(earliest)))
                    .collect()
            }
        };
        let topics = rewind
            .topic
            .as_ref()
            .map_or(&stream.topics[..], std::slice::from_ref);
        for topic in topics {
            if let Some(absent) = rewind
                .partitions
                .iter()
                .find(|index| !targets.contains_key(&topic.partition(**index)))
            {
                return Err(refusal(format!("{topic} has no partition {absent}")));
            }
        }
        targets.retain(|partition, _| {
            topics.contains(&partition.topic)
                && (rewind.partitions.is_empty() || rewind.partitions.contains(&partition.index))
        });
        edit.rewound = edit.after.rewind(view, &targets).map_err(refusal)?;
        Ok(edit)
    }

    pub fn skip(
        connections: &'a Connections,
        stream: &'a StreamConfig,
        view: &str,
    ) -> Result<Self, StreamError> {
        let mut edit = Self::begin(connections, stream, view)?;
        for open in edit.after.skip_blocks(&edit.view) {
            edit.skip_block(open)?;
        }
        let earliest = edit.before.offsets_of(Start::Earliest)?;
        edit.lost.extend(edit.after.skip_removed(view, &earliest));
        edit.after
            .skip_divergence(view, &edit.before.offsets_of(Start::Latest)?);
        Ok(edit)
    }

    /// Sorts a block's ranges into what Kafka still has, and what is lost.
    fn skip_block(&mut self, open: Open) -> Result<(), StreamError> {
        let manifest = &open.manifest;
        let cluster = &self.before.cluster;
        let surviving = surviving_ranges(
            &self.connections.host,
            cluster,
            manifest,
            &manifest.topic_ids,
        );
        let mut ranges = self.connections.wait(surviving)?.ranges;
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
        self.skipped.push(SkippedBlock {
            tokens: SkippedTokens {
                block: manifest.id,
                generations: open.generations,
            },
            ranges,
        });
        Ok(())
    }

    pub fn forget(
        connections: &'a Connections,
        stream: &'a StreamConfig,
        view: &str,
    ) -> Result<Self, StreamError> {
        if stream.view(view).is_some() {
            return Err(refusal(format!(
                "the view {view:?} is still in the config; remove it there first"
            )));
        }
        let mut edit = Self::begin(connections, stream, view)?;
        edit.after.forget(view);
        Ok(edit)
    }

    /// What it would do.
    pub fn moves(&self) -> Vec<Move> {
        let mut moves = Vec::new();
        for (partition, metadata) in &self.before.cursors.partitions {
            let Some(before) = metadata.cursors.get(&self.view) else {
                continue;
            };
            match self.after.partitions[partition].cursors.get(&self.view) {
                Some(after) if after == before => {}
                Some(after) => moves.push(Move::new(
                    *partition,
                    before.offset,
                    Some(after.offset),
                    self.effect_on(*partition),
                )),
                None => moves.push(Move::new(
                    *partition,
                    before.offset,
                    None,
                    "the cursor is dropped",
                )),
            }
        }
        moves
    }

    fn effect_on(&self, partition: TopicPartition) -> &'static str {
        let is_in = |ranges: &[Range]| ranges.iter().any(|range| range.partition == partition);
        if is_in(&self.rewound) {
            return "read and stored again";
        }
        let is_skipped = self.skipped.iter().any(|block| is_in(&block.ranges));
        match (is_skipped, is_in(&self.lost)) {
            (true, true) => "dead letters, but for what retention removed, which is lost",
            (true, false) => "dead letters",
            (false, true) => "lost: retention removed them",
            (false, false)
                if self.before.cursors.partitions[&partition].cursors[&self.view].has_diverged =>
            {
                "lost: new messages that took offsets which the view had passed"
            }
            (false, false) => "an open block that needs no insert is closed",
        }
    }

    /// Dead letters come before the commit, so it can be stopped and run again.
    pub fn apply(self) -> Result<(), StreamError> {
        let began = self.connections.host.clock().time_of_day();
        self.store_letters()?;
        self.before
            .commit_edit(self.connections, self.stream, &self.after)?;

        // The view now reads these again, so replaying their letters too would repeat rows.
        if !self.rewound.is_empty() {
            let condition = format!(
                "stream = {} AND {} AND toFloat64(failed_at) <= {began}",
                quote_text(&self.stream.name),
                within(&self.rewound)
            );
            LetterStore::open(self.connections)?
                .settle(&condition, std::slice::from_ref(&self.view))?;
        }
        Ok(())
    }

    fn store_letters(&self) -> Result<(), StreamError> {
        let owner = LetterOwner {
            stream: &self.stream.name,
            view: &self.view,
            missed_by: std::slice::from_ref(&self.view),
        };
        for block in &self.skipped {
            let reason = block.tokens.reason();
            let mut letters = Vec::new();
            read_ranges(self.connections, &block.ranges, |chunk| {
                let rejects = (0..chunk.messages.len())
                    .map(|index| Reject::of_message(index, Stage::Skip, reason.clone()));
                letters.extend(Letter::for_rejects(
                    &chunk.messages,
                    chunk.partition,
                    rejects.collect(),
                ));
                Ok(())
            })?;
            letters.sort_by_key(|letter| (letter.partition, letter.offset));
            LetterStore::open(self.connections)?.insert(
                &letters,
                &owner,
                &format!("{}:{}:skip", block.tokens.block, self.view),
            )?;
        }
        for (topic, ranges) in by_topic(&self.lost) {
            let letters: Vec<Letter> = ranges.iter().map(Letter::lost).collect();
            let token = format!("{}:{topic}:{}:lost", self.stream.group, self.view);
            LetterStore::open(self.connections)?.insert(&letters, &owner, &token)?;
        }
        Ok(())
    }
}
