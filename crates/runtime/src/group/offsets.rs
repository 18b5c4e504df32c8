//! Questions about offsets that take several requests.

use std::collections::BTreeMap;

use futures_util::future::join_all;
use weirhouse_kafka::Error;
use weirhouse_ledger::{GroupOffsets, TopicOffsets};
use weirhouse_model::{Committed, Start, TopicName, TopicPartition};

use super::{Cluster, Topics};

/// How many partitions of a missing topic are asked for offsets, since Kafka no longer says how
/// many it had.
const PARTITIONS_OF_MISSING_TOPIC: i32 = 64;

/// What the group has committed for every partition of these topics.
///
/// A broker with old metadata can call a topic unknown that exists, and taking it for deleted would
/// drop its part of an open block. Kafka deletes a topic's offsets with it, so a topic counts as
/// deleted only if the group's coordinator has none either.
pub async fn read_group_offsets(
    cluster: &dyn Cluster,
    topics: Vec<TopicName>,
) -> Result<GroupOffsets, Error> {
    let described = cluster.describe_topics(topics).await?;
    let mut partitions = Vec::new();
    for (name, topic) in &described {
        match topic {
            Ok(topic) => partitions.extend(name.partitions(topic.partition_count())),
            Err(error) if error.is_missing_topic() => {
                partitions.extend(name.partitions(PARTITIONS_OF_MISSING_TOPIC))
            }
            Err(_) => {}
        }
    }

    let mut by_topic = BTreeMap::<TopicName, BTreeMap<i32, Committed>>::new();
    for (partition, committed) in cluster.committed(partitions).await? {
        by_topic
            .entry(partition.topic)
            .or_default()
            .insert(partition.index, committed);
    }

    let mut offsets = GroupOffsets::new();
    for (name, topic) in described {
        let partitions = by_topic.remove(&name).unwrap_or_default();
        let has_offsets = partitions
            .values()
            .any(|committed| committed.offset.is_some());
        let topic_offsets = match topic {
            Ok(topic) => TopicOffsets::Present {
                id: topic.id,
                partitions,
            },
            Err(error) if error.is_missing_topic() && !has_offsets => TopicOffsets::Deleted,
            Err(_) => TopicOffsets::Unavailable,
        };
        offsets.insert(name, topic_offsets);
    }
    Ok(offsets)
}

/// The offset of `start` in those of the partitions whose leader answers.
///
/// Each leader is asked on its own, and a partition without one is not asked about, since a request
/// fails whole.
pub async fn available_offsets(
    cluster: &dyn Cluster,
    topics: &Topics,
    partitions: &[TopicPartition],
    start: Start,
) -> BTreeMap<TopicPartition, i64> {
    let mut by_leader = BTreeMap::<i32, Vec<TopicPartition>>::new();
    for partition in partitions {
        if let Some(Ok(topic)) = topics.get(&partition.topic)
            && let Some(Some(leader)) = topic.leaders.get(partition.index as usize)
        {
            by_leader.entry(*leader).or_default().push(*partition);
        }
    }

    let requests = by_leader
        .into_values()
        .map(|partitions| cluster.offsets(partitions, start));
    let replies = join_all(requests).await;

    let mut offsets = BTreeMap::new();
    for reply in replies {
        match reply {
            Ok(answered) => offsets.extend(answered),
            Err(error) => tracing::debug!(%error, "a broker gave no offsets"),
        }
    }
    offsets
}
