//! A job stores fixed ranges for one view, beside the running hosts. Backfills and repairs are jobs.
//!
//! It is an ordinary stream with one view, in a consumer group of its own, so it is exactly-once and can be resumed.
//! Beside the view's cursor, each partition's commit metadata has one named [`END`], where the job stops.
//!
//! A group can be used again for a further *run*. The metadata's count of edits says which run a partition is in.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use weirhouse_ledger::{Cursor, END, Metadata};
use weirhouse_model::{Commit, Range, TopicPartition};
use weirhouse_runtime::prepare::Prepared;
use weirhouse_runtime::supervisor::{Plan, StreamHandle, StreamTask};
use weirhouse_runtime::telemetry::StreamTelemetry;
use weirhouse_runtime::{HostConfig, RunOptions, StreamConfig, StreamError, Until};
use weirhouse_transform::ViewConfig;

use crate::connections::Connections;
use crate::error::OperationError;
use crate::group::Group;
use crate::selection::total_offsets;

/// It outlasts the session of a job that has ended, which is 45 s by default.
const LEAVE_TIMEOUT: Duration = Duration::from_secs(60);
const LEAVE_POLL_INTERVAL: Duration = Duration::from_millis(250);

/// A job that is ready to run.
pub struct RunnableJob {
    /// Does the work, once it is run.
    pub task: StreamTask,
    /// Stops the task early. What it has stored stays committed.
    pub handle: StreamHandle,
    /// Says how far the task has come.
    pub progress: Progress,
}

/// How far a running job has come. It counts offsets, which may be more than the messages.
pub struct Progress {
    telemetry: Arc<StreamTelemetry>,
    /// What was left to store when it started.
    ranges: Vec<Range>,
}

/// A job's consumer group, as it was when it was read.
pub(crate) struct JobGroup {
    /// The job's stream, whose only view is the one to fill.
    stream: StreamConfig,
    group: Group,
}

/// Changes a host's config into that of a job, which is a static member of its group.
///
/// So a job that was killed can start again at once, and a second copy of a job fences the first.
pub fn host_config(mut config: HostConfig) -> HostConfig {
    let properties = &mut config.kafka.properties;
    properties.retain(|name, _| !name.starts_with("group."));
    properties.insert("group.instance.id".into(), "job".into());
    config
}

fn job_stream(live_stream: &StreamConfig, view: &ViewConfig, group_name: String) -> StreamConfig {
    let job_view = ViewConfig {
        paused: false,
        start: None,
        ..view.clone()
    };
    StreamConfig {
        group: group_name,
        views: vec![job_view],
        ..live_stream.clone()
    }
}

impl JobGroup {
    pub(crate) fn read(
        connections: &Connections,
        live_stream: &StreamConfig,
        view: &ViewConfig,
        group_name: String,
    ) -> Result<Self, StreamError> {
        let stream = job_stream(live_stream, view, group_name);
        let group = Group::read(connections, &stream)?;
        Ok(Self { stream, group })
    }

    /// As [`Self::read`], but it leaves out a topic that is missing or may not be read.
    pub(crate) fn read_present_topics(
        connections: &Connections,
        live_stream: &StreamConfig,
        view: &ViewConfig,
        group_name: String,
    ) -> Result<Self, StreamError> {
        let stream = job_stream(live_stream, view, group_name);
        let group = Group::read_present_topics(connections, &stream)?;
        Ok(Self { stream, group })
    }

    pub(crate) fn refresh(&mut self, connections: &Connections) -> Result<(), StreamError> {
        self.group = self.group.read_again(connections)?;
        Ok(())
    }

    pub(crate) fn stream(&self) -> &StreamConfig {
        &self.stream
    }

    pub(crate) fn group(&self) -> &Group {
        &self.group
    }

    pub(crate) fn view(&self) -> &str {
        &self.stream.views[0].name
    }

    /// The number of the latest run. It is 0 in a new group.
    pub(crate) fn latest_run(&self) -> u32 {
        let partitions = self.group.cursors().partitions().values();
        partitions.map(|metadata| metadata.edits).max().unwrap_or(0)
    }

    /// The partitions that are in this run.
    pub(crate) fn partitions_of(&self, run: u32) -> BTreeMap<TopicPartition, Metadata> {
        let mut partitions = self.group.cursors().partitions().clone();
        partitions.retain(|_, metadata| metadata.edits == run);
        partitions
    }

    /// The metadata with which a partition begins a run.
    pub(crate) fn first_metadata(&self, run: u32, range: Range, first_partitions: u32) -> Metadata {
        let cursors = [
            (self.view().into(), Cursor::at(range.start)),
            (END.into(), Cursor::at(range.end.max(range.start))),
        ];
        Metadata {
            topic_id: self.group.topic_ids()[&range.partition.topic],
            first_partitions,
            edits: run,
            cursors: cursors.into(),
            ..Metadata::default()
        }
    }

    /// What is left to store of a partition with this metadata. It may be empty.
    pub(crate) fn remainder(&self, partition: TopicPartition, metadata: &Metadata) -> Range {
        let offset_of = |name: &str| metadata.cursors.get(name).map_or(0, |cursor| cursor.offset);
        Range {
            partition,
            start: offset_of(self.view()),
            end: offset_of(END),
        }
    }

    /// The same for every partition, as Kafka has them.
    pub(crate) fn remainders(&self) -> Vec<Range> {
        let partitions = self.group.cursors().partitions().iter();
        partitions
            .map(|(partition, metadata)| self.remainder(*partition, metadata))
            .collect()
    }

    /// Commits the partitions' metadata, once the group has no member. A job that has ended counts as one until its
    /// session times out.
    pub(crate) fn commit(
        &mut self,
        connections: &Connections,
        partitions: &BTreeMap<TopicPartition, Metadata>,
    ) -> Result<(), StreamError> {
        if partitions.is_empty() {
            return Ok(());
        }
        self.wait_until_empty()?;
        self.group.ensure_unchanged(connections)?;

        let metadata_limit = connections.config().metadata_limit;
        let mut commits = Vec::new();
        for (&partition, metadata) in partitions {
            commits.push(Commit {
                partition,
                offset: metadata.commit_offset(|_| true).unwrap_or(0),
                metadata: metadata.encode(partition.topic, metadata_limit),
            });
        }
        self.group.cluster().commit(&commits)?;
        self.refresh(connections)
    }

    fn wait_until_empty(&self) -> Result<(), StreamError> {
        if !self.group.has_members()? {
            return Ok(());
        }
        let group = &self.stream.group;
        tracing::info!(group, "waiting for the session of the last run to time out");

        let deadline = Instant::now() + LEAVE_TIMEOUT;
        while self.group.has_members()? {
            if Instant::now() > deadline {
                let group = group.clone();
                return Err(OperationError::JobIsRunning { group }.into());
            }
            std::thread::sleep(LEAVE_POLL_INTERVAL);
        }
        Ok(())
    }

    /// The task that stores what is left. `prepared` is of [`Self::stream`], and `rate` is in messages a second.
    pub(crate) fn into_runnable(
        self,
        connections: &Connections,
        prepared: Arc<Prepared>,
        rate: Option<u32>,
    ) -> RunnableJob {
        let ranges = self.remainders();
        let ends = ranges.iter().map(|range| (range.partition, range.end));
        let options = RunOptions {
            until: Until::Ends(ends.collect()),
            rate,
        };

        let host = connections.host().clone();
        let telemetry = StreamTelemetry::new(&self.stream, host.clock());
        let (task, handle) =
            StreamTask::new(host, Plan::Prepared(prepared), options, telemetry.clone());
        RunnableJob {
            task,
            handle,
            progress: Progress { telemetry, ranges },
        }
    }
}

impl Progress {
    /// The offsets that were left to store when this run started.
    pub fn total(&self) -> u64 {
        total_offsets(&self.ranges)
    }

    /// The offsets that this run has stored.
    pub fn done(&self) -> u64 {
        let views = self.telemetry.views();
        let mut stored = Vec::new();
        for cursor in views.iter().flat_map(|view| &view.cursors) {
            let mut ranges = self.ranges.iter();
            if let Some(range) = ranges.find(|range| range.partition == cursor.topic_partition()) {
                stored.push(Range {
                    end: cursor.offset.min(range.end),
                    ..*range
                });
            }
        }
        total_offsets(&stored)
    }
}
