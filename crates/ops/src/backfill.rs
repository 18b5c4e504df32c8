//! Stores a range of history for one view, beside the running hosts.
//!
//! A backfill is an ordinary stream with one view, in a consumer group of its own, so it is exactly-once and can be
//! resumed. Beside the view's cursor, each partition's commit metadata has one named [`END`], where the job stops.

use std::collections::BTreeMap;
use std::sync::Arc;

use weirhouse_ledger::{Cursor, END, Metadata};
use weirhouse_model::{Commit, Start, TopicName, TopicPartition};
use weirhouse_runtime::prepare::LossPolicy;
use weirhouse_runtime::supervisor::{Plan, StreamHandle, StreamTask};
use weirhouse_runtime::telemetry::StreamTelemetry;
use weirhouse_runtime::{HostConfig, RunOptions, StreamConfig, StreamError, Until};
use weirhouse_transform::ViewConfig;

use crate::connections::Connections;
use crate::error::OperationError;
use crate::group::Group;
use crate::moves::Move;

/// A backfill that has been planned. Nothing is written until it is started.
pub struct Backfill {
    /// The job's stream, whose only view is the one to fill.
    stream: StreamConfig,
    moves: Vec<Move>,
    /// The first metadata of the partitions to which the job has yet to commit.
    new_partitions: BTreeMap<TopicPartition, Metadata>,
    ends: BTreeMap<TopicPartition, i64>,
}

/// A backfill that is ready to run.
pub struct RunnableBackfill {
    /// Does the work, once it is run.
    pub task: StreamTask,
    /// Stops the task early. What it has stored stays committed.
    pub handle: StreamHandle,
    /// Says how far the task has come.
    pub progress: Progress,
}

/// How far a running backfill has come. It counts offsets, which may be more than the messages.
pub struct Progress {
    telemetry: Arc<StreamTelemetry>,
    moves: Vec<Move>,
}

/// Changes a host's config into that of a backfill, which is a static member of its group.
///
/// So a job that was killed can start again at once, and a second copy of a job fences the first.
pub fn host_config(mut config: HostConfig) -> HostConfig {
    let properties = &mut config.kafka.properties;
    properties.retain(|name, _| !name.starts_with("group."));
    properties.insert("group.instance.id".into(), "job".into());
    config
}

impl Backfill {
    /// Works out what is left to store. The same view and range always name the same job, so this also resumes one.
    ///
    /// Without `to`, the range ends where the view began on the hosts, so that it meets what they have stored.
    pub fn plan(
        connections: &Connections,
        live_stream: &StreamConfig,
        view: &ViewConfig,
        from: Start,
        to: Option<Start>,
    ) -> Result<Self, StreamError> {
        let stream = job_stream(live_stream, view, from, to);
        let job_group = Group::read(connections, &stream)?;
        let live_group = Group::read(connections, live_stream)?;
        let stated_ends = to.map(|to| job_group.offsets_of(to)).transpose()?;
        let topic_ids = job_group.topic_ids();
        let partition_counts: BTreeMap<TopicName, u32> = topic_ids
            .keys()
            .map(|&topic| (topic, first_partition_count(&job_group, topic)))
            .collect();

        let mut job = Self {
            stream,
            moves: Vec::new(),
            new_partitions: BTreeMap::new(),
            ends: BTreeMap::new(),
        };
        for (partition, start) in job_group.offsets_of(from)? {
            let first_partitions = partition_counts[&partition.topic];
            if partition.index as u32 >= first_partitions {
                continue;
            }

            let live_cursor = live_group.cursor(partition, &view.name);
            let live_start = live_cursor.map(|cursor| cursor.began);
            let end = match &stated_ends {
                Some(ends) => ends[&partition],
                None => live_start.ok_or(OperationError::ViewHasNotBegun(partition))?,
            };

            if let Some(metadata) = job_group.cursors().partitions().get(&partition) {
                job.add_partition(partition, metadata, live_start);
                continue;
            }
            let cursors = [
                (view.name.as_str().into(), Cursor::at(start)),
                (END.into(), Cursor::at(end.max(start))),
            ];
            let metadata = Metadata {
                topic_id: topic_ids[&partition.topic],
                first_partitions,
                cursors: cursors.into(),
                ..Metadata::default()
            };
            job.add_partition(partition, &metadata, live_start);
            job.new_partitions.insert(partition, metadata);
        }
        Ok(job)
    }

    /// `live_start` is the offset at which the view began on the hosts.
    fn add_partition(
        &mut self,
        partition: TopicPartition,
        metadata: &Metadata,
        live_start: Option<i64>,
    ) {
        let offset_of = |name: &str| metadata.cursors.get(name).map_or(0, |cursor| cursor.offset);
        let from = offset_of(&self.stream.views[0].name);
        let end = offset_of(END);
        self.ends.insert(partition, end);
        if from >= end {
            return;
        }

        let overlaps_hosts = live_start.is_some_and(|live_start| live_start < end);
        let effect = if overlaps_hosts {
            "to be stored, a SECOND time where the hosts read the same offsets"
        } else {
            "to be stored"
        };
        self.moves
            .push(Move::new(partition, from, Some(end), effect));
    }

    /// The consumer group that keeps the job's progress.
    pub fn group(&self) -> &str {
        &self.stream.group
    }

    /// The ranges that are left to store. It is empty if the job has finished.
    pub fn moves(&self) -> &[Move] {
        &self.moves
    }

    /// Checks the view against its tables, and commits the job's range. `rate` limits it, in messages a second.
    pub fn start(
        self,
        connections: &Connections,
        rate: Option<u32>,
    ) -> Result<RunnableBackfill, Vec<StreamError>> {
        let prepared = connections.check(&self.stream, LossPolicy::Hold)?;
        self.commit_new_partitions(connections)
            .map_err(|error| vec![error])?;

        let host = connections.host().clone();
        let telemetry = StreamTelemetry::new(&self.stream, host.clock());
        let options = RunOptions {
            until: Until::Ends(self.ends),
            rate,
        };
        let (task, handle) =
            StreamTask::new(host, Plan::Prepared(prepared), options, telemetry.clone());
        let progress = Progress {
            telemetry,
            moves: self.moves,
        };
        Ok(RunnableBackfill {
            task,
            handle,
            progress,
        })
    }

    fn commit_new_partitions(&self, connections: &Connections) -> Result<(), StreamError> {
        let group = Group::read(connections, &self.stream)?;
        let metadata_limit = connections.config().metadata_limit;

        let mut commits = Vec::new();
        for (&partition, metadata) in &self.new_partitions {
            // The same job may have been started elsewhere since the plan was made.
            if group.cursors().partitions().contains_key(&partition) {
                continue;
            }
            commits.push(Commit {
                partition,
                offset: metadata.commit_offset(|_| true).unwrap_or(0),
                metadata: metadata.encode(partition.topic, metadata_limit),
            });
        }
        Ok(group.cluster().commit(&commits)?)
    }
}

impl Progress {
    /// The offsets that were left to store when this run started.
    pub fn total(&self) -> u64 {
        let length = |planned: &Move| planned.to.map_or(0, |end| end - planned.from);
        self.moves.iter().map(length).sum::<i64>() as u64
    }

    /// The offsets that this run has stored.
    pub fn done(&self) -> u64 {
        let views = self.telemetry.views();
        let mut done = 0;
        for cursor in views.iter().flat_map(|view| &view.cursors) {
            let planned = self.moves.iter().find(|planned| {
                planned.partition == cursor.partition && planned.topic == cursor.topic
            });
            if let Some(planned) = planned {
                done += cursor.offset - planned.from;
            }
        }
        done as u64
    }
}

/// The live stream, in the job's group and with only the view to fill.
fn job_stream(
    live_stream: &StreamConfig,
    view: &ViewConfig,
    from: Start,
    to: Option<Start>,
) -> StreamConfig {
    let job_view = ViewConfig {
        paused: false,
        start: None,
        ..view.clone()
    };
    StreamConfig {
        group: group_name(&live_stream.group, &view.name, from, to),
        views: vec![job_view],
        ..live_stream.clone()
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

/// How many partitions the topic had when the job was first started. Later ones are no part of the job.
fn first_partition_count(job_group: &Group, topic: TopicName) -> u32 {
    let recorded = job_group
        .cursors()
        .partitions()
        .iter()
        .filter(|(partition, _)| partition.topic == topic)
        .map(|(_, metadata)| metadata.first_partitions)
        .min();
    if let Some(count) = recorded {
        return count;
    }

    let mut partitions = job_group.partitions();
    partitions.retain(|partition| partition.topic == topic);
    partitions.len() as u32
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
