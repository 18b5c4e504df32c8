//! Cuts blocks out of the lanes' batches.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::blocks::{Block, Duty, Rows, Step};
use crate::lanes::LaneKind;
use crate::recovery::SURVEY_INTERVAL;
use crate::{
    Action, BlockId, Generations, LeaderEpoch, Ledger, Manifest, Metadata, Open, Range, Time,
    TopicId, TopicName, TopicPartition, ViewName,
};

/// A lane with batches, none of whose views has a block open.
#[derive(Clone, Copy)]
struct Ready {
    since: Time,
    partition: TopicPartition,
    lane: usize,
    messages: usize,
    bytes: usize,
    /// It has failed, is short of memory, or has reached the lane ahead, which it joins by sealing.
    urgent: bool,
}

/// A lane's part in a block.
struct Cut {
    lane: usize,
    batches: usize,
    range: Range,
    epoch: Option<LeaderEpoch>,
}

impl<B> Ledger<B> {
    pub(crate) fn seal_blocks(&mut self, now: Time) {
        self.queued_messages = 0;
        self.queued_bytes = 0;
        for (views, mut ready) in self.ready_lanes(now) {
            ready.sort_by_key(|lane| (lane.since, lane.partition));
            while let Some(oldest) = ready.first() {
                let (messages, bytes) = ready.iter().fold((0, 0), |sum, lane| {
                    (sum.0 + lane.messages, sum.1 + lane.bytes)
                });
                let due = oldest.since + self.settings.flush;
                let full = messages >= self.settings.block_messages || bytes >= self.block_bytes();
                if !(full || due <= now || self.flush_now || ready.iter().any(|lane| lane.urgent)) {
                    self.queued_messages += messages;
                    self.queued_bytes += bytes;
                    self.wake_by(due);
                    break;
                }
                // Lanes that came of age together leave together, so that the next blocks stay whole too.
                let mut lanes = if full {
                    self.settings.block_partitions.clamp(1, ready.len())
                } else {
                    ready.len()
                };
                while lanes > 0 {
                    let taken = self.seal(
                        now,
                        &views,
                        &ready[..lanes.min(self.settings.block_partitions.max(1))],
                    );
                    ready.drain(..taken);
                    lanes = if full { 0 } else { lanes - taken };
                }
            }
        }
    }

    fn ready_lanes(&mut self, now: Time) -> BTreeMap<Arc<[ViewName]>, Vec<Ready>> {
        let mut groups = BTreeMap::<_, Vec<Ready>>::new();
        for (&partition, owned) in &mut self.owned {
            for at in 0..owned.lanes.len() {
                if owned.lanes[at].batches.is_empty()
                    || owned.lanes[at].open_questions > 0
                    || !owned.lanes[at].views.iter().all(|view| owned.is_idle(view))
                {
                    continue;
                }
                // Offsets without messages, such as transaction markers, need no block.
                while let Some(empty) = owned.lanes[at]
                    .batches
                    .pop_front_if(|batch| batch.messages == 0)
                {
                    let lane = &mut owned.lanes[at];
                    lane.sealed = empty.end;
                    let cursors = owned
                        .metadata
                        .cursors
                        .iter_mut()
                        .filter(|(view, _)| lane.views.contains(view));
                    cursors.for_each(|(_, cursor)| cursor.offset = empty.end);
                    owned.commit_before(now);
                }
                let lane = &owned.lanes[at];
                let Some(first) = lane.batches.front() else {
                    continue;
                };
                let caught_up = owned
                    .lane_ahead(at)
                    .is_some_and(|ahead| ahead.sealed == lane.end());
                groups.entry(lane.views.clone()).or_default().push(Ready {
                    since: first.since,
                    partition,
                    lane: at,
                    messages: lane.batches.iter().map(|batch| batch.messages).sum(),
                    bytes: lane.batches.iter().map(|batch| batch.bytes).sum(),
                    urgent: caught_up || lane.seal_now || lane.kind == LaneKind::Failed,
                });
            }
        }
        groups
    }

    /// Seals a block from the first of these lanes, and returns how many of them it has dealt with.
    fn seal(&mut self, now: Time, views: &Arc<[ViewName]>, ready: &[Ready]) -> usize {
        let mut cuts = self.cut(ready);
        let id = BlockId((self.new_id)());
        let manifest = loop {
            let manifest = Arc::new(self.manifest_of(now, id, &cuts));
            if cuts
                .iter()
                .all(|cut| self.has_room(cut.range.partition, views, &manifest))
            {
                break manifest;
            }
            if let [only] = &cuts[..] {
                if let Some(owned) = self.owned.get_mut(&only.range.partition) {
                    owned.crowded_out.extend(views.iter().cloned());
                }
                // Done entries may have filled the metadata, and a survey clears those that are no longer needed.
                self.survey_by(now + SURVEY_INTERVAL);
                return 1;
            }
            cuts.truncate(cuts.len() / 2);
        };
        let taken = cuts.len();
        cuts.sort_by_key(|cut| cut.range.partition);
        let mut batches = Vec::new();
        for cut in cuts {
            let metadata = self.opened(cut.range.partition, views, &manifest);
            let Some(owned) = self.owned.get_mut(&cut.range.partition) else {
                continue;
            };
            let lane = &mut owned.lanes[cut.lane];
            batches.extend(lane.batches.drain(..cut.batches).map(|batch| batch.output));
            lane.sealed = cut.range.end;
            lane.seal_now = false;
            if lane.kind == LaneKind::Alone {
                owned.on_probation.retain(|view| !views.contains(view));
            }
            owned.crowded_out.retain(|view| !views.contains(view));
            owned.metadata = metadata;
            owned.commit_before(now);
        }
        let duty = |view: &ViewName| {
            (
                view.clone(),
                Duty::new(self.fingerprint(view), Step::Commit, Rows::Sealed),
            )
        };
        let duties = views.iter().map(duty).collect();
        self.blocks.insert(
            id,
            Block {
                manifest: manifest.clone(),
                confirmed: false,
                shared: false,
                duties,
            },
        );
        self.actions.push(Action::Seal {
            manifest,
            views: views.clone(),
            batches,
        });
        self.touch();
        taken
    }

    /// Takes batches from one lane after another, until the block is full. The first is taken whatever its size.
    fn cut(&self, ready: &[Ready]) -> Vec<Cut> {
        let mut messages = 0;
        let mut bytes = 0;
        let mut cuts = Vec::new();
        for ready in ready {
            let lane = &self.owned[&ready.partition].lanes[ready.lane];
            let mut cut = Cut {
                lane: ready.lane,
                batches: 0,
                range: Range {
                    partition: ready.partition,
                    start: lane.sealed,
                    end: lane.sealed,
                },
                epoch: None,
            };
            for batch in &lane.batches {
                if messages > 0
                    && (messages >= self.settings.block_messages || bytes >= self.block_bytes())
                {
                    break;
                }
                messages += batch.messages;
                bytes += batch.bytes;
                cut.batches += 1;
                cut.range.end = batch.end;
                cut.epoch = batch.epoch.or(cut.epoch);
            }
            if cut.batches == 0 {
                break;
            }
            cuts.push(cut);
        }
        cuts
    }

    fn manifest_of(&self, now: Time, id: BlockId, cuts: &[Cut]) -> Manifest {
        let mut ranges: Vec<Range> = cuts.iter().map(|cut| cut.range).collect();
        ranges.sort_by_key(|range| range.partition);
        Manifest {
            id,
            sealed_at: now.as_secs(),
            epochs: cuts
                .iter()
                .filter_map(|cut| Some((cut.range.partition, cut.epoch?)))
                .collect(),
            topic_ids: self.topic_ids_of(&ranges),
            ranges,
        }
    }

    /// What a manifest with these ranges must say of their topics.
    fn topic_ids_of(&self, ranges: &[Range]) -> BTreeMap<TopicName, TopicId> {
        let topics = ranges.iter().map(|range| range.partition.topic);
        let ids: BTreeMap<_, _> = topics
            .map(|topic| (topic, self.topic_id(topic).unwrap_or_default()))
            .collect();
        if ids.len() > 1 { ids } else { BTreeMap::new() }
    }

    fn fingerprint(&self, view: &str) -> u64 {
        self.active(view).map_or(0, |view| view.fingerprint)
    }

    /// The partition's metadata with this block open for these views.
    fn opened(
        &self,
        partition: TopicPartition,
        views: &[ViewName],
        manifest: &Arc<Manifest>,
    ) -> Metadata {
        let mut metadata = self.owned[&partition].metadata.clone();
        for (view, cursor) in metadata
            .cursors
            .iter_mut()
            .filter(|(view, _)| views.contains(view))
        {
            let fingerprint = self.fingerprint(view);
            cursor.open = Some(Open {
                manifest: manifest.clone(),
                fingerprint,
                generations: Generations::default(),
            });
        }
        metadata
    }

    fn has_room(
        &self,
        partition: TopicPartition,
        views: &[ViewName],
        manifest: &Arc<Manifest>,
    ) -> bool {
        let metadata = self.opened(partition, views, manifest);
        self.settings
            .metadata_limit
            .allows(&metadata, partition.topic, manifest.ranges.len() > 1)
    }
}
