//! Every released version against its fixture, and the room that views need.

use std::collections::BTreeMap;
use std::sync::Arc;

use weirhouse_model::{BlockId, LeaderEpoch, Range, TopicId, ViewName};

use super::*;
use crate::metadata::{Cursor, DoneBlock, Generations, Manifest, OpenBlock};

// Never change these files: groups in the field hold such text.
const VERSION_1: &str = include_str!("../../../tests/fixtures/metadata-v1.txt");
const VERSION_2: &str = include_str!("../../../tests/fixtures/metadata-v2.txt");
const VERSION_2_SHORT: &str = include_str!("../../../tests/fixtures/metadata-v2-short.txt");

const TOPIC_ID: TopicId = TopicId(0x0123_4567_89ab_cdef);
const FINGERPRINT: u64 = u64::MAX - 1;
/// So small that the short form is always written.
const TIGHT: MetadataLimit = MetadataLimit(0);

fn clicks() -> TopicName {
    TopicName::new("clicks")
}

fn read(text: &str, views: &[ViewName]) -> Result<Option<Metadata>, MetadataError> {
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
    let open = OpenBlock {
        manifest: manifest.clone(),
        fingerprint: FINGERPRINT,
        generations: Generations::of_list(generations),
    };
    Cursor {
        began: 5,
        open: Some(open),
        ..Cursor::at(offset)
    }
}

fn sample_manifest(sibling_topic: TopicName) -> Manifest {
    let own_range = Range {
        partition: clicks().partition(0),
        start: 7,
        end: 300,
    };
    let sibling_range = Range {
        partition: sibling_topic.partition(900),
        start: 1 << 40,
        end: 1 << 41,
    };
    manifest(0xfeed << 100 | 5, vec![own_range, sibling_range])
}

/// One view has stored the block, and two have it open.
fn sample(manifest: Manifest) -> Metadata {
    let manifest = Arc::new(manifest);
    let past_the_block = Cursor {
        began: 0,
        ..Cursor::at(300)
    };
    let cursors = [
        ("events".into(), past_the_block),
        ("revenue".into(), open_cursor(7, &manifest, &[0, 0, 1])),
        ("visits é".into(), open_cursor(7, &manifest, &[])),
    ];
    let done = DoneBlock {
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

/// Every view has a block open and one done. The first tenth are each at a place of their own.
fn crowded_metadata(views: usize) -> Metadata {
    let mut metadata = Metadata::default();
    for number in 0..views {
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
        let cursor = Cursor {
            epoch: Some(LeaderEpoch(1000)),
            began: 20_000_000_000,
            ..open_cursor(start, &manifest, &[])
        };

        let name: ViewName = format!("a_view_with_a_long_name_{number}").into();
        metadata.cursors.insert(name.clone(), cursor);
        metadata.done.push(DoneBlock {
            block: BlockId(1000 + place as u128),
            view: name,
            generations: Generations::default(),
        });
    }
    metadata
}

#[test]
fn version_1_opens_whole_and_survives_being_written_again() {
    let metadata = sample(sample_manifest(clicks()));

    let written = metadata.encode(clicks(), MetadataLimit::default());

    assert_eq!(read(VERSION_1, &[]), Ok(Some(metadata.clone())));
    assert_eq!(read(&written, &[]), Ok(Some(metadata)));
}

#[test]
fn version_2_is_read_and_written_as_its_fixture_has_it() {
    let metadata = sample_of_version_2();

    let written = metadata.encode(clicks(), MetadataLimit::default());

    assert_eq!(written, VERSION_2.trim());
    assert_eq!(read(VERSION_2, &[]), Ok(Some(metadata)));
}

#[test]
fn the_short_form_is_written_where_names_do_not_fit() {
    let written = sample_of_version_2().encode(clicks(), TIGHT);

    assert_eq!(written, VERSION_2_SHORT.trim());
}

#[test]
fn the_short_form_names_the_views_that_are_known_and_keeps_the_others() {
    let known_views = ["events".into(), "revenue".into()];

    let metadata = read(VERSION_2_SHORT, &known_views).unwrap().unwrap();

    let names: Vec<&str> = metadata.cursors.keys().map(|name| &**name).collect();
    let unknown_view = stand_in(view_id("visits é"));
    assert_eq!(names, [&*unknown_view, "events", "revenue"]);
    assert_eq!(&*metadata.done[0].view, "events");
    let open = metadata.cursors["revenue"].open.as_ref().unwrap();
    assert!(fingerprint_matches(open.fingerprint, FINGERPRINT));
    assert!(!fingerprint_matches(open.fingerprint, u64::MAX / 2));
    assert_eq!(metadata.encode(clicks(), TIGHT), VERSION_2_SHORT.trim());
}

#[test]
fn empty_metadata_and_another_consumers_are_no_error() {
    let foreign = Metadata::decode(b"\xffsomeone else's", clicks(), &[]);

    assert_eq!(foreign, Ok(None));
    assert_eq!(read("", &[]), Ok(None));
}

#[test]
fn a_newer_version_is_not_taken_for_damage() {
    assert_eq!(read("weirhouse:3:AAAA", &[]), Err(MetadataError::Newer(3)));
}

#[test]
fn metadata_that_is_cut_short_anywhere_is_damaged() {
    for fixture in [VERSION_1, VERSION_2, VERSION_2_SHORT] {
        for end in PREFIX.len()..fixture.trim().len() {
            assert_eq!(read(&fixture[..end], &[]), Err(Damaged));
        }
    }
}

#[test]
fn the_most_views_fit_with_a_tenth_of_them_behind_and_every_block_open() {
    assert!(MetadataLimit::default().most_views() >= 200);
    for limit in [MetadataLimit::default(), MetadataLimit(1024)] {
        let metadata = crowded_metadata(limit.most_views());
        let block = metadata.open_manifests().next().unwrap();

        assert!(limit.allows(&metadata, clicks(), block));
        assert!(metadata.encode(clicks(), limit).len() <= limit.0);
    }
}
