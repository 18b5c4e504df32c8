//! One view over a stated range. It is a stream in a group of its own, whose metadata also holds the range's end.

use std::collections::BTreeMap;
use std::sync::Arc;

use weirhouse_ledger::{Cursor, END, Metadata};
use weirhouse_model::{Commit, Start, TopicName, TopicPartition};
use weirhouse_runtime::prepare::Losses;
use weirhouse_runtime::supervisor::{Plan, StreamHandle, StreamTask};
use weirhouse_runtime::telemetry::StreamTelemetry;
use weirhouse_runtime::{HostConfig, RunOptions, StreamConfig, StreamError, Until};
use weirhouse_transform::ViewConfig;

use crate::Connections;
use crate::cursors::Move;
use crate::group::Group;

pub struct Backfill {
    /// The job's own stream.
    pub stream: StreamConfig,
    /// What is left to do.
    pub moves: Vec<Move>,
    /// The partitions that the job's group has yet to be given.
    new_partitions: BTreeMap<TopicPartition, Metadata>,
    ends: BTreeMap<TopicPartition, i64>,
}

/// A backfill that is ready to run.
pub struct Started {
    pub task: StreamTask,
    pub handle: StreamHandle,
    pub progress: Progress,
}

pub struct Progress {
    telemetry: Arc<StreamTelemetry>,
    moves: Vec<Move>,
}

/// As a static member, a job that was killed can start again at once, and a second one puts an end to the first.
pub fn host_config(mut config: HostConfig) -> HostConfig {
    config
        .kafka
        .properties
        .retain(|name, _| !name.starts_with("group."));
    config
        .kafka
        .properties
        .insert("group.instance.id".into(), "job".into());
    config
}

/// Jobs that were started under a release go on under its names, which therefore never change.
fn group_name(live: &StreamConfig, view: &ViewConfig, from: Start, to: Option<Start>) -> String {
    let name = |start| match start {
        Some(Start::Earliest) => "earliest".to_owned(),
        Some(Start::Latest) => "latest".to_owned(),
        Some(Start::Time(millis)) => millis.to_string(),
        None => "began".to_owned(),
    };
    format!(
        "{}.backfill.{}.{}.{}",
        live.group,
        view.name,
        name(Some(from)),
        name(to)
    )
}

/// How many partitions the topic had when the job was first started. Later ones are no part of it.
fn first_partitions(group: &Group, topic: TopicName) -> u32 {
    let of_topic = group
        .cursors
        .partitions
        .iter()
        .filter(|(partition, _)| partition.topic == topic);
    let recorded = of_topic
        .map(|(_, metadata)| metadata.first_partitions)
        .min();
    recorded.unwrap_or_else(|| {
        group
            .partitions()
            .iter()
            .filter(|partition| partition.topic == topic)
            .count() as u32
    })
}

impl Backfill {
    /// The range ends by default where the view began, so that it meets what the hosts have stored.
    /// The same view and range always name the same job.
    pub fn plan(
        connections: &Connections,
        live: &StreamConfig,
        view: &ViewConfig,
        from: Start,
        to: Option<Start>,
    ) -> Result<Self, StreamError> {
        let stream = StreamConfig {
            group: group_name(live, view, from, to),
            views: vec![ViewConfig {
                paused: false,
                start: None,
                ..view.clone()
            }],
            ..live.clone()
        };
        let group = Group::read(connections, &stream)?;
        let live_cursors = Group::read(connections, live)?.cursors;
        let stated_ends = to.map(|to| group.offsets_of(to)).transpose()?;
        let topic_ids = group.topic_ids();
        let partition_counts: BTreeMap<TopicName, u32> = topic_ids
            .keys()
            .map(|topic| (*topic, first_partitions(&group, *topic)))
            .collect();

        let mut job = Self {
            stream,
            moves: Vec::new(),
            new_partitions: BTreeMap::new(),
            ends: BTreeMap::new(),
        };
        for (partition, start) in group.offsets_of(from)? {
            let first_partitions = partition_counts[&partition.topic];
            if partition.index as u32 >= first_partitions {
                continue;
            }
            let began = live_cursors
                .partitions
                .get(&partition)
                .and_then(|metadata| Some(metadata.cursors.get(&*view.name)?.began));
            let Some(end) = stated_ends.as_ref().map(|ends| ends[&partition]).or(began) else {
                let cure = "let a host run it first, so that the two meet exactly, or give --to";
                let cause = format!(
                    "the view has not begun on partition {} of {}; {cure}",
                    partition.index, partition.topic
                );
                return Err(StreamError::config(&[], cause));
            };
            if let Some(metadata) = group.cursors.partitions.get(&partition) {
                job.add_partition(partition, metadata, began);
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
            job.add_partition(partition, &metadata, began);
            job.new_partitions.insert(partition, metadata);
        }
        Ok(job)
    }

    /// `began` is where the running hosts' view began.
    fn add_partition(
        &mut self,
        partition: TopicPartition,
        metadata: &Metadata,
        began: Option<i64>,
    ) {
        let offset_of = |name: &str| metadata.cursors.get(name).map_or(0, |cursor| cursor.offset);
        let from = offset_of(&self.stream.views[0].name);
        let end = offset_of(END);
        self.ends.insert(partition, end);
        if from >= end {
            return;
        }
        let effect = match began {
            Some(began) if began < end => {
                "to be stored, a SECOND time where the hosts read the same offsets"
            }
            _ => "to be stored",
        };
        self.moves
            .push(Move::new(partition, from, Some(end), effect));
    }

    /// `rate` is in messages a second.
    pub fn start(
        self,
        connections: &Connections,
        rate: Option<u32>,
    ) -> Result<Started, Vec<StreamError>> {
        let prepared = connections.check(&self.stream, Losses::Hold)?;
        self.commit_new_partitions(connections)
            .map_err(|error| vec![error])?;
        let host = connections.host.clone();
        let telemetry = StreamTelemetry::new(&self.stream, host.clock());
        let options = RunOptions {
            until: Until::Ends(self.ends),
            rate,
        };
        let (task, handle) =
            StreamTask::new(host, Plan::Prepared(prepared), options, telemetry.clone());
        Ok(Started {
            task,
            handle,
            progress: Progress {
                telemetry,
                moves: self.moves,
            },
        })
    }

    fn commit_new_partitions(&self, connections: &Connections) -> Result<(), StreamError> {
        let group = Group::read(connections, &self.stream)?;
        let mut commits = Vec::new();
        for (&partition, metadata) in &self.new_partitions {
            // The same job may have been started elsewhere since the plan was made.
            if !group.cursors.partitions.contains_key(&partition) {
                let offset = metadata.offset(|_| true).unwrap_or(0);
                commits.push(Commit {
                    partition,
                    offset,
                    metadata: metadata
                        .encode(partition.topic, connections.host.config.metadata_limit),
                });
            }
        }
        Ok(group.cluster.commit(&commits)?)
    }
}

impl Progress {
    /// The offsets that there were to store when it started.
    pub fn total(&self) -> u64 {
        self.moves
            .iter()
            .map(|planned| planned.to.unwrap_or(planned.from) - planned.from)
            .sum::<i64>() as u64
    }

    pub fn done(&self) -> u64 {
        let mut done = 0;
        for cursor in self.telemetry.views().iter().flat_map(|view| &view.cursors) {
            let is_here = |planned: &&Move| {
                planned.partition == cursor.partition && planned.topic == cursor.topic
            };
            if let Some(planned) = self.moves.iter().find(is_here) {
                done += cursor.offset - planned.from;
            }
        }
        done as u64
    }
}
