//! Reads version 1, which is no longer written. It has one topic, no leader epochs, and a cursor
//! for each view.

use std::collections::BTreeMap;
use std::sync::Arc;

use weirhouse_model::{TopicName, ViewName};

use super::bytes::Reader;
use super::error::MetadataError::Damaged;
use super::error::Result;
use crate::metadata::{Cursor, DoneBlock, Generations, Manifest, Metadata, OpenBlock};

pub(super) fn read(reader: &mut Reader<'_>, topic: TopicName) -> Result<Metadata> {
    let topic_id = reader.topic_id()?;
    let first_partitions = reader.number()?;

    let mut manifests = Vec::new();
    for _ in 0..reader.count()? {
        manifests.push(read_manifest(reader, topic)?);
    }

    let mut cursors = Vec::new();
    for _ in 0..reader.count()? {
        let view = ViewName::from(reader.text()?);
        let cursor = read_cursor(reader, &manifests)?;
        cursors.push((view, cursor));
    }
    if !cursors.is_sorted_by(|(first, _), (second, _)| first < second) {
        return Err(Damaged);
    }

    let mut done = Vec::new();
    for _ in 0..reader.count()? {
        let block = reader.block_id()?;
        let (view, _) = cursors.get(reader.count()?).ok_or(Damaged)?;
        done.push(DoneBlock {
            block,
            view: view.clone(),
            generations: Generations::of_list(reader.sized()?),
        });
    }

    Ok(Metadata {
        topic_id,
        first_partitions,
        // Version 1 does not say. Taking an expired offset for none at all would store a partition
        // again, so all are taken to have begun.
        begun_partitions: first_partitions,
        cursors: cursors.into_iter().collect(),
        done,
        ..Metadata::default()
    })
}

fn read_manifest(reader: &mut Reader<'_>, topic: TopicName) -> Result<Arc<Manifest>> {
    let mut manifest = Manifest {
        id: reader.block_id()?,
        sealed_at: reader.number()?,
        ranges: Vec::new(),
        epochs: BTreeMap::new(),
        topic_ids: BTreeMap::new(),
    };
    for _ in 0..reader.count()? {
        manifest.ranges.push(reader.range(topic)?);
    }
    if !manifest.is_in_order() {
        return Err(Damaged);
    }
    Ok(Arc::new(manifest))
}

fn read_cursor(reader: &mut Reader<'_>, manifests: &[Arc<Manifest>]) -> Result<Cursor> {
    let mut cursor = Cursor::at(reader.number()?);
    cursor.began = reader.number()?;

    // Manifests are counted from 1, and 0 is none.
    let manifest_number = reader.count()?;
    if manifest_number > 0 {
        let manifest = manifests.get(manifest_number - 1).ok_or(Damaged)?;
        cursor.open = Some(OpenBlock {
            manifest: manifest.clone(),
            fingerprint: u64::from_be_bytes(reader.fixed()?),
            generations: Generations::of_list(reader.sized()?),
        });
    }
    Ok(cursor)
}
