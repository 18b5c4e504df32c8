//! What happens while the group is stopped: an operator's edits, and an offset's expiry.

use std::collections::BTreeMap;

use weirhouse_ledger::{Cursors, Metadata};
use weirhouse_model::{Commit, Committed, Range, TopicPartition, ViewName};

use crate::environment::Environment;
use crate::table::Table;
use crate::violation::Violation;

fn commit(
    environment: &mut Environment,
    partition: TopicPartition,
    metadata: &Metadata,
) -> Result<(), Violation> {
    environment.commit(&Commit {
        partition,
        offset: metadata.commit_offset(|_| true).unwrap(),
        metadata: metadata.encode(partition.topic, environment.kafka.limit),
    })
}

pub(crate) fn commit_changes(
    environment: &mut Environment,
    cursors: &Cursors,
) -> Result<(), Violation> {
    for (partition, metadata) in cursors.changed() {
        commit(environment, partition, &metadata)?;
    }
    Ok(())
}

/// The documented limits are left out: no block is open, and another partition shows that this one
/// had an offset.
pub(crate) fn let_offset_expire(environment: &mut Environment) {
    let cursors = environment.kafka.cursors();
    let Some(&partition) = environment.rng.choice(cursors.partitions().keys()) else {
        return;
    };

    let mut has_witness = false;
    let mut has_open_block = false;
    for (&other, metadata) in cursors.partitions() {
        has_witness |= other.topic == partition.topic
            && other != partition
            && metadata.begun_partitions > partition.index as u32;
        has_open_block |= metadata
            .cursors
            .values()
            .any(|cursor| cursor.open.is_some());
    }

    if has_witness && !has_open_block && cursors.holds().is_empty() {
        environment.note("expiry", format_args!("{partition}"));
        let committed = &mut environment.kafka.committed;
        committed.insert(partition, Committed::default());
    }
}

/// Deletes the held partitions' rows, and has them read again from their beginning.
pub(crate) fn accept_offsets(environment: &mut Environment) -> Result<(), Violation> {
    let mut cursors = environment.kafka.cursors();
    let held: Vec<TopicPartition> = cursors.holds().keys().copied().collect();
    for partition in held {
        environment.note("accept", format_args!("{partition}"));
        cursors.accept(partition, 0, &environment.kafka.views);
        for table in environment.tables.values_mut() {
            table.delete_from(partition, 0);
        }
    }
    commit_changes(environment, &cursors)
}

/// Rewinds a view, forgets it, or skips its open blocks.
pub(crate) fn edit(environment: &mut Environment) -> Result<(), Violation> {
    accept_offsets(environment)?;
    let view = environment.random_view();
    let cursors = environment.kafka.cursors();

    // The last view of a partition would leave its offset behind, as another consumer does.
    let has_other_view = |metadata: &Metadata| metadata.cursors.keys().any(|other| *other != view);
    let can_be_forgotten = cursors.partitions().values().all(has_other_view);

    match environment.rng.u8(..4) {
        0 => rewind(environment, cursors, &view),
        1 if can_be_forgotten => forget(environment, cursors, &view),
        _ => skip(environment, cursors, &view),
    }
}

fn rewind(
    environment: &mut Environment,
    mut cursors: Cursors,
    view: &ViewName,
) -> Result<(), Violation> {
    for range in random_rewind(environment, &mut cursors, view) {
        environment
            .table(view)
            .delete_from(range.partition, range.start);
    }
    environment.note("rewind", format_args!("{view} {cursors:?}"));
    commit_changes(environment, &cursors)
}

/// Moves the view's cursors back, unless it has a block open. Returns what it will read again.
pub(crate) fn random_rewind(
    environment: &mut Environment,
    cursors: &mut Cursors,
    view: &ViewName,
) -> Vec<Range> {
    let mut offsets = BTreeMap::new();
    for partition in cursors.partitions().keys() {
        // A rewind drops the cursor's epoch, and so could hide a cut that the view has yet to notice.
        if !environment.kafka.logs[partition].was_cut() {
            offsets.insert(*partition, environment.rng.i64(0..20));
        }
    }

    let ranges = cursors.rewind(view, &offsets).unwrap_or_default();
    for range in &ranges {
        let log = environment.kafka.logs.get_mut(&range.partition).unwrap();
        log.forget_epochs();
    }
    ranges
}

fn forget(
    environment: &mut Environment,
    mut cursors: Cursors,
    view: &ViewName,
) -> Result<(), Violation> {
    cursors.forget(view);
    *environment.table(view) = Table::new(view);
    environment.note("forget", format_args!("{view} {cursors:?}"));
    commit_changes(environment, &cursors)
}

fn skip(
    environment: &mut Environment,
    mut cursors: Cursors,
    view: &ViewName,
) -> Result<(), Violation> {
    let before = cursors.clone();
    let mut dead_letters = Vec::new();
    for block in cursors.skip_blocks(view) {
        dead_letters.extend(environment.kafka.surviving_rows(&block.manifest));
    }
    if dead_letters.is_empty() {
        environment.note("nothing to skip", format_args!("{view} {cursors:?}"));
        return commit_changes(environment, &cursors);
    }
    environment.table(view).set_aside(&dead_letters);
    environment.note("skip", format_args!("{view} {cursors:?}"));

    // A skip that is cut short must be finished by the hosts.
    let is_cut_short = environment.rng.bool();
    for (partition, metadata) in cursors.changed() {
        let is_lost = is_cut_short && environment.rng.bool();
        if !is_lost {
            commit(environment, partition, &metadata)?;
            continue;
        }
        // The hosts may then store what is also a dead letter, if no sibling says that it is done.
        let start = before.partitions()[&partition].cursors[view].offset;
        let end = metadata.cursors[view].offset;
        let rows: Vec<_> = environment.kafka.logs[&partition]
            .rows(start, end)
            .collect();
        environment.table(view).allow_repeats(rows);
    }
    Ok(())
}
