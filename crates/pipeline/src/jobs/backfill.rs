//! One view over a stated range. It is a stream in a group of its own, whose metadata also holds the range's end.

use std::collections::BTreeMap;
use std::sync::Arc;

use weirhouse_kafka::Position;
use weirhouse_ledger::{Cursor, END, Metadata, Start};

use super::{Group, Move, position};
use crate::stream::Until;
use crate::{Checked, Host, HostConfig, Problem, Stream, StreamConfig, ViewConfig};

pub struct Backfill {
    /// The job's own stream.
    pub stream: StreamConfig,
    group: Group,
    /// For each topic, the partitions that the job's group has yet to be given.
    new: Vec<BTreeMap<i32, Metadata>>,
    ends: Vec<BTreeMap<i32, i64>>,
    /// What is left to do.
    pub moves: Vec<Move>,
}

impl HostConfig {
    /// As a static member, a job that was killed can start again at once, and a second one puts an end to the first.
    pub fn for_job(mut self) -> Self {
        self.kafka
            .properties
            .retain(|name, _| !name.starts_with("group."));
        self.kafka
            .properties
            .insert("group.instance.id".into(), "job".into());
        self
    }
}

impl Backfill {
    /// The range ends by default where the view began, so that it meets what the hosts have stored.
    /// The same view and range always name the same job.
    pub fn plan(
        host: &Host,
        live: &StreamConfig,
        view: &ViewConfig,
        from: Start,
        to: Option<Start>,
    ) -> Result<Self, Problem> {
        let name = |start| match start {
            Some(Start::Earliest) => "earliest".into(),
            Some(Start::Latest) => "latest".into(),
            Some(Start::Time(millis)) => millis.to_string(),
            None => "began".to_owned(),
        };
        let stream = StreamConfig {
            group: format!(
                "{}.backfill.{}.{}.{}",
                live.group,
                view.name,
                name(Some(from)),
                name(to)
            ),
            views: vec![ViewConfig {
                paused: false,
                start: None,
                ..view.clone()
            }],
            ..live.clone()
        };
        let (group, live) = (Group::read(host, &stream)?, Group::read(host, live)?);
        let mut job = Self {
            stream,
            group,
            new: Vec::new(),
            ends: Vec::new(),
            moves: Vec::new(),
        };
        for (topic, live) in job.group.topics.iter().zip(&live.topics) {
            let offsets = |position| topic.offsets(&job.group.cluster, position);
            let (starts, stated) = (
                offsets(position(from))?,
                offsets(to.map_or(Position::Latest, position))?,
            );
            let first_partitions = topic
                .cursors
                .0
                .values()
                .map(|own| own.first_partitions)
                .min();
            let first_partitions = first_partitions.unwrap_or(topic.known.partitions as u32);
            let (mut new, mut ends) = (BTreeMap::new(), BTreeMap::new());
            for (&partition, &start) in starts.range(..first_partitions as i32) {
                let began = live
                    .cursors
                    .0
                    .get(&partition)
                    .and_then(|own| Some(own.cursors.get(&*view.name)?.began));
                let end = if to.is_some() {
                    Some(stated[&partition])
                } else {
                    began
                }
                .ok_or_else(|| {
                    let cure =
                        "let a host run it first, so that the two meet exactly, or give --to";
                    Problem::new(
                        &[],
                        format!(
                            "the view has not begun on partition {partition} of {}; {cure}",
                            topic.name
                        ),
                    )
                })?;
                let metadata = topic.cursors.0.get(&partition).cloned().unwrap_or_else(|| {
                    let cursors = [
                        (view.name.as_str().into(), Cursor::at(start)),
                        (END.into(), Cursor::at(end.max(start))),
                    ];
                    let metadata = Metadata {
                        topic_id: topic.known.id,
                        first_partitions,
                        cursors: cursors.into(),
                        done: Vec::new(),
                    };
                    new.entry(partition).or_insert(metadata).clone()
                });
                let [from, end] = [&view.name, END]
                    .map(|name| metadata.cursors.get(name).map_or(0, |cursor| cursor.offset));
                let effect = match began {
                    Some(began) if began < end => {
                        "to be stored, a SECOND time where the hosts read the same offsets"
                    }
                    _ => "to be stored",
                };
                job.moves.extend((from < end).then(|| Move {
                    topic: topic.name.clone(),
                    partition,
                    from,
                    to: Some(end),
                    effect,
                }));
                ends.insert(partition, end);
            }
            job.new.push(new);
            job.ends.push(ends);
        }
        Ok(job)
    }

    /// `checked` is of [`Backfill::stream`], and `rate` is in messages a second.
    pub fn start(
        self,
        host: Arc<Host>,
        checked: Checked,
        rate: Option<u32>,
    ) -> anyhow::Result<Stream> {
        let now =
            Group::read(&host, &self.stream).map_err(|problem| anyhow::anyhow!(problem.cause))?;
        for (topic, new) in now.topics.iter().zip(&self.new) {
            // The same job may have been started elsewhere since the plan was made.
            let new = new
                .iter()
                .filter(|(partition, _)| !topic.cursors.0.contains_key(partition));
            let new: Vec<_> = new
                .map(|(partition, own)| {
                    (*partition, own.offset(|_| true).unwrap_or(0), own.encode())
                })
                .collect();
            now.cluster.commit(&topic.name, &new)?;
        }
        let memory = host.config.memory;
        Stream::join(host, checked, memory, Until::Ends(self.ends), rate)
    }
}
