//! Membership of a consumer group, under the eager, cooperative and KIP-848 protocols.

use std::time::{Duration, Instant};

use rdkafka::TopicPartitionList;
use rdkafka::bindings as rd;
use rdkafka::types::RDKafkaRespErr as Code;

use crate::client::{Queue, c_string, check, entries, text};
use crate::{Cluster, Error, Settings, Waker};

pub enum GroupEvent {
    /// Topics and partitions that are now ours, besides those that were.
    Assigned(Vec<(String, i32)>),
    /// They stay ours, and the group waits, until [`Member::release`]. If `lost`, another host may have them already.
    Revoking {
        partitions: Vec<(String, i32)>,
        lost: bool,
    },
    Error(Error),
    /// This member cannot be used again.
    Fatal(Error),
}

pub struct Member {
    events: Queue,
    revoking: bool,
    cluster: Cluster,
}

impl Member {
    pub fn join(
        settings: &Settings,
        group: &str,
        topics: &[String],
        waker: Waker,
    ) -> Result<Self, Error> {
        let cluster = Cluster::connect(settings, group)?;
        let mut list = TopicPartitionList::new();
        for topic in topics {
            c_string(topic)?;
            list.add_topic_unassigned(topic);
        }
        // SAFETY: the client has a group, so it has a consumer queue, which `Member` drops first.
        unsafe {
            let events =
                Queue::new(rd::rd_kafka_queue_get_consumer(cluster.client.raw)).waking(waker);
            check(rd::rd_kafka_subscribe(cluster.client.raw, list.ptr()))?;
            Ok(Self {
                events,
                revoking: false,
                cluster,
            })
        }
    }

    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    /// Never waits. Call it at least once in `max.poll.interval.ms`. It gives nothing while a revoke is open.
    pub fn poll(&mut self) -> Option<GroupEvent> {
        let raw = self.cluster.client.raw;
        while !self.revoking {
            let Some(event) = self.events.poll(Duration::ZERO) else {
                return self
                    .cluster
                    .client
                    .drain_errors()
                    .map(|error| self.classify(error));
            };
            match (event.kind(), event.error()) {
                (rd::RD_KAFKA_EVENT_REBALANCE, Some(error)) => {
                    // SAFETY: a rebalance event owns a list of partitions, with their topics' names.
                    let partitions: Vec<_> = unsafe {
                        entries(rd::rd_kafka_event_topic_partition_list(event.0))
                            .iter()
                            .map(|entry| (text(entry.topic), entry.partition))
                            .collect()
                    };
                    if error.code == Code::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS {
                        self.acknowledge(true);
                        return Some(GroupEvent::Assigned(partitions));
                    }
                    self.revoking = true;
                    // SAFETY: the client is alive.
                    let lost = unsafe { rd::rd_kafka_assignment_lost(raw) } != 0;
                    return Some(GroupEvent::Revoking { partitions, lost });
                }
                (rd::RD_KAFKA_EVENT_ERROR, Some(error)) => return Some(self.classify(error)),
                _ => {}
            }
        }
        None
    }

    fn classify(&self, error: Error) -> GroupEvent {
        let mut cause = [0; 512];
        // SAFETY: the client is alive, and the buffer's length is given.
        match check(unsafe {
            rd::rd_kafka_fatal_error(self.cluster.client.raw, cause.as_mut_ptr(), cause.len())
        }) {
            Ok(()) => GroupEvent::Error(error),
            // SAFETY: librdkafka ends the text with a zero.
            Err(_) => GroupEvent::Fatal(Error::new(Code::RD_KAFKA_RESP_ERR__FATAL, &unsafe {
                text(cause.as_ptr())
            })),
        }
    }

    /// Lets the open revoke go ahead. Commit nothing for its partitions afterwards.
    pub fn release(&mut self) {
        if std::mem::take(&mut self.revoking) {
            self.acknowledge(false);
        }
    }

    /// Answers a rebalance with an empty list. librdkafka keeps what the group assigned apart from what it is told to
    /// fetch, and even a paused partition would cost it requests, and a visit at every wake.
    fn acknowledge(&self, assign: bool) {
        let (raw, list) = (self.cluster.client.raw, TopicPartitionList::new());
        // SAFETY: the client and the list are alive, and a returned error is ours to free.
        unsafe {
            let error = match (
                text(rd::rd_kafka_rebalance_protocol(raw)) == "COOPERATIVE",
                assign,
            ) {
                (true, true) => rd::rd_kafka_incremental_assign(raw, list.ptr()),
                (true, false) => rd::rd_kafka_incremental_unassign(raw, list.ptr()),
                (false, _) => {
                    rd::rd_kafka_assign(raw, if assign { list.ptr() } else { std::ptr::null() });
                    std::ptr::null_mut()
                }
            };
            if !error.is_null() {
                tracing::warn!(
                    error = text(rd::rd_kafka_error_string(error)),
                    "librdkafka refused a change of assignment"
                );
                rd::rd_kafka_error_destroy(error);
            }
        }
    }

    /// Leaves the group, so that the others take over at once. It commits nothing.
    pub fn leave(mut self, patience: Duration) {
        self.release();
        let (raw, deadline) = (self.cluster.client.raw, Instant::now() + patience);
        // SAFETY: the client and the queue are alive, and a returned error is ours to free.
        unsafe {
            let error = rd::rd_kafka_consumer_close_queue(raw, self.events.raw);
            if !error.is_null() {
                return rd::rd_kafka_error_destroy(error);
            }
            while rd::rd_kafka_consumer_closed(raw) == 0 && Instant::now() < deadline {
                if self.poll().is_none() {
                    std::thread::sleep(Duration::from_millis(2));
                }
                self.release();
            }
        }
    }
}
