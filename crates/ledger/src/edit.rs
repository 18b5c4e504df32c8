//! An operator's changes to one view's cursors, made while the group has no member.
//!
//! A commit can land for only some partitions, so each change leaves every partition sound on its own.

use std::collections::{BTreeMap, BTreeSet};

use crate::survey::Survey;
use crate::{
    BlockId, Cursor, GroupOffsets, Metadata, MetadataError, OffsetHold, Open, Range,
    TopicPartition, ViewName,
};

#[derive(Clone, Debug, thiserror::Error)]
#[error("partition {} of {}: {cause}", partition.index, partition.topic)]
pub struct UnreadableCursors {
    pub partition: TopicPartition,
    pub cause: MetadataError,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("the view has block {0} open; run a host until it is stored, or use `view skip`")]
pub struct BlockIsOpen(pub BlockId);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cursors {
    /// The metadata of the partitions that have ours.
    pub partitions: BTreeMap<TopicPartition, Metadata>,
    /// As it was before any change.
    survey: Survey,
}

impl Cursors {
    /// `views` has the names that the metadata may hold only as ids.
    pub fn read(offsets: &GroupOffsets, views: &[ViewName]) -> Result<Self, UnreadableCursors> {
        let survey = Survey::new(offsets, views, &BTreeSet::new());
        for (&partition, metadata) in &survey.partitions {
            if let Err(cause) = metadata {
                return Err(UnreadableCursors {
                    partition,
                    cause: cause.clone(),
                });
            }
        }
        let partitions = survey
            .ours()
            .map(|(partition, metadata)| (partition, metadata.clone()))
            .collect();
        Ok(Self { partitions, survey })
    }

    /// The partitions that no host reads until [`Cursors::accept`] has given them an offset.
    pub fn holds(&self) -> &BTreeMap<TopicPartition, OffsetHold> {
        &self.survey.holds
    }

    /// Has these views read a held partition from this offset.
    pub fn accept(&mut self, partition: TopicPartition, offset: i64, views: &[ViewName]) {
        // Where they began is not known, and with 0 a backfill finds nothing that it would store again.
        let cursor = Cursor {
            began: 0,
            ..Cursor::at(offset)
        };
        let siblings = self
            .survey
            .partitions
            .keys()
            .filter(|sibling| sibling.topic == partition.topic);
        let metadata = Metadata {
            topic_id: self.survey.topic_ids[&partition.topic],
            first_partitions: siblings.count() as u32,
            cursors: views
                .iter()
                .map(|view| (view.clone(), cursor.clone()))
                .collect(),
            ..Metadata::default()
        };
        self.partitions.insert(partition, metadata);
    }

    /// The partitions that differ from what was read, each with its count of edits raised.
    pub fn changed(&self) -> BTreeMap<TopicPartition, Metadata> {
        let mut changed = BTreeMap::new();
        for (partition, metadata) in &self.partitions {
            if !matches!(&self.survey.partitions[partition], Ok(Some(before)) if before == metadata)
            {
                let edits = metadata.edits.wrapping_add(1);
                changed.insert(
                    *partition,
                    Metadata {
                        edits,
                        ..metadata.clone()
                    },
                );
            }
        }
        changed
    }

    /// Moves cursors back, and returns what will be read again. It refuses while the view has a block open.
    pub fn rewind(
        &mut self,
        view: &str,
        to: &BTreeMap<TopicPartition, i64>,
    ) -> Result<Vec<Range>, BlockIsOpen> {
        for metadata in self.partitions.values() {
            if let Some(cursor) = metadata.cursors.get(view)
                && let Some(open) = &cursor.open
            {
                return Err(BlockIsOpen(open.manifest.id));
            }
        }
        let mut rewound = Vec::new();
        for (&partition, &start) in to {
            let Some(metadata) = self.partitions.get_mut(&partition) else {
                continue;
            };
            let Some(cursor) = metadata.cursors.get_mut(view) else {
                continue;
            };
            if start < cursor.offset {
                rewound.push(Range {
                    partition,
                    start,
                    end: cursor.offset,
                });
                cursor.move_to(start);
            }
            cursor.began = cursor.began.min(start);
        }
        Ok(rewound)
    }

    /// Closes the view's open blocks, and returns those that it may not have stored. They must become dead letters.
    pub fn skip_blocks(&mut self, view: &ViewName) -> Vec<Open> {
        let mut skipped: Vec<Open> = Vec::new();
        for (partition, metadata) in &mut self.partitions {
            let Some(cursor) = metadata.cursors.get_mut(view) else {
                continue;
            };
            let Some(open) = &mut cursor.open else {
                continue;
            };
            let verdict = self.survey.judge(&open.manifest, view);
            if verdict.void {
                cursor.open = None;
                continue;
            }
            let is_stored = verdict
                .done
                .iter()
                .any(|done| done.covers(&verdict.generations));
            open.generations = verdict.generations;
            if !is_stored && skipped.iter().all(|other| other.manifest != open.manifest) {
                skipped.push(open.clone());
            }
            metadata.close(*partition, view);
        }
        skipped
    }

    /// Lifts the hold on cursors whose log has diverged. One that is past its log's end goes back to that.
    pub fn skip_divergence(&mut self, view: &str, latest: &BTreeMap<TopicPartition, i64>) {
        for (partition, metadata) in &mut self.partitions {
            if let Some(cursor) = metadata.cursors.get_mut(view)
                && let Some(end) = latest.get(partition)
                && cursor.has_diverged
                && cursor.open.is_none()
            {
                cursor.move_to(cursor.offset.min(*end));
                cursor.began = cursor.began.min(cursor.offset);
            }
        }
    }

    /// Moves idle cursors up to what Kafka still has, and returns the ranges that are gone.
    pub fn skip_removed(
        &mut self,
        view: &str,
        earliest: &BTreeMap<TopicPartition, i64>,
    ) -> Vec<Range> {
        let mut removed = Vec::new();
        for (&partition, &end) in earliest {
            let Some(metadata) = self.partitions.get_mut(&partition) else {
                continue;
            };
            let Some(cursor) = metadata.cursors.get_mut(view) else {
                continue;
            };
            if cursor.open.is_none() && cursor.offset < end {
                removed.push(Range {
                    partition,
                    start: cursor.offset,
                    end,
                });
                cursor.move_to(end);
            }
        }
        removed
    }

    pub fn forget(&mut self, view: &str) {
        for metadata in self.partitions.values_mut() {
            metadata.retain_done(|done| *done.view != *view);
            metadata.cursors.remove(view);
        }
    }
}
