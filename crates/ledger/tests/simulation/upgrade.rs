//! Writes commit metadata as the first release did, so that hosts can be upgraded at any moment.

use base64::Engine;
use weirhouse_ledger::{Metadata, MetadataLimit};
use weirhouse_model::TopicName;

use crate::world::World;

#[derive(Default)]
struct Bytes(Vec<u8>);

impl Bytes {
    fn number(&mut self, value: impl TryInto<u64>) {
        let mut value = value.try_into().ok().unwrap();
        while value >= 0x80 {
            self.0.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.0.push(value as u8);
    }

    fn sized(&mut self, bytes: &[u8]) {
        self.number(bytes.len());
        self.0.extend(bytes);
    }
}

fn version_1(metadata: &Metadata) -> String {
    let opens = metadata
        .cursors
        .values()
        .filter_map(|cursor| cursor.open.as_ref());
    let mut manifests: Vec<_> = opens.map(|open| &open.manifest).collect();
    manifests.sort_by_key(|manifest| manifest.id);
    manifests.dedup();

    let mut bytes = Bytes(metadata.topic_id.0.to_be_bytes().into());
    bytes.number(metadata.first_partitions);
    bytes.number(manifests.len());
    for manifest in &manifests {
        bytes.0.extend(manifest.id.0.to_be_bytes());
        bytes.number(manifest.sealed_at);
        bytes.number(manifest.ranges.len());
        for range in &manifest.ranges {
            bytes.number(range.partition.index);
            bytes.number(range.start);
            bytes.number(range.end - range.start);
        }
    }
    bytes.number(metadata.cursors.len());
    for (view, cursor) in &metadata.cursors {
        bytes.sized(view.as_bytes());
        bytes.number(cursor.offset);
        bytes.number(cursor.began);
        let Some(open) = &cursor.open else {
            bytes.number(0);
            continue;
        };
        bytes.number(
            manifests
                .iter()
                .position(|manifest| **manifest == open.manifest)
                .unwrap()
                + 1,
        );
        bytes.0.extend(open.fingerprint.to_be_bytes());
        bytes.sized(&open.generations.to_list());
    }
    bytes.number(metadata.done.len());
    for done in &metadata.done {
        bytes.0.extend(done.block.0.to_be_bytes());
        bytes.number(
            metadata
                .cursors
                .keys()
                .position(|view| *view == done.view)
                .unwrap(),
        );
        bytes.sized(&done.generations.to_list());
    }
    format!(
        "weirhouse:1:{}",
        base64::engine::general_purpose::URL_SAFE_NO_PAD.encode(bytes.0)
    )
}

/// Makes it as if the hosts that have just died were of the first release, which knew neither epochs nor blocks of two topics.
pub fn from_version_1(world: &mut World) {
    if world.kafka.has_two_topics || world.kafka.logs.values().any(|log| log.was_cut) {
        return;
    }
    let mut has_open_block = false;
    for (partition, log) in &mut world.kafka.logs {
        let stored = world.kafka.stored.get_mut(partition).unwrap();
        if let Some(metadata) =
            Metadata::decode(&stored.metadata, partition.topic, &world.kafka.views).unwrap()
        {
            has_open_block |= metadata
                .cursors
                .values()
                .any(|cursor| cursor.open.is_some());
            stored.metadata = version_1(&metadata).into();
        }
        log.forget_epochs();
    }
    if has_open_block {
        world.note("upgrade with an open block", format_args!(""));
    }
}

#[test]
fn it_writes_what_the_first_release_wrote() {
    let fixture = include_str!("../fixtures/metadata-v1.txt").trim();
    let topic = TopicName::new("t");
    let metadata = Metadata::decode(fixture.as_bytes(), topic, &[])
        .unwrap()
        .unwrap();
    assert_eq!(version_1(&metadata), fixture);
    assert_ne!(metadata.encode(topic, MetadataLimit::default()), fixture);
}
