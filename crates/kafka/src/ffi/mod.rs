//! All of the crate's unsafe code: librdkafka's C API behind safe types.
//!
//! It goes through `rdkafka::bindings`, since the safe wrapper has no batch call, no topic ids, and no
//! way to finish a revoke later. Every handle keeps its client alive through an `Arc`.

mod admin;
mod client;
mod group;
mod messages;
mod offsets;
mod queue;
mod record;
mod threads;
mod token;

use std::ffi::{CStr, CString, c_char};

pub(crate) use admin::Resource;
pub use admin::{GroupMember, Topic};
pub use client::Received;
pub(crate) use client::{Client, Conf};
pub(crate) use messages::TopicHandle;
pub use messages::{Fetched, Keeping};
pub use queue::Waker;
pub(crate) use queue::{Event, Queue};
use rdkafka::bindings as rd;
use rdkafka::types::RDKafkaRespErr as Code;
pub use record::{Collector, Record};
pub use threads::{expect_members, when_threads_are_many};
use weirhouse_model::{TopicName, TopicPartition};

use crate::Error;

/// # Safety
/// `pointer` is null, or a C string that lives during the call.
unsafe fn text(pointer: *const c_char) -> String {
    if pointer.is_null() {
        return String::new();
    }
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(pointer) }
        .to_string_lossy()
        .into_owned()
}

fn c_string(text: &str) -> Result<CString, Error> {
    CString::new(text).map_err(|_| {
        Error::new(
            Code::RD_KAFKA_RESP_ERR__INVALID_ARG,
            "a name or value holds a zero byte",
        )
    })
}

pub(crate) fn describe_code(code: Code) -> String {
    // SAFETY: it returns a static or thread-local string for any code.
    unsafe { text(rd::rd_kafka_err2str(code)) }
}

/// The entries of a partition list, each with its partition.
///
/// # Safety
/// `list` is null or valid, and is not changed or freed while the result is in use.
unsafe fn entries<'a>(
    list: *const rd::rd_kafka_topic_partition_list_t,
) -> Vec<(TopicPartition, &'a rd::rd_kafka_topic_partition_t)> {
    // SAFETY: the caller's promise. `elems` has `cnt` entries, and each owns its topic's name.
    unsafe {
        if list.is_null() || (*list).cnt == 0 {
            return Vec::new();
        }
        let entries = std::slice::from_raw_parts((*list).elems, (*list).cnt as usize);
        entries
            .iter()
            .map(|entry| {
                (
                    TopicName::new(&text(entry.topic)).partition(entry.partition),
                    entry,
                )
            })
            .collect()
    }
}
