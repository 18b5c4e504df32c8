//! Reads and edits what a stream's consumer group has committed, without joining the group.

use std::collections::BTreeMap;
use std::sync::Arc;

use weirhouse_kafka::Cluster;
use weirhouse_ledger::{Cursor, Cursors, GroupOffsets, TopicOffsets};
use weirhouse_model::{Commit, Committed, Start, TopicId, TopicName, TopicPartition, ViewName};
use weirhouse_runtime::group::read_group_offsets;
use weirhouse_runtime::{StreamConfig, StreamError};

use crate::connections::Connections;
use crate::error::OperationError;

/// A consumer group's commits at one moment, with the client that read them.
pub(crate) struct Group {
    cluster: Arc<Cluster>,
    offsets: GroupOffsets,
    /// Parsed from the metadata of `offsets`.
    cursors: Cursors,
    /// The metadata's short form has only a hash of each view's name. These are the names to recognise.
    views: Vec<ViewName>,
}

impl Group {
    /// Reads the group, and fails if one of the stream's topics is missing or may not be read.
    pub(crate) fn read(
        connections: &Connections,
        stream: &StreamConfig,
    ) -> Result<Self, StreamError> {
        let group = Self::read_present_topics(connections, stream)?;
        group.fail_for_topics(|offsets| !matches!(offsets, TopicOffsets::Present { .. }))?;
        Ok(group)
    }

    /// Fails if a topic may have cursors that could not be read. One that is deleted has none.
    pub(crate) fn ensure_all_cursors_are_read(&self) -> Result<(), StreamError> {
        self.fail_for_topics(|offsets| *offsets == TopicOffsets::Unavailable)
    }

    /// The offsets do not say what is wrong with a topic, and its description does.
    fn fail_for_topics(
        &self,
        is_faulty: impl Fn(&TopicOffsets) -> bool,
    ) -> Result<(), StreamError> {
        let faulty = self
            .offsets
            .iter()
            .filter(|(_, offsets)| is_faulty(offsets));
        let topics: Vec<TopicName> = faulty.map(|(topic, _)| *topic).collect();
        for description in self.cluster.describe_topics(&topics)?.into_values() {
            description?;
        }
        Ok(())
    }

    /// Reads the group, and leaves out the partitions of a topic that is missing or may not be read.
    pub(crate) fn read_present_topics(
        connections: &Connections,
        stream: &StreamConfig,
    ) -> Result<Self, StreamError> {
        Self::read_for_views(connections, stream, stream.view_names())
    }

    /// As [`Self::read_present_topics`], for work on a view that may have left the config.
    pub(crate) fn read_for_view(
        connections: &Connections,
        stream: &StreamConfig,
        view: &ViewName,
    ) -> Result<Self, StreamError> {
        let mut views = stream.view_names();
        views.push(view.clone());
        Self::read_for_views(connections, stream, views)
    }

    fn read_for_views(
        connections: &Connections,
        stream: &StreamConfig,
        views: Vec<ViewName>,
    ) -> Result<Self, StreamError> {
        let cluster = Cluster::connect(&connections.config().kafka, Some(&stream.group))?;
        let topics = connections.topics_of(stream)?;
        // Of all requests, this one fails soonest while Kafka is down.
        cluster.describe_topics(&topics)?;
        Self::read_with(connections, Arc::new(cluster), topics, views)
    }

    /// The same group and topics, as they are now.
    pub(crate) fn read_again(&self, connections: &Connections) -> Result<Self, StreamError> {
        let cluster = self.cluster.clone();
        Self::read_with(connections, cluster, self.topics(), self.views.clone())
    }

    fn read_with(
        connections: &Connections,
        cluster: Arc<Cluster>,
        topics: Vec<TopicName>,
        views: Vec<ViewName>,
    ) -> Result<Self, StreamError> {
        let read_offsets = || connections.block_on(read_group_offsets(&cluster, topics.clone()));
        let offsets = match read_offsets() {
            Ok(offsets) => offsets,
            Err(error) if error.is_refused_group() => return Err(error.into()),
            // A new group has no coordinator for a moment.
            Err(_) => read_offsets()?,
        };

        let cursors =
            Cursors::read(&offsets, &views).map_err(|error| StreamError::config(&[], error))?;
        Ok(Self {
            cluster,
            offsets,
            cursors,
            views,
        })
    }

    pub(crate) fn cluster(&self) -> &Arc<Cluster> {
        &self.cluster
    }

    pub(crate) fn cursors(&self) -> &Cursors {
        &self.cursors
    }

    /// `None` if the view has not begun on the partition.
    pub(crate) fn cursor(&self, partition: TopicPartition, view: &str) -> Option<&Cursor> {
        self.cursors.partitions().get(&partition)?.cursors.get(view)
    }

    /// Fails if the view has begun on no partition, as one whose name is misspelt has not.
    pub(crate) fn ensure_has_cursor(
        &self,
        stream: &StreamConfig,
        view: &str,
    ) -> Result<(), StreamError> {
        let mut partitions = self.cursors.partitions().values();
        if partitions.any(|metadata| metadata.cursors.contains_key(view)) {
            return Ok(());
        }
        self.ensure_all_cursors_are_read()?;
        let error = OperationError::NoCursor {
            group: stream.group.clone(),
            view: view.to_owned(),
        };
        Err(error.into())
    }

    /// Asks Kafka. A host that was killed counts until its session times out.
    pub(crate) fn has_members(&self) -> Result<bool, StreamError> {
        Ok(!self.cluster.describe_group()?.members.is_empty())
    }

    /// Fails if the group has a member. Kafka then takes commits only from members, and they would undo an edit.
    pub(crate) fn ensure_idle(&self, stream: &StreamConfig) -> Result<(), StreamError> {
        let members = self.cluster.describe_group()?.members;
        if members.is_empty() {
            return Ok(());
        }
        let error = OperationError::GroupIsActive {
            group: stream.group.clone(),
            hosts: members.into_iter().map(|member| member.host).collect(),
        };
        Err(error.into())
    }

    /// Fails if the group has committed anything new since it was read.
    pub(crate) fn ensure_unchanged(&self, connections: &Connections) -> Result<(), StreamError> {
        if self.read_again(connections)?.offsets != self.offsets {
            return Err(OperationError::PlanIsStale.into());
        }
        Ok(())
    }

    /// Commits an edited copy of the cursors, if the group has no member and has not committed since it was read.
    pub(crate) fn commit_edit(
        &self,
        connections: &Connections,
        stream: &StreamConfig,
        edited: &Cursors,
    ) -> Result<(), StreamError> {
        self.ensure_idle(stream)?;
        self.ensure_unchanged(connections)?;

        let metadata_limit = connections.config().metadata_limit;
        let committed = self.committed();
        let mut commits = Vec::new();
        for (partition, metadata) in edited.changed() {
            // The group's offset is that of the slowest view in the config.
            let slowest = metadata.commit_offset(|view| stream.view(view).is_some());
            let Some(offset) = slowest.or(committed[&partition].offset) else {
                continue;
            };
            commits.push(Commit {
                partition,
                offset,
                metadata: metadata.encode(partition.topic, metadata_limit),
            });
        }
        Ok(self.cluster.commit(&commits)?)
    }

    /// The stream's topics, whether they could be read or not.
    pub(crate) fn topics(&self) -> Vec<TopicName> {
        self.offsets.keys().copied().collect()
    }

    /// The id of each topic that could be read.
    pub(crate) fn topic_ids(&self) -> BTreeMap<TopicName, TopicId> {
        let mut ids = BTreeMap::new();
        for (topic, offsets) in &self.offsets {
            if let TopicOffsets::Present { id, .. } = offsets {
                ids.insert(*topic, *id);
            }
        }
        ids
    }

    /// An entry for every partition, even one to which the group has never committed.
    pub(crate) fn committed(&self) -> BTreeMap<TopicPartition, &Committed> {
        let mut by_partition = BTreeMap::new();
        for (topic, offsets) in &self.offsets {
            let TopicOffsets::Present { partitions, .. } = offsets else {
                continue;
            };
            for (index, committed) in partitions {
                by_partition.insert(topic.partition(*index), committed);
            }
        }
        by_partition
    }

    pub(crate) fn partitions(&self) -> Vec<TopicPartition> {
        self.committed().into_keys().collect()
    }

    /// It is 0 for a topic that could not be read.
    pub(crate) fn partition_count(&self, topic: TopicName) -> u32 {
        match self.offsets.get(&topic) {
            Some(TopicOffsets::Present { partitions, .. }) => partitions.len() as u32,
            _ => 0,
        }
    }

    /// Asks Kafka for the offset of `position` in every partition.
    pub(crate) fn offsets_of(
        &self,
        position: Start,
    ) -> Result<BTreeMap<TopicPartition, i64>, StreamError> {
        Ok(self.cluster.offsets(&self.partitions(), position)?)
    }
}
