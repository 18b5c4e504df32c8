//! The broker's limit on commit metadata, and how its room is shared out.
//!
//! Every view takes a few bytes. A view that is apart from the others, with a cursor and an open block of its own,
//! takes ten times that. So room is kept for some views to be apart, and blocks span fewer partitions to keep it.

use std::collections::BTreeSet;

use super::PREFIX;
use super::short::{FINGERPRINT_BYTES, ID_BYTES};
use super::version_2::{Form, write};
use crate::{Metadata, TopicName};

const HEADER_BYTES: usize = 20;
const VIEW_BYTES: usize = ID_BYTES + FINGERPRINT_BYTES;
/// A cursor, a manifest of one partition, and a done block, with offsets of up to five bytes.
const APART_BYTES: usize = 72;
/// What a block adds while only some of its views have stored it: a second cursor, and a done block.
const HALF_CLOSED_BYTES: usize = 40;

/// The most characters of metadata that the brokers take for one partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MetadataLimit(pub usize);

impl Default for MetadataLimit {
    /// That of Kafka's `offset.metadata.max.bytes`.
    fn default() -> Self {
        Self(4096)
    }
}

/// A tenth of the views, and the cursor that the others share.
fn fewest_apart(views: usize) -> usize {
    (views.div_ceil(10) + 1).min(views)
}

impl MetadataLimit {
    /// What is left after the prefix, the version and base64.
    pub(super) fn bytes(self) -> usize {
        self.0.saturating_sub(PREFIX.len() + "2:".len()) * 3 / 4
    }

    /// How many views fit, with a tenth of them behind and each with a block open.
    pub fn most_views(self) -> usize {
        let fits = |views: &usize| {
            HEADER_BYTES + views * VIEW_BYTES + fewest_apart(*views) * APART_BYTES <= self.bytes()
        };
        (1..).take_while(fits).count()
    }

    /// All of a small stream's views may be apart, in up to two thirds of the room.
    fn cursors_to_keep_room_for(self, views: usize) -> usize {
        let spare = self
            .bytes()
            .saturating_sub(HEADER_BYTES + views * VIEW_BYTES);
        (spare * 2 / 3 / APART_BYTES).clamp(fewest_apart(views), views)
    }

    /// Whether metadata in which a block has just been opened leaves enough room.
    ///
    /// Any block must leave room for the open ones to close. One that spans partitions must also leave the room that
    /// is kept for views to be apart, so that held views crowd out no other.
    pub(crate) fn allows(
        self,
        metadata: &Metadata,
        topic: TopicName,
        spans_partitions: bool,
    ) -> bool {
        let mut blocks = BTreeSet::new();
        let mut shared_blocks = BTreeSet::new();
        let mut open_views = 0;
        for manifest in metadata.manifests() {
            open_views += 1;
            if !blocks.insert(manifest.id) {
                shared_blocks.insert(manifest.id);
            }
        }
        let mut needed =
            write(metadata, topic, Form::Short).len() + shared_blocks.len() * HALF_CLOSED_BYTES;
        if spans_partitions {
            let views = metadata.cursors.len();
            needed += (views - open_views) * FINGERPRINT_BYTES;
            needed += self
                .cursors_to_keep_room_for(views)
                .saturating_sub(blocks.len())
                * APART_BYTES;
        }
        needed <= self.bytes()
    }
}
