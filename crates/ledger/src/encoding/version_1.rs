//! Reads version 1, which is no longer written. It has one topic, no leader epochs, and a cursor for each view.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::bytes::Reader;
use crate::{Cursor, Done, Generations, Manifest, Metadata, Open, Range, TopicName, ViewName};

fn manifest(reader: &mut Reader<'_>, topic: TopicName) -> Option<Arc<Manifest>> {
    let id = reader.block_id()?;
    let sealed_at = reader.number()?;
    let ranges = reader.list(|reader| {
        let partition = topic.partition(reader.number()?);
        let start: i64 = reader.number()?;
        let end = start.checked_add(reader.number()?)?;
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
        epochs: BTreeMap::new(),
        topic_ids: BTreeMap::new(),
    };
    manifest.is_in_order().then(|| Arc::new(manifest))
}

fn cursor(reader: &mut Reader<'_>, manifests: &[Arc<Manifest>]) -> Option<(ViewName, Cursor)> {
    let view = reader.text()?.into();
    let mut cursor = Cursor::at(reader.number()?);
    cursor.began = reader.number()?;
    if let Some(index) = reader.number::<usize>()?.checked_sub(1) {
        cursor.open = Some(Open {
            manifest: manifests.get(index)?.clone(),
            fingerprint: u64::from_be_bytes(reader.fixed()?),
            generations: Generations::of_list(reader.sized()?),
        });
    }
    Some((view, cursor))
}

pub(super) fn read(reader: &mut Reader<'_>, topic: TopicName) -> Option<Metadata> {
    let topic_id = reader.topic_id()?;
    let first_partitions = reader.number()?;
    let manifests = reader.list(|reader| manifest(reader, topic))?;
    let cursors = reader.list(|reader| cursor(reader, &manifests))?;
    let done = reader.list(|reader| {
        Some(Done {
            block: reader.block_id()?,
            view: cursors.get(reader.number::<usize>()?)?.0.clone(),
            generations: Generations::of_list(reader.sized()?),
        })
    })?;
    if !cursors.is_sorted_by(|first, second| first.0 < second.0) {
        return None;
    }
    Some(Metadata {
        topic_id,
        first_partitions,
        // It does not say, and taking an expired offset for none at all would store a partition again.
        begun_partitions: first_partitions,
        cursors: cursors.into_iter().collect(),
        done,
        ..Metadata::default()
    })
}
