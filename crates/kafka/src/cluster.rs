//! Requests about topics, offsets and a group. Each blocks until Kafka has answered or the time is up.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rdkafka::types::RDKafkaRespErr as Code;
use weirhouse_model::{Commit, Committed, Position, Start, TopicName, TopicPartition};

use crate::error::Error;
use crate::ffi::admin::{self, Broker, GroupDescription, Resource, Topic, WaitForReply};
use crate::ffi::client::Client;
use crate::ffi::event::Event;
use crate::ffi::queue::Queue;
use crate::ffi::{group, metadata, offsets};
use crate::settings::Settings;

const OFFSETS_TIMEOUT: Duration = Duration::from_secs(5);
/// It is longer than librdkafka's own timeout for an admin request, whose error says more.
const REPLY_TIMEOUT: Duration = Duration::from_secs(10);
/// While a reply is awaited, failed connections are looked at this often.
const REPLY_POLL_INTERVAL: Duration = Duration::from_millis(50);
/// How many times, and how far apart, a group is asked again while it moves to another broker.
const COORDINATOR_RETRIES: usize = 20;
const COORDINATOR_RETRY_INTERVAL: Duration = Duration::from_millis(250);
/// Partitions in one commit request. With full metadata on each, that is half a megabyte.
const PARTITIONS_IN_COMMIT: usize = 128;
/// Partitions in one request for offsets. librdkafka's time on a list grows with the square of its length.
const PARTITIONS_IN_OFFSETS_REQUEST: usize = 256;

/// When a topic deletes messages.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Retention {
    /// The age at which a message may be deleted. `None` is no limit.
    pub millis: Option<i64>,
    /// The size of a partition above which its oldest messages may be deleted. `None` is no limit.
    pub bytes: Option<i64>,
}

impl Retention {
    fn from_topic_config(config: &BTreeMap<String, String>) -> Self {
        let policy = config.get("cleanup.policy");
        if !policy.is_some_and(|policy| policy.contains("delete")) {
            return Self::default();
        }

        // Kafka writes no limit as -1.
        let limit = |name| parse_number::<i64>(config, name).filter(|limit| *limit >= 0);
        Self {
            millis: limit("retention.ms"),
            bytes: limit("retention.bytes"),
        }
    }
}

fn parse_number<T: std::str::FromStr>(config: &BTreeMap<String, String>, name: &str) -> Option<T> {
    config.get(name)?.parse().ok()
}

/// A connection to Kafka, in a group's name or in none. On its own it does not join the group.
pub struct Cluster {
    client: Arc<Client>,
    group: Option<String>,
    uses_classic_protocol: bool,
    /// A member polls the group's events itself, so none of them may be taken here.
    is_of_member: bool,
    /// It says more than the timeout that it causes.
    last_connection_error: Mutex<Option<Error>>,
    /// librdkafka reports it only once, so it is kept until the group has been read.
    group_refusal: Mutex<Option<Error>>,
}

impl Cluster {
    /// Makes a client, which connects in the background. An error here is one of the settings.
    pub fn connect(settings: &Settings, group: Option<&str>) -> Result<Self, Error> {
        let properties = settings.for_requests(group);
        Ok(Self {
            client: Client::new(&properties, settings.token_command.as_ref())?,
            group: group.map(String::from),
            uses_classic_protocol: settings.uses_classic_protocol(),
            is_of_member: false,
            last_connection_error: Mutex::default(),
            group_refusal: Mutex::default(),
        })
    }

    /// As [`Self::connect`], for a client that will join the group.
    pub(crate) fn connect_member(settings: &Settings, group: &str) -> Result<Self, Error> {
        let mut cluster = Self::connect(settings, Some(group))?;
        cluster.is_of_member = true;
        Ok(cluster)
    }

    pub(crate) fn client(&self) -> &Arc<Client> {
        &self.client
    }

    /// The newest failure of a connection since the last call.
    ///
    /// A long-lived cluster must call it now and then, or else librdkafka's events pile up.
    pub fn take_error(&self) -> Option<Error> {
        let events = Queue::main(&self.client);
        let mut newest = None;
        while let Some(event) = events.poll(Duration::ZERO) {
            if let Some(error) = event.connection_error() {
                newest = Some(error);
            }
        }

        if let Some(error) = &newest {
            *self.last_connection_error() = Some(error.clone());
        }
        newest
    }

    /// Each topic's id and leaders, or its own error. The result has every topic that was asked for.
    pub fn describe_topics(
        &self,
        topics: &[TopicName],
    ) -> Result<BTreeMap<TopicName, Result<Topic, Error>>, Error> {
        let distinct: BTreeSet<TopicName> = topics.iter().copied().collect();
        let distinct: Vec<TopicName> = distinct.into_iter().collect();
        if distinct.is_empty() {
            return Ok(BTreeMap::new());
        }

        let mut described =
            self.admin_request(|wait| admin::describe_topics(&self.client, &distinct, wait))?;
        for topic in distinct {
            let missing = || Err(Error::missing_topic(topic.as_str()));
            described.entry(topic).or_insert_with(missing);
        }
        Ok(described)
    }

    /// The name of every topic that this user may describe.
    pub fn topic_names(&self) -> Result<Vec<String>, Error> {
        metadata::topic_names(&self.client).map_err(|error| self.explain(error))
    }

    /// The largest record batch that a producer may write. It needs DescribeConfigs on the topic.
    pub fn most_message_bytes(&self, topic: TopicName) -> Result<Option<usize>, Error> {
        let config = self.describe_config(Resource::Topic(topic))?;
        Ok(parse_number(&config, "max.message.bytes"))
    }

    /// The limit on a commit's metadata, as one broker has it. It needs DescribeConfigs on the cluster.
    pub fn most_metadata_bytes(&self) -> Result<Option<usize>, Error> {
        let Some(broker) = self.brokers()?.pop() else {
            return Ok(None);
        };
        let config = self.describe_config(Resource::Broker(broker.id))?;
        Ok(parse_number(&config, "offset.metadata.max.bytes"))
    }

    /// A topic that is only compacted has no limits. It needs DescribeConfigs on the topic.
    pub fn retention(&self, topic: TopicName) -> Result<Retention, Error> {
        let config = self.describe_config(Resource::Topic(topic))?;
        Ok(Retention::from_topic_config(&config))
    }

    /// The brokers that the cluster now lists.
    pub fn brokers(&self) -> Result<Vec<Broker>, Error> {
        self.admin_request(|wait| admin::describe_brokers(&self.client, wait))
    }

    /// This connection's group. One that does not exist has no members.
    ///
    /// A running host must not call it: librdkafka aborts the process if the coordinator comes back
    /// just as the request times out.
    pub fn describe_group(&self) -> Result<GroupDescription, Error> {
        let group = self.group.as_deref().unwrap_or_default();
        self.admin_request(|wait| admin::describe_group(&self.client, group, wait))
    }

    /// All that a group has committed. Only [`OtherGroups`](crate::OtherGroups) may call it, and says why.
    pub(crate) fn committed_by_group(
        &self,
        group: &str,
    ) -> Result<BTreeMap<TopicPartition, Committed>, Error> {
        self.admin_request(|wait| admin::list_group_offsets(&self.client, group, wait))
    }

    /// The id under which the group's coordinator knows this client. It is empty while that has not joined.
    pub fn member_id(&self) -> String {
        group::member_id(&self.client)
    }

    /// Whether this client is in its group although it may never have been given an assignment.
    ///
    /// Only KIP-848 has such members. The classic protocol sends an empty assignment.
    pub fn is_member_without_assignment(&self) -> bool {
        !self.uses_classic_protocol && group::member_epoch(&self.client) > 0
    }

    /// The offset of `start` in every one of the partitions. It fails if one of them has no leader.
    pub fn offsets(
        &self,
        partitions: &[TopicPartition],
        start: Start,
    ) -> Result<BTreeMap<TopicPartition, i64>, Error> {
        let mut offsets = match start {
            // A partition with no message since that time starts at its end. The end is asked for
            // first, so that a message that arrives between the two requests is not passed over.
            Start::Time(_) => self.offsets(partitions, Start::Latest)?,
            Start::Earliest | Start::Latest => BTreeMap::new(),
        };
        for chunk in partitions.chunks(PARTITIONS_IN_OFFSETS_REQUEST) {
            for (partition, position) in self.positions(chunk, start)? {
                offsets.insert(partition, position.offset);
            }
        }

        let has_offset = |partition| offsets.contains_key(partition);
        if !partitions.iter().all(has_offset) {
            return Err(offset_not_available());
        }
        Ok(offsets)
    }

    /// The offset of [`Start::Latest`], with the epoch of the partition's present leader.
    pub fn log_end(&self, partition: TopicPartition) -> Result<Position, Error> {
        let mut ends = self.positions(&[partition], Start::Latest)?;
        ends.remove(&partition).ok_or_else(offset_not_available)
    }

    /// What the group holds for these partitions. It waits for commits that are in flight.
    pub fn committed(
        &self,
        partitions: &[TopicPartition],
    ) -> Result<BTreeMap<TopicPartition, Committed>, Error> {
        if partitions.is_empty() {
            return Ok(BTreeMap::new());
        }

        // librdkafka looks for a group's new coordinator, but does not repeat the request.
        let mut retries = 0;
        loop {
            match offsets::committed(&self.client, partitions, OFFSETS_TIMEOUT) {
                Ok(committed) => {
                    *self.group_refusal() = None;
                    return Ok(committed);
                }
                Err(error) if error.is_moving_group() && retries < COORDINATOR_RETRIES => {
                    retries += 1;
                    std::thread::sleep(COORDINATOR_RETRY_INTERVAL);
                }
                Err(error) => return Err(self.explain_for_group(error)),
            }
        }
    }

    /// Commits offsets and their metadata. After an error, any of the commits may have landed.
    ///
    /// Kafka takes them from a member, or from anyone while the group is empty.
    pub fn commit(&self, commits: &[Commit]) -> Result<(), Error> {
        for chunk in commits.chunks(PARTITIONS_IN_COMMIT) {
            // librdkafka skips this check for an explicit list, and an empty group takes any commit.
            if group::is_assignment_lost(&self.client) {
                return Err(Error::from_code(Code::RD_KAFKA_RESP_ERR__ASSIGNMENT_LOST));
            }
            offsets::commit(&self.client, chunk)?;
        }
        Ok(())
    }

    fn positions(
        &self,
        partitions: &[TopicPartition],
        start: Start,
    ) -> Result<BTreeMap<TopicPartition, Position>, Error> {
        let positions = offsets::positions(&self.client, partitions, start, OFFSETS_TIMEOUT);
        positions.map_err(|error| self.explain(error))
    }

    fn describe_config(&self, resource: Resource) -> Result<BTreeMap<String, String>, Error> {
        self.admin_request(|wait| admin::describe_config(&self.client, resource, wait))
    }

    fn admin_request<T>(
        &self,
        request: impl FnOnce(WaitForReply<'_>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let reply = request(&|replies| self.wait_for_reply(replies));
        reply.map_err(|error| self.explain(error))
    }

    fn wait_for_reply(&self, replies: &Queue) -> Result<Event, Error> {
        let deadline = Instant::now() + REPLY_TIMEOUT;
        while Instant::now() < deadline {
            if let Some(reply) = replies.poll(REPLY_POLL_INTERVAL) {
                return Ok(reply);
            }
            // A wrong password will not fix itself within the timeout.
            if let Some(error) = self.take_error()
                && error.is_refused_connection()
            {
                return Err(error);
            }
        }
        Err(Error::timed_out())
    }

    /// Replaces a timeout, which says little, by the failed connection behind it.
    fn explain(&self, error: Error) -> Error {
        // This brings `last_connection_error` up to date.
        self.take_error();

        let connection_error = self.last_connection_error().take();
        match connection_error {
            Some(cause) if error.is_unanswered() => cause,
            _ => error,
        }
    }

    /// As [`Self::explain`], for a request to the group's coordinator.
    ///
    /// Kafka does not name the coordinator to a user who may not read the group. The request then times out, and the
    /// refusal is among the group's events.
    fn explain_for_group(&self, error: Error) -> Error {
        let error = self.explain(error);
        if self.is_of_member || !error.is_unanswered() {
            return error;
        }
        let Some(events) = Queue::of_group(&self.client) else {
            return error;
        };

        let mut refusal = self.group_refusal();
        while let Some(event) = events.poll(Duration::ZERO) {
            if let Some(reported) = event.error()
                && reported.is_refused_group()
            {
                *refusal = Some(reported);
            }
        }
        refusal.clone().unwrap_or(error)
    }

    fn group_refusal(&self) -> MutexGuard<'_, Option<Error>> {
        self.group_refusal
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    fn last_connection_error(&self) -> MutexGuard<'_, Option<Error>> {
        self.last_connection_error
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }
}

fn offset_not_available() -> Error {
    Error::from_code(Code::RD_KAFKA_RESP_ERR_OFFSET_NOT_AVAILABLE)
}

#[cfg(test)]
mod tests {
    use rdkafka::types::RDKafkaApiKey;

    use super::*;
    use crate::mock_kafka::MockKafka;

    /// Reads a group's offsets from a broker that first answers with these errors.
    fn committed_after(errors: &[Code]) -> Result<BTreeMap<TopicPartition, Committed>, Error> {
        let kafka = MockKafka::with_partitions(1);
        kafka.fail_next(RDKafkaApiKey::OffsetFetch, errors);
        let cluster = Cluster::connect(kafka.settings(), Some("group")).unwrap();
        cluster.committed(&[kafka.topic().partition(0)])
    }

    #[test]
    fn offsets_are_read_once_the_group_has_its_new_coordinator() {
        let committed = committed_after(&[
            Code::RD_KAFKA_RESP_ERR_NOT_COORDINATOR,
            Code::RD_KAFKA_RESP_ERR_COORDINATOR_NOT_AVAILABLE,
            Code::RD_KAFKA_RESP_ERR_COORDINATOR_LOAD_IN_PROGRESS,
        ]);

        assert_eq!(committed.unwrap().len(), 1);
    }

    #[test]
    fn a_refusal_to_show_the_offsets_is_not_asked_again() {
        let refusal = Code::RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED;

        assert_eq!(committed_after(&[refusal]).unwrap_err().code(), refusal);
    }

    #[test]
    fn a_refusal_to_name_the_coordinator_is_the_error_of_every_read() {
        let kafka = MockKafka::with_partitions(1);
        let refusal = Code::RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED;
        kafka.fail_next(RDKafkaApiKey::FindCoordinator, &[refusal; 100]);
        let cluster = Cluster::connect(kafka.settings(), Some("group")).unwrap();

        for _read in 0..2 {
            let committed = cluster.committed(&[kafka.topic().partition(0)]);

            assert_eq!(committed.unwrap_err().code(), refusal);
        }
    }

    #[test]
    fn a_commit_is_read_back_with_its_metadata() {
        let kafka = MockKafka::with_partitions(2);
        let cluster = Cluster::connect(kafka.settings(), Some("group")).unwrap();
        let partitions = Vec::from_iter(kafka.topic().partitions(2));
        let commit = Commit {
            partition: partitions[0],
            offset: 7,
            metadata: "cursors".into(),
        };

        cluster.commit(&[commit]).unwrap();

        let committed = cluster.committed(&partitions).unwrap();
        assert_eq!(committed[&partitions[0]].offset, Some(7));
        assert_eq!(committed[&partitions[0]].metadata, b"cursors");
        assert_eq!(committed[&partitions[1]], Committed::default());
    }

    #[test]
    fn a_partition_begins_at_its_first_message_and_ends_after_its_last() {
        let kafka = MockKafka::with_partitions(2);
        kafka.produce(3, b"value");
        let cluster = Cluster::connect(kafka.settings(), None).unwrap();
        let partition = kafka.topic().partition(0);

        let earliest = cluster.offsets(&[partition], Start::Earliest).unwrap();
        let end = cluster.log_end(partition).unwrap();

        assert_eq!(earliest[&partition], 0);
        assert_eq!(end.offset, 3);
    }

    #[test]
    fn retention_limits_only_a_topic_that_deletes() {
        let retention_with = |policy: &str| {
            Retention::from_topic_config(&BTreeMap::from([
                ("cleanup.policy".into(), policy.into()),
                ("retention.ms".into(), "1000".into()),
                ("retention.bytes".into(), "-1".into()),
            ]))
        };

        assert_eq!(retention_with("compact"), Retention::default());
        assert_eq!(retention_with("compact,delete").millis, Some(1000));
        assert_eq!(retention_with("compact,delete").bytes, None);
    }
}
