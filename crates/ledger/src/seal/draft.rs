//! A block that is being put together, and may yet shrink to fit the commit metadata.

use std::collections::BTreeMap;

use weirhouse_model::{BlockId, LeaderEpoch, Range};

use crate::action::LaneId;
use crate::lanes::{Lanes, ReadyLane};
use crate::metadata::Manifest;
use crate::time::Time;
use crate::topics::Topics;

/// An amount of messages, or the most that a block should have.
#[derive(Clone, Copy, Default)]
pub(super) struct Volume {
    messages: usize,
    bytes: usize,
}

impl Volume {
    pub(super) fn new(messages: usize, bytes: usize) -> Self {
        Self { messages, bytes }
    }

    pub(super) fn of_lanes(lanes: &[ReadyLane]) -> Self {
        let mut volume = Self::default();
        for lane in lanes {
            volume.add(Self::new(lane.messages, lane.bytes));
        }
        volume
    }

    pub(super) fn add(&mut self, other: Self) {
        self.messages += other.messages;
        self.bytes += other.bytes;
    }

    /// Whether either of the two limits is reached.
    pub(super) fn fills(self, limit: Self) -> bool {
        self.messages >= limit.messages || self.bytes >= limit.bytes
    }
}

/// One lane's part in a block: its first batches.
pub(super) struct Cut {
    pub(super) lane: LaneId,
    pub(super) batches: usize,
    range: Range,
    /// The epoch of its last message.
    epoch: Option<LeaderEpoch>,
}

pub(super) struct Draft {
    /// In the order of the lanes that were offered, which is oldest first.
    cuts: Vec<Cut>,
}

impl Draft {
    /// Takes batches from one lane after another, until the block is full.
    ///
    /// The first batch is taken whatever its size, so a draft is never empty.
    pub(super) fn fill<B>(ready_lanes: &[ReadyLane], lanes: &Lanes<B>, limit: Volume) -> Self {
        let mut volume = Volume::default();
        let mut cuts = Vec::new();
        for ready in ready_lanes {
            let lane = lanes
                .get(ready.id)
                .expect("a ready lane has not been stopped");
            let mut cut = Cut {
                lane: ready.id,
                batches: 0,
                range: Range {
                    partition: ready.id.partition,
                    start: lane.start(),
                    end: lane.start(),
                },
                epoch: None,
            };
            for batch in lane.batches() {
                if volume.messages > 0 && volume.fills(limit) {
                    break;
                }
                volume.add(Volume::new(batch.messages, batch.bytes));
                cut.batches += 1;
                cut.range.end = batch.end;
                cut.epoch = batch.epoch.or(cut.epoch);
            }

            if cut.batches == 0 {
                break;
            }
            cuts.push(cut);
        }
        Self { cuts }
    }

    pub(super) fn lane_count(&self) -> usize {
        self.cuts.len()
    }

    /// Keeps the older half of its lanes.
    pub(super) fn halve(&mut self) {
        self.cuts.truncate(self.cuts.len() / 2);
    }

    pub(super) fn cuts_by_partition(&self) -> Vec<&Cut> {
        let mut cuts: Vec<&Cut> = self.cuts.iter().collect();
        cuts.sort_by_key(|cut| cut.range.partition);
        cuts
    }

    pub(super) fn manifest(&self, now: Time, id: BlockId, topics: &Topics) -> Manifest {
        let mut manifest = Manifest {
            id,
            sealed_at: now.as_secs(),
            ranges: Vec::new(),
            epochs: BTreeMap::new(),
            topic_ids: BTreeMap::new(),
        };
        for cut in self.cuts_by_partition() {
            let partition = cut.range.partition;
            manifest.ranges.push(cut.range);
            if let Some(epoch) = cut.epoch {
                manifest.epochs.insert(partition, epoch);
            }
            let topic_id = topics.id(partition.topic).unwrap_or_default();
            manifest.topic_ids.insert(partition.topic, topic_id);
        }

        // A partition's metadata has its own topic's id already.
        if manifest.topic_ids.len() == 1 {
            manifest.topic_ids.clear();
        }
        manifest
    }
}
