//! Writes commit metadata as the first release did, so that hosts can be upgraded at any moment.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use weirhouse_ledger::{Cursor, Manifest, Metadata, MetadataLimit};
use weirhouse_model::TopicName;

use crate::environment::Environment;
use crate::log::Log;

#[derive(Default)]
struct Version1Writer {
    bytes: Vec<u8>,
}

impl Version1Writer {
    /// As a base-128 varint.
    fn number(&mut self, value: impl TryInto<u64>) {
        let mut value = value.try_into().ok().unwrap();
        while value >= 0x80 {
            self.bytes.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.bytes.push(value as u8);
    }

    fn sized(&mut self, bytes: &[u8]) {
        self.number(bytes.len());
        self.bytes.extend(bytes);
    }

    fn manifest(&mut self, manifest: &Manifest) {
        self.bytes.extend(manifest.id.0.to_be_bytes());
        self.number(manifest.sealed_at);
        self.number(manifest.ranges.len());
        for range in &manifest.ranges {
            self.number(range.partition.index);
            self.number(range.start);
            self.number(range.end - range.start);
        }
    }

    fn cursor(&mut self, cursor: &Cursor, manifests: &[Arc<Manifest>]) {
        self.number(cursor.offset);
        self.number(cursor.began);
        let Some(open) = &cursor.open else {
            self.number(0);
            return;
        };
        let index = manifests.iter().position(|other| *other == open.manifest);
        self.number(index.unwrap() + 1);
        self.bytes.extend(open.fingerprint.to_be_bytes());
        self.sized(&open.generations.to_list());
    }
}

fn open_manifests(metadata: &Metadata) -> Vec<Arc<Manifest>> {
    let cursors = metadata.cursors.values();
    let open_blocks = cursors.filter_map(|cursor| cursor.open.as_ref());
    let mut manifests: Vec<_> = open_blocks.map(|open| open.manifest.clone()).collect();
    manifests.sort_by_key(|manifest| manifest.id);
    manifests.dedup();
    manifests
}

fn version_1(metadata: &Metadata) -> String {
    let mut writer = Version1Writer::default();
    writer.bytes.extend(metadata.topic_id.0.to_be_bytes());
    writer.number(metadata.first_partitions);

    let manifests = open_manifests(metadata);
    writer.number(manifests.len());
    for manifest in &manifests {
        writer.manifest(manifest);
    }

    writer.number(metadata.cursors.len());
    for (view, cursor) in &metadata.cursors {
        writer.sized(view.as_bytes());
        writer.cursor(cursor, &manifests);
    }

    writer.number(metadata.done.len());
    for done in &metadata.done {
        let view_index = metadata.cursors.keys().position(|view| *view == done.view);
        writer.bytes.extend(done.block.0.to_be_bytes());
        writer.number(view_index.unwrap());
        writer.sized(&done.generations.to_list());
    }
    format!("weirhouse:1:{}", BASE64.encode(writer.bytes))
}

/// Makes it as if the hosts that have just died were of the first release.
///
/// That knew neither epochs nor blocks of two topics, so a world that has needed either is left alone.
pub(crate) fn from_version_1(environment: &mut Environment) {
    let kafka = &mut environment.kafka;
    if kafka.has_several_topics() || kafka.logs.values().any(Log::was_cut) {
        return;
    }

    let mut has_open_block = false;
    for (partition, committed) in &mut kafka.committed {
        let decoded = Metadata::decode(&committed.metadata, partition.topic, &kafka.views);
        if let Some(metadata) = decoded.unwrap() {
            has_open_block |= !open_manifests(&metadata).is_empty();
            committed.metadata = version_1(&metadata).into();
        }
    }
    for log in kafka.logs.values_mut() {
        log.forget_epochs();
    }

    if has_open_block {
        environment.note("upgrade with an open block", format_args!(""));
    }
}

#[test]
fn it_writes_what_the_first_release_wrote() {
    let fixture = include_str!("../fixtures/metadata-v1.txt").trim();
    let topic = TopicName::new("t");

    let decoded = Metadata::decode(fixture.as_bytes(), topic, &[]);
    let metadata = decoded.unwrap().unwrap();

    assert_eq!(version_1(&metadata), fixture);
    assert_ne!(metadata.encode(topic, MetadataLimit::default()), fixture);
}
