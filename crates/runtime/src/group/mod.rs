//! The consumer group, and the other requests that the runtime makes of Kafka.

mod edits;
mod librdkafka;
mod offsets;

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
pub use edits::edits_group;
pub(crate) use edits::watch_edit_requests;
pub use librdkafka::LibrdKafka;
pub use offsets::{available_offsets, read_group_offsets};
use weirhouse_kafka::{Error, GroupEvent, Retention, Topic, Waker};
use weirhouse_model::{Commit, Committed, Position, Start, TopicName, TopicPartition};

/// Each topic that was asked for, or why it cannot be read.
pub type Topics = BTreeMap<TopicName, Result<Topic, Error>>;

/// Makes clients for Kafka. A real host has a [`LibrdKafka`].
#[async_trait]
pub trait Kafka: Send + Sync {
    /// For requests in a group's name, or in none. It does not join the group.
    async fn connect(&self, group: Option<&str>) -> Result<Arc<dyn Cluster>, Error>;
    /// Joins a consumer group. `waker` is called when [`Member::poll`] has something new.
    async fn join(
        &self,
        group: &str,
        topics: &[TopicName],
        waker: Waker,
    ) -> Result<Box<dyn Member>, Error>;
    /// All that a group has committed, without joining it. It is empty if there is no such group.
    async fn committed_by(&self, group: &str)
    -> Result<BTreeMap<TopicPartition, Committed>, Error>;
}

/// A stream's place in its consumer group. [`weirhouse_kafka::Member`] says more.
#[async_trait]
pub trait Member: Send {
    /// For requests in this member's name, which commits must be.
    fn cluster(&self) -> Arc<dyn Cluster>;
    /// Changes the topics whose partitions it asks for.
    fn subscribe(&mut self, topics: &[TopicName]) -> Result<(), Error>;
    /// The next thing that the group has to say. It never waits.
    fn poll(&mut self) -> Option<GroupEvent>;
    /// Gives back the partitions that are being revoked, which lets the rebalance go on.
    fn release(&mut self);
    /// Leaves the group, so that the others need not wait for this member to time out.
    async fn leave(self: Box<Self>);
}

/// Requests to the brokers. [`weirhouse_kafka::Cluster`] says more.
#[async_trait]
pub trait Cluster: Send + Sync {
    /// The name of every topic that this user may describe.
    async fn topic_names(&self) -> Result<Vec<String>, Error>;
    /// The id and the leaders of each topic, or why it cannot be read.
    async fn describe_topics(&self, topics: Vec<TopicName>) -> Result<Topics, Error>;
    /// The offset that `start` stands for in each partition. It fails unless all are known.
    async fn offsets(
        &self,
        partitions: Vec<TopicPartition>,
        start: Start,
    ) -> Result<BTreeMap<TopicPartition, i64>, Error>;
    /// The offset after the partition's last message, with its leader's present epoch.
    async fn log_end(&self, partition: TopicPartition) -> Result<Position, Error>;
    /// What the group has committed for each partition.
    async fn committed(
        &self,
        partitions: Vec<TopicPartition>,
    ) -> Result<BTreeMap<TopicPartition, Committed>, Error>;
    /// Commits offsets with their metadata. After an error, any of them may have landed.
    async fn commit(&self, commits: Vec<Commit>) -> Result<(), Error>;
    /// For how long, and up to what size, the topic keeps its messages.
    async fn retention(&self, topic: TopicName) -> Result<Retention, Error>;
    /// Whether the group has let this member in, and has given it no partition.
    async fn is_member_without_assignment(&self) -> bool;
    /// The id under which the group knows this member. It is empty while it has not joined.
    async fn member_id(&self) -> String;
}
