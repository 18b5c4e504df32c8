//! Admin requests. Each takes `wait`, which is given the queue and returns the reply that arrives on it.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::Arc;
use std::time::Duration;

use rdkafka::bindings as rd;
use rdkafka::types::{RDKafkaAdminOp as Operation, RDKafkaResourceType, RDKafkaRespErr as Code};
use weirhouse_model::{TopicId, TopicName, TopicPartition};

use super::{Client, Event, Queue, c_string, entries, text};
use crate::Error;

const TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Topic {
    pub id: TopicId,
    /// The broker that leads each partition, by the partition's index.
    pub leaders: Vec<Option<i32>>,
}

impl Topic {
    pub fn partition_count(&self) -> i32 {
        self.leaders.len() as i32
    }
}

#[derive(Clone, Debug)]
pub struct GroupMember {
    pub host: String,
    pub client_id: String,
    pub partitions: Vec<TopicPartition>,
}

/// Something that has settings.
#[derive(Clone, Copy)]
pub(crate) enum Resource {
    Topic(TopicName),
    Broker(i32),
}

type Wait<'a> = &'a dyn Fn(&Queue) -> Result<Event, Error>;

/// The items that `get` lists, given a place for their count.
///
/// # Safety
/// `get` returns that many items, which live for `'a`.
unsafe fn items<'a, T: 'a>(get: impl FnOnce(*mut usize) -> *mut T) -> &'a [T] {
    let mut count = 0;
    let first = get(&raw mut count);
    if count == 0 {
        return &[];
    }
    // SAFETY: the caller's promise.
    unsafe { std::slice::from_raw_parts(first, count) }
}

/// # Safety
/// `description` is valid.
unsafe fn read_topic(description: *const rd::rd_kafka_TopicDescription_t) -> Topic {
    // SAFETY: the description owns all that is read here, and what may be null is checked.
    unsafe {
        let partitions =
            items(|count| rd::rd_kafka_TopicDescription_partitions(description, count));
        let mut leaders = vec![None; partitions.len()];
        for &partition in partitions {
            let leader = rd::rd_kafka_TopicPartitionInfo_leader(partition);
            let index = rd::rd_kafka_TopicPartitionInfo_partition(partition) as usize;
            if !leader.is_null() && rd::rd_kafka_Node_id(leader) >= 0 && index < leaders.len() {
                leaders[index] = Some(rd::rd_kafka_Node_id(leader));
            }
        }
        let uuid = rd::rd_kafka_TopicDescription_topic_id(description);
        let mut id = 0;
        if !uuid.is_null() {
            id = rd::rd_kafka_Uuid_most_significant_bits(uuid)
                ^ rd::rd_kafka_Uuid_least_significant_bits(uuid);
        }
        Topic {
            id: TopicId(id as u64),
            leaders,
        }
    }
}

/// # Safety
/// `member` is valid.
unsafe fn read_member(member: *const rd::rd_kafka_MemberDescription_t) -> GroupMember {
    // SAFETY: the description owns all that is read here.
    unsafe {
        let assigned = rd::rd_kafka_MemberAssignment_partitions(
            rd::rd_kafka_MemberDescription_assignment(member),
        );
        GroupMember {
            host: text(rd::rd_kafka_MemberDescription_host(member))
                .trim_start_matches('/')
                .into(),
            client_id: text(rd::rd_kafka_MemberDescription_client_id(member)),
            partitions: entries(assigned)
                .into_iter()
                .map(|(partition, _)| partition)
                .collect(),
        }
    }
}

impl Client {
    /// `send` is given the options and the queue. The result is the reply to `operation`, and no error.
    fn request(
        self: &Arc<Self>,
        operation: Operation,
        wait: Wait<'_>,
        send: impl FnOnce(*mut rd::rd_kafka_AdminOptions_t, *mut rd::rd_kafka_queue_t),
    ) -> Result<Event, Error> {
        let replies = Queue::new(self);
        // SAFETY: the client is alive. librdkafka copies the options, which are freed after the call.
        unsafe {
            let options = rd::rd_kafka_AdminOptions_new(self.raw, operation);
            rd::rd_kafka_AdminOptions_set_request_timeout(
                options,
                TIMEOUT.as_millis() as c_int,
                [0; 256].as_mut_ptr(),
                256,
            );
            send(options, replies.raw);
            rd::rd_kafka_AdminOptions_destroy(options);
        }
        let reply = wait(&replies)?;
        match reply.error() {
            Some(error) => Err(error),
            None => Ok(reply),
        }
    }

    pub fn describe_topics(
        self: &Arc<Self>,
        topics: &[TopicName],
        wait: Wait<'_>,
    ) -> Result<BTreeMap<TopicName, Result<Topic, Error>>, Error> {
        let names = topics
            .iter()
            .map(|topic| c_string(topic.as_str()))
            .collect::<Result<Vec<_>, _>>()?;
        let mut pointers: Vec<_> = names.iter().map(|name| name.as_ptr()).collect();
        let mut described = BTreeMap::new();
        // SAFETY: librdkafka copies the names. The reply owns all that is read here.
        unsafe {
            let reply = self.request(
                Operation::RD_KAFKA_ADMIN_OP_DESCRIBETOPICS,
                wait,
                |options, queue| {
                    let collection = rd::rd_kafka_TopicCollection_of_topic_names(
                        pointers.as_mut_ptr(),
                        pointers.len(),
                    );
                    rd::rd_kafka_DescribeTopics(self.raw, collection, options, queue);
                    rd::rd_kafka_TopicCollection_destroy(collection);
                },
            )?;
            for &description in
                items(|count| rd::rd_kafka_DescribeTopics_result_topics(reply.raw, count))
            {
                let name = text(rd::rd_kafka_TopicDescription_name(description));
                let topic =
                    match rd::rd_kafka_error_code(rd::rd_kafka_TopicDescription_error(description))
                    {
                        Code::RD_KAFKA_RESP_ERR_NO_ERROR => Ok(read_topic(description)),
                        code => Err(Error::of_topic(code, &name)),
                    };
                described.insert(TopicName::new(&name), topic);
            }
        }
        Ok(described)
    }

    pub fn settings(
        self: &Arc<Self>,
        resource: Resource,
        wait: Wait<'_>,
    ) -> Result<BTreeMap<String, String>, Error> {
        let (kind, name) = match resource {
            Resource::Topic(topic) => (
                RDKafkaResourceType::RD_KAFKA_RESOURCE_TOPIC,
                topic.to_string(),
            ),
            Resource::Broker(id) => (
                RDKafkaResourceType::RD_KAFKA_RESOURCE_BROKER,
                id.to_string(),
            ),
        };
        let name = c_string(&name)?;
        let mut settings = BTreeMap::new();
        // SAFETY: librdkafka copies the resource. The reply owns all that is read here.
        unsafe {
            let reply = self.request(
                Operation::RD_KAFKA_ADMIN_OP_DESCRIBECONFIGS,
                wait,
                |options, queue| {
                    let resource = rd::rd_kafka_ConfigResource_new(kind, name.as_ptr());
                    rd::rd_kafka_DescribeConfigs(
                        self.raw,
                        [resource].as_mut_ptr(),
                        1,
                        options,
                        queue,
                    );
                    rd::rd_kafka_ConfigResource_destroy(resource);
                },
            )?;
            let resources =
                items(|count| rd::rd_kafka_DescribeConfigs_result_resources(reply.raw, count));
            let resource = *resources
                .first()
                .ok_or_else(|| Error::new(Code::RD_KAFKA_RESP_ERR__BAD_MSG, ""))?;
            Error::check(rd::rd_kafka_ConfigResource_error(resource))?;
            for &entry in items(|count| rd::rd_kafka_ConfigResource_configs(resource, count)) {
                settings.insert(
                    text(rd::rd_kafka_ConfigEntry_name(entry)),
                    text(rd::rd_kafka_ConfigEntry_value(entry)),
                );
            }
        }
        Ok(settings)
    }

    /// Each broker's id, and its rack or nothing.
    pub fn racks(self: &Arc<Self>, wait: Wait<'_>) -> Result<Vec<(i32, String)>, Error> {
        // SAFETY: the reply owns the nodes.
        unsafe {
            let reply = self.request(
                Operation::RD_KAFKA_ADMIN_OP_DESCRIBECLUSTER,
                wait,
                |options, queue| {
                    rd::rd_kafka_DescribeCluster(self.raw, options, queue);
                },
            )?;
            let nodes = items(|count| rd::rd_kafka_DescribeCluster_result_nodes(reply.raw, count));
            Ok(nodes
                .iter()
                .map(|node| {
                    (
                        rd::rd_kafka_Node_id(*node),
                        text(rd::rd_kafka_Node_rack(*node)),
                    )
                })
                .collect())
        }
    }

    pub fn group_members(
        self: &Arc<Self>,
        group: &str,
        wait: Wait<'_>,
    ) -> Result<Vec<GroupMember>, Error> {
        let name = c_string(group)?;
        // SAFETY: librdkafka copies the name. The reply owns all that is read here.
        unsafe {
            let reply = self.request(
                Operation::RD_KAFKA_ADMIN_OP_DESCRIBECONSUMERGROUPS,
                wait,
                |options, queue| {
                    rd::rd_kafka_DescribeConsumerGroups(
                        self.raw,
                        [name.as_ptr()].as_mut_ptr(),
                        1,
                        options,
                        queue,
                    );
                },
            )?;
            let groups =
                items(|count| rd::rd_kafka_DescribeConsumerGroups_result_groups(reply.raw, count));
            let Some(&group) = groups.first() else {
                return Ok(Vec::new());
            };
            match rd::rd_kafka_error_code(rd::rd_kafka_ConsumerGroupDescription_error(group)) {
                Code::RD_KAFKA_RESP_ERR_GROUP_ID_NOT_FOUND => {
                    return Ok(Vec::new());
                }
                code => Error::check(code)?,
            }
            let mut members = Vec::new();
            for index in 0..rd::rd_kafka_ConsumerGroupDescription_member_count(group) {
                let member = rd::rd_kafka_ConsumerGroupDescription_member(group, index);
                members.push(read_member(member));
            }
            Ok(members)
        }
    }
}
