//! Requests about topics, offsets and a group. Each blocks until Kafka has answered or the time is up.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use rdkafka::types::RDKafkaRespErr as Code;
use weirhouse_model::{Commit, Committed, Position, Start, TopicName, TopicPartition};

use crate::ffi::{Client, Event, Queue, Resource};
use crate::{Error, GroupMember, Settings, Topic};

const TIMEOUT: Duration = Duration::from_secs(5);
/// How often, and how far apart, a group is asked again while it moves to another broker.
const COORDINATOR_RETRIES: usize = 20;
const COORDINATOR_PAUSE: Duration = Duration::from_millis(250);
/// Partitions in one commit request. Full metadata on each keeps it at half a megabyte.
const COMMIT_PARTITIONS: usize = 128;
/// Partitions in one request for offsets. librdkafka's time on a list grows with the square of its length.
const OFFSET_PARTITIONS: usize = 256;

/// When a topic deletes messages. `None` is never.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Retention {
    pub millis: Option<i64>,
    pub bytes: Option<i64>,
}

/// A connection to Kafka, in a group's name or in none. On its own it does not join the group.
pub struct Cluster {
    pub(crate) client: Arc<Client>,
    group: Option<String>,
    uses_classic_protocol: bool,
    /// The last failed connection, which says more than the timeout that it causes.
    last_error: Mutex<Option<Error>>,
}

/// The error of an event that belongs to no request, unless it only sums up others.
pub(crate) fn connection_error(event: &Event) -> Option<Error> {
    event
        .error()
        .filter(|error| error.code != Code::RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN)
}

impl Cluster {
    pub fn connect(settings: &Settings, group: Option<&str>) -> Result<Self, Error> {
        Ok(Self {
            client: Client::new(
                &settings.for_requests(group),
                settings.token_command.as_ref(),
            )?,
            group: group.map(String::from),
            uses_classic_protocol: settings.uses_classic_protocol(),
            last_error: Mutex::default(),
        })
    }

    /// The last connection to fail since this was called. A long-lived cluster must call it now and then.
    pub fn take_error(&self) -> Option<Error> {
        let events = Queue::main(&self.client);
        let mut newest = None;
        while let Some(event) = events.poll(Duration::ZERO) {
            newest = connection_error(&event).or(newest);
        }
        if newest.is_some() {
            self.last_error
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .clone_from(&newest);
        }
        newest
    }

    /// A timeout says little, so this gives the failed connection behind it.
    fn explain(&self, error: Error) -> Error {
        self.take_error();
        let last_error = self
            .last_error
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .take();
        match last_error {
            Some(cause) if error.is_unanswered() => cause,
            _ => error,
        }
    }

    fn wait_for_reply(&self, replies: &Queue) -> Result<Event, Error> {
        let deadline = Instant::now() + TIMEOUT * 2;
        while Instant::now() < deadline {
            if let Some(reply) = replies.poll(Duration::from_millis(50)) {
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

    /// The result has every topic that was asked for.
    pub fn describe_topics(
        &self,
        topics: &[TopicName],
    ) -> Result<BTreeMap<TopicName, Result<Topic, Error>>, Error> {
        let distinct = Vec::from_iter(BTreeSet::from_iter(topics.iter().copied()));
        if distinct.is_empty() {
            return Ok(BTreeMap::new());
        }
        let described = self
            .client
            .describe_topics(&distinct, &|replies| self.wait_for_reply(replies));
        let mut described = described.map_err(|error| self.explain(error))?;
        for topic in distinct {
            described
                .entry(topic)
                .or_insert_with(|| Err(Error::missing_topic(topic.as_str())));
        }
        Ok(described)
    }

    /// It needs DescribeConfigs on the topic, or on the cluster.
    fn settings(&self, resource: Resource) -> Result<BTreeMap<String, String>, Error> {
        let settings = self
            .client
            .settings(resource, &|replies| self.wait_for_reply(replies));
        settings.map_err(|error| self.explain(error))
    }

    /// The largest record batch that a producer may write.
    pub fn most_message_bytes(&self, topic: TopicName) -> Result<Option<usize>, Error> {
        let settings = self.settings(Resource::Topic(topic))?;
        Ok(settings
            .get("max.message.bytes")
            .and_then(|bytes| bytes.parse().ok()))
    }

    /// The limit on a commit's metadata, as one of the brokers has it.
    pub fn most_metadata_bytes(&self) -> Result<Option<usize>, Error> {
        let Some((broker, _)) = self.racks()?.pop() else {
            return Ok(None);
        };
        let settings = self.settings(Resource::Broker(broker))?;
        Ok(settings
            .get("offset.metadata.max.bytes")
            .and_then(|bytes| bytes.parse().ok()))
    }

    pub fn retention(&self, topic: TopicName) -> Result<Retention, Error> {
        let settings = self.settings(Resource::Topic(topic))?;
        if !settings
            .get("cleanup.policy")
            .is_some_and(|policy| policy.contains("delete"))
        {
            return Ok(Retention::default());
        }
        let limit = |name: &str| settings.get(name)?.parse().ok().filter(|limit| *limit >= 0);
        Ok(Retention {
            millis: limit("retention.ms"),
            bytes: limit("retention.bytes"),
        })
    }

    /// Each broker's id, and its rack or nothing.
    pub fn racks(&self) -> Result<Vec<(i32, String)>, Error> {
        self.client
            .racks(&|replies| self.wait_for_reply(replies))
            .map_err(|error| self.explain(error))
    }

    /// A running host must not call it: librdkafka aborts if the coordinator comes back just as the request times out.
    pub fn group_members(&self) -> Result<Vec<GroupMember>, Error> {
        let group = self.group.as_deref().unwrap_or_default();
        self.client
            .group_members(group, &|replies| self.wait_for_reply(replies))
            .map_err(|error| self.explain(error))
    }

    /// Whether this client is in its group although it may never have been given an assignment.
    ///
    /// Only KIP-848 has such members. The classic protocol sends an empty assignment.
    pub fn is_member_without_assignment(&self) -> bool {
        !self.uses_classic_protocol && self.client.member_epoch() > 0
    }

    /// The offset of `start` in every one of the partitions. It fails if one of them has no leader.
    pub fn offsets(
        &self,
        partitions: &[TopicPartition],
        start: Start,
    ) -> Result<BTreeMap<TopicPartition, i64>, Error> {
        let mut offsets = BTreeMap::new();
        if matches!(start, Start::Time(_)) {
            // The end is asked first, so that a message that arrives in between is not passed over.
            offsets = self.offsets(partitions, Start::Latest)?;
        }
        for chunk in partitions.chunks(OFFSET_PARTITIONS) {
            let positions = self
                .client
                .positions(chunk, start, TIMEOUT)
                .map_err(|error| self.explain(error))?;
            offsets.extend(
                positions
                    .into_iter()
                    .map(|(partition, position)| (partition, position.offset)),
            );
        }
        if !partitions
            .iter()
            .all(|partition| offsets.contains_key(partition))
        {
            return Err(Error::new(Code::RD_KAFKA_RESP_ERR_OFFSET_NOT_AVAILABLE, ""));
        }
        Ok(offsets)
    }

    /// The offset of [`Start::Latest`], with the epoch of the partition's present leader.
    pub fn log_end(&self, partition: TopicPartition) -> Result<Position, Error> {
        let positions = self.client.positions(&[partition], Start::Latest, TIMEOUT);
        let end = positions
            .map_err(|error| self.explain(error))?
            .remove(&partition);
        end.ok_or_else(|| Error::new(Code::RD_KAFKA_RESP_ERR_OFFSET_NOT_AVAILABLE, ""))
    }

    /// What the group holds for these partitions. It waits for commits that are in flight.
    pub fn committed(
        &self,
        partitions: &[TopicPartition],
    ) -> Result<BTreeMap<TopicPartition, Committed>, Error> {
        if partitions.is_empty() {
            return Ok(BTreeMap::new());
        }
        // librdkafka looks for the new coordinator, but does not repeat the request.
        let mut retries = 0;
        loop {
            match self.client.committed(partitions, TIMEOUT) {
                Ok(committed) => return Ok(committed),
                Err(error) if error.is_moving_group() && retries < COORDINATOR_RETRIES => {
                    retries += 1;
                    std::thread::sleep(COORDINATOR_PAUSE);
                }
                Err(error) => return Err(self.explain(error)),
            }
        }
    }

    /// After an error, any of the commits may have landed.
    ///
    /// Kafka takes them from a member, or from anyone while the group is empty.
    pub fn commit(&self, commits: &[Commit]) -> Result<(), Error> {
        for chunk in commits.chunks(COMMIT_PARTITIONS) {
            // librdkafka skips this check for an explicit list, and an empty group takes any commit.
            if self.client.assignment_is_lost() {
                return Err(Error::new(Code::RD_KAFKA_RESP_ERR__ASSIGNMENT_LOST, ""));
            }
            self.client.commit(chunk)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use rdkafka::mocking::MockCluster;
    use rdkafka::types::RDKafkaApiKey;

    use super::*;

    /// Reads a group's offsets from a broker that first answers with these errors.
    fn committed_after(errors: &[Code]) -> Result<BTreeMap<TopicPartition, Committed>, Error> {
        let broker = MockCluster::new(1).unwrap();
        broker.create_topic("clicks", 1, 1).unwrap();
        broker.request_errors(RDKafkaApiKey::OffsetFetch, errors);
        let settings = Settings {
            brokers: broker.bootstrap_servers(),
            ..Settings::default()
        };
        let cluster = Cluster::connect(&settings, Some("group")).unwrap();
        let partitions = Vec::from_iter(TopicName::new("clicks").partitions(1));
        cluster.committed(&partitions)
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
        assert_eq!(committed_after(&[refusal]).unwrap_err().code, refusal);
    }
}
