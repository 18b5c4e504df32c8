//! Membership of a consumer group, under the eager, cooperative and KIP-848 protocols.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::types::RDKafkaRespErr as Code;
use weirhouse_model::{TopicName, TopicPartition};

use crate::ffi::Queue;
use crate::{Cluster, Error, Settings, Waker};

pub enum GroupEvent {
    /// Partitions that are now ours, besides those that were.
    Assigned(Vec<TopicPartition>),
    /// They stay ours, and the group waits, until [`Member::release`]. If `lost`, another host may have them already.
    Revoking {
        partitions: Vec<TopicPartition>,
        lost: bool,
    },
    Error(Error),
    /// This member cannot be used again.
    Fatal(Error),
}

pub struct Member {
    events: Queue,
    is_revoking: bool,
    cluster: Arc<Cluster>,
}

fn log_refusal(result: Result<(), Error>) {
    if let Err(error) = result {
        tracing::warn!(%error, "librdkafka refused a change of assignment");
    }
}

impl Member {
    pub fn join(
        settings: &Settings,
        group: &str,
        topics: &[TopicName],
        waker: Waker,
    ) -> Result<Self, Error> {
        let cluster = Arc::new(Cluster::connect(settings, Some(group))?);
        let events = Queue::of_group(&cluster.client);
        let events = events.ok_or_else(|| {
            Error::new(
                Code::RD_KAFKA_RESP_ERR__INVALID_ARG,
                "the group has no name",
            )
        })?;
        let events = events.waking(waker);
        cluster.client.subscribe(topics)?;
        Ok(Self {
            events,
            is_revoking: false,
            cluster,
        })
    }

    /// Requests in this member's name.
    pub fn cluster(&self) -> &Arc<Cluster> {
        &self.cluster
    }

    /// Never waits for a broker. Call it at least once in `max.poll.interval.ms`.
    ///
    /// It gives nothing while a revoke is open.
    pub fn poll(&mut self) -> Option<GroupEvent> {
        if self.is_revoking {
            return None;
        }
        let client = &self.cluster.client;
        while let Some(event) = self.events.poll(Duration::ZERO) {
            let Some(error) = event.error() else { continue };
            let Some(partitions) = event.rebalanced_partitions() else {
                return Some(
                    client
                        .fatal_error()
                        .map_or(GroupEvent::Error(error), GroupEvent::Fatal),
                );
            };
            if error.code == Code::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS {
                log_refusal(client.acknowledge_assignment());
                return Some(GroupEvent::Assigned(partitions));
            }
            self.is_revoking = true;
            return Some(GroupEvent::Revoking {
                partitions,
                lost: client.assignment_is_lost(),
            });
        }
        if let Some(error) = client.fatal_error() {
            return Some(GroupEvent::Fatal(error));
        }
        self.cluster.take_error().map(GroupEvent::Error)
    }

    /// Lets the open revoke go ahead. Commit nothing for its partitions afterwards.
    pub fn release(&mut self) {
        if self.is_revoking {
            self.is_revoking = false;
            log_refusal(self.cluster.client.acknowledge_revoke());
        }
    }

    /// Leaves the group, so that the others take over at once. It commits nothing.
    pub fn leave(mut self, timeout: Duration) {
        self.release();
        if self.cluster.client.start_leaving(&self.events).is_err() {
            return;
        }
        let deadline = Instant::now() + timeout;
        while !self.cluster.client.has_left() && Instant::now() < deadline {
            match self.poll() {
                Some(GroupEvent::Revoking { .. }) => self.release(),
                _ => std::thread::sleep(Duration::from_millis(2)),
            }
        }
    }
}
