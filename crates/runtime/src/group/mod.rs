//! The consumer group, and the other requests that the runtime makes of Kafka.

mod librdkafka;
mod offsets;

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
pub use librdkafka::LibrdKafka;
pub use offsets::{available_offsets, read_group_offsets};
use weirhouse_kafka::{Error, GroupEvent, Retention, Topic, Waker};
use weirhouse_model::{Commit, Committed, Position, Start, TopicName, TopicPartition};

/// Each topic that was asked for, or why it cannot be read.
pub type Topics = BTreeMap<TopicName, Result<Topic, Error>>;

#[async_trait]
pub trait Kafka: Send + Sync {
    /// For requests in a group's name, or in none. It does not join the group.
    async fn connect(&self, group: Option<&str>) -> Result<Arc<dyn Cluster>, Error>;
    /// `waker` is called when [`Member::poll`] has something new.
    async fn join(
        &self,
        group: &str,
        topics: &[TopicName],
        waker: Waker,
    ) -> Result<Box<dyn Member>, Error>;
}

/// See [`weirhouse_kafka::Member`].
#[async_trait]
pub trait Member: Send {
    fn cluster(&self) -> Arc<dyn Cluster>;
    fn poll(&mut self) -> Option<GroupEvent>;
    fn release(&mut self);
    async fn leave(self: Box<Self>);
}

/// See [`weirhouse_kafka::Cluster`].
#[async_trait]
pub trait Cluster: Send + Sync {
    async fn describe_topics(&self, topics: Vec<TopicName>) -> Result<Topics, Error>;
    async fn offsets(
        &self,
        partitions: Vec<TopicPartition>,
        start: Start,
    ) -> Result<BTreeMap<TopicPartition, i64>, Error>;
    async fn log_end(&self, partition: TopicPartition) -> Result<Position, Error>;
    async fn committed(
        &self,
        partitions: Vec<TopicPartition>,
    ) -> Result<BTreeMap<TopicPartition, Committed>, Error>;
    async fn commit(&self, commits: Vec<Commit>) -> Result<(), Error>;
    async fn retention(&self, topic: TopicName) -> Result<Retention, Error>;
    async fn is_member_without_assignment(&self) -> bool;
}
