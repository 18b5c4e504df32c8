//! The broker's limit on commit metadata, and how its room is shared out.
//!
//! Every view takes a few bytes. A view that is *apart* from the others, with a cursor and an open
//! block of its own, takes ten times that. So room is kept for some views to be apart, and blocks
//! span fewer partitions to keep it.

use std::collections::BTreeMap;

use weirhouse_model::{BlockId, TopicName};

use super::PREFIX;
use super::short::{FINGERPRINT_BYTES, ID_BYTES};
use super::version_2::{self, Form};
use crate::metadata::{Manifest, Metadata};

/// Kafka's default for `offset.metadata.max.bytes`.
const KAFKA_DEFAULT: usize = 4096;
/// What metadata takes before it has any view.
const HEADER_BYTES: usize = 20;
/// What each view takes in the short form, with a block open.
const VIEW_BYTES: usize = ID_BYTES + FINGERPRINT_BYTES;
/// A cursor, a manifest of one partition, and a done block, with offsets of up to five bytes.
const APART_BYTES: usize = 72;
/// What a block adds while only some of its views have stored it: a second cursor, and a done block.
const HALF_CLOSED_BYTES: usize = 40;

/// The most characters of metadata that the brokers take for one partition. The default is Kafka's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MetadataLimit(pub usize);

impl Default for MetadataLimit {
    fn default() -> Self {
        Self(KAFKA_DEFAULT)
    }
}

/// The fewest cursors to keep room for: a tenth of the views, and the one that the others share.
fn fewest_apart(views: usize) -> usize {
    (views.div_ceil(10) + 1).min(views)
}

/// The room that this many views need, with a tenth of them behind and each with a block open.
fn bytes_for(views: usize) -> usize {
    HEADER_BYTES + views * VIEW_BYTES + fewest_apart(views) * APART_BYTES
}

impl MetadataLimit {
    /// What is left after the prefix, the version and base64.
    pub(super) fn bytes(self) -> usize {
        let characters = self.0.saturating_sub(PREFIX.len() + "2:".len());
        characters * 3 / 4
    }

    /// How many views fit, with a tenth of them behind and each with a block open.
    pub fn most_views(self) -> usize {
        let mut views = 0;
        while bytes_for(views + 1) <= self.bytes() {
            views += 1;
        }
        views
    }

    /// All of a small stream's views may be apart, in up to two thirds of the room.
    fn cursors_to_keep_room_for(self, views: usize) -> usize {
        let spare_bytes = self
            .bytes()
            .saturating_sub(HEADER_BYTES + views * VIEW_BYTES);
        let cursors = spare_bytes * 2 / 3 / APART_BYTES;
        cursors.clamp(fewest_apart(views), views)
    }

    /// Whether metadata in which `new_block` has just been opened leaves enough room.
    ///
    /// Any block must leave room for the open ones to close. One that spans partitions must also
    /// leave the room that is kept for views to be apart, so that held views crowd out no other.
    pub(crate) fn allows(
        self,
        metadata: &Metadata,
        topic: TopicName,
        new_block: &Manifest,
    ) -> bool {
        let mut needed = bytes_to_close_blocks(metadata, topic);
        if new_block.ranges.len() > 1 {
            let views = metadata.cursors.len();
            let idle_views = views - metadata.open_manifests().count();
            needed += idle_views * FINGERPRINT_BYTES;

            let kept_cursors = self.cursors_to_keep_room_for(views);
            let open_blocks = views_by_block(metadata).len();
            needed += kept_cursors.saturating_sub(open_blocks) * APART_BYTES;
        }
        needed <= self.bytes()
    }

    /// Whether the metadata fits, now and while its open blocks close.
    pub(crate) fn lets_blocks_close(self, metadata: &Metadata, topic: TopicName) -> bool {
        bytes_to_close_blocks(metadata, topic) <= self.bytes()
    }
}

/// How many views have each block open.
fn views_by_block(metadata: &Metadata) -> BTreeMap<BlockId, usize> {
    let mut counts = BTreeMap::new();
    for manifest in metadata.open_manifests() {
        *counts.entry(manifest.id).or_default() += 1;
    }
    counts
}

/// The most that the metadata takes until its open blocks are closed.
fn bytes_to_close_blocks(metadata: &Metadata, topic: TopicName) -> usize {
    let view_counts = views_by_block(metadata).into_values();
    let blocks_of_several_views = view_counts.filter(|views| *views > 1).count();
    let present_bytes = version_2::write(metadata, topic, Form::Short).len();
    present_bytes + blocks_of_several_views * HALF_CLOSED_BYTES
}
