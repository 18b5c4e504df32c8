//! An operator's changes to one view's cursors, made while the group has no member.
//!
//! A commit can land for only some partitions, so each change leaves every partition sound on its own.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::recovery::Survey;
use crate::{Manifest, Metadata, MetadataError, Partition, Range, Stored, ViewName};

/// The metadata of those partitions of a topic that have ours.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cursors(pub BTreeMap<Partition, Metadata>);

impl Cursors {
    pub fn read(
        stored: &BTreeMap<Partition, Stored>,
        topic_id: u64,
    ) -> Result<Self, (Partition, MetadataError)> {
        let each = stored
            .iter()
            .filter_map(|(partition, stored)| match stored.ours() {
                Ok(metadata) => metadata
                    .filter(|own| own.is_of_topic(topic_id))
                    .map(|own| Ok((*partition, own))),
                Err(error) => Some(Err((*partition, error))),
            });
        each.collect::<Result<_, _>>().map(Self)
    }

    /// Moves cursors back, and returns what will be read again. It refuses while the view has a block open.
    pub fn rewind(
        &mut self,
        view: &str,
        to: &BTreeMap<Partition, i64>,
    ) -> Result<Vec<Range>, Arc<Manifest>> {
        if let Some(open) = self
            .0
            .values()
            .find_map(|metadata| metadata.cursors.get(view)?.open.as_ref())
        {
            return Err(open.manifest.clone());
        }
        let moved = self.0.iter_mut().filter_map(|(&partition, metadata)| {
            let (cursor, start) = (metadata.cursors.get_mut(view)?, *to.get(&partition)?);
            let end = cursor.offset;
            (cursor.offset, cursor.began) = (end.min(start), cursor.began.min(start));
            (start < end).then_some(Range {
                partition,
                start,
                end,
            })
        });
        Ok(moved.collect())
    }

    /// Closes the view's open blocks, and returns those that it may not have stored. They must become dead letters.
    pub fn skip_blocks(&mut self, view: &ViewName) -> Vec<Arc<Manifest>> {
        let (survey, mut skipped) = (Survey::of(self), Vec::new());
        for (partition, metadata) in &mut self.0 {
            let Some(cursor) = metadata.cursors.get_mut(view) else {
                continue;
            };
            let Some(open) = &mut cursor.open else {
                continue;
            };
            let verdict = survey.judge(&open.manifest, view);
            if verdict.void {
                cursor.open = None;
                continue;
            }
            if !verdict
                .done
                .iter()
                .any(|done| done.covers(&verdict.generations))
                && !skipped.contains(&open.manifest)
            {
                skipped.push(open.manifest.clone());
            }
            open.generations = verdict.generations;
            metadata.close(*partition, view);
        }
        skipped
    }

    /// Moves idle cursors up to what Kafka still has, and returns the ranges that are gone.
    pub fn skip_removed(&mut self, view: &str, earliest: &BTreeMap<Partition, i64>) -> Vec<Range> {
        let moved = self.0.iter_mut().filter_map(|(&partition, metadata)| {
            let cursor = metadata
                .cursors
                .get_mut(view)
                .filter(|cursor| cursor.open.is_none())?;
            let (start, end) = (cursor.offset, *earliest.get(&partition)?);
            cursor.offset = start.max(end);
            (start < end).then_some(Range {
                partition,
                start,
                end,
            })
        });
        moved.collect()
    }

    pub fn forget(&mut self, view: &str) {
        for metadata in self.0.values_mut() {
            metadata.done.retain(|done| *done.view != *view);
            metadata.cursors.remove(view);
        }
    }
}
