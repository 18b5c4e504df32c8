//! Starts and stops the fetching of one topic's partitions, outside any group.

use std::collections::BTreeSet;
use std::ffi::CString;
use std::sync::Arc;

use rdkafka::bindings as rd;
use weirhouse_model::TopicName;

use super::client::Client;
use super::queue::Queue;
use crate::error::{Cause, Error};

/// A client's handle of one topic. Dropping it stops its partitions.
pub(crate) struct TopicFetcher {
    raw: *mut rd::rd_kafka_topic_t,
    /// librdkafka requires that each partition's starts and stops alternate.
    started: BTreeSet<i32>,
    client: Arc<Client>,
}

// SAFETY: librdkafka's topic handles may be used from any thread.
unsafe impl Send for TopicFetcher {}

impl TopicFetcher {
    pub(crate) fn new(client: &Arc<Client>, topic: TopicName) -> Result<Self, Error> {
        let name = CString::new(topic.as_str())?;
        let default_config = std::ptr::null_mut();
        // SAFETY: the client is alive, and librdkafka copies the name.
        let raw = unsafe { rd::rd_kafka_topic_new(client.as_ptr(), name.as_ptr(), default_config) };
        if raw.is_null() {
            return Err(last_error());
        }

        Ok(Self {
            raw,
            started: BTreeSet::new(),
            client: client.clone(),
        })
    }

    /// Fetches a partition from `offset` into `queue`. One that is started already is stopped first.
    pub(crate) fn start(
        &mut self,
        partition: i32,
        offset: i64,
        queue: &Queue,
    ) -> Result<(), Error> {
        // A message keeps alive the client of the queue that it is taken from, which must be its own.
        if !Arc::ptr_eq(&self.client, queue.client()) {
            return Err(Error::invalid_argument(Cause::QueueOfOtherClient));
        }
        self.stop(partition);

        // SAFETY: the topic and the queue are alive. librdkafka takes its own reference to the queue.
        let result = unsafe {
            rd::rd_kafka_consume_start_queue(self.raw, partition, offset, queue.as_ptr())
        };
        if result != 0 {
            return Err(last_error());
        }
        self.started.insert(partition);
        Ok(())
    }

    /// Stops a partition, if it is started. It waits for librdkafka's main thread, and not for a broker.
    pub(crate) fn stop(&mut self, partition: i32) {
        if self.started.remove(&partition) {
            // SAFETY: the topic is alive, and the partition is started.
            unsafe { rd::rd_kafka_consume_stop(self.raw, partition) };
        }
    }

    pub(crate) fn is_started(&self, partition: i32) -> bool {
        self.started.contains(&partition)
    }

    pub(crate) fn started_count(&self) -> usize {
        self.started.len()
    }
}

impl Drop for TopicFetcher {
    fn drop(&mut self) {
        while let Some(&partition) = self.started.first() {
            self.stop(partition);
        }
        // SAFETY: the handle is ours, and we still hold its client.
        unsafe { rd::rd_kafka_topic_destroy(self.raw) };
    }
}

/// The error of this thread's last call, for the old calls that return none.
fn last_error() -> Error {
    // SAFETY: it only reads a thread-local.
    Error::from_code(unsafe { rd::rd_kafka_last_error() })
}
