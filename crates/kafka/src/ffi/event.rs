//! What librdkafka reports on a queue: errors, statistics, rebalances and replies.

use std::ffi::c_int;
use std::sync::Arc;

use rdkafka::bindings as rd;
use rdkafka::types::RDKafkaRespErr as Code;
use weirhouse_model::TopicPartition;

use super::client::Client;
use super::partition_list::read_partitions;
use super::strings::owned_string;
use crate::error::Error;

/// A change of assignment. The group waits until it is acknowledged.
pub(crate) enum Rebalance {
    Assign(Vec<TopicPartition>),
    Revoke(Vec<TopicPartition>),
}

pub(crate) struct Event {
    raw: *mut rd::rd_kafka_event_t,
    _client: Arc<Client>,
}

impl Event {
    /// # Safety
    /// `raw` is an event of `client`, which the caller owns.
    pub(super) unsafe fn from_raw(raw: *mut rd::rd_kafka_event_t, client: &Arc<Client>) -> Self {
        Self {
            raw,
            _client: client.clone(),
        }
    }

    /// It is valid for as long as `self`.
    pub(super) fn as_ptr(&self) -> *mut rd::rd_kafka_event_t {
        self.raw
    }

    /// Ask [`Event::rebalance`] first, since librdkafka gives a rebalance's direction as an error code.
    pub(crate) fn error(&self) -> Option<Error> {
        let code = self.code();
        if code == Code::RD_KAFKA_RESP_ERR_NO_ERROR {
            return None;
        }
        // SAFETY: the event is alive, and owns the string.
        let text = unsafe { owned_string(rd::rd_kafka_event_error_string(self.raw)) };
        Some(Error::reported(code, text))
    }

    /// The error of an event on the main queue, unless it only sums up earlier ones.
    pub(crate) fn connection_error(&self) -> Option<Error> {
        let error = self.error()?;
        if error.code() == Code::RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN {
            return None;
        }
        Some(error)
    }

    /// The JSON, if this is a statistics event.
    pub(crate) fn statistics(&self) -> Option<String> {
        if self.kind() != rd::RD_KAFKA_EVENT_STATS {
            return None;
        }
        // SAFETY: a statistics event owns its JSON.
        Some(unsafe { owned_string(rd::rd_kafka_event_stats(self.raw)) })
    }

    /// The partitions that come or go, if this is a rebalance.
    pub(crate) fn rebalance(&self) -> Option<Rebalance> {
        if self.kind() != rd::RD_KAFKA_EVENT_REBALANCE {
            return None;
        }
        // SAFETY: a rebalance event owns a list of partitions.
        let partitions =
            unsafe { read_partitions(rd::rd_kafka_event_topic_partition_list(self.raw)) };

        match self.code() {
            Code::RD_KAFKA_RESP_ERR_NO_ERROR => None,
            Code::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS => Some(Rebalance::Assign(partitions)),
            // A rebalance that failed must be treated as a revoke too.
            _ => Some(Rebalance::Revoke(partitions)),
        }
    }

    fn kind(&self) -> c_int {
        // SAFETY: the event is alive.
        unsafe { rd::rd_kafka_event_type(self.raw) }
    }

    fn code(&self) -> Code {
        // SAFETY: the event is alive.
        unsafe { rd::rd_kafka_event_error(self.raw) }
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: the event is ours, and we still hold its client.
        unsafe { rd::rd_kafka_event_destroy(self.raw) }
    }
}
