//! librdkafka's queues, from which events and messages are taken.

use std::ffi::{c_int, c_void};
use std::sync::Arc;
use std::time::Duration;

use rdkafka::bindings as rd;

use super::client::Client;
use super::event::Event;
use super::message::OwnedMessage;

/// Each message is gone over several times, and this many stay in a core's own cache meanwhile.
const MOST_MESSAGES_IN_ONE_CALL: usize = 256;

/// Called from librdkafka's threads when a queue gets its first entry. It must not block.
pub type Waker = Arc<dyn Fn() + Send + Sync>;

/// One reference to a queue of a client.
pub(crate) struct Queue {
    raw: *mut rd::rd_kafka_queue_t,
    /// A `Waker` is too wide for C's pointer, so librdkafka is given the address of this outer `Arc`.
    waker: Option<Arc<Waker>>,
    client: Arc<Client>,
}

// SAFETY: librdkafka's queues have their own lock.
unsafe impl Send for Queue {}

impl Queue {
    /// A new, empty queue.
    pub(crate) fn new(client: &Arc<Client>) -> Self {
        // SAFETY: the client is alive, and the reference that it returns is ours.
        unsafe { Self::from_raw(rd::rd_kafka_queue_new(client.as_ptr()), client) }
    }

    /// The queue of statistics, and of errors that belong to no request.
    pub(crate) fn main(client: &Arc<Client>) -> Self {
        // SAFETY: the client is alive, and the reference that it returns is ours.
        unsafe { Self::from_raw(rd::rd_kafka_queue_get_main(client.as_ptr()), client) }
    }

    /// The queue of the group's rebalances and errors. `None` for a client without a group.
    pub(crate) fn of_group(client: &Arc<Client>) -> Option<Self> {
        // SAFETY: the client is alive.
        let raw = unsafe { rd::rd_kafka_queue_get_consumer(client.as_ptr()) };
        if raw.is_null() {
            return None;
        }
        // SAFETY: the reference is ours.
        Some(unsafe { Self::from_raw(raw, client) })
    }

    /// # Safety
    /// `raw` is a reference to a queue of `client`, which the caller owns.
    unsafe fn from_raw(raw: *mut rd::rd_kafka_queue_t, client: &Arc<Client>) -> Self {
        Self {
            raw,
            waker: None,
            client: client.clone(),
        }
    }

    /// It is valid for as long as `self`.
    pub(super) fn as_ptr(&self) -> *mut rd::rd_kafka_queue_t {
        self.raw
    }

    pub(crate) fn client(&self) -> &Arc<Client> {
        &self.client
    }

    pub(crate) fn set_waker(&mut self, waker: Waker) {
        let waker = Arc::new(waker);
        let address: *mut c_void = Arc::as_ptr(&waker).cast_mut().cast();
        // SAFETY: the queue is alive, and keeps the waker until the callback is replaced or removed.
        unsafe { rd::rd_kafka_queue_cb_event_enable(self.raw, Some(wake), address) };
        self.waker = Some(waker);
    }

    pub(crate) fn len(&self) -> usize {
        // SAFETY: the queue is alive.
        unsafe { rd::rd_kafka_queue_length(self.raw) }
    }

    /// The next event, if one comes within the timeout.
    pub(crate) fn poll(&self, timeout: Duration) -> Option<Event> {
        // SAFETY: the queue is alive.
        let raw = unsafe { rd::rd_kafka_queue_poll(self.raw, timeout.as_millis() as c_int) };
        if raw.is_null() {
            return None;
        }
        // SAFETY: the event is ours, and comes from this client's queue.
        Some(unsafe { Event::from_raw(raw, &self.client) })
    }

    /// Takes up to `most` fetched messages in one call, without waiting.
    pub(crate) fn take_messages(&self, most: usize) -> Vec<OwnedMessage<'_>> {
        let mut pointers = [std::ptr::null_mut(); MOST_MESSAGES_IN_ONE_CALL];
        let most = most.min(pointers.len());
        let timeout_millis = 0;
        // SAFETY: the queue is alive, and the array has room for `most` messages.
        let count = unsafe {
            rd::rd_kafka_consume_batch_queue(self.raw, timeout_millis, pointers.as_mut_ptr(), most)
        };

        // An error is -1.
        let taken = &pointers[..count.max(0) as usize];
        // SAFETY: each message is ours now. Only this client's partitions can be started on its queue.
        let take_ownership = |&raw| unsafe { OwnedMessage::from_raw(raw, &self.client) };
        taken.iter().map(take_ownership).collect()
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        if self.waker.is_some() {
            // SAFETY: the queue is alive. This takes the lock under which the callback runs, so no call
            // of the waker is in progress afterwards.
            unsafe { rd::rd_kafka_queue_cb_event_enable(self.raw, None, std::ptr::null_mut()) };
        }
        // SAFETY: the reference is ours, and we still hold its client.
        unsafe { rd::rd_kafka_queue_destroy(self.raw) };
    }
}

unsafe extern "C" fn wake(_client: *mut rd::rd_kafka_t, waker: *mut c_void) {
    // SAFETY: `set_waker` gave this address, and the queue keeps it valid while the callback is set.
    let waker = unsafe { &*waker.cast::<Waker>() };
    waker();
}
