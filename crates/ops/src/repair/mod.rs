//! Deletes the rows that came from some ranges, and stores them again with the view as it is now.
//!
//! A repair is a [`job`], and a view has one group for all of its repairs. The ranges end at the view's
//! cursors, so the hosts, which go on from there, never touch the same rows.
//!
//! 1. The ranges are compared with the tables, as a rehearsal. Nothing is deleted that could not be stored again.
//! 2. They are committed to the job's group, with the job's cursors paused.
//! 3. Their dead letters are deleted, and their rows.
//! 4. The cursors are resumed, and the job runs.
//!
//! Invariant: the job stores nothing while any of its cursors is paused. So a repair that finds one paused can delete
//! again, and one that finds none must not.

mod refusal;

use std::collections::BTreeMap;
use std::slice;

use weirhouse_clickhouse::Mutation;
use weirhouse_ledger::Metadata;
use weirhouse_model::{Range, Start, TopicPartition};
use weirhouse_runtime::prepare::LossPolicy;
use weirhouse_runtime::sink::is_within;
use weirhouse_runtime::{HostConfig, StreamConfig, StreamError};
use weirhouse_types::quote_text;

pub use self::refusal::Risk;
use self::refusal::{RepairError, check_rehearsal, check_retention, repairable_tables};
use crate::connections::Connections;
use crate::dead_letters::LetterStore;
use crate::job::{self, JobGroup, RunnableJob};
use crate::moves::Move;
use crate::selection::{ChosenRanges, RangeChoice};
use crate::verify::{ReadProgress, Report, TableCheck, Verifier};

/// A further repair must wait until the last one's session has timed out.
const SESSION_TIMEOUT_MILLIS: &str = "10000";

/// What to repair, and how.
#[derive(Clone)]
pub struct RepairRequest {
    /// The messages whose rows to replace.
    pub ranges: RangeChoice,
    /// Whether to give up a repair that was interrupted, rather than finish it. The ranges must cover what it has left.
    pub again: bool,
    /// What the operator takes upon themselves. A repair that has any other risk is refused.
    pub accepted_risks: Vec<Risk>,
}

/// A repair that has been planned. Nothing is written until it is started.
pub struct Repair<'a> {
    connections: &'a Connections,
    job: JobGroup,
    tables: Vec<TableCheck>,
    moves: Vec<Move>,
    stage: Stage,
}

enum Stage {
    /// It has yet to begin.
    New {
        ranges: Vec<Range>,
        rehearsal: Box<Report>,
    },
    /// It was interrupted.
    Resumed {
        /// What was asked for now, and is no part of it.
        further_ranges: Vec<Range>,
    },
}

/// Changes a host's config into that of a repair.
pub fn host_config(config: HostConfig) -> HostConfig {
    let mut config = job::host_config(config);
    let session_timeout = config.kafka.properties.entry("session.timeout.ms".into());
    session_timeout.or_insert(SESSION_TIMEOUT_MILLIS.into());
    config
}

impl<'a> Repair<'a> {
    /// Plans the rest of a repair that was interrupted, if there is one. Otherwise it rehearses the one that is asked
    /// for, which reads its ranges, and fails if their rows cannot be replaced exactly.
    ///
    /// `verifier` is for the view, which is in `live_stream`.
    pub fn plan(
        connections: &'a Connections,
        live_stream: &StreamConfig,
        verifier: &Verifier<'_>,
        request: &RepairRequest,
        report_progress: impl FnMut(ReadProgress),
    ) -> Result<Self, StreamError> {
        let view = verifier.view();
        let tables = repairable_tables(verifier, &request.accepted_risks)?;
        let name = group_name(&live_stream.group, &view.name);
        let job = JobGroup::read(connections, live_stream, &view.config, name)?;
        let live_group = verifier.read_group()?;
        let chosen = request.ranges.resolve(&live_group, &view.name)?;

        let unfinished = unfinished_ranges(&job);
        let moves;
        let stage;
        if unfinished.is_empty() || request.again {
            ensure_covered(&job, unfinished, &chosen.ranges)?;
            if !request.accepted_risks.contains(&Risk::Retention) {
                check_retention(&live_group, &chosen.ranges, connections.now())?;
            }
            let rehearsal = verifier.verify_chosen(&live_group, &chosen, report_progress)?;
            check_rehearsal(&rehearsal, &request.accepted_risks)?;
            moves = new_moves(&chosen);
            stage = Stage::New {
                ranges: chosen.ranges,
                rehearsal: Box::new(rehearsal),
            };
        } else {
            moves = resumed_moves(&job, &unfinished);
            stage = Stage::Resumed {
                further_ranges: beyond_latest_run(&job, chosen.ranges),
            };
        }
        Ok(Self {
            connections,
            job,
            tables,
            moves,
            stage,
        })
    }

    /// The ranges that it will store. It is empty if there is nothing to do.
    pub fn moves(&self) -> &[Move] {
        &self.moves
    }

    /// How the tables differ from what the view gives. `None` if this is the rest of an earlier repair.
    pub fn rehearsal(&self) -> Option<&Report> {
        match &self.stage {
            Stage::New { rehearsal, .. } => Some(rehearsal),
            Stage::Resumed { .. } => None,
        }
    }

    /// What is still to be repaired after this one, if it is the rest of an earlier repair that had other ranges.
    pub fn further_ranges(&self) -> &[Range] {
        match &self.stage {
            Stage::New { .. } => &[],
            Stage::Resumed { further_ranges } => further_ranges,
        }
    }

    /// Deletes the rows, unless that has been done, and gives the job that stores them again.
    ///
    /// `rate` limits the job, in messages a second.
    pub fn start(mut self, rate: Option<u32>) -> Result<RunnableJob, Vec<StreamError>> {
        let prepared = self
            .connections
            .check(self.job.stream(), LossPolicy::Hold)?;
        self.clear_ranges().map_err(|error| vec![error])?;
        Ok(self.job.into_runnable(self.connections, prepared, rate))
    }

    /// Steps 2 and 3, and the commit of step 4.
    fn clear_ranges(&mut self) -> Result<(), StreamError> {
        let ranges = match &self.stage {
            Stage::New { ranges, .. } => ranges.clone(),
            Stage::Resumed { .. } => {
                // Another command may have gone on since the plan was made, and stored rows that must not be deleted.
                self.job.refresh(self.connections)?;
                if !has_yet_to_delete(&self.job) {
                    return Ok(());
                }
                unfinished_ranges(&self.job)
            }
        };
        self.ensure_safe_to_delete(&ranges)?;

        // It is a new run even if it is resumed, so that a command which is still deleting fails, and stores nothing.
        let mut partitions = paused_run(&self.job, &ranges);
        self.job.commit(self.connections, &partitions)?;
        self.delete(&ranges)?;

        set_paused(&mut partitions, self.job.view(), false);
        self.job.commit(self.connections, &partitions)
    }

    fn ensure_safe_to_delete(&self, ranges: &[Range]) -> Result<(), StreamError> {
        let earliest = self.job.group().offsets_of(Start::Earliest)?;
        if let Some(range) = ranges
            .iter()
            .find(|range| range.start < earliest[&range.partition])
        {
            return Err(RepairError::Removed(*range).into());
        }
        LetterStore::open(self.connections)?.ensure_unclaimed(&self.letters_of(ranges))
    }

    fn delete(&self, ranges: &[Range]) -> Result<(), StreamError> {
        // The letters go first, so that no replay stores their rows meanwhile. The job makes new ones of what still fails.
        let view = self.job.view().into();
        LetterStore::open(self.connections)?
            .settle(&self.letters_of(ranges), slice::from_ref(&view))?;

        for table in &self.tables {
            tracing::info!(table = table.label(), "deleting the rows of the range");
            let mutation = Mutation {
                id: (self.connections.host().services().random)(),
                action: "DELETE",
                condition: &table.comparison().is_within(ranges),
            };
            let deleting = self
                .connections
                .clickhouse()
                .mutate_large(table.name(), &mutation);
            self.connections.block_on(deleting)?;
        }
        Ok(())
    }

    /// SQL that selects the view's dead letters from these ranges.
    fn letters_of(&self, ranges: &[Range]) -> String {
        format!(
            "stream = {} AND has(missed_by, {}) AND {}",
            quote_text(&self.job.stream().name),
            quote_text(self.job.view()),
            is_within(ranges)
        )
    }
}

/// A repair that an earlier release left unfinished is found again by this name, so its form never changes.
fn group_name(live_group: &str, view: &str) -> String {
    format!("{live_group}.repair.{view}")
}

/// Fails if a repair of the view has deleted rows that it has yet to store. It would store them after a rewind too.
pub(crate) fn ensure_no_repair_is_unfinished(
    connections: &Connections,
    live_stream: &StreamConfig,
    view: &str,
) -> Result<(), StreamError> {
    let Some(view) = live_stream.view(view) else {
        return Ok(());
    };
    let group = group_name(&live_stream.group, &view.name);
    let job = match JobGroup::read_present_topics(connections, live_stream, view, group.clone()) {
        Ok(job) => job,
        // A user who may not read that group cannot have begun a repair, and may still rewind.
        Err(error) if error.is_refused_group => {
            tracing::warn!(
                group,
                "Kafka does not let this user read that group, which says whether a repair is unfinished; if another \
                 user has begun one, finish it before you rewind"
            );
            return Ok(());
        }
        Err(error) => {
            let cause = error.to_string();
            return Err(RepairError::UnreadableGroup { group, cause }.into());
        }
    };
    match unfinished_ranges(&job).first() {
        Some(range) => Err(RepairError::Unfinished(*range).into()),
        None => Ok(()),
    }
}

fn unfinished_ranges(job: &JobGroup) -> Vec<Range> {
    let mut ranges = job.remainders();
    ranges.retain(|range| !range.is_empty());
    ranges
}

fn has_yet_to_delete(job: &JobGroup) -> bool {
    !job.group().cursors().paused_views().is_empty()
}

/// The first metadata of a new run, for every partition. One that has none of the `ranges` gets an empty one.
fn paused_run(job: &JobGroup, ranges: &[Range]) -> BTreeMap<TopicPartition, Metadata> {
    let run = job.latest_run() + 1;
    let mut partitions = BTreeMap::new();
    for partition in job.group().partitions() {
        let nothing = Range {
            partition,
            start: 0,
            end: 0,
        };
        let range = ranges.iter().find(|range| range.partition == partition);
        let partition_count = job.group().partition_count(partition.topic);
        partitions.insert(
            partition,
            job.first_metadata(run, *range.unwrap_or(&nothing), partition_count),
        );
    }
    set_paused(&mut partitions, job.view(), true);
    partitions
}

fn set_paused(partitions: &mut BTreeMap<TopicPartition, Metadata>, view: &str, is_paused: bool) {
    for metadata in partitions.values_mut() {
        if let Some(cursor) = metadata.cursors.get_mut(view) {
            cursor.is_paused = is_paused;
        }
    }
}

/// Fails if giving the `unfinished` ranges up would leave rows deleted that Kafka still has.
fn ensure_covered(
    job: &JobGroup,
    unfinished: Vec<Range>,
    ranges: &[Range],
) -> Result<(), StreamError> {
    let earliest = job.group().offsets_of(Start::Earliest)?;
    for mut left in unfinished {
        left.start = left.start.max(earliest[&left.partition]);
        if !left.is_empty() && !ranges.iter().any(|range| range.contains(left)) {
            return Err(RepairError::NotCovered(left).into());
        }
    }
    Ok(())
}

/// The `wanted` ranges, each without its beginning if the latest run has that.
///
/// One that begins just where the run did is taken for the same command. One that begins among what the run has stored
/// is another, perhaps with another plugin, and stays whole.
fn beyond_latest_run(job: &JobGroup, mut wanted: Vec<Range>) -> Vec<Range> {
    let partitions = job.partitions_of(job.latest_run());
    for range in &mut wanted {
        if let Some(metadata) = partitions.get(&range.partition)
            && let Some(cursor) = metadata.cursors.get(job.view())
            && (cursor.began == range.start || cursor.offset <= range.start)
        {
            let end_of_run = job.remainder(range.partition, metadata).end;
            range.start = range.start.max(end_of_run);
        }
    }
    wanted.retain(|range| !range.is_empty());
    wanted
}

fn new_moves(chosen: &ChosenRanges) -> Vec<Move> {
    let mut moves = Vec::new();
    for &range in &chosen.ranges {
        let effect = if chosen.before_view.contains(&range.partition) {
            "deleted and stored again, also from before the view began: do not backfill those"
        } else {
            "deleted and stored again"
        };
        moves.push(Move::over(range, effect));
    }
    moves
}

fn resumed_moves(job: &JobGroup, unfinished: &[Range]) -> Vec<Move> {
    let effect = if has_yet_to_delete(job) {
        "deleted and stored again"
    } else {
        "to be stored; their old rows have been deleted"
    };
    unfinished
        .iter()
        .map(|range| Move::over(*range, effect))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repairs_group_keeps_its_name() {
        assert_eq!(group_name("live", "clicks"), "live.repair.clicks");
    }
}
