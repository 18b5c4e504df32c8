//! One commit, with the checks that decide whether it counts.

use std::collections::BTreeMap;

use futures_util::future::join;
use weirhouse_kafka::Error;
use weirhouse_model::{Commit, TopicId, TopicName, TopicPartition};

use super::event::Reply;
use crate::group::Cluster;

pub(super) struct CheckedCommit {
    pub commits: Vec<Commit>,
    /// The topics that must still be those that were read.
    pub expected_ids: BTreeMap<TopicName, TopicId>,
    /// The partitions that must still have an offset. Without topic ids, that is the only sign that
    /// a topic is the same.
    pub expected_offsets: Vec<TopicPartition>,
    /// One of the commits, to be read back.
    pub to_read_back: Option<Commit>,
}

impl CheckedCommit {
    /// Commits, and checks that no topic was recreated and that the broker kept the metadata.
    ///
    /// Topic ids are fetched concurrently with the commit, to save each block a round trip. So the
    /// commit may land on a recreated topic. That is safe: the ledger assumes that a failed commit may
    /// have landed, and recognises such metadata by the old topic id in it.
    pub(super) async fn send(self, cluster: &dyn Cluster) -> Reply {
        match still_have_offsets(cluster, self.expected_offsets).await {
            Ok(true) => {}
            Ok(false) => return Reply::Unverified(None),
            Err(error) => return Reply::Unverified(Some(error)),
        }
        let (are_same, mut committed) = join(
            are_same_topics(cluster, self.expected_ids),
            cluster.commit(self.commits),
        )
        .await;
        match are_same {
            Ok(true) => {}
            Ok(false) => return Reply::Unverified(None),
            Err(error) => return Reply::Unverified(Some(error)),
        }
        if committed.is_ok()
            && let Some(commit) = self.to_read_back
        {
            committed = read_back(cluster, commit).await;
        }
        Reply::Committed(committed)
    }
}

async fn still_have_offsets(
    cluster: &dyn Cluster,
    partitions: Vec<TopicPartition>,
) -> Result<bool, Error> {
    if partitions.is_empty() {
        return Ok(true);
    }
    let committed = cluster.committed(partitions).await?;
    Ok(committed
        .values()
        .all(|committed| committed.offset.is_some()))
}

async fn are_same_topics(
    cluster: &dyn Cluster,
    expected_ids: BTreeMap<TopicName, TopicId>,
) -> Result<bool, Error> {
    if expected_ids.is_empty() {
        return Ok(true);
    }
    let topics = cluster
        .describe_topics(expected_ids.keys().copied().collect())
        .await?;
    Ok(expected_ids
        .iter()
        .all(|(name, id)| match topics.get(name) {
            Some(Ok(topic)) => !topic.id.differs_from(*id),
            _ => false,
        }))
}

/// Fails if the broker has truncated the commit's metadata. Some services that speak Kafka's protocol
/// accept a commit, and keep none or only the start of its metadata.
async fn read_back(cluster: &dyn Cluster, commit: Commit) -> Result<(), Error> {
    let sent = commit.metadata.as_bytes();
    let committed = cluster.committed(vec![commit.partition]).await?;
    for kept in committed.into_values() {
        if kept.offset.is_some()
            && kept.metadata.len() < sent.len()
            && sent.starts_with(&kept.metadata)
        {
            return Err(Error::dropped_metadata(kept.metadata.len(), sent.len()));
        }
    }
    Ok(())
}
