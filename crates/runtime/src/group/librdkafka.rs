//! The real Kafka. librdkafka's requests block, so each runs off the threads of the async tasks.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::Semaphore;
use weirhouse_kafka::{Error, GroupEvent, OtherGroups, Retention, Settings, Waker};
use weirhouse_model::{Commit, Committed, Position, Start, TopicName, TopicPartition};

use super::{Cluster, Kafka, Member, Topics};
use crate::host::unblock;

const LEAVE_TIMEOUT: Duration = Duration::from_secs(5);
/// Each takes a thread while it waits, and in an outage those of all streams would.
const CONCURRENT_READS_OF_OTHER_GROUPS: usize = 4;

/// The [`Kafka`] that a real host has.
pub struct LibrdKafka {
    settings: Settings,
    other_groups: Arc<OtherGroups>,
    reads_of_other_groups: Semaphore,
}

impl LibrdKafka {
    /// Connects to nothing yet.
    pub fn new(settings: Settings) -> Self {
        Self {
            other_groups: Arc::new(OtherGroups::new(settings.clone())),
            reads_of_other_groups: Semaphore::new(CONCURRENT_READS_OF_OTHER_GROUPS),
            settings,
        }
    }
}

#[async_trait]
impl Kafka for LibrdKafka {
    async fn connect(&self, group: Option<&str>) -> Result<Arc<dyn Cluster>, Error> {
        let settings = self.settings.clone();
        let group = group.map(String::from);
        let cluster =
            unblock(move || weirhouse_kafka::Cluster::connect(&settings, group.as_deref())).await?;
        Ok(Arc::new(Arc::new(cluster)))
    }

    async fn join(
        &self,
        group: &str,
        topics: &[TopicName],
        waker: Waker,
    ) -> Result<Box<dyn Member>, Error> {
        let settings = self.settings.clone();
        let group = group.to_owned();
        let topics = topics.to_vec();
        let member =
            unblock(move || weirhouse_kafka::Member::join(&settings, &group, &topics, waker))
                .await?;
        Ok(Box::new(member))
    }

    async fn committed_by(
        &self,
        group: &str,
    ) -> Result<BTreeMap<TopicPartition, Committed>, Error> {
        let _permit = self.reads_of_other_groups.acquire().await;
        let other_groups = self.other_groups.clone();
        let group = group.to_owned();
        unblock(move || other_groups.committed(&group)).await
    }
}

#[async_trait]
impl Member for weirhouse_kafka::Member {
    fn cluster(&self) -> Arc<dyn Cluster> {
        Arc::new(Self::cluster(self).clone())
    }

    fn subscribe(&mut self, topics: &[TopicName]) -> Result<(), Error> {
        Self::subscribe(self, topics)
    }

    fn poll(&mut self) -> Option<GroupEvent> {
        Self::poll(self)
    }

    fn release(&mut self) {
        Self::release(self);
    }

    async fn leave(self: Box<Self>) {
        unblock(move || Self::leave(*self, LEAVE_TIMEOUT)).await;
    }
}

async fn request<T: Send + 'static>(
    cluster: &Arc<weirhouse_kafka::Cluster>,
    send: impl FnOnce(&weirhouse_kafka::Cluster) -> T + Send + 'static,
) -> T {
    let cluster = cluster.clone();
    unblock(move || send(&cluster)).await
}

#[async_trait]
impl Cluster for Arc<weirhouse_kafka::Cluster> {
    async fn topic_names(&self) -> Result<Vec<String>, Error> {
        request(self, |cluster| cluster.topic_names()).await
    }

    async fn describe_topics(&self, topics: Vec<TopicName>) -> Result<Topics, Error> {
        request(self, move |cluster| cluster.describe_topics(&topics)).await
    }

    async fn offsets(
        &self,
        partitions: Vec<TopicPartition>,
        start: Start,
    ) -> Result<BTreeMap<TopicPartition, i64>, Error> {
        request(self, move |cluster| cluster.offsets(&partitions, start)).await
    }

    async fn log_end(&self, partition: TopicPartition) -> Result<Position, Error> {
        request(self, move |cluster| cluster.log_end(partition)).await
    }

    async fn committed(
        &self,
        partitions: Vec<TopicPartition>,
    ) -> Result<BTreeMap<TopicPartition, Committed>, Error> {
        request(self, move |cluster| cluster.committed(&partitions)).await
    }

    async fn commit(&self, commits: Vec<Commit>) -> Result<(), Error> {
        request(self, move |cluster| cluster.commit(&commits)).await
    }

    async fn retention(&self, topic: TopicName) -> Result<Retention, Error> {
        request(self, move |cluster| cluster.retention(topic)).await
    }

    async fn is_member_without_assignment(&self) -> bool {
        request(self, |cluster| cluster.is_member_without_assignment()).await
    }

    async fn member_id(&self) -> String {
        request(self, |cluster| cluster.member_id()).await
    }
}
