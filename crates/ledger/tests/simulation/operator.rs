//! An operator who stops the group, and rewinds a view, skips its open blocks or forgets it.

use std::collections::BTreeMap;

use weirhouse_ledger::Cursors;
use weirhouse_model::Commit;

use crate::model::Table;
use crate::world::World;

pub fn edit(world: &mut World) -> Result<(), String> {
    let view = world.rng.choice(world.tables.keys()).unwrap().clone();
    let mut cursors = Cursors::read(&world.kafka.offsets(&world.kafka.topics())).unwrap();
    let table = world.tables.get_mut(&view).unwrap();
    let event = match world.rng.u8(..4) {
        0 => {
            let to: BTreeMap<_, _> = cursors
                .partitions
                .keys()
                .map(|partition| (*partition, world.rng.i64(0..20)))
                .collect();
            let Ok(ranges) = cursors.rewind(&view, &to) else {
                return Ok(());
            };
            ranges.iter().for_each(|range| table.delete(*range));
            "rewind"
        }
        // Alone, a view leaves its offset behind, as another consumer would.
        1 if cursors
            .partitions
            .values()
            .all(|metadata| metadata.cursors.keys().any(|other| *other != view)) =>
        {
            cursors.forget(&view);
            *table = Table::default();
            "forget"
        }
        _ => {
            let blocks = cursors.skip_blocks(&view);
            let ranges = blocks.iter().flat_map(|block| &block.manifest.ranges);
            let rows: Vec<_> = ranges
                .flat_map(|range| world.kafka.rows(range.partition, range.start, range.end))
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
    let partial = event == "skip" && world.rng.bool();
    let before = Cursors::read(&world.kafka.offsets(&world.kafka.topics())).unwrap();
    for (&partition, metadata) in cursors
        .partitions
        .iter()
        .filter(|(partition, metadata)| before.partitions[partition] != **metadata)
    {
        let commit = Commit {
            partition,
            offset: metadata.offset(|_| true).unwrap(),
            metadata: metadata.encode(partition.topic),
        };
        if partial && world.rng.bool() {
            // The hosts may then store what is also a dead letter, if no sibling says that it is done.
            let table = world.tables.get_mut(&view).unwrap();
            let cursor = |cursors: &Cursors| cursors.partitions[&partition].cursors[&view].offset;
            table.resent.extend(
                world
                    .kafka
                    .rows(partition, cursor(&before), cursor(&cursors)),
            );
            continue;
        }
        world.kafka.commit(&commit, &world.tables)?;
    }
    Ok(())
}
