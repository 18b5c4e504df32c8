//! A client's membership of its consumer group.

use rdkafka::TopicPartitionList;
use rdkafka::bindings as rd;
use rdkafka::types::RDKafkaRespErr as Code;
use weirhouse_model::TopicName;

use super::{Client, Queue, c_string, text};
use crate::Error;

/// # Safety
/// `error` is null, or an error that the caller owns.
unsafe fn take_error(error: *mut rd::rd_kafka_error_t) -> Result<(), Error> {
    if error.is_null() {
        return Ok(());
    }
    // SAFETY: the caller's promise.
    unsafe {
        let taken = Error::new(
            rd::rd_kafka_error_code(error),
            &text(rd::rd_kafka_error_string(error)),
        );
        rd::rd_kafka_error_destroy(error);
        Err(taken)
    }
}

impl Client {
    pub fn subscribe(&self, topics: &[TopicName]) -> Result<(), Error> {
        let mut list = TopicPartitionList::new();
        for topic in topics {
            c_string(topic.as_str())?;
            list.add_topic_unassigned(topic.as_str());
        }
        // SAFETY: the client and the list are alive.
        Error::check(unsafe { rd::rd_kafka_subscribe(self.raw, list.ptr()) })
    }

    /// Under KIP-848 it is above zero from when the group lets the client in until it is fenced or times out.
    pub fn member_epoch(&self) -> i32 {
        // SAFETY: the client is alive, and the metadata that it returns is null or ours to free.
        unsafe {
            let metadata = rd::rd_kafka_consumer_group_metadata(self.raw);
            if metadata.is_null() {
                return 0;
            }
            let epoch = rd::rd_kafka_consumer_group_metadata_generation_id(metadata);
            rd::rd_kafka_consumer_group_metadata_destroy(metadata);
            epoch
        }
    }

    /// Whether the group may have given its partitions to another member already.
    pub fn assignment_is_lost(&self) -> bool {
        // SAFETY: the client is alive.
        unsafe { rd::rd_kafka_assignment_lost(self.raw) != 0 }
    }

    /// Why the client can never be used again, if that is so.
    pub fn fatal_error(&self) -> Option<Error> {
        let mut cause = [0; 512];
        // SAFETY: the client is alive, and the buffer's length is given.
        let code = unsafe { rd::rd_kafka_fatal_error(self.raw, cause.as_mut_ptr(), cause.len()) };
        if code == Code::RD_KAFKA_RESP_ERR_NO_ERROR {
            return None;
        }
        // SAFETY: librdkafka ends the text with a zero.
        Some(Error::new(Code::RD_KAFKA_RESP_ERR__FATAL, &unsafe {
            text(cause.as_ptr())
        }))
    }

    fn is_cooperative(&self) -> bool {
        // SAFETY: the client is alive, and the string is static.
        unsafe { text(rd::rd_kafka_rebalance_protocol(self.raw)) == "COOPERATIVE" }
    }

    /// Answers an assignment with an empty list. librdkafka keeps what the group assigned apart from what it
    /// is told to fetch, and even a paused partition would cost it requests, and a visit at every wake.
    pub fn acknowledge_assignment(&self) -> Result<(), Error> {
        let nothing = TopicPartitionList::new();
        // SAFETY: the client and the list are alive, and a returned error is ours.
        unsafe {
            if self.is_cooperative() {
                take_error(rd::rd_kafka_incremental_assign(self.raw, nothing.ptr()))
            } else {
                Error::check(rd::rd_kafka_assign(self.raw, nothing.ptr()))
            }
        }
    }

    pub fn acknowledge_revoke(&self) -> Result<(), Error> {
        let nothing = TopicPartitionList::new();
        // SAFETY: as above.
        unsafe {
            if self.is_cooperative() {
                take_error(rd::rd_kafka_incremental_unassign(self.raw, nothing.ptr()))
            } else {
                Error::check(rd::rd_kafka_assign(self.raw, std::ptr::null()))
            }
        }
    }

    /// Begins to leave the group. The last rebalance arrives on `events`.
    pub fn start_leaving(&self, events: &Queue) -> Result<(), Error> {
        // SAFETY: the client and the queue are alive, and a returned error is ours.
        unsafe { take_error(rd::rd_kafka_consumer_close_queue(self.raw, events.raw)) }
    }

    pub fn has_left(&self) -> bool {
        // SAFETY: the client is alive.
        unsafe { rd::rd_kafka_consumer_closed(self.raw) != 0 }
    }
}
