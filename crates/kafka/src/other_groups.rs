//! Reads what any group has committed, on one client for all of them.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use weirhouse_model::{Committed, TopicPartition};

use crate::cluster::Cluster;
use crate::error::Error;
use crate::settings::Settings;

/// Reads the commits of groups that this process is no member of. It connects when it is first used.
///
/// librdkafka aborts the process if a request for a group times out, and the group's coordinator then comes back. So
/// these requests have an hour, and the client is given up, with all that it has pending, as soon as one fails.
pub struct OtherGroups {
    settings: Settings,
    cluster: Mutex<Option<Arc<Cluster>>>,
}

impl OtherGroups {
    /// Connects to nothing yet.
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            cluster: Mutex::default(),
        }
    }

    /// The group's offset and metadata for each partition that has them. It is empty if there is no such group.
    pub fn committed(&self, group: &str) -> Result<BTreeMap<TopicPartition, Committed>, Error> {
        let cluster = self.connect(group)?;
        let result = cluster.committed_by_group(group);

        // A refusal is an answer, so nothing is pending after it.
        if let Err(error) = &result
            && !error.is_refused_group()
        {
            self.cluster()
                .take_if(|current| Arc::ptr_eq(current, &cluster));
        }
        result
    }

    /// The client never joins `group`, and serves all others too. It needs one because librdkafka tells the client's
    /// own group when any coordinator has moved, and crashes if there is none.
    fn connect(&self, group: &str) -> Result<Arc<Cluster>, Error> {
        let mut current = self.cluster();
        if let Some(cluster) = &*current {
            return Ok(cluster.clone());
        }
        let cluster = Arc::new(Cluster::connect(&self.settings, Some(group))?);
        *current = Some(cluster.clone());
        Ok(cluster)
    }

    fn cluster(&self) -> MutexGuard<'_, Option<Arc<Cluster>>> {
        self.cluster.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr as Code};

    use super::*;
    use crate::mock_kafka::MockKafka;

    #[test]
    fn a_request_that_gets_no_reply_takes_its_client_with_it() {
        let kafka = MockKafka::with_partitions(1);
        let groups = OtherGroups::new(kafka.settings().clone());
        let first_client = Arc::downgrade(&groups.connect("group").unwrap());
        kafka.stop();

        let unanswered = groups.committed("group");

        assert!(unanswered.is_err());
        assert!(first_client.upgrade().is_none());
    }

    #[test]
    fn a_refusal_keeps_the_client() {
        let kafka = MockKafka::with_partitions(1);
        let groups = OtherGroups::new(kafka.settings().clone());
        let first_client = Arc::downgrade(&groups.connect("group").unwrap());
        let refusal = Code::RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED;
        kafka.fail_next(RDKafkaApiKey::OffsetFetch, &[refusal]);

        let error = groups.committed("group").unwrap_err();

        assert!(error.is_refused_group(), "{error}");
        assert!(first_client.upgrade().is_some());
    }

    #[test]
    fn a_coordinator_that_has_moved_or_is_not_ready_fails_only_that_read() {
        let kafka = MockKafka::with_partitions(1);
        let groups = OtherGroups::new(kafka.settings().clone());

        for code in [
            Code::RD_KAFKA_RESP_ERR_NOT_COORDINATOR,
            Code::RD_KAFKA_RESP_ERR_COORDINATOR_NOT_AVAILABLE,
            Code::RD_KAFKA_RESP_ERR_COORDINATOR_LOAD_IN_PROGRESS,
        ] {
            kafka.fail_next(RDKafkaApiKey::OffsetFetch, &[code]);

            assert!(groups.committed("group").is_err(), "{code:?}");
        }
    }
}
