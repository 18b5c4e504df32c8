//! Work that an operator starts, outside the running hosts.

mod backfill;
mod cursors;
mod letters;
mod sample;

use std::collections::BTreeMap;

pub use backfill::Backfill;
pub use cursors::{CursorEdit, Move, Rewind};
pub use letters::Replayed;
pub use sample::{Sampled, SampledReject};
use weirhouse_kafka::{Cluster, Committed, Position, Topic};
use weirhouse_ledger::{Cursors, Failure, Start, Stored};

use crate::{Host, Problem, StreamConfig};

pub(crate) fn position(start: Start) -> Position {
    match start {
        Start::Earliest => Position::Earliest,
        Start::Latest => Position::Latest,
        Start::Time(millis) => Position::Time(millis),
    }
}

pub(crate) fn stored(committed: BTreeMap<i32, Committed>) -> BTreeMap<i32, Stored> {
    committed
        .into_iter()
        .map(|(partition, Committed { offset, metadata })| (partition, Stored { offset, metadata }))
        .collect()
}

impl From<Failure> for Problem {
    fn from(failure: Failure) -> Self {
        Self::new(&[], failure.reason)
    }
}

/// What a stream's group has committed, read without joining it.
pub(crate) struct Group {
    pub cluster: Cluster,
    pub topics: Vec<GroupTopic>,
}

pub(crate) struct GroupTopic {
    pub name: String,
    pub known: Topic,
    pub stored: BTreeMap<i32, Stored>,
    pub cursors: Cursors,
}

impl Group {
    pub fn read(host: &Host, stream: &StreamConfig) -> Result<Self, Problem> {
        let cluster = Cluster::connect(&host.config.kafka, &stream.group)?;
        let topics = stream.topics.iter().map(|name| {
            let known = cluster.topic(name)?;
            // A new group's coordinator takes a moment to be there.
            let committed = || cluster.committed(name, known.partitions);
            let stored = stored(committed().or_else(|_| committed())?);
            let cursors = Cursors::read(&stored, known.id).map_err(|(partition, error)| {
                Problem::new(&[], format!("partition {partition} of {name}: {error}"))
            })?;
            Ok(GroupTopic {
                name: name.clone(),
                known,
                stored,
                cursors,
            })
        });
        Ok(Self {
            topics: topics.collect::<Result<_, Problem>>()?,
            cluster,
        })
    }
}

impl GroupTopic {
    pub fn offsets(
        &self,
        cluster: &Cluster,
        position: Position,
    ) -> Result<BTreeMap<i32, i64>, Problem> {
        Ok(cluster.offsets(
            &self.name,
            &Vec::from_iter(0..self.known.partitions),
            position,
        )?)
    }
}
