//! Cuts blocks out of the lanes' batches.
//!
//! A block takes the lanes of one set of views from many partitions, so that many partitions make no
//! more parts in ClickHouse than one does.

mod block_size;
mod draft;

use std::collections::BTreeMap;
use std::sync::Arc;

use weirhouse_model::{BlockId, ViewName};

use crate::action::{Action, Batch};
use crate::blocks::Blocks;
use crate::context::Context;
use crate::lanes::{Lanes, ReadyLane};
use crate::lookup::LOOKUP_INTERVAL;
use crate::metadata::{Generations, Manifest, OpenBlock};
use crate::settings::Settings;
use crate::time::Time;
use crate::topics::Topics;
use block_size::BlockSize;
use draft::{Draft, Volume};

/// Where a block comes from and where it goes.
pub(crate) struct SealingParts<'a, B> {
    pub(crate) lanes: &'a mut Lanes<B>,
    pub(crate) blocks: &'a mut Blocks,
    pub(crate) topics: &'a Topics,
    pub(crate) context: &'a mut Context<B>,
}

pub(crate) struct Sealer {
    new_block_id: Box<dyn FnMut() -> u128 + Send>,
    block_size: BlockSize,
    /// No more messages are awaited, so batches are sealed as soon as they can be.
    flush_now: bool,
    /// What waits for a block. It only decides when to wake, and can be too high until the next step.
    queued: Volume,
}

impl Sealer {
    pub(crate) fn new(new_block_id: impl FnMut() -> u128 + Send + 'static) -> Self {
        Self {
            new_block_id: Box::new(new_block_id),
            block_size: BlockSize::default(),
            flush_now: false,
            queued: Volume::default(),
        }
    }

    /// Returns whether that is a change.
    pub(crate) fn set_flush_now(&mut self, flush_now: bool) -> bool {
        let has_changed = self.flush_now != flush_now;
        self.flush_now = flush_now;
        has_changed
    }

    pub(crate) fn record_insert(&mut self) {
        self.block_size.record_insert();
    }

    pub(crate) fn record_out_of_memory(&mut self, settings: &Settings) {
        self.block_size.record_out_of_memory(settings.block_bytes);
    }

    fn full_block(&self, settings: &Settings) -> Volume {
        let bytes = self.block_size.bytes(settings.block_bytes);
        Volume::new(settings.block_messages, bytes)
    }

    /// Counts a batch that a lane has queued, and returns the time by which a block may be due.
    ///
    /// This saves a step for each batch: most change nothing until the block is full or old.
    pub(crate) fn record_batch<B>(&mut self, batch: &Batch<B>, settings: &Settings) -> Time {
        self.queued.add(Volume::new(batch.messages, batch.bytes));
        let is_full = self.queued.fills(self.full_block(settings));
        if is_full || self.flush_now || batch.messages == 0 {
            return Time::ZERO;
        }
        batch.arrived_at + settings.flush
    }

    /// Seals every block that is due. Lanes go into one block only if they have the same views.
    pub(crate) fn seal_due_blocks<B>(&mut self, now: Time, parts: &mut SealingParts<'_, B>) {
        let mut lanes_by_views = BTreeMap::<Arc<[ViewName]>, Vec<ReadyLane>>::new();
        for lane in parts.lanes.ready_lanes(now, &mut parts.context.partitions) {
            let views = lane.views.clone();
            lanes_by_views.entry(views).or_default().push(lane);
        }

        self.queued = Volume::default();
        for mut ready_lanes in lanes_by_views.into_values() {
            ready_lanes.sort_by_key(|lane| (lane.arrived_at, lane.id.partition));
            self.seal_lanes(now, &ready_lanes, parts);
        }
    }

    /// Seals what is due of one set of views' lanes, which come oldest first.
    ///
    /// While they hold a full block, one is cut from the oldest. What is left then waits until its
    /// oldest message is `flush` old, and all of it leaves together, so that the lanes stay in step
    /// and their next block spans as many partitions.
    fn seal_lanes<B>(
        &mut self,
        now: Time,
        mut ready_lanes: &[ReadyLane],
        parts: &mut SealingParts<'_, B>,
    ) {
        let full_block = self.full_block(&parts.context.settings);
        while !ready_lanes.is_empty() && Volume::of_lanes(ready_lanes).fills(full_block) {
            let used_lanes = self.seal_block(now, ready_lanes, parts);
            ready_lanes = &ready_lanes[used_lanes..];
        }

        let Some(oldest) = ready_lanes.first() else {
            return;
        };
        let due_at = oldest.arrived_at + parts.context.settings.flush;
        let is_urgent = self.flush_now || ready_lanes.iter().any(|lane| lane.is_urgent);
        if due_at > now && !is_urgent {
            self.queued.add(Volume::of_lanes(ready_lanes));
            parts.context.agenda.wake_by(due_at);
            return;
        }

        while !ready_lanes.is_empty() {
            let used_lanes = self.seal_block(now, ready_lanes, parts);
            ready_lanes = &ready_lanes[used_lanes..];
        }
    }

    /// Seals one block from the first of these lanes, and returns how many it has dealt with: at least one.
    ///
    /// Every sibling's metadata must have room for the manifest, so the block is halved until it
    /// has. If even one lane's does not fit, that lane is passed over.
    fn seal_block<B>(
        &mut self,
        now: Time,
        ready_lanes: &[ReadyLane],
        parts: &mut SealingParts<'_, B>,
    ) -> usize {
        let settings = &parts.context.settings;
        let first_lane = &ready_lanes[0];
        let most_lanes = settings.block_partitions.clamp(1, ready_lanes.len());
        let full_block = self.full_block(settings);
        let mut draft = Draft::fill(&ready_lanes[..most_lanes], parts.lanes, full_block);
        let id = BlockId((self.new_block_id)());

        while draft.lane_count() > 0 {
            let manifest = Arc::new(draft.manifest(now, id, parts.topics));
            let block = NewBlock::new(manifest, &first_lane.views, &parts.context.settings);
            if block.fits(parts.context) {
                block.open(now, &draft, parts);
                return draft.lane_count();
            }
            draft.halve();
        }

        if let Some(partition) = parts.context.partitions.get_mut(first_lane.id.partition) {
            partition.mark_crowded_out(&first_lane.views);
        }
        // Done entries may have filled the metadata, and a lookup clears those that are no longer needed.
        parts.context.agenda.look_up_by(now + LOOKUP_INTERVAL);
        1
    }
}

/// A block as it will stand in its views' cursors.
struct NewBlock {
    manifest: Arc<Manifest>,
    views: Arc<[ViewName]>,
    cursor_entries: Vec<(ViewName, OpenBlock)>,
}

impl NewBlock {
    fn new(manifest: Arc<Manifest>, views: &Arc<[ViewName]>, settings: &Settings) -> Self {
        let mut cursor_entries = Vec::new();
        for name in views.iter() {
            let open = OpenBlock {
                manifest: manifest.clone(),
                fingerprint: settings
                    .active_view(name)
                    .map_or(0, |view| view.fingerprint),
                generations: Generations::default(),
            };
            cursor_entries.push((name.clone(), open));
        }
        Self {
            manifest,
            views: views.clone(),
            cursor_entries,
        }
    }

    fn fits<B>(&self, context: &Context<B>) -> bool {
        let mut siblings = context.partitions.siblings(&self.manifest);
        siblings.all(|sibling| sibling.has_room(&self.cursor_entries, &context.settings))
    }

    /// Takes the batches out of their lanes, and has the manifest committed on every sibling.
    fn open<B>(self, now: Time, draft: &Draft, parts: &mut SealingParts<'_, B>) {
        let mut batches = Vec::new();
        for cut in draft.cuts_by_partition() {
            batches.extend(parts.lanes.take_batches(cut.lane, cut.batches));
            if let Some(sibling) = parts.context.partitions.get_mut(cut.lane.partition) {
                sibling.open_block(now, &self.cursor_entries);
            }
        }

        parts
            .blocks
            .add_sealed(self.manifest.clone(), &self.cursor_entries);
        parts.context.agenda.push(Action::Seal {
            manifest: self.manifest,
            views: self.views,
            batches,
        });
        parts.context.agenda.wake_now();
    }
}
