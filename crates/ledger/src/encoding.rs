//! Commit metadata as text: `weirhouse:`, a version, a colon and base64. `docs/delivery.md` gives the layout.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;

use crate::{
    BlockId, Cursor, Done, Generations, Manifest, Metadata, Open, Range, Stored, ViewName,
};

const PREFIX: &str = "weirhouse:";
const VERSION: u32 = 1;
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

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn number<T: TryFrom<u64>>(&mut self) -> Option<T> {
        let mut value = 0u64;
        for shift in (0..63).step_by(7) {
            let byte = self.0.split_off_first()?;
            value |= u64::from(byte & 0x7f) << shift;
            if *byte < 0x80 {
                return value.try_into().ok();
            }
        }
        None
    }

    fn fixed<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.0.split_off(..N)?.try_into().ok()
    }

    fn sized(&mut self) -> Option<&'a [u8]> {
        let len: usize = self.number()?;
        self.0.split_off(..len)
    }

    fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        (0..self.number::<u32>()?).map(|_| item(self)).collect()
    }

    fn manifest(&mut self) -> Option<Arc<Manifest>> {
        let (id, sealed_at) = (BlockId(u128::from_be_bytes(self.fixed()?)), self.number()?);
        let ranges = self.list(|reader| {
            let (partition, start) = (reader.number()?, reader.number::<i64>()?);
            Some(Range {
                partition,
                start,
                end: start.checked_add(reader.number()?)?,
            })
        })?;
        ranges
            .is_sorted_by(|a, b| a.partition < b.partition)
            .then(|| {
                Arc::new(Manifest {
                    id,
                    sealed_at,
                    ranges,
                })
            })
    }

    fn metadata(&mut self) -> Option<Metadata> {
        let (topic_id, first_partitions) = (u64::from_be_bytes(self.fixed()?), self.number()?);
        let manifests = self.list(Self::manifest)?;
        let cursors = self.list(|reader| {
            let (view, offset) = (
                ViewName::from(std::str::from_utf8(reader.sized()?).ok()?),
                reader.number()?,
            );
            let began = reader.number()?;
            let open = match reader.number::<usize>()? {
                0 => None,
                place => Some(Open {
                    manifest: manifests.get(place - 1)?.clone(),
                    fingerprint: u64::from_be_bytes(reader.fixed()?),
                    generations: Generations(reader.sized()?.to_vec()),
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
        })?;
        let done = self.list(|reader| {
            let block = BlockId(u128::from_be_bytes(reader.fixed()?));
            let view = cursors.get(reader.number::<usize>()?)?.0.clone();
            Some(Done {
                block,
                view,
                generations: Generations(reader.sized()?.to_vec()),
            })
        })?;
        let sound = self.0.is_empty() && cursors.is_sorted_by(|a, b| a.0 < b.0);
        sound.then(|| Metadata {
            topic_id,
            first_partitions,
            cursors: cursors.into_iter().collect(),
            done,
        })
    }
}

impl Metadata {
    pub(crate) fn bytes(&self) -> Vec<u8> {
        let mut out = Writer::default();
        out.0.extend(self.topic_id.to_be_bytes());
        out.number(self.first_partitions.into());
        let mut manifests: Vec<&Manifest> = Vec::new();
        for open in self
            .cursors
            .values()
            .filter_map(|cursor| cursor.open.as_ref())
        {
            if !manifests.contains(&&*open.manifest) {
                manifests.push(&open.manifest);
            }
        }
        out.number(manifests.len() as u64);
        for manifest in &manifests {
            out.0.extend(manifest.id.0.to_be_bytes());
            out.number(manifest.sealed_at);
            out.number(manifest.ranges.len() as u64);
            for range in &manifest.ranges {
                [range.partition.into(), range.start, range.end - range.start]
                    .iter()
                    .for_each(|n| out.number(*n as u64));
            }
        }
        out.number(self.cursors.len() as u64);
        for (
            view,
            Cursor {
                offset,
                began,
                open,
            },
        ) in &self.cursors
        {
            out.sized(view.as_bytes());
            out.number(*offset as u64);
            out.number(*began as u64);
            let place = open.as_ref().and_then(|open| {
                manifests
                    .iter()
                    .position(|manifest| **manifest == *open.manifest)
            });
            out.number(place.map_or(0, |place| place as u64 + 1));
            if let Some(open) = open {
                out.0.extend(open.fingerprint.to_be_bytes());
                out.sized(&open.generations.0);
            }
        }
        let place = |done: &Done| self.cursors.keys().position(|view| *view == done.view);
        let done: Vec<_> = self
            .done
            .iter()
            .filter_map(|done| Some((done, place(done)?)))
            .collect();
        out.number(done.len() as u64);
        for (done, view) in done {
            out.0.extend(done.block.0.to_be_bytes());
            out.number(view as u64);
            out.sized(&done.generations.0);
        }
        out.0
    }

    pub fn encode(&self) -> String {
        format!("{PREFIX}{VERSION}:{}", BASE64.encode(self.bytes()))
    }

    /// `None` for metadata that is empty or another consumer's.
    pub fn decode(text: &[u8]) -> Result<Option<Self>, MetadataError> {
        let Some(text) = text.strip_prefix(PREFIX.as_bytes()) else {
            return Ok(None);
        };
        let parts = std::str::from_utf8(text)
            .ok()
            .and_then(|text| text.split_once(':'));
        match parts.map(|(version, body)| (version.parse(), body)) {
            Some((Ok(VERSION), body)) => {
                let bytes = BASE64.decode(body).map_err(|_| MetadataError::Damaged)?;
                Reader(&bytes)
                    .metadata()
                    .map(Some)
                    .ok_or(MetadataError::Damaged)
            }
            Some((Ok(version), _)) if version > VERSION => Err(MetadataError::Newer(version)),
            _ => Err(MetadataError::Damaged),
        }
    }
}

impl Stored {
    /// `None` also where another consumer has moved the offset and left our text beside it.
    pub(crate) fn ours(&self) -> Result<Option<Metadata>, MetadataError> {
        let current = |own: &Metadata| {
            own.cursors
                .values()
                .any(|cursor| Some(cursor.offset) == self.offset)
        };
        Ok(Metadata::decode(&self.metadata)?.filter(current))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Never change this file: groups in the field hold such text.
    const VERSION_1: &str = include_str!("../tests/fixtures/metadata-v1.txt");

    fn sample() -> Metadata {
        let ranges = vec![
            Range {
                partition: 0,
                start: 7,
                end: 300,
            },
            Range {
                partition: 900,
                start: 1 << 40,
                end: 1 << 41,
            },
        ];
        let manifest = Arc::new(Manifest {
            id: BlockId(0xfeed << 100 | 5),
            sealed_at: 1_798_000_000,
            ranges,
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
                    open: open(Generations(vec![0, 0, 1])),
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
            generations: Generations(vec![1]),
        }];
        Metadata {
            topic_id: 0x0123_4567_89ab_cdef,
            first_partitions: 1000,
            cursors: cursors.into(),
            done,
        }
    }

    #[test]
    fn version_1_is_read_and_written_as_the_fixture_has_it() {
        assert_eq!(sample().encode(), VERSION_1.trim());
        assert_eq!(
            Metadata::decode(VERSION_1.trim().as_bytes()),
            Ok(Some(sample()))
        );
    }

    #[test]
    fn other_metadata_is_told_apart() {
        assert_eq!(Metadata::decode(b""), Ok(None));
        assert_eq!(Metadata::decode(b"\xffsomeone else's"), Ok(None));
        assert_eq!(
            Metadata::decode(b"weirhouse:2:AAAA"),
            Err(MetadataError::Newer(2))
        );
        for end in PREFIX.len()..VERSION_1.trim().len() {
            assert_eq!(
                Metadata::decode(&VERSION_1.as_bytes()[..end]),
                Err(MetadataError::Damaged)
            );
        }
    }

    #[test]
    fn the_largest_metadata_fits_a_default_broker() {
        assert!(format!("{PREFIX}{VERSION}:{}", BASE64.encode([0; MAX_BYTES])).len() <= 4096);
        assert_eq!(views_that_fit(std::iter::repeat("ten_letter")), 23);
        assert_eq!(views_that_fit(std::iter::repeat("ten_letters")), 22);
    }
}
