//! Takes over from a partition's last owner, which may have died at any point.

use std::collections::{BTreeMap, BTreeSet};

use weirhouse_model::{TopicName, TopicPartition};

use crate::blocks::Blocks;
use crate::context::Context;
use crate::lookup::{Found, GroupLookup, LOOKUP_INTERVAL};
use crate::metadata::{Metadata, view_id};
use crate::partitions::{Origin, OwnedPartition, Partitions, PendingReason};
use crate::settings::Settings;
use crate::time::Time;
use crate::topics::Topics;

/// Applies a lookup to this host's partitions and blocks.
///
/// 1. Each pending partition becomes owned, with the metadata that Kafka has for it.
/// 2. Each open block that this host does not work on yet is judged by its siblings. A void one is
///    dropped. One with a sibling that cannot be read waits. Any other is adopted.
/// 3. Each insert that waits for a lookup, the adopted ones too, is closed if a sibling lists it as
///    done. Otherwise it goes on to a commit, a replay and an insert under the same tokens.
/// 4. The done entries that no sibling needs any more are dropped.
///
/// Invariant: hosts that share a block never disagree on whether it is void. A block is inserted
/// only after all siblings have got it, and from then on each has it open or done until none has
/// it open. So a sibling that knows nothing of an open block shows that it was never inserted,
/// unless that sibling has lost its metadata or its topic. `GroupLookup::judge` allows for both.
pub(crate) fn recover<B>(
    now: Time,
    lookup: &GroupLookup,
    topics: &Topics,
    blocks: &mut Blocks,
    context: &mut Context<B>,
) {
    take_over_partitions(lookup, topics, &context.settings, &mut context.partitions);
    topics.record_begun_partitions(now, &mut context.partitions);
    judge_open_blocks(now, lookup, blocks, context);
    blocks.handle_lookup(now, lookup, context);
    drop_needless_done_entries(lookup, &mut context.partitions);

    if depends_on_other_hosts(lookup, topics, &context.partitions) {
        context.agenda.look_up_by(now + LOOKUP_INTERVAL);
    }
}

fn take_over_partitions(
    lookup: &GroupLookup,
    topics: &Topics,
    settings: &Settings,
    partitions: &mut Partitions,
) {
    // Finding this takes a pass over the lookup, so it is done once for each topic.
    let mut first_partitions = BTreeMap::<TopicName, u32>::new();
    let paused_views = lookup.paused_views();

    let pending: Vec<TopicPartition> = partitions.pending().keys().copied().collect();
    for id in pending {
        match lookup.partitions().get(&id) {
            None => partitions.set_pending(id, PendingReason::NotLookedUp),
            Some(Found::Held(hold)) => partitions.set_pending(id, PendingReason::Held(*hold)),
            Some(Found::Unreadable(error)) => {
                partitions.set_pending(id, PendingReason::Unreadable(error.clone()));
            }
            Some(Found::Ours(metadata)) => {
                partitions.take_over(OwnedPartition::resume(id, metadata.clone()));
            }
            Some(found @ (Found::Foreign { .. } | Found::OfDeletedTopic)) => {
                let entry = first_partitions.entry(id.topic);
                let metadata = Metadata {
                    topic_id: lookup.topic_id(id.topic),
                    first_partitions: *entry.or_insert_with(|| lookup.first_partitions(id.topic)),
                    ..Metadata::default()
                };
                let origin = origin(id, found, metadata.first_partitions, topics, settings);
                let partition = OwnedPartition::begin(id, metadata, origin, paused_views.clone());
                partitions.take_over(partition);
            }
        }
    }
}

/// Where the stream begins on a partition that has no metadata of ours.
fn origin(
    id: TopicPartition,
    found: &Found,
    first_partitions: u32,
    topics: &Topics,
    settings: &Settings,
) -> Origin {
    if let Found::Foreign {
        offset: Some(offset),
    } = found
    {
        return Origin::Offset(*offset);
    }
    let was_added = id.index as u32 >= first_partitions;
    let was_recreated = topics.recreated().contains(&id.topic);
    let has_appeared = settings.whole_topics.contains(&id.topic);
    if was_added || was_recreated || has_appeared {
        return Origin::NewPartition;
    }
    Origin::StreamStart
}

/// Drops or adopts each block that an active view has open, unless this host works on it already.
fn judge_open_blocks<B>(
    now: Time,
    lookup: &GroupLookup,
    blocks: &mut Blocks,
    context: &mut Context<B>,
) {
    for partition in context.partitions.owned_mut() {
        for view in context.settings.active_views() {
            if partition.is_paused(&view.name) {
                continue;
            }
            let Some(open) = partition.block_of(&view.name) else {
                continue;
            };
            if let Some(insert) = blocks.insert_of_mut(partition, &view.name) {
                insert.merge_generations(&open.generations);
                continue;
            }

            let verdict = lookup.judge(&open.manifest, &view.name);
            if verdict.is_void() {
                partition.drop_void_block(now, &view.name);
            } else if verdict.has_unreadable_sibling() {
                context.agenda.look_up_by(now + LOOKUP_INTERVAL);
            } else {
                blocks.adopt(&view.name, open);
            }
        }
    }
}

/// Drops the done entries of blocks that no sibling has open, where every sibling could be read.
fn drop_needless_done_entries(lookup: &GroupLookup, partitions: &mut Partitions) {
    // A view that is not in the config may have its name on one partition and only its id on
    // another, so views are compared by id.
    let mut open_blocks = BTreeSet::new();
    for (_, metadata) in lookup.ours() {
        for (view, cursor) in &metadata.cursors {
            if let Some(open) = &cursor.open {
                open_blocks.insert((open.manifest.id, view_id(view)));
            }
        }
    }

    let fully_read = lookup.fully_read_topics();
    for partition in partitions.owned_mut() {
        let knows_every_sibling = fully_read.contains(&partition.id().topic)
            && partition.metadata().done_topics.is_subset(&fully_read);
        if knows_every_sibling {
            partition.retain_done(|done| open_blocks.contains(&(done.block, view_id(&done.view))));
        }
    }
}

/// Whether this host waits for something that only a later lookup can show.
fn depends_on_other_hosts(lookup: &GroupLookup, topics: &Topics, partitions: &Partitions) -> bool {
    let has_pending_partition = !partitions.pending().is_empty();
    let has_done_entry = partitions
        .owned()
        .any(|partition| !partition.metadata().done.is_empty());
    let has_partition_yet_to_begin = lookup
        .partitions()
        .keys()
        .any(|partition| !topics.has_offset(*partition));
    has_pending_partition || has_done_entry || has_partition_yet_to_begin
}
