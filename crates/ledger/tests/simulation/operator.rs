//! An operator who stops the group, and rewinds a view, skips its open blocks, forgets it, or accepts offsets.

use std::collections::BTreeMap;

use weirhouse_ledger::Metadata;
use weirhouse_model::{Commit, Committed, Range, TopicPartition};

use crate::model::Table;
use crate::world::World;

fn commit(world: &mut World, partition: TopicPartition, metadata: &Metadata) -> Result<(), String> {
    let commit = Commit {
        partition,
        offset: metadata.offset(|_| true).unwrap(),
        metadata: metadata.encode(partition.topic, world.kafka.limit),
    };
    world.kafka.commit(&commit, &world.tables)
}

/// A partition's offset expires while no host runs.
///
/// The documented limits are left out: no block is open, and another partition shows that this one had an offset.
pub fn expire(world: &mut World) {
    let cursors = world.kafka.cursors();
    let Some(&partition) = world.rng.choice(cursors.partitions.keys()) else {
        return;
    };
    let mut all_cursors = cursors
        .partitions
        .values()
        .flat_map(|metadata| metadata.cursors.values());
    let is_witness = |(other, metadata): (&TopicPartition, &Metadata)| {
        other.topic == partition.topic
            && *other != partition
            && metadata.begun_partitions > partition.index as u32
    };
    let has_witness = cursors.partitions.iter().any(is_witness);
    if has_witness && cursors.holds().is_empty() && all_cursors.all(|cursor| cursor.open.is_none())
    {
        world.note("expiry", format_args!("{partition}"));
        world.kafka.stored.insert(partition, Committed::default());
    }
}

/// Deletes the held partitions' rows, and has them read again from their beginning.
pub fn accept_offsets(world: &mut World) -> Result<(), String> {
    let before = world.kafka.cursors();
    let mut cursors = before.clone();
    for &partition in before.holds().keys() {
        world.note("accept", format_args!("{partition}"));
        cursors.accept(partition, 0, &world.kafka.views);
        for table in world.tables.values_mut() {
            table.delete(Range {
                partition,
                start: 0,
                end: i64::MAX,
            });
        }
    }
    for (partition, metadata) in cursors.changed() {
        commit(world, partition, &metadata)?;
    }
    Ok(())
}

pub fn edit(world: &mut World) -> Result<(), String> {
    accept_offsets(world)?;
    let view = world.rng.choice(world.tables.keys()).unwrap().clone();
    let before = world.kafka.cursors();
    let mut cursors = before.clone();
    let table = world.tables.get_mut(&view).unwrap();
    let is_never_alone = |metadata: &Metadata| metadata.cursors.keys().any(|other| *other != view);
    let event = match world.rng.u8(..4) {
        0 => {
            // A rewind drops the cursor's epoch, and so could hide a cut that the view has yet to notice.
            let whole = cursors
                .partitions
                .keys()
                .filter(|partition| !world.kafka.logs[partition].was_cut);
            let to: BTreeMap<_, _> = whole
                .map(|partition| (*partition, world.rng.i64(0..20)))
                .collect();
            let Ok(ranges) = cursors.rewind(&view, &to) else {
                return Ok(());
            };
            for range in ranges {
                table.delete(range);
                world
                    .kafka
                    .logs
                    .get_mut(&range.partition)
                    .unwrap()
                    .forget_epochs();
            }
            "rewind"
        }
        // Alone, a view leaves its offset behind, as another consumer would.
        1 if cursors.partitions.values().all(is_never_alone) => {
            cursors.forget(&view);
            *table = Table::default();
            "forget"
        }
        _ => {
            let blocks = cursors.skip_blocks(&view);
            let rows: Vec<_> = blocks
                .iter()
                .flat_map(|block| world.kafka.surviving_rows(&block.manifest))
                .collect();
            table.rows.extend(&rows);
            if rows.is_empty() {
                "nothing to skip"
            } else {
                "skip"
            }
        }
    };
    world.note(event, format_args!("{view} {cursors:?}"));
    // A skip that is cut short must be finished by the hosts.
    let is_cut_short = event == "skip" && world.rng.bool();
    for (partition, metadata) in cursors.changed() {
        if is_cut_short && world.rng.bool() {
            // The hosts may then store what is also a dead letter, if no sibling says that it is done.
            let start = before.partitions[&partition].cursors[&view].offset;
            let rows = world
                .kafka
                .rows(partition, start, metadata.cursors[&view].offset);
            world.tables.get_mut(&view).unwrap().resent.extend(rows);
        } else {
            commit(world, partition, &metadata)?;
        }
    }
    Ok(())
}
