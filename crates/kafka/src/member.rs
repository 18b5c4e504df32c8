//! Membership of a consumer group, under the eager, cooperative and KIP-848 protocols.

use std::sync::Arc;
use std::time::{Duration, Instant};

use weirhouse_model::{TopicName, TopicPartition};

use crate::cluster::Cluster;
use crate::error::{Cause, Error};
use crate::ffi::event::Rebalance;
use crate::ffi::group;
use crate::ffi::queue::{Queue, Waker};
use crate::settings::Settings;

/// How often a member that is leaving checks whether it has left.
const LEAVE_POLL_INTERVAL: Duration = Duration::from_millis(2);

/// Something that has happened to a [`Member`].
pub enum GroupEvent {
    /// Partitions that are now ours, besides those that were.
    Assigned(Vec<TopicPartition>),
    /// The group wants partitions back, and waits until [`Member::release`] is called.
    Revoking {
        /// They stay ours until then, unless they are `lost`.
        partitions: Vec<TopicPartition>,
        /// Whether another host may have them already.
        lost: bool,
    },
    /// Something failed, and librdkafka goes on trying.
    Error(Error),
    /// This member cannot be used again.
    Fatal(Error),
}

/// One member of a consumer group. It is assigned partitions and commits, and fetches nothing.
///
/// If it is dropped without [`Member::leave`], the group may wait for its session to time out.
pub struct Member {
    cluster: Arc<Cluster>,
    events: Queue,
    /// Whether a revoke has been reported and not yet released.
    is_revoking: bool,
}

impl Member {
    /// Begins to join the group, without waiting. `waker` is called when there is something to poll.
    pub fn join(
        settings: &Settings,
        group: &str,
        topics: &[TopicName],
        waker: Waker,
    ) -> Result<Self, Error> {
        let cluster = Arc::new(Cluster::connect_member(settings, group)?);
        let Some(mut events) = Queue::of_group(cluster.client()) else {
            return Err(Error::invalid_argument(Cause::UnnamedGroup));
        };
        events.set_waker(waker);

        group::subscribe(cluster.client(), topics)?;
        Ok(Self {
            cluster,
            events,
            is_revoking: false,
        })
    }

    /// Changes its topics, without waiting for a broker. A rebalance follows.
    pub fn subscribe(&mut self, topics: &[TopicName]) -> Result<(), Error> {
        group::subscribe(self.cluster.client(), topics)
    }

    /// Makes requests, and commits, in this member's name.
    pub fn cluster(&self) -> &Arc<Cluster> {
        &self.cluster
    }

    /// The next event, without waiting for a broker. Call it at least once in `max.poll.interval.ms`.
    ///
    /// It gives nothing between a [`GroupEvent::Revoking`] and its [`Member::release`].
    pub fn poll(&mut self) -> Option<GroupEvent> {
        if self.is_revoking {
            return None;
        }

        while let Some(event) = self.events.poll(Duration::ZERO) {
            if let Some(rebalance) = event.rebalance() {
                return Some(self.begin_rebalance(rebalance));
            }
            if let Some(error) = event.error() {
                return Some(self.fatal_event().unwrap_or(GroupEvent::Error(error)));
            }
        }

        if let Some(fatal) = self.fatal_event() {
            return Some(fatal);
        }
        self.cluster.take_error().map(GroupEvent::Error)
    }

    /// Lets the open revoke go ahead, if there is one. Commit nothing for its partitions afterwards.
    pub fn release(&mut self) {
        if self.is_revoking {
            self.is_revoking = false;
            log_if_refused(group::acknowledge_revoke(self.cluster.client()));
        }
    }

    /// Leaves the group, so that the others take over at once. It blocks, and commits nothing.
    pub fn leave(mut self, timeout: Duration) {
        self.release();
        if group::start_leaving(&self.events).is_err() {
            return;
        }

        let deadline = Instant::now() + timeout;
        while !group::has_left(self.cluster.client()) && Instant::now() < deadline {
            match self.poll() {
                Some(GroupEvent::Revoking { .. }) => self.release(),
                _ => std::thread::sleep(LEAVE_POLL_INTERVAL),
            }
        }
    }

    /// An assignment is acknowledged at once. A revoke stays open, so that the caller can commit first.
    fn begin_rebalance(&mut self, rebalance: Rebalance) -> GroupEvent {
        let client = self.cluster.client();
        match rebalance {
            Rebalance::Assign(partitions) => {
                log_if_refused(group::acknowledge_assignment(client));
                GroupEvent::Assigned(partitions)
            }
            Rebalance::Revoke(partitions) => {
                self.is_revoking = true;
                let lost = group::is_assignment_lost(client);
                GroupEvent::Revoking { partitions, lost }
            }
        }
    }

    fn fatal_event(&self) -> Option<GroupEvent> {
        self.cluster.client().fatal_error().map(GroupEvent::Fatal)
    }
}

fn log_if_refused(acknowledged: Result<(), Error>) {
    if let Err(error) = acknowledged {
        tracing::warn!(%error, "librdkafka refused a change of assignment");
    }
}

#[cfg(test)]
mod tests {
    use weirhouse_model::Commit;

    use super::*;
    use crate::mock_kafka::{MockKafka, wait_until};

    #[test]
    fn a_lone_member_is_assigned_every_partition_and_can_commit() {
        let kafka = MockKafka::with_partitions(2);
        let topics = [kafka.topic()];
        let mut member = Member::join(kafka.settings(), "group", &topics, Arc::new(|| ())).unwrap();

        let mut assigned = Vec::new();
        wait_until(|| {
            if let Some(GroupEvent::Assigned(partitions)) = member.poll() {
                assigned.extend(partitions);
            }
            !assigned.is_empty()
        });

        assigned.sort();
        assert_eq!(assigned, Vec::from_iter(kafka.topic().partitions(2)));
        let commit = Commit {
            partition: assigned[0],
            offset: 1,
            metadata: String::new(),
        };
        assert!(member.cluster().commit(&[commit]).is_ok());
    }
}
