//! Writes version 2.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use weirhouse_model::{BlockId, LeaderEpoch, TopicName, ViewName};

use super::form::Form;
use crate::metadata::encoding::bytes::Writer;
use crate::metadata::encoding::short::{FINGERPRINT_BYTES, view_id};
use crate::metadata::{Cursor, DoneBlock, Generations, Manifest, Metadata};

/// `topic` is the partition's own.
pub(crate) fn write(metadata: &Metadata, topic: TopicName, form: Form) -> Vec<u8> {
    let manifests = distinct_manifests(metadata);
    let mut topics = vec![topic];
    topics.extend(other_topics(metadata, topic));

    let mut encoder = Encoder {
        writer: Writer::default(),
        form,
        topics,
        view_indexes: BTreeMap::new(),
    };
    encoder.header(metadata);
    encoder.other_topics();

    encoder.writer.count(manifests.len());
    for manifest in &manifests {
        encoder.manifest(manifest);
    }

    let shared_cursors = shared_cursors(metadata, &manifests);
    encoder.writer.count(shared_cursors.len());
    for (shared_cursor, views) in &shared_cursors {
        encoder.shared_cursor(shared_cursor);
        encoder.views(views);
    }

    encoder.done_blocks(&metadata.done);
    encoder.paused_views(metadata);
    encoder.writer.finish()
}

fn distinct_manifests(metadata: &Metadata) -> Vec<&Arc<Manifest>> {
    let mut manifests: Vec<_> = metadata.open_manifests().collect();
    manifests.sort_by_key(|manifest| manifest.id);
    manifests.dedup();
    manifests
}

fn other_topics(metadata: &Metadata, own_topic: TopicName) -> BTreeSet<TopicName> {
    let mut topics = metadata.sibling_topics();
    for manifest in metadata.open_manifests() {
        topics.extend(manifest.topic_ids.keys());
    }
    topics.remove(&own_topic);
    topics
}

/// All of a cursor that views at the same place have in common. They are written in this type's order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct SharedCursor<'a> {
    offset: i64,
    epoch: Option<LeaderEpoch>,
    has_diverged: bool,
    open: Option<SharedOpenBlock<'a>>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct SharedOpenBlock<'a> {
    manifest_index: usize,
    generations: &'a Generations,
}

impl<'a> SharedCursor<'a> {
    fn of(cursor: &'a Cursor, manifests: &[&Arc<Manifest>]) -> Self {
        let mut shared = Self {
            offset: cursor.offset,
            epoch: cursor.epoch,
            has_diverged: cursor.has_diverged,
            open: None,
        };
        if let Some(open) = &cursor.open
            && let Some(manifest_index) = manifests
                .iter()
                .position(|manifest| **manifest == open.manifest)
        {
            shared.open = Some(SharedOpenBlock {
                manifest_index,
                generations: &open.generations,
            });
        }
        shared
    }
}

/// The views that share a cursor, by the offset at which they began.
type ViewsByBeginning<'a> = BTreeMap<i64, Vec<(&'a ViewName, &'a Cursor)>>;

fn shared_cursors<'a>(
    metadata: &'a Metadata,
    manifests: &[&Arc<Manifest>],
) -> BTreeMap<SharedCursor<'a>, ViewsByBeginning<'a>> {
    let mut shared_cursors = BTreeMap::<SharedCursor<'_>, ViewsByBeginning<'_>>::new();
    for (name, cursor) in &metadata.cursors {
        let shared = SharedCursor::of(cursor, manifests);
        let views = shared_cursors.entry(shared).or_default();
        views.entry(cursor.began).or_default().push((name, cursor));
    }
    shared_cursors
}

struct Encoder<'a> {
    writer: Writer,
    form: Form,
    /// The partition's own topic, and then the others.
    topics: Vec<TopicName>,
    /// The index of each view that has been written.
    view_indexes: BTreeMap<&'a str, usize>,
}

impl<'a> Encoder<'a> {
    fn header(&mut self, metadata: &Metadata) {
        self.writer.topic_id(metadata.topic_id);
        self.writer.number(metadata.first_partitions.into());
        self.writer.number(metadata.begun_partitions.into());
        self.writer.number(metadata.edits.into());
        self.writer.number(self.form as u64);
    }

    fn other_topics(&mut self) {
        let others = &self.topics[1..];
        self.writer.count(others.len());
        for topic in others {
            self.writer.text(topic.as_str());
        }
    }

    /// With only one topic there is nothing to say, and nothing is written.
    fn topic(&mut self, topic: TopicName) {
        if self.topics.len() > 1 {
            let index = self.topics.iter().position(|other| *other == topic);
            self.writer.count(index.unwrap_or(0));
        }
    }

    /// An epoch is written as one more than itself, and 0 is none.
    fn epoch(&mut self, epoch: Option<LeaderEpoch>) {
        let number = epoch.map_or(0, |epoch| u64::from(epoch.0) + 1);
        self.writer.number(number);
    }

    fn generations(&mut self, generations: &Generations) {
        self.writer.count(generations.raised().len());
        for (&insert, &generation) in generations.raised() {
            self.writer.count(insert);
            self.writer.number(generation.into());
        }
    }

    fn manifest(&mut self, manifest: &Manifest) {
        self.writer.block_id(manifest.id);
        self.writer.number(manifest.sealed_at);

        self.writer.count(manifest.topic_ids.len());
        for (&topic, &id) in &manifest.topic_ids {
            self.topic(topic);
            self.writer.topic_id(id);
        }

        self.writer.count(manifest.ranges.len());
        for &range in &manifest.ranges {
            self.topic(range.partition.topic);
            self.writer.range(range);
            self.epoch(manifest.epochs.get(&range.partition).copied());
        }
    }

    fn shared_cursor(&mut self, cursor: &SharedCursor<'_>) {
        self.writer.number(cursor.offset as u64);
        self.epoch(cursor.epoch);

        // Manifests are counted from 1, and 0 is none. The lowest bit is whether the log has diverged.
        let manifest_number = match &cursor.open {
            Some(open) => open.manifest_index + 1,
            None => 0,
        };
        let state = 2 * manifest_number + usize::from(cursor.has_diverged);
        self.writer.count(state);
        if let Some(open) = &cursor.open {
            self.generations(open.generations);
        }
    }

    /// Each beginning is written as its distance from the one before, which is a smaller number.
    fn views(&mut self, views_by_beginning: &ViewsByBeginning<'a>) {
        self.writer.count(views_by_beginning.len());
        let mut previous_beginning = 0;
        for (&began, views) in views_by_beginning {
            self.writer.number((began - previous_beginning) as u64);
            previous_beginning = began;
            self.writer.count(views.len());
            for (name, cursor) in views {
                self.view(name, cursor);
            }
        }
    }

    fn view(&mut self, name: &'a str, cursor: &Cursor) {
        let index = self.view_indexes.len();
        self.view_indexes.insert(name, index);
        match self.form {
            Form::Named => self.writer.text(name),
            Form::Short => self.writer.fixed(&view_id(name).to_be_bytes()),
        }

        if let Some(open) = &cursor.open {
            let fingerprint = open.fingerprint.to_be_bytes();
            match self.form {
                Form::Named => self.writer.fixed(&fingerprint),
                Form::Short => self.writer.fixed(&fingerprint[..FINGERPRINT_BYTES]),
            }
        }
    }

    /// Each block is written once, with all the views that have stored it under the same tokens.
    fn done_blocks(&mut self, done_blocks: &[DoneBlock]) {
        let mut views_by_block = BTreeMap::<(BlockId, &Generations), BTreeSet<usize>>::new();
        for done in done_blocks {
            if let Some(&index) = self.view_indexes.get(&*done.view) {
                let key = (done.block, &done.generations);
                views_by_block.entry(key).or_default().insert(index);
            }
        }

        self.writer.count(views_by_block.len());
        for ((block, generations), view_indexes) in views_by_block {
            self.writer.block_id(block);
            self.generations(generations);
            self.runs(view_indexes);
        }
    }

    /// Nothing is written while no view is paused.
    fn paused_views(&mut self, metadata: &Metadata) {
        let mut indexes = BTreeSet::new();
        for (name, cursor) in &metadata.cursors {
            if cursor.is_paused {
                indexes.insert(self.view_indexes[&**name]);
            }
        }
        if !indexes.is_empty() {
            self.runs(indexes);
        }
    }

    /// A block's views are mostly neighbours, so their indexes are written as runs: a first and a count.
    fn runs(&mut self, indexes: BTreeSet<usize>) {
        let indexes = Vec::from_iter(indexes);
        let runs: Vec<&[usize]> = indexes.chunk_by(|index, next| index + 1 == *next).collect();
        self.writer.count(runs.len());
        for run in runs {
            self.writer.count(run[0]);
            self.writer.count(run.len());
        }
    }
}
