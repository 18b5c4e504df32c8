//! Commit metadata as text: `weirhouse:`, a version, a colon and base64. `docs/delivery.md` gives the layout.

mod bytes;
mod limit;
mod short;
mod version_1;
mod version_2;

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use bytes::Reader;
pub use limit::MetadataLimit;
pub use short::{fingerprint_matches, view_id};
use version_2::Form;

use crate::{END, Metadata, TopicName, ViewName};

const PREFIX: &str = "weirhouse:";
const NEWEST_VERSION: u32 = 2;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum MetadataError {
    #[error("a newer Weirhouse wrote its commit metadata (version {0}); upgrade this host")]
    Newer(u32),
    #[error(
        "its commit metadata is damaged; stop the group, and reset that partition's offset with Kafka's tools"
    )]
    Damaged,
}

impl Metadata {
    /// As the text to commit for a partition of this topic. Views keep their names if those fit the limit.
    pub fn encode(&self, topic: TopicName, limit: MetadataLimit) -> String {
        let mut bytes = version_2::write(self, topic, Form::Named);
        if bytes.len() > limit.bytes() {
            bytes = version_2::write(self, topic, Form::Short);
        }
        format!("{PREFIX}{NEWEST_VERSION}:{}", BASE64.encode(bytes))
    }

    /// Reads what was committed for a partition of this topic. `None` if it is empty or another consumer's.
    ///
    /// A view that is there only by its id gets its name from `views`, or else one made of a colon and the id.
    pub fn decode(
        text: &[u8],
        topic: TopicName,
        views: &[ViewName],
    ) -> Result<Option<Self>, MetadataError> {
        let Some(text) = text.strip_prefix(PREFIX.as_bytes()) else {
            return Ok(None);
        };
        let text = std::str::from_utf8(text).map_err(|_| MetadataError::Damaged)?;
        let (version, body) = text.split_once(':').ok_or(MetadataError::Damaged)?;
        let read = match version.parse() {
            Ok(1) => version_1::read,
            Ok(2) => version_2::read,
            Ok(0) | Err(_) => return Err(MetadataError::Damaged),
            Ok(version) => return Err(MetadataError::Newer(version)),
        };
        let bytes = BASE64.decode(body).map_err(|_| MetadataError::Damaged)?;
        let mut reader = Reader { bytes: &bytes };
        let mut metadata = read(&mut reader, topic).ok_or(MetadataError::Damaged)?;
        if !reader.bytes.is_empty() {
            return Err(MetadataError::Damaged);
        }
        metadata.name_views(views);
        Ok(Some(metadata))
    }

    /// Gives their names back to those of these views that are here only by their ids.
    pub(crate) fn name_views(&mut self, views: &[ViewName]) {
        if !self
            .cursors
            .keys()
            .any(|name| short::id_of_stand_in(name).is_some())
        {
            return;
        }
        let names = views.iter().cloned().chain([END.into()]);
        let by_stand_in: BTreeMap<ViewName, ViewName> = names
            .map(|name| (short::stand_in(view_id(&name)), name))
            .collect();
        let named = |name: &ViewName| by_stand_in.get(name).unwrap_or(name).clone();
        self.cursors = std::mem::take(&mut self.cursors)
            .into_iter()
            .map(|(name, cursor)| (named(&name), cursor))
            .collect();
        for done in &mut self.done {
            done.view = named(&done.view);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::{BlockId, Cursor, Done, Generations, LeaderEpoch, Manifest, Open, Range, TopicId};

    /// Never change these files: groups in the field hold such text.
    const VERSION_1: &str = include_str!("../../tests/fixtures/metadata-v1.txt");
    const VERSION_2: &str = include_str!("../../tests/fixtures/metadata-v2.txt");
    const VERSION_2_SHORT: &str = include_str!("../../tests/fixtures/metadata-v2-short.txt");
    const TOPIC_ID: TopicId = TopicId(0x0123_4567_89ab_cdef);

    fn clicks() -> TopicName {
        TopicName::new("clicks")
    }

    fn decode(text: &str, views: &[ViewName]) -> Result<Option<Metadata>, MetadataError> {
        Metadata::decode(text.trim().as_bytes(), clicks(), views)
    }

    fn manifest(id: u128, ranges: Vec<Range>) -> Manifest {
        Manifest {
            id: BlockId(id),
            sealed_at: 1_798_000_000,
            ranges,
            epochs: BTreeMap::new(),
            topic_ids: BTreeMap::new(),
        }
    }

    fn open_cursor(offset: i64, manifest: &Arc<Manifest>, generations: &[u8]) -> Cursor {
        let open = Open {
            manifest: manifest.clone(),
            fingerprint: u64::MAX - 1,
            generations: Generations::of_list(generations),
        };
        Cursor {
            began: 5,
            open: Some(open),
            ..Cursor::at(offset)
        }
    }

    fn sample_manifest(sibling_topic: TopicName) -> Manifest {
        let own = Range {
            partition: clicks().partition(0),
            start: 7,
            end: 300,
        };
        let sibling = Range {
            partition: sibling_topic.partition(900),
            start: 1 << 40,
            end: 1 << 41,
        };
        manifest(0xfeed << 100 | 5, vec![own, sibling])
    }

    /// One view has stored the block, and two have it open.
    fn sample(manifest: Manifest) -> Metadata {
        let manifest = Arc::new(manifest);
        let cursors = [
            (
                "events".into(),
                Cursor {
                    began: 0,
                    ..Cursor::at(300)
                },
            ),
            ("revenue".into(), open_cursor(7, &manifest, &[0, 0, 1])),
            ("visits é".into(), open_cursor(7, &manifest, &[])),
        ];
        let done = Done {
            block: manifest.id,
            view: "events".into(),
            generations: Generations::of_list(&[1]),
        };
        Metadata {
            topic_id: TOPIC_ID,
            first_partitions: 1000,
            begun_partitions: 1000,
            cursors: cursors.into(),
            done: vec![done],
            ..Metadata::default()
        }
    }

    /// With all that version 1 cannot hold.
    fn sample_of_version_2() -> Metadata {
        let orders = TopicName::new("orders");
        let mut metadata = sample(Manifest {
            epochs: [(clicks().partition(0), LeaderEpoch(3))].into(),
            topic_ids: [(clicks(), TOPIC_ID), (orders, TopicId(9))].into(),
            ..sample_manifest(orders)
        });
        metadata.begun_partitions = 1001;
        metadata.edits = 2;
        metadata.done_topics.insert(orders);
        let events = metadata.cursors.get_mut("events").unwrap();
        events.epoch = Some(LeaderEpoch(0));
        events.has_diverged = true;
        metadata
    }

    #[test]
    fn version_1_opens_whole_and_survives_being_written_again() {
        let metadata = sample(sample_manifest(clicks()));
        assert_eq!(decode(VERSION_1, &[]), Ok(Some(metadata.clone())));
        let written = metadata.encode(clicks(), MetadataLimit::default());
        assert_eq!(decode(&written, &[]), Ok(Some(metadata)));
    }

    #[test]
    fn version_2_is_read_and_written_as_its_fixture_has_it() {
        let metadata = sample_of_version_2();
        assert_eq!(
            metadata.encode(clicks(), MetadataLimit::default()),
            VERSION_2.trim()
        );
        assert_eq!(decode(VERSION_2, &[]), Ok(Some(metadata)));
    }

    #[test]
    fn the_short_form_names_the_views_that_are_known_and_keeps_the_others() {
        let tight = MetadataLimit(0);
        assert_eq!(
            sample_of_version_2().encode(clicks(), tight),
            VERSION_2_SHORT.trim()
        );

        let metadata = decode(VERSION_2_SHORT, &["events".into(), "revenue".into()])
            .unwrap()
            .unwrap();
        let stand_in = short::stand_in(view_id("visits é"));
        assert_eq!(
            Vec::from_iter(metadata.cursors.keys().map(|name| &**name)),
            [&*stand_in, "events", "revenue"]
        );
        assert_eq!(&*metadata.done[0].view, "events");
        let fingerprint = metadata.cursors["revenue"]
            .open
            .as_ref()
            .unwrap()
            .fingerprint;
        assert!(fingerprint_matches(fingerprint, u64::MAX - 1));
        assert!(!fingerprint_matches(fingerprint, u64::MAX / 2));
        assert_eq!(metadata.encode(clicks(), tight), VERSION_2_SHORT.trim());
    }

    #[test]
    fn other_metadata_is_told_apart() {
        assert_eq!(decode("", &[]), Ok(None));
        assert_eq!(
            Metadata::decode(b"\xffsomeone else's", clicks(), &[]),
            Ok(None)
        );
        assert_eq!(
            decode("weirhouse:3:AAAA", &[]),
            Err(MetadataError::Newer(3))
        );
        for fixture in [VERSION_1, VERSION_2, VERSION_2_SHORT] {
            for end in PREFIX.len()..fixture.trim().len() {
                assert_eq!(decode(&fixture[..end], &[]), Err(MetadataError::Damaged));
            }
        }
    }

    #[test]
    fn the_most_views_fit_with_a_tenth_of_them_behind_and_every_block_open() {
        assert!(MetadataLimit::default().most_views() >= 200);
        for limit in [MetadataLimit::default(), MetadataLimit(1024)] {
            let mut metadata = Metadata::default();
            let views = limit.most_views();
            for number in 0..views {
                // The first tenth each have a place of their own, and the others share one.
                let place = number.min(views / 10);
                let start = 30_000_000_000 + 1_000_000 * place as i64;
                let range = Range {
                    partition: clicks().partition(999),
                    start,
                    end: start + 250_000,
                };
                let manifest = Arc::new(Manifest {
                    epochs: [(range.partition, LeaderEpoch(1000))].into(),
                    ..manifest(place as u128, vec![range])
                });
                let name: ViewName = format!("a_view_with_a_long_name_{number}").into();
                let cursor = Cursor {
                    epoch: Some(LeaderEpoch(1000)),
                    began: 20_000_000_000,
                    ..open_cursor(start, &manifest, &[])
                };
                metadata.cursors.insert(name.clone(), cursor);
                metadata.done.push(Done {
                    block: BlockId(1000 + place as u128),
                    view: name,
                    generations: Generations::default(),
                });
            }
            assert!(limit.allows(&metadata, clicks(), false));
            assert!(metadata.encode(clicks(), limit).len() <= limit.0);
        }
    }
}
