//! Reads version 2. Each method here undoes the one of the same name in `write`.

use std::collections::BTreeMap;
use std::sync::Arc;

use weirhouse_model::{LeaderEpoch, TopicName, ViewName};

use super::form::Form;
use crate::metadata::encoding::bytes::Reader;
use crate::metadata::encoding::error::MetadataError::Damaged;
use crate::metadata::encoding::error::Result;
use crate::metadata::encoding::short::{FINGERPRINT_BYTES, stand_in};
use crate::metadata::{Cursor, DoneBlock, Generations, Manifest, Metadata, OpenBlock};

/// More inserts than a view has for one block. A larger key is damage, and would make a huge list.
const MOST_INSERT_KEYS: usize = 1 << 16;

/// `topic` is the partition's own.
pub(crate) fn read(reader: &mut Reader<'_>, topic: TopicName) -> Result<Metadata> {
    let mut metadata = Metadata {
        topic_id: reader.topic_id()?,
        first_partitions: reader.number()?,
        begun_partitions: reader.number()?,
        edits: reader.number()?,
        ..Metadata::default()
    };
    let form = Form::of_number(reader.number()?).ok_or(Damaged)?;

    let mut decoder = Decoder {
        reader,
        form,
        topics: vec![topic],
        manifests: Vec::new(),
        cursors: Vec::new(),
    };
    decoder.other_topics()?;
    for _ in 0..decoder.reader.count()? {
        let manifest = decoder.manifest()?;
        decoder.manifests.push(Arc::new(manifest));
    }
    for _ in 0..decoder.reader.count()? {
        let cursor = decoder.shared_cursor()?;
        decoder.views(cursor)?;
    }
    metadata.done = decoder.done_blocks()?;
    let paused_views = decoder.paused_views()?;

    // Which of the other topics belong to done blocks is not stored, so all are taken to.
    if !metadata.done.is_empty() {
        metadata.done_topics.extend(&decoder.topics[1..]);
    }
    for (view, mut cursor) in decoder.cursors {
        cursor.is_paused = paused_views.contains(&view);
        let is_repeated = metadata.cursors.insert(view, cursor).is_some();
        if is_repeated {
            return Err(Damaged);
        }
    }
    Ok(metadata)
}

/// The lists are in the order in which they were written, since later parts refer to them by index.
struct Decoder<'r, 'a> {
    reader: &'r mut Reader<'a>,
    form: Form,
    /// The partition's own topic, and then the others.
    topics: Vec<TopicName>,
    manifests: Vec<Arc<Manifest>>,
    cursors: Vec<(ViewName, Cursor)>,
}

impl Decoder<'_, '_> {
    fn other_topics(&mut self) -> Result<()> {
        for _ in 0..self.reader.count()? {
            let name = self.reader.text()?;
            self.topics.push(TopicName::new(name));
        }
        Ok(())
    }

    fn topic(&mut self) -> Result<TopicName> {
        if let [only_topic] = self.topics[..] {
            return Ok(only_topic);
        }
        let index = self.reader.count()?;
        self.topics.get(index).copied().ok_or(Damaged)
    }

    fn epoch(&mut self) -> Result<Option<LeaderEpoch>> {
        let number: u32 = self.reader.number()?;
        Ok(number.checked_sub(1).map(LeaderEpoch))
    }

    fn generations(&mut self) -> Result<Generations> {
        let mut generations = Generations::default();
        for _ in 0..self.reader.count()? {
            let insert = self.reader.count()?;
            if insert >= MOST_INSERT_KEYS {
                return Err(Damaged);
            }
            generations.raise(insert, self.reader.number()?);
        }
        Ok(generations)
    }

    fn manifest(&mut self) -> Result<Manifest> {
        let mut manifest = Manifest {
            id: self.reader.block_id()?,
            sealed_at: self.reader.number()?,
            ranges: Vec::new(),
            epochs: BTreeMap::new(),
            topic_ids: BTreeMap::new(),
        };

        for _ in 0..self.reader.count()? {
            let topic = self.topic()?;
            let id = self.reader.topic_id()?;
            manifest.topic_ids.insert(topic, id);
        }

        for _ in 0..self.reader.count()? {
            let topic = self.topic()?;
            let range = self.reader.range(topic)?;
            manifest.ranges.push(range);
            if let Some(epoch) = self.epoch()? {
                manifest.epochs.insert(range.partition, epoch);
            }
        }

        if !manifest.is_in_order() {
            return Err(Damaged);
        }
        Ok(manifest)
    }

    /// The cursor still lacks what each view has of its own: its beginning and its fingerprint.
    fn shared_cursor(&mut self) -> Result<Cursor> {
        let mut cursor = Cursor::at(self.reader.number()?);
        cursor.epoch = self.epoch()?;

        // The lowest bit is whether the log has diverged. The rest counts manifests from 1, and 0 is none.
        let state = self.reader.count()?;
        cursor.has_diverged = state % 2 == 1;
        let manifest_number = state / 2;
        if manifest_number > 0 {
            let manifest = self.manifests.get(manifest_number - 1).ok_or(Damaged)?;
            cursor.open = Some(OpenBlock {
                manifest: manifest.clone(),
                fingerprint: 0,
                generations: self.generations()?,
            });
        }
        Ok(cursor)
    }

    fn views(&mut self, mut cursor: Cursor) -> Result<()> {
        cursor.began = 0;
        for _ in 0..self.reader.count()? {
            let distance = self.reader.number()?;
            cursor.began = cursor.began.checked_add(distance).ok_or(Damaged)?;
            for _ in 0..self.reader.count()? {
                self.view(cursor.clone())?;
            }
        }
        Ok(())
    }

    fn view(&mut self, mut cursor: Cursor) -> Result<()> {
        let name = match self.form {
            Form::Named => self.reader.text()?.into(),
            Form::Short => stand_in(u32::from_be_bytes(self.reader.fixed()?)),
        };
        if let Some(open) = &mut cursor.open {
            open.fingerprint = self.fingerprint()?;
        }
        self.cursors.push((name, cursor));
        Ok(())
    }

    /// A short one is filled up with zeros.
    fn fingerprint(&mut self) -> Result<u64> {
        if self.form == Form::Named {
            return Ok(u64::from_be_bytes(self.reader.fixed()?));
        }
        let first_bytes: [u8; FINGERPRINT_BYTES] = self.reader.fixed()?;
        let mut bytes = [0; size_of::<u64>()];
        bytes[..FINGERPRINT_BYTES].copy_from_slice(&first_bytes);
        Ok(u64::from_be_bytes(bytes))
    }

    fn done_blocks(&mut self) -> Result<Vec<DoneBlock>> {
        let mut done_blocks = Vec::new();
        for _ in 0..self.reader.count()? {
            let block = self.reader.block_id()?;
            let generations = self.generations()?;
            for view in self.runs()? {
                done_blocks.push(DoneBlock {
                    block,
                    view,
                    generations: generations.clone(),
                });
            }
        }
        Ok(done_blocks)
    }

    fn paused_views(&mut self) -> Result<Vec<ViewName>> {
        if self.reader.is_at_end() {
            return Ok(Vec::new());
        }
        let views = self.runs()?;
        if views.is_empty() {
            return Err(Damaged);
        }
        Ok(views)
    }

    fn runs(&mut self) -> Result<Vec<ViewName>> {
        let mut views = Vec::new();
        for _ in 0..self.reader.count()? {
            let first = self.reader.count()?;
            let length = self.reader.count()?;
            let from_first = self.cursors.get(first..).ok_or(Damaged)?;
            let run = from_first.get(..length).ok_or(Damaged)?;
            views.extend(run.iter().map(|(view, _)| view.clone()));
        }
        Ok(views)
    }
}
