//! Commit metadata as text: `weirhouse:`, a version, a colon and base64. `docs/delivery.md` gives the layout.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;

use crate::{
    BlockId, Committed, Cursor, Done, Generations, Manifest, Metadata, Open, Range, TopicId,
    TopicName, ViewName,
};

const PREFIX: &str = "weirhouse:";
/// Version 2 is version 1 with the topics of blocks that span several. It is written only where there are such.
const NEWEST_VERSION: u32 = 2;
/// What fits in a broker's default `offset.metadata.max.bytes` of 4,096, after the prefix and base64.
pub(crate) const MAX_BYTES: usize = 3_060;
/// The most that closing a block adds for a view, with room for token generations.
pub(crate) const DONE_BYTES: usize = 24;
/// The most that a block of one partition adds for a view.
pub(crate) const LONE_BLOCK_BYTES: usize = 56;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum MetadataError {
    #[error("a newer Weirhouse wrote its commit metadata (version {0}); upgrade this host")]
    Newer(u32),
    #[error(
        "its commit metadata is damaged; stop the group, and reset that partition's offset with Kafka's tools"
    )]
    Damaged,
}

/// How many of these views, from the first, can each hold a block open on one partition.
pub fn views_that_fit<'a>(names: impl Iterator<Item = &'a str>) -> usize {
    let sizes = names.scan(20, |size, name| {
        *size += name.len() + 18 + LONE_BLOCK_BYTES + 2 * DONE_BYTES;
        Some(*size)
    });
    sizes.take_while(|size| *size <= MAX_BYTES).count()
}

#[derive(Default)]
struct Writer(Vec<u8>);

impl Writer {
    fn number(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.0.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.0.push(value as u8);
    }

    fn sized(&mut self, bytes: &[u8]) {
        self.number(bytes.len() as u64);
        self.0.extend_from_slice(bytes);
    }
}

struct Reader<'a> {
    bytes: &'a [u8],
    version: u32,
    /// The partition's own topic, and then those that the metadata lists.
    topics: Vec<TopicName>,
}

impl<'a> Reader<'a> {
    fn number<T: TryFrom<u64>>(&mut self) -> Option<T> {
        let mut value = 0u64;
        for shift in (0..63).step_by(7) {
            let byte = self.bytes.split_off_first()?;
            value |= u64::from(byte & 0x7f) << shift;
            if *byte < 0x80 {
                return value.try_into().ok();
            }
        }
        None
    }

    fn fixed<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.bytes.split_off(..N)?.try_into().ok()
    }

    fn sized(&mut self) -> Option<&'a [u8]> {
        let len: usize = self.number()?;
        self.bytes.split_off(..len)
    }

    fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        (0..self.number::<u32>()?).map(|_| item(self)).collect()
    }

    fn text(&mut self) -> Option<&'a str> {
        std::str::from_utf8(self.sized()?).ok()
    }

    fn generations(&mut self) -> Option<Generations> {
        Some(Generations::of_list(self.sized()?))
    }

    fn topic(&mut self) -> Option<TopicName> {
        let index = if self.version == 1 { 0 } else { self.number()? };
        self.topics.get::<usize>(index).copied()
    }

    fn topic_id(&mut self) -> Option<TopicId> {
        Some(TopicId(u64::from_be_bytes(self.fixed()?)))
    }

    fn range(&mut self) -> Option<Range> {
        let partition = self.topic()?.partition(self.number()?);
        let start: i64 = self.number()?;
        let end = start.checked_add(self.number()?)?;
        Some(Range {
            partition,
            start,
            end,
        })
    }

    fn manifest(&mut self) -> Option<Arc<Manifest>> {
        let id = BlockId(u128::from_be_bytes(self.fixed()?));
        let sealed_at = self.number()?;
        let mut topic_ids = BTreeMap::new();
        if self.version > 1 {
            topic_ids.extend(self.list(|reader| Some((reader.topic()?, reader.topic_id()?)))?);
        }
        let ranges = self.list(Self::range)?;
        if !ranges.is_sorted_by(|first, second| first.partition < second.partition) {
            return None;
        }
        Some(Arc::new(Manifest {
            id,
            sealed_at,
            ranges,
            topic_ids,
        }))
    }

    fn cursor(&mut self, manifests: &[Arc<Manifest>]) -> Option<(ViewName, Cursor)> {
        let view = self.text()?.into();
        let offset = self.number()?;
        let began = self.number()?;
        let open = match self.number::<usize>()? {
            0 => None,
            number => Some(Open {
                manifest: manifests.get(number - 1)?.clone(),
                fingerprint: u64::from_be_bytes(self.fixed()?),
                generations: self.generations()?,
            }),
        };
        Some((
            view,
            Cursor {
                offset,
                began,
                open,
            },
        ))
    }

    fn metadata(&mut self) -> Option<Metadata> {
        let topic_id = self.topic_id()?;
        let first_partitions = self.number()?;
        if self.version > 1 {
            let others = self.list(|reader| Some(TopicName::new(reader.text()?)))?;
            self.topics.extend(others);
        }
        let manifests = self.list(Self::manifest)?;
        let cursors = self.list(|reader| reader.cursor(&manifests))?;
        let done = self.list(|reader| {
            let block = BlockId(u128::from_be_bytes(reader.fixed()?));
            let view = cursors.get(reader.number::<usize>()?)?.0.clone();
            Some(Done {
                block,
                view,
                generations: reader.generations()?,
            })
        })?;
        if !self.bytes.is_empty() || !cursors.is_sorted_by(|first, second| first.0 < second.0) {
            return None;
        }
        let mut done_topics = BTreeSet::new();
        if !done.is_empty() {
            done_topics.extend(&self.topics);
            done_topics.remove(&self.topics[0]);
        }
        Some(Metadata {
            topic_id,
            first_partitions,
            cursors: cursors.into_iter().collect(),
            done,
            done_topics,
        })
    }
}

impl Writer {
    /// `topics` has the partition's own topic first. Version 1 has no other, and so writes nothing.
    fn topic(&mut self, topic: TopicName, topics: &[TopicName], version: u32) {
        if version > 1 {
            self.number(topics.iter().position(|other| *other == topic).unwrap_or(0) as u64);
        }
    }

    fn manifest(&mut self, manifest: &Manifest, topics: &[TopicName], version: u32) {
        self.0.extend(manifest.id.0.to_be_bytes());
        self.number(manifest.sealed_at);
        if version > 1 {
            self.number(manifest.topic_ids.len() as u64);
            for (topic, id) in &manifest.topic_ids {
                self.topic(*topic, topics, version);
                self.0.extend(id.0.to_be_bytes());
            }
        }
        self.number(manifest.ranges.len() as u64);
        for range in &manifest.ranges {
            self.topic(range.partition.topic, topics, version);
            self.number(range.partition.index as u64);
            self.number(range.start as u64);
            self.number((range.end - range.start) as u64);
        }
    }

    fn cursor(&mut self, view: &str, cursor: &Cursor, manifests: &[&Arc<Manifest>]) {
        self.sized(view.as_bytes());
        self.number(cursor.offset as u64);
        self.number(cursor.began as u64);
        let Some(open) = &cursor.open else {
            return self.number(0);
        };
        let index = manifests
            .iter()
            .position(|manifest| **manifest == open.manifest);
        self.number(index.map_or(0, |index| index as u64 + 1));
        self.0.extend(open.fingerprint.to_be_bytes());
        self.sized(&open.generations.to_list());
    }
}

impl Metadata {
    /// The lowest version that can hold it, and its bytes in that version. `topic` is the partition's own.
    pub(crate) fn bytes(&self, topic: TopicName) -> (u32, Vec<u8>) {
        let mut manifests = Vec::new();
        for manifest in self.manifests() {
            if !manifests.contains(&manifest) {
                manifests.push(manifest);
            }
        }
        let mut other_topics = self.done_topics.clone();
        for manifest in &manifests {
            other_topics.extend(manifest.topic_ids.keys());
            other_topics.extend(manifest.ranges.iter().map(|range| range.partition.topic));
        }
        other_topics.remove(&topic);
        let has_one_topic = other_topics.is_empty()
            && manifests
                .iter()
                .all(|manifest| manifest.topic_ids.is_empty());
        let version = if has_one_topic { 1 } else { NEWEST_VERSION };

        let mut writer = Writer::default();
        writer.0.extend(self.topic_id.0.to_be_bytes());
        writer.number(self.first_partitions.into());
        if version > 1 {
            writer.number(other_topics.len() as u64);
            for other in &other_topics {
                writer.sized(other.as_str().as_bytes());
            }
        }
        let topics: Vec<TopicName> = [topic].into_iter().chain(other_topics).collect();
        writer.number(manifests.len() as u64);
        for manifest in &manifests {
            writer.manifest(manifest, &topics, version);
        }
        writer.number(self.cursors.len() as u64);
        for (view, cursor) in &self.cursors {
            writer.cursor(view, cursor, &manifests);
        }
        let index_of_view = |done: &Done| self.cursors.keys().position(|view| *view == done.view);
        let done: Vec<_> = self
            .done
            .iter()
            .filter_map(|done| Some((done, index_of_view(done)?)))
            .collect();
        writer.number(done.len() as u64);
        for (done, view) in done {
            writer.0.extend(done.block.0.to_be_bytes());
            writer.number(view as u64);
            writer.sized(&done.generations.to_list());
        }
        (version, writer.0)
    }

    /// As the text to commit for a partition of this topic.
    pub fn encode(&self, topic: TopicName) -> String {
        let (version, bytes) = self.bytes(topic);
        format!("{PREFIX}{version}:{}", BASE64.encode(bytes))
    }

    /// Reads what was committed for a partition of this topic. `None` if it is empty or another consumer's.
    pub fn decode(text: &[u8], topic: TopicName) -> Result<Option<Self>, MetadataError> {
        let Some(text) = text.strip_prefix(PREFIX.as_bytes()) else {
            return Ok(None);
        };
        let text = std::str::from_utf8(text).map_err(|_| MetadataError::Damaged)?;
        let (version, body) = text.split_once(':').ok_or(MetadataError::Damaged)?;
        let version = match version.parse() {
            Ok(0) | Err(_) => return Err(MetadataError::Damaged),
            Ok(version) if version > NEWEST_VERSION => return Err(MetadataError::Newer(version)),
            Ok(version) => version,
        };
        let bytes = BASE64.decode(body).map_err(|_| MetadataError::Damaged)?;
        let mut reader = Reader {
            bytes: &bytes,
            version,
            topics: vec![topic],
        };
        reader.metadata().map(Some).ok_or(MetadataError::Damaged)
    }

    /// `None` also where another consumer has moved the offset and left our text beside it.
    pub(crate) fn of_committed(
        committed: &Committed,
        topic: TopicName,
    ) -> Result<Option<Self>, MetadataError> {
        let is_current = |metadata: &Self| {
            metadata
                .cursors
                .values()
                .any(|cursor| Some(cursor.offset) == committed.offset)
        };
        Ok(Self::decode(&committed.metadata, topic)?.filter(is_current))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Never change these files: groups in the field hold such text.
    const VERSION_1: &str = include_str!("../tests/fixtures/metadata-v1.txt");
    const VERSION_2: &str = include_str!("../tests/fixtures/metadata-v2.txt");

    fn clicks() -> TopicName {
        TopicName::new("clicks")
    }

    /// Metadata of `clicks`, with a block whose second range is in `sibling_topic`.
    fn sample(sibling_topic: TopicName) -> Metadata {
        let topic_id = TopicId(0x0123_4567_89ab_cdef);
        let ranges = vec![
            Range {
                partition: clicks().partition(0),
                start: 7,
                end: 300,
            },
            Range {
                partition: sibling_topic.partition(900),
                start: 1 << 40,
                end: 1 << 41,
            },
        ];
        let mut topic_ids = BTreeMap::new();
        let mut done_topics = BTreeSet::new();
        if sibling_topic != clicks() {
            topic_ids.extend([(clicks(), topic_id), (sibling_topic, TopicId(9))]);
            done_topics.insert(sibling_topic);
        }
        let manifest = Arc::new(Manifest {
            id: BlockId(0xfeed << 100 | 5),
            sealed_at: 1_798_000_000,
            ranges,
            topic_ids,
        });
        let open = |generations| {
            Some(Open {
                manifest: manifest.clone(),
                fingerprint: u64::MAX - 1,
                generations,
            })
        };
        let cursors = [
            (
                "events".into(),
                Cursor {
                    offset: 300,
                    began: 0,
                    open: None,
                },
            ),
            (
                "revenue".into(),
                Cursor {
                    offset: 7,
                    began: 5,
                    open: open(Generations::of_list(&[0, 0, 1])),
                },
            ),
            (
                "visits é".into(),
                Cursor {
                    offset: 7,
                    began: 5,
                    open: open(Generations::default()),
                },
            ),
        ];
        let done = vec![Done {
            block: manifest.id,
            view: "events".into(),
            generations: Generations::of_list(&[1]),
        }];
        Metadata {
            topic_id,
            first_partitions: 1000,
            cursors: cursors.into(),
            done,
            done_topics,
        }
    }

    #[test]
    fn each_version_is_read_and_written_as_its_fixture_has_it() {
        for (fixture, sibling_topic) in
            [(VERSION_1, clicks()), (VERSION_2, TopicName::new("orders"))]
        {
            let metadata = sample(sibling_topic);
            assert_eq!(metadata.encode(clicks()), fixture.trim());
            assert_eq!(
                Metadata::decode(fixture.trim().as_bytes(), clicks()),
                Ok(Some(metadata))
            );
        }
    }

    #[test]
    fn other_metadata_is_told_apart() {
        let decode = |text: &[u8]| Metadata::decode(text, clicks());
        assert_eq!(decode(b""), Ok(None));
        assert_eq!(decode(b"\xffsomeone else's"), Ok(None));
        assert_eq!(decode(b"weirhouse:3:AAAA"), Err(MetadataError::Newer(3)));
        for fixture in [VERSION_1, VERSION_2] {
            for end in PREFIX.len()..fixture.trim().len() {
                assert_eq!(
                    decode(&fixture.as_bytes()[..end]),
                    Err(MetadataError::Damaged)
                );
            }
        }
    }

    #[test]
    fn the_largest_metadata_fits_a_default_broker() {
        assert!(
            format!("{PREFIX}{NEWEST_VERSION}:{}", BASE64.encode([0; MAX_BYTES])).len() <= 4096
        );
        assert_eq!(views_that_fit(std::iter::repeat("ten_letter")), 23);
        assert_eq!(views_that_fit(std::iter::repeat("ten_letters")), 22);
    }
}
