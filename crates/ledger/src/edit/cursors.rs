//! Works out a change to one view's cursors, for a time at which no host works on the view.
//!
//! A commit can land for only some partitions, so each change leaves every partition sound on its own.

use std::collections::{BTreeMap, BTreeSet};

use weirhouse_model::{BlockId, Range, TopicPartition, ViewName};

use super::request::{EditKind, EditRequest, EditRequests};
use crate::lookup::{Found, GroupLookup, GroupOffsets, OffsetHold};
use crate::metadata::{Cursor, Metadata, MetadataError, OpenBlock};

/// A partition's metadata cannot be read, so no edit of the group is safe.
#[derive(Clone, Debug, thiserror::Error)]
#[error("partition {} of {}: {cause}", partition.index, partition.topic)]
pub struct UnreadableCursorsError {
    partition: TopicPartition,
    cause: MetadataError,
}

/// A view cannot be rewound while it has a block that it may or may not have stored.
#[derive(Clone, Debug, thiserror::Error)]
#[error("the view has block {0} open; run a host until it is stored, or use `view skip`")]
pub struct BlockIsOpenError(BlockId);

/// A group's cursors, to look at or to edit. Nothing changes in Kafka until the caller commits
/// [`changed`](Self::changed).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cursors {
    partitions: BTreeMap<TopicPartition, Metadata>,
    holds: BTreeMap<TopicPartition, OffsetHold>,
    /// The group as it was before any change.
    lookup: GroupLookup,
}

impl Cursors {
    /// `views` has the names that the metadata may hold only as ids.
    pub fn read(
        offsets: &GroupOffsets,
        views: &[ViewName],
    ) -> Result<Self, UnreadableCursorsError> {
        let lookup = GroupLookup::new(offsets, views, &BTreeSet::new());
        let mut partitions = BTreeMap::new();
        let mut holds = BTreeMap::new();
        for (&partition, found) in lookup.partitions() {
            match found {
                Found::Ours(metadata) => {
                    partitions.insert(partition, metadata.clone());
                }
                Found::Held(hold) => {
                    holds.insert(partition, *hold);
                }
                Found::Unreadable(cause) => {
                    let cause = cause.clone();
                    return Err(UnreadableCursorsError { partition, cause });
                }
                Found::Foreign { .. } | Found::OfDeletedTopic => {}
            }
        }
        Ok(Self {
            partitions,
            holds,
            lookup,
        })
    }

    /// The metadata of the partitions that have ours, with the edits so far.
    pub fn partitions(&self) -> &BTreeMap<TopicPartition, Metadata> {
        &self.partitions
    }

    /// The partitions that no host reads until [`accept`](Self::accept) has given them an offset.
    pub fn holds(&self) -> &BTreeMap<TopicPartition, OffsetHold> {
        &self.holds
    }

    /// The partitions that differ from what was read, each with its count of edits raised.
    pub fn changed(&self) -> BTreeMap<TopicPartition, Metadata> {
        let before: BTreeMap<TopicPartition, &Metadata> = self.lookup.ours().collect();
        let mut changed = BTreeMap::new();
        for (&partition, metadata) in &self.partitions {
            let before = before.get(&partition);
            if before != Some(&metadata) {
                let edits_before = before.map_or(0, |before| before.edits);
                let mut metadata = metadata.clone();
                metadata.edits = edits_before.wrapping_add(1);
                changed.insert(partition, metadata);
            }
        }
        changed
    }

    /// The requests by which the hosts would make the changes to this view.
    pub fn replacements(&self, view: &ViewName) -> EditRequests {
        let mut requests = EditRequests::new();
        for (partition, before) in self.lookup.ours() {
            let request = EditRequest::new(EditKind::Replace, view, &self.partitions[&partition]);
            if !request.is_met_by(before) {
                requests.insert(partition, request);
            }
        }
        requests
    }

    /// The requests that pause or resume the view, on the partitions where that is still to do.
    pub fn requests_to(&self, kind: EditKind, view: &ViewName) -> EditRequests {
        let mut requests = EditRequests::new();
        for (&partition, metadata) in &self.partitions {
            let request = EditRequest::new(kind, view, metadata);
            if !request.is_met_by(metadata) {
                requests.insert(partition, request);
            }
        }
        requests
    }

    /// Those of the requests that no host has carried out or declined yet.
    pub fn unanswered(&self, requests: &EditRequests) -> EditRequests {
        let mut unanswered = requests.clone();
        unanswered.retain(|partition, request| {
            let metadata = self.partitions.get(partition);
            metadata.is_some_and(|metadata| request.is_next_for(metadata))
        });
        unanswered
    }

    /// Makes the changes that the hosts would, for a group that has none.
    pub fn carry_out(&mut self, requests: &EditRequests) {
        for (partition, request) in self.unanswered(requests) {
            if let Some(metadata) = self.partitions.get_mut(&partition) {
                request.apply_to(metadata);
            }
        }
    }

    /// The views that an operator has paused, on any partition.
    pub fn paused_views(&self) -> BTreeSet<ViewName> {
        self.lookup.paused_views()
    }

    fn cursor_mut(&mut self, partition: TopicPartition, view: &str) -> Option<&mut Cursor> {
        self.partitions.get_mut(&partition)?.cursors.get_mut(view)
    }

    /// Has these views read a held partition from this offset.
    pub fn accept(&mut self, partition: TopicPartition, offset: i64, views: &[ViewName]) {
        let mut metadata = Metadata {
            topic_id: self.lookup.topic_id(partition.topic),
            first_partitions: self.lookup.partition_count(partition.topic),
            ..Metadata::default()
        };
        let paused_views = self.lookup.paused_views();
        for view in views {
            // Where it began is not known. With 0, a backfill finds nothing that it would store again.
            let cursor = Cursor {
                began: 0,
                is_paused: paused_views.contains(view),
                ..Cursor::at(offset)
            };
            metadata.cursors.insert(view.clone(), cursor);
        }
        self.partitions.insert(partition, metadata);
    }

    /// Moves a view's cursors back to these offsets, and returns what it will read again.
    pub fn rewind(
        &mut self,
        view: &str,
        offsets: &BTreeMap<TopicPartition, i64>,
    ) -> Result<Vec<Range>, BlockIsOpenError> {
        for metadata in self.partitions.values() {
            if let Some(cursor) = metadata.cursors.get(view)
                && let Some(open) = &cursor.open
            {
                return Err(BlockIsOpenError(open.manifest.id));
            }
        }

        let mut rewound = Vec::new();
        for (&partition, &start) in offsets {
            let Some(cursor) = self.cursor_mut(partition, view) else {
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

    /// Closes the view's open blocks without inserting them.
    ///
    /// Returns those that it may not have stored. Their messages must become dead letters before the
    /// change is committed.
    pub fn skip_blocks(&mut self, view: &ViewName) -> Vec<OpenBlock> {
        let mut skipped: Vec<OpenBlock> = Vec::new();
        for (&partition, metadata) in &mut self.partitions {
            let Some(cursor) = metadata.cursors.get_mut(view) else {
                continue;
            };
            let Some(open) = &mut cursor.open else {
                continue;
            };
            let verdict = self.lookup.judge(&open.manifest, view);
            if verdict.is_void() {
                cursor.open = None;
                continue;
            }

            open.generations = verdict.generations().clone();
            let is_stored = verdict.is_stored_under(&open.generations);
            let is_listed = skipped.iter().any(|other| other.manifest == open.manifest);
            if !is_stored && !is_listed {
                skipped.push(open.clone());
            }
            metadata.close_block(partition, view);
        }
        skipped
    }

    /// Lifts the hold on cursors whose log has diverged. One that is past its log's end goes back to that.
    pub fn skip_divergence(&mut self, view: &str, log_ends: &BTreeMap<TopicPartition, i64>) {
        for (&partition, &log_end) in log_ends {
            let Some(cursor) = self.cursor_mut(partition, view) else {
                continue;
            };
            if cursor.has_diverged && cursor.open.is_none() {
                let offset = cursor.offset.min(log_end);
                cursor.move_to(offset);
                cursor.began = cursor.began.min(offset);
            }
        }
    }

    /// Moves idle cursors up to what Kafka still has, and returns the ranges that retention has removed.
    pub fn skip_removed(
        &mut self,
        view: &str,
        log_starts: &BTreeMap<TopicPartition, i64>,
    ) -> Vec<Range> {
        let mut removed = Vec::new();
        for (&partition, &log_start) in log_starts {
            let Some(cursor) = self.cursor_mut(partition, view) else {
                continue;
            };
            if cursor.open.is_none() && cursor.offset < log_start {
                removed.push(Range {
                    partition,
                    start: cursor.offset,
                    end: log_start,
                });
                cursor.move_to(log_start);
            }
        }
        removed
    }

    /// Removes all that is kept of a view. One of the same name then starts as a new view does.
    pub fn forget(&mut self, view: &str) {
        for metadata in self.partitions.values_mut() {
            metadata.forget(view);
        }
    }
}
