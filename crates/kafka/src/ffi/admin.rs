//! Admin requests: what a cluster says of its topics, configs, brokers and groups.
//!
//! Each request gets a queue of its own, on which its reply arrives as an event. That event owns all
//! that is read from it.

use std::collections::BTreeMap;
use std::ffi::{CString, c_int};
use std::sync::Arc;

use rdkafka::bindings as rd;
use rdkafka::types::{RDKafkaAdminOp as Operation, RDKafkaResourceType, RDKafkaRespErr as Code};
use weirhouse_model::{Committed, TopicId, TopicName, TopicPartition};

use super::client::Client;
use super::event::Event;
use super::partition_list::{read_partitions, read_raw_entries};
use super::queue::Queue;
use super::strings::{ErrorBuffer, owned_string};
use crate::error::Error;

const TIMEOUT_MILLIS: c_int = 5000;
/// The most that librdkafka takes.
const LONGEST_TIMEOUT_MILLIS: c_int = 3_600_000;

/// A topic, as the cluster described it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Topic {
    /// Kafka's 128-bit id, folded into 64 bits.
    pub id: TopicId,
    /// The broker that leads each partition, by the partition's index. `None` if it has no leader now.
    pub leaders: Vec<Option<i32>>,
}

impl Topic {
    /// How many partitions it has, with or without a leader.
    pub fn partition_count(&self) -> i32 {
        self.leaders.len() as i32
    }
}

/// One broker of the cluster.
#[derive(Clone, Debug)]
pub struct Broker {
    /// Its `node.id`.
    pub id: i32,
    /// Its `broker.rack`, which is empty if it has none.
    pub rack: String,
}

/// One consumer in a group, as the group's coordinator sees it.
#[derive(Clone, Debug)]
pub struct GroupMember {
    /// The id that the coordinator gave it, which ClickHouse's `system.kafka_consumers` also has.
    pub id: String,
    /// The address that it connects from.
    pub host: String,
    /// Its `client.id`, which need not be unique.
    pub client_id: String,
    /// What the group has assigned to it.
    pub partitions: Vec<TopicPartition>,
}

/// A consumer group, as its coordinator sees it.
#[derive(Clone, Debug, Default)]
pub struct GroupDescription {
    /// A group that does not exist has none.
    pub members: Vec<GroupMember>,
    /// The assignor that a new member must offer. `None` during a rebalance, and under KIP-848, where the broker assigns.
    pub assignor: Option<String>,
}

/// Something that has a config.
#[derive(Clone, Copy)]
pub(crate) enum Resource {
    Topic(TopicName),
    Broker(i32),
}

/// Returns the reply that arrives on a request's queue, or gives up.
pub(crate) type WaitForReply<'a> = &'a dyn Fn(&Queue) -> Result<Event, Error>;

/// The options of one request, and the queue for its reply.
struct Request {
    options: *mut rd::rd_kafka_AdminOptions_t,
    replies: Queue,
}

impl Request {
    fn new(client: &Arc<Client>, operation: Operation) -> Self {
        Self::with_timeout(client, operation, TIMEOUT_MILLIS)
    }

    fn with_timeout(client: &Arc<Client>, operation: Operation, timeout_millis: c_int) -> Self {
        // It is never read, since the timeout is valid.
        let mut cause = ErrorBuffer::new();
        // SAFETY: the client is alive, the options are ours, and the buffer's size is given.
        let options = unsafe {
            let options = rd::rd_kafka_AdminOptions_new(client.as_ptr(), operation);
            rd::rd_kafka_AdminOptions_set_request_timeout(
                options,
                timeout_millis,
                cause.as_mut_ptr(),
                ErrorBuffer::SIZE,
            );
            options
        };
        Self {
            options,
            replies: Queue::new(client),
        }
    }

    /// Waits for the reply, once the request has been sent. It fails if the request as a whole did.
    fn reply(self, wait: WaitForReply<'_>) -> Result<Event, Error> {
        let reply = wait(&self.replies)?;
        match reply.error() {
            Some(error) => Err(error),
            None => Ok(reply),
        }
    }
}

impl Drop for Request {
    fn drop(&mut self) {
        // SAFETY: the options are ours. A request that was sent has a copy of them.
        unsafe { rd::rd_kafka_AdminOptions_destroy(self.options) };
    }
}

/// Each topic that the reply has, or that topic's own error.
pub(crate) fn describe_topics(
    client: &Arc<Client>,
    topics: &[TopicName],
    wait: WaitForReply<'_>,
) -> Result<BTreeMap<TopicName, Result<Topic, Error>>, Error> {
    let mut names = Vec::new();
    for topic in topics {
        names.push(CString::new(topic.as_str())?);
    }
    let mut pointers: Vec<_> = names.iter().map(|name| name.as_ptr()).collect();

    let request = Request::new(client, Operation::RD_KAFKA_ADMIN_OP_DESCRIBETOPICS);
    let replies = request.replies.as_ptr();
    // SAFETY: all arguments are alive, and librdkafka copies the collection.
    unsafe {
        let collection =
            rd::rd_kafka_TopicCollection_of_topic_names(pointers.as_mut_ptr(), pointers.len());
        rd::rd_kafka_DescribeTopics(client.as_ptr(), collection, request.options, replies);
        rd::rd_kafka_TopicCollection_destroy(collection);
    }
    let reply = request.reply(wait)?;

    let mut described = BTreeMap::new();
    // SAFETY: this is the reply to DescribeTopics, and it owns the descriptions.
    unsafe {
        for description in read_array(rd::rd_kafka_DescribeTopics_result_topics, reply.as_ptr()) {
            let name = owned_string(rd::rd_kafka_TopicDescription_name(description));
            let name = TopicName::new(&name);
            let error = rd::rd_kafka_TopicDescription_error(description);
            let topic = match rd::rd_kafka_error_code(error) {
                Code::RD_KAFKA_RESP_ERR_NO_ERROR => Ok(Topic {
                    id: read_topic_id(description),
                    leaders: read_leaders(description),
                }),
                code => Err(Error::of_topic(code, name)),
            };
            described.insert(name, topic);
        }
    }
    Ok(described)
}

/// The resource's settings, by name. A secret one has an empty value.
pub(crate) fn describe_config(
    client: &Arc<Client>,
    resource: Resource,
    wait: WaitForReply<'_>,
) -> Result<BTreeMap<String, String>, Error> {
    let kind = match resource {
        Resource::Topic(_) => RDKafkaResourceType::RD_KAFKA_RESOURCE_TOPIC,
        Resource::Broker(_) => RDKafkaResourceType::RD_KAFKA_RESOURCE_BROKER,
    };
    let name = match resource {
        Resource::Topic(topic) => CString::new(topic.as_str())?,
        Resource::Broker(id) => CString::new(id.to_string())?,
    };

    let request = Request::new(client, Operation::RD_KAFKA_ADMIN_OP_DESCRIBECONFIGS);
    let replies = request.replies.as_ptr();
    // SAFETY: all arguments are alive, and librdkafka copies the one resource.
    unsafe {
        let mut resource = rd::rd_kafka_ConfigResource_new(kind, name.as_ptr());
        let resources = &raw mut resource;
        rd::rd_kafka_DescribeConfigs(client.as_ptr(), resources, 1, request.options, replies);
        rd::rd_kafka_ConfigResource_destroy(resource);
    }
    let reply = request.reply(wait)?;

    let mut config = BTreeMap::new();
    // SAFETY: this is the reply to DescribeConfigs, and it owns the resources and their entries.
    unsafe {
        let resources = read_array(
            rd::rd_kafka_DescribeConfigs_result_resources,
            reply.as_ptr(),
        );
        let Some(&resource) = resources.first() else {
            return Err(Error::from_code(Code::RD_KAFKA_RESP_ERR__BAD_MSG));
        };
        Error::check(rd::rd_kafka_ConfigResource_error(resource))?;

        for entry in read_array(rd::rd_kafka_ConfigResource_configs, resource) {
            let name = owned_string(rd::rd_kafka_ConfigEntry_name(entry));
            let value = owned_string(rd::rd_kafka_ConfigEntry_value(entry));
            config.insert(name, value);
        }
    }
    Ok(config)
}

pub(crate) fn describe_brokers(
    client: &Arc<Client>,
    wait: WaitForReply<'_>,
) -> Result<Vec<Broker>, Error> {
    let request = Request::new(client, Operation::RD_KAFKA_ADMIN_OP_DESCRIBECLUSTER);
    let replies = request.replies.as_ptr();
    // SAFETY: all arguments are alive.
    unsafe { rd::rd_kafka_DescribeCluster(client.as_ptr(), request.options, replies) };
    let reply = request.reply(wait)?;

    let mut brokers = Vec::new();
    // SAFETY: this is the reply to DescribeCluster, and it owns the nodes.
    unsafe {
        for node in read_array(rd::rd_kafka_DescribeCluster_result_nodes, reply.as_ptr()) {
            brokers.push(Broker {
                id: rd::rd_kafka_Node_id(node),
                rack: owned_string(rd::rd_kafka_Node_rack(node)),
            });
        }
    }
    Ok(brokers)
}

pub(crate) fn describe_group(
    client: &Arc<Client>,
    group: &str,
    wait: WaitForReply<'_>,
) -> Result<GroupDescription, Error> {
    let name = CString::new(group)?;
    let mut names = [name.as_ptr()];

    let request = Request::new(client, Operation::RD_KAFKA_ADMIN_OP_DESCRIBECONSUMERGROUPS);
    // SAFETY: all arguments are alive, and librdkafka copies the names.
    unsafe {
        rd::rd_kafka_DescribeConsumerGroups(
            client.as_ptr(),
            names.as_mut_ptr(),
            names.len(),
            request.options,
            request.replies.as_ptr(),
        );
    }
    let reply = request.reply(wait)?;

    // SAFETY: this is the reply to DescribeConsumerGroups, and it owns the descriptions.
    unsafe {
        let groups = read_array(
            rd::rd_kafka_DescribeConsumerGroups_result_groups,
            reply.as_ptr(),
        );
        match groups.first() {
            Some(&group) => read_group(group),
            None => Ok(GroupDescription::default()),
        }
    }
}

/// All that a group has committed. If `wait` gives up, the request stays pending in the client for an hour.
pub(crate) fn list_group_offsets(
    client: &Arc<Client>,
    group: &str,
    wait: WaitForReply<'_>,
) -> Result<BTreeMap<TopicPartition, Committed>, Error> {
    let name = CString::new(group)?;
    let operation = Operation::RD_KAFKA_ADMIN_OP_LISTCONSUMERGROUPOFFSETS;
    let request = Request::with_timeout(client, operation, LONGEST_TIMEOUT_MILLIS);
    // SAFETY: all arguments are alive, and librdkafka copies the one question. A null list asks for all partitions.
    unsafe {
        let mut question =
            rd::rd_kafka_ListConsumerGroupOffsets_new(name.as_ptr(), std::ptr::null());
        rd::rd_kafka_ListConsumerGroupOffsets(
            client.as_ptr(),
            &raw mut question,
            1,
            request.options,
            request.replies.as_ptr(),
        );
        rd::rd_kafka_ListConsumerGroupOffsets_destroy(question);
    }
    let reply = request.reply(wait)?;

    let mut by_partition = BTreeMap::new();
    // SAFETY: this is the reply to ListConsumerGroupOffsets, and it owns the results and their lists.
    unsafe {
        let results = read_array(
            rd::rd_kafka_ListConsumerGroupOffsets_result_groups,
            reply.as_ptr(),
        );
        for result in results {
            Error::check(rd::rd_kafka_error_code(rd::rd_kafka_group_result_error(
                result,
            )))?;
            for entry in read_raw_entries(rd::rd_kafka_group_result_partitions(result)) {
                let committed = Committed {
                    offset: entry.offset,
                    metadata: entry.metadata,
                };
                by_partition.insert(entry.partition, committed);
            }
        }
    }
    Ok(by_partition)
}

/// Copies an array of pointers out of one of librdkafka's getters, which return its length apart.
///
/// # Safety
/// `owner` is valid, and of the kind that `getter` expects. The pointers live only as long as it does.
unsafe fn read_array<Owner, Item>(
    getter: unsafe extern "C" fn(*const Owner, *mut usize) -> *mut *const Item,
    owner: *const Owner,
) -> Vec<*const Item> {
    let mut len = 0;
    // SAFETY: the caller promises that the owner suits the getter.
    let first = unsafe { getter(owner, &raw mut len) };
    if len == 0 {
        return Vec::new();
    }
    // SAFETY: the getter has returned that many pointers.
    unsafe { std::slice::from_raw_parts(first, len) }.to_vec()
}

/// # Safety
/// `description` is valid.
unsafe fn read_topic_id(description: *const rd::rd_kafka_TopicDescription_t) -> TopicId {
    // SAFETY: the description owns its id, which is read only if it is not null.
    unsafe {
        let uuid = rd::rd_kafka_TopicDescription_topic_id(description);
        if uuid.is_null() {
            return TopicId::default();
        }
        let high_bits = rd::rd_kafka_Uuid_most_significant_bits(uuid);
        let low_bits = rd::rd_kafka_Uuid_least_significant_bits(uuid);
        TopicId((high_bits ^ low_bits) as u64)
    }
}

/// # Safety
/// `description` is valid.
unsafe fn read_leaders(description: *const rd::rd_kafka_TopicDescription_t) -> Vec<Option<i32>> {
    // SAFETY: the description owns its partitions and their leaders, which are read only if not null.
    unsafe {
        let partitions = read_array(rd::rd_kafka_TopicDescription_partitions, description);
        let mut leaders = vec![None; partitions.len()];
        for partition in partitions {
            let node = rd::rd_kafka_TopicPartitionInfo_leader(partition);
            if node.is_null() {
                continue;
            }
            let broker = rd::rd_kafka_Node_id(node);
            let index = rd::rd_kafka_TopicPartitionInfo_partition(partition) as usize;
            if broker >= 0 && index < leaders.len() {
                leaders[index] = Some(broker);
            }
        }
        leaders
    }
}

/// # Safety
/// `group` is valid.
unsafe fn read_group(
    group: *const rd::rd_kafka_ConsumerGroupDescription_t,
) -> Result<GroupDescription, Error> {
    // SAFETY: the description owns its error, its members and all that they have.
    unsafe {
        let code = rd::rd_kafka_error_code(rd::rd_kafka_ConsumerGroupDescription_error(group));
        if code == Code::RD_KAFKA_RESP_ERR_GROUP_ID_NOT_FOUND {
            return Ok(GroupDescription::default());
        }
        Error::check(code)?;

        let mut members = Vec::new();
        for index in 0..rd::rd_kafka_ConsumerGroupDescription_member_count(group) {
            let member = rd::rd_kafka_ConsumerGroupDescription_member(group, index);
            let host = owned_string(rd::rd_kafka_MemberDescription_host(member));
            let assignment = rd::rd_kafka_MemberDescription_assignment(member);
            members.push(GroupMember {
                id: owned_string(rd::rd_kafka_MemberDescription_consumer_id(member)),
                // Java prints an address with a slash before it.
                host: host.trim_start_matches('/').into(),
                client_id: owned_string(rd::rd_kafka_MemberDescription_client_id(member)),
                partitions: read_partitions(rd::rd_kafka_MemberAssignment_partitions(assignment)),
            });
        }

        let name = owned_string(rd::rd_kafka_ConsumerGroupDescription_partition_assignor(
            group,
        ));
        let is_kip_848 = rd::rd_kafka_ConsumerGroupDescription_type(group)
            == rd::rd_kafka_consumer_group_type_t::RD_KAFKA_CONSUMER_GROUP_TYPE_CONSUMER;
        let assignor = if name.is_empty() || is_kip_848 {
            None
        } else {
            Some(name)
        };
        Ok(GroupDescription { members, assignor })
    }
}
