//! What the admin API says of topics, brokers and groups.

use std::time::{Duration, Instant};

use rdkafka::bindings as rd;
use rdkafka::types::{RDKafkaAdminOp as Op, RDKafkaResourceType, RDKafkaRespErr as Code};

use crate::client::{Event, Queue, c_string, check, entries, text};
use crate::cluster::{TIMEOUT, TIMEOUT_MS};
use crate::{Cluster, Error};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Topic {
    /// Changes when the topic is made again. Zero where the broker has no topic ids.
    pub id: u64,
    pub partitions: i32,
}

/// When a topic deletes messages. `None` is never.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Retention {
    pub millis: Option<i64>,
    pub bytes: Option<i64>,
}

#[derive(Clone, Debug)]
pub struct GroupMember {
    pub host: String,
    pub client_id: String,
    pub partitions: Vec<(String, i32)>,
}

/// The items that `get` lists, given a place for their count.
///
/// # Safety
/// `get` returns that many items, which live for `'a`.
unsafe fn items<'a, T: 'a>(get: impl FnOnce(*mut usize) -> *mut T) -> &'a [T] {
    let mut count = 0;
    let first = get(&raw mut count);
    if count == 0 {
        &[]
    } else {
        // SAFETY: the caller's promise.
        unsafe { std::slice::from_raw_parts(first, count) }
    }
}

impl Cluster {
    /// `send` is given the options and the queue for the reply, which is the result of `op` unless it is an error.
    fn request(
        &self,
        op: Op,
        send: impl FnOnce(*mut rd::rd_kafka_AdminOptions_t, *mut rd::rd_kafka_queue_t),
    ) -> Result<Event, Error> {
        // SAFETY: the client is alive. librdkafka copies the options, which are freed after the call.
        let replies = unsafe {
            let replies = Queue::new(rd::rd_kafka_queue_new(self.client.raw));
            let options = rd::rd_kafka_AdminOptions_new(self.client.raw, op);
            rd::rd_kafka_AdminOptions_set_request_timeout(
                options,
                TIMEOUT_MS,
                [0; 256].as_mut_ptr(),
                256,
            );
            send(options, replies.raw);
            rd::rd_kafka_AdminOptions_destroy(options);
            replies
        };
        let deadline = Instant::now() + TIMEOUT * 2;
        loop {
            match replies.poll(Duration::from_millis(50)) {
                Some(reply) => {
                    return reply
                        .error()
                        .map_or(Ok(reply), |error| Err(self.explain(error)));
                }
                None if Instant::now() > deadline => {
                    return Err(Error::new(Code::RD_KAFKA_RESP_ERR__TIMED_OUT, ""));
                }
                // A wrong password will not mend itself within the timeout.
                None => self
                    .client
                    .drain_errors()
                    .filter(Error::is_refused_connection)
                    .map_or(Ok(()), Err)?,
            }
        }
    }

    pub fn topic(&self, name: &str) -> Result<Topic, Error> {
        let c_name = c_string(name)?;
        // SAFETY: librdkafka copies the names. The reply owns all that is read here.
        unsafe {
            let reply = self.request(Op::RD_KAFKA_ADMIN_OP_DESCRIBETOPICS, |options, queue| {
                let names =
                    rd::rd_kafka_TopicCollection_of_topic_names([c_name.as_ptr()].as_mut_ptr(), 1);
                rd::rd_kafka_DescribeTopics(self.client.raw, names, options, queue);
                rd::rd_kafka_TopicCollection_destroy(names);
            })?;
            let failed = |code| {
                Error::new(
                    code,
                    &format!("topic {name:?}: {}", text(rd::rd_kafka_err2str(code))),
                )
            };
            let topic =
                items(|count| rd::rd_kafka_DescribeTopics_result_topics(reply.0, count)).first();
            let topic =
                *topic.ok_or_else(|| failed(Code::RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART))?;
            let code = rd::rd_kafka_error_code(rd::rd_kafka_TopicDescription_error(topic));
            check(code).map_err(|_| failed(code))?;
            let partitions =
                items(|count| rd::rd_kafka_TopicDescription_partitions(topic, count)).len() as i32;
            let id = rd::rd_kafka_TopicDescription_topic_id(topic);
            let id = match id.is_null() {
                true => 0,
                false => {
                    rd::rd_kafka_Uuid_most_significant_bits(id)
                        ^ rd::rd_kafka_Uuid_least_significant_bits(id)
                }
            };
            Ok(Topic {
                id: id as u64,
                partitions,
            })
        }
    }

    /// It needs DescribeConfigs on the topic.
    pub fn retention(&self, name: &str) -> Result<Retention, Error> {
        let c_name = c_string(name)?;
        // SAFETY: librdkafka copies the resource. The reply owns all that is read here.
        unsafe {
            let reply = self.request(Op::RD_KAFKA_ADMIN_OP_DESCRIBECONFIGS, |options, queue| {
                let topic = rd::rd_kafka_ConfigResource_new(
                    RDKafkaResourceType::RD_KAFKA_RESOURCE_TOPIC,
                    c_name.as_ptr(),
                );
                rd::rd_kafka_DescribeConfigs(
                    self.client.raw,
                    [topic].as_mut_ptr(),
                    1,
                    options,
                    queue,
                );
                rd::rd_kafka_ConfigResource_destroy(topic);
            })?;
            let topic =
                items(|count| rd::rd_kafka_DescribeConfigs_result_resources(reply.0, count))
                    .first();
            let topic = *topic.ok_or_else(|| Error::new(Code::RD_KAFKA_RESP_ERR__BAD_MSG, ""))?;
            check(rd::rd_kafka_ConfigResource_error(topic))?;
            let settings = items(|count| rd::rd_kafka_ConfigResource_configs(topic, count));
            let setting = |name: &str| {
                let found = settings
                    .iter()
                    .find(|entry| text(rd::rd_kafka_ConfigEntry_name(**entry)) == name);
                found
                    .map(|entry| text(rd::rd_kafka_ConfigEntry_value(*entry)))
                    .unwrap_or_default()
            };
            let deletes = setting("cleanup.policy").contains("delete");
            let limit = |name| {
                setting(name)
                    .parse()
                    .ok()
                    .filter(|limit| deletes && *limit >= 0)
            };
            Ok(Retention {
                millis: limit("retention.ms"),
                bytes: limit("retention.bytes"),
            })
        }
    }

    /// Each broker's id, and its rack or nothing.
    pub fn racks(&self) -> Result<Vec<(i32, String)>, Error> {
        // SAFETY: the reply owns the nodes.
        unsafe {
            let reply = self.request(Op::RD_KAFKA_ADMIN_OP_DESCRIBECLUSTER, |options, queue| {
                rd::rd_kafka_DescribeCluster(self.client.raw, options, queue);
            })?;
            let nodes = items(|count| rd::rd_kafka_DescribeCluster_result_nodes(reply.0, count));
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

    pub fn members(&self, group: &str) -> Result<Vec<GroupMember>, Error> {
        let c_group = c_string(group)?;
        // SAFETY: librdkafka copies the name. The reply owns all that is read here, and a list is checked for null.
        unsafe {
            let reply = self.request(
                Op::RD_KAFKA_ADMIN_OP_DESCRIBECONSUMERGROUPS,
                |options, queue| {
                    rd::rd_kafka_DescribeConsumerGroups(
                        self.client.raw,
                        [c_group.as_ptr()].as_mut_ptr(),
                        1,
                        options,
                        queue,
                    );
                },
            )?;
            let groups =
                items(|count| rd::rd_kafka_DescribeConsumerGroups_result_groups(reply.0, count));
            let Some(&group) = groups.first() else {
                return Ok(Vec::new());
            };
            match rd::rd_kafka_error_code(rd::rd_kafka_ConsumerGroupDescription_error(group)) {
                Code::RD_KAFKA_RESP_ERR_GROUP_ID_NOT_FOUND => return Ok(Vec::new()),
                code => check(code)?,
            }
            let members =
                (0..rd::rd_kafka_ConsumerGroupDescription_member_count(group)).map(|at| {
                    let member = rd::rd_kafka_ConsumerGroupDescription_member(group, at as _);
                    let list = rd::rd_kafka_MemberAssignment_partitions(
                        rd::rd_kafka_MemberDescription_assignment(member),
                    );
                    let assigned = if list.is_null() { &[] } else { entries(list) };
                    GroupMember {
                        host: text(rd::rd_kafka_MemberDescription_host(member))
                            .trim_start_matches('/')
                            .into(),
                        client_id: text(rd::rd_kafka_MemberDescription_client_id(member)),
                        partitions: assigned
                            .iter()
                            .map(|entry| (text(entry.topic), entry.partition))
                            .collect(),
                    }
                });
            Ok(members.collect())
        }
    }
}
