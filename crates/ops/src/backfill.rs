//! Stores a range of history for one view, as a [job](crate::job).

use std::collections::BTreeMap;

use weirhouse_ledger::Metadata;
use weirhouse_model::{Range, Start, TopicName, TopicPartition};
use weirhouse_runtime::prepare::LossPolicy;
use weirhouse_runtime::{StreamConfig, StreamError};
use weirhouse_transform::ViewConfig;

use crate::connections::Connections;
use crate::error::OperationError;
use crate::group::Group;
use crate::job::{JobGroup, RunnableJob};
use crate::moves::Move;

/// What to backfill. The same view, `from` and `to` always name the same job.
#[derive(Clone, Copy)]
pub struct BackfillRequest {
    /// Where the range begins.
    pub from: Start,
    /// Without it, the range ends where the view began on the hosts, so that it meets what they have stored.
    pub to: Option<Start>,
    /// Whether a job that has finished is to be run once more. One that has not is resumed in any case.
    pub again: bool,
}

/// A backfill that has been planned. Nothing is written until it is started.
pub struct Backfill {
    job: JobGroup,
    run: u32,
    moves: Vec<Move>,
    /// The first metadata of the partitions that are not yet in this run.
    new_partitions: BTreeMap<TopicPartition, Metadata>,
}

impl Backfill {
    /// Works out what is left to store, so this also resumes a job.
    pub fn plan(
        connections: &Connections,
        live_stream: &StreamConfig,
        view: &ViewConfig,
        request: BackfillRequest,
    ) -> Result<Self, StreamError> {
        let name = group_name(&live_stream.group, &view.name, request.from, request.to);
        let job = JobGroup::read(connections, live_stream, view, name)?;
        let live_group = Group::read(connections, live_stream)?;

        let mut backfill = Self {
            run: job.latest_run(),
            job,
            moves: Vec::new(),
            new_partitions: BTreeMap::new(),
        };
        backfill.plan_run(&live_group, request)?;
        if request.again && backfill.moves.is_empty() {
            backfill.run += 1;
            backfill.plan_run(&live_group, request)?;
        }
        Ok(backfill)
    }

    fn plan_run(
        &mut self,
        live_group: &Group,
        request: BackfillRequest,
    ) -> Result<(), StreamError> {
        let job = &self.job;
        let begun = job.partitions_of(self.run);
        let stated_ends = request
            .to
            .map(|to| job.group().offsets_of(to))
            .transpose()?;
        let mut partition_counts = BTreeMap::new();
        for topic in job.group().topics() {
            partition_counts.insert(topic, first_partition_count(job.group(), &begun, topic));
        }

        for (partition, start) in job.group().offsets_of(request.from)? {
            let first_partitions = partition_counts[&partition.topic];
            if partition.index as u32 >= first_partitions {
                continue;
            }

            let live_cursor = live_group.cursor(partition, job.view());
            let live_start = live_cursor.map(|cursor| cursor.began);
            let end = match &stated_ends {
                Some(ends) => ends[&partition],
                None => live_start.ok_or(OperationError::ViewHasNotBegun(partition))?,
            };

            let mut range = Range {
                partition,
                start,
                end,
            };
            if let Some(metadata) = begun.get(&partition) {
                range = job.remainder(partition, metadata);
            } else {
                let metadata = job.first_metadata(self.run, range, first_partitions);
                self.new_partitions.insert(partition, metadata);
            }
            if !range.is_empty() {
                let effect = self.effect_on(range, live_start);
                self.moves.push(Move::over(range, effect));
            }
        }
        Ok(())
    }

    /// `live_start` is the offset at which the view began on the hosts.
    fn effect_on(&self, range: Range, live_start: Option<i64>) -> &'static str {
        if live_start.is_some_and(|live_start| live_start < range.end) {
            "to be stored, a SECOND time where the hosts read the same offsets"
        } else if self.run > 0 {
            "to be stored, a SECOND time unless you have deleted the rows of the last run"
        } else {
            "to be stored"
        }
    }

    /// The consumer group that keeps the job's progress.
    pub fn group(&self) -> &str {
        &self.job.stream().group
    }

    /// The ranges that are left to store. It is empty if the job has finished.
    pub fn moves(&self) -> &[Move] {
        &self.moves
    }

    /// Checks the view against its tables, and commits the job's range. `rate` limits it, in messages a second.
    pub fn start(
        mut self,
        connections: &Connections,
        rate: Option<u32>,
    ) -> Result<RunnableJob, Vec<StreamError>> {
        let prepared = connections.check(self.job.stream(), LossPolicy::Hold)?;
        self.commit_new_partitions(connections)
            .map_err(|error| vec![error])?;
        Ok(self.job.into_runnable(connections, prepared, rate))
    }

    fn commit_new_partitions(&mut self, connections: &Connections) -> Result<(), StreamError> {
        // The same job may have been started elsewhere since the plan was made.
        self.job.refresh(connections)?;
        let begun = self.job.partitions_of(self.run);
        self.new_partitions
            .retain(|partition, _| !begun.contains_key(partition));
        self.job.commit(connections, &self.new_partitions)
    }
}

/// A job that an earlier release started is found again by this name, so its form never changes.
fn group_name(live_group: &str, view: &str, from: Start, to: Option<Start>) -> String {
    let name_of = |position| match position {
        Start::Earliest => "earliest".to_owned(),
        Start::Latest => "latest".to_owned(),
        Start::Time(millis) => millis.to_string(),
    };
    let from = name_of(from);
    let to = to.map_or("began".to_owned(), name_of);
    format!("{live_group}.backfill.{view}.{from}.{to}")
}

/// How many partitions the topic had when the run was first started. Later ones are no part of it.
fn first_partition_count(
    job_group: &Group,
    begun: &BTreeMap<TopicPartition, Metadata>,
    topic: TopicName,
) -> u32 {
    let recorded = begun
        .iter()
        .filter(|(partition, _)| partition.topic == topic)
        .map(|(_, metadata)| metadata.first_partitions)
        .min();
    recorded.unwrap_or_else(|| job_group.partition_count(topic))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_jobs_group_keeps_its_released_name() {
        let open_ended = group_name("live", "clicks", Start::Earliest, None);
        let bounded = group_name("live", "clicks", Start::Time(1500), Some(Start::Latest));

        assert_eq!(open_ended, "live.backfill.clicks.earliest.began");
        assert_eq!(bounded, "live.backfill.clicks.1500.latest");
    }
}
