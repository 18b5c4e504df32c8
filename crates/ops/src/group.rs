//! What a stream's group has committed, read without joining it.

use std::collections::BTreeMap;
use std::sync::Arc;

use weirhouse_kafka::Cluster;
use weirhouse_ledger::{Cursors, GroupOffsets, TopicOffsets};
use weirhouse_model::{Commit, Committed, Start, TopicId, TopicName, TopicPartition, ViewName};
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
        Self::read_for_views(connections, stream, &stream.view_names())
    }

    /// `views` has the names that the metadata may hold only as ids.
    pub fn read_for_views(
        connections: &Connections,
        stream: &StreamConfig,
        views: &[ViewName],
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
        let cursors =
            Cursors::read(&offsets, views).map_err(|error| StreamError::config(&[], error))?;
        Ok(Self {
            cluster,
            offsets,
            cursors,
        })
    }

    /// Only a member can commit to a live group, and its hosts would overwrite the change.
    pub fn ensure_idle(&self, stream: &StreamConfig) -> Result<(), StreamError> {
        let members = self.cluster.group_members()?;
        if members.is_empty() {
            return Ok(());
        }
        let hosts: Vec<String> = members.into_iter().map(|member| member.host).collect();
        let cause = format!(
            "the group {:?} has running hosts, at {}, and Kafka lets only them move its cursors. Stop them, run this again, \
             and start them; one that was killed counts until its session times out",
            stream.group,
            hosts.join(", ")
        );
        Err(StreamError::config(&[], cause))
    }

    /// Commits a changed copy of its cursors, if the group has no member and has not moved since it was read.
    pub fn commit_edit(
        &self,
        connections: &Connections,
        stream: &StreamConfig,
        edited: &Cursors,
    ) -> Result<(), StreamError> {
        let now = Self::read_present_topics(connections, stream)?;
        now.ensure_idle(stream)?;
        if now.offsets != self.offsets {
            return Err(StreamError::config(
                &[],
                "a host has moved the cursors since the plan was made; run this again",
            ));
        }
        let committed = self.committed();
        let mut commits = Vec::new();
        for (partition, metadata) in edited.changed() {
            let slowest = metadata.offset(|name| stream.view(name).is_some());
            if let Some(offset) = slowest.or(committed[&partition].offset) {
                let metadata =
                    metadata.encode(partition.topic, connections.host.config.metadata_limit);
                commits.push(Commit {
                    partition,
                    offset,
                    metadata,
                });
            }
        }
        Ok(now.cluster.commit(&commits)?)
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
