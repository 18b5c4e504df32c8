//! An operator's changes to one view's cursors, made while the group has no member.
//!
//! A commit can land for only some partitions, so each change leaves every partition sound on its own.

use std::collections::BTreeMap;

use crate::survey::Survey;
use crate::{
    BlockId, GroupOffsets, Metadata, MetadataError, Open, Range, TopicPartition, ViewName,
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
    pub fn read(offsets: &GroupOffsets) -> Result<Self, UnreadableCursors> {
        let survey = Survey::new(offsets);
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
                cursor.offset = start;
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
                cursor.offset = end;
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
