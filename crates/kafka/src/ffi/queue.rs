//! librdkafka's queues, and the events on them.

use std::ffi::{c_int, c_void};
use std::sync::Arc;
use std::time::Duration;

use rdkafka::bindings as rd;
use rdkafka::types::RDKafkaRespErr as Code;
use weirhouse_model::TopicPartition;

use super::{Client, entries, text};
use crate::Error;

/// Called from librdkafka's threads when a queue gets its first entry. It must not block.
pub type Waker = Arc<dyn Fn() + Send + Sync>;

pub(crate) struct Queue {
    pub(super) raw: *mut rd::rd_kafka_queue_t,
    waker: Option<Box<Waker>>,
    pub(super) client: Arc<Client>,
}

// SAFETY: librdkafka's queues have their own lock.
unsafe impl Send for Queue {}

unsafe extern "C" fn wake(_: *mut rd::rd_kafka_t, waker: *mut c_void) {
    // SAFETY: it points to the queue's boxed waker, which lives until the callback is removed.
    unsafe { (*waker.cast::<Waker>())() }
}

impl Queue {
    pub fn new(client: &Arc<Client>) -> Self {
        // SAFETY: the client is alive.
        let raw = unsafe { rd::rd_kafka_queue_new(client.raw) };
        Self {
            raw,
            waker: None,
            client: client.clone(),
        }
    }

    /// It has the errors that belong to no request, and the statistics.
    pub fn main(client: &Arc<Client>) -> Self {
        // SAFETY: the client is alive.
        let raw = unsafe { rd::rd_kafka_queue_get_main(client.raw) };
        Self {
            raw,
            waker: None,
            client: client.clone(),
        }
    }

    /// It has the group's rebalances. `None` for a client without a group.
    pub fn of_group(client: &Arc<Client>) -> Option<Self> {
        // SAFETY: the client is alive.
        let raw = unsafe { rd::rd_kafka_queue_get_consumer(client.raw) };
        (!raw.is_null()).then(|| Self {
            raw,
            waker: None,
            client: client.clone(),
        })
    }

    pub fn waking(mut self, waker: Waker) -> Self {
        let waker: *mut Waker = &raw mut **self.waker.insert(Box::new(waker));
        // SAFETY: the queue is valid, and `drop` removes the callback before the box goes.
        unsafe { rd::rd_kafka_queue_cb_event_enable(self.raw, Some(wake), waker.cast()) };
        self
    }

    /// The bytes of all fetch responses that its client has had.
    pub fn received_bytes(&self) -> usize {
        self.client.received().bytes
    }

    pub fn len(&self) -> usize {
        // SAFETY: the queue is valid.
        unsafe { rd::rd_kafka_queue_length(self.raw) }
    }

    pub fn poll(&self, timeout: Duration) -> Option<Event> {
        // SAFETY: the queue is valid, and we own the event that it returns.
        let raw = unsafe { rd::rd_kafka_queue_poll(self.raw, timeout.as_millis() as c_int) };
        (!raw.is_null()).then(|| Event {
            raw,
            _client: self.client.clone(),
        })
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // SAFETY: the reference is ours. Removing the callback takes the queue's lock, under which it is called.
        unsafe {
            if self.waker.is_some() {
                rd::rd_kafka_queue_cb_event_enable(self.raw, None, std::ptr::null_mut());
            }
            rd::rd_kafka_queue_destroy(self.raw);
        }
    }
}

pub(crate) struct Event {
    pub(super) raw: *mut rd::rd_kafka_event_t,
    _client: Arc<Client>,
}

impl Event {
    fn kind(&self) -> c_int {
        // SAFETY: the event is ours.
        unsafe { rd::rd_kafka_event_type(self.raw) }
    }

    /// A rebalance also has one, whose code says whether it assigns or revokes.
    pub fn error(&self) -> Option<Error> {
        // SAFETY: the event is ours.
        let code = unsafe { rd::rd_kafka_event_error(self.raw) };
        if code == Code::RD_KAFKA_RESP_ERR_NO_ERROR {
            return None;
        }
        // SAFETY: the event owns the string.
        let detail = unsafe { text(rd::rd_kafka_event_error_string(self.raw)) };
        Some(Error::new(code, &detail))
    }

    /// The JSON, if this is a statistics event.
    pub fn statistics(&self) -> Option<String> {
        // SAFETY: a statistics event owns its JSON.
        (self.kind() == rd::RD_KAFKA_EVENT_STATS)
            .then(|| unsafe { text(rd::rd_kafka_event_stats(self.raw)) })
    }

    /// The partitions that come or go, if this is a rebalance.
    pub fn rebalanced_partitions(&self) -> Option<Vec<TopicPartition>> {
        if self.kind() != rd::RD_KAFKA_EVENT_REBALANCE {
            return None;
        }
        // SAFETY: a rebalance event owns a list of partitions.
        let entries = unsafe { entries(rd::rd_kafka_event_topic_partition_list(self.raw)) };
        Some(
            entries
                .into_iter()
                .map(|(partition, _)| partition)
                .collect(),
        )
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: the event is ours.
        unsafe { rd::rd_kafka_event_destroy(self.raw) }
    }
}
