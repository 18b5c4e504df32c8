//! What a stream's group has committed, read without joining it.

use std::collections::BTreeMap;
use std::sync::Arc;

use weirhouse_kafka::Cluster;
use weirhouse_ledger::{Cursors, GroupOffsets, TopicOffsets};
use weirhouse_model::{Committed, Start, TopicId, TopicName, TopicPartition};
use weirhouse_runtime::group::read_group_offsets;
use weirhouse_runtime::{StreamConfig, StreamError};

use crate::Connections;

pub(crate) struct Group {
    pub cluster: Arc<Cluster>,
    pub offsets: GroupOffsets,
    pub cursors: Cursors,
}

impl Group {
    /// It fails if one of the stream's topics cannot be read.
    pub fn read(connections: &Connections, stream: &StreamConfig) -> Result<Self, StreamError> {
        let group = Self::read_present_topics(connections, stream)?;
        if group.topic_ids().len() < stream.topics.len() {
            for topic in group.cluster.describe_topics(&stream.topics)?.into_values() {
                topic?;
            }
        }
        Ok(group)
    }

    /// A topic that cannot be read has no partitions in it.
    pub fn read_present_topics(
        connections: &Connections,
        stream: &StreamConfig,
    ) -> Result<Self, StreamError> {
        let cluster = Arc::new(Cluster::connect(
            &connections.host.config.kafka,
            Some(&stream.group),
        )?);
        // This fails soonest where Kafka is away.
        cluster.describe_topics(&stream.topics)?;
        let read = || connections.wait(read_group_offsets(&cluster, stream.topics.clone()));
        // A new group's coordinator takes a moment to be there.
        let offsets = read().or_else(|_| read())?;
        let cursors = Cursors::read(&offsets).map_err(|error| StreamError::config(&[], error))?;
        Ok(Self {
            cluster,
            offsets,
            cursors,
        })
    }

    pub fn topic_ids(&self) -> BTreeMap<TopicName, TopicId> {
        let mut ids = BTreeMap::new();
        for (topic, offsets) in &self.offsets {
            if let TopicOffsets::Present { id, .. } = offsets {
                ids.insert(*topic, *id);
            }
        }
        ids
    }

    /// Every partition of the stream's topics.
    pub fn committed(&self) -> BTreeMap<TopicPartition, &Committed> {
        let mut committed = BTreeMap::new();
        for (topic, offsets) in &self.offsets {
            if let TopicOffsets::Present { partitions, .. } = offsets {
                committed.extend(
                    partitions
                        .iter()
                        .map(|(index, committed)| (topic.partition(*index), committed)),
                );
            }
        }
        committed
    }

    pub fn partitions(&self) -> Vec<TopicPartition> {
        self.committed().into_keys().collect()
    }

    /// The offset of `start` in every partition.
    pub fn offsets_of(&self, start: Start) -> Result<BTreeMap<TopicPartition, i64>, StreamError> {
        Ok(self.cluster.offsets(&self.partitions(), start)?)
    }
}
