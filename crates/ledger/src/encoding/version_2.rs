//! Reads and writes version 2. Views at the same place share one cursor, so each further view costs only its name.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::bytes::{Reader, Writer};
use super::short::{FINGERPRINT_BYTES, stand_in, view_id};
use crate::{
    BlockId, Cursor, Done, Generations, LeaderEpoch, Manifest, Metadata, Open, Range, TopicName,
    ViewName,
};

/// More inserts than a view has for one block.
const MOST_INSERT_KEYS: usize = 1 << 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Form {
    /// Views have their names and their whole fingerprints.
    Named = 0,
    Short = 1,
}

/// All of a cursor that its views share.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Place<'a> {
    offset: i64,
    epoch: Option<LeaderEpoch>,
    has_diverged: bool,
    /// The index of the open manifest, and the generations.
    open: Option<(usize, &'a Generations)>,
}

/// The views at one place, by the offset at which they began.
type Sharers<'a> = BTreeMap<i64, Vec<(&'a ViewName, &'a Cursor)>>;

struct Encoder<'a> {
    writer: Writer,
    form: Form,
    /// The partition's own topic, and then the others.
    topics: Vec<TopicName>,
    /// The index of each view that has been written.
    views: BTreeMap<&'a str, usize>,
}

impl<'a> Encoder<'a> {
    fn epoch(&mut self, epoch: Option<LeaderEpoch>) {
        self.writer
            .number(epoch.map_or(0, |epoch| u64::from(epoch.0) + 1));
    }

    fn topic(&mut self, topic: TopicName) {
        if self.topics.len() > 1 {
            self.writer.count(
                self.topics
                    .iter()
                    .position(|other| *other == topic)
                    .unwrap_or(0),
            );
        }
    }

    fn generations(&mut self, generations: &Generations) {
        self.writer.count(generations.0.len());
        for (insert, generation) in &generations.0 {
            self.writer.count(*insert);
            self.writer.number((*generation).into());
        }
    }

    fn manifest(&mut self, manifest: &Manifest) {
        self.writer.fixed(&manifest.id.0.to_be_bytes());
        self.writer.number(manifest.sealed_at);
        self.writer.count(manifest.topic_ids.len());
        for (topic, id) in &manifest.topic_ids {
            self.topic(*topic);
            self.writer.fixed(&id.0.to_be_bytes());
        }
        self.writer.count(manifest.ranges.len());
        for range in &manifest.ranges {
            self.topic(range.partition.topic);
            self.writer.number(range.partition.index as u64);
            self.writer.number(range.start as u64);
            self.writer.number((range.end - range.start) as u64);
            self.epoch(manifest.epochs.get(&range.partition).copied());
        }
    }

    fn view(&mut self, name: &'a str, cursor: &Cursor) {
        self.views.insert(name, self.views.len());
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

    fn shared_cursor(&mut self, place: &Place<'_>, sharers: &Sharers<'a>) {
        self.writer.number(place.offset as u64);
        self.epoch(place.epoch);
        let manifest = place.open.map_or(0, |(index, _)| index + 1);
        self.writer
            .count(2 * manifest + usize::from(place.has_diverged));
        if let Some((_, generations)) = place.open {
            self.generations(generations);
        }
        self.writer.count(sharers.len());
        let mut last_began = 0;
        for (began, views) in sharers {
            self.writer.number((began - last_began) as u64);
            last_began = *began;
            self.writer.count(views.len());
            for (name, cursor) in views {
                self.view(name, cursor);
            }
        }
    }

    /// A block's views are mostly neighbours, so they are written as runs of indexes.
    fn done(&mut self, done: &[Done]) {
        let mut blocks = BTreeMap::<(BlockId, &Generations), BTreeSet<usize>>::new();
        for entry in done {
            if let Some(index) = self.views.get(&*entry.view) {
                blocks
                    .entry((entry.block, &entry.generations))
                    .or_default()
                    .insert(*index);
            }
        }
        self.writer.count(blocks.len());
        for ((block, generations), indexes) in blocks {
            self.writer.fixed(&block.0.to_be_bytes());
            self.generations(generations);
            let indexes = Vec::from_iter(indexes);
            let runs: Vec<&[usize]> = indexes
                .chunk_by(|first, second| first + 1 == *second)
                .collect();
            self.writer.count(runs.len());
            for run in runs {
                self.writer.count(run[0]);
                self.writer.count(run.len());
            }
        }
    }
}

fn distinct_manifests(metadata: &Metadata) -> Vec<&Arc<Manifest>> {
    let mut manifests: Vec<_> = metadata.manifests().collect();
    manifests.sort_by_key(|manifest| manifest.id);
    manifests.dedup();
    manifests
}

fn places<'a>(
    metadata: &'a Metadata,
    manifests: &[&Arc<Manifest>],
) -> BTreeMap<Place<'a>, Sharers<'a>> {
    let mut places = BTreeMap::<Place<'_>, Sharers<'_>>::new();
    for (name, cursor) in &metadata.cursors {
        let index_of = |open: &Open| {
            manifests
                .iter()
                .position(|manifest| **manifest == open.manifest)
        };
        let place = Place {
            offset: cursor.offset,
            epoch: cursor.epoch,
            has_diverged: cursor.has_diverged,
            open: cursor
                .open
                .as_ref()
                .and_then(|open| Some((index_of(open)?, &open.generations))),
        };
        places
            .entry(place)
            .or_default()
            .entry(cursor.began)
            .or_default()
            .push((name, cursor));
    }
    places
}

/// `topic` is the partition's own.
pub(super) fn write(metadata: &Metadata, topic: TopicName, form: Form) -> Vec<u8> {
    let manifests = distinct_manifests(metadata);
    let mut other_topics: BTreeSet<TopicName> = metadata.sibling_topics().collect();
    other_topics.extend(
        manifests
            .iter()
            .flat_map(|manifest| manifest.topic_ids.keys()),
    );
    other_topics.remove(&topic);

    let mut writer = Writer::default();
    writer.fixed(&metadata.topic_id.0.to_be_bytes());
    writer.number(metadata.first_partitions.into());
    writer.number(metadata.begun_partitions.into());
    writer.number(metadata.edits.into());
    writer.number(form as u64);
    writer.count(other_topics.len());
    for other in &other_topics {
        writer.text(other.as_str());
    }
    let mut encoder = Encoder {
        writer,
        form,
        topics: [topic].into_iter().chain(other_topics).collect(),
        views: BTreeMap::new(),
    };
    encoder.writer.count(manifests.len());
    for manifest in &manifests {
        encoder.manifest(manifest);
    }
    let places = places(metadata, &manifests);
    encoder.writer.count(places.len());
    for (place, sharers) in &places {
        encoder.shared_cursor(place, sharers);
    }
    encoder.done(&metadata.done);
    encoder.writer.bytes
}

struct Decoder {
    form: Form,
    topics: Vec<TopicName>,
    manifests: Vec<Arc<Manifest>>,
    /// In the order in which they were written.
    cursors: Vec<(ViewName, Cursor)>,
}

fn epoch_of(number: u32) -> Option<LeaderEpoch> {
    number.checked_sub(1).map(LeaderEpoch)
}

fn read_generations(reader: &mut Reader<'_>) -> Option<Generations> {
    let mut generations = Generations::default();
    for _ in 0..reader.number::<u32>()? {
        let insert = reader
            .number()
            .filter(|insert| *insert < MOST_INSERT_KEYS)?;
        generations.raise(insert, reader.number()?);
    }
    Some(generations)
}

impl Decoder {
    fn topic(&self, reader: &mut Reader<'_>) -> Option<TopicName> {
        let index: usize = if self.topics.len() > 1 {
            reader.number()?
        } else {
            0
        };
        self.topics.get(index).copied()
    }

    fn manifest(&self, reader: &mut Reader<'_>) -> Option<Arc<Manifest>> {
        let id = reader.block_id()?;
        let sealed_at = reader.number()?;
        let topic_ids = reader.list(|reader| Some((self.topic(reader)?, reader.topic_id()?)))?;
        let mut epochs = BTreeMap::new();
        let ranges = reader.list(|reader| {
            let partition = self.topic(reader)?.partition(reader.number()?);
            let start: i64 = reader.number()?;
            let end = start.checked_add(reader.number()?)?;
            if let Some(epoch) = epoch_of(reader.number()?) {
                epochs.insert(partition, epoch);
            }
            Some(Range {
                partition,
                start,
                end,
            })
        })?;
        let manifest = Manifest {
            id,
            sealed_at,
            ranges,
            epochs,
            topic_ids: topic_ids.into_iter().collect(),
        };
        manifest.is_in_order().then(|| Arc::new(manifest))
    }

    fn view(&mut self, reader: &mut Reader<'_>, mut cursor: Cursor) -> Option<()> {
        let name = match self.form {
            Form::Named => reader.text()?.into(),
            Form::Short => stand_in(u32::from_be_bytes(reader.fixed()?)),
        };
        if let Some(open) = &mut cursor.open {
            let mut fingerprint = [0; 8];
            match self.form {
                Form::Named => fingerprint = reader.fixed()?,
                Form::Short => fingerprint[..FINGERPRINT_BYTES]
                    .copy_from_slice(&reader.fixed::<FINGERPRINT_BYTES>()?),
            }
            open.fingerprint = u64::from_be_bytes(fingerprint);
        }
        self.cursors.push((name, cursor));
        Some(())
    }

    fn shared_cursor(&mut self, reader: &mut Reader<'_>) -> Option<()> {
        let mut cursor = Cursor::at(reader.number()?);
        cursor.epoch = epoch_of(reader.number()?);
        let state: usize = reader.number()?;
        cursor.has_diverged = state % 2 == 1;
        if let Some(index) = (state / 2).checked_sub(1) {
            cursor.open = Some(Open {
                manifest: self.manifests.get(index)?.clone(),
                fingerprint: 0,
                generations: read_generations(reader)?,
            });
        }
        cursor.began = 0;
        for _ in 0..reader.number::<u32>()? {
            cursor.began = cursor.began.checked_add(reader.number()?)?;
            reader.list(|reader| self.view(reader, cursor.clone()))?;
        }
        Some(())
    }

    fn done_block(&self, reader: &mut Reader<'_>) -> Option<Vec<Done>> {
        let block = reader.block_id()?;
        let generations = read_generations(reader)?;
        let mut done = Vec::new();
        for _ in 0..reader.number::<u32>()? {
            let from_start = self.cursors.get(reader.number::<usize>()?..)?;
            for (view, _) in from_start.get(..reader.number::<usize>()?)? {
                done.push(Done {
                    block,
                    view: view.clone(),
                    generations: generations.clone(),
                });
            }
        }
        Some(done)
    }
}

pub(super) fn read(reader: &mut Reader<'_>, topic: TopicName) -> Option<Metadata> {
    let topic_id = reader.topic_id()?;
    let first_partitions = reader.number()?;
    let begun_partitions = reader.number()?;
    let edits = reader.number()?;
    let form = *[Form::Named, Form::Short].get(reader.number::<usize>()?)?;
    let other_topics = reader.list(|reader| Some(TopicName::new(reader.text()?)))?;
    let mut decoder = Decoder {
        form,
        topics: [&[topic], &other_topics[..]].concat(),
        manifests: Vec::new(),
        cursors: Vec::new(),
    };
    decoder.manifests = reader.list(|reader| decoder.manifest(reader))?;
    reader.list(|reader| decoder.shared_cursor(reader))?;
    let done = reader.list(|reader| decoder.done_block(reader))?.concat();

    let view_count = decoder.cursors.len();
    let cursors = BTreeMap::from_iter(decoder.cursors);
    if cursors.len() < view_count {
        return None;
    }
    let mut done_topics = BTreeSet::new();
    if !done.is_empty() {
        done_topics.extend(other_topics);
    }
    Some(Metadata {
        topic_id,
        first_partitions,
        begun_partitions,
        edits,
        cursors,
        done,
        done_topics,
    })
}
