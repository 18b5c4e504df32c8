//! The open blocks that this host works on, from their sealing until every view has stored them.

mod block;
mod pending_insert;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use weirhouse_model::{BlockId, Failure, TopicPartition, ViewName};

use crate::context::Context;
use crate::lookup::{GroupLookup, LOOKUP_INTERVAL};
use crate::metadata::{Manifest, OpenBlock};
use crate::partitions::{OwnedPartition, Partitions};
use crate::time::Time;
use block::Block;
pub(crate) use block::Outcome;
pub(crate) use pending_insert::PendingInsert;
use pending_insert::Stage;

#[derive(Default)]
pub(crate) struct Blocks {
    open: BTreeMap<BlockId, Block>,
    /// The done entries of blocks whose siblings are all this host's. One clean commit closes such a
    /// block on all of them, so its entries can then go without a lookup.
    closed_on_all_siblings: BTreeSet<(BlockId, ViewName)>,
}

impl Blocks {
    /// The work on the block that a view has open on this partition, if this host has taken it up.
    pub(crate) fn insert_of(
        &self,
        partition: &OwnedPartition,
        view: &str,
    ) -> Option<&PendingInsert> {
        let open = partition.block_of(view)?;
        self.open.get(&open.manifest.id)?.inserts().get(view)
    }

    pub(crate) fn insert_of_mut(
        &mut self,
        partition: &OwnedPartition,
        view: &str,
    ) -> Option<&mut PendingInsert> {
        let open = partition.block_of(view)?;
        self.open.get_mut(&open.manifest.id)?.insert_mut(view)
    }

    /// The views that have work in some block. One may come several times.
    pub(crate) fn views(&self) -> impl Iterator<Item = &ViewName> {
        self.open.values().flat_map(|block| block.inserts().keys())
    }

    pub(crate) fn add_sealed(&mut self, manifest: Arc<Manifest>, views: &[(ViewName, OpenBlock)]) {
        self.open
            .insert(manifest.id, Block::sealed(manifest, views));
    }

    /// Takes up a view's part in a block that was found open in a partition's metadata.
    pub(crate) fn adopt(&mut self, view: &ViewName, open: &OpenBlock) {
        let entry = self.open.entry(open.manifest.id);
        let block = entry.or_insert_with(|| Block::found(open.manifest.clone()));
        block.adopt(view, open);
    }

    /// Moves every open block on as far as it can go without an answer from the driver.
    ///
    /// 1. Drop the inserts that are no longer needed.
    /// 2. Start each insert that is `Ready`. If the driver lacks its rows, start a replay instead.
    ///    A view has one replay at a time, so that one which is far behind cannot fill the memory.
    /// 3. Send each failed insert whose pause is over back to the lookup or the commit.
    ///
    /// Invariant: only a clean commit makes an insert `Ready`, and a replay or a failure sends it
    /// back to wait for another. So every attempt follows a commit of its manifest and its tokens.
    pub(crate) fn advance<B>(&mut self, now: Time, context: &mut Context<B>) {
        self.drop_needless(context);

        let mut replaying_views = self.replaying_views();
        for block in self.open.values_mut() {
            block.start_ready_views(&mut replaying_views, context);
            block.start_due_retries(now, context);
        }
    }

    fn replaying_views(&self) -> BTreeSet<ViewName> {
        let inserts = self.open.values().flat_map(Block::inserts);
        let replays = inserts.filter(|(_, insert)| insert.has_replay());
        replays.map(|(view, _)| view.clone()).collect()
    }

    pub(crate) fn drop_needless<B>(&mut self, context: &mut Context<B>) {
        for block in self.open.values_mut() {
            block.drop_needless_inserts(context);
        }
        self.open.retain(|_, block| !block.inserts().is_empty());
    }

    /// Closes the waiting inserts that another host has finished, and lets the others go on.
    pub(crate) fn handle_lookup<B>(
        &mut self,
        now: Time,
        lookup: &GroupLookup,
        context: &mut Context<B>,
    ) {
        let mut stored = Vec::new();
        for (&id, block) in &mut self.open {
            for view in block.views_in(&Stage::AwaitingLookup) {
                let outcome = block.handle_lookup(now, &view, lookup, &mut context.partitions);
                if outcome == Outcome::Stored {
                    stored.push((id, view));
                }
            }
        }
        for (id, view) in stored {
            self.close(now, id, &view, context);
        }
    }

    /// Kafka now has the metadata of the `committed` partitions, which are all that had changed.
    pub(crate) fn handle_clean_commit(
        &mut self,
        committed: &[TopicPartition],
        partitions: &mut Partitions,
    ) {
        let needless = std::mem::take(&mut self.closed_on_all_siblings);
        for &id in committed {
            if let Some(partition) = partitions.get_mut(id) {
                partition.retain_done(|done| !needless.contains(&(done.block, done.view.clone())));
            }
        }
        for block in self.open.values_mut() {
            block.handle_clean_commit();
        }
    }

    pub(crate) fn handle_replay<B>(
        &mut self,
        now: Time,
        id: BlockId,
        view: &ViewName,
        result: Result<(), Failure>,
        context: &mut Context<B>,
    ) {
        if let Some(block) = self.open.get_mut(&id) {
            block.handle_replay(now, view, result, context);
        }
    }

    pub(crate) fn handle_insert<B>(
        &mut self,
        now: Time,
        id: BlockId,
        view: &ViewName,
        result: Result<(), Failure>,
        context: &mut Context<B>,
    ) -> Outcome {
        let Some(block) = self.open.get_mut(&id) else {
            return Outcome::StillOpen;
        };
        let outcome = block.handle_insert(now, view, result, context);
        if outcome == Outcome::Stored {
            self.close(now, id, view, context);
        }
        outcome
    }

    fn close<B>(&mut self, now: Time, id: BlockId, view: &ViewName, context: &mut Context<B>) {
        let Some(block) = self.open.get_mut(&id) else {
            return;
        };
        block.close(now, view, &mut context.partitions);
        if block.is_shared() {
            // Only a lookup can show when the other hosts' siblings no longer need the done entries.
            context.agenda.look_up_by(now + LOOKUP_INTERVAL);
        } else {
            self.closed_on_all_siblings.insert((id, view.clone()));
        }
        self.drop_needless(context);
    }

    /// Another host may now work on every block that spans this partition.
    ///
    /// Returns the siblings of those blocks that are not confirmed. Their manifests may or may not
    /// have reached Kafka, and the new owner will judge by what did. This host must judge the same,
    /// so it has to read those siblings' metadata from Kafka again.
    pub(crate) fn handle_lost_partition(&mut self, lost: TopicPartition) -> Vec<TopicPartition> {
        // It is not known which of these spanned the partition. Keeping a done entry for longer is
        // safe, and the next lookup drops it.
        self.closed_on_all_siblings.clear();

        let mut in_doubt = Vec::new();
        for block in self.open.values_mut() {
            if block.manifest().range(lost).is_none() {
                continue;
            }
            block.mark_shared();
            if !block.is_confirmed() {
                in_doubt.extend(block.manifest().siblings());
            }
        }
        in_doubt
    }

    /// Makes every failed insert due at once, also those that wait for a reload.
    pub(crate) fn retry_now(&mut self) {
        for block in self.open.values_mut() {
            block.retry_now();
        }
    }
}
