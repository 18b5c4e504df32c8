//! A random stream: its views, its limits and its topics.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use weirhouse_ledger::{Cursor, END, Metadata, MetadataLimit, Settings, View};
use weirhouse_model::{Committed, Start, TopicPartition};

use crate::kafka::Kafka;

const BACKFILL_LOG_LENGTH: i64 = 40;

pub(crate) fn random_settings(rng: &mut Rng) -> Settings {
    // Long names in a small limit make hosts write ids in their place.
    let mut metadata_limit = MetadataLimit::default();
    let mut padding = String::new();
    if rng.u8(..4) == 0 {
        metadata_limit = MetadataLimit(1024);
        padding = "_".repeat(230);
    }

    let mut views = Vec::new();
    for number in 0..rng.usize(1..=3) {
        views.push(View {
            name: format!("v{number}{padding}").into(),
            fingerprint: 1,
            paused: false,
            start: Some(Start::Earliest),
        });
    }
    Settings {
        views,
        start: Start::Earliest,
        topics: Vec::new(),
        whole_topics: Default::default(),
        flush: Duration::from_millis(rng.u64(50..500)),
        block_messages: rng.usize(2..30),
        block_bytes: usize::MAX,
        block_partitions: rng.usize(1..=4),
        slow_insert: Duration::from_millis(rng.u64(100..2000)),
        bounded: false,
        metadata_limit,
    }
}

pub(crate) fn random_kafka(rng: &mut Rng, limit: MetadataLimit) -> Kafka {
    let topics: &[&str] = if rng.u8(..3) > 0 { &["a", "b"] } else { &["a"] };
    let mut kafka = Kafka::new(topics, limit);
    for _ in 0..rng.usize(1..=5) {
        kafka.add_partition();
    }
    kafka
}

/// Makes the stream a backfill, which has one view and whose group starts with the ends of its
/// ranges. Returns those.
pub(crate) fn make_backfill(
    rng: &mut Rng,
    settings: &mut Settings,
    kafka: &mut Kafka,
) -> BTreeMap<TopicPartition, i64> {
    settings.bounded = true;
    settings.views.truncate(1);
    let view = &settings.views[0].name;

    let mut ends = BTreeMap::new();
    for (&partition, log) in &mut kafka.logs {
        for _ in 0..BACKFILL_LOG_LENGTH {
            log.append_at_random(rng);
        }
        let end = rng.i64(0..=BACKFILL_LOG_LENGTH);
        ends.insert(partition, end);

        let mut metadata = Metadata::default();
        metadata.cursors.insert(view.clone(), Cursor::at(0));
        metadata.cursors.insert(END.into(), Cursor::at(end));
        let committed = Committed {
            offset: Some(0),
            metadata: metadata.encode(partition.topic, kafka.limit).into(),
        };
        kafka.committed.insert(partition, committed);
    }
    ends
}

/// A config that pauses, removes or replaces some views.
pub(crate) fn changed_settings(rng: &mut Rng, settings: &Settings) -> Settings {
    let mut settings = settings.clone();
    for view in &mut settings.views {
        view.paused = rng.u8(..6) == 0;
        view.fingerprint = rng.u64(1..3);
    }
    if settings.views.len() > 1 && rng.u8(..4) == 0 {
        let removed = rng.usize(..settings.views.len());
        settings.views.remove(removed);
    }
    settings
}
