//! Finds a stream's topics: those that it names, and those that its patterns match now.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use weirhouse_kafka::Topic;
use weirhouse_ledger::TopicOffsets;
use weirhouse_model::{Start, TopicName};
use weirhouse_transform::hex_digest;

use super::prepared::Prepared;
use super::state_file;
use crate::group::read_group_offsets;
use crate::{Host, StreamConfig, StreamError};

pub(crate) const NO_MATCHING_TOPIC: &str =
    "no topic matches its pattern yet; check `topics`, and that this user may describe them";

/// Each topic, or why it cannot be read.
pub(super) type DescribedTopics = BTreeMap<TopicName, Result<Topic, StreamError>>;

/// The topics that the stream names, and then those that its patterns match. Kafka is asked only if it has a pattern.
pub async fn present_topics(
    host: &Host,
    config: &StreamConfig,
) -> Result<Vec<TopicName>, StreamError> {
    if config.patterns.is_empty() {
        return Ok(config.topics.clone());
    }

    let mut matching = host.shared_cluster().await?.topic_names().await?;
    matching.retain(|name| config.has_pattern_for(name));
    matching.sort();

    let mut topics = config.topics.clone();
    topics.retain(|topic| !config.has_pattern_for(topic.as_str()));
    topics.extend(matching.iter().map(|name| TopicName::new(name)));
    Ok(topics)
}

/// A topic that a pattern has matched, and that is gone by now, is left out.
pub(super) async fn describe_topics(
    host: &Host,
    config: &StreamConfig,
) -> Result<DescribedTopics, StreamError> {
    let cluster = host.shared_cluster().await?;
    let mut described = cluster.describe_topics(config.topics.clone()).await?;
    described.retain(|name, topic| !config.is_deleted_pattern_topic(*name, topic));
    Ok(described
        .into_iter()
        .map(|(name, topic)| (name, topic.map_err(StreamError::of_topic)))
        .collect())
}

/// The topics that are read from their first message, if the group has no offsets for them.
///
/// `start` is for the topics that the group began with. So once it has begun, these are all that a pattern matches.
pub(super) async fn topics_to_read_whole(
    host: &Host,
    config: &StreamConfig,
) -> Result<BTreeSet<TopicName>, StreamError> {
    let view_starts = config.views.iter().filter_map(|view| view.start);
    let mut starts = view_starts.chain([config.start]);
    if config.patterns.is_empty() || starts.all(|start| start == Start::Earliest) {
        return Ok(BTreeSet::new());
    }

    if !has_group_begun(host, config).await? {
        return Ok(BTreeSet::new());
    }
    let topics = config.topics.iter().copied();
    Ok(topics
        .filter(|topic| config.has_pattern_for(topic.as_str()))
        .collect())
}

/// Whether the consumer group has run before. Kafka deletes a topic's offsets with the topic, so each host also keeps
/// a marker file in `state_dir`.
async fn has_group_begun(host: &Host, config: &StreamConfig) -> Result<bool, StreamError> {
    let marker = marker_folder(host).join(marker_name(config));
    if host.call_blocking(move || marker.exists()).await {
        return Ok(true);
    }
    let cluster = host.services().kafka.connect(Some(&config.group)).await?;
    let offsets = read_group_offsets(&*cluster, config.topics.clone()).await?;
    Ok(offsets.values().any(has_an_offset))
}

/// Notes in `state_dir` that a stream with a pattern has begun. It may block.
pub(super) fn mark_group_begun(host: &Host, config: &StreamConfig) -> std::io::Result<()> {
    if config.patterns.is_empty() {
        return Ok(());
    }
    state_file::write(
        &marker_folder(host),
        &marker_name(config),
        config.group.as_bytes(),
    )
}

fn marker_folder(host: &Host) -> PathBuf {
    host.config().state_dir.join("groups")
}

fn marker_name(config: &StreamConfig) -> String {
    hex_digest(config.group.as_bytes())
}

fn has_an_offset(offsets: &TopicOffsets) -> bool {
    let TopicOffsets::Present { partitions, .. } = offsets else {
        return false;
    };
    partitions
        .values()
        .any(|committed| committed.offset.is_some())
}

impl Prepared {
    /// The same stream on the topics that there are now, or `None` if those are the same.
    pub(crate) async fn with_present_topics(
        &self,
        host: &Host,
    ) -> Result<Option<Self>, StreamError> {
        let topics = present_topics(host, &self.config).await?;
        if topics == self.config.topics {
            return Ok(None);
        }

        let mut changed = self.clone();
        changed.config.topics = topics;
        changed.topics = describe_topics(host, &changed.config).await?;
        changed.keep_new_topics_whole(self);
        // They have been logged.
        changed.warnings.clear();
        Ok(Some(changed))
    }

    /// Has it read from their first message the topics that have appeared since the stream began.
    pub(super) fn keep_new_topics_whole(&mut self, before: &Self) {
        for topic in &self.config.topics {
            if before.whole_topics.contains(topic) || !before.config.topics.contains(topic) {
                self.whole_topics.insert(*topic);
            }
        }
    }
}
